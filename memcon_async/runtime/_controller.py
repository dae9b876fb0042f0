"""The controller actor: the only owner of the policy. It waits on no disk and no backend."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import replace
from random import Random
from typing import Any

from memcon_async.learning import Belief, Choice, Draw, Policy, Result, Situation
from memcon_async.runtime._actor import Actor
from memcon_async.runtime._life import Life
from memcon_async.storage import Decision, Entry, dumps

PENDING_EPISODES = 10_000
"""How many open episodes' decisions are counted. The oldest go first."""


class Controller(Actor):
    """Every method runs inside the actor, by way of `ask` or `do`."""

    def __init__(self, life: Life, capacity: int, policy: Policy) -> None:
        super().__init__(life, capacity)
        self.snapshot_name = f"policy/{policy.fingerprint}"
        self.unsaved = 0
        self.seq = 0
        self._policy = policy
        self._learns = type(policy).learn is not Policy.learn
        self._finished = 0
        self._pending: OrderedDict[str, tuple[str, list[tuple[Situation, str]]]] = OrderedDict()

    @property
    def task_number(self) -> int:
        return self._finished + 1

    def restore(self, seq: int, snapshot: Any) -> None:
        self.seq = seq
        self._finished = snapshot["finished"] if snapshot else 0
        self._policy.load(snapshot["policy"] if snapshot else None)

    def snapshot(self) -> tuple[int, str]:
        self.unsaved = 0
        return self.seq, dumps({"finished": self._finished, "policy": self._policy.dump()})

    def decide(
        self, id: str, scope: str, situation: Situation, available: Sequence[str], rng: Random
    ) -> tuple[Situation, tuple[Any, ...], Choice]:
        situation = self._current(situation)
        choice = self._policy.choose(situation, available, rng)
        self.pend(id, scope, situation, choice.action)
        return situation, tuple(self._policy.state(situation)), choice

    def standing(self, decisions: Sequence[Decision], now: Situation) -> Decision | None:
        """Return the first of an agent's earlier decisions that the policy holds to."""
        now = self._current(now)
        return next((d for d in decisions if self._policy.holds(d.situation, now)), None)

    def assess(self, draws: Sequence[Draw], result: Result) -> tuple[float, list[float]]:
        return self._policy.reward(result), self._policy.credit(draws, result)

    def beliefs(self) -> list[Belief]:
        return self._policy.beliefs()

    def learned(self) -> Any:
        return self._policy.dump()

    async def follow(self, entries: Sequence[Entry]) -> None:
        for entry in entries:
            if entry.seq <= self.seq:  # The page is being tried again after a damaged row.
                continue
            if entry.kind in ("finish", "end"):
                self._release(entry.subject)
            elif entry.kind == "erase":
                for id in [id for id, (scope, _) in self._pending.items() if scope == entry.scope]:
                    self._release(id)
            if entry.kind == "finish":
                if self._learns and not entry.finished.holdout:
                    draws = [draw for draw in entry.finished.draws if draw.teaches]
                    self._policy.learn(draws, entry.finished.result)
                self._finished += 1
                await self._life.pace.breathe()
            self.seq = entry.seq
            self.unsaved += 1

    def pend(self, id: str, scope: str, situation: Situation, action: str) -> None:
        if self._policy.counts_pending:
            self._pending.setdefault(id, (scope, []))[1].append((situation, action))
            self._policy.pend(situation, action, +1)
            if len(self._pending) > PENDING_EPISODES:
                self._release(next(iter(self._pending)))

    def _current(self, situation: Situation) -> Situation:
        """Episodes may have finished while the request waited."""
        if situation.task_number == self.task_number:
            return situation
        return replace(situation, task_number=self.task_number)

    def _release(self, id: str) -> None:
        for situation, action in self._pending.pop(id, ("", ()))[1]:
            self._policy.pend(situation, action, -1)
