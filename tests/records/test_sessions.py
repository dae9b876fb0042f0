"""The sessions that Claude Code and Codex wrote, and lines in their forms for the other cases."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memcon_async import MemCon, RecordError, Step, UsageError
from memcon_async.records.readers import Gathered, read_record
from tests.records.test_readers import ODD, places

SESSIONS = Path(__file__).with_name("sessions")
LOGS = {"claude_code": "claude_code/s.jsonl", "codex": "codex/rollout.jsonl"}
REJECTED = "User rejected the tool call."


def lines_of(program):
    return list(map(json.loads, (SESSIONS / LOGS[program]).read_text("utf-8").splitlines()))


def read(lines):
    gathered = Gathered()
    assert all(gathered.take(line, number) for number, line in enumerate(lines, 1))
    return [it if isinstance(it, str) else read_record(it).content for _, it in gathered.records()]


def claude(*contents):
    """Each content is the user's, bar a call or a text after `>`. A pair adds keys to its line."""
    lines = []
    for number, each in enumerate(contents):
        content, more = each if isinstance(each, tuple) else (each, {})
        own = "tool_use'," in str(content) or str(content).startswith(">")
        role = "assistant" if own else "user"
        content = content.removeprefix(">") if isinstance(content, str) else content
        ids = {"uuid": f"u{number}", "parentUuid": f"u{number - 1}" if number else None}
        line = {"type": role, "sessionId": "s", "timestamp": "2026-01-01T00:00:00Z"} | ids
        lines.append(line | {"message": {"role": role, "content": content}} | more)
    return lines


def call(name):
    return [{"type": "tool_use", "id": name, "name": name, "input": {}}]


def result(name, text="ok", failed=False):
    return [{"type": "tool_result", "tool_use_id": name, "content": text, "is_error": failed}]


def users(run):
    return [(turn.text, turn.step) for turn in run.dialogue if turn.role == "user"]


@pytest.mark.parametrize("program", LOGS)
def test_a_real_session_is_split_at_new_requests_and_keeps_its_corrections(program):
    bump, clear, licence, *_ = read(lines_of(program))
    assert [run.task for run in (bump, clear, licence)] == [
        *("Bump the version", "Clear out the build folder", "Add a licence file")
    ]
    assert users(bump) == [(bump.task, 0), ("Yes, please.", 3), ("No, tags have no v here.", 4)]
    assert [(step.observation.strip(), step.failed) for step in bump.steps[:2]] == [
        ("1.0", False),
        ("Exit code 1\ncat: MISSING: No such file or directory", True),
    ]
    reason = " Keep the folder itself." * (program == "claude_code")  # Codex takes none.
    assert [(step.observation.strip(), step.failed) for step in clear.steps] == [
        *((REJECTED + reason, True), (REJECTED, True), ("cleaned", False))
    ]
    assert [turn[:3] for turn in clear.dialogue] == [
        ("user", clear.task, 0),
        ("user", "Use the clean script instead.", 2),
        ("assistant", "It is empty.", 3),
    ]


def test_a_command_that_puts_the_agent_to_work_is_a_task_and_not_the_users_words():
    *_, count, audit = read(lines_of("claude_code"))
    assert [step.action[:6] for step in count.steps] == ["Agent("]
    assert (audit.task, users(audit)) == ("/audit src", [("Check the docs too.", 1)])


@pytest.mark.parametrize("kind", ["user", "system"])
def test_a_command_that_the_program_carried_out_is_no_task_though_the_agent_goes_on(kind):
    output = "<local-command-stdout>Compacted</local-command-stdout>"
    note = {"type": kind, "message": None, "content": output} if kind == "system" else {}
    compact = ("<command-name>/compact</command-name>", (output, note))
    fix = "<command-name>/fix</command-name>\n<command-args>a < b in <Cart></command-args>"
    lines = claude("Bump", call("a"), result("a"), *compact, call("b"), result("b"), fix, call("c"))
    assert [(run.task, len(run.steps)) for run in read(lines)] == [
        *(("Bump", 2), ("/fix a < b in <Cart>", 1))
    ]


def test_a_new_kind_of_line_stays_in_its_session_whatever_its_keys():
    hook = {"type": "hook", "uuid": "h", "parentUuid": "u2", "output": "ok"}
    [run] = read([*claude("Bump", call("a"), result("a")), hook])
    assert len(run.steps) == 1


def test_a_tool_whose_name_only_begins_like_a_structured_answers_is_a_step():
    [run] = read(claude("Publish", call("final_results_export"), result("final_results_export")))
    assert run.steps == [Step("final_results_export({})", "ok")]


async def test_the_library_reads_a_session_and_adds_no_run_for_its_copy():
    notes = [{"type": "summary", "summary": "A bump", "leafUuid": "u5"}]
    notes += [{"type": "file-history-snapshot", "messageId": "u1", "snapshot": {}}]
    lines = notes + claude(
        ("Caveat: the messages below were made by local commands.", {"isMeta": True}),
        "<command-name>/model</command-name>",
        "<local-command-stdout>Set the model</local-command-stdout>",
        "Bump the version",
        *(call("bump"), result("bump")),
    )
    async with MemCon.open(":memory:") as memcon:
        assert await memcon.import_episodes(lines) == 1
        assert await memcon.import_episodes([line | {"sessionId": "copy"} for line in lines]) == 0
        [run] = [run async for run in memcon.export()]
        assert (run["task"], run["created_at"][:10]) == ("Bump the version", "2026-01-01")
        assert run["steps"] == [{"action": "bump({})", "observation": "ok"}]
        with pytest.raises(RecordError, match="record 2: a part of type 'act'"):
            await memcon.import_episodes(claude("Bump", [{"type": "act", "tool": "bump"}]))


@pytest.mark.parametrize(
    ("reply", "text", "runs"),
    [
        ("Done.", "Add a changelog", 2),
        ("Done.", "Thanks! Now fix the wrong total in the cart", 2),
        ("Done.", "Notify the team", 2),
        ("Done. Want me to tag it?", "Add a changelog", 2),
        ("Done. Anything else?", "Ändere die Adresse", 2),
        ("Done.", "thanks", 1),
        ("Done.", "ok, go ahead", 1),
        ("Done.", "That's the wrong file", 1),
        ("Done.", "The tests still fail", 1),
        ("Done.", "Put it in setup.cfg instead", 1),
        ("Done.", "I want pnpm here, not npm", 1),
        ("Done.", "why are you using pip?", 1),
        ("Done.", "We never commit to main", 1),
        ("Done.", "[image]\nNo, the left one", 1),
        ("Done.", "Why is the cart slow?", 2),
        ("Done.", "Nein, die andere", 1),
        ("Which file holds it?", "pyproject.toml", 1),
        ("Should I bump the minor or the patch?", "Minor", 1),
    ],
)
def test_an_answer_or_a_correction_stays_in_its_run(reply, text, runs):
    lines = claude("Bump", call("a"), result("a"), f">{reply}", text, call("b"), result("b"))
    assert len(read(lines)) == runs


def test_a_refusal_keeps_the_users_reason_and_an_interruption_fails_the_open_call():
    refusal = "The user doesn't want to proceed with this tool use. So the user said:\nUse pnpm."
    stop = [{"type": "text", "text": "[Request interrupted by user]"}]
    lines = claude(
        "Install", call("npm"), result("npm", refusal, True), call("yarn"), stop, "pnpm!"
    )
    [run] = read(lines)
    assert run.steps == [
        Step("npm({})", f"{REJECTED} Use pnpm.", failed=True),
        Step("yarn({})", REJECTED, failed=True),
    ]
    assert users(run) == [("Install", 0), ("pnpm!", 2)]


@pytest.mark.parametrize(
    ("text", "task"),
    [
        ("<ide_opened_file>a.py</ide_opened_file>\nFix it", "Fix it"),
        ("<system-reminder>\nBe brief.\n</system-reminder>\nFix it", "Fix it"),
        ("Fix it\n<system-reminder>Be brief.</system-reminder>", "Fix it"),
        ("<div>a</div>\nFix it", None),
        ("<bug_report>\nThe total is off.\n</bug_report>", None),
        ("<error_log>\nKeyError\n</error_log>\nFix it", None),
        ("<my-button>a</my-button> is too wide", None),
        ("Why is <command-name>/x</command-name> in my log?", None),
    ],
)
def test_only_what_the_harness_added_is_taken_from_a_request(text, task):
    assert [run.task for run in read(claude(text, ">Done."))] == [task or text]


@pytest.mark.parametrize(
    "notice",
    [
        "<task-notification>\n<status>failed</status>\n</task-notification>\nRead the output file.",
        "Stop hook feedback:\n[lint]: 2 errors",
    ],
)
def test_a_notice_in_the_users_name_is_neither_a_task_nor_a_correction(notice):
    [run] = read(claude("Bump", call("a"), result("a"), ">Done.", notice, call("b")))
    assert (len(run.steps), users(run)) == (2, [("Bump", 0)])


@pytest.mark.parametrize(
    "opening",
    [
        "The user doesn't want to proceed with this tool use. So the user said:",
        "Permission for this tool use was denied. The user said:",
    ],
)
def test_only_the_users_words_are_the_reason_for_a_refusal(opening):
    text = f"{opening}\nUse uv.\n\nNote: The user's next message may contain a correction."
    unasked = "Permission for this tool use was denied. It requires approval."
    [run] = read(
        claude("Add", call("a"), result("a", text, True), call("b"), result("b", unasked, True))
    )
    assert [step.observation for step in run.steps] == [f"{REJECTED} Use uv.", unasked]


def test_what_the_user_rewound_and_what_a_subagent_did_are_left_out():
    lines = claude(
        *("Bump", call("a"), result("a"), "Drop the tables", call("drop"), result("drop")),
        *(("Add a table", {"parentUuid": "u2"}), (call("c"), {"isSidechain": True}), call("d")),
    )
    assert [(run.task, [step.action for step in run.steps]) for run in read(lines)] == [
        *(("Bump", ["a({})"]), ("Add a table", ["d({})"]))
    ]


def test_tags_that_a_coding_agent_writes_are_text():
    [run] = read(claude("Show the form", '><tool_call>{"name": "a"}</tool_call>'))
    assert run.steps == []


def test_a_line_that_is_not_understood_costs_only_its_own_run():
    bad, good = read(claude("Bump", call("a"), [{"type": "act", "tool": "a"}], "Add", call("b")))
    assert ("'act'" in bad, good.task) == (True, "Add")


def test_another_programs_lines_are_not_passed_over_as_a_sessions():
    about = {"type": "event", "session_id": "s"}
    assert not Gathered().take(about | {"input": "Pay."}, 1)
    assert not Gathered().take(about | {"role": "user", "content": "Pay."}, 1)
    [fault] = read([about | {"name": "pay", "args": {}}])
    assert "holds a tool call" in fault


def codex(*payloads):
    kinds = ("message", "web_search_call", "function_call", "function_call_output")
    return [{"type": "session_meta", "payload": {"id": "s"}}] + [
        {"type": "response_item" if it["type"] in kinds else "event_msg", "payload": it}
        for it in payloads
    ]


def sent(text):
    return {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}


def typed(text):
    return {"type": "user_message", "message": text}


SHELL = {"type": "function_call", "call_id": "c", "name": "shell", "arguments": "{}"}


@pytest.mark.parametrize(
    "asked",
    [
        [sent("<environment_context>/app</environment_context>"), sent("Test")],
        [sent("A warning of no known form."), sent("Test"), typed("Test")],
        [typed("# Context from my IDE setup:\n\n## My request for Codex:\nTest\n")],
        [typed("Drop"), SHELL, {"type": "thread_rolled_back", "num_turns": 1}, typed("Test")],
    ],
)
@pytest.mark.parametrize(
    "output",
    [
        json.dumps({"output": "no db", "metadata": {"exit_code": 2}}),
        "Exit code: 2\nWall time: 1 seconds\nOutput:\nno db",
    ],
)
def test_codexs_older_forms(asked, output):
    ran = {"type": "function_call_output", "call_id": "c", "output": output}
    [run] = read(codex(*asked, SHELL, ran))
    assert run.steps == [Step("shell({})", "Exit code 2\nno db", failed=True)]
    assert users(run) == [("Test", 0)]


def test_a_patch_that_did_not_apply_is_a_failed_step():
    output = "apply_patch verification failed: no such lines in a.py"
    ran = {"type": "function_call_output", "call_id": "c", "output": output}
    [run] = read(codex(typed("Test"), SHELL, ran))
    assert run.steps == [Step("shell({})", output, failed=True)]


def test_an_interruption_does_not_fail_a_search_that_had_ended():
    search = {"type": "web_search_call", "status": "completed"}
    [run] = read(codex(typed("Test"), search, SHELL, {"type": "turn_aborted"}))
    assert [step.failed for step in run.steps] == [False, True]


@settings(max_examples=150, deadline=None, database=None, derandomize=True)
@given(st.sampled_from(list(LOGS)), st.integers(0, 10**6), st.sampled_from(ODD))
def test_a_damaged_session_is_read_or_refused_and_never_crashes(program, place, odd):
    lines, gathered = lines_of(program)[:70], Gathered()
    said = [line for line in lines if line["type"] in ("user", "assistant") or "payload" in line]
    found = [it for line in said for it in places(line)]
    holder, key = found[place % len(found)]
    holder[key] = odd
    for line in lines:
        gathered.take(line, 1)
    try:
        runs = [read_record(it).content for _, it in gathered.records() if isinstance(it, dict)]
    except UsageError:
        return
    assert runs


@pytest.mark.parametrize("program", LOGS)
async def test_a_session_that_grows_between_imports_is_stored_once(program):
    async def runs(memcon):
        found = [it async for it in memcon.export() if it["kind"] == "episode"]
        return [it | {"created_at": None} for it in found]

    lines = lines_of(program)
    async with MemCon.open(":memory:") as at_once:
        await at_once.import_episodes(lines)
        whole = await runs(at_once)
    async with MemCon.open(":memory:") as memcon:
        for count in range(1, len(lines) + 1):
            await memcon.import_episodes(lines[:count])
        assert await runs(memcon) == whole
        assert await memcon.import_episodes(lines) == 0
        assert await memcon.import_episodes(lines[: len(lines) // 3]) == 0
        assert await runs(memcon) == whole


async def test_a_run_that_has_gone_on_keeps_its_rating_and_is_recalled_whole(store):
    lines = claude("Ship the parcel", call("weigh"), result("weigh"), call("post"), result("post"))
    async with MemCon.open(store, user="me") as memcon:
        await memcon.import_episodes(lines[:2])
        await memcon.revise("u0", success=True)
        assert await memcon.import_episodes(lines) == 1
        live = await memcon.search("Ship the parcel")
    async with MemCon.open(store, user="me") as memcon:
        assert (await memcon.search("Ship the parcel")).text == live.text
    (run,) = live.experiences
    assert (run.id, run.success, len(run.steps)) == ("u0", True, 2)
