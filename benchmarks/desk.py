"""A simulated support desk where few people rate, late, and some ratings turn out wrong.

Run `python -m benchmarks.desk`. The agents are scripted: a conversation's chance of success
depends only on its role, and on whether its recall held anything beyond the pinned rule.
"""

import asyncio
import json
import sqlite3
import tempfile
from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Annotated, Any

import typer

from memcon_async import MemCon, Recall, copy_store, tool_action

CHANCES = {"advisor": (0.45, 0.85), "reviewer": (0.80, 0.50)}
"""Each role's chance of success without memory and with it."""
JOBS = {
    "cancel": ("Please cancel my flight to {}", "get_booking", "cancel_booking"),
    "bags": ("I would like to add a checked bag for {}", "get_booking", "add_baggage"),
    "refund": ("Where is the refund for my trip to {}?", "get_payment", "issue_refund"),
}
CITIES = "Oslo Lima Accra Hanoi Quito Perth Porto Kyoto".split()
RULE = "Never promise compensation."
RATED, REVISED, LATEST = 0.1, 0.2, 200
"""A rating comes up to `LATEST` conversations late, and its revision as much later again."""


@dataclass
class Day:
    """What the desk saw. `spoke` counts each role's last-quarter recalls by `has_advice`."""

    ratings: Counter[str] = field(default_factory=Counter)
    with_rule: int = 0
    with_unrated: int = 0
    spoke: defaultdict[str, Counter[bool]] = field(default_factory=lambda: defaultdict(Counter))


def has_advice(recall: Recall) -> bool:
    return bool(recall.experiences or recall.plan or recall.next_step)


async def converse(memcon: MemCon, number: int, role: str, rng: Random) -> tuple[Recall, bool]:
    job = rng.choice(list(JOBS))
    request, *tools = JOBS[job]
    task, booking = request.format(rng.choice(CITIES)), f"B{number:05}"
    names = {"id": f"chat-{number}", "user": f"customer-{number}"}
    async with memcon.episode(task, scope="desk", goal_type=job, **names) as episode:
        await episode.add_message(f"My booking is {booking}.")
        recall = await episode.recall(agent=role)
        success = rng.random() < CHANCES[role][has_advice(recall)]
        for tool in tools if success else [tools[0], "transfer_to_human"]:
            await episode.observe(tool_action(tool, {"booking_id": booking}), "ok", agent=role)
        await episode.finish(success=None)
    return recall, success


async def work(memcon: MemCon, conversations: int, seed: int) -> Day:
    rng, day = Random(seed), Day()
    due: defaultdict[int, list[tuple[str, str, bool]]] = defaultdict(list)
    await memcon.remember(RULE, scope="desk", pinned=True)
    for number in range(conversations + 2 * LATEST):
        if number < conversations:
            role, id = rng.choice(list(CHANCES)), f"chat-{number}"
            recall, success = await converse(memcon, number, role, rng)
            day.with_rule += RULE in recall.text
            day.with_unrated += "unrated" in recall.text.lower()
            if 4 * number >= 3 * conversations and not (await memcon.lookup(id)).holdout:
                day.spoke[role][has_advice(recall)] += 1
            if rng.random() < RATED:
                at, wrong = number + rng.randint(1, LATEST), rng.random() < REVISED
                due[at].append(("finish", id, success != wrong))
                if wrong:
                    due[at + rng.randint(1, LATEST)].append(("revise", id, success))
        for call, id, success in due.pop(number, ()):
            await getattr(memcon, call)(id, success=success)
            day.ratings[call] += 1
    return day


async def preferences(memcon: MemCon) -> dict[str, dict[str, str]]:
    return {
        role: {belief.goal_type: belief.action for belief in await memcon.beliefs(role)}
        for role in CHANCES
    }


async def measure(store: Path, conversations: int, seed: int, holdout: float) -> dict[str, Any]:
    async with MemCon.open(store, seed=seed, holdout=holdout) as memcon:
        day = await work(memcon, conversations, seed)
        prefers, learned = await preferences(memcon), await memcon.learned()
        found = 0
        async for info in memcon.episodes("desk"):
            query = f"{info.task} B{int(info.id.removeprefix('chat-')):05}"
            own = await memcon.search(query, scope="desk", user=info.user)
            found += info.id in [run.id for run in own.experiences]
    with tempfile.TemporaryDirectory() as folder:
        await copy_store(store, copy := Path(folder) / "copy.db")
        with closing(sqlite3.connect(copy)) as db, db:
            db.execute("DELETE FROM snapshots")
        async with MemCon.open(copy) as rebuilt:
            agrees = await rebuilt.learned() == learned
    idle = {role: counts[False] / counts.total() for role, counts in sorted(day.spoke.items())}
    return {
        "seed": seed,
        "rated": day.ratings["finish"],
        "revised": day.ratings["revise"],
        "recalls_with_the_rule": day.with_rule,
        "found_by_their_own_customer": found,
        "recalls_that_show_an_unrated_run": day.with_unrated,
        "prefers": prefers,
        "silent_share_in_the_last_quarter": idle,
        "a_rebuilt_policy_agrees": agrees,
    }


def main(
    conversations: int = 4000,
    seeds: int = 1,
    holdout: float = 0.2,
    keep: Annotated[Path | None, typer.Option(help="A folder to leave the stores in.")] = None,
) -> None:
    """Print one line of JSON for each seed."""
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(seeds):
            store = (keep or Path(folder)) / f"desk-{seed}.db"
            print(json.dumps(asyncio.run(measure(store, conversations, seed, holdout))), flush=True)


if __name__ == "__main__":
    typer.run(main)
