"""Keeps our share of each turn of the event loop short, however many agents are calling."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextvars import Context
from functools import partial
from time import perf_counter

_SLICE_S = 0.0005
"""About what one recall takes."""
_TURNS_A_WAKE = 3
"""A task that sleeps needs this many turns to run again, and so waits for one of ours at most."""


def signal(done: asyncio.Future[None]) -> None:
    if not done.done():  # Whoever waited may be gone.
        done.set_result(None)


class Pace:
    """Where others keep the turns long, it lets more through in each, so as not to be starved."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._context = Context()
        self._began: float | None = None
        self._last_turn_s = 0.0
        self._slice_s = _SLICE_S
        self._rest = 0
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

    async def turn(self) -> None:
        """Wait behind all that is yet to be woken."""
        woken = self._loop.create_future()
        if self._began is None:
            self._begin()
        self._waiting.append(partial(signal, woken))
        await woken

    def wake(self, call: Callable[[], None]) -> None:
        """Make a call that sets a task going: in order, and with turns between for other tasks."""
        if self._began is None:
            self._begin()
        self._waiting.append(call)
        if not self._rest:
            self._release(1)

    def _begin(self) -> None:
        self._began = perf_counter()
        self._loop.call_soon(self._turn, self._began, context=self._context)

    def _turn(self, began: float) -> None:
        turn_s = perf_counter() - began
        usual_s, self._last_turn_s = min(turn_s, self._last_turn_s), turn_s
        self._slice_s = max(_SLICE_S, usual_s / _TURNS_A_WAKE)
        self._began, self._rest = None, max(self._rest - 1, 0)
        if self._waiting or self._rest:
            self._begin()
            if not self._rest:
                self._release(max(1, int(usual_s / _SLICE_S) - 1))

    def _release(self, most: int) -> None:
        self._rest = _TURNS_A_WAKE
        for _ in range(min(most, len(self._waiting))):
            self._waiting.popleft()()
