"""A SQLite connection on its own thread. All that we use of aiosqlite's private members is here.

Its public API sends one statement at a time, so a cancelled task could leave half a transaction
open for the next commit to save. We send a whole function instead, which nothing can interrupt.

SQLite keeps a record of each file's locks in the process. A forked child would inherit that record
without the locks, and wait for a writer that it does not have. So a fork waits until no connection
is at work, and the child clears the record by closing its copies before it next connects.
"""

import os
import sqlite3
import threading
import time
from collections.abc import Callable
from functools import cache
from typing import Any, Self, TypeVar
from weakref import WeakSet

import aiosqlite

from memcon_async.errors import StoreError

T = TypeVar("T")

_FORK_WAIT_S = 2.0

_open: "WeakSet[SqliteThread]" = WeakSet()
_forking = threading.Lock()
_paused: "list[SqliteThread]" = []
_inherited: list[sqlite3.Connection] = []
_inherited_at_work: set[str] = set()


class SqliteThread:
    def __init__(self, connection: aiosqlite.Connection, address: str) -> None:
        self._connection, self._raw = connection, connection._conn
        self._file = os.path.realpath(address)
        self._working = threading.Lock()
        self.closed = False
        _watch_forks()
        with _forking:
            _open.add(self)

    @classmethod
    async def connect(cls, address: str, **options: Any) -> Self:
        """Connect, with the options of `sqlite3.connect`. A failure leaves no thread behind."""
        _disinherit(address)
        connection = aiosqlite.connect(address, check_same_thread=False, **options)
        _thread(connection).daemon = True  # A store that is never closed must not hold up exit.
        try:
            await connection
        except sqlite3.Error:
            _thread(connection).join()
            raise
        return cls(connection, address)

    async def run(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Run `work` on the thread, to its end even if the caller is cancelled."""

        def call() -> T:  # aiosqlite logs its repr, and a partial's would hold users' text.
            with self._working:
                return work(self._raw)

        result: T = await self._connection._execute(call)  # type: ignore[no-untyped-call]
        return result

    async def aclose(self) -> None:
        """Close the connection after the work that was sent, and end the thread."""
        if self.closed:
            return
        self.closed = True
        try:
            await self.run(sqlite3.Connection.close)  # aiosqlite's own would not hold up a fork.
        finally:
            await self._connection.close()
        _thread(self._connection).join()


def _thread(connection: Any) -> threading.Thread:
    """In aiosqlite 0.21, which CrewAI pins, a connection is its own thread."""
    thread: threading.Thread = getattr(connection, "_thread", connection)
    return thread


@cache
def _watch_forks() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_pause, after_in_parent=_resume, after_in_child=_let_go)


def _pause() -> None:
    _forking.acquire()
    deadline = time.monotonic() + _FORK_WAIT_S
    for each in _open:
        if each._working.acquire(timeout=max(deadline - time.monotonic(), 0)):
            _paused.append(each)


def _resume() -> None:
    while _paused:
        _paused.pop()._working.release()
    _forking.release()


def _let_go() -> None:
    for each in _open:
        if each in _paused:
            _inherited.append(each._raw)
        elif each._file != os.path.realpath(":memory:"):
            _inherited_at_work.add(each._file)
    _open.clear()
    _resume()


def _disinherit(address: str) -> None:
    with _forking:
        while _inherited:
            _inherited.pop().close()
    if os.path.realpath(address) in _inherited_at_work:
        raise StoreError(
            f"this process was forked during a long call on {address}, so SQLite cannot use that "
            'file here: fork before opening the store, or start workers with the "spawn" method'
        )
