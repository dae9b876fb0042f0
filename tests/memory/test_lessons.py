"""How lessons are given, delivered, kept up and removed."""

import re
import subprocess
import sys
import time
from itertools import product

import pytest

from memcon_async import NotFoundError, UsageError
from memcon_async.learning import ThompsonPolicy
from tests.memory.scripts import (
    agent,
    ask,
    bash,
    call,
    everything,
    feedback,
    lessons,
    opened,
    play,
    sql,
    taught,
    user,
)

METRIC = "Use metric units."
BRIEF = "Write a brief on Lisbon", agent("Lisbon lies 9 miles from the sea.", "writer")
NEXT_BRIEF = "Two pages about Oslo, please"


@pytest.fixture
async def memcon():
    async with opened(colleagues=True) as memcon:
        yield memcon


async def for_writer(memcon, **options):
    return taught(await ask(memcon, NEXT_BRIEF, agent="writer", **options))


async def crowd(memcon):
    """So many other notes that a lesson is not shown merely because there are few."""
    for thing in "badges parking invoices printers visitors lockers keys plants".split():
        await memcon.remember(f"Questions on {thing} go to the {thing} desk.")


# Feedback.


@pytest.mark.parametrize("success", [None, True, False])
async def test_feedback_once_is_enough_with_the_default_policy(success):
    async with opened(policy="thompson", colleagues=True) as memcon:
        await play(memcon, *BRIEF, feedback(METRIC, "writer"), success=success)
        for _ in range(10):
            assert METRIC in await for_writer(memcon)


@pytest.mark.parametrize("action", ["noop", "plan_only", "minimal"])
async def test_the_default_policy_withholds_no_correction_whatever_it_draws(action):
    only = [it for it in ThompsonPolicy().actions if it.name == action]
    notes = [f"Avoid {it}." for it in "puns slang jargon emoji lists tables quotes rhymes".split()]
    async with opened(policy=ThompsonPolicy(actions=only), colleagues=True) as memcon:
        await play(memcon, *BRIEF, *[feedback(note, "writer") for note in notes], success=True)
        recall = await ask(memcon, NEXT_BRIEF, agent="writer")
        assert (recall.action, {it.text for it in recall.insights}) == (action, set(notes))


async def test_a_fixed_noop_recalls_no_correction():
    async with opened(policy="fixed:noop", colleagues=True) as memcon:
        await play(memcon, *BRIEF, feedback(METRIC, "writer"), success=True)
        assert not (await ask(memcon, NEXT_BRIEF, agent="writer")).text


async def test_feedback_can_come_after_the_episode(memcon):
    id = await play(memcon, *BRIEF, success=None)
    await memcon.feedback(id, METRIC, agent="writer")
    assert METRIC in await for_writer(memcon)
    [lesson] = await lessons(memcon)
    assert (lesson.text, lesson.status, lesson.sources) == (METRIC, "active", (id,))


async def test_feedback_can_come_from_another_process(path):
    program = (
        "import sys, memcon_async\n"
        "with memcon_async.MemCon.open_sync(sys.argv[1]) as memcon:\n"
        "    memcon.feedback(*sys.argv[2:], agent='writer')"
    )
    async with opened(path) as memcon:
        id = await play(memcon, *BRIEF, success=None)
        subprocess.run([sys.executable, "-c", program, path, id, METRIC], check=True, timeout=60)
        assert METRIC in await for_writer(memcon)
    async with opened(path) as memcon:
        assert METRIC in await for_writer(memcon)


async def test_bad_feedback_is_refused(memcon):
    with pytest.raises(NotFoundError):
        await memcon.feedback("no-such-episode", METRIC)
    with pytest.raises(UsageError):
        await memcon.feedback(await play(memcon, *BRIEF), "  ")
    assert await lessons(memcon) == []


# Delivery.


@pytest.mark.parametrize("note", ["Always use metric units.", "Nunca uses la voz pasiva."])
async def test_a_note_that_every_task_needs_reaches_every_task(memcon, note):
    await memcon.remember(note)
    forms = "Write a brief on {}", "Two pages about {}, please", "Draft a travel guide to {}"
    cities = "Oslo Lima Accra Hanoi Perth Quito Riga Tunis Osaka Porto".split()
    for city, form in product(cities, forms):
        assert note in taught(await ask(memcon, form.format(city)))
        await play(memcon, form.format(city), agent(f"{city} is worth a visit."))
    assert (await ask(memcon, "Hi, how are you?")).text == ""


@pytest.mark.parametrize("remembered", [True, False])
async def test_a_lesson_for_a_role_reaches_only_that_role(memcon, remembered):
    await crowd(memcon)
    await play(memcon, *BRIEF, *[feedback(METRIC, "writer")] * (not remembered))
    if remembered:
        await memcon.remember(METRIC, agent="writer")
    assert METRIC in await for_writer(memcon)
    assert METRIC not in (await ask(memcon, NEXT_BRIEF, agent="researcher")).text
    assert METRIC not in await for_writer(memcon, scope="other")


@pytest.mark.parametrize("remembered", [True, False])
async def test_a_lesson_on_a_tool_comes_before_the_tool_is_called(memcon, remembered):
    note = "Copy in the accountant."
    await crowd(memcon)
    for number in range(1001, 1005):
        await play(memcon, f"Look up the stock of item {number}", call("get_stock", {"id": number}))
        id = await play(memcon, f"Chase payment {number}", call("send_mail", {"id": number}))
    await (memcon.remember(note, tool="send_mail") if remembered else memcon.feedback(id, note))
    assert note in taught(await ask(memcon, "Chase payment 7777"))
    assert note not in (await ask(memcon, "Look up the stock of item 7777")).text


@pytest.mark.parametrize(
    ("note", "look", "subject", "other"),
    [
        (
            "Amounts in orders_v2 are cents.",
            lambda table: call("describe", {"table": table}, "id, total"),
            "orders_v2",
            "staff",
        ),
        (
            "Rows of shipments_eu lag by a day.",
            lambda table: sql(f"SELECT * FROM {table} LIMIT 1"),
            "shipments_eu",
            "staff",
        ),
        (
            "schema.gen.ts is generated, so edit its template.",
            lambda file: bash(f"cat src/{file}"),
            "schema.gen.ts",
            "cart.py",
        ),
    ],
    ids=["described", "queried", "file"],
)
async def test_a_note_on_a_table_or_file_comes_when_it_is_touched(
    memcon, note, look, subject, other
):
    await crowd(memcon)
    await memcon.remember(note)
    task = "Find out why last week looks wrong"
    assert note in taught(await ask(memcon, task, look(subject)))
    assert note not in (await ask(memcon, task, look(other))).text


@pytest.mark.parametrize(
    ("command", "refusal", "remedy"),
    [
        ("pytest", "Exit code: 1\nconnection refused on port 5432", "docker compose up -d db"),
        ("npm test", "Error: cannot find module './client'", "npm run codegen"),
    ],
)
async def test_a_remedy_that_every_task_needed_comes_before_the_mistake(command, refusal, remedy):
    tasks = [
        "Add a coupon field",
        "Speed up the search page",
        "Rename the billing module",
        "Fix the rounding of taxes",
        "Drop the old export",
        "Log slow requests",
        "Translate the footer",
    ]
    async with opened(user="me") as memcon:
        for task in tasks:
            moves = bash(command, refusal), bash(remedy), bash(command, "12 passed")
            await play(memcon, task, bash(f"grep -r {task.split()[-1]} src"), *moves, user="me")
        assert remedy in taught(await ask(memcon, "Fix the crash on an empty cart", user="me"))


async def test_a_lesson_is_given_once_in_a_conversation(memcon):
    await play(memcon, *BRIEF, feedback(METRIC, "writer"))
    first = await ask(memcon, NEXT_BRIEF, agent="writer")
    assert first.text.count(METRIC) == 1
    later = await ask(memcon, NEXT_BRIEF, user("And its port."), agent="writer", shown=first.text)
    assert METRIC not in later.text


async def test_lessons_lead_the_recall_and_are_cut_last(memcon):
    note = "Check the seller's stock first."
    for number in range(1001, 1007):
        await play(memcon, f"Refund order {number}", call("refund", {"id": number}))
    await memcon.remember(note, tool="refund")
    whole = await ask(memcon, "Refund order 7777")
    assert whole.text.index(note) < whole.text.index(whole.next_step)
    budgets = range(whole.tokens, 0, -5)
    shorter = [await ask(memcon, "Refund order 7777", token_budget=size) for size in budgets]
    assert all(it.insights for it in shorter if it.next_step or it.plan or it.experiences)
    assert any(note in it.text and not it.next_step for it in shorter)


# Upkeep.


async def test_repeats_merge_with_a_count(memcon):
    wordings = METRIC, METRIC, "use metric units"
    ids = [await play(memcon, *BRIEF, feedback(text, "writer")) for text in wordings]
    [lesson] = await lessons(memcon, status="active")
    assert (lesson.given, set(lesson.sources)) == (3, set(ids))
    assert (await for_writer(memcon)).lower().count("metric") == 1


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (METRIC, "Use imperial units."),
        ("Keep each brief under 500 words.", "Keep each brief under 200 words."),
    ],
)
async def test_the_newest_word_is_not_crowded_out_and_says_so(memcon, old, new):
    for text in [old] * 6 + [new]:
        await play(memcon, *BRIEF, feedback(text, "writer"))
    text = (await ask(memcon, NEXT_BRIEF, agent="writer")).text
    [line] = [line for line in text.splitlines() if new in line]
    assert old not in text or re.search(r"(?i)newe|late", line)


def recalling(episode):
    return episode.recall(agent="writer")


async def test_a_lesson_records_how_often_it_was_shown_and_said_again(memcon):
    task, draft = BRIEF
    await play(memcon, task, draft, feedback(METRIC, "writer"))
    await play(memcon, task, recalling, draft)
    await play(memcon, task, recalling, recalling, draft)
    await play(memcon, task, recalling, draft, feedback(METRIC, "writer"))
    [lesson] = await lessons(memcon, status="active")
    assert (lesson.given, lesson.shown, lesson.repeated) == (2, 3, 1)


async def override(memcon, number):
    order = {"order": f"A{number}"}
    return await play(
        memcon,
        f"Refund order A{number}",
        call("refund", order, "Error: needs approval"),
        call("override_approval", order),
        call("refund", order),
        user=f"customer-{number}",
    )


async def mined(memcon):
    """Eight runs that get past a refusal, and the lesson that they teach."""
    runs = [await override(memcon, number) for number in range(1001, 1009)]
    [lesson] = await lessons(memcon, status="active")
    assert "override_approval" in lesson.text
    return runs, lesson


@pytest.mark.parametrize("heeded", [True, False])
async def test_a_lesson_that_keeps_going_with_its_mistake_and_failure_is_archived(memcon, heeded):
    _, lesson = await mined(memcon)
    for number in range(2001, 2021):
        order = {"order": f"A{number}"}
        refund = call("refund", order, "ok" if heeded else "Error: needs approval")
        moves = recalling, call("override_approval", order), refund
        await play(memcon, f"Refund order A{number}", *moves, success=heeded)
    await memcon.maintain("forget")
    [status] = [it.status for it in await lessons(memcon) if it.id == lesson.id]
    assert status == ("active" if heeded else "archived")


# What the operator removed stays removed.


async def prune_half(memcon, runs):
    await memcon.prune(older_than_s=time.time() - (await memcon.lookup(runs[4])).started_at)


REMOVALS = {
    "delete": lambda memcon, id: memcon.delete(id),
    "retire": lambda memcon, id: memcon.retire(id),
    "replace": lambda memcon, id: memcon.remember("Ask a manager to approve.", replaces=id),
}
UPHEAVALS = {
    "erase": lambda memcon, runs: memcon.erase("default", user="customer-1001"),
    "delete": lambda memcon, runs: memcon.delete(runs[-1]),
    "prune half": prune_half,
    "prune all": lambda memcon, runs: memcon.prune(older_than_s=1e-6),
}


@pytest.mark.parametrize("upheaval", UPHEAVALS)
@pytest.mark.parametrize("removal", REMOVALS)
async def test_a_removed_lesson_is_not_mined_again(path, removal, upheaval):
    async with opened(path) as memcon:
        runs, lesson = await mined(memcon)
        await REMOVALS[removal](memcon, lesson.id)
        await UPHEAVALS[upheaval](memcon, runs)
    async with opened(path) as memcon:
        for number in range(2001, 2005):
            await override(memcon, number)
        live = [it.text for it in await lessons(memcon) if it.status != "archived"]
        assert "override_approval" not in str(live)
        assert "override_approval" not in taught(await ask(memcon, "Refund order A7777"))


@pytest.mark.parametrize("upheaval", ["erase", "delete", "prune half"])
async def test_a_retired_plan_does_not_return(memcon, upheaval):
    runs, _ = await mined(memcon)
    [plan] = (await memcon.plans()).values()
    await memcon.retire(plan.id)
    await UPHEAVALS[upheaval](memcon, runs)
    assert await memcon.plans() == {}
    assert (await ask(memcon, "Refund order A7777")).plan is None


async def test_a_retired_lesson_can_be_restored(memcon):
    await play(memcon, *BRIEF, feedback(METRIC, "writer"))
    [lesson] = await lessons(memcon)
    await memcon.retire(lesson.id)
    assert [it.id for it in await lessons(memcon, status="archived")] == [lesson.id]
    assert METRIC not in await for_writer(memcon)
    await memcon.restore(lesson.id)
    assert METRIC in await for_writer(memcon)


async def test_a_lesson_goes_with_its_last_source(memcon):
    for name in "ann", "bo":
        await play(memcon, *BRIEF, feedback(METRIC, "writer"), user=name)
    await memcon.erase("default", user="ann")
    assert METRIC in await for_writer(memcon)
    await memcon.erase("default", user="bo")
    assert await lessons(memcon) == []
    assert [record async for record in memcon.export()] == []


async def test_prune_spares_approved_lessons_and_erase_does_not(memcon):
    for text in METRIC, "Name your sources.":
        await play(memcon, *BRIEF, feedback(text, "writer"), user="ann")
    [approved] = [it for it in await lessons(memcon) if it.text == METRIC]
    await memcon.approve(approved.id)
    await memcon.prune(older_than_s=1e-6)
    assert [it.text for it in await lessons(memcon)] == [METRIC]
    assert METRIC in await for_writer(memcon)
    await memcon.erase("default", user="ann")
    assert await lessons(memcon) == []


# Review.


async def test_under_review_only_notes_take_effect_at_once():
    async with opened(colleagues=True, review=True) as memcon:
        note = await memcon.remember("Name your sources.", agent="writer")
        await play(memcon, *BRIEF, feedback(METRIC, "writer"), user="ann")
        for number in range(1001, 1005):
            await override(memcon, number)
        assert [it.id for it in await lessons(memcon, status="active")] == [note.id]
        waiting = await lessons(memcon, status="proposed")
        assert len({it.origin for it in waiting}) == len(waiting) == 2
        for reader in "ann", "bo":
            assert await for_writer(memcon, user=reader) == note.text
        assert "override_approval" not in taught(await ask(memcon, "Refund order A7777"))

        for lesson in waiting:
            await memcon.approve(lesson.id)
        assert await lessons(memcon, status="proposed") == []
        assert METRIC in await for_writer(memcon)
        assert "override_approval" in taught(await ask(memcon, "Refund order A7777"))


async def test_an_unknown_id_or_status_is_refused(memcon):
    with pytest.raises(NotFoundError):
        await memcon.approve("no-such-lesson")
    with pytest.raises(UsageError, match="status"):
        await lessons(memcon, status="pending")


# The reflector.


class Model:
    def __init__(self, lesson):
        self.lesson, self.prompts = lesson, []

    async def __call__(self, prompt):
        self.prompts.append(prompt)
        return f"- {self.lesson}"


@pytest.mark.parametrize(
    ("moves", "success"),
    [([], False), ([user("No, use kilometres."), agent("It lies 14 kilometres inland.")], True)],
    ids=["failed", "corrected"],
)
async def test_the_reflector_is_asked_about_a_run_with_no_step(moves, success):
    model = Model(METRIC)
    async with opened(reflector=model) as memcon:
        await play(memcon, BRIEF[0], agent("It lies 9 miles inland."), *moves, success=success)
        assert METRIC in [it.text for it in await lessons(memcon) if it.origin == "reflector"]
    [prompt] = model.prompts
    assert "9 miles" in prompt


@pytest.mark.parametrize(
    ("wrong", "objection", "right"),
    [
        ("orders", "Wrong: orders is legacy. Use orders_v2.", "orders_v2"),
        ("ventas", "No, ventas está obsoleta. Usa ventas_netas.", "ventas_netas"),
    ],
)
async def test_the_reflector_sees_a_correction_and_is_held_to_the_rule_of_trust(
    wrong, objection, right
):
    task, model = "What was the revenue in March?", Model(f"For revenue, trust only {right}.")
    before, after = (f"SELECT sum(amount) FROM {table}" for table in (wrong, right))
    async with opened(reflector=model) as memcon:
        await play(memcon, task, sql(before), user(objection), sql(after), user="ann")
        [lesson] = [it for it in await lessons(memcon) if it.origin == "reflector"]
        assert lesson.status == "proposed"
        assert right in taught(await ask(memcon, task, user="ann"))
        assert "trust only" not in everything(await ask(memcon, task, user="bo"))
    [prompt] = model.prompts
    assert objection in prompt
    assert after in prompt


async def test_reflect_puts_each_stored_run_to_the_reflector_once(path):
    async with opened(path) as memcon:
        await play(memcon, *BRIEF, success=False)
    model = Model(METRIC)
    for _ in range(2):
        async with opened(path, reflector=model) as memcon:
            await memcon.reflect("default")
            assert [it.text for it in await lessons(memcon)] == [METRIC]
    assert len(model.prompts) == 1


async def test_a_draft_from_before_a_correction_is_no_example_though_others_made_calls(memcon):
    async with memcon.episode(BRIEF[0], user="ann") as episode:
        await episode.observe('look_up({"place": "Lisbon"})', "9 miles", agent="researcher")
        await episode.add_message("It lies 9 miles inland.", role="assistant", agent="writer")
        await episode.finish(success=True)
    assert "9 miles inland" in (await ask(memcon, BRIEF[0], agent="writer")).text
    await play(memcon, NEXT_BRIEF, agent("Oslo is cold.", "writer"), feedback(METRIC, "writer"))
    assert "9 miles inland" not in (await ask(memcon, BRIEF[0], agent="writer")).text


async def test_notes_on_single_cases_reach_their_own_and_push_out_no_general_rule(memcon):
    async def review(place, note, old, new):
        draft = f"The walk from the station to the old town of {place} is 2 miles."
        moves = agent(draft, "writer"), agent(note, "reviewer")
        redraft = agent(draft.replace(old, new), "writer")
        await play(memcon, f"Write a brief on {place}", *moves, redraft, user="ann")

    await review("Lisbon", METRIC, "2 miles", "3 km")
    places = [f"Port{first}{second}" for first in "aeiou" for second in "lmnr"]
    for place in places:
        await review(place, f"{place} has no trains, so say bus stop.", "station", "bus stop")
    recall = await ask(memcon, f"Two pages about {places[0]}", agent="writer", user="bo")
    assert METRIC in recall.text
    assert f"{places[0]} has no trains" in recall.text
