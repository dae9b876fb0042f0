"""The optional reflector: an LLM edits the lessons after runs that have something to teach.

As in ExpeL (Zhao et al., 2023), a run is shown beside a similar one that ended the other way. The
model sees what the run's user may see, and what it writes is held to the rule of trust as that
user's own words would be. A run that names nobody, and in which nobody spoke, is shown as it is to
a stranger, so its lessons are for everyone.
"""

import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import anyio

from memcon_async.backends import Link, Query
from memcon_async.errors import BackendError, NotFoundError, StoreError
from memcon_async.memory import (
    Gate,
    Item,
    LessonItem,
    Request,
    RunItem,
    Wanted,
    estimate_tokens,
    person,
    render,
    transcript,
)
from memcon_async.records import Cue, Memory
from memcon_async.records.stored import memory_from
from memcon_async.runtime.actors import Supervisor
from memcon_async.runtime.events import Events, since
from memcon_async.runtime.journal.store import Store
from memcon_async.runtime.journal.writer import PAGE
from memcon_async.runtime.scopes.edits import Edit, edits, prompt
from memcon_async.runtime.scopes.insights import Insights, Work
from memcon_async.runtime.scopes.states import Scopes, ScopeState
from memcon_async.runtime.scopes.summaries import Summaries
from memcon_async.runtime.settings import Settings
from memcon_async.storage import memories, steering

_WAITING = 256
_WORKERS = 4
_TIMEOUT_S = 120.0
_RUN_CHARACTERS = 12_000
_OTHER_TOKENS = 1000
_SIMILAR_RUNS, _NEAREST_LESSONS = 12, 5
_REPLY_CHARACTERS = 100_000
_ENDED = {True: "The run succeeded.", False: "The run FAILED.", None: "The run is unrated."}


@dataclass(eq=False, repr=False)
class Reflector:
    _complete: Callable[[str], Awaitable[str]]
    _settings: Settings
    _supervisor: Supervisor
    _store: Store
    _scopes: Scopes
    _summaries: Summaries
    _insights: Insights
    _events: Events

    def __post_init__(self) -> None:
        self._waiting: deque[tuple[str, str]] = deque()
        self._workers: set[anyio.Event] = set()

    def consider(self, scope: str, id: str) -> None:
        """Queue a run, or pass over it if the model is too far behind."""
        if len(self._waiting) == _WAITING:
            return self._events.warn("reflection.skipped", episode_id=id, scope=scope)
        self._waiting.append((scope, id))
        if len(self._workers) < _WORKERS:
            done = anyio.Event()
            self._supervisor.spawn(partial(self._work, done))
            self._workers.add(done)

    async def idle(self) -> None:
        while self._workers:
            await next(iter(self._workers)).wait()

    async def _work(self, done: anyio.Event) -> None:
        try:
            while self._waiting:
                with suppress(StoreError):
                    await self._reflect(*self._waiting.popleft())
        finally:
            self._workers.remove(done)
            done.set()

    async def go_through(self, scope: str, progress: Callable[[int, int], None] | None) -> int:
        """Reflect on each stored run that has something to teach, and has not been seen."""
        state, seen = (
            await self._scopes.fresh(scope),
            await self._store.read(memories.reflected, scope),
        )
        due, before = list[str](), state.seq + 1
        while rows := await self._store.read(memories.newest, scope, before, PAGE):
            for before, id, summary in rows:  # noqa: B007
                run = memory_from(id, scope, summary)
                if id not in seen and (_teaches(run) or await self._contrast(state, run)):
                    due.append(id)
                await self._supervisor.share_loop()
        failed = 0
        tell = progress or (lambda done, total: None)
        tell(0, len(due))
        for done, id in enumerate(reversed(due), 1):
            failed += not await self._reflect(scope, id)
            tell(done, len(due))
        if failed:
            raise BackendError(
                f"{failed} of {len(due)} calls to the reflector failed: reflect again"
            )
        return len(due)

    async def _contrast(self, state: ScopeState, run: Memory) -> Memory | None:
        """A run with a similar task that ended the other way."""
        if run.success is None:
            return None
        similar = [
            hit.id for hit in state.index.search(Query(run.scope, run.searched, _SIMILAR_RUNS, 0))
        ]
        others = self._summaries.held(run.scope, similar)
        others |= await self._summaries.fetch(run.scope, [id for id in similar if id not in others])
        return next(
            (
                others[id]
                for id in similar
                if id in others and others[id].success is (not run.success)
            ),
            None,
        )

    async def _reflect(self, scope: str, id: str) -> bool:
        """Return `False` if the model failed."""
        state = await self._scopes.fresh(scope)
        seq, stored = state.seq, await self._store.read(memories.run, id)
        if stored is None:
            return True
        run = memory_from(id, scope, stored.summary)
        contrast = await self._contrast(state, run)
        if not (contrast or _teaches(run)):
            return True
        request = Request(run.text, self._settings.reader(scope, run.user))
        gate = state.memory.gate(request)
        work = Work(id, scope, request.reader.user, *stored.content)
        vetted = not (work.user or run.turns)
        if vetted and run.private:
            shown = _fenced([RunItem(gate.experience(run))])
        else:
            whole = transcript(work.task, work.steps, work.turns, _RUN_CHARACTERS)
            shown = f"{whole}\n{_ENDED[run.success]}"
        nearest = await self._nearest(state, request)
        numbered = [
            LessonItem(replace(item.insight, text=f"{n}. {item.insight.text}"))
            for n, (_, item) in enumerate(nearest, 1)
        ]
        other = _fenced([RunItem(gate.experience(contrast))] if contrast else [])
        found = await self._ask(prompt(shown, other, _fenced(numbered)), work, len(nearest))
        count = partial(
            memories.count_reflection, scope=scope, since=seq, seen=id * (found is not None)
        )
        await self._store.write(count, durable=False)
        sources = (id, contrast.id) if contrast else (id,)
        # A run may have been deleted meanwhile, and a lesson could bring it back.
        with suppress(NotFoundError):
            for edit in found or ():
                new = None
                if lesson := edit.text and _lesson(edit, work, sources, vetted=vetted):
                    if state.memory.dismissed(lesson.key):
                        continue
                    new = (await self._insights.give(lesson, edit.text)).id
                old = nearest[edit.retires - 1][0] if edit.retires else None
                if old and old.id != new and _may_retire(gate, old, vetted=vetted):
                    await self._store.write(partial(steering.withdraw, ids=[old.id]))
        return found is not None

    async def _nearest(
        self, state: ScopeState, request: Request
    ) -> list[tuple[Memory, LessonItem]]:
        query = Query(state.scope, request.text, 0, 4 * _NEAREST_LESSONS, 1, request.reader.user)
        wanted, hits = Wanted(lessons=_NEAREST_LESSONS), state.index.search(query)
        ids, write = state.memory.propose(
            state.memory.ask(request, wanted=wanted, hits=hits, searching=True)
        )
        known = await self._summaries.fetch(state.scope, ids)
        items = [item for item in write(known, ()) if isinstance(item, LessonItem)]
        return [(known[item.insight.id], item) for item in items[:_NEAREST_LESSONS]]

    async def _ask(self, asked: str, work: Work, lessons: int) -> list[Edit] | None:
        start = time.perf_counter()
        fields: dict[str, Any] = {"episode_id": work.id, "scope": work.scope}
        tools = [step.action.partition("(")[0] for step in work.steps]
        roles = [it.agent or "" for it in work.steps] + [it.agent or "" for it in work.turns]
        try:
            with Link.calling(_TIMEOUT_S):
                reply = await self._complete(asked)
            found = edits(self._settings.mask(reply[:_REPLY_CHARACTERS]), lessons, tools, roles)
        except Exception as error:
            self._events.warn("reflection.failed", error=type(error).__name__, **fields)
            return None
        self._events.info(
            "reflection.completed", **fields, insights=len(found), duration_ms=since(start)
        )
        return found


def _teaches(run: Memory) -> bool:
    """Whether something went wrong in it, or its work was all talk that somebody answered."""
    speakers = {turn.agent or turn.role for turn in run.turns}
    talk = not run.steps and ("user" in speakers or len(speakers) > 1)
    troubled = run.success is False and bool(run.steps or run.turns)
    return talk or troubled or bool(run.evidence.corrected or run.evidence.refused)


def _may_retire(gate: Gate, lesson: Memory, *, vetted: bool) -> bool:
    """One person's run may not take a lesson away from others, nor any run the operator's."""
    if lesson.origin != "reflector" or lesson.approved:
        return False
    if not lesson.private:
        return vetted
    return all(map(gate.trusts, lesson.cue.witnesses or [person(lesson.user)]))


def _lesson(edit: Edit, work: Work, sources: tuple[str, ...], *, vetted: bool) -> Memory:
    found = work.lesson(edit.text, "reflector", edit.role or None)
    cue = Cue(edit.role, edit.tool, values=found.cue.values, by="reflector" * edit.every_task)
    # The run that it is contrasted with bears nothing out.
    cue = cue._replace(witnesses=found.cue.witnesses * len(sources))
    return replace(found, sources=sources, cue=cue, private=not vetted)


def _fenced(items: Sequence[Item]) -> str:
    return render(items, action="", budget=_OTHER_TOKENS, count_tokens=estimate_tokens).text
