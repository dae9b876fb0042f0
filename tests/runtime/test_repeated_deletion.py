"""Deletions that meet a killed import, a reader or a kill of their own, and what they cost."""

import sqlite3
from contextlib import closing

import pytest

from memcon_async import MemCon, NotFoundError, StoreError
from memcon_async.runtime import _erasure
from memcon_async.runtime.teaching import Teacher
from memcon_async.storage import _sqlite_scrub, staging, traces
from tests.cli.store_helpers import cli
from tests.runtime.helpers import exported, play
from tests.runtime.test_erasure import zebras
from tests.storage.helpers import rows, until
from tests.storage.test_publishing import half_published, runs

OLD = {"created_at": "2020-01-01T00:00:00Z"}


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(staging, "ROWS_A_PART", 4)
    monkeypatch.setattr(_erasure, "_NOTICE_S", 0)
    monkeypatch.setattr(_sqlite_scrub, "_READERS_WAIT_S", 0.2)


def stop(*_, **__):
    raise StoreError("killed")


async def kill_import(store, records, monkeypatch):
    """Leave eight records beyond the journal's head, and the rest staged."""
    publish = staging.publish
    with monkeypatch.context() as patch:
        patch.setattr(staging, "discard", stop)
        patch.setattr(
            staging, "publish", lambda t, batch: (stop if batch.taken else publish)(t, batch)
        )
        patch.setattr(staging, "ROWS_A_PART", 8)
        async with MemCon.open(store) as memcon:
            with pytest.raises(StoreError, match="killed"):
                await memcon.import_episodes(records)


async def nothing_owed(store):
    owed = "SELECT unscrubbed_at, (SELECT count(*) FROM deletions) FROM head"
    return await rows(store, owed) == [(None, 0)]


def left(deletion):
    return [place for place in deletion.unreached if "dead rows" not in place]


@pytest.mark.parametrize("again", [False, True])
async def test_prune_reaches_the_rows_of_a_killed_import(store, tmp_path, monkeypatch, again):
    records = runs(30, "zebra", **OLD)
    await kill_import(store, records, monkeypatch)
    assert await rows(store, "SELECT count(*) FROM staged") == [(22,)]
    monkeypatch.setattr(staging, "_GIVE_WAY_AFTER_S", 0)
    async with MemCon.open(store) as memcon:
        if again:
            await memcon.import_episodes(records)
        deletion = await memcon.prune(older_than_s=86400)
        assert (deletion.memories, left(deletion)) == (30 * again, [])
        assert zebras(store, tmp_path) == set()


@pytest.mark.parametrize("place", [0, 20])
@pytest.mark.parametrize("named", [False, True])
async def test_delete_reaches_a_killed_imports_copy(store, tmp_path, monkeypatch, place, named):
    records, (run,) = runs(30), runs(1, "zebra", **({"id": "one"} if named else {}))
    await kill_import(store, [*records[:place], run, *records[place:]], monkeypatch)
    monkeypatch.setattr(staging, "_GIVE_WAY_AFTER_S", 0)
    async with MemCon.open(store) as memcon:
        id = "one"
        if not named:
            await memcon.import_episodes([run])
            id = (await exported(memcon))[0]["id"]
            await memcon.revise(id, success=False)
        assert left(await memcon.delete(id)) == []
        assert zebras(store, tmp_path) == set()


@pytest.mark.parametrize("old", [False, True])
async def test_prune_stops_a_live_import_only_if_it_covers_some_of_it(store, old):
    async with MemCon.open(store) as memcon:
        importing, gate = await half_published(memcon, runs(11) + runs(old, "dry", **OLD))
        await memcon.prune(older_than_s=86400)
        gate.set()
        if old:
            with pytest.raises(StoreError, match="nothing was imported"):
                await importing
        else:
            await importing
        assert (await memcon.stats()).runs == (0 if old else 11)


async def test_a_second_delete_clears_what_a_reader_kept_in_the_log(tmp_path):
    store = str(tmp_path / "store.db")
    async with MemCon.open(store) as memcon:
        await play(memcon, "feed the zebra", "hay", id="zebra-id")
        with closing(sqlite3.connect(store)) as reader:
            reader.execute("BEGIN").execute("SELECT * FROM head").fetchall()
            for _ in range(2):
                assert "try again" in (await memcon.delete("zebra-id")).unreached[0]
        assert zebras(store, tmp_path)
        await cli("delete", store, "zebra-id")
        assert zebras(store, tmp_path) == set()
        with pytest.raises(NotFoundError):
            await memcon.delete("zebra-id")


@pytest.mark.parametrize("step", ["rewrite_entries", "swept", "release", "scrub"])
@pytest.mark.parametrize("asked", [True, False])
async def test_a_delete_that_was_killed_is_finished(store, tmp_path, monkeypatch, step, asked):
    async with MemCon.open(store) as bystander:  # While it is open, nothing empties SQLite's log.
        await play(bystander, "feed the zebra", "hay", id="zebra-id")
        with monkeypatch.context() as patch:
            patch.setattr(
                *((_erasure.Eraser, "_scrub") if step == "scrub" else (traces, step)), stop
            )
            with pytest.raises(StoreError, match="killed"):
                await bystander.delete("zebra-id")
        if not asked:  # The next process to open the store takes it up.
            monkeypatch.setattr(_erasure, "_ABANDONED_AFTER_S", 0)
        async with MemCon.open(store) as memcon:
            if asked:
                assert left(await memcon.delete("zebra-id")) == []
            else:
                await until(lambda: nothing_owed(store))
            assert zebras(store, tmp_path) == set()
            with pytest.raises(NotFoundError):
                await memcon.delete("zebra-id")


async def test_the_loser_of_a_race_to_finish_a_deletion_leaves_nothing_owed(store):
    async with MemCon.open(store) as memcon:
        await play(memcon, "feed the zebra", "hay", id="zebra-id")
        await memcon.delete("zebra-id")
        assert not await memcon._store.write(lambda txn: traces.release(txn, txn.now, None))
        assert await nothing_owed(store)


async def test_a_prune_does_not_go_through_what_earlier_ones_removed(store, monkeypatch):
    pages, entries = [], traces.entries

    def counted(*arguments, **options):
        pages[-1] += 1
        return entries(*arguments, **options)

    monkeypatch.setattr(traces, "PAGE", 4)
    monkeypatch.setattr(traces, "entries", counted)
    async with MemCon.open(store) as memcon:
        for _ in range(4):
            for number in range(20):
                await play(memcon, f"wash mug {number}", "rinse")
            pages.append(0)
            assert (await memcon.prune(older_than_s=1e-6)).memories == 20
    assert 0 < pages[-1] <= pages[0] + 1


async def test_a_prune_that_takes_a_name_relearns_only_since_the_last_one(store, monkeypatch):
    taught, teach = [], Teacher.teach

    async def counted(teacher, entry):
        taught.append(entry.seq)
        await teach(teacher, entry)

    monkeypatch.setattr(Teacher, "teach", counted)
    async with MemCon.open(store) as memcon:
        await play(memcon, "feed it", "hay", scope="zoo", goal_type="zebra")
        for _ in range(4):
            for number in range(10):
                await play(memcon, f"wash mug {number}", "rinse", goal_type="okapi")
            taught.clear()
            await memcon.prune(older_than_s=1e-6)
            assert 0 < len(taught) <= 21
            assert "okapi" not in str(await memcon.learned())
        assert "zebra" in str(await memcon.learned())
        await memcon.erase("zoo")  # The snapshot that was kept back holds this name.
        assert "zebra" not in str(await memcon.learned())


async def test_relearning_from_a_kept_snapshot_gives_what_the_whole_journal_does(path, tmp_path):
    async with MemCon.open(path) as memcon:
        for name in ("okapi", "tapir", "zebra"):
            for number in range(5):
                await play(memcon, f"wash mug {number}", "rinse", goal_type=name)
            await memcon.prune(older_than_s=1e-6)
        learned = await memcon.learned()
    assert zebras(str(path), tmp_path) == set()
    with closing(sqlite3.connect(path)) as database, database:
        assert database.execute("DELETE FROM snapshots WHERE name LIKE 'early/%'").rowcount == 1
        database.execute("DELETE FROM snapshots")
    async with MemCon.open(path) as memcon:
        assert await memcon.learned() == learned
