"""One scope's memory: how each kind of journal entry changes it, and what is asked of it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, TypeVar

from memcon_async.records import Hit, Lesson, Memory, Merge, Plan, Usefulness

from . import _tuning as tuning
from ._credit import Credits
from ._table import ARCHIVED, FAILURE, INSIGHT, KEPT, PRIVATE, UNRATED, MemoryTable, person
from ._watch import Watch
from .reading import OPENING
from .recall import Floor, Gate, Item, LessonItem, Reader, Request, Shared
from .sources import SOURCES, Ask, Draft, Lessons, Procedure, Proposal, Source
from .text import digest, fingerprint
from .vote import Places, name_mark

S = TypeVar("S", bound=Source)

OTHER = "other"
"""The inferred goal type of a task that is like no run."""

_MOST_COPIES = 1 << 30
_COPIES_TO_KEEP = 12
"""The vote needs several of a run to be sure, and the newest to see a change."""
_SURPLUS_FOR_UPKEEP = 32


class ScopeMemory:
    """A deterministic fold over one scope's journal entries.

    Args:
        state: What `dump` returned.
    """

    def __init__(self, state: Any = None) -> None:
        state = state or {}
        self.runs: int = state.get("runs", 0)
        self.insights: int = state.get("insights", 0)
        self._table = table = MemoryTable(state.get("table"))
        self._floor, self._places = Floor(state.get("floor")), Places(state.get("places"))
        self._shared = Shared(table, state.get("shared"))
        self._credits = Credits(table, state.get("credits"))
        self.watch = Watch(table, state.get("watch"))
        self._sources = [kind(table, state.get(kind.__name__)) for kind in SOURCES]
        self._lessons, self._procedure = self._source(Lessons), self._source(Procedure)
        self._way_names: dict[int, str] = dict(state.get("way_names", ()))
        self._harmful: dict[int, None] = dict.fromkeys(state.get("harmful", ()))
        rows = list(table.rows.values())
        self._copies = Counter(table.group[row] for row in rows if not table.flags[row] & ARCHIVED)
        self._crowded = {group for group, n in self._copies.items() if n > self._room(group)}
        self._stored = {table.group[row] for row in rows if table.flags[row] & INSIGHT}

    def dump(self) -> Any:
        """JSON data from which an identical one is made."""
        return {type(source).__name__: source.dump() for source in self._sources} | {
            "runs": self.runs,
            "insights": self.insights,
            "table": self._table.dump(),
            "floor": self._floor.dump(),
            "places": self._places.dump(),
            "shared": self._shared.dump(),
            "credits": self._credits.dump(),
            "watch": self.watch.dump(),
            "way_names": list(self._way_names.items()),
            "harmful": list(self._harmful),
        }

    # Changes.

    def add(self, memory: Memory) -> None:
        """Take in a new memory. One that is already known is ignored."""
        if memory.id not in self._table.rows:
            row = self._table.append(memory.id)
            self._table.copies[row] = min(memory.count - 1, _MOST_COPIES)
            self._describe(row, memory)
            self._floor.add(row, memory)
            self._shared.add(row, memory)
            self._enter(row, memory)

    def replace(self, memory: Memory) -> None:
        """Put a run that was rated again, or an amended lesson, in place of its old form."""
        if (row := self._table.rows.get(memory.id)) is not None:
            live = self.holds(memory.id)
            self._leave([row] * live)
            self._describe(row, memory)
            if live:
                self._enter(row, memory)

    def repeat(self, lesson: Memory, *, despite: bool) -> None:
        """Count that a lesson was said again, perhaps of an episode that had been shown it."""
        if (row := self._table.rows.get(lesson.id)) is not None:
            self._table.copies[row] += 1
            self._table.repeated[row] += despite
            self.replace(lesson)

    def archive(self, id: str) -> None:
        """Stop recalling a memory and learning from it."""
        if (row := self._table.live(id)) is not None:
            self._leave([row])

    def restore(self, memory: Memory, *, kept: bool = True) -> None:
        """Undo `archive`. Maintenance leaves one that is `kept` alone from then on."""
        row = self._table.rows.get(memory.id)
        if row is not None and not self.holds(memory.id):
            self._table.flags[row] |= KEPT * kept
            self._enter(row, memory)

    def forget(self, ids: Iterable[str]) -> None:
        """Leave nothing of memories that have been deleted."""
        table = self._table
        if not (rows := [table.rows[id] for id in dict.fromkeys(ids) if id in table.rows]):
            return
        self._leave([row for row in rows if not table.flags[row] & ARCHIVED])
        self._floor.remove(rows)
        self._shared.remove(rows)
        self.watch.remove(set(rows))
        ways = {table.way[row] for row in rows}
        for row in rows:
            self._stored.discard(table.group[row])
            table.clear(row)
        for way in ways.difference(table.way):
            self._way_names.pop(way, None)

    def dismiss(self, key: str, *, removed: bool) -> None:
        """Keep a lesson that the operator removed from being drawn again, or undo that."""
        (self._lessons.dismissed.add if removed else self._lessons.dismissed.discard)(key)

    def retire_plan(self, way: int, *, retired: bool) -> None:
        """Stop advising a way, whichever run it is drawn from, or undo that."""
        (self._places.retired.add if retired else self._places.retired.discard)(way)

    def ended(self, run: Memory, recalled: Sequence[str]) -> None:
        """Add an episode to the records of the lessons that it was shown."""
        table = self._table
        for row in self._rows(recalled):
            if table.flags[row] & INSIGHT:
                table.shown[row] += 1
                table.repeated[row] += self._lessons.came_anyway(row, run)
                self._blame({row: row in self._harmful})

    def credit(self, run: Memory, goal_type: str, recalled: Sequence[str], score: float) -> None:
        """Learn from an episode's first outcome. Call this before its run is added or replaced."""
        row = self._table.rows.get(run.id, len(self._table.ids))
        self._blame(self._credits.add(row, digest(goal_type), self._rows(recalled), score))

    def recredit(self, run: Memory, goal_type: str, recalled: Sequence[str], change: float) -> None:
        """Learn that an episode's score was really this much higher."""
        row = self._table.rows[run.id]
        self._blame(self._credits.revise(row, digest(goal_type), self._rows(recalled), change))

    # Recall.

    def knows(self, id: str) -> bool:
        return id in self._table.rows

    def holds(self, id: str) -> bool:
        """Whether the memory is known and not archived."""
        return self._table.live(id) is not None

    @property
    def has_procedure(self) -> bool:
        """Whether any run could say how a task is begun."""
        return OPENING in self._places

    def gate(self, request: Request) -> Gate:
        return Gate(request, self._table, self._shared, self._floor)

    def ask(self, request: Request, **details: Any) -> Ask:
        return Ask(self.gate(request), self._places, **details)

    def searched(self, request: Request) -> str:
        """What the backends are asked: the request, less what a harness puts in every one."""
        return replace(request, task=self._floor.strip(request.task)).text

    def checked(self, hit: Hit) -> Hit:
        """Of the scope's own memory, a backend is believed in nothing but the id and the score.

        Taken for a lesson or for the backend's own text, a private run would be shown to anyone.
        """
        if (row := self._table.rows.get(hit.id)) is None:
            return hit
        return Hit(hit.id, "insight" if self._table.flags[row] & INSIGHT else "episode", hit.score)

    def goal_type(self, request: Request) -> str:
        """The name of the way in which the runs with such a task were done."""
        ask = self.ask(request)
        ways = ask.poll.ranked(lambda voter: voter.way) if ask.fits and ask.poll else []
        return self._way_names.get(ways[0][0], OTHER) if ways else OTHER

    def propose(self, ask: Ask) -> Proposal:
        """Ask every source what it needs to read, and how it will write its items."""
        proposals = [source.propose(ask) for source in self._sources]

        def write(known: Mapping[str, Memory], _: Sequence[Item]) -> list[Item]:
            items: list[Item] = []
            for proposal in proposals:
                items += list(proposal.write(known, items))
            # A lesson is said once, though it goes on silencing what it is against.
            return [
                it for it in items if not (isinstance(it, LessonItem) and it.insight.id in ask.seen)
            ]

        return Proposal(list(dict.fromkeys(id for it in proposals for id in it.ids)), write)

    # What the operator and upkeep ask.

    def plans(
        self, reader: Reader
    ) -> tuple[list[str], Callable[[Mapping[str, Memory]], dict[str, Plan]]]:
        """The ids of the runs to read, and a function from those to each goal type's plan."""
        openings = self._places.after(OPENING)
        for verb, then in self._lessons.faulted(reader):  # A run from before it may be wrong now.
            mark = name_mark(verb)
            openings = [it for it in openings if it.row > then or mark not in it.ahead]
        return self._procedure.plans(self.gate(Request("", reader)), openings)

    def lesson(self, memory: Memory, reader: Reader) -> Lesson:
        """A lesson with its record, and with its status for a reader who had no part in it."""
        return self._lessons.listed(self.gate(Request("", reader)), memory)

    def lesson_text(self, memory: Memory, reader: Reader) -> str | None:
        """What a reader may see of a lesson, if it reaches them."""
        return self._lessons.shown(self.gate(Request("", reader)), memory)

    def lessons_due(self) -> dict[str, str]:
        """The matters that lack the lesson they deserve, each with the id of a run to `draft`."""
        return self._lessons.due(lambda matter: _group_of_lesson(matter) in self._stored)

    def draft(self, matter: str, run: Memory) -> Draft | None:
        return self._lessons.draft(matter, run)

    def dismissed(self, key: str) -> bool:
        return key in self._lessons.dismissed

    def usefulness(self) -> list[Usefulness]:
        """The record of every unarchived memory that has been recalled, best first."""
        table = self._table
        rows = [row for row in table.recalled() if not table.flags[row] & ARCHIVED]
        found = [Usefulness(table.ids[r], table.recalls[r], table.value(r)) for r in rows]
        return sorted(found, key=lambda record: -record.value)

    def forgettable(self, limit: int) -> list[str]:
        """Memories whose episodes fail while their like succeed, and lessons that do no good."""
        return [self._table.ids[row] for row in islice(self._harmful, limit)]

    def duplicates(self, limit: int) -> list[Merge]:
        """Copies that nothing needs, each with the memory that stands for it."""
        table, merges = self._table, []
        for group in sorted(self._crowded):
            keeper, *copies = table.copies_in(group)
            surplus = copies[: len(copies) + 1 - self._room(group)]
            merges += [
                Merge(table.ids[keeper], table.ids[row])
                for row in surplus
                if not self._protected(row)
            ]
            if len(merges) >= limit:
                break
        return merges[:limit]

    def protected(self, id: str) -> bool:
        """Whether maintenance must leave it: the operator vouched for it, or it is useful."""
        return id in self._table.rows and self._protected(self._table.rows[id])

    @property
    def needs_upkeep(self) -> bool:
        """Whether there is enough to consolidate or forget."""
        enough = _SURPLUS_FOR_UPKEEP
        surplus = sum(self._copies[group] - self._room(group) for group in self._crowded)
        return bool(self._harmful) or (surplus >= enough and len(self.duplicates(enough)) >= enough)

    def _source(self, kind: type[S]) -> S:
        return next(source for source in self._sources if isinstance(source, kind))

    def _describe(self, row: int, memory: Memory) -> None:
        table = self._table
        flags = table.flags[row] & (ARCHIVED | KEPT) | PRIVATE * memory.private
        table.owner[row] = person(memory.user)
        if memory.kind == "insight":
            table.flags[row] = flags | INSIGHT | KEPT * (memory.origin == "user" or memory.approved)
            table.group[row] = _group_of_lesson(memory.key)
            self._stored.add(table.group[row])
            return
        table.flags[row] = flags | {False: FAILURE, None: UNRATED, True: 0}[memory.success]
        texts = [memory.text, *[text for step in memory.steps for text in step[:2]]]
        texts += [turn.text for turn in memory.turns]
        table.group[row] = fingerprint(memory.success, memory.goal_type, memory.user, *texts)
        table.way[row] = memory.way
        self._way_names.setdefault(memory.way, memory.way_name)

    def _enter(self, row: int, memory: Memory) -> None:
        self._table.flags[row] &= ~ARCHIVED
        self._count(row, 1)
        self._places.add(row, memory)
        for source in self._sources:
            source.add(row, memory)

    def _leave(self, rows: Collection[int]) -> None:
        for row in rows:
            self._table.flags[row] |= ARCHIVED
            self._count(row, -1)
            self._harmful.pop(row, None)
        if any(not self._table.flags[row] & INSIGHT for row in rows):
            self._places.remove(rows)
        for source in self._sources:
            source.remove(rows)

    def _count(self, row: int, change: int) -> None:
        group = self._table.group[row]
        if self._table.flags[row] & INSIGHT:
            self.insights += change
        else:
            self.runs += change
        self._copies[group] += change
        crowded = self._copies[group] > self._room(group)
        (self._crowded.add if crowded else self._crowded.discard)(group)
        if not self._copies[group]:
            del self._copies[group]

    def _room(self, group: int) -> int:
        return 1 if group < 0 else 1 + _COPIES_TO_KEEP

    def _rows(self, ids: Sequence[str]) -> list[int]:
        rows = self._table.rows
        return [rows[id] for id in dict.fromkeys(ids) if id in rows]

    def _blame(self, harmful: dict[int, bool]) -> None:
        table = self._table
        for row, blamed in harmful.items():
            ignored = table.repeated[row] >= max(
                tuning.IGNORED, tuning.IGNORED_SHARE * table.shown[row]
            )
            if (blamed or ignored) and not table.flags[row] & (ARCHIVED | KEPT):
                self._harmful[row] = None
            else:
                self._harmful.pop(row, None)

    def _protected(self, row: int) -> bool:
        return bool(self._table.flags[row] & KEPT) or self._table.useful(row)


def _group_of_lesson(key: str) -> int:
    """It is below 0, which tells it from a group of runs."""
    return -1 - fingerprint("insight", key)
