"""`memcon copy`: a whole store, from one place to another."""

from typing import Annotated

import typer

from memcon_async import copy_store
from memcon_async.cli._arguments import AsJson
from memcon_async.cli._output import console, print_json, run
from memcon_async.cli._words import counted


def copy(
    source: Annotated[str, typer.Argument(help="The store's path or postgresql:// URL.")],
    destination: Annotated[str, typer.Argument(help="A new path, or the URL of an empty store.")],
    as_json: AsJson = False,
) -> None:
    """Copy a whole store, with its policy and its open episodes. It may be in use meanwhile.

    The copy is of one moment, and is made wholly or not at all.
    """
    rows = run(copy_store(source, destination))
    counts = {
        "entries": rows["journal"],
        "episodes": rows["episodes"],
        "memories": rows["memories"],
    }
    if as_json:
        print_json(counts)
    else:
        console.print(
            f"Copied {counted(rows['episodes'], 'episode')} and "
            f"{counted(rows['memories'], 'memory', 'memories')}, with the policy."
        )
