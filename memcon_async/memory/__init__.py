"""One scope's memory: runs are read into moves, sources propose items, and a recall fences them.

Nothing here does I/O or reads a clock.
"""

from ._scope import OTHER, ScopeMemory
from ._table import person
from .reading import Move, cue_of, insight_memory, parse, run_key, run_memory
from .recall import (
    Gate,
    Item,
    LessonItem,
    Reader,
    Request,
    RuleItem,
    RunItem,
    estimate_tokens,
    render,
    rule_tokens,
    transcript,
)
from .sources import Ask, Draft, Wanted
from .sources.lessons import matters
from .text import TermIndex, terms, without_reasoning, words

__all__ = [
    "OTHER",
    "Ask",
    "Draft",
    "Gate",
    "Item",
    "LessonItem",
    "Move",
    "Reader",
    "Request",
    "RuleItem",
    "RunItem",
    "ScopeMemory",
    "TermIndex",
    "Wanted",
    "cue_of",
    "estimate_tokens",
    "insight_memory",
    "matters",
    "parse",
    "person",
    "render",
    "rule_tokens",
    "run_key",
    "run_memory",
    "terms",
    "transcript",
    "without_reasoning",
    "words",
]
