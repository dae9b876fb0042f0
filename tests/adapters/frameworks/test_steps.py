"""What every framework adapter records, and what it shows to the model."""

import asyncio
from contextlib import suppress

import pytest
from agents import ModelBehaviorError

from memcon_async import MemCon, limits
from tests.adapters.frameworks.script import (
    FENCE,
    LESSON,
    TASK,
    TOKENS_IN,
    TOKENS_OUT,
    Script,
    call,
    pairs,
    steps_of,
)

LOOKED = ('look({"key": "receipt"})', "found receipt")
LOOK = [call("look", key="receipt")]

both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@both_ways
async def test_memory_is_the_last_message_and_is_never_saved(memcon, make_rig, stream, logged):
    script = Script(lambda task: [call("look", task, key="receipt")])
    rig = make_rig(memcon, script, scope="shop")
    episode_id = await rig.run(TASK, stream=stream)
    await rig.run(f"{TASK} again", stream=stream)

    assert len(script.prompts) == 4
    sent = []
    for prompt in script.prompts:
        *conversation, (role, memory) = prompt.messages
        assert (role, prompt.instructions) == ("user", "Be brief.")
        assert LESSON in memory
        assert FENCE not in repr(conversation)
        assert conversation[: len(sent)] == sent
        sent = conversation
    history = await rig.history()
    assert "found receipt" in history
    assert FENCE not in history
    assert {d.agent for d in await memcon.explain(episode_id)} == {"clerk"}
    [step] = await steps_of(memcon, episode_id)
    assert (step["action"], step["observation"], step["agent"]) == (*LOOKED, "clerk")
    stats = await memcon.stats()
    if stream and "pydantic" in make_rig.__module__:  # Its test model makes up its own counts.
        assert min(stats.input_tokens, stats.output_tokens) > 0
    else:
        assert (stats.input_tokens, stats.output_tokens) == (2 * TOKENS_IN, 2 * TOKENS_OUT)
    assert logged() == []


async def test_nothing_is_added_when_nothing_is_recalled(memcon, make_rig):
    script = Script()
    await make_rig(memcon, script, scope="empty").run(TASK)
    assert script.prompts == [("Be brief.", [("user", TASK)])]


async def test_a_provider_that_keeps_history_gets_memory_where_it_is_not_kept(memcon, make_rig):
    script = Script(LOOK)
    rig = make_rig(memcon, script, scope="shop", remote=True)
    episode_id = await rig.run(TASK)
    for prompt in script.prompts:
        assert prompt.instructions.startswith("Be brief.")
        assert prompt.instructions.count(LESSON) == 1
        assert FENCE not in repr(prompt.messages)
    assert FENCE not in await rig.history()
    assert pairs(await steps_of(memcon, episode_id))[0] == LOOKED


@both_ways
async def test_parallel_calls_are_recorded_once_each(memcon, make_rig, stream):
    script = Script([call("meet", "c1", key="a"), call("meet", "c2", key="b")])
    rig = make_rig(memcon, script, scope="shop")
    steps = await steps_of(memcon, await rig.run(TASK, stream=stream))
    assert sorted(pairs(steps)) == [
        ('meet({"key": "a"})', "met a"),
        ('meet({"key": "b"})', "met b"),
    ]
    assert FENCE not in await rig.history()


async def test_a_retried_model_call_is_one_recall(memcon, make_rig):
    script = Script(ConnectionError("reset"), LOOK)
    rig = make_rig(memcon, script, scope="shop", retry=True)
    episode_id = await rig.run(TASK)
    assert [repr(prompt).count(LESSON) for prompt in script.prompts] == [1, 1, 1]
    assert sum(decision.recalls for decision in await memcon.explain(episode_id)) == 2
    assert pairs(await steps_of(memcon, episode_id)) == [LOOKED]
    assert (await memcon.stats()).input_tokens == 2 * TOKENS_IN
    assert FENCE not in await rig.history()


@both_ways
async def test_a_tool_error_is_one_failed_step(memcon, make_rig, stream):
    begun = []
    script = Script(LOOK, [call("crash", "c2")])
    rig = make_rig(memcon, script, scope="shop", on_begin=begun.append)
    with suppress(LookupError):  # Two of the frameworks end the run with it.
        await rig.run(TASK, stream=stream)
    looked, crashed = await steps_of(memcon, begun[0].id)
    assert not looked.get("failed")
    assert (crashed["action"], crashed["failed"]) == ("crash({})", True)
    assert "LookupError" in crashed["observation"]
    assert FENCE not in await rig.history()


async def test_bad_arguments_are_one_failed_step(memcon, make_rig):
    rig = make_rig(memcon, Script([call("look", wrong=1)]), scope="shop")
    [step] = await steps_of(memcon, await rig.run(TASK))
    assert (step["action"], step["failed"]) == ('look({"wrong": 1})', True)


@both_ways
async def test_an_unknown_tool_is_one_failed_step(memcon, make_rig, stream):
    begun = []
    rig = make_rig(memcon, Script([call("fly")]), scope="shop", on_begin=begun.append)
    with suppress(ModelBehaviorError):  # The OpenAI SDK ends the run with it.
        await rig.run(TASK, stream=stream)
    [step] = await steps_of(memcon, begun[0].id)
    assert (step["action"], step["failed"]) == ("fly({})", True)


@both_ways
async def test_cancellation_keeps_the_finished_steps_and_teaches_nothing(memcon, make_rig, stream):
    begun = []
    script = Script(LOOK, [call("wait", "c2")])
    rig = make_rig(memcon, script, scope="shop", on_begin=begun.append, judge=lambda _: True)
    running = asyncio.create_task(rig.run(TASK, stream=stream))
    await rig.tools.waiting.wait()
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert (await memcon.lookup(begun[0].id)).status == "open"
    assert pairs(await steps_of(memcon, begun[0].id)) == [LOOKED]
    assert FENCE not in await rig.history()


async def test_call_ids_reused_across_agents_and_runs_lose_no_step(memcon, make_rig):
    async with memcon.episode(TASK, scope="shop") as episode:
        for name in ("first", "second", "second"):
            await make_rig(memcon, Script(LOOK), name=name).run(TASK)
    steps = await steps_of(memcon, episode.id)
    assert pairs(steps) == [LOOKED] * 3
    assert [step["agent"] for step in steps] == ["first", "second", "second"]


async def test_call_ids_reused_across_turns_lose_no_step(memcon, make_rig):
    # The OpenAI SDK refuses this within one run, so there it is only tried across runs.
    turns = 1 if "openai" in make_rig.__module__ else 2
    rig = make_rig(memcon, Script(*[LOOK] * turns))
    async with memcon.episode(TASK, scope="shop") as episode:
        await rig.run(TASK)
        await rig.run(f"{TASK} again")
    assert len(rig.tools.episodes) == 2 * turns
    assert pairs(await steps_of(memcon, episode.id)) == [LOOKED] * 2 * turns


async def test_an_oversized_result_is_clipped_with_a_mark(memcon, make_rig):
    rig = make_rig(memcon, Script([call("dump")]), scope="shop")
    [step] = await steps_of(memcon, await rig.run(TASK))
    assert step["observation"].endswith("é … [clipped from 600,000 characters]")
    assert limits.TEXT_BYTES - 4 < len(step["observation"].encode()) <= limits.TEXT_BYTES


async def test_a_late_hook_is_ignored_and_logged(memcon, make_rig, logged):
    rig = make_rig(memcon, Script([call("wait")]))
    async with memcon.episode(TASK, scope="shop") as episode:
        running = asyncio.create_task(rig.run(TASK))
        await rig.tools.waiting.wait()
        await episode.finish(success=True)
    rig.tools.release.set()
    assert await running == episode.id
    assert await steps_of(memcon, episode.id) == []
    assert logged() == [("adapter.late_hook", h) for h in ("observe", "recall", "record_usage")]


async def test_a_closed_runtime_does_not_fail_the_run(make_rig, logged):
    script = Script(LOOK)
    async with MemCon.open(":memory:") as memcon:
        rig = make_rig(memcon, script, scope="shop")
    assert await rig.run(TASK) is None
    assert len(script.prompts) == 2
    assert logged() == [("adapter.hook_failed", "begin")]
