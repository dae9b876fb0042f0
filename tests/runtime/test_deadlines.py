"""A recall's waits share one deadline, which does not run while a crowd is ahead of it."""

import asyncio
import time

import anyio
import pytest

from memcon_async import BuiltinBackend, MemCon
from memcon_async.runtime.episodes import registry
from memcon_async.runtime.scopes.states import Scopes
from memcon_async.storage import episodes as episodes_table
from tests.runtime.helpers import ListBackend, play

TASK = "wash the mug"


@pytest.fixture
async def stocked(store):
    async with MemCon.open(store) as memcon:
        await play(memcon, TASK, "rinse mug 1")
    return store


@pytest.mark.parametrize("load_s", [1.2, 60])
async def test_a_slow_scope_backend_and_store_cost_one_timeout_in_all(stocked, monkeypatch, load_s):
    get, backend = Scopes.get, ListBackend()
    backend.gate = anyio.Event()

    async def slow(scopes, scope):
        await anyio.sleep(load_s)
        return await get(scopes, scope)

    backends = [BuiltinBackend(), backend]
    async with MemCon.open(stocked, policy="fixed:deep", backends=backends) as memcon:
        monkeypatch.setattr(Scopes, "get", slow)
        memcon._summaries.held = lambda *_: {}
        memcon._summaries.fetch = lambda *_: anyio.sleep_forever()
        start = time.monotonic()
        recall = await (await memcon.begin(TASK)).recall()
        assert time.monotonic() - start < 3  # A second wait of any kind would make it more.
        assert recall.degraded
        assert (await memcon.health()).backends[1].failures == 0
        monkeypatch.undo()


async def test_a_crowd_that_takes_longer_than_the_timeout_waits_its_turn(stocked, monkeypatch):
    monkeypatch.setattr(registry, "_MOST_ACTORS", 20)

    def count(text):
        time.sleep(0.004)
        return len(text) // 4

    options = {"policy": "fixed:deep", "timeout_s": 1, "count_tokens": count}
    async with MemCon.open(stocked, **options) as memcon:
        episodes = [await memcon.begin(TASK) for _ in range(400)]
        start = time.monotonic()
        recalls = await asyncio.gather(*(episode.recall() for episode in episodes))
        assert time.monotonic() - start > 1
        assert {(recall.degraded, len(recall.experiences)) for recall in recalls} == {(False, 1)}


async def test_a_crowd_whose_reads_take_longer_than_the_timeout_waits_too(stocked, monkeypatch):
    monkeypatch.setattr(registry, "_MOST_ACTORS", 20)
    load = episodes_table.load

    def distant(*arguments):
        time.sleep(0.006)
        return load(*arguments)

    async with MemCon.open(stocked, policy="fixed:deep", timeout_s=2) as memcon:
        episodes = [await memcon.begin(TASK) for _ in range(400)]
        monkeypatch.setattr(episodes_table, "load", distant)
        recalls = await asyncio.gather(*(episode.recall() for episode in episodes))
        assert {(recall.degraded, len(recall.experiences)) for recall in recalls} == {(False, 1)}


async def test_a_crowd_does_not_wait_for_a_stalled_store_one_by_one(stocked, monkeypatch):
    monkeypatch.setattr(registry, "_MOST_ACTORS", 20)
    async with MemCon.open(stocked, timeout_s=0.5) as memcon:
        episodes = [await memcon.begin(TASK) for _ in range(200)]
        with monkeypatch.context() as patch, anyio.fail_after(5):
            patch.setattr(memcon._store, "read", lambda *_: anyio.sleep_forever())
            recalls = await asyncio.gather(*(episode.recall() for episode in episodes[:100]))
        assert all(recall.degraded for recall in recalls)
