"""The actor of one episode: it orders the steps and decisions of every agent in it.

- Only its handlers touch its `EpisodeState`, one message at a time.
- It starts empty, and loads the episode when a message needs it. So it can be dropped whenever it
  is idle and has nothing unwritten.
- It never waits for an outside backend, nor for steps to be written. `Begin`, `Finish` and
  `Abandon` do wait for the store, and a recall that is behind one gives up by its deadline.
- The store has the last word on whether the episode is open, as other processes may share it.
"""

import math
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import anyio

from memcon_async import errors
from memcon_async.records import Insight, Origin, Recall
from memcon_async.records import checks as check
from memcon_async.records.episodes import (
    Corrected,
    EpisodeRow,
    Observed,
    Rating,
    Spec,
    Status,
    Withheld,
    closed,
)
from memcon_async.records.results import EpisodeInfo, Outcome
from memcon_async.records.stored import log_from
from memcon_async.runtime.actors import Actor, Supervisor
from memcon_async.runtime.controller import Controller, Decide
from memcon_async.runtime.episodes import messages
from memcon_async.runtime.episodes.outcomes import Outcomes, changes
from memcon_async.runtime.episodes.state import EpisodeState
from memcon_async.runtime.events import Events, since
from memcon_async.runtime.journal.store import Store
from memcon_async.runtime.scopes.insights import Insights, Work
from memcon_async.runtime.scopes.retrieval import RecallJob, Retriever
from memcon_async.runtime.scopes.states import Scopes, ScopeState
from memcon_async.runtime.scopes.upkeep import Upkeep
from memcon_async.runtime.settings import Settings
from memcon_async.storage import episodes

_LONG_STEPS = 50
"""A longer episode is slow to load, so its actor stays when its block is left."""
_UNNUMBERED = 2**62
"""An episode that begins while the store is away draws by a random number from here up."""

Report = Callable[["EpisodeActor", bool, bool], None]
"""Tells the registry whether an actor has something unwritten, and whether it is still in use."""


@dataclass(eq=False, repr=False)
class EpisodeActor(Actor):
    _supervisor: Supervisor
    _settings: Settings
    _store: Store
    _controller: Controller
    _scopes: Scopes
    _retriever: Retriever
    _upkeep: Upkeep
    _outcomes: Outcomes
    _insights: Insights
    _events: Events
    id: str
    _report: Report

    def __post_init__(self) -> None:
        super().__init__(self._supervisor, self._settings.mailbox_size)
        self._state: EpisodeState | None = None
        self._in_use = False

    async def _handle(self, message: object) -> object:
        state = self._state
        match message:
            case messages.Begin(spec, named):
                return await self._begin(spec, named=named)
            case messages.Attach():
                return self._use(await self._load()).row.spec
            case messages.Describe():
                state = await self._load()
                finished = state.row.finished
                ended = finished and state.row.status != "open"
                decisions = finished.decisions if finished and ended else state.decisions.values()
                return EpisodeInfo.of(state.row), list(decisions)
            case messages.GetTurns(nonce):
                return list(self._use(await self._state_of(nonce)).turns)
            case messages.StartRecall():
                return await self._recall(message)
            case messages.Record(nonce, item):
                state = self._use(await self._state_of(nonce))
                if isinstance(item, Observed):
                    action, seen = await self._mask(item.action), await self._mask(item.observation)
                    item = item._replace(action=action, observation=seen)
                state.record(item)
                await self._supervisor.share_loop()
            case messages.Say(nonce, turn, after):
                state = self._use(await self._state_of(nonce))
                if after is not None and state.heard not in {None, *after}:
                    return False
                state.record(turn._replace(text=await self._mask(turn.text)))
                await self._supervisor.share_loop()
                return True
            case messages.Finish():
                return await self._finish(message)
            case messages.Feedback():
                return await self._feedback(message)
            case messages.Expire():
                state = await self._load()
                if state.row.status == "open" and not state.has_unwritten:
                    await self._take_in(await self._outcomes.end(state, Rating(), "expired"))
            case messages.Abandon(nonce):
                await self._abandon(await self._state_of(nonce))
            case messages.Leave() if state and state.is_open:
                self._in_use = len(state.steps) > _LONG_STEPS
                return state.take_due()
            case messages.Leave():
                return []
            case messages.GetUnwritten() if state and state.has_unwritten:
                return state.unwritten(secrets.token_hex(8))
            case messages.Written(row, status) if state and state.row.spec.nonce == row.spec.nonce:
                state.written(row.chunks, status)
            case messages.Ended() if state and state.is_open:
                # The entry may be about an erased episode that had this id, so ask the store.
                with suppress(errors.NotFoundError, errors.StoreError):
                    await self._load(self._settings.timeout_s)
            case messages.Erased(entry) if state and entry.erases(state.row.spec.scope):
                last_episode = entry.data["last_episode"]
                if not last_episode < state.row.number < _UNNUMBERED:  # Unless it began since.
                    state.row = replace(state.row, status="erased", finished=None)
        return None

    def _after_batch(self) -> None:
        state = self._state
        is_open = state is not None and state.is_open
        self._report(self, state is not None and state.has_unwritten, is_open and self._in_use)

    def _use(self, state: EpisodeState) -> EpisodeState:
        state.require_open()
        self._in_use = True
        return state

    async def _mask(self, text: str) -> str:
        return await self._supervisor.compute(len(text), partial(self._settings.mask, text))

    async def _state_of(self, nonce: str, timeout_s: float = math.inf) -> EpisodeState:
        """Return the state of the episode that the caller holds, loading it if need be."""
        if self._state is None:
            with suppress(errors.NotFoundError):
                await self._load(timeout_s)
        if self._state is None or self._state.row.spec.nonce != nonce:
            raise closed(self.id, "erased")
        return self._state

    async def _load(self, timeout_s: float = math.inf) -> EpisodeState:
        """Take in what the store has. If it is out of reach, make do with what is held."""
        state = self._state
        try:
            with anyio.move_on_after(timeout_s) as wait:
                row = await self._store.read(
                    episodes.load, self.id, state.row.position if state else 0
                )
            if wait.cancelled_caught:
                raise errors.StoreUnavailableError("the store did not answer in time")
        except errors.StoreUnavailableError:
            if state is None:
                raise
            return state
        if row is not None:
            return await self._take_in(row)
        if state and not state.row.in_store:
            return state
        self._state = None
        raise errors.NotFoundError(
            f"no episode has the id {self.id!r}: it never began here, or was erased or pruned"
        )

    async def _take_in(self, row: EpisodeRow) -> EpisodeState:
        state = self._state
        if state is None or state.row.spec.nonce != row.spec.nonce:
            state = EpisodeState(row)
        for chunk in row.chunks:
            if chunk.token not in state.chunk_tokens:
                for item in log_from(chunk.body):
                    state.apply(item)
                    await self._supervisor.share_loop()
                state.chunk_tokens.add(chunk.token)
        # One that began unnumbered keeps its random number for as long as it is held.
        self._state, state.row = state, replace(row, chunks=(), number=state.row.number)
        return state

    async def _begin(self, spec: Spec, *, named: bool) -> Spec:
        start = time.perf_counter()
        mask = partial(check.masked, "task", spec.task, self._settings.mask)
        spec = replace(spec, task=await self._supervisor.compute(len(spec.task), mask))
        if self._state and self._state.is_open:
            state = await self._load()
        else:
            state = await self._take_in(await self._add(spec, named=named))
        found = state.row.spec
        if found.nonce == spec.nonce:
            fields = {"goal_type": spec.goal_type, "holdout": state.row.holdout}
            self._emit(
                "episode.started", **fields, duration_ms=since(start), text={"task": spec.task}
            )
        user = found.user or self._settings.user
        if (found.task, found.scope, user) != (spec.task, spec.scope, spec.user):
            raise errors.UsageError(
                f"the id {self.id!r} is that of an episode with another task, scope or user: "
                "change it"
            )
        return self._use(state).row.spec

    async def _add(self, spec: Spec, *, named: bool) -> EpisodeRow:
        holds_out = self._settings.holds_out
        begin = partial(episodes.begin, spec=spec, holdout=holds_out, named=named)
        if not self._store.blocked:
            with (
                anyio.move_on_after(self._settings.timeout_s),
                suppress(errors.StoreUnavailableError),
            ):
                return await self._store.write(begin, durable=False)
        # Only the store can say whether the id is taken.
        if named and (stored := await self._store.read(episodes.load_named, spec.id)):
            return stored
        number = _UNNUMBERED + secrets.randbits(60)  # The agent goes on, and it is written later.
        return EpisodeRow(spec, number, "open", holds_out(number), in_store=False)

    async def _recall(self, ask: messages.StartRecall) -> Recall | RecallJob:
        """Raise a `StoreError` if the episode or its scope cannot be had by the deadline."""
        queued_s = await self._store.take_turn()  # Time in line is no sign of a fault.
        deadline = ask.started + queued_s + self._retriever.patience_s
        if self._state is None and self._store.away:
            raise errors.StoreUnavailableError("the episode is not held, and the store is away")
        state = self._use(await self._state_of(ask.nonce, deadline - time.perf_counter()))
        if state.row.holdout or ask.budget == 0:  # No action could show anything: none is chosen.
            if ask.agent and ask.agent not in state.askers:
                state.record(Withheld(ask.agent))
            view = self._retriever.view(ask.budget, ask.shown)
            recall = await self._retriever.rules_alone(
                state.row.spec.scope, ask.user, view, deadline
            )
            fields = {"agent": ask.agent, "action": recall.action, "tokens": recall.tokens}
            took = since(ask.started)
            self._emit("retrieval.completed", **fields, holdout=state.row.holdout, duration_ms=took)
            return recall
        scope = await self._scopes.within(state.row.spec.scope, deadline - time.perf_counter())
        if scope is None:
            raise errors.StoreUnavailableError("the scope was not loaded in time")
        job = await self._decide(state, scope, ask, deadline)
        if self._retriever.waits_for_backends:
            return job  # So that agents who share the episode wait side by side.
        # Done here, the recall is in the log before any later call, such as `finish`, is handled.
        recall, recalled = await self._retriever.carry_out(job)
        state.record(recalled)
        return recall

    async def _decide(
        self, state: EpisodeState, scope: ScopeState, ask: messages.StartRecall, deadline: float
    ) -> RecallJob:
        spec, agent, memory = state.row.spec, ask.agent, scope.memory
        query = (ask.query and await self._mask(ask.query)).strip()
        reader = self._settings.reader(spec.scope, spec.user)
        request = state.request(reader, "" if query == spec.task else query, agent, ask.tools)
        digest, number = check.digest(query or spec.task), state.next_number
        actions = self._settings.actions
        decision = state.answer_to(agent, digest)
        # An episode may have been begun under a policy with other actions.
        if decision is None or decision.action not in actions:
            known = state.goal_type or memory.goal_type(request)
            has_plan = memory.has_procedure
            situation = state.situation(known, memory.runs, has_plan, request, ask.features)
            facts = situation, state.recent(agent), scope.size > 0, agent in state.shown
            decision = await self._controller.send(Decide(state.row, number, *facts))
            state.decided(decision, digest, actions[decision.action].maintenance)
        seen = state.seen_before(decision) if actions[decision.action].fresh else frozenset()
        reused = decision.number != number
        view = self._retriever.view(ask.budget, ask.shown, seen)
        return RecallJob(state.row, scope, decision, request, view, reused, ask.started, deadline)

    async def _finish(self, ask: messages.Finish) -> Outcome:
        try:
            state = await self._latest(ask.nonce)
        except errors.NotFoundError:
            return await self._outcomes.rate_import(self.id, ask.rating, revising=ask.revising)
        while True:  # Again, if another process got there first.
            row, ended = state.row, state.row.finished
            if row.status in ("abandoned", "erased"):
                raise closed(self.id, row.status)
            if row.status == "open" and (ask.revising or ask.rating.judged):
                raise errors.UsageError(f"episode {self.id!r} is still open: finish it first")
            if state.is_open and not ask.rating.judged:
                status: Status = "unrated" if ask.rating.success is None else "finished"
                row = await self._outcomes.end(state, ask.rating, status)
            elif ended and changes(self.id, ended.rating, ask.rating, revising=ask.revising):
                row = await self._outcomes.rate(row, ask.rating)
            else:
                assert ended
                return Outcome.of(ended)
            state = await self._take_in(row)

    async def _feedback(self, ask: messages.Feedback) -> Insight:
        text = await self._mask(ask.text)
        state, shown = None, list[str]()
        with suppress(errors.NotFoundError):
            state = await (self._load() if ask.nonce is None else self._latest(ask.nonce))
        if state and state.row.status == "erased":
            raise closed(self.id, "erased")
        if state and state.row.status in ("open", "abandoned"):
            spec = state.row.spec
            work = Work(self.id, spec.scope, spec.user, spec.task, state.steps, state.turns)
            shown = [id for ids in state.shown.values() for id in ids]
        else:
            run = await self._outcomes.run(self.id)
            work = Work(self.id, run.scope, run.fields.get("user"), *run.content)
            decisions = state.row.finished.decisions if state and state.row.finished else ()
            shown = [id for decision in decisions for id in decision.recalled]
        if state and not state.row.in_store:  # The lesson must be able to name its source.
            begin = partial(episodes.begin, spec=state.row.spec, holdout=self._settings.holds_out)
            await self._take_in(await self._store.write(partial(begin, named=True)))
        origin: Origin = "correction" if ask.from_user else "feedback"
        tie = partial(work.lesson, text, origin, ask.agent)
        lesson = await self._supervisor.compute(len(text) + 1000 * len(work.steps), tie)
        insight = await self._insights.give(lesson, text, shown)
        if state and state.is_open:
            state.record(Corrected(ask.agent))
        return insight

    async def _latest(self, nonce: str | None) -> EpisodeState:
        """An open episode's commit is checked by the store, but an ended one may need none."""
        if self._state and self._state.row.status != "open":
            with suppress(errors.NotFoundError):
                await self._load()
        if nonce is not None:
            return await self._state_of(nonce)
        return self._state or await self._load()

    async def _abandon(self, state: EpisodeState) -> None:
        row = state.unwritten(secrets.token_hex(8))
        if await self._store.write(partial(episodes.abandon, episode=row)):
            state.row = replace(state.row, status="abandoned")
            self._emit("episode.abandoned")
            await self._upkeep.settle(row.spec.scope, self.id, state.take_due())

    def _emit(self, name: str, **fields: Any) -> None:
        assert self._state is not None
        self._events.info(name, episode_id=self.id, scope=self._state.row.spec.scope, **fields)
