"""The session logs of coding agents, in which each line is a message or a note.

A session holds several tasks, so it is split into runs where the user makes a new request.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from memcon_async.errors import UsageError
from memcon_async.records._requests import REJECTED, is_follow_up
from memcon_async.records.readers import _values as values
from memcon_async.records.readers._conversation import (
    Call,
    Conversation,
    Passed,
    Result,
    Said,
    is_reply,
)
from memcon_async.records.readers._values import Fields
from memcon_async.records.readers.sessions import claude_code, codex
from memcon_async.records.readers.sessions._log import Line, Session

_OF_OTHER_LOGS = {
    *("task", "steps", "messages", "contents", "conversation", "conversations", "role"),
    *("inputs", "output", "outputs", "request", "response", "choices"),
}
_OF_LINES = {"session_id", "payload", "uuid", "leaf_uuid", "snapshot"}


class Sessions:
    """Takes the lines of sessions in their order, and then gives their runs."""

    def __init__(self, passed: Counter[str]) -> None:
        self._passed = passed
        self._sessions: dict[str | None, Session] = {}
        self._id: str | None = None

    def take(self, given: Fields, place: object) -> bool:
        """Keep a line, or return `False` if it is no session's."""
        other = given.keys() & _OF_OTHER_LOGS or isinstance(given.get("input"), list | str)
        if (other and "parent_uuid" not in given) or not isinstance(given.get("type"), str):
            return False
        if not (self._sessions or given.keys() & _OF_LINES):
            return False
        payload = given.get("payload")
        opens = given["type"] == "session_meta" and isinstance(payload, Mapping)
        self._id = (
            values.name(given["payload"].get("id") if opens else given.get("session_id"))
            or self._id
        )
        session = self._sessions.setdefault(self._id, Session(self._id, self._passed))
        line = Line(place, given.get("timestamp"))
        try:
            # The call that began a subagent is a step of its caller's, with its report as result.
            if session.subagent or values.flag("isSidechain", given.get("is_sidechain")):
                line.events.append(Passed("subagent's line"))
            else:
                (claude_code if payload is None else codex).read(given, line, session)
        except UsageError as error:
            line.fault = str(error)
        self._passed.update(it.kind for it in line.events if isinstance(it, Passed))
        line.events = [it for it in line.events if not isinstance(it, Passed)]
        session.lines.append(line)
        return True

    def records(self) -> Iterator[tuple[Any, dict[str, Any] | str]]:
        """Yield each run's place, with its record or its fault, and forget the sessions."""
        sessions, self._sessions, self._id = self._sessions, {}, None
        for session in sessions.values():
            for number, lines in enumerate(_split(session), 1):
                first, chat = lines[0], Conversation()
                try:
                    for line in lines:
                        _add(chat, line)
                except UsageError as error:
                    yield line.place, str(error)
                    continue
                if not (chat.steps or any(said["role"] == "assistant" for said in chat.dialogue)):
                    self._passed["unanswered request"] += 1
                    continue
                # A copy of the session keeps the first line's id, and so adds no second run.
                record = {"id": first.id or f"{session.id}-{number}", "created_at": first.time}
                record |= {"session_id": session.id, "trace_ids": [session.id]}
                yield first.place, record | {"task": first.command, "messages": chat}


def _add(chat: Conversation, line: Line) -> None:
    if line.fault:
        raise UsageError(line.fault)
    for event in line.events:
        chat.add(event)
    while line.act == "stop" and chat.answer(Result(None, None, REJECTED, failed=True)):
        pass


def _split(session: Session) -> list[list[Line]]:
    """Return the lines of each task."""
    runs: list[list[Line]] = []
    typed = any(line.act == "request" for line in session.lines)
    command: Line | None = None
    reply: str | None = None  # The agent's last words, once it has answered the user.
    stopped = False
    for line in session.lines:
        acted = [it for it in line.events if isinstance(it, Call) or is_reply(it)]
        said = "".join(it.text for it in line.events if isinstance(it, Said))
        if line.act == "echo" and typed:
            continue
        if line.act == "command":
            command = line
            session.passed["slash command"] += 1
        elif line.act == "settled":
            command = None if runs else command  # What the agent does next is the earlier task's.
        elif line.act in ("request", "echo"):
            if not runs or not (stopped or reply is None or is_follow_up(said, reply)):
                runs.append([])
            command, reply, stopped = None, None, False
        elif acted:
            if command:  # It was no setting, since it has put the agent to work.
                runs.append([command])
                session.passed["slash command"] -= 1
            command, reply = None, said
            stopped = stopped and all(map(is_reply, acted))
        refused = (it.text.startswith(REJECTED) for it in line.events if isinstance(it, Result))
        stopped = stopped or line.act == "stop" or any(refused)
        if line.fault and not runs:
            runs.append([])
        if runs:
            runs[-1].append(line)
        elif line.events:
            session.passed["line before any request"] += 1
    return runs
