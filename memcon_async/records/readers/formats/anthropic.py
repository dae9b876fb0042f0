"""Anthropic's blocks for the application's tools, and for those that run at the provider."""

from collections.abc import Mapping

from memcon_async.records.readers import _values as values
from memcon_async.records.readers._conversation import Event, Said, call, result
from memcon_async.records.readers._values import Fields
from memcon_async.records.readers.formats._content import result_text

_APPLICATIONS = ("tool_result", "mcp_tool_result")


def read(role: str, block: Fields) -> list[Event] | None:
    kind, content = str(block.get("type")), block.get("content")
    if kind in ("tool_use", "server_tool_use", "mcp_tool_use"):
        return [call(block.get("id"), block.get("name"), block.get("input"))]
    if kind.endswith("tool_result") and "tool_use_id" in block:
        # The provider's own tools report a failure by the type of what they return.
        erred = isinstance(content, Mapping) and str(content.get("type")).endswith("result_error")
        exited = isinstance(content, Mapping) and bool(content.get("return_code"))
        text = result_text(content if kind in _APPLICATIONS else _readable(content))
        return [result(block["tool_use_id"], None, text, erred or exited or values.failed(block))]
    return [Said(role, result_text(content))] if kind == "search_result" else None


def _readable(value: object) -> object:
    """Return what a tool of the provider's gave, less what is encrypted and the bytes of files."""
    if isinstance(value, list):
        return list(map(_readable, value))
    if not isinstance(value, Mapping):
        return value
    if value.get("type") == "base64":
        return f"[{value.get('media_type')}]"
    return {key: _readable(it) for key, it in value.items() if "encrypted" not in str(key)}
