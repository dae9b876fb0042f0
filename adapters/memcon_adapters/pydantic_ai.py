"""Memory for Pydantic AI agents."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Any, Self, Unpack

from memcon_adapters._runs import EPISODE_KEY, Binder, Link, Options, as_text
from memcon_async import MemCon, MissingExtraError

try:
    from pydantic_ai import AgentRunResult, DeferredToolRequests, RunContext, ToolDefinition
    from pydantic_ai.capabilities import (
        AbstractCapability,
        ValidatedToolArgs,
        WrapRunHandler,
        WrapToolExecuteHandler,
    )
    from pydantic_ai.exceptions import (
        ApprovalRequired,
        CallDeferred,
        SkipToolExecution,
        ToolFailedError,
        ToolRetryError,
    )
    from pydantic_ai.messages import (
        InstructionPart,
        ModelMessage,
        ModelRequest,
        ModelResponse,
        TextContent,
        ToolCallPart,
        ToolReturn,
        ToolReturnPart,
        UserPromptPart,
    )
    from pydantic_ai.models import ModelRequestContext
    from pydantic_ai.result import StreamedRunResult
except ImportError as error:
    raise MissingExtraError("The Pydantic AI adapter", "pydantic-ai") from error

__all__ = ["MemConCapability", "episode_id"]

# With these, the provider keeps every message that it is sent, but not the instructions.
_PROVIDER_KEEPS_HISTORY = ("openai_previous_response_id", "openai_conversation_id")


def episode_id(result: AgentRunResult[Any] | StreamedRunResult[Any, Any]) -> str | None:
    """Return the id of a run's episode."""
    return _saved_id(result.all_messages())


class MemConCapability(AbstractCapability[Any]):
    """Recalls before each model call and observes each tool call.

    A `scope` function is given the `RunContext`, and a `judge` the `AgentRunResult`.
    """

    def __init__(
        self, memcon: MemCon, **options: Unpack[Options[RunContext[Any], AgentRunResult[Any]]]
    ) -> None:
        self._binder = Binder(memcon, options)
        self._link: Link[AgentRunResult[Any]] = Link(None)
        self._waiting: dict[str, ToolCallPart] = {}
        """The calls that the model has asked for and that are yet to be observed."""

    @classmethod
    def get_serialization_name(cls) -> None:
        """A live runtime has no place in an agent's spec."""

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        return copy(self)

    async def wrap_run(
        self, ctx: RunContext[Any], *, handler: WrapRunHandler
    ) -> AgentRunResult[Any]:
        response, since = _last_exchange(ctx.messages)
        answered = {part.tool_call_id for part in since if isinstance(part, ToolReturnPart)}
        calls = response.tool_calls if response else []
        self._waiting = {c.tool_call_id: c for c in calls if c.tool_call_id not in answered}
        asked = [part.content for part in since if isinstance(part, UserPromptPart)]
        prompt = ctx.prompt if ctx.prompt is not None else asked[-1] if asked else None
        saved = _saved_id(ctx.messages) if self._waiting or prompt is None else None
        self._link = await self._binder.open(ctx, _prompt_text(prompt or ""), saved=saved)
        try:
            result = await handler()
            if not isinstance(result.output, DeferredToolRequests):
                await self._link.judge(result)
            return result
        finally:
            await self._link.flush()

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        # Bad arguments, unknown tools and deferred calls are answered without running a tool.
        for part in _last_exchange(ctx.messages)[1]:
            if isinstance(part, ToolReturnPart) and part.tool_call_id in self._waiting:
                text = part.model_response_str(wrap_if_error=False)
                call = self._waiting[part.tool_call_id]
                await self._observe(ctx, call, text, failed=part.outcome != "success")
        if ctx.messages:  # The history carries the id to the caller, and to a run that resumes.
            last = ctx.messages[-1]
            last.metadata = {**(last.metadata or {}), EPISODE_KEY: self._link.id}
        return request_context

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        # What is changed here is never stored. Each attempt at one step gets the same recall.
        messages = request_context.messages
        if not messages or not isinstance(messages[-1], ModelRequest):
            return request_context  # The model is to continue a response of its own.
        memory = await self._link.recall(_agent_name(ctx))
        if not memory:
            return request_context
        if any(map((request_context.model_settings or {}).get, _PROVIDER_KEEPS_HISTORY)):
            parameters = request_context.model_request_parameters
            parts = [*(parameters.instruction_parts or ()), InstructionPart(memory, dynamic=True)]
            parameters = replace(parameters, instruction_parts=parts)
            return replace(request_context, model_request_parameters=parameters)
        request = ModelRequest([UserPromptPart(memory)])
        return replace(request_context, messages=[*messages, request])

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        self._waiting = {call.tool_call_id: call for call in response.tool_calls}
        await self._link.record_usage(response.usage.input_tokens, response.usage.output_tokens)
        return response

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: ValidatedToolArgs,
        handler: WrapToolExecuteHandler,
    ) -> Any:
        try:
            with self._link.as_current():
                result = await handler(args)
        except (ApprovalRequired, CallDeferred, SkipToolExecution):
            raise
        except Exception as error:
            told = isinstance(error, ToolRetryError | ToolFailedError)
            await self._observe(ctx, call, str(error) if told else error, failed=True)
            raise
        await self._observe(ctx, call, _result_text(result), failed=False)
        return result

    async def _observe(
        self, ctx: RunContext[Any], call: ToolCallPart, result: object, *, failed: bool
    ) -> None:
        self._waiting.pop(call.tool_call_id, None)
        await self._link.observe(_agent_name(ctx), call.tool_name, call.args, result, failed=failed)


def _agent_name(ctx: RunContext[Any]) -> str | None:
    return ctx.agent.name if ctx.agent else None


def _last_exchange(messages: Sequence[ModelMessage]) -> tuple[ModelResponse | None, list[object]]:
    """Return the model's last response, and the parts of the requests that follow it."""
    since: list[object] = []
    for message in reversed(messages):
        if isinstance(message, ModelResponse):
            return message, since
        since[:0] = message.parts
    return None, since


def _saved_id(messages: Sequence[ModelMessage]) -> str | None:
    notes = (message.metadata or {} for message in reversed(messages))
    return next((note[EPISODE_KEY] for note in notes if EPISODE_KEY in note), None)


def _prompt_text(prompt: str | Sequence[object]) -> str:
    items = [prompt] if isinstance(prompt, str) else prompt
    texts = (item.content if isinstance(item, TextContent) else item for item in items)
    return "\n".join(text for text in texts if isinstance(text, str))


def _result_text(result: object) -> str:
    """Spell a result as the model gets it, with a mark in the place of each file."""
    value = result.return_value if isinstance(result, ToolReturn) else result
    try:
        part = ToolReturnPart("", value)
        texts = [part.model_response_str(), *(f"[{file.kind}]" for file in part.files)]
    except Exception:  # A capability further out may yet turn it into something that can be sent.
        return as_text(value)
    return "\n".join(filter(None, texts))
