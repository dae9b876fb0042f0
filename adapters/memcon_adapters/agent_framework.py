"""Memory for Microsoft Agent Framework agents, alone or in workflows."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Unpack

from memcon_adapters._runs import EPISODE_KEY, Binder, Link, Options, as_text
from memcon_async import MemCon, MissingExtraError

try:
    from agent_framework import (
        AgentResponse,
        AgentSession,
        ChatContext,
        ChatMiddleware,
        ChatResponse,
        Content,
        ContextProvider,
        FunctionInvocationContext,
        FunctionMiddleware,
        Message,
        MiddlewareTermination,
        SessionContext,
        SupportsAgentRun,
    )
    from agent_framework.exceptions import UserInputRequiredException
except ImportError as error:
    raise MissingExtraError("The Agent Framework adapter", "agent-framework") from error

__all__ = ["MemConProvider", "episode_id"]

_Next = Callable[[], Awaitable[None]]


def episode_id(response: AgentResponse[Any]) -> str | None:
    """Return the id of the episode behind an agent's response, or a workflow's output."""
    holders: list[AgentResponse[Any] | Message] = [response, *response.messages[-1:]]
    return next(filter(None, (h.additional_properties.get(EPISODE_KEY) for h in holders)), None)


class MemConProvider(ContextProvider):
    """Recalls before each model call and observes each tool call.

    A `scope` function is given the `AgentSession`, and a `judge` the `AgentResponse`.
    """

    # It is a provider because only a provider's middleware runs inside the middleware that saves
    # history after each model call. A message added from further out would be saved.

    def __init__(
        self, memcon: MemCon, **options: Unpack[Options[AgentSession, AgentResponse[Any]]]
    ) -> None:
        super().__init__("memcon")
        self._binder = Binder(memcon, options)

    async def before_run(
        self,
        *,
        agent: SupportsAgentRun,
        session: AgentSession,
        context: SessionContext,
        state: dict[str, Any],
    ) -> None:
        asked = [message for message in context.input_messages if message.role == "user"]
        task = next((message.text for message in reversed(asked) if message.text), "")
        answers = any(
            content.type in ("function_approval_response", "function_result")
            for message in context.input_messages[-1:]
            for content in message.contents
        )
        saved = state.get("paused") if answers or not task else None
        for last in context.input_messages[-1:]:  # In a workflow, it is the previous agent's.
            saved = saved or last.additional_properties.get(EPISODE_KEY)
        link = await self._binder.open(session, task, saved=saved)
        calls = _Calls(link, agent)
        context.metadata[EPISODE_KEY] = link
        context.extend_middleware(self.source_id, [_Recall(calls), _Observe(calls)])

    async def after_run(
        self,
        *,
        agent: SupportsAgentRun,
        session: AgentSession,
        context: SessionContext,
        state: dict[str, Any],
    ) -> None:
        link, response = context.metadata.get(EPISODE_KEY), context.response
        if not isinstance(link, Link) or response is None:
            return
        response.additional_properties[EPISODE_KEY] = link.id
        for last in response.messages[-1:]:
            last.additional_properties[EPISODE_KEY] = link.id
        paused = response.user_input_requests or response.continuation_token
        state["paused"] = link.id if paused else None
        if not paused:
            await link.judge(response)
        await link.flush()


class _Calls:
    """One run's link, and the tool calls that its model has asked for and no tool has taken."""

    def __init__(self, link: Link[AgentResponse[Any]], agent: SupportsAgentRun) -> None:
        self.link = link
        self.agent = agent.name
        self.waiting: dict[str | None, Content] = {}
        client = getattr(agent, "client", None)
        settings = getattr(client, "function_invocation_configuration", {})
        self.shows_errors = bool(settings.get("include_detailed_errors"))

    async def take_response(self, response: ChatResponse[Any]) -> None:
        contents = [content for message in response.messages for content in message.contents]
        self.waiting = {c.call_id: c for c in contents if c.type == "function_call"}
        usage = response.usage_details or {}
        await self.link.record_usage(
            usage.get("input_token_count"), usage.get("output_token_count")
        )

    async def settle(self, messages: Sequence[Message]) -> None:
        """Observe the calls that were answered without a tool, as those to unknown tools are."""
        for content in (c for message in messages[-1:] for c in message.contents):
            if content.type == "function_result" and content.call_id in self.waiting:
                call = self.waiting.pop(content.call_id)
                text, failed = _text(content.result), content.exception is not None
                await self.link.observe(
                    self.agent, call.name or "", call.arguments, text, failed=failed
                )


class _Recall(ChatMiddleware):
    def __init__(self, calls: _Calls) -> None:
        self._calls = calls

    async def process(self, context: ChatContext, call_next: _Next) -> None:
        calls, messages, options = self._calls, context.messages, context.options
        await calls.settle(messages)
        if memory := await calls.link.recall(calls.agent):
            if _service_keeps_history(context):
                given = (options or {}).get("instructions")
                instructions = f"{given}\n\n{memory}" if given else memory
                context.options = {**(options or {}), "instructions": instructions}
            else:
                context.messages = [*messages, Message("user", [memory])]
        try:
            await call_next()
        finally:  # The middleware outside ours saves or sends again what it finds here.
            context.messages, context.options = messages, options
        if isinstance(context.result, ChatResponse):
            await calls.take_response(context.result)
        elif context.result is not None:
            context.result.with_result_hook(calls.take_response)


class _Observe(FunctionMiddleware):
    def __init__(self, calls: _Calls) -> None:
        self._calls = calls

    async def process(self, context: FunctionInvocationContext, call_next: _Next) -> None:
        calls = self._calls
        calls.waiting.pop(context.metadata.get("call_id"), None)
        name, arguments = context.function.name, dict(context.arguments)

        async def observe(result: object, *, failed: bool = False) -> None:
            await calls.link.observe(calls.agent, name, arguments, result, failed=failed)

        try:
            with calls.link.as_current():
                await call_next()
        except (MiddlewareTermination, UserInputRequiredException):
            raise
        except Exception as error:
            # What the framework hides from the model must not reach it later as a memory.
            await observe(error if calls.shows_errors else type(error).__name__, failed=True)
            raise
        await observe(_text(context.result))


def _service_keeps_history(context: ChatContext) -> bool:
    """Such a service keeps every message that it is sent, but not the instructions."""
    options = context.options or {}
    if options.get("conversation_id"):
        return True
    store = options.get("store")
    return bool(getattr(context.client, "STORES_BY_DEFAULT", False) if store is None else store)


def _text(result: object) -> str:
    if isinstance(result, Content):
        return (result.text or "") if result.type == "text" else f"[{result.type}]"
    if isinstance(result, list) and all(isinstance(item, Content) for item in result):
        return "\n".join(map(_text, result))
    return as_text(result)
