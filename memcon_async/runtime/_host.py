"""The one task that owns the runtime's task group.

Opening and closing only signal it. So they may happen in different tasks, and the user's code,
with its exceptions and its cancellation, stays outside the group.
"""

import asyncio
from contextvars import Context

import anyio

from memcon_async.errors import RuntimeClosedError, StoreError, UsageError
from memcon_async.runtime._core import Core
from memcon_async.runtime._life import Life
from memcon_async.runtime._settings import Settings
from memcon_async.storage import Database, journal, open_database

_DRAIN_S = 30.0

_policies_in_use: set[int] = set()


class Host:
    def __init__(self, settings: Settings) -> None:
        if id(settings.policy) in _policies_in_use:
            raise UsageError("this policy is learning from another open store: make a new one")
        _policies_in_use.add(id(settings.policy))
        self.error: Exception | None = None
        """Why opening failed, or closing could not write what was unwritten."""
        self._settings = settings
        self._core: Core | None = None
        self._ready = anyio.Event()
        self._done = anyio.Event()
        self._serving = anyio.CancelScope()
        # In a context of its own, so that background work is not logged as the opener's.
        self._task = asyncio.create_task(self._run(), name="memcon", context=Context())

    async def opened(self) -> Core:
        try:
            await self._ready.wait()
        except BaseException:
            await self.close()
            raise
        if self._core is None:
            raise self.error or RuntimeClosedError("opening was cancelled")
        return self._core

    async def close(self) -> None:
        """Stop. If the caller's task is cancelled meanwhile, closing goes on without it."""
        if self._core is not None:
            self._core.closing = True
        self._serving.cancel()
        with anyio.CancelScope(shield=True):
            await self._done.wait()

    async def _run(self) -> None:
        try:
            database = await open_database(self._settings.store, create=self._settings.create)
            try:
                await self._serve(database)
            finally:
                await database.aclose()
        except Exception as error:
            self.error = error
        finally:
            _policies_in_use.remove(id(self._settings.policy))
            self._ready.set()
            self._done.set()

    async def _serve(self, database: Database) -> None:
        store_id = await database.read(journal.store_id)
        core = None
        try:
            async with anyio.create_task_group() as tasks:
                life = Life(tasks)
                try:
                    core = Core(self._settings, life, database, store_id)
                    await self._live(core)
                except Exception as error:
                    self.error = error
                finally:
                    life.stop()
        finally:
            await life.join()
            if core is not None:
                if life.cause is not None:
                    core.events.warn("runtime.failed", error=type(life.cause).__name__)
                    self.error = None if self._core else life.error()
                core.events.end()

    async def _live(self, core: Core) -> None:
        with self._serving:
            await core.start()
            self._core = core
            self._ready.set()
            await anyio.sleep_forever()
        while True:  # A slow store is waited for as long as it keeps taking what is unwritten.
            unwritten = len(core.episodes.dirty)
            with anyio.move_on_after(_DRAIN_S):
                return await core.drain()
            if len(core.episodes.dirty) >= unwritten:
                raise StoreError(
                    f"the store stalled for {_DRAIN_S:.0f} s at closing: steps may be unwritten"
                )
