"""`memcon bench replay`: what would have been recalled in the conversations of a log."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.table import Table

from memcon_async.cli._arguments import AsJson
from memcon_async.cli._log_file import Files, Log, OutcomesFile, Score, SkipBad, open_log
from memcon_async.cli._output import console, errors, plain, print_json, progress_bar, run, say
from memcon_async.cli._words import counted
from memcon_async.evaluation import replay as measure

_LONGEST_LINE = 200


def replay(
    files: Files,
    user: Annotated[
        str | None,
        typer.Option(help="The owner of all runs that name no user.", show_default="one each"),
    ] = None,
    colleagues: Annotated[
        bool, typer.Option("--colleagues", help="Let the users see each other's runs.")
    ] = False,
    outcomes: OutcomesFile = None,
    score: Score = None,
    skip_bad: SkipBad = False,
    policy: Annotated[str, typer.Option(help="What chooses how much to recall.")] = "thompson",
    others: Annotated[
        Path | None,
        typer.Option(
            exists=True,
            help="A log from another trade, whose requests should recall nothing.",
            show_default="20 built-in requests",
        ),
    ] = None,
    samples: Annotated[int, typer.Option(min=0, help="How many recalls to print.")] = 3,
    seed: Annotated[int, typer.Option(help="Chooses the halves and the samples.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Try the memory on your own logs, with no model: import half, and replay the other half."""

    async def command() -> measure.Replay:
        runs = await _read(open_log(files, outcomes, score, skip_bad=skip_bad))
        options: dict[str, Any] = {"user": user, "policy": policy, "samples": samples, "seed": seed}
        if colleagues:
            options["colleagues"] = True
        if others:
            foreign = await _read(open_log([str(others)], skip_bad=skip_bad))
            options["others"] = list(dict.fromkeys(other.task for other in foreign))
        with progress_bar("Replaying", len(runs)) as advance:
            return await measure.replay(runs, named=user is None, progress=advance, **options)

    result = run(command())
    if as_json:
        return print_json(result)
    say(
        f"Replayed {result.turns:,} turns with {result.calls:,} calls, "
        f"from {result.runs:,} runs of {result.tasks:,} tasks."
    )
    table = Table("", *(figures.name for figures in result.memories), box=None, pad_edge=False)
    for field in "true_step", "calls_named", "wrong_write", "misled", "leak", "headed_off":
        shares = (getattr(figures, field) for figures in result.memories)
        table.add_row(field.replace("_", " "), *map(_percent, shares))
    table.add_row("tokens", *(f"{figures.tokens:,.0f}" for figures in result.memories))
    console.print(table)
    if result.repeats:
        say(
            f"Of {counted(result.repeats.count, 'refused call')}, {_percent(result.repeats)} were "
            "repeats. One is headed off if a recall had warned of it."
        )
    for band in result.bands:
        count = counted(band.true_step.count if band.true_step else 0, "next step")
        say(
            f"Confidence {band.low:.0%} to {band.high:.0%}: {count} claimed "
            f"{band.confidence:.1%}, and {_percent(band.true_step)} were true."
        )
    for kind, share in result.silence.items():
        say(f"Nothing was recalled for {_percent(share)} of {kind}.")
    say("Brackets hold 95% intervals. Agreeing with an agent that had no memory is not helping it.")
    if user or colleagues:
        say("Values from other runs are counted as leaks, though these readers may see them.")
    for sample in result.samples:
        say()
        say(f"Request: {sample.task:.{_LONGEST_LINE}}", "bold")
        say(f"Last call: {sample.last_call or 'none'}")
        for line in sample.recall.splitlines() or ["(nothing was recalled)"]:
            say(f"    {line}")
        say(f"The agent called: {sample.called or 'nothing yet':.{_LONGEST_LINE}}")


async def _read(opened: AbstractContextManager[Log]) -> list[measure.Run]:
    with opened as log:
        runs = await measure.read_runs(log)
    for note in log.notes():
        errors.print(plain(note), soft_wrap=True)
    return runs


def _percent(share: measure.Share | None) -> str:
    return f"{share.value:.1%} ({share.low:.0%} to {share.high:.0%})" if share else "-"
