"""Past runs, shown as examples."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from memcon_async.records import Memory

from .. import _tuning as tuning
from .._table import FAILURE, INSIGHT, UNRATED
from ..reading import named_by, parse
from ..recall import Item, LessonItem, NextStepItem, PlanItem, RunItem
from ._source import Ask, Proposal, Source

_SPARE = 2


class Examples(Source):
    """The backends' matches, ranked by their records and by the vote for what they did."""

    def propose(self, ask: Ask) -> Proposal:
        if not (ask.wanted.runs and (ask.searching or ask.fits)):
            return Proposal()
        table = self._table
        shares = dict(ask.poll.ranked(lambda voter: voter.way)) if ask.poll else {}
        scores: dict[int, float] = {}
        best = max((hit.score for hit in ask.hits if hit.kind == "episode"), default=0.0)
        for hit in ask.hits:
            row = table.live(hit.id)
            if row is not None and not table.flags[row] & INSIGHT and hit.id not in ask.seen:
                share = max(shares.get(table.way[row], 0), 0)
                if ask.wanted.fitted and share < tuning.RIVAL and hit.score < tuning.CLOSE * best:
                    continue
                if table.flags[row] & UNRATED:  # No number of them outranks a success as alike.
                    share *= tuning.UNVOTED
                scores[row] = hit.score * table.weight(row, ask.rng) * (tuning.UNVOTED + share)
        ranked = sorted(scores, key=lambda row: -scores[row])
        distinct = list({table.group[row]: row for row in reversed(ranked)}.values())
        ranked = sorted(distinct, key=ranked.index)
        if ask.wanted.fitted:
            # There is room for few, so a failure or a second run of one way comes after the rest.
            firsts = {table.way[row]: row for row in reversed(ranked)}.values()
            ranked.sort(key=lambda row: (table.flags[row] & FAILURE, row not in firsts))
        ids = [table.ids[row] for row in ranked[: ask.wanted.runs + _SPARE]]
        return Proposal(ids, partial(self._write, ask, ids))

    def _write(
        self, ask: Ask, ids: list[str], known: Mapping[str, Memory], items: Sequence[Item]
    ) -> Iterator[Item]:
        lessons = [item for item in items if isinstance(item, LessonItem)]
        repeats = {id for lesson in lessons for id in lesson.sources}
        against = {it for lesson in lessons for it in lesson.against}
        runs = [known[id] for id in ids if id in known and id not in repeats]
        shown: list[RunItem] = []
        for run in runs:
            if ask.searching or (_is_current(run, against) and _is_safe(ask, run, items)):
                item = RunItem(ask.gate.experience(run))
                said = item.run.steps or item.run.turns or (item.run.task and not run.team)
                if said and item.lines() not in [other.lines() for other in shown]:
                    shown.append(item)
        yield from shown[: ask.wanted.runs]


def _is_current(run: Memory, against: set[str]) -> bool:
    """A success that did what a lesson now objects to would argue with it."""
    used = (name for call in run.calls if call.worked for name in named_by(call))
    return run.success is False or against.isdisjoint(used)


def _is_safe(ask: Ask, run: Memory, items: Sequence[Item]) -> bool:
    """A stranger's run comes without the request that it answered, so it reads as advice.

    It is held to the same standard: the vote must be sure of every change in it, and in a fitted
    recall of every call.
    """
    calls = ask.gate.calls(run)
    if not all(ask.request.has(parse(call.template).tool) for call in calls):
        return False
    if ask.gate.whole(run):
        return True
    advised = any(isinstance(item, PlanItem | NextStepItem) for item in items)
    if ask.wanted.fitted and (advised or ask.request.calls):
        return False
    made = [call for call in calls if call.worked and parse(call.template).call]
    held = [call for call in made if call.changes or ask.wanted.fitted]
    sure = (ask.is_ahead(call, call.choice if call.changes else call.mark) for call in held)
    return bool(calls) and all(sure)
