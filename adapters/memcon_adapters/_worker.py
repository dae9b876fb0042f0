"""Threads for blocking calls that, unlike the event loop's shared ones, end when told to."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar, TypeVarTuple

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


class Worker:
    """Runs calls off the event loop, in order if it has one thread. It restarts when next used."""

    def __init__(self, name: str, threads: int = 1) -> None:
        self._name = name
        self._threads = threads
        self._pool: ThreadPoolExecutor | None = None
        self._calls: set[Future[Any]] = set()

    async def run(self, call: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """Return the call's result. If cancelled, a call that has begun still runs to its end."""
        self._pool = self._pool or ThreadPoolExecutor(self._threads, f"memcon-{self._name}")
        future = self._pool.submit(call, *arguments)
        self._calls.add(future)
        future.add_done_callback(self._calls.discard)
        return await asyncio.wrap_future(future)

    async def aclose(self) -> None:
        pool, self._pool = self._pool, None
        if pool is None:
            return
        pool.shutdown(wait=False)
        calls = map(asyncio.wrap_future, self._calls.copy())
        await asyncio.gather(*calls, return_exceptions=True)
        pool.shutdown()
