"""Events: one for every operation, to the log and to each reader of `MemCon.events`."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import Context
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import structlog

from memcon_async.records.episodes import Decision
from memcon_async.runtime.actors import caller_context

_NAME = "memcon_async"
_structured = structlog.get_logger(_NAME)
_plain = logging.getLogger(_NAME)
_plain.addHandler(logging.NullHandler())


@dataclass(frozen=True, slots=True)
class Event:
    """Something that happened in this process.

    Attributes:
        fields: Names, ids and numbers, as JSON data. Never a task's or a memory's text.
        at: When the operation ended, in seconds since the epoch.
        text: The text involved, only for a reader that asked for it.
        context: The context variables of the caller, such as its current trace.

    What follows is version 1 of the schema. Events and fields may be added within a version, so
    ignore those that you do not know. Each event is listed with the level at which it is logged,
    and a field marked `?` may be absent. The text `recall` is a `Recall`; the others are strings.

    The events:
        episode.started (info): An episode began.
            Fields: episode_id scope goal_type holdout duration_ms
            Text: task
        decision.made (info): The policy chose an action.
            Fields: episode_id scope agent decision state action probability policy goal_type scores
                duration_ms
        retrieval.completed (info): A recall returned. In a held-out episode it has no optional
            field and no text.
            Fields: episode_id scope agent action holdout tokens duration_ms decision? state?
                probability? reused? recalled? degraded? failed?
            Text: query recall
        retrieval.skipped (warning): The store did not answer in time, so the recall was empty.
            Fields: episode_id scope agent
        policy.updated (info): An episode got its first outcome.
            Fields: episode_id scope policy success score judged reward steps holdout decisions
                tokens input_tokens output_tokens duration_ms
        outcome.revised (info): An outcome was replaced, or an imported run was rated.
            Fields: episode_id scope success score judged was duration_ms
        outcome.kept (warning): An import contradicts an outcome that was given since, which stays.
            Fields: episode_id scope
        episode.unrated (info): `finish(success=None)` ended an episode.
            Fields: episode_id scope duration_ms
        episode.abandoned (info): `abandon` ended an episode.
            Fields: episode_id scope
        episode.expired (warning): An episode was left open for too long, and is now unrated.
            Fields: episode_id scope
        memory.stored (info): A run, an insight or a whole import was stored.
            Fields: scope count duration_ms episode_id? kind? origin? memory_id?
            Text: insight
        memory.approved (info): `approve` let a lesson reach everyone.
            Fields: scope memory_id duration_ms
        memory.retired (info): `retire` archived a memory.
            Fields: scope memory_id duration_ms
        memory.restored (info): `restore` brought one back.
            Fields: scope memory_id duration_ms
        runs.retired (info): `retire_runs` ended.
            Fields: scope count insights duration_ms
        runs.restored (info): `restore_runs` ended.
            Fields: scope count insights duration_ms
        maintenance.completed (info): A scope was consolidated or made to forget.
            Fields: episode_id scope action archived reason duration_ms
        maintenance.failed (warning): Maintenance could not write.
            Fields: scope error episode_id?
        scope.erased (info): `erase` ended.
            Fields: scope count unreached duration_ms
        scope.pruned (info): `prune` or `delete` ended.
            Fields: scope count unreached duration_ms
        reflection.completed (info): The reflector answered.
            Fields: episode_id scope insights duration_ms
        reflection.failed (warning): It raised or timed out.
            Fields: episode_id scope error
        reflection.skipped (warning): It was too far behind to be given this run.
            Fields: episode_id scope
        judgement.completed (info): The judge answered.
            Fields: episode_id scope verdict duration_ms
        judgement.failed (warning): It raised or timed out.
            Fields: episode_id scope error
        judgement.abandoned (warning): It has failed ten times on this run, which stays unrated.
            Fields: episode_id scope
        advice.failing (warning): A tool that used to do well under advice has failed in `count`
            episodes in a row, from `episode_id` on. `health` lists it for as long as that lasts.
            Fields: scope tool count refused episode_id
        rules.omitted (warning): Some pinned rules did not fit this process's `token_budget`.
            Fields: scope count
        backend.synced (info): A backend took in a page of the journal.
            Fields: backend entries position lag duration_ms
        backend.failed (warning): A backend raised or missed its deadline.
            Fields: backend operation error scope
        backend.refused (warning): A backend refuses a memory and takes others, so it is set aside.
            Fields: backend scope memory_id
        store.unavailable (warning): The store went out of reach, or is locked, full or deleted.
            Fields: error
        store.recovered (info): It is back.
        store.write_failed (warning): Steps could not be written behind. They are kept and tried
            again.
            Fields: error
        token_count.failed (warning): Your `count_tokens` raised, so bytes were counted.
            Fields: error
        runtime.failed (warning): A bug closed the runtime.
            Fields: error
        events.dropped (not logged): This reader missed events.
            Fields: count

    The fields:
        action (string): What the policy chose; in `maintenance.completed`, what ran.
        agent (string or null): Who recalled, when agents share an episode.
        archived (list): The ids that were archived.
        backend (string): The backend's name.
        count (integer): How many memories were stored, retired, restored, deleted or left out,
            events missed, or episodes failed.
        decision (integer): The decision's number in its episode, from 0.
        decisions (integer): How many decisions the outcome taught.
        degraded (boolean): A backend or the store gave no answer.
        duration_ms (number): How long the operation took.
        entries (integer): How many journal entries the page had.
        episode_id (string or null): Null for maintenance that no episode asked for.
        error (string): The exception's type. Its message could hold text.
        failed (list): The backends that gave no answer.
        goal_type (string or null): In `episode.started`, the one that you gave; in `decision.made`,
            the one that the policy saw.
        holdout (boolean): The episode runs without memory.
        input_tokens (integer): The episode's, from `record_usage`.
        insights (integer): How many insights the reflector wrote, or went or came with the runs.
        judged (boolean): The outcome is the judge's verdict.
        kind (string): `episode` or `insight`.
        lag (integer): How many journal positions the backend is still behind.
        memory_id (string): A run's, an insight's or a plan's id.
        operation (string): What the backend was asked to do, such as `search` or `write`.
        origin (string): `import`, `user`, `mined` or `reflector`.
        output_tokens (integer): The episode's, from `record_usage`.
        policy (string): The policy's name.
        position (integer): The journal position that the backend has reached.
        probability (number): The chance that the chosen action had.
        reason (string or null): Why the maintenance did not run.
        recalled (list): The ids shown: the plan, then runs, then insights.
        refused (integer): In how many of the failing episodes the tool refused every call.
        reused (boolean): An earlier decision still stood, so none was made.
        reward (number): The episode's reward.
        scope (string or null): Null for a backend's failure that concerns no one scope.
        score (number or null): The partial credit given to `finish`.
        scores (object): The policy's score for each action; null where it is infinite.
        state (list): The situation as the policy saw it.
        steps (integer): The episode's steps, without thoughts.
        success (boolean): The outcome.
        tokens (integer): The recall's size; in `policy.updated`, that of all the episode's recalls.
        tool (string): The tool's name.
        unreached (integer): In how many places deleted text may remain.
        verdict (boolean or null): Whether the judge took it for a success; null if it did not say.
        was (boolean or null): The outcome before this one.
    """

    version: ClassVar[int] = 1
    """Of the schema. It rises when a name or a field is removed or changes its meaning."""

    name: str
    fields: Mapping[str, Any]
    at: float = field(default_factory=time.time)
    text: Mapping[str, Any] = field(default_factory=dict)
    context: Context = field(default_factory=Context, repr=False, compare=False)


class Reader:
    """One reader's buffer. When it is full the oldest event goes, and the reader is told."""

    def __init__(self, size: int, *, text: bool) -> None:
        self.text = text
        self._buffer: deque[Event] = deque(maxlen=size)
        self._missed = 0
        self._ended = False
        self._arrived = asyncio.Event()

    def put(self, event: Event) -> bool:
        """Return whether an event was dropped to make room."""
        full = len(self._buffer) == self._buffer.maxlen
        self._missed += full
        self._buffer.append(event)
        self._arrived.set()
        return full

    def end(self) -> None:
        self._ended = True
        self._arrived.set()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        if len(self._buffer) % 32 == 31:  # A backlog must not keep the loop from the agents.
            await asyncio.sleep(0)
        while not self._buffer:
            if self._ended:
                raise StopAsyncIteration
            self._arrived.clear()
            await self._arrived.wait()
        if self._missed:
            missed, self._missed = self._missed, 0
            return Event("events.dropped", {"count": missed})
        return self._buffer.popleft()


class Events:
    def __init__(self) -> None:
        self.dropped = 0
        self._readers: list[Reader] = []

    @contextmanager
    def reader(self, size: int, *, text: bool) -> Iterator[Reader]:
        reader = Reader(size, text=text)
        self._readers.append(reader)
        try:
            yield reader
        finally:
            self._readers.remove(reader)
            reader.end()

    def end(self) -> None:
        for reader in self._readers:
            reader.end()

    def info(self, name: str, *, text: Mapping[str, Any] | None = None, **fields: Any) -> None:
        self._emit(logging.INFO, name, fields, text)

    def warn(self, name: str, **fields: Any) -> None:
        self._emit(logging.WARNING, name, fields, None)

    def _emit(
        self, level: int, name: str, fields: dict[str, Any], text: Mapping[str, Any] | None
    ) -> None:
        # Unconfigured, structlog would print to standard output.
        structured = structlog.is_configured()
        logged = structured or _plain.isEnabledFor(level)
        if not (logged or self._readers):
            return
        context = caller_context()
        now = time.time()
        for reader in self._readers:
            shown = text if text and reader.text else {}
            self.dropped += reader.put(Event(name, fields, now, shown, context))
        if not logged:
            return
        with suppress(Exception):  # A broken log handler is no reason to stop an actor.
            if structured:
                log = _structured.warning if level == logging.WARNING else _structured.info
                context.run(log, name, **{key: _tame(value) for key, value in fields.items()})
            else:
                context.run(_plain.log, level, "%s %r", name, fields, extra={"memcon": fields})


def _tame(value: Any) -> Any:
    """Escape a name that a console renderer would pass to the terminal as it is."""
    return repr(value)[1:-1] if isinstance(value, str) and not value.isprintable() else value


def decision_fields(decision: Decision) -> dict[str, Any]:
    """Return what every event about a decision says of it."""
    place = {"agent": decision.agent, "decision": decision.number, "state": list(decision.state)}
    return place | {"action": decision.action, "probability": decision.probability}


def since(start: float) -> float:
    """Return the milliseconds since a reading of `time.perf_counter`."""
    return round((time.perf_counter() - start) * 1000, 3)
