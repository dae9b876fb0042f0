"""What every command shares: its arguments, its output and its exit codes."""

import asyncio
import dataclasses
import json
import math
import sys
from collections.abc import Coroutine, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Annotated, Any, TypeVar

import typer
from rich.console import Console

from memcon_async import MemCon, MemConError, NotFoundError, UsageError

T = TypeVar("T")

Store = Annotated[str, typer.Argument(help="The store's path or postgresql:// URL.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]

# Markup is off, so that stored text prints as it is. Style with `rich.text.Text`.
console = Console(markup=False, highlight=False, emoji=False)
errors = Console(stderr=True, markup=False, highlight=False, emoji=False)


def plain(text: object) -> str:
    """Return text that is safe to print: control characters, newlines too, become escapes."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def print_json(data: Any) -> None:
    """Print one line of strict JSON, in ASCII so that no terminal acts on it."""
    sys.stdout.write(json.dumps(_strict(data)) + "\n")


def _strict(data: Any) -> Any:
    if dataclasses.is_dataclass(data):
        data = {field.name: getattr(data, field.name) for field in dataclasses.fields(data)}
    if isinstance(data, Mapping):
        return {key: _strict(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_strict(value) for value in data]
    return None if isinstance(data, float) and not math.isfinite(data) else data


def existing(store: str, **options: Any) -> AbstractAsyncContextManager[MemCon, None]:
    """Open a store that must exist. Unless told otherwise, spend no time on restoring a policy."""
    options.setdefault("policy", "fixed:noop")
    return MemCon.open(store, create=False, **options)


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
