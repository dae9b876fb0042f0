"""The live episode actors: it routes messages to them, writes their logs behind, and drops them.

- An id has one actor at most, so all calls on an episode meet in one mailbox.
- An actor is dropped only when it is idle and has nothing unwritten. That keeps memory flat however
  many episodes are left open, and loses nothing.
- Logs are written from here, so that an actor goes on answering while the store is slow.
"""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import TypeVar

import anyio

from memcon_async.errors import MemConError, RuntimeClosedError, StoreError
from memcon_async.records import Recall
from memcon_async.records.episodes import EpisodeRow, Rating, Status
from memcon_async.records.stored import Entry
from memcon_async.runtime.actors import Message, Supervisor
from memcon_async.runtime.episodes import messages
from memcon_async.runtime.episodes.actor import EpisodeActor, Report
from memcon_async.runtime.episodes.kept import KeptRecalls
from memcon_async.runtime.journal.store import Store
from memcon_async.runtime.scopes.retrieval import Retriever
from memcon_async.runtime.scopes.upkeep import Upkeep
from memcon_async.storage import Transaction, episodes

T = TypeVar("T")

_MOST_ACTORS = 4096
_IDLE_S = 60.0
_WRITES_AT_ONCE = 64
_BUSY_S = 0.1
"""Writing behind passes over an actor that is busy for longer, lest it hold up the others."""


@dataclass(eq=False, repr=False)
class Episodes:
    _supervisor: Supervisor
    _store: Store
    _retriever: Retriever
    _upkeep: Upkeep
    _timeout_s: float
    _new_actor: Callable[[str, Report], EpisodeActor]

    def __post_init__(self) -> None:
        self.actors: dict[str, EpisodeActor] = {}
        self.kept = KeptRecalls(self._store, self._timeout_s)
        self.unwritten: set[EpisodeActor] = set()
        self._overdue: set[EpisodeActor] = set()
        self._used_at: OrderedDict[EpisodeActor, float] = OrderedDict()

    def send(
        self, id: str, message: Message[T], patience_s: float | None = None
    ) -> asyncio.Future[T]:
        """Send a user's call to the episode's actor, as `Actor.send` does."""
        self._supervisor.require_open()
        return self._actor(id).send(message, patience_s)

    def _actor(self, id: str) -> EpisodeActor:
        if id not in self.actors:
            self._trim(2)
            self.actors[id] = self._new_actor(id, self._on_report)
        actor = self.actors[id]
        self._used_at[actor] = time.monotonic()
        self._used_at.move_to_end(actor)
        return actor

    async def recall(self, id: str, scope: str, ask: messages.StartRecall) -> Recall:
        try:
            reply = await self.send(id, ask, self._retriever.patience_s)
        except (StoreError, TimeoutError):
            view = self._retriever.view(ask.budget, ask.shown)
            return await self._retriever.skip(id, scope, ask.user, ask.agent, view)
        if isinstance(reply, Recall):
            return reply
        recall, recalled = await self._retriever.carry_out(reply)
        with suppress(RuntimeClosedError):  # Not awaited: it may be behind another's slow `finish`.
            self.send(id, messages.Record(ask.nonce, recalled))
        return recall

    async def flush(self, id: str, scope: str, *, unless_blocked: bool = False) -> None:
        """Write the episode's log, and then do the maintenance that its decisions asked for."""
        actor = self.actors.get(id)
        if actor and not (unless_blocked and self._store.blocked):
            due = await self.send(id, messages.Leave())
            await self._write([actor], durable=True)
            await self._upkeep.settle(scope, id, due)

    async def rate(self, id: str, rating: Rating) -> None:
        """Commit the judge's verdict, which is accepted work even while the runtime closes."""
        await self._actor(id).send(messages.Finish(None, rating, revising=True))

    async def expire(self, ids: Sequence[str]) -> None:
        """Store these episodes' runs unrated. One that fails is met again in the next round."""
        for reply in [self.send(id, messages.Expire()) for id in ids]:
            with suppress(MemConError):
                await reply

    async def make_room(self) -> None:
        """Write out the oldest actor if there are too many, lest new ones outrun the store."""
        if len(self.actors) > _MOST_ACTORS and not self._store.blocked:
            oldest = next(iter(self._used_at))
            self._used_at.move_to_end(oldest)  # The next caller takes the next one.
            with anyio.move_on_after(self._timeout_s), suppress(StoreError):
                await self._write([oldest], durable=False)
            self._drop(oldest)

    def follow(self, entries: Sequence[Entry]) -> None:
        """Tell live actors of endings. The writer calls this, so it must not wait for them."""
        self.kept.follow(entries)
        for entry in entries:
            if entry.kind == "erase":
                for actor in self.actors.values():
                    actor.send(messages.Erased(entry))
            elif entry.kind in ("finish", "revise", "end") and entry.subject in self.actors:
                self.actors[entry.subject].send(messages.Ended())

    async def tick(self) -> None:
        """Write behind what was unwritten at the last tick too: a quick episode is written once."""
        await self._write(self._overdue, durable=False, patience_s=_BUSY_S)
        self._overdue = set(self.unwritten)
        await self.kept.write()
        self._trim(500)

    async def drain(self) -> None:
        """Let every actor answer what it has been sent, then write what is unwritten."""
        for actor in list(self.actors.values()):
            await actor.until_idle()
        await self._write(self.unwritten, durable=True)
        await self.kept.write()

    async def _write(
        self, actors: Iterable[EpisodeActor], *, durable: bool, patience_s: float | None = None
    ) -> None:
        """What cannot be written stays with its actor, and the error is raised."""
        waiting = (actor for actor in list(actors) if actor in self.unwritten)
        while group := list(islice(waiting, _WRITES_AT_ONCE)):
            asked = {actor: actor.send(messages.GetUnwritten(), patience_s) for actor in group}
            if rows := await _answers(asked):
                append = partial(_append, list(rows.values()))
                done = zip(rows, await self._store.write(append, durable=durable), strict=True)
                await _answers(
                    {a: a.send(messages.Written(rows[a], s), patience_s) for a, s in done}
                )

    def _on_report(self, actor: EpisodeActor, unwritten: bool, in_use: bool) -> None:
        (self.unwritten.add if unwritten else self.unwritten.discard)(actor)
        if not in_use:
            self._drop(actor)

    def _drop(self, actor: EpisodeActor) -> None:
        if actor in self._used_at and not (actor.depth or actor in self.unwritten):
            del self.actors[actor.id], self._used_at[actor]

    def _trim(self, most: int) -> None:
        """Drop the oldest actors that are idle or too many, while they could be loaded again."""
        if not self._store.away:
            before = time.monotonic() - _IDLE_S
            for actor, used_at in list(islice(self._used_at.items(), most)):
                if used_at < before or len(self.actors) >= _MOST_ACTORS:
                    self._drop(actor)


async def _answers(asked: dict[EpisodeActor, asyncio.Future[T | None]]) -> dict[EpisodeActor, T]:
    """Return the replies that hold something, leaving out the actors that were too busy."""
    found = {}
    for actor, reply in asked.items():
        with suppress(TimeoutError):
            if answer := await reply:
                found[actor] = answer
    return found


def _append(rows: list[EpisodeRow], txn: Transaction) -> list[Status]:
    return [episodes.append(txn, row) for row in rows]
