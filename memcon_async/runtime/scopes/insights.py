"""Storing and listing lessons: notes, feedback, and those drawn from runs."""

import time
import uuid
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from memcon_async.memory import cue_of, insight_memory, person
from memcon_async.records import Insight, Lesson, Memory, Origin, Step, Turn
from memcon_async.records.stored import Row, insight_row, memory_from
from memcon_async.runtime.events import Events, since
from memcon_async.runtime.journal.store import Store
from memcon_async.runtime.journal.writer import PAGE
from memcon_async.runtime.scopes.rules import Rules
from memcon_async.runtime.scopes.states import Scopes, ScopeState
from memcon_async.runtime.settings import Settings
from memcon_async.storage import lessons, memories, steering


class Work(NamedTuple):
    """An episode or a run that someone has something to say about."""

    id: str
    scope: str
    user: str | None
    task: str
    steps: Sequence[Step]
    turns: Sequence[Turn]

    def lesson(self, text: str, origin: Origin, agent: str | None) -> Memory:
        """Tie words to what an agent last did in it."""
        cue = cue_of(
            *(text, self.task, self.steps, self.turns),
            agent=agent,
            user=self.user,
            said_by_user=origin != "feedback",
        )
        return insight_memory(
            *(uuid.uuid4().hex, self.scope, text),
            origin=origin,
            sources=[self.id],
            user=self.user,
            cue=cue._replace(witnesses=(person(self.user),)),
        )


@dataclass(eq=False, repr=False)
class Insights:
    _settings: Settings
    _store: Store
    _scopes: Scopes
    _rules: Rules
    _events: Events

    async def remember(self, row: Row, replaces: str | None) -> Insight:
        start = time.perf_counter()
        remember = partial(
            steering.remember,
            row=row,
            replaces=replaces,
            default_user=self._settings.user,
            check=self._rules.check,
        )
        insight = Insight(*await self._store.write(remember))
        if replaces not in (None, insight.id):
            took = since(start)
            self._events.info(
                "memory.retired", scope=row.scope, memory_id=replaces, duration_ms=took
            )
        self._report(row.scope, "user", insight, start)
        return insight

    async def give(self, lesson: Memory, text: str, shown: Sequence[str] = ()) -> Insight:
        """Store a lesson about an episode, or count it again. That episode was `shown` some."""
        start = time.perf_counter()
        give = partial(lessons.give, row=insight_row(lesson, text), shown=shown)
        insight = Insight(*await self._store.write(give))
        self._report(lesson.scope, lesson.origin, insight, start, episode_id=lesson.sources[0])
        return insight

    async def mine(self, state: ScopeState) -> None:
        """Store the lessons that the scope's runs now bear out."""
        seq, due = state.seq, list(state.memory.lessons_due().items())
        for first in range(0, len(due), PAGE):
            start, some = time.perf_counter(), due[first : first + PAGE]
            ids = list({id: None for _, id in some})
            summaries = dict(await self._store.read(memories.fetch, state.scope, ids))
            rows = {}
            for matter, id in some:
                run = memory_from(id, state.scope, summaries[id]) if id in summaries else None
                if draft := run and state.memory.draft(matter, run):
                    text, cue, sources, user, vetted = draft
                    lesson = insight_memory(
                        *(uuid.uuid4().hex, state.scope, text),
                        origin="mined",
                        sources=sources,
                        user=user,
                        vetted=vetted,
                        cue=cue,
                    )
                    rows[insight_row(lesson, text)] = Insight(lesson.id, text)
            for row in await self._store.write(partial(lessons.derive, rows=list(rows), since=seq)):
                self._report(state.scope, "mined", rows[row], start)

    async def approve(self, id: str) -> None:
        start = time.perf_counter()
        scope = await self._store.write(partial(lessons.approve, id=id))
        self._events.info("memory.approved", scope=scope, memory_id=id, duration_ms=since(start))

    async def each(self, scope: str, status: str | None, user: str | None) -> AsyncIterator[Lesson]:
        reader, after = self._settings.reader(scope, self._settings.user), 0
        while page := await self._store.read(lessons.page, scope, after):
            memory = (await self._scopes.fresh(scope)).memory
            for after, lesson, archived, copies in page:  # noqa: B007
                listed = memory.lesson(lesson, reader)
                if lesson.pinned:  # The scope's memory does not hold these.
                    listed = replace(listed, status="active", given=copies)
                if archived:
                    listed = replace(listed, status="archived", shared_text=None)
                if user is not None:
                    text = memory.lesson_text(lesson, self._settings.reader(scope, user))
                    if archived or not text:
                        continue
                    own = user if lesson.user == user else None
                    listed = replace(listed, text=text, sources=(), user=own)
                if status in (None, listed.status):
                    yield listed

    def _report(
        self, scope: str, origin: Origin, insight: Insight, start: float, **fields: str
    ) -> None:
        what = {"kind": "insight", "origin": origin, "memory_id": insight.id, "count": 1} | fields
        text = {"insight": insight.text}
        self._events.info("memory.stored", scope=scope, **what, duration_ms=since(start), text=text)
