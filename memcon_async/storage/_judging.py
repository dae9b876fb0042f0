"""Finding the runs that wait for the judge, from a position that all processes share.

It is kept among the snapshots: were it lost, only the runs that are still unrated would be met.
A run that is claimed has a row in `judging` until the judge has answered. So it comes round again
if the call fails, or its process is closed or killed.
"""

from memcon_async.records.stored import UNRATED, StoredRun
from memcon_async.storage import _memories as memories
from memcon_async.storage._database import Sql
from memcon_async.storage._journal import SHARED, Transaction, snapshot

_NAME = "judge"
_ENTRIES_LOOKED_AT = 2048
_MOST_TRIES = 10
_PAUSE_GROWTH = 4
"""The pause after a failure starts at a second, so the tries are spread over about a day."""
_DUE = "(due_at <= ? OR failed_at < ?)"
_OUTDATED = '%"rater":"judge","verdict":null%'
"""Matches the ending of an episode that has gone on since the judge's verdict."""


def next_waiting(sql: Sql, after: int, upto: int) -> tuple[int, str | None]:
    """Return the position and id of the next unclaimed run, or else how far there is none."""
    after = max(after, snapshot(sql, SHARED, _NAME)[0])
    upto = max(after, min(upto, after + _ENTRIES_LOOKED_AT))
    rows = sql.rows(
        "SELECT j.seq, m.id FROM journal j CROSS JOIN memories m "  # SQLite keeps to this order.
        "WHERE m.id = j.subject AND m.seq <= j.seq AND j.seq > ? AND j.seq <= ? "
        "AND j.kind IN ('finish', 'revise', 'add') AND m.kind = 'episode' AND m.archived = 0 "
        "AND (m.summary LIKE ? OR j.data LIKE ?) "
        "AND NOT EXISTS (SELECT 1 FROM episodes e WHERE e.id = m.id AND e.seq > j.seq) "
        "ORDER BY j.seq LIMIT 1",
        *(after, upto, f"%{UNRATED}%", _OUTDATED),
    )
    return (rows[0][0], rows[0][1]) if rows else (upto, None)


def next_due(sql: Sql, now: float, opened_at: float) -> tuple[int, str] | None:
    """Return a run to try again. A judge that was opened since it failed does not wait for it."""
    rows = sql.rows(
        "SELECT w.seq, (SELECT subject FROM journal j WHERE j.seq = w.seq) FROM judging w "
        f"WHERE {_DUE} ORDER BY tries, w.seq LIMIT 1",
        *(now, opened_at),
    )
    return rows[0] if rows else None


def claim(txn: Transaction, seq: int, opened_at: float, lease_s: float) -> bool:
    """Take a run for so long, and return whether no other process had done so."""
    if txn.sql.run(
        "INSERT INTO snapshots VALUES (?, ?, ?, 'null') ON CONFLICT (scope, name) DO UPDATE "
        "SET seq = excluded.seq WHERE excluded.seq > snapshots.seq",
        *(SHARED, _NAME, seq),
    ):
        txn.sql.queue("INSERT INTO judging VALUES (?, 0, 0, NULL) ON CONFLICT DO NOTHING", seq)
    take = f"UPDATE judging SET due_at = ?, failed_at = NULL WHERE seq = ? AND {_DUE}"
    return bool(txn.sql.run(take, txn.now + lease_s, seq, txn.now, opened_at))


def release(txn: Transaction, seq: int, *, failed: bool) -> bool:
    """End a claim, and return whether the run is to be tried again."""
    for (tries,) in txn.sql.rows("SELECT tries FROM judging WHERE seq = ?", seq):
        if failed and tries + 1 < _MOST_TRIES:
            again = "UPDATE judging SET tries = ?, due_at = ?, failed_at = ? WHERE seq = ?"
            txn.sql.queue(again, tries + 1, txn.now + _PAUSE_GROWTH**tries, txn.now, seq)
            return True
    txn.sql.queue("DELETE FROM judging WHERE seq = ?", seq)
    return False


def hand_back(txn: Transaction, seq: int) -> None:
    """Make a claimed run due at once. That is no failure of the model's, so it costs no try."""
    txn.sql.queue("UPDATE judging SET due_at = 0 WHERE seq = ?", seq)


def waiting_run(sql: Sql, id: str) -> StoredRun | None:
    """Return the run if it still needs a verdict, and its episode has not been taken up again."""
    if sql.rows("SELECT 1 FROM episodes WHERE id = ? AND status = 'open'", id):
        return None
    run = memories.run(sql, id)
    outdated = sql.rows(
        "SELECT 1 FROM episodes e JOIN journal j ON j.seq = e.seq WHERE e.id = ? AND j.data LIKE ?",
        *(id, _OUTDATED),
    )
    return run if run and (UNRATED in run.summary or outdated) else None
