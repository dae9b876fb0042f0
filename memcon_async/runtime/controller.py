"""The controller actor: the only caller of the policy.

- It waits on no disk, no backend and no other actor.
- The policy learns from journal entries alone, in their order, so all processes learn the same.
- A decision's randomness follows from the seed, the episode's number and its own. So neither a
  restart nor other episodes' timing can change it.
"""

import asyncio
import math
import time
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from inspect import signature
from typing import Any

from memcon_async.backends import Capabilities
from memcon_async.errors import UsageError
from memcon_async.learning import Belief, Draw, Result, Situation, option_table, policy_named
from memcon_async.records.episodes import Decision, EpisodeRow
from memcon_async.records.stored import Entry, dumps
from memcon_async.runtime.actors import Actor, Message, Supervisor
from memcon_async.runtime.events import Events, decision_fields, since
from memcon_async.runtime.settings import Settings
from memcon_async.runtime.teaching import Teacher

PENDING_EPISODES = 10_000
"""How many open episodes' decisions are counted. The oldest go first."""
_named = lru_cache(maxsize=16)(policy_named)


@dataclass(frozen=True)
class Decide(Message[Decision]):
    """Return the first of the `earlier` decisions that still stands, or else make a new one.

    Attributes:
        number: The one that a new decision gets.
        stocked: The scope holds some memory.
        shown: The agent has been shown some in this episode.
    """

    episode: EpisodeRow
    number: int
    situation: Situation
    earlier: Sequence[Decision]
    stocked: bool
    shown: bool


@dataclass(frozen=True)
class Assess(Message[tuple[float, list[float]]]):
    """Return an outcome's reward, and each draw's credit. Nothing is learned yet.

    If the episode ran under another of our policies, they are that one's, with its defaults.
    """

    policy: str
    draws: Sequence[Draw]
    result: Result


@dataclass(frozen=True)
class Follow(Message[None]):
    entries: Sequence[Entry]


@dataclass(frozen=True)
class Restore(Message[None]):
    """Start from a snapshot, with the entries that `Teacher.wanted` names."""

    seq: int
    snapshot: Any
    entries: Mapping[int, Entry]


@dataclass(frozen=True)
class CountPending(Message[None]):
    """Count decisions that were made before this process began, and still await their outcome."""

    episode_id: str
    scope: str
    decisions: Sequence[Decision]


@dataclass(frozen=True)
class TakeSnapshot(Message[tuple[int, str] | None]):
    """Return a position and the state there, if so many entries have come since the last time."""

    entries: int


@dataclass(frozen=True)
class GetBeliefs(Message[list[Belief]]):
    agent: str | None
    scope: str | None


class GetLearned(Message[Any]): ...


class Controller(Actor):
    def __init__(
        self, supervisor: Supervisor, settings: Settings, backends: Capabilities, events: Events
    ) -> None:
        super().__init__(supervisor, settings.mailbox_size)
        self._settings, self._policy, self._events = settings, settings.policy, events
        self._options = option_table(settings.policy.actions, hops=backends.hops)
        self._foreign = backends.foreign
        self._seq = self._unsaved = self._finished = 0
        self._pending: OrderedDict[str, tuple[str, list[tuple[Situation, str]]]] = OrderedDict()
        self._teacher = Teacher(self._policy, supervisor.share_loop, self._pend_again)

    async def _handle(self, message: object) -> object:
        # Every recall and finish passes through here. Taking one in each turn of the loop spreads
        # a crowd of them out, where they would otherwise hold up other tasks all together.
        if self.depth > 1:
            await asyncio.sleep(0)
        policy = self._policy
        if isinstance(message, Decide | GetBeliefs | GetLearned):
            await self._teacher.settle()
        match message:
            case Decide():
                return self._decide(message)
            case Assess(name, draws, result):
                if name != policy.name:
                    with suppress(UsageError):
                        policy = _named(name)
                return policy.reward(result), policy.credit(draws, result)
            case Follow(entries):
                await self._follow(entries)
            case Restore(seq, snapshot, kept):
                self._seq, self._finished = seq, snapshot["finished"] if snapshot else 0
                self._teacher.load(snapshot, kept)
                self._pend_again()
            case CountPending(id, scope, decisions):
                for decision in decisions:
                    self._pend(id, scope, decision)
            case TakeSnapshot(entries) if self._unsaved >= entries:
                self._unsaved = 0
                return self._seq, dumps({"finished": self._finished} | await self._teacher.dump())
            case GetBeliefs(agent, scope):
                # A policy may take no scope into account, or no role either.
                return policy.beliefs(*(agent, scope)[: len(signature(policy.beliefs).parameters)])
            case GetLearned():
                return policy.dump()
        return None

    def _decide(self, ask: Decide) -> Decision:
        start, policy, actions = time.perf_counter(), self._policy, self._settings.actions
        situation = replace(ask.situation, task_number=self._finished + 1)
        options = self._options[ask.stocked or self._foreign, situation.has_plan, ask.shown]
        for made in ask.earlier:
            # What was the only thing to do does not stand once there is a choice.
            forced = len(actions) - len(made.same_as) == 1 < len(options.available)
            if not forced and made.action in actions and policy.holds(made.situation, situation):
                return made
        rng = self._settings.random(ask.episode.number, ask.number)
        spec = ask.episode.spec
        here = replace(situation, scope=spec.scope)
        choice, state = policy.choose(here, options.available, rng), tuple(policy.state(here))
        chosen = choice.action, choice.probabilities, choice.scores
        decision = Decision(ask.number, time.time(), situation, state, *chosen, options.same_as)
        self._pend(spec.id, spec.scope, decision)
        self._events.info(
            "decision.made",
            episode_id=spec.id,
            scope=spec.scope,
            **decision_fields(decision),
            policy=policy.name,
            goal_type=situation.goal_type,
            scores={name: s if math.isfinite(s) else None for name, s in choice.scores.items()},
            duration_ms=since(start),
        )
        return decision

    async def _follow(self, entries: Sequence[Entry]) -> None:
        for entry in entries:
            if entry.kind in ("finish", "revise", "end"):
                self._release(entry.subject)
            elif entry.kind == "erase":
                for id in [id for id, (scope, _) in self._pending.items() if entry.erases(scope)]:
                    self._release(id)
            if entry.seq <= self._seq:  # It has been learned from already.
                continue
            if entry.kind in ("finish", "revise"):
                await self._teacher.teach(entry)
                self._finished += bool(entry.finished.rater and not entry.finished.replaces)
                await self._supervisor.share_loop()
            self._seq = entry.seq
            self._unsaved += 1

    def _pend(self, id: str, scope: str, made: Decision) -> None:
        if self._policy.counts_pending:
            situation = replace(made.situation, scope=scope)
            self._pending.setdefault(id, (scope, []))[1].append((situation, made.action))
            self._policy.pend(situation, made.action, +1)
            if len(self._pending) > PENDING_EPISODES:
                self._release(next(iter(self._pending)))

    def _pend_again(self) -> None:
        for _, made in self._pending.values():
            for situation, action in made:
                self._policy.pend(situation, action, +1)

    def _release(self, id: str) -> None:
        for situation, action in self._pending.pop(id, ("", ()))[1]:
            self._policy.pend(situation, action, -1)
