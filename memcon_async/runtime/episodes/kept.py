"""Keeping recalls in the store for the conversations that carry them.

The store has the last word, since any process may delete. The latest recalls are also held here,
so that a conversation goes on unchanged while the store is locked or away.
"""

from collections import OrderedDict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import anyio

from memcon_async.errors import StoreError
from memcon_async.records import Recall
from memcon_async.records.episodes import Spec
from memcon_async.records.results import KeptRecall
from memcon_async.records.stored import Entry
from memcon_async.runtime.journal.store import Store
from memcon_async.storage import Transaction, recalls

_MOST_HELD = 4096


class _Held(NamedTuple):
    spec: Spec
    kept: KeptRecall
    quoted: list[str] | None
    since: int


class KeptRecalls:
    def __init__(self, store: Store, timeout_s: float) -> None:
        self._store, self._timeout_s = store, timeout_s
        self._held: OrderedDict[str, KeptRecall] = OrderedDict()
        self._unwritten: dict[str, _Held] = {}

    async def keep(self, spec: Spec, kept: KeptRecall, recall: Recall) -> None:
        # A plan, a hint and a next step do not say which runs they were drawn from.
        drawn = recall.plan or recall.hint or recall.next_step
        ids = [run.id for run in recall.experiences] + [it.id for it in recall.insights]
        quoted = None if drawn else ids
        self._held[kept.id] = kept
        self._unwritten[kept.id] = _Held(spec, kept, quoted, self._store.cursor)
        if len(self._held) > _MOST_HELD:
            self._unwritten.pop(self._held.popitem(last=False)[0], None)
        if not self._store.blocked:
            with anyio.move_on_after(self._timeout_s), suppress(StoreError):
                await self.write([kept.id])

    async def find(self, keys: Sequence[str]) -> list[KeptRecall]:
        held = [self._held[id] for id in self._unwritten if id in self._held]
        with anyio.move_on_after(self._timeout_s), suppress(StoreError):
            stored = await self._store.read(recalls.find, keys)
            known = {kept.id for kept in stored}
            return stored + _having([kept for kept in held if kept.id not in known], keys)
        return _having(list(self._held.values()), keys)

    async def write(self, ids: Sequence[str] | None = None) -> None:
        """Write these recalls, or all that are unwritten."""
        waiting = [self._unwritten[id] for id in (self._unwritten if ids is None else ids)]
        if waiting:
            await self._store.write(partial(_keep_all, waiting), durable=False)
        for held in waiting:
            self._unwritten.pop(held.kept.id, None)

    def follow(self, entries: Sequence[Entry]) -> None:
        """After a deletion, only the store can tell what may still be sent."""
        if any(entry.kind in ("prune", "erase") for entry in entries):
            self._held.clear()


def _having(held: list[KeptRecall], keys: Sequence[str]) -> list[KeptRecall]:
    wanted = set(keys)
    return [kept for kept in held if not wanted.isdisjoint(kept.keys)]


def _keep_all(waiting: list[_Held], txn: Transaction) -> None:
    for held in waiting:
        recalls.keep(txn, *held)
