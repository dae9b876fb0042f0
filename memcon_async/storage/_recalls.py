"""The recalls that conversations still carry, which adapters keep here and not in a history.

`recall_keys` finds a recall by the caller's keys, by its episode, and by each memory that it
quotes. It goes with its episode. When a memory that it quotes is deleted, only its text goes, so
that its conversation still finds its episode.
"""

from collections.abc import Sequence
from dataclasses import replace

from memcon_async.records.episodes import Spec
from memcon_async.records.results import KeptRecall
from memcon_async.records.stored import dumps, loads, tombstone
from memcon_async.storage._database import Sql
from memcon_async.storage._journal import Transaction, happened_since, marks

_KEYS_AT_ONCE = 256


def keep(
    txn: Transaction, spec: Spec, kept: KeptRecall, quoted: Sequence[str] | None, since: int
) -> None:
    """Add a recall, less its text if that may have been deleted while it was on its way here.

    Args:
        quoted: The ids of the memories in it, or `None` if it may be drawn from any in the scope.
        since: The journal's position when it was recalled.
    """
    sql = txn.sql
    if not sql.rows("SELECT 1 FROM episodes WHERE id = ? AND nonce = ?", spec.id, spec.nonce):
        return
    if not all(sql.rows("SELECT 1 FROM memories WHERE id = ?", id) for id in quoted or ()):
        # It was deleted just now, or it is a backend's own record.
        quoted, since = None, spec.since
    if quoted is None and happened_since(sql, spec.scope, since, "prune"):
        kept = replace(kept, text="", tokens=0)
    sql.queue(
        "INSERT INTO recalls VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING",
        *(kept.id, txn.now, dumps(kept), dumps([kept.text, kept.tokens])),
    )
    sources = [tombstone(spec.scope)] if quoted is None else quoted
    keys = [f"episode {spec.id}", *(f"key {key}" for key in kept.keys)]
    keys += [f"quotes {id}" for id in sources]
    rows = [(key, kept.id) for key in keys]
    sql.many("INSERT INTO recall_keys VALUES (?, ?) ON CONFLICT DO NOTHING", rows)


def find(sql: Sql, keys: Sequence[str]) -> list[KeptRecall]:
    """Return the recalls that have any of the keys, oldest first."""
    rows = set()
    for start in range(0, len(keys), _KEYS_AT_ONCE):
        some = [f"key {key}" for key in keys[start : start + _KEYS_AT_ONCE]]
        rows.update(sql.rows(f"SELECT at, facts, text FROM recalls WHERE {_having(some)}", *some))
    found = []
    for _, facts, text in sorted(rows):
        words, tokens = loads(text) if text else ("", 0)
        found.append(KeptRecall(**loads(facts), text=words, tokens=tokens))
    return found


def forget(txn: Transaction, scope: str, ids: Sequence[str]) -> None:
    """Delete the recalls of these episodes, and the text of those that quote these memories."""
    sql, episodes = txn.sql, [f"episode {id}" for id in ids]
    quotes = [f"quotes {id}" for id in (*ids, tombstone(scope))]
    gone = sql.rows(f"SELECT id FROM recalls WHERE {_having(episodes)}", *episodes)
    sql.many("DELETE FROM recalls WHERE id = ?", gone)
    sql.many("DELETE FROM recall_keys WHERE recall = ?", gone)
    sql.queue(f"UPDATE recalls SET text = NULL WHERE {_having(quotes)}", *quotes)
    sql.queue(f"DELETE FROM recall_keys WHERE name IN ({marks(quotes)})", *quotes)


def _having(keys: Sequence[str]) -> str:
    return f"id IN (SELECT recall FROM recall_keys WHERE name IN ({marks(keys)}))"
