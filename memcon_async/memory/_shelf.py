"""One scope's core state: which memories it holds, their usefulness, its goal types and plans."""

from collections.abc import Sequence
from hashlib import blake2b
from heapq import heapify, heappop, heappush
from itertools import islice
from random import Random
from typing import Any

from ._goals import MOST_FRAMES, Goals, Wording, repeats_a_job, wording
from ._ledger import ARCHIVED, FAILURE, INSIGHT, KEPT, Ledger
from ._lessons import Miner
from ._plans import Book, Success, deeds, shape_of, traits_of
from ._records import PLAN_PREFIX, Hit, Lesson, Memory, Merge, Plan, Usefulness
from ._render import clip
from ._runs import insight_key

HINT = "Finish the whole job for one object before you start on the next."

_MOST_GOAL_TYPES = 2 * MOST_FRAMES
_MOST_COPIES = 1 << 30
_LONGEST_SOURCE_TASK = 300
_LATEST_TASKS = 8
_SURPLUS_FOR_UPKEEP = 32
_USUAL_SCORE_RATE = 0.1


class Shelf:
    """A deterministic fold over one scope's journal entries. Queries change nothing.

    Args:
        salt: Keys the ids of inferred goal types, so that they say nothing of a task's words.
        state: What `dump` returned.
    """

    __slots__ = (
        "_books",
        "_goals",
        "_harmful",
        "_keepers",
        "_latest",
        "_ledger",
        "_miner",
        "_salt",
        "_surplus",
        "_usual",
        "insights",
        "runs",
    )

    def __init__(self, salt: str, state: Any = None) -> None:
        state = state or {}
        self._salt = salt
        self.runs: int = state.get("runs", 0)
        self.insights: int = state.get("insights", 0)
        self._ledger = Ledger(state.get("ledger"))
        self._goals = Goals(state.get("goals"))
        self._latest: dict[Wording, int] = {}  # A recall asks for its goal type repeatedly.
        self._miner = Miner(state.get("miner"))
        self._books: dict[int, Book | str] = dict(state.get("books", ()))
        self._usual: dict[int, tuple[int, float]] = {
            goal: (count, mean) for goal, count, mean in state.get("usual", ())
        }
        self._harmful: dict[int, None] = dict.fromkeys(state.get("harmful", ()))
        self._surplus: dict[int, None] = dict.fromkeys(state.get("surplus", ()))
        # The first of each group of copies is the one to keep.
        groups = self._ledger.group
        self._keepers = dict(zip(reversed(groups), range(len(groups) - 1, -1, -1), strict=True))

    def dump(self) -> Any:
        """JSON data from which an identical shelf is made."""
        return {
            "runs": self.runs,
            "insights": self.insights,
            "ledger": self._ledger.dump(),
            "goals": self._goals.dump(),
            "miner": self._miner.dump(),
            "books": [[g, b if isinstance(b, str) else b.dump()] for g, b in self._books.items()],
            "usual": [[goal, *usual] for goal, usual in self._usual.items()],
            "harmful": list(self._harmful),
            "surplus": list(self._surplus),
        }

    # Changes

    def add(self, memory: Memory) -> None:
        """Take in a new memory; one that is already known is ignored."""
        if memory.id in self._ledger.rows:
            return
        kept = KEPT if memory.origin == "user" else 0
        if memory.kind == "insight":
            group = self._digest("insight", memory.key)
            row = self._ledger.append(memory.id, INSIGHT | kept, group, 0, 0)
            self._ledger.copies[row] = min(memory.notes.get("count", 1) - 1, _MOST_COPIES)
            self.insights += 1
            self._miner.due.pop(memory.key, None)
        else:
            row = self._add_run(memory, kept)
        self._keepers.setdefault(self._ledger.group[row], row)
        self._review(row)

    def archive(self, memory: Memory) -> None:
        """Stop recalling a memory and drawing plans from it."""
        row = self._live_row(memory.id)
        if row is None:
            return
        self._ledger.flags[row] |= ARCHIVED
        self._count(row, -1)
        self._harmful.pop(row, None)
        self._surplus.pop(row, None)
        self._miner.discount(memory.id, memory.notes.get("fixes", []))
        if self._ledger.pins[row]:
            for book in self._books_of(memory):
                book.remove(row)
            self._ledger.pins[row] = 0

    def restore(self, memory: Memory) -> None:
        """Undo `archive`. Maintenance leaves a restored memory alone from then on."""
        row = self._ledger.rows.get(memory.id)
        if row is not None and self._ledger.flags[row] & ARCHIVED:
            self._ledger.flags[row] = self._ledger.flags[row] & ~ARCHIVED | KEPT
            self._count(row, 1)
            self._file(memory, row, new=False)

    def retire_plan(self, memory: Memory) -> None:
        """Stop offering the plan whose id names this run, whichever run it is drawn from."""
        for book in self._books_of(memory):
            book.ban(self._ledger.rows[memory.id], traits_of(memory.notes))

    def restore_plan(self, memory: Memory) -> None:
        """Undo `retire_plan`."""
        for book in self._books_of(memory):
            book.unban(self._ledger.rows[memory.id])

    def credit(self, run: Memory, recalled: Sequence[str], score: float) -> None:
        """Learn from a finished episode, just before it is added, and the ids that it was shown."""
        inferred = self._inferred(run.text)
        goal = inferred if run.goal_type is None else self._labelled(run.goal_type)
        overall = self._track(0, score, 0.5)
        usual = self._track(goal, score, overall)
        shown: list[int] = []
        for id in dict.fromkeys(recalled):
            row = self._ledger.rows.get(id)
            if row is not None:
                harmful = self._ledger.credit(row, score, usual)
                if harmful and not self._ledger.flags[row] & (ARCHIVED | KEPT):
                    self._harmful[row] = None
                else:
                    self._harmful.pop(row, None)
                self._review(row)
            elif id.startswith(PLAN_PREFIX):
                shown.append(self._ledger.rows.get(id.removeprefix(PLAN_PREFIX), -1))
        if not run.success:
            tried, balked = traits_of(run.notes), frozenset(run.notes.get("balked", ()))
            for key in dict.fromkeys((goal, inferred)):
                if book := self._book(key):
                    book.fail(tried, balked, shown=any(s.row in shown for s in book.successes))

    def repeat(self, memory: Memory) -> None:
        """Count that the user wrote an insight again, which protects it and ranks it higher."""
        row = self._ledger.rows.get(memory.id)
        if row is not None:
            self._ledger.copies[row] += 1
            self._ledger.flags[row] |= KEPT
            self._harmful.pop(row, None)
            self._review(row)

    # Queries

    def holds(self, id: str) -> bool:
        """Whether the memory is known and not archived."""
        return self._live_row(id) is not None

    def goal_type(self, task: str) -> str:
        """The task's inferred goal type, as an opaque id."""
        return _opaque(self._inferred(task))

    def plan(self, task: str, goal_type: str | None) -> Plan | None:
        """The plan for the user's goal type, or for the inferred one if that is None."""
        book = self._book(self._inferred(task) if goal_type is None else self._labelled(goal_type))
        return book.plan(task) if book else None

    def decompose(self, task: str, goal_type: str | None) -> tuple[str, Plan | None] | None:
        """For a task that does one job to several objects: a hint, and the plan for one object.

        The task's words decide, as a goal type's name says nothing that could be relied on.
        """
        words = wording(task)
        if not repeats_a_job(words):
            return None
        for name in self._goals.single(words):
            book = self._book(self._digest("frame", name))
            if book and (plan := book.plan(task)):
                return HINT, plan
        return HINT, None

    def select(self, hits: Sequence[Hit], k: int, rng: Random, task: str = "") -> list[str]:
        """The ids of the `k` hits most worth recalling, best first and without copies.

        Given a `task` whose inferred goal type has successes, those count twice as much as others.
        """
        goal = self._inferred(task) if task else 0
        ledger = self._ledger
        # Comparing a run with its plan can only lower it, so that waits until it could be chosen.
        ranked: list[tuple[float, int, int, int | None]] = []
        known = goal in self._books
        for place, (id, _, score, text) in enumerate(hits):
            row = ledger.rows.get(id)
            if row is None:
                if text:
                    ranked.append((-score, place, self._digest("insight", insight_key(text)), None))
            elif not ledger.flags[row] & ARCHIVED:
                weight, retry = ledger.weight(row, rng)
                own = ledger.goal[row]
                if known and own != goal:
                    weight /= 2
                unchecked = row if own and not retry else None
                ranked.append((-score * weight, place, ledger.group[row], unchecked))
        heapify(ranked)
        chosen: dict[int, str] = {}
        while ranked and len(chosen) < k:
            score, place, group, row = heappop(ranked)
            if row is None:
                chosen.setdefault(group, hits[place].id)
            elif group not in chosen:
                book = self._book(ledger.goal[row])
                standing = book.standing(ledger.shape[row]) if book else 1.0
                heappush(ranked, (score * (1 + standing) / 2, place, group, None))
        return list(chosen.values())

    def lessons_due(self) -> list[Lesson]:
        """The mined lessons that have not yet been added as insights."""
        return list(self._miner.due.values())

    def forgettable(self, limit: int) -> list[str]:
        """Memories whose episodes keep failing while their like succeed."""
        return [self._ledger.ids[row] for row in islice(self._harmful, limit)]

    def duplicates(self, limit: int) -> list[Merge]:
        """Copies that no plan draws on, each with the memory that stands for it."""
        ledger = self._ledger
        merges = []
        stand_ins: dict[int, int] = {}
        for row in islice(self._surplus, limit + _SURPLUS_FOR_UPKEEP):
            keeper = self._keepers[ledger.group[row]]
            if ledger.flags[keeper] & ARCHIVED:
                keeper = stand_ins.setdefault(keeper, row)
            if keeper != row:
                merges.append(Merge(ledger.ids[keeper], ledger.ids[row]))
        return merges[:limit]

    def protected(self, id: str) -> bool:
        """Whether maintenance must leave it: the user wrote or restored it, or it is useful."""
        row = self._ledger.rows.get(id)
        return row is not None and self._protected(row)

    @property
    def needs_upkeep(self) -> bool:
        """Whether there is enough to consolidate or forget."""
        if self._harmful:
            return True
        enough = _SURPLUS_FOR_UPKEEP
        return len(self._surplus) >= enough and len(self.duplicates(enough)) >= enough

    def plans(self) -> dict[str, Plan]:
        """Each goal type's plan. An inferred type is listed if a run without a label joined it."""
        books = [self._book(goal) for goal in list(self._books)]
        return {b.label: plan for b in books if b and b.label is not None and (plan := b.plan())}

    def usefulness(self) -> list[Usefulness]:
        """The record of every unarchived memory that has been recalled, best first."""
        ledger = self._ledger
        rows = [row for row in ledger.recalled() if not ledger.flags[row] & ARCHIVED]
        found = [Usefulness(ledger.ids[r], ledger.recalls[r], ledger.value(r)) for r in rows]
        return sorted(found, key=lambda record: -record.value)

    def _add_run(self, run: Memory, flags: int) -> int:
        goal = shape = 0
        if run.success:
            traits = traits_of(run.notes)
            shape = shape_of(traits)
            arguments, verbs = run.notes.get("arguments", []), run.notes.get("verbs", [])
            name = self._goals.learn(wording(run.text), arguments, verbs, shape_of(deeds(traits)))
            goal = self._digest("frame", name)
            self._latest.clear()
        content = [run.text, *[text for s in run.steps for text in (s.action, s.observation)]]
        group = self._digest(f"{run.success} {run.goal_type}", "\0".join(content))
        row = self._ledger.append(
            run.id, flags if run.success else flags | FAILURE, group, goal, shape
        )
        self.runs += 1
        self._file(run, row, new=True)
        for lesson in self._miner.count(run.id, run.notes.get("fixes", [])):
            key = insight_key(lesson.text)
            if self._digest("insight", key) not in self._keepers:
                self._miner.due.setdefault(key, lesson)
        return row

    def _file(self, run: Memory, row: int, *, new: bool) -> None:
        """Put a success in the books of its inferred goal type and of the user's."""
        if not run.notes.get("plan"):
            return
        task, traits = clip(run.text, _LONGEST_SOURCE_TASK), traits_of(run.notes)
        goals = self._goals_of(run)
        for goal in goals:
            book = self._book(goal) or Book()
            if goal == goals[-1]:
                book.label = _opaque(goal) if run.goal_type is None else run.goal_type
            self._books.pop(goal, None)
            self._books[goal] = book
            self._ledger.pins[row] += 1
            success = Success(row, run.id, task, run.notes["plan"], run.notes["marks"], traits)
            if dropped := book.add(success, new=new):
                self._unpin(dropped.row)
        while len(self._books) > _MOST_GOAL_TYPES:
            goal = next(iter(self._books))
            for success in (self._book(goal) or Book()).successes:
                self._unpin(success.row)
            del self._books[goal]

    def _unpin(self, row: int) -> None:
        self._ledger.pins[row] -= 1
        self._review(row)

    def _review(self, row: int) -> None:
        """Keep the list of surplus copies true for this row."""
        ledger = self._ledger
        original = self._keepers.get(ledger.group[row], row) == row
        if original or ledger.pins[row] or ledger.flags[row] & ARCHIVED or self._protected(row):
            self._surplus.pop(row, None)
        else:
            self._surplus[row] = None

    def _track(self, goal: int, score: float, prior: float) -> float:
        """Return a goal type's usual score, and then move it towards this one."""
        count, mean = self._usual.pop(goal, (1, prior))
        rate = max(1 / (count + 1), _USUAL_SCORE_RATE)
        self._usual[goal] = count + 1, mean + rate * (score - mean)
        if len(self._usual) > _MOST_GOAL_TYPES:
            del self._usual[next(iter(self._usual))]
        return mean

    def _protected(self, row: int) -> bool:
        return bool(self._ledger.flags[row] & KEPT) or self._ledger.useful(row)

    def _live_row(self, id: str) -> int | None:
        row = self._ledger.rows.get(id)
        return None if row is None or self._ledger.flags[row] & ARCHIVED else row

    def _count(self, row: int, change: int) -> None:
        if self._ledger.flags[row] & INSIGHT:
            self.insights += change
        else:
            self.runs += change

    def _goals_of(self, run: Memory) -> list[int]:
        inferred = self._ledger.goal[self._ledger.rows[run.id]]
        return [inferred] if run.goal_type is None else [inferred, self._labelled(run.goal_type)]

    def _books_of(self, run: Memory) -> list[Book]:
        if run.id not in self._ledger.rows or not run.notes.get("plan"):
            return []
        return [book for goal in self._goals_of(run) if (book := self._book(goal))]

    def _book(self, goal: int) -> Book | None:
        book = self._books.get(goal)
        if isinstance(book, str):
            book = self._books[goal] = Book(book)
        return book

    def _inferred(self, task: str) -> int:
        words = wording(task)
        if (goal := self._latest.get(words)) is None:
            if len(self._latest) == _LATEST_TASKS:
                del self._latest[next(iter(self._latest))]
            goal = self._latest[words] = self._digest("frame", self._goals.name(words))
        return goal

    def _labelled(self, goal_type: str) -> int:
        return self._digest("label", goal_type)

    def _digest(self, purpose: str, text: str) -> int:
        """52 bits, which any reader of JSON keeps exact."""
        data = f"{self._salt}\0{purpose}\0{text}".encode(errors="replace")
        return int.from_bytes(blake2b(data, digest_size=7).digest()) >> 4


def _opaque(goal: int) -> str:
    return f"goal-{goal:013x}"
