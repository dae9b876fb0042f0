import random
import sqlite3
from contextlib import closing

import anyio
import pytest

from memcon_async import MemCon
from memcon_async.runtime import _policy_feed
from memcon_async.runtime.scopes import states
from memcon_async.storage import Person, Selection
from tests.runtime.helpers import CountingUCB, ask, play
from tests.storage.helpers import write

THINGS = ["mug", "plate", "egg", "apple"]
JOBS = {"clean": "sink", "heat": "oven", "cool": "fridge"}


async def run(memcon, numbers):
    seen = []
    for n in numbers:
        world = random.Random(n)
        thing, (job, tool) = world.choice(THINGS), world.choice(list(JOBS.items()))
        async with memcon.episode(f"{job} the {thing}", scope=f"s{n % 2}") as episode:
            for action in [f"take {thing} 1", *[f"open box {n % 3}"] * (n % 3), f"use {tool} 1"]:
                recall = await episode.recall()
                seen.append((recall.action, recall.text))
                await episode.observe(action, "Nothing happens." if "box" in action else "Done.")
            if n % 10:  # Some never finish.
                await episode.finish(success=world.random() < (0.8 if recall.text else 0.4))
    return seen


@pytest.mark.parametrize("policy", ["thompson", "ucb", "random"])
async def test_a_restart_changes_no_decision_and_no_recall(tmp_path, policy):
    options = {"policy": policy, "seed": 7, "holdout": 0.1, "timeout_s": 60}
    async with MemCon.open(tmp_path / "straight.db", **options) as memcon:
        straight = await run(memcon, range(200))
    interrupted = []
    for numbers in [range(100), range(100, 200)]:
        async with MemCon.open(tmp_path / "interrupted.db", **options) as memcon:
            interrupted += await run(memcon, numbers)
    assert interrupted == straight
    assert len({action for action, _ in straight}) > 3


async def test_snapshots_only_save_time(tmp_path, monkeypatch):
    monkeypatch.setattr(states, "_SLOW_TO_REPLAY", 10_000)  # Or the first recalls have a sample.
    results = []
    for name in ["kept.db", "dropped.db"]:
        async with MemCon.open(tmp_path / name, seed=7, timeout_s=60) as memcon:
            await run(memcon, range(0, 500, 2))
        with closing(sqlite3.connect(tmp_path / name)) as database, database:
            saved = database.execute("SELECT DISTINCT scope FROM snapshots").fetchall()
            assert sorted(saved) == [("",), ("s0",)]
            if name == "dropped.db":
                database.execute("DELETE FROM snapshots")
        async with MemCon.open(tmp_path / name, seed=7, timeout_s=60) as memcon:
            results.append(await run(memcon, range(500, 600, 2)))
    assert results[0] == results[1]


async def test_the_policy_is_restored_from_its_snapshot_not_by_replay(path):
    async with MemCon.open(path, policy=CountingUCB()) as memcon:
        await run(memcon, range(20))
        learned = await memcon.learned()
    async with MemCon.open(path, policy=(policy := CountingUCB())) as memcon:
        assert (await memcon.learned(), policy.taught) == (learned, 0)


async def test_opening_does_not_wait_for_a_policy_that_has_much_to_learn(path, monkeypatch):
    async with MemCon.open(path, policy=CountingUCB()) as memcon:
        await run(memcon, range(20))
        learned = await memcon.learned()
    await write(path, lambda sql: sql.run("DELETE FROM snapshots"))
    monkeypatch.setattr(_policy_feed, "_SLOW_TO_LEARN", 5)
    monkeypatch.setattr(_policy_feed, "PAGE", 1)
    async with MemCon.open(path, policy=(policy := CountingUCB())) as memcon:
        at_first = policy.taught
        assert await memcon.learned() == learned
        assert at_first < policy.taught


async def test_a_new_policy_learns_from_the_old_ones_episodes(path):
    async with MemCon.open(path, policy="random", seed=0) as memcon:
        for _ in range(10):
            await play(memcon, "wash the mug", "rinse", goal_type="wash")
    async with MemCon.open(path, policy=(policy := CountingUCB())):
        assert policy.taught == 10


async def test_a_cold_worker_is_served_from_the_newest_memories_while_it_loads(store, monkeypatch):
    gate, replay = anyio.Event(), states.Scopes._replay

    async def slow(self, scope, load, start):
        if start is states._from_the_snapshot:
            await gate.wait()
        return await replay(self, scope, load, start)

    async with MemCon.open(store) as memcon:
        await memcon.remember("Wash the mug in cold water.")
        await play(memcon, "feed the cat", "open tin 1")
        await memcon.retire((await memcon.remember("Wash the mug with sand.")).id)
        await play(memcon, "wash the mug", "rinse mug 1")
        await play(memcon, "paint the zebra", "dip brush 1", user="ann")
        await memcon.retire((await play(memcon, "wash the mug", "drop mug 1"))[1].episode_id)
    monkeypatch.setattr(states, "_SLOW_TO_REPLAY", 3)
    monkeypatch.setattr(states, "_FIRST_RUNS", 2)
    monkeypatch.setattr(states.Scopes, "_replay", slow)
    async with MemCon.open(store, policy="fixed:deep") as memcon, MemCon.open(store) as peer:
        assert (await memcon.search("feed the cat")).text == ""
        recall = await ask(memcon, "wash the mug")
        assert not recall.degraded
        assert [insight.text for insight in recall.insights] == ["Wash the mug in cold water."]
        assert [run.steps[0].action for run in recall.experiences] == ["rinse mug 1"]
        await play(memcon, "sweep the floor", "take broom 1")
        assert "broom" in (await memcon.search("sweep the floor")).text
        assert "brush" in (await memcon.search("paint the zebra", user="ann")).text
        await peer._remover._eraser.delete(Selection("default", Person("ann", False)))
        await memcon._store.refresh()
        assert (await memcon.search("paint the zebra", user="ann")).text == ""
        gate.set()
        await memcon.sync()
        assert "tin" in (await memcon.search("feed the cat")).text
        assert "broom" in (await memcon.search("sweep the floor")).text
        assert (await memcon.search("paint the zebra", user="ann")).text == ""


def counting_replays(monkeypatch):
    """Return the list of the ids that any scope's state takes in from now on."""
    added, add = [], states.ScopeState.add
    monkeypatch.setattr(states.ScopeState, "add", lambda it, m: (added.append(m.id), add(it, m)))
    return added


MUGS = [{"id": f"m{n}", "task": f"wash mug {n}", "steps": [], "success": True} for n in range(400)]


async def test_a_deletion_by_a_new_process_replays_nothing(store, monkeypatch):
    async with MemCon.open(store) as memcon:
        await memcon.import_episodes(MUGS)
    added = counting_replays(monkeypatch)
    async with MemCon.open(store) as memcon:
        await memcon.delete("m7")
    async with MemCon.open(store) as memcon:
        found = [it.id for it in (await memcon.search("wash mug 7")).experiences]
    assert found
    assert "m7" not in found
    assert added == []


async def test_a_worker_that_is_replaying_takes_up_a_snapshot_that_comes(store, monkeypatch):
    monkeypatch.setattr(states, "_SLOW_TO_REPLAY", 3)
    monkeypatch.setattr(states, "_FIRST_RUNS", 2)
    monkeypatch.setattr(states, "PAGE", 4)
    async with MemCon.open(store) as peer, MemCon.open(store) as worker:
        await peer.import_episodes(MUGS)
        await write(store, lambda sql: sql.run("DELETE FROM snapshots"))
        added, read, held = counting_replays(monkeypatch), worker._store.read, []

        async def saving_meanwhile(work, *arguments):
            if len(added) > 10 and not held:
                held.append(await peer._scopes.fresh("default"))
                await peer._scopes._save(held[0])
            return await read(work, *arguments)

        worker._store.read = saving_meanwhile
        assert (await worker._scopes.fresh("default")).dump() == held[0].dump()
    assert len(added) < 30
