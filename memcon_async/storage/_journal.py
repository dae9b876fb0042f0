"""The journal: one order of entries, and the snapshots that save replaying them.

Positions are handed out under the write lock, so their order is commit order, though it has gaps.
An entry holds ids and numbers. Its subject's text is joined from `memories`, until that is deleted.
"""

import secrets
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from memcon_async.errors import StoreError
from memcon_async.records.stored import Entry, EntryData, EntryKind, dumps, loads, tombstone
from memcon_async.storage._database import Sql

SHARED = ""
"""The scope of the policy's snapshots, which belong to none."""
PUBLISHED = "seq <= (SELECT seq FROM head)"
"""A condition on `journal` or `memories`. Later rows are those of an import that is under way."""
_PRUNED = "(SELECT max(journal.seq) FROM journal WHERE kind = 'prune')"
_MARK = "store_id, ?, (SELECT at FROM journal WHERE journal.seq = ?)"


class Mark(NamedTuple):
    """A place in one store's history. A restored backup would reuse `seq`, but not `at` with it."""

    store_id: str
    seq: int
    at: float | None


class ReplacedError(StoreError):
    """The store's history is no longer the one that this process has followed."""


class Transaction:
    """A write transaction, with the counters that it advances.

    Several operations share one, so an operation that refuses must do so before it writes.
    """

    def __init__(self, sql: Sql, seen: Mark | None = None) -> None:
        self.sql = sql
        self.now = time.time()
        self._start = _counters(sql, seen)
        self.seq: int = self._start[0]
        self.episode: int = self._start[1]
        self.chunk: int = self._start[2]
        self.pruned: int = self._start[3] or 0
        """The position of the last `prune` entry before this transaction."""

    def append(
        self, kind: EntryKind, scope: str, subject: str = "", data: EntryData | str | None = None
    ) -> int:
        """Add an entry and return its position. A string of `data` is JSON already."""
        self.seq += 1
        encoded = data if isinstance(data, str) else dumps(data or {})
        values = (self.seq, self.now, kind, scope, subject, encoded)
        self.sql.queue("INSERT INTO journal VALUES (?, ?, ?, ?, ?, ?)", *values)
        return self.seq

    def close(self) -> None:
        counters = (self.seq, self.episode, self.chunk)
        if counters != self._start[:3]:
            self.sql.queue("UPDATE head SET seq = ?, episode = ?, chunk = ?", *counters)


def store_id(sql: Sql) -> str:
    return str(sql.rows("SELECT store_id FROM head")[0][0])


def head(sql: Sql, seen: Mark | None = None) -> int:
    """Return the last position, having checked that the journal still holds what was `seen`."""
    return _counters(sql, seen)[0]


def mark(sql: Sql, seq: int) -> Mark:
    return Mark(*sql.rows(f"SELECT {_MARK} FROM head", seq, seq)[0])


def _counters(sql: Sql, seen: Mark | None) -> tuple[int, ...]:
    seq = seen.seq if seen else 0
    row = sql.rows(f"SELECT seq, episode, chunk, {_PRUNED}, {_MARK} FROM head", seq, seq)[0]
    if seen and row[4:] != seen:
        raise ReplacedError(
            "the store was replaced, or went back to an earlier state, while this process had it "
            "open: open it again"
        )
    return tuple(row[:4])


def entries(
    sql: Sql, after: int, limit: int, scope: str | None = None, *, bulk: bool = True
) -> list[Entry]:
    """Return entries with their memories. Without `bulk`, a large import's one entry must do."""
    # A deleted memory's id can be imported again; the newcomer is no earlier entry's subject.
    where, values = in_scope(scope, "j.scope")
    where += "" if bulk else " AND j.kind <> 'bulk'"
    rows = sql.rows(
        "SELECT j.seq, j.at, replace(j.kind, 'bulk', 'add'), j.scope, j.subject, j.data, "
        "m.summary, m.earlier FROM journal j "
        "LEFT JOIN memories m ON m.id = j.subject AND m.seq <= j.seq "
        f"WHERE j.seq > ? AND j.{PUBLISHED} AND {where} ORDER BY j.seq LIMIT ?",
        *(after, *values, limit),
    )
    return [Entry(*row) for row in rows]


def has_more(sql: Sql, scope: str, after: int, count: int) -> bool:
    """Whether a scope has more than so many entries after a position."""
    beyond = "SELECT 1 FROM journal WHERE scope = ? AND seq > ? ORDER BY seq LIMIT 1 OFFSET ?"
    return bool(sql.rows(beyond, scope, after, count))


def of_kinds(sql: Sql, scope: str, *kinds: str) -> list[Entry]:
    """Return all of a scope's entries of some rare kinds, with their memories."""
    rows = sql.rows(
        "SELECT j.seq, j.at, j.kind, j.scope, j.subject, j.data, m.summary FROM journal j "
        "LEFT JOIN memories m ON m.id = j.subject AND m.seq <= j.seq "
        f"WHERE j.scope = ? AND j.kind IN ({marks(kinds)}) AND j.{PUBLISHED} ORDER BY j.seq",
        *(scope, *kinds),
    )
    return [Entry(*row) for row in rows]


def endings(sql: Sql, after: int, limit: int) -> list[Entry]:
    """Return the entries that hold an episode, without their memories."""
    return _bare(sql, "seq > ? AND kind IN ('finish', 'revise') ORDER BY seq LIMIT ?", after, limit)


def at(sql: Sql, seqs: Sequence[int]) -> list[Entry]:
    """Return the entries at these positions, without their memories."""
    pages = (seqs[start : start + 512] for start in range(0, len(seqs), 512))
    return [entry for page in pages for entry in _bare(sql, f"seq IN ({marks(page)})", *page)]


def outcomes(sql: Sql, after: int, limit: int, scope: str | None) -> list[Entry]:
    """Return the latest entry of each ended episode, in the order of those entries."""
    where, values = in_scope(scope)
    latest = (
        "(kind = 'finish' AND NOT EXISTS (SELECT 1 FROM revisions r WHERE r.ended = j.seq) OR "
        "kind = 'revise' AND EXISTS (SELECT 1 FROM revisions r WHERE r.seq = j.seq))"
    )
    return _bare(
        sql, f"seq > ? AND {where} AND {latest} ORDER BY seq LIMIT ?", after, *values, limit
    )


def outcomes_as_ended(sql: Sql, after: int, limit: int, scope: str | None) -> list[Entry]:
    """Return the same entries, each in the place and with the time of its episode's end."""
    where, values = in_scope(scope, "j.scope")
    rows = sql.rows(
        "SELECT j.seq, j.at, j.kind, j.scope, j.subject, coalesce(k.data, j.data), NULL "
        "FROM journal j LEFT JOIN revisions r ON r.ended = j.seq "
        "LEFT JOIN journal k ON k.seq = r.seq "
        f"WHERE j.seq > ? AND j.kind = 'finish' AND {where} ORDER BY j.seq LIMIT ?",
        *(after, *values, limit),
    )
    return [Entry(*row) for row in rows]


def ended_since(sql: Sql, scope: str | None, at: float, most: int) -> tuple[int, int]:
    """Count up to `most` of the latest episodes that ended since a time, and say where they start.

    The position is one for `outcomes_as_ended` to go on from.
    """
    where, values = in_scope(scope)
    latest = (
        f"SELECT seq FROM journal WHERE kind = 'finish' AND at >= ? AND {where} ORDER BY seq DESC"
    )
    found = f"SELECT count(*), min(seq) FROM ({latest} LIMIT ?) AS latest"
    count, first = sql.rows(found, at, *values, most)[0]
    return int(count), first - 1 if count else head(sql)


def _bare(sql: Sql, where: str, *values: object) -> list[Entry]:
    select = "SELECT seq, at, kind, scope, subject, data, NULL FROM journal j"
    return [Entry(*row) for row in sql.rows(f"{select} WHERE {where}", *values)]


def happened_since(sql: Sql, scope: str, seq: int, *kinds: EntryKind) -> bool:
    return bool(
        sql.rows(
            f"SELECT 1 FROM journal WHERE scope IN (?, ?) AND seq > ? AND {PUBLISHED} "
            f"AND kind IN ({marks(kinds)}) LIMIT 1",
            *(scope, tombstone(scope), seq, *kinds),
        )
    )


def snapshot(sql: Sql, scope: str, name: str) -> tuple[int, Any]:
    """Return a snapshot's position and data, or 0 and `None`."""
    rows = sql.rows("SELECT seq, body FROM snapshots WHERE scope = ? AND name = ?", scope, name)
    return (rows[0][0], loads(rows[0][1])) if rows else (0, None)


def save_snapshot(
    txn: Transaction, scope: str, name: str, seq: int, body: str, *, read_at: int = 0
) -> None:
    """Keep a snapshot, unless there is a later one or it has been overtaken by a bulk change."""
    if not happened_since(txn.sql, scope, read_at or seq, "erase", "prune", "rebuild", "relearn"):
        txn.sql.queue(
            "INSERT INTO snapshots VALUES (?, ?, ?, ?) ON CONFLICT (scope, name) DO UPDATE "
            "SET seq = excluded.seq, body = excluded.body WHERE excluded.seq > snapshots.seq",
            *(scope, name, seq, body),
        )


def keep_early(txn: Transaction, name: str, relearn: int, seq: int, body: str) -> None:
    """Keep a snapshot from a relearning, unless it may hold a later deletion's names."""
    renaming = txn.sql.rows("SELECT 1 FROM deletions WHERE swept = 0 LIMIT 1")
    if not renaming:
        save_snapshot(txn, SHARED, name, seq, body, read_at=relearn)


def try_room(txn: Transaction) -> None:
    """Change nothing, in a way that fails if the disk is full."""
    filler = secrets.token_hex(64 << 10)
    txn.sql.queue("INSERT INTO snapshots VALUES (?, 'room', 0, ?)", SHARED, filler)
    txn.sql.queue("DELETE FROM snapshots WHERE scope = ? AND name = 'room'", SHARED)


def backends(sql: Sql) -> list[str]:
    return sorted(name for (name,) in sql.rows("SELECT name FROM backends"))


def in_scope(scope: str | None, column: str = "scope") -> tuple[str, tuple[str, ...]]:
    """Return a condition that picks one scope, or all of them, and its parameters."""
    return ("1 = 1", ()) if scope is None else (f"{column} = ?", (scope,))


def ever_in_scope(scope: str | None) -> tuple[str, tuple[str, ...]]:
    """The same for the tables of counts, which keep an erased scope's under its tombstone."""
    if scope is None:
        return in_scope(scope)
    return "(scope = ? OR scope LIKE ?)", (scope, f"{tombstone(scope)}/%")


def marks(values: Any) -> str:
    return ", ".join("?" * len(values))
