"""Counting a store's episodes and memories."""

import asyncio
import sys
from collections.abc import Mapping
from operator import add

from memcon_async.learning import RatedShare, lift
from memcon_async.records.figures import Split, Tally
from memcon_async.records.results import Stats
from memcon_async.runtime.journal.store import Store
from memcon_async.runtime.journal.writer import PAGE
from memcon_async.storage import Sql, episodes, journal, memories

Total = episodes.Total
_LATEST = 10_000


async def stats(store: Store, scope: str | None, since: float | None, by: str | None) -> Stats:
    """Without `since`, the counts are the store's running totals and only the latest are read."""
    waiting = {} if since else await store.read(episodes.count_open, scope)
    most = _LATEST if since is None else sys.maxsize

    def count(sql: Sql) -> tuple[dict[tuple[float, bool], Total], tuple[int, int]]:
        """Both in one read, so that they agree while an application is writing."""
        ended = journal.ended_since(sql, scope, since or 0.0, most)
        return {} if since else episodes.totals(sql, scope), ended

    totals, (left, after) = await store.read(count)
    whole, roles, values = Tally(), Split(), Split()
    while left and (
        page := await store.read(journal.outcomes_as_ended, after, min(left, PAGE), scope)
    ):
        left, after = left - len(page), page[-1].seq
        features = await store.read(episodes.features, [it.subject for it in page]) if by else {}
        for episode in (entry.finished for entry in page):
            whole.add(episode)
            for role in episode.agents:
                roles.add(role, episode, role)
            if (value := features.get(episode.id, {}).get(by or "")) is not None:
                values.add(str(value), episode)
            if since:
                key = episode.holdout_share, episode.holdout
                totals[key] = Total(*map(add, totals.get(key, Total()), Total.of(episode)))
            await asyncio.sleep(0)

    total = Total(*map(sum, zip(*totals.values(), strict=True)))
    groups = [
        (served.successes, served.finished, held.successes, held.finished)
        for (share, held_out), held in sorted(totals.items())
        if held_out and (served := totals.get((share, False)))
    ]
    statuses = await store.read(episodes.count_by_status, scope)
    stored = await store.read(memories.count, scope)
    rated, ended = _rated(totals, waiting), _rated(totals, {})
    begun = (
        rated.episodes / (ended.episodes or 1),
        rated.holdout_episodes / (ended.holdout_episodes or 1),
    )
    return Stats(
        episodes_finished=total.finished,
        successes=total.successes,
        episodes_held_out=sum(t.finished for (_, held_out), t in totals.items() if held_out),
        episodes_open=statuses.get("open", 0),
        episodes_abandoned=statuses.get("abandoned", 0),
        episodes_expired=statuses.get("expired", 0),
        runs=stored.get(("episode", False), 0),
        insights=stored.get(("insight", False), 0),
        archived=sum(number for (_, archived), number in stored.items() if archived),
        recalled_tokens=total.recalled_tokens,
        input_tokens=total.input_tokens,
        output_tokens=total.output_tokens,
        reflector_calls=await store.read(memories.reflections, scope),
        lift=lift(*groups, rated=rated),
        episodes_unrated=total.unrated,
        episodes_judged=total.judged,
        episodes_served=sum(t.ended for (_, held_out), t in totals.items() if not held_out),
        rated=rated,
        judge_compared=total.compared,
        judge_agreed=total.agreed,
        figures=whole.figures(begun),
        roles=roles.commonest(begun),
        groups=values.commonest(begun),
    )


def _rated(
    totals: Mapping[tuple[float, bool], Total], waiting: Mapping[tuple[bool, bool], int]
) -> RatedShare:
    """An open episode counts as unrated: many applications leave one open until it is rated."""
    counts = [(share > 0, held, t.finished, t.ended) for (share, held), t in totals.items()]
    counts += [(in_trial, held, 0, number) for (in_trial, held), number in waiting.items()]
    any_trial = any(in_trial for in_trial, *_ in counts)
    arms = [[it for it in counts if it[:2] == (any_trial, held)] for held in (False, True)]
    return RatedShare(*[sum(it[column] for it in arm) for arm in arms for column in (2, 3)])
