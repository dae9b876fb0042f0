"""Runs and insights: `summary` is the bounded form that is recalled, `body` the whole."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from memcon_async.errors import NotFoundError
from memcon_async.records import PLAN_PREFIX, Memory
from memcon_async.records.stored import (
    EntryData,
    EntryKind,
    Row,
    StoredRun,
    Whole,
    dumps,
    loads,
    memory_from,
    tombstone,
)
from memcon_async.storage._database import Sql
from memcon_async.storage._journal import (
    PUBLISHED,
    Transaction,
    ever_in_scope,
    happened_since,
    in_scope,
    marks,
)

SET_ASIDE = 2
"""In the column `archived`, this marks what `retire_runs` archived, and 1 all the rest."""
_PAGE_BYTES = 4 << 20


def insert(txn: Transaction, seq: int, row: Row) -> None:
    txn.sql.queue(
        "INSERT INTO memories VALUES (?, ?, ?, ?, ?, ?, 0, 1, ?, ?, ?, NULL)",
        *(seq, row.id, row.scope, row.kind, row.digest, txn.now, row.summary, row.body, row.owner),
    )


def run(sql: Sql, id: str) -> StoredRun | None:
    rows = sql.rows(
        "SELECT id, scope, summary, body FROM memories "
        f"WHERE id = ? AND kind = 'episode' AND {PUBLISHED}",
        id,
    )
    return StoredRun(*rows[0]) if rows else None


def digests(sql: Sql, scope: str, ids: Sequence[str]) -> dict[str, str]:
    """Return the digests of those of the ids that the scope has."""
    rows = sql.rows(
        f"SELECT id, scope, digest FROM memories WHERE id IN ({marks(ids)}) AND {PUBLISHED}", *ids
    )
    return {id: digest for id, held_in, digest in rows if held_in == scope}


def by_digest(sql: Sql, scope: str, wanted: Sequence[str]) -> dict[str, list[str]]:
    """Return the ids of the scope's memories that have each of the digests, oldest first."""
    found: dict[str, list[str]] = {}
    for digest, id in sql.rows(
        "SELECT digest, id FROM memories "
        f"WHERE scope = ? AND digest IN ({marks(wanted)}) AND {PUBLISHED} ORDER BY seq",
        *(scope, *wanted),
    ):
        found.setdefault(digest, []).append(id)
    return found


def waiting_imports(
    sql: Sql, scope: str | None, person: "Person | None", mark: str, after: int
) -> list[tuple[int, float, StoredRun]]:
    """Return the next imported runs whose summary has a mark, each with its position and time."""
    where, values = in_scope(scope)
    whose, name = (person.owns, [person.name]) if person else ("1 = 1", [])
    rows = sql.rows(
        f"SELECT seq, created_at, id, scope, summary, body FROM memories m WHERE {where} "
        f"AND {whose} AND seq > ? AND {PUBLISHED} AND kind = 'episode' AND archived = 0 "
        "AND NOT EXISTS (SELECT 1 FROM episodes e WHERE e.id = m.id) AND summary LIKE ? "
        "ORDER BY seq LIMIT 16",
        *(*values, *name, after, f"%{mark}%"),
    )
    return [(seq, at, StoredRun(*run)) for seq, at, *run in rows]


def rewrite(txn: Transaction, seq: int, row: Row) -> None:
    """Store a run in place of its earlier form, whose summary is kept for the entries before."""
    found = txn.sql.rows("SELECT summary, earlier FROM memories WHERE id = ?", row.id)
    if not found:  # It expired, was taken up again, and had its run pruned meanwhile.
        return insert(txn, seq, row)
    summary, earlier = found[0]
    if summary != row.summary:
        earlier = dumps([*loads(earlier or "[]"), [seq, summary]])
    txn.sql.queue(
        "UPDATE memories SET summary = ?, body = ?, earlier = ? WHERE id = ?",
        *(row.summary, row.body, earlier, row.id),
    )


def rate(txn: Transaction, run: Row, was: str) -> bool:
    """Give an imported run its new outcome, unless its summary is no longer what it `was`."""
    if txn.sql.rows("SELECT summary FROM memories WHERE id = ?", run.id) != [(was,)]:
        return False
    rewrite(txn, txn.append("rate", run.scope, run.id), run)
    return True


def rated_here(sql: Sql, scope: str) -> set[str]:
    """Return the ids of the scope's runs whose outcome did not come with an import."""
    select = "SELECT subject FROM journal WHERE scope = ? AND kind IN ('finish', 'rate')"
    return {id for (id,) in sql.rows(select, scope)}


def count_reflection(txn: Transaction, scope: str, since: int, seen: str) -> None:
    """Count a call to the reflector, and note the id of the run that it has now `seen`, if any."""
    if happened_since(txn.sql, scope, since, "erase"):
        scope = f"{tombstone(scope)}/"
    elif seen and run(txn.sql, seen):
        txn.append("reflect", scope, seen)
    txn.sql.queue(
        "INSERT INTO reflections VALUES (?, 1) "
        "ON CONFLICT (scope) DO UPDATE SET calls = reflections.calls + 1",
        scope,
    )


def reflected(sql: Sql, scope: str) -> set[str]:
    rows = sql.rows("SELECT subject FROM journal WHERE scope = ? AND kind = 'reflect'", scope)
    return {id for (id,) in rows}


def reflections(sql: Sql, scope: str | None) -> int:
    where, values = ever_in_scope(scope)
    return int(sql.rows(f"SELECT sum(calls) FROM reflections WHERE {where}", *values)[0][0] or 0)


def set_archived(
    txn: Transaction, scope: str, id: str, data: EntryData | None = None, *, archived: bool
) -> bool:
    """Archiving what is set aside counts as a change, which `restore_runs` does not undo."""
    changed = txn.sql.run(
        "UPDATE memories SET archived = ? WHERE id = ? AND scope = ? AND archived <> ?",
        *(int(archived), id, scope, int(archived)),
    )
    if changed:
        txn.append("archive" if archived else "restore", scope, id, data)
    return bool(changed)


def set_retired(txn: Transaction, id: str, *, retired: bool) -> str:
    """Archive or restore a memory or a plan at the user's word, and return its scope."""
    for subject in dict.fromkeys((id, id.removeprefix(PLAN_PREFIX))):
        stored = "SELECT scope, summary FROM memories WHERE id = ? AND seq <= ?"
        for scope, summary in txn.sql.rows(stored, subject, txn.seq):
            memory = memory_from(subject, scope, summary)
            if subject == id:
                set_archived(txn, scope, id, {"by": "user"}, archived=retired)
                set_dismissed(txn, memory, dismissed=retired)
            else:
                kind: EntryKind = "retire_plan" if retired else "restore_plan"
                txn.append(kind, scope, subject, {"way": memory.way})
            return str(scope)
    raise NotFoundError(f"no memory of this store's has the id {id!r}")


def set_dismissed(txn: Transaction, memory: Memory, *, dismissed: bool) -> None:
    """Note that a lesson is not to be drawn from runs again, even once its row has gone."""
    if memory.origin in ("mined", "reflector"):
        txn.append("dismiss" if dismissed else "allow", memory.scope, data={"key": memory.key})


def maintain(
    txn: Transaction, scope: str, operation: str, heirs: Mapping[str, str | None], since: int
) -> list[str] | None:
    """Archive each key of `heirs`, merged into its value if it has one, and return those archived.

    Return `None` if the scope's archive has changed since the choice was made at `since`. So of
    several processes that see the same need, one acts.
    """
    if happened_since(txn.sql, scope, since, "maintain", "archive", "restore", "repeat", "erase"):
        return None
    archived = [
        id
        for id, heir in heirs.items()
        if set_archived(txn, scope, id, {"by": operation, "heir": heir}, archived=True)
    ]
    txn.append("maintain", scope, data={"operation": operation, "archived": len(archived)})
    return archived


def fetch(sql: Sql, scope: str, ids: Sequence[str]) -> list[tuple[str, str]]:
    """Return the id and summary of each that the scope has."""
    rows = sql.rows(
        f"SELECT id, scope, summary FROM memories WHERE id IN ({marks(ids)}) AND {PUBLISHED}", *ids
    )
    return [(id, summary) for id, owner, summary in rows if owner == scope]


def newest(sql: Sql, scope: str, before: int, limit: int) -> list[tuple[int, str, str]]:
    """Return the position, id and summary of the last unarchived memories before a position."""
    return sql.rows(
        "SELECT seq, id, summary FROM memories WHERE scope = ? AND seq < ? AND archived = 0 "
        "ORDER BY seq DESC LIMIT ?",
        *(scope, before, limit),
    )


def sample(sql: Sql, scope: str, runs: int, insights: int) -> list[tuple[int, str, str]]:
    """Return the same of the last unarchived runs and the last insights, oldest first."""
    latest = (
        f"SELECT seq, id, summary FROM memories WHERE scope = ? AND kind = ? AND {PUBLISHED} "
        "AND archived = 0 ORDER BY seq DESC LIMIT ?"
    )
    found = sql.rows(latest, scope, "episode", runs) + sql.rows(latest, scope, "insight", insights)
    return sorted(found)


class Person(NamedTuple):
    """A user within a scope. The store's default user also has what is `unnamed`."""

    name: str
    unnamed: bool

    @property
    def owns(self) -> str:
        """A condition on rows, which takes the name as its parameter."""
        return "(owner = ? OR owner IS NULL)" if self.unnamed else "owner = ?"


def page(sql: Sql, scope: str, person: Person | None, after: int) -> list[Whole]:
    """Return the next few memories whole, in the order in which they were stored."""
    found: list[Whole] = []
    size = 0
    whose, name = (person.owns, [person.name]) if person else ("1 = 1", [])
    while size < _PAGE_BYTES and len(found) < 128:
        rows = sql.rows(
            "SELECT seq, id, kind, created_at, archived, copies, body FROM memories "
            f"WHERE scope = ? AND {whose} AND seq > ? AND {PUBLISHED} ORDER BY seq LIMIT 16",
            *(scope, *name, after),
        )
        if not rows:
            break
        for after, id, kind, created_at, archived, copies, body in rows:
            size += len(body)
            found.append(Whole(after, id, kind, created_at, bool(archived), copies, loads(body)))
    return found


def count(sql: Sql, scope: str | None) -> dict[tuple[str, bool], int]:
    """Count memories by kind and by whether they are archived."""
    where, values = in_scope(scope)
    rows = sql.rows(
        f"SELECT kind, archived > 0, count(*) FROM memories WHERE {where} AND {PUBLISHED} "
        "GROUP BY kind, archived > 0",
        *values,
    )
    return {(kind, bool(archived)): number for kind, archived, number in rows}


def scopes(sql: Sql) -> list[str]:
    rows = sql.rows(
        f"SELECT scope FROM memories WHERE {PUBLISHED} UNION SELECT scope FROM episodes"
    )
    return sorted(scope for (scope,) in rows)
