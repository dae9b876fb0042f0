"""Three agents in a workflow share one episode, and the second refund learns from the first.

Needs the `agent-framework` extra and no key. The models are scripted: replace them with your own.
"""

import asyncio

from agent_framework import (
    Agent,
    BaseChatClient,
    ChatMiddlewareLayer,
    ChatResponse,
    Content,
    FunctionInvocationLayer,
    Message,
)
from agent_framework.orchestrations import SequentialBuilder
from shop import arguments_for, find_order, notify, print_decisions, refund

from memcon_adapters.agent_framework import MemConProvider
from memcon_async import MemCon


class ScriptedClient(FunctionInvocationLayer, ChatMiddlewareLayer, BaseChatClient):
    """Calls its tool until it is not refused."""

    async def _inner_get_response(self, *, messages, options, **kwargs):
        tool = options["tools"][0].name
        results = [
            content.result
            for message in messages
            for content in message.contents
            if content.type == "function_result" and content.call_id.startswith(tool)
        ]
        if results and not results[-1].startswith("refused"):
            reply = Content.from_text(results[-1])
        else:
            arguments = arguments_for(tool, "\n".join([*(m.text for m in messages), *results]))
            reply = Content.from_function_call(f"{tool}-{len(messages)}", tool, arguments=arguments)
        return ChatResponse(messages=[Message("assistant", [reply])])


async def main():
    print_decisions()
    # The default policy draws at random while it learns. A fixed one makes two tasks repeatable.
    async with MemCon.open(":memory:", policy="fixed:medium") as memcon:
        agents = [
            Agent(
                ScriptedClient(),
                name=name,
                tools=[tool],
                context_providers=[MemConProvider(memcon)],
            )
            for name, tool in {"finder": find_order, "clerk": refund, "writer": notify}.items()
        ]

        steps = []
        for task in ("refund order 17", "refund order 42"):
            print(task)
            async with memcon.episode(task, scope="shop") as episode:
                workflow = SequentialBuilder(participants=agents).build()
                [answer] = (await workflow.run(task)).get_outputs()
                outcome = await episode.finish(success=answer.text.startswith("wrote"))
            print(f"  success={outcome.success} steps={outcome.steps}")
            steps.append(outcome.steps)
    assert steps[1] < steps[0], "the first task's refusal should have spared the second its own"


if __name__ == "__main__":
    asyncio.run(main())
