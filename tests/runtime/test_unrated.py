"""Runs that end without an outcome, by choice, by expiry or by import, and rating them later."""

import time
from contextlib import contextmanager

import pytest

from memcon_async import EpisodeClosedError, MemCon, NotFoundError, UsageError, tool_action
from tests.memory.support_desk import (
    cancellation,
    converse,
    customer,
    leaked,
    opened,
    recall_after,
)
from tests.runtime.helpers import ListBackend, ask, exported, next_event, play


async def ids(memcon, *scope, **filters):
    return [info.id async for info in memcon.episodes(*scope, **filters)]


async def test_an_unrated_run_is_recalled_as_such_and_teaches_nothing(path):
    async with MemCon.open(path) as memcon:
        await memcon.remember("rinse the mug first")
        untaught = await memcon.learned()
        _, outcome = await play(memcon, "wash the mug", "rinse mug", success=None, id="a")
        assert (outcome.success, outcome.reward) == (None, 0)
        found = await memcon.search("wash the mug")
        assert [run.success for run in found.experiences] == [None]
        assert "## Unrated" in found.text
        assert (await memcon.learned(), await memcon.plans()) == (untaught, {})
        assert (await memcon.usefulness(), [e async for e in memcon.history()]) == ([], [])
        info, stats = await memcon.lookup("a"), await memcon.stats()
        assert (info.status, info.outcome, info.expired) == ("unrated", None, False)
        assert (stats.episodes_unrated, stats.episodes_finished, stats.runs) == (1, 0, 1)
        with pytest.raises(EpisodeClosedError):
            await memcon.attach("a")


async def test_a_late_rating_from_another_process_does_all_that_a_prompt_one_does(tmp_path):
    async def facts(memcon):
        history = [(e.id, e.result, e.reward) async for e in memcon.history()]
        runs = [{**run, "created_at": 0} for run in await exported(memcon) if "task" in run]
        recalled = (await memcon.search("wash the mug")).text
        plans = list((await memcon.plans()).values())
        return history, runs, recalled, plans, await memcon.stats(), await memcon.learned()

    found = []
    for first in True, None:
        store = tmp_path / f"{first}.db"
        async with MemCon.open(store, seed=0) as memcon, MemCon.open(store) as other:
            await memcon.remember("rinse the mug first")
            await play(memcon, "wash the mug", "rinse mug", success=first, id="a", goal_type="wash")
            assert (await other.finish("a", success=True)).success
            await memcon.sync()
            await other.sync()
            found += [await facts(memcon), await facts(other)]
    assert found == [found[0]] * 4


async def test_ending_unrated_after_a_rating_keeps_the_rating(memcon):
    async with memcon.episode("wash the mug") as episode:
        await memcon.finish(episode.id, success=False)
        assert (await episode.finish(success=None)).success is False
        with pytest.raises(EpisodeClosedError, match="revise"):
            await episode.finish(success=True)
        with pytest.raises(UsageError, match="score needs an outcome"):
            await episode.finish(success=None, score=0.5)


async def test_any_number_of_unrated_runs_stay_below_a_success(memcon):
    await play(memcon, "wash the mug", "rinse mug", id="good")
    for n in range(40):
        await play(memcon, "wash the mug", f"wipe mug {n}", success=None)
    for found in await ask(memcon, "wash the mug"), await memcon.search("wash the mug"):
        assert [run.success for run in found.experiences[:2]] == [True, None]


async def test_unrated_conversations_guide_the_next_step_and_show_nobodys_values():
    async with opened() as memcon:
        people = [customer(seed) for seed in range(20)]
        for n, who in enumerate(people):
            await converse(memcon, cancellation(who), success=None, user=f"u{n}" if n else None)
        recall = await recall_after(memcon, cancellation(customer(99))[:3], user="new")
        assert "(some unrated) called get_user next" in recall.next_step
        found = await memcon.search("Please cancel my flight", user="new")
        assert {run.success for run in found.experiences} == {None}
        assert "Succeeded" not in found.text
        asker = customer(99).values()
        for who in people:
            assert [value for value in leaked(who, recall, found) if value not in asker] == []


@pytest.mark.parametrize("success", [True, None])
async def test_advice_says_whether_its_runs_were_rated(success):
    events = [("user", "Where is my parcel?"), ("get_order", {}, "ok"), ("get_route", {}, "ok")]
    async with opened() as memcon:
        for _ in range(12):
            await converse(memcon, events, success=success)
        recall = await recall_after(memcon, events[:1])
    assert recall.plan.rated == ("similar successes" in recall.next_step) == bool(success)
    assert ("unrated" in recall.text) != bool(success)


@pytest.mark.parametrize("rating", [True, False])
async def test_ratings_silence_the_advice_of_more_unrated_runs(rating):
    def chat(call):
        return [("user", "My internet connection keeps dropping"), (call, {}, "done")]

    async def advised():
        return (await recall_after(memcon, chat("")[:1])).next_tool

    async with opened() as memcon:
        for _ in range(12):
            await converse(memcon, chat("send_coupon"), success=None)
        assert await advised() == "send_coupon"
        for _ in range(8):
            await converse(
                memcon, chat("reset_router" if rating else "send_coupon"), success=rating
            )
        assert await advised() != "send_coupon"


async def test_an_orphan_expires_into_an_unrated_run_and_can_still_be_rated(path):
    async with MemCon.open(path, expire_after_s=0.2) as memcon, memcon.events() as events:
        async with memcon.episode("wash the mug") as episode:
            await episode.recall()
            await episode.observe("rinse mug", "Rinsed.")
        assert (await next_event(events, "episode.expired")).fields["episode_id"] == episode.id
        stats, info = await memcon.stats(), await memcon.lookup(episode.id)
        assert (stats.episodes_expired, stats.episodes_unrated, stats.episodes_open) == (1, 1, 0)
        assert (info.status, info.expired) == ("unrated", True)
        assert "rinse mug" in (await memcon.search("wash the mug")).text
        assert (await episode.finish(success=True)).steps == 1
        stats = await memcon.stats()
        assert (stats.episodes_expired, stats.episodes_unrated, stats.successes) == (0, 0, 1)


@contextmanager
def days_ahead(monkeypatch, days):
    now = time.time
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: now() + days * 24 * 3600)
        yield


@pytest.mark.parametrize("told", [True, False])
async def test_a_clock_that_is_eight_days_ahead_loses_no_step(path, monkeypatch, told):
    async with MemCon.open(path, policy="fixed:deep") as memcon:
        held, left = [await memcon.begin("wash the mug", id=id) for id in ("held", "left")]
        for episode in held, left:
            await episode.observe("take mug", "Taken.")
            await episode.flush()
        await held.observe("go to sink", "There.")
        with days_ahead(monkeypatch, 8):
            async with MemCon.open(path) as wrong:
                assert "left" in await ids(wrong, status="unrated")
        if told:
            await memcon.sync()
        async with memcon.resume("left") as episode:
            await episode.observe("go to sink", "There.")
        assert (await memcon.lookup("left")).status == "open"
        for episode in held, left:
            await episode.observe("rinse mug", "Rinsed.")
            assert (await episode.finish(success=True)).steps == 3
        assert [len(run["steps"]) for run in await exported(memcon)] == [3, 3]
        stats = await memcon.stats()
        assert (stats.episodes_finished, stats.episodes_unrated, stats.runs) == (2, 0, 2)
        assert "rinse mug" in (await ask(memcon, "wash the mug")).text


async def test_an_expired_episode_becomes_private_if_it_goes_on_to_hold_values(path, monkeypatch):
    who = customer(3)
    async with opened(store=path) as memcon:
        episode = await memcon.begin(cancellation(who)[0][1])
        with days_ahead(monkeypatch, 8):
            async with MemCon.open(path):
                pass
        await episode.observe(tool_action("get_user", {"user_id": who["id"]}), who["email"])
        await episode.finish(success=True)
        found = await memcon.search(cancellation(who)[0][1])
        assert (len(found.experiences), leaked(who, found)) == (1, [])


async def test_abandoning_an_expired_episode_takes_its_run_out_of_recall(path):
    async with MemCon.open(path, expire_after_s=0.1) as memcon, memcon.events() as events:
        async with memcon.episode("wash the mug") as episode:
            await episode.observe("rinse mug", "Rinsed.")
        await next_event(events, "episode.expired")
        await episode.abandon()
        assert (await memcon.search("wash the mug")).text == ""
        with pytest.raises(EpisodeClosedError, match="abandoned"):
            await episode.finish(success=True)


async def test_an_import_without_an_outcome_is_rated_and_revised_by_its_id(path):
    steps = [{"action": "rinse mug 1", "observation": "Rinsed."}]
    record = {"id": "old", "task": "wash the mug", "steps": steps}
    backend = ListBackend()
    async with MemCon.open(path, backends=[backend]) as memcon:
        untaught = await memcon.learned()
        assert await memcon.import_episodes([record]) == 1
        assert (await exported(memcon))[0]["success"] is None
        assert (await ids(memcon, status="unrated"), await ids(memcon)) == (["old"], [])
        assert (await memcon.finish("old", success=True, score=0.9)).score == 0.9
        assert (len(await memcon.plans()), await ids(memcon, status="unrated")) == (1, [])
        with pytest.raises(EpisodeClosedError, match="revise"):
            await memcon.finish("old", success=False)
        await memcon.revise("old", success=False)
        await memcon.sync()
        assert (await memcon.plans(), backend.records["old"].success) == ({}, False)
        assert await memcon.import_episodes([record]) == 0
        assert (await memcon.learned(), (await memcon.stats()).episodes_finished) == (untaught, 0)
        with pytest.raises(NotFoundError):
            await memcon.finish((await memcon.remember("rinse first")).id, success=True)


async def test_episodes_finds_what_waits(memcon):
    for n in range(70):
        await play(memcon, "wash", success=None, id=f"u{n}", user="ann" if n == 68 else None)
    await play(memcon, "wash", id="done")
    await play(memcon, "wash", success=None, id="far", scope="other")
    await memcon.begin("wash", id="going")
    await memcon.finish("u0", success=False)
    assert await ids(memcon, "default", status="unrated") == [f"u{n}" for n in range(1, 70)]
    assert await ids(memcon, "default", status="finished") == ["u0", "done"]
    assert await ids(memcon, "default", user="ann") == ["u68"]
    assert await ids(memcon, status="open") == ["going"]
    assert len(await ids(memcon)) == 73
    with pytest.raises(UsageError, match="status must be one of open, unrated"):
        memcon.episodes(status="waiting")
