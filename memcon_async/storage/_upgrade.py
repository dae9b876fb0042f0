"""The part of a migration that SQL cannot do."""

from dataclasses import replace
from functools import partial
from typing import Any

from memcon_async.memory import insight_memory, run_memory
from memcon_async.records import Memory, Turn
from memcon_async.records.stored import dumps, loads, steps_from, tombstone
from memcon_async.storage._database import Sql
from memcon_async.storage._journal import Transaction
from memcon_async.storage._steering import dismiss_archived


def summarise_again(sql: Sql, found: int) -> None:
    """Draw each memory's summaries anew from its body, which stays as it is."""
    after, public = 0, set[str]()
    page = (
        "SELECT seq, id, scope, summary, body, earlier FROM memories "
        "WHERE seq > ? ORDER BY seq LIMIT 32"
    )
    while rows := sql.rows(page, after):
        changes = []
        for after, id, scope, summary, body, earlier in rows:
            again = partial(_memory, id, scope, loads(body), public)
            memory = again(loads(summary))
            if found > 1 and memory.kind == "insight":  # The note's key may be a lesson's.
                memory = replace(memory, key=loads(summary)["key"])
            public.update([id] * (not memory.private))
            public.update(it.key for it in memory.evidence.corrections if it.by == "tool")
            before = [[seq, dumps(again(loads(then)))] for seq, then in loads(earlier or "[]")]
            changes.append((memory.key, dumps(memory), earlier and dumps(before), after))
        sql.many("UPDATE memories SET digest = ?, summary = ?, earlier = ? WHERE seq = ?", changes)


def keep_lessons_retired(sql: Sql) -> None:
    """Keep archived lessons from being mined again in today's words."""
    txn = Transaction(sql)
    scopes = "SELECT DISTINCT scope FROM memories WHERE kind = 'insight' AND archived = 1"
    for (scope,) in sql.rows(scopes):
        after = 0
        while after := dismiss_archived(txn, scope, after):
            pass
    txn.close()


def bury_erased_scopes(sql: Sql) -> None:
    """Put each `erase` entry under its scope's tombstone. Its data keeps the name for backends."""
    for seq, scope, data in sql.rows("SELECT seq, scope, data FROM journal WHERE kind = 'erase'"):
        data = dumps(loads(data) | {"scope": scope})
        sql.queue(
            "UPDATE journal SET scope = ?, data = ? WHERE seq = ?", tombstone(scope), data, seq
        )
        # As swept: what that release left of the scope stays until it is erased again.
        sql.queue("INSERT INTO deletions VALUES (?, ?, '', '[]', 1)", seq, scope)


def _memory(
    id: str, scope: str, body: dict[str, Any], public: set[str], summary: dict[str, Any]
) -> Memory:
    """`public` has the ids of the runs that hold nothing of anyone's, and the keys of remedies."""
    origin, user = summary["origin"], body.get("user")
    if summary["kind"] == "insight":
        note = partial(insight_memory, id, scope, body["text"], origin=origin, user=user)
        harmless = public.issuperset(body["sources"]) or note().key in public
        return note(
            sources=body["sources"],
            count=summary["notes"].get("count", 1),
            vetted=body.get("vetted", False) or harmless,
            pinned=body.get("pinned", False),
        )
    run = run_memory(
        *(id, scope, body["task"], steps_from(body["steps"])),
        success=summary["success"],
        goal_type=body["goal_type"],
        origin=origin,
        turns=[Turn(**turn) for turn in body.get("dialogue", ())],
        user=user,
    )
    return replace(run, judged=summary.get("judged", False))
