"""`retire_runs` and `restore_runs`, for a tool that has gone and for a time that has passed."""

import pytest

from memcon_async import MemCon, UsageError
from tests.cli.store_helpers import cli, cli_json
from tests.runtime.helpers import ask, exported, next_event

OLD, NEW, BETWEEN = 1_600_000_000, 1_700_000_000, 1_650_000_000


def run(id, tool, at=NEW, **fields):
    steps = [{"action": f'{tool}({{"order": "{id}"}})', "observation": "Unlike refund_v1, done."}]
    task = f"Refund the order {id}"
    return {"id": id, "task": task, "steps": steps, "success": True, "created_at": at} | fields


async def archived(memcon):
    return {it["id"] for it in await exported(memcon) if it["archived"]}


async def active(memcon):
    return {it.text async for it in memcon.insights(status="active")}


async def test_a_retired_tool_is_not_advised_until_it_is_restored(store):
    old = [run(f"a{n}", "refund_v1") for n in range(70)]
    async with MemCon.open(store, policy="fixed:fitted") as memcon, memcon.events() as events:
        await memcon.import_episodes([*old, run("b", "refund_v10")])
        await memcon.import_episodes([run("far", "refund_v1")], scope="bank")
        assert (await ask(memcon, "Refund the order 77")).next_tool == "refund_v1"
        await memcon.feedback("a1", "Give a reason.")
        await memcon.feedback("b", "Send a receipt.")
        await memcon.remember("Mind the limit.", tool="refund_v1")
        await memcon.retire("a2")
        assert await memcon.retire_runs(tool="refund_v1") == 69
        assert (await next_event(events, "runs.retired")).fields["insights"] == 1
        assert await memcon.retire_runs(tool="refund_v1") == 0
        assert "refund_v1(" not in (await ask(memcon, "Refund the order 77")).text
        assert await active(memcon) == {"Send a receipt.", "Mind the limit."}
        assert ((await memcon.stats()).runs, (await memcon.stats()).archived) == (2, 71)
        await memcon.retire("a3")
    async with MemCon.open(store, policy="fixed:fitted") as memcon:
        assert await memcon.restore_runs(tool="refund_v10") == 0
        assert len(await active(memcon)) == 2
        assert await memcon.restore_runs(tool="refund_v1") == 68
        assert await archived(memcon) == {"a2", "a3"}
        assert "Give a reason." in (await ask(memcon, "Refund the order 77")).text


async def test_old_runs_take_the_lessons_that_rest_on_them_alone():
    replies = ["- Use the old form.", "- Check the total.", "- Check the total."]

    async def reflector(prompt):
        return replies.pop(0) if replies else "NONE"

    async with MemCon.open(":memory:", reflector=reflector, user="me") as memcon:
        dates = {"a": OLD, "b": OLD + 1, "c": NEW}
        await memcon.import_episodes(run(id, "pay", at, success=False) for id, at in dates.items())
        await memcon.reflect()
        await memcon.feedback("a", "Be polite.")
        await memcon.feedback("a", "Pay in cash.", from_user=True)
        await memcon.retire((await memcon.feedback("a", "Shout.", from_user=True)).id)
        before = await active(memcon)
        assert await memcon.retire_runs(before=BETWEEN) == 2
        assert before - await active(memcon) == {"Use the old form.", "Pay in cash."}
        assert await memcon.restore_runs(before=BETWEEN) == 2
        assert await active(memcon) == before


async def test_a_mined_lesson_lapses_and_feedback_that_is_given_again_comes_back():
    steps = [
        {"action": 'bash({"command": "npm i"})', "observation": "Error: use pnpm", "failed": True},
        {"action": 'bash({"command": "pnpm i"})', "observation": "Done."},
    ]
    async with MemCon.open(":memory:", user="me") as memcon:
        await memcon.import_episodes([run(id, "", steps=steps) for id in "abc"])
        [mined] = await active(memcon)
        await memcon.feedback("a", "Freeze the lockfile.")
        assert await memcon.retire_runs(tool="pnpm") == 3
        assert await active(memcon) == set()
        await memcon.feedback("b", "Freeze the lockfile.")
        assert await active(memcon) == {"Freeze the lockfile."}
        await memcon.restore_runs()
        assert mined in await active(memcon)


async def test_the_commands_and_the_blocking_calls(path):
    with MemCon.open_sync(path) as memcon:
        memcon.import_episodes([run("a", "pay", OLD), run("b", "pay"), run("c", "look", OLD)])
        for bad in {}, {"tool": " "}, {"tool": ["pay"]}, {"before": "2022-01-01"}:
            with pytest.raises(UsageError):
                memcon.retire_runs(**bad)
        assert memcon.retire_runs(tool="pay", before=BETWEEN) == memcon.restore_runs() == 1
    await cli("retire-runs", path, code=2)
    assert "2 runs" in (await cli("retire-runs", path, "--before", "2022-01-01")).stdout
    assert (await cli_json("restore-runs", path, "--tool", "look"))["runs"] == 1
