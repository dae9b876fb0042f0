"""The hypothesis that in each state one action stands out and the rest are alike.

A normal prior cannot say this. It goes on trying the others after it has found the one, and gives
up on the one after a few unlucky tries. This prior does neither, where it fits.
"""

from collections.abc import Sequence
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
        self._odds = np.log([(4 if stuck else 0.01) if a.fresh else 1 for a in actions])
        self._expected = np.array([0.05 + action.prior / 2 for action in actions])
        self._usual = self._expected.mean()
        self._own = np.array([_RECALLING if a.searches or a.plan else _IDLE for a in actions])
        self._identity = np.eye(len(actions))

    def posterior(self, counts: Floats, sums: Floats, noise: float) -> tuple[Floats, Floats]:
        """Return the mean and covariance of the actions' values, over which action is the one."""
        scale = 1 / (noise + self._own * counts)
        weights, excess = counts * scale, (sums - counts * self._expected) * scale
        precision = 1 / _LEVEL + weights.sum()
        level, pull = excess.sum() / precision, weights / precision

        # For each action, supposing that it is the one: its lead, and how well that fits.
        lead_precision = 1 / _LEAD + weights * (1 - pull)
        room = max(0.0, CEILING - self._usual - level)
        lead = (min(self._lead, room) / _LEAD + excess - weights * level) / lead_precision
        fit = self._odds + 0.5 * (lead * lead * lead_precision - np.log(lead_precision))
        chance = np.exp(fit - fit.max())
        chance /= chance.sum()

        gain, shared = chance * lead, noise * scale
        effect = shared[:, None] * (self._identity - pull)
        shift = effect @ gain
        squares = gain * lead + chance / lead_precision
        covariance = (effect * squares) @ effect.T - shift[:, None] * shift
        covariance += shared[:, None] * (shared / precision + self._identity * self._own)
        return self._expected + self._own * excess + shared * level + shift, covariance
