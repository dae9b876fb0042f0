"""Noticing that a tool which memory's runs rely on has begun to fail, as when it is renamed.

A use of a tool fails if all of its calls are refused, or its episode fails. The alarm is for a
streak of failures under advice, which neither the tool's earlier record nor the holdout explains.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import takewhile
from math import prod
from typing import Any

from memcon_async.records import FailingAdvice, Memory

from ._table import ARCHIVED, FAILURE, UNRATED, MemoryTable
from .reading import parse
from .text import digest

_LATEST, _MOST_TOOLS = 100, 256
_BY_ITS_RECORD = 1e-4
"""The streak is tested at every episode. This takes 3 failures after 38 good uses, 5 after 14."""
_NEVER_REFUSED = 20
"""After so many uses with no refusal, two are enough. The vote gives a tool up after about two."""
_BY_THE_HOLDOUT = 0.02
"""Few episodes are held out. This takes 5 good ones against 3 failures, or 3 against 5."""


class Watch:
    def __init__(self, table: MemoryTable, state: Any = None) -> None:
        uses, held_out, compares = state or ((), (), False)
        self._table = table
        self._compares: bool = compares
        """Whether the latest episode was begun under a holdout."""
        self._uses: dict[str, list[tuple[int, bool]]] = dict(uses)
        """By tool: the row of each advised episode that used it, and whether it was refused."""
        self._held_out: list[tuple[int, list[int]]] = list(held_out)
        """Each one's row, and digests of the tools that refused it."""

    def dump(self) -> Any:
        return [list(self._uses.items()), self._held_out, self._compares]

    def add(self, run: Memory, advised: set[str | None], *, held_out: bool, compares: bool) -> None:
        """Take in an ended episode's run, and the agents that were `advised` in it."""
        row, self._compares = self._table.rows[run.id], compares
        refused: dict[str, bool] = {}
        for call in run.calls:
            counts = held_out or call.agent is None or advised & {call.agent, None}
            if counts and (tool := parse(call.template).tool):
                refused[tool] = refused.get(tool, True) and call.refusal is not None
        if held_out:
            refusers = [digest(tool) for tool in refused if refused[tool]]
            self._held_out = [*self._held_out, (row, refusers)][-_LATEST:]
        for tool in refused if advised else ():
            self._uses[tool] = [*self._uses.pop(tool, ()), (row, refused[tool])][-_LATEST:]
        while len(self._uses) > _MOST_TOOLS:
            del self._uses[next(iter(self._uses))]

    def remove(self, rows: Collection[int]) -> None:
        kept = {tool: [it for it in uses if it[0] not in rows] for tool, uses in self._uses.items()}
        self._uses = {tool: uses for tool, uses in kept.items() if uses}
        self._held_out = [it for it in self._held_out if it[0] not in rows]

    def failing(self, scope: str) -> Iterator[FailingAdvice]:
        """An alarm lasts until the tool does well again, or its good runs are retired."""
        flags = self._table.flags
        for tool, uses in self._uses.items():
            record = self._failed(uses)
            streak = list(takewhile(record.get, reversed(record)))
            earlier = list(record.values())[: len(record) - len(streak)]
            refusals = {row for row, refused in uses if refused}
            unheard_of = refusals == {*streak} and streak[1:] and len(earlier) >= _NEVER_REFUSED
            if not unheard_of and _chance(len(streak), earlier) > _BY_ITS_RECORD:
                continue
            since, mark = streak[-1], digest(tool)
            others = self._failed([(row, mark in it) for row, it in self._held_out if row > since])
            if self._compares and _chance(len(streak), [*others.values()]) > _BY_THE_HOLDOUT:
                continue
            if any(not (failed or flags[row] & ARCHIVED) for row, failed in record.items()):
                counts = len(streak), len(refusals.intersection(streak))
                yield FailingAdvice(scope, tool, *counts, self._table.ids[since])

    def _failed(self, uses: Sequence[tuple[int, bool]]) -> dict[int, bool]:
        """Where ratings come late, an episode that waits for one must not end a streak."""
        flags = self._table.flags
        failed = {row: refused or bool(flags[row] & FAILURE) for row, refused in uses}
        told = {row: it for row, it in failed.items() if it or not flags[row] & UNRATED}
        return failed if all(told.values()) else told


def _chance(streak: int, others: Sequence[bool]) -> float:
    """Fisher's exact test: how likely so many failures in a row are, if like these others."""
    failures = sum(others)
    return prod((failures + n) / (len(others) + n) for n in range(1, streak + 1))
