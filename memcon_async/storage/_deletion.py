"""Deleting memories and episodes, in transactions so small that they hold up no one.

Each leaves the store consistent, and an entry that names what went, for the backends. A row in
`deletions` stands for that entry until `_traces` has taken those names out of the journal too.

The rows of an unfinished import go as well, as nothing tells one that was killed from one that is
slow. If it is alive, it finds them missing and stores nothing.
"""

import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from memcon_async.records import PINNED
from memcon_async.records.stored import APPROVED, EntryData, loads, tombstone
from memcon_async.storage._journal import Transaction, marks
from memcon_async.storage._memories import Person
from memcon_async.storage._recalls import forget
from memcon_async.storage._snapshot_parts import discard
from memcon_async.storage._staging import ROWS_A_PART
from memcon_async.storage._traces import owe_scrub

_ROWS_AT_ONCE = 16
_MOST_IDS = 512
_ROWS_LOOKED_AT = 1024
_PART_S = 0.03


@dataclass(frozen=True, slots=True)
class Selection:
    """What to delete of a scope: one person's, what is older than a time, some ids, or all."""

    scope: str
    person: Person | None = None
    before: float | None = None
    ids: Sequence[str] | None = None

    @property
    def everything(self) -> bool:
        return self.person is None and self.before is None and self.ids is None

    def where(self, table: str) -> tuple[str, tuple[Any, ...]]:
        """Return the condition on `memories`, `episodes` or `staged`, and its parameters."""
        # A rule for everyone is the operator's: it is no user's, and it does not age.
        no_rule = f" AND (digest < '{PINNED}' OR owner IS NOT NULL)" * (table != "episodes")
        if self.person:
            return f"scope = ? AND {self.person.owns}{no_rule}", (self.scope, self.person.name)
        if self.everything:
            return "scope = ?", (self.scope,)
        if self.ids is not None:
            named = f"id IN ({marks(self.ids)})"
            if table == "staged":  # A record without an id gets another in each import.
                alike = f"digest IN (SELECT digest FROM memories WHERE {named})"
                return f"scope = ? AND ({named} OR {alike})", (self.scope, *self.ids, *self.ids)
            return f"scope = ? AND {named}", (self.scope, *self.ids)
        old = f"created_at < ?{no_rule}"
        if table == "staged":
            return f"scope = ? AND {old}", (self.scope, self.before)
        same_id = "FROM {} other WHERE other.id = {}.id"
        values: tuple[Any, ...] = self.scope, self.before
        if table == "memories":  # An open episode is left to finish or expire.
            spared = f"SELECT 1 {same_id.format('episodes', table)} AND status = 'open'"
            old += " AND (kind = 'episode' OR summary NOT LIKE ?)"
            values += (f"%{APPROVED}%",)
        else:
            spared = f"SELECT 1 {same_id.format('memories', table)}"
            old = "status IN ('abandoned', 'expired') AND started_at < ?"
        return f"scope = ? AND {old} AND NOT EXISTS ({spared})", values


@dataclass(frozen=True, slots=True)
class Progress:
    """How far a deletion has come.

    Attributes:
        episodes: The open episodes that were voided, or for a prune those that had no run.
        after: The position up to which the memories have been gone through.
    """

    memories: int = 0
    episodes: int = 0
    after: int = 0
    done: bool = False


@dataclass(slots=True)
class _Gone:
    """The ids that one part has deleted, and a position up to which no entry names them."""

    since: int
    ids: list[str] = field(default_factory=list)


def delete(txn: Transaction, selection: Selection, progress: Progress) -> Progress:
    """Delete some of the selection. Call until it is done: the last part finds nothing left."""
    gone = _Gone(txn.seq)
    kinds = [_some_memories, _some_episodes]
    # A memory's copies are found through it, so they go first. Any other search is made once, last.
    kinds.insert(0 if selection.ids else len(kinds), _some_unpublished)
    stop_at = time.perf_counter() + _PART_S
    while not progress.done and len(gone.ids) < _MOST_IDS and time.perf_counter() < stop_at:
        tried = (some(txn, selection, progress, gone) for some in kinds)
        progress = next(filter(None, tried), replace(progress, done=True))
    owe_scrub(txn)
    scope = selection.scope
    if progress.done and selection.everything:
        seq = txn.append(
            "erase", tombstone(scope), data={"scope": scope, "last_episode": txn.episode}
        )
        for table in ("totals", "reflections"):
            moved = f"{tombstone(scope)}/{seq}"
            txn.sql.queue(f"UPDATE {table} SET scope = ? WHERE scope = ?", moved, scope)
        _pend(txn, scope, seq)
    elif gone.ids:
        data = EntryData(ids=gone.ids, since=gone.since, aged=selection.before is not None)
        _pend(txn, scope, txn.append("prune", scope, data=data))
    if progress.done and selection.person:
        txn.append("erase_user", tombstone(scope, selection.person.name))
    return progress


def _pend(txn: Transaction, scope: str, seq: int) -> None:
    discard(txn, scope)
    pending = "INSERT INTO deletions VALUES (?, ?, ?, '[]', 0)"
    txn.sql.queue(pending, seq, scope, secrets.token_hex(16))


def _some_memories(
    txn: Transaction, selection: Selection, progress: Progress, gone: _Gone
) -> Progress | None:
    sql, (where, values), upto = txn.sql, selection.where("memories"), None
    if selection.before is not None or (selection.person and selection.person.unnamed):
        # No index picks these, so only so many rows are looked at.
        window = (
            "SELECT seq FROM memories WHERE scope = ? AND seq > ? ORDER BY seq LIMIT 1 OFFSET ?"
        )
        for (upto,) in sql.rows(window, selection.scope, progress.after, _ROWS_LOOKED_AT):
            where, values = f"{where} AND seq <= ?", (*values, upto)
    rows = sql.rows(
        f"SELECT seq, id FROM memories WHERE {where} AND seq > ? AND seq <= ? ORDER BY seq LIMIT ?",
        *(*values, progress.after, txn.seq, _ROWS_AT_ONCE),
    )
    if not rows:  # The cursor stays below the head, where the next finish will be.
        return replace(progress, after=upto) if upto and upto <= txn.seq else None
    found = [id for _, id in rows]
    sql.run(f"DELETE FROM memories WHERE id IN ({marks(found)})", *found)
    voided = _delete_episodes(txn, selection.scope, found, gone)
    gone.since = min(gone.since, rows[0][0] - 1)
    return Progress(progress.memories + len(rows), progress.episodes + voided, rows[-1][0])


def _some_episodes(
    txn: Transaction, selection: Selection, progress: Progress, gone: _Gone
) -> Progress | None:
    where, values = selection.where("episodes")
    rows = txn.sql.rows(f"SELECT id FROM episodes WHERE {where} LIMIT ?", *values, _ROWS_AT_ONCE)
    if not (found := [id for (id,) in rows]):
        return None
    voided = _delete_episodes(txn, selection.scope, found, gone)
    counted = voided if selection.before is None else len(found)
    return replace(progress, episodes=progress.episodes + counted)


def _some_unpublished(
    txn: Transaction, selection: Selection, progress: Progress, gone: _Gone
) -> Progress | None:
    """Delete an import's staged rows, and those that it has put beyond the journal's head."""
    sql, (where, values) = txn.sql, selection.where("staged")
    some = f"{where} LIMIT {ROWS_A_PART}"
    staged = sql.rows(f"SELECT batch, n FROM staged WHERE {some}", *values)
    ahead = sql.rows(f"SELECT seq FROM memories WHERE seq > ? AND {some}", txn.seq, *values)
    sql.many("DELETE FROM staged WHERE batch = ? AND n = ?", staged)
    for table in ("memories", "journal"):
        sql.many(f"DELETE FROM {table} WHERE seq = ?", ahead)
    return progress if staged or ahead else None


def _delete_episodes(txn: Transaction, scope: str, ids: Sequence[str], gone: _Gone) -> int:
    """Delete the episodes with their logs, and return how many were open."""
    rows = txn.sql.rows(
        f"SELECT number, id, status, spec FROM episodes WHERE id IN ({marks(ids)})", *ids
    )
    forget(txn, scope, ids)
    gone.ids += ids
    gone.since = min([gone.since, *(loads(spec).get("since", 0) for *_, spec in rows)])
    numbers = [(number,) for number, *_ in rows]
    txn.sql.many("DELETE FROM chunks WHERE episode = ?", numbers)
    txn.sql.many("DELETE FROM episodes WHERE number = ?", numbers)
    voided = [id for _, id, status, _ in rows if status == "open"]
    for id in voided:
        txn.append("end", scope, id, {"status": "erased"})
    return len(voided)
