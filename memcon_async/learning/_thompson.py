"""The default learner: Thompson sampling over a shared model, from explicit probabilities."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from random import Random
from statistics import NormalDist
from typing import Any

import numpy as np

from memcon_async.errors import UsageError
from memcon_async.learning._contexts import GOAL_PREFIX, Contexts, discrete_state
from memcon_async.learning._fingerprint import fingerprint
from memcon_async.learning._model import Context, RewardModel
from memcon_async.learning._paper import (
    FITTED,
    LESSONS,
    PAPER_ACTIONS,
    PAPER_REWARD,
    PLAN_ONLY,
    Reward,
    checked_actions,
    checked_number,
)
from memcon_async.learning._policy import Action, Belief, Choice, Draw, Policy, Result, Situation
from memcon_async.learning._standout import CEILING, Floats

_PRIORS = {"fitted": 0.6, "plan_only": 0.45, "lessons": 0.35, "noop": 0.32}
THOMPSON_ACTIONS = tuple(
    replace(action, fresh=action.name == "re_retrieve", prior=_PRIORS.get(action.name, 0.5))
    for action in (FITTED, *PAPER_ACTIONS, PLAN_ONLY, LESSONS)
    if action.maintenance is None
)
_REWARD = Reward(pays_failing_fast=False)
_VERSION = 5  # Raise it with any change to what is learned, so that old snapshots are rebuilt.
_SAMPLES = 256
# Plain Thompson sampling explores too long for a few hundred tasks. Samples are drawn closer to
# the mean, and moved up by a part of the standard deviation so that doubt still earns a try.
# Both are in proportion to the room above the best action: if it always wins, little can be gained.
_SPREAD, _OPTIMISM, _LEAST_ROOM = 0.12, 0.9, 0.2
_TOKEN_SCALE, _TOKEN_WINDOW = 250, 50
_MAX_ROWS = 16
_MOST_ODDS = 256

_Odds = tuple[list[str], list[float], list[float]]
"""The available actions, their chances and their scores."""


class ThompsonPolicy(Policy):
    """Draws each action about as often as it is likely to be the best, net of its tokens.

    Args:
        token_cost: The reward that a recall of 250 tokens must add to be worth them. The cost is
            `token_cost * log2(1 + tokens / 250)`; success is worth 1.5 more than failure.
        floor: The least chance of any available action.
        half_life: Episodes after which what was learned counts for half. A lasting fall in
            rewards makes it fade at once.
        max_contexts: How many goal types, agents and feature values get weights of their own.
            The commonest do; the rest follow the shared weights.
        actions: What to choose from. Each starts at its `prior`.
        reward: Turns a result into a number; see `Reward`. It is rescaled to the paper's range.
    """

    name = "thompson"
    background_maintenance = True

    def __init__(
        self,
        *,
        token_cost: float = 0.02,
        floor: float = 0.005,
        half_life: float = 5000,
        max_contexts: int = 48,
        actions: Sequence[Action] = THOMPSON_ACTIONS,
        reward: Callable[[Result], float] = _REWARD,
    ) -> None:
        self.actions = checked_actions(actions)
        self._token_cost = checked_number("token_cost", token_cost, 0)
        self._floor = checked_number("floor", floor, 0, 1 / len(self.actions))
        self._half_life = checked_number("half_life", half_life, 1)
        self._size = int(checked_number("max_contexts", max_contexts, 4, 256))
        if not callable(reward):
            raise UsageError("reward must be a callable, such as Reward()")
        self._reward = reward
        self._failure = reward(Result(False, 30))
        self._span = reward(Result(True, 30)) - self._failure
        if not 0 < self._span < math.inf:
            raise UsageError("reward must pay more for a success than for a failure")
        self._index = {action.name: i for i, action in enumerate(self.actions)}
        self._normals = _normal_points(len(self.actions))
        self._jitter = 1e-5 * np.eye(len(self.actions))
        self._fingerprint = fingerprint(
            self.name, _VERSION, self._half_life, self._size, self.actions, reward
        )
        self.load(None)

    @property
    def fingerprint(self) -> str:
        return self._fingerprint

    def state(self, situation: Situation) -> Sequence[Hashable]:
        """Return the goal type, being stuck and the agent. Features may hold text: not those."""
        return (situation.goal_type, situation.stuck, situation.agent)

    def holds(self, drawn_in: Situation, now: Situation) -> bool:
        """A decision stands until the first tool call, getting stuck or free, or a new category."""
        return discrete_state(drawn_in) == discrete_state(now)

    def choose(self, situation: Situation, available: Sequence[str], rng: Random) -> Choice:
        """Draw an available action. Scores are expected rewards less the cost of the tokens."""
        contexts = self._model.telling(self._contexts.of(situation))
        key = (*contexts, *available)
        if key not in self._odds:
            if len(self._odds) == _MOST_ODDS:
                self._odds.clear()
            self._odds[key] = self._weigh(contexts, available)
        names, chances, scores = self._odds[key]
        return Choice(
            rng.choices(names, chances)[0],
            dict(zip(names, chances, strict=True)),
            dict(zip(names, scores, strict=True)),
        )

    def reward(self, result: Result) -> float:
        return self._reward(result)

    def credit(self, draws: Sequence[Draw], result: Result) -> list[float]:
        """Return the reward, less the cost of each decision's average recall."""
        reward = self.reward(result)
        return [reward - self._cost(draw.tokens / max(1, draw.recalls)) for draw in draws]

    def learn(self, draws: Sequence[Draw], result: Result) -> None:
        """Learn once for each state that the episode was in, however often it was asked there."""
        self._odds.clear()
        reward = PAPER_REWARD.failure + (self.reward(result) - self._failure) / self._span * (
            PAPER_REWARD.success - PAPER_REWARD.failure
        )
        states: dict[Hashable, tuple[Situation, list[int]]] = {}
        for draw in draws:
            i = self._index.get(draw.same_as.get(draw.action, draw.action))
            if i is None or not draw.teaches:
                continue
            states.setdefault(discrete_state(draw.situation), (draw.situation, []))[1].append(i)
            # Tokens are measured apart from the reward, whose noise would drown them.
            self._measured[i] = min(self._measured[i] + 1, _TOKEN_WINDOW)
            gap = draw.tokens / max(1, draw.recalls) - self._tokens[i]
            self._tokens[i] += gap / self._measured[i]
        if not states or not math.isfinite(reward):
            return
        rows = []
        for situation, taken in list(states.values())[:_MAX_ROWS]:
            self._contexts.measure(situation)
            shares = np.bincount(taken, minlength=len(self.actions)) / len(taken)
            rows.append((self._contexts.of(situation), shares, reward))
        self._model.learn(rows)

    def dump(self) -> Any:
        return {
            "model": self._model.dump(),
            "scales": self._contexts.dump(),
            "tokens": list(self._tokens),
            "measured": list(self._measured),
        }

    def load(self, learned: Any) -> None:
        self._odds: dict[Hashable, _Odds] = {}  # They hold until the next outcome.
        self._model = RewardModel(self.actions, self._size, self._half_life)
        if learned is None:
            self._contexts = Contexts()
            # A guess, which an action's first recall replaces.
            self._tokens = [
                a.tokens or 60.0 * a.top_k + 5 * a.insight_k + 30 * a.plan for a in self.actions
            ]
            self._measured = [0] * len(self.actions)
        else:
            self._model.load(learned["model"])
            self._contexts = Contexts(learned["scales"])
            self._tokens = list(learned["tokens"])
            self._measured = list(learned["measured"])

    def beliefs(self, agent: str | None = None) -> list[Belief]:
        # Nothing has been shown yet at the start, and an action never taken may be impossible.
        indices = [i for i, a in enumerate(self.actions) if self._measured[i] and not a.fresh]
        names = [self.actions[i].name for i in indices]
        beliefs = []
        known = self._model.evidence()
        for key, evidence in sorted(known.items()):
            if key.startswith(GOAL_PREFIX) and indices:
                goal_type = key.removeprefix(GOAL_PREFIX)
                has_plan = any(self.actions[i].plan for i in indices)
                contexts = self._contexts.of(Situation(goal_type, has_plan=has_plan, agent=agent))
                if agent is not None:
                    evidence = min(evidence, known.get(contexts[-1].key, 0.0))
                values, covariance = self._values(contexts)
                scores = dict(zip(names, values.take(indices).tolist(), strict=True))
                best = max(scores, key=scores.__getitem__)
                rivals = [i for i, action in enumerate(self.actions) if not action.fresh]
                wins = self._wins(values, covariance, rivals)
                confidence = wins[rivals.index(self._index[best])]
                beliefs.append(Belief(goal_type, best, scores, confidence, evidence, agent))
        return beliefs

    def _cost(self, tokens: float) -> float:
        return self._token_cost * math.log2(1 + tokens / _TOKEN_SCALE)

    def _weigh(self, contexts: Sequence[Context], available: Sequence[str]) -> _Odds:
        names = [name for name in available if name in self._index] or list(self._index)
        indices = [self._index[name] for name in names]
        values, covariance = self._values(contexts)
        scores = values.take(indices).tolist()
        room = max(_LEAST_ROOM, CEILING - max(scores))
        hopes = values + room * _OPTIMISM * np.sqrt(covariance.diagonal())
        wins = self._wins(hopes, (room * _SPREAD) ** 2 * covariance, indices)
        free = 1 - self._floor * len(names)
        return names, [self._floor + free * share for share in wins], scores

    def _values(self, contexts: Sequence[Context]) -> tuple[Floats, Floats]:
        mean, covariance = self._model.predict(contexts)
        costs = [self._cost(tokens) for tokens in self._tokens]
        return mean - costs, covariance + self._jitter

    def _wins(self, mean: Floats, covariance: Floats, indices: Sequence[int]) -> list[float]:
        """Return how often each of some actions is the highest, over the fixed sample points."""
        root = np.linalg.cholesky(covariance).take(indices, 0)
        samples = self._normals @ root.T + mean.take(indices)
        wins = np.bincount(samples.argmax(axis=1), minlength=len(indices))
        return [count / _SAMPLES for count in wins.tolist()]


def _normal_points(width: int) -> Floats:
    """Fixed mirrored points: the probabilities then depend on what was learned and nothing else."""
    rng, normal = Random(0), NormalDist()
    half = np.array(
        [[normal.inv_cdf(rng.random()) for _ in range(width)] for _ in range(_SAMPLES // 2)]
    )
    return np.concatenate([half, -half])
