"""The live episode actors. One that is idle is put away, and revived from the store by its id."""

import time
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from typing import TYPE_CHECKING

import anyio

from memcon_async.errors import MemConError, StoreError
from memcon_async.runtime._episode_actor import EpisodeActor
from memcon_async.storage import Entry

if TYPE_CHECKING:
    from memcon_async.runtime._core import Core

_MOST_ACTORS = 4096
_IDLE_S = 60.0
_FLUSHES_AT_ONCE = 64


class Registry:
    def __init__(self, core: "Core") -> None:
        self.dirty: set[EpisodeActor] = set()
        """The actors that may have something unwritten."""
        self.actors: OrderedDict[str, EpisodeActor] = OrderedDict()
        self._core = core

    @contextmanager
    def use(self, id: str, *, keep: bool = True) -> Iterator[EpisodeActor]:
        """Lend the episode's actor, which stays afterwards if `keep` or if it was live before."""
        self._core.require_running()
        actor = self.actors.get(id)
        if actor is None:
            actor = self.actors[id] = EpisodeActor(self._core, id)
            if len(self.actors) > _MOST_ACTORS and not self._core.writer.away:
                for oldest in list(islice(self.actors.values(), 2)):
                    self.put_away(oldest)
        else:
            keep = True
            self.actors.move_to_end(id)
        actor.users += 1
        try:
            yield actor
        finally:
            actor.users -= 1
            actor.used_at = time.monotonic()
            if not keep or actor.status != "open":
                self.put_away(actor)

    async def make_room(self) -> None:
        """Write out the oldest actor if there are too many, lest they outrun the store."""
        if len(self.actors) > _MOST_ACTORS and not self._core.writer.away:
            oldest = next(iter(self.actors.values()))
            self.actors.move_to_end(oldest.id)  # The next caller takes the next one.
            with anyio.move_on_after(self._core.settings.timeout_s), suppress(StoreError):
                await oldest.flush(durable=False)
            self.put_away(oldest)

    def put_away(self, actor: EpisodeActor) -> None:
        """End the actor, unless it has work in hand."""
        busy = actor.users or actor.dirty or actor.mailbox.depth
        if not busy and self.actors.get(actor.id) is actor:
            del self.actors[actor.id]
            self.dirty.discard(actor)
            actor.mailbox.close()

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

    async def flush(self, *, durable: bool) -> None:
        """Write behind. What cannot be written stays for the next time, and the error is raised."""
        errors: list[MemConError] = []

        async def flush(actor: EpisodeActor) -> None:
            try:
                await actor.flush(durable=durable)
            except MemConError as error:
                errors.append(error)
            if not actor.dirty:
                self.dirty.discard(actor)

        waiting = iter(list(self.dirty))
        while not errors and (group := list(islice(waiting, _FLUSHES_AT_ONCE))):
            async with anyio.create_task_group() as tasks:
                for actor in group:
                    tasks.start_soon(flush, actor)
        if errors:
            raise errors[0]

    def sweep(self) -> None:
        before = time.monotonic() - _IDLE_S
        for actor in list(islice(self.actors.values(), 500)):
            if actor.used_at < before or len(self.actors) > _MOST_ACTORS:
                self.put_away(actor)

    async def drain(self) -> None:
        """Let every actor answer what it has accepted, then write what is unwritten."""
        actors = list(self.actors.values())
        for actor in actors:
            actor.mailbox.close()
        for actor in actors:
            await actor.mailbox.drained.wait()
        await self.flush(durable=True)
