"""`memcon demo`: a correction sticks, outcomes show a rule, and nothing private crosses."""

import json
from pathlib import Path
from random import Random
from typing import Annotated

import typer

from memcon_async import MemCon, Recall, tool_action
from memcon_async.cli._output import plain, run, say

_NOTE = "Use metric units."
_CUSTOMERS = 60


def demo(
    store: Annotated[
        Path | None, typer.Option(help="A new file in which to keep the store.")
    ] = None,
) -> None:
    """Watch scripted agents learn from a correction and from outcomes. Needs no key or network."""
    if store and store.exists():
        raise typer.BadParameter(f"{plain(store)} exists. Name a new file.", param_hint="--store")
    run(_demo(store))


async def _demo(store: Path | None) -> None:
    say("The agents are scripts that obey what they recall. The memory is real.")
    async with MemCon.open(store or ":memory:", colleagues=["press"], seed=0) as memcon:
        _heading("1. A pipeline is corrected once, and gets it right for the next person.")
        await _brief(memcon, "ann", "Write a brief on Lisbon", miles=9)
        await _brief(memcon, "bo", "Two pages about Oslo", miles=3)

        _heading("2. A rule that nobody wrote down is found from outcomes.")
        rng = Random(0)
        channels = [*rng.choices(["web", "outlet"], k=_CUSTOMERS), "outlet"]
        served = [await _return(memcon, rng, channel) for channel in channels]
        say(f"  {_CUSTOMERS} customers return goods. No call is refused, but some cases go badly.")
        say("  For the next customer, the clerk looks up the order.")
        _show(served[-1][0])

    _heading("3. Nothing private crosses.")
    private = [value for _, values in served for value in values]
    crossed = [it for it in private if any(it in memory.text for memory, _ in served)]
    say(f"  Those cases held {len(private)} addresses, e-mails and order ids, like {private[0]}.")
    say(f"  {len(crossed)} of them came up in any recall.")


async def _brief(memcon: MemCon, user: str, task: str, miles: int) -> None:
    say(f"  {user}: {task}")
    async with memcon.episode(task, scope="press", user=user) as episode:
        memory, review = await episode.recall(agent="writer"), ""
        _show(memory)
        while review != "Approved.":
            metric = _NOTE in memory.text + review
            way = f"{miles * 1.609:.0f} km" if metric else f"{miles} miles"
            draft = f"The old town of {task.split()[-1]} lies {way} from the airport."
            review = _NOTE if "miles" in draft else "Approved."
            for agent, text in ("writer", draft), ("reviewer", review):
                await episode.add_message(text, role="assistant", agent=agent)
                say(f"    {agent}: {text}")
        await episode.finish(success=True)


async def _return(memcon: MemCon, rng: Random, channel: str) -> tuple[Recall, list[str]]:
    """Serve one customer. Return what the clerk recalled, and the customer's own details."""
    order, user = f"A{rng.randrange(10**5, 10**6)}", f"c{rng.randrange(10**5)}"
    found = {"address": f"{rng.randrange(100, 999)} Mill Road", "email": f"{user}@example.com"}
    async with memcon.episode(
        f"I want to return order {order}", scope="shop", user=user
    ) as episode:
        result = json.dumps(found | {"channel": channel})
        await episode.observe(tool_action("find_order", {"order": order}), result)
        memory = await episode.recall()
        tool = memory.next_tool or rng.choice(["refund_order", "issue_credit"])
        await episode.observe(tool_action(tool, {"order": order}), "Done.")
        await episode.finish(success=(tool == "issue_credit") == (channel == "outlet"))
    return memory, [*found.values(), order]


def _heading(text: str) -> None:
    say()
    say(text, "bold")


def _show(memory: Recall) -> None:
    for lesson in memory.insights:
        say(f"    (recalled) {lesson.text}", "green")
