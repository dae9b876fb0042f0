"""What a reader may be shown, how much of it, and the fence around it."""

from ._budget import estimate_tokens, render, rule_tokens
from ._floor import Floor, Topics, topics, weight
from ._gate import ASK, Gate
from ._items import Caution, HintItem, Item, LessonItem, NextStepItem, PlanItem, RuleItem, RunItem
from ._privacy import Shared, is_sorting
from ._request import Reader, Request
from ._transcript import transcript

__all__ = [
    "ASK",
    "Caution",
    "Floor",
    "Gate",
    "HintItem",
    "Item",
    "LessonItem",
    "NextStepItem",
    "PlanItem",
    "Reader",
    "Request",
    "RuleItem",
    "RunItem",
    "Shared",
    "Topics",
    "estimate_tokens",
    "is_sorting",
    "render",
    "rule_tokens",
    "topics",
    "transcript",
    "weight",
]
