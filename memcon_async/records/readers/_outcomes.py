"""Outcomes from a table in CSV or from Langfuse's scores, and their join with a log's records."""

import csv
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

from memcon_async.errors import UsageError
from memcon_async.records import checks as check
from memcon_async.records.readers import _values as values
from memcon_async.records.readers._values import Fields

_IDS = ("id", "conversation_id", "thread_id", "session_id", "trace_id", "run_id", "episode_id")
_LINES_BEFORE_HEADER = 20


class _Row(NamedTuple):
    success: bool
    score: float | None
    line: int
    other_ids: dict[str, str]


class Outcomes:
    """The outcomes that have been read. It is false until there are some.

    Attributes:
        matched: How many runs `join` has found a row for, and `missed` how many it has not.
    """

    def __init__(self, score: str | None = None) -> None:
        self.matched = self.missed = 0
        self._score = score
        self._scores: defaultdict[str, list[tuple[float, str, object]]] = defaultdict(list)
        self._column = "id"
        self._rows: dict[str, _Row] = {}
        self._used: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._rows)

    def read_table(self, lines: Iterator[str]) -> None:
        """Read the lines of a table, or raise a `UsageError` that names the bad one."""
        top = list(islice(lines, _LINES_BEFORE_HEADER))
        above, delimiter, header = _header(top)
        if not _is_score(header):
            self._column = next(name for name in _IDS if name in header)
        table = csv.reader(
            chain(top[above:], lines), delimiter=delimiter, skipinitialspace=True, strict=True
        )
        try:
            for cells in table:
                # Files that were joined repeat the header.
                if any(map(str.strip, cells)) and _names(cells) != header:
                    self._add(header, cells, above + table.line_num)
        except (csv.Error, UsageError) as error:
            raise UsageError(f"line {above + table.line_num}: {error}") from None

    def take_score(self, row: Fields) -> bool:
        """Keep one of Langfuse's scores for `choose_score`, or return `False` if it is none."""
        if not _is_score(row):
            return False
        kind = values.text(row.get("data_type")).strip().upper()
        id = values.name(row.get("trace_id")) or values.name(row.get("session_id"))
        if id and kind not in ("TEXT", "CORRECTION"):
            # A category's value is only its place in a list.
            value = row.get("string_value" if kind == "CATEGORICAL" else "value", row["value"])
            at = values.timestamp(row.get("timestamp")) or 0
            self._scores[values.text(row.get("name")).strip()].append((at, id.strip(), value))
        return True

    def choose_score(self, *, last: bool = False) -> None:
        """Make outcomes of the scores of one name, as another may be for cost or for toxicity."""
        if not self._scores:
            if last and self._score:
                raise UsageError("--score names one of Langfuse's scores, but no file holds any")
            return
        name, *others = [self._score] if self._score else self._scores
        if others or name not in self._scores:
            names = ", ".join(map(check.shown, sorted(self._scores)[:20]))
            raise UsageError(f"say with --score which score tells a success: there are {names}")
        for _, id, value in sorted(self._scores[name], key=lambda score: score[0]):
            try:
                success, _ = values.outcome({"success": value})
            except UsageError:
                raise UsageError(
                    f"the score {check.shown(name)} is {check.shown(value)} for {check.shown(id)}, "
                    "which is neither a success nor a failure: choose another, or leave them out"
                ) from None
            if success is not None:
                self._rows[id] = _Row(success, None, 0, {})

    @property
    def unused(self) -> list[str]:
        """The ids of the rows that no run has matched."""
        return [id for id in self._rows if id not in self._used]

    def join(self, record: dict[str, Any]) -> dict[str, Any]:
        """Give a record its row's outcome. Of several traces, the last with a row counts."""
        traces = record.get("trace_ids")
        own = values.first(record, self._column, "id")
        ids = map(values.name, [*(traces if isinstance(traces, list) else ()), own])
        found = [id.strip() for id in ids if id and id.strip() in self._rows]
        if not found:
            self.missed += 1
            return record
        self.matched += 1
        self._used.update(found)
        row = self._rows[found[-1]]
        for column, id in row.other_ids.items():  # The table's `id` may only number its rows.
            if (values.name(record.get(column)) or id).strip() != id:
                raise UsageError(
                    f"line {row.line} of the outcomes names one run by its {self._column} and "
                    f"another by its {column}: keep only the column to join by"
                )
        return record | {"success": row.success, "score": row.score}

    def _add(self, header: list[str], cells: list[str], line: int) -> None:
        if any(map(str.strip, cells[len(header) :])):
            raise UsageError(
                "it has more cells than the header: put quotes around any with a comma"
            )
        given = dict(zip(header, cells, strict=False))
        if _is_score(header):
            self.take_score(dict.fromkeys(header) | given)
            return
        success, score = values.outcome(given)
        if success is None:
            return
        if not (id := given.get(self._column, "").strip()):
            raise UsageError(f"it has no {self._column}")
        others = {key: given.get(key, "").strip() for key in _IDS if key != self._column}
        row = _Row(success, score, line, {key: other for key, other in others.items() if other})
        if (earlier := self._rows.setdefault(id, row))[:2] != row[:2]:
            raise UsageError(f"line {earlier.line} gives {check.shown(id)} another outcome")


def _is_score(keys: Collection[str]) -> bool:
    named = "value" in keys and ("trace_id" in keys or "session_id" in keys)
    return named and not any(
        key in keys for key in ("success", "score", "task", "messages", "type")
    )


def _names(cells: list[str]) -> list[str]:
    return [values.snake(cell[:64].lstrip("\ufeff")) for cell in cells]


def _header(lines: list[str]) -> tuple[int, str, list[str]]:
    """Find the header below any title: return its place, the delimiter and the columns."""
    for number, line in enumerate(lines):
        for delimiter in ",;\t|":
            cells = csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True)
            names = _names(next(cells, []))
            if ({*_IDS} & {*names} and {"success", "score"} & {*names}) or _is_score(names):
                if twice := [name for name in (*_IDS, "success", "score") if names.count(name) > 1]:
                    raise UsageError(f"line {number + 1}: two columns are named {twice[0]}")
                return number, delimiter, names
    raise UsageError("it has no header with the columns `id` and `success`, or `id` and `score`")
