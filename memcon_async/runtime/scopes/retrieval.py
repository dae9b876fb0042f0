"""Carrying out a decision: search the backends, select from their hits, and render.

- Nothing here changes an episode or a scope, so any number of recalls may run side by side.
- Whatever a backend returns, only the scope's own unarchived memories are selected, bar the text
  of a backend's foreign records.
- A recall's waits share one deadline. What misses it is left out, and the recall is `degraded`.
"""

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from random import Random
from typing import NamedTuple

import anyio

from memcon_async.backends import Fanout, Found, Query
from memcon_async.errors import StoreError, UsageError
from memcon_async.learning import Action
from memcon_async.memory import (
    Ask,
    Item,
    Request,
    RuleItem,
    Wanted,
    estimate_tokens,
    render,
    rule_tokens,
)
from memcon_async.records import Hit, Memory, Recall, Why
from memcon_async.records import checks as check
from memcon_async.records.episodes import Decision, EpisodeRow, Recalled
from memcon_async.runtime.events import Events, decision_fields, since
from memcon_async.runtime.journal.store import Store
from memcon_async.runtime.scopes.rules import Rules
from memcon_async.runtime.scopes.states import ScopeState
from memcon_async.runtime.scopes.summaries import Summaries
from memcon_async.runtime.scopes.upkeep import UNSUPPORTED
from memcon_async.runtime.settings import Settings

_NOOP = Action("noop")
_FOREIGN_CHARACTERS = 16_000
_PATIENCE, _GRACE = 0.9, 0.04
"""Shares of `timeout_s`. After its deadline, a recall may still read its memories and the rules."""


class View(NamedTuple):
    """The room that a recall has, and the ids and the text that its reader already has."""

    budget: int
    seen: frozenset[str] = frozenset()
    shown: str = ""
    rules_budget: int = 0
    """What pinned rules may take, if `budget` is too small for them."""


class RecallJob(NamedTuple):
    """A decision, and what is needed of its episode to carry it out.

    Attributes:
        reused: The decision was made for an earlier recall.
        started: When the call was made, by `time.perf_counter`.
        deadline: When it stops waiting, by the same clock.
    """

    episode: EpisodeRow
    scope: ScopeState
    decision: Decision
    request: Request
    view: View
    reused: bool
    started: float
    deadline: float


class _Served(NamedTuple):
    """A recall, the backends that `failed`, and whether any answer came at all.

    Attributes:
        why: The reason for each item that was proposed, by its id.
        silence: The reason to give if nothing was shown.
    """

    recall: Recall
    failed: tuple[str, ...]
    answered: bool
    why: dict[str, Why]
    silence: Why


@dataclass(eq=False, repr=False)
class Retriever:
    _settings: Settings
    _fanout: Fanout
    _summaries: Summaries
    _rules: Rules
    _store: Store
    _events: Events

    @property
    def waits_for_backends(self) -> bool:
        return bool(self._fanout.links)

    @property
    def patience_s(self) -> float:
        """How long a recall has until its deadline."""
        return _PATIENCE * self._settings.timeout_s

    def _left_s(self, deadline: float) -> float:
        return max(deadline - time.perf_counter(), _GRACE * self._settings.timeout_s)

    async def carry_out(self, job: RecallJob) -> tuple[Recall, Recalled]:
        """Return what the agent is given, and the item that notes it in the episode's log."""
        settings, spec, decision = self._settings, job.episode.spec, job.decision
        action, request = settings.actions[decision.action], job.request
        rng = settings.random(job.episode.number, decision.number, "select")
        recall, failed, answered, why, silence = await self._serve(
            job.scope, action, request, job.view, rng, job.deadline, in_episode=True
        )
        if not self._store.sound:
            recall = replace(recall, degraded=True)
        ids = [recall.plan.id] if recall.plan else []
        ids += [run.id for run in recall.experiences]
        ids += [insight.id for insight in recall.insights if not insight.pinned]
        self._events.info(
            "retrieval.completed",
            episode_id=spec.id,
            scope=spec.scope,
            **decision_fields(decision),
            holdout=False,
            reused=job.reused,
            tokens=recall.tokens,
            recalled=ids,
            degraded=recall.degraded,
            failed=list(failed),
            duration_ms=since(job.started),
            text={"query": request.text, "recall": recall},
        )
        unsupported = action.maintenance and not self._fanout.capabilities.maintenance
        digest = check.digest(request.query or request.task)
        tokens = max(recall.tokens - rule_tokens(recall, self._count_tokens), 0)
        served = tuple(ids), tokens, failed, answered, UNSUPPORTED if unsupported else None
        remarks = [name for name in ("next_step", "hint") if getattr(recall, name)]
        remarks += [silence] * (answered and not (ids or remarks))
        reasons = [why[id] for id in ids], remarks
        return recall, Recalled(decision.agent, digest, decision.number, *served, *reasons)

    async def search(
        self, scope: ScopeState, action: Action, request: Request, budget: int
    ) -> Recall:
        """Search outside any episode."""
        deadline = time.perf_counter() + self.patience_s
        served = await self._serve(
            scope, action, request, View(budget), Random(0), deadline, in_episode=False
        )
        return served.recall

    async def rules_alone(
        self, scope: str, user: str | None, view: View, deadline: float
    ) -> Recall:
        """Answer where the policy has no say."""
        return await self._render((), _NOOP, scope, user, view, deadline)

    async def skip(
        self, id: str, scope: str, user: str | None, agent: str | None, view: View
    ) -> Recall:
        """Answer for a scope or an episode that cannot be had in time."""
        self._events.warn("retrieval.skipped", episode_id=id, scope=scope, agent=agent)
        recall = await self._render((), _NOOP, scope, user, view, deadline=0)
        return replace(recall, degraded=True)

    def view(self, budget: int | None, shown: str, seen: frozenset[str] = frozenset()) -> View:
        most = self._settings.token_budget
        return View(most if budget is None else min(budget, most), seen, shown, most)

    async def _render(
        self,
        items: Iterable[Item],
        action: Action,
        scope: str,
        user: str | None,
        view: View,
        deadline: float,
    ) -> Recall:
        """Put the pinned rules first, and render what fits."""
        rules = await self._rules.of(scope, user, self._left_s(deadline))
        fit = partial(
            render,
            action=action.name,
            size=action.tokens,
            count_tokens=self._count_tokens,
            shown=view.shown,
        )
        ruled = list(map(RuleItem, rules or ()))
        recall = fit([*ruled, *items], budget=view.budget)
        if rules and view.budget < view.rules_budget:
            alone = fit(ruled, budget=view.rules_budget)
            recall = alone if alone.tokens > view.budget else recall
        missing = len(rules or ()) - sum(insight.pinned for insight in recall.insights)
        if missing and not view.shown and view.budget == self._settings.token_budget:
            self._events.warn("rules.omitted", scope=scope, count=missing)
        return replace(recall, degraded=True) if rules is None else recall

    async def _serve(
        self,
        scope: ScopeState,
        action: Action,
        request: Request,
        view: View,
        rng: Random,
        deadline: float,
        *,
        in_episode: bool,
    ) -> _Served:
        """Search, select, and render what fits. Only an episode is told what to do next."""
        hits, failed, vouched = await self._search(scope, action, request, view.seen, deadline)
        advises = in_episode and (action.top_k > 0 or action.plan)
        wanted = Wanted(
            *(action.top_k, action.insight_k),
            step=advises,
            plan=advises and action.plan,
            fitted=bool(action.tokens),
            decompose=advises and self._settings.decompose,
            corrections=in_episode and self._settings.policy.keeps_corrections,
        )
        found = {"hits": hits, "vouched": vouched, "seen": view.seen, "searching": not in_episode}
        ask = scope.memory.ask(request, wanted=wanted, rng=rng, **found)
        ids, write = scope.memory.propose(ask)
        known = await self._fetch(scope.scope, ids, hits, deadline)
        answered = len(failed) < self._fanout.size
        if len(known) < len(ids):
            failed, answered = (*failed, "store"), answered and bool(known)
        reader = scope.scope, request.reader.user
        items = [item for item in write(known, ()) if item.lines()]
        why, silence = dict(item.why() for item in items), _silence(scope, ask, view, bool(items))
        recall = await self._render(items, action, *reader, view, deadline)
        recall = replace(recall, degraded=True) if failed else recall
        return _Served(recall, failed, answered, why, silence)

    async def _search(
        self,
        scope: ScopeState,
        action: Action,
        request: Request,
        seen: frozenset[str],
        deadline: float,
    ) -> Found:
        if not action.searches:
            return Found([], (), frozenset())
        text = scope.memory.searched(request) + (action.query_suffix and f" {action.query_suffix}")
        # More are asked for than are shown, since they are reranked by their usefulness.
        runs, insights = (
            k and 4 * k + 8 + min(len(seen), 64) for k in (action.top_k, action.insight_k)
        )
        asked = Query(scope.scope, text, runs, insights, action.hops, request.reader.user)
        found = await self._fanout.search(asked, scope.index, self._left_s(deadline))
        hits = [scope.memory.checked(hit) for hit in found.hits]
        return found._replace(hits=hits)

    async def _fetch(
        self, scope: str, ids: Sequence[str], hits: Sequence[Hit], deadline: float
    ) -> dict[str, Memory]:
        known = self._summaries.held(scope, ids)
        for hit in hits:
            if hit.text and hit.id in ids and hit.id not in known:
                with suppress(UsageError):  # `redact` failed, so it is left out.
                    text = self._settings.mask(hit.text[:_FOREIGN_CHARACTERS])
                    known[hit.id] = Memory(hit.id, scope, "insight", text, origin="import")
        missing = [id for id in ids if id not in known]
        if missing and not self._store.away:
            with anyio.move_on_after(self._left_s(deadline)), suppress(StoreError):
                known |= await self._summaries.fetch(scope, missing)
        return known

    def _count_tokens(self, text: str) -> int:
        if self._settings.count_tokens is None:
            return estimate_tokens(text)
        try:
            return int(self._settings.count_tokens(text))
        except Exception as error:
            # tiktoken refuses `<|endoftext|>`. No token is shorter than a byte.
            self._events.warn("token_count.failed", error=type(error).__name__)
            return len(text.encode())


def _silence(scope: ScopeState, ask: Ask, view: View, proposed: bool) -> Why:
    """Say why a recall would be empty."""
    if proposed:
        return "shown" if view.shown else "no_room"
    if not scope.size:
        return "nothing_stored"
    if not ask.wanted.step:
        return "no_lesson" if ask.wanted.lessons else "policy"
    return "shown" if view.seen else "unsure" if ask.fits else "off_topic"
