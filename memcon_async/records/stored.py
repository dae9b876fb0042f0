"""The stored form of every record, as JSON. This is store format 3.

Only the fields that are named here are stored, so renaming or reordering things elsewhere cannot
change a store unnoticed. A new field goes at the end of its list, and has a default in its class,
which is what older rows are read with.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal, NamedTuple, TypedDict, cast

from memcon_async.errors import StoreError
from memcon_async.learning import Result, Situation
from memcon_async.records import (
    PINNED,
    Argument,
    Call,
    Case,
    Correction,
    Cue,
    Evidence,
    Memory,
    Place,
    Step,
    Turn,
    episodes,
    tuples,
)
from memcon_async.records.episodes import Decision, FinishedEpisode, LogItem, Rating, Spec, Status
from memcon_async.records.results import KeptRecall

OBJECTS: dict[type, str] = {
    Spec: "id nonce scope task goal_type max_steps features started_at expire_after_s "
    "holdout_share since user policy",
    Situation: "goal_type step stuck held visited memory_size has_plan task_number agent "
    "features under_way",
    Decision: "number at situation state action probabilities scores same_as recalled recalls "
    "tokens failed teaches reason credit why remarks",
    Result: "success steps max_steps score corrections refusals",
    # The row's own columns hold the id and the scope of these two, and an episode's seq and time.
    FinishedEpisode: "policy holdout holdout_share result reward decisions input_tokens "
    "output_tokens agents rater verdict ended replaces mistakes",
    Memory: "kind text key origin goal_type success steps sources user private turns calls "
    "judged way way_name cue count approved evidence",  # `evidence` stays last.
    KeptRecall: "id keys episode_id scope user agent data",  # Its text has a column of its own.
}
"""The records that are stored as objects, and their keys."""

ARRAYS: dict[type, str] = {
    Step: "action observation agent failed",
    Turn: "role text step agent",
    Call: "template arguments command agent refusal asked redone mark choice changes subjects",
    Argument: "name value source outline",
    Cue: "agent tool verb subjects values witnesses matter test shared against wanted by plain",
    Evidence: "places cases corrections corrected refused",
    Place: "after agent position speaks features amounts",
    Case: "tool operation worked facts",
    Correction: "key by agent tool verb words field wrong right subjects taken values summary did "
    "remedy command",
    episodes.Observed: "action observation agent failed held location step_id pending",
    episodes.Said: "role text agent message_id",
    episodes.Asked: "agent query decision",
    episodes.Recalled: "agent query decision ids tokens failed answered reason why remarks",
    episodes.Withheld: "agent",
    episodes.Corrected: "agent",
    episodes.MaintenanceDue: "operation",
    episodes.MaintenanceTaken: "",
    episodes.Usage: "input_tokens output_tokens",
}
"""The records that are stored as arrays, and the order of their values."""

UNRATED = ',"success":null,"steps":'
JUDGED = ',"judged":true,"way":'
"""What the summary of an unrated or a judged run holds, so that SQL can find it."""
APPROVED = ',"approved":true,"evidence":'
"""The same for an insight that the operator has approved."""

LOG_ITEMS: dict[str, type] = {
    "step": episodes.Observed,
    "said": episodes.Said,
    "decision": Decision,
    "turn": episodes.Asked,
    "recall": episodes.Recalled,
    "withheld": episodes.Withheld,
    "corrected": episodes.Corrected,
    "due": episodes.MaintenanceDue,
    "settled": episodes.MaintenanceTaken,
    "usage": episodes.Usage,
}
"""A chunk of an episode's log is an array of pairs: one of these tags, and the item."""
_TAGS = {kind: tag for tag, kind in LOG_ITEMS.items()}

EntryKind = Literal[
    "finish",  # An episode ended. The data is a `FinishedEpisode`; its run has the same id.
    "revise",  # It got another outcome, or ended again after it had expired. The data is the same.
    "rate",  # An imported run got another outcome, or more steps.
    "end",  # An episode was abandoned, or erased with its user's memories. In format 1, expired.
    "add",  # A memory was imported or written.
    "repeat",  # It was written again.
    "archive",  # It left recall.
    "restore",  # It came back.
    "retire_plan",  # The plan that was drawn from it left recall.
    "restore_plan",  # That plan came back.
    "amend",  # An insight was approved, or lost some of its sources.
    "dismiss",  # The operator removed an insight that was drawn from runs: it is not to come back.
    "allow",  # The operator brought it back.
    "reflect",  # The reflector was shown a run.
    "maintain",  # The scope was consolidated or made to forget.
    "rebuild",  # Earlier rows have changed, or a large import's `add`s came, stored as "bulk".
    "prune",  # Some of the scope's memories or episodes were deleted.
    "erase",  # All of them were. The entry's scope is its `tombstone`.
    "erase_user",  # All of one user's were. The entry's scope is the `tombstone` of the two.
    "blank",  # An entry that an `erase` has overtaken.
    "relearn",  # Names in earlier entries have been replaced, so the policy must learn them anew.
]


class EntryData(TypedDict, total=False):
    """The data of a journal entry that has no episode, with the kinds that have each key."""

    status: Status  # end
    archived: int  # add: true if it was imported as archived. maintain: how many were archived
    by: str  # archive, restore: "user", "revise", "retire_runs" or the maintenance operation
    heir: str | None  # archive: the memory that it was merged into
    operation: str  # maintain
    key: str  # dismiss, allow: that of the insight, which outlasts its row
    way: int  # retire_plan, restore_plan: that of the run, which outlasts its row
    despite: bool  # repeat: the episode that it was said of had been shown it
    ids: list[str] | None  # prune, until every backend has deleted them
    scope: str | None  # erase, likewise
    aged: bool  # prune: they were deleted for their age
    since: int  # prune, relearn: no entry up to this position names any of the deleted ids
    last_episode: int  # erase: the number of the last episode that had begun


@lru_cache(maxsize=16_384)
def tombstone(*names: str) -> str:
    """Return what stands for an erased scope or user. Only someone who has the name can tell."""
    digest = hashlib.blake2b("\0".join(names).encode(), digest_size=12, person=b"memcon")
    return f"erased-{digest.hexdigest()}"


@dataclass
class Entry:
    """A journal entry, decoded only as far as its reader needs.

    It holds ids and numbers. `summary` is joined from the subject's row, until that is deleted.

    Attributes:
        earlier: The summaries that the subject had before it was rated again, as JSON: each with
            the position of the entry that replaced it. So the journal reads the same at any time.
    """

    seq: int
    at: float
    kind: EntryKind
    scope: str
    subject: str
    encoded: str
    summary: str | None
    earlier: str | None = None

    @cached_property
    def data(self) -> EntryData:
        return cast(EntryData, loads(self.encoded))

    def erases(self, scope: str) -> bool:
        return self.kind == "erase" and self.scope == tombstone(scope)

    @cached_property
    def finished(self) -> FinishedEpisode:
        return finished_from(self.subject, self.seq, self.at, self.scope, self.encoded)

    @cached_property
    def memory(self) -> Memory | None:
        """The subject as this entry left it."""
        if self.summary is None:
            return None
        then = next((summary for seq, summary in self._earlier if seq > self.seq), self.summary)
        return memory_from(self.subject, self.scope, then)

    @property
    def way(self) -> int:
        """That of the plan which it retires or restores."""
        return self.memory.way if self.memory else self.data.get("way", 0)

    @property
    def is_pinned(self) -> bool:
        """Whether the subject is a pinned rule. In a string, these quotes would be escaped."""
        return f',"key":"{PINNED}' in (self.summary or "")

    @property
    def replaced(self) -> Memory | None:
        """The subject as it was before, if this entry changed it."""
        before = next((summary for seq, summary in self._earlier if seq == self.seq), None)
        return memory_from(self.subject, self.scope, before) if before else None

    @cached_property
    def _earlier(self) -> list[tuple[int, str]]:
        return loads(self.earlier) if self.earlier else []


@dataclass(frozen=True, slots=True)
class Row:
    """A memory, encoded for the store."""

    id: str
    scope: str
    kind: str
    digest: str
    summary: str
    body: str
    owner: str | None


@dataclass(frozen=True)
class StoredRun:
    """A run as the store has it, not yet decoded."""

    id: str
    scope: str
    summary: str
    body: str

    @cached_property
    def fields(self) -> dict[str, Any]:
        return cast(dict[str, Any], loads(self.body))

    @property
    def rating(self) -> Rating:
        return rating_in(self.body)

    @property
    def content(self) -> tuple[str, tuple[Step, ...], list[Turn]]:
        """Its task, steps and turns."""
        body = self.fields
        return (
            body["task"],
            steps_from(body["steps"]),
            [Turn(**t) for t in body.get("dialogue", ())],
        )


def rating_in(body: str) -> Rating:
    run = loads(body)
    return Rating(run["success"], run["score"], run.get("judged", False))


@dataclass(frozen=True, slots=True)
class Whole:
    """A memory with nothing condensed."""

    seq: int
    id: str
    kind: str
    created_at: float
    archived: bool
    copies: int
    body: dict[str, Any]


class Removed(NamedTuple):
    """What the operator has removed that has no row: the ways of plans, and the keys of lessons."""

    plans: Sequence[int]
    lessons: Sequence[str]


def _object(record: object) -> dict[str, Any]:
    return {name: getattr(record, name) for name in OBJECTS[type(record)].split()}


def _array(record: object) -> list[Any]:
    return [getattr(record, name) for name in ARRAYS[type(record)].split()]


def _from_array(kind: type, values: Sequence[Any]) -> Any:
    return kind(**dict(zip(ARRAYS[kind].split(), values, strict=False)))


dumps = json.JSONEncoder(
    ensure_ascii=False, separators=(",", ":"), check_circular=False, default=_object
).encode
"""Encode JSON data, in which there may be any of the `OBJECTS`."""


def loads(encoded: str, **options: Any) -> Any:
    try:
        return json.loads(encoded, **options)
    except ValueError:
        raise StoreError("a row of the store is damaged: restore it from a backup") from None


def log_json(items: Iterable[LogItem]) -> str:
    return dumps([(_TAGS[type(i)], i if isinstance(i, Decision) else _array(i)) for i in items])


def log_from(body: str) -> list[LogItem]:
    return [
        _decision_from(data) if tag == "decision" else _from_array(LOG_ITEMS[tag], data)
        for tag, data in loads(body)
    ]


def decisions_from(body: str) -> list[Decision]:
    return [item for item in log_from(body) if isinstance(item, Decision)]


def _decision_from(data: dict[str, Any]) -> Decision:
    built: dict[str, Any] = {name: tuple(it) for name, it in data.items() if isinstance(it, list)}
    built["situation"] = Situation(**data["situation"])
    return Decision(**data | built)


def finished_from(id: str, seq: int, at: float, scope: str, encoded: str) -> FinishedEpisode:
    data = loads(encoded)
    data["result"] = Result(**data["result"])
    data["decisions"] = tuple(map(_decision_from, data["decisions"]))
    askers = (decision.agent for decision in data["decisions"] if decision.agent)
    data["agents"] = tuple(data.get("agents") or dict.fromkeys(askers))
    data["mistakes"] = tuple(map(tuple, data.get("mistakes", ())))
    data["ended"] = data.get("ended") or seq
    data["replaces"] = data.get("replaces") and Result(**data["replaces"])
    return FinishedEpisode(id=id, seq=seq, at=at, scope=scope, **data)


def run_row(
    run: Memory, task: str, steps: Sequence[Step], score: float | None, turns: Sequence[Turn] = ()
) -> Row:
    body = {"task": task, "goal_type": run.goal_type, "steps": list(map(_array, steps))}
    outcome = {"success": run.success, "score": score} | ({"judged": True} if run.judged else {})
    dialogue = [
        {"role": role, "text": text, "step": step} | ({"agent": agent} if agent else {})
        for role, text, step, agent in turns
    ]
    return _row(run, body | outcome | ({"dialogue": dialogue} if dialogue else {}))


def insight_row(memory: Memory, text: str) -> Row:
    """A lesson that was drawn from runs is `vetted` if everyone may see it."""
    body = {"text": text, "origin": memory.origin, "sources": memory.sources}
    vetted = memory.origin not in ("user", "import") and memory.sources and not memory.private
    cue = {name: value for name, value in memory.cue._asdict().items() if value}
    marks = {"vetted": bool(vetted), "pinned": memory.pinned, "approved": memory.approved}
    return _row(memory, body | {name: it for name, it in (marks | {"cue": cue}).items() if it})


def _row(memory: Memory, body: Mapping[str, Any]) -> Row:
    # Steps, turns and calls are tuples, which JSON writes as arrays. A test holds their order.
    summary, whole = dumps(memory), dumps({**body, "user": memory.user} if memory.user else body)
    return Row(memory.id, memory.scope, memory.kind, memory.key, summary, whole, memory.user)


def without_evidence(summary: str) -> str:
    """Cut off the last field, which a recall does not need. In a string, its quotes are escaped."""
    start, evidence, _ = summary.partition(',"evidence":')
    return start + "}" * bool(evidence)


def steps_from(arrays: Iterable[Sequence[Any]]) -> tuple[Step, ...]:
    # By position, as recalls and loading a scope decode many. A test holds `Step` to this order.
    return tuple(Step(*values) for values in arrays)


def memory_from(id: str, scope: str, summary: str) -> Memory:
    data = loads(summary)
    data["steps"], data["sources"] = steps_from(data["steps"]), tuple(data["sources"])
    data["turns"] = tuple(map(Turn._make, data["turns"]))
    data["calls"] = tuple(
        [
            Call._make([it[0], tuple(map(Argument._make, it[1])), *it[2:-1], tuple(it[-1])])
            for it in data["calls"]
        ]
    )
    data["cue"] = Cue(*tuples(data["cue"]))
    if "evidence" in data:
        places, cases, corrections, *counts = tuples(data["evidence"])
        drawn = map(Place._make, places), map(Case._make, cases), map(Correction._make, corrections)
        data["evidence"] = Evidence(*map(tuple, drawn), *counts)  # type: ignore[arg-type]
    return Memory(id=id, scope=scope, **data)
