"""Fitting items into a budget, and fencing them as text for a prompt."""

from collections.abc import Callable, Sequence
from typing import Any

from memcon_async.records import CLOSE, OPEN, Recall

from ._items import OUTCOMES, Item, LessonItem, RuleItem, RunItem, quoted

_Count = Callable[[str], int]

_SHARE_BESIDE_LESSONS = 0.75
_ROOM_FOR_PEOPLES_WORDS = 2


def estimate_tokens(text: str) -> int:
    """A quarter of the text's UTF-8 bytes, rounded up."""
    size = len(text) if text.isascii() else len(text.encode(errors="replace"))
    return (size + 3) // 4


def render(
    items: Sequence[Item],
    *,
    action: str,
    budget: int,
    count_tokens: _Count,
    size: int = 0,
    shown: str = "",
) -> Recall:
    """Fence as much as fits in `budget` tokens, less what the reader was `shown` before.

    Args:
        items: Those of one kind come best first.
        size: If set, all but the pinned rules are to fit in this. The best run then comes last, as
            a small model tends to copy what it read last.
    """
    ranked = sorted(filter(None, map(_fenced, items)), key=lambda item: item.rank)
    ruled = {item.insight.text for item in ranked if isinstance(item, RuleItem)}
    ranked = [it for it in ranked if type(it) is not LessonItem or it.insight.text not in ruled]
    if shown:
        had_runs = size and any(f"\n## {outcome}" in shown for outcome in OUTCOMES.values())
        ranked = [it for it in ranked if not (had_runs and isinstance(it, RunItem))]
        ranked = [item for item in ranked if not item.is_in(shown)]

    def cost(chosen: Sequence[Item]) -> int:
        return count_tokens(_text(chosen, best_last=bool(size))) if chosen else 0

    rules = cost([item for item in ranked if isinstance(item, RuleItem)])
    limits = [_limit(item, ranked, size) for item in ranked]
    limits = [min(budget, rules + limit) if limit else budget for limit in limits]
    if (tokens := cost(ranked)) > min(limits, default=0):
        ranked = _fitted(ranked, limits, cost)
        tokens = cost(ranked)
    if not ranked:
        return Recall(action=action)
    fields: dict[str, Any] = {}
    for name, value in (pair for item in ranked for pair in item.fields().items()):
        fields[name] = fields.get(name, ()) + value if isinstance(value, tuple) else value
    return Recall(_text(ranked, best_last=bool(size)), action, tokens, **fields)


def rule_tokens(recall: Recall, count_tokens: _Count) -> int:
    """How many of a recall's tokens are there only for its pinned rules."""
    rules = [RuleItem(insight) for insight in recall.insights if insight.pinned]
    if not rules:
        return 0
    rest = recall.text.replace("\n".join(_lines(rules)) + "\n", "", 1)
    return recall.tokens - (0 if rest == f"{OPEN}\n{CLOSE}" else count_tokens(rest))


def _fenced(item: Item) -> Item | None:
    """Most items hold nothing that needs quoting, which their lines show at once."""
    text = " ".join(item.lines())
    return (item if quoted(text) == text else quoted(item)) if text else None


def _limit(item: Item, ranked: Sequence[Item], size: int) -> int:
    """The most that the recall may have with this item in it, or 0 for the whole budget."""
    if isinstance(item, LessonItem):
        return 0 if isinstance(item, RuleItem) else size * _ROOM_FOR_PEOPLES_WORDS**item.given
    beside_lessons = any(type(other) is LessonItem for other in ranked)
    return int(size * _SHARE_BESIDE_LESSONS) if beside_lessons else size


def _fitted(ranked: list[Item], limits: list[int], cost: Callable[[list[Item]], int]) -> list[Item]:
    """Take each item in its shortest form, and then lengthen the best ones while there is room."""
    chosen: dict[int, Item] = {}

    def take(place: int, item: Item) -> bool:
        trial = chosen | {place: item}
        # The limits only fall, so that of the last item holds for them all.
        fits = cost([trial[n] for n in sorted(trial)]) <= limits[max(trial)]
        if fits:
            chosen[place] = item
        return fits

    forms = [[item, *item.shorter()] for item in ranked]
    left_out = [place for place, each in enumerate(forms) if not take(place, each[-1])]
    # An item too large for its room has waited, so that it could not crowd out the others.
    for place in left_out:
        if type(ranked[place]) not in map(type, chosen.values()):
            any(take(place, form) for form in ranked[place].cut())
    for place in sorted(chosen.keys() - left_out):
        any(take(place, form) for form in forms[place][:-1])
    return [chosen[place] for place in sorted(chosen)]


def _text(items: Sequence[Item], *, best_last: bool) -> str:
    runs = [item for item in items if isinstance(item, RunItem)] if best_last else []
    return "\n".join([OPEN, *_lines([*items[: len(items) - len(runs)], *runs[::-1]]), CLOSE])


def _lines(items: Sequence[Item]) -> list[str]:
    lines, heading = [], ""
    for item in items:
        if item.heading and item.heading != heading:
            lines.append(heading := item.heading)
        lines += item.lines()
    return lines
