"""`retire` and `restore`, which can be undone, and `delete`, `erase` and `prune`, which cannot."""

import dataclasses
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from datetime import datetime
from functools import partial
from typing import Annotated

import typer

from memcon_async import Deletion, MemCon, Stats
from memcon_async.cli._arguments import AsJson, Scope, Store, TokenBudget, User, Yes
from memcon_async.cli._output import confirm, errors, existing, plain, print_json, run, say
from memcon_async.cli._words import counted, local_time, whose
from memcon_async.records import checks as check
from memcon_async.storage import open_database, steering

TEXT_REMAINS = 4

_UNIT_S = {"s": 1, "m": 60, "h": 3600, "d": 24 * 3600, "w": 7 * 24 * 3600}

MemoryId = Annotated[
    str, typer.Argument(help="A run's, insight's or plan's id, as `search` or `explain` shows it.")
]
Tool = Annotated[str | None, typer.Option(help="The runs that used this tool or program.")]
Before = Annotated[datetime | None, typer.Option(help="The runs from before this local time.")]


def retire(
    store: Store,
    id: MemoryId,
    runs: Annotated[
        bool, typer.Option("--runs", help="For an insight: retire the runs that teach it too.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Archive one memory, so that it is no longer recalled."""

    async def command() -> tuple[str, ...]:
        async with existing(store) as memcon:
            return await memcon.retire(id, runs=runs)

    retired = run(command())
    if as_json:
        return print_json({"id": id, "archived": True} | ({"runs": retired} if runs else {}))
    say(f"Retired {id}. `memcon restore` brings it back.")
    if runs:
        say(f"Retired {counted(len(retired), 'run')} with it{':' if retired else '.'}")
    for run_id in retired:
        say(f"  {run_id}")


def restore(
    store: Store, id: MemoryId, token_budget: TokenBudget = 1000, as_json: AsJson = False
) -> None:
    """Bring back one memory that `retire` or maintenance archived."""

    async def command() -> None:
        async with existing(store, token_budget=token_budget) as memcon:
            await memcon.restore(id)

    run(command())
    if as_json:
        return print_json({"id": id, "archived": False})
    say(f"Restored {id}.")


def retire_runs(
    store: Store,
    tool: Tool = None,
    before: Before = None,
    scope: Scope = "default",
    as_json: AsJson = False,
) -> None:
    """Archive the runs that used a tool or are older than a date, and what they teach."""
    _set_aside("Retired", MemCon.retire_runs, store, scope, tool, before, as_json=as_json)


def restore_runs(
    store: Store,
    tool: Tool = None,
    before: Before = None,
    scope: Scope = "default",
    as_json: AsJson = False,
) -> None:
    """Bring back all that `retire-runs` archived, or the part that fits."""
    _set_aside("Restored", MemCon.restore_runs, store, scope, tool, before, as_json=as_json)


def _set_aside(
    done: str,
    call: Callable[..., Awaitable[int]],
    store: str,
    scope: str,
    tool: Tool,
    before: Before,
    *,
    as_json: bool,
) -> None:
    async def command() -> int:
        async with existing(store) as memcon:
            return await call(memcon, scope, tool=tool, before=before and before.timestamp())

    runs = run(command())
    if as_json:
        return print_json({"scope": scope, "runs": runs})
    say(f"{done} {counted(runs, 'run')} of the scope {scope!r}, and what they teach.")


def delete(
    store: Store,
    id: Annotated[str, typer.Argument(help="A run's, insight's or episode's id.")],
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Delete one memory for good, with what was drawn from its text."""

    async def find() -> str:
        async with aclosing(await open_database(store, create=False, read_only=True)) as database:
            return await database.read(partial(steering.scope_of, id=check.key("id", id)))

    async def command() -> Deletion:
        async with existing(store) as memcon:
            return await memcon.delete(id)

    scope = run(find())
    if scope and not yes:  # With no scope, only an earlier deletion's last step is left.
        confirm(f"Delete {id!r} from the scope {scope!r} for good?")
    _report(run(command()), scope, as_json=as_json)


def erase(
    store: Store,
    scope: Annotated[str, typer.Option(help="Whose memory. There is no default.")],
    user: User = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Delete a scope's or one user's text for good. What the policy has learned stays."""

    async def command() -> Deletion:
        async with existing(store) as memcon:
            return await memcon.erase(scope, user=user)

    if user is not None and not yes:
        confirm(f"Delete for good all that {whose(scope, user)} has?")
    elif not yes:
        counts = run(_count(store, scope))
        confirm(
            f"Delete for good the scope {scope!r}, with {_memories(counts)} and "
            f"{counted(counts.episodes_open, 'open episode')}?"
        )
    _report(run(command()), scope, as_json=as_json)


def _age_s(text: str) -> float:
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])", text.strip())
    if not match or not float(match[1]):
        raise typer.BadParameter(
            "give a number above 0 and a unit, as in 45s, 30m (minutes), 12h, 90d or 4w"
        )
    return float(match[1]) * _UNIT_S[match[2]]


def prune(
    store: Store,
    older_than_s: Annotated[
        float,
        typer.Option("--older-than", parser=_age_s, metavar="AGE", help="Such as 12h, 90d or 4w."),
    ],
    scope: Scope = "default",
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Delete for good a scope's memories and ended episodes that are older than an age."""
    before = max(time.time() - older_than_s, 0)  # It must not move while the question waits.

    async def command() -> Deletion:
        async with existing(store) as memcon:
            return await memcon.prune(older_than_s=time.time() - before, scope=scope)

    if not yes:
        counts = run(_count(store, scope))
        confirm(
            f"The scope {scope!r} has {_memories(counts)}. "
            f"Delete for good all that it stored before {local_time(before)}?"
        )
    _report(run(command()), scope, as_json=as_json)


async def _count(store: str, scope: str) -> Stats:
    async with existing(store) as memcon:
        return await memcon.stats(scope)


def _memories(counts: Stats) -> str:
    return counted(counts.runs + counts.insights + counts.archived, "memory", "memories")


def _report(deletion: Deletion, scope: str, *, as_json: bool) -> None:
    if as_json:
        print_json({"scope": scope, **dataclasses.asdict(deletion)})
    elif not scope:
        say("Nothing has that id now. Took up the last step of an earlier deletion.")
    else:
        say(
            f"Deleted {counted(deletion.memories, 'memory', 'memories')} and "
            f"{counted(deletion.episodes, 'open episode')} from the scope {scope!r}."
        )
    for place in deletion.unreached:
        errors.print(f"text may remain: {plain(place)}", soft_wrap=True)
    if deletion.unreached:
        raise typer.Exit(TEXT_REMAINS)
