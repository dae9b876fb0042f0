"""Feeding the journal to the controller: at the start, as it grows, and again when it changes.

An erasure replaces names in old entries, and a policy may hold those names in any form. So it then
learns again, in the background. Meanwhile it decides by what it has relearned so far. On the way it
keeps a snapshot from before the deleted episodes, which spares the next prune all that history.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import anyio

from memcon_async.errors import StoreError
from memcon_async.records.stored import Entry, decisions_from
from memcon_async.runtime import controller
from memcon_async.runtime.actors import Supervisor
from memcon_async.runtime.journal.store import Store
from memcon_async.runtime.journal.writer import PAGE
from memcon_async.runtime.settings import Settings
from memcon_async.runtime.teaching import Teacher
from memcon_async.storage import episodes, journal, traces

_RETRY_S = 0.5
_SLOW_TO_LEARN = 2000
"""With no snapshot and so many episodes, as after a migration, opening does not wait for it."""


@dataclass(eq=False, repr=False)
class PolicyFeed:
    _supervisor: Supervisor
    _settings: Settings
    _store: Store
    _controller: controller.Controller

    def __post_init__(self) -> None:
        self._snapshot_name = f"policy/{self._settings.policy.fingerprint}"
        self._relearning: anyio.Event | None = None
        self._relearn_to = self._deleted_after = 0
        self._waiting: list[Entry] = []
        """The entries that came while it was relearning."""

    async def restore(self) -> int:
        """Bring the policy up to date, and return the position from which to follow the journal."""
        send, read = self._controller.send, self._store.read
        head = await read(journal.head)
        seq, snapshot = await read(journal.snapshot, journal.SHARED, self._snapshot_name)
        if seq or (await read(journal.ended_since, None, 0, _SLOW_TO_LEARN))[0] < _SLOW_TO_LEARN:
            await self._learn(seq, snapshot, head)
        else:
            await self._learn(0, None, 0)
            self._start_relearning(head, 0)
        if self._settings.policy.counts_pending:
            for id, scope, body in await read(episodes.open_logs, controller.PENDING_EPISODES):
                await send(controller.CountPending(id, scope, decisions_from(body)))
        return head

    async def follow(self, entries: Sequence[Entry]) -> None:
        for entry in entries:
            if entry.kind == "relearn":
                self._start_relearning(entry.seq, entry.data.get("since", 0))
        if self._relearning:
            self._waiting += entries
        else:
            await self._controller.send(controller.Follow(entries))

    async def relearned(self) -> None:
        if self._relearning:
            await self._relearning.wait()
            if not self._supervisor.running:
                raise self._supervisor.error()

    async def save(self, entries: int) -> None:
        """Keep a snapshot, if so many entries have come since the last."""
        if not self._relearning and (
            taken := await self._controller.send(controller.TakeSnapshot(entries))
        ):
            await self._store.save_snapshot(journal.SHARED, self._snapshot_name, *taken)

    def _start_relearning(self, upto: int, deleted_after: int) -> None:
        self._relearn_to, self._deleted_after = upto, deleted_after
        if self._relearning is None:
            self._relearning = anyio.Event()
            self._supervisor.spawn(self._relearn)

    async def _learn(self, seq: int, snapshot: object, upto: int) -> None:
        kept = await self._store.read(journal.at, Teacher.wanted(snapshot))
        await self._controller.send(controller.Restore(seq, snapshot, {e.seq: e for e in kept}))
        await self._learn_on(seq, upto)

    async def _learn_again(self, upto: int, deleted_after: int) -> None:
        name = traces.EARLY + self._settings.policy.fingerprint
        seq, snapshot = await self._store.read(journal.snapshot, journal.SHARED, name)
        await self._learn(seq, snapshot, deleted_after)
        if taken := await self._controller.send(controller.TakeSnapshot(1)):
            with suppress(StoreError):  # It only saves time.
                await self._store.write(lambda txn: journal.keep_early(txn, name, upto, *taken))
        await self._learn_on(max(seq, deleted_after), upto)

    async def _learn_on(self, seq: int, upto: int) -> None:
        while seq < upto and (page := await self._store.read(journal.endings, seq, PAGE)):
            await self._controller.send(controller.Follow([e for e in page if e.seq <= upto]))
            seq = page[-1].seq

    async def _relearn(self) -> None:
        assert self._relearning
        learned_to = 0
        try:
            while learned_to < self._relearn_to or self._waiting:
                if learned_to < (upto := self._relearn_to):
                    try:
                        await self._learn_again(upto, self._deleted_after)
                        learned_to = upto
                    except StoreError:
                        await anyio.sleep(_RETRY_S)
                else:
                    page, self._waiting = self._waiting[:PAGE], self._waiting[PAGE:]
                    await self._controller.send(controller.Follow(page))
        finally:
            self._relearning.set()
            self._relearning = None
