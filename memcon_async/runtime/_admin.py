"""Calls about the store as a whole: counting, retiring and deleting."""

import time
from collections.abc import AsyncIterator
from functools import partial

import anyio

from memcon_async.backends import BackendHealth, BuiltinBackend
from memcon_async.learning import lift
from memcon_async.runtime._core import Core
from memcon_async.runtime._events import since
from memcon_async.runtime._followers import reach_all
from memcon_async.runtime._results import Deletion, Health, Stats
from memcon_async.runtime._writer import PAGE
from memcon_async.storage import FinishedEpisode, Sql, deletion, episodes, journal, memories

_BACKEND_DELETE_S = 10.0
_NOTICE_S = 0.3
"""Other processes follow the journal this closely, so they have dropped the text by then."""


def stats(sql: Sql, scope: str | None) -> Stats:
    totals = episodes.totals(sql, scope)
    total = episodes.Total(*map(sum, zip(*totals.values(), strict=True)))
    groups = [
        (served.successes, served.finished, held.successes, held.finished)
        for (share, held_out), held in sorted(totals.items())
        if held_out and (served := totals.get((share, False)))
    ]
    statuses = episodes.count_by_status(sql, scope)
    stored = memories.count(sql, scope)
    return Stats(
        episodes_finished=total.finished,
        successes=total.successes,
        episodes_held_out=sum(t.finished for (_, held_out), t in totals.items() if held_out),
        episodes_open=statuses.get("open", 0),
        episodes_abandoned=statuses.get("abandoned", 0),
        episodes_expired=statuses.get("expired", 0),
        runs=stored.get(("episode", False), 0),
        insights=stored.get(("insight", False), 0),
        archived=sum(number for (_, archived), number in stored.items() if archived),
        recalled_tokens=total.recalled_tokens,
        input_tokens=total.input_tokens,
        output_tokens=total.output_tokens,
        reflector_calls=memories.reflections(sql, scope),
        lift=lift(*groups),
    )


def health(core: Core) -> Health:
    actors = core.episodes.actors.values()
    builtin = [BackendHealth(BuiltinBackend.name)] * core.fanout.builtin
    return Health(
        running=core.life.running and not core.closing,
        cause=type(core.life.cause).__name__ if core.life.cause else None,
        store_reachable=not core.writer.away,
        episode_actors=len(actors),
        mailboxes={
            "controller": core.controller.mailbox.depth,
            "journal": core.writer.mailbox.depth,
            "episodes": sum(actor.mailbox.depth for actor in actors),
        },
        dropped_events=core.events.dropped,
        backends=(*builtin, *(follower.health() for follower in core.followers)),
    )


async def history(core: Core, scope: str | None, after: int) -> AsyncIterator[FinishedEpisode]:
    while entries := await core.writer.read(journal.finishes, after, PAGE, scope):
        for entry in entries:
            yield entry.finished
            await core.life.pace.breathe()
        after = entries[-1].seq


async def set_retired(core: Core, id: str, *, retired: bool) -> None:
    start = time.perf_counter()
    scope = await core.writer.write(partial(memories.set_retired, id=id, retired=retired))
    name = "memory.retired" if retired else "memory.restored"
    core.events.info(name, scope=scope, memory_id=id, duration_ms=since(start))


async def erase(core: Core, scope: str) -> Deletion:
    start = time.perf_counter()
    counts = await core.writer.write(partial(deletion.erase, scope=scope))
    return await _clear(core, "scope.erased", scope, counts, start)


async def prune(core: Core, scope: str, before: float) -> Deletion:
    start = time.perf_counter()
    counts = await core.writer.write(partial(deletion.prune, scope=scope, before=before))
    await core.prepare(scope)
    return await _clear(core, "scope.pruned", scope, counts, start)


async def _clear(
    core: Core, event: str, scope: str, counts: tuple[int, int], start: float
) -> Deletion:
    """Take deleted text out of the backends and the store's files, and report what is left."""
    noticed_by = anyio.current_time() + _NOTICE_S * core.database.lasting
    late = await reach_all(core.followers, core.writer.cursor, _BACKEND_DELETE_S)
    unreached = []
    attached = {follower.link.backend.name: follower for follower in core.followers}
    for name in dict.fromkeys([*attached, *await core.writer.read(journal.backends)]):
        follower = attached.get(name)
        if follower is None:
            unreached.append(
                f"backend {name}: not open here; it deletes its copy when it next runs"
            )
        elif follower in late:
            unreached.append(f"backend {name}: down or behind; it deletes its copy on catching up")
        elif remains := follower.remains.pop(scope, None):
            unreached.append(f"backend {name}: {remains}")
    if remains := await core.database.scrub():
        unreached.append(remains)
    await anyio.sleep_until(noticed_by)
    core.events.info(
        event, scope=scope, count=counts[0], unreached=len(unreached), duration_ms=since(start)
    )
    return Deletion(*counts, tuple(unreached))
