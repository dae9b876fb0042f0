"""Memory for Google's Agent Development Kit."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, Unpack

from memcon_adapters._frameworks import NOTE_KEY, Binder, Call, Entry, Note, Options, Run, Team
from memcon_adapters._recent import Recent
from memcon_adapters._text import as_text
from memcon_async import MemCon, MissingExtraError

try:
    from google.adk.agents import Context, InvocationContext, LlmAgent
    from google.adk.events import Event
    from google.adk.models.llm_request import LlmRequest
    from google.adk.plugins import BasePlugin
    from google.adk.sessions import Session

    from memcon_adapters._frameworks.adk_contents import call_ids, entries_of, read, with_memory
except ImportError as error:
    raise MissingExtraError("The ADK adapter", "adk") from error

__all__ = ["MemConPlugin", "episode_id"]

_NAME = "memcon"
_ANSWER = "set_model_response"


def episode_id(source: Event | Session) -> str | None:
    """Return the id of the episode behind a model's event, or a session's latest."""
    events = source.events if isinstance(source, Session) else [source]
    notes = (Note.within(event.custom_metadata) for event in reversed(events))
    return next((note.episode for note in notes if note), None)


class MemConPlugin(BasePlugin):
    """Recalls before each model call and observes each tool call, for every agent of an app.

    A `scope` or `user` function is given the `Context`, and a `judge` the last answer's `Event`.
    """

    def __init__(self, memcon: MemCon, **options: Unpack[Options[Context, Event]]) -> None:
        super().__init__(_NAME)
        self._binder = Binder(memcon, options)
        self._teams: Recent[Team[Event] | None] = Recent()
        self._notes: Recent[Note | None] = Recent()
        self._running: Recent[ExitStack] = Recent()

    async def before_agent_callback(self, *, agent: Any, callback_context: Context) -> None:
        """Plugins are called before an agent's own callbacks, which may still redact or block."""
        if isinstance(agent, LlmAgent):
            agent.before_model_callback = _last(_at_model, agent.canonical_before_model_callbacks)
            agent.before_tool_callback = _last(_at_tool, agent.canonical_before_tool_callbacks)

    async def on_event_callback(
        self, *, invocation_context: InvocationContext, event: Event
    ) -> None:
        key = event.invocation_id, event.author, event.branch
        team, note = self._teams.get(event.invocation_id), self._notes.get(key)
        replies = [] if event.partial else read(event.content)
        if not (team and key in team.runs and replies and replies[0].role == "assistant"):
            return
        run, reply = team.runs[key], replies[0]
        if note:  # ADK itself makes the reply that follows a structured answer.
            self._notes.keep(key, None)
            note = replace(note, outputs=[id for id, c in reply.calls.items() if c.tool == _ANSWER])
            event.custom_metadata = {**(event.custom_metadata or {}), NOTE_KEY: note.mark()}
            reply, used = replace(reply, note=note), event.usage_metadata
            counts = (used.prompt_token_count, used.candidates_token_count) if used else (0, 0)
            await run.replied(reply, *counts)
            run.record.expect(reply.calls)
        if not reply.calls:
            del team.runs[key]
            await run.record.said([reply], event.author, check=False)

    async def after_tool_callback(
        self, *, tool: Any, tool_args: dict[str, Any], tool_context: Context, result: Any
    ) -> None:
        await self._ran(Call.of(tool.name, tool_args), tool_context, None)

    async def on_tool_error_callback(
        self, *, tool: Any, tool_args: dict[str, Any], tool_context: Context, error: Exception
    ) -> None:
        if isinstance(error, Exception):  # ADK reports a cancellation here too.
            await self._ran(Call.of(tool.name, tool_args), tool_context, error)

    async def after_run_callback(self, *, invocation_context: InvocationContext) -> None:
        id = invocation_context.invocation_id
        events = [it for it in invocation_context.session.events if it.invocation_id == id]
        waiting = {call for event in events for call in event.long_running_tool_ids or ()}
        waiting -= {it.id for event in events for it in event.get_function_responses()}
        last = next((event for event in reversed(events) if event.content), None)
        ended = not (waiting or invocation_context.is_aborted or (events and events[-1].error_code))
        if (team := self._teams.get(id)) and ended and last and last.is_final_response():
            await team.lead.end([], "", None, last)
        await self.on_run_error_callback(invocation_context=invocation_context)

    async def on_run_error_callback(
        self, *, invocation_context: InvocationContext, error: Exception | None = None
    ) -> None:
        if team := self._teams.get(invocation_context.invocation_id):
            self._teams.keep(invocation_context.invocation_id, None)
            await team.lead.flush()

    async def _team(self, context: Context) -> Team[Event]:
        if (team := self._teams.get(context.invocation_id)) is None:
            session, owner = context.session, await self._binder.owner(context)
            lead = Run(self._binder, owner, episode_id(session))
            marked = [it.author for it in session.events if Note.within(it.custom_metadata)]
            # An agent's own last reply says nothing of the turns that others have taken since.
            lead.may_branch = marked[-1:] == [context.agent_name]
            opening = [entry for event in session.events[:1] for entry in read(event.content)]
            lead.in_thread((session.app_name, session.user_id, session.id), opening)
            team = self._teams.get(context.invocation_id) or Team(lead)
        self._teams.keep(context.invocation_id, team)
        return team

    async def _prepare(self, context: Context, request: LlmRequest) -> None:
        team, key, agent = await self._team(context), _key(context), context.agent_name
        own = [event for event in context.session.events if event.author == agent]
        asked = "".join(entry.text for entry in read(context.user_content))
        entries = entries_of(request.contents, own, asked)
        memory = await team.prepare(key, entries, agent, list(request.tools_dict))
        self._notes.keep(key, memory.note)
        request.contents = with_memory(request.contents, memory)

    async def _begin(self, context: Context) -> None:
        run, id = await self._call(context)
        if answer := context.tool_confirmation:
            given = answer.payload if isinstance(answer.payload, dict) else {}
            if not answer.confirmed and (reason := given.get("reason")):
                told = Entry("tool", as_text(reason), id, failed=True, reason=as_text(reason))
                await run.record.told([told], None)
        running = self._running.keep((_key(context), context.function_call_id), ExitStack())
        running.enter_context(run.as_current())

    async def _ran(self, call: Call, context: Context, error: Exception | None) -> None:
        if running := self._running.get((_key(context), context.function_call_id)):
            running.close()
            (run, id), answer = await self._call(context), context.tool_confirmation
            refused = answer is not None and not answer.confirmed
            if not (context.actions.requested_tool_confirmations or call.tool == _ANSWER):
                await run.record.ran(id, context.agent_name, call, error, failed=refused)

    async def _call(self, context: Context) -> tuple[Run[Event], str]:
        """Return a call's run and id. After a pause, the run has yet to find its episode."""
        run = (await self._team(context)).run(_key(context))
        for event in reversed(context.session.events):
            for index, id in call_ids(event.content).items() if event.content else ():
                call = event.content.parts[index].function_call  # type: ignore[union-attr,index]
                if call and call.id == context.function_call_id:
                    note = Note.within(event.custom_metadata)
                    await run.find([replace(read(event.content)[0], note=note)], sure=False)
                    return run, id
        return run, ""


def _key(context: Context) -> tuple[str, str, str | None]:
    return context.invocation_id, context.agent_name, context.branch


def _last(ours: Callable[..., Any], callbacks: Sequence[Any]) -> list[Any]:
    return [*(callback for callback in callbacks if callback is not ours), ours]


def _plugin(context: Context) -> MemConPlugin | None:
    """An agent keeps our callbacks, but may also serve an app that has no such plugin."""
    plugin = context.get_invocation_context().plugin_manager.get_plugin(_NAME)
    return plugin if isinstance(plugin, MemConPlugin) else None


async def _at_model(callback_context: Context, llm_request: LlmRequest) -> None:
    if plugin := _plugin(callback_context):
        await plugin._prepare(callback_context, llm_request)


async def _at_tool(tool: Any, args: dict[str, Any], tool_context: Context) -> None:
    if plugin := _plugin(tool_context):
        await plugin._begin(tool_context)
