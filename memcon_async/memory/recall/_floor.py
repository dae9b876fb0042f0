"""The floor on relevance: whether a request has anything to do with what a scope holds.

A search always has a best match. So a request fits only if its words are about as familiar as those
of the scope's own requests, or if one run has much of them. A long word weighs more than a short
one, which in any language tells content from grammar.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from itertools import chain, pairwise
from math import sqrt
from typing import Any

import numpy as np

from memcon_async.records import Memory

from .. import _tuning as tuning
from ..text import Lists, all_words, digest, ends, is_unspaced, lists, parts, sentences, stems

Topics = frozenset[int]
"""A text's words, each as a digest whose last three bits are its length."""

_GREETING = re.compile(r"\A\W*\w{1,12}(?: \w{1,12})?[,!\uff0c\uff01](?=\W*\w+\W+\w|\w{3})")
"""In any language, a word or two that is set off before the request."""
_FEW_RUNS = 20
_RECENT = 200
_LONGEST_TEXT = 1200
_MOST_TOPICS = 96
_MOST_VALUES = 400_000
_SHORTEST_PREAMBLE = 100
_TASKS_FOR_A_PREAMBLE = 24
_WEIGHTS = [min(max(size - 3, 0) + 0.2, 4.0) for size in range(8)]


@lru_cache(maxsize=1024)
def _topics(text: str) -> Topics:
    return frozenset(chain.from_iterable(map(_topics_of_a_word, all_words(text))))


@lru_cache(maxsize=16384)
def _topics_of_a_word(word: str) -> list[int]:
    if is_unspaced(word):
        return [digest(word[n : n + 2]) & ~7 | 5 for n in range(max(len(word) - 1, 1))]
    if word in lists.SMALL_WORDS or any(map(str.isdigit, word)):
        return []
    stem = "".join(stems(word))
    return [digest(stem) & ~7 | min(len(stem) + 1, 7)]


def topics(text: str) -> Topics:
    """What a text is about. Ids and numbers differ in every request, whatever its subject."""
    return _topics(ends(text, _LONGEST_TEXT))


def weight(some: Iterable[int]) -> float:
    return sum([_WEIGHTS[topic & 7] for topic in some])


class Floor:
    """The topics of a scope's runs, and the sentences that its tasks have in common."""

    def __init__(self, state: Any = None) -> None:
        said, opened, lines, added, bar = state or (None, None, None, 0, None)
        self._added: int = added
        self._bar: float | None = bar
        self._common: set[int] | None = None
        self._said, self._opened = Lists("I", said), Lists("I", opened)
        self._lines = Lists("I", lines)
        """The sentences of the latest long tasks that differ."""
        self._count()

    def dump(self) -> Any:
        return [self._said.dump(), self._opened.dump(), self._lines.dump(), self._added, self._bar]

    @property
    def small(self) -> bool:
        """Whether there are too few different requests to say what is usual."""
        return self._bar is None

    def add(self, row: int, run: Memory) -> None:
        if run.kind != "episode":
            return
        self._note_lines(row, run.text)
        heard = [self.strip(run.text), *[turn.text for turn in run.turns if turn.role == "user"]]
        tools = " ".join(
            parts(
                " ".join({it.template.partition("(")[0] for it in run.calls if "(" in it.template})
            )
        )
        said = list(dict.fromkeys(it for text in [tools, *heard] for it in sorted(topics(text))))
        self._said.append(row, said[:_MOST_TOPICS])
        self._counts.update(said[:_MOST_TOPICS])
        opening = next((it for it in map(topics, heard) if weight(it) >= tuning.SUBSTANCE), ())
        if opening:
            self._opened.append(row, sorted(set(said[:_MOST_TOPICS]).intersection(opening)))
        self._added += 1
        if (wanted := self._said.trim(_MOST_VALUES)) is not None:
            self._said.keep(wanted)
            self._count()
        if self._added % (_FEW_RUNS // 2 if self._added < 1000 else 100) == 0:
            self._measure()

    def remove(self, rows: Collection[int]) -> None:
        gone = ~self._said.others(rows)
        self._counts.subtract(np.asarray(self._said.values)[gone.repeat(self._said.sizes)].tolist())
        for held in self._said, self._opened, self._lines:
            held.keep(held.others(rows))
        self._common = None
        if len(self._opened) < _FEW_RUNS:
            self._bar = None

    def strip(self, task: str) -> str:
        """A task less what a harness puts in every task, unless that is all there is."""
        if len(task) <= _SHORTEST_PREAMBLE or not self._lines:
            return task
        if self._common is None:
            counts = Counter(self._lines.values)
            self._common = {it for it, n in counts.items() if n >= max(len(self._lines) / 3, 2)}
        if not self._common:
            return task
        own = "".join(
            it for it in sentences(task[:32_000]) if _line(it) not in self._common
        ).strip()
        return own if own and len(task) - len(own) >= _SHORTEST_PREAMBLE else task

    def familiar(self, asked: Topics) -> bool:
        """Whether the topics are as well known as those of nearly all the scope's requests."""
        return self._bar is not None and self._familiarity(asked, 0) > self._bar

    def covers(self, rows: Iterable[int], text: str) -> bool:
        """Whether one of these runs has enough of a text's topics. Of a few runs, any may."""
        few = len(self._said) < _FEW_RUNS or self.small
        rows = chain(self._said.rows[-_FEW_RUNS:], rows) if few else rows
        enough = tuning.ALIKE_AMONG_FEW if few else tuning.ALIKE
        asked, rest = topics(text), topics(_GREETING.sub("", text, count=1))
        if self.likeness(asked, [it for it in asked if self._counts[it]]) < enough:
            return False  # Not even all the runs together have enough.
        alike = (theirs for theirs in map(self.of, rows) if not rest.isdisjoint(theirs))
        return any(self.likeness(asked, theirs) >= enough for theirs in alike)

    def likeness(self, asked: Topics, other: Collection[int]) -> float:
        """The share of the topics that the other text has."""
        shared = sum([topic & 7 for topic in asked.intersection(other)])
        return shared and shared / sum([topic & 7 for topic in asked])

    def rarity(self, some: Iterable[int]) -> float:
        """How much some topics say. One that every run has says nothing."""
        runs = len(self._said) + 1
        return sum([_WEIGHTS[it & 7] ** 0.5 * (1 - self._counts[it] / runs) ** 2 for it in some])

    def of(self, row: int) -> Sequence[int]:
        """The topics of a run."""
        return self._said.of(row)

    def speakers(self, word: str) -> list[int]:
        """The rows of the runs that have a word."""
        spots = np.flatnonzero(np.isin(self._said.values, list(topics(word))))
        numbers = np.searchsorted(self._said.starts(), spots, "right") - 1
        return [self._said.rows[number] for number in numbers.tolist()]

    def _count(self) -> None:
        known, counts = np.unique(self._said.values, return_counts=True)
        self._counts = Counter(dict(zip(known.tolist(), counts.tolist(), strict=True)))

    def _note_lines(self, row: int, task: str) -> None:
        if len(task) <= _SHORTEST_PREAMBLE:
            return
        whole = digest("task", task)
        if whole not in self._lines.values:  # A repeat says nothing of what different tasks share.
            self._lines.append(row, [whole, *sorted(set(map(_line, sentences(task))))])
            self._lines.keep(np.arange(len(self._lines))[::-1] < _TASKS_FOR_A_PREAMBLE)
            self._common = None

    def _measure(self) -> None:
        self._opened.keep(np.arange(len(self._opened))[::-1] < _RECENT)
        starts, values = self._opened.starts().tolist(), self._opened.values
        recent = {tuple(values[start:end]) for start, end in pairwise(starts)}
        if len(recent) >= _FEW_RUNS:
            # Each is measured as a newcomer would be: without its own part in the counts.
            usual = sorted(self._familiarity(opening, 1) for opening in recent)
            self._bar = tuning.MARGIN * usual[int(len(usual) * tuning.USUAL)]

    def _familiarity(self, asked: Collection[int], own: int) -> float:
        known = sum([_WEIGHTS[it & 7] * sqrt(max(self._counts[it] - own, 0)) for it in asked])
        return known / sqrt(len(self._said) * (weight(asked) + 1) or 1)


def _line(sentence: str) -> int:
    """Its date or its numbers may differ from task to task."""
    return digest("".join(filter(str.isalpha, sentence[:200])))
