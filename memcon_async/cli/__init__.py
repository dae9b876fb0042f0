"""The `memcon` command."""

import io
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from memcon_async import __version__
from memcon_async.cli._bench import bench
from memcon_async.cli._copy import copy
from memcon_async.cli._demo import demo
from memcon_async.cli._edit import delete, erase, prune, restore, restore_runs, retire, retire_runs
from memcon_async.cli._evaluate import evaluate
from memcon_async.cli._import_export import export, import_
from memcon_async.cli._inspect import explain, search, stats
from memcon_async.cli._lessons import approve, feedback, insights, reflect
from memcon_async.cli._mcp import mcp
from memcon_async.cli._report import report as report_  # `report` is a subpackage.
from memcon_async.cli._sim import sim
from memcon_async.cli._steer import episodes, finish, remember, revise
from memcon_async.cli._tail import tail

app = typer.Typer(
    name="memcon",
    help="A learned controller for the memory of async LLM agents.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # Its tracebacks could show stored text and passwords.
)
_COMMANDS: list[Callable[..., None]] = [
    *(demo, stats, episodes, explain, search, tail, import_, export, remember, finish, revise),
    *(insights, approve, feedback, reflect, retire_runs, restore_runs),
    *(retire, restore, delete, erase, prune, copy, report_, evaluate, mcp),
]
for command in _COMMANDS:
    app.command(command.__name__.rstrip("_").replace("_", "-"))(command)
bench.command()(sim)
app.add_typer(bench, name="bench")


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"memcon-async {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack what a user has stored.
        sys.stdout.reconfigure(errors="backslashreplace")
    app()
