"""Reading what the page shows, of one scope or of all. Every list is cut to a fixed length."""

import heapq
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from memcon_async import (
    Belief,
    EpisodeInfo,
    FailingAdvice,
    FinishedEpisode,
    Lesson,
    MemCon,
    Memory,
    NotFoundError,
    Plan,
    Stats,
)
from memcon_async.cli._output import ended_episodes, reading
from memcon_async.cli.report._timeline import Goal, Timeline
from memcon_async.cli.report._tools import Tool, tools
from memcon_async.cli.report._verdict import Verdict, decide
from memcon_async.records import PLAN_PREFIX
from memcon_async.storage import Sql, journal, open_database, steering

T = TypeVar("T")

DECISIONS_SHOWN = 10
RECALLED_SHOWN = 8
_GOAL_TYPES_SHOWN = 50
_LESSONS_SHOWN = 100
_PLANS_SHOWN = 30
_ROLES_OF_A_GOAL = 6
_RULES_SHOWN = 30
_ALARMS_SHOWN = 10
_SCOPES_HELD = 64
_LEARNERS = ("thompson", "ucb")


@dataclass(frozen=True, slots=True)
class GoalType:
    """A goal type of this scope. `example` is its latest task."""

    name: str
    example: str
    record: Goal

    @property
    def roles(self) -> list[str | None]:
        commonest = self.record.roles.most_common(_ROLES_OF_A_GOAL)
        return sorted((role for role, _ in commonest), key=lambda role: role or "")


@dataclass(frozen=True, slots=True)
class Report:
    """What the page shows.

    Attributes:
        policy: The one that ran the latest episode.
        beliefs: By goal type and role, or `None` if that policy has none that can be rebuilt here.
        alarms: Each with its first failing episode, if that is still known.
        lessons: Each with its scope. `lesson_counts` has all of them, by status.
        plans: Each with the goal type that the user gave it, if any.
        recent: Newest first, each with its task.
        memories: By id, those that the other fields mention and that are still stored.
        other_scopes: If this scope is empty, those that are not. Never for the page.
    """

    store: str
    scope: str | None
    scope_count: int
    made_at: float
    stats: Stats
    timeline: Timeline
    verdict: Verdict
    alarms: Sequence[tuple[FailingAdvice, EpisodeInfo | None]]
    policy: str | None
    goal_types: Sequence[GoalType]
    beliefs: Mapping[tuple[str, str | None], Belief] | None
    since: float
    by: str | None
    rules: Sequence[Memory]
    rule_count: int
    lessons: Sequence[tuple[str, Lesson]]
    lesson_counts: Counter[str]
    plans: Sequence[tuple[str | None, Plan]]
    plan_count: int
    tools: Mapping[str, Tool]
    backends: Sequence[str]
    recent: Sequence[tuple[FinishedEpisode, str]]
    memories: Mapping[str, Memory]
    other_scopes: Sequence[str]


async def gather(
    store: str, scope: str | None, since: float = 0, by: str | None = None, **trust: bool
) -> Report:
    """Read a scope or all, as when the call began if an application is still writing.

    Args:
        trust: The application's `colleagues` and `review`, on which a lesson's status depends.
    """
    async with reading(store, **trust) as memcon:
        stats, scopes = await memcon.stats(scope, since=since, by=by), await memcon.scopes()
        chosen = scopes if scope is None else [scope]
        count = partial(journal.ended_since, scope=scope, at=since, most=sys.maxsize)
        _, after = await _read(store, count)
        timeline = Timeline(stats.figures.episodes)
        async with aclosing(ended_episodes(store, scope, after)) as episodes:
            async for episode in episodes:
                if timeline.count == timeline.capacity:
                    break
                timeline.add(episode)
        latest = {episode.id: episode for episode in timeline.recent}
        recent = [
            (episode, info.task)
            for episode in sorted(latest.values(), key=lambda episode: -episode.seq)
            if (info := await _lookup(memcon, episode.scope, episode.id))
        ]
        goal_types = await _goal_types(memcon, timeline.goals)
        plans: list[tuple[str, str, Plan]] = []
        lessons: list[tuple[str, Lesson]] = []
        plan_count, lesson_counts = 0, Counter[str]()
        failing: dict[FailingAdvice, None] = {}
        for number, name in enumerate(chosen, 1):
            listed = [(name, it) async for it in memcon.insights(name) if not it.pinned]
            lesson_counts.update(it.status for _, it in listed)
            lessons = heapq.nsmallest(_LESSONS_SHOWN, lessons + listed[::-1], key=_urgency)
            own = await memcon.plans(name)
            plans += [(name, *item) for item in own.items()]
            plans = heapq.nlargest(_PLANS_SHOWN, plans, key=lambda item: item[2].wins)
            plan_count += len(own)
            if number % _SCOPES_HELD == 0 or number == len(chosen):  # Before they are let go.
                failing |= dict.fromkeys((await memcon.health()).failing_advice)
        worst = heapq.nlargest(_ALARMS_SHOWN, failing, key=lambda it: (it.refused, it.count))
        alarms = [(it, await _lookup(memcon, it.scope, it.episode_id)) for it in worst]
        wanted = [(it.scope, it.id) for it in timeline.sample]
        wanted += [(name, plan.id) for name, _, plan in plans]
        wanted += [(name, id) for name, it in lessons for id in it.sources[-1:]]
        for episode, _ in recent:
            for decision in episode.decisions[:DECISIONS_SHOWN]:
                wanted += [(episode.scope, id) for id in decision.recalled[:RECALLED_SHOWN]]
        memories = await _memories(memcon, wanted)
    labels = {memory.goal_type for memory in memories.values()}
    policy = timeline.recent[-1].policy if timeline.recent else None
    rules = await _read(store, lambda sql: [r for it in chosen for r in steering.rules(sql, it)])
    return Report(
        store="PostgreSQL" if "://" in store else Path(store).name,  # A URL may hold a password.
        scope=scopes[0] if scope is None and len(scopes) == 1 else scope,
        scope_count=len(chosen),
        made_at=time.time(),
        stats=stats,
        timeline=timeline,
        verdict=decide(timeline.rows, stats.rated, stats.roles, stats.figures),
        alarms=alarms,
        policy=policy,
        goal_types=goal_types,
        beliefs=await _beliefs(store, scope, policy, goal_types),
        since=since,
        by=by,
        rules=rules[:_RULES_SHOWN],
        rule_count=len(rules),
        lessons=lessons,
        lesson_counts=lesson_counts,
        plans=[(name if name in labels else None, plan) for _, name, plan in plans],
        plan_count=plan_count,
        tools=tools(timeline, memories),
        backends=await _read(store, journal.backends),
        recent=recent,
        memories=memories,
        other_scopes=[] if scope in scopes else scopes,
    )


def _urgency(item: tuple[str, Lesson]) -> tuple[int, ...]:
    _, lesson = item
    return ("proposed", "active", "archived").index(lesson.status), -lesson.shown, -lesson.given


async def _memories(memcon: MemCon, wanted: Sequence[tuple[str, str]]) -> dict[str, Memory]:
    by_scope: defaultdict[str, set[str]] = defaultdict(set)
    for scope, id in wanted:
        by_scope[scope] |= {id, source_id(id)}
    found: dict[str, Memory] = {}
    for scope, ids in by_scope.items():
        found |= await memcon.memories(sorted(ids), scope=scope)
    return found


def source_id(id: str) -> str:
    """Return the id of the run that a plan is drawn from, or any other id as it is."""
    return id.removeprefix(PLAN_PREFIX)


async def _lookup(memcon: MemCon, scope: str, id: str) -> EpisodeInfo | None:
    """Return what is known of an ended episode, unless it has been erased or pruned."""
    try:
        info = await memcon.lookup(id)
    except NotFoundError:
        return None
    # A deleted episode's id is free to be used again, in any scope.
    return info if info.scope == scope and info.status != "open" else None


async def _goal_types(memcon: MemCon, goals: Mapping[str, Goal]) -> list[GoalType]:
    shown: list[GoalType] = []
    for name, goal in sorted(goals.items(), key=lambda item: (-item[1].episodes, item[0])):
        info = await _lookup(memcon, goal.latest_scope, goal.latest_id)
        if info and info.goal_type in (name, None):
            shown.append(GoalType(name, info.task, goal))
            if len(shown) == _GOAL_TYPES_SHOWN:
                break
    return shown


async def _beliefs(
    store: str, scope: str | None, policy: str | None, goal_types: Sequence[GoalType]
) -> dict[tuple[str, str | None], Belief] | None:
    if policy not in _LEARNERS:
        return None
    # All scopes share the policy, and the names of other scopes' goal types are their text.
    wanted = {(goal_type.name, role) for goal_type in goal_types for role in goal_type.roles}
    async with reading(store, policy=policy) as memcon:
        roles = {role for _, role in wanted}
        found = [b for role in roles for b in await memcon.beliefs(role, scope=scope)]
    return {(b.goal_type, b.agent): b for b in found if (b.goal_type, b.agent) in wanted}


async def _read(store: str, work: Callable[[Sql], T]) -> T:
    async with aclosing(await open_database(store, create=False, read_only=True)) as database:
        return await database.read(work)
