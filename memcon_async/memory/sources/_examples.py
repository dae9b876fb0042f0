"""Past runs, shown as examples."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from memcon_async.records import Call, Memory

from .. import _tuning as tuning
from .._table import FAILURE, INSIGHT, UNRATED
from ..reading import parse
from ..recall import Item, LessonItem, NextStepItem, PlanItem, RunItem, is_sorting, weight
from ._source import Ask, Proposal, Source

_SPARE = 2
_FEW = 3
_CALLS_OF_A_SHORT_RUN = 4


class Examples(Source):
    """The backends' matches, ranked by their records and by the vote for what they did."""

    def propose(self, ask: Ask) -> Proposal:
        if not (ask.wanted.runs and (ask.searching or ask.fits)):
            return Proposal()
        # A search is for the best match, however unusual its way was.
        table, poll = self._table, None if ask.searching else ask.poll
        shares = dict(poll.ranked(lambda voter: voter.way)) if poll else {}
        best = max((hit.score for hit in ask.hits if hit.kind == "episode"), default=0.0)
        least = tuning.RIVAL_RUN * max(shares.values(), default=0) * ask.wanted.fitted
        # Once calls are being made, a fitted recall shows no stranger's run.
        strangers_too = not (ask.wanted.fitted and ask.request.calls)
        scores: dict[int, float] = {}
        for hit in ask.hits:
            row = table.live(hit.id)
            if row is None or table.flags[row] & INSIGHT or hit.id in ask.seen:
                continue
            if not (strangers_too or ask.gate.sees(row)):
                continue
            share = max(shares.get(table.way[row], 0), 0)
            close = hit.score >= tuning.CLOSE * best or hit.id in ask.vouched
            if share >= least and (close or _is_akin(ask, row)):
                if table.flags[row] & UNRATED:  # No number of them outranks a success as alike.
                    share *= tuning.UNVOTED
                standing = poll.standing_of(table.way[row]) if poll and share else 1.0
                vote = (tuning.UNVOTED + share) * (1 + standing) / 2
                scores[row] = hit.score * table.weight(row, ask.rng) * vote
        ranked = sorted(scores, key=lambda row: -scores[row])
        ranked = _first_of_each(ranked, table.group)
        if ask.wanted.fitted:
            # There is room for few, so each way comes once before any comes twice.
            ranked = [row for row in ranked if not table.flags[row] & FAILURE] or ranked[:1]
            firsts = _first_of_each(ranked, table.way)
            ranked = [*firsts, *[row for row in ranked if row not in firsts]]
            ranked = ranked[: max(len(firsts), _FEW)]
        ids = [table.ids[row] for row in ranked[: ask.wanted.runs + _SPARE]]
        return Proposal(ids, partial(self._write, ask, ids))

    def _write(
        self, ask: Ask, ids: list[str], known: Mapping[str, Memory], items: Sequence[Item]
    ) -> Iterator[Item]:
        lessons = [item for item in items if isinstance(item, LessonItem)]
        repeats = {id for lesson in lessons for id in lesson.sources}
        runs = [known[id] for id in ids if id in known and id not in repeats]
        shown: list[RunItem] = []
        for run in runs:
            if ask.searching or (_is_current(ask, run, items) and _is_safe(ask, run, items)):
                item = RunItem(ask.gate.experience(run))
                said = item.run.steps or item.run.turns or (item.run.task and not run.team)
                if said and item.lines() not in [other.lines() for other in shown]:
                    shown.append(item)
        yield from shown[: ask.wanted.runs]


def _first_of_each(rows: list[int], kinds: Sequence[int]) -> list[int]:
    firsts: dict[int, int] = {}
    return [row for row in rows if firsts.setdefault(kinds[row], row) == row]


def _is_akin(ask: Ask, row: int) -> bool:
    """A "yes, please" in common does not make two conversations alike."""
    theirs = ask.gate.floor.of(row)
    return any(
        weight(said) >= tuning.SUBSTANCE and not said.isdisjoint(theirs) for said in ask.said
    )


def _is_current(ask: Ask, run: Memory, items: Sequence[Item]) -> bool:
    """A success that did what a lesson objects to, or is older than one given, argues with it."""
    given = [item.said_at for item in items if isinstance(item, LessonItem) and item.given]
    if not ask.gate.calls(run) and ask.gate.table.rows.get(run.id, 0) < max(given, default=0):
        return False
    calls = [call for call in run.calls if call.refusal is None and run.success is not False]
    return not any(item.objects_to(call) for item in items for call in calls)


def _adds_to_advice(ask: Ask, run: Memory, calls: list[Call]) -> bool:
    """A run says more than its tools' names if it sorted a case, wrote code, or is one's own."""
    reader = ask.request.reader
    written = any(call.command or any(it.outline for it in call.arguments) for call in calls)
    return written or any(map(is_sorting, calls)) or reader.default_user != run.user == reader.user


def _is_safe(ask: Ask, run: Memory, items: Sequence[Item]) -> bool:
    """A stranger's run comes without the request that it answered, so it reads as advice.

    It is held to the same standard: the vote must be sure of every change in it, and in a fitted
    recall of every call.
    """
    calls = ask.gate.calls(run)
    if not all(ask.request.has(parse(call.template).tool) for call in calls):
        return False
    advised = any(isinstance(item, PlanItem | NextStepItem) for item in items)
    if ask.gate.whole(run):
        # Once calls are being made, a long run is mostly behind the agent.
        so_far = len(ask.request.calls)
        behind = so_far and not so_far < len(calls) <= _CALLS_OF_A_SHORT_RUN
        idle = behind or (advised and not _adds_to_advice(ask, run, calls))
        return not (ask.wanted.fitted and idle)
    if ask.wanted.fitted and (advised or ask.request.calls):
        return False
    made = [call for call in calls if call.worked and parse(call.template).call]
    held = [call for call in made if call.changes or ask.wanted.fitted]
    sure = (ask.is_ahead(call, call.choice if call.changes else call.mark) for call in held)
    return bool(calls) and all(sure)
