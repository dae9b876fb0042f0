"""Crediting memories with how their episodes did, against what is usual for the goal type.

The latest credits are kept. All is linear in the scores, so a change to one of them is carried
through those that came after it, and ends where it would have ended had it been so from the start.
"""

from collections import defaultdict, deque
from typing import Any, NamedTuple

from ._table import FADING, MemoryTable

KEPT_CREDITS = 512

_ALL = 0
_MOST_GOALS = 1024
_USUAL_SCORE_RATE = 0.1


class _Credit(NamedTuple):
    """An episode's row and goal, the rows that it recalled, and how many scores came before it."""

    row: int
    goal: int
    shown: list[int]
    count_of_all: int
    count_of_goal: int


class Credits:
    """Each method returns, for every row that it changed, whether that memory now looks harmful."""

    def __init__(self, table: MemoryTable, state: Any = None) -> None:
        usual, latest = state or ([], [])
        self._table = table
        self._usual: dict[int, tuple[int, float]] = {goal: (n, mean) for goal, n, mean in usual}
        self._latest = deque((_Credit(*credit) for credit in latest), KEPT_CREDITS)

    def dump(self) -> Any:
        usual = [[goal, *usual] for goal, usual in self._usual.items()]
        return [usual, list(map(list, self._latest))]

    def add(self, row: int, goal: int, shown: list[int], score: float) -> dict[int, bool]:
        count, overall = self._track(_ALL, score, 0.5)
        count_of_goal, usual = self._track(goal, score, overall)
        self._latest.append(_Credit(row, goal, shown, count, count_of_goal))
        for recalled in shown:
            self._table.credit(recalled, score, usual)
        return {recalled: self._table.harmful(recalled, usual) for recalled in shown}

    def revise(self, row: int, goal: int, shown: list[int], change: float) -> dict[int, bool]:
        """Change an earlier score. One that is no longer kept counts as the oldest that is."""
        credits = list(self._latest)
        start = next((n for n, credit in enumerate(credits) if credit.row == row), None)
        if start is None:  # Its pull on the usual scores has faded.
            credits.insert(0, _Credit(row, goal, shown, 2**40, 2**40))
        # All of these are changes to what the table and `_usual` hold.
        usual: dict[int, float] = defaultdict(float)
        sums: dict[int, tuple[float, float, int]] = {}
        for credit in credits[start or 0 :]:
            score = change if credit.row == row else 0.0
            expected = usual[_ALL if credit.count_of_goal == 1 else credit.goal]
            if credit.count_of_all < 2**40:
                usual[_ALL] += _rate(credit.count_of_all) * (score - usual[_ALL])
                usual[credit.goal] = expected + _rate(credit.count_of_goal) * (score - expected)
            for recalled in credit.shown:
                gain, total, _ = sums.get(recalled, (0.0, 0.0, 0))
                gain, total = gain * FADING + score - expected, total * FADING + score
                sums[recalled] = gain, total, credit.goal
        for key in usual.keys() & self._usual.keys():
            self._usual[key] = self._usual[key][0], self._usual[key][1] + usual[key]
        table, harmful = self._table, {}
        for recalled, (gain, total, key) in sums.items():
            if gain or total:
                table.gain[recalled] += gain
                table.total[recalled] += total
                harmful[recalled] = table.harmful(recalled, self._usual.get(key, (0, 0.0))[1])
        return harmful

    def _track(self, goal: int, score: float, prior: float) -> tuple[int, float]:
        """Return a goal type's count and usual score, and then move it towards this one."""
        count, mean = self._usual.pop(goal, (1, prior))
        self._usual[goal] = count + 1, mean + _rate(count) * (score - mean)
        if len(self._usual) > _MOST_GOALS:
            del self._usual[next(iter(self._usual))]
        return count, mean


def _rate(count: int) -> float:
    return max(1 / (count + 1), _USUAL_SCORE_RATE)
