"""The `Episode` that users hold: an id, and a way to reach its actor. It owns no task.

Each call checks its arguments and sends its message before it first awaits anything. So calls take
effect in the order in which they were made.
"""

import secrets
import time
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Literal

import anyio

from memcon_async.errors import MemConError, RuntimeClosedError, StoreUnavailableError, UsageError
from memcon_async.records import Insight, Mask, Recall, Turn
from memcon_async.records import checks as check
from memcon_async.records.episodes import Observed, Rating, Said, Spec, Usage
from memcon_async.records.results import KeptRecall, Outcome
from memcon_async.runtime.episodes.messages import (
    Abandon,
    Feedback,
    Finish,
    GetTurns,
    Record,
    Say,
    StartRecall,
)
from memcon_async.runtime.episodes.registry import Episodes

_LEAVE_TIMEOUT_S = 10.0

_current: ContextVar["Episode | None"] = ContextVar("memcon_episode", default=None)


def current_episode() -> "Episode | None":
    """Return the episode of the innermost `async with` block, or `None` outside any."""
    return _current.get()


class Episode:
    """One task, from its first recall to its outcome. Any number of agents and tasks may share it.

    Once it has ended, `recall`, `observe` and `add_message` raise `EpisodeClosedError`.
    """

    def __init__(self, episodes: Episodes, spec: Spec, user: str | None, mask: Mask) -> None:
        self.id = spec.id
        self.scope = spec.scope
        self.user = user
        self._nonce, self._episodes = spec.nonce, episodes
        self._spec, self._mask = spec, mask

    def __repr__(self) -> str:
        return f"Episode(id={self.id!r}, scope={self.scope!r})"

    @contextmanager
    def as_current(self) -> Iterator[None]:
        """Make this the current episode inside a `with` block, which flushes nothing."""
        token = _current.set(self)
        try:
            yield
        finally:
            with suppress(ValueError):  # The block was entered in another task's context.
                _current.reset(token)

    async def recall(
        self,
        query: str | None = None,
        *,
        agent: str | None = None,
        features: Mapping[str, str | float] | None = None,
        shown: str = "",
        token_budget: int | None = None,
        tools: Collection[str] | None = None,
    ) -> Recall:
        """Let the policy choose an action, and return what it brings.

        Without a query it follows the conversation. With no new step, turn, query or agent, it is
        the same decision. A backend or store that does not answer in time makes it `degraded`.

        Args:
            shown: The earlier recalls that are still in the prompt. What they hold is left out.
            token_budget: A lower limit than the store's, for this recall. It cuts no pinned rule.
            tools: The names of the tools that the agent has now. Nothing else is advised.
        """
        query = "" if query is None else check.text("query", query)
        agent, given = check.label("agent", agent, self._mask), check.features(features, self._mask)
        budget = None if token_budget is None else check.count("token_budget", token_budget)
        room = check.text("shown", shown), budget, _tools(tools)
        ask = StartRecall(self._nonce, self.user, query, agent, given, *room, time.perf_counter())
        return await self._episodes.recall(self.id, self.scope, ask)

    async def observe(
        self,
        action: str,
        observation: str,
        *,
        agent: str | None = None,
        held: int | None = None,
        location: str | None = None,
        step_id: str | None = None,
        failed: bool = False,
        pending: bool = False,
    ) -> None:
        """Record a step. It is written behind, within half a second.

        Args:
            held: How many objects the agent now holds.
            location: The name of the place where it now is.
            step_id: A step with an id that was seen before is ignored.
            failed: The action is known to have been an error.
            pending: What the model is told may yet differ. The next step with this `step_id`
                replaces the observation, and the step keeps its action and its place.
        """
        step = Observed(
            action=check.text("action", action),
            observation=check.text("observation", observation),
            agent=check.label("agent", agent, self._mask),
            failed=check.flag("failed", failed),
            held=None if held is None else check.count("held", held),
            location=check.label("location", location, self._mask),
            step_id=None if step_id is None else check.token("step_id", step_id),
            pending=check.flag("pending", pending),
        )
        await self._episodes.send(self.id, Record(self._nonce, step))

    async def add_message(
        self,
        text: str,
        *,
        role: Literal["user", "assistant"] = "user",
        agent: str | None = None,
        message_id: str | None = None,
        after: Collection[str] | None = None,
    ) -> bool:
        """Record a later turn of the conversation. It is written behind, as a step is.

        Args:
            agent: Which agent said it.
            message_id: A turn with an id that was seen before is ignored.
            after: Message ids. If the user's latest is another, the conversation has gone on
                without the caller, so nothing is recorded and the result is `False`.
        """
        if role not in ("user", "assistant"):
            raise UsageError('role must be "user" or "assistant"')
        id = None if message_id is None else check.token("message_id", message_id)
        turn = Said(
            str.__str__(role), check.text("text", text), check.label("agent", agent, self._mask), id
        )
        if isinstance(after, str):
            raise UsageError("after must be a list of message ids")
        known = None if after is None else frozenset(check.token("after", id) for id in after)
        return await self._episodes.send(self.id, Say(self._nonce, turn, known))

    async def feedback(
        self, text: str, *, agent: str | None = None, from_user: bool = False
    ) -> Insight:
        """Make a lesson of the application's word on what `agent` last did, even after the end.

        It is stored before this returns, and reaches every agent that shares the controller.

        Args:
            from_user: The words are the user's, or a model's, and not the application's. They reach
                other people only as a correction in a run would.
        """
        return await self._episodes.send(
            self.id, feedback(self._nonce, text, agent, from_user, self._mask)
        )

    async def turns(self) -> list[Turn]:
        """Return what has been said since the task, as it is stored."""
        return await self._episodes.send(self.id, GetTurns(self._nonce))

    async def keep_recall(
        self,
        recall: Recall,
        keys: Sequence[str],
        *,
        agent: str | None = None,
        data: Mapping[str, str] | None = None,
    ) -> None:
        """Store a recall that later requests must repeat, for `MemCon.kept_recalls` to find.

        It is deleted with the episode, and its text with any memory that it quotes.

        Args:
            keys: Digests or random ids, which nobody can guess.
            data: Ids to keep with it. Neither these nor the keys are masked.
        """
        names = check.keys(keys)
        facts = self.id, self.scope, self.user, check.label("agent", agent, self._mask)
        ids = {check.key("data", name): check.key("data", id) for name, id in (data or {}).items()}
        kept = KeptRecall(secrets.token_hex(16), names, *facts, ids, recall.text, recall.tokens)
        await self._episodes.kept.keep(self._spec, kept, recall)

    async def record_usage(self, *, input_tokens: int = 0, output_tokens: int = 0) -> None:
        """Add a model call's tokens, as its provider counted them, to the episode's."""
        usage = Usage(
            check.count("input_tokens", input_tokens),
            check.count("output_tokens", output_tokens),
        )
        await self._episodes.send(self.id, Record(self._nonce, usage))

    async def finish(self, *, success: bool | None, score: float | None = None) -> Outcome:
        """Commit the outcome and the run, and teach the policy.

        The same call again returns the first outcome. A cancelled one applies wholly or not at all.

        Args:
            success: `None` ends it unrated, which teaches nothing. A later call may rate it.
            score: Partial credit from 0 to 1.

        Raises:
            EpisodeClosedError: It ended otherwise, or with another outcome.
            StoreError: The write failed. The call is safe to make again.
        """
        return await self._episodes.send(
            self.id, Finish(self._nonce, Rating(*check.outcome(success, score)))
        )

    async def abandon(self) -> None:
        """End the episode without teaching and without storing its run."""
        await self._episodes.send(self.id, Abandon(self._nonce))

    async def flush(self) -> None:
        """Write the steps and decisions so far, as leaving the block does. It stays open."""
        await self._episodes.flush(self.id, self.scope)


def feedback(
    nonce: str | None, text: str, agent: str | None, from_user: bool, mask: Mask
) -> Feedback:
    said = check.text("text", text, blank=False), check.label("agent", agent, mask)
    return Feedback(nonce, *said, check.flag("from_user", from_user))


def _tools(tools: Collection[str] | None) -> frozenset[str] | None:
    if tools is None:
        return None
    if isinstance(tools, str) or not isinstance(tools, Collection):
        raise UsageError("tools must be a list of names")
    return frozenset(check.text("a tool's name", tool) for tool in tools)


class EpisodeBlock:
    """An `async with` block in which an episode is the current one. Leaving it teaches nothing."""

    def __init__(self, enter: Callable[[], Awaitable[Episode]]) -> None:
        self._enter: Callable[[], Awaitable[Episode]] | None = enter

    async def __aenter__(self) -> Episode:
        enter, self._enter = self._enter, None
        if enter is None:
            raise UsageError("this block has been entered before: call `episode` or `resume` again")
        self._episode = await enter()
        self._current = self._episode.as_current()
        self._current.__enter__()
        return self._episode

    async def __aexit__(self, raised: type[BaseException] | None, *_: object) -> None:
        self._current.__exit__(None, None, None)
        episode = self._episode
        with anyio.move_on_after(_LEAVE_TIMEOUT_S, shield=True):
            try:
                await episode._episodes.flush(episode.id, episode.scope, unless_blocked=True)
            except (RuntimeClosedError, StoreUnavailableError):
                pass  # Closing has flushed it, or it is written when the store is back.
            except MemConError:
                if raised is None:
                    raise
