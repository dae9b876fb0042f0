"""Who asks for a recall, and where their episode stands."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from memcon_async.records import Step, Turn

from ..reading import Move, in_order, is_move, read_step, read_turns

_LONGEST_QUERY = 16_000
_LATEST_TURNS = 32
_LATEST_STEPS = 64
_LONGEST_TURN = 1000


class Reader(NamedTuple):
    """Who reads, and the settings that say what they may see.

    Attributes:
        default_user: The user of every stored memory that names none.
        colleagues: The scope's named people see each other's runs and corrections whole.
        review: A lesson waits for the operator's approval.
    """

    user: str | None = None
    default_user: str | None = None
    colleagues: bool = False
    review: bool = False


@dataclass(frozen=True)
class Request:
    """A task, and what has been said and done about it so far.

    Attributes:
        query: What to search for in place of the task and the turns.
        tools: The names of the tools that the agent has now, if it has said.
        read: The moves that the episode's earlier recalls have read, by the number of the step.
        polled: The place that was last voted on for this request, and the vote.
    """

    task: str
    reader: Reader = Reader()  # noqa: RUF009
    query: str = ""
    turns: Sequence[Turn] = ()
    steps: Sequence[Step] = ()
    agent: str | None = None
    goal_type: str | None = None
    tools: frozenset[str] | None = None
    read: dict[int, Move] = field(default_factory=dict)
    polled: list[object] = field(default_factory=list)

    @cached_property
    def heard(self) -> list[str]:
        """The query, or else the task and the user's latest turns."""
        if self.query:
            return [self.query]
        return [self.task, *[it.text for it in self.turns[-_LATEST_TURNS:] if it.role == "user"]]

    @cached_property
    def text(self) -> str:
        """What the backends are asked."""
        first, *later = self.heard
        rest = "".join(f"\n{text[:_LONGEST_TURN]}" for text in later)[-_LONGEST_QUERY // 2 :]
        return first[: _LONGEST_QUERY - len(rest)] + rest

    @cached_property
    def done(self) -> list[Move]:
        """The latest steps."""
        moves = []
        for number in range(max(len(self.steps) - _LATEST_STEPS, 0), len(self.steps)):
            step, move = self.steps[number], self.read.get(number)
            if move and move.step is step:
                moves.append(move)
            elif is_move(step.action):
                self.read[number] = read_step(number, step)
                moves.append(self.read[number])
        return moves

    @cached_property
    def moves(self) -> list[Move]:
        """Those, and the latest things said, in their order."""
        return in_order(read_turns(self.task, self.turns[-_LATEST_TURNS:]), self.done)

    @cached_property
    def calls(self) -> list[Move]:
        """The asker's calls, or all of them if no agent is named."""
        return [it for it in self.done if it.act.call and self.agent in (None, it.step.agent)]

    @cached_property
    def awaits_an_answer(self) -> bool:
        """Whether the last move is a question of the asker's own."""
        said = [it.step for it in self.moves[-1:] if it.spoken and not it.by_user]
        own = [it.action.rstrip() for it in said if self.agent == it.agent or not it.agent]
        return any(text.endswith(("?", "\uff1f", "\u061f")) for text in own)

    def has(self, tool: str) -> bool:
        """Whether the agent could call this tool now."""
        return not tool or self.tools is None or tool in self.tools
