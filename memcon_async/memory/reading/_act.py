"""An action taken apart, and a move: something done or said, with what its run shows about it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from memcon_async.records import Step

LONGEST_TEXT = 200
LONGEST_REPLY = 4000
MOST_THINGS = 12
PHRASE_WORDS = 4

_TELLS_OF_A_CHANGE = re.compile(
    r"(?i)[^\n]{0,40}?\b(?:created|listed|added|saved|updated|published)\b(?!\":)"
)


class Meaning(NamedTuple):
    """What an argument in a language of its own, such as a query or an address, says is done.

    Attributes:
        operation: A few words of it, such as `SELECT orders`.
        outline: The whole argument, with placeholders for its values.
        subjects: The tables or the like that it works on.
        reads: Whether it changes nothing, if this argument can tell.
    """

    operation: str
    outline: str
    subjects: tuple[str, ...] = ()
    reads: bool | None = None


class Act(NamedTuple):
    """An action, taken apart.

    Attributes:
        verb: A tool's name, a shell's program, or the words of a text before its first instance.
        operation: What was done: the verb, and what the arguments of a generic tool add to it.
        template: The action with placeholders. That of a call or a command holds no value.
        things: Its instances or argument values, as written.
        kinds: What kind of thing each instance is. For a call, its arguments' names.
        object_words: The words that it acts on. Prose, which may repeat any word, gives none.
        reads: It is known to change nothing.
        subjects: The tables and files that it works on.
        outlines: Each argument that has a `Meaning`, with its outline.
    """

    kind: Literal["call", "shell", "text", "speech"]
    verb: str = ""
    operation: str = ""
    template: str = ""
    things: tuple[str, ...] = ()
    kinds: tuple[str, ...] = ()
    verb_words: frozenset[str] = frozenset()
    object_words: frozenset[str] = frozenset()
    reads: bool = False
    tool: str = ""
    subjects: tuple[str, ...] = ()
    outlines: tuple[tuple[str, str], ...] = ()

    @property
    def call(self) -> bool:
        """Whether it calls a tool, a shell included."""
        return bool(self.tool)


SPEECH = Act("speech")


@dataclass(slots=True, eq=False)
class Move:
    """A step, or something said. It worked unless it was `refused` or `redone`.

    Attributes:
        index: How many of the run's steps came before it.
        step: Of something said, the `action` is the words.
        reply: The start of its observation.
        by_user: The user said it.
        refused: Its reply says no.
        redone: Someone objected, and it was done again in another way.
        erred: It is known to have had no effect, which is more than `refused` says.
        void: The run shows that it achieved nothing.
        look: In a game, its verb is one that brings other things into view.
        aside: In a game, it only asked what could be done.
    """

    index: int
    step: Step
    act: Act
    reply: str = ""
    by_user: bool = False
    refused: bool = False
    redone: bool = False
    erred: bool = False
    void: bool = False
    look: bool = False
    aside: bool = False

    @property
    def worked(self) -> bool:
        return not (self.refused or self.redone)

    @property
    def spoken(self) -> bool:
        return self.act is SPEECH

    @property
    def changes(self) -> bool:
        """Whether it is a call that may have changed something. A command can fail halfway."""
        act = self.act
        if act.kind == "shell":
            return not act.reads
        writes = not act.reads or bool(_TELLS_OF_A_CHANGE.match(self.reply))
        return act.call and not self.erred and writes

    def informs(self, later: "Sequence[Move]") -> bool:
        """Whether one of these moves acts on something that this one's reply brought up."""
        things = (thing for move in later for thing in move.act.things)
        return any(thing in self.reply and thing not in self.act.things for thing in things)
