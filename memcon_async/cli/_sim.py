"""`memcon bench sim`: policies in simulated worlds whose best action is known."""

from dataclasses import asdict
from itertools import product
from typing import Annotated

import typer
from rich.table import Table

from memcon_async import UsageError
from memcon_async.cli._arguments import listed
from memcon_async.cli._output import console, print_json, progress_bar, run
from memcon_async.evaluation.sim import RECOVERED, WORLDS, Mean, Summary, Trial, compare_trials
from memcon_async.learning import policy_named

_WORLDS = ",".join(WORLDS)


def sim(
    world: Annotated[str, typer.Option(help="Worlds, with commas between them.")] = _WORLDS,
    policy: Annotated[
        list[str] | None,
        typer.Option(
            "--policy", "-p", help="A policy. Repeat it or use commas.", show_default="thompson"
        ),
    ] = None,
    ask: Annotated[
        str, typer.Option(help="Recall once a task, at every step, or both.")
    ] = "task,step",
    in_flight: Annotated[str, typer.Option(help="How many episodes await an outcome.")] = "1,64",
    episodes: Annotated[int, typer.Option(min=4, help="Episodes a run.")] = 1000,
    seeds: Annotated[int, typer.Option(min=1, help="How many seeds.")] = 3,
    jobs: Annotated[int, typer.Option(min=1, help="How many processes.")] = 1,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print JSON, with the learning curves.")
    ] = False,
) -> None:
    """Score policies against the oracle in simulated worlds."""

    async def measure() -> dict[tuple[Trial, str], Summary]:
        names, asks, counts = listed(policy or ["thompson"]), listed([ask]), listed([in_flight])
        for name in names:
            policy_named(name)
        if not set(asks) <= {"task", "step"}:
            raise UsageError("--ask takes task, step or task,step")
        if not all(count.isdecimal() for count in counts):
            raise UsageError("--in-flight takes whole numbers, such as 1,64")
        trials = [
            Trial(name, how == "step", int(count), episodes)
            for name, how, count in product(listed([world]), asks, counts)
        ]
        if not trials or not names:
            raise UsageError("--world, --policy, --ask and --in-flight each need a value")
        with progress_bar("Simulating", len(trials) * len(names) * seeds) as advance:
            return await compare_trials(trials, names, seeds=seeds, jobs=jobs, progress=advance)

    results = run(measure())
    if as_json:
        rows = [
            asdict(trial) | {"policy": name} | asdict(summary)
            for (trial, name), summary in results.items()
        ]
        print_json({"seeds": seeds, "results": rows})
        return
    console.print(f"Simulation: {episodes:,} episodes, {seeds} seed{'s' * (seeds > 1)}")
    for name in dict.fromkeys(name for _, name in results):
        console.print(f"\n{name}")
        console.print(_table({t: s for (t, played), s in results.items() if played == name}))
    console.print(
        "\nFigures are for the last quarter of the episodes, with 95% intervals over seeds. The "
        "gap runs from a random policy (0%) to the oracle (100%). Recovery is the episodes from "
        f"the change until {RECOVERED:.0%} of it is closed."
    )
    if intervals := sum(summary.intervals for summary in results.values()):
        covering = sum(summary.intervals_covering for summary in results.values())
        console.print(f"Of {intervals:,} intervals from `evaluate`, {covering:,} held the truth.")


def _table(summaries: dict[Trial, Summary]) -> Table:
    table = Table("world", "ask", box=None, pad_edge=False)
    headings = "in\nflight|success\n%|gap closed\n%|points over\nno memory|tokens\na task|recovery"
    for heading in headings.split("|"):
        table.add_column(heading, justify="right")
    for trial, summary in summaries.items():
        table.add_row(
            trial.world,
            "step" if trial.every_step else "task",
            str(trial.in_flight),
            f"{100 * summary.success:.1f}",
            _percent(summary.gap_closed),
            _percent(summary.over_no_memory),
            f"{summary.tokens:,.0f}",
            str(summary.recovered_after or "-"),
        )
    return table


def _percent(value: Mean) -> str:
    margin = "" if value.margin is None else f" ±{100 * value.margin:.1f}"
    return f"{100 * value.mean:.1f}{margin}"
