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


def lift(
    successes: int, episodes: int, holdout_successes: int, holdout_episodes: int
) -> Lift | None:
    """Compare the two arms, or return `None` if one is empty.

    The interval is Newcombe's hybrid score interval, which holds for small counts and for rates
    of 0 and 1.
    """
    if not (0 <= successes <= episodes and 0 <= holdout_successes <= holdout_episodes):
        raise UsageError("each arm's successes must be from 0 to its number of episodes")
    if not episodes or not holdout_episodes:
        return None
    rate, base = successes / episodes, holdout_successes / holdout_episodes
    rate_low, rate_high = wilson(rate, episodes)
    base_low, base_high = wilson(base, holdout_episodes)
    difference = rate - base
    return Lift(
        difference,
        difference - math.hypot(rate - rate_low, base_high - base),
        difference + math.hypot(rate_high - rate, base - base_low),
        episodes,
        holdout_episodes,
    )
