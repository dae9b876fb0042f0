"""What a source of memory is asked, and what it answers."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from random import Random
from typing import Any, NamedTuple, cast

from memcon_async.records import Call, Hit, Memory

from .. import _tuning as tuning
from .._table import MemoryTable
from ..reading import OPENING, Spot, Walk, repeats_a_job
from ..recall import Gate, Item, Request, Topics, topics, weight
from ..text import digest, words
from ..vote import Places, Poll, Question, Voter, doubts

_RUNS_TO_COMPARE = 6


class Wanted(NamedTuple):
    """What the policy's action asks for.

    Attributes:
        step: Whether to say what to do next.
        fitted: The recall has a size, so it has no room for two runs that went the same way.
        decompose: Whether to advise doing one object at a time.
        corrections: Whether what people corrected is shown even where `lessons` has no room.
    """

    runs: int = 0
    lessons: int = 0
    step: bool = False
    plan: bool = False
    fitted: bool = False
    decompose: bool = False
    corrections: bool = False


@dataclass(frozen=True)
class Ask:
    """One recall, with what several sources need to know of it.

    Attributes:
        hits: What the backends found. Those that are `vouched` for are alike in meaning.
        seen: The ids that the reader has been shown in this conversation.
        searching: It is a search outside any episode, which is shown its best matches regardless.
    """

    gate: Gate
    places: Places
    wanted: Wanted = Wanted()  # noqa: RUF009
    hits: Sequence[Hit] = ()
    vouched: frozenset[str] = frozenset()
    seen: frozenset[str] = frozenset()
    searching: bool = False
    rng: Random = Random(0)  # noqa: RUF009

    @property
    def request(self) -> Request:
        return self.gate.request

    @cached_property
    def task(self) -> str:
        """The request's own words."""
        return self.gate.floor.strip(self.request.query or self.request.task)

    @cached_property
    def topics(self) -> Topics:
        return frozenset().union(*self.said)

    @cached_property
    def said(self) -> list[Topics]:
        """The topics of the task, and of each of the user's latest turns."""
        return [topics(self.task), *map(topics, self.request.heard[1:][-3:])]

    @property
    def labelled(self) -> bool:
        """Whether the voters are runs of the goal type that the application gave."""
        label = self.request.goal_type
        return bool(label is not None and self.poll and self.poll.voters[0].goal == digest(label))

    @cached_property
    def has_substance(self) -> bool:
        """Whether it is more than small talk."""
        return bool(self.request.steps) or weight(self.topics) >= tuning.SUBSTANCE

    @cached_property
    def decomposes(self) -> bool:
        """Whether it is to be done one object at a time."""
        return self.wanted.decompose and repeats_a_job(words(self.task[-400:]))

    @cached_property
    def fits(self) -> bool:
        """Whether it has to do with this scope's runs."""
        floor, table = self.gate.floor, self.gate.table
        runs = [hit.id for hit in self.hits if hit.kind == "episode" and hit.id in table.rows]
        if (self.request.calls and self.spot.after in self.places) or self.vouched & {*runs}:
            return True
        if self.labelled or (self.decomposes and self.poll and not self.poll.voters[0].ahead):
            return True
        if self.has_substance and any(map(floor.familiar, filter(None, self.said))):
            return True
        # A "yes, please" in common does not make two conversations alike.
        later = [it for it in self.request.heard[1:][-3:] if weight(topics(it)) >= tuning.SUBSTANCE]
        texts = [self.task, *later] * (floor.small or self.has_substance)
        return any(floor.covers(self._likeliest(runs), text) for text in texts)

    def _likeliest(self, found: list[str]) -> Iterator[int]:
        """The rows of the best matches, and then of the voters, since a vote takes long."""
        yield from (self.gate.table.rows[id] for id in found[:_RUNS_TO_COMPARE])
        if self.poll:
            yield from (voter.row for voter in self.poll.counted[:_RUNS_TO_COMPARE])

    @cached_property
    def spot(self) -> Spot:
        """Where the agent stands. A look that no run has made is passed over."""
        moves = list(self.request.moves)
        while True:
            walk = Walk(self.request.query or self.request.task)
            for move in moves:
                walk.take(move)
            spot = walk.spot(self.request.agent)
            last = moves[-1] if moves else None
            if spot.after in self.places or not (last and last.act.reads and not last.refused):
                break
            moves.pop()
        if spot.after not in self.places and walk.answered and not self.request.calls:
            # The runs began with their request, and this one only came to it after a greeting.
            return Walk(self.request.heard[-1]).spot(self.request.agent)._replace(after=OPENING)
        return spot

    @cached_property
    def poll(self) -> Poll | None:
        """The vote of the runs that were at a place like this one, if there are any."""
        request = self.request
        key = self.spot, request.agent, request.goal_type, self.places.changes
        if request.polled[:1] != [key]:
            request.polled[:] = key, self._poll()
        return cast(Poll | None, request.polled[1])

    def _poll(self) -> Poll | None:
        request = self.request
        pool = self.places.pool(self.spot, request.agent, request.goal_type)
        if pool is None and self.decomposes:  # The job for one object is of another goal type.
            pool = self.places.pool(self.spot, request.agent, None)
        poll = pool and Poll(pool)
        return poll if poll and poll.voters else None

    def sure(self, call: Call, question: Question) -> float:
        """The chance of a call, or 0 if that is too little to advise it."""
        if self.poll is None:
            return 0.0
        least, runs = tuning.SURE_OF_A_READ, tuning.RUNS_FOR_A_READ
        if call.changes:
            least, runs = tuning.SURE_OF_A_CHANGE, tuning.RUNS_FOR_A_CHANGE
        if (chance := self.poll.sure(question)) < least:
            return 0.0
        choice = call.choice
        chance *= self.poll.standing(lambda it: it.choice == choice, lambda it: it.tried == choice)
        wins, asked = self.poll.count(question)
        return (
            chance if chance >= least and wins >= max(runs, tuning.SURE_OF_A_WAY * asked) else 0.0
        )

    def is_ahead(self, call: Call, mark: int) -> bool:
        """Whether it is sure that a call, by its mark or its choice, is still to be made."""

        def ahead(voter: Voter) -> bool:
            return mark in voter.ahead

        if not (self.poll and self.sure(call, ahead)):
            return False
        return not (call.changes and doubts(self.poll, ahead, call, self.task))


class Proposal(NamedTuple):
    """The memories that a source needs to read, and how it then writes its items.

    `write` is given those that could be read, and the items of the sources before it.
    """

    ids: Sequence[str] = ()
    write: Callable[[Mapping[str, Memory], Sequence[Item]], Iterable[Item]] = lambda *_: ()


class Source:
    """One kind of memory. It holds numbers by row, and reads texts only when it writes an item.

    Args:
        state: What `dump` returned.
    """

    def __init__(self, table: MemoryTable, state: Any = None) -> None:
        self._table = table

    def add(self, row: int, memory: Memory) -> None:
        """Take in a run or a lesson that has come, or has come back from the archive."""

    def remove(self, rows: Collection[int]) -> None:
        """Leave nothing of memories that have been archived or deleted."""

    def dump(self) -> Any:
        """The state, as JSON data that later changes leave as it is."""

    def propose(self, ask: Ask) -> Proposal:
        raise NotImplementedError
