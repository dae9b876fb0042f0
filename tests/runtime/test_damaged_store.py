import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from memcon_async import MemCon, StoreError
from tests.runtime.helpers import exported, play, run_script


def execute(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(statement)


def another_program(path):
    path.unlink()
    execute(path, "CREATE TABLE invoices (total)")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:1]), "truncated"),
        (lambda path: path.write_bytes(path.read_bytes()[:8192]), "truncated"),
        (lambda path: path.write_bytes(path.read_bytes()[:-512]), "truncated"),
        (lambda path: path.write_bytes(b"dear diary, " * 1024), "not a MemCon store"),
        (another_program, "another program"),
        (lambda path: execute(path, "PRAGMA user_version = 99"), "format 99"),
    ],
)
async def test_a_file_that_is_no_sound_store_is_refused_and_left_alone(path, damage, cause):
    async with MemCon.open(path) as memcon:
        await play(memcon, "wash the mug", "rinse")
    damage(path)
    before = path.read_bytes()
    with pytest.raises(StoreError, match=cause):
        await MemCon.open(path).__aenter__()
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


async def test_a_path_that_cannot_be_a_store_is_named_and_nothing_is_created(tmp_path):
    for store, options, cause in [
        (tmp_path, {}, "is a folder"),
        (tmp_path / "no" / "memory.db", {}, "does not exist"),
        (tmp_path / "memory.db", {"create": False}, "no store"),
    ]:
        with pytest.raises(StoreError, match=cause):
            await MemCon.open(store, **options).__aenter__()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX permissions")
async def test_a_new_store_is_for_its_owner_alone(path):
    async with MemCon.open(path) as memcon:
        await memcon.remember("private")
        assert {file.stat().st_mode & 0o077 for file in path.parent.iterdir()} == {0}


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX permissions")
async def test_a_read_only_folder_is_named():
    with tempfile.TemporaryDirectory() as folder:
        old = Path(folder, "old.db")
        async with MemCon.open(old):
            old.chmod(0o444)
        before = old.read_bytes()
        old.parent.chmod(0o555)
        done = run_script(
            """
            import asyncio, os, sys
            from memcon_async import MemCon, StoreError

            async def main():
                async with MemCon.open(":memory:"):
                    if os.geteuid() == 0:  # Root may write anywhere.
                        os.setuid(65534)
                for store in sys.argv[1:]:
                    try:
                        await MemCon.open(store).__aenter__()
                    except StoreError as error:
                        print(error)

            asyncio.run(main())
            """,
            *(old, old.with_name("new.db")),
        )
        assert ["read-only" in line for line in done.stdout.splitlines()] == [True, True]
        assert (old.read_bytes(), list(old.parent.iterdir())) == (before, [old])


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX resource limits")
async def test_a_full_disk_fails_the_finish_which_works_once_there_is_room(path):
    done = run_script(
        """
        import asyncio, resource, sys
        from memcon_async import MemCon, StoreError

        async def main():
            async with MemCon.open(sys.argv[1]) as memcon, memcon.episode("wash") as episode:
                roomy = resource.getrlimit(resource.RLIMIT_FSIZE)
                resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, roomy[1]))
                await episode.observe("rinse", "wet " * 250_000)
                try:
                    await episode.finish(success=True)
                except StoreError as error:
                    print(error, (await memcon.stats()).episodes_finished)
                resource.setrlimit(resource.RLIMIT_FSIZE, roomy)
                await episode.finish(success=True)

        asyncio.run(main())
        """,
        path,
    )
    assert "full" in done.stdout
    assert (done.stdout.split()[-1], done.stderr) == ("0", "")
    async with MemCon.open(path) as memcon:
        (record,) = await exported(memcon)
    assert len(record["steps"][0]["observation"]) == 1_000_000
