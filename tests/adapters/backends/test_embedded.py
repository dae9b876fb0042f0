"""What the two backends with folders of their own have in common."""

import subprocess
import sys

import pytest

from memcon_adapters.graph import GraphBackend
from memcon_adapters.vector import VectorBackend
from memcon_async import BackendSetupError, BuiltinBackend, MemCon
from tests.adapters.backends.support import WordEmbedder, lessons, our_threads, run, tasks

WRITER = """
import asyncio, sys
from memcon_adapters.graph import GraphBackend
from memcon_adapters.vector import VectorBackend
from memcon_async import MemCon
from tests.adapters.backends.support import WordEmbedder

async def main(folder):
    backends = [VectorBackend(folder, WordEmbedder()), GraphBackend(folder)]
    async with MemCon.open(f"{folder}/m.db", backends=backends) as memcon:
        for number in range(10_000):
            await memcon.remember(f"lesson {number}")
            await memcon.sync()
            if number == 9:
                print(flush=True)
            await asyncio.sleep(0.02)

asyncio.run(main(sys.argv[1]))
"""


def vector(folder):
    return VectorBackend(folder, WordEmbedder())


async def test_a_second_process_is_refused_until_the_first_is_killed(tmp_path, pytestconfig):
    command = [sys.executable, "-c", WRITER, tmp_path]
    with subprocess.Popen(command, cwd=pytestconfig.rootpath, stdout=subprocess.PIPE) as first:
        try:
            assert first.stdout.readline()
            for make in (vector, GraphBackend):
                with pytest.raises(BackendSetupError, match="in use by another process"):
                    await MemCon.open(tmp_path / "m.db", backends=[make(tmp_path)]).__aenter__()
        finally:
            first.kill()
    for make in (vector, GraphBackend):
        async with MemCon.open(tmp_path / "m.db", backends=[make(tmp_path)]) as memcon:
            stored = {record["text"] async for record in memcon.export()}
            assert len(stored) >= 10
            for text in stored:
                assert text in await lessons(memcon, text, insight_k=len(stored))


@pytest.mark.parametrize(("make", "file"), [(vector, "vectors.db"), (GraphBackend, "graph.lbug")])
async def test_a_damaged_file_is_named_and_left_alone(tmp_path, make, file):
    (tmp_path / file).write_bytes(junk := b"not a database" * 1000)
    with pytest.raises(BackendSetupError, match=f"{file} cannot be opened"):
        await MemCon.open(":memory:", backends=[make(tmp_path)]).__aenter__()
    with pytest.raises(BackendSetupError, match="cannot be a backend's folder"):
        await MemCon.open(":memory:", backends=[make(tmp_path / file)]).__aenter__()
    assert (tmp_path / file).read_bytes() == junk


async def test_all_three_run_together_and_leave_no_thread(tmp_path, minilm):
    before = our_threads()
    backends = [BuiltinBackend(), VectorBackend(tmp_path, minilm), GraphBackend(tmp_path)]
    async with MemCon.open(":memory:", backends=backends, timeout_s=30) as memcon:
        await memcon.import_episodes([run("wash the cup"), run("rinse a mug"), run("file taxes")])
        assert await tasks(memcon, "rinse a mug") == ["rinse a mug", "wash the cup"]
    assert our_threads() == before


@pytest.mark.parametrize("make", [vector, GraphBackend])
async def test_a_run_that_is_rated_late_comes_before_the_unrated_ones(tmp_path, make):
    async with MemCon.open(":memory:", backends=[make(tmp_path)], timeout_s=30) as memcon:
        unrated = [{"id": str(n), **run("rinse a mug"), "success": None} for n in range(40)]
        for record in unrated:
            record["steps"] = [{"action": f"rinse mug {record['id']}", "observation": "ok"}]
        await memcon.import_episodes(unrated)
        await memcon.sync()
        await memcon.finish("0", success=True)
        await memcon.sync()
        assert (await memcon.search("rinse a mug")).experiences[0].id == "0"
