import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memcon_async import Step, UsageError
from memcon_async.records.readers import Gathered, read_record

ASK = {"role": "user", "content": "Pay bill 7."}
DONE = {"role": "assistant", "content": "Paid."}
PAID = Step('pay({"id": 7})', "paid")
RUN = {"task": "pay", "steps": [{"action": "pay", "observation": "paid"}], "success": True}
NEW_YEAR = 1767225600


def run_of(record):
    return read_record({"success": True} | record).content


def said(record):
    return [(turn.role, turn.text) for turn in run_of(record).dialogue]


def reply(*parts):
    return {"role": "assistant", "content": list(parts)}


@pytest.mark.parametrize(
    "mark",
    [{"failed": "true"}, {"failed": 1}, {"Failed": True}, {"isError": "TRUE"}, {"status": "ERROR"}],
)
def test_a_failure_is_read_however_it_is_marked(mark):
    made = {"role": "assistant", "toolCalls": [{"name": "pay", "args": {}}]}
    assert run_of({"messages": [ASK, made, {"role": "tool", "content": ""} | mark]}).steps[0].failed
    assert run_of(RUN | {"steps": [RUN["steps"][0] | mark]}).steps[0].failed


@pytest.mark.parametrize(
    ("value", "success"),
    [("true", True), (1, True), ("Yes", True), (1.0, True), ("false", False), (0, False)],
)
def test_an_outcome_is_read_however_it_is_spelled(value, success):
    run = run_of(RUN | {"success": value, "Score": "0.75", "Goal_Type": "bills"})
    assert (run.success, run.score, run.goal_type) == (success, 0.75, "bills")


def test_an_observation_may_be_any_json():
    steps = [{"Action": "look", "observation": seen} for seen in (None, 0, {"é": [1]})]
    assert [s.observation for s in run_of(RUN | {"steps": steps}).steps] == ["", "0", '{"é": [1]}']


@pytest.mark.parametrize("kind", [None, "Episode"])
@pytest.mark.parametrize(
    "date",
    [
        *(NEW_YEAR, str(NEW_YEAR), NEW_YEAR * 1000, "2026-01-01"),
        *("2026-01-01 00:00:00 UTC", "2026-01-01T01:00:00+01:00"),
    ],
)
def test_a_record_has_its_own_date(kind, date):
    record = read_record(RUN | {"kind": kind, "createdAt": date})
    assert (record.created_at, record.exported) == (NEW_YEAR, bool(kind))


@pytest.mark.parametrize(
    "messages",
    [
        pytest.param(
            [
                reply({"type": "toolCall", "id": "a", "name": "pay", "arguments": {"id": 7}}),
                {
                    "role": "toolResult",
                    "toolCallId": "a",
                    "content": [{"type": "text", "text": "paid"}],
                },
            ],
            id="OpenClaw",
        ),
        pytest.param(
            [
                reply(
                    {"type": "tool-call", "toolCallId": "a", "toolName": "pay", "input": {"id": 7}}
                ),
                {
                    "role": "tool",
                    "content": [
                        {
                            "type": "tool-result",
                            "toolCallId": "a",
                            "output": {"type": "text", "value": "paid"},
                        }
                    ],
                },
            ],
            id="AI SDK",
        ),
        pytest.param(
            [
                {
                    "type": "mcp_call",
                    "id": "a",
                    "name": "pay",
                    "arguments": '{"id":7}',
                    "output": "paid",
                }
            ],
            id="MCP through Responses",
        ),
        pytest.param(
            [
                reply(
                    {"type": "mcp_tool_use", "id": "a", "name": "pay", "input": {"id": 7}},
                    {"type": "mcp_tool_result", "tool_use_id": "a", "content": "paid"},
                )
            ],
            id="MCP through Anthropic",
        ),
        pytest.param(
            [
                {
                    "type": "ai",
                    "content": "",
                    "additional_kwargs": {
                        "function_call": {"name": "pay", "arguments": '{"id":7}'}
                    },
                },
                {"type": "function", "name": "pay", "content": "paid"},
            ],
            id="older LangChain",
        ),
    ],
)
def test_other_spellings_of_a_call(messages):
    assert run_of({"steps": [], "messages": [ASK, *messages]}).steps == [PAID]


def test_a_providers_own_tools_are_steps():
    search = {"type": "web_search_call", "id": "a", "action": {"query": "bill"}, "status": "failed"}
    assert run_of({"input": "Pay.", "output": [search]}).steps == [
        Step('web_search({"action": {"query": "bill"}})', "", failed=True)
    ]
    code = [{"executableCode": {"code": "6+1"}}, {"codeExecutionResult": {"output": "7"}}]
    contents = [{"parts": [{"text": "Add."}]}, {"role": "model", "parts": code}]
    assert run_of({"contents": contents}).steps == [Step('code_execution({"code": "6+1"})', "7")]


@pytest.mark.parametrize(
    "record",
    [
        {"messages": [ASK], "choices": [{"message": DONE}, {"message": ASK}]},
        {"request": {"messages": [ASK]}, "response": {"choices": [{"message": DONE}]}},
        {"request": {"input": "Pay bill 7."}, "response": {"output": [DONE]}},
        {"messages": [ASK], "output": {"message": DONE}},
        {"messages": [ASK, DONE], "output": DONE},
        {"contents": [ASK], "candidates": [{"content": DONE}]},
        {"inputs": {"messages": [["user", "Pay bill 7."]]}, "outputs": {"messages": [ASK, DONE]}},
        {"inputs": {"messages": [[ASK]]}, "outputs": {"generations": [[{"message": DONE}]]}},
        {"input": json.dumps([ASK]), "output": json.dumps(DONE)},
        {"input": [ASK], "output": "Paid."},
        {"messages": [ASK, DONE], "steps": [{"usage": 3}]},
        {"messages": [ASK], "response": "Paid."},
        {"messages": [ASK, DONE], "output": "graded B"},
    ],
)
def test_a_request_and_its_reply_are_one_chat(record):
    assert said(record) == [("user", "Pay bill 7."), ("assistant", "Paid.")]


CALL = {"id": "c", "type": "function", "function": {"name": "pay", "arguments": '{"id": 7}'}}
CALLS = {"role": "assistant", "tool_calls": [CALL]}
CHOSEN = {"choices": [{"message": CALLS}]}
BLOCK = {"type": "tool_use", "id": "c", "name": "pay", "input": {"id": 7}}
PART = {"functionCall": {"name": "pay", "args": {"id": 7}}}


def gemini(*parts):
    return {"candidates": [{"content": {"role": "model", "parts": parts}}]}


@pytest.mark.parametrize(
    "record",
    [
        {"messages": [ASK], "completion": CHOSEN},
        {"messages": [ASK], "result": reply(BLOCK)},
        {"messages": [ASK], "message": CALLS},
        {"messages": [ASK], "response": [BLOCK]},
        {"messages": [ASK], "output": "Paid.", "response": CHOSEN},
        {"messages": [ASK], **reply(BLOCK)},
        {"request": {"body": {"messages": [ASK]}}, "response": {"body": json.dumps(CHOSEN)}},
        {"request": {"input": "Pay."}, "response": {"input": "Pay.", "output": [CALLS]}},
        {"request": {"messages": [ASK, CALLS]}, "response": {"error": {"code": 429}}},
        {"contents": "Pay.", "response": [gemini({"text": "Paying."}), gemini(PART)]},
        {"contents": "Pay.", "response": gemini(PART | {"text": ""})},
        {
            "contents": [ASK],
            "response": gemini({"text": "Paid."})
            | {"automatic_function_calling_history": [ASK, {"role": "model", "parts": [PART]}]},
        },
    ],
)
def test_a_call_is_found_however_the_exchange_was_logged(record):
    assert [step.action for step in run_of(record).steps] == [PAID.action]
    assert [role for role, _ in said(record)].count("user") == 1


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("intermediate_steps", [[{"tool": "pay", "tool_input": {"id": 7}}, "paid"]]),
        ("steps", [{"toolCalls": [{"toolName": "pay"}]}]),
        ("trajectory", [ASK, CALLS]),
        ("tool_calls", [CALL]),
        ("messages", [ASK, DONE | {"additional_kwargs": {"tool_calls": [CALL]}}]),
        ("messages", [ASK, DONE | {"parts": [{"type": "tool-invocation"}]}]),
        ("messages", [ASK, {"role": "assistant", "content": reply(BLOCK)}]),
    ],
)
def test_a_chat_is_not_stored_without_the_calls_that_it_holds(key, value):
    with pytest.raises(UsageError, match=f"'{key}' holds a tool call"):
        run_of({"messages": [ASK, DONE], key: value})


def test_calls_that_were_only_offered_or_expected_are_passed_over():
    tool = {"type": "function", "function": {"name": "pay", "parameters": {}}}
    beside = {"tools": [tool], "tool_choice": tool, "expected": CALLS, "result": {"delta": 0.1}}
    assert run_of({"messages": [ASK, DONE]} | beside).steps == []


@pytest.mark.parametrize("chunks", [[{"choices": [{"delta": DONE}]}], 'data: {"choices": []}'])
def test_a_streamed_reply_is_refused(chunks):
    with pytest.raises(UsageError, match="stream of chunks"):
        run_of({"messages": [ASK], "response": chunks})


def test_a_logged_request_keeps_its_user_and_its_system_prompt():
    request = {"messages": [ASK], "user": "ann", "config": {"system_instruction": "Be brief."}}
    assert read_record({"request": request}).user == "ann"
    assert said({"request": request})[0] == ("system", "Be brief.")
    assert read_record(RUN | {"request": {"user": "root"}}).user is None


def test_a_file_that_a_pydantic_ai_tool_returns_leaves_no_bytes():
    image = {"kind": "binary", "data": "AAAA", "media_type": "image/png"}
    parts = [
        {"part_kind": "tool-call", "tool_name": "draw"},
        {"part_kind": "tool-return", "tool_name": "draw", "content": ["a map", image]},
    ]
    [step] = run_of({"messages": [ASK, {"kind": "response", "parts": parts}]}).steps
    assert step.observation == '["a map", "[binary]"]'


def test_media_leave_a_marker_and_never_their_bytes():
    parts = [
        {"type": "image", "source": {"type": "base64", "data": "AAAA"}},
        {"type": "input_image", "image_url": "https://example.com/a.png"},
        {"inlineData": {"mimeType": "image/png", "data": "AAAA"}},
        {"image": {"format": "png", "source": {"bytes": "AAAA"}}},
    ]
    assert said({"messages": [ASK | {"content": parts}]}) == [
        ("user", "[image]\n[input_image: https://example.com/a.png]\n[inline_data]\n[image]")
    ]


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (
            {"messages": [ASK, reply({"type": "act", "tool": "pay"})]},
            "message 2: a part of type 'act'",
        ),
        ({"messages": [ASK, reply({"invoke": {}})]}, "its keys are ['invoke']"),
        ({"messages": [ASK, DONE | {"toolInvocations": [{}]}]}, "the key 'tool_invocations'"),
        ({"messages": [ASK, {"role": "assistant", "did": "pay"}]}, "its keys are ['role', 'did']"),
        ({"messages": [ASK, {"role": "env", "content": "paid"}]}, "the role 'env'"),
        ({"messages": [ASK, {"type": "new_step", "code": "a"}]}, "an item of type 'new_step'"),
        ({"messages": [ASK, DONE, {"role": "tool", "content": "paid"}]}, "but no tool call"),
        (
            {"messages": [{"kind": "request", "parts": [{"part_kind": "new", "content": "a"}]}]},
            "of kind 'new'",
        ),
        ({"input": [ASK], "output": {"update": {}}}, "its output is not understood"),
        ({"conversations": [{"from": "human"}]}, "its keys are ['from']"),
        (RUN | {"steps": [RUN["steps"][0] | {"failed": "partly"}]}, "not 'partly'"),
        (RUN | {"success": None, "score": 0.5}, "could be a success or a failure"),
        (RUN | {"success": 0.5}, "success must be true or false, not 0.5"),
        (RUN | {"created_at": "01/02/2026"}, "not '01/02/2026'"),
    ],
)
def test_what_is_not_understood_is_refused_by_name(record, cause):
    with pytest.raises(UsageError) as raised:
        run_of(record)
    assert cause in str(raised.value)


def places(data):
    for key, value in data.items() if isinstance(data, dict) else enumerate(data):
        yield data, key
        if isinstance(value, dict | list):
            yield from places(value)


LINES = [
    line
    for log in sorted(Path(__file__).with_name("logs").glob("*.jsonl"))
    for line in log.read_text("utf-8").splitlines()[:3]
]
ODD = [None, True, 0, -1.5, 1e400, "", "x", "[", [], [[]], [1], {}, {"type": []}, {"text": {}}]


@settings(max_examples=300, deadline=None, database=None, derandomize=True)
@given(st.sampled_from(LINES), st.integers(0, 10_000), st.sampled_from(ODD))
def test_a_damaged_log_is_read_or_refused_and_never_crashes(line, place, odd):
    record, traces = json.loads(line), Gathered()
    found = list(places(record))
    holder, key = found[place % len(found)]
    holder[key] = odd
    try:
        taken = traces.take(record, 1)
        records = [r for _, r in traces.records() if isinstance(r, dict)] if taken else [record]
        runs = [run_of(r if isinstance(r, dict) else {"messages": r}) for r in records]
    except UsageError:
        return
    assert all(run.task.strip() for run in runs)
