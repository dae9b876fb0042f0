"""The rule-based agent, and what the runner asks of any agent."""

from collections.abc import Iterable, Sequence
from random import Random
from typing import NamedTuple, Protocol

from memcon_async import MemConError, Recall
from memcon_async.evaluation._reading import (
    NUMBERS,
    Command,
    Cue,
    cues,
    leads,
    read_command,
    read_task,
)

# Weights for improvising, where each word shared with the task scores 1.
_HANDLING = 1.0  # doing something to a thing that the task names
_ASIDE = 3.0  # putting it where the task does not say, or only looking at it
_NAMED = 1.5  # a treatment that the task names comes before parting with the thing
_AGAIN = 3.0  # for each time that it was tried
_REPEAT = 1.5
_UNDO = 2.0
_SEARCHED = 0.5
_CHANCE = 0.4


class Move(NamedTuple):
    """An agent's command, and the tokens that its provider counted for it, if it has one."""

    command: str
    input_tokens: int | None = None
    output_tokens: int | None = None


class ProviderError(MemConError):
    """An agent's model gave no answer. The game is set aside: it is neither won nor lost."""


class Agent(Protocol):
    """Plays one game. The runner makes each from the task's text and a seed."""

    async def act(self, observation: str, admissible: Sequence[str], memory: Recall) -> Move:
        """Choose the next command, given the reply to the last one and the latest recall."""


class RuleBasedAgent:
    """Chooses among admissible commands by rule, with no model.

    Left to itself, it prefers commands that share words with the task, that it has not tried and
    that undo nothing. Given a plan or a past success, it imitates the steps that act on that
    task's nouns, with its own task's nouns swapped in, and first searches the places that memory
    mentions with the thing it wants. It knows that `go to` and `open` are how to search, and
    nothing of how any kind of task is solved. Like a prompt, it holds only the latest recall.

    Frozen: it was tuned on ALFWorld's `valid_train` games alone. Any change to it or to
    `_reading.py` makes published figures incomparable.
    """

    def __init__(self, task: str, seed: int) -> None:
        self._task = read_task(task)
        self._rng = Random(seed)
        self._places: dict[str, tuple[str, float]] = {}  # its kind, and a tie-break
        self._here = ""
        self._held = ""
        self._searched: set[str] = set()
        self._sightings: dict[str, set[str]] = {noun: set() for noun in self._task.nouns}
        self._placed: set[tuple[str, ...]] = set()
        self._done: list[Command] = []
        self._tries: dict[tuple[str, ...], int] = {}
        self._treated: set[tuple[str, ...]] = set()
        self._lately: dict[str, int] = {}  # visits since it last did something to a thing
        self._memory: Recall | None = None
        self._cues: list[Cue] = []
        self._leads: dict[str, set[str]] = {}

    async def act(self, observation: str, admissible: Sequence[str], memory: Recall) -> Move:
        """Choose the next command."""
        return Move(self.choose(observation, admissible, memory))

    def choose(self, observation: str, admissible: Sequence[str], memory: Recall) -> str:
        """Do as `act` does, without an event loop."""
        local = {text: read_command(text) for text in admissible if text[:6] != "go to "}
        goes = [text[6:] for text in admissible if text not in local]
        for place in goes:
            if place not in self._places:
                self._places[place] = (place.rpartition(" ")[0], self._rng.random())
        if self._here:
            for noun, places in self._sightings.items():
                if f" {noun} " in observation and self._here in self._lately:
                    places.add(self._here)
        if memory is not self._memory:
            if memory != self._memory:
                self._read(memory)
            self._memory = memory
        text = self._imitate(local, goes) or self._improvise(local, goes) or admissible[0]
        self._note(text)
        return text

    def _read(self, memory: Recall) -> None:
        self._leads = leads(self._task, memory)
        self._cues = list(cues(self._task, memory))
        for command in self._done:
            self._tick_off(command)

    def _tick_off(self, command: Command) -> None:
        if self._cues and _fulfils(command, self._cues[0]):
            del self._cues[0]

    def _note(self, text: str) -> None:
        command = read_command(text)
        if command.verb == "go":
            self._here = text[6:]
            self._searched.add(self._here)
            self._lately[self._here] = self._lately.get(self._here, 0) + 1
        elif command.kinds and command.verb != "open":
            self._done.append(command)
            self._tick_off(command)
            self._lately = {}
            gist = _gist(command)
            if command.direction:
                self._tries[gist] = self._tries.get(gist, 0) + 1
            elif gist not in self._treated:
                self._treated.add(gist)
                self._tries.clear()  # the thing has changed, so moving it may now have more effect
            if command.direction < 0:
                self._held = command.kinds[0]
            elif command.direction > 0:
                self._held = ""
                self._placed.add(command.things)

    def _imitate(self, local: dict[str, Command], goes: list[str]) -> str | None:
        """Do the next cue or move towards it, passing over those that cannot be done here."""
        while self._cues:
            cue = self._cues[0]
            for text, command in local.items():
                if _fulfils(command, cue) and not self._undoes(command):
                    return text
            if cue.place:
                if self._held != cue.kind:
                    return None
                move = self._approach(cue.place, local, goes)
            elif cue.direction < 0 and self._held:
                move = None
            else:
                move = self._search(cue.kind, local, goes)
            if move:
                return move
            del self._cues[0]
        return None

    def _approach(self, kind: str, local: dict[str, Command], goes: list[str]) -> str | None:
        for text, command in local.items():
            if command.verb == "open" and command.kinds == (kind,):
                return text
        used = {things[1] for things in self._placed}
        return self._go(
            (place in used, self._places[place][1], place)
            for place in goes
            if self._places[place][0] == kind and place not in self._lately
        )

    def _search(self, kind: str, local: dict[str, Command], goes: list[str]) -> str | None:
        if (text := f"open {self._here}") in local:
            return text
        seen = self._sightings[kind] - self._lately.keys() - {things[1] for things in self._placed}
        likely = self._leads[kind]
        return self._go(
            (
                2 * (place in seen) + (self._places[place][0] in likely),
                self._places[place][1],
                place,
            )
            for place in goes
            if place in seen or place not in self._searched
        )

    @staticmethod
    def _go(ranked: Iterable[tuple[float, float, str]]) -> str | None:
        best = max(ranked, default=None)
        return f"go to {best[2]}" if best else None

    def _undoes(self, command: Command) -> bool:
        if command.direction < 0:
            return command.things in self._placed
        return bool(command.direction and self._done and self._done[-1].things == command.things)

    def _improvise(self, local: dict[str, Command], goes: list[str]) -> str | None:
        nouns, manner = self._task
        # A task that counts things is not finished by one of them, so a delivery is left alone.
        undo = _UNDO if NUMBERS.isdisjoint(manner) else 2 * _UNDO
        chance = self._rng.random
        best, choice = float("-inf"), None
        for text, command in local.items():
            if command.verb == "open":
                score = 1.5 if command.things[0] == self._here else 0.0
            elif (
                command.kinds
                and command.kinds[0] in nouns
                and command.things[0] not in self._places
            ):
                score = (command.verb in manner) + sum(kind in nouns for kind in command.kinds)
                score += _HANDLING - undo * self._undoes(command)
                gist = _gist(command)
                score -= _AGAIN * (self._tries.get(gist, 0) + 2 * (gist in self._treated))
                if command.direction > 0:
                    score -= _ASIDE * (command.kinds[1] not in nouns)
                elif command.kinds == (self._held,):
                    score -= _ASIDE
                elif command.direction == 0 and command.verb in manner:
                    score += _NAMED
            else:
                continue
            if score > best:
                best, choice = score, text
        seen = set().union(*(at for noun, at in self._sightings.items() if noun != self._held))
        for place in goes:
            kind = self._places[place][0]
            score = _CHANCE * (chance() - 1) + (kind in nouns or place in seen)
            score -= _REPEAT * self._lately.get(place, 0) + _SEARCHED * (place in self._searched)
            if score > best:
                best, choice = score, f"go to {place}"
        return choice


def _fulfils(command: Command, cue: Cue) -> bool:
    return (
        # Releases of a game word the same transfer differently: `put ... in`, `move ... to`.
        (command.verb == cue.verb or command.direction == cue.direction != 0)
        and command.kinds[:1] == (cue.kind,)
        and (cue.place is None or cue.place in command.kinds[1:])
    )


def _gist(command: Command) -> tuple[str, ...]:
    """What makes a command new: its verb, its thing and the kind of place."""
    return (command.verb, command.things[0], *command.kinds[1:])
