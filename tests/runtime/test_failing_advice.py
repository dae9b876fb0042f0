"""The alarm for advice that used to hold."""

from random import Random

import pytest

from memcon_async import FailingAdvice, MemCon
from memcon_async.cli.report import gather, render

COINS = Random(0)


async def refund(memcon, number, *, tool="find_order", success=True, habit=None):
    """The agent calls what is advised, and else the tool that it has or is in the habit of."""
    async with memcon.episode(f"refund order {number} for a kettle", id=f"e{number}") as episode:
        recall = await episode.recall()
        for name in dict.fromkeys([habit or recall.next_tool or tool, tool]):
            reply = "Found." if name == tool else f"Error: unknown tool {name}"
            await episode.observe(f'{name}({{"id": "A{number}"}})', reply, failed=name != tool)
        held_out = (await memcon.lookup(episode.id)).holdout
        await episode.finish(success=success(held_out) if callable(success) else success)


async def alarms(memcon, before=40, after=60, **change):
    """Return the fields of the events from a history in which something changes."""
    async with memcon.events(buffer=10_000) as events:
        for number in range(before + after):
            await refund(memcon, number, **change if number >= before else {})
    return [event.fields async for event in events if event.name == "advice.failing"]


@pytest.mark.parametrize("holdout", [0, 0.2])
async def test_a_renamed_tool_is_told_once_and_stays_in_health_and_the_report(path, holdout):
    async with MemCon.open(path, policy="fixed:fitted", holdout=holdout, seed=0) as memcon:
        [event] = await alarms(memcon, tool="get_order")
        health = await memcon.health()
    [failing] = health.failing_advice
    assert (event["tool"], event["refused"]) == ("find_order", event["count"])
    assert (failing.tool, failing.episode_id) == ("find_order", event["episode_id"])
    assert int(failing.episode_id[1:]) in range(40, 43)
    assert health.ok
    page = " ".join(render(await gather(str(path), None)).split())
    assert f"<code>find_order</code> was refused in each of the last {failing.count}" in page


async def test_episodes_that_fail_only_with_memory_raise_it_until_one_succeeds(path):
    async with MemCon.open(path, policy="fixed:deep", holdout=0.2, seed=0) as memcon:
        [event] = await alarms(memcon, after=30, success=lambda held_out: held_out)
        assert (event["tool"], event["refused"]) == ("find_order", 0)
        for number in range(70, 73):
            await refund(memcon, number)
        assert (await memcon.health()).failing_advice == ()


@pytest.mark.parametrize(
    "change",
    [
        {"success": False},
        {"success": lambda _: COINS.random() < 0.3},
        {"tool": "get_order", "habit": "find_order"},
    ],
    ids=["all fail", "a worse model", "all are refused"],
)
async def test_a_fall_that_hits_the_holdout_too_is_not_blamed_on_memory(path, change):
    async with MemCon.open(path, policy="fixed:deep", holdout=0.2, seed=0) as memcon:
        assert await alarms(memcon, **change) == []


async def test_a_tool_that_never_did_well_raises_none(path):
    async with MemCon.open(path, policy="fixed:deep") as memcon:
        assert await alarms(memcon, before=2, after=30, success=False) == []


@pytest.mark.parametrize("remove", ["retire", "delete"])
async def test_late_ratings_count_and_removing_the_old_runs_ends_it(path, remove):
    async with MemCon.open(path, policy="fixed:deep") as memcon:
        assert await alarms(memcon, before=20, after=8, success=None) == []
        for number in range(20, 26):
            await memcon.finish(f"e{number}", success=False)
        expected = FailingAdvice("default", "find_order", 6, 0, "e20")
        assert (await memcon.health()).failing_advice == (expected,)
        for number in range(20):
            await getattr(memcon, remove)(f"e{number}")
        assert (await memcon.health()).failing_advice == ()


@pytest.mark.parametrize(("caller", "tools"), [("writer", ["look_up"]), ("researcher", [])])
async def test_only_the_calls_of_an_agent_that_was_advised_count(path, caller, tools):
    async with MemCon.open(path, policy="fixed:lessons") as memcon:
        await memcon.remember("Use metric units.", agent="writer")
        for number in range(24):
            async with memcon.episode("write a brief on the harbour of Oslo") as episode:
                await episode.recall(agent="researcher")
                await episode.recall(agent="writer")
                reply = "Found." if number < 20 else "Error: unknown tool"
                await episode.observe("look_up({})", reply, agent=caller, failed=number >= 20)
                await episode.finish(success=True)
        assert [it.tool for it in (await memcon.health()).failing_advice] == tools
