"""What deleted memories and episodes leave behind in other rows, and how it is taken out.

Their ids are replaced by aliases wherever they occur. So are their goal types, agents and features,
unless an episode that remains has the same one. The numbers stay, so the policy can still learn
from them. An alias is a digest with a random key, which is thrown away with the row in `deletions`.

Every step here can be repeated, by any process, so one that was killed is simply taken up again.
"""

import hashlib
import re
import secrets
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

from memcon_async.errors import NotFoundError
from memcon_async.records import PLAN_PREFIX, Memory
from memcon_async.records.episodes import Decision, LogItem, Recalled, Spec
from memcon_async.records.stored import dumps, loads, log_from, log_json, tombstone
from memcon_async.storage._database import Sql
from memcon_async.storage._followers import unconfirmed
from memcon_async.storage._journal import SHARED, Transaction, happened_since, in_scope, marks
from memcon_async.storage._lessons import amend

PAGE = 256
EARLY = "early/"
"""Begins the name of a policy's snapshot that is kept back, to learn again from."""
_ALIAS = re.compile(r"erased-[0-9a-f]{24}|goal-[0-9a-f]{13}")
"""Also the id of an inferred goal type, which says nothing of its words."""


@dataclass(frozen=True, slots=True)
class Traces:
    """A scope's deletions whose traces are still to be taken out.

    Attributes:
        gone: The position of each id's deletion. A later entry about that id is a newcomer's.
        erased: The position at which the whole scope was erased, or 0.
        since: No entry up to this position names anything that they deleted.
        aged: Those of the ids that were deleted only for their age.
        names: Those that no remaining episode has, as far as that has been found out.
    """

    scope: str
    deletions: Sequence[int]
    key: str
    gone: Mapping[str, int]
    erased: int
    names: frozenset[str]
    since: int = 0
    aged: frozenset[str] = frozenset()

    def alias(self, name: str) -> str:
        if _ALIAS.fullmatch(name):
            return name
        digest = hashlib.blake2b(name.encode(), digest_size=12, key=self.key.encode())
        return f"erased-{digest.hexdigest()}"

    def covers(self, seq: int, subject: str) -> bool:
        """Whether an entry of the scope's is about something that was deleted."""
        return seq < self.erased or seq < self.gone.get(subject, 0)

    def refer(self, id: str, *, gone: bool = False) -> str:
        """Return an id, or its alias if it is a deleted memory's, or that of its plan."""
        bare = id.removeprefix(PLAN_PREFIX)
        if gone or id in self.gone or bare in self.gone:
            return id.removesuffix(bare) + self.alias(bare)
        return id

    def rename(self, name: str) -> str:
        return self.alias(name) if name in self.names else name


class Found(NamedTuple):
    """A page's result: where the next begins, or `None` after the last, and what it holds."""

    next: int | None
    rows: list[Any]
    names: Collection[str] = ()


def scopes(sql: Sql, before: float) -> list[str]:
    """Return the scopes whose last deletion was before this time, and has left traces."""
    rows = sql.rows(
        "SELECT d.scope FROM deletions d JOIN journal j ON j.seq = d.seq WHERE swept = 0 "
        "GROUP BY d.scope HAVING max(at) < ?",
        before,
    )
    return [scope for (scope,) in rows]


def load(sql: Sql, scope: str) -> Traces | None:
    rows = sql.rows(
        "SELECT d.seq, salt, names, kind, data FROM deletions d JOIN journal j ON j.seq = d.seq "
        "WHERE d.scope = ? AND swept = 0 ORDER BY d.seq",
        scope,
    )
    if not rows:
        return None
    gone = {id: seq for seq, *_, data in rows for id in loads(data).get("ids", ())}
    erased = max((seq for seq, *_, kind, _ in rows if kind == "erase"), default=0)
    names = frozenset(name for row in rows for name in loads(row[2]))
    since = min(loads(data).get("since", 0) for *_, data in rows)
    prunes = (loads(data) for *_, data in rows)
    aged = frozenset(id for data in prunes if data.get("aged") for id in data["ids"])
    return Traces(scope, [row[0] for row in rows], rows[0][1], gone, erased, names, since, aged)


def scope_deleted_from(sql: Sql, id: str) -> str | None:
    """Return the scope of an id whose deletion is unfinished, or `None` if there is none.

    The last step clears the store's files of the id itself, so by then any id gives `SHARED`.
    """
    pending = "SELECT d.scope, data FROM deletions d JOIN journal j ON j.seq = d.seq"
    for scope, data in sql.rows(pending):
        if id in loads(data).get("ids", ()):
            return str(scope)
    return SHARED if scrub_owed(sql) else None


def insights(sql: Sql, traces: Traces, after: int) -> Found:
    """Find each insight that deleted runs support, and whether it is to stay."""
    rows = sql.rows(
        "SELECT seq, id, summary FROM memories WHERE scope = ? AND kind = 'insight' AND seq > ? "
        "ORDER BY seq LIMIT ?",
        *(traces.scope, after, PAGE),
    )
    summaries = ((id, loads(summary)) for _, id, summary in rows)
    drawn = [(id, it) for id, it in summaries if traces.gone.keys() & it["sources"]]
    return Found(_next(rows), [(id, _stays(it, traces)) for id, it in drawn])


def _stays(insight: dict[str, Any], traces: Traces) -> bool:
    """What was drawn from a run may quote it. What people said stays while it has a source."""
    lost = traces.gone.keys() & insight["sources"]
    if insight["origin"] == "user" or (insight["approved"] and lost <= traces.aged):
        return True
    left = [id for id in insight["sources"] if id not in lost and not _ALIAS.fullmatch(id)]
    return insight["origin"] in ("feedback", "correction") and bool(left)


def rewrite_sources(txn: Transaction, traces: Traces, ids: Sequence[str]) -> None:
    def without_them(lesson: Memory) -> Memory:
        pairs = zip(lesson.sources, lesson.cue.witnesses, strict=False)
        witnesses = tuple(0 if id in traces.gone else witness for id, witness in pairs)
        sources = tuple(map(traces.refer, lesson.sources))
        return replace(lesson, sources=sources, cue=lesson.cue._replace(witnesses=witnesses))

    for id in ids:
        with suppress(NotFoundError):
            amend(txn, id, without_them)
            txn.append("amend", traces.scope, id)
    txn.sql.queue("DELETE FROM snapshots WHERE scope = ?", traces.scope)


def entries(sql: Sql, traces: Traces, after: int) -> Found:
    """Find the scope's entries that name something deleted, and the deleted episodes' names."""
    rows = sql.rows(
        "SELECT seq, subject, data FROM journal WHERE scope = ? AND seq > ? "
        "AND seq <= (SELECT seq FROM head) ORDER BY seq LIMIT ?",
        *(traces.scope, max(after, traces.since), PAGE),
    )
    found, names = [], set[str]()
    for seq, subject, encoded in rows:
        data = loads(encoded)
        if traces.covers(seq, subject):
            found.append(seq)
            names.update(_names(data))
        elif _change_ids(data, traces.refer):
            found.append(seq)
    return Found(_next(rows), found, names)


def bearers(sql: Sql, traces: Traces, names: Collection[str], before: int) -> Found:
    """Of the whole store's entries with these names, find those of deleted episodes, newest first.

    The result's `names` are those that a remaining episode has.
    """
    rows = sql.rows(
        "SELECT j.seq, j.scope, subject, data, e.number FROM journal j "
        "LEFT JOIN episodes e ON e.id = j.subject AND e.scope = j.scope "
        "WHERE j.seq < ? ORDER BY j.seq DESC LIMIT ?",
        *(before, PAGE),
    )
    found, in_use = [], set[str]()
    # This may go through all of history, where decoding every entry would be most of the cost.
    mentions = re.compile("|".join(re.escape(dumps(name)) for name in sorted(names))).search
    for seq, scope, subject, data, remains in rows:
        if mentions(data) and (has := [n for n in _names(loads(data)) if n in names]):
            if remains and not (scope == traces.scope and traces.covers(seq, subject)):
                in_use.update(has)
            else:
                found.append(seq)
    return Found(_next(rows), found, in_use)


def keep_names(txn: Transaction, traces: Traces) -> None:
    """Note the names before the first is replaced, as they could not be found again after that."""
    names = dumps(sorted(traces.names))
    txn.sql.queue("UPDATE deletions SET names = ? WHERE seq = ?", names, traces.deletions[0])


def rewrite_entries(txn: Transaction, traces: Traces, seqs: Sequence[int]) -> None:
    rows = txn.sql.rows(
        f"SELECT seq, kind, scope, subject, data FROM journal WHERE seq IN ({marks(seqs)})", *seqs
    )
    for seq, kind, scope, subject, encoded in rows:
        data = loads(encoded)
        erased = scope == traces.scope and seq < traces.erased
        if erased or (traces.names and traces.names & _names(data)):
            _change_names(data, traces.rename)
            spoilt = "DELETE FROM snapshots WHERE scope = ? AND name LIKE ? AND seq >= ?"
            txn.sql.queue(spoilt, SHARED, f"{EARLY}%", seq)
        if scope == traces.scope:
            _change_ids(data, lambda id: traces.refer(id, gone=erased))  # noqa: B023
            if subject and traces.covers(seq, subject):
                subject = traces.alias(subject)
            if erased:
                scope = tombstone(scope)
                for decision in data.get("decisions", ()):
                    decision["state"] = []  # A policy may have made it of the scope's name.
                if kind in ("prune", "dismiss", "allow"):  # The erasure has overtaken it.
                    kind, data = "blank", {}
        txn.sql.queue(
            "UPDATE journal SET kind = ?, scope = ?, subject = ?, data = ? WHERE seq = ?",
            *(kind, scope, subject, dumps(data), seq),
        )


def logs(sql: Sql, traces: Traces, after: int) -> Found:
    """Find the chunks of the remaining episodes that recalled something deleted."""
    rows = sql.rows(
        "SELECT position, scope FROM chunks JOIN episodes ON number = episode "
        "WHERE position > ? ORDER BY position LIMIT ?",
        *(after, PAGE),
    )
    ours = [position for position, scope in rows if scope == traces.scope]
    return Found(_next(rows), [position for position, _ in _changed_logs(sql, traces, ours)])


def rewrite_logs(txn: Transaction, traces: Traces, positions: Sequence[int]) -> None:
    for position, body in _changed_logs(txn.sql, traces, positions):
        txn.sql.queue("UPDATE chunks SET body = ? WHERE position = ?", body, position)


def swept(txn: Transaction, traces: Traces) -> None:
    """Note that only the deletions' own entries still have names. Have the policy lose them too."""
    done = [(seq,) for seq in traces.deletions]
    txn.sql.many("UPDATE deletions SET swept = 1, names = '[]' WHERE seq = ?", done)
    owe_scrub(txn)
    if traces.names or traces.erased:
        txn.sql.queue("DELETE FROM snapshots WHERE scope = ? AND name LIKE ?", SHARED, "policy/%")
        txn.append("relearn", SHARED, data={"since": traces.since})


def releasable(sql: Sql, now: float, before: float, scope: str | None) -> list[int]:
    """Return some swept deletions, made before a time, that every backend has carried out."""
    where, values = in_scope(scope, "d.scope")
    rows = sql.rows(
        "SELECT d.seq FROM deletions d JOIN journal j ON j.seq = d.seq "
        f"WHERE swept = 1 AND at <= ? AND {where} ORDER BY d.seq LIMIT 64",
        *(before, *values),
    )
    return [seq for (seq,) in rows if not unconfirmed(sql, seq, now)]


def release(txn: Transaction, before: float, scope: str | None) -> bool:
    """Take the names out of some of those deletions' own entries. Return whether there were any."""
    seqs = releasable(txn.sql, txn.now, before, scope)
    for seq in seqs:
        data = loads(txn.sql.rows("SELECT data FROM journal WHERE seq = ?", seq)[0][0])
        data |= {key: None for key in ("scope", "ids") if key in data}
        txn.sql.queue("UPDATE journal SET data = ? WHERE seq = ?", dumps(data), seq)
        txn.sql.queue("DELETE FROM deletions WHERE seq = ?", seq)
    if seqs:  # Or another process was first, and this one will not scrub.
        owe_scrub(txn)
    return bool(seqs)


def owe_scrub(txn: Transaction) -> None:
    """Note that the store's files may hold what this transaction takes out of its rows."""
    txn.sql.queue("UPDATE head SET unscrubbed_at = ?", txn.now)


def scrub_owed(sql: Sql) -> float:
    """Return when that was last noted, or 0 if the files have been scrubbed since."""
    return float(sql.rows("SELECT unscrubbed_at FROM head")[0][0] or 0)


def scrubbed(txn: Transaction, owed: float) -> None:
    txn.sql.queue("UPDATE head SET unscrubbed_at = NULL WHERE unscrubbed_at = ?", owed)


def last_pending(sql: Sql, scope: str) -> int:
    """Return the position of the scope's last deletion that still has names in it, or 0."""
    return int(sql.rows("SELECT max(seq) FROM deletions WHERE scope = ?", scope)[0][0] or 0)


def entry_without_deleted(txn: Transaction, spec: Spec, encoded: str) -> str:
    """Return a finishing episode's data, less the ids of recalls that were deleted since."""
    if refer := _refer_since(txn, spec):
        data = loads(encoded)
        return dumps(data) if _change_ids(data, refer) else encoded
    return encoded


def log_without_deleted(txn: Transaction, spec: Spec, body: str) -> str:
    """The same for a chunk of its log."""
    refer = _refer_since(txn, spec)
    return log_json(_referring(item, refer) for item in log_from(body)) if refer else body


def _refer_since(txn: Transaction, spec: Spec) -> Callable[[str], str] | None:
    if txn.pruned <= spec.since or not happened_since(txn.sql, spec.scope, spec.since, "prune"):
        return None
    aliases = Traces(spec.scope, (), secrets.token_hex(16), {}, 0, frozenset())

    @cache
    def refer(id: str) -> str:
        stored = "SELECT 1 FROM memories WHERE id IN (?, ?)"
        return aliases.refer(id, gone=not txn.sql.rows(stored, id, id.removeprefix(PLAN_PREFIX)))

    return refer


def _next(rows: Sequence[Any]) -> int | None:
    return int(rows[-1][0]) if len(rows) == PAGE else None


def _changed_logs(sql: Sql, traces: Traces, positions: Sequence[int]) -> Iterator[tuple[int, str]]:
    for position in positions:  # One by one, as each may be large.
        for (body,) in sql.rows("SELECT body FROM chunks WHERE position = ?", position):
            items = log_from(body)
            changed = [_referring(item, traces.refer) for item in items]
            if any(new is not old for new, old in zip(changed, items, strict=True)):
                yield position, log_json(changed)


def _referring(item: LogItem, refer: Callable[[str], str]) -> LogItem:
    """Return the item with the ids that it recalled replaced, or itself if none changes."""
    if isinstance(item, Decision) and (ids := tuple(map(refer, item.recalled))) != item.recalled:
        return replace(item, recalled=ids)
    if isinstance(item, Recalled) and (ids := tuple(map(refer, item.ids))) != tuple(item.ids):
        return item._replace(ids=ids)
    return item


def _change_ids(data: dict[str, Any], refer: Callable[[str], str]) -> bool:
    """Replace the ids of memories in an entry's data, and return whether any changed."""
    changed = False
    if (heir := data.get("heir")) and refer(heir) != heir:
        data["heir"], changed = None, True
    for decision in data.get("decisions", ()):
        if (ids := list(map(refer, decision["recalled"]))) != decision["recalled"]:
            decision["recalled"], changed = ids, True
    return changed


def _change_names(data: dict[str, Any], rename: Callable[[str], str]) -> None:
    """Replace the goal types, agents and features in a finished episode's data."""

    def renamed(value: Any) -> Any:
        return rename(value) if isinstance(value, str) else value

    if "agents" in data:
        data["agents"] = list(map(renamed, data["agents"]))
    for decision in data.get("decisions", ()):
        old = decision["situation"]
        new = old | {key: renamed(old[key]) for key in ("goal_type", "agent")}
        new["features"] = {rename(name): renamed(it) for name, it in old["features"].items()}
        if new != old:  # A policy may have made its state of any of them, in any way.
            decision["situation"], decision["state"] = new, []


def _names(data: dict[str, Any]) -> set[str]:
    found: set[str] = set()

    def note(name: str) -> str:
        found.add(name)
        return name

    _change_names(data, note)
    return {name for name in found if not _ALIAS.fullmatch(name)}
