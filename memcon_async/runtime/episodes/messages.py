"""All that can be asked of an episode's actor.

Text arrives checked but not masked. Masking can be slow, and a call takes its place before that.
A `nonce` is that of the caller's `Episode`, which must not reach a later one with the same id.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from memcon_async.records import Insight, Recall, Turn, episodes
from memcon_async.records.results import EpisodeInfo, Outcome
from memcon_async.records.stored import Entry
from memcon_async.runtime.actors import Message
from memcon_async.runtime.scopes.retrieval import RecallJob


@dataclass(frozen=True)
class Begin(Message[episodes.Spec]):
    """Begin the episode. If the caller `named` its id and that exists, resume it."""

    spec: episodes.Spec
    named: bool


class Attach(Message[episodes.Spec]):
    """Resume the episode, with what other processes have added to it."""


class Describe(Message[tuple[EpisodeInfo, list[episodes.Decision]]]): ...


@dataclass(frozen=True)
class GetTurns(Message[list[Turn]]):
    nonce: str


@dataclass(frozen=True)
class StartRecall(Message[Recall | RecallJob]):
    """Decide, and return the recall, or the job of making it if that means waiting for backends."""

    nonce: str
    user: str | None
    query: str
    agent: str | None
    features: Mapping[str, str | float]
    shown: str
    budget: int | None
    tools: frozenset[str] | None
    started: float


@dataclass(frozen=True)
class Record(Message[None]):
    """Add to the episode's log."""

    nonce: str
    item: episodes.Observed | episodes.Recalled | episodes.Usage


@dataclass(frozen=True)
class Say(Message[bool]):
    """Add a turn to the log, unless the user's latest is none of those that it may come `after`."""

    nonce: str
    turn: episodes.Said
    after: frozenset[str] | None


@dataclass(frozen=True)
class Finish(Message[Outcome]):
    """End or rate the episode, or rate the imported run that has its id."""

    nonce: str | None
    rating: episodes.Rating
    revising: bool = False


@dataclass(frozen=True)
class Feedback(Message[Insight]):
    """Make a lesson of words about the episode, or about the imported run that has its id."""

    nonce: str | None
    text: str
    agent: str | None
    from_user: bool


class Expire(Message[None]):
    """Store the episode's run unrated, unless it has been written to since it fell due."""


@dataclass(frozen=True)
class Abandon(Message[None]):
    nonce: str


class Leave(Message[list[str]]):
    """A block was left. Return the maintenance that is due, which is then the sender's job."""


class GetUnwritten(Message[episodes.EpisodeRow | None]):
    """Return the part of the log that is not known to be stored. It is kept until `Written`."""


@dataclass(frozen=True)
class Written(Message[None]):
    row: episodes.EpisodeRow
    status: episodes.Status


class Ended(Message[None]):
    """The journal says that an episode with this id has ended, perhaps in another process."""


@dataclass(frozen=True)
class Erased(Message[None]):
    entry: Entry
