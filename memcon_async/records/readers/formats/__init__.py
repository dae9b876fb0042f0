"""One module for each format of message. Each turns a message or a part of one into events.

Formats are told apart by their keys, message by message and part by part, since frameworks pass
their providers' parts on as they came.
"""

from collections.abc import Iterator, Mapping
from itertools import groupby

from memcon_async.records.readers import _values as values
from memcon_async.records.readers._conversation import Event, Result, Said
from memcon_async.records.readers._values import Fields
from memcon_async.records.readers.formats import _tags, chat, langchain, pydantic_ai, responses

__all__ = ["is_message", "read_message", "read_parts"]


def is_message(given: object) -> bool:
    """Whether this is one message of a conversation, and not a whole record."""
    if not isinstance(given, Mapping):
        return False
    it = values.fields("it", given)
    if it.keys() & {"task", "steps", "messages", "contents"}:
        return False
    roled = "role" in it or "parts" in it or it.keys() >= {"from", "value"}
    return roled or langchain.fits(it) or responses.fits(it)


def read_message(given: object, *, tags: bool = True) -> tuple[list[Event], str | None]:
    """Return what a message holds, and the name of its author if it gives one.

    Args:
        tags: Its text may hold calls and results, written as tags.
    """
    if isinstance(given, list | tuple) and [type(item) for item in given] == [str, str]:
        given = {"role": given[0], "content": given[1]}  # LangChain's shorthand.
    message = values.fields("it", given)
    if langchain.fits(message):
        message = langchain.as_chat(message)
    events = read_parts(message)
    held = [it for event in events for it in _tags.read(event)] if tags else list(events)
    author = values.name(message.get("name")) if "role" in message else None
    return held if len(held) == 1 else list(_joined(held)), author


def read_parts(message: Fields) -> Iterator[Event]:
    """Yield what a message holds, part by part, or raise `UsageError` if it is not understood."""
    if pydantic_ai.fits(message):
        return pydantic_ai.read(message)
    return responses.read(message) if responses.fits(message) else chat.read(message)


def _joined(events: list[Event]) -> Iterator[Event]:
    """Make one turn of a message's neighbouring texts. They come before calls yet to be run."""
    if not any(isinstance(event, Result) for event in events):
        events.sort(key=lambda event: not isinstance(event, Said))
    for role, group in groupby(events, lambda event: isinstance(event, Said) and event.role):
        if isinstance(role, str):
            yield Said(role, "\n".join(it.text for it in group if isinstance(it, Said) and it.text))
        else:
            yield from group
