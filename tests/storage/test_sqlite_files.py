"""What other code, in this process or another, does to a SQLite store's files."""

import asyncio
import os
import random
import shutil
import sqlite3
import sys
import tempfile
import threading
from contextlib import closing
from pathlib import Path

import pytest

from memcon_async import MemCon, StoreError
from memcon_async.storage import open_database
from tests.runtime.helpers import files_of, play, run_script
from tests.storage.make_fixtures import FOLDER

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="POSIX locks and permissions")

VISIT = "import sqlite3, sys; sqlite3.connect(sys.argv[1], timeout=0).executescript(sys.argv[2])"


def is_sound(path):
    with closing(sqlite3.connect(path)) as database:
        return database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def notes(sql):
    return [name for (name,) in sql.rows("SELECT name FROM backends ORDER BY name")]


def note(name):
    return lambda sql: sql.run("INSERT INTO backends VALUES (?)", name)


@pytest.mark.parametrize("pattern", ["memory.db", "memory.db*"])
async def test_reading_the_files_in_the_same_process_loses_nothing(path, pattern):
    done = run_script(
        """
        import asyncio, os, pathlib, subprocess, sys
        from memcon_async import MemCon

        async def main(path, pattern):
            async with MemCon.open(path) as memcon:
                await memcon.remember("first")
                for file in path.parent.glob(pattern):
                    file.read_bytes()
                command = "from memcon_async.cli import main; main()"
                subprocess.run([sys.executable, "-c", command, "stats", path], check=True)
                for number in range(5):
                    async with memcon.episode(f"job {number}") as episode:
                        await episode.finish(success=True)
                os._exit(0)

        asyncio.run(main(pathlib.Path(sys.argv[1]), sys.argv[2]))
        """,
        *(path, pattern),
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert is_sound(path)
    async with MemCon.open(path) as memcon:
        assert (await memcon.stats()).episodes_finished == 5


async def test_reading_the_files_during_a_commit_lets_no_other_writer_in(path):
    rival = """
        import asyncio, sys
        from memcon_async.storage import open_database

        async def main():
            database = await open_database(sys.argv[1], create=False)
            await database.write(lambda sql: sql.run("DELETE FROM head"), wait_s=0.05)

        asyncio.run(main())
    """

    def work(sql):
        note("ours")(sql)
        files_of(path)
        return run_script(rival, path)

    database = await open_database(path, create=True)
    assert "StoreLockedError" in (await database.write(work)).stderr
    assert await database.read(notes) == ["ours"]
    await database.aclose()
    assert list(path.parent.iterdir()) == [path]


async def test_a_read_that_lost_its_locks_is_made_again_and_sees_one_moment(path):
    def work(sql):
        rows = sql.connection.execute("SELECT name FROM backends")
        first = rows.fetchone()
        files_of(path)
        change = "UPDATE backends SET name = name || '!'; PRAGMA wal_checkpoint(TRUNCATE)"
        assert run_script(VISIT, path, change).stderr == ""
        return [first, *rows]

    database = await open_database(path, create=True)
    names = [(f"{number:0200}",) for number in range(500)]
    await database.write(lambda sql: sql.many("INSERT INTO backends VALUES (?)", names))
    assert sorted(await database.read(work)) == [(f"{name}!",) for (name,) in names]
    await database.aclose()


@pytest.mark.parametrize("pattern", ["memory.db", "memory.db-wal", "memory.db-*", "memory.db*"])
async def test_a_store_whose_files_were_deleted_acknowledges_nothing(path, pattern):
    async with MemCon.open(path) as memcon:
        await play(memcon, "wash the mug", "rinse")
        episode = await memcon.begin("dry the mug")
        await episode.flush()
        for file in list(path.parent.glob(pattern)):
            file.unlink()
        with pytest.raises(StoreError, match="deleted, moved or replaced"):
            await episode.finish(success=True)
    if path.exists():
        async with MemCon.open(path) as memcon:
            assert (await memcon.stats()).episodes_finished == 1


@pytest.mark.parametrize("pattern", ["memory.db-*", "memory.db*"])
async def test_closing_a_deleted_store_does_no_harm_to_its_successor(path, pattern):
    await (await open_database(path, create=True)).aclose()
    old = await open_database(path, create=True)
    await old.write(note("old"))
    for file in list(path.parent.glob(pattern)):
        file.unlink()
    script = "CREATE TABLE IF NOT EXISTS backends (name); INSERT INTO backends VALUES ('new')"
    assert run_script(VISIT, path, script).stderr == ""
    await old.aclose()
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("SELECT * FROM backends").fetchall() == [("new",)]


async def test_a_forked_child_does_not_keep_a_killed_writer_s_lock(path):
    done = run_script(
        """
        import asyncio, os, sys, time
        from memcon_async.storage import open_database

        def work(sql):
            if child := os.fork():
                print(child, flush=True)
                os._exit(0)
            os.closerange(0, 3)
            time.sleep(30)

        async def main():
            await (await open_database(sys.argv[1], create=True)).write(work)

        asyncio.run(main())
        """,
        path,
    )
    try:
        database = await open_database(path, create=False)
        assert await database.write(note("next"), wait_s=5) == 1
        await database.aclose()
    finally:
        os.kill(int(done.stdout), 9)


@pytest.mark.parametrize("locks", [True, False])
async def test_no_deleted_text_outlives_a_scrub_beside_a_busy_writer(path, locks, monkeypatch):
    if not locks:
        monkeypatch.delattr("fcntl.F_OFD_SETLK", raising=False)
    draw = random.Random(0)

    def rows(word, count):
        return [(f"{draw.random()}{word * draw.choice([1, 3, 9, 30, 900])}",) for _ in range(count)]

    def churn(sql, *words):
        for word in words * 8:
            sql.many("INSERT INTO backends VALUES (?)", rows(word, 40))
        sql.run("DELETE FROM backends WHERE name LIKE ?", f"%{draw.randrange(10)}kept%")

    async def keep_writing():
        while not done.is_set():
            await other.write(lambda sql: churn(sql, "kept"), durable=False)
            await asyncio.sleep(0.002)

    database, other = [await open_database(path, create=True) for _ in range(2)]
    for _ in range(8):
        await database.write(lambda sql: churn(sql, "zebra", "kept"))
    await database.write(lambda sql: sql.run("DELETE FROM backends WHERE name LIKE '%zebra%'"))
    await database.read(lambda sql: sql.rows("PRAGMA wal_checkpoint(TRUNCATE)"))
    assert not locks or b"zebra" in files_of(path), "`secure_delete` alone would have done"
    done = threading.Event()
    writing = asyncio.create_task(keep_writing())
    assert await database.scrub() is None
    assert await database.write(lambda sql: sql.rows("PRAGMA fullfsync")) == [(1,)]
    done.set()
    await writing
    kept = await other.read(notes)
    await other.aclose()
    await database.aclose()
    assert b"zebra" not in files_of(path)
    assert is_sound(path)
    with closing(sqlite3.connect(path)) as plain:
        assert [name for (name,) in plain.execute("SELECT * FROM backends ORDER BY 1")] == kept


async def test_an_old_sqlite_is_named(monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 22, 0))
    with pytest.raises(StoreError, match=r"needs 3\.25"):
        await MemCon.open(":memory:").__aenter__()


async def test_backups_in_a_read_only_folder_can_be_read(path):
    with tempfile.TemporaryDirectory() as name:
        folder, out = Path(name, "backups"), Path(name, "out")
        folder.mkdir()
        out.mkdir()
        async with MemCon.open(path) as memcon:
            await play(memcon, "clean a mug", "rinse")
            for backup, ends in (("live", ["", "-wal", "-shm"]), ("logged ?#", ["", "-wal"])):
                for end in ends:
                    shutil.copy(f"{path}{end}", folder / f"{backup}.db{end}")
        shutil.copy(path, folder / "closed.db")
        with closing(sqlite3.connect(folder / "released.db")) as database:
            database.executescript((FOLDER / "format-1.sqlite.sql").read_text("utf-8"))
        for file in folder.iterdir():
            file.chmod(0o444)
        for place, mode in ((Path(name), 0o755), (folder, 0o555), (out, 0o777)):
            place.chmod(mode)
        before = {file: file.read_bytes() for file in folder.iterdir()}
        done = run_script(
            """
            import os, pathlib, sys
            from memcon_async.cli import main

            def run(*arguments):
                sys.argv[1:] = map(str, arguments)
                try:
                    main()
                except SystemExit as end:
                    assert not end.code, arguments

            own, folder, out = map(pathlib.Path, sys.argv[1:])
            stores = list(folder.glob("*.db"))
            run("stats", own)  # What it imports may be out of another user's reach.
            own.as_uri()  # Newer Pythons import for this on first use.
            if os.geteuid() == 0:  # Root may write anywhere.
                os.setuid(65534)
            for store in stores:
                run("stats", store)
                run("copy", store, out / store.name)
                run("export", store)
            """,
            *(path, folder, out),
        )
        assert (done.returncode, done.stderr) == (0, "")
        assert done.stdout.count('"did rinse"') == 3
        assert '"take mug 1"' in done.stdout
        assert {file: file.read_bytes() for file in folder.iterdir()} == before
        for copy in out.iterdir():
            async with MemCon.open(copy) as memcon:
                assert (await memcon.search("clean a mug")).experiences
