"""Memory for the OpenAI Agents SDK."""

from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, NamedTuple, Unpack

from memcon_adapters._runs import EPISODE_KEY, Binder, Link, Options, as_text, blocks_text, resolved
from memcon_async import MemCon, MissingExtraError

try:
    from agents import (
        Agent,
        AgentHookContext,
        ModelResponse,
        RunConfig,
        RunContextWrapper,
        RunHooks,
        Runner,
        RunResult,
        RunResultStreaming,
        RunState,
        Tool,
        ToolErrorFormatterArgs,
        TResponseInputItem,
    )
    from agents.lifecycle import RunHooksBase
    from agents.run import CallModelData, ModelInputData
    from agents.tool_context import ToolContext
except ImportError as error:
    raise MissingExtraError("The OpenAI Agents adapter", "openai-agents") from error

__all__ = ["MemConHooks", "MemConRunner", "episode_id"]

_Input = str | list[TResponseInputItem] | RunState[Any]
_Result = RunResult | RunResultStreaming
_Context = RunContextWrapper[Any]

# With these, the provider keeps every item that it is sent, but not the instructions.
_PROVIDER_KEEPS_HISTORY = ("conversation_id", "previous_response_id", "auto_previous_response_id")

_recorder: ContextVar["_Recorder | None"] = ContextVar("memcon_openai_agents", default=None)


def episode_id(result: _Result) -> str | None:
    """Return the id of a run's episode."""
    return getattr(result, EPISODE_KEY, None)


class MemConRunner:
    """Stands in for `Runner`: recalls before each model call and observes each tool call.

    A `scope` function is given the run's `context`, and a `judge` its result.
    """

    def __init__(self, memcon: MemCon, **options: Unpack[Options[Any, _Result]]) -> None:
        self._binder = Binder(memcon, options)

    async def run(
        self,
        starting_agent: Agent[Any],
        input: _Input,
        *,
        episode_id: str | None = None,
        **arguments: Any,
    ) -> RunResult:
        """Run an agent as `Runner.run` does. Your hooks, filter and error formatter are kept.

        Args:
            episode_id: The episode to go on with, when `input` is the state of a paused run.
        """
        async with self._recording(input, episode_id, arguments) as recorder:
            with recorder.as_current():
                result = await Runner.run(starting_agent, input, **recorder.arguments)
            setattr(result, EPISODE_KEY, recorder.link.id)
            await recorder.conclude(result)
            return result

    @asynccontextmanager
    async def run_streamed(
        self,
        starting_agent: Agent[Any],
        input: _Input,
        *,
        episode_id: str | None = None,
        **arguments: Any,
    ) -> AsyncIterator[RunResultStreaming]:
        """Give the result of `Runner.run_streamed` to an `async with` block.

        The judge is asked on leaving the block, if the run has ended by then.
        """
        async with self._recording(input, episode_id, arguments) as recorder:
            with recorder.as_current():  # The run's task takes a copy of this context.
                result = Runner.run_streamed(starting_agent, input, **recorder.arguments)
            setattr(result, EPISODE_KEY, recorder.link.id)
            yield result
            if error := result.run_loop_exception:
                await recorder.blame(error)
            elif result.is_complete and result.failure_stage is None:
                await recorder.conclude(result)

    @asynccontextmanager
    async def _recording(
        self, input: _Input, saved: str | None, arguments: Mapping[str, Any]
    ) -> AsyncIterator["_Recorder"]:
        context = arguments.get("context")
        kept = any(map(arguments.get, _PROVIDER_KEEPS_HISTORY))
        if isinstance(input, RunState):  # It has no public way to what the run began with.
            context = input._context if context is None else context
            kept = kept or any(getattr(input, f"_{name}") for name in _PROVIDER_KEEPS_HISTORY)
            input = input._original_input
        if isinstance(context, RunContextWrapper):
            context = context.context
        link = await self._binder.open(context, _task(input), saved=saved)
        recorder = _Recorder(link, arguments, provider_keeps_history=kept)
        try:
            yield recorder
        except Exception as error:
            await recorder.blame(error)
            raise
        finally:
            await link.flush()


class MemConHooks(RunHooks[Any]):
    """Observes for the `MemConRunner` run that it is called in, then calls `hooks`.

    The runner adds it by itself. Pass it to `Agent.as_tool(hooks=...)`, which inherits no hooks.
    """

    def __init__(self, hooks: RunHooks[Any] | None = None) -> None:
        if hooks is not None and not isinstance(hooks, RunHooksBase):
            raise TypeError(f"hooks must be RunHooks, not {type(hooks).__name__}")
        self._hooks = RunHooks[Any]() if hooks is None else hooks

    async def on_llm_end(
        self, context: _Context, agent: Agent[Any], response: ModelResponse
    ) -> None:
        if recorder := _recorder.get():
            await recorder.take_response(agent.name, response)
        await self._hooks.on_llm_end(context, agent, response)

    async def on_tool_start(self, context: _Context, agent: Agent[Any], tool: Tool) -> None:
        await self._hooks.on_tool_start(context, agent, tool)
        if (recorder := _recorder.get()) and isinstance(context, ToolContext):
            recorder.start(agent.name, context)

    async def on_tool_end(
        self, context: _Context, agent: Agent[Any], tool: Tool, result: object
    ) -> None:
        if (recorder := _recorder.get()) and isinstance(context, ToolContext):
            await recorder.end(agent.name, context, result)
        await self._hooks.on_tool_end(context, agent, tool, result)

    async def on_llm_start(
        self,
        context: _Context,
        agent: Agent[Any],
        system_prompt: str | None,
        input_items: list[TResponseInputItem],
    ) -> None:
        await self._hooks.on_llm_start(context, agent, system_prompt, input_items)

    async def on_agent_start(self, context: AgentHookContext[Any], agent: Agent[Any]) -> None:
        await self._hooks.on_agent_start(context, agent)

    async def on_agent_end(
        self, context: AgentHookContext[Any], agent: Agent[Any], output: Any
    ) -> None:
        await self._hooks.on_agent_end(context, agent, output)

    async def on_handoff(
        self, context: _Context, from_agent: Agent[Any], to_agent: Agent[Any]
    ) -> None:
        await self._hooks.on_handoff(context, from_agent, to_agent)


class _Call(NamedTuple):
    agent: str
    tool: str
    arguments: str | Mapping[str, Any] | None


class _Recorder:
    """One run's link, its tool calls under way, and the arguments to give to `Runner`."""

    def __init__(
        self, link: Link[_Result], arguments: Mapping[str, Any], *, provider_keeps_history: bool
    ) -> None:
        self.link = link
        self._provider_keeps_history = provider_keeps_history
        self._waiting: dict[str, _Call] = {}
        self._refused: set[str] = set()
        self._running: dict[object, _Call] = {}
        self._errors: dict[object, str] = {}
        config, hooks = arguments.get("run_config") or {}, arguments.get("hooks")
        self._config: RunConfig = RunConfig(**config) if isinstance(config, dict) else config
        outer = getattr(self._config.call_model_input_filter, "__self__", None)
        if isinstance(outer, _Recorder):  # A tool passed on its own run's config.
            self._config = replace(
                self._config,
                call_model_input_filter=outer._config.call_model_input_filter,
                tool_error_formatter=outer._config.tool_error_formatter,
            )
        self.arguments: dict[str, Any] = {
            **arguments,
            "hooks": hooks if isinstance(hooks, MemConHooks) else MemConHooks(hooks),
            "run_config": replace(
                self._config, call_model_input_filter=self._filter, tool_error_formatter=self._error
            ),
        }

    @contextmanager
    def as_current(self) -> Iterator[None]:
        token = _recorder.set(self)
        try:
            with self.link.as_current():
                yield
        finally:
            _recorder.reset(token)

    async def take_response(self, agent: str, response: ModelResponse) -> None:
        for item in response.output:
            if call_id := getattr(item, "call_id", None):
                call = item.model_dump(exclude_none=True, warnings=False)
                arguments = call.get("arguments") or call.get("action") or call.get("operation")
                self._waiting[call_id] = _Call(agent, call.get("name", item.type), arguments)
        await self.link.record_usage(response.usage.input_tokens, response.usage.output_tokens)

    def start(self, agent: str, context: ToolContext[Any]) -> None:
        self._waiting.pop(context.tool_call_id, None)
        self._running[context] = _Call(agent, context.tool_name, context.tool_arguments)

    async def end(self, agent: str, context: ToolContext[Any], result: object) -> None:
        self._running.pop(context, None)
        error = self._errors.pop(context, None)
        text = _output_text(result) if error is None else f"{error}: {result}"
        await self.link.observe(
            agent, context.tool_name, context.tool_arguments, text, failed=error is not None
        )

    async def blame(self, error: BaseException) -> None:
        """Observe the tool whose error ended the run. No hook fires for it, but it is named."""
        for call in (*self._running.values(), *self._waiting.values()):
            named = getattr(error, "tool_name", None) == call.tool
            wordings = (f"tool {call.tool}:", f"Tool {call.tool} not found")
            if named or any(wording in str(error) for wording in wordings):
                return await self.link.observe(*call, error.__cause__ or error, failed=True)

    async def conclude(self, result: _Result) -> None:
        if not result.interruptions and result.final_output is not None:
            await self.link.judge(result)

    async def _filter(self, data: CallModelData[Any]) -> ModelInputData:
        # Handoffs, refused calls and the SDK's own kinds of tool show only in the next input.
        for item in map(_fields, reversed(data.model_data.input) if self._waiting else ()):
            if "output" in item and (call_id := item.get("call_id")) in self._waiting:
                failed = call_id in self._refused
                self._refused.discard(call_id)
                call = self._waiting.pop(call_id)
                await self.link.observe(*call, _output_text(item["output"]), failed=failed)
        theirs = self._config.call_model_input_filter
        model_data = await resolved(theirs(data)) if theirs else data.model_data
        if not isinstance(model_data, ModelInputData):
            return model_data  # The SDK says what is wrong with it.
        memory = await self.link.recall(data.agent.name)
        if not memory:
            return model_data
        if self._provider_keeps_history:
            given = model_data.instructions
            return replace(model_data, instructions=f"{given}\n\n{memory}" if given else memory)
        return replace(model_data, input=[*model_data.input, {"role": "user", "content": memory}])

    async def _error(self, problem: ToolErrorFormatterArgs[Any]) -> str | None:
        if problem.error is not None:
            # Only its type: what the SDK hides from the model must not reach it as a memory.
            self._errors[problem.run_context] = type(problem.error).__name__
        else:
            self._refused.add(problem.call_id)
        theirs = self._config.tool_error_formatter
        return await resolved(theirs(problem)) if theirs else None


def _fields(item: object) -> Mapping[str, Any]:
    return item if isinstance(item, Mapping) else getattr(item, "__dict__", {})


def _task(input: str | list[Any]) -> str:
    if isinstance(input, str):
        return input
    asked = (item for item in map(_fields, reversed(input)) if item.get("role") == "user")
    content = next(asked, {}).get("content") or ""
    if isinstance(content, str):
        return content
    return "\n".join(block["text"] for block in map(_fields, content) if block.get("text"))


def _output_text(output: object) -> str:
    """Spell a result, with a mark in the place of each image or file."""
    blocks = [_fields(item) for item in (output if isinstance(output, list) else [output])]
    return blocks_text(blocks) if blocks and all(map(_is_block, blocks)) else as_text(output)


def _is_block(fields: Mapping[str, Any]) -> bool:
    """Tell the SDK's content blocks from a tool's own data that happens to have a `type`."""
    kind = str(fields.get("type")).removeprefix("input_")
    if kind == "text":
        return "text" in fields
    has_file = not fields.keys().isdisjoint(("image_url", "file_id", "file_data", "file_url"))
    return has_file and kind in ("image", "file", "computer_screenshot")
