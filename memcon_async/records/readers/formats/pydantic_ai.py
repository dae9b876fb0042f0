"""Pydantic AI's messages, from `all_messages_json` or `ModelMessagesTypeAdapter`."""

from collections.abc import Iterator, Mapping

from memcon_async.records.readers import _values as values
from memcon_async.records.readers._conversation import Event, Said, call, result
from memcon_async.records.readers._values import Fields
from memcon_async.records.readers.formats._content import passed_over, unsaid
from memcon_async.records.readers.formats.chat import read_content

_ROLES = {"system-prompt": "system", "user-prompt": "user", "text": "assistant"}


def fits(message: Fields) -> bool:
    return message.get("kind") in ("request", "response") and "parts" in message


def read(message: Fields) -> Iterator[Event]:
    for given in values.listed("parts", message["parts"]):
        part = values.fields("a part", given)
        kind, content = str(part.get("part_kind")), part.get("content")
        id, tool = part.get("tool_call_id"), part.get("tool_name")
        if kind in _ROLES:
            yield from read_content(_ROLES[kind], content)
        elif kind.endswith("tool-call"):
            yield call(id, tool, part.get("args"))
        elif kind.endswith("tool-return") or (kind == "retry-prompt" and tool):
            failed = kind == "retry-prompt" or part.get("outcome") not in (None, "success")
            yield result(id, tool, values.text(_without_bytes(content)), failed)
        elif kind == "file":
            yield Said("assistant", "[file]")
        elif kind == "speech":
            role = "user" if part.get("speaker") == "user" else "assistant"
            yield Said(role, values.text(part.get("transcript")) or "[audio]")
        elif (events := unsaid(kind)) is not None:
            yield from events
        elif not (kind.startswith("instruction") or kind.endswith("-delta")):
            yield from passed_over("a part of kind", kind, part)


def _without_bytes(content: object) -> object:
    """A tool may return a file, alone or in a list."""
    items = content if isinstance(content, list) else [content]
    items = [
        "[binary]"
        if isinstance(it, Mapping) and it.get("kind") == "binary" and "media_type" in it
        else it
        for it in items
    ]
    return items if isinstance(content, list) else items[0]
