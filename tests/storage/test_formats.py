import asyncio
import json
import sqlite3
from contextlib import closing, contextmanager

import pytest

from memcon_async import MemCon, StoreError, ThompsonPolicy
from memcon_async.storage._schema import MIGRATIONS
from tests.runtime.helpers import exported, play
from tests.storage.helpers import actions, rows
from tests.storage.make_fixtures import FOLDER, contents

STEP = "ALTER TABLE backends ADD COLUMN note TEXT; INSERT INTO backends VALUES ('x', 'upgraded')"


@contextmanager
def next_release(step):
    MIGRATIONS.append(step)
    try:
        yield
    finally:
        MIGRATIONS.pop()


def restore(request, store, format):
    if "://" in store:
        dump = (FOLDER / f"format-{format}.postgres.sql").read_text("utf-8")
        rename = f"ALTER SCHEMA fixture RENAME TO {store.rpartition('=')[2]}"
        request.getfixturevalue("postgres").sql(dump + rename)
    else:
        with closing(sqlite3.connect(store)) as db:
            db.executescript((FOLDER / f"format-{format}.sqlite.sql").read_text("utf-8"))
    return json.loads((FOLDER / f"format-{format}.json").read_text("utf-8"))


def like(found, expected):
    """Return `found` without the fields that later releases have added, at the old version."""
    if isinstance(expected, dict):
        found = found | {key: expected[key] for key in expected if key == "version"}
        return {key: like(found[key], value) for key, value in expected.items()}
    if isinstance(expected, list):
        return [like(*pair) for pair in zip(found, expected, strict=True)]
    return found


@pytest.mark.parametrize("format", range(1, len(MIGRATIONS) + 1))
async def test_a_released_store_opens_whole(request, store, format):
    expected = restore(request, store, format)
    async with MemCon.open(store, create=False) as memcon:
        assert like(await contents(memcon), expected) == expected
        rebuilt = ThompsonPolicy()
        async for episode in memcon.history():
            rebuilt.learn([draw for draw in episode.draws if draw.teaches], episode.result)
        assert await memcon.learned() == rebuilt.dump() != ThompsonPolicy().dump()
        assert "clean" in await memcon.plans()
        lessons = (await memcon.search("rinse a mug and dry it last")).text
        assert "rinse a mug first" in lessons
        assert "dry it last" not in lessons
        async with memcon.resume("open") as episode:
            await episode.observe("take pan 1", "Taken.", step_id="first")
            await episode.observe("clean pan 1", "Done.")
            await episode.finish(success=True)
        assert await actions(memcon, "open") == ["take pan 1", "clean pan 1"]
        assert await memcon.learned() != rebuilt.dump()
        assert (await memcon.finish("expired", success=False)).success is False
        await memcon.revise(expected["history"][0][0], success=False)
        assert (await memcon.stats()).successes == expected["stats"]["successes"]
        await play(memcon, "clean a fork", "take fork 1")


@pytest.mark.parametrize("format", [1, 2])
@pytest.mark.parametrize("source", ["store", "export"])
async def test_what_was_retired_in_an_earlier_release_stays_retired(path, format, source):
    """In each, three runs of each of three jobs taught a lesson. Those and a plan were retired."""
    records = json.loads((FOLDER / f"retired-{format}.json").read_text("utf-8"))
    runs = [record for record in records if record["kind"] == "episode"]
    if source == "store":
        with closing(sqlite3.connect(path)) as db:
            db.executescript((FOLDER / f"retired-{format}.sqlite.sql").read_text("utf-8"))
    async with MemCon.open(path if source == "store" else ":memory:") as memcon:
        if source == "export":
            assert await memcon.import_episodes(records) == 12
        *kept, removed = await exported(memcon)
        assert (like(kept, records), removed["kind"]) == (records, "removed")
        await memcon.import_episodes(
            {key: run[key] for key in ("task", "steps", "success")} | {"id": f"again-{run['id']}"}
            for run in runs
        )
        assert [lesson.status async for lesson in memcon.insights()] == ["archived"] * 3
        if source == "store":
            assert {"refund", "ship"} & set(await memcon.plans()) == {"ship"}
        for run in runs[:3]:  # The lessons go with these, and other runs still bear them out.
            await memcon.delete(run["id"])
        assert [lesson async for lesson in memcon.insights()] == []


async def test_an_upgrade_runs_once_and_keeps_everything(request, store):
    expected = restore(request, store, len(MIGRATIONS))

    async def visit():
        async with MemCon.open(store) as memcon:
            return like(await contents(memcon), expected)

    with next_release(STEP):
        assert await asyncio.gather(visit(), visit(), visit()) == [expected] * 3
        assert await rows(store, "SELECT note FROM backends WHERE name = 'x'") == [("upgraded",)]


async def test_an_upgrade_that_fails_changes_nothing(store):
    async with MemCon.open(store):
        pass
    with next_release(f"{STEP}; SELECT * FROM absent"), pytest.raises(StoreError, match="absent"):
        async with MemCon.open(store):
            pass
    assert await rows(store, "SELECT * FROM backends") == []


async def test_a_newer_format_is_refused_even_by_a_process_that_has_it_open(store):
    async with MemCon.open(store) as running:
        with next_release(STEP):
            await rows(store, "SELECT 1")
        with pytest.raises(StoreError, match="upgrade memcon-async"):
            await running.remember("rinse first")
    with pytest.raises(StoreError, match=f"format {len(MIGRATIONS) + 1}, newer"):
        async with MemCon.open(store):
            pass
