"""A SQLite store's three files, kept safe from the rest of the process and from deletion.

SQLite's locks belong to the process, which loses them all when any code in it closes any descriptor
of the file: reading `memory.db` once is enough (sqlite.org/howtocorrupt.html, 2.2). Other processes
then take the store for unused, and delete its log or write beside us. A lock on an open file
description is lost only with its own descriptor, and SQLite respects it like its own. So we double
each lock that matters, on the bytes that sqlite.org/walformat.html gives.

Where the system has no such locks, only the check for deleted files is made. Windows needs no more.
"""

import os
import secrets
import struct
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple
from weakref import WeakSet

from memcon_async.errors import StoreError

if sys.platform != "win32":
    import fcntl


class _Bytes(NamedTuple):
    file: int
    start: int
    length: int = 1


_DATABASE, _INDEX = range(2)
_IN_USE = _Bytes(_DATABASE, 0x40000002, 510)
"""While it is shared, no one who closes the store deletes its log."""
_INDEX_IN_USE = _Bytes(_INDEX, 128)
"""While it is shared, no one who opens the store empties the log's index."""
_FROZEN = _Bytes(_INDEX, 123)
"""While it is shared, no checkpoint writes to the database file, and so the log only grows."""
_TURN = _Bytes(_DATABASE, 0x40000200)
"""Our own write lock. SQLite's would be refused if we held its byte."""

_open: "WeakSet[StoreFiles]" = WeakSet()


@cache
def _close_in_children() -> None:
    """A forked child shares our locks, and would keep them after this process was killed."""

    def close_all() -> None:
        for files in list(_open):
            files.close()

    os.register_at_fork(after_in_child=close_all)


def _identity(path: str) -> tuple[int, int] | None:
    try:
        found = os.stat(path)  # noqa: PTH116  It runs around every commit, and `Path` is slower.
    except OSError:
        return None
    return found.st_dev, found.st_ino


class StoreFiles:
    """Made once SQLite has the store open in WAL mode. Only `check` is for several threads."""

    def __init__(self, path: str) -> None:
        self.path = os.path.realpath(path)
        self.log = f"{self.path}-wal"
        index = f"{self.path}-shm"
        self._identities = {name: _identity(name) for name in (self.path, self.log, index)}
        self._modified = Path(self.path).stat().st_mtime_ns
        self._canary = _Bytes(_INDEX, 4096 + secrets.randbits(30))
        self._descriptors: list[int] = []
        self._locking = False
        if None in self._identities.values():
            raise FileNotFoundError("its log was deleted meanwhile")
        if sys.platform not in ("linux", "darwin") or not hasattr(fcntl, "F_OFD_SETLK"):
            return
        _close_in_children()
        _open.add(self)
        for name in (self.path, index):
            self._descriptors.append(os.open(name, os.O_RDWR))
        with suppress(OSError):  # The file system may have no such locks.
            self._lock(_IN_USE, fcntl.F_RDLCK)
            self._lock(_INDEX_IN_USE, fcntl.F_RDLCK)
            self._lock_for_process(self._canary)
            self._locking = self._is_locked(self._canary)

    @property
    def descriptor(self) -> int | None:
        """The database file's, unless the system lacks the locks."""
        return self._descriptors[_DATABASE] if self._locking else None

    def check(self) -> None:
        """Raise unless the files that SQLite writes to are those that others would open."""
        for name, identity in self._identities.items():
            if _identity(name) != identity:
                raise StoreError(
                    f"{name} was deleted, moved or replaced while the store was open, so nothing "
                    "more can be stored: open the store again"
                )
        with suppress(OSError):
            self._modified = os.stat(self.path).st_mtime_ns  # noqa: PTH116

    def take_turn(self) -> bool:
        """Become the only one to write or checkpoint, if no one else is."""
        return not self._locking or self._lock(_TURN, fcntl.F_WRLCK)

    def end_turn(self) -> None:
        if self._locking:
            self._lock(_TURN, fcntl.F_UNLCK)

    def freeze(self) -> bool:
        """Keep checkpoints away from what is being read, unless one is under way."""
        return not self._locking or self._lock(_FROZEN, fcntl.F_RDLCK)

    def thaw(self) -> None:
        if self._locking:
            self._lock(_FROZEN, fcntl.F_UNLCK)

    def readers_were_exposed(self) -> bool:
        """Whether the process has lost its locks on the log's index since this was last asked."""
        if not self._locking or self._is_locked(self._canary):
            return False
        self._lock_for_process(self._canary)
        return True

    def hand_back(self) -> None:
        """Let SQLite fold the log into the database as it closes, if that can do no harm.

        It would do harm if the log was deleted and someone else has written since.
        """
        if not self._descriptors:
            return
        with suppress(OSError):
            log = _identity(self.log)
            untouched = os.fstat(self._descriptors[_DATABASE]).st_mtime_ns == self._modified
            if log == self._identities[self.log] or (log is None and untouched):
                for held in (_IN_USE, _INDEX_IN_USE):  # Newer versions of SQLite look at both.
                    self._lock_for_process(held)
                    self._lock(held, fcntl.F_UNLCK)

    def close(self) -> None:
        self._locking = False
        while self._descriptors:
            os.close(self._descriptors.pop())

    def _lock_for_process(self, where: _Bytes) -> None:
        fcntl.lockf(
            self._descriptors[where.file], fcntl.LOCK_SH | fcntl.LOCK_NB, where.length, where.start
        )

    def _lock(self, where: _Bytes, kind: int) -> bool:
        try:
            fcntl.fcntl(self._descriptors[where.file], fcntl.F_OFD_SETLK, _request(where, kind))
        except (BlockingIOError, PermissionError):
            return False
        return True

    def _is_locked(self, where: _Bytes) -> bool:
        asked = _request(where, fcntl.F_WRLCK)
        found = fcntl.fcntl(self._descriptors[where.file], fcntl.F_OFD_GETLK, asked)
        (kind,) = struct.unpack_from("h", found, 20 if sys.platform == "darwin" else 0)
        return bool(kind != fcntl.F_UNLCK)


def _request(where: _Bytes, kind: int) -> bytes:
    """Return a `struct flock`."""
    if sys.platform == "darwin":
        return struct.pack("qqihh", where.start, where.length, 0, kind, os.SEEK_SET)
    return struct.pack("hhqqi0q", kind, os.SEEK_SET, where.start, where.length, 0)
