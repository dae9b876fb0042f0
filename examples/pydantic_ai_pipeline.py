"""Three Pydantic AI agents share one episode, and the second refund learns from the first.

Needs the `pydantic-ai` extra and no key. The models are scripted: replace them with your own.
"""

import asyncio

from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel
from shop import arguments_for, find_order, notify, print_decisions, refund

from memcon_adapters.pydantic_ai import MemConCapability
from memcon_async import MemCon


async def scripted(messages, info):
    """Call the agent's tool until it is not refused."""
    tool = info.function_tools[0].name
    parts = [part for message in messages for part in message.parts]
    results = [part.content for part in parts if isinstance(part, ToolReturnPart)]
    if results and not results[-1].startswith("refused"):
        return ModelResponse([TextPart(results[-1])])
    prompt = "\n".join(getattr(part, "content", "") for part in parts)
    return ModelResponse([ToolCallPart(tool, arguments_for(tool, prompt))])


async def main():
    print_decisions()
    # The default policy draws at random while it learns. A fixed one makes two tasks repeatable.
    async with MemCon.open(":memory:", policy="fixed:medium") as memcon:
        model, memory = FunctionModel(scripted), MemConCapability(memcon)
        agents = [
            Agent(model, name=name, tools=[tool], capabilities=[memory])
            for name, tool in {"finder": find_order, "clerk": refund, "writer": notify}.items()
        ]

        steps = []
        for task in ("refund order 17", "refund order 42"):
            print(task)
            async with memcon.episode(task, scope="shop") as episode:
                notes = task
                for agent in agents:
                    notes += "\n" + (await agent.run(notes)).output
                outcome = await episode.finish(success="refunded" in notes)
            print(f"  success={outcome.success} steps={outcome.steps}")
            steps.append(outcome.steps)
    assert steps[1] < steps[0], "the first task's refusal should have spared the second its own"


if __name__ == "__main__":
    asyncio.run(main())
