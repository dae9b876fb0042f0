"""Memory for LangChain agents and LangGraph graphs."""

import secrets
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any, NotRequired, Unpack

from memcon_adapters._frameworks import (
    EPISODE_KEY,
    NOTE_KEY,
    Binder,
    Call,
    Entry,
    Note,
    Options,
    Owner,
    Run,
    tool_names,
    warn,
)
from memcon_adapters._recent import Recent
from memcon_adapters._text import as_text
from memcon_async import MemCon, MissingExtraError, UsageError

try:
    from langchain.agents.middleware import (
        AgentMiddleware,
        AgentState,
        ExtendedModelResponse,
        ModelRequest,
        ModelResponse,
    )
    from langchain_core.messages import AIMessage, BaseMessage, ToolMessage, convert_to_messages
    from langchain_core.runnables import Runnable, ensure_config
    from langgraph.errors import GraphBubbleUp, ParentCommand
    from langgraph.prebuilt.tool_node import ToolCallRequest
    from langgraph.runtime import Runtime, get_runtime
    from langgraph.types import Command

    from memcon_adapters._frameworks.langchain_messages import (
        entries_of,
        held_as,
        passing,
        reply_in,
        with_memory,
    )
    from memcon_adapters._frameworks.langchain_taps import tapped, unstreamed, watching
except ImportError as error:
    raise MissingExtraError("The LangChain adapter", "langchain") from error

__all__ = ["MemConMiddleware", "MemConState", "episode_id"]

_TURN_KEY = "memcon_turn"


def _latest(old: str | None, new: str | None) -> str | None:
    """Without a reducer, agents in parallel branches could not both write the key."""
    return new


class MemConState(AgentState[Any]):
    """An agent's state, with what lets a checkpoint or a later node go on with the episode."""

    memcon_episode_id: NotRequired[Annotated[str | None, _latest]]
    memcon_turn: NotRequired[Annotated[str | None, _latest]]


def episode_id(state: Mapping[str, Any]) -> str | None:
    """Return the id of the episode in a run's result or a thread's state."""
    if EPISODE_KEY in state:
        return state[EPISODE_KEY] or None
    notes = (Note.within(message.response_metadata) for message in reversed(_messages(state)))
    return next((note.episode for note in notes if note), None)


class MemConMiddleware(AgentMiddleware[MemConState, Any]):
    """Recalls before each model call and observes each tool call. Runs must be async.

    It may stand anywhere in the list. A `scope` or `user` function is given the `Runtime`, and a
    `judge` the final state.

    Args:
        agent: The name in the log. The default is the agent's, else that of its node in a graph.
    """

    state_schema = MemConState

    def __init__(
        self,
        memcon: MemCon,
        *,
        agent: str | None = None,
        **options: Unpack[Options[Runtime[Any], MemConState]],
    ) -> None:
        self._binder = Binder(memcon, options)
        self._agent = agent
        self._opened: Recent[str | None] = Recent()
        """The episode of each turn, since a model call that fails writes no state."""
        self._overtaken: Recent[dict[str, Call | None]] = Recent()
        """By turn and episode, the calls that ran after that episode was ended during a pause."""

    def before_agent(self, state: MemConState, runtime: Runtime[Any]) -> None:
        raise UsageError("MemConMiddleware is async: run the agent with `ainvoke` or `astream`")

    async def abefore_agent(self, state: MemConState, runtime: Runtime[Any]) -> dict[str, Any]:
        """Find the thread's episode. As a plain graph's first node, open one if there is none."""
        run = Run(self._binder, await self._binder.owner(runtime), episode_id(state))
        entries = entries_of(_messages(state))
        in_agent = _metadata().get("langgraph_node") == f"{self.name}.before_agent"
        if _in_agent(state) or (state.get(_TURN_KEY) and not in_agent):  # An earlier turn set it.
            run.leave_if_emptied(entries)
        if in_agent:
            await run.find(entries)  # Other middleware has yet to redact the request.
            return {EPISODE_KEY: run.id, _TURN_KEY: f"agent {secrets.token_hex(8)}"}
        await run.find(entries)
        await run.open(await run.restored(entries, None), self._agent_name())
        return {EPISODE_KEY: run.id, _TURN_KEY: "graph"}

    async def aafter_agent(self, state: MemConState, runtime: Runtime[Any]) -> dict[str, Any]:
        """Record the answer and ask the judge. In a plain graph, make this the last node."""
        run, agent = await self._rejoined(state), self._agent_name()
        if _in_agent(state) and not self._has_opened(state):
            await run.open([], agent)  # No model was called, so no text is known to be safe.
        entries, answer = entries_of(_messages(state)), ""
        if (structured := state.get("structured_response")) is not None:
            answer = as_text(structured)
        elif entries and entries[-1].role == "assistant" and not entries[-1].calls:
            answer = entries[-1].text
        await run.end(entries, answer, agent, state | {EPISODE_KEY: run.id})  # type: ignore
        await run.flush()
        return {EPISODE_KEY: run.id} if run.id else {}

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any] | ExtendedModelResponse[Any]:
        run = await self._rejoined(request.state)
        notes: list[Note] = []

        async def send(model: Any, messages: Any, config: Any = None, **settings: Any) -> Any:
            reply, note = await self._send(run, request.state, model, messages, config, settings)
            notes.append(note)
            return reply

        response = await handler(tapped(request, send))
        if not notes:
            warn("adapter.model_unseen", episode_id=run.id)
            return response
        note = notes[-1]
        if response.structured_response is not None:
            ids = [m.tool_call_id for m in response.result if isinstance(m, ToolMessage)]
            note = replace(note, outputs=ids)
        for reply in [m for m in response.result if isinstance(m, AIMessage)][-1:]:
            _mark(reply, note)  # Middleware further in may have made a new message of it.
        if run.id in (None, request.state.get(EPISODE_KEY)):
            return response
        return ExtendedModelResponse(response, Command(update={EPISODE_KEY: run.id}))

    async def call_model(
        self,
        model: Runnable[Any, Any],
        state: Mapping[str, Any],
        messages: Sequence[BaseMessage] | None = None,
    ) -> Any:
        """Invoke a model with memory, in a plain graph's node or outside any. Return its reply.

        Args:
            messages: What to send. The default is the state's messages.
        """
        if self._binder.current() is None and _TURN_KEY not in state and _runtime():
            raise UsageError(
                "this graph has no episode: run it inside `async with memcon.episode(...)`, or "
                "give it the state MemConState, `abefore_agent` as its first node and a `scope=`"
            )
        run = await self._rejoined(state)
        sent = state["messages"] if messages is None else messages
        reply, note = await self._send(run, state, model, sent, None, {})
        if _TURN_KEY not in state and isinstance(reply, AIMessage) and not reply.tool_calls:
            await run.record.said(entries_of([reply]), note.agent, check=False)  # No node will.
        if not _runtime():
            await run.flush()
        return reply

    async def awrap_tool_call(
        self,
        request: ToolCallRequest,
        handler: Callable[[ToolCallRequest], Awaitable[ToolMessage | Command[Any]]],
    ) -> ToolMessage | Command[Any]:
        """Observe a tool call. In a plain graph, pass this to `ToolNode(awrap_tool_call=...)`."""
        run, call_id = await self._rejoined(request.state), request.tool_call["id"] or ""
        agent, task = self._agent_name(), request.runtime.execution_info
        if not run.record.knows(call_id):  # A task's id is the same when it is run again.
            asked = AIMessage("", tool_calls=[request.tool_call], id=task and task.task_id)
            run.record.note_calls(entries_of([asked]))
        overtaken = await self._overtaken_calls(request.state)
        with watching(call_id) as watch:

            async def ran(result: object, *, last_sight: bool) -> None:
                reply, overtaken[call_id] = reply_in(result, call_id), watch.call
                failed = reply is not None and reply.status == "error"
                if watch.call and _was_edited(request.state, call_id, reply):
                    await run.record.edited(call_id, agent, watch.call)
                await run.record.ran(call_id, agent, watch.call, watch.error, failed=failed)
                if reply and last_sight:
                    await run.record.told(entries_of([reply]), agent)

            try:
                with run.as_current():
                    result = await handler(request)
            except GraphBubbleUp as signal:  # An interrupt or a handoff is no failure.
                if isinstance(signal, ParentCommand):
                    await ran(signal.args[0], last_sight=False)
                await run.flush()
                raise
            except Exception as error:
                if watch.call and _was_edited(request.state, call_id, None):
                    await run.record.edited(call_id, agent, watch.call)
                await run.record.ran(call_id, agent, watch.call, error)
                raise
            # A plain graph may send the result to a model without `call_model`.
            unseen = not _in_agent(request.state) and not run.record.is_noted(call_id)
            await ran(result, last_sight=unseen)
            return result

    async def _send(
        self,
        run: Run[MemConState],
        state: Mapping[str, Any],
        model: Runnable[Any, Any],
        messages: Any,
        config: Any,
        settings: dict[str, Any],
    ) -> tuple[Any, Note]:
        messages = convert_to_messages([messages] if isinstance(messages, str) else messages)
        conversation, previous = held_as(model)
        run.held_as(conversation or previous, lasting=bool(conversation))
        tools = getattr(model, "kwargs", {}).get("tools")
        typed = tool_names(t for t in tools or () if isinstance(t, dict) and t.get("output_schema"))
        added = passing(messages, _messages(state)) if _in_agent(state) else set()
        entries = [e for e in entries_of(messages, typed=typed) if e.place not in added]
        run.in_thread(ensure_config().get("configurable", {}).get("thread_id"), entries)
        known = {message.id for message in _messages(state)}
        continues = (
            bool(entries) and entries[-1].id not in known and entries[-1].role == "assistant"
        )
        turn = state.get(_TURN_KEY)
        run.may_branch = (_in_agent(state) and self._opened.get(turn) is None) or not _runtime()
        if ran := self._overtaken.get((turn, state.get(EPISODE_KEY))):
            entries = [
                replace(e, calls={id: ran.get(id) or c for id, c in e.calls.items()})
                for e in entries
            ]
        # A model whose `bind_tools` keeps the tools to itself has no `kwargs` to list them in.
        unknown = tools is None and not (_in_agent(state) and hasattr(model, "kwargs"))
        names = None if unknown else tool_names(tools or ())
        request = await run.prepare(entries, self._agent_name(), tools=names, continues=continues)
        if _in_agent(state):
            self._opened.keep(state[_TURN_KEY], run.id or "")
        try:
            sent = with_memory(messages, request)
            reply = await model.ainvoke(sent, unstreamed(config, sent, messages), **settings)
        except BaseException:
            run.give_up()
            raise
        if isinstance(reply, AIMessage):
            _mark(reply, request.note)
            [entry], usage = entries_of([reply]), dict[str, Any](reply.usage_metadata or {})
            await run.replied(entry, usage.get("input_tokens"), usage.get("output_tokens"))
            if not reply.tool_calls:
                run.keep_as(conversation or reply.response_metadata.get("id"))
        else:
            await run.replied(Entry("assistant", note=request.note), None, None)
        return reply, request.note

    async def _rejoined(self, state: Any) -> Run[MemConState]:
        """Each hook may run in another process, so each makes the run anew from the state."""
        state = state if isinstance(state, Mapping) else {"messages": _messages(state)}
        saved = state.get(EPISODE_KEY) or self._opened.get(state.get(_TURN_KEY))
        current = self._binder.current()
        if current and self._binder.options.get("scope") is None and not _in_agent(state):
            saved = current.id
        try:
            owner = await self._binder.owner(_runtime() or Runtime())
        except UsageError:
            if not saved:
                raise
            owner = Owner()  # A resumed run need not be given its context again.
        entries = entries_of(_messages(state))
        if owner.scope and self._overtaken.get((state.get(_TURN_KEY), saved)) is not None:
            run = Run(self._binder, owner)  # The next model call opens another episode.
            run.record.note_calls(entries)
            return run
        run = Run(self._binder, owner, saved)
        if saved or self._has_opened(state):
            await run.rejoin(entries)
        elif current:
            await run.find(entries, sure=False)
        return run

    async def _overtaken_calls(self, state: Any) -> dict[str, Call | None]:
        """Return where to keep a call for the next episode, should the turn's own have ended."""
        if not _in_agent(state) or self._binder.current():
            return {}
        key = state[_TURN_KEY], state.get(EPISODE_KEY)
        ended = key[1] and not await self._binder.takes_steps(key[1])
        calls = self._overtaken.get(key)
        if calls is None:
            return self._overtaken.keep(key, {}) if ended else {}
        return calls

    def _has_opened(self, state: Mapping[str, Any]) -> bool:
        turn = state.get(_TURN_KEY)
        return bool(state.get(EPISODE_KEY)) or turn == "graph" or self._opened.get(turn) is not None

    def _agent_name(self) -> str | None:
        metadata = _metadata()
        nodes = metadata.get("langgraph_checkpoint_ns", "").split("|")
        parent = nodes[-2].partition(":")[0] if len(nodes) > 1 else None
        return self._agent or metadata.get("lc_agent_name") or parent


def _runtime() -> Runtime[Any] | None:
    """Outside a graph there is none."""
    with suppress(RuntimeError, KeyError):
        return get_runtime()
    return None


def _metadata() -> Mapping[str, Any]:
    return ensure_config().get("metadata", {})


def _in_agent(state: object) -> bool:
    """Whether the run is `create_agent`'s, and not a plain graph's."""
    return isinstance(state, Mapping) and str(state.get(_TURN_KEY)).startswith("agent ")


def _was_edited(state: object, call_id: str, reply: ToolMessage | None) -> bool:
    """`HumanInTheLoopMiddleware` says so in the state or, if it asks call by call, in the reply."""
    edits = state.get("hitl_edited_tool_calls") if isinstance(state, Mapping) else None
    return call_id in (edits or ()) or "Executed instead: " in (reply.text if reply else "")


def _messages(state: object) -> list[BaseMessage]:
    if isinstance(state, Mapping):
        state = state.get("messages")
    messages = state if isinstance(state, list) else getattr(state, "messages", [])
    return [message for message in messages if isinstance(message, BaseMessage)]


def _mark(reply: AIMessage, note: Note) -> None:
    reply.response_metadata = {**reply.response_metadata, NOTE_KEY: note.mark()}
