"""Mailboxes and actors. An actor has a task only while it has requests."""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from contextvars import Context, ContextVar, copy_context
from types import CoroutineType
from typing import Any, TypeVar, overload

from memcon_async.errors import MemConError
from memcon_async.runtime._life import Life
from memcon_async.runtime._pace import Pace, signal

T = TypeVar("T")

_caller: ContextVar[Context | None] = ContextVar("memcon_caller", default=None)


def caller_context() -> Context:
    """Return the context of whoever asked for the work in hand, for its logs and its trace."""
    context = _caller.get()
    return copy_context() if context is None else context


class Request:
    """Work for an actor. The reply is a slot and a signal, so replying cannot fail or block."""

    __slots__ = ("answered", "context", "done", "error", "result", "work")

    def __init__(self, work: Any, done: asyncio.Future[None]) -> None:
        self.work = work
        self.context = caller_context()
        self.done = done
        self.answered = False
        self.result: Any = None
        self.error: MemConError | None = None

    def reply(self, pace: Pace | None = None) -> None:
        """Wake the caller, now or in its turn."""
        self.answered = True
        if pace is None:
            signal(self.done)
        else:
            pace.wake(self.done)

    def expire(self) -> None:
        if not (self.answered or self.done.done()):
            self.done.set_exception(TimeoutError())


Handler = Callable[[list[Request]], Awaitable[None]]


class Mailbox:
    """A bounded queue whose every accepted request is answered, even if the runtime stops.

    `handle` replies to the requests, of which it is given `most` at a time.
    """

    def __init__(self, life: Life, capacity: int, handle: Handler, most: int = 1) -> None:
        self._life = life
        self._capacity = capacity
        self._handle = handle
        self._most = most
        self._closed = False
        self._queue: OrderedDict[Request, None] = OrderedDict()
        self._in_hand: list[Request] = []
        self._emptied: asyncio.Event | None = None

    @property
    def depth(self) -> int:
        """The requests that are waiting to get in, queued or in hand."""
        return len(self._queue) + len(self._in_hand)

    @property
    def idle(self) -> bool:
        return not (self._queue or self._in_hand or self._closed) and self._life.running

    async def post(self, work: Any) -> None:
        """Leave a request without waiting for its reply, unless the mailbox is full."""
        if len(self._queue) < self._capacity:
            self._put(work)
        else:
            await self.call(work)

    async def call(self, work: Any, timeout_s: float | None = None) -> Any:
        """Return the reply. Work that found room is done even if the caller gives up."""
        room = len(self._queue) < self._capacity
        request = self._put(work)
        timer = timeout_s and self._life.loop.call_later(timeout_s, request.expire)
        try:
            await request.done
        finally:
            if timer:
                timer.cancel()
            if not room:
                self._queue.pop(request, None)
        if request.error is not None:
            raise request.error
        return request.result

    def close(self) -> None:
        """Take no more requests."""
        self._closed = True

    async def emptied(self) -> None:
        if self in self._life.busy:
            self._emptied = self._emptied or asyncio.Event()
            await self._emptied.wait()

    async def serve(self) -> None:
        queue = self._queue
        try:
            while queue:
                taken = min(len(queue), self._most)
                self._in_hand = [queue.popitem(last=False)[0] for _ in range(taken)]
                await self._handle(self._in_hand)
                self._in_hand = []
                if queue:
                    await asyncio.sleep(0)
        except Exception as error:
            if self._life.running:
                self._life.fail(error)
        self._rest()

    def abort(self) -> None:
        for request in (*self._in_hand, *self._queue):
            if not request.answered:
                request.error = self._life.error()
                request.reply()
        self._queue.clear()
        self._in_hand = []
        self._rest()

    def _put(self, work: Any) -> Request:
        life = self._life
        if self._closed or not life.running:
            raise life.error() from life.cause
        request = Request(work, life.loop.create_future())
        self._queue[request] = None
        if self not in life.busy:
            life.serve(self)
        return request

    def _rest(self) -> None:
        self._life.busy.discard(self)
        if self._emptied is not None:
            self._emptied.set()
            self._emptied = None


class Actor:
    """Runs what it is asked, one request at a time. Our errors are replies; any other is a bug."""

    def __init__(self, life: Life, capacity: int) -> None:
        self.mailbox = Mailbox(life, capacity, _handle)
        self._life = life

    @overload
    async def ask(self, work: Callable[[], Awaitable[T]]) -> T: ...
    @overload
    async def ask(self, work: Callable[[], T]) -> T: ...
    async def ask(self, work: Callable[[], Any]) -> Any:
        return await self.mailbox.call(work)

    @overload
    async def do(self, work: Callable[[], Awaitable[T]]) -> T: ...
    @overload
    async def do(self, work: Callable[[], T]) -> T: ...
    async def do(self, work: Callable[[], Any]) -> Any:
        """Like `ask`, for work that will not wait: an idle actor lets the caller do it on the spot.

        That keeps the order of requests, and saves a task and two turns of the loop.
        """
        if not self.mailbox.idle:
            return await self.mailbox.call(work)
        try:
            result = work()
            return await result if isinstance(result, CoroutineType) else result
        except MemConError:
            raise
        except Exception as error:
            self._life.fail(error)
            raise self._life.error() from error


async def _handle(requests: list[Request]) -> None:
    (request,) = requests
    _caller.set(request.context)
    try:
        result = request.work()
        request.result = await result if isinstance(result, CoroutineType) else result
    except MemConError as error:
        request.error = error
    request.reply()
