"""Finding the lessons that apply to a request, in the words that its reader may see."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from math import log

from memcon_async.records import Insight, Lesson, LessonStatus, Memory

from ... import _tuning as tuning
from ..._table import ARCHIVED, person
from ...reading import TABLES
from ...recall import Caution, Gate, Item, LessonItem, Reader, Topics, topics
from ...text import negates
from .._source import Ask, Proposal
from ._choice import Candidate, choose, ranked
from ._mining import about_tables
from ._shelf import NOTES, Shelf
from ._situation import Sign, share_of, signs, why

_MOST_READ = 48
_LATEST_SOURCES = 4
_ROOM_FOR_PEOPLES_WORDS = 3
_ROOM_FOR_CORRECTIONS = 15


class Lessons(Shelf):
    def propose(self, ask: Ask) -> Proposal:
        if not (ask.wanted.lessons or ask.wanted.corrections):
            return Proposal()
        table, reader = self._table, ask.request.reader
        called = islice(signs(self, ask).items(), _MOST_READ)
        found = {table.ids[row]: sign for row, sign in called}
        for hit in ask.hits:
            row = table.rows.get(hit.id)
            if hit.text if row is None else self.reaches(row, reader):
                found.setdefault(hit.id, Sign.NONE)
        return Proposal(list(found), partial(self._write, ask, found))

    def _write(
        self, ask: Ask, signed: dict[str, Sign], known: Mapping[str, Memory], items: Sequence[Item]
    ) -> Iterator[Item]:
        weighed = (self._weigh(ask, known[id], sign) for id, sign in signed.items() if id in known)
        found = list(filter(None, weighed))
        if ask.searching:  # Whoever searches is to see that two lessons contradict each other.
            yield from (it.item for it in ranked(found)[: ask.wanted.lessons])
            return
        yield from choose(found)
        # Until the field that decides is known, nobody can be sure of the tool.
        conditions = self.conditions.found.values()
        yield from (Caution(it.tool) for it in conditions if it.test.field not in ask.spot.facts)

    def _weigh(self, ask: Ask, lesson: Memory, sign: Sign) -> Candidate | None:
        """Say how much a lesson bears on a request, or `None` if it is not to be shown."""
        table, floor, cue = self._table, ask.gate.floor, lesson.cue
        row = table.rows.get(lesson.id)
        if row is not None and not (row in self._lessons and _is_for(lesson, ask)):
            return None
        text, against = self._worded(ask.gate, lesson, None if ask.searching else ask)
        given = lesson.origin in (*NOTES, "feedback", "correction") or cue.by in ("user", "agent")
        own = topics(text.partition('"')[2] or text if given and cue.by else text)
        runs = self.evidence(cue.matter) or [
            table.rows[id] for id in lesson.sources if id in table.rows
        ]
        alike = _likeness(ask, own)
        met = max(
            (floor.likeness(ask.topics, floor.of(it)) for it in runs[-_LATEST_SOURCES:]), default=0
        )
        enough = tuning.ALIKE_AS_A_NOTE if ask.has_substance else tuning.ALIKE_AMONG_FEW
        reason = why(lesson, sign)
        elsewhere = bool(cue.subjects) and sign < Sign.TOUCHED
        if elsewhere and cue.tool:
            # What was said of one table is seldom of use for work on another.
            sign = min(Sign.POSSIBLE, sign or Sign(alike >= enough))
        elif alike >= enough or met >= tuning.ALIKE_AMONG_FEW:
            sign = sign or Sign.POSSIBLE
        elif sign == Sign.POSSIBLE and not given:
            sign = Sign.NONE
        if not (text and (sign or ask.searching or lesson.id in ask.vouched)):
            return None

        times = max(len(runs), 1 + (0 if row is None else table.copies[row]))
        coming = max((share_of(name, ask) for name in cue.subjects or [cue.verb]), default=0)
        score = alike + met + coming + tuning.A_SIGN * (sign + given + log(times) / 2)
        score *= tuning.OF_ANOTHER_CASE if elsewhere and not cue.tool else 1
        if ask.searching:
            score += next((hit.score for hit in ask.hits if hit.id == lesson.id), 0)
        standing = given and sign > Sign.POSSIBLE
        room = ask.wanted.lessons * _ROOM_FOR_PEOPLES_WORDS**standing
        if standing and ask.wanted.corrections and lesson.origin not in NOTES:
            room = max(room, _ROOM_FOR_CORRECTIONS)
        if sign == Sign.POSSIBLE and cue.tool:
            room = min(room, tuning.POSSIBLE_LESSONS)
        sources = tuple(table.ids[run] for run in runs) if given or cue.against else ()
        cue = cue._replace(against=against)
        item = LessonItem(Insight(lesson.id, text), "", cue, sources, standing, reason=reason)
        if row is None:
            return Candidate(item, False, own, frozenset(), score, room)
        things = frozenset(name for kind, name in self._lessons[row].tags if kind == "thing")
        item, score = replace(item, said_at=self.said_at(row)), score * table.weight(row, ask.rng)
        if lesson.origin in ("feedback", "correction") and against and not negates(lesson.text):
            item = replace(item, outlived=_made_since(ask, max([item.said_at - 1, *runs])))
        return Candidate(item, lesson.origin == "mined", own, things, score, room)

    def _worded(self, gate: Gate, lesson: Memory, ask: Ask | None) -> tuple[str, tuple[str, ...]]:
        """A lesson as its reader may see it, if it applies, and what it is against."""
        cue, owners = lesson.cue, self._table.owner
        if cue.test[:1] == (TABLES,):
            right, wrong = self.corrections.tables(
                cue, lambda row, name: gate.sees(row) or gate.shared.name(name)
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

            # An agent's own result has shown it the value. A search has not.
            people = {owners[row] for row in found.rows} - {0}
            if not (ask or len(people) >= tuning.SEVERAL or all(map(gate.sees, found.rows))):
                return "", ()
            return found.sentence(here=bool(ask), may_see=may_see), cue.against
        whose = cue.witnesses or [person(lesson.user)]
        whole = lesson.origin in NOTES or not lesson.private or any(map(gate.trusts, whose))
        # Words about one query do not say which table that was on.
        about = [it for it in cue.subjects if not cue.by and (whole or gate.shared.name(it))]
        start = f"On {', '.join(about)}: " * bool(about)
        if whole:
            return start + lesson.text, cue.against
        if cue.shared and not lesson.approved:
            # Runs that name nobody may all be one person's, so their values stay out.
            witnesses = self.witnesses(self._table.rows[lesson.id])
            borne_out = len(set(witnesses) - {0}) >= tuning.SEVERAL or any(
                map(gate.trusts, witnesses)
            )
            return cue.shared if borne_out else cue.plain, cue.against
        return start + gate.without(lesson.text, cue.values), cue.against

    def shown(self, gate: Gate, lesson: Memory) -> str | None:
        """What a reader may see of a lesson, whatever the task."""
        reader, row = gate.request.reader, self._table.rows.get(lesson.id)
        if lesson.pinned:
            return lesson.text if lesson.user in (None, reader.user) else None
        if row is None or not self.reaches(row, reader):
            return None
        return self._worded(gate, lesson, None)[0] or None

    def listed(self, gate: Gate, lesson: Memory) -> Lesson:
        """A lesson as the operator sees it. The `gate` has the scope's settings."""
        table, cue, reader = self._table, lesson.cue, gate.request.reader
        row = table.rows.get(lesson.id)
        runs, text = self.evidence(cue.matter), lesson.text
        if condition := cue.test and self.conditions.found.get(cue.matter):
            text = condition.sentence(here=False)
        status: LessonStatus = "active"
        if row is not None and (table.flags[row] & ARCHIVED or not self._audiences[row]):
            status = "archived"
        elif row is not None and lesson.origin not in NOTES:
            # Among colleagues a lesson is active once it reaches a named person, whoever it is.
            readers = reader, Reader(review=reader.review), reader._replace(user="\0")
            status = "active" if any(self.reaches(row, it) for it in readers) else "proposed"
        stranger = replace(gate.request, reader=reader._replace(user=None, colleagues=False))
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
            shared_text=self.shown(replace(gate, request=stranger), lesson),
        )


def _made_since(ask: Ask, row: int) -> frozenset[int]:
    """Feedback may forbid a call or only add to it. What later successes did shows which."""
    voters = ask.poll.voters if ask.poll else []
    made = {(it.row, mark) for it in voters if it.row > row and not it.unrated for mark in it.ahead}
    runs = Counter(mark for _, mark in made)
    return frozenset(mark for mark in runs if runs[mark] >= tuning.RUNS_FOR_A_CHANGE)


def _likeness(ask: Ask, own: Topics) -> float:
    """The share of a lesson's words, or of the request's, that both have. A rare one doubles it."""
    floor = ask.gate.floor
    rare = floor.rarity(own & ask.topics) >= tuning.A_RARE_WORD
    return max(floor.likeness(own, ask.topics), floor.likeness(ask.topics, own)) * (1 + rare)


def _is_for(lesson: Memory, ask: Ask) -> bool:
    """A lesson on a tool is for whoever has the tool. Any other may be for one role."""
    cue, agent = lesson.cue, ask.request.agent
    if not ask.request.has(cue.tool):
        return False
    if lesson.origin in NOTES:
        return cue.agent in ("", agent) or (ask.searching and not agent)
    return bool(cue.tool) or agent is None or cue.agent in ("", agent)
