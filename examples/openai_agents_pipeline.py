"""Three agents linked by handoffs share one episode, and the second refund learns from the first.

Needs the `openai-agents` extra and no key. The models are scripted: replace them with your own.
"""

import asyncio

from agents import Agent, function_tool, set_tracing_disabled
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from shop import arguments_for, find_order, notify, print_decisions, refund

from memcon_adapters.openai_agents import MemConRunner
from memcon_async import MemCon


def scripted(call):
    """Call the agent's tool until it is not refused, then hand over."""
    tool, number = call.tools[0].name, len(call.input)
    results = [i["output"] for i in call.input if "output" in i and i["call_id"].startswith(tool)]
    if not results or results[-1].startswith("refused"):
        arguments = arguments_for(tool, str(call.input))
        return ModelStep([function_call(tool, arguments, call_id=f"{tool}-{number}")])
    if call.handoffs:
        return ModelStep([function_call(call.handoffs[0].tool_name, {}, call_id=f"next-{number}")])
    return ModelStep([assistant_message(results[-1])])


async def main():
    print_decisions()
    # The default policy draws at random while it learns. A fixed one makes two tasks repeatable.
    async with MemCon.open(":memory:", policy="fixed:medium") as memcon:
        set_tracing_disabled(True)
        model = ScriptedModel([ModelStep.respond(scripted)] * 20)
        writer = Agent("writer", model=model, tools=[function_tool(notify)])
        clerk = Agent("clerk", model=model, tools=[function_tool(refund)], handoffs=[writer])
        finder = Agent("finder", model=model, tools=[function_tool(find_order)], handoffs=[clerk])

        steps = []
        for task in ("refund order 17", "refund order 42"):
            print(task)
            async with memcon.episode(task, scope="shop") as episode:
                result = await MemConRunner(memcon).run(finder, task)
                outcome = await episode.finish(success=result.final_output.startswith("wrote"))
            print(f"  success={outcome.success} steps={outcome.steps}")
            steps.append(outcome.steps)
    assert steps[1] < steps[0], "the first task's refusal should have spared the second its own"


if __name__ == "__main__":
    asyncio.run(main())
