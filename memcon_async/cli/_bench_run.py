"""What every benchmark's command shares: its options, its run and its report."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.table import Table
from rich.text import Text

from memcon_async import UsageError
from memcon_async.cli._arguments import listed
from memcon_async.cli._output import console, errors, plain, print_json, progress_bar, run
from memcon_async.evaluation import (
    RENDERINGS,
    Agents,
    Arm,
    Comparison,
    Difference,
    Score,
    Setup,
    compare,
)

if TYPE_CHECKING:
    from memcon_async.evaluation.llm import LLM

_LLM = "LLM agent (the key is read from OPENAI_API_KEY)"
ModelName = Annotated[str | None, typer.Option(help="Play with this model.", rich_help_panel=_LLM)]
BaseUrl = Annotated[
    str | None,
    typer.Option(
        envvar="OPENAI_BASE_URL", help="An OpenAI-compatible endpoint.", rich_help_panel=_LLM
    ),
]
Replies = Annotated[
    Path, typer.Option(help="Keeps the replies, so that a rerun resumes.", rich_help_panel=_LLM)
]
Temperature = Annotated[
    float | None, typer.Option(min=0, help="Sent only if given.", rich_help_panel=_LLM)
]


@dataclass(frozen=True)
class Benchmark:
    """What a command has made of its own options.

    Attributes:
        settings: What its JSON holds beside the shared settings.
        paid_arms: The arms that a model plays, unless the user names others.
        scripted: The name and the agents that play when no model is named, with `free_arms`.
        fixed_arms: Arms that are always played.
        notes: Sentences to print under the table.
        judge: The model that grades answers, if not the one that plays.
    """

    title: str
    setup: Setup
    settings: Mapping[str, Any] = field(default_factory=dict)
    paid_arms: Sequence[str] = ("fixed:shallow", "ucb", "thompson")
    scripted: tuple[str, Agents] | None = None
    free_arms: Sequence[str] = ()
    free_seeds: int = 1
    fixed_arms: Sequence[Arm] = ()
    notes: Sequence[str] = ()
    judge: str | None = None


class Ask(StrEnum):
    TASK = "task"
    STEP = "step"


@dataclass(frozen=True)
class _Options:
    policy: Annotated[
        list[str] | None,
        typer.Option(
            "--policy",
            "-p",
            help="An arm: a policy, 'none' (no memory), 'control' (an unrelated past success), "
            "'strangers' (the default, with a user for each task) or another memory: raw, vector, "
            "reranked, described, summarised, decaying or graph. 'vector+ucb' puts a policy in "
            "front of one. Repeat it or use commas.",
        ),
    ] = None
    baseline: Annotated[str, typer.Option(help="What the others are compared with.")] = "none"
    games: Annotated[
        int | None, typer.Option(min=1, help="Play only this many tasks, always the same ones.")
    ] = None
    seeds: Annotated[
        int | None,
        typer.Option(min=1, help="How many seeds.", show_default="1; rule-based ALFWorld: 10"),
    ] = None
    jobs: Annotated[int, typer.Option(min=1, help="How many processes.")] = 1
    max_steps: Annotated[
        int | None,
        typer.Option(min=1, help="The steps allowed a task.", show_default="the benchmark's"),
    ] = None
    ask: Annotated[Ask, typer.Option(help="Recall once a task, or at every step.")] = Ask.TASK
    goal_types: Annotated[bool, typer.Option(help="Tell MemCon each task's goal type.")] = True
    as_json: Annotated[
        bool, typer.Option("--json", help="Print JSON, with each seed and the learning curves.")
    ] = False
    model: ModelName = None
    base_url: BaseUrl = None
    replies: Replies = Path("memcon-replies.db")
    temperature: Temperature = None
    max_tokens: Annotated[
        int | None, typer.Option(min=1, help="A cap on each reply.", rich_help_panel=_LLM)
    ] = None
    constrain: Annotated[
        bool,
        typer.Option(
            "--constrain",
            help="Hold the model to the valid commands, where they are listed, by a JSON schema.",
            rich_help_panel=_LLM,
        ),
    ] = False


def command(load: Callable[..., Benchmark]) -> Callable[..., None]:
    """Return a command that takes the shared options after those of `load`, which may name one."""
    own, shared = inspect.signature(load).parameters, inspect.signature(_Options).parameters

    async def measure(arguments: dict[str, Any]) -> None:
        benchmark = load(**{name: arguments[name] for name in own})
        await _measure(benchmark, _Options(**{name: arguments[name] for name in shared}))

    def bench(**arguments: Any) -> None:
        run(measure(arguments))

    parameters = [*(own[name] for name in own if name not in shared), *shared.values()]
    bench.__dict__["__signature__"] = inspect.Signature(parameters)
    bench.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    bench.__name__, bench.__doc__ = load.__name__, load.__doc__
    return bench


def _agents(benchmark: Benchmark, options: _Options) -> tuple[str, Agents]:
    if not options.model:
        if not benchmark.scripted:
            raise UsageError("This benchmark needs a model: give --model and --base-url.")
        return benchmark.scripted
    return options.model, connection(
        options.model,
        options.base_url,
        options.replies,
        temperature=options.temperature,
        max_tokens=options.max_tokens,
        constrain=options.constrain,
        judge=benchmark.judge,
    )


def connection(model: str, base_url: str | None, replies: Path | None, **settings: Any) -> "LLM":
    from memcon_async.evaluation.llm import LLM

    if not base_url:
        raise UsageError("--model needs --base-url, such as http://127.0.0.1:8000/v1.")
    llm = LLM(model, base_url, replies or Path(":memory:"), **settings)
    if replies:
        errors.print(f"Replies are kept in {plain(replies)}: the same command resumes.")
    return llm


async def _measure(benchmark: Benchmark, options: _Options) -> None:
    setup = benchmark.setup.limited(options.games or len(benchmark.setup.games))
    setup = replace(setup, max_steps=options.max_steps or setup.max_steps)
    agent, agents = _agents(benchmark, options)
    names = listed(options.policy) or (
        benchmark.paid_arms if options.model else benchmark.free_arms
    )
    arms = {
        name: Arm.named(name, every_step=options.ask is Ask.STEP, goal_types=options.goal_types)
        for name in (options.baseline, *names)
    } | {arm.name: arm for arm in benchmark.fixed_arms}
    seeds = options.seeds or (1 if options.model else benchmark.free_seeds)
    with progress_bar("Playing", len(setup.games) * len(arms) * seeds) as advance:
        result = await compare(
            setup, [*arms.values()], seeds=seeds, jobs=options.jobs, agents=agents, progress=advance
        )
    _report(replace(benchmark, setup=setup), options, agent, result)


def _report(benchmark: Benchmark, options: _Options, agent: str, result: Comparison) -> None:
    setup, seeds, scores = benchmark.setup, len(result.seeds), result.scores()
    set_aside = [
        {"policy": name, "seed": seed, "game": played.game, "error": played.error}
        for name, passes in result.played.items()
        for seed, one in enumerate(passes)
        for played in one
        if played.error
    ]
    renderings = sorted({name.partition("+")[0] for name in result.played} & RENDERINGS)
    if options.as_json:
        settings = {
            "agent": agent,
            **benchmark.settings,
            "games": len(setup.games),
            "skipped": setup.skipped,
            "imported_runs": len(setup.runs),
            "seeds": seeds,
            "max_steps": setup.max_steps,
            "ask": options.ask.value,
            "goal_types": options.goal_types,
            "constrain": options.constrain,
            "baseline": options.baseline,
            "our_renderings": renderings,
        }
        print_json(settings | {"policies": scores, "provider_errors": set_aside})
        return
    counts = {"game": len(setup.games), "seed": seeds, "step": setup.max_steps}
    console.print(
        f"{benchmark.title}: {', '.join(f'{n} {it}' + 's' * (n > 1) for it, n in counts.items())}, "
        f"one recall a {options.ask.value}{'' if options.goal_types else ', no goal types'}"
    )
    table = _table(scores, options.baseline, llm=bool(options.model))
    # At its full width, since a narrow terminal would cut the names and the figures.
    table.width = console.measure(table, options=console.options.update_width(1000)).maximum
    console.print(table, crop=False)
    console.print("Counts are means a task. Every policy played the same games in the same order.")
    for note in benchmark.notes:
        console.print(note)
    if renderings:
        console.print(
            f"{', '.join(renderings)}: our renderings of other memories, not the originals."
        )
    if not options.model:
        console.print("The agent is not an LLM, and these are not the paper's figures.")
    if degraded := sum(score.degraded_recalls for score in scores):
        console.print(f"{degraded} recalls missed their deadline, so a rerun may differ.")
    if set_aside:
        console.print("Games with a provider error are in no figure. A rerun resends what failed.")
        console.print(f"The last error: {plain(set_aside[-1]['error'])}")


def _table(scores: list[Score], baseline: str, *, llm: bool) -> Table:
    columns = {
        "success": [_shown(it.success, ".1%") for it in scores],
        f"points over {baseline}\n(95% interval)": [_points(it.difference) for it in scores],
    }
    if any(score.partial_credit is not None for score in scores):
        columns["partial\ncredit"] = [_shown(it.partial_credit, ".1%") for it in scores]
    columns["recalled\ntokens"] = [_shown(it.recalled_tokens) for it in scores]
    if llm:
        columns["input\ntokens"] = [_shown(it.input_tokens) for it in scores]
    else:
        columns["recalled\ncharacters"] = [_shown(it.recalled_characters) for it in scores]
    if any(score.memory_calls for score in scores):
        columns["memory's\ncalls"] = [_shown(it.memory_calls, ".2f") for it in scores]
        columns["memory's\ntokens"] = [_shown(it.memory_tokens) for it in scores]
    if any(score.provider_errors for score in scores):
        columns["provider\nerrors"] = [_shown(it.provider_errors) for it in scores]
    table = Table("policy", box=None, pad_edge=False)
    for heading in columns:
        table.add_column(Text(heading), justify="right")
    for score, *cells in zip(scores, *columns.values(), strict=True):
        table.add_row(score.name, *cells)
    return table


def _shown(value: float | None, form: str = ",.0f") -> str:
    return "-" if value is None else format(value, form)


def _points(difference: Difference | None) -> str:
    if difference is None:
        return ""
    return (
        f"{100 * difference.mean:+.1f} "
        f"({100 * difference.low:+.1f} to {100 * difference.high:+.1f})"
    )
