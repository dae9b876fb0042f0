"""`memcon report`: one page on whether memory helps, what it costs and what was learned."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from memcon_async import UsageError
from memcon_async.cli._arguments import AnyScope, By, Colleagues, Review, Since, Store
from memcon_async.cli._output import console, errors, plain, run

_SQLITE_HEADER = b"SQLite format 3\0"
_SQLITE_SIDE_FILES = ("-wal", "-shm", "-journal")
_SCOPES_NAMED = 10


def report(
    store: Store,
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")] = Path(
        "report.html"
    ),
    scope: AnyScope = None,
    since: Since = None,
    by: By = None,
    colleagues: Colleagues = False,
    review: Review = False,
) -> None:
    """Write one offline page: is memory helping, what does it cost, and what was learned."""
    start = since.timestamp() if since else 0
    run(_report(store, output, scope, start, by, colleagues=colleagues, review=review))


async def _report(
    store: str, output: Path, scope: str | None, since: float, by: str | None, **trust: bool
) -> None:
    # Imported here, so that no other command waits for the chart and template libraries.
    from memcon_async.cli.report import gather, render

    _check_output(output)
    found = await gather(store, scope, since, by, **trust)
    _write(output, render(found))
    console.print(f"{found.verdict.headline} {found.verdict.detail}", soft_wrap=True)
    if tools := ", ".join(it.tool for it, _ in found.alarms):
        console.print(f"Advice that used to hold keeps failing: {plain(tools)}", soft_wrap=True)
    console.print(f"Wrote {plain(output)}", soft_wrap=True)
    if scope is not None and (others := found.other_scopes):
        names = ", ".join(map(shlex.quote, others[:_SCOPES_NAMED]))
        more = f" and {len(others) - _SCOPES_NAMED:,} more" if len(others) > _SCOPES_NAMED else ""
        note = f"The scope {shlex.quote(scope)} is empty. Give --scope one of: {names}{more}"
        errors.print(plain(note), soft_wrap=True)


def _check_output(output: Path) -> None:
    """Refuse any database, under any name.

    This must precede opening the store: closing a file drops this process's locks on it.
    """
    target = output.resolve()
    if target.is_dir():
        raise UsageError(f"{output} is a folder: give -o a file's name, such as report.html")
    if not target.parent.is_dir():
        raise UsageError(f"{output} cannot be written: its folder does not exist")
    for suffix in ("", *_SQLITE_SIDE_FILES):
        owner = Path(str(target).removesuffix(suffix))
        if owner.is_file():
            with owner.open("rb") as file:
                if file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER:
                    raise UsageError(
                        f"{output} is a database or a part of one, which the page would "
                        "overwrite: give -o another name, such as report.html"
                    )


def _write(output: Path, page: str) -> None:
    if not output.exists():
        output.touch(mode=0o600)  # It holds the store's text, so it starts as private.
    output.write_text(page, encoding="utf-8")
