import random
from contextlib import closing

import pytest

from memcon_adapters.graph import GraphBackend
from memcon_adapters.graph._database import Database
from memcon_adapters.testing import BackendContract
from memcon_async import MemCon, Memory, Merge, Query
from tests.adapters.backends.support import lessons, run, tasks

KETTLE, WINDOWS, MIRRORS = "descale kettle using vinegar", "vinegar shines windows", "wipe windows"


class TestContract(BackendContract):
    @pytest.fixture
    def make_backend(self, tmp_path):
        return lambda: GraphBackend(tmp_path / "it's a [graph]")


@pytest.fixture
def start(tmp_path):
    return lambda: MemCon.open(
        tmp_path / "memory.db", backends=[GraphBackend(tmp_path / "graph")], timeout_s=30
    )


async def reflected(tmp_path, *pairs):
    """Store runs, each with the lesson that a reflector drew from it."""
    for task, lesson in pairs:

        async def complete(prompt, lesson=lesson):
            return f"- {lesson}"

        async with MemCon.open(tmp_path / "memory.db", reflector=complete) as memcon:
            async with memcon.episode(task) as episode:
                await episode.observe("begin", "not yet", failed=True)  # Something to learn from.
                await episode.observe("begin", "done")
                await episode.finish(success=True)
            await memcon.sync()


async def test_each_hop_reaches_one_link_further_even_after_a_rewrite(start, tmp_path):
    found = ["Rinse twice afterwards", "Avoid direct sunlight", "Newspaper leaves no lint"]
    await reflected(tmp_path, *zip((KETTLE, WINDOWS, MIRRORS), found, strict=True))
    for _ in range(2):
        async with start() as memcon:
            for hops in range(4):
                assert await lessons(memcon, "kettle", hops=hops) == set(found[:hops])
                reached = await tasks(memcon, "kettle", hops=hops)
                assert reached == [KETTLE, WINDOWS, MIRRORS][: hops + 1]
            assert await tasks(memcon, "sunlight", hops=1) == [WINDOWS]
            await memcon.remember("soon gone", scope="another scope")
            await memcon.sync()
            await memcon.erase("another scope")


@pytest.mark.parametrize("lesson_first", [False, True])
async def test_a_users_lesson_is_linked_by_its_words(start, lesson_first):
    async with start() as memcon:
        if lesson_first:
            await memcon.remember("Open windows first")
        await memcon.import_episodes([run(KETTLE), run(WINDOWS)])
        await memcon.remember("Open windows first")
        assert await lessons(memcon, "kettle", hops=1) == set()
        assert await lessons(memcon, "kettle", hops=2) == {"Open windows first"}


async def test_a_restored_run_supports_its_lesson_again(start, tmp_path):
    await reflected(tmp_path, (KETTLE, "Rinse twice"))
    async with start() as memcon:
        await memcon.sync()
        (found,) = (await memcon.search("kettle")).experiences
        await memcon.retire(found.id)
        assert await lessons(memcon, "kettle", hops=2) == set()
        await memcon.restore(found.id)
        assert await lessons(memcon, "kettle", hops=1) == {"Rinse twice"}


async def test_consolidation_merges_insights_and_their_links(start, tmp_path):
    copies = ["Open the door before you start.", "open door, before you start"]
    others = ["Do not open the door before you start.", "Start before you open the door."]
    jobs = ["bake bread", "paint walls", "mow lawns", "iron shirts"]
    await reflected(tmp_path, *zip(jobs, copies + others, strict=True))
    async with start() as memcon:
        await memcon.sync()
        await memcon.maintain("consolidate")
        left = await lessons(memcon, "door")
        (kept,) = left - set(others)
        assert len(left) == 3
    async with start() as memcon:
        for job in jobs[:2]:
            assert await lessons(memcon, job, hops=1) == {kept}
        (archived,) = [record async for record in memcon.export() if record["archived"]]
        await memcon.restore(archived["id"])
        assert await lessons(memcon, "door") == {*copies, *others}


def test_a_large_graph_survives_a_rewrite(tmp_path):
    database = Database(tmp_path / "odd [*?\\]" / "graph.lbug")
    database.open()
    with closing(database):
        database.run(
            "UNWIND range(1, 41000) AS i "
            "CREATE (:Run {key: cast(i, 'STRING'), scope: cast(i % 1000, 'STRING'), place: '1'})"
        )
        database.rewrite(without_scope="7")
        assert database.run("MATCH (r:Run) RETURN count(*)") == [[41000 - 41]]
    assert {file.suffix for file in tmp_path.glob("*/*")} <= {".lbug", ".lock"}


async def test_the_file_is_rewritten_only_if_it_holds_what_was_erased(start, tmp_path):
    file = tmp_path / "graph" / "graph.lbug"
    async with start() as memcon:
        lesson = await memcon.remember("quokka")
        await memcon.sync()
        await memcon.retire(lesson.id)
    async with start() as memcon:
        before = file.stat().st_ino
        await memcon.erase("never used")
        await memcon.prune(older_than_s=1, scope="never used")
        assert file.stat().st_ino == before
        await memcon.erase("default")
        assert file.stat().st_ino != before
        assert not any(b"quokka" in path.read_bytes() for path in file.parent.iterdir())


async def test_any_order_of_writes_leaves_exactly_the_live_memories(tmp_path):
    rng, live = random.Random(0), {}
    backend = GraphBackend(tmp_path)
    await backend.open()
    try:
        for step in range(150):
            id, other = (f"[{rng.randrange(12)}]" for _ in range(2))
            if (draw := rng.random()) < 0.6:
                kind = "episode" if int(id[1:-1]) % 2 else "insight"
                text = f"job {rng.randrange(4)}"
                live[id] = Memory(id, "s", kind, text, sources=(other,) * (step % 2))
                await backend.add("s", [live[id]])
            elif draw < 0.8 or id == other:
                live.pop(id, None)
                await backend.remove("s", [id])
            else:
                live.pop(id, None)
                await backend.merge("s", [Merge(other, id)])
            if step % 60 == 59:
                await backend.aclose()
                await backend.open()
            hits = await backend.search(Query("s", "job", 40, 40, 2))
            assert sorted(hit.id for hit in hits) == sorted(live)
    finally:
        await backend.aclose()


async def test_a_file_whose_terms_were_made_otherwise_is_filled_again(tmp_path, monkeypatch):
    def opened():
        return MemCon.open(tmp_path / "m.db", backends=[GraphBackend(tmp_path)], timeout_s=30)

    with monkeypatch.context() as earlier:  # As in the first release, which kept no stamp.
        earlier.setattr("memcon_adapters.graph._graph.terms", lambda text: text.upper().split())
        earlier.setattr("memcon_adapters.graph._database.Database._start_again", lambda *_: None)
        async with opened() as memcon:
            await memcon.import_episodes([run("copy the report")])
            await memcon.sync()
    async with opened() as memcon:
        assert await tasks(memcon, "copy report") == ["copy the report"]
        await memcon.remember("gone soon", scope="other")
        await memcon.erase("other")
    monkeypatch.setattr(GraphBackend, "add", None)  # It is not filled a second time.
    async with opened() as memcon:
        assert await tasks(memcon, "copy report") == ["copy the report"]
