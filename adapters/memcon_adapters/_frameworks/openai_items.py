"""Reading the OpenAI Agents SDK's items, and adding memory to them."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from typing import Any

from memcon_adapters._frameworks import NOTE_KEY, Entry, Note, Request, is_program, joined
from memcon_adapters._text import as_text

_NO_REPLY = ("reasoning", "configuration_update", "compaction_trigger", "additional_tools")
_FREE_OUTPUTS = ("function_call_output", "custom_tool_call_output")
"""The outputs of other kinds of tool have a fixed shape, with no room for text."""


def entries_of(items: Sequence[object], *, typed: Container[str] = ()) -> list[Entry]:
    """Read items. The results of the `typed` tools must keep to a schema."""
    entries: list[Entry] = []
    parsed: set[str] = set()
    for place, item in enumerate(map(_fields, items)):
        kind, role = item.get("type", "message"), item.get("role")
        if role == "user":
            entries.append(Entry.read(item, place))
        elif kind.endswith("_output") and "call_id" in item:
            free = kind in _FREE_OUTPUTS and item["call_id"] not in parsed
            free = free and not is_program(item.get("caller"))
            told = Entry.read(item, place if free else None)
            entries.append(replace(told, role="tool", id=item["call_id"]))
        elif kind == "mcp_approval_response":
            entries.append(Entry("other"))
        elif role == "assistant" or (role is None and kind not in _NO_REPLY):
            if item.get("name") in typed or is_program(item.get("caller")):
                parsed.add(item.get("call_id", ""))
            note = Note.within(item.get("provider_data"))
            # The items of one reply follow each other, and the first has the note.
            same = entries and entries[-1].role == "assistant" and note is None
            reply = entries.pop() if same else Entry("assistant", note=note, by_model="id" in item)
            # The provider runs its own tools, whose items have no `call_id` and await no result.
            part = Entry.read(item if role or "call_id" in item else {})
            calls = {**reply.calls, **part.calls}
            entries.append(replace(reply, text=reply.text + part.text, calls=calls, place=place))
    return entries


def mark(output: Sequence[Any], note: Note) -> None:
    """Leave the note in `provider_data`, which the SDK saves with an item and does not send.

    It would drop a reasoning item that had any.
    """
    for item in [item for item in output if _fields(item).get("type") not in _NO_REPLY][:1]:
        data = {**(_fields(item).get("provider_data") or {}), NOTE_KEY: note.mark()}
        if isinstance(item, dict):
            item["provider_data"] = data
        else:
            item.provider_data = data


def with_memory(items: Sequence[Any], request: Request, *, own: Sequence[object]) -> list[Any]:
    """Return the items with their memory and without their notes.

    Those in `own` are the SDK's copies for this request, and are changed in place: where the
    provider keeps the history, the SDK would send again an item that it did not find by identity.
    """
    changeable = set(map(id, own))
    sent = list(items)

    def changed(place: int) -> Any:
        if id(sent[place]) not in changeable:
            sent[place] = dict(_fields(sent[place]))
        return sent[place]

    for place, item in enumerate(items):
        data = _fields(item).get("provider_data")
        if isinstance(data, Mapping) and NOTE_KEY in data:
            del changed(place)["provider_data"]
            if rest := {name: value for name, value in data.items() if name != NOTE_KEY}:
                sent[place]["provider_data"] = rest
    for place, memory in request.inside:
        item = changed(place)
        name = "content" if "content" in item else "output"
        if isinstance(item[name], list):
            item[name] = [*item[name], {"type": "input_text", "text": memory}]
        else:
            item[name] = joined(as_text(item[name]), memory)
    for place, memory in reversed(request.after):
        sent.insert(place + 1, {"role": "user", "content": memory})
    return sent


def _fields(item: object) -> Mapping[str, Any]:
    if hasattr(item, "model_dump"):
        return item.model_dump(exclude_none=True, warnings=False)  # type: ignore[no-any-return]
    return item if isinstance(item, Mapping) else {}
