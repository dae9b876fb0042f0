"""Keeps our share of each turn of the event loop short, however many agents are calling."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextvars import Context
from time import perf_counter

_SLICE_S = 0.0005
"""About what one recall takes."""
_LONGEST_SLICE_S = 0.005
_SHARE = 0.25
"""Where others make the loop's turns long, we take this much of each, so as not to starve."""


class Pace:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._context = Context()
        self._began: float | None = None
        self._slice_s = _SLICE_S
        self._woken = False
        self._waiting: deque[Callable[[], None]] = deque()

    def has_room(self) -> bool:
        """Whether more work may start in this turn."""
        if self._began is None:
            self._begin()
            return True
        return perf_counter() - self._began < self._slice_s

    async def breathe(self) -> None:
        """Let other tasks run, if it is their turn. A long job calls this between its steps."""
        if not self.has_room():
            await asyncio.sleep(0)

    def wake(self, call: Callable[[], None]) -> None:
        """Make a call that sets a task going: in order, and one in a turn."""
        if self._woken:
            self._waiting.append(call)
            return
        if self._began is None:
            self._begin()
        self._woken = True
        call()

    def _begin(self) -> None:
        self._began = perf_counter()
        self._loop.call_soon(self._turn, self._began, context=self._context)

    def _turn(self, began: float) -> None:
        share_s = max(_SLICE_S, (perf_counter() - began) * _SHARE)
        self._slice_s = min(share_s, _LONGEST_SLICE_S)
        self._began, self._woken = None, bool(self._waiting)
        if self._waiting:
            self._begin()
            for _ in range(min(int(share_s / _SLICE_S), len(self._waiting))):
                self._waiting.popleft()()
