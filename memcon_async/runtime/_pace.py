"""Keeps our share of each turn of the event loop short, however many agents are calling."""

import asyncio
from collections import deque
from contextvars import Context
from time import perf_counter

_SLICE_S = 0.0005
"""About what one recall takes."""
_TURNS_A_WAKE = 3
"""A task that sleeps needs this many turns to run again, and so waits for one of ours at most."""
_AVERAGED_TURNS = 32
_OUTLIER_S = 0.01
"""One long pause, such as the garbage collector's, says little of the turns to come."""


def signal(done: asyncio.Future[None]) -> None:
    if not done.done():  # Whoever waited may be gone.
        done.set_result(None)


class Pace:
    """Where others keep the turns long, it lets more through in each, so as not to be starved."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._context = Context()
        self._began: float | None = None
        self._woken_s = 0.0
        self._usual_s = 0.0
        """How long a turn takes, less the time of the tasks that we woke."""
        self._rest = 0
        self._waiting: deque[asyncio.Future[None]] = deque()

    def has_room(self) -> bool:
        """Whether more work may start in this turn."""
        return perf_counter() - self._begin() < max(_SLICE_S, self._usual_s / _TURNS_A_WAKE)

    async def breathe(self) -> None:
        """Let other tasks run, if it is their turn. A long job calls this between its steps."""
        if not self.has_room():
            await asyncio.sleep(0)

    async def turn(self) -> None:
        """Wait behind all that is yet to be woken."""
        woken = self._loop.create_future()
        self._begin()
        self._waiting.append(woken)
        await woken

    def wake(self, done: asyncio.Future[None]) -> None:
        """Set a waiting task going: in order, and with turns between for other tasks."""
        self._begin()
        self._waiting.append(done)
        if not self._rest:
            self._release()

    def _begin(self) -> float:
        if self._began is None:
            self._began = perf_counter()
            self._loop.call_soon(self._next_turn, self._began, context=self._context)
        return self._began

    def _next_turn(self, began: float) -> None:
        turn_s = min(perf_counter() - began - self._woken_s, max(_OUTLIER_S, 4 * self._usual_s))
        self._usual_s += (turn_s - self._usual_s) / _AVERAGED_TURNS
        self._began, self._woken_s, self._rest = None, 0.0, max(self._rest - 1, 0)
        if self._waiting or self._rest:
            self._begin()
            if not self._rest:
                self._release()

    def _release(self) -> None:
        self._rest = _TURNS_A_WAKE
        for _ in range(min(max(1, int(self._usual_s / _SLICE_S) - 1), len(self._waiting))):
            signal(self._waiting.popleft())
        self._loop.call_soon(self._woken_ran, context=self._context)

    def _woken_ran(self) -> None:
        self._woken_s = perf_counter() - self._begin()
