"""A scope's latest places, filed by the call before them, and the search for the most alike."""

from array import array
from base64 import b64decode
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from memcon_async.records import Call, Memory, Place

from .. import _tuning as tuning
from ..reading import CHANNELS, Spot, parse
from ..text import Lists, digest

SPEAKS, FAILED, UNRATED, CHANGES = 1, 2, 4, 8
CHANNEL_OF = np.concatenate([np.full(len(it), n, np.uint8) for n, it in enumerate(CHANNELS)])

_MOST_FEATURES = 160_000
"""Of one file. Older places make way, which bounds the time of a search."""
_MOST_FILES = 2048
_MANY_FEATURES = 8000
_NEARLY_ALL = 3
"""A feature fades to nothing over this last part, a third, of the places that could have it."""
_MOST_AHEAD = 16
_NEARLY_AS_ALIKE = 0.6


class Voter(NamedTuple):
    """What a run did at a place. Its texts are all digests.

    Attributes:
        mark: That of its next call that worked, or 0. `choice` is the same with its labels.
        tried: The choice of a call made here that was refused or redone, or ended a failure.
        ahead: The marks, choices, verbs and subjects of its calls from here on.
    """

    row: int
    position: int
    flags: int
    agent: int
    goal: int
    way: int
    mark: int
    choice: int
    tried: int
    ahead: frozenset[int]

    @property
    def speaks(self) -> bool:
        return bool(self.flags & SPEAKS)

    @property
    def failed(self) -> bool:
        return bool(self.flags & FAILED)

    @property
    def unrated(self) -> bool:
        return bool(self.flags & UNRATED)

    @property
    def changes(self) -> bool:
        return bool(self.flags & CHANGES)


class Pool(NamedTuple):
    """The places most like an agent's, oldest first.

    Attributes:
        features: Every feature that any of them has, or the agent's place.
        has: Which of those each has. The last row is the agent's place.
        weights: How much each feature says.
        amounts: The numbers that each knew, with the agent's last.
    """

    voters: list[Voter]
    features: NDArray[Any]
    has: NDArray[np.bool_]
    weights: NDArray[Any]
    amounts: list[dict[float, float]]


@lru_cache(maxsize=1024)
def name_mark(name: str) -> int:
    return digest("name", name)


class _File:
    """The places that follow one call."""

    def __init__(self, state: Any = None) -> None:
        features, about, amounts = state or (None, None, None)
        self.features, self.about = Lists("H", features), Lists("I", about)
        self.amounts = Lists("d", amounts)
        self._counts: NDArray[Any] | None = None

    def dump(self) -> Any:
        return [self.features.dump(), self.about.dump(), self.amounts.dump()]

    def add(self, row: int, place: Place, about: list[int]) -> None:
        features = np.frombuffer(b64decode(place.features), "<u2")
        # The last feature of all stands in for none, so that no list is empty.
        self.features.append(row, features.tolist() or [len(CHANNEL_OF) - 1])
        self.about.append(row, about)
        self.amounts.append(row, [number for pair in place.amounts for number in pair])
        if self._counts is not None:
            self._counts[features] += 1
        if (wanted := self.features.trim(_MOST_FEATURES)) is not None:
            self.keep(wanted)

    def keep(self, wanted: NDArray[np.bool_]) -> None:
        if not wanted.all():
            for lists in self.features, self.about, self.amounts:
                lists.keep(wanted)
            self._counts = None

    def counts(self) -> NDArray[Any]:
        """How many places have each feature. Only a large file is worth the room to keep them."""
        if self._counts is not None:
            return self._counts
        counts = np.bincount(np.asarray(self.features.values), minlength=len(CHANNEL_OF))
        if len(self.features.values) > _MANY_FEATURES:
            self._counts = counts.astype(np.int32)
        return counts

    def column(self, name: str) -> NDArray[Any]:
        place = Voter._fields.index(name) - 1
        return np.asarray(self.about.values)[self.about.starts()[:-1] + place]

    def voters(self, numbers: list[int]) -> list[Voter]:
        fixed = len(Voter._fields) - 2
        return [
            Voter._make([self.about.rows[number], *about[:fixed], frozenset(about[fixed:])])
            for number, about in zip(numbers, self.about.some(numbers), strict=True)
        ]


class Places:
    def __init__(self, state: Any = None) -> None:
        files, retired = state or ((), ())
        self._files = {after: _File(file) for after, file in files}
        self.retired: set[int] = set(retired)
        """The ways whose plans the operator has retired. Their runs have no vote."""
        self.changes = 0
        """A vote that was taken before this last rose may be out of date."""

    def __contains__(self, after: int) -> bool:
        return after in self._files

    def dump(self) -> Any:
        return [[[after, it.dump()] for after, it in self._files.items()], sorted(self.retired)]

    def add(self, row: int, run: Memory) -> None:
        self.changes += 1
        for place in run.evidence.places:
            known = self._files.pop(place.after, None)
            file = self._files[place.after] = known or _File()
            file.add(row, place, _about(run, place))
        while len(self._files) > _MOST_FILES:
            del self._files[next(iter(self._files))]

    def remove(self, rows: Collection[int]) -> None:
        self.changes += 1
        for after, file in list(self._files.items()):
            file.keep(file.features.others(rows))
            if not file.features:
                del self._files[after]

    def after(self, context: int) -> list[Voter]:
        """Every place that follows a call, oldest first."""
        file = self._files.get(context)
        voters = file.voters(list(range(len(file.about)))) if file else []
        return sorted(voter for voter in voters if voter.way not in self.retired)

    def pool(self, spot: Spot, agent: str | None, goal_type: str | None) -> Pool | None:
        """The places most like this one: the agent's own, and of its goal type if there are any."""
        if (file := self._files.get(spot.after)) is None:
            return None
        wanted = np.ones(len(file.features), bool)
        if self.retired:
            wanted = ~np.isin(file.column("way"), list(self.retired))
        if agent is not None:
            agents = file.column("agent")
            wanted &= (agents == digest(agent)) | (agents == 0)
        if goal_type is not None:
            same = wanted & (file.column("goal") == digest(goal_type))
            wanted = same if same.any() else wanted & (file.column("goal") == 0)
        own, counts = np.array(spot.features, np.uint16), file.counts()
        numbers = _nearest(file, own, _weights(counts[own], 1, len(wanted)), wanted)
        if not numbers:
            return None
        held = [*file.features.some(numbers), array("H", spot.features)]
        features, columns = _numbered(np.frombuffer(b"".join(held), np.uint16).astype(np.intp))
        has = np.zeros((len(held), len(features)), bool)
        has[np.arange(len(held)).repeat(list(map(len, held))), columns] = True
        amounts = [dict(zip(it[::2], it[1::2], strict=True)) for it in file.amounts.some(numbers)]
        weights = _weights(counts[features], has[-1], len(wanted))
        return Pool(file.voters(numbers), features, has, weights, [*amounts, dict(spot.amounts)])


def _numbered(features: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """What `np.unique` gives with its inverse, but without sorting."""
    present, numbers = np.zeros(len(CHANNEL_OF), bool), np.empty(len(CHANNEL_OF), np.uint16)
    present[features] = True
    distinct = np.flatnonzero(present)
    numbers[distinct] = np.arange(len(distinct))
    return distinct, numbers[features]


def _weights(counts: NDArray[Any], asked: Any, places: int) -> NDArray[Any]:
    """A feature says nothing if every place has it, as with a greeting, or if only one does."""
    seen = np.maximum(counts + asked, 1)
    weights: NDArray[Any] = np.log1p(places / seen) * np.log(seen) ** tuning.REPUTE
    return weights * np.minimum(_NEARLY_ALL * (1 - counts / places), 1)  # type: ignore[no-any-return]


def _nearest(
    file: _File, own: NDArray[Any], weights: NDArray[Any], wanted: NDArray[np.bool_]
) -> list[int]:
    """Choose the pool by a quick likeness, and add the newest of those nearly as alike."""
    numbers, rows = np.flatnonzero(wanted), np.asarray(file.features.rows)
    if len(numbers) > tuning.POOL + tuning.LATEST:
        squares, channels = weights**2, CHANNEL_OF[own]
        totals = np.bincount(channels, squares, len(CHANNELS)) + tuning.FAINT
        worth = np.zeros(len(CHANNEL_OF), np.float32)
        worth[own] = squares * (tuning.CHANNEL_WEIGHTS / totals)[channels]
        shared = worth.take(np.asarray(file.features.values))
        scores = np.add.reduceat(shared, file.features.starts()[:-1])
        scores = (scores / np.sqrt(np.sqrt(file.features.sizes)))[numbers]
        scores *= 1 + 1e-9 * rows[numbers]  # A tie goes to the newer.
        order = np.argpartition(scores, -tuning.POOL)
        best, rest = order[-tuning.POOL :], order[: -tuning.POOL]
        rest = np.sort(rest[scores[rest] >= _NEARLY_AS_ALIKE * scores[best[0]]])
        numbers = numbers[np.concatenate((best, rest[-tuning.LATEST :]))]
    return list(map(int, numbers[np.argsort(rows[numbers], kind="stable")]))


def _about(run: Memory, place: Place) -> list[int]:
    """A `Voter`'s fields after its row."""
    calls = [call for call in run.calls[place.position :] if place.agent in (None, call.agent)]
    worked = [call for call in calls if call.worked]
    tried, speaks = 0, place.speaks
    if calls and not speaks:
        ended_on = run.success is False and not any(call.changes for call in worked[1:])
        tried = calls[0].choice * (not calls[0].worked or (ended_on and calls[0].changes))
        # After a refusal, the agent may have had to talk before it could go on.
        speaks = not worked or any(call.asked for call in calls[1 : calls.index(worked[0]) + 1])
    following = worked[0] if worked else Call("")
    outcome = {False: FAILED, None: UNRATED, True: 0}[run.success]
    flags = outcome | SPEAKS * speaks | CHANGES * following.changes
    # Whether it matters who a lone agent was is left to the vote.
    role = place.agent if run.team else None
    names = [0 if name is None else digest(name) for name in (role, run.goal_type)]
    ahead = sorted(set(_ahead(calls[:_MOST_AHEAD])))
    return [place.position, flags, *names, run.way, following.mark, following.choice, tried, *ahead]


def _ahead(calls: list[Call]) -> Iterator[int]:
    for call in calls:
        if (act := parse(call.template)).call:
            yield from map(name_mark, (act.verb, act.tool, *call.subjects))
            if call.worked:
                yield from (call.mark, call.choice)
