"""Asking every backend at once, each under its own deadline, and merging the answers by rank."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter
from typing import NamedTuple

import anyio

from memcon_async.backends._builtin import BuiltinBackend, ScopeIndex
from memcon_async.backends._protocol import Backend, Capabilities, Query
from memcon_async.errors import BackendError
from memcon_async.records import Hit, Kind

_FAILURES_BEFORE_REST = 3
_FIRST_REST_S = 0.5
_LONGEST_REST_S = 15.0
_RANK_OFFSET = 10
"""The constant of reciprocal rank fusion (Cormack et al., 2009), lowered for short lists."""


class Found(NamedTuple):
    """The merged hits, best first within each kind, and the backends with no whole answer.

    Attributes:
        sure: The hits that a backend knows to be related. Only it can judge a foreign record.
    """

    hits: list[Hit]
    failed: tuple[str, ...]
    sure: frozenset[str]


class Link:
    """One backend, with the record that decides when it is rested."""

    def __init__(self, backend: Backend, timeout_s: float, warn: Callable[..., None]) -> None:
        self.backend = backend
        self.timeout_s = backend.timeout_s or timeout_s
        self.outlasts_recalls = self.timeout_s > timeout_s
        """Whether the application has given it longer than a recall would wait."""
        self.opened = False
        self.stale: Callable[[], bool] = lambda: False
        """Whether it lacks so much of the journal that its silence says nothing."""
        self.failures = 0
        self.failed_searches = 0
        self.error: str | None = None
        self._warn = warn
        self._rest_s = 0.0
        self._rest_until = 0.0

    @property
    def resting(self) -> bool:
        return time.monotonic() < self._rest_until

    @staticmethod
    @contextmanager
    def calling(timeout_s: float) -> Iterator[None]:
        """Bound a call to others' code, whose stray cancellation would stop the whole runtime."""
        try:
            with anyio.fail_after(timeout_s):
                yield
        except asyncio.CancelledError as error:
            task = asyncio.current_task()
            if task is None or task.cancelling():
                raise
            raise BackendError("the call was cancelled from within") from error

    def report(self, operation: str, error: Exception, scope: str | None = None) -> None:
        self.failures += 1
        self.error = type(error).__name__
        self._warn(backend=self.backend.name, operation=operation, error=self.error, scope=scope)

    def admits(self) -> bool:
        """Whether to search now. After a rest, one search tries the backend for all."""
        if not self.opened or self.resting:
            return False
        if self._rest_s:
            self._rest_until = time.monotonic() + self.timeout_s
        return True

    def answered(self) -> None:
        self.failed_searches = 0
        self._rest_s = self._rest_until = 0.0

    def missed(self, error: Exception, scope: str, *, on_trial: bool) -> None:
        self.report("search", error, scope)
        self.failed_searches += 1
        # Searches that were already in flight when the rest began do not lengthen it.
        if on_trial or self.failed_searches == _FAILURES_BEFORE_REST:
            self._rest_s = min(self._rest_s * 2 or _FIRST_REST_S, _LONGEST_REST_S)
            self._rest_until = time.monotonic() + self._rest_s


class _Search:
    """One search in a task of its own, so that a backend deaf to cancellation delays no one."""

    def __init__(self, link: Link, query: Query, left_s: float) -> None:
        wait_s = link.timeout_s if link.outlasts_recalls else min(link.timeout_s, left_s)
        self._rushed = wait_s < link.timeout_s / 2
        """The recall had spent most of its time, so being late is not the backend's fault."""
        self._link = link
        self._query = query
        self._on_trial = link.failed_searches >= _FAILURES_BEFORE_REST
        self._answer: list[Hit] | Exception = TimeoutError()
        self._loop = asyncio.get_running_loop()
        self._done = self._loop.create_future()
        self._deadline = self._loop.time() + wait_s
        self._timer = self._loop.call_later(wait_s, self._end)

    async def run(self) -> None:
        try:
            with self._link.calling(self._deadline - self._loop.time()):
                hits = await self._link.backend.search(self._query)
                finite = [hit for hit in hits if math.isfinite(hit.score)]
                self._answer = sorted(finite, key=attrgetter("score"), reverse=True)
        except Exception as error:
            self._answer = error
        finally:
            self._end()

    def _end(self) -> None:
        self._timer.cancel()
        if not self._done.done():
            self._done.set_result(None)

    async def hits(self) -> list[Hit] | None:
        await self._done
        if isinstance(self._answer, Exception):
            if not (self._rushed and isinstance(self._answer, TimeoutError)):
                self._link.missed(self._answer, self._query.scope, on_trial=self._on_trial)
            return None
        self._link.answered()
        return self._answer


class Fanout:
    """All the backends as one."""

    def __init__(
        self,
        links: Sequence[Link],
        *,
        builtin: bool,
        spawn: Callable[[Callable[[], Awaitable[None]]], None],
    ) -> None:
        self.links = links
        self.builtin = builtin
        self._spawn = spawn
        each = [link.backend.capabilities for link in links]
        each += [BuiltinBackend.capabilities] * builtin
        self.size = len(each)
        self.capabilities = Capabilities(
            hops=any(can.hops for can in each),
            maintenance=any(can.maintenance for can in each),
            foreign=any(can.foreign for can in each),
        )

    async def search(self, query: Query, index: ScopeIndex, left_s: float = math.inf) -> Found:
        searches = {link: _Search(link, query, left_s) for link in self.links if link.admits()}
        for search in searches.values():
            self._spawn(search.run)
        stale = {link for link in searches if link.stale()}
        answers = [index.search(query)] if self.builtin else []
        failed = []
        sure: set[str] = set()
        for link in self.links:
            hits = await searches[link].hits() if link in searches else None
            if hits is None or link in stale:
                failed.append(link.backend.name)
            if hits:
                answers.append(hits)
                least, foreign = link.backend.sure_score, link.backend.capabilities.foreign
                sure.update(hit.id for hit in hits if hit.score >= least or (hit.text and foreign))
        if self.builtin and len(answers) == 1:
            return Found(answers[0], tuple(failed), frozenset(sure))
        return Found(_fuse(answers), tuple(failed), frozenset(sure))


def _fuse(answers: Sequence[Sequence[Hit]]) -> list[Hit]:
    """Merge by rank, as backends' scores are not comparable. Equal scores share a rank."""
    merged: list[Hit] = []
    kind: Kind
    for kind in ("episode", "insight"):
        first: dict[str, Hit] = {}
        totals: dict[str, float] = {}
        for answer in answers:
            ranks: dict[float, int] = {}
            once: dict[str, Hit] = {}
            for hit in answer:
                if hit.kind == kind:
                    once.setdefault(hit.id, hit)
            for hit in once.values():
                rank = ranks.setdefault(hit.score, len(ranks))
                first.setdefault(hit.id, hit)
                totals[hit.id] = totals.get(hit.id, 0.0) + 1 / (rank + _RANK_OFFSET)
        ranked = sorted(totals.items(), key=lambda pair: -pair[1])
        merged += [Hit(id, kind, total / ranked[0][1], first[id].text) for id, total in ranked]
    return merged
