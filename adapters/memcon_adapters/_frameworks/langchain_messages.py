"""Reading LangChain's messages, and adding memory to them."""

import re
from collections.abc import Container, Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langgraph.types import Command

from memcon_adapters._frameworks import Call, Entry, Note, Request, is_program, joined
from memcon_async.messages import result_text

# Providers refuse text beside other kinds of block in a result, such as search results.
_ORDINARY_BLOCKS = ("text", "image", "image_url", "file", "document")
_REJECTED = re.compile(r"User rejected the tool call for `[^`]*` with reason: (.*)", re.S)


def entries_of(messages: Sequence[BaseMessage], *, typed: Container[str] = ()) -> list[Entry]:
    """Read messages. The results of the `typed` tools must keep to a schema."""
    entries, parsed = [], set()
    for place, message in enumerate(messages):
        if isinstance(message, AIMessage):
            asked = [*message.tool_calls, *message.invalid_tool_calls]
            parsed |= {call["id"] for call in asked if call["name"] in typed}
            for block in _blocks(message):
                if is_program(block.get("caller") or block.get("extras", {}).get("caller")):
                    parsed.add(block.get("call_id") or block.get("id"))
            entry = Entry(
                "assistant",
                str(message.text),
                message.id,
                place,
                calls={c["id"] or "": Call.of(c["name"] or "", c["args"]) for c in asked},
                note=Note.within(message.response_metadata),
                by_model=bool(message.name or message.usage_metadata),
            )
        elif isinstance(message, ToolMessage):
            entry = Entry(
                "tool",
                result_text(message.content),
                message.tool_call_id,
                place if _takes_text(message) and message.tool_call_id not in parsed else None,
                failed=message.status == "error",
                reason=_reason(message),
            )
        elif isinstance(message, HumanMessage):
            by_user = "lc_source" not in message.additional_kwargs  # A summary has a source.
            entry = Entry("user" if by_user else "other", str(message.text), message.id, place)
        else:
            continue
        entries.append(entry)
    return entries


def passing(messages: Sequence[BaseMessage], kept: Sequence[BaseMessage]) -> set[int]:
    """Return the places of the user's messages that middleware added for this request alone.

    Those are not among the `kept` messages of the state. But middleware may also have made a new
    message of a kept one, so for each that is missing, the most alike stands in.
    """
    sent, known = {message.id for message in messages}, {message.id for message in kept}
    added = {
        place: set(str(message.text).split())
        for place, message in enumerate(messages)
        if isinstance(message, HumanMessage) and message.id not in known
    }
    for message in reversed(kept):
        if added and isinstance(message, HumanMessage) and message.id not in sent:
            words = set(str(message.text).split())
            shared, place = max((len(words & theirs), -n) for n, theirs in added.items())
            if message is kept[-1] or 2 * shared >= len(words):  # Else it was trimmed away.
                del added[-place]
    return set(added)


def with_memory(messages: Sequence[BaseMessage], request: Request) -> list[BaseMessage]:
    sent = list(messages)
    for place in request.stale:
        if bound := list(filter(_is_bound, _blocks(sent[place]))):
            rest = [block for block in sent[place].content if block not in bound]
            sent[place] = sent[place].model_copy(update={"content": rest})
    for place, memory in request.inside:
        content = sent[place].content
        if isinstance(content, str):
            content = joined(content, memory)
        else:
            content = [*content, {"type": "text", "text": memory}]
        sent[place] = sent[place].model_copy(update={"content": content})
    for place, memory in reversed(request.after):
        sent.insert(place + 1, HumanMessage(memory))
    return sent


def held_as(model: object) -> tuple[str | None, str | None]:
    """Return the provider's conversation and the previous response that a model is set to."""
    settings = {**getattr(model, "model_kwargs", {}), **getattr(model, "kwargs", {})}
    conversation = settings.get("conversation")
    if isinstance(conversation, Mapping):
        conversation = conversation.get("id")
    return conversation, settings.get("previous_response_id")


def reply_in(result: object, call_id: str) -> ToolMessage | None:
    """Find a call's reply in what a tool may return: a message, a command, or a list of them."""
    if isinstance(result, Command):
        update = result.update
        result = update.get("messages") if isinstance(update, Mapping) else update
    if isinstance(result, list):
        return next(filter(None, (reply_in(item, call_id) for item in reversed(result))), None)
    return result if isinstance(result, ToolMessage) and result.tool_call_id == call_id else None


def _reason(result: ToolMessage) -> str:
    """`HumanInTheLoopMiddleware` passes on a person's reason only within its own sentence."""
    found = _REJECTED.match(result.text) if result.status == "error" else None
    return found[1] if found else ""


def _blocks(message: BaseMessage) -> list[dict[str, Any]]:
    blocks = [] if isinstance(message.content, str) else message.content
    return [block for block in blocks if isinstance(block, dict)]


def _is_bound(block: Mapping[str, Any]) -> bool:
    """OpenAI's reasoning has an id, and must stay with its reply."""
    thought = block.get("type") in (
        "thinking",
        "redacted_thinking",
        "reasoning",
        "reasoning_content",
    )
    return thought and not str(block.get("id")).startswith("rs_")


def _takes_text(result: ToolMessage) -> bool:
    blocks = [] if isinstance(result.content, str) else result.content
    ordinary = all(isinstance(b, str) or b.get("type") in _ORDINARY_BLOCKS for b in blocks)
    return ordinary and "type" not in result.additional_kwargs  # A screenshot has a type.
