"""Where a record keeps its messages: in one list, or as a request and its reply."""

from collections.abc import Mapping, Sequence
from typing import Any

from memcon_async.errors import UsageError
from memcon_async.records import checks as check
from memcon_async.records.readers import _values as values
from memcon_async.records.readers._conversation import (
    ANSWER,
    Call,
    Conversation,
    Event,
    Passed,
    Result,
    Said,
    is_reply,
)
from memcon_async.records.readers._stray import refuse_stray_calls
from memcon_async.records.readers._values import Fields
from memcon_async.records.readers.formats import is_message, read_message, responses

_LISTS = ("messages", "contents")
_TURNS = ("conversations", "conversation")
"""These may also hold a conversation's id."""
_ASKED = ("input", "inputs", "request")
_ANSWERED = ("output", "outputs", "response", "choices", "candidates")
_CHOICES = ("choices", "candidates", "generations")
"""Of several, the first counts."""
_IN_REPLY = (*_ANSWERED, "completion", "result", "body", "generations", "message", "content")
_IN_REQUEST = (*_ASKED, *_IN_REPLY)
_SYSTEM = ("system", "system_instruction", "instructions")
_BLOCKS = ("text", "thinking", "redacted_thinking", "tool_use", "server_tool_use")
_DEEPEST = 7
_ANSWER_TAKEN = "Final result processed."
_STREAMED = "its reply is a stream of chunks: save the whole response instead"


def read_chat(record: Fields) -> Conversation | None:
    """Return the conversation that a record holds, if it holds one."""
    whole = values.first(record, *_LISTS)
    if isinstance(whole, Conversation):
        return whole
    if (events := read_events(record)) is None:
        return None
    chat = Conversation()
    for event, agent in events:
        chat.add(event, agent)
    if not chat.steps and any(said["role"] == "tool" for said in chat.dialogue):
        raise UsageError("it holds a tool's result, but no tool call in a form that is understood")
    # A structured answer and a request for approval look like calls, and have been read.
    read = "mcp_approval_request" in chat.passed or any(isinstance(it, Call) for it, _ in events)
    if not read:
        refuse_stray_calls(record)
    return chat


def read_events(record: Fields) -> list[tuple[Event, str | None]] | None:
    """Return all that a record's messages hold, each with its author."""
    whole = values.first(record, *_LISTS)
    if whole is None and isinstance(turns := values.decoded(values.first(record, *_TURNS)), list):
        whole = turns
    asked = values.decoded(values.first(record, *_ASKED) if whole is None else whole)
    answered = values.first(record, *_ANSWERED)
    if isinstance(whole, int) and "steps" in record:  # It counts them.
        return None
    messages: Sequence[Any]
    if isinstance(asked, str) and "steps" not in record and record.get("messages") is None:
        messages = [{"role": "user", "content": asked}]
    elif whole is not None:
        messages = values.listed("messages", asked)
    else:
        messages = _find(asked, _IN_REQUEST)
    replies = _under(record, _IN_REPLY) or _bare_reply(record, answered)
    if whole is None and not messages and not replies:
        return None

    before, after = _events("message", messages), _events("reply", replies)
    if before and {event for event, _ in before} <= {event for event, _ in after}:
        before = []  # A graph's output is its whole state.
    elif after and before[-len(after) :] == after:
        after = []
    elif not replies and answered and not (before and is_reply(before[-1][0])):
        if isinstance(answered, str):
            after = [(Said("assistant", answered), None)]
        elif whole is not None:  # Beside `messages`, it may be a grader's output.
            refuse_stray_calls({key: record.get(key) for key in _ANSWERED})
        elif not (isinstance(answered, Mapping) and answered.get("error")):  # No reply came.
            raise values.unknown("its output", answered)
    events = before + after
    system = _system(record, asked, messages)
    return [*((said, None) for said in system if (said, None) not in events), *events]


def reply_events(given: object) -> list[Event]:
    """Return what a model's reply holds, where that is logged apart from its request."""
    reply = values.decoded(given) or ""
    found = _find(reply, _IN_REPLY) or _bare_reply({}, reply)
    if not found and not isinstance(reply, str):
        refuse_stray_calls({"output": reply})
    messages = found or [{"role": "assistant", "content": values.text(reply)}] * bool(reply)
    return [event for event, _ in _events("reply", messages)]


def request_user(record: Fields) -> Any:
    """Return the `user` of a logged request, as OpenAI's has one."""
    request = values.decoded(record.get("request"))
    for _ in range(2):
        if not isinstance(request, Mapping):
            break
        if request.keys() & {"messages", "input"}:
            return request.get("user")
        request = values.decoded(request.get("body"))
    return None


def _find(given: Any, keys: Sequence[str], depth: int = 0) -> Sequence[Any]:
    """Return the messages in a request, a response or a graph's state, under any of the keys."""
    given = values.decoded(given)
    if is_message(given):
        return [given]
    if depth > _DEEPEST or not given:
        return []
    if isinstance(given, list | tuple):
        if any(map(is_message, given)):
            return given
        return [message for part in given for message in _find(part, keys, depth + 1)]
    if not isinstance(given, Mapping):
        return []
    inner = values.fields("it", given)
    if isinstance(listed := values.first(inner, *_LISTS), list):
        return _find(listed, keys, depth + 1) or listed
    if "input" in keys and isinstance(text := values.first(inner, "input", "contents"), str):
        return [{"role": "user", "content": text}]
    if isinstance(inner.get("delta"), Mapping):
        raise UsageError(_STREAMED)
    return _under(inner, keys, depth)


def _under(holder: Fields, keys: Sequence[str], depth: int = 0) -> Sequence[Any]:
    for key in keys:
        given = holder.get(key)
        if key in _CHOICES and isinstance(given, list):
            while given and isinstance(given[0], list):  # LangChain has a list for each prompt.
                given = given[0]
            given = given[:1]
        if found := _find(given, keys, depth + 1):
            # Gemini's SDK runs Python tools itself, and keeps those turns beside its answer.
            ran = holder.get("automatic_function_calling_history") or []
            return [*values.listed("its history of calls", ran), *found]
    return []


def _bare_reply(record: Fields, answered: object) -> list[Any]:
    """Return a reply that was saved as its content alone, or merged with its request."""
    if isinstance(answered, str) and answered.startswith(("data: {", "event: message_start")):
        raise UsageError(_STREAMED)
    opening = answered[0] if isinstance(answered, list) and answered else None
    if isinstance(opening, Mapping) and opening.get("type") in _BLOCKS:
        return [{"role": "assistant", "content": answered}]
    if record.get("role") == "assistant" and record.get("content"):
        return [{"role": "assistant", "content": record["content"]}]
    return []


def _events(what: str, messages: Sequence[Any]) -> list[tuple[Event, str | None]]:
    events: list[tuple[Event, str | None]] = []
    for number, message in enumerate(responses.with_refusals(messages), 1):
        try:
            held, agent = read_message(message)
            for event in held:
                if not isinstance(event, Passed):
                    check.text("a text", event.action if isinstance(event, Call) else event.text)
                events.append((event, agent))
        except UsageError as error:
            raise UsageError(f"{what} {number}: {error}") from None
    # The call that gives Pydantic AI's answer may have any name, but always has this result.
    answers = {it.id for it, _ in events if isinstance(it, Result) and it.text == _ANSWER_TAKEN}
    for number, (it, agent) in enumerate(events):
        if isinstance(it, Call) and it.id and it.id in answers:
            events[number] = Call.of(ANSWER, it.arguments, it.id), agent
    return events


def _system(record: Fields, asked: object, messages: Sequence[Any]) -> list[Said]:
    """Return the system prompt, if it is kept beside the messages or, by Pydantic AI, on them."""
    requests = [it for it in (record, asked) if isinstance(it, Mapping)]
    inside = [it.get(key) for it in requests for key in ("config", "body")]
    for holder in (*requests, *inside, *messages[:1]):
        given = isinstance(holder, Mapping) and values.first(values.fields("it", holder), *_SYSTEM)
        if given:
            content = given.get("parts", given) if isinstance(given, Mapping) else given
            try:
                events, _ = read_message({"role": "system", "content": content})
            except UsageError as error:
                raise UsageError(f"the system prompt: {error}") from None
            return [event for event in events if isinstance(event, Said)]
    return []
