"""The options and the wording that the store's commands have in common."""

from datetime import datetime
from typing import Annotated

import typer

from memcon_async import Decision, UsageError
from memcon_async.cli._output import console, plain
from memcon_async.runtime import _checks as check

Scope = Annotated[str, typer.Option(help="Whose memory.")]
ScopeOrDefault = Annotated[
    str | None, typer.Option("--scope", help="Whose memory.", show_default="default")
]
AllScopes = Annotated[bool, typer.Option("--all-scopes", help="Take in every scope.")]


def chosen_scope(scope: str | None, *, all_scopes: bool) -> str | None:
    """Return the scope that the two options name, or `None` for all."""
    if all_scopes and scope is not None:
        raise UsageError("give --scope or --all-scopes, not both")
    return None if all_scopes else check.key("scope", "default" if scope is None else scope)


def say(line: str = "", style: str | None = None) -> None:
    """Print one line, which may hold stored text."""
    console.print(plain(line), style=style, soft_wrap=True)


def counted(number: int, one: str, many: str | None = None) -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def local_time(at: float) -> str:
    return f"{datetime.fromtimestamp(at):%Y-%m-%d %H:%M:%S}"


def decision_record(decision: Decision) -> dict[str, object]:
    """Return what is known of a decision from the moment that it is made."""
    return {
        "number": decision.number,
        "at": decision.at,
        "agent": decision.agent,
        "action": decision.action,
        "probability": decision.probability,
        "state": decision.state,
        "situation": decision.situation,
        "probabilities": decision.probabilities,
        "scores": decision.scores,
        "same_as": decision.same_as,
    }


def situation_words(decision: Decision) -> str:
    situation = decision.situation
    facts = [f"goal {situation.goal_type}", f"step {situation.step}"]
    facts += [f"agent {situation.agent}"] * (situation.agent is not None)
    facts += ["stuck"] * situation.stuck
    return ", ".join(facts)
