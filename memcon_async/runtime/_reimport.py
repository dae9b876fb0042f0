"""Runs that are imported again with another outcome, or that have gone on since.

A run's digest takes in its outcome, so by that alone each would be stored a second time.
The later outcome replaces the earlier. But a log's own is no news once its run has been rated
afresh, so then only a table of outcomes replaces it: importing a file twice undoes no `revise`.

A log that is still being written has no outcome. Its run is kept in the longest form yet seen.
"""

from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from memcon_async.errors import EpisodeClosedError, NotFoundError, UsageError
from memcon_async.memory import run_key
from memcon_async.records import checks as check
from memcon_async.records.episodes import Rating
from memcon_async.records.stored import Row, StoredRun, dumps, loads, rating_in
from memcon_async.runtime.actors import Supervisor
from memcon_async.runtime.episodes.messages import Finish
from memcon_async.runtime.episodes.outcomes import rerated
from memcon_async.runtime.episodes.registry import Episodes
from memcon_async.runtime.events import Events
from memcon_async.runtime.journal.store import Store
from memcon_async.storage import Sql, memories, staging


def content_digest(body: str) -> str:
    """Return a digest of a stored run that leaves out how it ended."""
    return check.digest(
        dumps(sorted(it for it in loads(body).items() if it[0] not in Rating._fields))
    )


@dataclass(eq=False, repr=False)
class Reimport:
    """Serves one import."""

    _supervisor: Supervisor
    _store: Store
    _episodes: Episodes
    _events: Events
    _scope: str
    _ratings: dict[str, Rating] = field(default_factory=dict)
    _grown: dict[str, tuple[StoredRun, Row]] = field(default_factory=dict)
    _taken: set[str] = field(default_factory=set)
    _rated_afresh: Container[str] | None = None

    async def sift(self, group: Sequence[staging.Staged]) -> list[staging.Staged]:
        """Return the records bar those runs, and note the outcomes to give the stored ones."""
        runs = [it for it in group if it.row.kind == "episode"]
        named, unnamed = [it for it in runs if it.spare_id], [it for it in runs if not it.spare_id]
        twins = await self._store.read(_twins, self._scope, named) if named else {}
        if unnamed:
            twins |= await self._store.read(_unnamed_twins, self._scope, unnamed, self._taken)
        for it in runs:
            if twin := twins.get((it.row.id, it.row.digest)):
                id, stored, given = twin.id, twin.rating, rating_in(it.row.body)
                self._taken.add(id)
                if not _begins(
                    it.row.body, self._grown[id][1].body if id in self._grown else twin.body
                ):
                    self._grown[id] = twin, it.row
                unsettled = stored.success is None or stored.judged
                if given.success is None or given == stored:
                    continue
                if unsettled or it.overrules or await self._is_as_imported(id):
                    self._ratings[id] = given
                else:
                    self._events.warn("outcome.kept", episode_id=id, scope=self._scope)
        if not twins:
            return list(group)
        # A twin with the same digest is left to `staging`, which counts the copies of a run.
        held = await self._store.read(
            memories.digests, self._scope, [it.id for it in twins.values()]
        )
        known = {key for key, twin in twins.items() if held.get(twin.id) != key[1]}
        return [it for it in group if (it.row.id, it.row.digest) not in known]

    async def _is_as_imported(self, id: str) -> bool:
        if self._rated_afresh is None:
            self._rated_afresh = await self._store.read(memories.rated_here, self._scope)
        return id not in self._rated_afresh

    async def extend(self) -> int:
        """Store the runs that have gone on in place of their beginnings, and count them."""
        count = 0
        for stored, row in self._grown.values():
            # The judge saw only the beginning.
            rating = Rating(None, None) if stored.rating.judged else stored.rating
            whole = StoredRun(stored.id, row.scope, row.summary, row.body)
            run, _ = await self._supervisor.compute(len(row.body), partial(rerated, whole, rating))
            count += await self._store.write(partial(memories.rate, run=run, was=stored.summary))
        return count

    async def rate(self) -> None:
        """Give them those outcomes, once the import is known to be good."""
        for id, rating in self._ratings.items():
            with suppress(EpisodeClosedError, NotFoundError, UsageError):  # Deleted, or resumed.
                await self._episodes.send(id, Finish(None, rating, revising=True))


def _twins(
    sql: Sql, scope: str, runs: Sequence[staging.Staged]
) -> dict[tuple[str, str], StoredRun]:
    """By a record's id and digest: the stored run that is another form of it."""
    ids = [[it.row.id, it.spare_id or ""] for it in runs]
    digests = memories.digests(sql, scope, [id for pair in ids for id in pair])
    twins = {}
    for it, pair in zip(runs, ids, strict=True):
        for stored in filter(None, (memories.run(sql, id) for id in pair if id in digests)):
            if content_digest(stored.body) == content_digest(it.row.body):
                twins[it.row.id, it.row.digest] = stored
            elif _is_one_log(it, stored):
                twins.setdefault((it.row.id, it.row.digest), stored)
    return twins


def _is_one_log(given: staging.Staged, stored: StoredRun) -> bool:
    """Whether they were read from one log at two times. One that states an outcome has ended."""
    body = given.row.body
    return (
        (given.overrules or rating_in(body).success is None)
        and loads(stored.summary)["origin"] == "import"
        and (_begins(stored.body, body) or _begins(body, stored.body))
    )


def _begins(short: str, long: str) -> bool:
    """Whether the second run holds all of the first, whose calls may have had no result yet."""
    first, second = loads(short), loads(long)
    said, steps = first.get("dialogue", []), first["steps"]
    return (
        all(first.get(key) == second.get(key) for key in ("task", "goal_type", "user"))
        and said == second.get("dialogue", [])[: len(said)]
        and len(steps) <= len(second["steps"])
        and all(
            was == now or was[:2] == [now[0], ""]
            for was, now in zip(steps, second["steps"], strict=False)
        )
    )


def _unnamed_twins(
    sql: Sql, scope: str, runs: Sequence[staging.Staged], taken: Container[str]
) -> dict[tuple[str, str], StoredRun]:
    """The same for rated runs with no id. Each takes a copy that none before it has.

    A digest keeps the outcome that its run was stored with. The copy was stored unrated, or if a
    table gave the outcome, with any.
    """
    rated: dict[staging.Staged, list[str]] = {}
    for it in runs:
        run = StoredRun(it.row.id, scope, it.row.summary, it.row.body)
        if (success := run.fields["success"]) is not None:
            rated[it] = [
                run_key(*run.content, was, run.fields["goal_type"], it.row.owner)
                for was in ([success, None, not success] if it.overrules else [None])
            ]
    wanted = [key for it, keys in rated.items() for key in (it.row.digest, *keys)]
    held = memories.by_digest(sql, scope, wanted) if rated else {}
    free = {key: iter([id for id in ids if id not in taken]) for key, ids in held.items()}
    twins = {}
    for it, keys in rated.items():
        copies = (memories.run(sql, id) for key in keys for id in free.get(key, ()))
        if (it.overrules or it.row.digest not in held) and (copy := next(copies, None)):
            twins[it.row.id, it.row.digest] = copy
    return twins
