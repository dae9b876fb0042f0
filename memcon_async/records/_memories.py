"""What is stored and what is recalled."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from memcon_async.records._readings import Call, Evidence

Kind = Literal["episode", "insight"]
Origin = Literal["agent", "import", "user", "mined", "reflector", "feedback", "correction"]
"""An insight is a note (`user`), the application's `feedback`, a user's `correction` that was
passed on as such, or was `mined` from runs or written by the `reflector`."""
LessonStatus = Literal["proposed", "active", "archived"]
Why = Literal[
    "touched",
    "condition",
    "role",
    "standing",
    "tool",
    "possible",
    "alike",
    "next_step",
    "hint",
    "usual_way",
    "example",
    "warning",
    "nothing_stored",
    "policy",
    "no_lesson",
    "off_topic",
    "unsure",
    "shown",
    "no_room",
]
"""Why a lesson was shown, why another item was, and why a recall was empty."""

PLAN_PREFIX = "plan:"
"""A plan's id is this, followed by the id of a run that the plan was drawn from."""
PINNED = "p"
"""A pinned rule's key is this, followed by the key that it would have as a note."""


class Step(NamedTuple):
    """An action and what came of it. `failed` marks an action known to have been an error."""

    action: str
    observation: str
    agent: str | None = None
    failed: bool = False


class Turn(NamedTuple):
    """Something said after the task. `step` is how many steps came before it."""

    role: str
    text: str
    step: int = 0
    agent: str | None = None


class Cue(NamedTuple):
    """When an insight applies, and what limits who may read it.

    Attributes:
        agent: The role that it is for, if only one.
        tool: The tool that it is about, if any. `verb` is the same, or a shell's program.
        subjects: The tables and files that it is about.
        values: Its words that came from one person's conversation.
        witnesses: For each of its sources, a digest of whose it was, or 0 if nobody was named.
        matter: For a mined one, the key of the evidence that it stands for.
        test: For one whose words are renewed from its evidence, what it tests.
        shared: A mined one in the words that all of its runs bear out.
        plain: The same with no values, if it is about a tool's refusal.
        against: The tools and values that it objects to, and `wanted` those that it asks for.
        by: Who made a mined correction: `"user"`, `"agent"` or `"tool"`. It is `"reflector"` if
            that said that the lesson is for every task.
    """

    agent: str = ""
    tool: str = ""
    verb: str = ""
    subjects: tuple[str, ...] = ()
    values: tuple[str, ...] = ()
    witnesses: tuple[int, ...] = ()
    matter: str = ""
    test: tuple[str, ...] = ()
    shared: str = ""
    against: tuple[str, ...] = ()
    wanted: tuple[str, ...] = ()
    by: str = ""
    plain: str = ""


@dataclass(frozen=True, slots=True)
class Memory:
    """A run or an insight, in the bounded form that is searched and recalled.

    Attributes:
        text: The start of a run's task, or of an insight.
        key: A digest of the content, shared by copies.
        goal_type: The one that the user gave, if any.
        success: `None` for an insight and for an unrated run.
        steps: A run's condensed steps.
        sources: The ids of the runs that support an insight.
        user: Whose it is, if anyone was named.
        private: It may hold a person's values, so only its user is shown them.
        turns: The start of what the user said later, and each agent's final answer.
        calls: A run's steps, in the form from which others are shown how it was done.
        judged: Its `success` is the judge's verdict.
        way: A digest of the changes that a run made, and `way_name` their tools or verbs.
        count: The number of times that an insight had been given when it was imported.
        approved: The operator has approved the insight.
    """

    id: str
    scope: str
    kind: Kind
    text: str
    key: str = ""
    origin: Origin = "agent"
    goal_type: str | None = None
    success: bool | None = None
    steps: tuple[Step, ...] = ()
    sources: tuple[str, ...] = ()
    user: str | None = None
    private: bool = False
    turns: tuple[Turn, ...] = ()
    calls: tuple[Call, ...] = ()
    judged: bool = False
    way: int = 0
    way_name: str = ""
    cue: Cue = Cue()  # noqa: RUF009
    count: int = 1
    approved: bool = False
    evidence: Evidence = Evidence()  # noqa: RUF009

    @property
    def pinned(self) -> bool:
        """Whether it is a rule that is in every recall."""
        return self.key.startswith(PINNED)

    @property
    def team(self) -> bool:
        """Whether several named agents had a part in the run."""
        agents = {call.agent for call in self.calls} | {turn.agent for turn in self.turns}
        return len(agents.union([step.agent for step in self.steps]) - {None}) > 1

    @property
    def searched(self) -> str:
        """The text by which it is found: a run's task and its turns."""
        return "\n".join([self.text, *[turn.text for turn in self.turns]])


class Hit(NamedTuple):
    """A search result; a higher score is a better match.

    `text` is only for a record that the backend did not get from us. It is recalled as an insight.
    """

    id: str
    kind: Kind
    score: float
    text: str | None = None


@dataclass(frozen=True, slots=True)
class Merge:
    """Two memories that say the same: `drop` is archived in favour of `keep`."""

    keep: str
    drop: str


@dataclass(frozen=True, slots=True)
class Lesson:
    """An insight as the operator sees it, with its record.

    Attributes:
        status: A `proposed` one reaches only its own user, or nobody while it awaits review.
        sources: The ids of the latest runs and episodes that it came from.
        user: Whose words it holds, if one named person's.
        given: How often it was said, or borne out by a run.
        shown: How many ended episodes recalled it. In `repeated` of them the mistake came anyway.
        shared_text: What a stranger is shown of it, if anything.
    """

    id: str
    text: str
    status: LessonStatus
    origin: Origin
    sources: tuple[str, ...] = ()
    agent: str | None = None
    tool: str | None = None
    user: str | None = None
    pinned: bool = False
    approved: bool = False
    given: int = 1
    shown: int = 0
    repeated: int = 0
    shared_text: str | None = None


@dataclass(frozen=True, slots=True)
class Experience:
    """A recalled run. Someone else's has no `task`, `turns` or observations, bar its refusals.

    `success` is `None` if it is unrated, and `judged` says that the judge rated it.
    """

    id: str
    task: str
    success: bool | None
    steps: tuple[Step, ...]
    turns: tuple[Turn, ...] = ()
    judged: bool = False


@dataclass(frozen=True, slots=True)
class Insight:
    """A piece of advice. From `remember` and `feedback`, `count` is how often it was given."""

    id: str
    text: str
    count: int | None = None
    pinned: bool = False


@dataclass(frozen=True, slots=True)
class Plan:
    """The steps that a goal type's successes share, with `[placeholders]`, and their record.

    Of the similar runs that it rests on, `wins` went this way. One that is not `rated` is drawn
    from unrated runs.
    """

    id: str
    steps: tuple[str, ...]
    source_task: str
    wins: int = 0
    losses: int = 0
    rated: bool = True


@dataclass(frozen=True, slots=True)
class Recall:
    """What an agent is given. The fields hold what `text` holds and no more.

    Attributes:
        text: Ready for a prompt; empty when there is nothing.
        action: The name of the action that the policy chose.
        degraded: A backend or the store did not answer, so there may be more than this.
        insights: The pinned rules, and then the other insights.
        hint: Advice to finish one object before the next, for a task that repeats a job.
        next_step: One sentence on the call that similar successes made at this point.
        next_tool: The tool that it advises calling now, if it does not advise speaking first.
        confidence: How often advice this sure of that tool has been right, from 0 to 1.
    """

    text: str = ""
    action: str = "noop"
    tokens: int = 0
    degraded: bool = False
    experiences: tuple[Experience, ...] = ()
    insights: tuple[Insight, ...] = ()
    plan: Plan | None = None
    hint: str | None = None
    next_step: str | None = None
    next_tool: str | None = None
    confidence: float | None = None


@dataclass(frozen=True, slots=True)
class FailingAdvice:
    """A tool that used to do well under memory's advice, and now keeps failing.

    Attributes:
        count: In how many episodes in a row. In `refused` of them the tool refused every call,
            and the others failed.
        episode_id: The first of them.
    """

    scope: str
    tool: str
    count: int
    refused: int
    episode_id: str


@dataclass(frozen=True, slots=True)
class Usefulness:
    """How episodes that recalled a memory did: `value` above 0 is better than their like."""

    id: str
    recalls: int
    value: float
