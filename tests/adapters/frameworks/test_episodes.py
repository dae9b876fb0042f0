"""Which episode a run belongs to, and who finishes it, in every framework."""

import asyncio
import re

import pytest

from memcon_async import MemCon, UsageError
from tests.adapters.frameworks.script import LESSON, TASK, Script, call, pairs, steps_of

LOOK = [call("look", key="receipt")]


@pytest.mark.parametrize("scope", [None, "shop"])
async def test_a_run_joins_the_current_episode_and_leaves_it_open(memcon, make_rig, scope):
    rig = make_rig(memcon, Script(LOOK), scope=scope)
    async with memcon.episode(TASK, scope="shop") as episode:
        assert await rig.run("go on") == episode.id
    assert (await memcon.stats()).episodes_open == 1
    assert len(await steps_of(memcon, episode.id)) == 1


async def test_with_a_scope_each_run_opens_an_episode(memcon, make_rig):
    rig = make_rig(memcon, Script(LOOK), scope="shop", goal_type="refund")
    ids = [await rig.run(TASK), await rig.run("and the next one")]
    found = [await memcon.lookup(id) for id in ids]
    assert [(e.task, e.scope, e.goal_type, e.status) for e in found] == [
        (TASK, "shop", "refund", "open"),
        ("and the next one", "shop", "refund", "open"),
    ]
    assert [episode.id for episode in rig.tools.episodes] == ids


@pytest.mark.parametrize("stream", [False, True])
async def test_neither_episode_nor_scope_is_an_error(memcon, make_rig, stream):
    script = Script()
    with pytest.raises(UsageError, match="neither an episode nor a scope"):
        await make_rig(memcon, script).run(TASK, stream=stream)
    assert script.prompts == []


@pytest.mark.parametrize(
    ("scope", "message"),
    [
        (lambda run: None, "neither an episode nor a scope"),
        (lambda run: "", "scope is empty"),
        (lambda run: 7, "scope must be a string"),
        (lambda run: {}["user"], "the scope function raised KeyError"),
    ],
)
async def test_a_bad_scope_never_falls_back(memcon, make_rig, scope, message):
    with pytest.raises(UsageError, match=message):
        await make_rig(memcon, Script(), scope=scope).run(TASK)
    assert await memcon.scopes() == ["shop"]


async def test_a_current_episode_in_another_scope_is_not_joined(memcon, make_rig):
    script = Script(LOOK)
    async with memcon.episode(TASK, scope="shop") as episode:
        own = await make_rig(memcon, script, scope="bank").run(TASK)
    assert LESSON not in repr(script.prompts)
    assert (await memcon.lookup(own)).scope == "bank"
    assert len(await steps_of(memcon, own)) == 1
    assert await steps_of(memcon, episode.id) == []


async def test_a_current_episode_of_another_memcon_is_not_joined(memcon, make_rig):
    script = Script(LOOK)
    async with MemCon.open(":memory:", policy="fixed:medium") as other:
        await other.begin(TASK, scope="shop", id="same")
        async with memcon.episode(TASK, scope="shop", id="same"):
            with pytest.raises(UsageError, match="belongs to another MemCon"):
                await make_rig(other, script).run(TASK)
            own = await make_rig(other, script, scope="shop").run(TASK)
        assert own != "same"
        assert len(await steps_of(other, own)) == 1
    assert LESSON not in repr(script.prompts)
    assert await steps_of(memcon, "same") == []


async def test_fifty_runs_of_one_agent_in_different_scopes_do_not_mix(memcon, make_rig):
    users = [f"user{number:02}" for number in range(50)]
    for user in users:
        await memcon.remember(f"To refund the order, ask {user}.", scope=user)
    script = Script(lambda task: [call("look", key=task.split()[-1])])
    rig = make_rig(memcon, script, scope=make_rig.user_of)
    ids = await asyncio.gather(*(rig.run(f"{TASK} of {user}", user=user) for user in users))

    assert len(script.prompts) == 100
    for prompt in script.prompts:
        [user] = set(re.findall(r"user\d\d", repr(prompt)))
        assert f"ask {user}" in prompt.messages[-1][1]
    for user, id in zip(users, ids, strict=True):
        assert (await memcon.lookup(id)).scope == user
        assert pairs(await steps_of(memcon, id)) == [
            (f'look({{"key": "{user}"}})', f"found {user}")
        ]


async def test_the_task_is_the_text_of_the_user_message(memcon, make_rig):
    rig = make_rig(memcon, Script(), scope="shop")
    prompts = [rig.picture(TASK), rig.picture(""), " ", "x" * 1_100_000]
    ids = [await rig.run(prompt, user=str(number)) for number, prompt in enumerate(prompts)]
    *tasks, huge = [(await memcon.lookup(id)).task for id in ids]
    assert tasks == [TASK, "(a request with no text)", "(a request with no text)"]
    assert huge.endswith("[clipped from 1,100,000 characters]")


@pytest.mark.parametrize("stream", [False, True])
async def test_a_judge_gives_the_outcome(memcon, make_rig, stream):
    async def judge(result):
        return make_rig.answer_of(result) != "done", 0.25

    id = await make_rig(memcon, Script(LOOK), scope="shop", judge=judge).run(TASK, stream=stream)
    outcome = (await memcon.lookup(id)).outcome
    assert (outcome.success, outcome.score, outcome.steps) == (False, 0.25, 1)


@pytest.mark.parametrize(
    ("judge", "fails"), [(lambda _: None, False), (lambda _: "no", True), (lambda _: 1 / 0, True)]
)
async def test_no_verdict_leaves_the_episode_open(memcon, make_rig, judge, fails, logged):
    id = await make_rig(memcon, Script(), scope="shop", judge=judge).run(TASK)
    assert (await memcon.lookup(id)).status == "open"
    assert logged() == [("adapter.hook_failed", "judge")] * fails


@pytest.mark.parametrize("stream", [False, True])
async def test_a_run_that_fails_is_not_judged(memcon, make_rig, stream):
    rig = make_rig(memcon, Script(ConnectionError("reset")), scope="shop", judge=lambda _: True)
    with pytest.raises(ConnectionError):
        await rig.run(TASK, stream=stream)
    stats = await memcon.stats()
    assert (stats.episodes_open, stats.episodes_finished) == (1, 0)


async def test_a_judge_without_a_scope_finishes_the_callers_episode(memcon, make_rig):
    async with memcon.episode(TASK, scope="shop") as episode:
        await make_rig(memcon, Script(), judge=lambda _: True).run(TASK)
    assert (await memcon.lookup(episode.id)).outcome.success


async def test_an_agent_run_by_a_tool_shares_the_episode_and_does_not_finish_it(memcon, make_rig):
    outer = make_rig(memcon, Script([call("delegate")]), scope="shop")
    inner = make_rig(memcon, Script(LOOK), name="aide", scope="shop", judge=lambda _: False)
    outer.tools.inner = lambda: inner.run("find the receipt", user="aide")
    steps = await steps_of(memcon, await outer.run(TASK))
    assert [(step["agent"], step["observation"]) for step in steps] == [
        ("aide", "found receipt"),
        ("clerk", "delegated"),
    ]


@pytest.mark.parametrize("options", [{"scop": "shop"}, {"scope": 7}, {"judge": True}])
async def test_bad_options_are_refused_at_once(memcon, make_rig, options):
    with pytest.raises(UsageError, match=next(iter(options))):
        make_rig(memcon, Script(), **options)
