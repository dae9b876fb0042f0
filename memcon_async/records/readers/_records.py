"""A record to import, which is an export's, a list of steps or a chat, and the export's form."""

import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple, get_args

from memcon_async.errors import UsageError
from memcon_async.records import Cue, Origin, Step, Turn
from memcon_async.records import checks as check
from memcon_async.records.readers import _values as values
from memcon_async.records.readers._chats import read_chat, request_user
from memcon_async.records.readers._values import Fields
from memcon_async.records.readers.formats import is_message, pydantic_ai, swe_agent
from memcon_async.records.stored import Removed, Whole, steps_from

VERSION = 3


class Run(NamedTuple):
    task: str
    success: bool | None
    score: float | None
    goal_type: str | None
    steps: list[Step]
    dialogue: list[Turn]
    characters: int
    judged: bool = False
    passed: Sequence[str] = ()
    """The kind of each item that was passed over."""


class Note(NamedTuple):
    """An insight."""

    text: str
    origin: Origin = "user"
    sources: tuple[str, ...] = ()
    vetted: bool = False
    pinned: bool = False
    approved: bool = False
    cue: Cue = Cue()


class Record(NamedTuple):
    """A checked record, whose text is not yet masked. Only an export is archived or has copies."""

    id: str | None
    content: Run | Note | Removed
    user: str | None = None
    exported: bool = False
    created_at: float | None = None
    archived: bool = False
    copies: int = 1
    overrules: bool = False
    """Its outcome comes from a table of outcomes, and so replaces any that its run has."""


class Checked(dict[str, Any]):
    """A record's fields, with what they were read as, so that they are not read twice."""

    def __init__(self, fields: Fields, *, overrules: bool = False) -> None:
        super().__init__(fields)
        self.record = read_record(fields)._replace(overrules=overrules)


class NoRunError(UsageError):
    """A record is in none of the known forms."""


def record_fields(given: object) -> dict[str, Any]:
    """Return a record with its keys in snake case. A bare list of messages is a chat."""
    if isinstance(given, list | tuple) and given and is_message(given[0]):
        given = {"messages": given}
    if not isinstance(given, Mapping):
        raise NoRunError(f"it must be an object with a task and steps, not {type(given).__name__}")
    record = values.fields("it", given)
    if swe_agent.fits(record) and "steps" not in record:
        return swe_agent.as_run(record) | record
    if "task_completion_pass" in record:  # STATE-Bench's verdict.
        return {"success": record["task_completion_pass"]} | record
    messages = record.get("messages")
    opening = messages[0] if isinstance(messages, list) and messages else None
    if isinstance(opening, Mapping) and pydantic_ai.fits(opening):  # It has these on each message.
        return {
            "id": opening.get("conversation_id"),
            "created_at": opening.get("timestamp"),
        } | record
    return record


def read_record(given: object) -> Record:
    """Read a record of any known form, or raise a `UsageError` that says what is wrong with it."""
    if isinstance(given, Checked):
        return given.record
    record = record_fields(given)
    kind = str(record.get("kind")).strip().lower()
    # Other tools' logs may use an export's keys for something else.
    exported = kind in ("episode", "insight") or (kind == "removed" and "plans" in record)
    if exported and values.count("version", record.get("version"), least=1) > VERSION:
        raise UsageError(f"its version is {record['version']}: upgrade memcon-async to read it")
    if exported and kind == "removed":
        return Record(None, _removed(record))
    id, user = values.name(record.get("id")), record.get("user")
    user = request_user(record) if user is None else user
    id = id and check.key("id", id)
    user = None if user == "" else check.user(values.name(user) or user)
    content = _note(record) if kind == "insight" else _run(record)
    created_at = values.timestamp(record.get("created_at"))
    if not exported:
        return Record(id, content, user, created_at=created_at)
    if isinstance(content, Run) and content.success is not None:
        content = content._replace(judged=values.flag("judged", record.get("judged")))
    archived = values.flag("archived", record.get("archived"))
    copies = values.count("count", record.get("count"), least=1)
    return Record(id, content, user, exported, created_at, archived, copies)


def _required(record: Fields, key: str, whose: str = "it") -> Any:
    if key not in record:
        raise UsageError(f"{whose} has no {key!r}")
    return record[key]


def _run(record: Fields) -> Run:
    task, given, dialogue = record.get("task"), record.get("steps"), record.get("dialogue")
    # Beside a chat's messages, `steps` may be empty, or a count, or another program's.
    opening = given[0] if isinstance(given, list | tuple) and given else None
    has_steps = isinstance(opening, Mapping) and "action" in values.fields("step 1", opening)
    if not has_steps and is_message(record):
        raise UsageError(
            "it is one chat message: give each chat as a list of messages, as `jq -cs .` makes one"
        )
    if chat := None if has_steps else read_chat(record):
        task = task if isinstance(task, str) and task.strip() else chat.task
        given, dialogue = chat.steps, chat.dialogue
    elif task is None or given is None:
        missing = "task" if task is None else "steps"
        raise (NoRunError if task is None and given is None else UsageError)(
            f"it has no {missing!r}, and no messages in a form that is understood: "
            f"its keys are {check.shown(list(record))}"
        )
    task = check.text("task", task, blank=False)
    success, score = values.outcome(record)
    goal_type = _label("goal_type", record.get("goal_type"))
    check.room(len(values.listed("steps", given)), 0)
    steps = [_step(step, f"step {n}") for n, step in enumerate(given, 1)]
    turns = dialogue if isinstance(dialogue, list | tuple) else ()
    said = [_said(turn, f"turn {n}") for n, turn in enumerate(turns, 1)]
    characters = sum(len(step.action) + len(step.observation) for step in steps)
    characters += sum(len(turn.text) for turn in said)
    check.room(len(steps), characters)
    passed = chat.passed if chat else ()
    return Run(task, success, score, goal_type, steps, said, characters, passed=passed)


def _label(what: str, value: object) -> str | None:
    value = value.strip() or None if isinstance(value, str) else values.name(value) or value
    return check.label(what, value)


def _said(given: object, what: str) -> Turn:
    turn = values.fields(what, given)
    return Turn(
        check.label(f"{what}'s role", _required(turn, "role", what)) or "user",
        check.text(f"{what}'s text", _required(turn, "text", what)),
        values.count(f"{what}'s step", turn.get("step")),
        _label(f"{what}'s agent", turn.get("agent")),
    )


def _step(given: object, what: str) -> Step:
    step = values.fields(what, given)
    return Step(
        check.text(f"{what}'s action", _required(step, "action", what)),
        check.text(f"{what}'s observation", values.text(_required(step, "observation", what))),
        _label(f"{what}'s agent", step.get("agent")),
        values.failed(step),
    )


def _note(record: Fields) -> Note:
    origin = record.get("origin", "user")
    if origin not in get_args(Origin):
        raise UsageError(f"origin must be one of {', '.join(get_args(Origin))}")
    sources = values.listed("sources", record.get("sources") or [])
    ids = tuple(check.key("a source", values.name(source) or source) for source in sources)
    text = check.text("text", _required(record, "text"), blank=False)
    marks = {it: values.flag(it, record.get(it)) for it in ("vetted", "pinned", "approved")}
    cue = _cue(values.fields("cue", record.get("cue") or {}))
    return Note(text, origin, ids, cue=cue, **marks)


def _cue(given: Fields) -> Cue:
    found: dict[str, Any] = {}
    for name in given.keys() & Cue._fields:
        what = f"the cue's {name}"
        if isinstance(Cue._field_defaults[name], str):
            found[name] = check.text(what, given[name])
        else:
            read = _digest if name == "witnesses" else check.text
            found[name] = tuple(read(what, it) for it in values.listed(what, given[name]))
    if found.get("matter") and not re.fullmatch("[0-9a-f]{32}", found["matter"]):
        raise UsageError("the cue's matter must be as it was exported")
    return Cue(**found)


def _removed(record: Fields) -> Removed:
    plans, lessons = (values.listed(name, _required(record, name)) for name in Removed._fields)
    ways = [_digest("plans", way) for way in plans]
    return Removed(ways, [check.key("a lesson's key", key) for key in lessons])


def _digest(what: str, value: object) -> int:
    if type(value) is not int or not 0 <= value < 2**48:
        raise UsageError(f"{what} must be as they were exported, not {check.shown(value)}")
    return value


def export_removed(removed: Removed) -> dict[str, Any]:
    return {"version": VERSION, "kind": "removed", **removed._asdict()}


def export_record(memory: Whole) -> dict[str, Any]:
    record = {
        "version": VERSION,
        "kind": memory.kind,
        "id": memory.id,
        "created_at": datetime.fromtimestamp(memory.created_at, UTC).isoformat(),
        "archived": memory.archived,
        **memory.body,
    }
    if memory.kind == "insight":
        return record | {"count": memory.copies}
    record["steps"] = [
        {"action": action, "observation": observation}
        | ({"agent": agent} if agent else {})
        | ({"failed": True} if failed else {})
        for action, observation, agent, failed in steps_from(memory.body["steps"])
    ]
    return record
