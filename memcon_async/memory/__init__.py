"""What is kept and recalled: records, plans, insights, goal types, rendering and redaction.

Nothing here does I/O or reads a clock.
"""

from ._actions import is_thought, tool_action
from ._clean import clean
from ._columns import pack, unpack
from ._records import (
    PLAN_PREFIX,
    Experience,
    Hit,
    Insight,
    Kind,
    Lesson,
    Memory,
    Merge,
    Origin,
    Plan,
    Recall,
    Step,
    Usefulness,
)
from ._render import estimate_tokens, render
from ._runs import insight_memory, run_memory
from ._shelf import Shelf
from ._terms import terms, words

__all__ = [
    "PLAN_PREFIX",
    "Experience",
    "Hit",
    "Insight",
    "Kind",
    "Lesson",
    "Memory",
    "Merge",
    "Origin",
    "Plan",
    "Recall",
    "Shelf",
    "Step",
    "Usefulness",
    "clean",
    "estimate_tokens",
    "insight_memory",
    "is_thought",
    "pack",
    "render",
    "run_memory",
    "terms",
    "tool_action",
    "unpack",
    "words",
]
