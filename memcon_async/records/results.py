"""What the public calls return."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from memcon_async.learning import Lift, RatedShare
from memcon_async.records._memories import FailingAdvice
from memcon_async.records.episodes import EpisodeRow, FinishedEpisode, Status
from memcon_async.records.figures import Figures

_STATUS_BY_RATER: dict[str | None, Status] = {
    "application": "finished",
    "judge": "judged",
    None: "unrated",
}


@dataclass(frozen=True, slots=True)
class Outcome:
    """How an episode ended. `steps` leaves out thoughts.

    Attributes:
        success: `None` if it is unrated. The reward is then 0.
        judged: It is the judge's verdict, which an outcome from the application overrides.
    """

    episode_id: str
    success: bool | None
    score: float | None
    steps: int
    reward: float
    holdout: bool
    judged: bool = False

    @classmethod
    def of(cls, episode: FinishedEpisode) -> "Outcome":
        (success, score, judged), steps = episode.rating, episode.result.steps
        return cls(episode.id, success, score, steps, episode.reward, episode.holdout, judged)


@dataclass(frozen=True, slots=True)
class EpisodeInfo:
    """What is known of an episode, open or not. `goal_type` is the one that the user gave.

    Attributes:
        outcome: `None` unless the status is `finished` or `judged`.
        expired: Nobody ended it, and the application has not rated it since.
    """

    id: str
    scope: str
    task: str
    goal_type: str | None
    status: Status
    holdout: bool
    started_at: float
    outcome: Outcome | None
    user: str | None = None
    expired: bool = False

    @classmethod
    def of(cls, row: EpisodeRow) -> "EpisodeInfo":
        spec, status, ended, outcome = row.spec, row.status, row.finished, None
        if ended and status in ("finished", "unrated", "expired"):
            status = _STATUS_BY_RATER[ended.rater]
            outcome = Outcome.of(ended) if ended.rater else None
        begun = spec.id, spec.scope, spec.task, spec.goal_type
        expired = row.status == "expired"
        return cls(*begun, status, row.holdout, spec.started_at, outcome, spec.user, expired)


@dataclass(frozen=True, slots=True)
class Stats:
    """Counts over the store, or over one scope.

    The figures of ended episodes leave out imports, and outlast `erase` and `prune`.

    Attributes:
        episodes_finished: Those with an outcome from the application. `successes` and
            `episodes_held_out` are among them, and the `lift` rests on them alone.
        episodes_unrated: Those that ended or expired and have no outcome yet.
        episodes_judged: Those whose only outcome is the judge's.
        episodes_expired: Those of the last two kinds that expired.
        episodes_served: All that ended and were not held out, rated or not.
        rated: Of the ended and the open ones. Once there is a holdout, of those begun under one.
        judge_compared: The finished ones that the judge had rated. It matched `judge_agreed`.
        runs: The unarchived runs, imports included; `insights` likewise.
        input_tokens: As given to `record_usage`; `output_tokens` likewise.
        lift: The success rate with memory less that of the holdout, once there are both.
        figures: What a task is like with memory and without. `roles` has the same for the
            commonest agents, and `groups` for the commonest values of the feature `by`.
    """

    episodes_finished: int
    successes: int
    episodes_held_out: int
    episodes_open: int
    episodes_abandoned: int
    episodes_expired: int
    runs: int
    insights: int
    archived: int
    recalled_tokens: int
    input_tokens: int
    output_tokens: int
    reflector_calls: int
    lift: Lift | None
    episodes_unrated: int
    episodes_judged: int
    episodes_served: int
    rated: RatedShare
    judge_compared: int
    judge_agreed: int
    figures: Figures
    roles: Mapping[str, Figures]
    groups: Mapping[str, Figures]


@dataclass(frozen=True, slots=True)
class BackendHealth:
    """A backend's state.

    Attributes:
        lag: How far it is behind the journal, in positions.
        error: The type of its last failure. The message could hold a user's text.
        set_aside: The ids of the memories that it refuses, while it takes others.
    """

    name: str
    state: Literal["ok", "catching_up", "failing", "resting"] = "ok"
    lag: int = 0
    failures: int = 0
    error: str | None = None
    set_aside: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Health:
    """The state of this process's actors and backends.

    Attributes:
        cause: The type of the bug that stopped the runtime, if one did.
        mailboxes: The messages that the `controller`, the `journal` and all `episodes` have
            accepted and not yet answered.
        dropped_events: How many events slow readers have missed.
        failing_advice: In the scopes that this process has used. It has no part in `ok`, as a
            restart would not mend it.
    """

    running: bool
    cause: str | None
    store_reachable: bool
    episode_actors: int
    mailboxes: Mapping[str, int]
    dropped_events: int
    backends: tuple[BackendHealth, ...]
    failing_advice: tuple[FailingAdvice, ...] = ()

    @property
    def ok(self) -> bool:
        sound = all(backend.state in ("ok", "catching_up") for backend in self.backends)
        return self.running and self.store_reachable and sound


@dataclass(frozen=True, slots=True)
class KeptRecall:
    """A recall that a conversation carries. Its `text` is empty once any of it has been deleted."""

    id: str
    keys: Sequence[str]
    episode_id: str
    scope: str
    user: str | None
    agent: str | None
    data: Mapping[str, str]
    text: str
    tokens: int


@dataclass(frozen=True, slots=True)
class Deletion:
    """What `delete`, `erase` or `prune` deleted.

    Attributes:
        episodes: How many open episodes went too.
        unreached: Each place where text may remain, and why. Empty if there is none.
    """

    memories: int
    episodes: int
    unreached: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Maintenance:
    """The ids that an operation archived, or the reason why it did not run."""

    archived: tuple[str, ...] = ()
    reason: str | None = None
