"""What every framework adapter records."""

import asyncio
from contextlib import suppress

import pytest

from memcon_async import MemCon, limits
from tests.adapters.frameworks.provider import Script, call
from tests.adapters.frameworks.provider.script import TOKENS_OUT
from tests.adapters.frameworks.rigs import PAUSING
from tests.adapters.frameworks.support import (
    EMAIL,
    LOOK,
    LOOKED,
    TASK,
    pairs,
    run_of,
    steps_of,
)

both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@both_ways
async def test_steps_decisions_and_tokens_are_recorded_under_the_agents_name(
    memcon, make_rig, stream, logged
):
    script = Script(LOOK)
    episode_id = await make_rig(memcon, script, scope="shop").run(TASK, stream=stream)
    assert {d.agent for d in await memcon.explain(episode_id)} == {"clerk"}
    [step] = await steps_of(memcon, episode_id)
    assert (step["action"], step["observation"], step["agent"]) == (*LOOKED, "clerk")
    stats = await memcon.stats()
    assert (stats.input_tokens, stats.output_tokens) == (script.tokens_in, 2 * TOKENS_OUT)
    assert logged() == []


async def test_when_nothing_is_recalled_the_requests_are_those_of_an_agent_without_memory(
    memcon, make_rig
):
    scripts = [Script([call("look", "c1", key="receipt")]) for _ in range(2)]
    for memory, script in enumerate(scripts):
        await make_rig(memcon, script, scope="empty", memory=bool(memory)).run(TASK)
    assert scripts[0].prompts == scripts[1].prompts


@pytest.mark.parametrize("side", ["before", "after"])
async def test_what_a_redactor_removes_is_neither_stored_nor_recalled(memcon, make_rig, side):
    script = Script([call("contact")])
    rig = make_rig(memcon, script, scope="shop", user="ann", redact=side, judge=lambda _: True)
    first = await rig.run(f"{TASK} of {EMAIL}")
    await rig.run(f"and copy {EMAIL}")
    await rig.run(TASK, chat="later")
    run = await run_of(memcon, first)
    assert run["task"] == f"{TASK} of [address]"
    assert pairs(run["steps"]) == [("contact({})", "write to [address]")]
    assert "contact" in script.prompts[-2].last.text
    assert EMAIL not in repr([script.prompts, [record async for record in memcon.export("shop")]])


@both_ways
async def test_parallel_calls_are_recorded_once_each(memcon, make_rig, stream):
    script = Script([call("meet", "c1", key="a"), call("meet", "c2", key="b")])
    rig = make_rig(memcon, script, scope="shop")
    steps = await steps_of(memcon, await rig.run(TASK, stream=stream))
    assert sorted(pairs(steps)) == [
        ('meet({"key": "a"})', "met a"),
        ('meet({"key": "b"})', "met b"),
    ]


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
    told = script.prompts[-1].last.text if len(script.prompts) == 3 else "LookupError"
    assert crashed["observation"] == told.partition("\n\n[recalled")[0]


async def test_arguments_are_stored_as_the_model_spelled_them(memcon, make_rig):
    ship = call("ship", day="2026-01-02", speed="slow")
    [step] = await steps_of(memcon, await make_rig(memcon, Script([ship]), scope="shop").run(TASK))
    assert step["action"] == 'ship({"day": "2026-01-02", "speed": "slow"})'


async def test_bad_arguments_are_one_failed_step(memcon, make_rig):
    rig = make_rig(memcon, Script([call("look", wrong=1)]), scope="shop")
    [step] = await steps_of(memcon, await rig.run(TASK))
    assert (step["action"], step["failed"]) == ('look({"wrong": 1})', True)


@both_ways
async def test_an_unknown_tool_is_one_failed_step(memcon, make_rig, stream):
    begun = []
    rig = make_rig(memcon, Script([call("fly")]), scope="shop", on_begin=begun.append)
    with suppress(getattr(make_rig, "unknown_tool_error", ())):  # It may end the run.
        await rig.run(TASK, stream=stream)
    [step] = await steps_of(memcon, begun[0].id)
    assert (step["action"], step["failed"]) == ("fly({})", True)


@both_ways
async def test_cancellation_keeps_the_finished_steps_and_teaches_nothing(memcon, make_rig, stream):
    begun = []
    script = Script(LOOK, [call("wait")])
    rig = make_rig(memcon, script, scope="shop", on_begin=begun.append, judge=lambda _: True)
    running = asyncio.create_task(rig.run(TASK, stream=stream))
    await rig.tools.waiting.wait()
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert (await memcon.lookup(begun[0].id)).status == "open"
    assert pairs(await steps_of(memcon, begun[0].id)) == [LOOKED]


async def test_call_ids_reused_across_agents_and_runs_lose_no_step(memcon, make_rig):
    async with memcon.episode(TASK, scope="shop") as episode:
        for name in ("first", "second", "second"):
            await make_rig(memcon, Script([call("look", "c1", key="receipt")]), name=name).run(TASK)
    steps = await steps_of(memcon, episode.id)
    assert pairs(steps) == [LOOKED] * 3
    assert [step["agent"] for step in steps] == ["first", "second", "second"]


async def test_call_ids_reused_across_turns_lose_no_step(memcon, make_rig):
    # The OpenAI SDK refuses this within one run, so there it is only tried across runs.
    turns = 1 if "openai" in make_rig.__module__ else 2
    rig = make_rig(memcon, Script(*[[call("look", "c1", key="receipt")]] * turns))
    async with memcon.episode(TASK, scope="shop") as episode:
        await rig.run(TASK)
        await rig.run(f"{TASK} again", chat="ann" if turns == 2 else "bob")
    assert len(rig.tools.episodes) == 2 * turns
    assert pairs(await steps_of(memcon, episode.id)) == [LOOKED] * 2 * turns


@pytest.mark.parametrize("framework", PAUSING)  # CrewAI tells the model of a file instead.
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
    hooks = "observe", "recall", "record_usage", "add_message"
    assert set(logged()) == {("adapter.late_hook", hook) for hook in hooks}


async def test_a_closed_runtime_does_not_fail_the_run(make_rig, logged):
    script = Script(LOOK)
    async with MemCon.open(":memory:") as memcon:
        rig = make_rig(memcon, script, scope="shop")
    assert await rig.run(TASK) is None
    assert len(script.prompts) == 2
    assert logged().count(("adapter.hook_failed", "begin")) == 1


async def test_a_call_that_ran_is_kept_though_the_run_dies_before_the_model_is_told(
    memcon, make_rig
):
    begun = []
    script = Script([call("pay", amount=5), call("wait")])
    rig = make_rig(memcon, script, scope="shop", on_begin=begun.append)
    running = asyncio.create_task(rig.run(TASK))
    await rig.tools.waiting.wait()
    await asyncio.sleep(0.1)  # The other call's hooks signal nothing.
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert pairs(await steps_of(memcon, begun[0].id)) == [('pay({"amount": 5})', "")]
