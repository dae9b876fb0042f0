"""Memory for CrewAI's crews, flows and agents.

Its hooks block, so the work runs in a thread and each hook waits there for the caller's loop. What
a hook adds to the messages stays in their history, so memory is added in the model's `call`.
"""

import asyncio
import re
import secrets
import threading
from collections.abc import Callable, Coroutine, Mapping, Sequence
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import replace
from functools import cache, partial, wraps
from typing import Any, TypeVar, Unpack

import anyio
from crewai.hooks.dispatch import InterceptionPoint, get_scoped_hooks, scoped_hooks
from crewai.types.usage_metrics import UsageMetrics
from crewai.utilities.agent_utils import extract_tool_call_info

from memcon_adapters._frameworks import (
    Binder,
    Call,
    Entry,
    Options,
    Run,
    Team,
    joined,
    tolerant,
    tool_names,
)
from memcon_adapters._text import as_text
from memcon_async import MemCon, UsageError

__all__ = ["MemConCrew"]

T = TypeVar("T")

# CrewAI's own wording round what people and guardrails said. If it changes, more of it is stored.
_ASKED = re.compile(
    r"(?:\nCurrent Task: ?|\AUser feedback: )(.*?)(?:\n+(?:This is the expected criteria"
    r"|Begin! This|Provide your complete response|Instructions: Use this feedback)|\Z)",
    re.S,
)
_REFUSED = re.compile(r"Previous attempt failed validation: (.*?)\s*### Previous result", re.S)
_NUDGE = "Analyze the tool result."
_FAILURES = ("Error executing tool", "Tool not found")

_sending: ContextVar[tuple["_Watcher", Any] | None] = ContextVar("memcon_sending", default=None)
_used: ContextVar[UsageMetrics | None] = ContextVar("memcon_used", default=None)


class MemConCrew:
    """Kicks off a crew, a flow or an agent: recalls before each model call and observes each tool.

    A `scope` or `user` function is given the `inputs`, and a `judge` the result.
    """

    def __init__(self, memcon: MemCon, **options: Unpack[Options[Any, Any]]) -> None:
        self._binder = Binder(memcon, options)

    async def kickoff(
        self, crew: Any, inputs: Any = None, *, session_id: str | None = None, **arguments: Any
    ) -> tuple[Any, str | None]:
        """Return what `crew.kickoff(inputs, **arguments)` does, and the id of its episode.

        Args:
            session_id: Kickoffs that share it are one conversation.
        """
        if getattr(crew, "stream", False):
            raise UsageError("a crew that streams runs after its kickoff: set `stream` on its LLMs")
        lead = Run(self._binder, await self._binder.owner(inputs))
        await lead.find([])
        watcher = _Watcher(Team(lead), session_id)
        try:
            with scoped_hooks(watcher.hooks()):
                work = partial(crew.kickoff, inputs, **arguments)
                own = anyio.CapacityLimiter(1)  # Many crews would use up the shared threads.
                result = await anyio.to_thread.run_sync(work, abandon_on_cancel=True, limiter=own)
            await lead.end([], "", None, result)
            return result, lead.id
        finally:
            watcher.loop = None  # A thread cannot be cancelled, so it goes on unobserved.
            await lead.flush()


class _Watcher:
    def __init__(self, team: Team[Any], session_id: str | None) -> None:
        self.loop: asyncio.AbstractEventLoop | None = asyncio.get_running_loop()
        self._team, self._session_id = team, session_id
        self._running: dict[int, ExitStack] = {}

    def hooks(self) -> dict[Any, list[Any]]:
        """Ours come last. A kickoff within a tool leaves out those of the kickoff round it."""
        hooks = {
            point: [h for h in get_scoped_hooks(point) if getattr(h, "__module__", "") != __name__]
            for point in InterceptionPoint
        }
        hooks[InterceptionPoint.PRE_MODEL_CALL].append(self._before_model)
        hooks[InterceptionPoint.PRE_TOOL_CALL].append(self._before_tool)
        hooks[InterceptionPoint.POST_TOOL_CALL].append(self._after_tool)
        return hooks

    def send(self, context: Any, call: Callable[[list[Any]], Any], tools: Any) -> Any:
        key, agent, sent = _key(context), context.agent.role, list(context.messages)
        entries = _entries(sent)
        names = tool_names(tools) if tools else None
        request = self._wait(self._prepare(key, sent, entries, agent, names))
        if request is None:
            return call(sent)
        for place, memory in request.inside:
            content = sent[place].get("content") or ""
            block = {"type": "text", "text": memory}
            longer = joined(content, memory) if isinstance(content, str) else [*content, block]
            sent[place] = {**sent[place], "content": longer}
        run, used = self._team.run(key), UsageMetrics()
        _used.set(used)
        answer = call(sent)
        made = filter(None, map(extract_tool_call_info, answer if isinstance(answer, list) else ()))
        calls = {id: Call.of(tool, arguments) for id, tool, arguments in made}
        text = "" if calls else as_text(answer)
        reply = Entry("assistant", text, calls=calls, note=request.note)
        self._wait(run.replied(reply, used.prompt_tokens, used.completion_tokens))
        run.record.expect(calls)
        if not calls and ("Final Answer:" in text or "\nAction Input:" not in text):
            del self._team.runs[key]
            reply = replace(reply, text=text.rpartition("Final Answer:")[2].strip())
            self._wait(run.record.said([reply], agent, check=False))
        return answer

    async def _prepare(
        self, key: object, sent: list[Any], entries: list[Entry], agent: str, tools: Any
    ) -> Any:
        lead, last = self._team.lead, str(sent[-1].get("content"))
        lead.in_thread(self._session_id, entries)
        if key not in self._team.runs and lead.episode:  # Work is sent back in a new run.
            if refused := _REFUSED.search(last):
                await lead.record.said([Entry("guard", refused[1])], agent, check=False)
                await lead.record.correct(refused[1], agent)
            elif last.startswith("User feedback: "):
                await lead.record.said(entries[-1:], agent, check=False)
        return await self._team.prepare(key, entries, agent, tools)

    def _before_model(self, context: Any) -> None:
        if context.executor is not None:  # Other calls, such as a summary's, get no memory.
            with tolerant("tap"):
                _tap(context.llm.__class__)
            _sending.set((self, context))

    def _before_tool(self, context: Any) -> None:
        if run := self._team.runs.get(_key(context)):
            running = self._running[threading.get_ident()] = ExitStack()
            running.enter_context(run.as_current())

    def _after_tool(self, context: Any) -> None:
        if running := self._running.pop(threading.get_ident(), None):
            running.close()
        if run := self._team.runs.get(_key(context)):
            failed = running is None or str(context.raw_tool_result).startswith(_FAILURES)
            self._wait(_ran(run, context, failed=failed))

    def _wait(self, work: Coroutine[Any, Any, T]) -> T | None:
        if loop := self.loop:
            return asyncio.run_coroutine_threadsafe(work, loop).result()
        work.close()
        return None


async def _ran(run: Run[Any], context: Any, *, failed: bool) -> None:
    """A hook is not told a call's id. A model that writes its calls as text has given none."""
    call, agent = Call.of(context.tool_name, context.tool_input), context.agent.role
    asked = run.past[-1].calls if run.past else {}
    ids = [id for id in asked if asked[id].tool == call.tool and not run.record.has_run(id)]
    id = max(ids, key=lambda id: asked[id] == call, default=secrets.token_hex(8))
    run.record.note_calls([] if ids else [Entry("assistant", calls={id: call})])
    await run.record.ran(id, agent, call, failed=failed)
    if not ids:
        await run.record.told([Entry("tool", context.tool_result, id, failed=failed)], agent)


def _key(context: Any) -> object:
    return id(context.agent), id(context.task)


def _entries(messages: Sequence[Mapping[str, Any]]) -> list[Entry]:
    entries = []
    for place, message in enumerate(messages):
        entry = replace(Entry.read(message, place), by_model=True)
        if entry.role == "user" and (asked := _ASKED.search(entry.text)):
            entry = replace(entry, text=asked[1])
        elif entry.role == "user" and entry.text.startswith(_NUDGE):
            entry = replace(entry, role="other")
        entries += [entry] * (message.get("role") != "system")
    return entries


@cache
def _tap(kind: Any) -> None:
    """Wrap a class of model. Only the call that a hook of ours has just announced is changed."""
    call = kind.call

    @wraps(call)
    def tapped(llm: Any, messages: Any, *arguments: Any, **settings: Any) -> Any:
        watcher, context = _sending.get() or (None, None)
        if watcher is None or messages is not getattr(context, "messages", None):
            return call(llm, messages, *arguments, **settings)
        send = lambda sent: call(llm, sent, *arguments, **settings)  # noqa: E731
        return watcher.send(context, send, settings.get("tools"))

    kind.call = tapped

    def counted(llm: Any, usage: dict[str, Any]) -> None:
        count(llm, usage)
        if (used := _used.get()) and (more := UsageMetrics.from_provider_dict(usage)):
            used.add_usage_metrics(more)

    with tolerant("record_usage"):  # The public total mixes calls that overlap.
        count, kind._track_token_usage_internal = kind._track_token_usage_internal, counted
