"""The lifetime that all the runtime's tasks share."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context
from typing import TYPE_CHECKING, TypeVar

import anyio
from anyio.abc import TaskGroup

from memcon_async.errors import RuntimeClosedError
from memcon_async.runtime._pace import Pace

if TYPE_CHECKING:
    from memcon_async.runtime._actor import Mailbox

T = TypeVar("T")

_HEAVY_CHARACTERS = 100_000


class Life:
    """The runtime's tasks, its one worker thread, and the reason that it stopped."""

    def __init__(self, tasks: TaskGroup) -> None:
        self.running = True
        self.cause: Exception | None = None
        self.pace = Pace()
        self.loop = asyncio.get_running_loop()
        self.busy: set[Mailbox] = set()
        self._tasks = tasks
        self._serving: set[asyncio.Task[None]] = set()
        # anyio's own worker threads would outlive the runtime.
        self._worker = ThreadPoolExecutor(1, "memcon")

    def spawn(self, work: Callable[[], Awaitable[None]]) -> None:
        """Start a task. If it raises, the runtime stops."""
        if not self.running:
            raise self.error()
        self._tasks.start_soon(self._guard, work)

    def serve(self, mailbox: "Mailbox") -> None:
        """Give a mailbox a task until it is empty. One of the group's costs several times more."""
        self.busy.add(mailbox)
        task = self.loop.create_task(mailbox.serve(), context=Context())
        self._serving.add(task)
        task.add_done_callback(self._served)

    def _served(self, task: asyncio.Task[None]) -> None:
        self._serving.remove(task)
        if task.cancelled():
            self.stop()

    async def _guard(self, work: Callable[[], Awaitable[None]]) -> None:
        try:
            await work()
        except RuntimeClosedError:
            pass
        except Exception as error:
            self.fail(error)

    def fail(self, bug: Exception) -> None:
        self.cause = self.cause or bug
        self.stop()

    async def compute(self, characters: int, work: Callable[[], T]) -> T:
        """Do some work on text, off the event loop if there is much of it."""
        if characters < _HEAVY_CHARACTERS or not self.running:
            return work()
        return await asyncio.wrap_future(self._worker.submit(work))

    def stop(self) -> None:
        """Cancel every task, and fail every request that has no answer yet."""
        if self.running:
            self.running = False
            self._tasks.cancel_scope.cancel()
            for task in self._serving:
                task.cancel()
            while self.busy:
                self.busy.pop().abort()

    async def join(self) -> None:
        self.stop()
        self._worker.shutdown()
        if self._serving:
            with anyio.CancelScope(shield=True):
                await asyncio.wait(self._serving)

    def error(self) -> RuntimeClosedError:
        if self.cause is None:
            return RuntimeClosedError("this MemCon is closed: use it inside its `async with` block")
        error = RuntimeClosedError(f"a bug has stopped this MemCon: {self.cause!r}")
        error.__cause__ = self.cause
        return error
