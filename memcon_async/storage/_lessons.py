"""Lessons' rows. Two with the same digest are one lesson, which counts how often it was given."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from memcon_async.errors import NotFoundError
from memcon_async.records import Memory
from memcon_async.records.stored import Row, insight_row, loads, memory_from
from memcon_async.storage._database import Sql
from memcon_async.storage._journal import PUBLISHED, Transaction, happened_since
from memcon_async.storage._memories import insert, set_archived
from memcon_async.storage._retiring import set_aside

_MOST_SOURCES = 32
_PAGE = 256


def _twin(txn: Transaction, row: Row) -> tuple[str, int] | None:
    rows = txn.sql.rows(
        "SELECT id, copies FROM memories "
        "WHERE scope = ? AND digest = ? AND kind = 'insight' AND seq <= ?",
        *(row.scope, row.digest, txn.seq),
    )
    return rows[0] if rows else None


def amend(txn: Transaction, id: str, change: Callable[[Memory], Memory]) -> Row:
    """Store a lesson in a changed form, with the same words. The caller appends the entry."""
    stored = "SELECT scope, summary, body FROM memories WHERE id = ? AND kind = 'insight'"
    # The head is not yet past a lesson that came in this transaction.
    for scope, summary, body in txn.sql.rows(f"{stored} AND seq <= ?", id, txn.seq):
        row = insight_row(change(memory_from(id, scope, summary)), loads(body)["text"])
        txn.sql.queue(
            "UPDATE memories SET summary = ?, body = ?, owner = ? WHERE id = ?",
            *(row.summary, row.body, row.owner, id),
        )
        return row
    raise NotFoundError(f"no lesson of this store's has the id {id!r}")


def give(txn: Transaction, row: Row, shown: Sequence[str] = ()) -> tuple[str, str, int]:
    """Add a lesson, or count it again, and return its id, text and count.

    A note makes a known lesson the operator's, and brings it back. Any other brings back only
    what `retire_runs` archived.
    """
    new = memory_from(row.id, row.scope, row.summary)
    exists = "SELECT 1 FROM episodes WHERE id = ? UNION SELECT 1 FROM memories WHERE id = ?"
    for source in new.sources:
        if not txn.sql.rows(exists, source, source):
            raise NotFoundError(f"no episode or run has the id {source!r}: it has been deleted")
    if (twin := _twin(txn, row)) is None:
        insert(txn, txn.append("add", row.scope, row.id), row)
        return row.id, loads(row.body)["text"], 1
    id, copies = twin
    merged = amend(txn, id, lambda known: _merged(known, new))
    txn.sql.queue("UPDATE memories SET copies = copies + 1 WHERE id = ?", id)
    if new.origin == "user":
        set_archived(txn, row.scope, id, archived=False)
    else:  # It ages from when it was last given.
        txn.sql.queue("UPDATE memories SET created_at = ? WHERE id = ?", txn.now, id)
        set_aside(txn, row.scope, [id], aside=False)
    txn.append("repeat", row.scope, id, {"despite": True} if id in shown else None)
    return id, loads(merged.body)["text"], copies + 1


def _merged(known: Memory, new: Memory) -> Memory:
    if known.origin == "user":
        return known
    if new.origin == "user":
        return replace(new, id=known.id, text=known.text, sources=known.sources)
    witnesses = dict(zip(known.sources, known.cue.witnesses, strict=False))
    witnesses = dict.fromkeys(known.sources, 0) | witnesses
    witnesses |= zip(new.sources, new.cue.witnesses, strict=False)
    sources = tuple(witnesses)[-_MOST_SOURCES:]
    # Said after work of two kinds, it was about neither's tool.
    cue = known.cue if known.cue.verb == new.cue.verb else type(new.cue)(new.cue.agent)
    cue = cue._replace(
        values=tuple(dict.fromkeys([*known.cue.values, *new.cue.values])),
        witnesses=tuple(witnesses[source] for source in sources),
    )
    origin = new.origin if new.origin == "feedback" else known.origin
    user = known.user if known.user == new.user else None
    return replace(known, origin=origin, sources=sources, user=user, cue=cue)


def derive(txn: Transaction, rows: Sequence[Row], since: int) -> list[Row]:
    """Add lessons that were drawn from a scope as it was at `since`, and return the new ones.

    They are dropped if anything has been deleted since then, as they could carry it back.
    """
    if not rows or happened_since(txn.sql, rows[0].scope, since, "erase", "prune"):
        return []
    new = [row for row in rows if not _twin(txn, row)]
    for row in new:
        insert(txn, txn.append("add", row.scope, row.id), row)
    return new


def approve(txn: Transaction, id: str) -> str:
    """Let a lesson reach everyone, and return its scope."""
    scope = amend(txn, id, lambda lesson: replace(lesson, approved=True)).scope
    txn.append("amend", scope, id)
    return scope


def page(sql: Sql, scope: str, after: int) -> list[tuple[int, Memory, bool, int]]:
    """Return the next lessons, each with its position, whether it is archived, and its count."""
    rows = sql.rows(
        "SELECT seq, id, summary, archived, copies FROM memories "
        f"WHERE scope = ? AND kind = 'insight' AND seq > ? AND {PUBLISHED} ORDER BY seq LIMIT ?",
        *(scope, after, _PAGE),
    )
    return [
        (seq, memory_from(id, scope, summary), bool(archived), copies)
        for seq, id, summary, archived, copies in rows
    ]
