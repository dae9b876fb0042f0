"""Claude Code's lines. Those of the conversation hold a message of Anthropic's.

They form a tree, which forks at parallel calls and where the user went back. Only the second
kind of fork leaves a branch behind, so the lines are taken in their order.
"""

import re
from collections.abc import Mapping

from memcon_async.records._requests import REJECTED, own_words
from memcon_async.records.readers import _values as values
from memcon_async.records.readers._conversation import Event, Passed, Result, Said
from memcon_async.records.readers._stray import refuse_stray_calls
from memcon_async.records.readers._values import Fields
from memcon_async.records.readers.formats import read_message
from memcon_async.records.readers.sessions._log import Line, Session

_NOT_TYPED = ("is_meta", "is_compact_summary", "is_api_error_message")
_COMMAND = re.compile(r"(?s)<command-(name|args)>(.*?)(?:</command-\1>|\Z)")
_COMMANDS_OUTPUT = "<local-command-std"
_TAGS = r"(?!pasted)(?:[a-z]+-|ide_)[\w-]+"
"""Its own have hyphens, which leaves the user a <bug_report> or an <error_log>."""
_NOTICES = ("<task-notification>", "Stop hook feedback:")
"""These come in the user's name, with sentences that are outside any tag."""
_REFUSAL = re.compile(
    r"(?s)(?:The user doesn't want to (?:proceed|take)|Permission for this tool use was denied"
    r"(?=.*[Tt]he user said:))(?:.*?[Tt]he user said:(.*))?"
)
_ERROR_TAG = re.compile(r"\A<tool_use_error>|</tool_use_error>\Z")
_AFTER_A_REASON = "\n\nNote: The user's next message"
_STOP = "[Request interrupted by user"


def read(given: Fields, line: Line, session: Session) -> None:
    line.id = values.name(given.get("uuid"))
    if line.id in session.numbers:  # A resumed session may write its lines again.
        line.id = None
        return
    if not (session.numbers or given.keys() & {"message", "uuid", "agent_id"}):
        refuse_stray_calls({given["type"]: given})  # It may be another program's log.
    for event in _events(given):
        if isinstance(event, Said) and event.role == "user":
            _hear(event.text, line)
        else:
            line.events.append(_with_reason(event, given) if isinstance(event, Result) else event)
    if given["type"] == "system" and str(given.get("content")).startswith(_COMMANDS_OUTPUT):
        line.act = "settled"
    if line.act == "request" and (given["type"] == "attachment" or len(line.events) > 1):
        line.act = "aside"
    if line.act == "request":
        parent = values.name(given.get("parent_uuid"))
        session.rewind(session.numbers.get(parent, len(session.lines)))
    if line.id:
        session.numbers[line.id] = len(session.lines) + 1


def _events(given: Fields) -> list[Event]:
    kind, message, attached = given["type"], given.get("message"), given.get("attachment")
    if isinstance(attached, Mapping) and attached.get("type") == "queued_command":
        message = {"role": "user", "content": attached.get("prompt")}
    elif kind not in ("user", "assistant") and not (
        isinstance(message, Mapping) and "uuid" in given
    ):
        return [Passed(kind)]
    message = values.fields("its message", message)
    marked = any(values.flag(key, given.get(key)) for key in _NOT_TYPED)
    if marked or message.get("model") == "<synthetic>":
        return [Passed("injected message")]
    return read_message({"role": kind} | message, tags=False)[0]


def _hear(text: str, line: Line) -> None:
    if text.startswith(_STOP):
        line.act = "stop"
    elif text.lstrip().startswith(_NOTICES):
        line.events.append(Passed("injected message"))
    elif words := own_words(text, _TAGS):
        line.act = "request"
        line.events.append(Said("user", words))
    elif named := _COMMAND.findall(text):
        line.act, line.command = "command", " ".join(part for _, part in named).strip()
    else:
        line.act = "settled" if text.startswith(_COMMANDS_OUTPUT) else line.act
        line.events.append(Passed("injected message"))


def _with_reason(result: Result, given: Fields) -> Result:
    """Put the user's own reason for refusing a call in place of the program's wording."""
    if result.failed and (refusal := _REFUSAL.match(result.text)):
        reason = own_words(refusal[1] or "", _TAGS)
    elif result.failed and (given.get("holds_persons_words") or result.text.startswith(_STOP)):
        reason = "" if result.text.startswith(_STOP) else result.text
    else:
        return result._replace(text=_ERROR_TAG.sub("", result.text)) if result.failed else result
    return result._replace(text=f"{REJECTED} {reason.partition(_AFTER_A_REASON)[0]}".strip())
