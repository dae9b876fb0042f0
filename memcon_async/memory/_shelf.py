"""One scope's core state."""

import copy
from collections.abc import Sequence
from hashlib import blake2b
from random import Random
from typing import Any

from ._records import PLAN_PREFIX, Hit, Lesson, Memory, Merge, Plan, Usefulness


class Shelf:
    """A fold over one scope's journal entries."""

    def __init__(self, salt: str, state: Any = None) -> None:
        self._salt = salt
        self._state = copy.deepcopy(state) or {"live": {}, "plans": {}, "episode": 0, "insight": 0}
        self.needs_upkeep = False

    def dump(self) -> Any:
        return copy.deepcopy(self._state)

    @property
    def runs(self) -> int:
        return int(self._state["episode"])

    @property
    def insights(self) -> int:
        return int(self._state["insight"])

    def add(self, memory: Memory) -> None:
        if not self.holds(memory.id):
            self._state["live"][memory.id] = memory.origin
            self._state[memory.kind] += 1
            self.restore_plan(memory)

    def archive(self, memory: Memory) -> None:
        if self._state["live"].pop(memory.id, None):
            self._state[memory.kind] -= 1
            self.retire_plan(memory)

    def restore(self, memory: Memory) -> None:
        self.add(memory)

    def retire_plan(self, memory: Memory) -> None:
        plans = self._state["plans"]
        self._state["plans"] = {goal: p for goal, p in plans.items() if p[0] != memory.id}

    def restore_plan(self, memory: Memory) -> None:
        if memory.success and memory.notes["plan"]:
            goal = memory.goal_type or self.goal_type(memory.text)
            self._state["plans"][goal] = [memory.id, memory.notes["plan"], memory.text]

    def credit(self, run: Memory, recalled: Sequence[str], score: float) -> None:
        pass

    def repeat(self, memory: Memory) -> None:
        pass

    def holds(self, id: str) -> bool:
        return id in self._state["live"]

    def protected(self, id: str) -> bool:
        return bool(self._state["live"].get(id) == "user")

    def goal_type(self, task: str) -> str:
        return blake2b(f"{self._salt}{task.split()[:1]}".encode(), digest_size=6).hexdigest()

    def plan(self, task: str, goal_type: str | None) -> Plan | None:
        found = self._state["plans"].get(goal_type or self.goal_type(task))
        return Plan(PLAN_PREFIX + found[0], tuple(found[1]), found[2], 1) if found else None

    def plans(self) -> dict[str, Plan]:
        return {goal: plan for goal in self._state["plans"] if (plan := self.plan("", goal))}

    def decompose(self, task: str, goal_type: str | None) -> tuple[str, Plan | None] | None:
        return ("Finish one object before the next.", None) if " two " in task else None

    def select(self, hits: Sequence[Hit], k: int, rng: Random) -> list[str]:
        return [hit.id for hit in hits if hit.text is not None or self.holds(hit.id)][:k]

    def lessons_due(self) -> list[Lesson]:
        return []

    def forgettable(self, limit: int) -> list[str]:
        return []

    def duplicates(self, limit: int) -> list[Merge]:
        return []

    def usefulness(self) -> list[Usefulness]:
        return []
