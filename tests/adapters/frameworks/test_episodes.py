"""Which episode a run belongs to, whose it is, and who finishes it, in every framework."""

import asyncio
import re

import pytest

from memcon_async import MemCon, UsageError
from tests.adapters.frameworks.provider import Outage, Script, call
from tests.adapters.frameworks.support import LESSON, LOOK, TASK, pairs, steps_of


@pytest.mark.parametrize("scope", [None, "shop"])
async def test_a_run_joins_the_current_episode_and_leaves_it_open(memcon, make_rig, scope):
    rig = make_rig(memcon, Script(LOOK), scope=scope)
    async with memcon.episode(TASK, scope="shop") as episode:
        assert await rig.run("go on") == episode.id
    assert (await memcon.stats()).episodes_open == 1
    assert len(await steps_of(memcon, episode.id)) == 1


async def test_with_a_scope_each_conversation_opens_an_episode(memcon, make_rig):
    rig = make_rig(memcon, Script(LOOK), scope="shop", goal_type="refund")
    ids = [await rig.run(TASK), await rig.run("and the next one", chat="bob")]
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


async def test_concurrent_runs_of_one_agent_in_different_scopes_do_not_mix(memcon, make_rig):
    users = [f"user{number:02}" for number in range(8)]
    for user in users:
        await memcon.remember(f"To refund the order, ask {user}.", scope=user)
    script = Script(lambda prompt: [call("look", key=prompt.task.split()[-1])])
    rig = make_rig(memcon, script, scope=make_rig.chat_of)
    ids = await asyncio.gather(*(rig.run(f"{TASK} of {user}", chat=user) for user in users))

    assert len(script.prompts) == 16
    for prompt in script.prompts:
        [user] = set(re.findall(r"user\d\d", prompt.text))
        assert f"ask {user}" in prompt.text
    for user, id in zip(users, ids, strict=True):
        assert (await memcon.lookup(id)).scope == user
        assert pairs(await steps_of(memcon, id)) == [
            (f'look({{"key": "{user}"}})', f"found {user}")
        ]


async def test_the_task_is_the_text_of_the_user_message(memcon, make_rig):
    rig = make_rig(memcon, Script(), scope="shop", api="responses")
    prompts = [rig.picture(TASK), rig.picture(""), " ", "x" * 1_100_000]
    ids = [await rig.run(prompt, chat=str(number)) for number, prompt in enumerate(prompts)]
    *tasks, huge = [(await memcon.lookup(id)).task for id in ids]
    none = "(a request with no text)"
    assert tasks == [TASK, getattr(make_rig, "picture_text", none), none]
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
    rig = make_rig(memcon, Script(Outage()), scope="shop", judge=lambda _: True)
    with pytest.raises(Exception, match="an outage"):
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
    outer.tools.inner = lambda: inner.run("find the receipt", chat="aide")
    steps = await steps_of(memcon, await outer.run(TASK))
    assert [(step["agent"], step["observation"]) for step in steps] == [
        ("aide", "found receipt"),
        ("clerk", "delegated"),
    ]


@pytest.mark.parametrize(
    "options",
    [{"scop": "shop"}, {"scope": 7}, {"judge": True}, {"user": 7}, {"conversation_budget": -1}],
)
async def test_bad_options_are_refused_at_once(memcon, make_rig, options):
    with pytest.raises(UsageError, match=next(iter(options))):
        make_rig(memcon, Script(), **options)


async def test_a_run_is_recalled_with_its_values_only_to_its_own_user(memcon, make_rig):
    async def user(run):
        return make_rig.chat_of(run).partition("/")[0]

    script = Script([call("look", key="ticket_Q7731")])
    rig = make_rig(memcon, script, scope="desk", user=user, judge=lambda _: True)
    assert (await memcon.lookup(await rig.run(TASK, chat="ann/1"))).user == "ann"
    for chat in ("bob/1", "ann/2"):
        script = Script()
        await make_rig(memcon, script, scope="desk", user=user).run(TASK, chat=chat)
        assert "look" in script.prompts[0].last.text
        assert ("Q7731" in script.prompts[0].text) == (chat == "ann/2")


@pytest.mark.parametrize(
    "other",
    [{"scope": "bank"}, {"user": "bob"}, {"user": lambda run: None}],
    ids=["scope", "user", "nobody"],
)
async def test_a_history_that_is_used_for_someone_else_brings_them_nothing(memcon, make_rig, other):
    await memcon.remember("To refund the order, use card 7447.", scope="shop", user="ann")
    script, options = Script(), {"scope": "shop", "user": "ann"}
    anns, others = make_rig(memcon, script, **options), make_rig(memcon, script, **options | other)
    first = await anns.run(TASK)
    await others.load(await anns.saved())
    second = await others.run("yes please")
    assert ["7447" in prompt.text for prompt in script.prompts] == [True, False]
    assert second != first
    assert (await memcon.lookup(second)).task == "yes please"


async def test_another_users_current_episode_is_not_joined(memcon, make_rig):
    async with memcon.episode(TASK, scope="shop", user="ann") as episode:
        assert await make_rig(memcon, Script(), user="ann").run(TASK) == episode.id
        own = await make_rig(memcon, Script(), scope="shop", user="bob").run(TASK)
        with pytest.raises(UsageError, match="another user"):
            await make_rig(memcon, Script(), user="bob").run(TASK)
    assert (await memcon.lookup(own)).user == "bob"


async def test_a_user_function_that_raises_fails_the_run(memcon, make_rig):
    with pytest.raises(UsageError, match="the user function raised KeyError"):
        await make_rig(memcon, Script(), scope="shop", user=lambda run: {}["id"]).run(TASK)


async def test_a_conversation_of_the_default_user_is_one_episode(make_rig):
    async with MemCon.open(":memory:", user="team") as memcon:
        rig = make_rig(memcon, Script(), scope="shop", user=lambda run: None)
        assert await rig.run(TASK) == await rig.run("the red one")
