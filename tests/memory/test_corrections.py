"""Corrections that nobody marks: someone objects, and the work is redone with what they said."""

import pytest

from tests.memory.scripts import (
    advised,
    agent,
    ask,
    bash,
    call,
    lessons,
    opened,
    play,
    sql,
    taught,
    user,
)

REVENUE = "What was the revenue in March?"
LEGACY, CURRENT = (sql(f"SELECT sum(amount) FROM {table}") for table in ("orders", "orders_v2"))


@pytest.fixture
async def memcon():
    async with opened(colleagues=True) as memcon:
        yield memcon


@pytest.mark.parametrize(
    "objection",
    [
        "Wrong: orders is legacy. Use orders_v2.",
        "We moved to orders_v2 last spring.",
        "Falsch, orders ist veraltet. Nimm orders_v2.",
        "Esa tabla ya no vale, usa orders_v2.",
        "Эта таблица устарела, бери orders_v2.",
        "不对，那张表已经停用了，请用orders_v2。",
    ],
    ids=["en", "en without a no", "de", "es", "ru", "zh"],
)
async def test_a_user_corrects_a_query_in_any_language(memcon, objection):
    id = await play(memcon, REVENUE, LEGACY, agent("42."), user(objection), CURRENT, success=None)
    [lesson] = await lessons(memcon)
    assert lesson.sources == (id,)
    assert objection in taught(await ask(memcon, "What was the revenue in June?"))


async def test_a_user_corrects_a_command(memcon):
    moves = bash("npm install left-pad"), user("No, use pnpm here."), bash("pnpm add left-pad")
    await play(memcon, "Add the left-pad package", *moves)
    recall = await ask(memcon, "Add the lodash package")
    assert "pnpm" in taught(recall)
    assert "npm install" not in advised(recall)


async def test_a_correction_keeps_what_changed_where_the_words_do_not_say(memcon):
    slow, fast = (call("ship", {"service": it}) for it in ("ground", "overnight_air"))
    await play(memcon, "Send the lab samples", slow, user("Samples must go overnight."), fast)
    lesson = taught(await ask(memcon, "Send the new lab samples"))
    assert "must go overnight" in lesson
    assert "overnight_air" in lesson


@pytest.mark.parametrize(
    ("task", "draft", "objection", "redraft", "later"),
    [
        (
            "Write a brief on Lisbon",
            "Lisbon lies 9 miles from the open sea, on seven hills.",
            "Give distances in kilometres, never in miles.",
            "Lisbon lies 14 kilometres from the open sea, on seven hills.",
            "Two pages about Oslo, please",
        ),
        (
            "Réponds à la réclamation sur le colis",
            "Salut, nous sommes désolés du retard de votre colis.",
            "Commence toujours par Bonjour, jamais par Salut.",
            "Bonjour, nous sommes désolés du retard de votre colis.",
            "Réponds à la question sur la facture",
        ),
    ],
    ids=["en", "fr"],
)
async def test_a_reviewing_agent_corrects_a_draft(memcon, task, draft, objection, redraft, later):
    moves = agent(draft, "writer"), agent(objection, "reviewer"), agent(redraft, "writer")
    await play(memcon, task, *moves, agent("Approved.", "reviewer"), success=None)
    assert objection in taught(await ask(memcon, later, agent="writer"))
    assert objection not in (await ask(memcon, later, agent="researcher")).text


@pytest.mark.parametrize(
    "refusal",
    ["Error: region must be eu-north for this team", "Fehler: Nur eu-north ist erlaubt"],
    ids=["en", "de"],
)
async def test_a_tool_corrects_a_value_and_the_value_is_kept(memcon, refusal):
    refused = call("create_bucket", {"region": "us-east"}, refusal)
    mended = call("create_bucket", {"region": "eu-north"})
    await play(memcon, "Create a bucket for the logs", refused, mended)
    recall = await ask(memcon, "Create a bucket for the backups")
    assert "eu-north" in taught(recall)
    assert "us-east" not in advised(recall)


async def test_a_run_that_only_repeats_its_lesson_is_left_out(memcon):
    objection = "Wrong: orders is legacy. Use orders_v2."
    await play(memcon, REVENUE, LEGACY, user(objection), CURRENT)
    assert (await ask(memcon, REVENUE)).text.count(objection) == 1


def table(day):
    return call("book_table", {"day": day})


NO_CORRECTIONS = {
    "a change of mind": [
        "Book a table for Friday",
        table("Friday"),
        user("Actually, no, make it Saturday."),
        table("Saturday"),
    ],
    "a change of mind in German": [
        "Reserviere einen Tisch für Freitag",
        table("Freitag"),
        user("Nein, doch lieber Samstag."),
        table("Samstag"),
    ],
    "a missing detail": [
        "Find my order",
        call("find_order", {"email": ""}, "[]"),
        agent("Which address did you order with?"),
        user("It was ann@example.com"),
        call("find_order", {"email": "ann@example.com"}),
    ],
    "a choice that was offered": [
        "Find me a flight to Rome",
        call("search_flights", {"cabin": "economy"}, "[]"),
        agent("Economy is full. Shall I try another cabin?"),
        user("Try business."),
        call("search_flights", {"cabin": "business"}),
    ],
    "the user's own slip": [
        "Where is order A1001?",
        call("find_order", {"id": "A1001"}, "Error: order not found"),
        user("Sorry, wrong number. It is A1010."),
        call("find_order", {"id": "A1010"}),
    ],
    "a further request": [
        "What is the weather in Oslo?",
        call("get_weather", {"city": "Oslo"}),
        user("Thanks! And in Bergen?"),
        call("get_weather", {"city": "Bergen"}),
    ],
    "one more of the same": [
        "Order a shirt",
        call("order", {"item": "shirt", "colour": "white"}),
        user("And also a blue one"),
        call("order", {"item": "shirt", "colour": "blue"}),
    ],
    "the next command": [
        "Run the tests",
        bash("pytest tests/a.py"),
        user("Great. Now run the linter ruff too"),
        bash("ruff check ."),
    ],
    "an objection that changed nothing": [
        REVENUE,
        LEGACY,
        user("That looks wrong. Try again."),
        LEGACY,
    ],
    "a retry": [
        "Send the weekly report",
        call("send_report", {"week": "latest"}, "Error: timed out"),
        call("send_report", {"week": "latest"}),
    ],
    "praise from a reviewer": [
        "Write a brief on Lisbon",
        agent("Lisbon lies on seven hills beside the Tagus.", "writer"),
        agent("Good work on Lisbon. Approved.", "reviewer"),
        agent("Lisbon lies on seven hills beside the Tagus.", "writer"),
    ],
}


@pytest.mark.parametrize("case", NO_CORRECTIONS)
async def test_what_is_no_correction_teaches_nothing(memcon, case):
    await play(memcon, *NO_CORRECTIONS[case])
    assert await lessons(memcon) == []


async def test_a_command_may_mend_a_query(memcon):
    query = "SELECT name FROM pets"
    refused = sql(query, "Error: schema is stale, run alembic upgrade")
    await play(memcon, "List the pets", refused, bash("alembic upgrade head"), sql(query))
    assert "alembic upgrade head" in taught(await ask(memcon, "List the new pets"))
