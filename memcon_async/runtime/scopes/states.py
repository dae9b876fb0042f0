"""What this process holds of each scope: a snapshot plus the entries after it, loaded on demand.

- A scope's state changes only by journal entries, applied in order, so all processes agree.
- A scope is loaded once however many wait for it, and is not handed out until it has caught up.
- A deletion is taken out of the state exactly. It deletes the snapshot, which is then saved anew.
- After a large import the state is rebuilt, and the old one serves meanwhile. Where loading would
  take long, a state of the newest memories serves meanwhile.
"""

import asyncio
import json
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import anyio

from memcon_async.backends import ScopeIndex
from memcon_async.errors import StoreError
from memcon_async.learning import achieved
from memcon_async.memory import ScopeMemory
from memcon_async.records import FailingAdvice, Memory
from memcon_async.records.episodes import FinishedEpisode
from memcon_async.records.stored import Entry, dumps
from memcon_async.runtime.actors import Supervisor
from memcon_async.runtime.journal.store import Store
from memcon_async.runtime.journal.writer import PAGE
from memcon_async.runtime.scopes.summaries import Summaries
from memcon_async.storage import Sql, journal, memories, snapshot_parts

_SNAPSHOT = "scope/14"
"""Raise the number when the form or the meaning of the state changes: it is then rebuilt."""
_ASCII_JSON = json.JSONEncoder(separators=(",", ":"), check_circular=False)
"""One wide character would double the size of a snapshot in memory, and the time to read it."""
_ENDINGS = ("finish", "revise")
_DELETIONS = ("erase", "prune")
_PLANS = ("retire_plan", "restore_plan")
_QUIET_S = 0.5
"""Deletions and imports come in parts, so the work after one waits for this long a lull."""
_SLOW_TO_REPLAY = 300
"""So many long conversations take about a second."""
_FIRST_RUNS, _FIRST_INSIGHTS = 200, 1000
_HEAD_START_S = 0.2
"""The recalls that have waited for those do not have to share the loop with the replay."""
_MOST_SCOPES = 2048
_MOST_MEMORIES = 500_000


class ScopeState:
    """A scope's memory and search index, as of position `seq`."""

    def __init__(self, scope: str, seq: int, snapshot: Any = None) -> None:
        snapshot = snapshot or {}
        self.scope = scope
        self.seq = seq
        self.memory = ScopeMemory(snapshot.get("memory"))
        self.index = ScopeIndex(snapshot.get("index"))
        self.since_upkeep: int = snapshot.get("since_upkeep", 0)
        self.unsaved = 0
        self.born = seq
        """The journal's head when its loading began. It holds nothing that was deleted by then."""
        self.stale = 0
        """If it is to be rebuilt, a position up to which it may lack memories."""
        self.upset_at = 0.0
        """When the last deletion or large import came."""
        self.warned: set[str] = set()
        """The failing tools of which this process has told."""

    @property
    def size(self) -> int:
        return self.memory.runs + self.memory.insights

    def dump(self) -> Any:
        """Return JSON data that later entries leave as it is, since saving it takes a while."""
        state = {"memory": self.memory.dump(), "index": self.index.dump()}
        return state | {"since_upkeep": self.since_upkeep}

    def add(self, memory: Memory) -> None:
        if not (memory.pinned or self.memory.knows(memory.id)):
            self.memory.add(memory)
            self.index.add(memory)

    def apply(self, entry: Entry) -> None:
        self.seq = max(self.seq, entry.seq)
        self.unsaved += 1
        if entry.kind == "maintain":
            self.since_upkeep = 0
        elif entry.kind == "prune":
            self.memory.forget(entry.data.get("ids") or ())
            self.index.forget(entry.data.get("ids") or ())
            self.upset_at = time.monotonic()
        elif entry.kind in ("dismiss", "allow"):
            self.memory.dismiss(entry.data["key"], removed=entry.kind == "dismiss")
        elif entry.kind in _PLANS:
            self.memory.retire_plan(entry.way, retired=entry.kind == "retire_plan")
        elif entry.memory:
            self._change(entry, entry.memory)

    def _change(self, entry: Entry, memory: Memory) -> None:
        if entry.kind in _ENDINGS:
            self._credit(entry.finished, memory)
        if entry.kind in (*_ENDINGS, "add") and not entry.replaced:
            self.add(memory)
        if not self.memory.knows(memory.id):
            return
        if entry.kind == "finish":
            ended = entry.finished
            advised = {d.agent for d in ended.decisions if d.recalled or "next_step" in d.remarks}
            self.memory.watch.add(
                memory, advised, held_out=ended.holdout, compares=ended.holdout_share > 0
            )
        if entry.kind == "archive" or (entry.kind == "add" and entry.data.get("archived")):
            self.memory.archive(memory.id)
            self.index.remove(memory.id, entry.data.get("heir"))
            return
        if entry.kind == "restore":
            self.memory.restore(memory, kept=entry.data.get("by") != "retire_runs")
        elif entry.kind == "repeat":
            self.memory.repeat(memory, despite=entry.data.get("despite", False))
        elif entry.kind == "amend" or (entry.replaced and entry.replaced.key != memory.key):
            self.memory.replace(memory)
        else:
            return
        if self.memory.holds(memory.id):
            self.index.add(memory)

    def _credit(self, episode: FinishedEpisode, run: Memory) -> None:
        recalled = [id for decision in episode.decisions for id in decision.recalled]
        goal_type = next((decision.situation.goal_type for decision in episode.decisions), "")
        score = achieved(episode.result)
        if episode.ended == episode.seq:
            self.since_upkeep += 1
            self.memory.ended(run, recalled)
        if episode.replaces and self.memory.knows(run.id):
            self.memory.recredit(run, goal_type, recalled, score - achieved(episode.replaces))
        elif episode.rater:
            self.memory.credit(run, goal_type, recalled, score)


_Start = Callable[[Sql, str], tuple[ScopeState, list[Entry]]]


class _Load:
    def __init__(self) -> None:
        self.usable = asyncio.Event()
        self.done = asyncio.Event()
        self.wanted = 0
        """The scope's last entry that the writer has passed since the load began."""
        self.prunes: dict[int, Entry] = {}
        """Those that it has passed, by position. In the store they soon lose their ids."""
        self.void = False
        """Text was deleted meanwhile that cannot be hidden, so it must begin again."""
        self.result: ScopeState | Exception | None = None


@dataclass(eq=False, repr=False)
class Scopes:
    _supervisor: Supervisor
    _store: Store
    _summaries: Summaries

    def __post_init__(self) -> None:
        self._live: OrderedDict[str, ScopeState] = OrderedDict()
        self._loads: dict[str, _Load] = {}
        self._saving = asyncio.Lock()

    async def get(self, scope: str) -> ScopeState:
        """Return the scope's state, which may be `stale`."""
        while scope not in self._live:
            load = self._loading(scope)
            await load.usable.wait()
            if scope not in self._live:
                await self._loaded(load)
        self._live.move_to_end(scope)
        return self._live[scope]

    async def fresh(self, scope: str) -> ScopeState:
        """Return a state that was built after every import that has been applied."""
        state = await self.get(scope)
        changed = state.stale
        while state.stale and state.born < changed:
            await self._loaded(self._loading(scope))
            state = await self.get(scope)
        return state

    async def rebuilt(self) -> None:
        for scope in [state.scope for state in self._live.values() if state.stale]:
            await self.fresh(scope)

    def failing(self) -> tuple[FailingAdvice, ...]:
        return tuple(it for name, at in self._live.items() for it in at.memory.watch.failing(name))

    def tick(self) -> None:
        for state in self._live.values():
            if state.stale and time.monotonic() > state.upset_at + _QUIET_S:
                self._loading(state.scope)

    async def within(self, scope: str, timeout_s: float) -> ScopeState | None:
        """Return the scope's state, or `None` if it cannot be had in time. It goes on loading."""
        if scope in self._live or not self._store.away:
            with anyio.move_on_after(timeout_s), suppress(StoreError):
                return await self.get(scope)
        return None

    async def follow(self, entries: Sequence[Entry]) -> None:
        for entry in entries:
            if entry.kind in _DELETIONS:
                self._summaries.drop(entry)
                if not entry.data.get("ids"):
                    self._drop(entry)
            elif entry.kind in ("revise", "rate") and entry.summary:
                self._summaries.keep(entry.scope, entry.subject, entry.summary)
            if load := self._loads.get(entry.scope):
                load.wanted = entry.seq
                if entry.kind == "prune":
                    load.prunes[entry.seq] = entry
            if (state := self._live.get(entry.scope)) and entry.seq > state.seq:
                if entry.kind == "rebuild":
                    state.stale, state.upset_at = entry.seq, time.monotonic()
                state.apply(entry)
                if entry.summary:
                    self._summaries.keep(entry.scope, entry.subject, entry.summary)
                await self._supervisor.share_loop()

    async def save(self, *, closing: bool) -> None:
        """Snapshot the scopes that would be slow to replay. A large one waits for more changes."""
        async with self._saving:  # So that closing waits for one that is under way.
            for state in list(self._live.values()):
                enough = 200 if closing else max(2000, state.size // 5)
                quiet = closing or time.monotonic() > state.upset_at + _QUIET_S
                if state.unsaved >= enough and quiet and not state.stale:
                    await self._save(state)

    async def _save(self, state: ScopeState) -> None:
        store, scope, seq, data = self._store, state.scope, state.seq, state.dump()
        state.unsaved = 0
        names = []
        async for part in self._encoded(data):
            names.append(snapshot_parts.new_name())
            if not await store.save_snapshot(scope, names[-1], seq, part):
                return
        if await store.save_snapshot(scope, _SNAPSHOT, seq, dumps(names)):
            drop = partial(snapshot_parts.drop_replaced, scope=scope, name=_SNAPSHOT)
            while await store.write_part(drop):
                pass

    async def _encoded(self, data: Any) -> AsyncIterator[str]:
        """Yield the JSON in parts. Encoded at once, a large scope would stall every agent."""
        pieces, size, most = [], 0, snapshot_parts.CHARACTERS
        for piece in _ASCII_JSON.iterencode(data):
            pieces.append(piece)
            if (size := size + len(piece)) >= most:
                text, pieces, size = "".join(pieces), [], 0
                for start in range(0, len(text), most):
                    yield text[start : start + most]
            await self._supervisor.share_loop()
        yield "".join(pieces)

    def _drop(self, entry: Entry) -> None:
        """Forget a scope that was erased, or whose deleted ids can no longer be told."""
        for scope in {*self._live, *self._loads}:
            if scope == entry.scope or entry.erases(scope):
                if scope in self._live and self._live[scope].born < entry.seq:
                    del self._live[scope]
                if scope in self._loads:
                    self._loads[scope].void = True

    def _loading(self, scope: str) -> _Load:
        if scope not in self._loads:
            self._supervisor.spawn(partial(self._load, scope))
            self._loads[scope] = _Load()
        return self._loads[scope]

    async def _loaded(self, load: _Load) -> None:
        await load.done.wait()
        if not isinstance(load.result, ScopeState):
            raise load.result or self._supervisor.error()

    async def _load(self, scope: str) -> None:
        load = self._loads[scope]
        try:
            if scope not in self._live and await self._store.read(_is_slow_to_load, scope):
                self._publish(await self._replay(scope, load, _from_the_newest))
                load.usable.set()
                await anyio.sleep(_HEAD_START_S)
            load.result = self._publish(await self._replay(scope, load, _from_the_snapshot))
        except StoreError as error:
            load.result = error
        finally:
            del self._loads[scope]
            load.usable.set()
            load.done.set()

    def _publish(self, state: ScopeState) -> ScopeState:
        self._live[state.scope] = state
        self._live.move_to_end(state.scope)
        self._evict()
        return state

    async def _replay(self, scope: str, load: _Load, start: _Start) -> ScopeState:
        """Build a state and catch it up, beginning again if it is made void or overtaken."""
        offered = 0
        while True:
            load.void, deletions = False, self._summaries.deletions
            state, entries = await self._store.read(start, scope)
            saved_at, wanted, more = state.seq, -1, True
            while not load.void:
                for read in entries:
                    entry = load.prunes.get(read.seq, read)
                    if entry.kind == "prune" and entry.seq > state.born:
                        load.void |= not entry.data.get("ids")
                    state.apply(entry)
                    if entry.summary and deletions == self._summaries.deletions:
                        self._summaries.keep(scope, entry.subject, entry.summary)
                    await self._supervisor.share_loop()
                if not (more or load.void) and load.wanted <= max(state.seq, wanted):
                    if saved_at and not state.stale:
                        self._supervisor.spawn(partial(self._summaries.fill, scope, saved_at + 1))
                    return state
                wanted, deletions = load.wanted, self._summaries.deletions
                entries = await self._store.read(journal.entries, state.seq, PAGE, scope)
                if more := len(entries) == PAGE:
                    # After a deletion, a process that held the scope soon saves it for the rest.
                    saved = await self._store.read(snapshot_parts.position, scope, _SNAPSHOT)
                    load.void |= saved > max(offered, state.seq + _SLOW_TO_REPLAY)
                    offered = saved

    def _evict(self) -> None:
        # Summing every scope at each load would make many small scopes slow.
        while len(self._live) > _MOST_SCOPES:
            self._live.popitem(last=False)
        if next(reversed(self._live.values())).size > _MOST_MEMORIES // _MOST_SCOPES:
            total = sum(state.size for state in self._live.values())
            while total > _MOST_MEMORIES and len(self._live) > 1:
                total -= self._live.popitem(last=False)[1].size


def _is_slow_to_load(sql: Sql, scope: str) -> bool:
    saved_at = snapshot_parts.position(sql, scope, _SNAPSHOT)
    return journal.has_more(sql, scope, saved_at, _SLOW_TO_REPLAY)


def _from_the_snapshot(sql: Sql, scope: str) -> tuple[ScopeState, list[Entry]]:
    head = journal.head(sql)
    state = ScopeState(scope, *snapshot_parts.load(sql, scope, _SNAPSHOT))
    state.born = head
    return state, []


def _from_the_newest(sql: Sql, scope: str) -> tuple[ScopeState, list[Entry]]:
    """A stale state at the journal's head, and entries that stand for the newest memories."""
    state = ScopeState(scope, journal.head(sql))
    state.born, state.stale = 0, state.seq
    newest = memories.sample(sql, scope, _FIRST_RUNS, _FIRST_INSIGHTS)
    entries = [Entry(seq, 0, "add", scope, id, "{}", summary) for seq, id, summary in newest]
    return state, entries + journal.of_kinds(sql, scope, *_PLANS)
