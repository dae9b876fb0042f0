"""The hypothesis that in each state one action stands out and the rest are alike.

A normal prior cannot say this. It goes on trying the others after it has found the one, and gives
up on the one after a few unlucky tries. This prior does neither, where it fits.
"""

from collections.abc import Sequence
from math import exp, log
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memcon_async.learning._policy import Action

Floats = NDArray[np.floating[Any]]

CEILING = 1.3
"""The highest reward, on the paper's scale."""

# Prior variances, in reward: of the common level, of the lead, and of an action about the level.
_LEVEL, _LEAD, _RECALLING, _IDLE = 0.33**2, 0.14**2, 0.03**2, 0.12**2


class Standout:
    """The posterior of `reward = level + lead * (action is the one)`, from a state's tallies."""

    def __init__(self, actions: Sequence[Action], *, stuck: bool) -> None:
        # A decision made when stuck sways only the rest of the episode, and is the one that
        # something not yet shown is meant for.
        self._lead = 0.3 if stuck else 0.48
        self._odds = [log((4 if stuck else 0.01) if a.fresh else 1) for a in actions]
        self._priors = [
            (_RECALLING if a.searches or a.plan else _IDLE, 0.05 + a.prior / 2) for a in actions
        ]
        """Each action's own variance, and its expected reward."""
        self._usual = sum(expected for _, expected in self._priors) / len(actions)

    def posterior(
        self, counts: Sequence[float], sums: Sequence[float], noise: float
    ) -> tuple[Floats, Floats]:
        """Return the mean and covariance of the actions' values, over which action is the one.

        For a handful of actions, loops are quicker than arrays.
        """
        scales, weights, excesses = [], [], []
        for count, total, (own, expected) in zip(counts, sums, self._priors, strict=True):
            scale = 1 / (noise + own * count)
            scales.append(scale)
            weights.append(count * scale)
            excesses.append((total - count * expected) * scale)
        precision = 1 / _LEVEL + sum(weights)
        level = sum(excesses) / precision

        # For each action, supposing that it is the one: its lead, and how well that fits.
        usual_lead = min(self._lead, max(0.0, CEILING - self._usual - level)) / _LEAD
        leads, fits = [], []
        for weight, excess, odds in zip(weights, excesses, self._odds, strict=True):
            pull = weight / precision
            lead_precision = 1 / _LEAD + weight * (1 - pull)
            lead = (usual_lead + excess - weight * level) / lead_precision
            leads.append((pull, lead, lead * lead + 1 / lead_precision))
            fits.append(odds + 0.5 * (lead * lead * lead_precision - log(lead_precision)))
        best = max(fits)
        likelihoods = [exp(fit - best) for fit in fits]
        evidence = sum(likelihoods)

        # The first two moments of each action's lead, and of what the leads take from the level.
        moments, taken, taken_squared = [], 0.0, 0.0
        for likelihood, (pull, lead, square) in zip(likelihoods, leads, strict=True):
            chance = likelihood / evidence
            moments.append((chance * lead, chance * square, pull))
            taken += chance * lead * pull
            taken_squared += chance * square * pull * pull
        rows = []
        for (gain, square, pull), scale, excess, (own, expected) in zip(
            moments, scales, excesses, self._priors, strict=True
        ):
            shared = noise * scale
            shift = shared * (gain - taken)
            mean = expected + own * excess + shared * level + shift
            cross = shared * (square * pull - (taken_squared + 1 / precision) / 2)
            alone = shared * (shared * square + own)
            rows.append((shift, shared, cross, -shift, -cross, -shared, mean, alone))

        # The covariance is a diagonal plus three outer products.
        table = np.array(rows)
        covariance = table[:, :3] @ table[:, 3:6].T
        covariance.flat[:: len(rows) + 1] += table[:, 7]
        return table[:, 6], covariance
