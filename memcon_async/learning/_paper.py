"""The actions, state key and reward of the paper (Jiang et al., arXiv 2607.13591)."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from memcon_async.errors import UsageError
from memcon_async.learning._policy import Action, Result, Situation

PAPER_ACTIONS = (
    Action("shallow", top_k=1, insight_k=3, hops=1, prior=0.5),
    Action("medium", top_k=2, insight_k=5, hops=1, prior=0.5),
    Action("deep", top_k=3, insight_k=8, hops=2, prior=0.5),
    Action("plan", top_k=1, insight_k=3, plan=True, prior=0.3),
    Action(
        "re_retrieve", top_k=2, insight_k=5, hops=2, query_suffix="alternative approach", prior=0.1
    ),
    Action("consolidate", maintenance="consolidate"),
    Action("forget", maintenance="forget", prior=-0.1),
    Action("minimal", top_k=1, insight_k=2, prior=0.5),
    Action("noop", prior=-0.2),
)
PLAN_ONLY = Action("plan_only", plan=True, prior=0.3)
LESSONS = Action("lessons", insight_k=5, prior=0.3)
FITTED = Action("fitted", top_k=6, insight_k=5, hops=1, plan=True, prior=0.5, tokens=240)


def checked_number(name: str, value: float, low: float, high: float = math.inf) -> float:
    """Return a setting as a float, or refuse it."""
    if not (isinstance(value, int | float) and math.isfinite(value) and low <= value <= high):
        bounds = f" from {low:g}" * (low > -math.inf) + f" to {high:g}" * (high < math.inf)
        raise UsageError(f"{name} must be a finite number{bounds}, not {value!r}")
    return float(value)


def checked_actions(actions: Sequence[Action]) -> tuple[Action, ...]:
    """Return an action set as a tuple, or refuse it."""
    actions = tuple(actions)
    if not actions or not all(isinstance(action, Action) for action in actions):
        raise UsageError("actions must be one or more Action objects")
    names = [action.name for action in actions]
    for action in actions:
        if names.count(action.name) > 1:
            raise UsageError(f"two actions are named {action.name!r}: give each its own name")
        checked_number(f"the prior of {action.name!r}", action.prior, -math.inf)
        for size in ("top_k", "insight_k", "hops", "tokens"):
            checked_number(f"{size} of {action.name!r}", getattr(action, size), 0)
    return actions


@dataclass(frozen=True, slots=True)
class StateKey:
    """The paper's eight-part state key. Call it with a situation.

    Attributes:
        mid_step: The first step of the `mid` phase.
        late_step: The first step of the `late` phase.
        cold_tasks: How many tasks count as `cold`.
    """

    mid_step: int = 8
    late_step: int = 18
    max_held: int = 2
    places_per_bin: int = 3
    max_places_bin: int = 4
    memories_per_bin: int = 10
    max_memories_bin: int = 5
    cold_tasks: int = 15

    def __post_init__(self) -> None:
        for name in self.__slots__:
            checked_number(name, getattr(self, name), 1 if name.endswith("per_bin") else 0)

    def __call__(self, situation: Situation) -> tuple[Hashable, ...]:
        step = situation.step
        return (
            situation.goal_type,
            "early" if step < self.mid_step else "mid" if step < self.late_step else "late",
            situation.stuck,
            min(situation.held, self.max_held),
            min(situation.visited // self.places_per_bin, self.max_places_bin),
            min(situation.memory_size // self.memories_per_bin, self.max_memories_bin),
            situation.has_plan,
            "cold" if situation.task_number <= self.cold_tasks else "warm",
        )


def achieved(result: Result) -> float:
    """Return how much of the task was done, from 0 to 1: the score if there is one."""
    return float(result.success) if result.score is None else result.score


@dataclass(frozen=True, slots=True)
class Reward:
    """`(success or failure) + efficiency * max(0, 1 - steps / max_steps)`. Call it with a result.

    A score moves the first term in a line from `failure` to `success`.

    Attributes:
        pays_failing_fast: Whether a failure earns the efficiency bonus too, as in the paper.
        correction: The share of what was achieved that each correction takes away, and `refusal`
            the same for each refused step. So a success is never worth less than a failure.
    """

    success: float = 1.0
    failure: float = -0.5
    efficiency: float = 0.3
    pays_failing_fast: bool = True
    correction: float = 0.0
    refusal: float = 0.0

    def __post_init__(self) -> None:
        checked_number("failure", self.failure, -math.inf)
        checked_number("success", self.success, -math.inf)
        checked_number("efficiency", self.efficiency, 0)
        checked_number("correction", self.correction, 0, 1)
        checked_number("refusal", self.refusal, 0, 1)
        if self.success <= self.failure:
            raise UsageError("the reward for success must be above the reward for failure")

    def __call__(self, result: Result) -> float:
        kept = (1 - self.correction) ** result.corrections * (1 - self.refusal) ** result.refusals
        reward = self.failure + (self.success - self.failure) * achieved(result) * kept
        if result.success or self.pays_failing_fast:
            reward += self.efficiency * max(0.0, 1 - result.steps / result.max_steps)
        return reward


PAPER_KEY = StateKey()
PAPER_REWARD = Reward()
