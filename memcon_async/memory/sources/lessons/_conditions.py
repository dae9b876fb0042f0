"""Conditions: a change keeps failing when a field of an earlier result has some value.

Many tests are tried, so one will always look good by chance. A condition must pass Fisher's exact
test with Bonferroni's correction for them all.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from math import comb
from typing import Any, NamedTuple

from memcon_async.records import Cue, Memory

from ... import _tuning as tuning
from ...reading import ASKED_AMOUNT, insight_key
from ...text import lists, parts
from ._mining import Draft

Facts = Mapping[str, str | float]

_LATEST_CASES = 400
_FEWEST = 4
_TESTS_IN_AN_AMOUNT = 4
"""Neighbouring cuts are nearly the same test."""
_MOSTLY, _SELDOM = 0.7, 0.4
_MOST_RIVALS = 2
_MOST_OF_AN_OPERATION = 3


class _Case(NamedTuple):
    row: int
    tool: str
    operation: str
    worked: bool
    facts: Facts


class _Test(NamedTuple):
    field: str
    relation: str
    value: Any

    def holds(self, facts: Facts) -> bool:
        fact = facts.get(self.field)
        if self.relation == "is" or not isinstance(fact, float | int):
            return bool(fact == self.value)
        return bool((fact > self.value) == (self.relation == "is over"))


class Condition(NamedTuple):
    """An operation, the test under which it fails, and the cases that pass that test."""

    tool: str
    operation: str
    test: _Test
    cases: list[_Case]

    @property
    def rows(self) -> list[int]:
        return sorted({it.row for it in self.cases if it.operation == self.operation})

    def sentence(self, *, here: bool, may_see: Callable[[list[int]], bool] = bool) -> str:
        """Say how the operation did, beside the best other one whose runs the reader `may_see`."""
        field, relation, value = self.test
        field = field if field == ASKED_AMOUNT else f"`{field}`"
        value = value if isinstance(value, str) else f"{value:.10g}"
        tried = Counter(case.operation for case in self.cases)
        worked = [case for case in self.cases if case.worked]
        wins = Counter(case.operation for case in worked)
        own = f"{wins[self.operation]} of {tried[self.operation]}"
        record = f"{self.operation} succeeded {own} times"
        for other, count in wins.most_common():
            rows = [case.row for case in worked if case.operation == other]
            if other != self.operation and count > max(tried[other] / 2, 1) and may_see(rows):
                record = f"{other} succeeded {count} of {tried[other]} times"
                record += f" and {self.operation} {own}"
                break
        return f"When {field} {relation} {value}, {'as here, ' * here}{record}."


class Conditions:
    """The latest changes that were tried, and the conditions that they show."""

    def __init__(self, state: Any = None) -> None:
        self._cases = [_Case(*case) for case in state or ()]
        self._found: dict[str, Condition] | None = None

    def dump(self) -> Any:
        return list(map(list, self._cases))

    def add(self, row: int, run: Memory) -> None:
        for tool, operation, worked, facts in run.evidence.cases:
            impersonal = {name: it for name, it in facts if _is_impersonal(name)}
            self._cases.append(_Case(row, tool, operation, worked, impersonal))
            # A success of something that is not under suspicion can wait for the next failure.
            if self._found or not worked or len(self._cases) < _LATEST_CASES // 2:
                self._found = None
        del self._cases[:-_LATEST_CASES]

    def remove(self, rows: Collection[int]) -> None:
        self._cases, self._found = [case for case in self._cases if case.row not in rows], None

    @property
    def found(self) -> dict[str, Condition]:
        """The conditions by their matter. It is a new dict if they may have changed."""
        if self._found is None:
            self._found = {
                insight_key(repr([it.operation, *it.test[: 2 + (it.test.relation == "is")]])): it
                for it in _conditions(self._cases)
            }
        return self._found

    def draft(self, matter: str, run: Memory) -> Draft | None:
        if (found := self.found.get(matter)) is None:
            return None
        cue = Cue(tool=found.tool, matter=matter, test=found.test[:2], against=(found.tool,))
        # The stored text names no other operation, as that would rest on other people's runs.
        text = found.sentence(here=False, may_see=lambda rows: False)
        return Draft(text, cue._replace(by="tool"), (run.id,))


def _is_impersonal(field: str) -> bool:
    """`customer_tier` is no one's, though it names a customer."""
    words = parts(field)
    return "id" not in words and lists.PERSONAL_FIELDS.isdisjoint(words[-1:])


def _conditions(cases: list[_Case]) -> Iterator[Condition]:
    failures = Counter(case.operation for case in cases if not case.worked)
    wins = Counter(case.operation for case in cases if case.worked)
    suspects = [operation for operation, count in failures.items() if count > 1 and wins[operation]]
    for operation in suspects:
        own = [case for case in cases if case.operation == operation]
        rivals = [list[_Case]()] + [
            [case for case in cases if case.operation == other and case.worked]
            for other, count in wins.most_common(_MOST_RIVALS + 1)
            if other != operation and count > 1
        ]
        for _ in range(_MOST_OF_AN_OPERATION):
            chance, test = min((_best_test(own, it) for it in rivals), key=lambda best: best[0])
            if test is None or chance * len(suspects) * len(rivals) > tuning.CHANCE:
                break
            yield Condition(own[0].tool, operation, test, [c for c in cases if test.holds(c.facts)])
            own = [case for case in own if not test.holds(case.facts)]


def _best_test(own: list[_Case], rival: list[_Case]) -> tuple[float, _Test | None]:
    """The test that best picks out the failures, and the chance that some test would do so well.

    Where a rival operation succeeded, this one was not what was needed, which counts as failing.
    The operation's own failures must still point the same way.
    """
    cases = sorted([*own, *[case._replace(worked=False) for case in rival]], key=lambda it: it.row)
    total, failures = len(cases), sum(not case.worked for case in cases)
    fields: dict[tuple[str, bool], list[tuple[Any, bool]]] = defaultdict(list)
    for case in cases:
        failure = not case.worked
        for field, value in case.facts.items():
            fields[field, isinstance(value, str)].append((value, failure))
    found, tried = [], 0
    for (field, is_label), seen in fields.items():
        if len(seen) < _FEWEST:
            continue
        tests = list((_labels if is_label else _cuts)(field, seen))
        tried += len(tests) if is_label else min(len(tests), _TESTS_IN_AN_AMOUNT)
        for test, size, failed in tests:
            if failed >= _MOSTLY * size and failures - failed <= _SELDOM * (total - size) > 0:
                found.append((_fisher(total, failures, size, failed), test))
    if not found:
        return 1.0, None
    chance, test = min(found, key=lambda pair: pair[0])
    under = [not case.worked for case in own if test.holds(case.facts)]
    alone = _fisher(len(own), sum(not case.worked for case in own), len(under), sum(under))
    borne_out = sum(under) >= max(_MOSTLY * len(under), 2) and alone <= tuning.CHANCE_ALONE
    return (chance * tried, test) if borne_out else (1.0, None)


def _fisher(total: int, failures: int, size: int, failed: int) -> float:
    """The chance that so many of the cases, drawn at random, have at least so many failures."""
    ways = (comb(failures, n) * comb(total - failures, size - n) for n in range(failed, size + 1))
    return sum(ways) / comb(total, size)


def _labels(field: str, seen: Sequence[tuple[str, bool]]) -> Iterator[tuple[_Test, int, int]]:
    """Each test, with how many cases pass it and how many of those failed."""
    counts = Counter(seen)
    for value in dict(seen):
        if (size := counts[value, True] + counts[value, False]) >= _FEWEST:
            yield _Test(field, "is", value), size, counts[value, True]


def _cuts(field: str, seen: list[tuple[float, bool]]) -> Iterator[tuple[_Test, int, int]]:
    ordered = sorted(seen)
    if [value for value, _ in ordered] == [value for value, _ in seen]:
        return  # A number that only rises, such as a serial, tells the time and is no cause.
    below, failures = 0, sum(failure for _, failure in seen)
    for size, (value, failure) in enumerate(ordered[:-_FEWEST], 1):
        below += failure
        following, failure_follows = ordered[size]
        if size >= _FEWEST and value < following and failure != failure_follows:
            cut = _round_between(value, following)
            yield _Test(field, "is at most", cut), size, below
            yield _Test(field, "is over", cut), len(seen) - size, failures - below


@lru_cache(maxsize=4096)
def _round_between(low: float, high: float) -> float:
    """The roundest number from `low` up to `high`. A limit usually is one, and it is nobody's."""
    middle = (low + high) / 2
    steps = (unit * 10.0**power for power in range(7, -4, -1) for unit in (5, 1))
    cuts = (round(middle / step) * step for step in steps)
    return next((cut for cut in cuts if low <= cut < high), middle)
