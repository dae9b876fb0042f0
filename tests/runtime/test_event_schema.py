"""The docstring of `Event` against the events that the runtime really emits."""

import inspect
import json
import logging
import re
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import pytest

from memcon_async import (
    Event,
    FixedPolicy,
    MemCon,
    RuntimeClosedError,
    StoreError,
    StoreUnavailableError,
)
from tests.runtime.helpers import ListBackend, ask, next_event, play

ROOT = Path(__file__).parents[2]
PAGE = inspect.getdoc(Event)
TYPES = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "list": (list,),
    "object": (dict,),
    "null": (type(None),),
}


def table(heading):
    """Return each entry's name, with what its brackets hold and the lines under it."""
    section = PAGE.split(f"The {heading}:\n")[1].split("\n\n")[0]
    entries = re.findall(r"(?m)^    (\S+) \((.+?)\): .*((?:\n {8}.*)*)", section)
    return {name: (bracketed, rest) for name, bracketed, rest in entries}


def names(label, rest):
    listed = re.search(rf"{label}: ([a-z_?\s]+)", rest)
    return set(listed[1].split()) if listed else set()


@asynccontextmanager
async def watched(seen, **options):
    async with MemCon.open(":memory:", **options) as memcon:
        async with memcon.events(text=True, buffer=10_000) as all_events, memcon.events() as events:
            yield memcon, events
        seen += [event async for event in all_events]


async def ordinary_work(seen):
    async with watched(seen, holdout=0.5, seed=1) as (memcon, _), memcon.events(buffer=1) as slow:
        for _ in range(8):
            await play(memcon, "wash the mug", "wash mug 1")
        await ask(memcon, "wash the mug")
        await play(memcon, "wash the mug", success=None, id="late")
        await memcon.finish("late", success=True)
        await memcon.revise("late", success=False)
        insight = await memcon.remember("Rinse first.")
        await memcon.retire(insight.id)
        await memcon.restore(insight.id)
        await memcon.approve((await memcon.feedback("late", "Use hot water.")).id)
        for success in (True, False, True):
            run = {"id": "old", "task": "dry the mug", "steps": [], "success": success}
            await memcon.import_episodes([run])
        await memcon.retire_runs(tool="wash")
        await memcon.restore_runs()
        await memcon.maintain("consolidate")
        await memcon.prune(older_than_s=60)
        await memcon.erase("default")
        seen.append(await anext(slow))
    async with watched(seen, expire_after_s=0.01) as (memcon, events):
        await memcon.begin("never finished")
        await next_event(events, "episode.expired")


async def failing_helpers(seen):
    class Deaf(ListBackend):
        async def search(self, query):
            raise OSError

        async def add(self, scope, memories):
            if any(memory.text == "unwanted" for memory in memories):
                raise OSError

    def count_tokens(text):
        raise ValueError

    options = {"policy": "fixed:deep", "backends": [Deaf(), ListBackend()]}
    options["backends"][0].name = "deaf"
    async with watched(seen, count_tokens=count_tokens, **options) as (memcon, _):
        await memcon.remember("unwanted")
        await play(memcon, "wash the mug", "wash mug 1")
        await memcon.sync()
        await ask(memcon, "wash the mug")


async def slow_reflector(seen):
    gate, replies = anyio.Event(), ["- Rinse first."]

    async def reflect(prompt):
        await gate.wait()
        return replies.pop()

    async with watched(seen, policy="fixed:noop", reflector=reflect) as (memcon, _):
        for _ in range(262):
            await play(memcon, "wash the mug", "wash mug 1", success=False)
        gate.set()
        await memcon.sync()


async def steering(seen):
    replies = ["SUCCESS"]

    async def judge(prompt):
        return replies.pop()

    sizes = [1]
    async with watched(seen, judge=judge, count_tokens=lambda text: sizes[-1]) as (memcon, _):
        await memcon.remember("Never shout.", pinned=True)
        sizes.append(2000)
        for _ in range(2):
            await play(memcon, "wash the mug", "wash mug 1", success=None)
        await memcon.sync()


async def changed_world(seen):
    async with watched(seen, policy="fixed:deep") as (memcon, _):
        for number in range(26):
            await play(memcon, "wash the mug", "wash({})", success=number < 20)


async def failing_store(seen):
    async with watched(seen, policy="fixed:forget") as (memcon, events):
        database = memcon._store.database
        read, write = database.read, database.write

        async def only_durable(work, *, durable=True, wait_s):
            if not durable:
                raise StoreError("the disk is full")
            return await write(work)

        async def away(work, **options):
            raise StoreUnavailableError("no route")

        episode = await memcon.begin("wash the mug")
        database.write = only_durable
        await episode.recall()
        await next_event(events, "store.write_failed")
        await episode.finish(success=True)
        database.read = database.write = away
        await (await memcon.begin("wash the mug", scope="other")).recall()
        database.read, database.write = read, write
        await memcon.stats()


async def buggy_policy(seen):
    class Buggy(FixedPolicy):
        def choose(self, *arguments):
            raise KeyError

    async with watched(seen, policy=Buggy("noop")) as (memcon, events):
        with pytest.raises(RuntimeClosedError):
            await (await memcon.begin("wash the mug")).recall()
        await next_event(events, "runtime.failed")


async def test_the_tables_are_the_events_that_are_emitted(caplog, monkeypatch):
    monkeypatch.setattr("memcon_async.storage._judging._MOST_TRIES", 1)
    caplog.set_level(logging.INFO, "memcon_async")
    seen = []
    for scenario in (
        ordinary_work,
        failing_helpers,
        slow_reflector,
        steering,
        changed_world,
        failing_store,
        buggy_policy,
    ):
        await scenario(seen)
    events, fields = table("events"), table("fields")
    levels = {log.args[0]: log.levelname.lower() for log in caplog.records if log.msg == "%s %r"}
    assert f"version {Event.version} of the schema" in PAGE
    assert {event.name for event in seen} == set(events)
    assert {key for event in seen for key in event.fields} == set(fields)
    for name, (level, rest) in events.items():
        listed, text = names("Fields", rest), names("Text", rest)
        emitted = [event for event in seen if event.name == name]
        keys = [set(event.fields) for event in emitted]
        assert set.union(*keys) == {key.rstrip("?") for key in listed}, name
        assert set.intersection(*keys) >= {key for key in listed if key[-1] != "?"}, name
        assert {key for event in emitted for key in event.text} == text, name
        assert levels.get(name, "not logged") == level, name
    for event in seen:
        for key, value in json.loads(json.dumps(event.fields, allow_nan=False)).items():
            allowed = [kind for word in fields[key][0].split(" or ") for kind in TYPES[word]]
            assert type(value) in allowed, (event.name, key)


def test_the_runtime_names_no_event_that_the_scenarios_miss():
    source = "".join(path.read_text() for path in ROOT.glob("memcon_async/runtime/**/*.py"))
    assert set(re.findall(r'"([a-z_]+\.[a-z_]+)"', source)) == set(table("events"))
