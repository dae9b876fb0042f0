"""The sources of memory. A new kind is one file with a `Source`, and one line in `SOURCES`."""

from ._examples import Examples
from ._hint import Hint
from ._procedure import Procedure
from ._source import Ask, Proposal, Source, Wanted
from .lessons import Draft, Lessons

SOURCES: tuple[type[Source], ...] = (
    Lessons,
    Procedure,
    Hint,
    Examples,
)
"""They write in this order, so a later one can keep from arguing with an earlier one."""

__all__ = ["SOURCES", "Ask", "Draft", "Lessons", "Procedure", "Proposal", "Source", "Wanted"]
