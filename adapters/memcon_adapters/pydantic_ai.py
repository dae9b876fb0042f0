"""Memory for Pydantic AI agents."""

from copy import copy
from dataclasses import replace
from typing import Any, Self, Unpack

from memcon_adapters._frameworks import EPISODE_KEY, NOTE_KEY, Binder, Call, Note, Options, Run
from memcon_adapters._text import as_text
from memcon_async import MemCon, MissingExtraError

try:
    from pydantic_ai import AgentRunResult, DeferredToolRequests, RunContext, ToolDefinition
    from pydantic_ai.capabilities import (
        AbstractCapability,
        CapabilityOrdering,
        RawToolArgs,
        ValidatedToolArgs,
        WrapRunHandler,
        WrapToolExecuteHandler,
    )
    from pydantic_ai.exceptions import ApprovalRequired, CallDeferred
    from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse, ToolCallPart
    from pydantic_ai.models import ModelRequestContext
    from pydantic_ai.result import StreamedRunResult

    from memcon_adapters._frameworks.pydantic_ai_messages import entries_of, refusal_in, with_memory
except ImportError as error:
    raise MissingExtraError("The Pydantic AI adapter", "pydantic-ai") from error

__all__ = ["MemConCapability", "episode_id"]


def episode_id(result: AgentRunResult[Any] | StreamedRunResult[Any, Any]) -> str | None:
    """Return the id of a run's episode."""
    return _saved_id(result.all_messages())


class MemConCapability(AbstractCapability[Any]):
    """Recalls before each model call and observes each tool call.

    It runs inside every other capability, wherever it is listed. A `scope` or `user` function is
    given the `RunContext`, and a `judge` the `AgentRunResult`.
    """

    _run: Run[AgentRunResult[Any]]

    def __init__(
        self, memcon: MemCon, **options: Unpack[Options[RunContext[Any], AgentRunResult[Any]]]
    ) -> None:
        self._binder = Binder(memcon, options)
        self._note: Note | None = None
        self._conversation: str | None = None
        self._given: dict[str, RawToolArgs] = {}
        self._validated: dict[str, str] = {}
        self._running: dict[str, tuple[Call, Exception | None]] = {}

    @classmethod
    def get_serialization_name(cls) -> None:
        """A live runtime has no place in an agent's spec."""

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost", wrapped_by=[AbstractCapability])

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        mine = copy(self)
        mine._given, mine._validated, mine._running = {}, {}, {}
        return mine

    async def wrap_run(
        self, ctx: RunContext[Any], *, handler: WrapRunHandler
    ) -> AgentRunResult[Any]:
        run = self._run = Run(self._binder, await self._binder.owner(ctx), _saved_id(ctx.messages))
        await run.find(entries_of(ctx.messages))
        try:
            result = await handler()
            if not isinstance(result.output, DeferredToolRequests):
                entries = entries_of(result.all_messages())
                await run.end(entries, as_text(result.output), _agent_name(ctx), result)
            return result
        finally:
            await run.flush()

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        messages, settings = request_context.messages, dict(request_context.model_settings or {})
        conversation, previous = (
            None if (id := settings.get(name)) in (None, "auto") else str(id)
            for name in ("openai_conversation_id", "openai_previous_response_id")
        )
        self._run.held_as(previous, lasting=False)
        self._run.held_as(conversation or (None if previous else ctx.conversation_id), lasting=True)
        self._conversation = conversation
        continues = bool(messages) and getattr(messages[-1], "state", None) == "suspended"
        tools = request_context.model_request_parameters.function_tools
        entries = entries_of(messages)
        if self._note and (refusal := refusal_in(ctx.messages)):
            reason, in_words = as_text(refusal.content), refusal.retry.cause == "model_retry"
            for answer in [entry for entry in entries if entry.role == "assistant"][-1:]:
                await self._run.record.refused(answer, reason, _agent_name(ctx), teaches=in_words)
        # Within a run, what is sent as a user's message comes from a tool's `ToolReturn`.
        request = await self._run.prepare(
            entries,
            _agent_name(ctx),
            tools=[tool.name for tool in tools],
            continues=continues,
            heard=bool(self._note),
        )
        self._note = request.note
        # The request has the note until the reply does, since a stream may be cut off.
        for last in ctx.messages[-1:]:
            _mark(last, {EPISODE_KEY: self._run.id})
            if isinstance(last, ModelRequest):
                _mark(last, {NOTE_KEY: request.note.mark()})
        return replace(request_context, messages=with_memory(messages, request))

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        if self._note is None:
            return response
        outputs = {tool.name for tool in request_context.model_request_parameters.output_tools}
        ids = [call.tool_call_id for call in response.tool_calls if call.tool_name in outputs]
        _mark(response, {NOTE_KEY: replace(self._note, outputs=ids).mark()})
        usage = response.usage
        await self._run.replied(entries_of([response])[0], usage.input_tokens, usage.output_tokens)
        if len(response.tool_calls) == len(ids):
            self._run.keep_as(self._conversation or response.provider_response_id)
        return response

    async def before_tool_validate(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: RawToolArgs,
    ) -> RawToolArgs:
        self._given[call.tool_call_id] = args
        if ctx.tool_call_approved:
            notes = ctx.tool_call_metadata
            reason = as_text(notes.get("reason", "")) if isinstance(notes, dict) else ""
            edit = Call.of(call.tool_name, call.args)
            await self._run.record.edited(call.tool_call_id, _agent_name(ctx), edit, reason)
        if tool_def.kind != "external":
            self._run.record.expect([call.tool_call_id])
        return args

    async def after_tool_validate(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: ValidatedToolArgs,
    ) -> ValidatedToolArgs:
        self._validated[call.tool_call_id] = as_text(args)
        return args

    async def before_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: ValidatedToolArgs,
    ) -> ValidatedToolArgs:
        # Validation adds defaults and makes objects, so its result is stored only if it was edited.
        id, final = call.tool_call_id, as_text(args)
        arguments = self._given.get(id, call.args) if final == self._validated.get(id) else final
        self._running[id] = Call.of(call.tool_name, arguments), None
        return args

    async def on_tool_execute_error(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: ValidatedToolArgs,
        error: Exception,
    ) -> Any:
        if running := self._running.get(call.tool_call_id):  # Another capability may hide it.
            self._running[call.tool_call_id] = running[0], error
        raise error

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: ValidatedToolArgs,
        handler: WrapToolExecuteHandler,
    ) -> Any:
        record, id = self._run.record, call.tool_call_id
        try:
            with self._run.as_current():
                result = await handler(args)
        except (ApprovalRequired, CallDeferred):
            record.expect_not(id)
            raise
        except Exception as error:
            ran, _ = self._running.pop(id, (None, None))
            await record.ran(id, _agent_name(ctx), ran, error)
            raise
        if id in self._running:
            await record.ran(id, _agent_name(ctx), *self._running.pop(id))
        return result


def _agent_name(ctx: RunContext[Any]) -> str | None:
    return ctx.agent.name if ctx.agent else None


def _mark(message: ModelMessage, fields: dict[str, Any]) -> None:
    message.metadata = {**(message.metadata or {}), **fields}


def _saved_id(messages: list[ModelMessage]) -> str | None:
    for message in reversed(messages):
        if note := Note.within(message.metadata):
            return note.episode
        if isinstance(saved := (message.metadata or {}).get(EPISODE_KEY), str):
            return saved
    return None
