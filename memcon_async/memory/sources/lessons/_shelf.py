"""A scope's live lessons, filed by whom each reaches and by when it applies.

`audiences` is the one rule of trust. A lesson reaches other people if the application gave it, or
they are colleagues, or several named people's runs bear it out, or the operator approved it.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from itertools import islice, product
from typing import Any, NamedTuple

from memcon_async.records import Cue, Memory, tuples

from ... import _tuning as tuning
from ..._table import MemoryTable, person
from ...reading import TABLES, parse
from ...recall import Reader
from ...text import lists, mentions
from .._source import Source
from ._conditions import Conditions
from ._mining import Corrections, Draft, draft, matters

EVERYONE, COLLEAGUES, UNNAMED, APPROVED = -1, -2, -3, -4
"""Audiences other than one person. `UNNAMED` readers are those for whom no user is named."""

Tag = tuple[str, str]
STANDING, PLAIN_NOTE, ANY_ROLE, CONDITION = (("any", it) for it in ("task", "note", "role", "test"))
NOTES = ("user", "import")
GIVEN = (*NOTES, "feedback")

_NAME_OF_A_THING = re.compile(r"`([\w.-]{2,60})`|\b([\w.-]{1,60}\.[a-z]{2,4}|\w+_\w+)\b")
_NEWEST_OF_A_TAG = 16


class Filed(NamedTuple):
    """What is held of a lesson.

    Attributes:
        public: It holds nothing of anyone's.
        stamp: How many memories the scope had when it was last said.
    """

    origin: str
    key: str
    cue: Cue
    tags: tuple[Tag, ...]
    public: bool
    approved: bool
    stamp: int


class Shelf(Source):
    def __init__(self, table: MemoryTable, state: Any = None) -> None:
        super().__init__(table)
        lessons, corrections, conditions, due, dismissed = state or ((), None, None, (), ())
        self.corrections, self.conditions = Corrections(corrections), Conditions(conditions)
        self.dismissed: set[str] = set(dismissed)
        """The keys of the lessons that the operator has removed."""
        self._due = dict.fromkeys(due)
        self._lessons: dict[int, Filed] = {}
        self._by_matter: dict[str, int] = {}
        self._files: dict[Tag, dict[int, dict[int, None]]] = {}
        self._audiences: dict[int, set[int]] = {}
        self._filed_conditions: object = None
        for row, (origin, key, cue, *rest) in map(tuples, lessons):
            self._file(row, Filed(origin, key, Cue(*cue), *rest))

    def dump(self) -> Any:
        miners = self.corrections.dump(), self.conditions.dump()
        return [list(self._lessons.items()), *miners, list(self._due), sorted(self.dismissed)]

    def add(self, row: int, memory: Memory) -> None:
        """A lesson that is added again has been repeated or amended, and is the newest."""
        if memory.kind == "episode":
            self.conditions.add(row, memory)
            return self._recount(self.corrections.add(row, memory))
        cue = memory.cue._replace(values=(), shared="", against=(), subjects=())
        facts = (
            tuple(dict.fromkeys(_tags(memory))),
            not memory.private,
            memory.approved,
            len(self._table.ids),
        )
        self._file(row, Filed(memory.origin, memory.key, cue, *facts))

    def remove(self, rows: Collection[int]) -> None:
        freed = [self._lessons[row].cue.matter for row in rows if row in self._lessons]
        for row in rows:
            self._unfile(row)
        self.conditions.remove(set(rows))
        self._recount([*freed, *self.corrections.remove(rows)])

    def due(self, is_stored: Callable[[str], bool]) -> dict[str, str]:
        """The matters that deserve a lesson and have none, each with the id of its newest run."""
        waiting = [*self._due, *self.conditions.found]
        wanted = (it for it in waiting if it not in self.dismissed and not is_stored(it))
        found = {it: self._table.ids[rows[-1]] for it in wanted if (rows := self.evidence(it))}
        self._due = dict.fromkeys(found)
        return found

    def draft(self, matter: str, run: Memory) -> Draft | None:
        return draft(matter, run) or self.conditions.draft(matter, run)

    def evidence(self, matter: str) -> list[int]:
        """The live runs that bear out a mined lesson, oldest first."""
        rows = self.corrections.rows(matter)
        condition = None if rows or not matter else self.conditions.found.get(matter)
        return condition.rows if condition else rows

    def came_anyway(self, row: int, run: Memory) -> bool:
        """Whether a run made the mistake that a lesson is about."""
        if (lesson := self._lessons.get(row)) is None:
            return False
        cue = lesson.cue
        if cue.by == "tool" and not cue.wanted:
            # What to do after a refusal is no promise that there will be none.
            refused = (parse(call.template).tool for call in run.calls if call.refusal)
            return run.success is False and cue.tool in refused
        return any(cue.matter in matters(found) for found in run.evidence.corrections)

    def said_at(self, row: int) -> int:
        lesson = self._lessons[row]
        return max(self.evidence(lesson.cue.matter), default=lesson.stamp)

    def faulted(self, reader: Reader) -> Iterator[tuple[str, int]]:
        """Each verb that has had feedback, with how many memories the scope had then."""
        for tag in (it for it in self.tags if it[0] == "verb"):
            for row in self.filed(tag, reader):
                if self._lessons[row].origin in ("feedback", "correction"):
                    yield tag[1], self._lessons[row].stamp

    def witnesses(self, row: int) -> list[int]:
        """Whose runs or episodes a lesson came from, with 0 for each that named nobody."""
        cue, owners = self._lessons[row].cue, self._table.owner
        if cue.matter:
            return [owners[run] for run in self.evidence(cue.matter)]
        return list(cue.witnesses) or [owners[row]]

    def audiences(self, row: int) -> set[int]:
        lesson, owner = self._lessons[row], self._table.owner[row]
        if lesson.origin in NOTES:
            return {owner} if owner else {EVERYONE, APPROVED}
        if lesson.approved:
            return {EVERYONE, APPROVED}
        witnesses = self.witnesses(row)
        named = set(witnesses) - {0}
        found = set(witnesses) | ({COLLEAGUES} if named else set())
        if witnesses and (lesson.origin in GIVEN or lesson.public or len(named) >= tuning.SEVERAL):
            found.add(EVERYONE)
        # Nobody can write a rule through a tool's refusals, so these need no names.
        if lesson.cue.by == "tool" and witnesses.count(0) >= tuning.SEVERAL:
            found.add(UNNAMED)
        return found

    def reaches(self, row: int, reader: Reader) -> bool:
        lesson = self._lessons.get(row)
        if lesson is None or (reader.review and not (lesson.approved or lesson.origin in NOTES)):
            return False
        return not self._audiences[row].isdisjoint(_belongs_to(reader))

    @property
    def tags(self) -> Collection[Tag]:
        return self._files.keys()

    def filed(self, tag: Tag, reader: Reader) -> Iterator[int]:
        """The newest lessons with a tag that reach a reader."""
        if tag == CONDITION and self._filed_conditions is not self.conditions.found:
            self._filed_conditions = self.conditions.found
            self._recount(
                [it for it, row in self._by_matter.items() if self._lessons[row].cue.test]
            )
        for audience in _belongs_to(reader) if tag in self._files else ():
            newest = islice(reversed(self._files[tag].get(audience, {})), _NEWEST_OF_A_TAG)
            yield from (row for row in newest if self.reaches(row, reader))

    def _recount(self, changed: Iterable[str]) -> None:
        for matter in filter(None, changed):
            if (row := self._by_matter.get(matter)) is None:
                self._due[matter] = None
            else:
                self._file(row, self._lessons[row])

    def _file(self, row: int, lesson: Filed) -> None:
        self._unfile(row)
        self._lessons[row] = lesson
        if lesson.cue.matter:
            self._by_matter[lesson.cue.matter] = row
        self._audiences[row] = self.audiences(row)
        for tag, audience in product(lesson.tags, self._audiences[row]):
            self._files.setdefault(tag, {}).setdefault(audience, {})[row] = None

    def _unfile(self, row: int) -> None:
        if (lesson := self._lessons.pop(row, None)) is None:
            return
        self._by_matter.pop(lesson.cue.matter, None)
        for tag, audience in product(lesson.tags, self._audiences.pop(row)):
            del self._files[tag][audience][row]
            if not self._files[tag][audience]:
                del self._files[tag][audience]
            if not self._files[tag]:
                del self._files[tag]


def _belongs_to(reader: Reader) -> list[int]:
    """A reader's audiences. What names nobody is the default user's."""
    found = [APPROVED] if reader.review else [EVERYONE]
    if not reader.user:
        return [*found, UNNAMED]
    found += [person(reader.user)] + [COLLEAGUES] * reader.colleagues
    owns_the_unnamed = reader.default_user and (
        reader.colleagues or reader.user == reader.default_user
    )
    return [*found, 0] if owns_the_unnamed else found


def of_one_case(tag: Tag) -> Tag:
    """Notes that name their own case are filed apart, so that they push out no general rule."""
    return f"{tag[0]} of one case", tag[1]


def _tags(lesson: Memory) -> Iterator[Tag]:
    """The situations in which a lesson applies. A search also finds it by its words."""
    cue = lesson.cue
    if cue.test and cue.test[0] != TABLES:
        yield CONDITION
        return
    named = _NAME_OF_A_THING.findall(lesson.text[:1000]) if lesson.origin in GIVEN else []
    yield from (("thing", (quoted or bare).lower()) for quoted, bare in named)
    if cue.subjects and not cue.tool:
        yield from product(["thing"], cue.subjects)
        yield from map(of_one_case, _tags(replace(lesson, cue=cue._replace(subjects=()))))
        return
    yield from product(("thing", "table"), cue.subjects)
    always = mentions(lesson.text[:1000], lists.ALWAYS)
    if cue.verb or cue.tool:
        yield "verb", cue.verb or cue.tool
    elif cue.agent and cue.by != "tool":
        yield "role", cue.agent
        if lesson.origin not in NOTES:
            yield ANY_ROLE
    elif lesson.origin in NOTES:
        yield STANDING if always else PLAIN_NOTE
    elif cue.by not in ("", "tool") or lesson.origin in ("feedback", "correction") or always:
        yield STANDING
