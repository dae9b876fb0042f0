"""Deleting for good: the rows, what was drawn from them, the backends' copies and the file's bytes.

Each step is many small transactions, so agents go on meanwhile. Once rows are gone, the store
remembers what is left to do, and any process takes that up if the caller was stopped.
"""

import time
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import anyio

from memcon_async.errors import StoreError
from memcon_async.records.results import Deletion
from memcon_async.runtime.journal.followers import Follower, reach_all
from memcon_async.runtime.journal.store import Store
from memcon_async.storage import (
    Selection,
    Sql,
    Transaction,
    deletion,
    followers,
    journal,
    snapshot_parts,
    traces,
)

_BACKEND_DELETE_S = 10.0
_OTHERS_DELETE_S = 3.0
_NOTICE_S = 0.3
"""Other processes follow the journal this closely, so they have dropped the text by then."""
_ABANDONED_AFTER_S = 60.0
_SCRUB_AGAIN_S = 600.0
"""A scrub that another program's reading holds up slows every writer, so it is seldom retried."""
_ROWS_A_PART = 64
_KEPT = "until then the store keeps the ids or the scope's name for it"
_NOT_OPEN = f"not open here; it deletes its copy when it next runs, and {_KEPT}"
_BEHIND = f"down or behind; it deletes its copy on catching up, and {_KEPT}"


@dataclass(eq=False, repr=False)
class Eraser:
    _store: Store
    _followers: Sequence[Follower]
    _scrubbed_at: float = 0.0

    async def delete(self, selection: Selection) -> Deletion:
        """Delete the selection and its traces in the store. `clear` then does the rest."""
        done = await self._delete_rows(selection)
        drawn = await self._sweep(selection.scope)
        return Deletion(done.memories + drawn, done.episodes, ())

    async def clear(self, scope: str) -> tuple[str, ...]:
        """Take deleted text out of the backends and the store's files, and report what is left."""
        store = self._store
        seq = await store.read(traces.last_pending, scope)
        await anyio.sleep(_NOTICE_S * store.database.lasting)
        behind = await reach_all(self._followers, store.cursor, _BACKEND_DELETE_S)
        own = {follower.link.backend.name: follower for follower in self._followers}
        failing = {follower.link.backend.name for follower in behind}
        give_up_at = time.monotonic() + _OTHERS_DELETE_S
        while True:
            late = await store.read(followers.unconfirmed, seq, time.time()) if seq else {}
            if (
                not any(late[name] for name in late.keys() - failing)
                or time.monotonic() > give_up_at
            ):
                break
            await anyio.sleep(0.05)
        left = await store.read(followers.remains)
        left |= {name: follower.remains.pop(scope, None) for name, follower in own.items()}
        left |= {name: _BEHIND if is_open else _NOT_OPEN for name, is_open in late.items()}
        left |= dict.fromkeys(failing, _BEHIND)
        await self._release(float("inf"), scope)
        unreached = [f"backend {name}: {why}" for name, why in left.items() if why]
        if remains := await self._scrub():
            unreached.append(remains)
        return tuple(unreached)

    async def take_up(self) -> None:
        """Finish the deletions whose caller was stopped, or that had to wait for a backend."""
        before = time.time() - _ABANDONED_AFTER_S
        for scope in await self._store.read(traces.scopes, before):
            await self._sweep(scope)
        overdue = 0 < await self._store.read(traces.scrub_owed) < before
        rested = time.time() > self._scrubbed_at + _SCRUB_AGAIN_S
        if await self._release(before) or (overdue and rested):
            await self._scrub()

    async def _scrub(self) -> str | None:
        """Clear the store's files, and say what remains in them."""
        owed, self._scrubbed_at = await self._store.read(traces.scrub_owed), time.time()
        try:
            remains = await self._store.database.scrub()
        except StoreError as error:
            return f"deleted text is still in the SQLite file or its log, so try again: {error}"
        await self._store.write_part(partial(traces.scrubbed, owed=owed))
        return remains

    async def _delete_rows(self, selection: Selection) -> deletion.Progress:
        progress = deletion.Progress()
        while not progress.done:
            part = partial(deletion.delete, selection=selection, progress=progress)
            progress = await self._store.write_part(part, durable=True)
        return progress

    async def _sweep(self, scope: str) -> int:
        """Take out the traces of the scope's deletions, and return how many insights went too."""
        drawn = 0
        while True:  # Until a pass deletes nothing, as each may also take in another caller's.
            if (left := await self._store.read(traces.load, scope)) is None:
                return drawn
            drop = partial(snapshot_parts.drop, scope=scope, before=left.deletions[-1])
            while await self._store.write_part(drop):
                pass
            if not (deleted := await self._delete_drawn(left)):
                break
            drawn += deleted
        seqs, names = set[int](), set(left.names)
        async for found in self._pages(partial(traces.entries, traces=left)):
            seqs.update(found.rows)
            names.update(found.names)
        left, bearers = await self._unused(left, names)
        await self._rewrite(traces.rewrite_entries, left, sorted(seqs.union(bearers)))
        if left.gone:
            async for found in self._pages(partial(traces.logs, traces=left)):
                await self._rewrite(traces.rewrite_logs, left, found.rows)
        await self._store.write_part(partial(traces.swept, traces=left), durable=True)
        return drawn

    async def _delete_drawn(self, left: traces.Traces) -> int:
        deleted = 0
        if left.gone:
            async for found in self._pages(partial(traces.insights, traces=left)):
                staying = [id for id, stays in found.rows if stays]
                await self._rewrite(traces.rewrite_sources, left, staying)
                if ids := [id for id, stays in found.rows if not stays]:
                    deleted += (await self._delete_rows(Selection(left.scope, ids=ids))).memories
        return deleted

    async def _unused(
        self, left: traces.Traces, names: set[str]
    ) -> tuple[traces.Traces, list[int]]:
        """Find the names that no remaining episode has, and the entries that may bear them."""
        bearers: list[int] = []
        before: int | None = await self._store.read(journal.head) + 1
        while names and before is not None:
            before, seqs, in_use = await self._store.read(traces.bearers, left, names, before)
            bearers += seqs
            names -= set(in_use) - left.names
        if not names:
            return left, []
        left = replace(left, names=frozenset(names))
        await self._store.write_part(partial(traces.keep_names, traces=left))
        return left, bearers

    async def _pages(self, find: Callable[..., traces.Found]) -> AsyncIterator[traces.Found]:
        after: int | None = 0
        while after is not None:
            page: Callable[[Sql], traces.Found] = partial(find, after=after)
            yield (found := await self._store.read(page))
            after = found.next

    async def _rewrite(
        self,
        rewrite: Callable[[Transaction, traces.Traces, Sequence[Any]], None],
        left: traces.Traces,
        keys: Sequence[Any],
    ) -> None:
        for start in range(0, len(keys), _ROWS_A_PART):
            some = keys[start : start + _ROWS_A_PART]
            await self._store.write_part(lambda txn: rewrite(txn, left, some))  # noqa: B023

    async def _release(self, before: float, scope: str | None = None) -> bool:
        released = False
        while await self._store.read(traces.releasable, time.time(), before, scope):
            release = partial(traces.release, before=before, scope=scope)
            released |= await self._store.write_part(release, durable=True)
        return released
