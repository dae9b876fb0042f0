"""The default learner: Thompson sampling over a few stories, from explicit probabilities."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from random import Random
from typing import Any

import numpy as np

from memcon_async.errors import UsageError
from memcon_async.learning._contexts import Context, Contexts, discrete_state, goal_of, opaque
from memcon_async.learning._fingerprint import fingerprint
from memcon_async.learning._model import Model, Row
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
from memcon_async.learning._stories import Floats, Stories

_PRIORS = {"fitted": 0.6, "lessons": 0.6, "plan_only": 0.35, "noop": 0.32}
THOMPSON_ACTIONS = tuple(
    replace(action, fresh=action.name == "re_retrieve", prior=_PRIORS.get(action.name, 0.5))
    for action in (FITTED, *PAPER_ACTIONS, PLAN_ONLY, LESSONS)
    if action.maintenance is None
)
_REWARD = Reward(pays_failing_fast=False, correction=0.3, refusal=0.1)
_VERSION = 6  # Raise it with any change to what is learned, so that old snapshots are rebuilt.
# A scope tries nothing but its first action until it has had so many outcomes with memory. So a
# correction in a new scope, or in one that nobody rates, reaches the next task.
_OPENING = 20
# How much of an action's prior is a lasting head start. Silence must be about 5 points better.
_HEAD_START = 0.3
# Plain Thompson sampling explores too long for a few hundred tasks, so the chances are raised to a
# power. Before that, a story counts for more the more reward it says the favourite is losing.
_POWER, _STAKE = 4, 3.0
_TOKEN_SCALE, _TOKEN_WINDOW = 250, 50
# A recall of a lesson or of one sure step is too short to be worth giving up for its tokens.
_FREE_TOKENS = 60
_MAX_ROWS = 16


class ThompsonPolicy(Policy):
    """Favours each action as far as it is likely to be the best here, net of its tokens.

    Args:
        token_cost: The reward that a recall of 250 tokens must add to be worth them. The cost is
            `token_cost * log2(1 + tokens / 250)`; success is worth 1.5 more than failure.
        floor: The least chance of any available action, once a scope has had 20 outcomes.
        half_life: Episodes after which what was learned counts for half. A lasting fall in
            rewards makes it fade at once.
        max_contexts: How many scopes, roles, goal types and feature values have a record. The
            commonest and the latest do.
        actions: What to choose from. A scope opens with the first of those of highest `prior`.
        reward: Turns a result into a number; see `Reward`. It is rescaled to the paper's range.
    """

    name = "thompson"
    background_maintenance = True
    keeps_corrections = True  # Or each trial of a smaller action would have them said again.

    def __init__(
        self,
        *,
        token_cost: float = 0.02,
        floor: float = 0.002,
        half_life: float = 5000,
        max_contexts: int = 1024,
        actions: Sequence[Action] = THOMPSON_ACTIONS,
        reward: Callable[[Result], float] = _REWARD,
    ) -> None:
        self.actions = checked_actions(actions)
        self._token_cost = checked_number("token_cost", token_cost, 0)
        self._floor = checked_number("floor", floor, 0, 1 / len(self.actions))
        self._half_life = checked_number("half_life", half_life, 1)
        self._size = int(checked_number("max_contexts", max_contexts, 4, 65536))
        if not callable(reward):
            raise UsageError("reward must be a callable, such as Reward()")
        self._reward = reward
        self._failure = reward(Result(False, 30))
        self._span = reward(Result(True, 30)) - self._failure
        if not 0 < self._span < math.inf:
            raise UsageError("reward must pay more for a success than for a failure")
        self._index = {action.name: i for i, action in enumerate(self.actions)}
        self._stories = Stories(self.actions)
        priors = np.array([action.prior for action in self.actions])
        self._head_starts = _HEAD_START * (priors - priors.max())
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
        names = [name for name in available if name in self._index] or list(self._index)
        indices = [self._index[name] for name in names]
        contexts = self._contexts.of(situation)
        stories = self._model.chances(contexts, situation.stuck, indices)
        values = self._values(contexts)[:, indices]
        scores = stories @ values
        if self._model.scope(contexts).recalled < _OPENING:
            chances = np.eye(len(names))[self._head_starts[indices].argmax()]
        else:
            stakes = 1 + _STAKE * (values.max(axis=1) - values[:, scores.argmax()])
            wins = np.bincount(values.argmax(axis=1), stories * stakes, len(names)) ** _POWER
            chances = self._floor + (1 - self._floor * len(names)) * wins / wins.sum()
        return Choice(
            rng.choices(names, chances.tolist())[0],
            dict(zip(names, chances.tolist(), strict=True)),
            dict(zip(names, scores.tolist(), strict=True)),
        )

    def reward(self, result: Result) -> float:
        return self._reward(result)

    def credit(self, draws: Sequence[Draw], result: Result) -> list[float]:
        """Return the reward, less the cost of each decision's average recall."""
        reward = self.reward(result)
        return [reward - self._cost(draw.tokens / max(1, draw.recalls)) for draw in draws]

    def learn(self, draws: Sequence[Draw], result: Result) -> None:
        """Learn once for each state that the episode was in, however often it was asked there."""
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
            rows.append(Row(self._contexts.of(situation), situation.stuck, shares))
        self._model.learn(rows, reward)

    def dump(self) -> Any:
        return {
            "model": self._model.dump(),
            "means": self._contexts.dump(),
            "tokens": list(self._tokens),
            "measured": list(self._measured),
        }

    def load(self, learned: Any) -> None:
        learned = learned or {}
        self._model = Model(self._stories, self._size, self._half_life, learned.get("model"))
        self._contexts = Contexts(learned.get("means", ()))
        # A guess, which an action's first recall replaces.
        guess = [a.tokens or 60.0 * a.top_k + 5 * a.insight_k + 30 * a.plan for a in self.actions]
        self._tokens = list(learned.get("tokens", guess))
        self._measured = list(learned.get("measured", [0] * len(self.actions)))

    def beliefs(self, agent: str | None = None, scope: str | None = None) -> list[Belief]:
        """Without a scope, a goal type is described in the one where this role meets it most."""
        # Nothing has been shown yet at the start, and an action never taken may be impossible.
        indices = [i for i, a in enumerate(self.actions) if self._measured[i] and not a.fresh]
        rivals = [i for i, action in enumerate(self.actions) if not action.fresh]
        names = [self.actions[i].name for i in indices]
        beliefs: dict[str, Belief] = {}
        goals = {goal for key in self._model.records if indices and (goal := goal_of(key))}
        for digest, goal_type in sorted(goals):
            if scope is not None and digest != opaque(scope):
                continue
            contexts = self._contexts.of(Situation(goal_type, has_plan=True, agent=agent), digest)
            stories, values = self._model.chances(contexts, False, rivals), self._values(contexts)
            scores = dict(zip(names, (stories @ values[:, indices]).tolist(), strict=True))
            # The likeliest to be best is the one that is chosen most, whichever scores highest.
            winners = np.array(rivals)[values[:, rivals].argmax(axis=1)]
            wins = np.bincount(winners, stories, len(self.actions))[indices]
            best, confidence = names[wins.argmax()], float(wins.max())
            evidence = self._model.record(contexts[-1]).count
            if goal_type not in beliefs or evidence > beliefs[goal_type].evidence:
                beliefs[goal_type] = Belief(goal_type, best, scores, confidence, evidence, agent)
        return [beliefs[goal_type] for goal_type in sorted(beliefs)]

    def _cost(self, tokens: float) -> float:
        return self._token_cost * math.log2(1 + tokens / _TOKEN_SCALE)

    def _values(self, contexts: Sequence[Context]) -> Floats:
        """Return the reward by story and action, less the tokens' cost and with the head starts."""
        usual, effects = self._model.usual(contexts), self._stories.effects
        gains = self._model.scope(contexts).deviation * (effects - (effects @ usual[1:])[:, None])
        costs = np.array([self._cost(0 if it <= _FREE_TOKENS else it) for it in self._tokens])
        return np.asarray(usual[0] + gains - costs + self._head_starts)
