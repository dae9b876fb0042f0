import subprocess
import sys
import textwrap

import anyio

from memcon_async import Backend, Hit, UCBPolicy


async def play(memcon, task, *actions, success=True, **options):
    """Run one whole episode, and return its recall and its outcome."""
    async with memcon.episode(task, **options) as episode:
        recall = await episode.recall()
        for action in actions:
            await episode.observe(action, f"did {action}")
        return recall, await episode.finish(success=success)


async def ask(memcon, task, query=None, **options):
    """Recall once, and teach nothing."""
    async with memcon.episode(task, **options) as episode:
        recall = await episode.recall(query)
        await episode.abandon()
        return recall


async def exported(memcon, scope="default"):
    return [record async for record in memcon.export(scope)]


async def next_event(events, name):
    with anyio.fail_after(30):
        async for event in events:
            if event.name == name:
                return event
    raise AssertionError(f"the events ended without {name}")


def files_of(path):
    return b"".join(file.read_bytes() for file in path.parent.glob(f"{path.name}*"))


def run_script(source, *arguments):
    command = [sys.executable, "-c", textwrap.dedent(source), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)


class ListBackend(Backend):
    """Finds everything in a scope. While `gate` is an unset event, searches hang."""

    name = "list"

    def __init__(self):
        self.records = {}
        self.queries = []
        self.gate = None
        self.entered = anyio.Event()

    async def add(self, scope, memories):
        self.records |= {memory.id: memory for memory in memories}

    async def remove(self, scope, ids):
        self.records = {id: memory for id, memory in self.records.items() if id not in ids}

    async def erase(self, scope):
        self.records = {id: m for id, m in self.records.items() if m.scope != scope}

    async def search(self, query):
        self.queries.append(query)
        self.entered.set()
        if self.gate is not None:
            await self.gate.wait()
        return [Hit(m.id, m.kind, 1.0) for m in self.records.values() if m.scope == query.scope]


class CountingUCB(UCBPolicy):
    """Counts the decisions that it is taught."""

    taught = 0

    def learn(self, draws, result):
        self.taught += len(draws)
        super().learn(draws, result)
