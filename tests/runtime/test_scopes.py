import anyio
import pytest

from memcon_async import BuiltinBackend, EpisodeClosedError, Hit, MemCon, NotFoundError
from tests.runtime.helpers import ListBackend, ask, exported, files_of, play

SCOPES = ["lab", "lab2", "l_b", "l%", "LAB"]


@pytest.mark.parametrize("policy", ["fixed:deep", "fixed:plan"])
async def test_text_never_crosses_scopes(path, policy):
    recalled = []

    async def agent(n):
        recall, _ = await play(
            memcon, "open the safe", f"dial mark{'x' * n}z", scope=SCOPES[n], goal_type="open"
        )
        recalled.append((n, recall.text))

    async with MemCon.open(path, policy=policy) as memcon:
        for n, scope in enumerate(SCOPES):
            await memcon.remember(f"the safe likes mark{'x' * n}z", scope=scope)
        for _ in range(2):
            async with anyio.create_task_group() as tasks:
                for n in range(50):
                    tasks.start_soon(agent, n % 5)
        assert await memcon.scopes() == sorted(SCOPES)
    for n, text in recalled:
        assert [m for m in range(5) if f"mark{'x' * m}z" in text] == [n]


async def test_a_backend_that_ignores_scopes_leaks_nothing(path):
    class Careless(ListBackend):
        async def search(self, query):
            return [Hit(memory.id, memory.kind, 1.0) for memory in self.records.values()]

    async with MemCon.open(path, policy="fixed:deep", backends=[Careless()]) as memcon:
        await memcon.remember("the code is 1234", scope="a")
        await memcon.sync()
        assert "1234" in (await ask(memcon, "the code", scope="a")).text
        assert (await ask(memcon, "the code", scope="b")).text == ""


async def test_erasure_takes_one_scopes_text_from_everywhere_for_good(path):
    backend = ListBackend()
    options = {"policy": "fixed:deep", "backends": [BuiltinBackend(), backend]}
    async with MemCon.open(path, **options) as memcon:
        steps = [{"action": "dial zanzibar", "observation": "zanzibar " * 40}]
        records = [
            {"task": f"open zanzibar {n}", "steps": steps, "success": True} for n in range(250)
        ]
        await memcon.import_episodes(records, scope="gone")
        await memcon.remember("zanzibar opens it", scope="gone")
        await play(memcon, "open zanzibar", "dial zanzibar", scope="gone")
        await play(memcon, "open the safe", "dial 7", scope="kept")
        kept = await exported(memcon, "kept")
        async with memcon.episode("open zanzibar again", scope="gone") as episode:
            await episode.observe("written zanzibar", "ok")
            await episode.flush()
            await episode.observe("unwritten zanzibar", "ok")
            assert b"zanzibar" in files_of(path)
            erased = await memcon.erase("gone")
            assert b"zanzibar" not in files_of(path)
            with pytest.raises(EpisodeClosedError, match="erased"):
                await episode.finish(success=True)
        assert (erased.memories, erased.episodes, erased.unreached) == (252, 1, ())
        assert {memory.scope for memory in backend.records.values()} == {"kept"}
        assert (await ask(memcon, "open", scope="gone")).text == ""
    async with MemCon.open(path, **options) as memcon:
        assert (await exported(memcon, "gone"), await exported(memcon, "kept")) == ([], kept)
        assert (await memcon.stats()).episodes_finished == 2
        with pytest.raises(NotFoundError):
            await memcon.finish(episode.id, success=True)
    assert b"zanzibar" not in files_of(path)


async def test_a_scope_and_an_id_can_be_used_again_after_erasure(memcon):
    old = await memcon.begin("the old task", id="job")
    await memcon.erase("default")
    new = await memcon.begin("the new task", id="job")
    with pytest.raises(EpisodeClosedError, match="erased"):
        await old.observe("old step", "old text")
    assert (await new.finish(success=True)).steps == 0
    assert [run.task for run in (await ask(memcon, "task")).experiences] == ["the new task"]


async def test_erasure_names_a_backend_that_it_could_not_reach_which_then_catches_up(path):
    backend = ListBackend()
    async with MemCon.open(path, backends=[backend]) as memcon:
        await memcon.remember("the code is 1234")
    async with MemCon.open(path) as memcon:
        (unreached,) = (await memcon.erase("default")).unreached
    assert "list" in unreached
    assert backend.records
    async with MemCon.open(path, backends=[backend]) as memcon:
        await memcon.sync()
    assert not backend.records


async def test_prune_deletes_old_memories_and_what_was_drawn_from_them(path):
    old = {
        "kind": "episode",
        "created_at": "2001-01-01T00:00:00Z",
        "task": "open zanzibar",
        "goal_type": "open",
        "steps": [{"action": "dial zanzibar", "observation": "open"}],
        "success": True,
    }
    async with MemCon.open(path, policy="fixed:plan") as memcon:
        await memcon.import_episodes([old] * 250)
        await memcon.import_episodes([old | {"task": "open it", "steps": []}], scope="other")
        await play(memcon, "open the safe", "turn the wheel", goal_type="open")
        assert (await memcon.prune(older_than_s=3600)).memories == 250
        recall = await ask(memcon, "open zinc", goal_type="open")
        assert "wheel" in recall.text
        assert "zanzibar" not in recall.text
        assert len(await exported(memcon, "other")) == 1
        assert b"zanzibar" not in files_of(path)
