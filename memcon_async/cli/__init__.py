"""The `memcon` command."""

import io
import sys
from collections.abc import Callable

import typer

from memcon_async.cli import _bench, _copy, _demo, _evaluate, _mcp, _report, _sim, _store

app = typer.Typer(
    name="memcon",
    help="A learned controller for the memory of async LLM agents.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # Its tracebacks could show stored text and passwords.
)
_COMMANDS: list[Callable[..., None]] = [
    _demo.demo,
    *_store.COMMANDS,
    _copy.copy,
    _report.report,
    _evaluate.evaluate,
    _mcp.mcp,
]
for command in _COMMANDS:
    app.command(command.__name__.rstrip("_"))(command)
_bench.bench.command()(_sim.sim)
app.add_typer(_bench.bench, name="bench")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack what a user has stored.
        sys.stdout.reconfigure(errors="backslashreplace")
    app()
