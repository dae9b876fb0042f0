"""Mined insights, consolidation and forgetting.

They run after an episode ends or its block is left, never during a recall. Our own share is
small and capped, and is committed before that call returns, so it has a repeatable place in the
journal. A backend's search for duplicates may be slow, so it goes on in the background.
"""

import time
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import partial

import anyio

from memcon_async.backends import Fanout, Link
from memcon_async.errors import StoreError
from memcon_async.records import Merge
from memcon_async.records.episodes import Rating
from memcon_async.records.results import Maintenance
from memcon_async.runtime.actors import Supervisor
from memcon_async.runtime.events import Events, since
from memcon_async.runtime.journal.store import Store
from memcon_async.runtime.scopes.insights import Insights
from memcon_async.runtime.scopes.reflector import Reflector
from memcon_async.runtime.scopes.states import Scopes, ScopeState
from memcon_async.runtime.settings import Settings
from memcon_async.storage import memories, steering

UNSUPPORTED = "unsupported: no backend can consolidate or forget"
_MOST_ARCHIVED = 32
_FINISHES_BETWEEN = 32
_BACKEND_TIMEOUT_S = 30.0


@dataclass(eq=False, repr=False)
class Upkeep:
    _supervisor: Supervisor
    _settings: Settings
    _store: Store
    _scopes: Scopes
    _fanout: Fanout
    _insights: Insights
    _reflector: Reflector | None
    _events: Events

    def __post_init__(self) -> None:
        self._tidying: set[str] = set()
        self._asking: dict[str, anyio.Event] = {}
        self._links = [link for link in self._fanout.links if link.backend.capabilities.maintenance]

    async def settle(
        self,
        scope: str,
        id: str,
        asked: Sequence[str],
        ended: Rating | None = None,
        *,
        was: Rating | None = None,
        reflect: bool = True,
    ) -> None:
        """Do what an episode's decisions asked for, and what its end or its rating has made due."""
        finished = ended is not None
        if not (asked or finished):
            return
        state = await self._scopes.within(scope, self._settings.timeout_s)
        if state is None:
            return
        try:
            if ended is not None:
                self._warn(state)
                await self.mine(state)
                before = was.success if was else None
                lessons = state.index.drawn_from(id) if before not in (None, ended.success) else []
                if lessons:
                    await self._store.write(partial(steering.withdraw, ids=lessons))
                if self._reflector and reflect and (before is None or ended.success != before):
                    self._reflector.consider(scope, id)
            for operation in asked:
                await self.maintain(state, operation, id)
            if finished and self._needed(state):
                self._tidying.add(scope)
                try:
                    await self.maintain(state, "consolidate")
                    await self.maintain(state, "forget")
                finally:
                    self._tidying.remove(scope)
        except StoreError as error:  # The outcome is safe, and the need will be seen again.
            self._events.warn(
                "maintenance.failed", episode_id=id, scope=scope, error=type(error).__name__
            )

    def _warn(self, state: ScopeState) -> None:
        failing = {it.tool: it for it in state.memory.watch.failing(state.scope)}
        for tool in sorted(failing.keys() - state.warned):
            self._events.warn("advice.failing", **asdict(failing[tool]))
        state.warned = set(failing)

    def _needed(self, state: ScopeState) -> bool:
        return (
            state.since_upkeep >= _FINISHES_BETWEEN
            and state.scope not in self._tidying
            and self._settings.policy.background_maintenance
            and self._fanout.capabilities.maintenance
            and (state.memory.needs_upkeep or (bool(self._links) and state.memory.insights > 1))
        )

    async def mine(self, state: ScopeState) -> None:
        if not state.stale:  # It may not know that the operator has removed a lesson.
            await self._insights.mine(state)

    async def maintain(
        self, state: ScopeState, operation: str, episode_id: str | None = None
    ) -> Maintenance:
        start = time.perf_counter()
        if not self._fanout.capabilities.maintenance:
            result = Maintenance(reason=UNSUPPORTED)
        elif operation == "forget":
            heirs = dict.fromkeys(state.memory.forgettable(_MOST_ARCHIVED))
            result = await self._archive(state, operation, heirs)
        else:
            result = await self._merge(state, state.memory.duplicates(_MOST_ARCHIVED))
            if self._links and state.scope not in self._asking:
                self._supervisor.spawn(partial(self._ask_backends, state.scope, episode_id))
                self._asking[state.scope] = anyio.Event()
        self._report(state.scope, operation, episode_id, result, start)
        return result

    async def idle(self) -> None:
        """Wait for the backends' consolidations and for the reflector."""
        for done in list(self._asking.values()):
            await done.wait()
        if self._reflector:
            await self._reflector.idle()

    async def _ask_backends(self, scope: str, episode_id: str | None) -> None:
        start = time.perf_counter()
        proposals: list[Merge] = []

        async def ask(link: Link) -> None:
            try:
                with link.calling(_BACKEND_TIMEOUT_S):
                    proposals.extend(await link.backend.duplicates(scope, _MOST_ARCHIVED))
            except Exception as error:
                link.report("consolidate", error, scope)

        try:
            async with anyio.create_task_group() as tasks:
                for link in self._links:
                    if link.opened and not link.resting:
                        tasks.start_soon(ask, link)
            if proposals:
                result = await self._merge(await self._scopes.get(scope), proposals)
                self._report(scope, "consolidate", episode_id, result, start)
        except StoreError as error:
            self._events.warn("maintenance.failed", scope=scope, error=type(error).__name__)
        finally:
            self._asking.pop(scope).set()

    async def _merge(self, state: ScopeState, merges: Iterable[Merge]) -> Maintenance:
        memory = state.memory
        heirs: dict[str, str | None] = {}
        for keep, drop in ((merge.keep, merge.drop) for merge in merges):
            live = memory.holds(keep) and memory.holds(drop) and keep != drop
            chained = keep in heirs or drop in heirs.values()
            if live and not (chained or memory.protected(drop) or len(heirs) == _MOST_ARCHIVED):
                heirs[drop] = keep
        return await self._archive(state, "consolidate", heirs)

    async def _archive(
        self, state: ScopeState, operation: str, heirs: dict[str, str | None]
    ) -> Maintenance:
        archive = partial(memories.maintain, scope=state.scope, operation=operation, heirs=heirs)
        archived = await self._store.write(partial(archive, since=state.seq), durable=False)
        if archived is None:
            return Maintenance(reason="superseded: the archive changed meanwhile")
        return Maintenance(tuple(archived))

    def _report(
        self, scope: str, operation: str, episode_id: str | None, result: Maintenance, start: float
    ) -> None:
        self._events.info(
            "maintenance.completed",
            episode_id=episode_id,
            scope=scope,
            action=operation,
            archived=list(result.archived),
            reason=result.reason,
            duration_ms=since(start),
        )
