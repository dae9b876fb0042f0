"""`MemCon.open_sync`: every call, forwarded to the async runtime on a thread of its own.

Each takes its signature and its docstring from the call that it forwards to.
"""

import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager, contextmanager, suppress
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from memcon_async.errors import RuntimeClosedError
from memcon_async.records.results import Health
from memcon_async.runtime._calls import Calls
from memcon_async.runtime._episode import Episode
from memcon_async.runtime._loop_thread import LoopThread
from memcon_async.runtime.events import Event

P = ParamSpec("P")
T = TypeVar("T")


class _Forwarder:
    _loop: LoopThread
    _target: Any


_Method = Callable[Concatenate[_Forwarder, P], T]


def _waits(call: Callable[Concatenate[Any, P], Awaitable[T]]) -> _Method[P, T]:
    @wraps(call)
    def forward(self: _Forwarder, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._loop.call(partial(call, self._target, *args, **kwargs))

    return forward


def _yields(call: Callable[Concatenate[Any, P], AsyncIterator[T]]) -> _Method[P, Iterator[T]]:
    @wraps(call)
    def forward(self: _Forwarder, /, *args: P.args, **kwargs: P.kwargs) -> Iterator[T]:
        async def start() -> AsyncIterator[T]:
            return call(self._target, *args, **kwargs)

        return self._loop.iterate(self._loop.call(start))

    return forward


def _opens(call: Callable[Concatenate[Any, P], Awaitable[Episode]]) -> _Method[P, "SyncEpisode"]:
    @wraps(call)
    def forward(self: _Forwarder, /, *args: P.args, **kwargs: P.kwargs) -> SyncEpisode:
        return SyncEpisode(self._loop, _waits(call)(self, *args, **kwargs))

    return forward


def _encloses(
    call: Callable[Concatenate[Any, P], AbstractAsyncContextManager[Episode, None]],
) -> _Method[P, AbstractContextManager["SyncEpisode"]]:
    @wraps(call)
    @contextmanager
    def forward(self: _Forwarder, /, *args: P.args, **kwargs: P.kwargs) -> Iterator[SyncEpisode]:
        block = call(self._target, *args, **kwargs)
        with self._loop.within(block) as episode, episode.as_current():
            yield SyncEpisode(self._loop, episode)

    return forward


class SyncEpisode(_Forwarder):
    """An `Episode` whose calls block. Any number of threads may share it."""

    def __init__(self, loop: LoopThread, episode: Episode) -> None:
        self._loop, self._target = loop, episode
        self.id, self.scope, self.user = episode.id, episode.scope, episode.user
        self.as_current = episode.as_current

    def __repr__(self) -> str:
        return f"Sync{self._target!r}"

    abandon = _waits(Episode.abandon)
    add_message = _waits(Episode.add_message)
    feedback = _waits(Episode.feedback)
    finish = _waits(Episode.finish)
    flush = _waits(Episode.flush)
    keep_recall = _waits(Episode.keep_recall)
    observe = _waits(Episode.observe)
    recall = _waits(Episode.recall)
    record_usage = _waits(Episode.record_usage)
    turns = _waits(Episode.turns)


class SyncMemCon(_Forwarder):
    """A `MemCon` whose calls block. Any number of threads may share it, within one process.

    Get one from `MemCon.open_sync`. It is closed by its `with` block, by `close`, or at exit.

    The runtime has a thread of its own, so this also works where an event loop is running, as in a
    notebook. A forked process lacks that thread, and must open the store itself. A reflector, a
    judge or a backend is still async, so wrap a blocking function in `asyncio.to_thread`.
    `current_episode()` gives the async `Episode`.
    """

    _target: Calls

    def __init__(self, block: AbstractAsyncContextManager[Calls, None]) -> None:
        self._loop, self._block = LoopThread(), block
        self._closing = threading.Lock()
        self._last_health: Health | None = None
        try:
            self._target = self._loop.call(block.__aenter__)
        except BaseException:
            self._loop.stop()
            raise
        self.user = self._target.user
        self._loop.at_exit(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, raised: type[BaseException] | None, *_: object) -> None:
        if self._loop.forked:
            return
        self._loop.check()

        async def leave() -> None:
            try:
                await self._block.__aexit__(raised, None, None)
            finally:
                self._last_health = await self._target.health()

        with self._closing:
            if self._last_health is None:
                try:
                    self._loop.call(leave)
                finally:
                    self._loop.stop()

    def close(self) -> None:
        """Write what is unwritten, close the store and end the thread. Again, it does nothing."""
        self.__exit__(None)

    episode = _encloses(Calls.episode)
    resume = _encloses(Calls.resume)

    attach = _opens(Calls.attach)
    begin = _opens(Calls.begin)

    episodes = _yields(Calls.episodes)
    export = _yields(Calls.export)
    history = _yields(Calls.history)
    insights = _yields(Calls.insights)

    approve = _waits(Calls.approve)
    beliefs = _waits(Calls.beliefs)
    delete = _waits(Calls.delete)
    erase = _waits(Calls.erase)
    explain = _waits(Calls.explain)
    feedback = _waits(Calls.feedback)
    finish = _waits(Calls.finish)
    kept_recalls = _waits(Calls.kept_recalls)
    learned = _waits(Calls.learned)
    lookup = _waits(Calls.lookup)
    maintain = _waits(Calls.maintain)
    memories = _waits(Calls.memories)
    plans = _waits(Calls.plans)
    prune = _waits(Calls.prune)
    reflect = _waits(Calls.reflect)
    remember = _waits(Calls.remember)
    restore = _waits(Calls.restore)
    restore_runs = _waits(Calls.restore_runs)
    retire = _waits(Calls.retire)
    retire_runs = _waits(Calls.retire_runs)
    revise = _waits(Calls.revise)
    scopes = _waits(Calls.scopes)
    search = _waits(Calls.search)
    stats = _waits(Calls.stats)
    sync = _waits(Calls.sync)
    usefulness = _waits(Calls.usefulness)

    def owns(self, episode: SyncEpisode | Episode) -> bool:
        """Whether the episode came from this `MemCon`."""
        return self._target.owns(episode._target if isinstance(episode, SyncEpisode) else episode)

    def import_episodes(
        self,
        records: Iterable[Mapping[str, Any] | list[Any]],
        *,
        scope: str = "default",
        user: str | None = None,
    ) -> int:
        """As `MemCon.import_episodes`. The records are read in the caller's thread."""
        store = partial(self._target.import_episodes, scope=scope, user=user)
        if isinstance(records, str | bytes | Mapping) or not isinstance(records, Iterable):
            return self._loop.call(partial(store, records))  # It says what is wrong.
        return self._loop.feed(store, records)

    def health(self) -> Health:
        """As `MemCon.health`, which answers even after a close."""
        try:
            return self._loop.call(self._target.health)
        except RuntimeClosedError:
            if self._last_health is None:
                raise
            return self._last_health

    @contextmanager
    def events(self, *, buffer: int = 4096, text: bool = False) -> Iterator[Iterator[Event]]:
        """As `MemCon.events`. The iterator waits for each event, and ends at the close."""

        def until_closed(reader: AsyncIterator[Event]) -> Iterator[Event]:
            with suppress(RuntimeClosedError):
                yield from self._loop.iterate(reader)

        with self._loop.within(self._target.events(buffer=buffer, text=text)) as reader:
            yield until_closed(reader)
