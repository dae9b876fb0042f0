"""The owner of all the runtime's tasks, and of its one worker thread.

Nothing is restarted. A bug in any task stops them all, and is the cause of every later error,
since going on from half-changed state could store something wrong.
"""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine
from contextvars import Context
from time import perf_counter
from typing import Any, TypeVar

import anyio
from anyio.abc import TaskGroup

from memcon_async._thread import WorkThread
from memcon_async.errors import RuntimeClosedError, UsageError

T = TypeVar("T")

_HEAVY_CHARACTERS = 100_000
_SLICE_S = 0.001


class Supervisor:
    def __init__(self, tasks: TaskGroup) -> None:
        self.running = True
        self.closing = False
        """New calls are refused, while the accepted ones are carried out."""
        self.cause: BaseException | None = None
        self._tasks = tasks
        self._actors: dict[asyncio.Task[None], Callable[[], None]] = {}
        self._thread = threading.get_ident()
        self._slice_ends = 0.0
        # anyio's own worker threads would outlive the runtime.
        self._worker = WorkThread("memcon")

    def require_open(self) -> None:
        """Refuse a user's call that comes too late, or from another thread."""
        if self.closing or not self.running:
            raise self.error()
        if threading.get_ident() != self._thread:
            raise UsageError(
                "this MemCon runs on another thread's event loop: open one for each loop, or "
                "call it through asyncio.run_coroutine_threadsafe"
            )

    def spawn(self, work: Callable[[], Awaitable[None]]) -> None:
        """Start background work."""
        if not self.running:
            raise self.error()
        self._tasks.start_soon(self._guard, work)

    def run_actor(
        self, serve: Coroutine[Any, Any, None], on_stop: Callable[[], None]
    ) -> asyncio.Task[None]:
        """Start an actor's task, and call `on_stop` if the runtime stops before that has ended.

        Most calls start one, and a task of the group costs several times as much as a plain one.
        """
        task = asyncio.create_task(serve, context=Context())
        self._actors[task] = on_stop
        task.add_done_callback(self._actor_ended)
        return task

    def _actor_ended(self, task: asyncio.Task[None]) -> None:
        if task.cancelled() or task.exception():
            self.stop(None if task.cancelled() else task.exception())
        del self._actors[task]

    async def _guard(self, work: Callable[[], Awaitable[None]]) -> None:
        try:
            await work()
        except RuntimeClosedError:
            pass
        except Exception as bug:
            self.stop(bug)

    async def compute(self, characters: int, work: Callable[[], T]) -> T:
        """Do some work on text, off the event loop if there is much of it."""
        if characters < _HEAVY_CHARACTERS or not self.running:
            return work()
        return await self._worker.run(work)

    async def share_loop(self) -> None:
        """Let other tasks run, once a millisecond. A long job calls this between its steps.

        Without it, an import or the loading of a scope would stall every agent for seconds.
        """
        if perf_counter() > self._slice_ends:
            await asyncio.sleep(0)
            self._slice_ends = perf_counter() + _SLICE_S

    def stop(self, bug: BaseException | None = None) -> None:
        """Cancel every task, and fail every message that has no answer yet."""
        if self.running:
            self.running, self.cause = False, bug
            self._tasks.cancel_scope.cancel()
            for task, on_stop in self._actors.items():
                task.cancel()
                on_stop()

    async def join(self) -> None:
        self._worker.close()
        if self._actors:
            with anyio.CancelScope(shield=True):
                await asyncio.wait(self._actors)

    def error(self) -> RuntimeClosedError:
        if self.cause is None:
            return RuntimeClosedError("this MemCon is closed: use it inside its `async with` block")
        error = RuntimeClosedError(f"a bug has stopped this MemCon: {self.cause!r}")
        error.__cause__ = self.cause
        return error
