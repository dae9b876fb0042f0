"""From a store's address to its database."""

import os

from memcon_async.errors import UsageError
from memcon_async.storage._database import Database
from memcon_async.storage._sqlite import SqliteDatabase


async def open_database(store: str | os.PathLike[str], *, create: bool) -> Database:
    """Open the store, bringing its format up to date. Without `create`, it must exist."""
    address = os.fspath(store)
    scheme, is_url, _ = address.partition("://")
    if is_url:
        raise UsageError(f'a store is a path or ":memory:", not a {scheme}:// URL')
    return await SqliteDatabase.open(address, create=create)
