"""A message with a role: OpenAI's chat, and the shell around most other formats' parts."""

import re
from collections.abc import Iterator, Mapping

from memcon_async.records.readers import _values as values
from memcon_async.records.readers._conversation import (
    Call,
    Event,
    Media,
    Passed,
    Result,
    Said,
    call,
    result,
)
from memcon_async.records.readers._values import Fields
from memcon_async.records.readers.formats import anthropic, bedrock, gemini, genai, responses
from memcon_async.records.readers.formats._content import (
    TEXTS,
    kind_of,
    part_text,
    passed_over,
    result_text,
    unsaid,
)

_ROLES = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "agent", "bot"), "assistant"),
    **dict.fromkeys(("gpt", "chatgpt", "bing", "bard"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function", "toolresult", "tool_result"), "tool"),
    **dict.fromkeys(("observation", "function_response", "tool_response"), "tool"),
    **dict.fromkeys(("function_call", "tool_call"), "call"),
}
_BODY = ("content", "parts", "text", "refusal", "value")
_CALLS = ("tool_calls", "invalid_tool_calls", "function_call")
_ABOUT_TOOLS = re.compile(r"(?:tool|function)_?(?:call|use|invocation|result|response|request)s?")
_SCHEMAS = {"parameters", "input_schema", "description"}
_PART_READERS = (anthropic.read, bedrock.read, gemini.read, genai.read)


def read(message: Fields) -> Iterator[Event]:
    # Gemini takes parts without a role for the user's. ShareGPT has `from` and `value`.
    given = values.first(message, "role", "from") or ("user" if "parts" in message else None)
    if given is None and isinstance(message.get("type"), str):
        yield from passed_over("an item of type", message["type"], message)
        return
    if not isinstance(given, str):
        raise values.unknown("it has no role, and", message)
    if not (role := _ROLES.get(given.strip().lower())):
        raise values.unknown("the role", given)
    content, calls = values.first(message, *_BODY), _calls(message)
    if role == "call":
        yield from written_calls(content)
        return
    if role == "tool" and _is_definition(message):
        yield Passed("tool definition")
        return
    if role == "tool" and "parts" not in message and not _holds_results(message):
        id = values.first(message, "tool_call_id", "tool_use_id", "call_id")
        tool = values.first(message, "tool_name", "name")
        if not message.keys() & _BODY:
            raise values.unknown("it has no content, and", message)
        yield result(id, tool, result_text(content), values.failed(message))
        return
    for key, value in message.items():
        if value and key not in _CALLS and _ABOUT_TOOLS.fullmatch(key):
            raise values.unknown("the key", key)
    if content is None and isinstance(spoken := message.get("audio"), Mapping):
        content = spoken.get("transcript") or "[audio]"
    if content is None and not calls and not message.keys() & {*_BODY, *_CALLS}:
        if any(value is not None for key, value in message.items() if key != "role"):
            raise values.unknown("it has no content, and", message)
        yield Passed("message with no content")
    # LangChain lists a provider's calls twice: in the content as they came, and in its own form.
    listed = {made.id for made in calls if isinstance(made, Call)}
    said = [
        event
        for event in read_content(role, content)
        if not (isinstance(event, Call) and event.id in listed)
    ]
    # Where the calls hold their results, as in STATE-Bench, the text is the answer after them.
    answered = any(isinstance(event, Result) for event in calls)
    yield from calls + said if answered else said + calls


def written_calls(given: object) -> list[Event]:
    """Return the calls that a text spells in JSON."""
    made = values.decoded(given.strip() if isinstance(given, str) else given)
    if not (made and isinstance(made, dict | list)):
        raise values.unknown("the tool call", given)
    return _calls({"tool_calls": made if isinstance(made, list) else [made]})


def _is_definition(message: Fields) -> bool:
    """Whether it is one of the tools on offer, which Langfuse lists among the messages."""
    content = message.get("content")
    if not isinstance(content, Mapping) or message.keys() != {"role", "content"}:
        return False
    tool = content.get("function", content)
    return isinstance(tool, Mapping) and "name" in tool and bool(tool.keys() & _SCHEMAS)


def read_content(role: str, content: object) -> Iterator[Event]:
    if not isinstance(content, list | tuple):
        if isinstance(content, Mapping) and (events := _read_part(role, content)):
            yield from events
        elif content is not None:
            yield Said(role, values.text(content))
        return
    for part in content:
        if (events := _read_part(role, part)) is None:
            if not (kind := values.first(values.fields("a part", part), "type", "kind")):
                raise values.unknown("a part", part)
            events = passed_over("a part of type", kind, part)
        yield from events


def _read_part(role: str, given: object) -> list[Event] | None:
    if isinstance(given, str):
        return [Said(role, given)]
    part = values.fields("a part", given)
    if part.get("type") == "non_standard":  # LangChain's wrapper of a provider's own block.
        inner = part.get("value")
        return [*read_content(role, [inner])] if inner else [Passed("non_standard")]
    if (events := [] if part.get("thought") is True else unsaid(kind_of(part))) is not None:
        return events
    text = part_text(part)
    said: list[Event] = (
        [] if text is None else [(Said if kind_of(part) in TEXTS else Media)(role, text)]
    )
    for reader in _PART_READERS:
        if (events := reader(role, part)) is not None:
            return said + events if text else events
    if said:
        return said
    return list(responses.read(part)) if responses.fits(part) else None


def _holds_results(message: Fields) -> bool:
    """Whether a tool's message only wraps results that name their own calls."""
    content = message.get("content")
    return isinstance(content, list) and any(
        isinstance(part, Mapping)
        and (part.keys() & {"toolResult", "tool_use_id"} or part.get("type") == "tool-result")
        for part in content
    )


def _calls(message: Fields) -> list[Event]:
    if message.keys().isdisjoint(_CALLS):
        return []
    given = [
        *values.listed("tool_calls", values.decoded(message.get("tool_calls")) or []),
        *values.listed("invalid_tool_calls", message.get("invalid_tool_calls") or []),
    ]
    if not given and message.get("function_call"):
        given = [message["function_call"]]
    calls: list[Event] = []
    for each in given:
        made = values.fields("a tool call", each)
        tool = values.fields("a tool call", values.first(made, "function", "custom") or made)
        id = values.first(made, "id", "tool_call_id", "call_id")
        name = values.first(tool, "name", "tool_name")
        calls.append(call(id, name, genai.arguments(tool)))
        if "result" in made:
            calls.append(result(id, name, result_text(made["result"]), values.failed(made)))
    return calls
