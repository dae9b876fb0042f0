"""The `memcon` command."""

import typer

app = typer.Typer(
    name="memcon",
    help="A learned controller for the memory of async LLM agents.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # Its tracebacks could show stored text and passwords.
)


def main() -> None:
    app()
