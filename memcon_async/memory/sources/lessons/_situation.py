"""The signs, other than its words, that a lesson applies where an agent stands."""

from collections.abc import Iterator
from enum import IntEnum

from memcon_async.records import Memory, Why

from ... import _tuning as tuning
from ...reading import TABLES
from ...text import tokens
from ...vote import name_mark
from .._source import Ask
from ._shelf import ANY_ROLE, CONDITION, PLAIN_NOTE, STANDING, Shelf, Tag, of_one_case


class Sign(IntEnum):
    """How strongly a situation calls for a lesson."""

    NONE = 0
    POSSIBLE = 1
    """Its tool or table may yet be used, as nobody can say what will be."""
    CALLED_FOR = 2
    TOUCHED = 3
    """Its table or file has been named or worked on, or similar runs went on to that."""


def signs(shelf: Shelf, ask: Ask) -> dict[int, Sign]:
    """The rows of the lessons that a situation calls for, with the strongest sign of each."""
    found: dict[int, Sign] = {}
    for tag, sign in sorted(_tags(shelf, ask), key=lambda pair: -pair[1]):
        for each in (tag, of_one_case(tag)) if sign else ():
            for row in shelf.filed(each, ask.request.reader):
                found.setdefault(row, sign)
    return found


def why(lesson: Memory, sign: Sign) -> Why:
    """Why a lesson with this sign is shown."""
    cue = lesson.cue
    if sign == Sign.TOUCHED:
        return "condition" if cue.test and cue.test[0] != TABLES else "touched"
    if sign == Sign.CALLED_FOR:
        return "tool" if cue.tool else "role" if cue.agent else "standing"
    return "possible" if sign and cue.tool else "alike"


def share_of(name: str, ask: Ask) -> float:
    """How many of the similar runs went on to use a tool or a table."""
    mark = name_mark(name)
    return ask.poll.share(lambda voter: mark in voter.ahead) if ask.poll else 0.0


def _tags(shelf: Shelf, ask: Ask) -> Iterator[tuple[Tag, Sign]]:
    request = ask.request
    if not shelf.tags:
        return
    yield from ((("thing", thing), Sign.TOUCHED) for thing in _things(ask))
    if not (ask.has_substance or ask.fits):
        return
    yield CONDITION, Sign.NONE if ask.searching else Sign.TOUCHED
    yield ("role", request.agent) if request.agent else ANY_ROLE, Sign.CALLED_FOR
    # A young scope cannot yet say what fits it.
    if not (ask.fits or request.agent or (ask.gate.floor.small and not ask.searching)):
        return
    yield STANDING, Sign.CALLED_FOR
    notes = set(shelf.filed(PLAIN_NOTE, request.reader))
    if notes and len(notes) <= tuning.FEW_NOTES and ask.fits and not ask.searching:
        yield PLAIN_NOTE, Sign.CALLED_FOR
    for kind, name in shelf.tags:
        if kind in ("verb", "table"):
            sign = _is_coming(name, ask)
            yield (kind, name), Sign(sign + (kind == "table" and sign == Sign.CALLED_FOR))


def _things(ask: Ask) -> list[str]:
    """The tables, files and tools that the request names, or that the agent has just worked on."""
    said = ask.task, *ask.request.heard[1:][-1:]
    found = [word.lower() for text in said for word in tokens(text[:2000])]
    for move in ask.request.calls[-3:]:
        found += [move.act.verb, *move.act.subjects, *map(str.lower, move.act.things)]
    return list(dict.fromkeys(found))


def _is_coming(name: str, ask: Ask) -> Sign:
    """Whether the agent has just used a tool or a table, or may well be about to."""
    request, poll, mark = ask.request, ask.poll, name_mark(name)
    just_used = any(name in (move.act.verb, move.act.tool) for move in request.calls[-1:])
    if just_used or share_of(name, ask) >= tuning.LIKELY:
        return Sign.CALLED_FOR
    if poll and any(mark in voter.ahead for voter in poll.pool.voters):
        [(_, leading), *_] = poll.ranked(lambda voter: voter.way)
        return Sign.POSSIBLE if leading < tuning.SURE_OF_A_WAY else Sign.NONE
    # No run says when it is used, so having it is enough.
    if request.tools is not None and name in request.tools:
        return Sign.CALLED_FOR
    return Sign.NONE if poll or request.calls else Sign.POSSIBLE
