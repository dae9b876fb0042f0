"""Codex's lines: items of OpenAI's Responses API, and events that tell what the user did."""

import re
from collections.abc import Mapping

from memcon_async.records._requests import REJECTED, own_words
from memcon_async.records.readers import _values as values
from memcon_async.records.readers._conversation import Call, Passed, Result, Said
from memcon_async.records.readers._values import Fields
from memcon_async.records.readers.formats import read_message
from memcon_async.records.readers.sessions._log import Line, Session

_HEADERS = r"(?:[\w ]+: .*\n){0,3}"
_EXIT = re.compile(rf"{_HEADERS}(?:Process exited with code|Exit code:) (-?\d+)\n{_HEADERS}Output:")
_REFUSAL = re.compile(rf"{_HEADERS}.{{0,80}}\b(?:rejected|aborted) by (?:the )?user\b.{{0,40}}")
_NOT_RUN = ("apply_patch verification failed", "failed to parse function arguments")
_AFTER_EDITORS_NOTES = "## My request for Codex:"


def read(given: Fields, line: Line, session: Session) -> None:
    item = values.fields("its payload", given.get("payload"))
    kind, done = item.get("type"), item.get("item")
    if values.fields("its metadata", given.get("metadata") or {}).get("compaction_output"):
        line.events.append(Passed("injected message"))
    elif given["type"] == "response_item":
        _read_item(item, line)
    elif kind == "user_message":
        _hear(item.get("message"), line, session)
    elif (
        kind == "item_completed" and isinstance(done, Mapping) and done.get("type") == "UserMessage"
    ):
        parts = [
            values.fields("a part", it) for it in values.listed("content", done.get("content"))
        ]
        _hear("\n".join(values.text(part.get("text")) for part in parts), line, session)
    elif kind == "turn_aborted" and item.get("reason") in (None, "interrupted"):
        line.act = "stop"
    elif kind in ("task_started", "turn_started"):
        session.turn, session.working = values.name(item.get("turn_id")), False
    elif kind == "thread_rolled_back":
        asked = [number for number, it in enumerate(session.lines) if it.act == "request"]
        undone = asked[::-1][: values.count("num_turns", item.get("num_turns"))]
        session.rewind(min(undone, default=len(session.lines)))
    elif given["type"] == "session_meta":
        session.subagent |= isinstance(item.get("source"), Mapping) and "subagent" in item["source"]
    else:
        line.events.append(Passed(given["type"]))


def _hear(typed: object, line: Line, session: Session) -> None:
    words = values.text(typed).rpartition(_AFTER_EDITORS_NOTES)[2].strip()
    line.act, line.id = "aside" if session.working else "request", session.turn
    line.events.append(Said("user", words or "[image]"))
    session.working = session.turn is not None


def _read_item(item: Fields, line: Line) -> None:
    for event in read_message(item, tags=False)[0]:
        if isinstance(event, Result):
            line.events.append(_with_status(event))
        elif not isinstance(event, Said) or event.role == "assistant":
            line.events.append(event)
        elif event.role == "user" and (words := own_words(event.text)):
            line.act, line.events = "echo", [Said("user", words)]
        else:
            line.events.append(Passed("injected message"))
    if "call_id" not in item:  # It ran at the provider, so no later line answers it.
        line.events += [
            Result(it.id, it.tool, "") for it in line.events[-1:] if isinstance(it, Call)
        ]


def _with_status(result: Result) -> Result:
    """Read how a call ended, which Codex writes into its output among timings and counts."""
    given = values.decoded(result.text)
    if ended := _EXIT.match(result.text):
        code, output = ended[1], result.text[ended.end() :].removeprefix("\n")
    elif isinstance(given, dict) and given.keys() == {"output", "metadata"}:
        code = str(values.fields("metadata", given["metadata"]).get("exit_code", 0))
        output = values.text(given["output"])
    elif _REFUSAL.fullmatch(result.text):
        return result._replace(text=REJECTED, failed=True)
    else:
        return result._replace(failed=result.failed or result.text.startswith(_NOT_RUN))
    failed = code != "0"
    return result._replace(text=f"Exit code {code}\n" * failed + output, failed=failed)
