"""What an operator writes: notes, pinned rules, and the retiring of what teaches a lesson."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from memcon_async.errors import NotFoundError, UsageError
from memcon_async.memory import matters
from memcon_async.records import PINNED, PLAN_PREFIX, Memory
from memcon_async.records.stored import Removed, Row, memory_from
from memcon_async.storage import _lessons as lessons
from memcon_async.storage import _memories as memories
from memcon_async.storage._database import Sql
from memcon_async.storage._journal import PUBLISHED, Transaction, of_kinds
from memcon_async.storage._traces import scope_deleted_from

CheckRules = Callable[[Sequence[Memory]], None]
"""Raises if a scope's rules would be too many."""


def rules(sql: Sql, scope: str) -> list[Memory]:
    """Return the scope's unarchived pinned rules, oldest first."""
    # Every other digest is hexadecimal, so the index of digests finds these in any collation.
    rows = sql.rows(
        "SELECT seq, id, summary FROM memories WHERE scope = ? AND digest >= ? AND archived = 0 "
        "AND seq + 0 <= (SELECT seq FROM head)",  # The sum keeps SQLite off the index of positions.
        *(scope, PINNED),
    )
    return [memory_from(id, scope, summary) for _, id, summary in sorted(rows)]


def find(sql: Sql, id: str) -> Memory | None:
    rows = sql.rows(f"SELECT scope, summary FROM memories WHERE id = ? AND {PUBLISHED}", id)
    return memory_from(id, *rows[0]) if rows else None


def scope_of(sql: Sql, id: str) -> str:
    """Return the scope in which `delete` has something to do for a memory or an episode."""
    for table in ("memories", "episodes", "staged"):
        for (found,) in sql.rows(f"SELECT scope FROM {table} WHERE id = ? LIMIT 1", id):
            return str(found)
    if id.startswith(PLAN_PREFIX) or (scope := scope_deleted_from(sql, id)) is None:
        plan = ": a plan is only retired, or deleted with its runs" * id.startswith(PLAN_PREFIX)
        raise NotFoundError(f"no memory or episode of this store's has the id {id!r}{plan}")
    return scope


def remember(
    txn: Transaction, row: Row, replaces: str | None, default_user: str | None, check: CheckRules
) -> tuple[str, str, int, bool]:
    """Add a note or a rule, and retire what it replaces. Return it as the fields of an `Insight`.

    A rule also replaces a note with the same words. Writing those again leaves the rule pinned.
    """
    sql, note = txn.sql, memory_from(row.id, row.scope, row.summary)
    if replaces is not None:
        old = find(sql, replaces) or find(sql, replaces.removeprefix(PLAN_PREFIX))
        if old is None or old.scope != row.scope:
            raise NotFoundError(f"no memory in the scope {row.scope!r} has the id {replaces!r}")
        if old.kind == "insight":
            _check_readers(old, note, default_user)
    staying = [rule for rule in rules(sql, row.scope) if rule.id != replaces]
    same = next((rule for rule in staying if rule.key in (note.key, PINNED + note.key)), None)
    if note.pinned and not same:
        check([*staying, note])
    if replaces is not None:
        memories.set_retired(txn, replaces, retired=True)
    if note.pinned:
        twins = f"SELECT id FROM memories WHERE scope = ? AND digest = ? AND {PUBLISHED}"
        for (id,) in sql.rows(twins, row.scope, note.key.removeprefix(PINNED)):
            memories.set_archived(txn, row.scope, id, {"by": "user"}, archived=True)
    digest = same.key if same else row.digest
    stored = lessons.give(txn, replace(row, digest=digest))
    return *stored, digest.startswith(PINNED)


def _check_readers(old: Memory, new: Memory, default_user: str | None) -> None:
    """A rewording must not show one person's note to others, nor take a rule away from them."""
    widens = old.user not in (None, new.user) and (old.user, new.user) != (default_user, None)
    narrows = old.pinned and old.user is None and new.user not in (None, default_user)
    if widens or narrows:
        whose = (
            f"the user {old.user!r} alone: name that user" if old.user else "everyone: name no user"
        )
        raise UsageError(
            f"{old.id!r} is for {whose} to replace it. To change whom it is for, "
            "remember the new one and retire the old"
        )


def restore(txn: Transaction, id: str, check: CheckRules) -> str:
    """Bring back a memory or a plan, and return its scope."""
    if (memory := find(txn.sql, id)) and memory.pinned:
        check([*[rule for rule in rules(txn.sql, memory.scope) if rule.id != id], memory])
    return memories.set_retired(txn, id, retired=False)


def retire(txn: Transaction, id: str, runs: Sequence[str]) -> tuple[str, list[str]]:
    """Archive a memory or a plan, and some runs. Return its scope, and those that were live."""
    scope = memories.set_retired(txn, id, retired=True)
    live = [
        it for it in runs if memories.set_archived(txn, scope, it, {"by": "user"}, archived=True)
    ]
    return scope, live


def withdraw(txn: Transaction, ids: Sequence[str]) -> None:
    """Archive those that the reflector wrote, as it was told an outcome that has since changed."""
    for id in ids:
        if (lesson := find(txn.sql, id)) and lesson.origin == "reflector":
            memories.set_archived(txn, lesson.scope, id, {"by": "revise"}, archived=True)


def dismiss(txn: Transaction, id: str) -> None:
    """Keep a lesson that is about to be deleted from being drawn again."""
    if memory := find(txn.sql, id):
        memories.set_dismissed(txn, memory, dismissed=True)


def removed(sql: Sql, scope: str) -> Removed:
    """Return the retired plans, and those removed lessons that no archived row stands for."""
    plans, keys = _removals(sql, scope)
    archived = "SELECT digest FROM memories WHERE scope = ? AND kind = 'insight' AND archived = 1"
    keys |= {key: False for (key,) in sql.rows(archived, scope)}
    return Removed(sorted(filter(plans.get, plans)), sorted(filter(keys.get, keys)))


def remove_again(txn: Transaction, scope: str, given: Sequence[Removed]) -> bool:
    """Repeat an export's removals, bar what was decided here. Return whether any was new."""
    plans, keys = _removals(txn.sql, scope) if given else ({}, {})
    start = txn.seq
    for way in sorted({way for it in given for way in it.plans} - plans.keys()):
        txn.append("retire_plan", scope, data={"way": way})
    for key in sorted({key for it in given for key in it.lessons} - keys.keys()):
        txn.append("dismiss", scope, data={"key": key})
    return txn.seq > start


def _removals(sql: Sql, scope: str) -> tuple[dict[int, bool], dict[str, bool]]:
    """Of each way and each key that the operator has ever removed, say whether it still is."""
    plans = of_kinds(sql, scope, "retire_plan", "restore_plan")
    keys = of_kinds(sql, scope, "dismiss", "allow")
    return (
        {it.way: it.kind == "retire_plan" for it in plans},
        {it.data["key"]: it.kind == "dismiss" for it in keys},
    )


def dismiss_archived(txn: Transaction, scope: str, after: int) -> int:
    """Do that for a page of archived lessons that came by an import or a migration.

    Return where the next page begins, or 0 after the last.
    """
    page = lessons.page(txn.sql, scope, after)
    for _, lesson, archived, _ in page:
        if archived:
            memories.set_dismissed(txn, lesson, dismissed=True)
        if archived and lesson.origin == "mined" and not lesson.cue.matter:
            for key in _matters_of(txn.sql, lesson):
                txn.append("dismiss", scope, data={"key": key})
    return page[-1][0] if page else 0


def _matters_of(sql: Sql, lesson: Memory) -> list[str]:
    """An earlier release's lesson names no matter, so it stands for its runs' remedies."""
    refused = lesson.text.partition(' gave "')[0].removeprefix("When ")
    runs = filter(None, (find(sql, id) for id in lesson.sources))
    found = (it for run in runs for it in run.evidence.corrections if it.by == "tool")
    return sorted({key for it in found if refused in (it.did, it.tool) for key in matters(it)})


def teachers(sql: Sql, lesson: Memory) -> list[str]:
    """Return the runs that a lesson was drawn from, and all that show the same correction."""
    alike = "SELECT id FROM memories WHERE scope = ? AND kind = 'episode' AND summary LIKE ?"
    rows = sql.rows(f"{alike} AND {PUBLISHED}", lesson.scope, f'%["{lesson.key}",%')
    return [*lesson.sources, *[id for (id,) in rows]]
