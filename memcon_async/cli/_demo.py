"""`memcon demo`: a support desk learns from a few customers, and helps the next."""

import shlex
import shutil
import sys
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from memcon_async import MemCon, UsageError, tool_action
from memcon_async.cli._output import console, plain, progress_bar, run, say
from memcon_async.cli._words import counted, lift_words
from memcon_async.evaluation.helpdesk import ALIKE, Ticket, scripted_model, tickets

_HOLDOUT = 0.2


def demo(
    store: Annotated[
        Path | None,
        typer.Option(help="A new file for the store.", show_default="memcon-demo.db, if free"),
    ] = None,
    tasks: Annotated[int, typer.Option(min=20, help="How many customers to serve.")] = 200,
    seed: Annotated[int, typer.Option(min=0, help="Sets the tasks and all that is random.")] = 0,
) -> None:
    """Watch a support desk learn from its customers. Needs no data, key or network."""
    run(_demo(store, tasks, seed))


async def _demo(wanted: Path | None, tasks: int, seed: int) -> None:
    store = _claim(wanted)
    # One success may be chance, so nothing is advised until several agree.
    customers = list(tickets(tasks, seed))
    (first, *between, helped), rest = customers[:ALIKE], customers[ALIKE:]
    console.print(
        "A made-up shop has rules that its support agent was never told. The agent is a script, "
        "not an LLM: it follows a recalled next step, and otherwise guesses."
    )
    # A fixed action, so that what the first few are shown does not depend on a draw.
    async with MemCon.open(store, policy="fixed:plan") as memcon:
        say()
        say("The first customer finds the memory empty.", "bold")
        await _serve(memcon, first, _quote)
        for ticket in between:
            await _serve(memcon, ticket)
        say()
        say(f"{len(between)} more ask for the same. The next sees nothing of theirs.", "bold")
        await _serve(memcon, helped, _quote)

    async with MemCon.open(store, holdout=_HOLDOUT, seed=seed) as memcon:
        with progress_bar("Serving", len(rest)) as advance:
            for ticket in rest:
                await _serve(memcon, ticket)
                advance(1)
        lift = (await memcon.stats()).lift
        served = [info.id async for info in memcon.episodes() if not info.holdout]
    say()
    say(f"{len(rest)} more follow, and a random {_HOLDOUT:.0%} are served without memory.", "bold")
    if lift:
        say(f"  Lift in success: {lift_words(lift)}")

    path = shlex.quote(str(store))
    say()
    say(f"The store is in {path}. Try next:", "bold")
    for command in ("stats {}", "report {} -o report.html", f"explain {{}} {served[-1]}"):
        say(f"  {_program()} {command.format(path)}")


async def _serve(
    memcon: MemCon, ticket: Ticket, show: Callable[[str], None] = lambda text: None
) -> None:
    show(f"{ticket.customer}: {ticket.request}")
    async with memcon.episode(ticket.request, user=ticket.customer, id=ticket.id) as episode:
        prompt, shown = [ticket.request], ""
        while ticket.open:
            memory = await episode.recall(shown=shown)
            if not ticket.calls:
                show(memory.text)
            shown += memory.text
            prompt.append(memory.text)
            tool, arguments = scripted_model(prompt)
            action, result = tool_action(tool, arguments), ticket.call(tool, arguments)
            await episode.observe(action, result)
            prompt.append(f"{action} -> {result}")
            show(prompt[-1])
        await episode.finish(success=ticket.solved)
    show(f"{'Solved' if ticket.solved else 'Not solved'} after {counted(ticket.calls, 'call')}.")


def _quote(text: str) -> None:
    for line in text.splitlines():
        say(f"  {line}")


def _program() -> str:
    """Return how to run this command again. After `make demo`, it is not on the PATH."""
    by_path = Path(sys.argv[0]).name == "memcon" and not shutil.which("memcon")
    return plain(shlex.quote(sys.argv[0])) if by_path else "memcon"


def _claim(wanted: Path | None) -> Path:
    """Create an empty file for the store, never in the place of one that exists."""
    for number in count(1):
        path = wanted or Path("memcon-demo.db" if number == 1 else f"memcon-demo-{number}.db")
        try:
            path.touch(mode=0o600, exist_ok=False)
        except FileExistsError:
            if wanted:
                raise UsageError(f"{wanted} exists. Give --store a new file's name.") from None
        else:
            break
    return path
