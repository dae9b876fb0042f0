"""The default learner: Thompson sampling from explicit probabilities."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from random import Random
from typing import Any

import numpy as np

from memcon_async.learning._paper import PAPER_ACTIONS, PLAN_ONLY, Reward
from memcon_async.learning._policy import Choice, Draw, Policy, Result, Situation

THOMPSON_ACTIONS = (
    *(
        replace(action, fresh=action.name == "re_retrieve")
        for action in PAPER_ACTIONS
        if action.maintenance is None
    ),
    PLAN_ONLY,
)
_NOISE = np.random.default_rng(0).standard_normal((128, len(THOMPSON_ACTIONS)))


class ThompsonPolicy(Policy):
    """Draws each action as often as it is likely to be the best."""

    name = "thompson"
    actions = THOMPSON_ACTIONS
    background_maintenance = True

    def __init__(self) -> None:
        self.load(None)

    def state(self, situation: Situation) -> Sequence[Hashable]:
        return (situation.goal_type, situation.stuck)

    def holds(self, drawn_in: Situation, now: Situation) -> bool:
        return drawn_in.stuck or not now.stuck

    def choose(self, situation: Situation, available: Sequence[str], rng: Random) -> Choice:
        total, count = np.array([self._sums[name] for name in available]).T
        samples = total / count + _NOISE[:, : len(available)] * 0.6 / np.sqrt(count)
        wins = np.bincount(samples.argmax(1), minlength=len(available)) / len(_NOISE)
        chances = (0.01 + (1 - 0.01 * len(available)) * wins).tolist()
        return Choice(
            rng.choices(available, chances)[0],
            dict(zip(available, chances, strict=True)),
            dict(zip(available, (total / count).tolist(), strict=True)),
        )

    def reward(self, result: Result) -> float:
        return Reward(pays_failing_fast=False)(result)

    def learn(self, draws: Sequence[Draw], result: Result) -> None:
        for draw in draws:
            if sums := self._sums.get(draw.same_as.get(draw.action, draw.action)):
                sums[0] += self.reward(result)
                sums[1] += 1

    def dump(self) -> Any:
        return {name: list(sums) for name, sums in self._sums.items()}

    def load(self, learned: Any) -> None:
        learned = learned or {a.name: [4 * a.prior, 4.0] for a in self.actions}
        self._sums: dict[str, list[float]] = {name: list(sums) for name, sums in learned.items()}
