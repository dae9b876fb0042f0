"""Three Pydantic AI agents share one episode, and the second refund learns from the first.

Needs the `pydantic-ai` extra and no key. The models are scripted: replace them with your own.
"""

import asyncio
import re

import structlog
from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel

from memcon_adapters.pydantic_ai import MemConCapability
from memcon_async import MemCon

RULE = "a refund needs checked=true"


async def find_order(order: int) -> str:
    """Look an order up."""
    return f"order {order} was delivered broken"


async def refund(order: int, checked: bool = False) -> str:
    """Refund an order."""
    return f"refunded order {order}" if checked else f"refused: {RULE}"


async def notify(order: int) -> str:
    """Tell the customer."""
    return f"wrote to the buyer of order {order}"


def arguments_for(tool: str, prompt: str) -> dict:
    """What the scripted models pass. They keep to the rule only if it is in their prompt."""
    order = int(re.findall(r"order (\d+)", prompt)[0])
    return (
        {"order": order, "checked": True}
        if tool == "refund" and RULE in prompt
        else {"order": order}
    )


async def scripted(messages, info):
    """Call the agent's tool until it is not refused."""
    tool = info.function_tools[0].name
    parts = [part for message in messages for part in message.parts]
    results = [part.content for part in parts if isinstance(part, ToolReturnPart)]
    if results and not results[-1].startswith("refused"):
        return ModelResponse([TextPart(results[-1])])
    prompt = "\n".join(getattr(part, "content", "") for part in parts)
    return ModelResponse([ToolCallPart(tool, arguments_for(tool, prompt))])


def decisions_only(logger, level, event):
    if event["event"] != "decision.made":
        raise structlog.DropEvent
    return f"  decision.made agent={event['agent']} action={event['action']}"


async def main():
    structlog.configure(processors=[decisions_only])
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
