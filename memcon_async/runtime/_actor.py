"""Mailboxes, and the lifetime that all actors share."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context, ContextVar, copy_context
from inspect import iscoroutine
from typing import Any, TypeVar, overload

import anyio
from anyio.abc import TaskGroup

from memcon_async.errors import MemConError, RuntimeClosedError

T = TypeVar("T")

_SLICE_S = 0.001
_SHORTCUTS = 32
_HEAVY_CHARACTERS = 100_000

_caller: ContextVar[Context | None] = ContextVar("memcon_caller", default=None)


def caller_context() -> Context:
    """Return the context of whoever asked for the work in hand, for its logs and its trace."""
    context = _caller.get()
    return copy_context() if context is None else context


class Life:
    """The runtime's task group, its one worker thread, and the reason that it stopped."""

    def __init__(self, tasks: TaskGroup) -> None:
        self.running = True
        self.cause: Exception | None = None
        self._tasks = tasks
        # anyio's own worker threads would outlive the runtime.
        self._worker = ThreadPoolExecutor(1, "memcon")

    def spawn(self, work: Callable[[], Awaitable[None]]) -> None:
        """Start a task. If it raises, the runtime stops."""
        if not self.running:
            raise self.error()
        self._tasks.start_soon(self._guard, work)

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
        self.running = False
        self._tasks.cancel_scope.cancel()

    def join(self) -> None:
        self.running = False
        self._worker.shutdown()

    def error(self) -> RuntimeClosedError:
        if self.cause is None:
            return RuntimeClosedError("this MemCon is closed: use it inside its `async with` block")
        error = RuntimeClosedError(f"a bug has stopped this MemCon: {self.cause!r}")
        error.__cause__ = self.cause
        return error


class Pacer:
    """Lets a long job share the event loop."""

    def __init__(self) -> None:
        self._since = time.perf_counter()

    async def breathe(self) -> None:
        if time.perf_counter() - self._since > _SLICE_S:
            await anyio.lowlevel.checkpoint()
            self._since = time.perf_counter()


class Request:
    """Work for an actor. The reply is a slot and an event, so replying cannot fail or block."""

    __slots__ = ("context", "done", "error", "result", "work")

    def __init__(self, work: Any) -> None:
        self.work = work
        self.context = caller_context()
        self.done = anyio.Event()
        self.result: Any = None
        self.error: MemConError | None = None


class Mailbox:
    """A bounded queue whose every accepted request is answered, even if its actor stops."""

    def __init__(self, life: Life, capacity: int) -> None:
        self.drained = anyio.Event()
        self._in_hand: list[Request] = []
        self._unanswered: set[Request] = set()
        self._life = life
        self._send, self._receive = anyio.create_memory_object_stream[Request](capacity)

    async def post(self, work: Any) -> Request:
        """Wait for room. From then on the work is done even if the caller is cancelled."""
        request = Request(work)
        self._unanswered.add(request)
        try:
            try:
                self._send.send_nowait(request)
            except anyio.WouldBlock:
                await self._send.send(request)
        except BaseException as error:
            self._unanswered.discard(request)
            if isinstance(error, anyio.ClosedResourceError | anyio.BrokenResourceError):
                raise self._life.error() from self._life.cause
            raise
        return request

    async def call(self, work: Any) -> Any:
        request = await self.post(work)
        await request.done.wait()
        if request.error is not None:
            raise request.error
        return request.result

    @property
    def depth(self) -> int:
        """The requests that are waiting to get in, queued or in hand."""
        return len(self._unanswered)

    def close(self) -> None:
        """Take no more requests. The actor ends once it has answered those that it has."""
        self._send.close()

    async def serve(self, handle: Callable[[list[Request]], Awaitable[None]], most: int) -> None:
        """Hand over the waiting requests, `most` at a time, until the mailbox is closed."""
        try:
            async for first in self._receive:
                self._in_hand = [first, *self._take(most - 1)]
                self._unanswered.update(self._in_hand)  # Its caller may be gone.
                await handle(self._in_hand)
                self._unanswered.difference_update(self._in_hand)
                self._in_hand = []
        except Exception as error:
            self._life.cause = self._life.cause or error
            raise
        finally:
            for request in self._in_hand + self._take(2**62):
                if not request.done.is_set():
                    request.error = self._life.error()
                    request.done.set()
            self._unanswered.clear()
            self._send.close()
            self._receive.close()
            self.drained.set()

    def _take(self, most: int) -> list[Request]:
        taken: list[Request] = []
        try:
            while len(taken) < most:
                taken.append(self._receive.receive_nowait())
        except (anyio.WouldBlock, anyio.EndOfStream):
            pass
        return taken


class Actor:
    """Runs what it is asked, one request at a time. Our errors are replies; any other is a bug."""

    def __init__(self, life: Life, capacity: int) -> None:
        life.spawn(lambda: self.mailbox.serve(self._handle, 1))
        self.mailbox = Mailbox(life, capacity)
        self._life = life
        self._shortcuts = 0

    async def do(self, work: Callable[[], T]) -> T:
        """Like `ask`, for work that never waits: an idle actor lets the caller do it on the spot.

        That keeps the order of requests and saves two turns of the loop. Now and then the work is
        queued all the same, so that a caller in a tight loop lets other tasks run.
        """
        self._shortcuts += 1
        if self.mailbox.depth or not self._life.running or self._shortcuts % _SHORTCUTS == 0:
            return await self.ask(work)
        try:
            return work()
        except MemConError:
            raise
        except Exception as error:
            self._life.fail(error)
            raise self._life.error() from error

    @overload
    async def ask(self, work: Callable[[], Awaitable[T]]) -> T: ...
    @overload
    async def ask(self, work: Callable[[], T]) -> T: ...
    async def ask(self, work: Callable[[], Any]) -> Any:
        return await self.mailbox.call(work)

    async def _handle(self, requests: list[Request]) -> None:
        (request,) = requests
        _caller.set(request.context)
        try:
            result = request.work()
            request.result = await result if iscoroutine(result) else result
        except MemConError as error:
            request.error = error
        request.done.set()
