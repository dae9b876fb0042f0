"""A PostgreSQL connection on a thread of its own, which is made again whenever it is lost."""

import asyncio
import re
import socket
import time
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, overload

import anyio
import psycopg

from memcon_async._thread import WorkThread
from memcon_async.errors import StoreError, StoreUnavailableError
from memcon_async.storage._database import StoreFullError, StoreLockedError
from memcon_async.storage._postgres_session import NoAnswerError, Session
from memcon_async.storage._postgres_url import Address

T = TypeVar("T")
U = TypeVar("U")

# SQLSTATE prefixes: a lost or ended connection; then a standby, a deadlock, a shortage of memory or
# connections, and a cancelled statement.
_LOST = ("08", "25P03", "57P")
_PASSING = (*_LOST, "25006", "40", "53200", "53300", "57014")
_BLOCKED = {"53100": StoreFullError, "55P03": StoreLockedError}
# A refusal to connect comes without an SQLSTATE.
_REFUSED = re.compile(
    'authentication|no password|pg_hba|permission denied|not permitted|" does not exist'
    "|invalid |bad value|certificate|does not support SSL"
)
_SLOW_S = 1.0


class PostgresConnection:
    """Runs blocking work on one connection, in the order asked. No error shows the password."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self.reconnects = True
        self._thread = WorkThread("memcon-postgres")
        self._interrupt, self._closer = socket.socketpair()
        self._session: Session | None = None
        self._has_connected = False
        self._closed = False
        self._timed_out = (0.0, "")

    @overload
    async def call(self, work: Callable[[Session], T]) -> T: ...
    @overload
    async def call(self, work: Callable[[Session], T], then: Callable[[Session, T], U]) -> U: ...
    async def call(self, work: Callable[[Session], Any], then: Any = None) -> Any:
        """Run `work`, and `then` on its result. If either raises, any transaction is rolled back.

        `work` runs again if its connection turns out to be stale. `then` never runs twice.

        Raises:
            StoreUnavailableError: The server is out of reach for now.
            StoreError: It refused.
        """
        if self._closed:
            raise StoreError(f"the connection to {self.address} has been closed")
        return await self._thread.run(partial(self._call, time.monotonic(), work, then))

    async def aclose(self) -> None:
        """Interrupt the work in hand, and end the connection and its thread."""
        if not self._closed:
            self._closed = True
            self._closer.close()
            with anyio.CancelScope(shield=True):
                await asyncio.shield(self._thread.run(self._end))
            self._thread.close()

    def _call(self, asked_at: float, work: Callable[[Session], Any], then: Any) -> Any:
        started_at = time.monotonic()
        if self._closed:
            raise StoreError(f"the connection to {self.address} has been closed")
        if asked_at < self._timed_out[0]:  # Those in the queue do not each wait their own turn out.
            raise StoreUnavailableError(self._timed_out[1])
        try:
            result = self._start(work)
            return then(self._session, result) if then else result
        except psycopg.Error as error:
            failure = self._explain(error)
            self._drop()
        except BaseException:
            self._drop()
            raise
        if isinstance(failure, StoreUnavailableError) and time.monotonic() > started_at + _SLOW_S:
            self._timed_out = (time.monotonic(), str(failure))
        raise failure  # Out here it has no context: psycopg's error holds the password.

    def _start(self, work: Callable[[Session], T]) -> T:
        if self._session is not None:
            try:
                return work(self._session)
            except psycopg.Error as error:
                if isinstance(error, NoAnswerError) or not _among(error, _LOST):
                    raise
                self._drop()
        if not self.reconnects:
            raise psycopg.OperationalError("the connection was lost")
        self._session = Session(self.address, self._interrupt)
        self._has_connected = True
        self._session.set_up()
        return work(self._session)

    def _explain(self, error: psycopg.Error) -> StoreError:
        cause = " ".join(str(error).split())
        if blocked := _BLOCKED.get(error.sqlstate or ""):
            return blocked(f"{self.address} is unavailable: {cause}")
        # Once it has worked, a refusal is an outage like any other, which agents must outlive.
        refused = not self._has_connected and _REFUSED.search(cause)
        if _among(error, _PASSING) and not refused:
            return StoreUnavailableError(f"{self.address} is unavailable: {cause}")
        return StoreError(f"{self.address} refused: {cause}")

    def _drop(self) -> None:
        if self._session is not None:
            self._session.close()
            self._session = None

    def _end(self) -> None:
        self._drop()
        self._interrupt.close()


def _among(error: psycopg.Error, states: tuple[str, ...]) -> bool:
    if error.sqlstate is None:
        return isinstance(error, psycopg.OperationalError)
    return error.sqlstate.startswith(states)
