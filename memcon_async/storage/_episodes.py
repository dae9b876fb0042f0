"""Episodes from beginning to end.

Until it is ended, an episode's log is a list of chunks, which any process may add to. Each chunk
has a token, so sending it again after a lost reply adds nothing.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from memcon_async.errors import UsageError
from memcon_async.records.episodes import (
    UNENDED,
    Chunk,
    EpisodeRow,
    FinishedEpisode,
    Spec,
    Status,
    closed,
)
from memcon_async.records.stored import Row, dumps, finished_from, loads, tombstone
from memcon_async.storage._database import Sql
from memcon_async.storage._journal import (
    Transaction,
    ever_in_scope,
    happened_since,
    in_scope,
    marks,
)
from memcon_async.storage._memories import Person, insert, rewrite, set_archived
from memcon_async.storage._traces import entry_without_deleted, log_without_deleted

_ROWS = (
    "SELECT number, status, holdout, spec, j.seq, at, data FROM episodes e "
    "LEFT JOIN journal j ON j.seq = e.seq"
)


def _row(values: Sequence[Any]) -> EpisodeRow:
    number, status, holdout, encoded, seq, at, data = values
    spec = Spec(**loads(encoded))
    finished = finished_from(spec.id, seq, at, spec.scope, data) if seq else None
    return EpisodeRow(spec, number, status, bool(holdout), finished=finished)


def load(sql: Sql, id: str, after: int = 0) -> EpisodeRow | None:
    """Return an episode, with the chunks that come after a position."""
    rows = sql.rows(f"{_ROWS} WHERE id = ?", id)
    stored = _row(rows[0]) if rows else None
    if stored is None or stored.status in ("finished", "unrated"):
        return stored
    rows = sql.rows(
        "SELECT token, body, position FROM chunks WHERE episode = ? AND position > ? "
        "ORDER BY position",
        *(stored.number, after),
    )
    chunks = [Chunk(token, body) for token, body, _ in rows]
    return replace(stored, chunks=chunks, position=rows[-1][2] if rows else after)


def page(
    sql: Sql, scope: str | None, person: Person | None, statuses: Sequence[Status], after: int
) -> list[EpisodeRow]:
    """Return the next few episodes in the order in which they began, without their logs."""
    where, values = in_scope(scope, "e.scope")
    whose, name = (person.owns, [person.name]) if person else ("1 = 1", [])
    rows = sql.rows(
        f"{_ROWS} WHERE number > ? AND {where} AND {whose} AND status IN ({marks(statuses)}) "
        "ORDER BY number LIMIT 64",
        *(after, *values, *name, *statuses),
    )
    return list(map(_row, rows))


def load_named(sql: Sql, id: str) -> EpisodeRow | None:
    """Return the episode that has an id that a user chose, or `None` if the id is free."""
    stored = load(sql, id)
    if stored is None and sql.rows("SELECT 1 FROM memories WHERE id = ?", id):
        raise UsageError(f"the id {id!r} belongs to a stored memory: choose another")
    return stored


def begin(
    txn: Transaction, spec: Spec, holdout: Callable[[int], bool], *, named: bool
) -> EpisodeRow:
    """Add the episode, or return the one that has its id. Only a `named` id can be taken."""
    if named and (stored := load_named(txn.sql, spec.id)):
        return stored
    txn.episode += 1
    stored = EpisodeRow(spec, txn.episode, "open", holdout(txn.episode))
    txn.sql.queue(
        "INSERT INTO episodes VALUES (?, ?, ?, ?, 'open', ?, ?, ?, NULL, ?, ?)",
        *(stored.number, spec.id, spec.nonce, spec.scope, int(stored.holdout), spec.started_at),
        txn.now + spec.expire_after_s,
        *(dumps(spec), spec.user),
    )
    return stored


def _add_if_late(txn: Transaction, episode: EpisodeRow) -> Spec:
    """Add an episode that began while the store was away, unless it was erased since."""
    spec = episode.spec
    if not (episode.in_store or _erased_since(txn.sql, spec)):
        begin(txn, spec, lambda _: episode.holdout, named=True)
    return spec


def _erased_since(sql: Sql, spec: Spec) -> bool:
    owners = [spec.scope, *([tombstone(spec.scope, spec.user)] if spec.user else [])]
    return any(happened_since(sql, owner, spec.since, "erase", "erase_user") for owner in owners)


def append(txn: Transaction, episode: EpisodeRow) -> Status:
    """Add its chunks to the log unless the episode was ended, and return its status."""
    spec, chunks = _add_if_late(txn, episode), episode.chunks
    found: list[tuple[int, Status]] = txn.sql.rows(
        "SELECT number, status FROM episodes WHERE id = ? AND nonce = ?", spec.id, spec.nonce
    )
    number, status = found[0] if found else (0, "erased")
    if status in UNENDED and chunks:
        status = "open"
        rows = [
            (txn.chunk + n, number, c.token, log_without_deleted(txn, spec, c.body))
            for n, c in enumerate(chunks, 1)
        ]
        txn.chunk += len(rows)
        txn.sql.many("INSERT INTO chunks VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING", rows)
        expires_at = txn.now + spec.expire_after_s
        txn.sql.queue(
            "UPDATE episodes SET status = 'open', expires_at = ? WHERE number = ?",
            expires_at,
            number,
        )
    return status


def finish(
    txn: Transaction,
    begun: EpisodeRow,
    known: Collection[str] | None,
    status: Status,
    episode: FinishedEpisode,
    run: Row,
) -> tuple[EpisodeRow, bool]:
    """Commit an ending and its run together. Return the row, and whether that was done.

    Nothing is done if the episode has had another ending since `begun` was read, or has chunks
    other than the `known` ones. Nor is it left `expired` if it has been written to meanwhile.
    """
    spec, before = _add_if_late(txn, begun), begun.finished
    rows = txn.sql.rows(
        "SELECT number, status, seq, expires_at, token FROM episodes "
        "LEFT JOIN chunks ON episode = number WHERE id = ? AND nonce = ?",
        *(spec.id, spec.nonce),
    )
    if not rows:
        raise closed(spec.id, "erased")
    number, found, seq, expires_at, _ = rows[0]
    if found == "abandoned":
        raise closed(spec.id, found)
    tokens = [token for *_, token in rows if token]
    moved = found != begun.status if known is None else any(it not in known for it in tokens)
    early = status == "expired" and found == "open" and expires_at > txn.now
    if moved or early or seq != (before and before.seq):
        stored = load(txn.sql, spec.id)
        assert stored
        return stored, False
    encoded = entry_without_deleted(txn, spec, dumps(episode))
    seq = txn.append("revise" if before else "finish", spec.scope, spec.id, encoded)
    episode = replace(episode, seq=seq, at=txn.now, ended=episode.ended or seq)
    (rewrite if before else insert)(txn, seq, run)
    if before:
        txn.sql.queue(
            "INSERT INTO revisions VALUES (?, ?) "
            "ON CONFLICT (ended) DO UPDATE SET seq = excluded.seq",
            *(episode.ended, seq),
        )
    if tokens and status not in UNENDED:
        txn.sql.queue("DELETE FROM chunks WHERE episode = ?", number)
    txn.sql.queue("UPDATE episodes SET status = ?, seq = ? WHERE number = ?", status, seq, number)
    counted = Total.of(before) if before else Total()
    change = [new - old for new, old in zip(Total.of(episode), counted, strict=True)]
    txn.sql.queue(_ADD_TO_TOTALS, spec.scope, episode.holdout_share, int(episode.holdout), *change)
    return replace(begun, status=status, finished=episode, in_store=True), True


def abandon(txn: Transaction, episode: EpisodeRow) -> bool:
    """End the episode, keeping its log, and return whether it was still open.

    If it had expired, its run is archived.
    """
    spec, status = episode.spec, append(txn, episode)
    if status in ("finished", "unrated"):
        raise closed(spec.id, status)
    if status in UNENDED:
        txn.sql.queue("UPDATE episodes SET status = 'abandoned' WHERE id = ?", spec.id)
        txn.append("end", spec.scope, spec.id, {"status": "abandoned"})
        set_archived(txn, spec.scope, spec.id, {"by": "user"}, archived=True)
    return status in UNENDED


def overdue(sql: Sql, now: float, after: tuple[float, str], limit: int) -> list[tuple[float, str]]:
    """Return the deadline and the id of the next open episodes that have waited too long."""
    return sql.rows(
        "SELECT expires_at, id FROM episodes WHERE status = 'open' AND expires_at <= ? "
        "AND (expires_at, id) > (?, ?) ORDER BY expires_at, id LIMIT ?",
        *(now, *after, limit),
    )


def open_logs(sql: Sql, limit: int) -> list[tuple[str, str, str]]:
    """Return the episode's id, the scope and the body of the latest open episodes' chunks."""
    return sql.rows(
        "SELECT e.id, e.scope, c.body FROM chunks c JOIN (SELECT number, id, scope FROM episodes "
        "WHERE status = 'open' ORDER BY expires_at DESC LIMIT ?) e ON e.number = c.episode "
        "ORDER BY c.position",
        limit,
    )


class Total(NamedTuple):
    """Sums over ended episodes, each of which is `finished`, `unrated` or `judged`.

    Attributes:
        compared: The finished ones that the judge rated too. It was right about the `agreed`.
    """

    finished: int = 0
    successes: int = 0
    recalled_tokens: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    unrated: int = 0
    judged: int = 0
    compared: int = 0
    agreed: int = 0

    @property
    def ended(self) -> int:
        return self.finished + self.unrated + self.judged

    @classmethod
    def of(cls, episode: FinishedEpisode) -> "Total":
        rated, success = episode.rater == "application", episode.result.success
        return cls(
            finished=int(rated),
            successes=int(rated and success),
            recalled_tokens=episode.recalled_tokens,
            input_tokens=episode.input_tokens,
            output_tokens=episode.output_tokens,
            unrated=int(episode.rater is None),
            judged=int(episode.rater == "judge"),
            compared=int(rated and episode.verdict is not None),
            agreed=int(rated and episode.verdict == success),
        )


_ADD_TO_TOTALS = (
    f"INSERT INTO totals VALUES (?, ?, ?, {marks(Total._fields)}) "
    "ON CONFLICT (scope, share, holdout) DO UPDATE SET "
    + ", ".join(f"{column} = totals.{column} + excluded.{column}" for column in Total._fields)
)


def totals(sql: Sql, scope: str | None) -> dict[tuple[float, bool], Total]:
    """Return the sums by the holdout share in force, and by whether the episode was held out."""
    where, values = ever_in_scope(scope)
    sums = ", ".join(f"sum({column})" for column in Total._fields)
    rows = sql.rows(
        f"SELECT share, holdout, {sums} FROM totals WHERE {where} GROUP BY share, holdout", *values
    )
    return {(share, bool(held)): Total(*map(int, rest)) for share, held, *rest in rows}


def count_open(sql: Sql, scope: str | None) -> dict[tuple[bool, bool], int]:
    """Count those that have never ended, by whether there was a holdout and they were in it."""
    where, values = in_scope(scope)
    rows = sql.rows(
        "SELECT CASE WHEN spec LIKE ? THEN 0 ELSE 1 END AS in_trial, holdout, count(*) "
        f"FROM episodes WHERE {where} AND status = 'open' AND seq IS NULL "
        "GROUP BY in_trial, holdout",
        *('%,"holdout_share":0.0,"since":%', *values),
    )
    return {(bool(in_trial), bool(held)): number for in_trial, held, number in rows}


def features(sql: Sql, ids: Sequence[str]) -> dict[str, dict[str, str | float]]:
    """Return the features that these episodes began with, as far as they are still stored."""
    rows = sql.rows(f"SELECT id, spec FROM episodes WHERE id IN ({marks(ids)})", *ids)
    return {id: loads(spec)["features"] for id, spec in rows}


def count_by_status(sql: Sql, scope: str | None) -> dict[str, int]:
    where, values = in_scope(scope)
    return dict(
        sql.rows(f"SELECT status, count(*) FROM episodes WHERE {where} GROUP BY status", *values)
    )
