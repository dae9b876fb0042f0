"""Each store behind the same few calls. A class imports its package, in its own environment."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from itertools import islice
from pathlib import Path
from typing import Any, Self

from corpus import DIMENSIONS, embed

TOP_K = 3
"""As many runs as the `deep` action asks for."""
Record = dict[str, Any]


def batches(records: Iterable[Record], size: int) -> Iterable[list[Record]]:
    records = iter(records)
    return iter(lambda: list(islice(records, size)), [])


class Peer:
    """A store of records. `search` returns their tasks and attached runs."""

    async def search(self, query: str, scope: str) -> list[tuple[str, Any]]:
        raise NotImplementedError

    async def add(self, record: Record, scope: str) -> None:
        raise NotImplementedError

    async def fill(self, records: Iterable[Record]) -> None:
        for record in records:
            await self.add(record, "default")

    async def top(self, query: str) -> list[str]:
        return [task for task, _ in await self.search(query, "default")]

    async def prepare(self, query: str, scope: str) -> Any:
        """Return the call to time as a recall, which returns the runs found."""
        return lambda: self.search(query, scope)

    async def episode(self, record: Record, scope: str) -> float:
        """Store one run, and return the time that the durable write took."""
        start = time.perf_counter()
        await self.add(record, scope)
        return time.perf_counter() - start

    async def caught_up(self) -> None:
        """Wait until all that was stored can be found."""


class Chroma(Peer):
    """Its embedded client blocks: one task calls it directly, and many call it from threads."""

    def __init__(self, *, threads: bool) -> None:
        import chromadb

        self._chromadb = chromadb
        self._threads = threads

    @asynccontextmanager
    async def open(self, folder: Path) -> AsyncIterator[Self]:
        settings = self._chromadb.Settings(anonymized_telemetry=False)
        client = self._chromadb.PersistentClient(folder, settings)
        self._runs = client.get_or_create_collection(
            "runs", embedding_function=None, metadata={"hnsw:space": "cosine"}
        )
        yield self

    async def _call(self, method: Any, **options: Any) -> Any:
        return await asyncio.to_thread(method, **options) if self._threads else method(**options)

    async def search(self, query: str, scope: str) -> list[tuple[str, Any]]:
        found = await self._call(self._runs.query, query_embeddings=[embed(query)], n_results=TOP_K)
        return list(zip(found["documents"][0], found["metadatas"][0], strict=True))

    async def add(self, record: Record, scope: str) -> None:
        await self._add([record])

    async def fill(self, records: Iterable[Record]) -> None:
        for batch in batches(records, 5000):
            await self._add(batch)

    async def _add(self, records: list[Record]) -> None:
        await self._call(
            self._runs.add,
            ids=[record["id"] for record in records],
            documents=[record["task"] for record in records],
            embeddings=[embed(record["task"]) for record in records],
            metadatas=[{"steps": json.dumps(record["steps"])} for record in records],
        )


class LangGraph(Peer):
    def __init__(self, *, threads: bool) -> None:
        from langgraph.store.sqlite.aio import AsyncSqliteStore

        self._class = AsyncSqliteStore

    @asynccontextmanager
    async def open(self, folder: Path) -> AsyncIterator[Self]:
        async def embed_all(texts: list[str]) -> list[list[float]]:
            return [embed(text).tolist() for text in texts]

        index = {"dims": DIMENSIONS, "embed": embed_all, "text_fields": ["task"]}
        async with self._class.from_conn_string(str(folder / "store.db"), index=index) as store:
            await store.setup()
            self._store = store
            yield self

    async def search(self, query: str, scope: str) -> list[tuple[str, Any]]:
        items = await self._store.asearch((scope,), query=query, limit=TOP_K)
        return [(item.value["task"], item.value["steps"]) for item in items]

    async def add(self, record: Record, scope: str) -> None:
        await self._store.aput((scope,), record["id"], record)

    async def fill(self, records: Iterable[Record]) -> None:
        for batch in batches(records, 100):
            await asyncio.gather(*(self.add(record, "default") for record in batch))


class Mem0(Peer):
    def __init__(self, *, threads: bool) -> None:
        from langchain.embeddings.base import Embeddings
        from mem0 import AsyncMemory

        class StandIn(Embeddings):
            def embed_query(self, text: str) -> list[float]:
                return embed(text).tolist()

            def embed_documents(self, texts: list[str]) -> list[list[float]]:
                return [self.embed_query(text) for text in texts]

        self._class, self._embedder = AsyncMemory, StandIn()

    @asynccontextmanager
    async def open(self, folder: Path) -> AsyncIterator[Self]:
        vectors = {"path": str(folder / "qdrant"), "on_disk": True}
        self._memory = self._class.from_config(
            {
                "vector_store": {
                    "provider": "qdrant",
                    "config": vectors | {"embedding_model_dims": DIMENSIONS},
                },
                "embedder": {"provider": "langchain", "config": {"model": self._embedder}},
                "llm": {"provider": "openai", "config": {"api_key": "never used"}},
                "history_db_path": str(folder / "history.db"),
            }
        )
        yield self

    async def search(self, query: str, scope: str) -> list[tuple[str, Any]]:
        found = await self._memory.search(query, filters={"user_id": scope}, top_k=TOP_K)
        return [(hit["memory"], hit["metadata"]) for hit in found["results"]]

    async def add(self, record: Record, scope: str) -> None:
        steps = {"steps": json.dumps(record["steps"])}
        await self._memory.add(record["task"], user_id=scope, metadata=steps, infer=False)


class Builtin:
    """MemCon with its defaults and an event reader, except that every recall is made to search.

    Left alone, the policy would learn that no recall here helps, and `noop` costs nearly nothing.
    Chats name nobody, so each is a stranger's. The other runs have one owner, and come whole.
    """

    def __init__(self, *, threads: bool) -> None:
        import memcon_async

        self._api = memcon_async

    def _backends(self, folder: Path) -> list[Any] | None:
        return None

    def _policy(self) -> Any:
        searching = [action for action in self._api.THOMPSON_ACTIONS if action.top_k]
        return self._api.ThompsonPolicy(actions=searching)

    @asynccontextmanager
    async def open(self, folder: Path) -> AsyncIterator[Self]:
        opening = self._api.MemCon.open(
            folder / "memory.db",
            policy=self._policy(),
            backends=self._backends(folder),
            seed=0,
            user=None if folder.name.startswith("chats") else "team",
        )
        async with opening as self.memcon, self.memcon.events() as events:

            async def read() -> None:
                async for _ in events:
                    pass

            reader = asyncio.create_task(read())
            yield self
            await self.caught_up()
        await reader

    async def fill(self, records: Iterable[Record]) -> None:
        await self.memcon.import_episodes(records)

    async def top(self, query: str) -> list[str]:
        found = await self.memcon.search(query, top_k=TOP_K, insight_k=0, token_budget=100_000)
        return [run.task for run in found.experiences]

    async def prepare(self, query: str, scope: str) -> Any:
        task, _, turn = query.partition("\n")
        episode = await self.memcon.begin(task, scope=scope)
        if turn:  # The recall comes in the middle of a chat.
            email = turn.split()[-1].rstrip(".")
            await episode.add_message("What is your e-mail address?", role="assistant")
            await episode.add_message(turn)
            look = self._api.tool_action("find_user_id_by_email", {"email": email})
            await episode.observe(look, email.partition("@")[0])

        async def recall() -> tuple[Any, ...]:
            found = await episode.recall()
            assert not found.degraded
            return found.experiences

        return recall

    async def episode(self, record: Record, scope: str) -> float:
        async with self.memcon.episode(record["task"], scope=scope) as episode:
            await episode.recall()
            said = record.get("dialogue", ())
            for number, step in enumerate([*record["steps"], None]):
                for turn in (turn for turn in said if turn["step"] == number):
                    await episode.add_message(turn["text"], role=turn["role"])
                if step:
                    await episode.observe(**step)
            start = time.perf_counter()
            await episode.finish(success=True)
            return time.perf_counter() - start

    async def caught_up(self) -> None:
        await self.memcon.sync()


class Deep(Builtin):
    """Every recall asks for as many runs as a peer's search returns."""

    def _policy(self) -> Any:
        return "fixed:deep"


class Vector(Deep):
    def __init__(self, *, threads: bool) -> None:
        from memcon_adapters.vector import VectorBackend

        super().__init__(threads=threads)
        self._backend = VectorBackend

    def _backends(self, folder: Path) -> list[Any]:
        class StandIn:
            name = "stand-in"

            async def embed(self, texts: list[str]) -> list[Any]:
                return [embed(text) for text in texts]

        return [self._backend(folder / "vectors", embedder=StandIn())]


STORES = {
    "builtin": Builtin,
    "deep": Deep,
    "vector": Vector,
    "chroma": Chroma,
    "langgraph": LangGraph,
    "mem0": Mem0,
}
