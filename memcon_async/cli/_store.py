"""The commands that read and change a store."""

from collections.abc import Callable

from memcon_async.cli._edit import erase, prune, restore, retire
from memcon_async.cli._import_export import export, import_
from memcon_async.cli._inspect import explain, search, stats
from memcon_async.cli._tail import tail

COMMANDS: list[Callable[..., None]] = [
    *(stats, explain, search, tail),
    *(import_, export),
    *(retire, restore, erase, prune),
]
