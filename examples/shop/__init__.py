"""What the framework pipelines share: a toy shop, its scripted staff, and two refunds."""

import re

import structlog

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


STAFF = {"finder": find_order, "clerk": refund, "writer": notify}


def next_move(tool: str, results: list[str], prompt: str) -> dict | str:
    """Play a model: return the arguments of a call, or an answer once the tool has not refused.

    It keeps to the rule only if that is in its prompt.
    """
    if results and not results[-1].startswith("refused"):
        return results[-1].splitlines()[0]  # Memory may follow the result.
    order = {"order": int(re.findall(r"order (\d+)", prompt)[0])}
    return order | {"checked": True} if tool == "refund" and RULE in prompt else order


async def refund_twice(build_pipeline) -> None:
    """Run two tasks, each in one episode. `build_pipeline(memcon)` gives the function to run."""
    print_decisions()
    # The default policy draws at random while it learns. A fixed one makes two tasks repeatable.
    # The agents work for one team, so each run is recalled whole.
    async with MemCon.open(":memory:", policy="fixed:medium", user="team") as memcon:
        pipeline, steps = build_pipeline(memcon), []
        for task in ("refund order 17", "refund order 42"):
            print(task)
            async with memcon.episode(task, scope="shop") as episode:
                answer = await pipeline(task)
                outcome = await episode.finish(success=answer.startswith("wrote"))
            print(f"  success={outcome.success} steps={outcome.steps}")
            steps.append(outcome.steps)
    assert steps[1] < steps[0], "the first task's refusal should have spared the second its own"


def print_decisions() -> None:
    """Log each of the policy's decisions as a line, and no other event."""

    def render(logger, level, event):
        if event["event"] != "decision.made":
            raise structlog.DropEvent
        return f"  decision.made agent={event['agent']} action={event['action']}"

    structlog.configure(processors=[render])
