"""A session as its lines are read, whichever program wrote them."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal

from memcon_async.records.readers._conversation import Event


@dataclass(slots=True)
class Line:
    """What one line of a log adds to its session.

    Attributes:
        act: What the user did. An `aside` was typed while the agent worked. An `echo` is a message
            as it was sent to the model, and counts only if the log does not say what was typed.
            A command is `settled` when the program has carried it out with no agent.
        command: The text of a slash command.
        fault: Why the line cannot be read.
    """

    place: Any
    time: object
    id: str | None = None
    events: list[Event] = field(default_factory=list)
    act: Literal["request", "echo", "aside", "command", "settled", "stop"] | None = None
    command: str | None = None
    fault: str | None = None


@dataclass(slots=True)
class Session:
    """The lines so far.

    Attributes:
        passed: What has been passed over, by kind.
        numbers: By a line's id, how many lines came up to and with it.
        turn: The id of the turn that has begun, until its request is read.
    """

    id: str | None
    passed: Counter[str]
    lines: list[Line] = field(default_factory=list)
    numbers: dict[str | None, int] = field(default_factory=dict)
    turn: str | None = None
    working: bool = False
    subagent: bool = False

    def rewind(self, start: int) -> None:
        """Drop the first request at or after `start` and all that followed: it was taken back."""
        asked = (n for n in range(start, len(self.lines)) if self.lines[n].act == "request")
        for _ in range(next(asked, len(self.lines)), len(self.lines)):
            self.numbers.pop(self.lines.pop().id, None)
            self.passed["rewound line"] += 1
