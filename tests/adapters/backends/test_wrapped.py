"""The wrappers, on the real mem0 and LangGraph."""

import threading
import uuid
from contextlib import asynccontextmanager

import psycopg
import pytest
from langchain_core.embeddings import Embeddings
from langgraph.store.memory import InMemoryStore
from langgraph.store.postgres import AsyncPostgresStore
from langgraph.store.sqlite import AsyncSqliteStore, SqliteStore

from memcon_adapters.langgraph import LangGraphBackend
from memcon_adapters.testing import BackendContract
from memcon_async import BackendSetupError, MemCon, terms
from tests.adapters.backends.support import lessons, our_threads, run, tasks, word_vector

TEA = "prefers green tea"
NEIGHBOURS = ["ann2", "an", "ANN", "a_n", "a%", "*", " ann", "ann ", "ann.work", "memcon"]


class Words(Embeddings):
    def __init__(self):
        self.texts = []

    def embed_documents(self, texts):
        self.texts += texts
        return [word_vector(text if terms(text) else "wordless") for text in texts]

    def embed_query(self, text):
        return self.embed_documents([text])[0]


@pytest.fixture
def words():
    return Words()


@pytest.fixture(scope="session")
def mem0(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:  # It makes this folder on import.
        patch.setenv("MEM0_DIR", str(tmp_path_factory.mktemp("mem0")))
        import memcon_adapters.mem0
    return memcon_adapters.mem0


def open_mem0(mem0, words, tmp_path, provider, **options):
    options["embedding_model_dims"] = 384
    return mem0.AsyncMemory.from_config(
        {
            "vector_store": {"provider": provider, "config": options},
            "embedder": {"provider": "langchain", "config": {"model": words}},
            "llm": {"provider": "openai", "config": {"api_key": "unused"}},
            "history_db_path": str(tmp_path / "history.db"),
        }
    )


@pytest.fixture
def memory(mem0, words, tmp_path):
    """mem0 on its default store, embedded Qdrant."""
    memory = open_mem0(mem0, words, tmp_path, "qdrant", path=str(tmp_path / "qdrant"))
    memory.vector_store._bm25_encoder = False  # Or it would download a second model.
    yield memory
    memory.vector_store.client.close()
    memory.close()


@pytest.fixture
def plain_url(postgres, with_pgvector):
    """A URL that any program takes, whose tables go in a new schema."""
    schema = f"s{uuid.uuid4().hex}"
    postgres.sql(f"CREATE SCHEMA {schema}; CREATE EXTENSION IF NOT EXISTS vector SCHEMA public")
    return postgres.url().partition("?")[0] + f"?options=-csearch_path%3D{schema},public"


@asynccontextmanager
async def postgres_store(url, **index):
    url += "%20-chnsw.iterative_scan%3Dstrict_order"  # Or it passes over a namespace's items.
    async with AsyncPostgresStore.from_conn_string(url, index={"dims": 384, **index}) as store:
        await store.setup()
        yield store


@pytest.fixture(params=["indexed", "sqlite", "postgres"])
async def langgraph(request, words, tmp_path):
    if request.param == "indexed":
        yield InMemoryStore(index={"dims": 384, "embed": words})
    elif request.param == "postgres":
        async with postgres_store(request.getfixturevalue("plain_url"), embed=words) as store:
            yield store
    else:
        async with AsyncSqliteStore.from_conn_string(str(tmp_path / "langgraph.db")) as store:
            await store.setup()
            yield store


class TestMem0Contract(BackendContract):
    @pytest.fixture
    def make_backend(self, mem0, memory):
        return lambda: mem0.Mem0Backend(memory)


class TestLangGraphContract(BackendContract):
    @pytest.fixture
    def make_backend(self, langgraph):
        return lambda: LangGraphBackend(langgraph)

    @pytest.fixture
    def use_borrowed(self, langgraph):
        return lambda: langgraph.aput(("theirs",), "key", {"text": "still works"})


async def test_a_search_past_its_deadline_leaves_the_borrowed_connection_open(plain_url, words):
    async with postgres_store(plain_url, embed=words) as store:
        backend = LangGraphBackend(store, timeout_s=0.1)
        async with MemCon.open(":memory:", backends=[backend]) as memcon:
            await memcon.sync()
            with psycopg.connect(plain_url) as other:
                other.execute("LOCK TABLE store")
                assert (await memcon.search("green tea")).degraded
            await store.aput(("memories", "default"), "drink", {"text": TEA})
            assert (await store.aget(("memories", "default"), "drink")).value == {"text": TEA}


@pytest.mark.parametrize("distance", ["l2", "inner_product"])
async def test_other_distances_are_read_as_cosines(plain_url, distance):
    def embed(texts):
        return [[5 * part for part in word_vector(text)] for text in texts]

    async with (
        postgres_store(plain_url, embed=embed, distance_type=distance) as store,
        MemCon.open(":memory:", backends=[LangGraphBackend(store)], timeout_s=30) as memcon,
    ):
        await memcon.remember(TEA)
        await memcon.remember("file the taxes")
        assert await lessons(memcon, "green tea") == {TEA}


async def test_mem0_on_postgres_takes_any_text(mem0, words, tmp_path, plain_url):
    memory = open_mem0(mem0, words, tmp_path, "pgvector", connection_string=plain_url)
    try:
        await BackendContract().test_no_record_holds_up_the_rest(
            lambda: mem0.Mem0Backend(memory), tmp_path
        )
    finally:
        memory.vector_store.connection_pool.close()
        memory.close()


async def leaves_theirs_alone(make, words, tmp_path):
    """Check a store in which ann likes green tea, and return what `erase` says remains."""
    before = our_threads()
    async with MemCon.open(tmp_path / "m.db", backends=[make()], policy="fixed:medium") as memcon:
        async with memcon.episode("brew green tea", scope="ann") as episode:
            assert [insight.text for insight in (await episode.recall()).insights] == [TEA]
            await episode.finish(success=True)
        assert await lessons(memcon, "violin concerto", scope="ann") == set()
        for scope in NEIGHBOURS:
            assert await lessons(memcon, "green tea", scope=scope) == set()
    assert our_threads() == before
    words.texts.clear()
    async with MemCon.open(tmp_path / "m.db", backends=[make()]) as memcon:
        await memcon.sync()
        assert words.texts == []
        assert await tasks(memcon, "green tea", scope="ann") == ["brew green tea"]
        assert "unsupported" in (await memcon.maintain("forget", scope="ann")).reason
        (remains,) = (await memcon.erase("ann")).unreached
        assert "did not write stay" in remains
        assert await tasks(memcon, "green tea", scope="ann") == []
        assert await lessons(memcon, "green tea", scope="ann") == {TEA}
    return remains


async def test_mem0s_own_records_are_recalled_and_kept(mem0, memory, words, tmp_path):
    await memory.add(TEA, user_id="ann", infer=False)
    await memory.add("hates green tea", user_id="bob", infer=False)
    theirs = await memory.get_all(filters={"user_id": "ann"})
    remains = await leaves_theirs_alone(lambda: mem0.Mem0Backend(memory), words, tmp_path)
    assert "free space" in remains
    assert "brew" not in str(memory.db.connection.execute("SELECT * FROM history").fetchall())
    assert await memory.get_all(filters={"user_id": "ann"}) == theirs


async def test_langgraphs_own_items_are_recalled_and_kept(langgraph, words, tmp_path):
    await langgraph.aput(("memories", "ann"), "drink", {"text": TEA})
    await langgraph.aput(("memories", "annie"), "drink", {"text": "hates green tea"})
    for number in range(60):
        await langgraph.aput(("memories", "ann", "work"), str(number), {"text": "green tea"})
    await leaves_theirs_alone(lambda: LangGraphBackend(langgraph), words, tmp_path)
    assert len(await langgraph.asearch(("memories",), limit=100)) == 62


async def test_a_recall_waits_for_mem0s_embedder_once(mem0, memory, words):
    await memory.add(TEA, user_id="ann", infer=False)
    together = threading.Barrier(3, timeout=10)

    def embed_query(text):
        together.wait()
        return word_vector(text)

    async with MemCon.open(":memory:", backends=[mem0.Mem0Backend(memory)], timeout_s=30) as memcon:
        words.embed_query = embed_query
        assert await lessons(memcon, "green tea", scope="ann") == {TEA}


async def test_runs_of_one_task_can_be_written_together(langgraph):
    async with MemCon.open(":memory:", backends=[LangGraphBackend(langgraph)]) as memcon:
        await memcon.import_episodes([run("brew tea"), run("brew tea", success=False)])
        assert await tasks(memcon, "brew tea") == ["brew tea"] * 2


async def test_following_again_after_a_crash_adds_and_embeds_nothing(mem0, memory, words):
    backend = mem0.Mem0Backend(memory)
    async with MemCon.open(":memory:", backends=[backend]) as memcon:
        await memcon.import_episodes([run(f"job {number}") for number in range(8)])
        await memcon.sync()
        ids = [record["id"] async for record in memcon.export()]
        memories = list((await memcon.memories(ids)).values())
        words.texts.clear()
        await backend.add("default", memories)
        await backend.add("default", memories[:1])
        assert words.texts == []


async def test_a_scope_can_name_any_owner_or_namespace(mem0, memory):
    await memory.add(TEA, agent_id="ann-bot", infer=False)
    store = InMemoryStore()
    await store.aput(("ann", "facts"), "1", {"drink": "green tea", "cups": 2})
    backends = [
        mem0.Mem0Backend(memory, owner=lambda scope: {"agent_id": f"{scope}-bot"}),
        LangGraphBackend(store, namespace=lambda scope: (scope, "facts")),
    ]
    async with MemCon.open(":memory:", backends=backends) as memcon:
        found = await lessons(memcon, "green tea", scope="ann")
    assert found == {TEA, '{"drink": "green tea", "cups": 2}'}


async def test_the_default_policy_skips_actions_that_a_wrapper_cannot_tell_apart():
    store = InMemoryStore()
    await store.aput(("memories", "default"), "1", {"text": TEA})
    async with MemCon.open(":memory:", backends=[LangGraphBackend(store)], seed=0) as memcon:
        chosen = set()
        for _ in range(60):
            async with memcon.episode("brew green tea") as episode:
                chosen.add((await episode.recall()).action)
                await episode.finish(success=False)
    assert len(chosen) > 2
    assert not chosen & {"consolidate", "forget"}
    assert len(chosen & {"shallow", "minimal"}) <= 1


async def test_a_store_without_async_methods_is_refused():
    refused = pytest.raises(BackendSetupError, match="no async methods")
    with SqliteStore.from_conn_string(":memory:") as store, refused:
        await MemCon.open(":memory:", backends=[LangGraphBackend(store)]).__aenter__()
