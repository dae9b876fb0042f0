"""What is drawn from real agents' runs."""

import json
import lzma
import re
from dataclasses import replace
from itertools import islice

import pytest

from memcon_async.evaluation import replay
from memcon_async.records import Step
from tests.memory.samples import run
from tests.memory.scripts import ask, lessons, opened

WRITE = re.compile(r"(cancel|modify|exchange|return)_|bash.*(sed -i|\"cat [^|&]*>|\"rm )")


def records(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


async def test_plans_never_mix_alfworld_types(data_dir):
    runs = records(data_dir / "alfworld_runs.jsonl")
    kinds = {record["task"]: record.pop("goal_type") for record in runs}
    planned = []
    async with opened(policy="fixed:plan_only", user="player", decompose=False) as memcon:
        for record in runs:
            if plan := (await ask(memcon, record["task"], user="player")).plan:
                planned.append(kinds[plan.source_task] == kinds[record["task"]])
            await memcon.import_episodes([record])
    assert sum(planned) > 90
    assert sum(planned) > 0.95 * len(planned)


async def test_airline_plans_and_lessons_hold_no_customer_values(data_dir):
    async with opened() as memcon:
        await memcon.import_episodes(records(data_dir / "tau_airline_chats.jsonl"))
        planned = [step for plan in (await memcon.plans()).values() for step in plan.steps]
        shared = " ".join(lesson.shared_text or "" for lesson in await lessons(memcon))
        assert (await ask(memcon, "Hi! I need to water my plants.")).text == ""
    assert len(planned) > 20
    assert "a change to payment_id" in shared
    assert not re.search(r"\d", " ".join([*planned, shared]))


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
