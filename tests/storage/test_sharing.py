"""Two runtimes on one store share nothing but the store, just as two processes do."""

import asyncio
import gc
import sys

import pytest

from benchmarks import soak
from memcon_async import EpisodeClosedError, MemCon, Outcome
from memcon_async.runtime.episodes import registry
from tests.runtime.helpers import ListBackend, exported, play
from tests.storage.helpers import actions, rows, until


@pytest.fixture
async def pair(store):
    async with MemCon.open(store) as first, MemCon.open(store) as second:
        yield first, second


async def found(memcon, query, scope="default"):
    return [run.task for run in (await memcon.search(query, scope=scope)).experiences]


async def test_each_learns_what_the_other_did_unasked(pair):
    first, second = pair
    assert await found(second, "mug") == []
    await play(first, "wash the plate", "scrub")
    await play(first, "wash the mug", "scrub")
    await until(lambda: found(second, "mug"))

    async def agree():
        return await first.learned() == await second.learned()

    await until(agree)


async def test_an_episode_moves_between_them(pair):
    first, second = pair
    async with first.episode("wash the mug") as episode:
        await episode.observe("one", "", step_id="1")
    async with second.resume(episode.id) as resumed:
        await resumed.observe("one", "", step_id="1")
        await resumed.observe("two", "")
    await episode.observe("three", "")
    assert (await episode.finish(success=True)).steps == 3
    assert await actions(second, episode.id) == ["one", "two", "three"]


async def test_a_finish_takes_in_steps_that_it_had_not_seen(pair):
    first, second = pair
    episode = await first.begin("wash the mug")
    await episode.observe("here", "")
    async with second.resume(episode.id) as resumed:
        await resumed.observe("there", "")
    await episode.finish(success=True)
    assert sorted(await actions(first, episode.id)) == ["here", "there"]


@pytest.mark.parametrize("outcomes", [(True, True), (True, False)])
async def test_a_race_to_finish_has_one_outcome(pair, outcomes):
    for _ in range(8):
        episode = await pair[0].begin("wash the mug")
        both = [episode, await pair[1].attach(episode.id)]
        finishes = [e.finish(success=won) for e, won in zip(both, outcomes, strict=True)]
        results = await asyncio.gather(*finishes, return_exceptions=True)
        (outcome,) = {result for result in results if isinstance(result, Outcome)}
        refused = sum(isinstance(result, EpisodeClosedError) for result in results)
        assert (results.count(outcome), refused) == ((2, 0) if all(outcomes) else (1, 1))
        assert [(await memcon.lookup(episode.id)).outcome for memcon in pair] == [outcome] * 2
    assert (await pair[0].stats()).episodes_finished == 8


async def test_a_race_to_begin_makes_one_episode(pair):
    await asyncio.gather(*(memcon.begin("wash the mug", id="one") for memcon in pair))
    assert (await pair[0].stats()).episodes_open == 1


async def test_an_erasure_reaches_the_other_s_indexes(store):
    backend = ListBackend()
    async with (
        MemCon.open(store) as first,
        MemCon.open(store) as second,
        MemCon.open(store, backends=[backend]) as third,
    ):
        for scope in ("lab", "lab2"):
            await play(second, "feed the zebra", "hay", scope=scope)
        waiting = await second.begin("groom the zebra", scope="lab")
        await waiting.observe("brush the zebra", "")
        await third.sync()
        await first.erase("lab")

        async def gone():
            left = [memory.scope for memory in backend.records.values()]
            return left == ["lab2"] and not await found(second, "zebra", "lab")

        await until(gone)
        assert await found(second, "zebra", "lab2") == ["feed the zebra"]
        with pytest.raises(EpisodeClosedError):
            await waiting.finish(success=True)
    assert await rows(store, "SELECT body FROM chunks") == []
    assert await rows(store, "SELECT scope FROM episodes") == [("lab2",)]


async def test_expiry_happens_once(store):
    async with (
        MemCon.open(store, expire_after_s=0.2) as first,
        MemCon.open(store, expire_after_s=0.2) as second,
    ):
        for _ in range(5):
            await first.begin("never finished")

        async def expired():
            return (await second.stats()).episodes_expired == 5

        await until(expired)
    assert await rows(store, "SELECT kind FROM journal") == [("finish",)] * 5


async def test_maintenance_happens_once(pair, store):
    run = {"task": "wash the mug", "steps": [{"action": "a", "observation": ""}], "success": True}
    await pair[0].import_episodes([run] * 40)
    await pair[1].sync()
    await found(pair[1], "mug")
    done = await asyncio.gather(*(memcon.maintain("consolidate") for memcon in pair))
    (archived,) = [result.archived for result in done if result.archived]
    assert await rows(store, "SELECT subject FROM journal WHERE kind = 'archive' ORDER BY seq") == [
        (id,) for id in archived
    ]


async def test_many_create_one_store_at_once(store):
    async def visit(n):
        async with MemCon.open(store) as memcon:
            await memcon.remember(f"lesson {n}")

    await asyncio.gather(*map(visit, range(8)))
    assert await rows(store, "SELECT seq FROM head") == [(8,)]


async def test_tasks_another_process_and_the_command_line_lose_no_update(store, tmp_path):
    async def python(*arguments):
        process = await asyncio.create_subprocess_exec(
            sys.executable, *arguments, stdout=asyncio.subprocess.DEVNULL
        )
        assert await process.wait() == 0

    other = """
import asyncio, sys, memcon_async
async def main():
    async with memcon_async.MemCon.open(sys.argv[1], timeout_s=60) as memcon:
        for _ in range(20):
            await memcon.remember("one lesson")
asyncio.run(main())
"""
    file = tmp_path / "runs.jsonl"
    file.write_text('{"task": "imported", "steps": [], "success": true}\n')
    command = ["-c", "import memcon_async.cli as c; c.main()", "import", store, str(file)]
    # On a busy machine, a writer may hold the lock for longer than the others usually wait.
    async with MemCon.open(store, timeout_s=60) as memcon:
        others = asyncio.gather(python("-c", other, store), python(*command))
        written = 20
        while not others.done():
            await asyncio.gather(*(memcon.remember("one lesson") for _ in range(64)))
            written += 64
            await asyncio.wait([others], timeout=0.05)
        await others
        records = await exported(memcon)
    assert sorted(record.get("count", 0) for record in records) == [0, written]


@pytest.mark.parametrize("block", [True, False])
async def test_unfinished_episodes_do_not_pile_up(store, block, monkeypatch):
    monkeypatch.setattr(registry, "_MOST_ACTORS", 20)
    async with MemCon.open(store) as memcon:

        async def settled():
            return (await memcon.health()).episode_actors <= 20

        def objects():
            gc.collect()
            # The loop keeps cancelled timers for a while, so a count of all objects is noisy.
            kinds = (type(thing).__module__ for thing in gc.get_objects())
            return sum(str(kind).startswith(("memcon_async.r", "anyio.streams")) for kind in kinds)

        async def flat():  # Work that is still under way holds some too, but only for a while.
            return (await memcon.stats()).episodes_open == 900 and objects() < before + 800

        await soak.leave_open(memcon, 100, block=block)
        await until(settled)
        before = objects()
        await soak.leave_open(memcon, 800, block=block)
        await until(settled)
        await until(flat)
