"""What a reader may be shown, how much of it, and the fence around it."""

from ._budget import estimate_tokens, render, rule_tokens
from ._floor import Floor, Topics, topics, weight
from ._gate import ASK, Gate
from ._items import HintItem, Item, LessonItem, NextStepItem, PlanItem, RuleItem, RunItem
from ._privacy import Shared, sorts
from ._request import Reader, Request
from ._transcript import transcript

__all__ = [
    "ASK",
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
    "render",
    "rule_tokens",
    "sorts",
    "topics",
    "transcript",
    "weight",
]
