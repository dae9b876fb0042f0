"""A scope's snapshot, which is too large to be written or deleted in one transaction.

Its JSON is cut into parts, each a row of `snapshots`. The snapshot's own row lists their names, and
is written last. A part is deleted only when that row has been replaced or deleted.
"""

import secrets
from typing import Any

from memcon_async.records.stored import loads
from memcon_async.storage._database import Sql
from memcon_async.storage._journal import Transaction, snapshot

CHARACTERS = 1 << 20
_PART = "part/"


def new_name() -> str:
    return _PART + secrets.token_hex(8)


def load(sql: Sql, scope: str, name: str) -> tuple[int, Any]:
    """Return a snapshot's position and data, or 0 and `None`."""
    select = "SELECT body FROM snapshots WHERE scope = ? AND name = ?"
    tried = None
    while (found := snapshot(sql, scope, name))[0] and found != tried:
        seq, names = tried = found
        parts = [body for part in names for (body,) in sql.rows(select, scope, part)]
        if len(parts) == len(names):  # Or another process has replaced it meanwhile.
            # The parser keeps other threads waiting, except while it calls a function of ours.
            return seq, loads("".join(parts), object_hook=lambda parsed: parsed)
    return 0, None


def position(sql: Sql, scope: str, name: str) -> int:
    return snapshot(sql, scope, name)[0]


def discard(txn: Transaction, scope: str) -> None:
    """Put the scope's snapshots out of use. Their parts are left for `drop`."""
    txn.sql.queue("DELETE FROM snapshots WHERE scope = ? AND name NOT LIKE ?", scope, f"{_PART}%")


def drop(txn: Transaction, scope: str, before: int) -> bool:
    """Delete a part from before a position, and return whether there was one."""
    one = "SELECT name FROM snapshots WHERE scope = ? AND name LIKE ? AND seq < ? LIMIT 1"
    delete = f"DELETE FROM snapshots WHERE scope = ? AND name IN ({one})"
    return bool(txn.sql.run(delete, scope, scope, f"{_PART}%", before))


def drop_replaced(txn: Transaction, scope: str, name: str) -> bool:
    """The same for a part that is older than the snapshot of this name."""
    return drop(txn, scope, snapshot(txn.sql, scope, name)[0])
