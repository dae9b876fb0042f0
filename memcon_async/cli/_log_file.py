"""A log as `import` and `bench replay` read it: the runs in its files, with their outcomes."""

import io
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from memcon_async import RecordError, UsageError
from memcon_async.cli._json_file import JsonFile
from memcon_async.cli._log_folders import Source, sources
from memcon_async.cli._output import errors
from memcon_async.cli._words import counted
from memcon_async.records import checks as check
from memcon_async.records import clean
from memcon_async.records.readers import Checked, Gathered, NoRunError, Outcomes, Run, record_fields

Files = Annotated[list[str], typer.Argument(help="Logs, or folders of them; - for standard input.")]
OutcomesFile = Annotated[
    Path | None,
    typer.Option("--outcomes", help="A CSV table of `id` and `success`, or Langfuse's scores."),
]
Score = Annotated[str | None, typer.Option(help="Which of Langfuse's scores tells a success.")]
SkipBad = Annotated[
    bool, typer.Option("--skip-bad", help="List the records that are refused, and take the rest.")
]

_RECORDS_A_LINE = 10_000
_KINDS_SHOWN = 12


class Log:
    """An iterator's worth of records for `import_episodes`. Get one from `open_log`.

    Attributes:
        records: How many have been given out, and `place` where the latest begins.
    """

    def __init__(self, files: list[Source], outcomes: Outcomes, bar: Progress, skip: bool) -> None:
        self.records = self._unrated = 0
        self.place = ""
        self._files, self._outcomes, self._bar, self._skip = files, outcomes, bar, skip
        self._task = bar.add_task("Reading", total=sum(file.size for file in files) or None)
        self._gathered = Gathered()
        self._refused: list[str] = []
        self._not_logs: list[str] = []

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for file in self._files:
            if file.found and not file.is_log:
                self._not_logs.append(str(file.path))
            else:
                yield from self._checked(self._read(file))
                yield from self._checked(self._gathered.sessions.records())
        self._outcomes.choose_score(last=True)
        yield from self._checked(self._gathered.traces.records())
        if self._outcomes.missed and not self._outcomes.matched:
            raise UsageError(f"no run's id is in the table of outcomes. {self.notes()[0][:-1]}")
        self._bar.add_task("Storing and indexing", total=None)

    def counts(self) -> dict[str, Any]:
        """Count what has no outcome, what was not matched, and what was left out."""
        counts = {
            "unrated": self._unrated,
            "passed_over": dict((+self._gathered.passed).most_common()),
            "not_logs": self._not_logs,
            "refused": self._refused,
        }
        counts = {name: count for name, count in counts.items() if count}
        if self._outcomes:
            counts["runs_matched"] = self._outcomes.matched
            counts["runs_unmatched"] = self._outcomes.missed
            counts["outcomes_unmatched"] = len(self._outcomes.unused)
        return counts

    def notes(self) -> list[str]:
        """Say the same in sentences."""
        notes = []
        if outcomes := self._outcomes:
            unused = outcomes.unused
            example = f", such as {unused[0]!r:.60}" if unused else ""
            notes.append(
                f"Outcomes matched {counted(outcomes.matched, 'run')}. Not matched: "
                f"{counted(outcomes.missed, 'run')} and {counted(len(unused), 'outcome')}{example}."
            )
        if self._unrated:
            hint = "" if self._outcomes else " To rate them, use --outcomes."
            notes.append(f"The log has {counted(self._unrated, 'run')} with no outcome.{hint}")
        if kinds := [f"{kind} ({n:,})" for kind, n in (+self._gathered.passed).most_common()]:
            more = ", and more that --json lists" * (len(kinds) > _KINDS_SHOWN)
            notes.append(f"Passed over, by kind: {', '.join(kinds[:_KINDS_SHOWN])}{more}.")
        if files := self._not_logs:
            notes.append(f"Found no log in {counted(len(files), 'file')}, such as {files[0]}.")
        if self._refused:
            notes += [f"Refused {counted(len(self._refused), 'record')}:", *self._refused]
        return notes

    def _refuse(self, reason: str) -> None:
        if not self._skip:
            raise UsageError(reason)
        self._refused.append(reason)

    def _read(self, source: Source) -> Iterator[tuple[str, dict[str, Any] | str]]:
        """Yield each record that is a whole run with its place, and gather the others."""
        name, done = "" if str(source.path) == "-" else f"{source.path}: ", 0
        skip = (lambda reason: self._refuse(name + reason)) if self._skip else None
        try:
            with source.open() as (file, content):
                for number, given in enumerate(lines := JsonFile(content, skip), 1):
                    if file.seekable():
                        self._bar.advance(self._task, file.tell() - done)
                        done = file.tell()
                    if (
                        number == 1
                        and source.found
                        and source.suffix == ".json"
                        and _is_stray(given)
                    ):
                        self._not_logs.append(str(source.path))
                        return
                    place = f"{name}line {lines.line}"
                    try:
                        if (record := self._whole(source, given, place)) is None:
                            continue
                    except UsageError as error:
                        yield place, str(error)
                    else:
                        yield place + f" (record {number})" * (number != lines.line), record
        except UsageError as error:
            self._refuse(f"{name}{error}" + ". The rest of the file was not read" * self._skip)

    def _whole(self, source: Source, given: object, place: str) -> dict[str, Any] | None:
        """Return a record that is a whole run. Keep any other for later."""
        if self._gathered.take(given, place):
            return None
        record = record_fields(given)
        if source.suffix == ".traj":  # SWE-agent names the file for its issue.
            record.setdefault("id", source.path.name.partition(".traj")[0])
        return None if self._outcomes.take_score(record) else record

    def _checked(self, read: Iterable[tuple[str, dict[str, Any] | str]]) -> Iterator[Checked]:
        for self.place, given in read:
            try:
                if isinstance(given, str):
                    raise UsageError(given)
                rated = self._outcomes and str(given.get("kind")).lower() != "insight"
                joined = self._outcomes.join(given) if rated else given
                checked = Checked(joined, overrules=joined is not given)
                if isinstance(run := checked.record.content, Run):
                    check.masked("task", run.task, clean)
                    self._unrated += run.success is None
                    self._gathered.passed.update(run.passed)
            except UsageError as error:
                self._refuse(f"{self.place}: {error}")
                continue
            self.records += 1
            self._bar.update(self._task, description=f"Read {self.records:,}")
            if self._bar.disable and self.records % _RECORDS_A_LINE == 0:
                errors.print(f"Read {self.records:,} records")
            yield checked


@contextmanager
def open_log(
    paths: Sequence[str],
    outcomes: Path | None = None,
    score: str | None = None,
    *,
    skip_bad: bool = False,
) -> Iterator[Log]:
    """Find a log's files, and show progress. In the block, a bad record is named by its line."""
    files, table = [file for path in paths for file in sources(path)], Outcomes(score)
    for file in sources(outcomes) if outcomes else ():
        _read_outcomes(file, table)
    table.choose_score()
    if outcomes and not table:
        raise UsageError(f"{outcomes} holds no outcome")
    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn()
    shown = errors.is_terminal
    bar = Progress(*columns, TimeElapsedColumn(), console=errors, transient=True, disable=not shown)
    log = Log(list({file.path.resolve(): file for file in files}.values()), table, bar, skip_bad)
    try:
        with bar if shown else nullcontext():
            yield log
    except RecordError as error:
        # A record is checked before the next is read, so the log is still at the bad one.
        raise UsageError(f"{log.place}: {error.cause}") from None


def _is_stray(opening: object) -> bool:
    """Whether a file that begins so is one of the indexes or settings that lie beside logs."""
    try:
        if not (Gathered().take(opening, 0) or Outcomes().take_score(record_fields(opening))):
            Checked(record_fields(opening))
    except UsageError as error:
        return isinstance(error, NoRunError)
    return False


def _read_outcomes(source: Source, table: Outcomes) -> None:
    try:
        with source.open() as (_, file):
            for row in (rows := JsonFile(file)) if source.is_log else ():
                if not table.take_score(record_fields(row)):
                    raise UsageError(
                        f"line {rows.line}: it is no score with `value` and `trace_id`"
                    )
            content = file.read()
        if not source.is_log:
            table.read_table(io.StringIO(content.decode(json.detect_encoding(content)), newline=""))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise UsageError(
            f"{source.path}: line {line}: it is not UTF-8: save it as CSV UTF-8"
        ) from None
    except UsageError as error:
        raise UsageError(f"{source.path}: {error}") from None
