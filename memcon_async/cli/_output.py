"""What every command shares: its output, its way to open a store and its exit codes."""

import asyncio
import dataclasses
import json
import math
import sys
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, aclosing, contextmanager
from functools import partial
from typing import Any, TypeVar

import typer
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from memcon_async import FinishedEpisode, MemCon, MemConError, NotFoundError, Step, UsageError
from memcon_async.storage import journal, open_database

T = TypeVar("T")

NOT_CONFIRMED = 5

# Markup is off, so that stored text prints as it is. Style with `rich.text.Text`.
console = Console(markup=False, highlight=False, emoji=False)
errors = Console(stderr=True, markup=False, highlight=False, emoji=False)


def plain(text: object) -> str:
    """Return text that is safe to print: control characters, newlines too, become escapes."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def say(line: str = "", style: str | None = None) -> None:
    """Print one line, which may hold stored text."""
    console.print(plain(line), style=style, soft_wrap=True)


def confirm(question: str, otherwise: str = "Nothing was deleted.") -> None:
    # `typer.confirm` writes part of its prompt to standard output, which `--json` must keep clean.
    errors.print(f"{plain(question)} [y/N] ", end="", soft_wrap=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        errors.print(f"\n{otherwise} Answer y, or pass --yes.", soft_wrap=True)
        raise typer.Exit(NOT_CONFIRMED)


@contextmanager
def progress_bar(title: str, total: int) -> Iterator[Callable[[int], None]]:
    """Show a bar on a terminal's stderr, and give the function that advances it."""
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal) as bar:
        yield partial(bar.advance, bar.add_task(title, total=total))


async def ended_episodes(
    store: str, scope: str | None, after: int = 0
) -> AsyncGenerator[FinishedEpisode, None]:
    """Yield every episode in the order in which they ended, with the outcome that it now has."""
    async with aclosing(await open_database(store, create=False, read_only=True)) as database:
        while page := await database.read(
            lambda sql: journal.outcomes_as_ended(sql, after, 256, scope)  # noqa: B023
        ):
            for entry in page:
                yield entry.finished
            after = page[-1].seq


def print_json(data: Any) -> None:
    """Print one line of strict JSON, in ASCII so that no terminal acts on it."""
    sys.stdout.write(json.dumps(_strict(data)) + "\n")


def _strict(data: Any) -> Any:
    if dataclasses.is_dataclass(data):
        data = {field.name: getattr(data, field.name) for field in dataclasses.fields(data)}
    if isinstance(data, Step):
        data = data._asdict()
    if isinstance(data, Mapping):
        return {key: _strict(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_strict(value) for value in data]
    return None if isinstance(data, float) and not math.isfinite(data) else data


def existing(store: str, **options: Any) -> AbstractAsyncContextManager[MemCon, None]:
    """Open a store that must exist. Unless told otherwise, spend no time on restoring a policy."""
    options.setdefault("policy", "fixed:noop")
    options.setdefault("timeout_s", 60)  # No agent waits, so a command can outwait a lock.
    return MemCon.open(store, create=False, **options)


def reading(store: str, **options: Any) -> AbstractAsyncContextManager[MemCon, None]:
    """Open a store as `existing` does, and write nothing to it."""
    return existing(store, read_only=True, **options)


def run(command: Coroutine[Any, Any, T]) -> T:
    """Run a command. Exit with 2 for bad input, 3 for an unknown id, and 1 for other failures."""
    try:
        return asyncio.run(command)
    except (MemConError, OSError) as error:
        if isinstance(error, BrokenPipeError):
            raise
        errors.print(f"error: {plain(error)}", soft_wrap=True)
        code = 3 if isinstance(error, NotFoundError) else 2 if isinstance(error, UsageError) else 1
        raise typer.Exit(code) from None
