"""Calls that retire and delete."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from memcon_async.errors import StoreError
from memcon_async.memory import Reader
from memcon_async.records.results import Deletion
from memcon_async.runtime._erasure import Eraser
from memcon_async.runtime._housekeeping import Housekeeper
from memcon_async.runtime.events import Events, since
from memcon_async.runtime.journal.store import Store
from memcon_async.runtime.scopes.rules import Rules
from memcon_async.runtime.scopes.states import Scopes
from memcon_async.storage import Selection, retiring, steering


@dataclass(eq=False, repr=False)
class Remover:
    _store: Store
    _scopes: Scopes
    _rules: Rules
    _eraser: Eraser
    _housekeeper: Housekeeper
    _events: Events

    async def retire(self, id: str, *, runs: bool) -> tuple[str, ...]:
        start = time.perf_counter()
        teachers = await self._teachers(id) if runs else []
        scope, retired = await self._store.write(partial(steering.retire, id=id, runs=teachers))
        for each in id, *retired:
            self._events.info(
                "memory.retired", scope=scope, memory_id=each, duration_ms=since(start)
            )
        return tuple(retired)

    async def _teachers(self, id: str) -> list[str]:
        lesson = await self._store.read(steering.find, id)
        if lesson is None or lesson.kind != "insight":
            return []
        memory = (await self._scopes.fresh(lesson.scope)).memory
        found = await self._store.read(steering.teachers, lesson)
        return list(dict.fromkeys([*found, *memory.lesson(lesson, Reader()).sources]))

    async def restore(self, id: str) -> None:
        start = time.perf_counter()
        scope = await self._store.write(partial(steering.restore, id=id, check=self._rules.check))
        self._events.info("memory.restored", scope=scope, memory_id=id, duration_ms=since(start))

    async def set_aside(self, which: retiring.Outdated, *, aside: bool) -> int:
        """Work a page at a time, so that agents can write between. A second call finishes it."""
        start, outdated = time.perf_counter(), set[str]()

        async def go_through(find: Callable[..., tuple[list[str], int]], *facts: object) -> int:
            count, after = 0, -1
            while after:
                ids, after = await self._store.read(find, which, *facts, after)
                outdated.update(ids)
                change = partial(retiring.set_aside, scope=which.scope, ids=ids, aside=aside)
                count += await self._store.write(change) if ids else 0
            return count

        runs = await go_through(retiring.runs)
        insights = await go_through(retiring.lessons, frozenset(outdated), aside)
        event = "runs.retired" if aside else "runs.restored"
        self._events.info(
            event, scope=which.scope, count=runs, insights=insights, duration_ms=since(start)
        )
        return runs

    async def delete(self, selection: Selection) -> Deletion:
        start, scope = time.perf_counter(), selection.scope
        if not selection.everything:  # Before its snapshot goes, which spares a rebuilding.
            with suppress(StoreError):
                await self._scopes.get(scope)
        for id in selection.ids or ():
            await self._store.write(partial(steering.dismiss, id=id))
        deleted = await self._eraser.delete(selection)
        if not selection.everything:
            await self._housekeeper.mend(scope)
        await self._housekeeper.policy.relearned()
        unreached = await self._eraser.clear(scope)
        event = "scope.erased" if selection.everything or selection.person else "scope.pruned"
        self._events.info(
            event,
            scope=scope,
            count=deleted.memories,
            unreached=len(unreached),
            duration_ms=since(start),
        )
        return replace(deleted, unreached=unreached)
