"""Following one run of the OpenAI Agents SDK, through its filter, its hooks and its formatter."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from agents import (
    Agent,
    Handoff,
    ModelResponse,
    OpenAIConversationsSession,
    OutputGuardrailTripwireTriggered,
    RunConfig,
    RunContextWrapper,
    RunItem,
    RunResult,
    RunResultStreaming,
    RunState,
    ToolErrorFormatterArgs,
    is_openai_responses_compaction_aware_session,
)
from agents.run import CallModelData, ModelInputData
from agents.tool_context import ToolContext

from memcon_adapters._frameworks import (
    EPISODE_KEY,
    Entry,
    Note,
    Run,
    resolved,
    tolerant,
    tool_names,
)
from memcon_adapters._frameworks.openai_items import entries_of, mark, with_memory
from memcon_adapters._text import as_text

_watcher: ContextVar["Watcher | None"] = ContextVar("memcon_openai_watcher", default=None)
_turn: ContextVar[tuple["Watcher", Run[Any], Note] | None] = ContextVar(
    "memcon_openai_turn", default=None
)
"""The request that was sent last. The filter sets it, and that turn's hooks inherit it."""


def current_watcher() -> "Watcher | None":
    return _watcher.get()


class Watcher:
    """The run, those of the agents that it uses as tools, and the config to give to `Runner`.

    Attributes:
        opened: Is done once the run has its episode.
    """

    def __init__(self, run: Run[Any], arguments: Mapping[str, Any]) -> None:
        self.run = run
        self.opened: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._session: Any = arguments.get("session")
        self._conversation: str | None = arguments.get("conversation_id")
        run.held_as(arguments.get("previous_response_id"), lasting=False)
        self._aides: dict[tuple[int, str | None], Run[Any]] = {}
        self._running: dict[object, str] = {}
        self._errors: dict[object, BaseException] = {}
        self._resumed: set[str] = set()
        self._unexplained: set[str] = set()
        """The calls that the SDK refused in its own words."""
        self._plain: list[tuple[object, object]] = []
        self._contexts = ExitStack()
        config = arguments.get("run_config") or {}
        self._theirs: RunConfig = RunConfig(**config) if isinstance(config, dict) else config
        outer = getattr(self._theirs.call_model_input_filter, "__self__", None)
        if isinstance(outer, Watcher):  # A tool passed on its own run's config.
            self._theirs = replace(
                self._theirs,
                call_model_input_filter=outer._theirs.call_model_input_filter,
                tool_error_formatter=outer._theirs.tool_error_formatter,
            )
        self.config = replace(
            self._theirs, call_model_input_filter=self._filter, tool_error_formatter=self._error
        )

    async def start(self, input: str | list[Any] | RunState[Any]) -> None:
        """Find the episode now if the input names it, since approved tools run first of all."""
        items = input if isinstance(input, list) else []
        if isinstance(input, RunState):
            paused = input.get_interruptions()
            self._resumed = {p.call_id for p in paused if p.call_id and _is_function(p.raw_item)}
            if (read := self._read(input)) is None:
                await self.run.find([], sure=False)
                return await self.run.rejoin([])  # It does without an episode if it has none.
            items = read
        self.run.held_as(self._conversation, lasting=True)
        await self.run.find(entries_of(items), sure=self._session is None)
        self.run.record.expect(self._resumed)

    def _read(self, state: RunState[Any]) -> list[Any] | None:
        """Return a paused run's items. There is no public way to them, so this may fail."""
        with tolerant("resume"):
            self._conversation = self._conversation or state._conversation_id
            first = state._original_input
            first = [{"role": "user", "content": first}] if isinstance(first, str) else first
            items = [*first, *_raw(state._generated_items)]
            if state._conversation_id or state._previous_response_id:
                self.run.past = [e for e in entries_of(items) if e.role != "tool"]
            return items
        return None

    @contextmanager
    def as_current(self) -> Iterator[None]:
        watcher, turn = _watcher.set(self), _turn.set(None)
        try:
            with self.run.as_current(), self._contexts:
                yield
        finally:
            _turn.reset(turn)
            _watcher.reset(watcher)

    async def take_response(
        self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse
    ) -> None:
        turn = _turn.get()
        if turn is None or turn[0] is not self:
            return await self.run.record.usage(*_usage(response))
        _, run, note = turn
        if not self._session_is_openais():
            mark(response.output, note)
        reply = next(iter(entries_of(response.output)), Entry("assistant"))
        await run.replied(replace(reply, note=note), *_usage(response))
        handoffs = _handoffs(agent)
        calls = [item for item in response.output if item.type == "function_call"]
        run.record.expect(call.call_id for call in calls if call.name not in handoffs)
        if run is self.run and self._plain:
            with tolerant("compaction", run.id):
                _let_compact(context, self._plain)

    def tool_started(self, context: ToolContext[Any]) -> None:
        self._running[context] = context.tool_call_id

    async def tool_ended(self, context: ToolContext[Any], agent: Agent[Any]) -> None:
        self._running.pop(context, None)
        error = self._errors.pop(context, None)
        await self._run_of_turn().record.ran(context.tool_call_id, agent.name, error=error)

    async def blame(self, error: BaseException) -> None:
        """Record the call or the answer that ended the run, for which no hook fires."""
        run = self.run
        guarded = getattr(error, "guardrail_result", error)
        reason = as_text(getattr(getattr(guarded, "output", None), "output_info", None) or "")
        for reply in run.past[-1:]:
            if isinstance(error, OutputGuardrailTripwireTriggered):
                withheld = replace(reply, text="(an answer that was withheld)")
                words = reason or type(error).__name__
                return await run.record.refused(withheld, words, None, teaches=bool(reason))
            for id, call in reply.calls.items():
                wordings = (f"tool {call.tool}:", f"Tool {call.tool} not found")
                named = getattr(error, "tool_name", None) == call.tool
                named = named or any(wording in str(error) for wording in wordings)
                if (named or _stopped_by_guardrail(error, reply)) and not run.record.has_run(id):
                    if reason:
                        told = Entry("tool", reason, id, failed=True, reason=reason)
                        return await run.record.told([told], None)
                    return await run.record.ran(id, None, error=error.__cause__ or error)

    async def conclude(self, result: RunResult | RunResultStreaming) -> None:
        run, agent = self.run, result.last_agent.name
        await run.open([], agent)  # If no model was called, no text is known to be safe.
        setattr(result, EPISODE_KEY, run.id)
        if not self._session:
            run.keep_as(self._conversation or result.last_response_id)
        if not result.interruptions and result.final_output is not None:
            entries = entries_of(_raw(result.new_items))
            by_tool = bool(entries) and entries[-1].role == "tool"  # No filter has seen it.
            await run.end(entries, "" if by_tool else as_text(result.final_output), agent, result)

    async def _filter(self, data: CallModelData[Any]) -> ModelInputData:
        own, theirs = list(data.model_data.input), self._theirs.call_model_input_filter
        model_data = await resolved(theirs(data)) if theirs else data.model_data
        if not isinstance(model_data, ModelInputData):
            return model_data  # The SDK says what is wrong with it.
        typed = tool_names(t for t in data.agent.tools if getattr(t, "output_json_schema", None))
        entries = entries_of(model_data.input, typed=typed)
        run = self._aide(data.agent, entries) if self._running else self.run
        if run is self.run and self._session_is_openais():
            with suppress(ValueError):  # A conversation has no id until something is added to it.
                run.held_as(self._session.session_id, lasting=True)
        elif run is self.run and self._session is not None:
            run.in_thread(self._session.session_id, entries)
        for number, entry in enumerate(entries):
            if entry.id and entry.id not in self._unexplained and run.record.was_blocked(entry.id):
                entries[number] = replace(entry, reason=entry.text)
        # A handoff's filter may leave the user's message last again.
        request = await run.prepare(
            entries, data.agent.name, tools=_tools(data.agent), heard=self.opened.done()
        )
        if not self.opened.done():
            self.opened.set_result(None)
        _turn.set((self, run, request.note))
        self._contexts.enter_context(run.as_current())  # This turn's tools inherit it.
        plain = [dict(model_data.input[place]) for place, _ in request.inside]
        items = with_memory(model_data.input, request, own=own)
        if run is self.run and is_openai_responses_compaction_aware_session(self._session):
            self._plain = list(zip([items[p] for p, _ in request.inside], plain, strict=True))
        return replace(model_data, input=items)

    async def _error(self, problem: ToolErrorFormatterArgs[Any]) -> str | None:
        if problem.error is not None:
            self._errors[problem.run_context] = problem.error
        else:
            self._run_of_turn().record.expect([problem.call_id])
        self._unexplained.add(problem.call_id)
        theirs = self._theirs.tool_error_formatter
        return await resolved(theirs(problem)) if theirs else None

    def _aide(self, agent: Agent[Any], entries: Sequence[Entry]) -> Run[Any]:
        """Return the run of an agent that is used as a tool, which inherits only the filter."""
        asked = next((entry.text for entry in reversed(entries) if entry.role == "user"), None)
        opening = bool(entries) and entries[-1].role == "user"
        run = None if opening else self._aides.get((id(agent), asked))
        run = self._aides[id(agent), asked] = run or self.run.sub_run()
        self._aides[id(agent), None] = run  # A provider that keeps the history is sent no request.
        return run

    def _run_of_turn(self) -> Run[Any]:
        turn = _turn.get()
        return turn[1] if turn and turn[0] is self else self.run

    def _session_is_openais(self) -> bool:
        """Such a session sends its items to OpenAI as they are, so they can carry no note."""
        session = self._session
        compacts = is_openai_responses_compaction_aware_session(session)
        return compacts or isinstance(session, OpenAIConversationsSession)


def _handoffs(agent: Agent[Any]) -> list[str]:
    return [
        h.tool_name if isinstance(h, Handoff) else Handoff.default_tool_name(h)
        for h in agent.handoffs
    ]


def _tools(agent: Agent[Any]) -> list[str] | None:
    """An MCP server would have to be asked for its tools again, so those are not known."""
    own = [tool for tool in agent.tools if getattr(tool, "is_enabled", True)]
    return None if agent.mcp_servers else tool_names(own) + _handoffs(agent)


def _raw(items: Sequence[RunItem]) -> list[object]:
    """A request for approval only repeats its call."""
    return [item.raw_item for item in items if item.type != "tool_approval_item"]


def _usage(response: ModelResponse) -> tuple[int, int]:
    return response.usage.input_tokens, response.usage.output_tokens


def _is_function(item: object) -> bool:
    kind = item.get("type") if isinstance(item, Mapping) else getattr(item, "type", None)
    return kind == "function_call"


def _stopped_by_guardrail(error: BaseException, reply: Entry) -> bool:
    return (
        type(error).__name__.startswith("Tool")
        and hasattr(error, "guardrail")
        and len(reply.calls) == 1
    )


def _let_compact(context: Any, changed: Sequence[tuple[object, object]]) -> None:
    """The SDK compacts only stored items that it saw sent unchanged. Ours were, but for memory."""
    from agents.run_internal.items import digest_input_item  # It may move without failing a run.

    plain = {digest_input_item(sent): digest_input_item(item) for sent, item in changed}
    digests, policy = context._session_compaction_model_exchange
    context._session_compaction_model_exchange = tuple(plain.get(d, d) for d in digests), policy
