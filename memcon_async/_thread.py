"""A thread for blocking calls that goes on taking them while the interpreter exits.

The standard library's pools refuse work once the main thread has ended. By then other threads may
still be running episodes, and a store that is closed at exit has its last steps to write.
"""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")


class WorkThread:
    """Runs calls in order. It starts at once, as some Pythons start no thread during exit."""

    def __init__(self, name: str) -> None:
        self._calls: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name=name, daemon=True)
        self._thread.start()

    def run(self, call: Callable[[], T]) -> asyncio.Future[T]:
        """Return the call's result, to be awaited. Once it has begun, cancelling cannot stop it."""
        self._calls.put((call, result := Future[T]()))
        return asyncio.wrap_future(result)

    def close(self) -> None:
        """End the thread, after the calls that were sent."""
        self._calls.put(None)
        self._thread.join()

    def _serve(self) -> None:
        while sent := self._calls.get():
            call, result = sent
            if result.set_running_or_notify_cancel():
                try:
                    result.set_result(call())
                except BaseException as error:
                    result.set_exception(error)
            del sent, call, result  # They may hold much text.
