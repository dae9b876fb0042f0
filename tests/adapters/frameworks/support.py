"""Real tools, which each framework's rig wraps in its own types, and ways to read a store."""

import asyncio
from datetime import date
from enum import Enum

from memcon_async import current_episode
from tests.adapters.frameworks.provider import Script, call

FENCE = "[recalled memory"
TASK = "refund the order"
LESSON = "To refund the order, look up its receipt first."
LOOK = [call("look", key="receipt")]
LOOKED = ('look({"key": "receipt"})', "found receipt")
BRIEF, NOTE = "Write a brief on Lisbon", "Use metric units."
DRAFT, REDRAFT = (f"The bridge over the river is {it} long." for it in ("1.4 miles", "2.3 km"))
PAYMENT, REASON = "Settle the plumber's invoice", "Never more than 50 at a time."
EMAIL = "ann@example.com"
Speed = Enum("Speed", {"SLOW": "slow"})


class Tools:
    def __init__(self):
        self.waiting = asyncio.Event()
        self.release = asyncio.Event()
        self.episodes = []
        self.paid = []
        self.inner = None
        self._barrier = asyncio.Barrier(2)

    def used_by(self, script):
        """Return those that the script calls, and `look` and `pay`. Each schema takes time."""
        names = {c.name for turn in script.turns if isinstance(turn, list) for c in turn}
        return [tool for tool in self.all() if tool.__name__ in {*names, "look", "pay"}]

    def all(self):
        async def look(key: str) -> str:
            """Look something up."""
            self.episodes.append(current_episode())
            return f"found {key}"

        async def meet(key: str) -> str:
            """Return only once a second call is under way."""
            await self._barrier.wait()
            return f"met {key}"

        async def wait() -> str:
            """Wait to be released."""
            self.waiting.set()
            await self.release.wait()
            return "released"

        async def crash() -> str:
            """Fail."""
            raise LookupError("the ledger is locked")

        async def dump() -> str:
            """Return too much."""
            return "é" * 600_000

        async def delegate() -> str:
            """Run another agent."""
            await self.inner()
            return "delegated"

        async def page(number: int) -> str:
            """Return about 2,000 tokens."""
            return " ".join(f"row{number:02}{row:04}" for row in range(800))

        async def contact() -> str:
            """Return personal data."""
            return f"write to {EMAIL}"

        async def ship(day: date, speed: Speed) -> str:
            """Take arguments that validation turns into objects."""
            return "shipped"

        async def pay(amount: int) -> str:
            """Pay. The rigs can make this wait for approval."""
            self.paid.append(amount)
            return f"paid {amount}"

        return [look, meet, wait, crash, dump, delegate, page, contact, ship, pay]


async def next_recall(memcon, make_rig, name, task="Deal with what the roofer sent us"):
    """Return what an agent of this name is first sent for someone else's task, in other words."""
    script = Script("Done.")
    async with memcon.episode(task, user="bo"):
        await make_rig(memcon, script, name=name).run(task)
    return script.prompts[0].text


async def steps_of(memcon, episode_id):
    """Finish an episode, and return its stored steps."""
    await memcon.finish(episode_id, success=True)
    return (await run_of(memcon, episode_id))["steps"]


async def said_in(memcon, id):
    """Finish an episode, and return who said what."""
    await memcon.finish(id, success=True)
    return [
        (turn["agent"] if turn["role"] == "assistant" else "user", turn["text"])
        for turn in (await run_of(memcon, id))["dialogue"]
    ]


async def run_of(memcon, episode_id):
    scope = (await memcon.lookup(episode_id)).scope
    [run] = [record async for record in memcon.export(scope) if record["id"] == episode_id]
    return run


def pairs(steps):
    return [(step["action"], step["observation"]) for step in steps]


def turns(run):
    return [(turn["role"], turn["text"]) for turn in run.get("dialogue", [])]
