"""The live episode actors. One that is idle is put away, and revived from the store by its id."""

import time
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

import anyio

from memcon_async.errors import StoreError
from memcon_async.runtime._episode_actor import EpisodeActor, Write
from memcon_async.storage import Entry, Transaction

if TYPE_CHECKING:
    from memcon_async.runtime._core import Core

_MOST_ACTORS = 4096
_IDLE_S = 60.0
_FLUSHES_AT_ONCE = 64


class _Loan:
    __slots__ = ("_actor", "_keep", "_registry")

    def __init__(self, registry: "Registry", actor: EpisodeActor, keep: bool) -> None:
        self._registry = registry
        self._actor = actor
        self._keep = keep

    def __enter__(self) -> EpisodeActor:
        self._actor.users += 1
        return self._actor

    def __exit__(self, *_: object) -> None:
        actor = self._actor
        actor.users -= 1
        actor.used_at = time.monotonic()
        if not self._keep or actor.status != "open":
            self._registry.put_away(actor)


class Registry:
    def __init__(self, core: "Core") -> None:
        self.dirty: set[EpisodeActor] = set()
        """The actors that may have something unwritten."""
        self.actors: OrderedDict[str, EpisodeActor] = OrderedDict()
        self._core = core
        self._overdue: set[EpisodeActor] = set()

    def use(self, id: str, *, keep: bool = True) -> _Loan:
        """Lend the episode's actor, which stays afterwards if `keep` or if it was live before."""
        self._core.require_running()
        actor = self.actors.get(id)
        if actor is None:
            self._trim(2)
            actor = self.actors[id] = EpisodeActor(self._core, id)
        else:
            keep = True
            self.actors.move_to_end(id)
        return _Loan(self, actor, keep)

    async def make_room(self) -> None:
        """Write out the oldest actor if there are too many, lest they outrun the store."""
        if len(self.actors) > _MOST_ACTORS and not self._core.writer.away:
            oldest = next(iter(self.actors.values()))
            self.actors.move_to_end(oldest.id)  # The next caller takes the next one.
            with anyio.move_on_after(self._core.settings.timeout_s), suppress(StoreError):
                await self.flush([oldest], durable=False)
            self.put_away(oldest)

    def put_away(self, actor: EpisodeActor) -> None:
        """End the actor, unless it has work in hand."""
        busy = actor.users or actor.dirty or actor.mailbox.depth
        if not busy and self.actors.get(actor.id) is actor:
            del self.actors[actor.id]
            self.dirty.discard(actor)

    def follow(self, entries: Sequence[Entry]) -> None:
        """Tell live actors of endings, which another process may have brought about."""
        for entry in entries:
            if entry.kind == "erase":
                for erased in list(self.actors.values()):
                    if erased.status and erased.spec.scope == entry.scope:
                        erased.void(entry.data["last_episode"])
                        if erased.status == "erased":
                            self.put_away(erased)
            elif entry.kind in ("finish", "end"):
                actor = self.actors.get(entry.subject)
                if actor and actor.status == "open":
                    actor.status = "finished" if entry.kind == "finish" else entry.data["status"]

    async def tick(self) -> None:
        """Write behind what was unwritten at the last tick too: a quick episode is written once."""
        await self.flush(self._overdue & self.dirty, durable=False)
        self._overdue = set(self.dirty)
        self._trim(500)

    async def drain(self) -> None:
        """Let every actor answer what it has accepted, then write what is unwritten."""
        await self._core.life.pace.turn()  # Behind the calls that are waiting for theirs.
        actors = list(self.actors.values())
        for actor in actors:
            actor.mailbox.close()
        for actor in actors:
            await actor.mailbox.emptied()
        await self.flush(self.dirty, durable=True)

    async def flush(self, actors: Iterable[EpisodeActor], *, durable: bool) -> None:
        """Write what is unwritten, outside the actors, which go on answering.

        What cannot be written stays for the next time, and the error is raised.
        """
        waiting = iter(list(actors))
        while group := list(islice(waiting, _FLUSHES_AT_ONCE)):
            writes: list[Write] = []
            for actor in group:
                if writes:
                    await self._core.life.pace.breathe()
                if actor.dirty:
                    writes.append(actor.unwritten())
            if writes:
                for note in await self._core.writer.write(partial(_all, writes), durable=durable):
                    note()
            self.dirty.difference_update([actor for actor in group if not actor.dirty])

    def _trim(self, most: int) -> None:
        """Put away the oldest actors that are idle or too many, while they could be revived."""
        if not self._core.writer.away:
            before = time.monotonic() - _IDLE_S
            for actor in list(islice(self.actors.values(), most)):
                if actor.used_at < before or len(self.actors) >= _MOST_ACTORS:
                    self.put_away(actor)


def _all(writes: list[Write], txn: Transaction) -> list[Callable[[], None]]:
    return [write(txn) for write in writes]
