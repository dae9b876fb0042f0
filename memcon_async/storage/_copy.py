"""Copying a whole store, row for row, so that the copy is the same store in another place."""

import asyncio
import os
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial
from itertools import accumulate
from typing import Any

from memcon_async.errors import UsageError
from memcon_async.storage._database import Database, Sql
from memcon_async.storage._journal import PUBLISHED, marks
from memcon_async.storage._open import open_database

TABLES = {
    "journal": ("seq", "length(data)"),
    "episodes": ("number", "length(spec)"),
    "chunks": ("position", "length(body)"),
    "memories": ("seq", "length(summary) + length(body)"),
    "recalls": ("id", "length(facts) + coalesce(length(text), 0)"),
    "recall_keys": ("name, recall", "0"),
    "snapshots": ("scope, name", "length(body)"),
    "totals": ("scope, share, holdout", "0"),
    "revisions": ("ended", "0"),
    "reflections": ("scope", "0"),
    "backends": ("name", "0"),
    "deletions": ("seq", "length(names)"),
    "followers": ("backend, holder", "0"),
    "refused": ("backend, seq", "0"),
    "judging": ("seq", "0"),
    "head": ("store_id", "0"),
}
"""Each table's key, which is its first columns, and a row's size."""
UNPUBLISHED = ("staged", "publishing")
"""An import that is under way is left behind, with its rows beyond the journal's head."""

_PAGE_ROWS = 512
_PAGE_CHARACTERS = 4 << 20


async def copy_store(
    source: str | os.PathLike[str], destination: str | os.PathLike[str]
) -> dict[str, int]:
    """Copy the source as it is at one moment, in one transaction. Return each table's row count.

    Raises:
        UsageError: The destination holds something.
    """
    if not {os.fspath(source), os.fspath(destination)}.isdisjoint({"", ":memory:"}):
        raise UsageError("the source and the destination must be paths or postgresql:// URLs")
    loop = asyncio.get_running_loop()
    async with AsyncExitStack() as stack:
        origin = await open_database(source, create=False, read_only=True)
        try:
            target = await open_database(destination, create=True)
            stack.push_async_callback(target.aclose)
            await target.read(partial(_require_empty, name=str(target)))
            await origin.freeze()

            def read(work: Callable[[Sql], Any]) -> Any:
                return asyncio.run_coroutine_threadsafe(origin.read(work), loop).result()

            return await target.write(partial(_fill, target=target, read=read))
        finally:
            await origin.aclose()  # First, so that a copy that was cancelled fails and rolls back.


def _require_empty(sql: Sql, name: str) -> None:
    tables = [table for table in (*TABLES, *UNPUBLISHED) if table != "head"]
    if any(sql.rows(f"SELECT 1 FROM {table} LIMIT 1") for table in tables):
        raise UsageError(f"the destination, {name}, is not empty: name a new file or schema")


def _fill(sql: Sql, target: Database, read: Callable[[Any], Any]) -> dict[str, int]:
    _require_empty(sql, str(target))
    sql.run("DELETE FROM head")
    counts = {}
    for table, (key, _) in TABLES.items():
        after: tuple[Any, ...] = ()
        limit = 16
        while rows := read(partial(_page, table=table, after=after, limit=limit)):
            insert = f"INSERT INTO {table} VALUES ({marks(rows[0])})"
            sql.many(insert, rows[:-1])
            sql.run(insert, *rows[-1])  # It waits, so pages cannot pile up on the way out.
            after, limit = rows[-1][: key.count(",") + 1], min(2 * len(rows), _PAGE_ROWS)
        counts[table] = sql.rows(f"SELECT count(*) FROM {table}")[0][0]
    return counts


def _page(sql: Sql, table: str, after: tuple[Any, ...], limit: int) -> list[Any]:
    key, size = TABLES[table]
    where = f"({key}) > ({marks(after)})" if after else "1 = 1"
    where += f" AND {PUBLISHED}" * (key == "seq")
    rest = f"FROM {table} WHERE {where} ORDER BY {key} LIMIT ?"
    sizes = accumulate(size for (size,) in sql.rows(f"SELECT {size} {rest}", *after, limit))
    fitting = sum(total <= _PAGE_CHARACTERS for total in sizes)
    return sql.rows(f"SELECT * {rest}", *after, max(fitting, 1))
