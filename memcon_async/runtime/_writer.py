"""The journal writer: commits waiting writes as one group, then follows the journal.

It answers a write only when this process has applied every entry up to it, its own and others'.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Concatenate, ParamSpec, TypeVar

from memcon_async.errors import MemConError, StoreError, StoreUnavailableError
from memcon_async.runtime._actor import Mailbox, Request
from memcon_async.runtime._events import Events
from memcon_async.runtime._life import Life
from memcon_async.storage import Database, Entry, Sql, Transaction, journal

T = TypeVar("T")
P = ParamSpec("P")

PAGE = 128
_GROUP = 128


class Writer:
    def __init__(self, life: Life, capacity: int, database: Database, events: Events) -> None:
        self.cursor = 0
        """The position up to which this process has applied the journal."""
        self.away = False
        self.mailbox = Mailbox(life, capacity, self._handle, _GROUP)
        self._life = life
        self._database = database
        self._events = events
        self._moved = asyncio.Event()
        self._seen: journal.Mark | None = None
        self._replaced = False
        self._apply: Callable[[Sequence[Entry]], Awaitable[None]] | None = None

    def follow(self, cursor: int, apply: Callable[[Sequence[Entry]], Awaitable[None]]) -> None:
        """From now on, pass every entry after `cursor` to `apply`. No write may come before."""
        self.cursor = cursor
        self._apply = apply
        self._life.spawn(self._watch)

    async def read(
        self, work: Callable[Concatenate[Sql, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await self._noting(self._database.read(lambda sql: work(sql, *args, **kwargs)))

    async def write(
        self,
        work: Callable[[Transaction], T],
        *,
        durable: bool = True,
        timeout_s: float | None = None,
    ) -> T:
        """Commit `work`. Once it is queued, that happens even if the caller gives up."""
        result: T = await self.mailbox.call((work, durable), timeout_s)
        return result

    async def refresh(self) -> None:
        """Apply what other processes have committed."""
        if self._seen is None or await self.read(journal.head, self._seen) > self.cursor:
            await self.mailbox.call((None, False))

    async def passed(self, seq: int) -> None:
        while self.cursor <= seq:
            await self._moved.wait()

    async def _watch(self) -> None:
        while True:
            try:
                await self.refresh()
            except StoreError as error:
                self._note_away(error)
            await self._database.changed()

    async def _noting(self, call: Awaitable[T]) -> T:
        try:
            result = await call
        except (StoreUnavailableError, journal.ReplacedError) as error:
            self._replaced = self._replaced or isinstance(error, journal.ReplacedError)
            self._note_away(error)
            raise
        if self.away and not self._replaced:
            self.away = False
            self._events.info("store.recovered")
        return result

    def _note_away(self, error: StoreError) -> None:
        if not self.away:
            self.away = True
            self._events.warn("store.unavailable", error=type(error).__name__)

    async def _handle(self, requests: list[Request]) -> None:
        writes = [request for request in requests if request.work[0] is not None]
        unmet = requests
        try:
            self._seen = self._seen or await self.read(journal.mark, self.cursor)
            entries = await self._commit(writes) if writes else None
            # Committed writes stand. If the rest fails, the watcher catches up when it can.
            unmet = [request for request in requests if request.work[0] is None]
            await self._catch_up(entries)
        except StoreError as error:
            for request in unmet:
                request.error = type(error)(*error.args)
                request.error.__cause__ = error.__cause__
        for request in requests:
            request.reply(self._life.pace)

    async def _commit(self, requests: list[Request]) -> list[Entry] | None:
        appended: list[tuple[int, float]] = []

        def commit(sql: Sql) -> list[Entry]:
            txn = Transaction(sql, self._seen)
            start = txn.seq
            for request in requests:
                try:
                    request.result = request.work[0](txn)
                except MemConError as error:
                    request.error = error
            txn.close()
            entries = txn.finishes
            if len(entries) < txn.seq - self.cursor:
                entries = journal.entries(sql, self.cursor, PAGE + 1)
            if txn.seq > start:
                appended.append((txn.seq, txn.now))
            return entries

        durable = any(request.work[1] for request in requests)
        return await self._noting(self._confirmed(commit, durable, appended))

    async def _confirmed(
        self, commit: Callable[[Sql], T], durable: bool, appended: list[tuple[int, float]]
    ) -> T | None:
        """Commit. If no reply comes, ask the journal whether it has the last entry appended."""
        try:
            return await self._database.write(commit, durable=durable)
        except StoreUnavailableError:
            for seq, at in appended:
                # As a write, so that it waits for the doubtful transaction to end either way.
                if (await self._database.write(partial(journal.mark, seq=seq))).at == at:
                    return None
            raise

    async def _catch_up(self, entries: list[Entry] | None) -> None:
        while entries is None or entries:
            entries = entries or await self.read(journal.entries, self.cursor, PAGE + 1)
            if entries:
                assert self._apply is not None
                assert self._seen is not None
                await self._apply(entries)
                self.cursor = entries[-1].seq
                self._seen = self._seen._replace(seq=self.cursor, at=entries[-1].at)
                moved, self._moved = self._moved, asyncio.Event()
                moved.set()
            entries = None if len(entries) > PAGE else []
