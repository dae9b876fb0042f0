"""What memory adds to the success rate or to a mean, measured against held-out episodes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from memcon_async.errors import UsageError

Z_95 = 1.959963984540054
NEGLIGIBLE = 0.03
"""A lift whose whole interval is this close to zero is as good as none."""


@dataclass(frozen=True, slots=True)
class Lift:
    """A rate or a mean with memory minus the same without, and its 95% interval.

    Attributes:
        in_doubt: One arm was rated so much more often that this alone could explain the result.
            The interval has then been widened to allow for it.
    """

    difference: float
    low: float
    high: float
    episodes: int
    holdout_episodes: int
    in_doubt: bool = False


@dataclass(frozen=True, slots=True)
class RatedShare:
    """How many episodes the application has rated, of all with memory and of all held out."""

    rated: int
    episodes: int
    holdout_rated: int
    holdout_episodes: int

    @property
    def with_memory(self) -> float | None:
        return self.rated / self.episodes if self.episodes else None

    @property
    def without_memory(self) -> float | None:
        return self.holdout_rated / self.holdout_episodes if self.holdout_episodes else None


def wilson(rate: float, size: float) -> tuple[float, float]:
    """Return Wilson's 95% interval for a rate seen in `size` trials."""
    pull = Z_95**2 / size
    centre = rate + pull / 2
    reach = math.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
    return max(0.0, (centre - reach) / (1 + pull)), min(1.0, (centre + reach) / (1 + pull))


def lift(
    *groups: tuple[float, float, float, float], rated: RatedShare | None = None
) -> Lift | None:
    """Compare the two arms, or return `None` if no group has both.

    A group is the episodes run under one holdout share: the successes and episodes with memory,
    then those held out. Only within a group is the split random, so groups are combined with
    Mantel-Haenszel weights. The interval is Newcombe's hybrid score interval, which holds for
    small counts and for rates of 0 and 1.

    Rated episodes are no fair sample. If one arm was `rated` more often, its extra ratings may all
    have come from pleased people, or all from displeased ones (Lee, 2009). The lift is in doubt if
    taking them out in either way would undo what the interval says.
    """
    if not all(
        0 <= wins <= size and 0 <= held_wins <= held for wins, size, held_wins, held in groups
    ):
        raise UsageError("each arm's successes must be from 0 to its number of episodes")
    fair = [group for group in groups if group[1] and group[3]]
    if not fair:
        return None
    found = _compare(fair)
    if rated is None or not _differ(rated):
        return found
    shares = rated.with_memory or 0.0, rated.without_memory or 0.0
    # The shares are estimates too, so a standard error more is taken out.
    error = math.sqrt((1 - shares[0]) / rated.rated + (1 - shares[1]) / rated.holdout_rated)
    least = min(shares) * math.exp(-error)
    kept = [least / share if share > min(shares) else 1.0 for share in shares]
    bounds = [
        _compare([(*_trim(*g[:2], kept[0], best), *_trim(*g[2:], kept[1], best)) for g in fair])
        for best in (True, False)
    ]
    low, high = min(it.low for it in [found, *bounds]), max(it.high for it in [found, *bounds])
    if _claim(low, high) == _claim(found.low, found.high):
        return found
    return replace(found, low=low, high=high, in_doubt=True)


def gap(*groups: Sequence[Sequence[float]]) -> Lift | None:
    """Compare two arms' means as `lift` does rates. An arm is a count, a sum and a sum of squares.

    The interval is a normal one. A small arm may be all alike by chance, so neither is taken to
    vary less than both together. If nothing varies at all, there is no interval to give.
    """
    fair = np.array([group for group in groups if group[0][0] and group[1][0]])
    if not len(fair):
        return None
    sizes, sums, squares = fair.T  # Each is by arm and by group.
    together = squares.sum(0) / sizes.sum(0) - (sums.sum(0) / sizes.sum(0)) ** 2
    variances = np.maximum(squares / sizes - (sums / sizes) ** 2, together).clip(0)
    weights = sizes.prod(0) / sizes.sum(0)
    difference = float(np.average(np.subtract(*sums / sizes), weights=weights))
    reach = Z_95 * math.sqrt((variances / sizes).sum(0) @ (weights / weights.sum()) ** 2)
    bounds = difference - reach, difference + reach
    return Lift(difference, *bounds, *map(round, sizes.sum(1))) if reach > 1e-6 else None


def _differ(rated: RatedShare) -> bool:
    """Whether the rated shares are over a standard error apart. Less is the noise of any sample."""
    if not (rated.rated and rated.holdout_rated):
        return False
    gap = _compare([(rated.rated, rated.episodes, rated.holdout_rated, rated.holdout_episodes)])
    return abs(gap.difference) > (gap.high - gap.low) / (2 * Z_95)


def _trim(wins: float, size: float, kept: float, best: bool) -> tuple[float, float]:
    """Return an arm's successes and size, less its best or its worst episodes."""
    left = size * kept
    return (max(0.0, wins - (size - left)) if best else min(wins, left)), left


def _claim(low: float, high: float) -> str:
    if low > 0 or high < 0:
        return "helps" if low > 0 else "hurts"
    return "no difference" if max(-low, high) <= NEGLIGIBLE else "nothing"


def _compare(fair: Sequence[tuple[float, float, float, float]]) -> Lift:
    weights = [size * held / (size + held) for _, size, _, held in fair]
    rate, rate_low, rate_high = _pooled([group[:2] for group in fair], weights)
    base, base_low, base_high = _pooled([group[2:] for group in fair], weights)
    difference = rate - base
    return Lift(
        difference,
        difference - math.hypot(rate - rate_low, base_high - base),
        difference + math.hypot(rate_high - rate, base - base_low),
        round(sum(group[1] for group in fair)),
        round(sum(group[3] for group in fair)),
    )


def _pooled(counts: list[tuple[float, float]], weights: list[float]) -> tuple[float, float, float]:
    """Return a weighted rate, and its interval at the effective number of trials."""
    shares = [weight / sum(weights) for weight in weights]
    pairs = list(zip(shares, counts, strict=True))
    rate = min(1.0, sum(share * (wins / size) for share, (wins, size) in pairs))
    return rate, *wilson(rate, 1 / sum(share**2 / size for share, (_, size) in pairs))
