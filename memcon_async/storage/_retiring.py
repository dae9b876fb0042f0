"""Setting aside the runs of a world that has changed, with what they teach, and undoing that.

Mined lessons lapse with their runs by themselves, and notes are the operator's to retire.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from memcon_async.memory import parse
from memcon_async.records import Memory
from memcon_async.records.stored import StoredRun, memory_from
from memcon_async.storage._database import Sql
from memcon_async.storage._journal import PUBLISHED, Transaction, marks
from memcon_async.storage._memories import SET_ASIDE

_PAGE = 64


class Outdated(NamedTuple):
    """A scope's runs that used a tool, or are older than a time, or both."""

    scope: str
    tool: str | None
    before: float | None


def _page(sql: Sql, scope: str, kind: str, after: int) -> list[tuple[int, float, int, StoredRun]]:
    rows = sql.rows(
        "SELECT seq, created_at, copies, id, scope, summary, body FROM memories "
        f"WHERE scope = ? AND kind = ? AND seq > ? AND {PUBLISHED} ORDER BY seq LIMIT ?",
        *(scope, kind, after, _PAGE),
    )
    return [(seq, at, copies, StoredRun(*stored)) for seq, at, copies, *stored in rows]


def runs(sql: Sql, which: Outdated, after: int) -> tuple[list[str], int]:
    """Return a page's outdated runs, archived or not, and where the next begins, or 0."""
    page, tool, found = _page(sql, which.scope, "episode", after), which.tool, []
    for _, at, _, run in page:
        if which.before is None or at < which.before:
            # The summary may lack some of a long run's steps.
            steps = run.content[1] if tool else ()
            acts = (parse(it.action) for it in steps if tool and tool.split()[0] in it.action)
            if not tool or any(tool in (act.tool, act.verb) for act in acts):
                found.append(run.id)
    return found, page[-1][0] if page else 0


def lessons(
    sql: Sql, which: Outdated, outdated: Collection[str], retiring: bool, after: int
) -> tuple[list[str], int]:
    """Return the same of the lessons that go, or come back, with the `outdated` runs."""
    page, found = _page(sql, which.scope, "insight", after), []
    for _, at, copies, stored in page:
        lesson = memory_from(stored.id, stored.scope, stored.summary)
        # After its own run, a reflector's lesson names the one that it was contrasted with.
        sources = lesson.sources[:1] if copies == 1 else lesson.sources
        taught = any(id in outdated for id in sources)
        old = which.before is None or at < which.before or taught
        if (old and _is_about(lesson, which.tool)) or (
            taught and _lapses(lesson) and not (retiring and _any_live(sql, sources))
        ):
            found.append(lesson.id)
        elif not retiring and which.tool is None:
            found += [lesson.id] * old
    return found, page[-1][0] if page else 0


def _is_about(lesson: Memory, tool: str | None) -> bool:
    stays_live = lesson.origin in ("feedback", "correction", "reflector") or lesson.approved
    return stays_live and tool in (lesson.cue.tool, lesson.cue.verb)


def _lapses(lesson: Memory) -> bool:
    """The application's word and the operator's approval do not rest on any run."""
    return lesson.origin in ("reflector", "correction") and not lesson.approved


def _any_live(sql: Sql, ids: Sequence[str]) -> bool:
    archived = f"SELECT id FROM memories WHERE id IN ({marks(ids)}) AND archived > 0"
    return len(sql.rows(archived, *ids)) < len(set(ids))


def set_aside(txn: Transaction, scope: str, ids: Sequence[str], *, aside: bool) -> int:
    """Archive those that are live, or restore those that this archived. Return how many."""
    new, old = (SET_ASIDE, 0) if aside else (0, SET_ASIDE)
    update = "UPDATE memories SET archived = ? WHERE id = ? AND scope = ? AND archived = ?"
    changed = [id for id in ids if txn.sql.run(update, new, id, scope, old)]
    for id in changed:
        txn.append("archive" if aside else "restore", scope, id, {"by": "retire_runs"})
    return len(changed)
