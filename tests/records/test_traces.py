import json
from itertools import count

import pytest

from memcon_async import MemCon, RecordError, Step, UsageError
from memcon_async.records.readers import Gathered, read_record

clock = count(1767225600 * 10**9, 10**6)


def span(id, parent=None, trace="t", failed=False, **attributes):
    """`input_messages` stands for `gen_ai.input.messages`, and so on."""
    pairs = [
        {
            "key": ("" if key == "user_id" else "gen_ai.") + key.replace("_", "."),
            "value": {"stringValue": value if isinstance(value, str) else json.dumps(value)},
        }
        for key, value in attributes.items()
    ]
    ids = {"traceId": trace, "spanId": id, "parentSpanId": parent}
    status = {"code": 2, "message": "broke"} if failed else {}
    return ids | {"startTimeUnixNano": str(next(clock)), "attributes": pairs, "status": status}


def model(id, asked, answered, **more):
    return span(id, operation_name="chat", input_messages=asked, output_messages=answered, **more)


def tool(id, name, **more):
    return span(id, operation_name="execute_tool", tool_name=name, **more)


def says(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def calls(name, id="0"):
    return {"role": "assistant", "parts": [{"type": "tool_call", "id": id, "name": name}]}


def gives(text, id="0"):
    return {"role": "tool", "parts": [{"type": "tool_call_response", "id": id, "response": text}]}


def batch(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


def read(*spans):
    traces = Gathered()
    for number, each in enumerate(reversed(spans), 1):
        assert traces.take(batch(each), number)
    records = []
    for _, record in traces.records():
        if isinstance(record, str):
            raise UsageError(record)
        records.append(read_record(record | {"success": True}))
    return sorted(records, key=lambda record: record.created_at)


@pytest.mark.parametrize("window", [1, 3, 100])
def test_a_call_may_be_sent_any_end_of_the_history(window):
    turn = [says("user", "Again."), calls("roll"), gives("six"), says("assistant", "Six.")]
    history = turn * 3
    spans = [
        model(f"s{n}", history[:n][-window:], [history[n]], trace=f"t{n // 4}", conversation_id="c")
        for n in range(1, len(history), 2)
    ]
    [record] = read(*spans)
    assert record.content.steps == [Step("roll({})", "six")] * 3
    assert [turn.text for turn in record.content.dialogue] == ["Again.", "Six."] * 3


def test_a_call_that_is_tried_again_and_the_agents_own_span_repeat_nothing():
    ask, done = says("user", "Pay."), says("assistant", "Paid.")
    [record] = read(
        span("a", operation_name="invoke_agent", input_messages=[ask], output_messages=[done]),
        model("b", [ask], [], parent="a", failed=True),
        model("c", [ask], [done], parent="a"),
    )
    assert (record.id, [turn.text for turn in record.content.dialogue]) == ("t", ["Pay.", "Paid."])


def test_tool_spans_fill_in_what_no_later_call_shows():
    [record] = read(
        model("a", [says("user", "Pay.")], [calls("pay")], agent_name="clerk"),
        tool("b", "pay", tool_call_id="0", failed=True, agent_name="clerk"),
        tool("c", "log", tool_call_arguments={"n": 1}, tool_call_result="ok", agent_name="scribe"),
        model("d", [says("user", "Sum up.")], [says("assistant", "Fine.")], parent="c"),
    )
    assert record.content.steps == [
        Step("pay({})", "broke", "clerk", failed=True),
        Step('log({"n": 1})', "ok", "scribe"),
    ]
    assert [turn.text for turn in record.content.dialogue] == ["Pay."]


def test_a_guests_conversation_is_not_given_to_the_one_user_in_its_trace():
    ann = model("a", [says("user", "Mine.")], [], conversation_id="A", user_id="ann")
    guest = model("b", [says("user", "A guest's.")], [], conversation_id="B")
    assert [(run.id, run.user) for run in read(ann, guest)] == [("A", "ann"), ("B", None)]


def test_a_call_in_older_conventions_is_refused_unless_another_span_tells_of_it():
    new = model("a", [says("user", "Roll.")], [calls("roll")])
    with pytest.raises(UsageError, match="latest GenAI conventions"):
        read(new, span("b", prompt_0_content="Again."))
    assert len(read(new, span("b", "a", prompt_0_content="Roll."))) == 1


def test_people_in_one_trace_are_kept_apart():
    records = read(
        span("job"),
        span("a", "job", user_id="ann"),
        model("b", [says("user", "Pay Ann's bill.")], [], parent="a"),
        model("c", [says("user", "Pay Bob's bill.")], [], parent="job", user_id="bob"),
    )
    assert [(r.user, r.content.task) for r in records] == [
        ("ann", "Pay Ann's bill."),
        ("bob", "Pay Bob's bill."),
    ]


@pytest.mark.parametrize(
    ("spans", "cause"),
    [
        ([span("a", operation_name="chat")], "capture message content"),
        ([span("a", prompt_0_content="Pay.")], "latest GenAI conventions"),
        ([span("a", operation_name="embeddings")], "no trace has a span of a model call"),
        ([span("a", input_messages='[{"role": "us')], "span a: gen_ai.input.messages is not JSON"),
        ([span("a", "b"), span("b", "a")], "its own ancestor"),
    ],
)
def test_a_trace_that_cannot_be_read_is_refused(spans, cause):
    with pytest.raises(UsageError, match=cause):
        read(*spans)


async def test_the_library_reads_traces_too():
    async with MemCon.open(":memory:") as memcon:
        spans = model("a", [says("user", "Pay.")], [calls("pay")]), tool("b", "pay")
        assert await memcon.import_episodes(map(batch, spans)) == 1
        assert [len(run["steps"]) async for run in memcon.export()] == [1]
        with pytest.raises(RecordError, match="record 2: trace t: its model calls"):
            await memcon.import_episodes([batch(), batch(span("a", operation_name="chat"))])
