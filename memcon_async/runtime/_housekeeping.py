"""What no caller asks for: starting up, the work that runs by the clock, and draining."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import anyio

from memcon_async.errors import RuntimeClosedError, StoreError
from memcon_async.records.stored import Entry
from memcon_async.runtime._erasure import Eraser
from memcon_async.runtime._policy_feed import PolicyFeed
from memcon_async.runtime.actors import Supervisor
from memcon_async.runtime.episodes.registry import Episodes
from memcon_async.runtime.events import Events
from memcon_async.runtime.journal.followers import Follower, reach_all
from memcon_async.runtime.journal.store import Store
from memcon_async.runtime.scopes.judge import Judge
from memcon_async.runtime.scopes.rules import Rules
from memcon_async.runtime.scopes.states import Scopes
from memcon_async.runtime.scopes.upkeep import Upkeep
from memcon_async.runtime.settings import Settings
from memcon_async.storage import episodes, staging

_TICK_S = 0.25
_EXPIRE_EVERY_S = 30.0
_TIDY_EVERY_S = 30.0
_POLICY_SNAPSHOT_EVERY = 1000
_BACKEND_OPEN_S = 30.0
"""How long opening waits for a backend. A slower one joins when it is ready."""
_BACKEND_DRAIN_S = 5.0
_DRAIN_S = 30.0


@dataclass(eq=False, repr=False)
class Housekeeper:
    _supervisor: Supervisor
    _settings: Settings
    _store: Store
    policy: PolicyFeed
    _scopes: Scopes
    _rules: Rules
    _upkeep: Upkeep
    _episodes: Episodes
    _judge: Judge | None
    _followers: Sequence[Follower]
    _eraser: Eraser
    _events: Events

    async def start(self) -> None:
        cursor = await self.policy.restore()
        await self._store.follow(cursor, self._settings.mailbox_size, self._apply)
        with suppress(StoreError):
            await self._store.refresh()
            if not self._store.database.read_only:
                await self._expire(pages=1)
        for follower in self._followers:
            self._supervisor.spawn(follower.run)
        with anyio.move_on_after(_BACKEND_OPEN_S):
            for follower in self._followers:
                await follower.tried.wait()
        if refusals := [follower.refusal for follower in self._followers if follower.refusal]:
            raise refusals[0]
        self._supervisor.spawn(self._tick)
        if not self._store.database.read_only:
            self._supervisor.spawn(self._keep_snapshots)
            self._supervisor.spawn(self._keep_expiring)
            self._supervisor.spawn(self._tidy)
            self._supervisor.spawn(self._renew)
        if self._judge:
            self._supervisor.spawn(self._judge.run)

    async def _apply(self, entries: Sequence[Entry]) -> None:
        self._episodes.follow(entries)
        await self._scopes.follow(entries)
        await self._rules.follow(entries)
        await self.policy.follow(entries)

    async def prepare(self, scope: str, *, mine: bool = True) -> None:
        """Index a scope after a bulk change, so that no recall has to wait for that."""
        with suppress(StoreError):
            state = await self._scopes.fresh(scope)
            if mine:
                await self._upkeep.mine(state)
                await self._snapshot(closing=True)

    async def mend(self, scope: str) -> None:
        """After a deletion, draw lessons from the remaining runs, and have a snapshot saved."""
        with suppress(StoreError):
            state = await self._scopes.fresh(scope)
            state.unsaved += state.size
            await self._upkeep.mine(state)

    async def catch_up(self) -> None:
        """Wait for what imports and deletions, of any process, have left to do in this one."""
        await self._scopes.rebuilt()
        await self.policy.relearned()

    async def _tick(self) -> None:
        failing = False
        while True:
            await anyio.sleep(_TICK_S)
            if self._store.away or self._supervisor.closing:
                continue
            self._scopes.tick()
            if self._store.database.read_only:
                continue
            try:
                await self._episodes.tick()
                failing = False
            except StoreError as error:  # All is kept, and `finish` or closing will raise.
                if not failing:
                    self._events.warn("store.write_failed", error=type(error).__name__)
                failing = True

    async def _keep_snapshots(self) -> None:
        while True:
            await anyio.sleep(_TICK_S)
            if not self._supervisor.closing:
                with suppress(StoreError):
                    await self._snapshot(closing=False)

    async def _keep_expiring(self) -> None:
        while True:
            await anyio.sleep(max(min(_EXPIRE_EVERY_S, self._settings.expire_after_s / 2), _TICK_S))
            if not self._store.blocked:
                with suppress(StoreError, RuntimeClosedError):
                    await self._expire()

    async def _expire(self, pages: float = math.inf) -> None:
        after = -1.0, ""
        while pages and (due := await self._store.read(episodes.overdue, time.time(), after, 32)):
            await self._episodes.expire([id for _, id in due])
            after, pages = due[-1], pages - 1

    async def _tidy(self) -> None:
        """Clear away the imports, and finish the deletions, of processes that were stopped."""
        read, write = self._store.read, self._store.write_part
        while True:
            with suppress(StoreError):
                while await read(staging.stalled, time.time()):
                    await write(staging.roll_back)
                for batch in await read(staging.orphans, time.time()):
                    while await write(partial(staging.discard, batch=batch)):
                        pass
                await self._eraser.take_up()
            await anyio.sleep(_TIDY_EVERY_S)

    async def _renew(self) -> None:
        while self._followers:
            await anyio.sleep(_TIDY_EVERY_S)
            for follower in self._followers:
                with suppress(StoreError):
                    await follower.renew()

    async def _snapshot(self, *, closing: bool) -> None:
        if (
            self._store.database.lasting
            and self._store.sound
            and not self._store.database.read_only
        ):
            await self.policy.save(1 if closing else _POLICY_SNAPSHOT_EVERY)
            await self._scopes.save(closing=closing)

    async def drain(self) -> None:
        """Finish the accepted work. A slow store is waited for while it keeps taking some."""
        while True:
            unwritten = len(self._episodes.unwritten)
            with anyio.move_on_after(_DRAIN_S):
                return await self._drain()
            if len(self._episodes.unwritten) >= unwritten:
                raise StoreError(
                    f"the store stalled for {_DRAIN_S:.0f} s at closing: steps may be unwritten"
                )

    async def _drain(self) -> None:
        if self._judge:  # A verdict that has been paid for is worth a short wait.
            with anyio.move_on_after(_BACKEND_DRAIN_S):
                await self._judge.idle()
            await self._judge.hand_back()
        await self._episodes.drain()
        with anyio.move_on_after(_BACKEND_DRAIN_S):
            await self._upkeep.idle()
        # A backend that is still behind goes on from its own position next time.
        await reach_all(self._followers, self._store.cursor, _BACKEND_DRAIN_S)
        with suppress(StoreError):  # A snapshot only saves time.
            await self._snapshot(closing=True)
        with anyio.move_on_after(self._settings.timeout_s), suppress(StoreError):
            for follower in self._followers:
                await follower.renew(leaving=True)
        await self._store.close()
