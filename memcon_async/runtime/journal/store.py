"""The store as the rest of the runtime uses it. Reads go straight to it; writes, to the writer."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Concatenate, ParamSpec, TypeVar

import anyio

from memcon_async.errors import StoreError, StoreUnavailableError
from memcon_async.records.stored import Entry
from memcon_async.runtime.actors import Supervisor
from memcon_async.runtime.events import Events
from memcon_async.runtime.journal.writer import CatchUp, Commit, Writer
from memcon_async.storage import (
    LOCK_WAIT_S,
    Database,
    Sql,
    StoreFullError,
    StoreLockedError,
    Transaction,
    journal,
)

T = TypeVar("T")
P = ParamSpec("P")

_GIVE_WAY_S = 0.003
_CROWD = 16
"""So many recalls in a row go ahead before the line waits for the store to catch up with them."""
_ONLY_WRITES = (StoreLockedError, StoreFullError)


class Store:
    def __init__(
        self, supervisor: Supervisor, database: Database, events: Events, timeout_s: float
    ) -> None:
        self.away = False
        """The last call could not reach it. Work that can do without it does not wait for it."""
        self.database = database
        self._supervisor, self._events = supervisor, events
        self._timeout_s = timeout_s
        self._write_failure: StoreError | None = None
        self._moved = asyncio.Event()
        self._replaced = self._closed = self._stalled = False
        self._line = asyncio.Lock()
        self._in_a_row, self._line_moved_at = 0, 0.0

    async def follow(
        self, cursor: int, capacity: int, apply: Callable[[Sequence[Entry]], Awaitable[None]]
    ) -> None:
        """Start the writer, and pass every entry after `cursor` to `apply`. Call this first."""

        async def applied(entries: Sequence[Entry], mark: journal.Mark) -> None:
            await apply(entries)
            self._applied = mark
            moved, self._moved = self._moved, asyncio.Event()
            moved.set()

        self._applied = await self.read(journal.mark, cursor)
        following = self.database, self._applied, applied
        self.writer = Writer(
            self._supervisor, capacity, *following, self._timeout_s, self._note_write
        )
        self._supervisor.spawn(self._watch)

    @property
    def cursor(self) -> int:
        """The position up to which this process has applied the journal."""
        return self._applied.seq

    @property
    def blocked(self) -> bool:
        """Whether writes fail for now: the store is away, or locked, or its disk is full."""
        return self.away or isinstance(self._write_failure, StoreUnavailableError)

    @property
    def sound(self) -> bool:
        return not self.away and self._write_failure is None

    async def read(
        self, work: Callable[Concatenate[Sql, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        found = await self._noting(self.database.read(lambda sql: work(sql, *args, **kwargs)))
        self._stalled = False
        return found

    async def take_turn(self) -> float:
        """Let a crowd of recalls through as fast as the loop and the store can serve them.

        Return the time spent waiting for others, which leaves out any wait for a stalled store.
        """
        start, crowded = time.perf_counter(), self._line.locked()
        async with self._line:
            self._in_a_row = self._in_a_row + 1 if crowded else 1
            if self._in_a_row % _CROWD == 0 and not (self._stalled or self.away):
                with anyio.move_on_after(self._timeout_s / 2) as wait, suppress(StoreError):
                    await self.read(lambda sql: None)  # Reads are answered in order.
                self._stalled = wait.cancelled_caught
            if not crowded:  # A line forms meanwhile, and then moves by one in each turn.
                await asyncio.sleep(0)
        if not self._stalled:
            self._line_moved_at = time.perf_counter()
        return max(self._line_moved_at - start, 0)

    async def write(
        self, work: Callable[[Transaction], T], *, durable: bool = True, patient: bool = False
    ) -> T:
        """Commit `work`. Once the writer has accepted it, that happens even if we are cancelled.

        A locked store fails it after `timeout_s`, or after a minute if it is `patient`. That is for
        work that no agent waits for.
        """
        if self.database.read_only:
            raise StoreError(f"{self.database} is read-only, or was opened only to be read")
        give_up_at = time.monotonic() + LOCK_WAIT_S
        while not self._closed:
            try:
                return await self._noting(self.writer.send(Commit(work, durable)), _ONLY_WRITES)
            except StoreLockedError:
                # What is unwritten at closing has no later chance.
                if not (patient or self._supervisor.closing) or time.monotonic() > give_up_at:
                    raise
        raise self._supervisor.error()

    async def write_part(self, work: Callable[[Transaction], T], *, durable: bool = False) -> T:
        """Commit one part of a long job, and then leave the lock free for other processes."""
        result = await self.write(work, durable=durable, patient=True)
        await asyncio.sleep(_GIVE_WAY_S * self.database.lasting)
        return result

    async def save_snapshot(self, scope: str, name: str, seq: int, body: str) -> bool:
        """Save it, or return False if the store is locked: it only saves time."""
        save = Commit(lambda txn: journal.save_snapshot(txn, scope, name, seq, body), durable=False)
        with suppress(StoreLockedError):
            await self._noting(self.writer.send(save), _ONLY_WRITES)
            await asyncio.sleep(_GIVE_WAY_S)
            return True
        return False

    async def close(self) -> None:
        """Take no more writes, and wait for those that were sent."""
        self._closed = True
        await self.writer.until_idle()

    async def refresh(self) -> None:
        """Apply what other processes have committed."""
        if await self.read(journal.head, self._applied) > self.cursor:
            await self._noting(self.writer.send(CatchUp()))

    async def passed(self, seq: int) -> None:
        while self.cursor <= seq:
            await self._moved.wait()

    async def _watch(self) -> None:
        """Follow other processes, and notice a fault or its end even while no agent writes."""
        while True:
            try:
                await self.refresh()
            except StoreError as error:
                self._note_away(error)
            try:
                self.database.check()
                if self._write_failure and not (self.away or self._supervisor.closing):
                    await self.write(journal.try_room, durable=False)
            except StoreError as error:
                self._note_write(error)
            await self.database.changed()

    async def _noting(self, call: Awaitable[T], within_reach: tuple[type, ...] = ()) -> T:
        try:
            result = await call
        except (StoreUnavailableError, journal.ReplacedError) as error:
            self._replaced = self._replaced or isinstance(error, journal.ReplacedError)
            if not isinstance(error, within_reach):
                self._note_away(error)
            raise
        if self.away and not self._replaced:
            self.away = False
            if self.sound:
                self._events.info("store.recovered")
        return result

    def _note_away(self, error: StoreError) -> None:
        if self.sound:
            self._events.warn("store.unavailable", error=type(error).__name__)
        self.away = True

    def _note_write(self, failure: StoreError | None) -> None:
        if type(failure) in (StoreUnavailableError, journal.ReplacedError):
            assert failure
            return self._note_away(failure)
        was_sound, self._write_failure = self.sound, failure
        if was_sound and failure:
            self._events.warn("store.unavailable", error=type(failure).__name__)
        elif self.sound and not was_sound:
            self._events.info("store.recovered")
