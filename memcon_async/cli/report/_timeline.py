"""Ended episodes, folded one at a time into what the page shows."""

import math
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memcon_async import FinishedEpisode

RECENT_EPISODES = 30
_MOST_PERIODS = 24
_MOST_SAMPLED = 1000
_COLUMNS = [
    ("number", "i8"),
    ("at", "f8"),
    ("holdout", "?"),
    ("share", "f4"),
    ("rated", "?"),
    ("success", "?"),
    ("steps", "f4"),
    ("corrections", "f4"),
    ("refusals", "f4"),
    ("recalled_tokens", "f4"),
    ("model_tokens", "f8"),
]

Rows = NDArray[np.void]
"""A row of `_COLUMNS` for each episode, in the order in which they ended.

Only one that the application has `rated` can be a `success`.
"""


def period_count(episodes: int) -> int:
    """Say how many periods to plot. Both their number and their size grow with the evidence."""
    return max(1, min(_MOST_PERIODS, round(0.7 * math.sqrt(episodes))))


@dataclass(slots=True)
class Goal:
    """A goal type's record in episodes with memory, the roles in them, and the latest of them."""

    episodes: int = 0
    rated: int = 0
    successes: int = 0
    latest_id: str = ""
    latest_scope: str = ""
    roles: Counter[str | None] = field(default_factory=Counter)


@dataclass(slots=True)
class Failures:
    """The decisions for which a backend gave no answer."""

    by_period: Counter[int] = field(default_factory=Counter)
    last_number: int = 0
    last_at: float = 0.0


class Sampled(NamedTuple):
    id: str
    scope: str
    at: float
    period: int


class Timeline:
    """Keeps 47 bytes of each episode, the ids of an even sample, and the last few whole."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.count = 0
        self.mix: list[Counter[str]] = [Counter() for _ in range(period_count(capacity))]
        self.goals: defaultdict[str, Goal] = defaultdict(Goal)
        self.failures: defaultdict[str, Failures] = defaultdict(Failures)
        self.recent: deque[FinishedEpisode] = deque(maxlen=RECENT_EPISODES)
        self.sample: list[Sampled] = []
        self._rows: Rows = np.zeros(capacity, _COLUMNS)

    @property
    def rows(self) -> Rows:
        return self._rows[: self.count]

    def periods(self) -> list[Rows]:
        """Return the episodes of each entry of `mix`."""
        size = len(self.mix)
        return np.split(self.rows, [-(-i * self.capacity // size) for i in range(1, size)])

    def add(self, episode: FinishedEpisode) -> None:
        period = self.count * len(self.mix) // self.capacity
        rated = episode.rater == "application"
        self._rows[self.count] = (
            self.count + 1,
            episode.at,
            episode.holdout,
            episode.holdout_share,
            rated,
            rated and episode.result.success,
            episode.result.steps,
            episode.result.corrections,
            episode.result.refusals,
            episode.recalled_tokens,
            episode.input_tokens + episode.output_tokens,
        )
        if len(self.sample) * self.capacity <= self.count * _MOST_SAMPLED:
            self.sample.append(Sampled(episode.id, episode.scope, episode.at, period))
        self.count += 1
        self.recent.append(episode)
        for decision in episode.decisions:
            self.mix[period][decision.action] += 1
            for name in decision.failed:
                failures = self.failures[name]
                failures.by_period[period] += 1
                failures.last_number, failures.last_at = self.count, decision.at
        if episode.decisions:
            goal = self.goals[episode.decisions[0].situation.goal_type]
            goal.episodes += 1
            goal.rated += rated
            goal.successes += rated and episode.result.success
            goal.latest_id, goal.latest_scope = episode.id, episode.scope
            roles = dict.fromkeys(decision.agent for decision in episode.decisions)
            goal.roles.update(it for it in roles if it in goal.roles or len(goal.roles) < 64)
