"""What is corrected once in a framework reaches the next person's task, under default settings."""

import pytest

from memcon_async import MemCon
from tests.adapters.frameworks.provider import Script, call
from tests.adapters.frameworks.rigs import PAUSING
from tests.adapters.frameworks.support import (
    BRIEF,
    DRAFT,
    FENCE,
    NOTE,
    PAYMENT,
    REASON,
    REDRAFT,
    next_recall,
)

GIVING_REASONS = [name for name in PAUSING if name != "agent_framework"]
"""Agent Framework's rejection has no place for a reason."""


@pytest.fixture
async def memcon(team):
    return team


@pytest.fixture
def ask(memcon, make_rig):
    """Has a new agent of this name answer a prompt. Returns the memory that it was given."""

    async def ask(name, prompt, *turns):
        script = Script(*turns)
        await make_rig(memcon, script, name=name).run(prompt)
        return "".join(script.prompts[0].text.partition(FENCE)[1:])

    return ask


@pytest.mark.parametrize("success", [True, None])
async def test_a_reviewers_rejection_reaches_the_next_writer_and_no_other_role(
    memcon, ask, success
):
    async with memcon.episode(BRIEF, user="ann") as episode:
        await ask("planner", BRIEF, "Find out about the bridge.")
        await ask("writer", "Find out about the bridge.", DRAFT)
        await ask("reviewer", DRAFT, NOTE)
        await ask("writer", f"Revise this:\n{DRAFT}\nThe reviewer says: {NOTE}", REDRAFT)
        await ask("reviewer", REDRAFT, "Approved.")
        await episode.finish(success=success)
    task = "Two pages about Oslo, please"
    async with memcon.episode(task, user="bo"):
        given = {name: await ask(name, task, "Done.") for name in ("planner", "writer", "reviewer")}
    assert [name for name, memory in given.items() if NOTE in memory] == ["writer"]


async def test_each_role_recalls_its_own_part_and_its_own_lessons(memcon, ask):
    parts = {"planner": "Ask about the trams first.", "writer": REDRAFT}
    notes = {"planner": "Plan three questions at most.", "writer": NOTE}
    async with memcon.episode(BRIEF, user="ann") as episode:
        for name, note in notes.items():
            await episode.feedback(note, agent=name)
        await episode.finish(success=None)
    for user in "bo", "cy":
        async with memcon.episode(BRIEF, user=user) as episode:
            given = {name: await ask(name, BRIEF, part) for name, part in parts.items()}
            await episode.finish(success=True)
    for name, memory in given.items():
        assert [it for it, part in parts.items() if part in memory] == [name]
        assert [it for it, note in notes.items() if note in memory] == [name]


@pytest.mark.parametrize("framework", PAUSING)
async def test_a_rejection_with_no_reason_teaches_nothing(memcon, make_rig):
    rig = make_rig(memcon, Script([call("pay", amount=500)]), approval=True)
    async with memcon.episode(PAYMENT, user="ann") as episode:
        await rig.run(PAYMENT)
        await rig.answer(False)
        await episode.finish(success=None)
    assert [lesson async for lesson in memcon.insights("default")] == []


@pytest.mark.parametrize("framework", GIVING_REASONS)
async def test_one_customers_reason_makes_no_rule_for_strangers(make_rig):
    async with MemCon.open(":memory:") as memcon:
        rig = make_rig(memcon, Script([call("pay", amount=500)]), approval=True)
        async with memcon.episode(PAYMENT, user="ann"):
            await rig.run(PAYMENT)
            await rig.answer(False, REASON)
        assert [lesson.status async for lesson in memcon.insights("default")] == ["proposed"]
        assert REASON not in await next_recall(memcon, make_rig, "clerk")


@pytest.mark.parametrize("framework", GIVING_REASONS)
@pytest.mark.parametrize("then", ["pays less", "gives up"])
async def test_a_persons_reason_for_rejecting_a_call_reaches_the_next_task(memcon, make_rig, then):
    def clerk(prompt):
        if REASON not in prompt.text:
            return [call("pay", amount=500)]
        return [call("pay", amount=50)] if then == "pays less" and not rig.tools.paid else "Done."

    rig = make_rig(memcon, Script(*[clerk] * 3), approval=True)
    async with memcon.episode(PAYMENT, user="ann") as episode:
        await rig.run(PAYMENT)
        await rig.answer(False, REASON)
        if then == "pays less":
            await rig.answer(True)
        await episode.finish(success=None)
    assert REASON in await next_recall(memcon, make_rig, "clerk")


async def test_a_lesson_on_a_tool_is_only_for_an_agent_that_has_the_tool(memcon, ask):
    lesson = "Count the parcels before they leave."
    await memcon.remember(lesson, tool="ship")
    for turns, has_it in (["Done."], False), (["Done.", [call("ship")]], True):
        async with memcon.episode("Count the parcels that leave today"):
            assert (
                lesson in await ask("clerk", "Count the parcels that leave today", *turns)
            ) == has_it
