"""What `erase` and `prune` leave behind, and what agents see meanwhile."""

import asyncio
import re
import time

import anyio
import psycopg
import pytest

from memcon_async import (
    BackendError,
    BuiltinBackend,
    EpisodeClosedError,
    MemCon,
    StoreError,
    UCBPolicy,
    tool_action,
)
from memcon_async.runtime import _erasure
from memcon_async.runtime.scopes import states
from memcon_async.runtime.scopes.states import Scopes
from memcon_async.storage import Person, Selection, _deletion, journal, traces
from tests.memory.support_desk import converse
from tests.runtime.helpers import ListBackend, exported, files_of, play
from tests.storage.helpers import rows
from tests.storage.test_blocked import locked

TASK = "wash the mug"
RUNS = 6
"""Enough for the vote to be sure of a change, so that others are shown them."""


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(_deletion, "_ROWS_AT_ONCE", 2)
    monkeypatch.setattr(_deletion, "_MOST_IDS", 2)
    monkeypatch.setattr(_deletion, "_ROWS_LOOKED_AT", 2)
    monkeypatch.setattr(traces, "PAGE", 3)
    monkeypatch.setattr(_erasure, "_NOTICE_S", 0)


def zebras(store, tmp_path):
    """Return every word in the store that holds "zebra"."""
    if not store.startswith("postgresql"):
        text = files_of(tmp_path / "store.db").decode(errors="replace")
    else:
        url, _, schema = store.partition("?schema=")
        with psycopg.connect(url) as db:
            tables = db.execute("SELECT tablename FROM pg_tables WHERE schemaname = %s", [schema])
            whole = [db.execute(f"SELECT * FROM {schema}.{t}").fetchall() for (t,) in list(tables)]
        text = repr(whole)
    return set(re.findall(r"zebra[\w-]*", text))


async def reflect(prompt):
    return "- Dust as in zebra-lesson" if "dust" in prompt else "NONE"


async def live(memcon, scope, user):
    """Leave a name in every place that there is, and have others recall the runs."""
    whose = {"scope": scope, "user": user}
    for number in range(RUNS + 1):
        names = {"id": f"zebra-id-{number}", "goal_type": "zebra-goal", **whose}
        features = {"email": "zebra-mail", "zebra-feature": 3, "tier": "gold"}
        async with memcon.episode(f"{TASK} zebra-task", features=features, **names) as episode:
            await episode.recall(agent="zebra-agent", features={"phone": "zebra-phone"})
            await episode.observe(tool_action("scrub", {}), "zebra-seen", location="zebra-place")
            await episode.add_message("zebra-turn")
            await (episode.finish(success=True) if number else episode.abandon())
    await play(memcon, "dust zebra-shelf", tool_action("dust", {}), success=False, **whose)
    await memcon.retire((await memcon.remember("zebra-note", **whose)).id)
    await memcon.maintain("consolidate", scope=scope)
    await memcon.sync()
    return time.time()


@pytest.mark.parametrize(
    ("how", "policy"), [("scope", "thompson"), ("user", "ucb"), ("prune", "thompson")]
)
async def test_only_numbers_stay(store, tmp_path, how, policy):
    scope = "zebra-scope" if how == "scope" else "desk"
    user = "zebra-user" if how == "user" else None
    async with MemCon.open(store, policy=policy, reflector=reflect, user=user) as memcon:
        lived = await live(memcon, scope, user)
        assert "zebra-goal" in repr(await memcon.learned())
    async with MemCon.open(store, policy="fixed:plan") as memcon:
        recall, _ = await play(memcon, TASK, "dry mug 1", scope=scope, user=user and "bob")
        assert "zebra-id" in repr(recall)
        async with memcon.episode(TASK, scope=scope, user=user and "bob") as waiting:
            await waiting.recall()
        await play(memcon, TASK, scope="other", goal_type="kept", features={"tier": "gold"})
    assert {"zebra-lesson", "zebra-mail", "zebra-agent"} <= zebras(store, tmp_path)

    async with (
        MemCon.open(store, policy=policy) as memcon,
        MemCon.open(store, policy=policy) as peer,
    ):
        before = await memcon.stats(scope)
        if how == "prune":
            deletion = await memcon.prune(older_than_s=time.time() - lived, scope=scope)
        else:
            deletion = await memcon.erase(scope, user=user)
        assert zebras(store, tmp_path) == set()
        assert [place for place in deletion.unreached if "dead rows" not in place] == []
        assert deletion.memories == RUNS + 3 + (how == "scope")
        assert (await memcon.stats(scope)).episodes_finished == before.episodes_finished == RUNS + 2
        history = [episode async for episode in memcon.history()]
        assert len({episode.id for episode in history}) == RUNS + 3
        assert history[0].decisions[0].situation.features["tier"] == "gold"
        await peer.sync()
        learned = await memcon.learned()
        assert learned == await peer.learned()
        assert "kept" in repr(learned)
        assert "zebra" not in repr(learned)
        if how != "scope":
            await memcon.finish(waiting.id, success=True)
            await memcon.erase("nothing")
    assert zebras(store, tmp_path) == set()
    async with MemCon.open(store, policy=policy) as memcon:
        assert how != "scope" or await memcon.learned() == learned


async def test_a_shared_name_stays_until_its_last_episode_goes(store, tmp_path):
    async with MemCon.open(store) as memcon:
        for scope in "ab":
            await play(memcon, TASK, "rinse", scope=scope, goal_type="zebra-goal")
        await memcon.erase("a")
        assert "zebra-goal" in repr(await memcon.learned())
        await memcon.erase("b")
        assert zebras(store, tmp_path) == set()


async def test_a_scope_that_was_erased_starts_afresh(path):
    async with MemCon.open(path) as memcon:
        for scope in "aaab":
            await play(memcon, TASK, "rinse", scope=scope, goal_type="dishes")
        evidence = [(await memcon.beliefs(scope=it))[0].evidence for it in ("a", "b", None)]
        assert evidence == pytest.approx([3, 1, 3], abs=0.01)
        await memcon.erase("a")
        assert await memcon.beliefs(scope="a") == []


async def test_a_policys_state_does_not_keep_an_erased_scopes_name(store, tmp_path):
    async with MemCon.open(store, policy=UCBPolicy(state_key=lambda it: (it.scope,))) as memcon:
        for scope in "zebra-scope", "other":
            await play(memcon, TASK, "rinse", scope=scope, goal_type="dishes")
        assert "zebra-scope" in repr(await memcon.learned())
        await memcon.erase("zebra-scope")
        assert "zebra" not in repr(await memcon.learned())
    assert zebras(store, tmp_path) == set()


async def test_an_episode_in_hand_does_not_write_back_an_id_that_it_recalled(store, tmp_path):
    async with MemCon.open(store, policy="fixed:plan") as memcon:
        for n in range(RUNS):
            await play(memcon, TASK, tool_action("rinse", {}), user="ann", id=f"zebra-id-{n}")
        for end in ("finish", "abandon"):
            episode = await memcon.begin(TASK, user="bob", id=end)
            assert "zebra-id" in repr(await episode.recall())
        await memcon.erase("default", user="ann")
        await memcon.finish("finish", success=True)
        await episode.abandon()
        assert zebras(store, tmp_path) == set()


async def test_prune_takes_todays_lesson_from_old_runs(store, tmp_path):
    def run(number):
        steps = [
            (tool_action("refund", {"order": number}), "Error: ask zebra first"),
            (tool_action("ask", {"order": number}), "ok"),
            (tool_action("refund", {"order": number}), "done"),
        ]
        return {
            "kind": "episode",
            "task": f"refund order {number}",
            "steps": [{"action": action, "observation": seen} for action, seen in steps],
            "success": True,
            "created_at": "2020-01-01T00:00:00+00:00",
        }

    async with MemCon.open(store) as memcon:
        await memcon.import_episodes([run(number) for number in range(3)])
        await play(memcon, TASK, "rinse")
        assert [it["origin"] for it in await exported(memcon) if it["kind"] == "insight"] == [
            "mined"
        ]
        assert (await memcon.prune(older_than_s=90 * 86400)).memories == 4
        assert [record["task"] for record in await exported(memcon)] == [TASK]
        assert (await memcon.search("refund order")).text == ""
        assert zebras(store, tmp_path) == set()


async def test_a_note_that_the_user_wrote_outlives_its_sources(store, tmp_path):
    async with MemCon.open(store) as memcon:
        await play(memcon, TASK, "rinse", id="zebra-id", user="ann")
        note = {"kind": "insight", "text": "Rinse first", "origin": "user", "sources": ["zebra-id"]}
        await memcon.import_episodes([note])
        await memcon.erase("default", user="ann")
        assert [record["text"] for record in await exported(memcon)] == ["Rinse first"]
    assert zebras(store, tmp_path) == set()


async def test_a_users_episode_that_began_while_the_store_was_locked_is_void(path):
    async with MemCon.open(path, timeout_s=0.1) as memcon, MemCon.open(path) as other:
        memcon._episodes.tick = anyio.lowlevel.checkpoint  # Nothing is written behind.
        with locked(str(path)):
            ann, bob = [await memcon.begin(TASK, user=user) for user in ("ann", "bob")]
            await memcon._store.writer.until_idle()
        await other.erase("default", user="ann")
        with pytest.raises(EpisodeClosedError):
            await ann.finish(success=True)
        await bob.finish(success=True)


async def held(memcon):
    """Return, in lower case, all the text that a process holds of the default scope."""
    await memcon.sync()
    state = await memcon._scopes.get("default")
    return (repr(state.dump()) + repr(memcon._scopes._summaries._held)).lower()


async def test_an_erasure_rebuilds_nothing_and_leaves_no_text_in_any_state(
    store, tmp_path, monkeypatch
):
    async def work(user, mark):
        events = [
            ("user", f"Please refund my {mark}task"),
            (f"{mark}_tool", {f"{mark}_field": f"{mark}_value"}, f"Error: {mark}refusal"),
            ("sql", {"query": f"SELECT {mark}_column FROM {mark}_table"}, f'{{"{mark}_key": 1}}'),
            (f"{mark}_tool", {f"{mark}_field": f"{mark}_mended"}, f'{{"kind": "{mark}kind"}}'),
            ("assistant", f"I have paid it as {mark}credit."),
            ("user", f"No, that is wrong. Always use {mark}cash."),
            ("bash", {"command": f"{mark}pay --{mark}cash {mark}.txt"}, "ok"),
            ("assistant", f"I have paid it as {mark}cash."),
        ]
        for n, success in enumerate([True, True, True, False, None]):
            id = await converse(memcon, events, success=success, user=user, id=f"{mark}-{n}")
        await memcon.feedback(id, f"Check `{mark}_file` first.", agent=f"{mark}-role")
        await memcon.remember(f"Likes {mark}tea.", user=user, tool=f"{mark}_kettle")
        await memcon.retire(f"{mark}-0")
        await converse(memcon, events, user=user, goal_type=f"{mark}-goal")

    async with MemCon.open(store) as memcon, MemCon.open(store) as peer:
        await peer.search(TASK)
        await work("ann", "zebra")
        await work("bob", "otter")
        assert "zebra" in await held(peer)
        with monkeypatch.context() as patch:
            patch.delattr(Scopes, "_replay")
            await memcon._remover._eraser.delete(Selection("default", Person("ann", False)))
            await peer.sync()  # `erase` pauses here for other processes, but not in these tests.
            await memcon.erase("default", user="ann")
            for each in (memcon, peer):
                assert re.findall(r".{0,40}zebra.{0,40}", await held(each)) == []
                assert "otter" in (await each.search("refund my ottertask", user="bob")).text
                await each._scopes._save(await each._scopes.get("default"))
    saved = repr(await rows(store, "SELECT body FROM snapshots WHERE scope = 'default'"))
    assert "otter" in saved
    assert zebras(store, tmp_path) == set()


@pytest.mark.parametrize("follows", [True, False])
async def test_a_scope_that_is_loading_loses_what_another_process_erases(
    path, monkeypatch, follows
):
    """By the time that the load reads the deletion's entry, the ids have been taken out of it."""
    entered, gate = anyio.Event(), anyio.Event()

    async def read(function, *arguments):
        found = await really(function, *arguments)
        if function is journal.entries and arguments[-1] == "default" and not entered.is_set():
            entered.set()
            await gate.wait()
        return found

    monkeypatch.setattr(states, "PAGE", 2)
    async with MemCon.open(path) as memcon, MemCon.open(path) as late:
        await play(memcon, "feed the zebra", "hay", user="ann")
        await play(memcon, TASK, "rinse", user="bob")
        await late.sync()
        really, refresh = late._store.read, late._store.refresh
        late._store.read, late._store.refresh = read, anyio.lowlevel.checkpoint
        loading = asyncio.create_task(late._scopes.get("default"))
        await entered.wait()
        await memcon._remover._eraser.delete(Selection("default", Person("ann", False)))
        if follows:
            await refresh()
        await memcon._remover._eraser.clear("default")
        gate.set()
        text = repr((await loading).dump())
        late._store.refresh = refresh
    assert "mug" in text
    assert "zebra" not in text


async def test_another_process_takes_up_an_erasure_that_was_stopped(store, tmp_path, monkeypatch):
    def stop(*_):
        raise StoreError("stopped")

    async with MemCon.open(store) as memcon:
        await live(memcon, "zebra-scope", None)
        with monkeypatch.context() as patch:
            patch.setattr(traces, "rewrite_entries", stop)
            with pytest.raises(StoreError):
                await memcon.erase("zebra-scope")
    assert "zebra-mail" in zebras(store, tmp_path)
    monkeypatch.setattr(_erasure, "_ABANDONED_AFTER_S", 0)
    async with MemCon.open(store) as memcon:
        await memcon._housekeeper._eraser.take_up()
        await memcon.sync()
        assert "zebra" not in repr(await memcon.learned())
    assert zebras(store, tmp_path) == set()


async def test_a_backend_that_is_not_open_is_reported_and_told_later(path, tmp_path):
    store, backend = str(tmp_path / "store.db"), ListBackend()
    async with MemCon.open(store, backends=[backend]) as memcon:
        await memcon.remember(TASK, scope="zebra-scope")
    async with MemCon.open(store) as memcon:
        (place,) = (await memcon.erase("zebra-scope")).unreached
        assert "not open here" in place
    async with MemCon.open(store, backends=[backend]) as memcon:
        await memcon.sync()
        assert backend.records == {}
    async with MemCon.open(store) as memcon:
        assert (await memcon.erase("zebra-scope")).unreached[0].startswith("backend list")
    async with MemCon.open(store, backends=[backend]) as memcon:
        assert (await memcon.erase("zebra-scope")).unreached == ()
    assert zebras(store, tmp_path) == set()


async def test_each_process_that_has_a_backend_open_is_waited_for(path, monkeypatch):
    monkeypatch.setattr(_erasure, "_OTHERS_DELETE_S", 0.3)
    own, slow, gate = ListBackend(), ListBackend(), anyio.Event()
    erase = slow.erase

    async def erase_later(scope):
        await gate.wait()
        await erase(scope)

    slow.erase = erase_later
    async with (
        MemCon.open(path, backends=[own]) as memcon,
        MemCon.open(path, backends=[slow]) as peer,
    ):
        await memcon.remember(TASK)
        await peer.sync()
        assert "behind" in (await memcon.erase("default")).unreached[0]
        gate.set()
        await peer.sync()
        assert slow.records == {}


async def test_a_copy_that_missed_a_deletion_says_so(path):
    own, away = ListBackend(), ListBackend()
    async with MemCon.open(path, backends=[away]) as memcon:
        await memcon.remember(TASK)
    async with MemCon.open(path, backends=[own]) as memcon:
        await memcon.erase("default")
    async with MemCon.open(path, backends=[BuiltinBackend(), away]) as memcon:
        with pytest.raises(BackendError, match="missed a deletion"):
            await memcon.sync()
    async with MemCon.open(path, backends=[ListBackend()]) as memcon:
        await memcon.sync()


async def test_a_deletion_does_not_wait_behind_a_failing_add(path):
    backend = ListBackend()

    async def fail(scope, memories):
        raise OSError

    async with MemCon.open(path, backends=[backend]) as memcon:
        await memcon.remember(TASK, scope="gone")
        await memcon.sync()
        backend.add = fail
        for text in ("one", "two", "three"):
            await memcon.remember(text)
        await memcon.erase("gone")
        (health,) = (await memcon.health()).backends
        assert (backend.records, health.state, health.set_aside) == ({}, "failing", ())


async def test_a_process_that_follows_late_drops_what_it_can_no_longer_be_told(path):
    async with MemCon.open(path) as memcon, MemCon.open(path) as late:
        await memcon.remember("Never promise a refund.", scope="gone", pinned=True)
        await memcon.remember(TASK, user="ann")
        await late.sync()

        async def found():
            asked = [await late.search(TASK, scope=it, user="ann") for it in ("gone", "default")]
            return [len(recall.insights) for recall in asked]

        assert await found() == [1, 1]
        refresh, late._store.refresh = late._store.refresh, anyio.lowlevel.checkpoint
        await memcon.erase("gone")
        await memcon.erase("default", user="ann")
        await refresh()
        assert await found() == [0, 0]
