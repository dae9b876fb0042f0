import asyncio
import zlib
from contextlib import AsyncExitStack

import numpy as np
import pytest

from memcon_adapters import pgvector
from memcon_adapters.pgvector import PgVectorBackend
from memcon_adapters.testing import BackendContract
from memcon_async import BackendSetupError, MemCon, Memory, Position, Query
from tests.adapters.backends.support import WordEmbedder, lessons, our_threads, run, tasks
from tests.postgres import PASSWORD
from tests.storage.proxy import running_proxy

MUG = "rinse the mug"


@pytest.fixture
def url(with_pgvector):
    return with_pgvector.url()


class TestContract(BackendContract):
    @pytest.fixture
    def make_backend(self, url):
        return lambda: PgVectorBackend(url, WordEmbedder())


@pytest.fixture
async def host(url):
    """Opens a backend as the runtime of one more host would."""
    async with AsyncExitStack() as stack:

        async def start(embedder=None, **options):
            backend = PgVectorBackend(url, embedder or WordEmbedder(), **options)
            stack.push_async_callback(backend.aclose)
            if await backend.open() is None:
                await backend.save(Position("store", 0))
            return backend

        yield start


def lesson(id, text=MUG, scope="lab"):
    return Memory(id, scope, "insight", text)


async def ids(backend, text=MUG, scope="lab", limit=10):
    return [hit.id for hit in await backend.search(Query(scope, text, 0, limit))]


async def test_hosts_share_the_tables_and_the_work(url):
    embedders = [WordEmbedder() for _ in range(3)]
    async with AsyncExitStack() as stack:
        openings = [
            MemCon.open(url, backends=[PgVectorBackend(url, e)], timeout_s=30) for e in embedders
        ]
        hosts = await asyncio.gather(*map(stack.enter_async_context, openings))
        texts = [f"{MUG} {n}" for n in range(9)]
        await asyncio.gather(*(hosts[n % 3].remember(text) for n, text in enumerate(texts)))
        for memcon in hosts:
            assert await lessons(memcon, MUG, insight_k=20) == set(texts)
        assert sorted(text for e in embedders for text in e.texts if text in texts) == texts
        assert any("pgvector" in place for place in (await hosts[0].erase("default")).unreached)
        for memcon in hosts:
            await memcon.sync()
            assert await ids(memcon._followers[0].link.backend, scope="default") == []
    assert not our_threads()


async def test_a_host_that_is_behind_undoes_nothing(host):
    ahead, behind = await host(), await host()
    await ahead.add("lab", [lesson("erased")])
    await ahead.erase("lab")
    await ahead.add("lab", [lesson("later")])
    await ahead.save(Position("store", 3))
    await behind.add("lab", [lesson("erased")])
    assert await ids(ahead) == ["later"]
    await behind.save(Position("store", 1))
    await behind.erase("lab")
    await behind.save(Position("store", 2))
    assert await ids(ahead) == ["later"]
    await behind.add("lab", [lesson("later"), lesson("newest")])
    await behind.save(Position("store", 4))
    assert await ids(ahead) == ["newest", "later"]


async def test_a_host_that_stalls_in_its_turn_is_overtaken(host, monkeypatch):
    monkeypatch.setattr(pgvector, "_TURN_WAIT_S", 0.1)
    stalled, other = await host(), await host()
    await stalled.add("lab", [lesson("a")])
    await other.add("lab", [lesson("a"), lesson("b")])
    await other.remove("lab", ["b"])
    await other.save(Position("store", 3))
    await stalled.add("lab", [lesson("b")])
    await stalled.save(Position("store", 2))
    assert await ids(other) == ["a"]


class Scatter:
    name = "scatter"

    async def embed(self, texts):
        return [np.random.default_rng(zlib.crc32(t.encode())).standard_normal(16) for t in texts]


@pytest.mark.parametrize("search", ["a scan", "the index", "an index that gives up"])
async def test_a_small_scope_in_a_large_table_gets_a_full_top_k(host, url, monkeypatch, search):
    if search != "a scan":  # Left to itself, the planner would see that a scan is better.
        monkeypatch.setattr(pgvector, "_EXACT_ROWS", 0)
        options = "-cenable_sort%3Doff" + "%20-chnsw.max_scan_tuples%3D1" * ("up" in search)
        url = f"{url}&options={options}"
    writer = await host(Scatter())
    await writer.add("large", [lesson(str(n), f"other {n}", "large") for n in range(1000)])
    small = [lesson(str(n), f"text {n}") for n in range(20)]
    await writer.add("lab", small)
    backend = PgVectorBackend(url, Scatter(), min_score=-1)
    await backend.open()
    found = await ids(backend, "query", limit=20)
    large = await ids(backend, "other 7", "large", limit=20)
    await backend.aclose()
    query, *vectors = await Scatter().embed(["query", *(memory.text for memory in small)])
    nearest = np.argsort([-(v @ query) / np.linalg.norm(v) for v in vectors])
    assert len(set(found)) == len(set(large)) == 20
    assert found[:3] == [str(n) for n in nearest[:3]]
    assert large[0] == "7"


async def test_a_repeated_task_does_not_fill_the_results(url, path):
    async with MemCon.open(path, backends=[PgVectorBackend(url, WordEmbedder())]) as memcon:
        await memcon.import_episodes([run(MUG)] * 100 + [run("rinse the plate")])
        assert "rinse the plate" in await tasks(memcon, MUG)


@pytest.mark.parametrize("other", [WordEmbedder("other"), WordEmbedder(size=8)])
async def test_another_embedder_is_refused(host, other):
    await host()
    with pytest.raises(BackendSetupError, match=r"'words', with 384.*drop the tables"):
        await host(other)


@pytest.mark.parametrize("slip", [f"{PASSWORD}2", f"{PASSWORD}@"])
async def test_a_bad_url_fails_early_without_its_password(url, path, slip):
    backend = PgVectorBackend(url.replace(PASSWORD, slip), WordEmbedder())
    with pytest.raises(BackendSetupError) as raised:
        async with MemCon.open(path, backends=[backend]):
            pass
    assert PASSWORD not in f"{raised.value!r} {raised.value.__context__!r}"


async def test_it_catches_up_after_an_outage(url, postgres, path):
    async with running_proxy(postgres) as proxy:
        backend = PgVectorBackend(proxy.through(url), WordEmbedder())
        async with MemCon.open(path, backends=[backend], timeout_s=30) as memcon:
            proxy.down()
            await memcon.remember(MUG)
            assert (await memcon.search(MUG)).degraded
            proxy.up()
            assert await lessons(memcon, MUG) == {MUG}
