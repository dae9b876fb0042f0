"""Imports, all or nothing, in transactions so small that they hold up no one.

Records are staged first. Then the new ones become memories and entries at positions far beyond the
journal's head, where no reader looks. One last transaction moves the head past them all. Only one
import at a time is between those two steps, and it has the row in `publishing`.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from memcon_async.errors import StoreError
from memcon_async.records.stored import Row
from memcon_async.storage._database import Sql
from memcon_async.storage._journal import Transaction, marks

ROWS_A_PART = 256

_AHEAD = 1 << 24
"""Far more positions than can be taken while an import is being published, or rolled back."""
_GIVE_WAY_AFTER_S = 15
"""An import that has been silent for so long is rolled back if another is waiting."""
_KILLED_AFTER_S = 120
_ORPHAN_AFTER_S = 24 * 3600
_COPIED = "scope, kind, digest, created_at, archived, copies, summary, body, owner"


@dataclass(frozen=True, slots=True)
class Staged:
    """A record to import.

    Attributes:
        spare_id: If the record came with an id, the one it gets where something else has that.
        exported: It comes from an export, not from another program's log.
        overrules: Its outcome comes from a table of them, not from its log.
    """

    row: Row
    spare_id: str | None
    created_at: float
    archived: bool
    copies: int
    exported: bool
    overrules: bool = False


@dataclass(frozen=True, slots=True)
class Batch:
    """A staged import, and how far its publication has come.

    Attributes:
        by_date: Its records are stored oldest first, and not in the order in which they came.
        part: How many of them are taken in one transaction.
        after: The sort key of the last that was taken.
        ahead: The position of the last that was written beyond the head, if any was.
        matched: By digest, the stored runs that its runs without an id have been taken for.
    """

    name: str
    scope: str
    size: int
    by_date: bool
    part: int
    after: tuple[Any, ...] = ()
    taken: int = 0
    added: int = 0
    ahead: int = 0
    matched: Mapping[str, int] = field(default_factory=dict)
    published: bool = False


class _Candidate(NamedTuple):
    created_at: float
    n: int
    id: str
    spare_id: str | None
    kind: str
    digest: str
    archived: int


def stage(txn: Transaction, batch: str, first: int, records: Sequence[Staged]) -> None:
    txn.sql.many(
        "INSERT INTO staged VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        [
            (
                *(batch, n, txn.now, r.row.id, r.spare_id, r.row.scope, r.row.kind, r.row.digest),
                *(r.created_at, int(r.archived), r.copies, r.row.summary, r.row.body, r.row.owner),
            )
            for n, r in enumerate(records, first)
        ],
    )


def publish(txn: Transaction, batch: Batch) -> Batch:
    """Take the batch a step nearer to being published, or return it as it is if it must wait."""
    sql = txn.sql
    other = sql.rows("SELECT batch FROM publishing")
    if batch.ahead and other != [(batch.name,)]:
        raise StoreError("the import stalled for so long that it was undone: nothing was imported")
    if other and not batch.ahead:
        roll_back(txn, _GIVE_WAY_AFTER_S)
        return batch
    if batch.ahead and batch.taken == batch.size:
        if sql.rows("SELECT count(*) FROM journal WHERE seq > ?", txn.seq)[0][0] != batch.added:
            raise _erased(batch)
        sql.queue("DELETE FROM publishing")
        txn.seq = batch.ahead
        txn.append("rebuild", batch.scope)
        return replace(batch, published=True)
    candidates = _next(sql, batch)
    if len(candidates) < min(batch.part, batch.size - batch.taken):
        raise _erased(batch)
    chosen, matched = _choose(txn, batch, candidates)
    at_once = batch.size <= batch.part
    last = txn.seq if at_once else batch.ahead or txn.seq + _AHEAD
    for seq, it in enumerate(chosen, last + 1):
        sql.queue(
            f"INSERT INTO memories (seq, id, {_COPIED}) "
            f"SELECT ?, ?, {_COPIED} FROM staged WHERE batch = ? AND n = ?",
            *(seq, it.id, batch.name, it.n),
        )
        data = '{"archived":true}' if it.archived else "{}"
        entry = seq, txn.now, "add" if at_once else "bulk", batch.scope, it.id, data
        sql.queue("INSERT INTO journal VALUES (?, ?, ?, ?, ?, ?)", *entry)
    taken = [(batch.name, it.n) for it in candidates]
    sql.many("DELETE FROM staged WHERE batch = ? AND n = ?", taken)
    batch = replace(batch, taken=batch.taken + len(taken), added=batch.added + len(chosen))
    if at_once:
        txn.seq += len(chosen)
        return replace(batch, published=True)
    sql.queue("DELETE FROM publishing")
    sql.queue("INSERT INTO publishing VALUES (?, ?)", batch.name, txn.now)
    after = candidates[-1][:2] if batch.by_date else (candidates[-1].n,)
    return replace(batch, after=after, ahead=last + len(chosen), matched=matched)


def _erased(batch: Batch) -> StoreError:
    return StoreError(
        f"records of the scope {batch.scope!r} were deleted during the import: nothing was imported"
    )


def _next(sql: Sql, batch: Batch) -> list[_Candidate]:
    key = "created_at, n" if batch.by_date else "n"
    after = f"AND ({key}) > ({marks(batch.after)})" if batch.after else ""
    rows = sql.rows(
        f"SELECT {', '.join(_Candidate._fields)} FROM staged WHERE batch = ? {after} "
        f"ORDER BY {key} LIMIT ?",
        *(batch.name, *batch.after, batch.part),
    )
    return [_Candidate(*row) for row in rows]


def _choose(
    txn: Transaction, batch: Batch, candidates: Sequence[_Candidate]
) -> tuple[list[_Candidate], Mapping[str, int]]:
    """Return the new records, each with the id that it gets, and `matched` as it is then.

    An insight is known by its content. A run with an id is known by the two together. A run with
    none is known while the scope has a copy that no earlier record has been taken for.
    """
    if not candidates:
        return [], batch.matched
    sql, scope = txn.sql, batch.scope
    ids = [id for it in candidates if it.spare_id for id in (it.id, it.spare_id)] or [""]
    named = f"WHERE id IN ({marks(ids)})"
    holders: dict[str, object] = dict(sql.rows(f"SELECT id, 0 FROM episodes {named}", *ids))
    for id, *content in sql.rows(f"SELECT id, scope, digest FROM memories {named}", *ids):
        holders[id] = content
    digests = list({it.digest for it in candidates})
    rows = sql.rows(
        "SELECT digest, sum(CASE WHEN seq <= ? THEN 1 ELSE 0 END) FROM memories "
        f"WHERE scope = ? AND digest IN ({marks(digests)}) GROUP BY digest",
        *(txn.seq, scope, *digests),
    )
    earlier: dict[str, int] = dict(rows)  # This batch's own add a key, and nothing to its count.
    chosen: list[_Candidate] = []
    matched: Counter[str] = Counter()
    for it in candidates:
        if it.kind == "insight" and it.digest in earlier:
            continue
        copies = earlier.setdefault(it.digest, 0)
        if it.spare_id is None:
            if copies > batch.matched.get(it.digest, 0) + matched[it.digest]:
                matched[it.digest] += 1
                continue
        elif holders.get(it.id) == [scope, it.digest] or it.spare_id in holders:
            continue
        elif it.id in holders:
            if copies:
                continue
            it = it._replace(id=it.spare_id)
        holders[it.id] = [scope, it.digest]
        chosen.append(it)
    # Only for the scope's repeats is there anything to keep between parts.
    kept = {d: batch.matched.get(d, 0) + count for d, count in matched.items()}
    return chosen, {**batch.matched, **kept} if kept else batch.matched


def discard(txn: Transaction, batch: str) -> bool:
    """Delete some of a batch that will not be published. Return whether there may be more."""
    txn.sql.queue("UPDATE publishing SET batch = '' WHERE batch = ?", batch)
    some = f"SELECT n FROM staged WHERE batch = ? LIMIT {ROWS_A_PART}"
    deleted = txn.sql.run(f"DELETE FROM staged WHERE batch = ? AND n IN ({some})", batch, batch)
    return roll_back(txn) or bool(deleted)


def stalled(sql: Sql, now: float, silent_s: float = _KILLED_AFTER_S) -> bool:
    """Whether there are rows beyond the head that no one is going to publish."""
    rows = sql.rows("SELECT batch, touched_at FROM publishing")
    return any(not batch or abs(now - at) > silent_s for batch, at in rows)


def roll_back(txn: Transaction, silent_s: float = _KILLED_AFTER_S) -> bool:
    """Delete some of those rows. Return whether there may be more."""
    if not stalled(txn.sql, txn.now, silent_s):
        return False
    some = f"SELECT seq FROM journal WHERE seq > ? ORDER BY seq DESC LIMIT {ROWS_A_PART}"
    if not (rows := txn.sql.rows(some, txn.seq)):
        txn.sql.queue("DELETE FROM publishing")
        return False
    txn.sql.queue("UPDATE publishing SET batch = ''")
    for table in ("memories", "journal"):
        txn.sql.queue(f"DELETE FROM {table} WHERE seq >= ?", rows[-1][0])
    return True


def orphans(sql: Sql, now: float) -> list[str]:
    """Return the batches of imports that were killed."""
    found: list[str] = []
    batch = ""
    # By the index alone, since a live import may have gigabytes here.
    while batch := sql.rows("SELECT min(batch) FROM staged WHERE batch > ?", batch)[0][0]:
        last = "SELECT staged_at FROM staged WHERE batch = ? ORDER BY n DESC LIMIT 1"
        found += [batch for (at,) in sql.rows(last, batch) if at < now - _ORPHAN_AFTER_S]
    return found
