"""What the agent framework adapters share: tying a run to an episode without ever failing it."""

import dataclasses
import hashlib
import inspect
import json
import logging
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Generic, TypedDict, TypeVar

import anyio
import structlog

from memcon_async import (
    Episode,
    EpisodeClosedError,
    MemCon,
    NotFoundError,
    UsageError,
    current_episode,
    limits,
    tool_action,
)

T = TypeVar("T")
RunT = TypeVar("RunT")
ResultT = TypeVar("ResultT")

EPISODE_KEY = "memcon_episode_id"
Verdict = bool | tuple[bool, float] | None
"""Success, success and a score, or `None` to leave the episode waiting for its outcome."""

_NO_TASK = "(a request with no text)"
_SHIELD_S = 5.0
_MOST_HANDLES = 4096
_LOGGER = "memcon_async.adapters"


class Options(TypedDict, Generic[RunT, ResultT], total=False):
    """The keyword arguments of every framework adapter. Each function may be async.

    Attributes:
        scope: Whose memory to use: a name, or a function of the run. With it, a run that has no
            current episode in that scope opens one.
        judge: Gives the outcome of a run that ended normally. If `scope` is given too, an episode
            of the caller's is left to the caller.
        on_begin: Is given each episode that the adapter opens, before the first model call.
        goal_type: For the episodes that the adapter opens; `max_steps` likewise.
    """

    scope: str | Callable[[RunT], str | Awaitable[str | None] | None] | None
    judge: Callable[[ResultT], Verdict | Awaitable[Verdict]] | None
    on_begin: Callable[[Episode], object] | None
    goal_type: str | None
    max_steps: int


class Handles:
    """Episodes by id. Recent ones are kept, because attaching reads an episode's whole log."""

    def __init__(self, memcon: MemCon) -> None:
        self._memcon = memcon
        self._recent: OrderedDict[str, Episode] = OrderedDict()

    def known(self, id: str) -> Episode | None:
        return self._recent.get(id)

    async def get(self, id: str) -> Episode:
        return self.keep(self.known(id) or await self._memcon.attach(id))

    def keep(self, episode: Episode) -> Episode:
        self._recent[episode.id] = episode
        self._recent.move_to_end(episode.id)
        if len(self._recent) > _MOST_HANDLES:
            self._recent.popitem(last=False)
        return episode


class Binder(Generic[RunT, ResultT]):
    """Finds the episode of each run. It holds no run's state, so concurrent runs may share it."""

    def __init__(self, memcon: MemCon, options: Options[RunT, ResultT]) -> None:
        if not isinstance(memcon, MemCon):
            raise UsageError("pass the `memcon` of `async with MemCon.open(store) as memcon`")
        if unknown := options.keys() - Options.__annotations__.keys():
            known = ", ".join(Options.__annotations__)
            raise UsageError(f"there is no option {min(unknown)!r}: choose from {known}")
        for name in ("judge", "on_begin"):
            if options.get(name) is not None and not callable(options.get(name)):
                raise UsageError(f"{name} must be a function")
        self._scope = options.get("scope")
        if not (self._scope is None or isinstance(self._scope, str) or callable(self._scope)):
            raise UsageError("scope must be a name, or a function of the run that returns one")
        self._memcon = memcon
        self._options = options
        self._handles = Handles(memcon)

    async def open(self, run: RunT, task: str, *, saved: str | None = None) -> "Link[ResultT]":
        """Join the current episode, else go on with the `saved` one, else begin one.

        Raises:
            UsageError: There is neither an episode nor a scope, or an option is bad.
        """
        scope, current = await self._scope_of(run), self._current()
        if current and scope is None:
            return self._link(current)
        for id in (current.id if current and current.scope == scope else None, saved):
            if id and (episode := await self._if_open(id)) and scope in (None, episode.scope):
                return self._link(episode)
        if scope is None:
            raise _no_episode(foreign=current_episode() is not None)
        episode = None
        with _tolerant("begin", unless=UsageError):
            episode = await self._memcon.begin(
                clip(task) if task.strip() else _NO_TASK,
                scope=scope,
                goal_type=self._options.get("goal_type"),
                max_steps=self._options.get("max_steps", 30),
            )
        if episode and (on_begin := self._options.get("on_begin")):
            with _tolerant("on_begin", episode):
                await resolved(on_begin(episode))
        return self._link(episode)

    async def rejoin(self, run: RunT, saved: str | None) -> "Link[ResultT]":
        """Return what `open` gave earlier in this run, perhaps in another process."""
        episode = self._current()
        if saved and not (episode and self._scope is None):
            episode = None
            with _tolerant("attach"):
                episode = await self._handles.get(saved)
        try:
            scope = await self._scope_of(run)
        except UsageError:
            if not saved:
                raise
            scope = None  # A resumed run need not be given its context again.
        if episode and scope not in (None, episode.scope):
            _warn("adapter.scope_changed", episode_id=episode.id)
            episode = None
        return self._link(episode)

    def _current(self) -> Episode | None:
        episode = current_episode()
        return episode if episode and self._memcon.owns(episode) else None

    async def _scope_of(self, run: RunT) -> str | None:
        if not callable(self._scope):
            return self._scope
        try:
            return await resolved(self._scope(run))
        except Exception as error:
            raise UsageError(
                f"the scope function raised {type(error).__name__}, so this run has no scope"
            ) from error

    async def _if_open(self, id: str) -> Episode | None:
        with _tolerant("attach"):
            try:
                return await self._memcon.attach(id)
            except (NotFoundError, EpisodeClosedError):
                return None
        return None

    def _link(self, episode: Episode | None) -> "Link[ResultT]":
        if episode is None:
            return Link(None)
        current = self._current()
        callers = current is not None and current.id == episode.id
        judge = None if callers and self._scope is not None else self._options.get("judge")
        return Link(self._handles.keep(episode), judge, flushes=not callers)


class Link(Generic[ResultT]):
    """One run's use of its episode. No method raises; with no episode, none does anything."""

    def __init__(
        self,
        episode: Episode | None,
        judge: Callable[[ResultT], Verdict | Awaitable[Verdict]] | None = None,
        *,
        flushes: bool = False,
    ) -> None:
        self.id = episode.id if episode else None
        self._episode = episode
        self._judge = judge
        self._flushes = flushes

    def as_current(self) -> AbstractContextManager[object]:
        """Let tools, and the agents that they run, find the episode."""
        return self._episode.as_current() if self._episode else nullcontext()

    async def recall(self, agent: str | None) -> str:
        if self._episode:
            with _tolerant("recall", self._episode):
                return (await self._episode.recall(agent=_label(agent))).text
        return ""

    async def observe(
        self,
        agent: str | None,
        tool: str,
        arguments: str | Mapping[str, Any] | None,
        result: object,
        *,
        failed: bool = False,
        once: object = None,
    ) -> None:
        """Record a tool call. Equal calls count once if `once` is given and is equal too."""
        if self._episode:
            with _tolerant("observe", self._episode), _shielded():
                action = clip(tool_action(tool, arguments or {}))
                key = None if once is None else ascii((once, action, failed)).encode()
                await self._episode.observe(
                    action,
                    clip(as_text(result)),
                    agent=_label(agent),
                    failed=failed,
                    step_id=None if key is None else hashlib.sha256(key).hexdigest()[:32],
                )

    async def record_usage(self, input_tokens: int | None, output_tokens: int | None) -> None:
        if self._episode and (input_tokens or output_tokens):
            with _tolerant("record_usage", self._episode), _shielded():
                await self._episode.record_usage(
                    input_tokens=input_tokens or 0, output_tokens=output_tokens or 0
                )

    async def judge(self, result: ResultT) -> None:
        """Finish the episode if there is a judge and it has a verdict."""
        if self._episode and self._judge:
            with _tolerant("judge", self._episode):
                verdict = await resolved(self._judge(result))
                if verdict is not None:
                    success, score = verdict if isinstance(verdict, tuple) else (verdict, None)
                    await self._episode.finish(success=success, score=score)

    async def flush(self) -> None:
        """Write the steps, so that another process can finish the episode at once."""
        if self._episode and self._flushes:
            with _tolerant("flush", self._episode), _shielded():
                await self._episode.flush()


async def resolved(value: T | Awaitable[T]) -> T:
    return await value if inspect.isawaitable(value) else value


def clip(text: str) -> str:
    """Return the text within the limit for a text, with a mark if it was cut."""
    if len(text) <= limits.TEXT_BYTES // 4:
        return text
    head = text[: limits.TEXT_BYTES + 1].encode(errors="replace")
    if len(head) <= limits.TEXT_BYTES:
        return text
    mark = f" … [clipped from {len(text):,} characters]"
    return head[: limits.TEXT_BYTES - len(mark.encode())].decode(errors="ignore") + mark


def as_text(value: object) -> str:
    """Spell a tool's result or error."""
    if isinstance(value, str):
        return value
    if isinstance(value, BaseException):
        return f"{type(value).__name__}: {value}"
    try:
        return json.dumps(value, ensure_ascii=False, default=_jsonable)
    except Exception:  # The value's own serializers may raise anything.
        return str(value)


def blocks_text(content: object) -> str:
    """Spell a message's content. A block that is not text, such as an image, gives its type."""
    if not isinstance(content, list):
        return as_text(content)

    def spell(block: object) -> str:
        if not isinstance(block, Mapping) or "type" not in block:
            return as_text(block)
        return as_text(block["text"]) if "text" in block else f"[{block['type']}]"

    return "\n".join(map(spell, content))


def _jsonable(value: Any) -> object:
    if isinstance(value, bytes | bytearray):
        return f"[{len(value):,} bytes]"
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value.model_dump() if hasattr(value, "model_dump") else str(value)


def _label(agent: str | None) -> str | None:
    return (agent or "").strip()[: limits.NAME_CHARACTERS] or None


def _no_episode(*, foreign: bool) -> UsageError:
    aside = " (the current episode belongs to another MemCon)" if foreign else ""
    return UsageError(
        f"this run has neither an episode nor a scope{aside}: run it inside "
        "`async with memcon.episode(task, scope=...)`, or give the adapter `scope=`"
    )


def _shielded() -> anyio.CancelScope:
    """What has happened is recorded even if the run is being cancelled."""
    return anyio.move_on_after(_SHIELD_S, shield=True)


@contextmanager
def _tolerant(
    hook: str, episode: Episode | None = None, *, unless: type[Exception] | None = None
) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if unless and isinstance(error, unless):
            raise
        late = isinstance(error, EpisodeClosedError)
        _warn(
            "adapter.late_hook" if late else "adapter.hook_failed",
            hook=hook,
            episode_id=episode.id if episode else None,
            error=type(error).__name__,  # Its message could hold the user's text.
        )


def _warn(event: str, **fields: object) -> None:
    if structlog.is_configured():  # Unconfigured, it would print to standard output.
        structlog.get_logger(_LOGGER).warning(event, **fields)
    else:
        logging.getLogger(_LOGGER).warning("%s %r", event, fields, extra={"memcon": fields})
