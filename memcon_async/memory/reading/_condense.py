"""Condensing a run: loops, refusals and dead ends go, and what is left is cut to size.

A step goes only on evidence from the run itself. Where there is none, it stays. In a success, a
call that may have changed something always stays.
"""

from collections import Counter
from collections.abc import Sequence

from memcon_async.records import Step

from ..text import clip, excerpt
from ._act import Move
from ._games import gist, without_wandering
from ._moves import may_change

MOST_STEPS = 30
MOST_CHARACTERS = 3000
GAP = Step("…", "")
"""Stands for steps that were left out for want of room."""

_MOST_STEPS_IN_BRIEF = 10
_LONGEST_LOOP = 6
_MOST_MEANT_REPEATS = 8
_OBSERVATION_SIZES = (400, 200, 120, 80, 50, 30)
_CHARACTERS_FOR_CHANGES = 2000
_SHORTEST_CHANGE = 120


def prune(moves: list[Move], task_words: frozenset[str], *, success: bool) -> list[Move]:
    """The moves that led to the run's end. A failure also keeps what it was last refused."""
    kept = [m for m in moves[:-1] if not (m.void or m.aside)] + moves[-1:]
    kept = _without_loops(kept, success=success)
    kept = _without_loops(without_wandering(kept, task_words), success=success)
    kept = _without_idle_reads(_without_errors(kept) if success else kept)
    if success:
        chosen = {*[m for m in kept if not m.redone], *[m for m in moves if m.changes]}
    else:
        refused = [move for move in moves if move.void][-1:]
        chosen = set({(m.step.action, m.reply): m for m in [*refused, *kept]}.values())
    return [move for move in moves if move in chosen]


def shortened(moves: list[Move]) -> list[Step]:
    """The steps of a pruned run, less the parts of their replies that add nothing."""
    used = _things(moves)
    steps = [*[gist(move, used) for move in moves[:-1]], moves[-1].step]
    # A change that was sent back still happened, so it stays, but not as a step to follow.
    return [s._replace(failed=True) if m.redone else s for s, m in zip(steps, moves, strict=True)]


def fit(
    steps: Sequence[Step], moves: list[Move], *, success: bool, brief: bool
) -> tuple[Step, ...]:
    """Bound the steps in number and size, sparing the parts of replies that `moves` used."""
    steps = fewer(steps, _MOST_STEPS_IN_BRIEF if brief else MOST_STEPS, spare_changes=success)
    if size(steps) <= MOST_CHARACTERS:
        return tuple(steps)
    used = _things(moves)
    for limit in _OBSERVATION_SIZES:
        sizes = [min(len(s.action), 2 * limit) + min(len(s.observation), limit) for s in steps]
        if sum(sizes) <= MOST_CHARACTERS // 2:
            break
    changes = [success and may_change(step.action) for step in steps]
    spared = max(2 * limit, _SHORTEST_CHANGE, _CHARACTERS_FOR_CHANGES // max(sum(changes), 3))
    return tuple(
        step._replace(
            action=clip(step.action, spared if change else 2 * limit),
            observation=excerpt(step.observation, limit, used),
        )
        for step, change in zip(steps, changes, strict=True)
    )


def fewer(steps: Sequence[Step], most: int, *, spare_changes: bool) -> Sequence[Step]:
    """Leave out steps from the middle, so that about `most` remain."""
    if len(steps) <= most:
        return steps
    others = [n for n, s in enumerate(steps) if not (spare_changes and may_change(s.action))]
    room = max(most - 1 - (len(steps) - len(others)), 0)
    first = min(most // 3, (room + 1) // 2)
    dropped = set(others[first : len(others) - (room - first)]) - {len(steps) - 1}
    gap = min(dropped, default=None)
    return [GAP if n == gap else s for n, s in enumerate(steps) if n == gap or n not in dropped]


def size(steps: Sequence[Step]) -> int:
    """The characters in the steps' actions and observations."""
    return sum([len(step.action) + len(step.observation) for step in steps])


def _things(moves: list[Move]) -> list[str]:
    return list({thing: None for move in moves[-MOST_STEPS:] for thing in move.act.things[:4]})


def _without_loops(moves: list[Move], *, success: bool) -> list[Move]:
    """Keep one turn of any stretch that repeats at once with the same replies."""
    marks = [(move.step.action, move.reply, move.step.agent) for move in moves]
    if len(set(marks)) == len(marks):
        return moves
    # A reply such as "ok", which other verbs get too, does not show that nothing has changed.
    verbs = {move.reply: move.act.verb for move in moves}
    bland = {m.reply for m in moves if success and not m.refused and verbs[m.reply] != m.act.verb}
    counts = Counter(marks if bland else ())
    kept: list[Move] = []
    seen: list[object] = []
    for move, mark in zip(moves, marks, strict=True):
        kept.append(move)
        meant = move.reply in bland and counts[mark] <= _MOST_MEANT_REPEATS
        seen.append(move if meant else mark)
        for period in range(1, min(_LONGEST_LOOP, len(seen) // 2) + 1):
            if seen[-period - 1] == mark and seen[-period:] == seen[-2 * period : -period]:
                del kept[-2 * period : -period], seen[-period:]
                break
    return kept


def _without_errors(moves: list[Move]) -> list[Move]:
    """Drop the calls that failed in a success, but for those whose error a later step drew on."""
    return [
        move
        for place, move in enumerate(moves[:-1])
        if not (move.act.call and move.refused and move.erred)
        or move.informs(moves[place + 1 : place + 4])
    ] + moves[-1:]


def _without_idle_reads(moves: list[Move]) -> list[Move]:
    """Drop reads that nothing came of, where another call of the same tool gave what was used."""
    verbs = [move.act.verb for move in moves if move.act.reads]
    if len(set(verbs)) == len(verbs):
        return moves
    sources: set[Move] = set()
    subjects: set[Move] = set()
    traced: set[str] = set()
    for place, move in enumerate(moves):
        earlier = [
            other for other in moves[max(0, place - 20) : place] if other.act.verb != move.act.verb
        ]
        for thing in move.act.things:
            subjects.update(other for other in earlier if other.act.things == (thing,))
            if thing not in traced:
                traced.add(thing)
                sources.update([other for other in earlier if thing in other.reply][-1:])
    readers = {move.act.verb for move in sources if move.act.reads}
    return [
        move
        for move in moves
        if move.act.verb not in readers or move in sources or move in subjects or move is moves[-1]
    ]
