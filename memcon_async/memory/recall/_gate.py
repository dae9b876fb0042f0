"""The one gate between a stored run and a reader.

Every run passes through here on its way to a recall, whichever source or backend found it. Its own
user and their colleagues get it whole. Anyone else gets how it was done.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from memcon_async.records import Argument, Call, Experience, Memory, Step, tool_action

from .._table import PRIVATE, MemoryTable, person
from .._tuning import SEVERAL
from ..reading import COMPOUND, USER, command_in, fewer, parse, role, spelled, split
from ..text import HIDDEN, clip, hide, pieces
from ._floor import Floor
from ._privacy import Shared, sorts
from ._request import Request

ASK = "ask the user, and wait for the answer"

_MOST_STEPS_OF_ANOTHER = 10
_LONGEST_TASK = 400
_LONGEST_COMMAND = 120


@dataclass(frozen=True)
class Gate:
    request: Request
    table: MemoryTable
    shared: Shared
    floor: Floor

    def owner(self, someone: int) -> int:
        """Whose a memory is. The default user has those that name nobody."""
        return someone or person(self.request.reader.default_user)

    def trusts(self, someone: int) -> bool:
        """Whether the reader is this person, or their colleague. Nobody is nobody's colleague."""
        reader, owner = self.request.reader, self.owner(someone)
        return bool(owner and reader.user) and (reader.colleagues or owner == person(reader.user))

    def sees(self, row: int) -> bool:
        """Whether the reader may be shown a run whole."""
        owner = self.table.owner[row]
        return self.trusts(owner) or not (self.owner(owner) or self.table.flags[row] & PRIVATE)

    def whole(self, run: Memory) -> bool:
        """The same for a run as it was read, which may be newer than this process's table."""
        owner = person(run.user)
        return self.trusts(owner) or not (self.owner(owner) or run.private)

    def task(self, run: Memory, size: int = _LONGEST_TASK) -> str:
        """An issue's whole text would take the room of the calls that solved it."""
        if not self.whole(run):
            return ""
        task = self.floor.strip(run.text)
        return (
            clip(task, size)
            if len(run.steps) > 1 and any(c.arguments or c.command for c in run.calls)
            else task
        )

    def calls(self, run: Memory, start: int = 0) -> list[Call]:
        """A run's calls from a position on: the asking agent's, if it had a part in the run."""
        mine = self._mine(run)
        return [call for call in run.calls[start:] if mine(call.agent)]

    def experience(self, run: Memory, start: int = 0) -> Experience:
        """A run as the reader may see it. A stranger's begins at `start`."""
        if self.whole(run):
            mine = self._mine(run)
            kept = [mine(step.agent) for step in run.steps]
            steps = tuple(step for step in run.steps if mine(step.agent))
            said = (turn for turn in run.turns if turn.role == "user" or mine(turn.agent))
            turns = tuple(turn._replace(step=sum(kept[: turn.step])) for turn in said)
            return Experience(run.id, self.task(run), run.success, steps, turns, run.judged)
        found: list[Step] = []
        for call in self.calls(run, start):
            refusal = self.shared.refusal(call.refusal) if call.refusal else ""
            refusal = refusal if refusal.strip(f"{HIDDEN} .") else ""
            step = Step(
                self.action(run, call), refusal, None, call.refusal is not None or call.redone
            )
            if step not in found[-1:] and step.action.strip(HIDDEN):
                found += [Step(ASK, "")] * (call.asked and call.changes) + [step]
        steps = tuple(fewer(found, _MOST_STEPS_OF_ANOTHER, spare_changes=True))
        return Experience(run.id, "", run.success, steps, judged=run.judged)

    def action(self, run: Memory, call: Call, *, labels: bool = True) -> str:
        """A step with placeholders for its values. With `labels`, those that are safe stay."""
        act = parse(call.template)
        if not act.call:
            return call.template if self.whole(run) else self.shared.words(call.command)
        if act.kind == "shell":
            tool, given = split(call.template) or ("", {})
            return tool_action(tool, dict.fromkeys(given, self.command(run, call, labels=labels)))
        given = {}
        for argument in call.arguments:
            name = self.field(run, call, argument)
            whence = (
                argument.source
                and f"from {'the user' if argument.source == USER else argument.source}"
            )
            value = self.value(run, call, argument, labels=labels)
            given[name] = f"[{whence or role(name)}]" if value is ... else value
        return spelled(call.template, act.verb, given)

    def command(self, run: Memory, call: Call, *, labels: bool) -> str:
        command = call.command if labels and self.whole(run) else command_in(call.template)
        first, _, more = command.strip().partition("\n")
        return clip(first + " …" * bool(more), _LONGEST_COMMAND)

    def field(self, run: Memory, call: Call, argument: Argument) -> str:
        known = self.whole(run) or self.shared.field(parse(call.template).verb, argument.name)
        return argument.name if known else "field"

    def value(self, run: Memory, call: Call, argument: Argument, *, labels: bool) -> Any:
        """What to show of an argument, or `...`. A model would copy old ids and amounts."""
        tool, value, whole = parse(call.template).verb, argument.value, self.whole(run)
        if argument.outline:
            outline = argument.outline
            if not labels and call.subjects and " " in outline:
                outline = f"{outline.split()[0]} … {', '.join(call.subjects)} …"
            return outline if whole else self.shared.outline(outline)
        # A class is no copy merely because its words were said, as "exchange_rate" often is.
        if not labels or (argument.source and not sorts(tool, call, argument)):
            return ...
        own = whole and isinstance(value, str | bool) and not re.search(r"\d", str(value))
        return value if own or self.shared.label(tool, call, argument) else ...

    def without(self, text: str, values: tuple[str, ...]) -> str:
        """A lesson less the values of the conversation that it came from.

        A word in lower case stays if the reader has used it too, or several named people have.
        """
        own = self.request.text.lower()

        def hidden(token: str, named: bool) -> bool:
            if token not in values:
                words = pieces(token) if COMPOUND.fullmatch(token) else ()
                holds = any(value in token for value in values if not value.isalpha())
                return holds or any(hidden(word, named) for word in words)
            if named or not (token.isalpha() and token.islower()):
                return True
            if re.search(rf"\b{token}\b", own):
                return False
            return (
                len({self.table.owner[row] for row in self.floor.speakers(token)} - {0}) < SEVERAL
            )

        return hide(text, hidden) if values else text

    def _mine(self, run: Memory) -> Callable[[str | None], bool]:
        """In a run of several agents, each has its own part. A lone agent's run is for any."""
        agent = self.request.agent if run.team else None
        return lambda someone: agent is None or someone in (agent, None)
