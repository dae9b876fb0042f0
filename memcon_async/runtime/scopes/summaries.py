"""The memories' recalled forms, held in this process as far as there is room.

A recall whose memories are all here needs no trip to the store, and goes on while it is away.
They are held as JSON, which takes a fifth of the room and gives the garbage collector no work.
That is in UTF-8, since one curly quote would double the size of a string.
"""

from collections import OrderedDict
from collections.abc import Sequence
from contextlib import suppress

from memcon_async.errors import StoreError
from memcon_async.records import Memory
from memcon_async.records.stored import Entry, memory_from, without_evidence
from memcon_async.runtime.journal.store import Store
from memcon_async.runtime.journal.writer import PAGE
from memcon_async.storage import memories

_MOST_BYTES = 32 << 20


class Summaries:
    def __init__(self, store: Store) -> None:
        self.deletions = 0
        """Text that was read before this last rose may since have been deleted."""
        self._store = store
        self._held: OrderedDict[tuple[str, str], bytes] = OrderedDict()
        self._bytes = 0

    def keep(self, scope: str, id: str, summary: str) -> None:
        encoded = without_evidence(summary).encode()
        self._bytes += len(encoded) - len(self._held.pop((scope, id), b""))
        self._held[scope, id] = encoded
        while self._bytes > _MOST_BYTES:
            self._bytes -= len(self._held.popitem(last=False)[1])

    def drop(self, entry: Entry) -> None:
        """Let go of what a `prune` or an `erase` has deleted."""
        self.deletions += 1
        if ids := entry.data.get("ids"):
            keys = [(entry.scope, id) for id in ids]
        else:
            held = {scope for scope, _ in self._held}
            scopes = {scope for scope in held if scope == entry.scope or entry.erases(scope)}
            keys = [key for key in self._held if key[0] in scopes]
        for key in keys:
            self._bytes -= len(self._held.pop(key, b""))

    def held(self, scope: str, ids: Sequence[str]) -> dict[str, Memory]:
        """Return those of the memories that are here, without their evidence."""
        found = {}
        for id in ids:
            if summary := self._held.get((scope, id)):
                self._held.move_to_end((scope, id))
                found[id] = memory_from(id, scope, summary.decode())
        return found

    async def fetch(self, scope: str, ids: Sequence[str]) -> dict[str, Memory]:
        """Read memories from the store."""
        found = {}
        for start in range(0, len(ids), PAGE):
            deletions = self.deletions
            for id, summary in await self._store.read(
                memories.fetch, scope, ids[start : start + PAGE]
            ):
                found[id] = memory_from(id, scope, summary)
                if deletions == self.deletions and (scope, id) not in self._held:
                    self.keep(scope, id, summary)
        return found

    async def fill(self, scope: str, before: int) -> None:
        """Read a scope's memories from the newest back, while there is room."""
        deletions = self.deletions
        with suppress(StoreError):
            while self._bytes < 0.9 * _MOST_BYTES:
                rows = await self._store.read(memories.newest, scope, before, PAGE)
                if not rows or deletions != self.deletions:
                    return
                for _, id, summary in rows:
                    if (scope, id) not in self._held:  # It may have been revised meanwhile.
                        self.keep(scope, id, summary)
                before = rows[-1][0]
