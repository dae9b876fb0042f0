"""What each fixed action would have scored, estimated from logged probabilities."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import astuple, dataclass

from memcon_async.learning._lift import wilson
from memcon_async.learning._policy import Draw, Result

_LEAST_EFFECTIVE = 5
_MAX_WEIGHT = 1e100  # Its square must stay finite. One such episode outweighs any log already.


@dataclass(frozen=True, slots=True)
class Estimate:
    """The success rate had every decision been `action`, with its 95% interval.

    Where the log cannot support an estimate, `reason` says why and the figures are `None`.

    Attributes:
        tokens: The recalled tokens of an episode.
        episodes: The episodes logged by policies that always gave the action a chance.
        matches: Those of them in which every decision amounted to the action.
        effective_sample_size: How many episodes of the fixed action the estimate is as good as.
    """

    action: str
    success: float | None
    low: float | None
    high: float | None
    tokens: float | None
    episodes: int
    matches: int
    effective_sample_size: float
    reason: str | None


@dataclass(slots=True)
class _Sums:
    episodes: int = 0
    matches: int = 0
    weights: float = 0.0
    squares: float = 0.0
    expected_squares: float = 0.0
    successes: float = 0.0
    tokens: float = 0.0


class Estimator:
    """Self-normalised importance sampling over a log, which it takes one episode at a time.

    An episode counts for an action if all its decisions amounted to that action, and is weighted
    by one over the product of their chances. What the memory held is taken as given.
    """

    def __init__(self) -> None:
        self._logged: Counter[str] = Counter()
        self._sums: defaultdict[str, defaultdict[str, _Sums]] = defaultdict(
            lambda: defaultdict(_Sums)
        )

    def add(self, policy: str, draws: Sequence[Draw], result: Result) -> None:
        """Count an episode that `policy` ran. One with no decisions says nothing."""
        # Nor does a scope's opening, which rules actions out whatever the task.
        opening = policy == "thompson" and any(0 in it.probabilities.values() for it in draws)
        if not draws or opening:
            return
        self._logged[policy] += 1
        tokens = sum(draw.tokens for draw in draws)
        for action in dict.fromkeys([*draws[0].probabilities, *draws[0].same_as]):
            by_policy = self._sums[action]
            weight = _weight(draws, action)
            if weight is None:
                continue
            sums = by_policy[policy]
            sums.episodes += 1
            sums.matches += weight > 0
            sums.weights += weight
            sums.squares += weight**2
            sums.expected_squares += 1 / _chance(draws[0], action)
            sums.successes += weight * result.success
            sums.tokens += weight * tokens

    def estimates(self) -> list[Estimate]:
        """Return an estimate, or the reason for none, for each action that the log names."""
        return [self._estimate(action) for action in self._sums]

    def _estimate(self, action: str) -> Estimate:
        # A policy that sometimes ruled the action out took it only where it chose to. Those
        # episodes are no fair sample, so none of that policy's count.
        fair = [
            astuple(sums)
            for policy, sums in self._sums[action].items()
            if sums.episodes == self._logged[policy]
        ]
        sums = _Sums(*map(sum, zip(*fair, strict=True)))
        size = 0.0
        if sums.matches:
            # Kish's size looks large if, by luck, none of the heavy episodes occurred. The second
            # term is what the logged chances lead one to expect, and is not fooled by that.
            size = min(sums.weights**2 / sums.squares, sums.episodes**2 / sums.expected_squares)
        counts = (sums.episodes, sums.matches, size)
        if not fair:
            reason = "the logging policy did not always give it a chance"
        elif not sums.matches:
            reason = "no episode took it at every decision"
        elif size < _LEAST_EFFECTIVE:
            reason = f"the effective sample size is under {_LEAST_EFFECTIVE}"
        else:
            rate = min(1.0, sums.successes / sums.weights)
            tokens = sums.tokens / sums.weights
            low, high = wilson(rate, size)
            return Estimate(action, rate, low, high, tokens, *counts, None)
        return Estimate(action, None, None, None, None, *counts, reason)


def _amounts_to(draw: Draw, action: str) -> str:
    return draw.same_as.get(action, action)


def _chance(draw: Draw, action: str) -> float:
    """Return the chance that a draw would have the effect that `action` had there."""
    effect = _amounts_to(draw, action)
    return sum(p for name, p in draw.probabilities.items() if _amounts_to(draw, name) == effect)


def _weight(draws: Sequence[Draw], action: str) -> float | None:
    """Return an episode's weight, or `None` if it came to a point where `action` had no chance."""
    weight = 1.0
    for draw in draws:
        chance = _chance(draw, action)
        if chance <= 0:
            return None
        if _amounts_to(draw, draw.action) != _amounts_to(draw, action):
            return 0.0
        weight = min(weight / chance, _MAX_WEIGHT)
    return weight
