"""Committing how an episode ended, and changing that later.

- An episode ends once, with an outcome or without. Each later outcome replaces the one before.
- The application's outcome replaces the judge's, and never the other way round.
- A commit names the state that it was worked out from. If the store has moved on, nothing is
  written, and the caller starts again from what the store has.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from memcon_async.errors import EpisodeClosedError, NotFoundError
from memcon_async.learning import Result
from memcon_async.memory import run_memory
from memcon_async.records import Memory, Step, Turn, is_thought
from memcon_async.records.episodes import EpisodeRow, FinishedEpisode, Rating, Spec, Status
from memcon_async.records.results import Outcome
from memcon_async.records.stored import Row, StoredRun, loads, run_row
from memcon_async.runtime.actors import Supervisor
from memcon_async.runtime.controller import Assess, Controller
from memcon_async.runtime.episodes.state import EpisodeState
from memcon_async.runtime.events import Events, since
from memcon_async.runtime.journal.store import Store
from memcon_async.runtime.scopes.upkeep import Upkeep
from memcon_async.storage import episodes, memories

_MAX_STEPS_OF_AN_IMPORT = 30


def changes(id: str, now: Rating, asked: Rating, *, revising: bool) -> bool:
    """Whether there is anything to commit. Raise if `finish` contradicts an earlier one."""
    if asked.success is None:
        return False
    if now.success is None or (now.judged and not asked.judged):
        return True
    if asked.judged and not now.judged:
        return False
    if not (asked == now or asked.judged or revising):
        raise EpisodeClosedError(
            f"episode {id!r} has already finished, with success={now.success} and "
            f"score={now.score}: call `revise` to replace that"
        )
    return revising and asked != now


@dataclass(eq=False, repr=False)
class Outcomes:
    _supervisor: Supervisor
    _policy_name: str
    _store: Store
    _controller: Controller
    _upkeep: Upkeep
    _events: Events

    async def end(self, state: EpisodeState, rating: Rating, status: Status) -> EpisodeRow:
        """End an open episode with its log as it stands, and return the row that the store has."""
        start, row, spec = time.perf_counter(), state.row, state.row.spec
        was = row.finished.rating if row.finished else Rating()
        if rating.success is None:  # It may have been judged while it lay expired.
            rating = was
        size = state.characters + len(spec.task) + 100 * len(state.steps)
        encode = partial(_live_row, spec, state.steps, state.turns, rating)
        run, read = await self._supervisor.compute(size, encode)
        # Feedback is often also said in the run, so the two counts are not added.
        mistakes = max(read.evidence.corrected, state.corrections.total()), read.evidence.refused
        ended = FinishedEpisode(
            id=spec.id,
            seq=0,  # The journal gives it its place and its time.
            at=0.0,
            scope=spec.scope,
            policy=spec.policy or self._policy_name,
            holdout=row.holdout,
            holdout_share=spec.holdout_share,
            result=Result(False, state.physical_steps, spec.max_steps, None, *mistakes),
            reward=0.0,
            decisions=tuple(state.decisions.values()),
            input_tokens=state.input_tokens,
            output_tokens=state.output_tokens,
            agents=tuple(state.askers),
            mistakes=tuple(_mistakes(read, it, state.corrections[it]) for it in state.askers),
        )
        ended = await self._assessed(ended, rating, row.finished)
        if rating.judged and (row.status == "open" or state.has_unwritten):
            ended = replace(ended, verdict=None)  # The judge has yet to see how it went on.
        end = partial(episodes.finish, begun=row, known=state.chunk_tokens, status=status)
        stored, done = await self._store.write(partial(end, episode=ended, run=run))
        if done:
            self._report(row, stored, start)
            await self._upkeep.settle(spec.scope, spec.id, state.take_due(), rating, was=was)
        return stored

    async def rate(self, row: EpisodeRow, rating: Rating) -> EpisodeRow:
        """Give an ended episode a new outcome, and return the row that the store has."""
        assert row.finished
        start, spec = time.perf_counter(), row.spec
        ended = await self._assessed(row.finished, rating, row.finished)
        run, _ = await self._rated_row(await self.run(spec.id), rating)
        status = row.status if rating.judged else "finished"
        end = partial(episodes.finish, begun=row, known=None, status=status)
        stored, done = await self._store.write(partial(end, episode=ended, run=run))
        if done:
            self._report(row, stored, start)
            await self._upkeep.settle(spec.scope, spec.id, (), rating, was=row.finished.rating)
        return stored

    async def rate_import(self, id: str, rating: Rating, *, revising: bool) -> Outcome:
        """Give an imported run a new outcome. Like the import, it teaches the policy nothing."""
        while True:
            start, stored = time.perf_counter(), await self.run(id)
            run, steps = await self._rated_row(stored, rating)
            if not changes(id, stored.rating, rating, revising=revising):
                rating = stored.rating
                break
            if await self._store.write(partial(memories.rate, run=run, was=stored.summary)):
                self._revised(id, run.scope, rating, stored.rating, start)
                await self._upkeep.settle(
                    run.scope, id, (), rating, was=stored.rating, reflect=False
                )
                break
        reward = 0.0
        if rating.success is not None:
            result = Result(rating.success, steps, _MAX_STEPS_OF_AN_IMPORT, rating.score)
            reward, _ = await self._controller.send(Assess(self._policy_name, [], result))
        return Outcome(id, rating.success, rating.score, steps, reward, False, rating.judged)

    async def run(self, id: str) -> StoredRun:
        if stored := await self._store.read(memories.run, id):
            return stored
        raise NotFoundError(
            f"no episode or imported run has the id {id!r}: it never began here, or was deleted"
        )

    async def _rated_row(self, stored: StoredRun, rating: Rating) -> tuple[Row, int]:
        return await self._supervisor.compute(len(stored.body), partial(rerated, stored, rating))

    async def _assessed(
        self, episode: FinishedEpisode, rating: Rating, before: FinishedEpisode | None
    ) -> FinishedEpisode:
        """Return the episode with this rating, its reward and credits, and what it replaces."""
        episode = replace(episode, ended=before.ended if before else 0)
        if rating.success is None:
            return replace(episode, rater=None)
        result = replace(episode.result, success=rating.success, score=rating.score)
        draws = [draw for draw in episode.draws if draw.teaches]
        reward, credits = await self._controller.send(Assess(episode.policy, draws, result))
        credit = iter(credits)
        return replace(
            episode,
            result=result,
            reward=reward,
            decisions=tuple(
                replace(d, credit=next(credit)) if d.teaches else d for d in episode.decisions
            ),
            rater="judge" if rating.judged else "application",
            verdict=rating.success if rating.judged else before.verdict if before else None,
            replaces=before.result if before and before.rater else None,
        )

    def _report(self, before: EpisodeRow, row: EpisodeRow, start: float) -> None:
        episode, took = row.finished, since(start)
        assert episode
        ids: dict[str, Any] = {"episode_id": episode.id, "scope": episode.scope}
        if not before.finished:
            self._events.info(
                "memory.stored",
                **ids,
                kind="episode",
                memory_id=episode.id,
                count=1,
                duration_ms=took,
            )
        if before.status == "open" and row.status == "expired":
            self._events.warn("episode.expired", **ids)
        elif not episode.rater:
            self._events.info("episode.unrated", **ids, duration_ms=took)
        elif before.finished and episode.replaces:
            self._revised(episode.id, episode.scope, episode.rating, before.finished.rating, start)
        else:
            self._events.info(
                "policy.updated",
                **ids,
                **episode.rating._asdict(),
                policy=episode.policy,
                reward=episode.reward,
                steps=episode.result.steps,
                holdout=episode.holdout,
                decisions=sum(decision.teaches for decision in episode.decisions),
                tokens=episode.recalled_tokens,
                input_tokens=episode.input_tokens,
                output_tokens=episode.output_tokens,
                duration_ms=took,
            )

    def _revised(self, id: str, scope: str, rating: Rating, was: Rating, start: float) -> None:
        fields: dict[str, Any] = {**rating._asdict(), "was": was.success}
        self._events.info(
            "outcome.revised", episode_id=id, scope=scope, **fields, duration_ms=since(start)
        )


def _mistakes(run: Memory, agent: str, feedback: int) -> tuple[int, int]:
    """How often one agent was corrected, and how often it was refused."""
    found = sum(it.agent == agent and it.by != "tool" for it in run.evidence.corrections)
    refused = sum(call.agent == agent and call.refusal is not None for call in run.calls)
    return max(found, feedback), refused


def _live_row(
    spec: Spec, steps: Sequence[Step], turns: Sequence[Turn], rating: Rating
) -> tuple[Row, Memory]:
    run = run_memory(
        *(spec.id, spec.scope, spec.task, steps),
        success=rating.success,
        goal_type=spec.goal_type,
        origin="agent",
        turns=turns,
        user=spec.user,
    )
    row = run_row(replace(run, judged=rating.judged), spec.task, steps, rating.score, turns)
    return row, run


def rerated(stored: StoredRun, rating: Rating) -> tuple[Row, int]:
    """Condense a run again, as what is kept of it depends on how it ended. Count its steps too."""
    body, (task, steps, turns) = stored.fields, stored.content
    run = run_memory(
        *(stored.id, stored.scope, task, steps),
        success=rating.success,
        goal_type=body["goal_type"],
        origin=loads(stored.summary)["origin"],
        turns=turns,
        user=body.get("user"),
    )
    row = run_row(replace(run, judged=rating.judged), task, steps, rating.score, turns)
    return row, sum(not is_thought(step.action) for step in steps)
