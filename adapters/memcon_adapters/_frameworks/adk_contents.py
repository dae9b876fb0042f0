"""Reading Google ADK's contents, and adding memory to them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from google.adk.events import Event
from google.genai.types import Content, Part

from memcon_adapters._frameworks import Entry, Note, Request, joined
from memcon_adapters._text import as_text

_RELAYED, _INSTRUCTION = "For context:", "<<<BEGIN_SYSTEM_INSTRUCTION>>>"
"""ADK sends other agents' work, and some instructions, as a user's messages."""


def call_ids(content: Content) -> dict[int, str]:
    """Name each call or result, by its place. ADK leaves the ids that it made out of a request."""
    ids, seen = {}, Counter[str | None]()
    for index, part in enumerate(content.parts or ()):
        if it := part.function_call or part.function_response:
            seen[it.name] += 1
            given = it.id and not it.id.startswith("adk-") and it.id
            ids[index] = given or f"{it.name} {seen[it.name]}"
    return ids


def read(content: Content | None, number: int = 0) -> list[Entry]:
    if content is None or not content.parts:
        return []
    ids, parts, results = call_ids(content), [], []
    for index, part in enumerate(content.parts):
        if it := part.function_response:
            told = {"function_response": {"id": ids[index], "response": it.response}}
            results.append(Entry.read({"parts": [told]}, (number, index)))
        elif call := part.function_call:
            parts.append(Part(function_call=call.model_copy(update={"id": ids[index]})))
        elif part.text and not part.thought:
            parts.append(Part(text=part.text))
    plain = [part.model_dump(exclude_none=True) for part in parts]
    entry = Entry.read({"role": content.role or "user", "parts": plain}, (number, None))
    if entry.role == "user" and (entry.text.startswith(_RELAYED) or _INSTRUCTION in entry.text):
        return [] if _INSTRUCTION in entry.text else [replace(entry, role="other")]
    return results or [entry]


def entries_of(contents: Sequence[Content], events: Sequence[Event], asked: str) -> list[Entry]:
    """Read a request, with the notes that the agent's own `events` hold.

    Of the user's messages that follow the last reply, the most like `asked` is the newest. A
    callback added those after it for this request alone, and other agents may have answered others.
    """
    notes: dict[object, list[Note | None]] = {}
    for event in events:
        for reply in read(event.content):
            notes.setdefault(_saying(reply), []).append(Note.within(event.custom_metadata))
    entries = [entry for n, content in enumerate(contents) for entry in read(content, n)]
    start = 0
    for n in reversed(range(len(entries))):
        if entries[n].role == "assistant":
            alike, start = notes.get(_saying(entries[n])), start or n + 1
            entries[n] = replace(entries[n], note=alike.pop() if alike else None, by_model=True)
    words = set(asked.split())
    said = [n for n in range(start, len(entries)) if entries[n].role == "user"]
    new = max(reversed(said), key=lambda n: len(words & set(entries[n].text.split())), default=0)
    relayed = max((n for n in range(new) if entries[n].role == "other"), default=0)
    return [
        replace(entry, role="other") if n in said and n < relayed else entry
        for n, entry in enumerate(entries)
        if not (n in said and n > new)
    ]


def with_memory(contents: Sequence[Content], request: Request) -> list[Content]:
    parts = [list(content.parts or ()) for content in contents]
    for number, _ in request.stale:  # Gemini's calls have signatures too, and need them.
        parts[number] = [p for p in parts[number] if not (p.thought and p.thought_signature)]
    for (number, index), memory in request.inside:
        if index is None:
            said = parts[number].pop().text if parts[number][-1].text else ""
            parts[number].append(Part(text=joined(said or "", memory)))
        else:
            parts[number][index] = _longer(parts[number][index], memory)
    sent = [it.model_copy(update={"parts": own}) for it, own in zip(contents, parts, strict=True)]
    for (number, _), memory in reversed(request.after):
        sent.insert(number + 1, Content(role="user", parts=[Part(text=memory)]))
    return sent


def _saying(reply: Entry) -> object:
    return reply.role, reply.text, *reply.calls.values()


def _longer(part: Part, memory: str) -> Part:
    """Some clients send only a response's `result` or its `content`, if it has one."""
    assert part.function_response
    told = dict(part.function_response.response or {})
    key = "result" if told.keys() == {"result"} else "content" if told.get("content") else "memory"
    if key == "content" and isinstance(told[key], list):
        told[key] = [*told[key], {"type": "text", "text": memory}]
    else:
        told[key] = joined(as_text(told.get(key, "")), memory)
    longer = part.function_response.model_copy(update={"response": told})
    return part.model_copy(update={"function_response": longer})
