"""Spans in one form: from OTLP, in the GenAI or OpenInference conventions, and from Langfuse."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from memcon_async.errors import UsageError
from memcon_async.records.readers import _values as values
from memcon_async.records.readers._chats import read_events, reply_events
from memcon_async.records.readers._conversation import Call, Event, Result, call
from memcon_async.records.readers._values import Fields
from memcon_async.records.readers.formats import is_message, read_message

_MODEL_CALLS = ("chat", "generate_content", "text_completion")
_OLDER = ("gen_ai.prompt", "gen_ai.completion", "ai.prompt")
_WHOLE = "the trace"
_WRAPPERS = ("message", "message_content", "tool_call")
"""OpenInference puts one of these words after each index in a key."""


@dataclass(slots=True, eq=False)
class Span:
    trace: str
    id: str
    parent: str | None
    start: float
    conversation: str | None
    user: str | None
    place: Any = None
    agent: str | None = None
    is_model_call: bool = False
    unread: bool = False
    """It has messages in older conventions."""
    asked: Sequence[Event] = ()
    answered: Sequence[Event] = ()
    tool: tuple[Call, Result] | None = None
    fault: str | None = None
    """Why it cannot be read. Its whole conversation is then refused."""
    in_tool: bool = False
    wraps_messages: bool = False
    under_messages: bool = False


def read_spans(record: Fields) -> list[Span] | None:
    """Return the spans of an OTLP batch or of a row of Langfuse's, or `None` if it is neither."""
    if record.get("resource_spans") is not None:
        resources = values.listed("resourceSpans", record["resource_spans"])
        scopes = (
            it
            for each in resources
            for it in _each(values.fields("a resource", each), "scope_spans")
        )
        return [_otlp(span) for scope in scopes for span in _each(scope, "spans")]
    if record.keys() & {"task", "steps", "messages"}:
        return None
    if record.keys() >= {"id", "trace_id", "type", "start_time"}:
        return [_langfuse(record, record["trace_id"], record["start_time"])]
    if record.keys() >= {"id", "timestamp", "session_id"} and record.keys() & {
        "public",
        "bookmarked",
    }:
        # A row of the older export's traces, which alone names the session and the user.
        return [_langfuse(record, record["id"], record["timestamp"])]
    return None


def _otlp(given: Fields) -> Span:
    trace, id = values.name(given.get("trace_id")), values.name(given.get("span_id"))
    if not trace or not id:
        raise UsageError("a span has no traceId or no spanId")
    held: dict[str, Any] = {}
    for holder in (*_each(given, "events"), given):  # Messages may be on an event of the span.
        held |= _attributes(holder.get("attributes"))
    span = Span(
        *(trace, id, values.name(given.get("parent_span_id"))),
        start=values.timestamp(str(given.get("start_time_unix_nano") or 0).zfill(9)) or 0,
        conversation=values.name(values.first(held, "gen_ai.conversation.id", "session.id")),
        user=values.name(values.first(held, "user.id", "enduser.id")),
        agent=values.name(held.get("gen_ai.agent.name")),
    )
    operation, kind = held.get("gen_ai.operation.name"), held.get("openinference.span.kind")
    try:
        if operation == "execute_tool" or kind == "TOOL":
            status = values.fields("its status", given.get("status") or {})
            told = values.first(held, "gen_ai.tool.call.result", "tool_response", "output.value")
            span.tool = _tool(
                values.first(held, "gen_ai.tool.call.id", "tool.id"),
                values.first(held, "gen_ai.tool.name", "tool.name") or given.get("name"),
                values.first(held, "gen_ai.tool.call.arguments", "tool_arguments", "input.value"),
                status.get("message") if told is None else told,
                failed=values.name(status.get("code")) in ("2", "STATUS_CODE_ERROR"),
            )
        elif "gen_ai.input.messages" not in held and (
            kind == "LLM" or any(key.startswith("llm.input_messages.") for key in held)
        ):
            span.is_model_call = True
            span.asked, span.answered = (
                _openinference(held, "input"),
                _openinference(held, "output"),
            )
        else:
            span.unread = any(it.startswith(_OLDER) and it != "gen_ai.prompt.name" for it in held)
            span.is_model_call = operation in _MODEL_CALLS or span.unread
            if asked := _genai(held, "gen_ai.input.messages"):
                system = values.decoded(held.get("gen_ai.system_instructions"))
                span.asked = read_message({"role": "system", "content": system})[0] + asked
            span.answered = _genai(held, "gen_ai.output.messages")
    except UsageError as error:
        span.fault = f"span {id:.32}: {error}"
    return span


def _langfuse(row: Fields, trace: object, start: object) -> Span:
    trace, id = values.name(trace), values.name(row.get("id"))
    if not trace or not id:
        raise UsageError("an observation has no id or no trace_id")
    kind = values.text(row.get("type")).strip().upper()
    parent = values.name(row.get("parent_observation_id")) or (_WHOLE if kind else None)
    session, user = values.name(row.get("session_id")), values.name(row.get("user_id"))
    span = Span(trace, id if kind else _WHOLE, parent, values.timestamp(start) or 0, session, user)
    try:
        if kind == "TOOL":
            told = row.get("output") or row.get("status_message")
            failed = values.failed({"status": row.get("level")})
            span.tool = _tool(None, row.get("name"), row.get("input"), told, failed=failed)
        elif kind == "GENERATION":
            span.is_model_call = True
            span.asked, span.answered = _request(row.get("input")), reply_events(row.get("output"))
        elif not kind:  # These count only if none of its observations is a model call.
            with suppress(UsageError):
                span.asked, span.answered = (
                    _request(row.get("input")),
                    reply_events(row.get("output")),
                )
    except UsageError as error:
        span.fault = f"observation {id:.32}: {error}"
    return span


def _tool(
    id: object, name: object, given: object, told: object, *, failed: bool
) -> tuple[Call, Result]:
    made = call(id, name, given)
    with suppress(UsageError):  # LangChain's tools give a whole message, which names its call.
        events = read_message(message)[0] if is_message(message := values.decoded(told)) else []
        if events and isinstance(outcome := events[0], Result):
            return made._replace(id=outcome.id), outcome._replace(failed=failed or outcome.failed)
    return made, Result(made.id, made.tool, values.text(told), failed)


def _request(given: object) -> list[Event]:
    if isinstance(given := values.decoded(given), str) and given.startswith(('[{"', '{"')):
        raise UsageError("its input is not JSON. A limit on its length may have cut it")
    return [event for event, _ in read_events({"input": given or None}) or ()]


def _genai(held: Fields, key: str) -> list[Event]:
    messages = values.decoded(held.get(key)) or []
    if isinstance(messages, str):
        raise UsageError(f"{key} is not JSON. A limit on attributes' length may have cut it")
    return [event for it in values.listed(key, messages) for event in read_message(it)[0]]


def _openinference(held: Fields, side: str) -> list[Event]:
    """Read one side of a model call, which is there twice: as it was sent, and a key to a field.

    The second is the standard, but it marks no errors, and a span keeps only 128 attributes.
    """
    tree: dict[str, Any] = {}
    for key, value in held.items():
        if key.startswith(prefix := f"llm.{side}_messages."):
            *path, last = (it for it in key[len(prefix) :].split(".") if it not in _WRAPPERS)
            branch = tree
            for name in path:
                branch[name] = values.fields(key, branch.get(name, {}))
                branch = branch[name]
            branch[last] = value
    messages = [
        it
        for it in values.listed("its messages", _listed(tree))
        if "role" in values.fields("a message", it)
    ]
    spread = [e for it in messages for e in read_message({"content": it.get("contents")} | it)[0]]
    with suppress(UsageError):
        if not isinstance(sent := values.decoded(held.get(f"{side}.value")), str) or not spread:
            return max((_request if side == "input" else reply_events)(sent), spread, key=len)
    return spread


def _listed(tree: object) -> Any:
    """Make a list of each object whose keys are indexes."""
    if not isinstance(tree, dict):
        return tree
    if all(map(str.isdecimal, tree)):
        return [_listed(tree[key]) for key in sorted(tree, key=int)]
    return {key: _listed(branch) for key, branch in tree.items()}


def _each(holder: Fields, key: str) -> list[Fields]:
    return [values.fields(f"each of {key}", it) for it in values.listed(key, holder.get(key) or [])]


def _attributes(pairs: object) -> dict[str, Any]:
    return {str(it.get("key")): _value(it.get("value")) for it in _each({"pairs": pairs}, "pairs")}


def _value(typed: object) -> Any:
    for kind, value in values.fields("an attribute's value", typed or {}).items():
        if kind in ("array_value", "kvlist_value"):
            items = values.listed("values", values.fields(kind, value).get("values") or [])
            return list(map(_value, items)) if kind == "array_value" else _attributes(items)
        if kind == "int_value" and isinstance(value, str):  # JSON could lose digits of a number.
            return int(value) if value.removeprefix("-").isdecimal() and len(value) < 21 else value
        return value
    return None
