"""What memory adds to the success rate, measured against held-out episodes."""

import math
from dataclasses import dataclass

from memcon_async.errors import UsageError

Z_95 = 1.959963984540054


@dataclass(frozen=True, slots=True)
class Lift:
    """The success rate with memory minus the rate without, and its 95% interval, from -1 to 1."""

    difference: float
    low: float
    high: float
    episodes: int
    holdout_episodes: int


def wilson(rate: float, size: float) -> tuple[float, float]:
    """Return Wilson's 95% interval for a rate seen in `size` trials."""
    pull = Z_95**2 / size
    centre = rate + pull / 2
    reach = math.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
    return max(0.0, (centre - reach) / (1 + pull)), min(1.0, (centre + reach) / (1 + pull))


def lift(*groups: tuple[int, int, int, int]) -> Lift | None:
    """Compare the two arms, or return `None` if no group has both.

    A group is the episodes run under one holdout share: the successes and episodes with memory,
    then those held out. Only within a group is the split random, so groups are combined with
    Mantel-Haenszel weights. The interval is Newcombe's hybrid score interval, which holds for
    small counts and for rates of 0 and 1.
    """
    if not all(
        0 <= wins <= size and 0 <= held_wins <= held for wins, size, held_wins, held in groups
    ):
        raise UsageError("each arm's successes must be from 0 to its number of episodes")
    fair = [group for group in groups if group[1] and group[3]]
    if not fair:
        return None
    weights = [size * held / (size + held) for _, size, _, held in fair]
    rate, rate_low, rate_high = _pooled([group[:2] for group in fair], weights)
    base, base_low, base_high = _pooled([group[2:] for group in fair], weights)
    difference = rate - base
    return Lift(
        difference,
        difference - math.hypot(rate - rate_low, base_high - base),
        difference + math.hypot(rate_high - rate, base - base_low),
        sum(group[1] for group in fair),
        sum(group[3] for group in fair),
    )


def _pooled(counts: list[tuple[int, int]], weights: list[float]) -> tuple[float, float, float]:
    """Return a weighted rate, and its interval at the effective number of trials."""
    shares = [weight / sum(weights) for weight in weights]
    pairs = list(zip(shares, counts, strict=True))
    rate = min(1.0, sum(share * (wins / size) for share, (wins, size) in pairs))
    return rate, *wilson(rate, 1 / sum(share**2 / size for share, (_, size) in pairs))
