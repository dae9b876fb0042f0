"""Counting the corrections in runs by their matter, and putting one into words."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from memcon_async.records import Correction, Cue, Memory

from ... import _tuning as tuning
from ...reading import TABLES, insight_key, parse

_MOST_RUNS = 64
_MOST_MATTERS = 20_000
_MOST_TABLES, _MOST_MISSING_TABLES = 24, 4
_ENOUGH = "enough"
_WORKED = "worked with "
"""Before a tool's name, it stands for the runs whose queries worked. They bear out no lesson."""


class Draft(NamedTuple):
    """A lesson that is yet to be stored. It is `vetted` if it holds nothing of anyone's."""

    text: str
    cue: Cue
    sources: tuple[str, ...]
    user: str | None = None
    vetted: bool = False


def matters(found: Correction) -> dict[str, list[str]]:
    """The matters that a correction is evidence of, each with what is to be kept of it.

    A remedy is evidence both of its value or command, and that such refusals get mended so.
    """
    if found.field == TABLES:
        return {found.key: [_ENOUGH, *found.wrong]}
    if found.by == "tool" and found.right and (found.taken or found.command):
        exact = insight_key(" ".join([found.key, *found.right]))
        # That a query worked with some other name says nothing.
        return {exact: [_ENOUGH] * found.taken} | ({} if found.subjects else {found.key: [exact]})
    return {found.key: [_ENOUGH] * found.taken}


class Corrections:
    """The latest runs that bear out each matter."""

    def __init__(self, state: Any = None) -> None:
        self._runs: dict[str, dict[int, list[str]]] = {it: dict(runs) for it, runs in state or ()}

    def dump(self) -> Any:
        return [[matter, list(map(list, runs.items()))] for matter, runs in self._runs.items()]

    def add(self, row: int, run: Memory) -> list[str]:
        """Return the matters that the run bears out."""
        shown = {
            matter: kept for it in run.evidence.corrections for matter, kept in matters(it).items()
        }
        touched = list(shown)
        for call in run.calls:
            if call.worked and call.subjects and any(" " in it.outline for it in call.arguments):
                shown.setdefault(_WORKED + parse(call.template).tool, []).extend(call.subjects)
        for matter, kept in shown.items():
            runs = self._runs[matter] = self._runs.pop(matter, {}) | {row: kept}
            if len(runs) > _MOST_RUNS:
                del runs[min(runs)]
        while len(self._runs) > _MOST_MATTERS:
            del self._runs[next(iter(self._runs))]
        return touched

    def remove(self, rows: Collection[int]) -> list[str]:
        """Return the matters that have lost a run."""
        gone = set(rows)
        touched = [matter for matter, runs in self._runs.items() if not gone.isdisjoint(runs)]
        for matter in touched:
            self._runs[matter] = {n: it for n, it in self._runs[matter].items() if n not in gone}
            if not self._runs[matter]:
                del self._runs[matter]
        return [matter for matter in touched if not matter.startswith(_WORKED)]

    def rows(self, matter: str) -> list[int]:
        """The runs that bear out a matter, oldest first, if they are enough for a lesson."""
        runs = self._runs.get(matter, {})
        values = {kept[0] for kept in runs.values() if kept}
        unexplained = sum(not kept for kept in runs.values())
        enough = _ENOUGH in values or unexplained >= tuning.RUNS_FOR_A_REMEDY
        return sorted(runs) if enough or len(values) >= tuning.SEVERAL else []

    def tables(self, cue: Cue, may_see: Callable[[int, str], bool]) -> tuple[list[str], ...]:
        """The tables that queries worked with, and those that were missing, the commonest first."""
        worked = [(row, True, it) for row, it in self._runs.get(_WORKED + cue.tool, {}).items()]
        missed = [(row, False, it[1:]) for row, it in self._runs.get(cue.matter, {}).items()]
        counts = {True: Counter[str](), False: Counter[str]()}
        for row, exists, names in sorted(worked + missed):
            for name in names:
                counts[exists][name] += may_see(row, name)
                del counts[not exists][name]  # The later word on a table is the true one.
        right = (+counts[True]).most_common(_MOST_TABLES)
        wrong = (+counts[False]).most_common(_MOST_MISSING_TABLES)
        return [name for name, _ in right], [name for name, _ in wrong]


def about_tables(tool: str, right: Sequence[str], wrong: Sequence[str]) -> str:
    examples = f", such as {', '.join(wrong)}" * bool(wrong)
    return (
        f"{tool} has been refused for tables that do not exist{examples}. "
        f"Queries that worked used these tables: {', '.join(right)}."
    )


def draft(matter: str, run: Memory) -> Draft | None:
    """Put a run's correction into words, for its own user and for those who only bear it out."""
    found = next((it for it in run.evidence.corrections if matter in matters(it)), None)
    if found is None:
        return None
    exact = found.by != "tool" or found.key != matter
    text, shared = _by_a_tool(found, exact=exact) if found.by == "tool" else _by_someone(found)
    cue = Cue(
        agent=(found.agent or "") * run.team,
        tool=found.tool,
        verb=found.verb,
        subjects=found.subjects * (found.field != TABLES),
        values=found.values,
        matter=matter,
        test=(TABLES,) * (found.field == TABLES),
        shared=shared,
        against=found.wrong * exact,
        wanted=found.right * (exact and not (found.by == "tool" and found.command)),
        by=found.by,
        plain=found.summary * (found.by == "tool" and not found.subjects),
    )
    plain = found.by == "tool" and text == found.summary
    return Draft(text, cue, (run.id,), None if plain else run.user, not run.private)


def _by_a_tool(found: Correction, *, exact: bool) -> tuple[str, str]:
    if found.field == TABLES:
        return about_tables(found.tool, found.right, found.wrong), found.summary
    if exact and found.subjects and found.wrong:
        names, tables = (
            f"`{found.wrong[0]}` was refused and `{found.right[0]}`",
            ", ".join(found.subjects),
        )
        shared = f"In {found.tool}, `{found.right[0]}` worked where a name like it was refused."
        return f"In {found.tool} on {tables}, {names} worked.", shared
    if exact:
        remedy = found.command or f"it worked with {_given(found)}"
        shared = found.summary.removesuffix(f"{found.remedy}.") + f"{remedy}."
        return f'When {found.did} gave "{found.words}", {remedy}.', shared
    if (found.taken or found.command) and found.tool and not found.right:
        remedy = found.command or found.remedy
        return f'When {found.did} gave "{found.words}", {remedy}.', found.summary
    return found.summary, found.summary


def _by_someone(found: Correction) -> tuple[str, str]:
    who = "A user" if found.by == "user" else "A reviewer"
    if not found.tool:
        shared = f'to have "{" ".join(found.right)}"' if found.right else f'with "{found.summary}"'
        return f'{who} said of a draft: "{found.words}"', f"Drafts were corrected {shared}."
    wrong = ", ".join(f'"{it}"' for it in found.wrong)
    change = f"with {_given(found)}" if found.right else f"without {wrong}"
    whole = change + f" in place of {wrong}" * bool(found.right and found.wrong)
    tables = f" on {', '.join(found.subjects)}" * bool(found.subjects)
    whole = f"as `{found.command}`" if found.command else whole
    return (
        f'{who} corrected {found.verb}: "{found.words}" It was redone {whole}.',
        f"Calls to {found.verb}{tables} were corrected, and redone {change}.",
    )


def _given(found: Correction) -> str:
    if found.command:
        return f"`{' '.join(found.right)}`"
    return " ".join([found.field, ", ".join(f'"{it}"' for it in found.right)]).strip()
