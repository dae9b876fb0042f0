"""The arguments and options that several commands take."""

from datetime import datetime
from typing import Annotated

import typer

from memcon_async import UsageError
from memcon_async.records import checks as check

Store = Annotated[str, typer.Argument(help="The store's path or postgresql:// URL.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]
Scope = Annotated[str, typer.Option(help="Whose memory.")]
AnyScope = Annotated[str | None, typer.Option("--scope", help="Only this one.", show_default="all")]
User = Annotated[str | None, typer.Option(help="One person within the scope.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
Colleagues = Annotated[
    bool, typer.Option("--colleagues", help="Named people see each other's runs and corrections.")
]
Review = Annotated[
    bool, typer.Option("--review", help="Lessons other than notes wait until they are approved.")
]
Since = Annotated[datetime | None, typer.Option(help="Only episodes that ended from then on.")]
By = Annotated[str | None, typer.Option(help="Split the figures by this feature of the episodes.")]
AllScopes = Annotated[bool, typer.Option("--all-scopes", help="The default.", hidden=True)]
TokenBudget = Annotated[
    int, typer.Option(min=1, help="Your application's, which the pinned rules must fit.")
]


def chosen_scope(scope: str | None, *, all_scopes: bool = False) -> str | None:
    """Return the scope that the two options name, or `None` for all."""
    if all_scopes and scope is not None:
        raise UsageError("give --scope or --all-scopes, not both")
    return None if scope is None else check.key("scope", scope)


def listed(values: list[str] | None) -> list[str]:
    """Return the distinct values of an option that may be repeated or hold commas."""
    parts = (part.strip() for value in values or () for part in value.split(","))
    return list(dict.fromkeys(filter(None, parts)))
