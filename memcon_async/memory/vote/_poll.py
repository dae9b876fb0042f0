"""Weighing a pool of places, and knowing how sure the result is.

Each voter's weight comes from a kernel ridge regression (Rasmussen and Williams, 2006, chapter 2).
Unlike plain nearness, that lets one small word outweigh many that all the voters share. The same
weights answer any question about the voters. And each voter's own answer can be predicted from the
others at no cost (their equation 5.12), which shows how this scope's advice has turned out.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise, takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _tuning as tuning
from ..reading import CALLS, CHANNELS
from ._places import CHANNEL_OF, Pool, Voter

Question = Callable[[Voter], Any]

_DEEDS: tuple[Question, ...] = (lambda it: it.tried if it.failed else it.choice, lambda it: it.way)
_MOST_SPLITS = 2
_FEWEST_TO_SPLIT = 6
_SHARPNESS = 4
_COUNTED = 0.2
"""A voter with this share of the greatest weight is counted in the evidence that is shown."""
_CLEARLY_FARTHER = 0.1
"""Unless it is this much less alike than several that agree."""
_USUAL_SUCCESS = 0.7
_LEAST_WEIGHT = 0.01
_PRIOR_RECORD = 4
_BLOCK = 96
"""A wider product wakes OpenBLAS's threads, which then spin on the application's other cores."""


class Poll:
    """What the runs that were at a place like this one did. Failures only count against."""

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self._kernel = _kernel(pool)
        self._standings: dict[int, float] = {}
        numbers = np.flatnonzero([not voter.failed for voter in pool.voters])
        self._near = self._kernel[-1, :-1] ** _SHARPNESS
        self._troubled = any(voter.failed or voter.tried for voter in pool.voters)
        self._weigh(numbers)
        heard = np.ones(len(pool.voters), bool)
        for _ in range(_MOST_SPLITS):
            if (side := self._split(heard)) is None:
                break
            heard &= side
            self._near *= side
            self._weigh(self._numbers[side[self._numbers]])
        for deed in _DEEDS:
            if (current := self._current(deed)) is not None:
                self._weigh(self._numbers[current])

    def share(self, question: Question) -> float:
        """The part of the vote for which the answer is yes."""
        return float(self._shares @ self._answers(question))

    def ranked(self, question: Question) -> list[tuple[Any, float]]:
        """Each answer with its part of the vote, the greatest first."""
        sums: dict[Any, float] = defaultdict(float)
        for answer, share in zip(map(question, self.voters), self._shares.tolist(), strict=True):
            sums[answer] += share
        return sorted(sums.items(), key=lambda pair: -pair[1])

    def sure(self, question: Question) -> float:
        """How often the answer has been yes, where the vote was like this one."""
        answers = self._answers(question)
        if not answers.any():
            return 0.0
        foreseen = self._foreseen(answers)
        missed = (answers - foreseen)[foreseen >= 0.5]
        chance = self._weights @ answers + missed.sum() / (len(missed) + _PRIOR_RECORD)
        chance = min(chance, 1 - 0.5 / (answers.sum() + 1))
        return max(float(chance), 0.0)

    def standing(self, did_it: Question, failed_at_it: Question) -> float:
        """1 for what has worked here at least as often as it has failed, and else less."""
        against = self._troubled and self._near @ [
            bool(failed_at_it(voter)) for voter in self.pool.voters
        ]
        if not against:
            return 1.0
        worth = np.where([voter.unrated for voter in self.voters], tuning.UNRATED_STANDING, 1)
        held = self._near[self._numbers] * worth @ self._answers(did_it)
        return min(float(2 * held / (held + against)), 1.0)

    def standing_of(self, way: int) -> float:
        if way not in self._standings:
            self._standings[way] = self.standing(
                lambda it: it.way == way, lambda it: it.failed and it.way == way
            )
        return self._standings[way]

    def count(self, question: Question) -> tuple[int, int]:
        """For how many of the runs that had a say the answer is yes, and how many had one."""
        heard = self._heard(question)
        return len({it.row for it in heard if question(it)}), len({it.row for it in heard})

    @cached_property
    def counted(self) -> list[Voter]:
        """The voters that had a say: successes before unrated runs, and the most alike first."""
        return sorted((it for it, _, say in self._nearest if say), key=lambda it: it.unrated)

    @cached_property
    def _nearest(self) -> list[tuple[Voter, float, bool]]:
        """Each voter, the most alike first, with its likeness and whether it has much weight."""
        near = self._kernel[-1, self._numbers].round(3).tolist()
        say = (self._weights >= _COUNTED * self._weights.max(initial=0)).tolist()
        return sorted(zip(self.voters, near, say, strict=True), key=lambda it: it[1])[::-1]

    def _heard(self, question: Question) -> list[Voter]:
        """The weight goes to a few of many that agree. Up to the first that does not, all count."""
        agreeing = list(takewhile(lambda it: question(it[0]), self._nearest))
        rest = self._nearest[len(agreeing) :]
        several = len(agreeing) >= tuning.RUNS_FOR_A_CHANGE
        if several and rest and agreeing[-1][1] - rest[0][1] >= _CLEARLY_FARTHER:
            rest = []
        return [voter for voter, *_ in agreeing] + [voter for voter, _, say in rest if say]

    def features_of(self, question: Question) -> NDArray[np.bool_]:
        """The rows of `pool.has` of the voters for which the answer is yes."""
        return np.asarray(self.pool.has[self._numbers[self._answers(question) > 0]])

    def _answers(self, question: Question) -> NDArray[Any]:
        return np.fromiter(map(question, self.voters), bool, len(self.voters)).astype(float)

    def _foreseen(self, answers: NDArray[Any]) -> NDArray[Any]:
        """What the others would have said of each voter."""
        return answers - self._inverse @ answers / self._inverse.diagonal()  # type: ignore[no-any-return]

    def _weigh(self, numbers: NDArray[Any]) -> None:
        self._numbers = numbers
        self.voters: list[Voter] = [self.pool.voters[number] for number in numbers]
        noise = np.diag(
            [tuning.UNRATED_NOISE if it.unrated else tuning.NOISE for it in self.voters]
        )
        self._inverse = np.linalg.inv(self._kernel[numbers][:, numbers] + noise)
        self._weights = self._inverse @ self._kernel[-1, numbers]
        self._shares = self._weights / max(self._weights.sum(), _LEAST_WEIGHT)

    def _split(self, heard: NDArray[np.bool_]) -> NDArray[np.bool_] | None:
        """Look for what decides whether the usual choice is right. Where it failed, it was not."""
        if len(self.voters) < _FEWEST_TO_SPLIT // 2:
            return None
        [(usual, _)] = Counter(voter.choice for voter in self.voters).most_common(1)
        voters, rated = self.pool.voters, sum(not voter.unrated for voter in self.voters)
        telling = [
            it.tried == usual if it.failed else not it.unrated or rated < _FEWEST_TO_SPLIT
            for it in voters
        ]
        numbers = np.flatnonzero(heard & telling)
        answers = np.array([voters[n].choice == usual and not voters[n].failed for n in numbers])
        if len(numbers) < _FEWEST_TO_SPLIT or answers.all():
            return None
        return _deciding(self.pool, numbers, answers)

    def _current(self, deed: Question) -> NDArray[np.bool_] | None:
        """Which voters to keep, if what the vote leads to has been given up, or now fails."""
        leading = self.ranked(deed)[:1]
        if not leading or (deed(self.voters[-1]) == leading[0][0] and not self._troubled):
            return None
        answers = self._answers(lambda voter: deed(voter) == leading[0][0])
        if not leading[0][0]:
            return None
        last = np.flatnonzero(answers)[-1]
        failed = [it.failed and deed(it) == leading[0][0] for it in self.pool.voters]
        surprises = np.concatenate(
            (
                self._foreseen(answers)[last + 1 :].clip(0, 0.95),
                (_USUAL_SUCCESS * self._near * failed)[self._numbers[last] + 1 :],
            )
        )
        return answers == 0 if np.prod(1 - surprises) < tuning.OVERTAKEN else None


def _kernel(pool: Pool) -> NDArray[Any]:
    """How alike each two places are, from 0 to 1: a weighted mean of their channels' cosines."""
    channels, squares = CHANNEL_OF[pool.features], pool.weights**2
    # The features are in order, so those of a channel are side by side.
    edges = np.searchsorted(channels, np.arange(len(CHANNELS) + 1))
    worth = tuning.CHANNEL_WEIGHTS * (np.diff(edges) > 0)
    lengths = np.column_stack([pool.has[:, a:b] @ squares[a:b] for a, b in pairwise(edges)])
    # Two places are alike in a channel in which neither has anything to say.
    scales = np.sqrt(worth / (lengths + tuning.FAINT))
    kernel = tuning.FAINT * scales @ scales.T + tuning.BASELINE
    shared = np.flatnonzero(pool.has.sum(0, np.uint16) > 1)
    values = pool.has[:, shared] * pool.weights[shared] * scales[:, channels[shared]]
    for block in np.split(values, range(_BLOCK, len(shared), _BLOCK), axis=1):
        kernel += block @ block.T
    kernel /= worth.sum() + tuning.BASELINE
    np.fill_diagonal(kernel, 1)
    return kernel  # type: ignore[no-any-return]


def _deciding(pool: Pool, numbers: NDArray[Any], answers: NDArray[Any]) -> NDArray[np.bool_] | None:
    """If one field or amount decides the voters' answers, say who is on the agent's side of it."""
    has = pool.has[:, pool.features >= CALLS.start]  # The regression finds a word that decides.
    sides = np.column_stack([has[:-1] == has[-1], *_thresholds(pool.amounts, numbers, answers)])
    sizes = sides[numbers].sum(0)
    sides = sides[:, (sizes > 1) & (sizes < len(numbers) - 1)]
    if not sides.size:
        return None
    tests, kinds = sides[numbers].astype(float), np.column_stack((answers, ~answers))
    within, total = np.column_stack([kind @ tests for kind in kinds.T]), kinds.sum(0)
    evidence = _log_likelihood(within) + _log_likelihood(total - within) - _log_likelihood(total)
    # Features that always come together are one test.
    tried = len(np.unique(np.sqrt(np.arange(2, len(numbers) + 2)) @ tests))
    best = evidence.argmax()
    return sides[:, best] if evidence[best] > np.log(tried) + tuning.SPLIT_MARGIN else None


def _thresholds(
    amounts: Sequence[dict[float, float]], numbers: Any, answers: NDArray[Any]
) -> Iterator[NDArray[Any]]:
    """For each cut between two amounts, who is on the agent's side. One in the gap has no side."""
    for field, own in amounts[-1].items():
        values = np.array([held.get(field, np.nan) for held in amounts[:-1]])
        if not np.isnan(values[numbers]).any():
            cuts = np.unique(values[numbers])
            nearest = [*cuts[cuts <= own][-1:], *cuts[cuts >= own][:1]]
            below, above = (set(answers[values[numbers] == nearest[end]]) for end in (0, -1))
            if below.isdisjoint(above):
                continue
            yield values[:, None] <= cuts[cuts >= own]
            yield values[:, None] >= cuts[cuts <= own]


def _log_likelihood(counts: NDArray[Any]) -> Any:
    shares = counts / np.maximum(counts.sum(-1, keepdims=True), 1)
    return (counts * np.log(np.maximum(shares, 1e-9))).sum(-1)
