"""Memory for the OpenAI Agents SDK."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any, Unpack

from memcon_adapters._frameworks import EPISODE_KEY, Binder, Options, Owner, Run, tolerant
from memcon_async import MemCon, MissingExtraError

try:
    from agents import (
        Agent,
        AgentHookContext,
        ModelResponse,
        RunContextWrapper,
        RunHooks,
        Runner,
        RunResult,
        RunResultStreaming,
        RunState,
        Tool,
        TResponseInputItem,
    )
    from agents.lifecycle import RunHooksBase
    from agents.tool_context import ToolContext

    from memcon_adapters._frameworks.openai_watcher import Watcher, current_watcher
except ImportError as error:
    raise MissingExtraError("The OpenAI Agents adapter", "openai-agents") from error

__all__ = ["MemConHooks", "MemConRunner", "episode_id"]

_Input = str | list[TResponseInputItem] | RunState[Any]
_Result = RunResult | RunResultStreaming
_Context = RunContextWrapper[Any]


def episode_id(result: _Result) -> str | None:
    """Return the id of a run's episode."""
    return getattr(result, EPISODE_KEY, None)


class MemConRunner:
    """Stands in for `Runner`: recalls before each model call and observes each tool call.

    A `scope` or `user` function is given the run's `context`, and a `judge` its result.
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
            episode_id: The episode to go on with, if the history cannot tell.
        """
        async with self._watching(input, episode_id, arguments) as (watcher, arguments):
            with watcher.as_current():
                result = await Runner.run(starting_agent, input, **arguments)
            await watcher.conclude(result)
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
        async with self._watching(input, episode_id, arguments) as (watcher, arguments):
            with watcher.as_current():  # The run's task takes a copy of this context.
                result = Runner.run_streamed(starting_agent, input, **arguments)
            if result.run_loop_task:  # The episode is opened at the first model call.
                try:
                    either = [watcher.opened, result.run_loop_task]
                    await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
                except asyncio.CancelledError:
                    result.cancel()
                    raise
            setattr(result, EPISODE_KEY, watcher.run.id)
            yield result
            if error := result.run_loop_exception:
                await watcher.blame(error)
            elif result.is_complete and result.failure_stage is None:
                await watcher.conclude(result)

    @asynccontextmanager
    async def _watching(
        self, input: _Input, saved: str | None, arguments: Mapping[str, Any]
    ) -> AsyncIterator[tuple[Watcher, dict[str, Any]]]:
        context, hooks = arguments.get("context"), arguments.get("hooks")
        owner = None
        if isinstance(input, RunState) and context is None:
            owner = Owner()  # It is nobody's, if its context cannot be had.
            with tolerant("resume"):  # It has no public way to what the run began with.
                context, owner = input._context, None
        if isinstance(context, RunContextWrapper):
            context = context.context
        run = Run(self._binder, owner or await self._binder.owner(context), saved)
        watcher = Watcher(run, arguments)
        await (run.rejoin([]) if owner else watcher.start(input))
        hooks = hooks if isinstance(hooks, MemConHooks) else MemConHooks(hooks)
        try:
            yield watcher, {**arguments, "hooks": hooks, "run_config": watcher.config}
        except Exception as error:
            await watcher.blame(error)
            raise
        finally:
            await run.flush()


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
        if watcher := current_watcher():
            await watcher.take_response(context, agent, response)
        await self._hooks.on_llm_end(context, agent, response)

    async def on_tool_start(self, context: _Context, agent: Agent[Any], tool: Tool) -> None:
        await self._hooks.on_tool_start(context, agent, tool)
        if (watcher := current_watcher()) and isinstance(context, ToolContext):
            watcher.tool_started(context)

    async def on_tool_end(
        self, context: _Context, agent: Agent[Any], tool: Tool, result: object
    ) -> None:
        if (watcher := current_watcher()) and isinstance(context, ToolContext):
            await watcher.tool_ended(context, agent)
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
