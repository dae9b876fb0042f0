"""Spelling other people's values as text that the core accepts."""

import dataclasses
import json
from enum import Enum
from typing import Any

from memcon_async import limits


def clip(text: str) -> str:
    """Return the text within the limit for a text, with a mark if it was cut."""
    if len(text) <= limits.TEXT_BYTES // 4:
        return text
    head = text[: limits.TEXT_BYTES + 1].encode(errors="replace")
    if len(head) <= limits.TEXT_BYTES:
        return text
    mark = f" … [clipped from {len(text):,} characters]"
    return head[: limits.TEXT_BYTES - len(mark.encode())].decode(errors="ignore") + mark


def as_text(value: object) -> str:
    """Spell a tool's result or error."""
    if isinstance(value, str):
        return value
    if isinstance(value, BaseException):
        return f"{type(value).__name__}: {value}"
    try:
        return json.dumps(value, ensure_ascii=False, default=_jsonable)
    except Exception:  # The value's own serializers may raise anything.
        return str(value)


def _jsonable(value: Any) -> object:
    if isinstance(value, bytes | bytearray):
        return f"[{len(value):,} bytes]"
    if isinstance(value, Enum):
        return value.value
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value.model_dump() if hasattr(value, "model_dump") else str(value)
