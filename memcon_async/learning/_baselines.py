"""Policies that learn nothing, to compare the learners with."""

from collections.abc import Hashable, Sequence
from random import Random

from memcon_async.errors import UsageError
from memcon_async.learning._paper import (
    FITTED,
    LESSONS,
    PAPER_ACTIONS,
    PAPER_KEY,
    PAPER_REWARD,
    PLAN_ONLY,
    checked_actions,
)
from memcon_async.learning._policy import Action, Choice, Policy, Result, Situation

NAMED_ACTIONS = {action.name: action for action in (*PAPER_ACTIONS, PLAN_ONLY, LESSONS, FITTED)}


class RandomPolicy(Policy):
    """Gives every action the same chance at every recall: by default, the paper's nine."""

    name = "random"

    def __init__(self, *, actions: Sequence[Action] = PAPER_ACTIONS) -> None:
        self.actions = checked_actions(actions)

    def state(self, situation: Situation) -> Sequence[Hashable]:
        return PAPER_KEY(situation)

    def choose(self, situation: Situation, available: Sequence[str], rng: Random) -> Choice:
        names = [action.name for action in self.actions]
        return Choice(
            rng.choice(names), dict.fromkeys(names, 1 / len(names)), dict.fromkeys(names, 0.0)
        )

    def reward(self, result: Result) -> float:
        return PAPER_REWARD(result)


class FixedPolicy(RandomPolicy):
    """Always takes one action: a built-in one by its name, or your own `Action`."""

    def __init__(self, action: str | Action) -> None:
        if not isinstance(action, Action):
            if not isinstance(action, str) or action not in NAMED_ACTIONS:
                raise UsageError(
                    f"there is no action {action!r}: choose one of {', '.join(NAMED_ACTIONS)}"
                )
            action = NAMED_ACTIONS[action]
        super().__init__(actions=[action])
        self.name = f"fixed:{action.name}"
