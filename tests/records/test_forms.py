"""Data sets' and benchmarks' forms of a run, and the rarer items of each provider's SDK."""

import json
import time
from pathlib import Path

import pytest
from anthropic.types.beta import BetaContentBlock
from langchain_core.messages import AIMessage, HumanMessage, messages_to_dict
from openai.types.chat import ChatCompletionMessage
from openai.types.responses import ResponseInputItem
from pydantic import TypeAdapter
from pydantic_ai import ModelMessagesTypeAdapter, ModelRequest, UserPromptPart
from pydantic_ai.messages import StructuredContent

from memcon_async import Step, UsageError
from memcon_async.records.readers import Gathered, read_record
from tests.records.test_readers import ASK, DONE, reply, run_of, said

LOGS = Path(__file__).with_name("logs")
TRACK = '{"name": "track", "arguments": {"parcel": "P1001"}}'
TRACKED = Step('track({"parcel": "P1001"})', "in Oslo")


def chat(*texts):
    roles = ["user", "assistant"] * len(texts)
    return {"messages": [{"role": r, "content": t} for r, t in zip(roles, texts, strict=False)]}


@pytest.mark.parametrize(
    ("asking", "answering"),
    [
        (("function_call", TRACK), ("observation", "in Oslo")),
        (("function_call", f"[{TRACK}]"), ("observation", "in Oslo")),
        (
            ("gpt", f"<tool_call>\n{TRACK}\n</tool_call>"),
            ("tool", '<tool_response>\n{"name": "track", "content": "in Oslo"}\n</tool_response>'),
        ),
    ],
)
@pytest.mark.parametrize("model", ["gpt", "chatgpt", "bing"])
def test_sharegpt(asking, answering, model):
    turns = [("human", "Track P1001"), asking, answering, (model, "In Oslo.")]
    record = {"conversations": [{"from": who, "value": text} for who, text in turns], "tools": "[]"}
    assert run_of(record).steps == [TRACKED]
    assert said(record) == [("user", "Track P1001"), ("assistant", "In Oslo.")]


@pytest.mark.parametrize(
    "written",
    [
        f"<tool_call>{TRACK}</tool_call>",
        f"<tool_call>{TRACK}",
        f"<functioncall> {TRACK}",
        "<tool_call>\n<function=track>\n<parameter=parcel>\nP1001\n</parameter>\n</function>",
        "<function=track><parameter=parcel>P1001</parameter></function>",
        '<function=track>{"parcel": "P1001"}</function>',
        '<function_calls><invoke name="track"><parameter name="parcel">P1001</parameter></invoke>',
    ],
)
def test_a_call_that_is_written_as_tags_is_a_step(written):
    thought = "<think>Perhaps <tool_call>{}</tool_call></think>"
    record = chat("Track", f"{thought}Looking. {written}", "<tool_response>in Oslo</tool_response>")
    assert run_of(record).steps == [TRACKED]
    assert said(record) == [("user", "Track"), ("assistant", "Looking.")]


@pytest.mark.parametrize(
    "answer",
    [
        '<tool_response name="track">in Oslo</tool_response>',
        '<tool_response>{"tool_call_id": "c", "name": "track", "content": "in Oslo"}',
        "OBSERVATION:\nin Oslo",
        "EXECUTION RESULT of [track]:\nin Oslo",
    ],
)
def test_the_result_of_such_a_call_is_not_the_users_words(answer):
    record = chat("Track", f"<tool_call>{TRACK}</tool_call>", answer)
    assert (run_of(record).steps, said(record)) == ([TRACKED], [("user", "Track")])


def test_a_result_may_follow_its_call_in_one_message():
    step = f"<tool_call>{TRACK}</tool_call>\n<tool_response>in Oslo</tool_response>\n"
    record = chat("Track", f"{step * 2}It has come.")
    assert run_of(record).steps == [TRACKED] * 2
    assert said(record)[1:] == [("assistant", "It has come.")]


def test_several_tags_in_a_message_are_paired_in_order():
    calls = "".join(f'<tool_call>{{"name": "{name}"}}</tool_call>' for name in "ab")
    results = "<tool_response>1</tool_response>\n<tool_response>2</tool_response> Hurry."
    record = chat("Go", calls, results)
    assert run_of(record).steps == [Step("a({})", "1"), Step("b({})", "2")]
    assert said(record) == [("user", "Go"), ("user", "Hurry.")]


@pytest.mark.parametrize("text", [f"Write `<tool_call>{TRACK}</tool_call>`.", "Use <tool_call>."])
def test_tags_that_are_only_spoken_of_stay_text(text):
    assert said(chat("What is <tool_response>?", text))[1] == ("assistant", text)


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        (["<tool_call>track(P1001)</tool_call>"], "the tool call 'track(P1001)' is not understood"),
        (["<tool_call>track P1001</tool_call>"], "the tool call 'track P1001' is not understood"),
        (["<tool_call>{}</tool_call>"], "the tool call '{}' is not understood"),
        (["<act>track</act>", "<tool_response>in Oslo</tool_response>"], "but no tool call"),
    ],
)
def test_tags_that_are_not_understood_are_refused(texts, cause):
    with pytest.raises(UsageError) as raised:
        run_of(chat("Track", *texts))
    assert cause in str(raised.value)


@pytest.mark.parametrize("unit", ["<tool_call>a", "<a-b>", "`<", "<a-b>x</a-b> ", "\n", "<a_b "])
def test_unclosed_tags_take_no_longer_than_other_text(unit):
    def seconds(text):
        start = time.process_time()
        run_of({"task": "a"} | chat(text, text))
        return time.process_time() - start

    assert seconds(unit * 40_000) < 200 * seconds(unit * 2_000) + 0.05


@pytest.mark.parametrize(
    "prompt",
    [
        "The app does not start.",
        "Here is the issue:\nISSUE:\nThe app does not start.\n\nINSTRUCTIONS:\nSolve it.",
        [
            {
                "type": "text",
                "text": "<pr_description>\nThe app does not start.\n</pr_description> Go",
            }
        ],
    ],
)
@pytest.mark.parametrize("calls", [{}, {"tool_calls": [{"function": {"name": "bash"}}]}])
def test_swe_agent(prompt, calls):
    history = [
        {"role": "system", "content": "You are a programmer."},
        {"role": "user", "content": "ISSUE:\nAn example.", "is_demo": True},
        {"role": "user", "content": prompt},
        {"role": "assistant", "content": "Let me look."} | calls,
    ]
    steps = [{"action": "ls\n", "observation": "app.py", "thought": "Let me look."}, {"action": ""}]
    record = {"environment": "main", "trajectory": steps, "history": history, "info": {}}
    run = read_record(record).content
    assert (run.task, run.success) == ("The app does not start.", None)
    assert run.steps == [Step("ls", "app.py")]


def test_state_bench():
    calls = [
        {"name": "track", "arguments": {"parcel": "P1001"}, "result": "in Oslo"},
        {"name": "track", "arguments": {}, "result": {"status": "rejected"}},
    ]
    turns = [ASK, DONE | {"tool_calls": calls}, ASK, DONE | {"tool_calls": None}]
    run = read_record({"conversation": turns, "task_completion_pass": 0}).content
    assert run.steps == [TRACKED, Step("track({})", '{"status": "rejected"}')]
    assert (run.success, [turn.step for turn in run.dialogue]) == (False, [0, 2, 2, 2])


def dumped(kind, *items):
    """Return the items as the SDK writes them, once it has found them valid."""
    adapter = TypeAdapter(list[kind])
    return adapter.dump_python(adapter.validate_python(items), mode="json", by_alias=True)


def test_openais_rarer_items():
    program = {"id": "p", "call_id": "c"}
    asking = {"id": "m", "name": "pay", "arguments": "{}", "server_label": "bank"}
    denial = {"type": "mcp_approval_response", "approval_request_id": "m", "approve": False}
    items = dumped(
        ResponseInputItem,
        ASK,
        {"type": "configuration_update"},
        {"type": "item_reference", "id": "msg_1"},
        {"type": "program", "code": "6+1", "fingerprint": "f"} | program,
        {"type": "program_output", "result": "7", "status": "completed"} | program,
        {"type": "mcp_approval_request"} | asking,
        denial | {"reason": "Not that bill."},
    )
    run = run_of({"input": items})
    assert run.steps == [
        Step('program({"code": "6+1"})', "7"),
        Step("pay({})", "User rejected the tool call. Not that bill.", failed=True),
    ]
    assert run.passed == ["configuration_update", "item_reference", "mcp_approval_request"]
    assert run_of({"input": [ASK, items[-1]]}).passed == ["mcp_approval_response"]
    assert run_of({"input": [ASK, items[-2]]}).steps == []


def test_a_reply_in_sound_leaves_its_transcript():
    audio = {"id": "a", "data": "AAAA", "expires_at": 1, "transcript": "Paid."}
    spoken = ChatCompletionMessage(role="assistant", audio=audio).model_dump(exclude_none=True)
    sent_back = {"role": "assistant", "audio": {"id": "a"}}
    assert said({"messages": [ASK, spoken, sent_back]})[1:] == [
        *(("assistant", "Paid."), ("assistant", "[audio]"))
    ]


@pytest.mark.parametrize(
    ("outcome", "failed"),
    [
        ({"type": "exit", "exit_code": 0}, False),
        ({"type": "exit", "exit_code": 1}, True),
        ({"type": "timeout"}, True),
    ],
)
def test_a_shell_call_fails_by_its_exit_code(outcome, failed):
    output = [{"stdout": "", "stderr": "no db", "outcome": outcome}]
    items = dumped(
        ResponseInputItem,
        {"type": "shell_call", "call_id": "c", "action": {"commands": ["pytest"]}},
        {"type": "shell_call_output", "call_id": "c", "output": output},
    )
    [step] = run_of({"input": [ASK, *items]}).steps
    assert (step.failed, json.loads(step.observation)) == (failed, output)


def test_anthropics_rarer_blocks_leave_nothing_encrypted_and_no_bytes():
    page = {"url": "https://example.com/7"}
    found = {"type": "web_search_result", "title": "Bill 7", "encrypted_content": "AAAA"} | page
    source = {"type": "base64", "media_type": "application/pdf", "data": "AAAA" * 300_000}
    fetched = {"type": "web_fetch_result", "content": {"type": "document", "source": source}} | page
    models = {"from": {"model": "a"}, "to": {"model": "b"}, "trigger": {"type": "refusal"}}
    blocks = dumped(
        BetaContentBlock,
        {"type": "mcp_tool_listing", "mcp_server_name": "bank", "tools": []},
        {"type": "fallback"} | models,
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": [found]},
        {"type": "server_tool_use", "id": "f", "name": "web_fetch", "input": {}},
        {"type": "web_fetch_tool_result", "tool_use_id": "f", "content": fetched},
    )
    run = run_of({"messages": [ASK, reply(*blocks)]})
    search, fetch = (step.observation for step in run.steps)
    assert ("Bill 7" in search, "[application/pdf]" in fetch) == (True, True)
    assert "AAAA" not in search + fetch
    assert run.passed == ["mcp_tool_listing", "fallback"]


def test_geminis_rarer_parts():
    run = run_of(json.loads((LOGS / "odd" / "gemini.jsonl").read_text("utf-8")))
    assert run.steps == [Step('google_search_web({"queries": ["Q7"]})', '{"found": 1}')]
    assert run.passed == ["message with no content"]


def test_langchains_rarer_blocks_and_its_summary():
    blocks = [
        {"type": "non_standard", "value": {"type": "safety", "level": 1}},
        {"type": "executable_code", "executable_code": "6+1", "language": "python"},
        {"type": "code_execution_result", "code_execution_result": "7", "outcome": 1},
    ]
    summary = HumanMessage("So far: a refund.", additional_kwargs={"lc_source": "summarization"})
    run = run_of({"messages": messages_to_dict([summary, HumanMessage("Add."), AIMessage(blocks)])})
    assert (run.task, run.steps) == ("Add.", [Step('code_execution({"code": "6+1"})', "7")])
    assert run.passed == ["safety"]


def test_pydantic_ais_structured_content():
    request = ModelRequest([UserPromptPart(["Pay.", StructuredContent({"bill": 7})])])
    task = read_record(json.loads(ModelMessagesTypeAdapter.dump_json([request]))).content.task
    assert (task[:4], "7" in task) == ("Pay.", True)


@pytest.mark.parametrize("wrap", [lambda item: item, reply], ids=["item", "part"])
def test_a_kind_that_is_new_is_passed_over_only_if_it_holds_no_step_and_no_words(wrap):
    marker = {"type": "budget_mark", "id": "b_1", "left": {"tokens": 9}, "text": None}
    assert run_of({"messages": [ASK, wrap(marker)]}).passed == ["budget_mark"]
    for more in (
        {"arguments": {}},
        {"left": [{"callId": "c"}]},
        {"note": "Do not pay."},
        {"n": "不"},
    ):
        with pytest.raises(UsageError, match="'budget_mark' is not understood"):
            run_of({"messages": [ASK, wrap(marker | more)]})


def test_what_a_harness_sends_before_the_request_is_not_the_task():
    rules = "# AGENTS.md instructions for /app\n\n<INSTRUCTIONS>\nBe brief.\n</INSTRUCTIONS>"
    context = "<environment_context>\n<cwd>/app</cwd>\n</environment_context>"
    blocks = [{"role": "user", "content": text} for text in (rules, context)]
    run = run_of({"input": [*blocks, ASK, DONE]})
    assert (run.task, [turn.role for turn in run.dialogue[:2]]) == ("Pay bill 7.", ["system"] * 2)
    assert run_of({"input": [blocks[1], DONE, ASK]}).task == context


def traced(name, keep=lambda key: True):
    gathered = Gathered()
    for line in map(json.loads, (LOGS / name).read_text("utf-8").splitlines()):
        [span] = line["resourceSpans"][0]["scopeSpans"][0]["spans"]
        span["attributes"] = [it for it in span["attributes"] if keep(it["key"])]
        gathered.take(line, 1)
    return [read_record(record).content for _, record in gathered.records()]


@pytest.mark.parametrize("name", [log.name for log in LOGS.glob("openinference*")])
@pytest.mark.parametrize("lost", [".value", "_messages.", "session.id"])
def test_openinference_needs_neither_a_session_nor_both_copies_of_the_messages(name, lost):
    def keep(key):
        return lost not in key or (lost == ".value" and "langchain" in name)  # Its tools' results.

    assert traced(name, keep) == traced(name)


def test_openinference_spans_that_lost_their_first_attributes_are_still_one_run():
    [run] = traced("odd/openinference_long.jsonl")
    assert [step.action for step in run.steps] == [
        f'get_booking({{"id": "{n}"}})' for n in range(20)
    ]
    assert [step.observation for step in run.steps] == ["ok"] * 19 + [""]
