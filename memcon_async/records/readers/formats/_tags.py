"""Calls and results that are written as tags in a message's text, as open models write them."""

import re
from collections.abc import Iterator

from memcon_async.records.readers import _values as values
from memcon_async.records.readers._conversation import Event, Result, Said, result
from memcon_async.records.readers.formats import chat

# A tag that is never closed takes the rest of the text, so that no text is searched twice.
_CALL = re.compile(
    r"(?s)\A\s*<think>.*?</think>|(?P<code>```.*?(?:```|\Z)|`[^`\n]*`)"
    r"|<(?P<tag>tool_calls?|tool_use|function_?calls?)>(?P<body>.*?)"
    r"(?:(?P<end></(?P=tag)>)|\Z)|(?P<bare><function=.*?(?:</function>|\Z))"
)
_FUNCTION = re.compile(r'(?s)<(function|invoke)(?:=| name=")([\w.:-]+)"?>(.*?)(?:</\1>|\Z)')
_PARAMETER = re.compile(r'(?s)<parameter(?:=| name=")([\w.-]+)"?>\n?(.*?)\n?(?:</parameter>|\Z)')
_RESULT = re.compile(
    r"(?s)\s*<((?:tool|function)_(?:response|result)s?)(?: [^<>]*)?>(.*?)(?:</\1>|\Z)"
)
# SWE-agent and OpenHands answer a call that is written as tags in the user's name, under these.
_HEADING = re.compile(r"OBSERVATION:\n|EXECUTION RESULT of \[([\w.:-]+)\]:\n")


def read(event: Event) -> Iterator[Event]:
    """Yield what an event's text holds. Tags that are quoted as code stay text."""
    if isinstance(event, Said) and event.role == "user" and (heading := _HEADING.match(event.text)):
        yield result(None, heading[1], event.text[heading.end() :])
    elif not isinstance(event, Said | Result) or "<" not in event.text:
        yield event
    elif isinstance(event, Result) or event.role == "user":
        yield from _results(event)
    elif event.role == "assistant":
        done = 0
        for tag in _CALL.finditer(event.text):
            spoken_of = tag["tag"] and not (
                tag["end"] or tag["body"].lstrip()[:1] in ("<", "{", "[")
            )
            if not (tag["code"] or spoken_of):
                yield from _results(Said(event.role, event.text[done : tag.start()].strip()))
                yield from _calls(body) if (body := tag["body"] or tag["bare"]) else ()
                done = tag.end()
        yield from _results(Said(event.role, event.text[done:].strip())) if done else [event]
    else:
        yield event


def _calls(body: str) -> list[Event]:
    if not (functions := _FUNCTION.findall(body) if body.lstrip().startswith("<") else []):
        return [*chat.written_calls(body.strip())]
    calls = [
        {"name": name, "arguments": dict(_PARAMETER.findall(inside)) or inside.strip()}
        for _, name, inside in functions
    ]
    return [*chat.written_calls(calls)]


def _results(event: Said | Result) -> Iterator[Event]:
    done, whole = 0, event if isinstance(event, Result) else Result(None, None, "")
    while tag := _RESULT.match(event.text, done):
        given, tool = values.decoded(tag[2].strip()), whole.tool
        named = isinstance(given, dict) and given.keys() - {"tool_call_id"} == {"name", "content"}
        text = values.text(given["content"]) if named else tag[2].strip()
        yield result(whole.id, given["name"] if named else tool, text, whole.failed)
        done = tag.end()
    if not done:
        yield event
    elif rest := event.text[done:].strip():
        yield Said(event.role if isinstance(event, Said) else "tool", rest)
