"""A whole run in the order in which it happened, for a model that is to rate it."""

from collections.abc import Sequence

from memcon_async.records import CLOSE, OPEN, Step, Turn

from ..text import clip, excerpt, tidy, without_reasoning
from ._items import quoted

_SIZES = (2000, 1000, 500, 250, 120)
_MOST_LINES = 400


def transcript(task: str, steps: Sequence[Step], turns: Sequence[Turn], characters: int) -> str:
    """Fence a run in about so many characters. Long texts are cut first, and then its middle."""
    said = [turn for turn in turns if turn.role in ("user", "assistant") and turn.text != task]
    placed = [(turn.step, 0, turn) for turn in said] + [(n, 1, it) for n, it in enumerate(steps)]
    events: list[Step | Turn | None] = [it for *_, it in sorted(placed, key=lambda it: it[:2])]
    if len(events) > _MOST_LINES:
        events[_MOST_LINES // 4 : -_MOST_LINES // 2] = [None]
    heading = f"## Request: {quoted(clip(task, characters // 4))}"
    room = characters - len(heading)
    for size in _SIZES:
        lines = [_line(event, size) for event in events]
        if sum(map(len, lines)) <= room:
            break
    while sum(map(len, lines)) > room and len(lines) > 3:  # The end says most of how it went.
        lines[len(lines) // 3 : len(lines) // 3 + 2] = [_line(None, 0)]
    return "\n".join([OPEN, heading, *lines, CLOSE])


def _line(event: Step | Turn | None, size: int) -> str:
    if event is None:
        return "- (some steps are left out)"
    if isinstance(event, Turn):
        who = "The user" if event.role == "user" else "The agent"
        return f"- {who} said: {quoted(clip(without_reasoning(event.text[: 10 * size]), size))}"
    reply = excerpt(tidy(event.observation), size)
    action = clip(event.action, size) + " (failed)" * event.failed
    return f"- The agent did: {quoted(action)} -> {quoted(reply)}"
