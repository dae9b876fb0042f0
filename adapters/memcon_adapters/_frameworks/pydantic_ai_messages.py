"""Reading Pydantic AI's messages, and adding memory to them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pydantic_ai import ToolDenied
from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    RetryFeedbackPart,
    TextContent,
    ThinkingPart,
    ToolReturnPart,
    UserPromptPart,
)

from memcon_adapters._frameworks import Call, Entry, Note, Request, joined
from memcon_adapters._text import as_text


def entries_of(messages: Sequence[ModelMessage]) -> list[Entry]:
    entries: list[Entry] = []
    requested: Note | None = None
    for number, message in enumerate(messages):
        if isinstance(message, ModelResponse):
            entry = Entry(
                "assistant",
                message.text or "",
                place=number,
                calls={c.tool_call_id: Call.of(c.tool_name, c.args) for c in message.tool_calls},
                note=Note.within(message.metadata) or requested,
                by_model=message.model_name is not None,
            )
            entries.append(entry)
            requested = None
        else:
            entries += _request_entries(number, message)
            requested = Note.within(message.metadata)
    return entries


def with_memory(messages: Sequence[ModelMessage], request: Request) -> list[ModelMessage]:
    sent = list(messages)
    for number in request.stale:
        reply = sent[number]
        assert isinstance(reply, ModelResponse)
        sent[number] = replace(reply, parts=[p for p in reply.parts if not _is_bound(p)])
    for (number, index), memory in request.inside:
        message = sent[number]
        assert isinstance(message, ModelRequest)
        parts = list(message.parts)
        part = parts[index]
        if isinstance(part, ToolReturnPart):
            text = joined(part.model_response_str(wrap_if_error=False), memory)
            parts[index] = replace(part, content=[text, *part.files] if part.files else text)
        elif isinstance(part, UserPromptPart):
            said = part.content
            content = joined(said, memory) if isinstance(said, str) else [*said, memory]
            parts[index] = replace(part, content=content)
        sent[number] = replace(message, parts=parts)
    for number, memory in reversed(request.after):
        sent.insert(number + 1, ModelRequest([UserPromptPart(memory)]))
    return sent


def _request_entries(number: int, request: ModelRequest) -> Iterator[Entry]:
    # The last few parts may be reminders, which the next request will not hold.
    passing = (request.metadata or {}).get("__pydantic_ai__", {}).get("request_scoped_tail", 0)
    for index, part in enumerate(request.parts[: len(request.parts) - passing]):
        if isinstance(part, ToolReturnPart):
            texts = [part.model_response_str(wrap_if_error=False)]
            texts += (f"[{file.kind}]" for file in part.files)
            yield Entry(
                "tool",
                "\n".join(filter(None, texts)),
                part.tool_call_id,
                None if part.tool_kind else (number, index),  # Its content has a fixed shape.
                failed=part.outcome != "success",
                reason=_reason(part),
            )
        elif isinstance(part, UserPromptPart):
            items = [part.content] if isinstance(part.content, str) else part.content
            said = (item.content if isinstance(item, TextContent) else item for item in items)
            text = "\n".join(item for item in said if isinstance(item, str))
            yield Entry("user", text, place=(number, index))
        elif isinstance(part, RetryFeedbackPart):
            yield Entry("other")


def refusal_in(messages: Sequence[ModelMessage]) -> RetryFeedbackPart | None:
    """Return a validator's refusal of an answer, if the run's own history ends with one."""
    for part in messages[-1].parts if messages else ():
        if isinstance(part, RetryFeedbackPart) and part.retry.cause != "no_output":
            return part
    return None


def _reason(result: ToolReturnPart) -> str:
    """A person's words on a call, or a validator's on an answer that is given as a call."""
    by_validator = result.retry is not None and result.retry.cause == "model_retry"
    explained = result.outcome == "denied" and result.content != ToolDenied().message
    return as_text(result.content) if by_validator or explained else ""


def _is_bound(part: object) -> bool:
    """OpenAI's reasoning has an id, and must stay with its reply."""
    return isinstance(part, ThinkingPart) and not (part.id or "").startswith("rs_")
