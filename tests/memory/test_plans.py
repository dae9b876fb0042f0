"""Plans for actions in plain words, as in a game, and the paper's decomposition."""

import pytest

from memcon_async import MemCon, Step
from tests.memory.samples import chore, deliver, fetch, steps

CLEAN = "put a clean mug in the cabinet"
SIMPLE = "put a mug in the cabinet"


@pytest.fixture
async def memcon():
    async with MemCon.open(":memory:", policy="fixed:plan_only", seed=0) as memcon:
        yield memcon


async def play(memcon, task, taken, *, success=True, goal_type=None):
    async with memcon.episode(task, goal_type=goal_type) as episode:
        for step in taken:
            await episode.observe(step.action, step.observation)
        await episode.finish(success=success)
    return episode.id


async def recalled(memcon, task, goal_type=None):
    async with memcon.episode(task, goal_type=goal_type) as episode:
        recall = await episode.recall()
        await episode.abandon()
    return recall


async def verbs(memcon, task):
    plan = (await recalled(memcon, task)).plan
    return plan and [step.split()[0] for step in plan.steps if not step.startswith("go")]


async def test_one_success_gives_its_actions_with_placeholders(memcon):
    await play(memcon, SIMPLE, fetch("vase", "bed"), success=False, goal_type="put")
    assert (await recalled(memcon, SIMPLE, "put")).plan is None
    id = await play(memcon, SIMPLE, chore(), goal_type="put")
    plan = (await recalled(memcon, "anything", "put")).plan
    assert plan.steps == (
        "go to [table]",
        "take [mug] from [table]",
        "go to [cabinet]",
        "put [mug] in [cabinet]",
    )
    assert (plan.id, plan.source_task, plan.wins) == (f"plan:{id}", SIMPLE, 1)
    assert {name: it.steps for name, it in (await memcon.plans()).items()} == {"put": plan.steps}
    assert (await recalled(memcon, SIMPLE, "other")).plan is None


@pytest.mark.parametrize(
    ("taken", "planned"),
    [
        ("forward, forward, turn left, forward", "forward, forward, turn left, forward"),
        ("press 4, press 7, press 1, open safe", "press [number], " * 3 + "open safe"),
        ("read(id=1), read(id=2), send()", "read(id=[id]), send({})"),
    ],
)
@pytest.mark.parametrize("reply", ["ok", "Now at mark {}."])
async def test_steps_that_are_meant_to_repeat_stay(memcon, taken, planned, reply):
    done = [Step(action, reply.format(n)) for n, action in enumerate(taken.split(", "))]
    for _ in range(4):
        await play(memcon, "get there", done)
    assert ", ".join((await recalled(memcon, "get there")).plan.steps) == planned


async def test_the_plan_is_the_most_common_way_however_long_or_late_the_other(memcon):
    for way in ["boil steep"] * 7 + ["fill microwave dunk stir sip"] * 3:
        await play(memcon, "make tea", [Step(action, "ok") for action in way.split()])
        assert await verbs(memcon, "make tea") == ["boil", "steep"]


async def test_finding_the_error_that_was_looked_for_is_no_failure(memcon):
    await play(memcon, "mend it", steps(("grep error log", "error: disk full"), ("rm big", "ok")))
    assert await verbs(memcon, "mend it") == ["grep", "rm"]


async def test_a_lucky_short_win_does_not_become_the_plan(memcon):
    for taken in chore(verb="clean"), chore(verb="clean"), chore():
        await play(memcon, CLEAN, taken)
    assert await verbs(memcon, CLEAN) == ["take", "clean", "put"]


async def test_a_plan_that_keeps_failing_is_withdrawn_and_returns_with_wins(memcon):
    for success, times, planned in (True, 1, True), (False, 5, False), (True, 3, True):
        for _ in range(times):
            await play(memcon, SIMPLE, chore(), success=success)
        assert bool(await verbs(memcon, SIMPLE)) == planned


async def test_failures_that_never_got_as_far_do_not_withdraw_a_plan(memcon):
    await play(memcon, SIMPLE, chore())
    for _ in range(8):
        await play(memcon, SIMPLE, fetch("vase", "bed"), success=False)
    assert await verbs(memcon, SIMPLE) == ["take", "put"]


async def test_plans_follow_archiving(memcon):
    id = await play(memcon, SIMPLE, chore())
    await memcon.retire(id)
    assert (await verbs(memcon, SIMPLE), await memcon.plans()) == (None, {})
    await memcon.restore(id)
    assert await verbs(memcon, SIMPLE) == ["take", "put"]


async def test_a_retired_plan_stays_away_until_restored_and_another_may_follow(memcon):
    for _ in range(3):
        await play(memcon, CLEAN, chore(verb="clean"))
    plan = (await recalled(memcon, CLEAN)).plan
    await memcon.retire(plan.id)
    await play(memcon, CLEAN, chore(verb="clean"))
    assert await verbs(memcon, CLEAN) is None
    await play(memcon, CLEAN, chore(verb="wipe"))
    assert "wipe" in await verbs(memcon, CLEAN)
    await memcon.restore(plan.id)
    assert "clean" in await verbs(memcon, CLEAN)


@pytest.mark.parametrize(
    ("task", "related"),
    [
        ("put a clean plate in the drawer", True),
        ("Please put a clean mug on a shelf.", True),
        ("clean some mug and put it in cabinet", True),
        ("put a hot mug in the cabinet", False),
        ("put a mug in the cabinet", False),
        ("do not put a clean mug in the cabinet", False),
        ("put the meeting on my calendar", False),
        ("book a flight to Paris", False),
    ],
)
async def test_only_tasks_of_the_same_kind_get_the_plan(memcon, task, related):
    await play(memcon, CLEAN, chore(verb="clean"))
    assert bool(await verbs(memcon, task)) == related


async def test_tasks_a_word_apart_that_were_done_alike_share_a_plan(memcon):
    for part in "login", "signup":
        await play(
            memcon, f"fix the {part} bug", steps(("edit code", "Saved."), ("run tests", "Green."))
        )
    assert (await recalled(memcon, "fix the search bug")).plan.wins == 2
    assert len(await memcon.plans()) == 1


async def test_plans_in_an_unspaced_script(memcon):
    await play(memcon, "清洗杯子", steps(("拿起 杯子", "好"), ("清洗 杯子", "干净了")))
    assert await verbs(memcon, "清洗盘子")
    assert await verbs(memcon, "预订机票") is None


async def test_decomposition_gives_the_plan_for_one_object(memcon):
    recall = await recalled(memcon, "put two phones on the desk")
    assert "one object" in recall.hint
    assert recall.plan is None
    await play(memcon, CLEAN, chore(verb="clean"), goal_type="clean")
    await play(memcon, SIMPLE, fetch("mug", "bed") + deliver("mug", "cabinet"), goal_type="one")
    for task in "put two phones on the desk", "find three pens and put them in a box":
        assert (await recalled(memcon, task, "many")).plan.source_task == SIMPLE


@pytest.mark.parametrize(
    "task", [SIMPLE, "book a table for two", "wait 5 minutes", "add 2 and 3", "put mug 2 in sink"]
)
async def test_other_numbers_are_not_counts(memcon, task):
    assert (await recalled(memcon, task)).hint is None
