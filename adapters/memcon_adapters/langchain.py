"""Memory for LangChain agents and LangGraph graphs."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Annotated, Any, NotRequired, Unpack

from memcon_adapters._runs import EPISODE_KEY, Binder, Link, Options, blocks_text
from memcon_async import MemCon, MissingExtraError, UsageError

try:
    from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
    from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
    from langchain_core.runnables import Runnable
    from langgraph.config import get_config
    from langgraph.errors import GraphBubbleUp, ParentCommand
    from langgraph.prebuilt.tool_node import ToolCallRequest
    from langgraph.runtime import Runtime, get_runtime
    from langgraph.types import Command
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
    return state.get(EPISODE_KEY) or None


class MemConMiddleware(AgentMiddleware[MemConState, Any]):
    """Recalls before each model call and observes each tool call. Runs must be async.

    A `scope` function is given the `Runtime`, and a `judge` the final state.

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

    def before_agent(self, state: MemConState, runtime: Runtime[Any]) -> None:
        raise UsageError("MemConMiddleware is async: run the agent with `ainvoke` or `astream`")

    async def abefore_agent(self, state: MemConState, runtime: Runtime[Any]) -> dict[str, Any]:
        """Join or open the episode. In a plain graph, make this the first node."""
        asked = next((m for m in reversed(state["messages"]) if isinstance(m, HumanMessage)), None)
        message_id = asked.id if asked else None
        saved, turn = episode_id(state), state.get("memcon_turn") or ""
        if turn.startswith(f"{saved} ") and turn != f"{saved} {message_id}":
            saved = None  # The thread still holds the episode of an earlier user message.
        link = await self._binder.open(runtime, asked.text if asked else "", saved=saved)
        return {EPISODE_KEY: link.id, _TURN_KEY: f"{link.id} {message_id}"}

    async def aafter_agent(self, state: MemConState, runtime: Runtime[Any]) -> None:
        """Ask the judge and write the steps. In a plain graph, make this the last node."""
        link = await self._link(state)
        await link.judge(state)
        await link.flush()

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        link = await self._link(request.state)
        if memory := await link.recall(self._agent_name()):
            messages, settings = _placed(memory, request.model, request.model_settings)
            request = request.override(
                messages=[*request.messages, *messages],
                model_settings=request.model_settings | settings,
            )
        response = await handler(request)
        await _record_usage(link, response.result)
        return response

    async def call_model(
        self,
        model: Runnable[Any, Any],
        state: Mapping[str, Any],
        messages: Sequence[BaseMessage] | None = None,
    ) -> Any:
        """Invoke a model with memory from a plain graph's node, and return its reply.

        Args:
            messages: What to send before the memory. The default is the state's messages.
        """
        link = await self._link(state)
        if link.id is None and _TURN_KEY not in state:
            raise UsageError(
                "this graph has no episode: run it inside `async with memcon.episode(...)`, or "
                "give it the state MemConState, `abefore_agent` as its first node and a `scope=`"
            )
        sent = state["messages"] if messages is None else messages
        memory = await link.recall(self._agent_name())
        added, settings = _placed(memory, model, getattr(model, "kwargs", {}))
        reply = await model.ainvoke([*sent, *added], **settings)
        await _record_usage(link, [reply])
        return reply

    async def awrap_tool_call(
        self,
        request: ToolCallRequest,
        handler: Callable[[ToolCallRequest], Awaitable[ToolMessage | Command[Any]]],
    ) -> ToolMessage | Command[Any]:
        """Observe a tool call. In a plain graph, pass this to `ToolNode(awrap_tool_call=...)`."""
        link, call = await self._link(request.state), request.tool_call
        # Providers reuse call ids. A task's id is unique, and is the same when it is run again.
        task = request.runtime.execution_info
        once = (task.task_id, call["id"]) if task else None

        async def observe(result: object, *, failed: bool) -> None:
            agent = self._agent_name()
            await link.observe(agent, call["name"], call["args"], result, failed=failed, once=once)

        async def observe_reply(result: object) -> None:
            reply = _reply_in(result, call["id"])
            text = blocks_text(reply.content) if reply else ""
            await observe(text, failed=reply is not None and reply.status == "error")

        try:
            with link.as_current():
                result = await handler(request)
        except GraphBubbleUp as signal:  # An interrupt or a handoff is no failure.
            if isinstance(signal, ParentCommand):
                await observe_reply(signal.args[0])
            await link.flush()
            raise
        except Exception as error:
            await observe(error, failed=True)
            raise
        await observe_reply(result)
        return result

    async def _link(self, state: object) -> Link[MemConState]:
        saved = episode_id(state) if isinstance(state, Mapping) else None
        return await self._binder.rejoin(get_runtime(), saved)

    def _agent_name(self) -> str | None:
        metadata = get_config().get("metadata", {})
        nodes = metadata.get("langgraph_checkpoint_ns", "").split("|")
        parent = nodes[-2].partition(":")[0] if len(nodes) > 1 else None
        return self._agent or metadata.get("lc_agent_name") or parent


def _placed(
    memory: str, model: object, settings: Mapping[str, Any]
) -> tuple[list[HumanMessage], dict[str, Any]]:
    """Return the messages and the settings that bring the memory to one call of the model."""
    if not memory:
        return [], {}
    if not getattr(model, "use_previous_response_id", False):
        return [HumanMessage(memory)], {}
    # The provider keeps every message that it is sent, but not the instructions.
    given = settings.get("instructions") or getattr(model, "model_kwargs", {}).get("instructions")
    return [], {"instructions": f"{given}\n\n{memory}" if given else memory}


async def _record_usage(link: Link[MemConState], replies: Sequence[object]) -> None:
    for reply in replies:
        if isinstance(reply, AIMessage) and (usage := reply.usage_metadata):
            await link.record_usage(usage.get("input_tokens"), usage.get("output_tokens"))


def _reply_in(result: object, call_id: str | None) -> ToolMessage | None:
    """Find a call's reply in what a tool may return: a message, a command, or a list of them."""
    if isinstance(result, Command):
        update = result.update
        result = update.get("messages") if isinstance(update, Mapping) else update
    if isinstance(result, list):
        return next(filter(None, (_reply_in(item, call_id) for item in reversed(result))), None)
    return result if isinstance(result, ToolMessage) and result.tool_call_id == call_id else None
