"""`memcon demo`: the whole loop on generated household tasks."""

import shlex
import shutil
import sys
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from statistics import fmean
from typing import Annotated

import typer
from rich.table import Table

from memcon_async import Decision, UsageError
from memcon_async.cli._output import console, existing, plain, progress_bar, run
from memcon_async.cli._words import meaning
from memcon_async.evaluation import Arm, Played, Setup, household_games, play

_HOLDOUT = 0.2
_MAX_STEPS = 40


def demo(
    store: Annotated[
        Path | None,
        typer.Option(help="A new file for the store.", show_default="memcon-demo.db, if free"),
    ] = None,
    tasks: Annotated[int, typer.Option(min=20, help="How many tasks to play.")] = 200,
    seed: Annotated[int, typer.Option(min=0, help="Sets the tasks and all that is random.")] = 0,
) -> None:
    """Watch an agent learn household tasks with memory. Needs no data, key or network."""
    run(_demo(store, tasks, seed))


async def _demo(wanted: Path | None, tasks: int, seed: int) -> None:
    store = _claim(wanted)
    setup = Setup(household_games(tasks, seed), max_steps=_MAX_STEPS)
    console.print(
        f"A rule-based agent (not an LLM) plays {tasks} generated household tasks twice: without "
        "memory, then with MemCon choosing what to recall from a memory that starts empty.\n"
    )
    with progress_bar("Playing", 2 * tasks) as advance:
        without = await play(setup, Arm.named("none"), seed, progress=advance)
        arm = Arm("memory", options={"holdout": _HOLDOUT})
        with_memory = await play(setup, arm, seed, store=store, progress=advance)

    async with existing(str(store)) as memcon:
        lift = (await memcon.stats()).lift
        decided = [
            (alone, helped, decisions[0])
            for alone, helped in zip(without, with_memory, strict=True)
            if not (await memcon.lookup(helped.episode_id)).holdout
            and (decisions := await memcon.explain(helped.episode_id))
        ]
    console.print(_table([alone for alone, _, _ in decided], [helped for _, helped, _ in decided]))
    if lift:
        console.print(
            f"\nThe table leaves out {lift.holdout_episodes} tasks that MemCon held out at random "
            "and ran without memory, as it can on live traffic. From that holdout alone it puts "
            f"the lift at {100 * lift.difference:+.0f} points "
            f"(95% interval {100 * lift.low:+.0f} to {100 * lift.high:+.0f})."
        )

    turned = [case for case in decided if case[1].success and not case[0].success]
    alone, helped, decision = (turned or decided)[-1]
    task = next(game.task for game in setup.games if game.name == helped.game)
    which = "the last task that memory turned into a win" if turned else "the last task"
    console.print(f'\nOne decision, from {which}: "{task}"', style="bold")
    for line in _explanation(decision, alone, helped):
        console.print(f"  {line}")

    path = plain(shlex.quote(str(store)))
    console.print(f"\nThe store is in {path}. Try next:", style="bold", soft_wrap=True)
    for command in ("stats {}", "report {} -o report.html", f"explain {{}} {helped.episode_id}"):
        console.print(f"  {_program()} {command.format(path)}", soft_wrap=True)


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


def _table(without: Sequence[Played], with_memory: Sequence[Played]) -> Table:
    table = Table("", box=None, pad_edge=False)
    for heading in ("success", "first quarter", "last quarter", "steps", "tokens recalled"):
        table.add_column(heading, justify="right")
    quarter = max(1, len(without) // 4)
    for name, games in (("without memory", without), ("with memory", with_memory)):
        parts = (games, games[:quarter], games[-quarter:])
        table.add_row(
            name,
            *(f"{fmean(bool(game.success) for game in part):.0%}" for part in parts),
            f"{fmean(game.steps for game in games):.0f}",
            f"{fmean(game.tokens for game in games):.0f}",
        )
    return table


def _explanation(decision: Decision, alone: Played, helped: Played) -> list[str]:
    situation, chances = decision.situation, decision.probabilities
    others = sorted(chances.keys() - {decision.action}, key=lambda name: (-chances[name], name))
    lines = [
        f'Situation: a "{situation.goal_type}" task, with {situation.memory_size} past runs in '
        f"memory and {'a' if situation.has_plan else 'no'} plan on hand.",
        f"Choice:    {decision.action} ({meaning(decision.action)}).",
        f"Chance:    {chances[decision.action]:.1%}, from how earlier tasks had ended.",
    ]
    if others:
        lines.append(f"Next best: {', '.join(f'{n} {chances[n]:.1%}' for n in others[:3])}.")
    lines.append(f"Cost:      {decision.tokens} tokens recalled.")
    lines.append(f"Outcome:   {_ending(helped)}. Without memory it {_ending(alone)}.")
    if decision.credit is not None:
        lines.append(f"Credit:    {decision.credit:+.2f}, which the policy has learned from.")
    return lines


def _ending(game: Played) -> str:
    return f"{'won in' if game.success else 'gave up after'} {game.steps} steps"
