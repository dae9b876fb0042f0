"""From a store's address to its database."""

import os
import re
import sys
from contextlib import closing
from importlib import import_module
from typing import TYPE_CHECKING

from memcon_async._thread import WorkThread
from memcon_async.errors import MissingExtraError, UsageError
from memcon_async.storage._database import Database
from memcon_async.storage._sqlite import SqliteDatabase

if TYPE_CHECKING:
    from memcon_async.storage._postgres_connection import PostgresConnection

# Wider than what is valid: taken for a path, a mistyped URL would be quoted in errors.
_POSTGRES = re.compile(
    r"^\W*postgres(ql)?(\+\w+)?:|(^|\s)(password|dbname)\s*=|^[^/\\:]+:[^/\\]+@",
    re.IGNORECASE,
)


async def open_database(
    store: str | os.PathLike[str], *, create: bool, read_only: bool = False
) -> Database:
    """Open the store, bringing its format up to date. Without `create`, it must exist.

    A SQLite store of an older format that is only read stays as it is.
    """
    address = os.fspath(store)
    if _POSTGRES.search(address):
        await _import_driver()
        from memcon_async.storage._postgres import PostgresDatabase

        return await PostgresDatabase.open(address, create=create, read_only=read_only)
    scheme, is_url, _ = address.partition("://")
    if is_url:
        given = f"a {scheme}:// URL" if scheme.isalnum() else "this URL"
        raise UsageError(f'a store is a path, ":memory:" or a postgresql:// URL, not {given}')
    return await SqliteDatabase.open(address, create=create, read_only=read_only)


def postgres_connection(url: str, *, schema: str) -> "PostgresConnection":
    """Return a connection like the journal's own, for a backend that lives in PostgreSQL.

    It connects on first use and again when it must, and notices a silent server. Names are looked
    up in `schema`, unless the URL has a parameter of that name.
    """
    from memcon_async.storage._postgres_connection import PostgresConnection
    from memcon_async.storage._postgres_url import parse

    return PostgresConnection(parse(url, schema))


async def _import_driver() -> None:
    if not hasattr(sys.modules.get("psycopg"), "connect"):
        with closing(WorkThread("memcon-import")) as thread:  # It takes a tenth of a second.
            try:
                await thread.run(lambda: import_module("psycopg"))
            except ImportError as error:
                raise MissingExtraError("A postgresql:// store", "postgres") from error
