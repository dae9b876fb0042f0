"""Choosing among the lessons that apply: no repeats, and the newest word on each matter."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from memcon_async.records import Cue

from ... import _tuning as tuning
from ...recall import LessonItem, Topics


class Candidate(NamedTuple):
    """A lesson that applies. It is chosen only while fewer than `room` have been."""

    item: LessonItem
    mined: bool
    topics: Topics
    things: frozenset[str]
    score: float
    room: int


def ranked(found: list[Candidate]) -> list[Candidate]:
    age = {it.item.insight.id: place for place, it in enumerate(_newest_first(found))}
    return sorted(found, key=lambda it: tuning.AGEING * age[it.item.insight.id] - it.score)


def choose(found: list[Candidate]) -> Iterator[LessonItem]:
    newest_first, chosen = _newest_first(found), list[Candidate]()
    for best in ranked(found):
        if len(chosen) >= best.room or any(_repeats(best, it) for it in chosen):
            continue
        # The newest word on a matter comes with whichever was chosen, and before it.
        newest = next(it for it in newest_first if it is best or _same_matter(best, it))
        others = [it for it in chosen if it is not newest and _same_matter(best, it)]
        chosen += [newest] * (newest not in chosen)
        # Two sentences that are alike may both hold. Two values for one field cannot.
        replaced = best.mined and (best.item.cue.against or others)
        chosen += [best] * (not (newest is best or replaced or _repeats(best, newest)))
    for it in chosen:
        rivals = [other for other in chosen if other is not it and _same_matter(it, other)]
        if any(other.item.said_at > it.item.said_at for other in rivals):
            yield replace(it.item, age="Older: ", cue=Cue())
        else:
            yield replace(it.item, age="Newer: " * bool(rivals))


def _newest_first(found: list[Candidate]) -> list[Candidate]:
    return sorted(found, key=lambda it: -it.item.said_at)


def _same_matter(one: Candidate, other: Candidate) -> bool:
    """Whether they are on one tool and thing, and are in much the same words or undo each other."""
    older, newer = (it.item.cue for it in sorted((one, other), key=lambda it: it.item.said_at))
    if _repeats(one, other):
        return True
    apart = one.things and other.things and one.things.isdisjoint(other.things)
    if any(cue.subjects and not cue.tool for cue in (older, newer)):
        apart = one.things != other.things  # A note on one case undoes no rule for the others.
    if apart or older.verb != newer.verb or older.test or newer.test:
        return False
    if one.mined and other.mined and (older.verb or (older.wanted and newer.wanted)):
        undone = not set(newer.against).isdisjoint([*older.wanted, *older.against])
        if undone or older.verb:
            return undone
    shared = len(one.topics & other.topics)
    return shared >= max(tuning.SAME_MATTER * len(one.topics | other.topics), 2)


def _repeats(one: Candidate, other: Candidate) -> bool:
    """Whether they ask for one change, or one quotes the other, as a run may quote feedback."""
    fewer, more = sorted((set(it.item.cue.wanted) for it in (one, other)), key=len)
    same_place = (one.item.cue.verb, one.things) == (other.item.cue.verb, other.things)
    short, long = sorted((it.item.insight.text.rstrip(".") for it in (one, other)), key=len)
    return bool(fewer and fewer <= more and same_place) or short == long or f'"{short}' in long
