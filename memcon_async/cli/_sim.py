"""`memcon bench sim`: policies in simulated worlds whose best action is known."""

import asyncio
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from itertools import product
from typing import Annotated

import typer
from rich.progress import track
from rich.table import Table

from memcon_async import UsageError
from memcon_async.cli._output import console, errors, print_json, run
from memcon_async.evaluation.sim import RECOVERED, Mean, Run, Summary, Trial, simulate, summarise
from memcon_async.evaluation.sim_worlds import WORLDS
from memcon_async.learning import policy_named


def sim(
    world: Annotated[str, typer.Option(help="Worlds, with commas between them.")] = ",".join(
        WORLDS
    ),
    policy: Annotated[
        list[str] | None,
        typer.Option("--policy", "-p", help="Repeat it or use commas.", show_default="thompson"),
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
        names = _listed(",".join(policy or ["thompson"]))
        for name in names:
            policy_named(name)
        if not set(_listed(ask)) <= {"task", "step"}:
            raise UsageError("--ask takes task, step or task,step")
        if not all(count.isdecimal() for count in _listed(in_flight)):
            raise UsageError("--in-flight takes whole numbers, such as 1,64")
        trials = [
            Trial(name, how == "step", int(count), episodes)
            for name, how, count in product(_listed(world), _listed(ask), _listed(in_flight))
        ]
        return await _measure(list(product(trials, names)), seeds, jobs)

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


async def _measure(
    cases: list[tuple[Trial, str]], seeds: int, jobs: int
) -> dict[tuple[Trial, str], Summary]:
    work = [(trial, name, seed) for trial, name in cases for seed in range(seeds)]
    shown = track(
        range(len(work)),
        "Simulating",
        console=errors,
        transient=True,
        disable=not errors.is_terminal,
    )
    if jobs == 1:
        runs = [await simulate(*work[i]) for i in shown]
    else:
        with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
            futures = [pool.submit(_simulate, *one) for one in work]
            try:
                runs = [await asyncio.wrap_future(futures[i]) for i in shown]
            finally:
                await asyncio.to_thread(pool.shutdown, cancel_futures=True)
    return {
        case: summarise(case[0], runs[i * seeds : (i + 1) * seeds]) for i, case in enumerate(cases)
    }


def _simulate(trial: Trial, policy: str, seed: int) -> Run:
    return asyncio.run(simulate(trial, policy, seed))


def _listed(text: str) -> list[str]:
    return list(dict.fromkeys(part.strip() for part in text.split(",")))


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
