import json
import sqlite3
import tracemalloc
from contextlib import closing

import anyio
import pytest

from memcon_async import MemCon, RecordError, StoreError, UsageError
from memcon_async.memory.recall import ASK
from tests.runtime.helpers import exported, files_of, play

STEPS = [{"action": "wash mug 1", "observation": "You wash the mug 1."}]
RUN = {"task": "wash the mug", "steps": STEPS, "success": True}


def user(content):
    return {"role": "user", "content": content}


def reply(content):
    return {"role": "assistant", "content": content}


def calls(*made):
    """Each call is an id, a tool and the value of its one argument."""
    tool_calls = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": f'{{"n":{n}}}'}}
        for id, name, n in made
    ]
    return {"role": "assistant", "content": None, "tool_calls": tool_calls}


def result(id, content, **more):
    return {"role": "tool", "tool_call_id": id, "content": content, **more}


def chat(*messages, **more):
    return {"messages": list(messages), "success": True, **more}


async def imported(memcon, record):
    await memcon.import_episodes([record])
    return (await exported(memcon))[-1]


async def test_an_export_reads_back_as_it_was(store):
    async with MemCon.open(":memory:") as old:
        async with old.episode("wash\x00 the 杯子", goal_type="clean") as episode:
            await episode.observe("wash", "no water", agent="kim", failed=True)
            await episode.finish(success=False, score=0.25)
        await old.import_episodes([chat(user("pay"), calls(("a", "pay", 1)), reply("Paid.")), RUN])
        for _ in range(2):
            insight = await old.remember("Rinse first.")
        await old.retire(insight.id)
        await old.retire(episode.id)
        records = json.loads(json.dumps(await exported(old)))
    assert [record["archived"] for record in records] == [True, False, False, True]
    async with MemCon.open(store) as new:
        assert await new.import_episodes(records) == 4
        assert await new.import_episodes(records) == 0
        assert await exported(new) == records
        assert not (await new.search("rinse")).insights
        assert (await new.stats()).episodes_finished == 0


async def test_an_export_keeps_feedback_cues_and_approval(store):
    async def lessons(memcon):
        return [lesson async for lesson in memcon.insights()]

    async with MemCon.open(":memory:") as old:
        async with old.episode("Refund order A-1234 for Okafor", user="ann") as episode:
            await episode.observe('refund({"order": "A-1234"})', "ok", agent="clerk")
            await episode.feedback("Check A-1234 before a refund.", agent="clerk")
            await episode.feedback("Refund in cash.", from_user=True)
            approved = await episode.feedback("Send a receipt for a refund.", from_user=True)
            await episode.finish(success=True)
        await old.approve(approved.id)
        await old.remember("Be brief.", agent="clerk", tool="refund")
        records, listed = json.loads(json.dumps(await exported(old))), await lessons(old)
    assert [(it.origin, it.status, it.agent, it.tool, it.approved) for it in listed] == [
        ("feedback", "active", "clerk", "refund", False),
        ("correction", "proposed", None, "refund", False),
        ("correction", "active", None, "refund", True),
        ("user", "active", "clerk", "refund", False),
    ]
    async with MemCon.open(store) as new:
        assert await new.import_episodes(records) == 5
        assert await new.import_episodes(records) == 0
        assert (await exported(new), await lessons(new)) == (records, listed)
        text = (await new.search("check before a refund in cash, send a receipt", user="bo")).text
    assert "before a refund" in text
    assert "receipt" in text
    assert "A-1234" not in text
    assert "cash" not in text


async def test_an_export_gains_no_lessons_on_the_way_in(memcon):
    fix = [calls(("a", "pay", 1)), result("a", "Error: too low"), calls(("c", "top_up", 1))]
    fix += result("c", "ok"), calls(("b", "pay", 1))
    await memcon.import_episodes([chat(user("pay"), *fix, result("b", "paid"))] * 3)
    *runs, lesson = await exported(memcon)
    assert lesson["origin"] == "mined"
    async with MemCon.open(":memory:") as new:
        await new.import_episodes(runs)
        assert await exported(new) == runs


async def test_what_the_operator_removed_stays_away_after_an_export(store):
    fix = [calls(("a", "pay", 1)), result("a", "Error: too low"), calls(("c", "top_up", 1))]
    fix += result("c", "ok"), calls(("b", "pay", 1))
    runs = [chat(user("pay"), *fix, result("b", "paid"), goal_type="pay")] * 3
    async with MemCon.open(":memory:") as old:
        await old.import_episodes(runs)
        plans, (lesson,) = await old.plans(), [it async for it in old.insights()]
        await old.retire(plans["pay"].id)
        await old.delete(lesson.id)
        records = json.loads(json.dumps(await exported(old)))
    assert [it["kind"] for it in records] == [*["episode"] * 3, "removed"]
    async with MemCon.open(store) as new:
        assert await new.import_episodes(records, scope="copy") == 4
        assert await exported(new, "copy") == records
        await new.import_episodes([RUN | {"success": None}], scope="copy")  # This mines the scope.
        assert not await new.plans("copy")
        assert not [it async for it in new.insights("copy")]
        await new.restore(plans["pay"].id)
        assert await new.import_episodes(records, scope="copy") == 0
        assert await new.plans("copy")


async def test_runs_that_ended_are_not_taken_for_each_others_beginning(memcon):
    gave_up = RUN | {"id": "1", "success": False}
    await memcon.import_episodes([gave_up])
    await memcon.import_episodes([RUN | {"id": "1", "steps": STEPS * 2}])
    assert [len(it["steps"]) for it in await exported(memcon)] == [1, 2]


async def test_equal_runs_count_by_occurrence(store):
    async with MemCon.open(store) as memcon:
        assert [await memcon.import_episodes([RUN] * n) for n in (2, 2, 1, 3)] == [2, 0, 0, 1]
        assert await memcon.import_episodes([RUN], scope="other") == 1


async def test_an_id_that_another_scope_has_is_replaced_once(store):
    record = RUN | {"id": 7}
    async with MemCon.open(store) as memcon:
        assert await memcon.import_episodes([record, record]) == 1
        assert await memcon.import_episodes([record], scope="other") == 1
        assert (
            (await exported(memcon))[0]["id"] == "7" != (await exported(memcon, "other"))[0]["id"]
        )
        await memcon.erase("default")
        assert await memcon.import_episodes([record], scope="other") == 0


async def test_keys_that_another_program_means_otherwise_are_ignored(memcon):
    extra = {"id": {"$oid": "5f"}, "kind": "trial", "version": "9.1"}
    extra |= {"archived": "no", "dialogue": 3, "messages": 12, "goal_type": ""}
    assert await memcon.import_episodes([RUN | extra]) == 1
    assert await memcon.import_episodes([RUN]) == 0


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ("text", "must be an object"),
        ({"steps": [], "success": True}, "no 'task'"),
        (RUN | {"success": "so-so"}, "success must be true or false"),
        (RUN | {"score": float("nan")}, "score must be a number"),
        (RUN | {"steps": [*STEPS, {"action": "dry"}]}, "step 2 has no 'observation'"),
        (RUN | {"steps": STEPS * 10_001}, "10,000 steps"),
        (RUN | {"kind": "episode", "version": 4}, "upgrade"),
        (RUN | {"kind": "episode", "created_at": "0001-01-01T00:00+05:00"}, "created_at"),
        ({"kind": "insight", "text": " "}, "text is empty"),
        (user("pay"), "it is one chat message"),
        (chat(reply("Hello.")), "no user message"),
        (chat(user("pay"), "ok"), "message 2: it must be an object"),
        (
            chat(user("pay"), {"role": "assistant", "tool_calls": [{}]}),
            "message 2: a tool call has no name",
        ),
    ],
)
async def test_a_bad_record_is_named_and_nothing_is_imported(memcon, record, cause):
    with pytest.raises(RecordError) as raised:
        await memcon.import_episodes([RUN, record, RUN])
    assert raised.value.number == 2
    assert cause in raised.value.cause
    assert await exported(memcon) == []


async def test_one_record_is_not_taken_for_many(memcon):
    with pytest.raises(UsageError, match="iterable of dicts"):
        await memcon.import_episodes(RUN)


async def test_an_import_under_way_shows_nothing_and_leaves_nothing_if_cancelled(memcon, path):
    def staged():
        with closing(sqlite3.connect(path)) as database:
            return database.execute("SELECT count(*) FROM staged").fetchone()[0]

    async def records():
        for _ in range(300):
            yield RUN
        assert staged() > 0
        assert await exported(memcon) == []
        await play(memcon, "dry the plate")
        cancelling.cancel()
        await anyio.sleep_forever()

    with anyio.CancelScope() as cancelling:
        await memcon.import_episodes(records())
    assert staged() == 0
    assert [record["task"] for record in await exported(memcon)] == ["dry the plate"]


async def test_an_erasure_voids_an_import_under_way(memcon):
    async def records():
        for _ in range(300):
            yield RUN
        await memcon.erase("default")

    with pytest.raises(StoreError, match="deleted during the import"):
        await memcon.import_episodes(records())
    assert await exported(memcon) == []


async def test_records_are_not_held_in_memory_either_way(memcon):
    run = RUN | {"steps": [{"action": "read", "observation": "x" * 100_000}]}
    tracemalloc.start()
    try:
        await memcon.import_episodes(run | {"task": f"read page {n}"} for n in range(400))
        assert sum([len(r["steps"][0]["observation"]) async for r in memcon.export()]) == 40_000_000
        assert tracemalloc.get_traced_memory()[1] < 25_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("messages", "observations"),
    [
        pytest.param(
            [calls(("a", "get", 1), ("b", "get", 2)), result("b", "two"), result("a", "one")],
            ["one", "two"],
            id="parallel",
        ),
        pytest.param(
            [
                calls(("a", "get", 1)),
                result("a", "one"),
                calls(("a", "get", 2)),
                result("a", "two"),
            ],
            ["one", "two"],
            id="id used again",
        ),
        pytest.param(
            [calls(("a", "get", 1)), user("stop"), calls(("a", "get", 2)), result("a", "two")],
            ["", "two"],
            id="id used again after no answer",
        ),
        pytest.param(
            [
                calls(("a", "get", 1)),
                calls(("a", "get", 2)),
                result("a", "one"),
                result("a", "two"),
            ],
            ["one", "two"],
            id="one turn in two messages",
        ),
        pytest.param(
            [
                calls(("", "get", 1), ("", "put", 2)),
                result("", "two", name="put"),
                result("", "one"),
            ],
            ["one", "two"],
            id="no ids",
        ),
        pytest.param(
            [calls(("a", "get", 1)), user("and"), calls(("b", "get", 2)), result("a", "one")],
            ["one", ""],
            id="late answer",
        ),
        pytest.param(
            [
                {"role": "assistant", "function_call": {"name": "get", "arguments": {"n": 1}}},
                {"role": "function", "name": "get", "content": [{"type": "file", "size": 2}]},
            ],
            ['[{"type": "file", "size": 2}]'],
            id="older form, structured result",
        ),
    ],
)
async def test_each_call_gets_its_own_result(memcon, messages, observations):
    steps = (await imported(memcon, chat(user("fetch them"), *messages)))["steps"]
    assert [step["observation"] for step in steps] == observations
    assert steps[0]["action"] == 'get({"n": 1})'


async def test_what_was_said_is_kept_and_plans_are_about_tools(memcon, path):
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    record = await imported(
        memcon,
        chat(
            {"role": "system", "content": "Be brief. Authorization: Bearer FAKE0000TOKEN1111"},
            user("Hi!"),
            reply("How can I help?"),
            user([{"type": "text", "text": "Refund this order."}, picture]),
            calls(("a", "find", 1)) | {"content": "Looking.", "name": "clerk"},
            result("a", [{"type": "text", "text": "none"}], is_error=True),
            result("z", "stray"),
            user("It is order 2."),
            calls(("b", "refund", 2)),
            result("b", "refunded"),
            reply("Done."),
        ),
    )
    assert record["task"] == "Refund this order.\n[image_url]"
    assert record["steps"] == [
        {"action": 'find({"n": 1})', "observation": "none", "agent": "clerk", "failed": True},
        {"action": 'refund({"n": 2})', "observation": "refunded"},
    ]
    assert [tuple(turn.values()) for turn in record["dialogue"]] == [
        ("system", "Be brief. Authorization: Bearer [redacted]", 0),
        ("user", "Hi!", 0),
        ("assistant", "How can I help?", 0),
        ("user", record["task"], 0),
        ("assistant", "Looking.", 0, "clerk"),
        ("tool", "stray", 1),
        ("user", "It is order 2.", 1),
        ("assistant", "Done.", 2),
    ]
    [plan] = (await memcon.plans()).values()
    assert plan.steps == ('refund({"n": "[n]"})',)
    assert b"FAKE0000" not in files_of(path)


async def test_a_chat_without_tools_is_recalled_by_its_replies(memcon):
    opening = {"role": "system", "content": "Be brief."}, user("When do you open?")
    assert await memcon.import_episodes([chat(*opening, reply("At nine."))]) == 1
    assert await memcon.import_episodes([chat(*opening, reply("At ten."))], user="ann") == 1
    assert (await memcon.search("when do you open")).text == ""
    text = (await memcon.search("when do you open", user="ann")).text
    assert "answered: At ten." in text
    assert "brief" not in text
    assert await memcon.plans() == {}


async def test_real_chats_keep_every_call_with_its_result(memcon, data_dir):
    lines = (data_dir / "tau_airline_chats.jsonl").read_text(encoding="utf-8").splitlines()
    chats = [json.loads(line) for line in lines]
    await memcon.import_episodes(chats)
    runs = [record for record in await exported(memcon) if record["kind"] == "episode"]
    for given, run in zip(chats, runs, strict=True):
        results = [(m["name"], m["content"]) for m in given["messages"] if m["role"] == "tool"]
        assert [(s["action"].split("(")[0], s["observation"]) for s in run["steps"]] == results
        assert (run["task"], run["success"]) == (given["messages"][1]["content"], given["success"])
    tools = {step["action"].split("(")[0] for run in runs for step in run["steps"]}
    planned = {
        step.split("(")[0] for plan in (await memcon.plans()).values() for step in plan.steps
    }
    assert "cancel_reservation" in planned <= tools | {ASK}
