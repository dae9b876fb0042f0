"""An episode as data: what it is begun with, the items of its log, and how it ended.

A field that is added here is stored once `stored.py` names it.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from memcon_async.errors import EpisodeClosedError
from memcon_async.learning import Draw, Result, Situation

Status = Literal["open", "finished", "unrated", "judged", "abandoned", "expired", "erased"]
"""In the store, `unrated` and `expired` say how it ended, and either may since have been judged."""

UNENDED: tuple[Status, ...] = ("open", "expired")
"""The clock that expired an episode may be wrong. So it keeps its log, and a step reopens it."""


class Rating(NamedTuple):
    """How an episode went, if anyone has said."""

    success: bool | None = None
    score: float | None = None
    judged: bool = False


@dataclass(frozen=True, slots=True)
class Spec:
    """What an episode is begun with.

    Attributes:
        nonce: Tells it from an erased episode that had the same id.
        since: The journal's position when it began.
        policy: The name of the one that it began under. Any process may end it.
    """

    id: str
    nonce: str
    scope: str
    task: str
    goal_type: str | None
    max_steps: int
    features: dict[str, str | float]
    started_at: float
    expire_after_s: float
    holdout_share: float
    since: int
    user: str | None = None
    policy: str | None = None


@dataclass(frozen=True, slots=True)
class Decision:
    """One choice of the policy's, and what came of it.

    Attributes:
        number: Its place among the episode's decisions, from 0.
        state: The situation as the policy saw it.
        scores: What the policy made of each action.
        same_as: For each action that could add nothing here, the action it amounted to.
        recalled: The ids of all that its recalls showed.
        recalls: How many recalls it served, and `tokens` their size together.
        failed: The backends that gave no answer to one of those recalls.
        teaches: False if every backend failed or nothing reached the agent.
        reason: Why the action was not carried out, if it was not.
        credit: The value that it was taught, once the episode has finished.
        why: For each id that it `recalled`, a code for why that was shown.
        remarks: Codes for the advice that has no id, and for why any of its recalls was empty.
    """

    number: int
    at: float
    situation: Situation
    state: tuple[Hashable, ...]
    action: str
    probabilities: Mapping[str, float]
    scores: Mapping[str, float]
    same_as: Mapping[str, str]
    recalled: tuple[str, ...] = ()
    recalls: int = 0
    tokens: int = 0
    failed: tuple[str, ...] = ()
    teaches: bool = False
    reason: str | None = None
    credit: float | None = None
    why: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()

    @property
    def agent(self) -> str | None:
        return self.situation.agent

    @property
    def probability(self) -> float:
        """The chance that the chosen action had."""
        return self.probabilities[self.action]

    @property
    def draw(self) -> Draw:
        return Draw(
            self.situation,
            self.action,
            self.probabilities,
            self.same_as,
            self.recalls,
            self.tokens,
            self.teaches,
        )


@dataclass(frozen=True, slots=True)
class FinishedEpisode:
    """An ended episode as the journal keeps it: ids and numbers, and no text.

    Attributes:
        seq: The position of its latest outcome, and `at` the time of that.
        agents: Those that asked for a recall, even if it was held out.
        rater: Who gave the `result`. Without one, the result tells only the steps.
        verdict: Whether the judge took it for a success, even if that was overridden.
        ended: The position at which it first ended.
        replaces: The result that it had before this one.
        mistakes: The corrections and the refusals of each of the `agents`, if they are known.
    """

    id: str
    seq: int
    at: float
    scope: str
    policy: str
    holdout: bool
    holdout_share: float
    result: Result
    reward: float
    decisions: tuple[Decision, ...]
    input_tokens: int
    output_tokens: int
    agents: tuple[str, ...] = ()
    rater: Literal["application", "judge"] | None = "application"
    verdict: bool | None = None
    ended: int = 0
    replaces: Result | None = None
    mistakes: tuple[tuple[int, ...], ...] = ()

    @property
    def rating(self) -> Rating:
        if self.rater is None:
            return Rating()
        return Rating(self.result.success, self.result.score, self.rater == "judge")

    @property
    def draws(self) -> list[Draw]:
        return [
            replace(it.draw, situation=replace(it.situation, scope=self.scope))
            for it in self.decisions
        ]

    @property
    def recalled_tokens(self) -> int:
        return sum(decision.tokens for decision in self.decisions)


class Observed(NamedTuple):
    """A step was taken. `step_id` is a digest of the caller's. A `pending` one may be amended."""

    action: str
    observation: str
    agent: str | None
    failed: bool
    held: int | None
    location: str | None
    step_id: str | None
    pending: bool = False


class Said(NamedTuple):
    """A turn of the conversation. `message_id` is a digest of the caller's."""

    role: str
    text: str
    agent: str | None
    message_id: str | None


class Asked(NamedTuple):
    """A decision answers this agent's query, known by its digest, until the next step."""

    agent: str | None
    query: str
    decision: int


class Recalled(NamedTuple):
    """A decision was carried out. `answered` is false if every backend `failed`."""

    agent: str | None
    query: str
    decision: int
    ids: Sequence[str]
    tokens: int
    failed: Sequence[str]
    answered: bool
    reason: str | None
    why: Sequence[str] = ()
    remarks: Sequence[str] = ()


class Withheld(NamedTuple):
    """This agent asked for a recall, and the policy had no say."""

    agent: str


class Corrected(NamedTuple):
    """Feedback was given on an agent's work. Its words are in a lesson."""

    agent: str | None


class MaintenanceDue(NamedTuple):
    operation: str


class MaintenanceTaken(NamedTuple):
    """All the maintenance that was due has been handed over to be done."""


class Usage(NamedTuple):
    input_tokens: int
    output_tokens: int


LogItem = (
    Observed
    | Said
    | Decision
    | Asked
    | Recalled
    | Withheld
    | Corrected
    | MaintenanceDue
    | MaintenanceTaken
    | Usage
)


class Chunk(NamedTuple):
    """Some log items, encoded. The token makes it safe to write them again after a lost reply."""

    token: str
    body: str


@dataclass(frozen=True, slots=True)
class EpisodeRow:
    """An episode on its way to or from the store, with some of its log.

    Attributes:
        number: Its place among the store's episodes, from which its random draws follow.
        position: That of the last chunk that was read.
        in_store: False for one that began while the store was away, until it is first written.
    """

    spec: Spec
    number: int
    status: Status
    holdout: bool
    chunks: Sequence[Chunk] = ()
    position: int = 0
    finished: FinishedEpisode | None = None
    in_store: bool = True


def closed(id: str, status: Status) -> EpisodeClosedError:
    how = "has already finished" if status in ("finished", "unrated") else f"was {status}"
    return EpisodeClosedError(f"episode {id!r} {how}: begin a new one")
