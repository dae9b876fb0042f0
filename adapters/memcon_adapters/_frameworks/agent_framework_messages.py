"""Reading Agent Framework's messages, and adding memory to them."""

from collections.abc import Container, Iterable, Sequence
from copy import copy
from dataclasses import replace
from itertools import pairwise, takewhile

from agent_framework import EXCLUDED_KEY, ChatContext, Content, Message

from memcon_adapters._frameworks import NOTE_KEY, Call, Entry, Note, Request, is_program, joined
from memcon_adapters._text import as_text

_PARSED_KEY = "memcon_parsed"
"""Marks a call that a program made. The framework itself forgets that."""


def entries_of(messages: Sequence[Message], *, not_from: Container[str] = ()) -> list[Entry]:
    """Read messages. Those that the providers in `not_from` added are not the user's."""
    entries: list[Entry] = []
    parsed = {
        content.call_id
        for message in messages
        for content in message.contents
        if _PARSED_KEY in content.additional_properties
    }
    for number, message in enumerate(messages):
        if message.additional_properties.get("_attribution", {}).get("source_id") in not_from:
            entries.append(Entry("other"))
            continue
        if message.role == "assistant":
            reply = _reply(number, message)
            before = entries[-1] if entries else None
            if before and before.role == "assistant" and _same_reply(before, reply):
                text, calls = before.text + reply.text, {**before.calls, **reply.calls}
                reply = replace(
                    entries.pop(), text=text, calls=calls, place=reply.place, note=reply.note
                )
            if reply.text or reply.calls or not _results(message):
                entries.append(reply)
        for index, result in _results(message):
            failed = result.exception is not None
            place = None if result.call_id in parsed else (number, index)
            entries.append(Entry("tool", _result_text(result), result.call_id, place, failed))
        if message.role == "user" and any(
            c.type in ("text", "data", "uri") for c in message.contents
        ):
            # Some clients would send a text of our own as a second message.
            texts = [(number, n) for n, content in enumerate(message.contents) if _is_text(content)]
            entries.append(
                Entry("user", message.text, message.message_id, max(texts, default=None))
            )
    return entries


def compacted(messages: Sequence[Message]) -> list[str]:
    """Return the ids of the notes whose memory compaction has left out of a request."""
    return [
        reply.note.id
        for before, reply in pairwise(entries_of(messages))
        if reply.note
        and before.place
        and messages[before.place[0]].additional_properties.get(EXCLUDED_KEY)
    ]


def mark(contents: Iterable[Content], note: Note, marked: set[str]) -> None:
    """Leave the note on the first text and the first call, as a handoff passes on only text."""
    for content in contents:
        if is_program(getattr(content.raw_representation, "caller", None)):
            content.additional_properties[_PARSED_KEY] = True
        if content.type not in marked and (content.type == "function_call" or _is_text(content)):
            marked.add(content.type)
            content.additional_properties[NOTE_KEY] = note.mark()


def with_memory(context: ChatContext, request: Request) -> list[Message]:
    sent = list(context.messages)
    for last, _ in request.stale:
        for number in takewhile(lambda n: sent[n].role == "assistant", range(last, -1, -1)):
            message = copy(sent[number])
            message.contents = [c for c in message.contents if not _is_bound(c)]
            sent[number] = context.record_message_replacement(message, sent[number])
    for (number, index), memory in request.inside:
        message = copy(sent[number])
        contents = message.contents = list(message.contents)
        longer = _longer_text if contents[index].type == "text" else _longer_result
        contents[index] = longer(contents[index], memory)
        sent[number] = context.record_message_replacement(message, sent[number])
    for (number, _), memory in reversed(request.after):
        sent.insert(number + 1, Message("user", [memory]))
    return [m for m in sent if m.contents] if request.stale else sent


def _reply(number: int, message: Message) -> Entry:
    notes = (Note.within(content.additional_properties) for content in message.contents)
    calls = (content for content in message.contents if content.type == "function_call")
    return Entry(
        "assistant",
        message.text,
        place=(number, None),
        calls={call.call_id or "": Call.of(call.name or "", call.arguments) for call in calls},
        note=next(filter(None, notes), None),
        by_model=message.author_name is not None,
    )


def _same_reply(first: Entry, second: Entry) -> bool:
    """One reply may come as several messages, such as its reasoning and then its text."""
    return first.note == second.note if first.text or first.calls else True


def _results(message: Message) -> list[tuple[int, Content]]:
    return [(n, c) for n, c in enumerate(message.contents) if c.type == "function_result"]


def _is_bound(content: Content) -> bool:
    """OpenAI's reasoning has an id, and must stay with its reply."""
    return content.type == "text_reasoning" and not (content.id or "").startswith("rs_")


def _is_text(content: Content) -> bool:
    return content.type == "text" and bool(content.text)


def _result_text(result: Content) -> str:
    if not result.items:
        return "" if result.result is None else as_text(result.result)
    return "\n".join((i.text or "") if i.type == "text" else f"[{i.type}]" for i in result.items)


def _longer_text(content: Content, memory: str) -> Content:
    longer = copy(content)
    longer.text = joined(content.text or "", memory)
    return longer


def _longer_result(result: Content, memory: str) -> Content:
    """Some clients send a result's `items`, and others its `result`."""
    longer = copy(result)
    longer.result = joined("" if result.result is None else as_text(result.result), memory)
    if items := list(result.items or ()):
        last = items.pop() if items[-1].type == "text" else Content.from_text("")
        longer.items = [*items, _longer_text(last, memory)]
    return longer
