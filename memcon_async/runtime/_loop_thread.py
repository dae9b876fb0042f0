"""An event loop on a thread of its own, which any other thread may call into and wait for."""

import asyncio
import atexit
import os
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import AbstractAsyncContextManager, contextmanager, suppress
from queue import SimpleQueue
from typing import Any, TypeVar

from memcon_async.errors import RuntimeClosedError, UsageError

T = TypeVar("T")

_END: Any = object()
_CLOSED = "this MemCon is closed: call `MemCon.open_sync` again"


class LoopThread:
    def __init__(self) -> None:
        self._pid = os.getpid()
        self._admitting = threading.Lock()
        self._stopped = False
        self._close: Callable[[], None] | None = None
        self._stopping = asyncio.Event()
        self._loop = asyncio.new_event_loop()
        # A daemon, or the interpreter would wait for it before calling what closes it at exit.
        self._thread = threading.Thread(target=self._run, name="memcon-loop", daemon=True)
        self._thread.start()

    @property
    def forked(self) -> bool:
        """Whether this is a copy in a child process, where the thread does not exist."""
        return os.getpid() != self._pid

    def call(self, work: Callable[[], Awaitable[T]]) -> T:
        """Run `work` on the loop and wait for it. Ctrl-C cancels it."""
        with self._started(work) as future:
            return future.result()

    def feed(self, work: Callable[[AsyncIterator[Any]], Awaitable[T]], items: Iterable[Any]) -> T:
        """Run `work` on items that this thread produces, as they may block or be bound to it."""
        source = iter(items)
        wanted: SimpleQueue[Future[Any] | None] = SimpleQueue()

        async def fetched() -> AsyncIterator[Any]:
            while True:
                wanted.put(asked := Future[Any]())
                if (item := await asyncio.wrap_future(asked)) is _END:
                    return
                yield item

        with self._started(lambda: work(fetched())) as future:
            future.add_done_callback(lambda _: wanted.put(None))
            while asked := wanted.get():
                if asked.set_running_or_notify_cancel():
                    try:
                        asked.set_result(next(source, _END))
                    except Exception as error:
                        asked.set_exception(error)
            return future.result()

    def iterate(self, items: AsyncIterator[T]) -> Iterator[T]:
        while (item := self.call(lambda: anext(items, _END))) is not _END:
            yield item

    @contextmanager
    def within(self, block: AbstractAsyncContextManager[T, Any]) -> Iterator[T]:
        """Enter and leave a block whose two ends may be in different tasks."""
        entered = self.call(block.__aenter__)
        raised: tuple[Any, Any, Any] = None, None, None
        try:
            yield entered
        except BaseException as error:
            raised = type(error), error, None
            raise
        finally:
            if not self.forked:
                with suppress(RuntimeClosedError):  # Closing has done all that leaving would.
                    self.call(lambda: block.__aexit__(*raised))

    def at_exit(self, close: Callable[[], None]) -> None:
        """Have `close` called as the interpreter exits, unless this has stopped by then."""

        def unless_in_use() -> None:
            if all(t.daemon or t is threading.main_thread() for t in threading.enumerate()):
                self._exit()

        self._close = close
        atexit.register(self._exit)
        # By `atexit`'s turn thread pools refuse work, and a backend or a judge may need one.
        with suppress(RuntimeError):  # The interpreter is exiting already.
            threading._register_atexit(unless_in_use)  # type: ignore[attr-defined]

    def _exit(self) -> None:
        if self._close:
            self._close()

    def stop(self) -> None:
        """Cancel what is still running, and end the thread."""
        with self._admitting:
            if not self._stopped:
                self._stopped, self._close = True, None
                atexit.unregister(self._exit)
                self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()

    def check(self) -> None:
        """Refuse a caller that could only wait for ever."""
        if self.forked:
            raise UsageError(
                "this MemCon was opened before the process forked, and its thread stayed with the "
                "parent. Call `MemCon.open_sync` in each worker instead: run gunicorn without "
                "--preload, and open it in Celery's `worker_process_init`"
            )
        if threading.current_thread() is self._thread:
            raise UsageError(
                "a backend, a policy or a callback cannot call its own blocking MemCon"
            )

    @contextmanager
    def _started(self, work: Callable[[], Awaitable[T]]) -> Iterator[Future[T]]:
        async def run() -> T:
            return await work()

        self.check()
        with self._admitting:
            if self._stopped:
                raise RuntimeClosedError(_CLOSED)
            future = asyncio.run_coroutine_threadsafe(run(), self._loop)
        try:
            yield future
        except CancelledError:
            raise RuntimeClosedError(_CLOSED) from None
        finally:
            future.cancel()

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._stopping.wait())
