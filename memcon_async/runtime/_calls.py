"""The calls of an open `MemCon`."""

import math
import secrets
import time
import uuid
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from typing import Any, Literal, get_args

import anyio

from memcon_async.backends import BuiltinBackend
from memcon_async.errors import BackendError, UsageError
from memcon_async.learning import Action, Belief
from memcon_async.memory import Request
from memcon_async.records import (
    Cue,
    Insight,
    Lesson,
    LessonStatus,
    Memory,
    Plan,
    Recall,
    Usefulness,
    results,
)
from memcon_async.records import checks as check
from memcon_async.records.episodes import Decision, FinishedEpisode, Rating, Spec, Status
from memcon_async.records.readers import Note, Record
from memcon_async.runtime._episode import Episode, EpisodeBlock, feedback
from memcon_async.runtime._listing import each_episode, each_outcome
from memcon_async.runtime._parts import Parts
from memcon_async.runtime._stats import stats
from memcon_async.runtime._transfer import Records
from memcon_async.runtime.controller import GetBeliefs, GetLearned
from memcon_async.runtime.episodes.messages import Attach, Begin, Describe, Finish
from memcon_async.runtime.events import Event
from memcon_async.runtime.journal.followers import behind, reach_all
from memcon_async.runtime.scopes.states import ScopeState
from memcon_async.storage import Person, Selection, memories, retiring, steering

_HEAD_START_S = 0.05
"""`begin` sets a scope loading. Were it to wait as a recall does, the agent would wait twice."""


class Calls(Parts):
    """What `MemCon` inherits, and `SyncMemCon` forwards to."""

    def episode(
        self,
        task: str,
        *,
        goal_type: str | None = None,
        scope: str = "default",
        user: str | None = None,
        id: str | None = None,
        max_steps: int = 30,
        features: Mapping[str, str | float] | None = None,
    ) -> AbstractAsyncContextManager[Episode, None]:
        """Begin an episode as `begin` does, and make it the current one inside the block.

        Leaving the block, by any route, flushes the episode and leaves it waiting for its outcome.
        """
        options: Any = {"goal_type": goal_type, "max_steps": max_steps, "features": features}
        return EpisodeBlock(partial(self.begin, task, scope=scope, user=user, id=id, **options))

    def resume(self, episode_id: str) -> AbstractAsyncContextManager[Episode, None]:
        """Make an open episode the current one inside the block, in any task or process."""
        return EpisodeBlock(partial(self.attach, episode_id))

    async def begin(
        self,
        task: str,
        *,
        goal_type: str | None = None,
        scope: str = "default",
        user: str | None = None,
        id: str | None = None,
        max_steps: int = 30,
        features: Mapping[str, str | float] | None = None,
    ) -> Episode:
        """Begin an episode without a block, for code that starts and ends in separate callbacks.

        Args:
            goal_type: The kind of task. If not given, it is inferred from the task's text.
            scope: Whose memory this is. No text crosses from one scope to another.
            user: Whom it is for. Others in the scope are shown only how it was done.
            id: If it exists, that episode is resumed, provided that task, scope and user match.
            max_steps: The length at which the reward's efficiency bonus reaches zero.
            features: Facts for the policy to learn from: strings are categories.
        """
        spec = Spec(
            id=uuid.uuid4().hex if id is None else check.key("id", id),
            nonce=secrets.token_hex(8),
            scope=check.key("scope", scope),
            task=check.text("task", task, blank=False),
            goal_type=check.label("goal_type", goal_type, self._settings.mask),
            max_steps=check.count("max_steps", max_steps, least=1),
            features=check.features(features, self._settings.mask),
            started_at=time.time(),
            expire_after_s=check.seconds("expire_after_s", self._settings.expire_after_s),
            holdout_share=float(self._settings.holdout),
            since=self._store.cursor,
            user=self._settings.whose(user),
            policy=self._settings.policy.name,
        )
        spec = await self._episodes.send(spec.id, Begin(spec, named=id is not None))
        await self._episodes.make_room()
        await self._rules.of(spec.scope, None, _HEAD_START_S)
        await self._scopes.within(spec.scope, _HEAD_START_S)
        return Episode(self._episodes, spec, spec.user or self.user, self._settings.mask)

    async def attach(self, episode_id: str) -> Episode:
        """Return an open episode without a block.

        Raises:
            NotFoundError: There is no such episode.
            EpisodeClosedError: It has ended.
        """
        spec = await self._episodes.send(check.key("episode_id", episode_id), Attach())
        return Episode(self._episodes, spec, spec.user or self.user, self._settings.mask)

    def owns(self, episode: Episode) -> bool:
        """Whether the episode came from this `MemCon`. Two stores may have the same ids."""
        return episode._episodes is self._episodes

    async def finish(
        self, episode_id: str, *, success: bool | None, score: float | None = None
    ) -> results.Outcome:
        """Finish an episode by its id, as `Episode.finish` does, or rate an unrated run."""
        finish = Finish(None, Rating(*check.outcome(success, score)))
        return await self._episodes.send(check.key("episode_id", episode_id), finish)

    async def revise(
        self, episode_id: str, *, success: bool, score: float | None = None
    ) -> results.Outcome:
        """Replace the outcome of an ended episode or an imported run, and all that it taught."""
        rating = Rating(*check.outcome(check.flag("success", success), score))
        revise = Finish(None, rating, revising=True)
        return await self._episodes.send(check.key("episode_id", episode_id), revise)

    async def feedback(
        self, episode_id: str, text: str, *, agent: str | None = None, from_user: bool = False
    ) -> Insight:
        """Give feedback by an episode's id, or an imported run's, as `Episode.feedback` does."""
        said = feedback(None, text, agent, from_user, self._settings.mask)
        return await self._episodes.send(check.key("episode_id", episode_id), said)

    def episodes(
        self, scope: str | None = None, *, status: Status | None = None, user: str | None = None
    ) -> AsyncIterator[results.EpisodeInfo]:
        """Yield the episodes of one scope or of all, oldest first.

        With the status `unrated` or `judged`, the imported runs that have it follow.
        """
        self._supervisor.require_open()
        return each_episode(self._store, _optional(scope), self._person(user), status)

    async def lookup(self, episode_id: str) -> results.EpisodeInfo:
        """Return an episode's scope, task, status and outcome, or raise `NotFoundError`."""
        return (await self._episodes.send(check.key("episode_id", episode_id), Describe()))[0]

    async def explain(self, episode_id: str) -> list[Decision]:
        """Return an episode's decisions in order, or raise `NotFoundError`."""
        return (await self._episodes.send(check.key("episode_id", episode_id), Describe()))[1]

    async def kept_recalls(self, keys: Sequence[str]) -> list[results.KeptRecall]:
        """Return what `Episode.keep_recall` stored under any of the keys, oldest first."""
        self._supervisor.require_open()
        return await self._episodes.kept.find(check.keys(keys))

    async def remember(
        self,
        text: str,
        *,
        scope: str = "default",
        user: str | None = None,
        pinned: bool = False,
        replaces: str | None = None,
        agent: str | None = None,
        tool: str | None = None,
    ) -> Insight:
        """Add an insight that maintenance never removes. One that is there already is counted.

        Args:
            user: It is that person's alone.
            pinned: Put it first in every recall. Unless `user` is given, that is everyone's.
            replaces: The id of a memory to retire in the same commit.
            agent: It is for that role alone.
            tool: It is for work with that tool.

        Raises:
            UsageError: The scope's pinned rules would no longer fit `token_budget`.
        """
        scope, text = self._admit(scope), check.text("text", text, blank=False)
        mask = self._settings.mask
        cue = Cue(check.label("agent", agent, mask) or "", check.label("tool", tool, mask) or "")
        note = Note(text, pinned=check.flag("pinned", pinned), cue=cue)
        record = Record(None, note, check.user(user) if pinned else self._settings.whose(user))
        replaces = None if replaces is None else check.key("replaces", replaces)
        row = await self._transfer.encode(record, scope)
        return await self._insights.remember(row, replaces)

    def insights(
        self, scope: str = "default", *, status: LessonStatus | None = None, user: str | None = None
    ) -> AsyncIterator[Lesson]:
        """Yield a scope's lessons, oldest first, each with its status, sources and record.

        Args:
            user: Only those that reach this person, as they are shown them, and without sources.
        """
        if status is not None and status not in get_args(LessonStatus):
            raise UsageError(f"status must be one of {', '.join(get_args(LessonStatus))}")
        return self._insights.each(self._admit(scope), status, check.user(user))

    async def approve(self, id: str) -> None:
        """Let a lesson reach everyone in its scope, and spare it from `prune` and maintenance."""
        await self._insights.approve(self._admit(id, "id"))

    async def reflect(
        self, scope: str = "default", *, progress: Callable[[int, int], None] | None = None
    ) -> int:
        """Put to the reflector the stored runs with something to teach that it has not seen.

        Return how many calls were made. If it is interrupted, call it again.

        Args:
            progress: Is told how many calls have been made and how many there are to be, first
                before any is. If it raises, no more are made.
        """
        if self._reflector is None:
            raise UsageError("open the store with a `reflector` to reflect")
        return await self._reflector.go_through(self._admit(scope), progress)

    async def search(
        self,
        query: str,
        *,
        scope: str = "default",
        user: str | None = None,
        top_k: int = 5,
        insight_k: int = 5,
        hops: int = 0,
        token_budget: int | None = None,
    ) -> Recall:
        """Search outside any episode. The policy has no say, and learns nothing."""
        sizes = check.count("top_k", top_k), check.count("insight_k", insight_k)
        action = Action("search", *sizes, check.count("hops", hops))
        budget = self._settings.token_budget if token_budget is None else token_budget
        check.count("token_budget", budget, least=1)
        mask = partial(self._settings.mask, check.text("query", query))
        query = await self._supervisor.compute(len(query), mask)
        request = Request(query, self._settings.reader(self._admit(scope), check.user(user)))
        return await self._retriever.search(await self._scopes.get(scope), action, request, budget)

    async def import_episodes(
        self, records: Records, *, scope: str = "default", user: str | None = None
    ) -> int:
        """Store past runs and insights, all or none, and return how many were new.

        A record is one from `export`, a dict of `task`, `steps` (each an `action` and an
        `observation`) and `success`, one of any provider's `messages`, or OTLP traces.
        A known one is skipped: by its id, else by its content and which occurrence of that it is.
        Imports teach the policy nothing. `user` is that of each record without one of its own.

        Raises:
            RecordError: A record is bad.
        """
        return await self._transfer.import_records(
            records, self._admit(scope), self._settings.whose(user)
        )

    def export(
        self, scope: str = "default", *, user: str | None = None
    ) -> AsyncIterator[dict[str, Any]]:
        """Yield a scope's or one user's runs and insights whole, archived too, oldest first."""
        return self._transfer.export(self._admit(scope), self._person(user))

    async def retire(self, id: str, *, runs: bool = False) -> tuple[str, ...]:
        """Archive a run, an insight or a plan, so that it is no longer recalled.

        With `runs`, also archive the runs that teach this insight, and return their ids.
        """
        return await self._remover.retire(self._admit(id, "id"), runs=check.flag("runs", runs))

    async def restore(self, id: str) -> None:
        """Bring back what `retire` or maintenance archived."""
        await self._remover.restore(self._admit(id, "id"))

    async def retire_runs(
        self, scope: str = "default", *, tool: str | None = None, before: float | None = None
    ) -> int:
        """Archive the runs of a world that has changed, and what they teach. Count the runs.

        Feedback goes only if it is about the tool, and notes stay. With both arguments, a run must
        fit both. If it is interrupted, call it again.

        Args:
            tool: The runs that used this tool, or this program in a shell.
            before: The runs from before this time, in seconds since 1970.
        """
        if tool is None and before is None:
            raise UsageError("say which runs to retire: give tool, before or both")
        return await self._remover.set_aside(self._outdated(scope, tool, before), aside=True)

    async def restore_runs(
        self, scope: str = "default", *, tool: str | None = None, before: float | None = None
    ) -> int:
        """Bring back all that `retire_runs` archived, or the part that fits, and nothing else."""
        return await self._remover.set_aside(self._outdated(scope, tool, before), aside=False)

    async def maintain(
        self, operation: Literal["consolidate", "forget"], *, scope: str = "default"
    ) -> results.Maintenance:
        """Archive a capped number of duplicates, or of memories that have not helped."""
        if operation not in ("consolidate", "forget"):
            raise UsageError('operation must be "consolidate" or "forget"')
        return await self._upkeep.maintain(await self._state(scope), operation)

    async def erase(self, scope: str, *, user: str | None = None) -> results.Deletion:
        """Delete a scope's text for good, or one user's, and void the open episodes among it.

        All that was drawn from it goes too, and only numbers stay. If it is interrupted, call it
        again.
        """
        return await self._remover.delete(Selection(self._admit(scope), self._person(user)))

    async def delete(self, id: str) -> results.Deletion:
        """Delete one run, insight or episode for good, as `erase` deletes a scope's.

        Raises:
            NotFoundError: Nothing has the id, and no earlier deletion is left to finish.
        """
        scope = await self._store.read(steering.scope_of, self._admit(id, "id"))
        return await self._remover.delete(Selection(scope, ids=[id]))

    async def prune(self, *, older_than_s: float, scope: str = "default") -> results.Deletion:
        """Delete for good a scope's memories and ended episodes that are older than this."""
        before = time.time() - check.seconds("older_than_s", older_than_s)
        return await self._remover.delete(Selection(self._admit(scope), before=before))

    async def sync(self, *, timeout_s: float = math.inf) -> None:
        """Wait for background work, for other processes' writes, and for backends to catch up.

        Raises:
            BackendError: A backend failed, or was still behind at the deadline.
        """
        self._supervisor.require_open()
        deadline = anyio.current_time() + check.seconds("timeout_s", timeout_s)
        with anyio.CancelScope(deadline=deadline) as waiting:
            if self._judge:
                await self._store.refresh()
                await self._judge.idle()
            await self._upkeep.idle()
        if waiting.cancelled_caught:
            raise BackendError("the judge, the reflector or a consolidation is still working")
        await self._store.refresh()
        await self._housekeeper.catch_up()
        left_s = deadline - anyio.current_time()
        if late := await reach_all(self._followers, self._store.cursor, left_s):
            raise behind(late)

    async def stats(
        self, scope: str | None = None, *, since: float | None = None, by: str | None = None
    ) -> results.Stats:
        """Count episodes, memories and tokens in one scope, or in all.

        Args:
            since: Only episodes that ended from then on, in seconds since 1970. Without it, the
                counts are of all, and the `Figures` of the latest 10,000.
            by: One of the `features` that episodes begin with, to split the `Figures` by.
        """
        self._supervisor.require_open()
        if since != 0 and since is not None:
            check.seconds("since", since)
        by = check.label("by", by, self._settings.mask)
        return await stats(self._store, _optional(scope), since, by)

    async def scopes(self) -> list[str]:
        """Return the names of the scopes that hold anything."""
        self._supervisor.require_open()
        return await self._store.read(memories.scopes)

    async def health(self) -> results.Health:
        """Return the state of actors and backends. It answers even after a crash or a close."""
        supervisor, actors = self._supervisor, self._episodes.actors.values()
        builtin = [b for b in self._settings.backends if isinstance(b, BuiltinBackend)]
        return results.Health(
            running=supervisor.running and not supervisor.closing,
            cause=type(supervisor.cause).__name__ if supervisor.cause else None,
            store_reachable=self._store.sound,
            episode_actors=len(actors),
            mailboxes={
                "controller": self._controller.depth,
                "journal": self._store.writer.depth,
                "episodes": sum(actor.depth for actor in actors),
            },
            dropped_events=self._events.dropped,
            backends=(
                *(results.BackendHealth(b.name) for b in builtin),
                *(f.health() for f in self._followers),
            ),
            failing_advice=self._scopes.failing(),
        )

    def history(
        self, scope: str | None = None, *, after: int = 0
    ) -> AsyncIterator[FinishedEpisode]:
        """Yield the rated episodes whose `seq` is above `after`, in commit order.

        Each comes once, as it now stands: a revision gives it a new `seq`.
        """
        self._supervisor.require_open()
        return each_outcome(self._store, _optional(scope), check.count("after", after))

    async def beliefs(self, agent: str | None = None, *, scope: str | None = None) -> list[Belief]:
        """Return what the policy now prefers for each goal type in a role, and how sure it is.

        Without a `scope`, each goal type is described in the scope where it is commonest.
        """
        self._supervisor.require_open()
        await self._housekeeper.policy.relearned()
        return await self._controller.send(
            GetBeliefs(check.label("agent", agent, self._settings.mask), _optional(scope))
        )

    async def learned(self) -> Any:
        """Return the policy's learned state as JSON data, which all processes agree on."""
        self._supervisor.require_open()
        await self._housekeeper.policy.relearned()
        return await self._controller.send(GetLearned())

    async def plans(self, scope: str = "default") -> dict[str, Plan]:
        """Return a scope's current plans by goal type."""
        ids, write = (await self._state(scope)).memory.plans(self._settings.reader(scope, None))
        return write(await self._summaries.fetch(scope, ids))

    async def usefulness(self, scope: str = "default") -> list[Usefulness]:
        """Return what has been learned of each memory that episodes have recalled."""
        return (await self._state(scope)).memory.usefulness()

    async def memories(self, ids: Sequence[str], *, scope: str = "default") -> dict[str, Memory]:
        """Return those of the ids that the scope has, archived or not, as they are recalled."""
        wanted = [check.key("id", id) for id in ids]
        return await self._summaries.fetch(self._admit(scope), wanted)

    @asynccontextmanager
    async def events(
        self, *, buffer: int = 4096, text: bool = False
    ) -> AsyncIterator[AsyncIterator[Event]]:
        """Read this process's events from now on. The iterator ends when the runtime closes.

        A reader that falls `buffer` events behind loses the oldest, and gets `events.dropped` with
        their count. With `text`, events also carry the tasks, queries and recalls involved.
        """
        self._supervisor.require_open()
        with self._events.reader(check.count("buffer", buffer, least=1), text=text) as reader:
            yield reader

    def _admit(self, name: str, what: str = "scope") -> str:
        """Check that calls are still taken, and then the scope or the id that this one names."""
        self._supervisor.require_open()
        return check.key(what, name)

    def _outdated(self, scope: str, tool: str | None, before: float | None) -> retiring.Outdated:
        tool = None if tool is None else check.text("tool", tool, blank=False)
        before = None if before is None else check.seconds("before", before)
        return retiring.Outdated(self._admit(scope), tool, before)

    def _person(self, user: str | None) -> Person | None:
        return None if user is None else Person(check.key("user", user), user == self.user)

    async def _state(self, scope: str) -> ScopeState:
        return await self._scopes.fresh(self._admit(scope))


def _optional(scope: str | None) -> str | None:
    return None if scope is None else check.key("scope", scope)
