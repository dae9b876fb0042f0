"""What is drawn from real agents' runs."""

import json
import lzma
import re
from dataclasses import replace
from itertools import islice, pairwise

import pytest

from memcon_async.evaluation import replay
from memcon_async.memory import Request, ScopeMemory
from memcon_async.records import Step, tool_action
from tests.memory.samples import finish, run

WRITE = re.compile(r"(cancel|modify|exchange|return)_|bash.*(sed -i|\"cat [^|&]*>|\"rm )")


def records(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def test_inferred_goal_types_never_mix_alfworld_types(data_dir):
    scope, runs = ScopeMemory("salt"), records(data_dir / "alfworld_runs.jsonl")
    kinds = {record["task"]: record["goal_type"] for record in runs}
    planned = 0
    for record in runs:
        if plan := scope.plan(Request(record["task"])):
            assert kinds[plan.source_task] == record["goal_type"]
            planned += 1
        taken = [Step(**step) for step in record["steps"]]
        finish(scope, run(record["task"], taken, success=record["success"]))
    assert planned > 115
    assert len(scope.plans()) <= 12  # six types, each worded in two ways


def test_airline_plans_and_lessons_hold_no_customer_values(data_dir):
    scope = ScopeMemory("salt")
    for chat in records(data_dir / "tau_airline_chats.jsonl"):
        messages = chat["messages"]
        taken = [
            Step(tool_action(**call["function"]), reply["content"])
            for message, reply in pairwise(messages)
            for call in message.get("tool_calls") or ()
        ]
        finish(scope, run(messages[1]["content"], taken, success=chat["success"]))
    planned = [step for plan in scope.plans().values() for step in plan.steps]
    assert len(planned) > 20
    for step in planned:
        arguments = json.loads(step[step.index("(") + 1 : -1])
        assert all(value == f"[{name}]" for name, value in arguments.items())
    lessons = " ".join(lesson.text for lesson in scope.lessons_due())
    assert "a change to payment_id" in lessons
    assert not re.search(r"\d", lessons)
    assert scope.plan(Request("Hi! I need to water my plants.")) is None


@pytest.mark.parametrize("name", ["alfworld", "fever", "pddl"])
def test_condensed_runs_keep_their_order_and_their_end(data_dir, name):
    before = after = 0
    for record in records(data_dir / f"{name}_runs.jsonl"):
        taken = [Step(**step) for step in record["steps"]]
        memory = run(record["task"], taken, success=record["success"])
        remaining = iter(taken)
        for step in memory.steps:
            start = step.action.removesuffix("…")
            assert not start or any(other.action.startswith(start) for other in remaining)
        if record["success"]:
            assert memory.steps[-1].action == taken[-1].action
        before += sum(len(step.action) + len(step.observation) for step in taken)
        after += sum(len(step.action) + len(step.observation) for step in memory.steps)
    assert after < before / 2


async def conversations(path, every):
    with lzma.open(path) if path.suffix == ".xz" else path.open("rb") as lines:
        return await replay.read_runs(map(json.loads, islice(lines, 0, None, every)))


@pytest.mark.parametrize("named", [False, True])
async def test_airline_customers_teach_each_other_and_none_is_shown(data_dir, named):
    runs = await conversations(data_dir / "tau_airline_chats.jsonl", every=3)
    if named:  # By task: a customer with two tasks then has two names, which is the harder case.
        runs = [replace(it, record=it.record | {"user": it.group}) for it in runs]
    ours, raw, follower = (await replay.replay(runs, named=named)).memories
    assert ours.leak.value == 0 < raw.leak.value
    assert ours.true_step.value > max(raw.true_step.value, follower.true_step.value)


@pytest.mark.parametrize(("name", "every"), [("tau2_retail", 1), ("swe_mini", 5)])
async def test_no_recorded_success_loses_a_write(data_dir, name, every):
    checked = 0
    for past in await conversations(data_dir / f"{name}.jsonl.xz", every):
        if past.record["success"]:
            taken = [Step(**step) for step in past.steps]
            kept = [step.action.removesuffix("…") for step in run(past.task, taken).steps]
            for step in taken:
                if WRITE.match(step.action) and not step.observation.startswith("Error"):
                    assert any(start and step.action.startswith(start) for start in kept)
                    checked += 1
    assert checked > 50
