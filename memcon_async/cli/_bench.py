"""`memcon bench`: policies side by side on the same seeds, with a command for each benchmark."""

from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from memcon_async import PAPER_ACTIONS
from memcon_async.cli._arguments import listed
from memcon_async.cli._bench_run import Benchmark, command
from memcon_async.cli._replay import replay
from memcon_async.cli._rules import rules
from memcon_async.evaluation import Setup, rule_based

bench = typer.Typer(help="Compare policies on the same seeds.", no_args_is_help=True)
bench.command()(replay)
bench.command()(rules)

_Questions = Annotated[
    Path,
    typer.Option(
        exists=True, dir_okay=False, help="The set's JSON or JSON Lines file, or its .xz."
    ),
]


class Start(StrEnum):
    WARM = "warm"
    COLD = "cold"


@bench.command()
@command
def alfworld(
    data: Annotated[
        Path,
        typer.Option(
            exists=True,
            help="A folder with alfworld_games.tar.xz or ALFWorld's unpacked games, and with "
            "alfworld_runs.jsonl for the warm set-up.",
        ),
    ],
    start: Annotated[
        Start,
        typer.Option("--setup", help="warm imports the past runs first; cold starts empty."),
    ] = Start.WARM,
    split: Annotated[
        list[str] | None,
        typer.Option(
            help="The games to score. Repeat it or use commas.",
            show_default="warm: valid_seen; cold: valid_seen, valid_unseen, valid_train",
        ),
    ] = None,
    short: Annotated[
        bool,
        typer.Option(
            "--short",
            help="For a slow model: play the games with one object, from beside that object, "
            "in 10 steps and not 50.",
        ),
    ] = False,
) -> Benchmark:
    """Play ALFWorld's games on a re-implementation of its engine, under each policy."""
    load = Setup.warm if start is Start.WARM else Setup.cold
    setup = load(data, splits) if (splits := listed(split)) else load(data)
    splits = sorted({game.name.split("/")[0] for game in setup.games})
    return Benchmark(
        f"ALFWorld{', shortened' * short}, {start.value}",
        setup.shortened() if short else setup,
        {"setup": start.value, "splits": splits, "short": short},
        paid_arms=("fixed:shallow", "ucb"),
        scripted=("rule-based", rule_based),
        free_arms=("control", "fixed:shallow", "random", "ucb", "thompson"),
        free_seeds=10,
        notes=["An oracle found each object, so these are not ALFWorld's success rates."] * short,
    )


@bench.command()
@command
def routing(
    data: Annotated[
        Path,
        typer.Option(
            exists=True,
            help="A folder or tar archive with train.csv and test.csv, whose columns are text and "
            "category, or a folder with banking77.tar.xz.",
        ),
    ],
    split: Annotated[
        str, typer.Option(help="test, or train: the training tickets that are not in memory.")
    ] = "test",
) -> Benchmark:
    """Route support tickets to their intents, as in Banking77, under each policy."""
    from memcon_async.evaluation import routing

    fixed = [f"fixed:{action.name}" for action in PAPER_ACTIONS if action.searches]
    return Benchmark(
        f"Routing, {split}",
        routing.load(data, split),
        {"split": split},
        paid_arms=("raw", "fixed:deep", "thompson", "strangers"),
        scripted=("scripted reader", routing.reader),
        free_arms=("raw", *fixed, "ucb", "thompson", "strangers"),
        fixed_arms=[routing.NEAREST],
        notes=["'nearest' asks no agent: it copies the intent of the nearest run by BM25."],
    )


@bench.command()
@command
def pddl(
    data: Annotated[
        Path,
        typer.Option(
            exists=True,
            help="A folder or tar archive with each domain as NAME.pddl and its problems in NAME/, "
            "or a folder with pddl_problems.tar.xz.",
        ),
    ],
) -> Benchmark:
    """Have a model solve planning problems step by step, under each policy."""
    from memcon_async.evaluation import pddl

    return Benchmark("PDDL", pddl.load(data))


@bench.command()
@command
def scienceworld(
    games: int | None,
    task: Annotated[
        list[str] | None,
        typer.Option(help="A task's name. Repeat it or use commas.", show_default="all 30"),
    ] = None,
    split: Annotated[str, typer.Option(help="The variations: test, dev or train.")] = "test",
    data: Annotated[
        Path | None, typer.Option(help="Not read: the tasks come with the engine.")
    ] = None,
) -> Benchmark:
    """Have a model do ScienceWorld's experiments, 90 by default, under each policy."""
    from memcon_async.evaluation import scienceworld

    setup = scienceworld.load(listed(task), split, games or scienceworld.GAMES)
    return Benchmark(f"ScienceWorld, {split}", setup, {"split": split})


@bench.command()
@command
def triviaqa(data: _Questions) -> Benchmark:
    """Ask a model TriviaQA's questions, closed-book, under each policy."""
    from memcon_async.evaluation import triviaqa

    return _closed_book("TriviaQA", triviaqa.load(data))


@bench.command()
@command
def webwalkerqa(
    data: _Questions,
    model: str | None,
    judge: Annotated[
        str | None,
        typer.Option(help="The model that grades, on the same endpoint.", show_default="--model"),
    ] = None,
) -> Benchmark:
    """Ask a model WebWalkerQA's questions, closed-book, under each policy."""
    from memcon_async.evaluation import webwalkerqa

    judge = judge or model
    benchmark = _closed_book("WebWalkerQA", webwalkerqa.load(data), f"{judge} graded the answers.")
    return replace(benchmark, judge=judge, settings={**benchmark.settings, "judge": judge})


@bench.command()
@command
def gaia(data: _Questions) -> Benchmark:
    """Ask a model GAIA's questions that need no file, closed-book, under each policy."""
    from memcon_async.evaluation import gaia

    setup = gaia.load(data)
    return _closed_book("GAIA", setup, f"Skipped, as they come with a file: {setup.skipped}.")


def _closed_book(title: str, setup: Setup, *notes: str) -> Benchmark:
    notes = ("The model had no tools and no documents, so expect less than is published.", *notes)
    return Benchmark(f"{title}, closed-book", setup, {"closed_book": True}, notes=notes)
