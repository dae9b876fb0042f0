"""What a task is like with memory and without, summed over ended episodes."""

from collections import defaultdict, deque
from dataclasses import dataclass

import numpy as np

from memcon_async.learning import Lift, RatedShare, gap, lift
from memcon_async.records.episodes import FinishedEpisode

MEASURES = ("corrections", "refusals", "success", "score", "steps")
_MOST_COUNTED, _MOST_LISTED = 1024, 12
_LATEST_DECISIONS = 100


@dataclass(frozen=True, slots=True)
class Figure:
    """The mean for a task in each arm. Once there is a holdout, of the episodes begun under one."""

    with_memory: float | None
    without_memory: float | None
    lift: Lift | None


@dataclass(frozen=True, slots=True)
class Figures:
    """Of some episodes. `success` and `score` are of those that the application `rated`.

    Attributes:
        idle: The share of their latest decisions in which the policy chose to recall nothing.
        shared: Most had several roles. Success, score and steps are then those roles' together.
    """

    episodes: int
    rated: int
    corrections: Figure
    refusals: Figure
    success: Figure
    score: Figure
    steps: Figure
    idle: float | None
    shared: bool

    def measured(self) -> dict[str, Figure]:
        """Return the figures that any episode has, by name."""
        figures = {name: getattr(self, name) for name in MEASURES}
        return {name: it for name, it in figures.items() if it != Figure(None, None, None)}


class Tally:
    def __init__(self) -> None:
        # By holdout share: for each arm and measure, its count, its sum and its sum of squares.
        self._sums = defaultdict[float, np.ndarray](lambda: np.zeros((2, len(MEASURES), 3)))
        self._idle = deque[bool](maxlen=_LATEST_DECISIONS)
        self.episodes = self._rated = self._shared = 0

    def add(self, episode: FinishedEpisode, role: str | None = None) -> None:
        result, rated = episode.result, episode.rater == "application"
        own = dict(zip(episode.agents, episode.mistakes, strict=False))
        mistakes = own.get(role or "", (result.corrections, result.refusals))
        values = (
            *mistakes,
            *((result.success, result.score) if rated else (None, None)),
            result.steps,
        )
        sums = [(0, 0, 0) if value is None else (1, value, value**2) for value in values]
        self._sums[episode.holdout_share][int(episode.holdout)] += sums
        self._idle += [d.action == "noop" for d in episode.decisions if role in (None, d.agent)]
        self.episodes += 1
        self._rated += rated
        self._shared += len(episode.agents) > 1

    def figures(self, begun: tuple[float, float] = (1, 1)) -> Figures:
        """`begun` is each arm's episodes for each that has ended, as open ones count as unrated."""
        groups = [sums for share, sums in self._sums.items() if share] or [self._sums[0.0]]
        whole, found = np.sum(groups, axis=0), {}
        for i, name in enumerate(MEASURES):
            arms = [group[:, i].tolist() for group in groups]
            difference = gap(*arms)
            if name == "success":
                sizes = [(whole[arm, i, 0], whole[arm, 0, 0] * begun[arm]) for arm in (0, 1)]
                rated = RatedShare(*map(round, (*sizes[0], *sizes[1])))
                difference = lift(*[(a[1], a[0], b[1], b[0]) for a, b in arms], rated=rated)
            means = [total / size if size else None for size, total, _ in whole[:, i].tolist()]
            found[name] = Figure(means[0], means[1], difference)
        idle = sum(self._idle) / len(self._idle) if self._idle else None
        shared = 2 * self._shared > self.episodes
        return Figures(self.episodes, self._rated, **found, idle=idle, shared=shared)


class Split(dict[str, Tally]):
    """A tally for each role, or for each value of a feature."""

    def add(self, name: str, episode: FinishedEpisode, role: str | None = None) -> None:
        if name in self or len(self) < _MOST_COUNTED:
            self.setdefault(name, Tally()).add(episode, role)

    def commonest(self, begun: tuple[float, float] = (1, 1)) -> dict[str, Figures]:
        names = sorted(self, key=lambda name: (-self[name].episodes, name))
        return {name: self[name].figures(begun) for name in names[:_MOST_LISTED]}
