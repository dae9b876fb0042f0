"""What a policy sees, what it answers and what it learns from."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any, Literal


@dataclass(frozen=True, slots=True)
class Action:
    """What a recall does: one of the things that a policy can choose.

    Attributes:
        top_k: How many past runs to recall.
        insight_k: How many insights to recall.
        hops: How many links to follow from the direct matches.
        plan: Put the goal type's plan first.
        query_suffix: Words added to the query.
        fresh: Leave out what this agent has already been shown in the episode.
        maintenance: Tidy the memory and recall nothing.
        prior: The value assumed before any evidence.
        tokens: If set, look at the matches before choosing runs: take one of each way that they
            went, up to `top_k`, as far as they fit in a recall of this size.
    """

    name: str
    top_k: int = 0
    insight_k: int = 0
    hops: int = 0
    plan: bool = False
    query_suffix: str = ""
    fresh: bool = False
    maintenance: Literal["consolidate", "forget"] | None = None
    prior: float = 0.0
    tokens: int = 0

    @property
    def searches(self) -> bool:
        """Whether the action asks the backends."""
        return self.top_k > 0 or self.insight_k > 0


@dataclass(frozen=True, slots=True)
class Situation:
    """The facts at a recall, from which a policy makes its state.

    Attributes:
        under_way: The agent has called a tool in this episode.
        scope: The episode's. A policy is given it, but a stored decision leaves it empty.
    """

    goal_type: str
    step: int = 0
    stuck: bool = False
    held: int = 0
    visited: int = 0
    memory_size: int = 0
    has_plan: bool = False
    task_number: int = 1
    agent: str | None = None
    features: Mapping[str, str | float] = field(default_factory=dict)
    under_way: bool = False
    scope: str = ""


@dataclass(frozen=True, slots=True)
class Choice:
    """A policy's answer: the action's name, and each candidate's chance and score."""

    action: str
    probabilities: Mapping[str, float]
    scores: Mapping[str, float]


@dataclass(frozen=True, slots=True)
class Draw:
    """A decision as it turned out.

    Attributes:
        probabilities: The chance that each action had.
        same_as: For each action that could add nothing here, the action it amounted to.
        recalls: How many recalls the decision served.
        tokens: The tokens of those recalls together.
        teaches: False if every backend failed or nothing reached the agent.
    """

    situation: Situation
    action: str
    probabilities: Mapping[str, float]
    same_as: Mapping[str, str] = field(default_factory=dict)
    recalls: int = 1
    tokens: int = 0
    teaches: bool = True


@dataclass(frozen=True, slots=True)
class Result:
    """How an episode ended.

    Attributes:
        steps: How many it took, without thoughts.
        corrections: How often a person or a reviewer had to put an agent right.
        refusals: How many of its steps a tool refused.
    """

    success: bool
    steps: int
    max_steps: int = 30
    score: float | None = None
    corrections: int = 0
    refusals: int = 0


class Policy(ABC):
    """Chooses actions, and learns from how episodes end.

    Only the controller actor calls a policy, so it needs no lock and must not block. What it has
    learned must follow from its `learn` calls alone: that is how processes sharing a journal
    agree, and how a restart changes nothing.
    """

    name: str
    actions: Sequence[Action]
    counts_pending = False
    """Whether `pend` should hear of the decisions of open episodes."""
    background_maintenance = False
    """Whether the runtime should consolidate and forget by itself when a scope needs it."""
    keeps_corrections = False
    """Whether feedback and people's corrections are recalled whichever action is chosen."""

    @property
    def fingerprint(self) -> str:
        """Names the snapshot. It must change with any setting that changes what is learned."""
        return self.name

    @abstractmethod
    def state(self, situation: Situation) -> Sequence[Hashable]:
        """Return the state as this policy sees it, in JSON scalars."""

    @abstractmethod
    def choose(self, situation: Situation, available: Sequence[str], rng: Random) -> Choice:
        """Choose an action, changing nothing and using no randomness but `rng`.

        `available` names the actions that are possible and distinct here. Any other that the
        policy chooses is carried out as far as it can be.
        """

    @abstractmethod
    def reward(self, result: Result) -> float:
        """Return the episode's reward."""

    def credit(self, draws: Sequence[Draw], result: Result) -> list[float]:
        """Return the value that each decision is taught."""
        return [self.reward(result)] * len(draws)

    def holds(self, drawn_in: Situation, now: Situation) -> bool:
        """Whether an earlier decision stands here, so that a recall needs no new one.

        It is asked of the agent's last four decisions, newest first.
        """
        return False

    def learn(self, draws: Sequence[Draw], result: Result) -> None:  # noqa: B027
        """Learn from one episode's teaching decisions, which another policy may have made."""

    def pend(self, situation: Situation, action: str, change: int) -> None:  # noqa: B027
        """Count (+1) a decision that awaits its outcome, or stop counting it (-1)."""

    def dump(self) -> Any:
        """Return what was learned as JSON data, without the pending counts."""
        return None

    def load(self, learned: Any) -> None:  # noqa: B027
        """Replace all state with an earlier `dump`, or start afresh if given `None`."""

    def beliefs(self, agent: str | None = None) -> list["Belief"]:
        """Say what the policy now prefers at the start of each goal type, for one role.

        A policy that tells scopes apart may also take a `scope`.
        """
        return []


@dataclass(frozen=True, slots=True)
class Belief:
    """A policy's preference for a goal type.

    Attributes:
        confidence: The chance that `action` is the best, if the policy can tell.
        evidence: How many decisions it rests on.
        agent: The role, or `None` for an agent without a name.
    """

    goal_type: str
    action: str
    scores: Mapping[str, float]
    confidence: float | None
    evidence: float
    agent: str | None = None
