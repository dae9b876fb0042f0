"""Memory for Microsoft Agent Framework agents, alone or in workflows."""

from collections.abc import Awaitable, Callable
from typing import Any, Unpack

from memcon_adapters._frameworks import (
    EPISODE_KEY,
    Binder,
    Call,
    Entry,
    Note,
    Options,
    Run,
    tolerant,
    tool_names,
)
from memcon_adapters._text import as_text
from memcon_async import MemCon, MissingExtraError

try:
    from agent_framework import (
        AgentResponse,
        AgentSession,
        ChatContext,
        ChatMiddleware,
        ChatResponse,
        ChatResponseUpdate,
        Content,
        ContextProvider,
        FunctionInvocationContext,
        FunctionMiddleware,
        HistoryProvider,
        Message,
        MiddlewareTermination,
        SessionContext,
        SupportsAgentRun,
    )
    from agent_framework.exceptions import UserInputRequiredException

    from memcon_adapters._frameworks.agent_framework_messages import (
        compacted,
        entries_of,
        mark,
        with_memory,
    )
except ImportError as error:
    raise MissingExtraError("The Agent Framework adapter", "agent-framework") from error

__all__ = ["MemConProvider", "episode_id"]

_Next = Callable[[], Awaitable[None]]

_HANDOFF_PREFIX = "handoff_to_"
_HANDED_KEY = "memcon_handed_over"


def episode_id(response: AgentResponse[Any]) -> str | None:
    """Return the id of the episode behind an agent's response, or a workflow's output."""
    holders: list[AgentResponse[Any] | Message] = [response, *response.messages[-1:]]
    marked = next(filter(None, (h.additional_properties.get(EPISODE_KEY) for h in holders)), None)
    notes = (entry.note for entry in reversed(entries_of(response.messages)))
    return marked or next((note.episode for note in notes if note), None)


class MemConProvider(ContextProvider):
    """Recalls before each model call and observes each tool call.

    It runs inside all other middleware, wherever it is listed. A `scope` or `user` function is
    given the `AgentSession`, and a `judge` the `AgentResponse`.
    """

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
        given = context.input_messages
        # In a workflow, another agent may have begun a newer episode than this session knows of.
        handed = [m for m in given if _HANDED_KEY in m.additional_properties]
        ids = [entry.note.episode for entry in entries_of(given) if entry.note]
        ids += (message.additional_properties.pop(_HANDED_KEY) for message in handed)
        saved = ids[-1] if ids else state.get("episode")
        run = Run(self._binder, await self._binder.owner(session), saved)
        run.past = [Entry.of(data) for data in state.get("outline", ())]
        run.retrying = state.get("asking", False)
        await run.find([], sure=False)
        approvals = [c for m in given for c in m.contents if c.type == "function_approval_response"]
        run.record.expect(c.function_call.call_id or "" for c in approvals if c.function_call)

        model = context.metadata[EPISODE_KEY] = _AtModel(run, agent, session, state, handed)
        with tolerant("get_middleware", run.id):
            others = context.get_middleware
            # The providers that are listed after this one have yet to add their middleware.
            context.get_middleware = lambda: [*others(), model, _AtTool(run, agent.name)]  # type: ignore[method-assign]

    async def after_run(
        self,
        *,
        agent: SupportsAgentRun,
        session: AgentSession,
        context: SessionContext,
        state: dict[str, Any],
    ) -> None:
        model, response = context.metadata.get(EPISODE_KEY), context.response
        if not isinstance(model, _AtModel) or response is None:
            return
        run, entries = model.run, entries_of(response.messages)
        await run.open([], agent.name)  # If no model was called, no text is known to be safe.
        state["episode"] = response.additional_properties[EPISODE_KEY] = run.id
        for last in response.messages[-1:]:
            last.additional_properties[EPISODE_KEY] = run.id
        calls = [call for reply in run.past[-1:] for call in reply.calls.values()]
        paused = response.user_input_requests or response.continuation_token
        if paused:
            state["outline"] = [entry.data() for entry in run.past]
        elif any(call.tool.startswith(_HANDOFF_PREFIX) for call in calls):
            await run.record.told(entries, agent.name, sent=False)
            # The next agent is given the user's own message, and perhaps nothing of this one's.
            for message in [m for m in context.input_messages if m.role == "user"][-1:]:
                message.additional_properties[_HANDED_KEY] = run.id
        else:
            answers = [entry.text for entry in entries[-1:] if entry.role == "assistant"]
            await run.end(entries, "".join(answers), agent.name, response)
        await run.flush()


class _AtModel(ChatMiddleware):
    def __init__(
        self,
        run: Run[AgentResponse[Any]],
        agent: SupportsAgentRun,
        session: AgentSession,
        state: dict[str, Any],
        handed: list[Message],
    ) -> None:
        self.run = run
        self._agent = agent
        self._session_id, self._state = session.session_id, state
        self._handed = handed

    async def process(self, context: ChatContext, call_next: _Next) -> None:
        run, messages = self.run, context.messages
        held = (context.options or {}).get("conversation_id")
        if isinstance(held, str):  # OpenAI's ids of conversations last; those of responses do not.
            run.held_as(held, lasting=held.startswith("conv_"))
        providers = getattr(self._agent, "context_providers", ())
        others = {p.source_id for p in providers if not isinstance(p, HistoryProvider)}
        entries = entries_of(messages, not_from=others)
        run.out_of_view = self._state.get("compacted", ())
        if run.may_branch and run.id == self._state.get("episode") and not self._handed:
            run.leave_if_emptied(entries)
        if not held:
            run.in_thread(self._session_id, entries)
        tools = tool_names((context.options or {}).get("tools") or ())
        request = await run.prepare(
            entries, self._agent.name, tools=tools, heard=bool(self._handed)
        )
        self._state.update(episode=run.id, asking=True)
        self._handed = []
        context.messages = with_memory(context, request)
        try:
            await call_next()
        finally:  # The middleware outside ours saves or sends again what it finds here.
            context.messages = messages

        marked: set[str] = set()

        def take_update(update: ChatResponseUpdate) -> ChatResponseUpdate:
            mark(update.contents, request.note, marked)  # The history is built from the updates.
            return update

        async def take_response(response: ChatResponse[Any]) -> None:
            # The client compacts after all middleware, and the history keeps no sign of it.
            self._state["compacted"] = compacted(messages)
            await self._take(response, request.note)

        if isinstance(context.result, ChatResponse):
            await take_response(context.result)
        elif context.result is not None:
            context.result.with_transform_hook(take_update).with_result_hook(take_response)

    async def _take(self, response: ChatResponse[Any], note: Note) -> None:
        mark([content for m in response.messages for content in m.contents], note, set())
        replies = [entry for entry in entries_of(response.messages) if entry.role == "assistant"]
        calls = {id: call for reply in replies for id, call in reply.calls.items()}
        usage, run = response.usage_details or {}, self.run
        await run.replied(
            Entry("assistant", response.text, calls=calls, note=note),
            usage.get("input_token_count"),
            usage.get("output_token_count"),
        )
        run.record.expect(id for id in calls if not calls[id].tool.startswith(_HANDOFF_PREFIX))
        self._state.pop("outline", None)
        self._state.pop("asking", None)
        if response.conversation_id:  # The service has kept it, and we will not see it again.
            self._state["outline"] = [entry.data() for entry in run.past]
            if not calls:
                run.keep_as(response.conversation_id)


class _AtTool(FunctionMiddleware):
    def __init__(self, run: Run[AgentResponse[Any]], agent: str | None) -> None:
        self._run = run
        self._agent = agent

    async def process(self, context: FunctionInvocationContext, call_next: _Next) -> None:
        record, id = self._run.record, context.metadata.get("call_id", "")
        call = Call.of(context.function.name, as_text(dict(context.arguments)))
        try:
            with self._run.as_current():
                await call_next()
        except (MiddlewareTermination, UserInputRequiredException):
            record.expect_not(id)
            raise
        except Exception as error:
            await record.ran(id, self._agent, call, error)
            raise
        if not (isinstance(context.result, Content) and context.result.user_input_request):
            await record.ran(id, self._agent, call)
