"""Turning a run or a lesson into a memory."""

import re
from collections.abc import Sequence
from hashlib import blake2b

from ._actions import is_thought
from ._records import Memory, Origin, Step
from ._render import clip


def run_memory(
    id: str,
    scope: str,
    task: str,
    steps: Sequence[Step],
    *,
    success: bool,
    goal_type: str | None,
    origin: Origin,
) -> Memory:
    """Condense a run."""
    content = repr((task, goal_type, success, [(s.action, s.observation) for s in steps]))
    key = blake2b(content.encode(), digest_size=16).hexdigest()
    acted = [s for s in steps if not is_thought(s.action)][-20:]
    kept = tuple(Step(clip(s.action, 200), clip(s.observation, 200), s.agent) for s in acted)
    notes = {"plan": [re.sub(r"(\w+) \d+\b", r"[\1]", s.action) for s in kept]}
    return Memory(
        id, scope, "episode", task[:16000], key, origin, goal_type, success, kept, (), notes
    )


def insight_memory(
    id: str, scope: str, text: str, *, origin: Origin, sources: Sequence[str] = ()
) -> Memory:
    """Wrap a lesson."""
    key = blake2b(" ".join(text.casefold().split()).encode(), digest_size=16).hexdigest()
    return Memory(id, scope, "insight", text, key, origin, sources=tuple(sources))
