"""The one form that every format is read into: what was said, calls, and their results.

Only tool calls become steps, so that plans and lessons are about tools. All that was said,
the system prompt included, is kept beside them as the run's dialogue.
"""

from collections import deque
from dataclasses import dataclass
from typing import Any, NamedTuple

from memcon_async.errors import UsageError
from memcon_async.records import checks as check
from memcon_async.records import tool_action
from memcon_async.records._requests import is_greeting, own_words
from memcon_async.records.readers import _values as values

ANSWER = "final_result"
"""Pydantic AI has a model give a structured answer by calling this, which is no tool."""
_ITEM = "fc_"


class Said(NamedTuple):
    role: str
    text: str


class Media(Said):
    """The mark of a picture, a file or a recording."""


class Call(NamedTuple):
    id: str | None
    tool: str
    action: str

    @classmethod
    def of(cls, tool: str, arguments: Any, id: str | None = None) -> "Call":
        """The arguments may be JSON text or data. In any order, they give the same action."""
        return cls(id, tool, tool_action(tool, arguments or ""))

    @property
    def arguments(self) -> str:
        return self.action[len(self.tool) + 1 : -1]

    @property
    def is_answer(self) -> bool:
        """With several types of answer, the type's name follows."""
        return f"{self.tool}_".startswith(f"{ANSWER}_")


class Result(NamedTuple):
    id: str | None
    tool: str | None
    text: str
    failed: bool = False


class Passed(NamedTuple):
    """An item that holds no step and no words, and so is only counted."""

    kind: str


Event = Said | Call | Result | Passed


def is_reply(event: Event) -> bool:
    return isinstance(event, Said) and event.role == "assistant"


def call(id: object, tool: object, arguments: Any) -> Call:
    if not isinstance(tool, str) or not tool:
        raise UsageError("a tool call has no name")
    return Call.of(tool, arguments, values.name(id))


def result(id: object, tool: object, text: str, failed: bool = False) -> Result:
    return Result(values.name(id), values.name(tool), text, failed)


@dataclass(slots=True, eq=False)
class _Waiting:
    tool: str
    step: dict[str, Any]
    turn: int
    taken: bool = False


class Pending:
    """The calls that await results. An id that comes again means its latest turn's calls."""

    def __init__(self) -> None:
        self._by_id: dict[str | None, deque[_Waiting]] = {}

    def add(self, made: Call, step: dict[str, Any], turn: int) -> None:
        waiting = _Waiting(made.tool, step, turn)
        # A result without an id may answer any call. OpenLLMetry gives a call its item's id,
        # which no result names.
        for key in {made.id, None, _ITEM if (made.id or "").startswith(_ITEM) else None}:
            calls = self._by_id.setdefault(key, deque())
            if calls and calls[-1].turn != turn:
                calls.clear()
            calls.append(waiting)

    def take(self, id: str | None, tool: str | None) -> dict[str, Any] | None:
        """Return the step of the first call that a result fits, by its tool too if that helps."""
        calls = self._by_id.get(id if id in self._by_id else _ITEM, deque())
        while calls and calls[0].taken:
            calls.popleft()
        if not calls:
            return None
        named = (waiting for waiting in calls if waiting.tool == tool and not waiting.taken)
        waiting = next(named, calls[0]) if tool else calls[0]
        waiting.taken = True
        return waiting.step


class Conversation:
    """Events made into steps and dialogue, in the form that an export gives them."""

    def __init__(self) -> None:
        self.steps: list[dict[str, Any]] = []
        self.dialogue: list[dict[str, Any]] = []
        self.turn = 0
        """Goes up with everything that the assistant did not say."""
        self.passed: list[str] = []
        self._pending = Pending()

    def add(self, event: Event, agent: str | None = None) -> None:
        if isinstance(event, Passed):
            self.passed.append(event.kind)
        elif isinstance(event, Call) and event.is_answer:
            self.add(Said("assistant", event.arguments), agent)
            self._pending.add(event, {}, self.turn)
        elif isinstance(event, Call):
            self.steps.append({"action": event.action, "observation": "", "agent": agent})
            check.room(len(self.steps), 0)
            self._pending.add(event, self.steps[-1], self.turn)
        elif isinstance(event, Result):
            if not self.answer(event):
                self.add(Said("tool", event.text))
        else:
            self.turn += event.role != "assistant"
            if event.role == "user" and own_words(event.text):
                self._disown_blocks()
            if event.text.strip():
                agent = agent if event.role == "assistant" else None
                self.dialogue.append(event._asdict() | {"step": len(self.steps), "agent": agent})

    def _disown_blocks(self) -> None:
        """Take what a harness has just sent in the user's name for the system's."""
        for said in reversed(self.dialogue):
            if (said["role"], said["step"]) != ("user", len(self.steps)) or own_words(said["text"]):
                break
            said["role"] = "system"

    def answer(self, given: Result) -> bool:
        """Give a result to its call, and return whether one was waiting for it."""
        self.turn += 1
        if (step := self._pending.take(given.id, given.tool)) is not None:
            step.update(observation=given.text, failed=given.failed or step.get("failed", False))
        return step is not None

    @property
    def task(self) -> str:
        """What the user says before the first reply; after a bare greeting, before the next."""
        asked: list[dict[str, Any]] = []
        for said in self.dialogue:
            if asked and (said["role"] != "user" or said["step"] != asked[0]["step"]):
                break
            if said["role"] == "user" and not is_greeting(said["text"]):
                asked.append(said)
        asked = asked or [said for said in self.dialogue if said["role"] == "user"][:1]
        if not asked:
            raise UsageError('the chat has no user message to take as its task: add a "task"')
        return "\n".join(said["text"] for said in asked)
