"""A scripted model and real tools, which each framework's rig wraps in its own types."""

import asyncio
from collections import Counter
from typing import NamedTuple

from memcon_async import current_episode

FENCE = "[recalled memory"
TASK = "refund the order"
LESSON = "To refund the order, look up its receipt first."
TOKENS_IN, TOKENS_OUT = 11, 3


class Call(NamedTuple):
    name: str
    arguments: dict
    id: str


def call(name, id="c1", **arguments):
    return Call(name, arguments, id)


class Prompt(NamedTuple):
    instructions: str
    messages: list[tuple[str, str]]

    @property
    def task(self):
        asked = [text for role, text in self.messages if role == "user" and FENCE not in text]
        return asked[-1] if asked else ""


class Script:
    """Plays its turns for each task: calls, an error to raise, or a function of the task."""

    def __init__(self, *turns):
        self.turns = turns
        self.prompts = []
        self._played = Counter()

    async def reply(self, instructions, messages):
        """Return the calls to make. None means a final answer."""
        prompt = Prompt(instructions or "", messages)
        self.prompts.append(prompt)
        number = self._played[prompt.task]
        self._played[prompt.task] += 1
        await asyncio.sleep(0)
        turn = self.turns[number] if number < len(self.turns) else []
        if isinstance(turn, Exception):
            raise turn
        return turn(prompt.task) if callable(turn) else turn


class Tools:
    def __init__(self):
        self.waiting = asyncio.Event()
        self.release = asyncio.Event()
        self.episodes = []
        self.inner = None
        self._barrier = asyncio.Barrier(2)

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

        return [look, meet, wait, crash, dump, delegate]


async def steps_of(memcon, episode_id):
    """Finish an episode, and return its stored steps."""
    await memcon.finish(episode_id, success=True)
    return (await run_of(memcon, episode_id))["steps"]


async def run_of(memcon, episode_id):
    scope = (await memcon.lookup(episode_id)).scope
    [run] = [record async for record in memcon.export(scope) if record["id"] == episode_id]
    return run


def pairs(steps):
    return [(step["action"], step["observation"]) for step in steps]
