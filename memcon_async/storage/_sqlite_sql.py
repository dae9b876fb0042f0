"""One blocking SQLite connection, and how it waits for others."""

import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from memcon_async.storage._database import LOCK_WAIT_S, Sql, StoreLockedError
from memcon_async.storage._sqlite_files import StoreFiles

T = TypeVar("T")

PAGE_BYTES = 4096


def error_code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


class SqliteSql:
    """`files` is `None` for a store that is private, read-only or not yet set up."""

    def __init__(
        self,
        connection: sqlite3.Connection,
        name: str,
        files: StoreFiles | None,
        closing: threading.Event,
    ) -> None:
        self.connection = connection
        self.files = files
        self.closing = closing
        self._name = name

    def rows(self, statement: str, *values: Any) -> list[Any]:
        return self.connection.execute(statement, values).fetchall()

    def run(self, statement: str, *values: Any) -> int:
        return self.connection.execute(statement, values).rowcount

    def queue(self, statement: str, *values: Any) -> None:
        self.connection.execute(statement, values)

    def many(self, statement: str, rows: Iterable[Sequence[Any]]) -> None:
        self.connection.executemany(statement, rows)

    def insist(self, attempt: Callable[[], object], wait_s: float = LOCK_WAIT_S) -> None:
        """Try for a lock until `attempt` returns something true.

        SQLite's own wait backs off to 100 ms, which lets busy processes starve another, and it
        does not wait at all to change the journal mode.
        """
        deadline = time.monotonic() + wait_s
        while True:
            try:
                if attempt():
                    return
            except sqlite3.OperationalError as error:
                if error_code(error) != sqlite3.SQLITE_BUSY:
                    raise
            if time.monotonic() > deadline or self.closing.is_set():
                raise StoreLockedError(f"another process keeps {self._name} to itself")
            time.sleep(0.001)

    @contextmanager
    def turn(self, attempt: Callable[[], object], wait_s: float = LOCK_WAIT_S) -> Iterator[None]:
        """Be the only one to write or checkpoint, from when `attempt` returns something true."""
        files = self.files

        def take() -> bool:
            if files is None:
                return bool(attempt())
            taken = False
            try:
                if files.take_turn():
                    files.check()
                    taken = bool(attempt())
            finally:
                if not taken:
                    files.end_turn()
            return taken

        self.insist(take, wait_s)
        try:
            yield
        finally:
            if files is not None:
                files.end_turn()

    def transaction(self, work: Callable[[Sql], T], wait_s: float = LOCK_WAIT_S) -> T:
        with self.turn(lambda: self.connection.execute("BEGIN IMMEDIATE"), wait_s), self.connection:
            result = work(self)
        if self.files is not None:
            self.files.check()  # A commit to a deleted file succeeds.
        return result

    def freeze(self) -> None:
        if self.files is not None:
            self.insist(self.files.freeze)

    def read(self, work: Callable[[Sql], T]) -> T:
        """Run `work`, and again if a checkpoint may have changed pages beneath it."""
        if self.files is None or self.connection.in_transaction:
            return work(self)
        try:
            result = work(self)
        except Exception:
            if not self.files.readers_were_exposed():
                raise
        else:
            if not self.files.readers_were_exposed():
                return result
        self.freeze()
        try:
            self.run("PRAGMA shrink_memory")  # It may have cached such a page.
            return work(self)
        finally:
            self.files.thaw()
