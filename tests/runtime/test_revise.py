"""A revised outcome leaves everything as it would be had it been so from the start."""

import asyncio
import json
import sqlite3
from contextlib import closing
from random import Random

import pytest

from memcon_async import (
    Action,
    Draw,
    EpisodeClosedError,
    FixedPolicy,
    MemCon,
    Result,
    Situation,
    ThompsonPolicy,
    UCBPolicy,
    UsageError,
)
from memcon_async.runtime import teaching
from tests.memory.samples import chore
from tests.memory.support_desk import cancellation, converse, customer
from tests.runtime.helpers import CountingUCB, ask, play


async def facts(memcon):
    stats = await memcon.stats()
    return {
        "plans": await memcon.plans(),
        "usefulness": {u.id: (u.recalls, round(u.value, 9)) for u in await memcon.usefulness()},
        "counts": (stats.episodes_finished, stats.successes, stats.lift),
        "history": sorted([(e.id, e.result.success, e.reward) async for e in memcon.history()]),
    }


def forget_snapshots(path):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("DELETE FROM snapshots")


async def chores(memcon, outcomes, seed):
    rng = Random(seed)
    notes = {"mug": "Mugs are kept on the table.", "pan": "Look for pans by a stove."}
    records = [
        {"kind": "insight", "id": id, "text": text, "origin": "mined"} for id, text in notes.items()
    ]
    await memcon.import_episodes(records)
    for n, success in enumerate(outcomes):
        verb, thing = rng.choice(["clean", "heat"]), rng.choice(list(notes))
        task = f"{verb} a {thing} and put it in cabinet"
        async with memcon.episode(task, id=f"e{n}", goal_type=verb) as episode:
            await episode.recall(notes[thing])
            for step in chore(thing, verb=verb, tool=rng.choice(["sink", "sink", "stove"])):
                await episode.observe(step.action, step.observation)
            await episode.finish(success=success)


@pytest.mark.parametrize("seed", range(2))
async def test_plans_usefulness_and_the_lift_are_as_from_the_start(tmp_path, seed):
    rng = Random(seed)
    # A failure that came before any plan is not counted against one that a revision puts before it.
    first = [n < 8 or rng.random() < 0.6 for n in range(40)]
    wrong = rng.sample(range(40), 12)
    final = [success != (n in wrong) for n, success in enumerate(first)]

    def opened(name):
        # What it recalls must not depend on the outcomes, or the two stores would part ways.
        policy = FixedPolicy(Action("lessons", insight_k=1))
        return MemCon.open(tmp_path / name, policy=policy, seed=0, holdout=0.3)

    async with opened("right.db") as memcon:
        await chores(memcon, final, seed)
        expected = await facts(memcon)
    assert expected["plans"]
    assert any(value for _, value in expected["usefulness"].values())
    async with opened("revised.db") as memcon, opened("revised.db") as other:
        await chores(memcon, first, seed)
        assert await facts(memcon) != expected
        for n in wrong:
            await rng.choice([memcon, other]).revise(f"e{n}", success=final[n])
        await asyncio.gather(memcon.sync(), other.sync())
        assert await facts(memcon) == expected
        assert await facts(other) == expected
    for _ in "from a snapshot", "from the journal":
        async with opened("revised.db") as memcon:
            assert await facts(memcon) == expected
        forget_snapshots(tmp_path / "revised.db")


@pytest.mark.parametrize("new_policy", [ThompsonPolicy, UCBPolicy])
async def test_the_policy_is_exactly_as_from_the_start(path, monkeypatch, new_policy):
    monkeypatch.setattr(teaching, "BLOCK_EPISODES", 10)
    rng, running = Random(0), []
    async with MemCon.open(path, policy=new_policy()) as memcon:
        for n in range(28):
            await play(memcon, "wash the mug", "rinse", success=rng.random() < 0.5, id=f"e{n}")
            if n % 3 == 2:
                await memcon.revise(f"e{n - rng.randrange(min(n, 9))}", success=False, score=0.1)
    async with MemCon.open(path, policy=new_policy()) as memcon:  # Across a restart too.
        await memcon.revise("e12", success=True, score=0.75)
        fresh = new_policy()
        for episode in sorted([e async for e in memcon.history()], key=lambda e: e.ended):
            fresh.learn(episode.draws, episode.result)
        assert await memcon.learned() == fresh.dump()
        await memcon.revise("e0", success=True, score=0.5)  # Too old to be taken back.
        running = await memcon.learned()
        assert running == fresh.dump()
    forget_snapshots(path)
    async with MemCon.open(path, policy=new_policy()) as memcon:
        assert await memcon.learned() == running


async def test_the_cost_does_not_grow_with_the_journal(path, monkeypatch):
    monkeypatch.setattr(teaching, "BLOCK_EPISODES", 5)
    policy = CountingUCB()
    async with MemCon.open(path, policy=policy) as memcon:
        for n in range(40):
            await play(memcon, "wash the mug", "rinse", id=f"e{n}")
        policy.taught = 0
        for n in range(30, 40):
            await memcon.revise(f"e{n}", success=False)
        await memcon.learned()
        assert policy.taught == 10


async def test_open_episodes_still_count_after_a_revision(path):
    async with MemCon.open(path, policy="ucb") as memcon:
        await play(memcon, "wash the mug", goal_type="dry", id="a")
        first = await (await memcon.begin("wash the mug", goal_type="wash")).recall()
        await memcon.revise("a", success=False)
        second = await (await memcon.begin("wash the mug", goal_type="wash")).recall()
        assert first.action != second.action


async def test_a_run_is_recalled_as_it_now_stands_and_history_has_it_once(memcon):
    await play(memcon, "wash the mug", "rinse mug", id="a")
    await play(memcon, "dry the pan", "wipe pan", id="b")
    *_, last = [episode async for episode in memcon.history()]
    for success in False, True, False:
        assert (await memcon.revise("a", success=success)).success is success
        (run,) = (await ask(memcon, "wash the mug")).experiences
        assert (run.id, run.success) == ("a", success)
    history = [(e.id, e.result.success) async for e in memcon.history()]
    assert history == [("b", True), ("a", False)]
    assert [e.id async for e in memcon.history(after=last.seq)] == ["a"]
    assert (await memcon.lookup("a")).outcome == await memcon.revise("a", success=False)
    await memcon.erase("default")
    assert [e.result.success async for e in memcon.history()] == [True, False]


async def test_a_retired_run_stays_retired_when_it_is_revised(memcon):
    await play(memcon, "wash the mug", "rinse mug 1", success=False, id="a")
    await memcon.retire("a")
    await memcon.revise("a", success=True)
    assert ((await ask(memcon, "wash the mug")).text, await memcon.plans()) == ("", {})
    await memcon.restore("a")
    assert (await ask(memcon, "wash the mug")).experiences[0].success
    assert [plan.wins for plan in (await memcon.plans()).values()] == [1]


async def test_what_the_reflector_made_of_the_old_outcome_is_withdrawn(path):
    async def reflect(prompt):
        return "- Never rinse a mug." if "FAILED" in prompt else "- Always rinse a mug."

    async with MemCon.open(path, reflector=reflect) as memcon:
        await play(memcon, "wash the mug", "rinse mug 1", id="a")
        await memcon.sync()
        await memcon.revise("a", success=False)
        await memcon.sync()
        lessons = (await memcon.search("rinse a mug")).insights
        assert [lesson.text for lesson in lessons] == ["Never rinse a mug."]


async def test_only_what_has_ended_can_be_revised(memcon):
    episode = await memcon.begin("wash the mug")
    with pytest.raises(UsageError, match="still open"):
        await memcon.revise(episode.id, success=True)
    await episode.abandon()
    with pytest.raises(EpisodeClosedError, match="abandoned"):
        await memcon.revise(episode.id, success=True)
    with pytest.raises(UsageError, match="True or False"):
        await memcon.revise(episode.id, success=None)


async def test_revisions_from_two_processes_at_once_count_once(path):
    async with MemCon.open(path) as one, MemCon.open(path) as other:
        await play(one, "wash the mug", "rinse", id="a")
        await asyncio.gather(*[it.revise("a", success=False) for it in (one, other, one, other)])
        stats = await one.stats()
        assert (stats.episodes_finished, stats.successes) == (1, 0)


def test_an_outcome_too_old_to_take_back_has_little_weight_left():
    """The stated bound, for a goal type that still comes up."""
    rng, policies = Random(0), (ThompsonPolicy(), ThompsonPolicy())
    names = [action.name for action in policies[0].actions]
    for n in range(100 + teaching.BLOCK_EPISODES):
        situation = Situation(rng.choice(["wash", "dry", "heat"]), has_plan=True)
        action = policies[0].choose(situation, names, rng).action
        success = rng.random() < (0.5 if action == "noop" else 0.8)
        for policy, revised in zip(policies, (False, n == 99), strict=True):
            policy.learn([Draw(situation, action, {})], Result(success != revised, 3))
    pairs = zip(*[policy.beliefs() for policy in policies], strict=True)
    assert 0 < max(abs(a.scores[a.action] - b.scores[a.action]) for a, b in pairs) < 0.05


async def muddle(memcon, rng, moves, midway):
    """Rate, revise, retire and restore at random, in games and in conversations."""
    ids = []
    for n in range(moves):
        if n == moves // 2:
            await midway()
        success, move = rng.random() < 0.6, rng.random()
        if move < 0.5 or not ids:
            ids.append(f"e{n}")
            rating = rng.choice([success, None])
            if move < 0.1:
                chat = cancellation(customer(rng.randrange(3)))
                await converse(memcon, chat, success=rating, id=ids[-1])
                continue
            verb, label = rng.choice(["clean", "heat"]), rng.choice([None, "chore"])
            async with memcon.episode(f"{verb} a mug", id=ids[-1], goal_type=label) as episode:
                await episode.recall()
                for step in chore(verb=verb, tool=rng.choice(["sink", "stove"])):
                    await episode.observe(step.action, step.observation)
                await episode.finish(success=rating)
        elif move < 0.85:
            await memcon.revise(rng.choice(ids), success=success)
        elif move < 0.98:
            id = rng.choice(["", "", "plan:"]) + rng.choice(ids)
            await (memcon.retire(id) if success else memcon.restore(id))
        else:
            await memcon.maintain("consolidate")


@pytest.mark.parametrize("seed", range(1))
async def test_a_scope_is_the_same_live_from_a_snapshot_and_from_the_journal(path, seed):
    async def state(memcon):
        scope = await memcon._scopes.get("default")
        scope.memory.lessons_due()  # Asking trims the list of matters to look at.
        return json.loads(json.dumps(scope.dump()))

    async with MemCon.open(path, policy="fixed:plan", seed=seed) as memcon:

        async def snapshot():
            scope = await memcon._scopes.get("default")
            dumps.append((scope.dump(), json.dumps(scope.dump())))
            await memcon._scopes._save(scope)

        dumps = []
        await muddle(memcon, Random(seed), 200, snapshot)
        assert dumps
        assert all(json.dumps(data) == as_it_was for data, as_it_was in dumps)
        live = await state(memcon)
    for _ in "from a snapshot", "from the journal":
        async with MemCon.open(path, policy="fixed:plan", read_only=True) as memcon:
            assert await state(memcon) == live
        forget_snapshots(path)
