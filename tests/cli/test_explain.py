"""Why each item was shown, or why none was."""

from typing import get_args

import pytest

from memcon_async import MemCon
from memcon_async.cli._words import _WHY
from memcon_async.records import Why
from tests.cli.store_helpers import cli, cli_json
from tests.runtime.helpers import play

TASK = "refund the order for the broken kettle"


async def explained(path, id="asked"):
    return " ".join((await cli("explain", path, id)).stdout.split())


async def refunds(memcon, calls=("find_order({})",) * 6):
    runs = [{"task": TASK, "steps": [{"action": call, "observation": "done"}]} for call in calls]
    await memcon.import_episodes(
        [run | {"id": f"run {n}", "success": True} for n, run in enumerate(runs)]
    )


def test_every_code_has_its_words():
    assert set(_WHY) == set(get_args(Why))


async def test_each_item_has_its_own_reason_and_the_log_only_its_code(path):
    async with MemCon.open(path, policy="fixed:plan") as memcon:
        await refunds(memcon)
        role = await memcon.remember("Write in British English.", agent="clerk")
        tool = await memcon.remember("Give the number without dashes.", tool="find_order")
        async with memcon.episode(TASK, id="asked") as episode:
            recall = await episode.recall(agent="clerk")
            await episode.finish(success=True)
    [decision] = (await cli_json("explain", path, "asked"))["decisions"]
    assert dict(zip(decision["recalled"], decision["why"], strict=True)) == {
        role.id: "role",
        tool.id: "tool",
        recall.plan.id: "usual_way",
        recall.experiences[0].id: "example",
    }
    assert decision["remarks"] == ["next_step"]
    text = await explained(path)
    assert "British English. It is for this role." in text
    assert "without dashes. It is about a tool that the agent" in text
    assert "A next step was advised" in text
    assert "othing was shown" not in text


@pytest.mark.parametrize(
    ("options", "task", "words"),
    [
        ({"policy": "fixed:noop"}, TASK, "the policy chose to recall nothing"),
        ({"policy": "fixed:lessons"}, TASK, "the policy chose lessons alone, and none applied"),
        ({}, "translate this sonnet into Welsh", "the request was not like this scope's tasks"),
        ({"token_budget": 5}, TASK, "what applied did not fit the token budget"),
    ],
)
async def test_an_empty_recall_says_why(path, options, task, words):
    async with MemCon.open(path, **options) as memcon:
        await refunds(memcon)
        recall, _ = await play(memcon, task, id="asked")
    assert not recall.text
    assert f"Nothing was shown: {words}." in await explained(path)


async def test_runs_that_disagree_are_not_sure_enough(path):
    async with MemCon.open(path, policy="fixed:plan_only") as memcon:
        await refunds(memcon, [f"{tool}({{}})" for tool in ("pay", "deny", "defer")] * 3)
        await play(memcon, TASK, id="asked")
    assert "similar runs gave nothing sure enough" in await explained(path)


async def test_an_empty_scope_and_the_holdout(path):
    async with MemCon.open(path) as memcon:
        await play(memcon, TASK, id="asked")
    async with MemCon.open(path, holdout=0.99, seed=0) as memcon:
        await play(memcon, TASK, id="held")
    assert "the scope had no memories yet" in await explained(path)
    assert "held out at random" in await explained(path, "held")


async def test_what_was_shown_keeps_its_reason_when_a_later_recall_adds_nothing(path):
    async with MemCon.open(path, policy="fixed:lessons") as memcon:
        await memcon.remember("Write in British English.", agent="clerk")
        async with memcon.episode(TASK, id="asked") as episode:
            first = await episode.recall(agent="clerk")
            assert not (await episode.recall(agent="clerk", shown=first.text)).text
    text = await explained(path)
    assert "It is for this role. At times nothing was shown: the agent had already" in text
