"""Texts that wait for the embedder at the same time share a call. No task of ours is needed."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from itertools import islice

import anyio
import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]

_BATCH = 32


@dataclass(eq=False, slots=True)
class _Request:
    text: str
    call: anyio.Event | None = None
    answer: Vectors | Exception | None = None


class Batcher:
    """Makes at most `calls` calls at once, each in the task of one of those who wait."""

    def __init__(self, embed: Callable[[list[str]], Awaitable[Vectors]], *, calls: int) -> None:
        self._embed = embed
        self._calls = anyio.Semaphore(calls)
        self._free: dict[_Request, None] = {}
        self._wanted: set[_Request] = set()

    async def ask(self, texts: Sequence[str]) -> dict[str, Vectors]:
        requests = dict.fromkeys(map(_Request, texts))
        self._free.update(requests)
        self._wanted.update(requests)
        vectors = {}
        try:
            for request in requests:
                while request.answer is None:
                    await (request.call.wait() if request.call else self._lead(request))
                if isinstance(request.answer, Exception):
                    raise request.answer
                vectors[request.text] = request.answer
        finally:
            self._wanted.difference_update(requests)
            for request in requests:
                self._free.pop(request, None)
        return vectors

    async def _lead(self, own: _Request) -> None:
        async with self._calls:
            if own not in self._free:
                return
            batch, call = dict.fromkeys([own, *islice(self._free, _BATCH)]), anyio.Event()
            if len(batch) > _BATCH:
                batch.popitem()
            for request in batch:
                request.call = call
                del self._free[request]
            try:
                distinct = list(dict.fromkeys(request.text for request in batch))
                vectors = dict(zip(distinct, await self._embed(distinct), strict=True))
                for request in batch:
                    request.answer = vectors[request.text]
            except Exception as error:
                for request in batch:
                    request.answer = error
            finally:
                for request in batch:
                    request.call = None
                    if request.answer is None and request in self._wanted:
                        self._free[request] = None  # This task was cancelled: another takes over.
                call.set()
