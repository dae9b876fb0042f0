"""Stored text, times and actions as the page words them. Escaping is the template's job."""

import unicodedata
from collections.abc import Iterable
from datetime import UTC, datetime

# Controls, halves of surrogate pairs and unassigned characters; and those that reorder text.
_HIDDEN_CATEGORIES = {"Cc", "Cs", "Cn"}
_REORDERING = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}
_COLOURS = (
    *("fitted", "lessons", "plan_only", "plan", "minimal", "shallow", "medium", "deep"),
    *("re_retrieve", "consolidate", "forget", "noop"),
)


def clip(text: object, length: int) -> str:
    """Return text as one line of about `length` characters at most, with its controls shown."""
    line = " ".join(str(text).split())
    shown = "".join(repr(c)[1:-1] if _hidden(c) else c for c in line[: length + 1])
    return shown if len(shown) <= length else f"{shown[: length - 1].rstrip()}…"


def _hidden(character: str) -> bool:
    return (
        unicodedata.category(character) in _HIDDEN_CATEGORIES
        or unicodedata.bidirectional(character) in _REORDERING
    )


def when(at: float) -> str:
    moment = datetime.fromtimestamp(at, UTC)
    return f"{moment.day} {moment:%b %Y, %H:%M} UTC"


def between(first: float, last: float) -> str:
    (day, start), (last_day, end) = (when(at).split(", ") for at in (first, last))
    if (day, start) == (last_day, end):
        return when(first)
    return f"{day}, {start.removesuffix(' UTC')} to {end if day == last_day else when(last)}"


def percent(share: float) -> str:
    """Round a share, but never to a certainty that it is not."""
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def palette(actions: Iterable[str]) -> dict[str, str]:
    """Map actions, in stacking order, to the style sheet's colours. Ours always get the same."""
    names = list(actions)
    ours = [name for name in _COLOURS if name in names]
    others = [name for name in names if name not in _COLOURS]
    spare = [name for name in _COLOURS if name not in names]
    return {name: name for name in ours} | dict(zip(others, spare, strict=False))
