"""Clearing deleted text from a SQLite store's files, while others go on writing.

`secure_delete` zeroes a deleted row, but not the copies of it that rebalancing left in the
unallocated middle of other pages (sqlite.org/fileformat.html, 1.6). `VACUUM` drops those, but
writers wait while it rewrites the file. Nothing reads those bytes, so we zero them in place.
"""

import os
import struct
import sys
import time
from collections.abc import Iterable
from pathlib import Path

from memcon_async.errors import StoreUnavailableError
from memcon_async.storage._sqlite_files import StoreFiles
from memcon_async.storage._sqlite_sql import PAGE_BYTES, SqliteSql

_HEADER_BYTES = {2: 12, 5: 12, 10: 8, 13: 8}
"""By a b-tree page's first byte. Any other page starts with a page number, or with zeroes."""
_MOST_PAGES = 2 << 24
"""Below this, the first byte of a page number is 0 or 1."""
_PAGES_A_READ = 64
_LOG_HEADER_BYTES, _FRAME_HEADER_BYTES = 32, 24
_READERS_WAIT_S = 5.0
_TRY_S = 0.1


def scrub(sql: SqliteSql) -> None:
    """Raises `StoreError` if any deleted text may be left."""
    files = sql.files
    assert files is not None
    descriptor = files.descriptor
    pages, moves_pages = sql.rows("SELECT * FROM pragma_page_count, pragma_auto_vacuum")[0]
    try:
        if descriptor is None or moves_pages or pages > _MOST_PAGES // 2:
            with sql.turn(lambda: sql.connection.execute("VACUUM")):
                pass
            _empty_log(sql, files, None)
            return
        _empty_log(sql, files, descriptor)
        # The file now stays as it is, and what others change meanwhile collects in the log.
        for first in range(2, os.fstat(descriptor).st_size // PAGE_BYTES + 1, _PAGES_A_READ):
            if sql.closing.is_set():
                raise StoreUnavailableError("the store was closed first")
            _zero_unallocated(descriptor, first, _PAGES_A_READ)
        _sync(descriptor)
        _empty_log(sql, files, descriptor)
        _sync(descriptor)
    except OSError as error:
        raise StoreUnavailableError(f"the disk failed ({error})") from error
    finally:
        files.thaw()


def _sync(descriptor: int) -> None:
    os.fsync(descriptor)
    if sys.platform == "darwin":  # There it stops at the disk's cache.
        import fcntl

        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


def _empty_log(sql: SqliteSql, files: StoreFiles, descriptor: int | None) -> None:
    """Move the log's pages to the database file, clear them there, and freeze that file.

    Emptying the log also makes every connection drop the pages that it has cached.
    """
    moved: set[int] = set()
    deadline = time.monotonic() + _READERS_WAIT_S
    while True:
        with sql.turn(lambda: True, _READERS_WAIT_S):
            files.thaw()
            if descriptor is not None:
                moved.update(_pages_in_log(files.log))
            give_way = time.monotonic() + _TRY_S
            while busy := sql.rows("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
                if time.monotonic() > give_way:
                    break
            sql.freeze()
            if not busy:
                for page in moved - {1}:
                    assert descriptor is not None
                    _zero_unallocated(descriptor, page, 1)
                return
        if time.monotonic() > deadline or sql.closing.is_set():
            raise StoreUnavailableError("another process kept using it")
        files.thaw()  # Another scrub may be waiting for us, as we are for it.
        time.sleep(_TRY_S)


def _pages_in_log(path: str) -> Iterable[int]:
    with Path(path).open("rb", buffering=0) as log:  # SQLite has no locks on this file to lose.
        size = os.fstat(log.fileno()).st_size
        for place in range(_LOG_HEADER_BYTES, size, _FRAME_HEADER_BYTES + PAGE_BYTES):
            if page := int.from_bytes(os.pread(log.fileno(), 4, place)):
                yield page


def _zero_unallocated(descriptor: int, first: int, count: int) -> None:
    offset = (first - 1) * PAGE_BYTES
    data = os.pread(descriptor, count * PAGE_BYTES, offset)
    for page in range(0, len(data), PAGE_BYTES):
        if header := _HEADER_BYTES.get(data[page]):
            cells, content = struct.unpack_from(">HH", data, page + 3)
            start, end = page + header + 2 * cells, page + min(content, PAGE_BYTES)
            if data.count(0, start, end) < end - start:
                os.pwrite(descriptor, bytes(end - start), offset + start)
