"""Choosing the lessons that a situation calls for, in the words that its reader may see."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import log
from typing import NamedTuple

from memcon_async.records import Insight, Lesson, LessonStatus, Memory

from ... import _tuning as tuning
from ..._table import ARCHIVED, person
from ...reading import TABLES
from ...recall import Gate, Item, LessonItem, Reader, Topics, topics
from ...text import tokens
from ...vote import verb_mark
from .._source import Ask, Proposal
from ._mining import about_tables
from ._shelf import ANY_ROLE, CONDITION, NOTES, PLAIN_NOTE, STANDING, Shelf, Tag

_MOST_READ = 48
_LATEST_SOURCES = 4
_ROOM_FOR_PEOPLES_WORDS = 3


class _Candidate(NamedTuple):
    lesson: Memory
    item: LessonItem
    topics: Topics
    things: frozenset[Tag]
    said_at: int
    score: float


class Lessons(Shelf):
    def propose(self, ask: Ask) -> Proposal:
        if not ask.wanted.lessons:
            return Proposal()
        table, reader = self._table, ask.request.reader
        things = _things(ask)
        touched = {table.ids[row] for row in self.filed(things, reader)}
        called_for = {table.ids[row]: None for row in self.filed(self._situation(ask), reader)}
        found = [
            hit.id
            for hit in ask.hits
            if (hit.text and hit.id not in table.rows)
            or self.reaches(table.rows.get(hit.id, -1), reader)
        ]
        ids = list(dict.fromkeys([*sorted(touched), *list(called_for)[:_MOST_READ], *found]))
        return Proposal(ids, partial(self._write, ask, ids, touched, called_for.keys() | touched))

    def _situation(self, ask: Ask) -> Iterator[Tag]:
        """The tags of all that applies to an agent now, whatever its words."""
        if not self._files or not (ask.has_substance or ask.fits):
            return
        request = ask.request
        if not ask.searching:
            yield CONDITION
        yield ("role", request.agent) if request.agent else ANY_ROLE
        # A young scope cannot yet say what fits it.
        if not ((ask.gate.floor.small and not ask.searching) or ask.fits or request.agent):
            return
        yield STANDING
        notes = self._files.get(PLAIN_NOTE, {})
        if (
            ask.fits
            and not ask.searching
            and len(set(self.filed([PLAIN_NOTE] * bool(notes), request.reader))) <= tuning.FEW_NOTES
        ):
            yield PLAIN_NOTE
        yield from (tag for tag in self._files if tag[0] == "verb" and _is_coming(tag[1], ask))

    def _write(
        self,
        ask: Ask,
        ids: list[str],
        touched: set[str],
        called_for: set[str],
        known: Mapping[str, Memory],
        items: Sequence[Item],
    ) -> Iterator[Item]:
        found = [
            candidate
            for id in ids
            if id in known
            and (candidate := self._weigh(ask, known[id], id in touched, id in called_for))
        ]
        newest_first = sorted(found, key=lambda it: -it.said_at)
        age = {it.lesson.id: place for place, it in enumerate(newest_first)}
        ranked = sorted(found, key=lambda it: tuning.AGEING * age[it.lesson.id] - it.score)
        if ask.searching:  # Whoever searches is to see that two lessons contradict each other.
            yield from (it.item for it in ranked[: ask.wanted.lessons])
            return
        ranked = sorted(found, key=lambda it: tuning.AGEING * age[it.lesson.id] - it.score)
        chosen: list[_Candidate] = []
        for best in ranked:
            room = ask.wanted.lessons * _ROOM_FOR_PEOPLES_WORDS**best.item.given
            if len(chosen) >= room or any(_repeats(best, it) for it in chosen):
                continue
            # The newest word on a matter comes with whichever was chosen, and before it.
            newest = next(it for it in newest_first if it is best or _same_matter(best, it))
            chosen += [newest] * (newest not in chosen)
            # Two sentences that are alike may both hold. Two values for one field cannot.
            replaced = best.lesson.origin == "mined" and best.lesson.cue.against
            chosen += [best] * (not (newest is best or replaced or _repeats(best, newest)))
        for it in chosen:
            rivals = [other for other in chosen if other is not it and _same_matter(it, other)]
            if any(other.said_at > it.said_at for other in rivals):
                yield replace(it.item, age="Older: ", against=())
            else:
                yield replace(it.item, age="Newer: " * bool(rivals))

    def _weigh(
        self, ask: Ask, lesson: Memory, touched: bool, called_for: bool
    ) -> _Candidate | None:
        """Say how much a lesson bears on a request, or `None` if it is not to be shown."""
        table, floor, cue = self._table, ask.gate.floor, lesson.cue
        row = table.rows.get(lesson.id)
        if row is not None and not (row in self._lessons and _is_for(lesson, ask)):
            return None
        text, against = self._worded(ask.gate, lesson, None if ask.searching else ask)
        if not text:
            return None
        own = topics(text.partition('"')[2] or text if cue.by in ("user", "agent") else text)
        alike = max(floor.likeness(own, ask.topics), floor.likeness(ask.topics, own))
        runs = self.evidence(cue.matter) or [
            table.rows[it] for it in lesson.sources if it in table.rows
        ]
        met = max(
            (floor.likeness(ask.topics, floor.of(it)) for it in runs[-_LATEST_SOURCES:]), default=0
        )
        rare = floor.rarity(own & ask.topics) >= tuning.A_RARE_WORD
        matched = ask.searching or lesson.id in ask.vouched
        enough = tuning.ALIKE_AS_A_NOTE if ask.has_substance else tuning.ALIKE_AMONG_FEW
        by_words = alike * (1 + rare) >= enough or met >= tuning.ALIKE_AMONG_FEW
        by_words = by_words or matched
        # What a tool said of one table or file is no use for work on another.
        called_for = called_for and (touched or not (cue.by == "tool" and cue.subjects))
        if not (called_for or by_words):
            return None
        times = max(len(runs), 1 + (table.copies[row] if row is not None else 0))
        given = lesson.origin in (*NOTES, "feedback", "correction") or cue.by in ("user", "agent")
        weight = table.weight(row, ask.rng) if row is not None else 1.0
        signs = called_for + touched + given + 2 * bool(cue.test)
        score = weight * (alike + met + tuning.A_SIGN * (signs + log(times) / 2))
        sources = tuple(table.ids[run] for run in runs) if given or cue.against else ()
        item = LessonItem(Insight(lesson.id, text), "", against, sources, given and called_for)
        if row is None:
            return _Candidate(lesson, item, own, frozenset(), -1, score)
        things = frozenset(tag for tag in self._lessons[row].tags if tag[0] == "thing")
        return _Candidate(lesson, item, own, things, self.said_at(row), score)

    def _worded(self, gate: Gate, lesson: Memory, ask: Ask | None) -> tuple[str, tuple[str, ...]]:
        """A lesson as its reader may see it, if it applies, and what it is against."""
        cue, owners = lesson.cue, self._table.owner
        if cue.test[:1] == (TABLES,):
            right, wrong = self.corrections.tables(
                cue.matter, lambda row, name: gate.sees(row) or gate.shared.name(name)
            )
            return about_tables(cue.tool, right, wrong) * bool(right), tuple(wrong)
        if cue.test:
            found = self.conditions.found.get(cue.matter)
            if found is None or (ask and not found.test.holds(ask.spot.facts)):
                return "", ()

            def may_see(rows: list[int]) -> bool:
                people = [owners[row] for row in rows]
                several = max(len(set(people) - {0}), people.count(0)) >= tuning.SEVERAL
                return several or all(map(gate.sees, rows))

            return found.sentence(here=bool(ask), may_see=may_see), cue.against
        whose = cue.witnesses or [person(lesson.user)]
        if lesson.origin in NOTES or not lesson.private or any(map(gate.trusts, whose)):
            return lesson.text, cue.against
        if cue.shared and not lesson.approved:
            return cue.shared, cue.against
        return gate.without(lesson.text, cue.values), cue.against

    def listed(self, gate: Gate, lesson: Memory) -> Lesson:
        """A lesson as the operator sees it. The `gate` has the scope's settings."""
        table, cue, reader = self._table, lesson.cue, gate.request.reader
        row = table.rows.get(lesson.id)
        runs, text, shared = self.evidence(cue.matter), lesson.text, None
        if condition := cue.test and self.conditions.found.get(cue.matter):
            text = condition.sentence(here=False)
        status: LessonStatus = "active"
        if row is not None and (table.flags[row] & ARCHIVED or not self._audiences[row]):
            status = "archived"
        elif row is not None and lesson.origin not in NOTES:
            unnamed = Reader(review=reader.review)
            status = (
                "active" if self.reaches(row, reader) or self.reaches(row, unnamed) else "proposed"
            )
        if row is None or self.reaches(row, reader._replace(colleagues=False)):
            stranger = replace(
                gate, request=replace(gate.request, reader=reader._replace(colleagues=False))
            )
            shared = (
                None if lesson.pinned and lesson.user else self._worded(stranger, lesson, None)[0]
            )
        copies, shown, repeated = (
            0 if row is None else column[row]
            for column in (table.copies, table.shown, table.repeated)
        )
        sources = tuple(table.ids[run] for run in runs) or lesson.sources
        return Lesson(
            *(lesson.id, text, status, lesson.origin, sources, cue.agent or None, cue.tool or None),
            *(
                lesson.user,
                lesson.pinned,
                lesson.approved,
                max(len(runs), copies + 1),
                shown,
                repeated,
            ),
            shared_text=shared or None,
        )


def _things(ask: Ask) -> list[Tag]:
    """The tables, files and tools that the request names, or that the agent has just worked on."""
    found = [
        word.lower()
        for text in (ask.task, *ask.request.heard[1:][-1:])
        for word in tokens(text[:2000])
    ]
    for move in ask.request.calls[-3:]:
        found += [move.act.verb, *move.act.subjects, *map(str.lower, move.act.things)]
    return [("thing", thing) for thing in dict.fromkeys(found)]


def _is_coming(verb: str, ask: Ask) -> bool:
    """Whether the agent has just used a tool, or may well be about to."""
    request, poll, mark = ask.request, ask.poll, verb_mark(verb)
    if any(verb in (move.act.verb, move.act.tool) for move in request.calls[-1:]):
        return True
    if poll and any(mark in voter.ahead for voter in poll.pool.voters):
        return poll.share(lambda voter: mark in voter.ahead) >= tuning.LIKELY
    # No run says when it is used, so having it is enough.
    return verb in request.tools if request.tools is not None else ask.gate.floor.small and not poll


def _is_for(lesson: Memory, ask: Ask) -> bool:
    """A lesson on a tool is for whoever has the tool. Any other may be for one role."""
    cue, agent = lesson.cue, ask.request.agent
    if not ask.request.has(cue.tool):
        return False
    if lesson.origin in NOTES:
        return cue.agent in ("", agent) or (ask.searching and not agent)
    return bool(cue.tool) or agent is None or cue.agent in ("", agent)


def _same_matter(one: _Candidate, other: _Candidate) -> bool:
    """Whether they are on one tool or role, and in much the same words or against each other's."""
    cues = one.lesson.cue, other.lesson.cue
    if _repeats(one, other):
        return True
    if cues[0].verb != cues[1].verb or cues[0].test or cues[1].test:
        return False
    if one.lesson.origin == other.lesson.origin == "mined" and cues[0].verb:
        older, newer = sorted((one, other), key=lambda it: it.said_at)
        undone = not set(newer.lesson.cue.against).isdisjoint(older.lesson.cue.wanted)
        return undone or (bool(cues[0].against) and cues[0].against == cues[1].against)
    if one.things and other.things and one.things.isdisjoint(other.things):
        return False
    shared = len(one.topics & other.topics)
    return shared >= max(tuning.SAME_MATTER * len(one.topics | other.topics), 2)


def _repeats(one: _Candidate, other: _Candidate) -> bool:
    """Whether one quotes the other, as when feedback was also said in the run."""
    short, long = sorted((it.item.insight.text.rstrip(".") for it in (one, other)), key=len)
    return short == long or f'"{short}' in long
