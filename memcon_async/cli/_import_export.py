"""`import` and `export`."""

import json
import sys
from collections import Counter
from typing import Annotated

import typer

from memcon_async import Event, MemCon, UsageError
from memcon_async.cli._arguments import AsJson, Scope, Store, User, chosen_scope
from memcon_async.cli._log_file import Files, OutcomesFile, Score, SkipBad, open_log
from memcon_async.cli._output import errors, print_json, reading, run, say
from memcon_async.cli._words import counted, whose

_EVERY_EVENT = 10**12


def import_(
    store: Store,
    files: Files,
    scope: Scope = "default",
    user: Annotated[str | None, typer.Option(help="The user of records that name none.")] = None,
    outcomes: OutcomesFile = None,
    score: Score = None,
    skip_bad: SkipBad = False,
    as_json: AsJson = False,
) -> None:
    """Store past runs from chats, coding sessions, traces or an export: all, or none."""

    async def command() -> None:
        chosen_scope(scope, all_scopes=False)
        try:
            with open_log(files, outcomes, score, skip_bad=skip_bad) as log:
                async with (
                    MemCon.open(store, policy="fixed:noop", user=user) as memcon,
                    memcon.events(buffer=_EVERY_EVENT) as events,
                ):
                    added = await memcon.import_episodes(log, scope=scope)
        except UsageError as error:
            raise UsageError(f"{error}. Nothing was imported.") from None
        known = log.records - added
        changes = Counter([_change(it) async for it in events if it.name.startswith("outcome.")])
        if as_json:
            counts = {"read": log.records, "added": added, "known": known}
            return print_json({"scope": scope, **counts, **changes, **log.counts()})
        skipped = f" Skipped {known:,} already there." if known else ""
        say(f"Imported {counted(added, 'record')} into the scope {scope!r}.{skipped}")
        if changes["rated"] or changes["revised"]:
            say(f"Rated {changes['rated']:,} of those, and revised {changes['revised']:,}.")
        if changes["kept"]:
            say(f"Kept the later outcome of {changes['kept']:,}. Only --outcomes replaces one.")
        for note in log.notes():
            say(note)

    run(command())


def _change(event: Event) -> str:
    """Say what became of an outcome that differed from that of its stored run."""
    if event.name == "outcome.kept":
        return "kept"
    return "rated" if event.fields["was"] is None else "revised"


def export(
    store: Store,
    scope: Scope = "default",
    user: User = None,
    as_json: Annotated[bool, typer.Option("--json", help="It always prints JSON Lines.")] = False,
) -> None:
    """Print a scope's runs and insights as JSON Lines, archived ones too, oldest first."""

    async def command() -> None:
        empty = True
        async with reading(store) as memcon:
            async for record in memcon.export(scope, user=user):
                sys.stdout.write(json.dumps(record) + "\n")  # In ASCII: no terminal acts on it.
                empty = False
        sys.stdout.flush()
        if empty:
            errors.print(f"There are no memories of {whose(scope, user)}.", soft_wrap=True)

    run(command())
