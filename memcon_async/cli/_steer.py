"""`remember`, `finish`, `revise` and `episodes`: putting things right from a terminal."""

import sys
from typing import Annotated, Literal

import typer

from memcon_async import Outcome, UsageError
from memcon_async.cli._arguments import AnyScope, AsJson, Scope, Store, TokenBudget, User
from memcon_async.cli._output import errors, existing, print_json, reading, run, say
from memcon_async.cli._words import local_time, outcome_word, whose

_TASK_CHARACTERS = 80

Status = Literal["open", "unrated", "judged", "finished", "expired", "abandoned"]
EpisodeId = Annotated[str, typer.Argument(help="An episode's id, or an imported run's.")]
Success = Annotated[bool, typer.Option("--success", help="It went well.")]
Failure = Annotated[bool, typer.Option("--failure", help="It went badly.")]
Score = Annotated[float | None, typer.Option(min=0, max=1, help="Partial credit.")]


def remember(
    store: Store,
    text: Annotated[str, typer.Argument(help="The advice or the rule.")],
    scope: Scope = "default",
    user: User = None,
    pinned: Annotated[bool, typer.Option("--pinned", help="Put it in every recall.")] = False,
    agent: Annotated[str | None, typer.Option(help="It is for this role alone.")] = None,
    tool: Annotated[str | None, typer.Option(help="It is for work with this tool.")] = None,
    replaces: Annotated[
        str | None, typer.Option(metavar="ID", help="Retire this memory at the same time.")
    ] = None,
    token_budget: TokenBudget = 1000,
    as_json: AsJson = False,
) -> None:
    """Add an insight that is recalled when it fits, or a pinned rule that always is."""

    async def command() -> None:
        async with existing(store, token_budget=token_budget) as memcon:
            known = await memcon.scopes()
            insight = await memcon.remember(
                text,
                scope=scope,
                user=user,
                pinned=pinned,
                replaces=replaces,
                agent=agent,
                tool=tool,
            )
        if known and scope not in known:
            errors.print("This scope is new. `memcon stats` lists the others.", soft_wrap=True)
        if as_json:
            return print_json(insight)
        say(
            f"{'Pinned' if insight.pinned else 'Remembered'} {insight.id} for {whose(scope, user)}."
        )

    run(command())


def finish(
    store: Store,
    episode_id: EpisodeId,
    success: Success = False,
    failure: Failure = False,
    unrated: Annotated[bool, typer.Option("--unrated", help="End it without an outcome.")] = False,
    score: Score = None,
    as_json: AsJson = False,
) -> None:
    """End an open episode, or rate one that is unrated or that only the judge has rated."""

    async def command() -> Outcome:
        if success + failure + unrated != 1:
            raise UsageError("give one of --success, --failure and --unrated")
        async with existing(store) as memcon:
            return await memcon.finish(
                episode_id, success=None if unrated else success, score=score
            )

    _show(run(command()), as_json=as_json)


def revise(
    store: Store,
    episode_id: EpisodeId,
    success: Success = False,
    failure: Failure = False,
    score: Score = None,
    as_json: AsJson = False,
) -> None:
    """Replace an episode's outcome, and all that it taught."""

    async def command() -> Outcome:
        if success == failure:
            raise UsageError("give one of --success and --failure")
        async with existing(store) as memcon:
            return await memcon.revise(episode_id, success=success, score=score)

    _show(run(command()), as_json=as_json)


def _show(outcome: Outcome, *, as_json: bool) -> None:
    if as_json:
        return print_json(outcome)
    score = "" if outcome.score is None else f", score {outcome.score:g}"
    say(f"{outcome.episode_id}: {outcome_word(outcome)}{score}.")


def episodes(
    store: Store,
    scope: AnyScope = None,
    status: Annotated[Status | None, typer.Option(help="Only those with this status.")] = None,
    user: User = None,
    as_json: AsJson = False,
) -> None:
    """List episodes, oldest first, one a line. `--status unrated` finds what waits."""

    async def command() -> None:
        empty = True
        async with reading(store) as memcon:
            async for info in memcon.episodes(scope, status=status, user=user):
                empty = False
                if as_json:
                    print_json(info)
                    continue
                state = outcome_word(info.outcome) if info.outcome else info.status
                task = " ".join(info.task[: 4 * _TASK_CHARACTERS].split())
                task = task[:_TASK_CHARACTERS] + "..." * (len(task) > _TASK_CHARACTERS)
                say(f"{local_time(info.started_at)}  {info.scope}  {info.id}  {state:<9}  {task}")
        sys.stdout.flush()
        if empty:
            errors.print("No episode matches.")

    run(command())
