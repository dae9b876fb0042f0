"""The stories that the default policy weighs. Each says what every action adds to the reward.

A story is one of five broad pictures, in which more examples or one action may do better still.
So all the actions that show examples share their evidence. Effects are in standard deviations of
the reward, so that the same stories suit failures, scores and corrections. Where half the tasks
succeed, 0.5 is 25 points.

The numbers here and in `_model` were tuned together, on the worlds of benchmarks/learner.py.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memcon_async.learning._paper import FITTED
from memcon_async.learning._policy import Action

Floats = NDArray[np.floating[Any]]

# What lessons alone add, what a recall with examples adds, and the picture's weight. The first is
# weighted far above how often it is true, because a story is tested only while it has weight.
_PICTURES = (
    (-0.25, -0.25, 0.55),  # Memory hurts.
    (0.5, 0.5, 0.28),  # Lessons are enough.
    (0.0, 0.2, 0.15),  # Examples help a little,
    (0.0, 0.6, 0.07),  # or a lot.
    (0.5, 1.0, 0.03),  # Both help.
)
# What is gained beyond the picture, and the odds of that against the plain picture.
_MORE, _MORE_ODDS = 0.4, 0.1
_SLIGHT, _SLIGHT_ODDS = 0.35, 1.3
_CLEAR, _CLEAR_ODDS = 0.6, 0.6
# Showing only what is new is meant for being stuck, and is no use otherwise.
_FRESH_ODDS = {False: 0.01, True: 8.0}


class Stories:
    """The table of `effects` by story and action, and the stories' chances before any evidence.

    Attributes:
        singles_out: By story and action, 1 where the story is that this action does better.
        broad: The chances in a scope, a role or the like, by whether the agent is stuck.
        narrow: Those for a goal type or a feature's value. It has a say only if it differs from
            the others, so it supposes that a finer action, or silence, stands out clearly.
    """

    def __init__(self, actions: Sequence[Action]) -> None:
        self.recalls = np.array([action.searches or action.plan for action in actions])
        examples = np.array([action.top_k > 0 or action.plan for action in actions])
        alone, more = np.eye(len(actions)), np.array([_more(action) for action in actions])
        gains = np.vstack([0 * more, _MORE * more, _SLIGHT * alone, _CLEAR * alone])
        pictures = [self.recalls * np.where(examples, both, one) for one, both, _ in _PICTURES]
        self.effects: Floats = np.vstack([picture + gains for picture in pictures])
        self.singles_out = np.vstack([0 * more, 0 * more, alone, alone] * len(pictures))

        # The pictures already favour the first recall of a scope, and lessons alone.
        finer = examples | ~self.recalls
        finer[np.argmax([action.prior for action in actions])] = False
        self.broad, self.narrow = {}, {}
        for stuck, fresh_odds in _FRESH_ODDS.items():
            odds = np.array([fresh_odds if action.fresh else 1.0 for action in actions])
            odds /= odds.sum()
            self.broad[stuck] = _chances([1, _MORE_ODDS], _SLIGHT_ODDS * odds, _CLEAR_ODDS * odds)
            self.narrow[stuck] = _chances([1e-4, 0], 0 * odds, odds * finer)


def _chances(*odds_of_gains: Any) -> Floats:
    odds = np.outer([weight for *_, weight in _PICTURES], np.concatenate(odds_of_gains)).ravel()
    return np.asarray(odds / odds.sum())


def _more(action: Action) -> float:
    """Return how much more than `fitted` usually does an action shows, from 0 to 1."""
    more = action.tokens / FITTED.tokens - 1 if action.tokens else (action.top_k - 1) / 2
    return min(1.0, max(0.0, more))
