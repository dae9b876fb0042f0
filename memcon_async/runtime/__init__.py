"""Mailboxes, actors, events and `MemCon`.

Requests flow one way, so no two actors wait on each other: from a caller to its episode, from there
to the journal writer, and from either to the controller.
"""

from memcon_async.runtime._episode import Episode, current_episode
from memcon_async.runtime._events import Event
from memcon_async.runtime._memcon import MemCon
from memcon_async.runtime._results import (
    Deletion,
    EpisodeInfo,
    Health,
    Maintenance,
    Outcome,
    Stats,
)

__all__ = [
    "Deletion",
    "Episode",
    "EpisodeInfo",
    "Event",
    "Health",
    "Maintenance",
    "MemCon",
    "Outcome",
    "Stats",
    "current_episode",
]
