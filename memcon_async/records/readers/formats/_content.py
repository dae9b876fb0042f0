"""What all formats share: text, media and reasoning."""

import re
from collections.abc import Mapping

from memcon_async.records.readers import _values as values
from memcon_async.records.readers._conversation import Event, Passed
from memcon_async.records.readers._values import Fields

TEXTS = {
    *("text", "input_text", "output_text", "refusal"),
    *("text-content", "text-plain", "structured-content"),
}
_MEDIA = {
    *("image", "image_url", "input_image", "audio", "input_audio", "output_audio", "video"),
    *("file", "input_file", "document", "container_upload", "computer_screenshot", "media"),
    *("image-url", "audio-url", "video-url", "document-url", "binary", "uploaded-file"),
    *("blob", "uri", "inline_data", "file_data"),
}
_SOURCES = (
    "source",
    "data",
    "base64",
    "content",
    "url",
    "uri",
    "image_url",
    "file_id",
    "file_data",
)
REASONING = {"thinking", "redacted_thinking", "reasoning", "reasoning_content"}
_BOOKKEEPING = {
    *("cache_point", "cache-point", "compaction", "compaction_trigger", "configuration_update"),
    *("tool_addition", "tool_removal", "additional_tools", "mcp_list_tools", "mcp_tool_listing"),
    *("mcp_approval_request", "mcp_approval_response", "fallback", "reasoning_deadline"),
    *("capability", "retry-feedback", "retry-prompt", "ghost_snapshot", "current_time_reminder"),
}
"""Kinds that are known to hold no step and nobody's words, although they look as if they might."""
_MAY_MATTER = re.compile(
    r"(?:^|[_-])(?:tool|function|call|use|invo[ck]\w+|action|command|code|arg\w*|input|output"
    r"|result|response|text|content|message|transcript|query)s?(?:$|[_-])"
)
_PROSE = re.compile(r"\S\s+\S|[^\x00-\x7f]")


def kind_of(part: Fields) -> str:
    """Return a part's type. Bedrock and Gemini give none, and name it by a key instead."""
    if isinstance(kind := values.first(part, "type", "kind"), str):
        return kind
    keys = [key for key, value in part.items() if value is not None]
    return next((key for key in keys if key == "text" or key in _MEDIA), next(iter(keys), ""))


def unsaid(kind: str) -> list[Event] | None:
    """Return what is left of a model's reasoning or of a note for the provider, if it is one."""
    return [] if kind in REASONING else [Passed(kind)] if kind in _BOOKKEEPING else None


def passed_over(what: str, kind: object, item: Fields) -> list[Event]:
    """Pass over an item of a new kind, or refuse it if it may hold a step or someone's words."""
    waiting: list[object] = [item]
    for it in waiting:  # It grows.
        held = [key for key in it if it[key] is not None] if isinstance(it, Mapping) else []
        names = [kind, *held] if it is item else held
        if any(_MAY_MATTER.search(values.snake(str(name)[:64])) for name in names) or (
            isinstance(it, str) and _PROSE.search(it)
        ):
            raise values.unknown(what, kind)
        waiting += it.values() if isinstance(it, Mapping) else it if isinstance(it, list) else ()
    return [Passed(f"{kind!s:.64}")]


def part_text(part: Fields) -> str | None:
    """Return a part's text, a marker for its media, or `None` if it is neither."""
    kind = kind_of(part)
    if kind in TEXTS:
        text = values.first(part, "text", "content", "refusal")
        return text if isinstance(text, str) else None
    if kind not in _MEDIA or (source := values.first(part, kind, *_SOURCES)) is None:
        return None
    if isinstance(source, Mapping):
        source = values.first(values.fields("a part", source), "url", "file_uri")
    linked = isinstance(source, str) and source.startswith(("http://", "https://"))
    return f"[{kind}: {source}]" if linked else f"[{kind}]"


def result_text(content: object) -> str:
    """Return what a tool gave. A list is the tool's own data unless it holds typed parts."""
    parts = content if isinstance(content, list | tuple) else [content]
    texts = [_typed_text(part, alone=parts is not content) for part in parts]
    if all(text is None for text in texts):
        return values.text(content)
    pairs = zip(parts, texts, strict=True)
    return "\n".join(values.text(part) if text is None else text for part, text in pairs)


def _typed_text(part: object, *, alone: bool) -> str | None:
    if not isinstance(part, Mapping) or "type" not in part:
        return None
    if alone and part["type"] != "computer_screenshot":
        return None
    return part_text(values.fields("a part", part))
