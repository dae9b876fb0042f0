"""The journal in one SQLite file, which several processes may share."""

import os
import sqlite3
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Self, TypeVar

import anyio

from memcon_async.errors import StoreError
from memcon_async.storage._database import LOCK_WAIT_S, Sql, StoreFullError, StoreLockedError
from memcon_async.storage._schema import MIGRATIONS, check_format, migrate
from memcon_async.storage._sqlite_files import StoreFiles
from memcon_async.storage._sqlite_scrub import scrub
from memcon_async.storage._sqlite_sql import PAGE_BYTES, SqliteSql, error_code
from memcon_async.storage._sqlite_thread import SqliteThread

T = TypeVar("T")

_OLDEST_SQLITE = (3, 25)
"""The first with window functions."""
_APPLICATION_ID = int.from_bytes(b"MCon")
_POLL_S = 0.2
_CAUSES = {
    sqlite3.SQLITE_CANTOPEN: "cannot be opened: check that it and its folder can be written to",
    sqlite3.SQLITE_CORRUPT: "is damaged or truncated: restore it from a backup",
    sqlite3.SQLITE_FULL: "cannot grow: the disk is full",
    sqlite3.SQLITE_IOERR: "cannot be read or written: the disk is failing or full",
    sqlite3.SQLITE_NOTADB: "is not a MemCon store, nor any SQLite database",
    sqlite3.SQLITE_READONLY: "is read-only, or its folder is",
}


class SqliteDatabase:
    """One connection writes and another reads, so that a recall never waits for a commit."""

    def __init__(self, address: str, *, read_only: bool) -> None:
        self.lasting = address != ":memory:"
        self.read_only = read_only
        self._address = address
        self._connections: list[SqliteThread] = []
        self._files: StoreFiles | None = None
        self._scrubber: tuple[SqliteThread, StoreFiles] | None = None
        self._scrubbing = anyio.Lock()
        self._unlocked_since: int | None = None
        """When the file was last changed, if it is being read without any lock."""
        self._durable = True
        self._closing = threading.Event()

    def __str__(self) -> str:
        return self._address

    @classmethod
    async def open(cls, address: str, *, create: bool, read_only: bool = False) -> Self:
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise StoreError(
                f"this Python has SQLite {sqlite3.sqlite_version}, and a store needs 3.25 or "
                "later: use a newer Python, or a postgresql:// store"
            )
        self = cls(address, read_only=read_only)
        try:
            await self._open(create=create)
        except BaseException:
            await self.aclose()
            raise
        return self

    async def read(self, work: Callable[[Sql], T]) -> T:
        try:
            return await self._call(self._connections[-1], lambda sql: sql.read(work))
        finally:
            if self._unlocked_since and self._unlocked_since != _modified(self._address):
                raise StoreError(f"{self._address} was changed while it was being read: try again")

    async def write(
        self, work: Callable[[Sql], T], *, durable: bool = True, wait_s: float = LOCK_WAIT_S
    ) -> T:
        def commit(sql: SqliteSql) -> T:
            if durable != self._durable:
                level = "FULL" if durable else "NORMAL"
                sql.insist(partial(sql.connection.execute, f"PRAGMA synchronous = {level}"), wait_s)
                self._durable = durable
            return sql.transaction(checked, wait_s)

        def checked(sql: Sql) -> T:
            # A newer release may have upgraded the store since this one opened it.
            check_format(sql.rows("PRAGMA user_version")[0][0], self._address)
            return work(sql)

        if self.read_only:
            raise StoreError(f"{self._address} {_CAUSES[sqlite3.SQLITE_READONLY]}")
        return await self._call(self._connections[0], commit)

    def check(self) -> None:
        if self._files is not None:
            self._files.check()

    async def freeze(self) -> None:
        def begin(sql: SqliteSql) -> None:
            sql.freeze()
            sql.run("BEGIN")
            sql.rows("SELECT 1 FROM head")

        await self._call(self._connections[-1], begin)

    async def changed(self) -> None:
        await (anyio.sleep(_POLL_S) if self.lasting else anyio.sleep_forever())

    async def scrub(self) -> str | None:
        if self._files is None:
            return None
        async with self._scrubbing:
            if self._scrubber is None:
                self.check()
                # With a connection and locks of its own, it takes turns with our writer.
                files = self._open_files()
                self._scrubber = await self._connect(wait_s=0.002), files
            await self._call(self._scrubber[0], scrub, self._scrubber[1])
        return None

    async def aclose(self) -> None:
        self._closing.set()
        with anyio.CancelScope(shield=True):
            for connection in reversed(self._connections[1:]):
                await connection.aclose()
            if self._scrubber is not None:
                await self._scrubber[0].aclose()
                self._scrubber[1].close()
            try:
                for connection in self._connections[:1]:
                    if self._files is not None and not connection.closed:
                        await connection.run(partial(_hand_back, self._files))
                    await connection.aclose()
            finally:
                if self._files is not None:
                    self._files.close()

    async def _open(self, *, create: bool) -> None:
        uri = self._locate(create=create) if self.lasting else None
        first = await self._connect(uri)
        self._connections.append(first)
        try:
            found = await self._call(first, self._format)
        except StoreFullError:
            if uri or not self.read_only:
                raise
            await self._connections.pop().aclose()  # There is no room for the log's index.
            uri = self._without_locks()
            self._connections.append(first := await self._connect(uri))
            found = await self._call(first, self._format)
        if not found and not create:
            raise StoreError(f"there is no store at {self._address}")
        if self.read_only and found < len(MIGRATIONS):
            # The file stays as it is, and a temporary copy is upgraded.
            self._connections.append(await self._connect("file:"))
            await self._call(self._connections[1], partial(self._upgrade_copy, uri=uri))
        elif uri is None:
            await self._call(first, partial(self._prepare, found=found))
            if self.lasting:
                self._connections.append(await self._connect())

    def _locate(self, *, create: bool) -> str | None:
        """Check the path. If it is read-only, return a URI by which SQLite creates no file."""
        path = Path(self._address).expanduser().absolute()
        self._address = str(path)
        if _check_path(path, create=create):
            return None
        self.read_only = True
        path = path.resolve()
        if Path(f"{path}-wal").exists() and Path(f"{path}-shm").exists():
            return f"{path.as_uri()}?mode=ro"
        return self._without_locks()

    def _without_locks(self) -> str:
        path = Path(self._address).resolve()
        self._unlocked_since = _modified(self._address)
        if Path(f"{path}-wal").exists():
            return f"{path.as_uri()}?mode=ro&vfs={'win32' if os.name == 'nt' else 'unix'}-none"
        return f"{path.as_uri()}?mode=ro&immutable=1"

    async def _connect(self, uri: str | None = None, wait_s: float = LOCK_WAIT_S) -> SqliteThread:
        try:
            connection = await SqliteThread.connect(
                uri or self._address, isolation_level=None, timeout=wait_s, uri=bool(uri)
            )
        except sqlite3.Error as error:
            raise self._explain(error) from error
        await connection.run(partial(_set_up, uri=uri))
        return connection

    async def _call(
        self,
        connection: SqliteThread,
        work: Callable[[SqliteSql], T],
        files: StoreFiles | None = None,
    ) -> T:
        if connection.closed:
            raise StoreError(f"{self._address} has been closed")
        try:
            return await connection.run(
                lambda raw: work(SqliteSql(raw, self._address, files or self._files, self._closing))
            )
        except sqlite3.Error as error:
            raise self._explain(error) from error

    def _explain(self, error: sqlite3.Error) -> StoreError:
        code = error_code(error)
        if code == sqlite3.SQLITE_BUSY:
            return StoreLockedError(f"another process keeps {self._address} to itself")
        kind = StoreFullError if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR) else StoreError
        return kind(f"{self._address} {_CAUSES.get(code, 'failed')} ({error})")

    def _prepare(self, sql: SqliteSql, found: int) -> None:
        if not found and self.lasting:
            with suppress(PermissionError):  # Someone else made the file, and chose its mode.
                Path(self._address).chmod(0o600)
        sql.run(f"PRAGMA page_size = {PAGE_BYTES}")
        sql.insist(lambda: sql.rows("PRAGMA journal_mode = WAL"))
        sql.run("PRAGMA synchronous = FULL")
        sql.run("PRAGMA journal_size_limit = 67108864")
        if self.lasting:
            self._format(sql)  # The first read makes the log and its index.
            sql.files = self._files = self._open_files()
        sql.run("PRAGMA busy_timeout = 2")  # From here on, `insist` does the waiting.
        if found == 1 < len(MIGRATIONS):
            # Format 1 was written without `secure_delete`, so its free space may hold text.
            with sql.turn(lambda: self._format(sql) > 1 or sql.connection.execute("VACUUM")):
                pass
        if found < len(MIGRATIONS):
            sql.transaction(self._upgrade)

    def _open_files(self) -> StoreFiles:
        try:
            return StoreFiles(self._address)
        except OSError as error:
            raise StoreError(f"{self._address} cannot be opened: {error}") from error

    def _format(self, sql: Sql) -> int:
        application, found, tables = sql.rows(
            "SELECT *, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        )[0]
        if application != _APPLICATION_ID and (application or found or tables):
            raise StoreError(
                f"{self._address} is another program's SQLite database, not a MemCon store"
            )
        check_format(found, self._address)
        return int(found)

    def _upgrade(self, sql: Sql) -> None:
        # Asked again under the lock: another process may have been first.
        migrate(sql, self._format(sql), key="INTEGER PRIMARY KEY")
        sql.run(f"PRAGMA application_id = {_APPLICATION_ID}")
        sql.run(f"PRAGMA user_version = {len(MIGRATIONS)}")

    def _upgrade_copy(self, sql: SqliteSql, uri: str | None) -> None:
        address = uri or self._address
        with closing(sqlite3.connect(address, timeout=LOCK_WAIT_S, uri=bool(uri))) as source:
            _set_up(source, uri)
            source.backup(sql.connection)
        sql.transaction(self._upgrade)


def _set_up(connection: sqlite3.Connection, uri: str | None) -> None:
    connection.execute("PRAGMA secure_delete = ON")
    connection.execute("PRAGMA fullfsync = ON")  # A plain fsync on macOS stops at the disk's cache.
    if uri and uri.endswith("-none"):
        connection.execute("PRAGMA locking_mode = EXCLUSIVE")  # The log's index is then in memory.


def _hand_back(files: StoreFiles, _: sqlite3.Connection) -> None:
    files.hand_back()


def _modified(path: str) -> int | None:
    with suppress(OSError):
        return Path(path).stat().st_mtime_ns
    return None


def _check_path(path: Path, *, create: bool) -> bool:
    """Raise unless the store can be opened as asked, and return whether it can be written to."""
    try:
        if path.is_dir():
            raise StoreError(f"{path} is a folder: name a file in it")
        if not path.exists():
            if not create:
                raise StoreError(f"there is no store at {path}")
            if not path.parent.is_dir():
                raise StoreError(f"the folder {path.parent} does not exist: create it first")
            if not _may_write(path.parent):
                raise StoreError(f"the folder {path.parent} is read-only")
            return True
        # SQLite would take a stub for an empty database, and pad a torn last page.
        if path.stat().st_size % PAGE_BYTES:
            raise StoreError(f"{path} is not a MemCon store, or is damaged or truncated")
        writable = _may_write(path) and _may_write(path.resolve().parent)
    except (OSError, ValueError) as error:
        raise StoreError(f"{path} cannot be opened: {error}") from error
    if create and not writable:
        raise StoreError(f"{path} is read-only, or its folder is: to read it, pass create=False")
    return writable


def _may_write(path: Path) -> bool:
    return os.access(path, os.W_OK, effective_ids=os.access in os.supports_effective_ids)
