"""Places: the moments at which an agent chose what to do, described so that they can be compared.

A place is filed under its agent's last call, and whether the user has answered since. All else that
is known there is a set of features, each a 16-bit digest in the range of its channel.
"""

import re
from base64 import b64encode
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple
from zlib import crc32

import numpy as np

from memcon_async.records import Place

from ..text import digest, ends, negates, stems
from ._act import Move

REQUEST = range(16384)
"""The words of the task, and of what the user said later."""
WORD_ORDER = range(16384, 32768)
"""Their pairs."""
ANSWER = range(32768, 49152)
"""The words that the user has said since the last call."""
QUESTION = range(49152, 57344)
"""The end of what the agent had just asked. It gives "yes, please" its meaning."""
CALLS = range(57344, 61440)
RESULT = range(61440, 65536)
CHANNELS = REQUEST, WORD_ORDER, ANSWER, QUESTION, CALLS, RESULT

Facts = dict[str, str | float]
ASKED_AMOUNT = "the number in the request"

_NUMBER = r"(?:\d{1,3}(?:,\d{3}){1,2}(?!\d)|\d{1,7})(?:\.\d+)?"
_FACT = re.compile(
    rf"""(?x) \b([^\W\d]\w{{0,31}}) ["']? \ ?[:=]\ ? ["']?
    (?: [$€£]? (-?{_NUMBER}) (?![\w:/-]) | ([^\W\d][^\W\d]{{0,24}}(?:[ -][^\W\d]{{1,16}})?)
        (?=["',;}}\n]|\.?\s*$|\.\ |\ \w+[:=]) )"""
)
_AMOUNT = re.compile(rf"(?<![\w#.-]){_NUMBER}(?![\w:/-])")
_NOTHING = re.compile(r"""\s*(?:\{\s*["']\w+["']:\s*)?(?:\[\]|\{\}|null|None)\s*\}?\s*""")
_ID = re.compile(r"(?<![\w#])#?(?=\w{0,40}\d)\w{3,40}", re.ASCII)
_LONGEST_TASK = 600
_LONGEST_TURN = 400
_LONGEST_QUESTION = 200
_LONGEST_RESULT = 1500
_LONGEST_DENIAL = 60
_LATEST_TURNS = 3
_MOST_PAIRS = 48
_MOST_FACTS = 24


class Spot(NamedTuple):
    """Where an agent stands.

    Attributes:
        after: A digest of its last call, and of whether the user has answered since.
        facts: The short values in its last two results and the request's first number, by name.
        amounts: The numbers among those, by a digest of the name.
    """

    after: int
    features: list[int]
    facts: Facts
    amounts: tuple[tuple[int, float], ...]


def context(last: Move | None, *, answered: bool) -> int:
    """What followed a refusal is no guide to what follows when the call works."""
    return digest(last and last.act.operation, last and last.refused, answered)


OPENING = context(None, answered=False)


def features(channel: range, texts: Iterable[str]) -> list[int]:
    """A channel's first number is kept for a negation."""
    start, size = channel.start + 1, len(channel) - 1
    return [start + crc32(text.encode(errors="replace")) % size for text in texts]


def word_feature(stem: str) -> int:
    return features(REQUEST, [stem])[0]


def pair_feature(one: str, two: str) -> int:
    return features(WORD_ORDER, [f"{one} {two}"])[0]


@lru_cache(maxsize=1024)
def _said(text: str, unsaid: frozenset[str] = frozenset()) -> tuple[list[int], list[int]]:
    """The features of a text's words and of their pairs, less the stems that are to go `unsaid`."""
    found = stems(text)
    pairs = [f"{one} {two}" for one, two in pairwise(found) if unsaid.isdisjoint((one, two))]
    single = features(REQUEST, set(found) - unsaid) + [REQUEST.start] * negates(text)
    return single, features(WORD_ORDER, pairs[-_MOST_PAIRS:])


@lru_cache(maxsize=256)
def facts_in(reply: str) -> Facts:
    """Of a record, its short values. Of any other reply, its first number."""
    found: Facts = {}
    for field, number, label in _FACT.findall(reply[:_LONGEST_RESULT]):
        if len(found) < _MOST_FACTS:
            found.setdefault(field, label or _number(number))
    if not found and (amount := _AMOUNT.search(reply[:_LONGEST_QUESTION])):
        found["result"] = _number(amount[0])
    return found


def _number(text: str) -> float:
    return float(text.replace(",", ""))


def _found_nothing(move: Move) -> bool:
    """Whether a look gave an empty record, or a short sentence that says no."""
    reply = move.reply
    if len(reply) > _LONGEST_DENIAL or not move.act.reads:
        return False
    return bool(_NOTHING.fullmatch(reply)) or (":" not in reply and negates(reply))


class Walk:
    """Follows an episode or a run, and says where each agent stands.

    Args:
        unsaid: Stems of the task that say nothing of what kind it is.
    """

    def __init__(self, task: str, unsaid: frozenset[str] = frozenset()) -> None:
        self._task, self._unsaid = ends(task, _LONGEST_TASK), unsaid
        self._heard: list[str] = []
        self._calls: list[Move] = []
        self._asked = self._question = self._answer = ""

    def take(self, move: Move) -> None:
        if move.by_user:
            self._answer = ends(move.step.action, _LONGEST_TURN)
            self._heard.append(self._answer)
            self._question = self._asked
        elif move.spoken:
            self._asked = move.step.action[-_LONGEST_QUESTION:]
        elif move.act.call:
            self._calls.append(move)
            self._asked = self._question = self._answer = ""

    @property
    def answered(self) -> bool:
        """Whether an agent has spoken since the last call, and the user has replied."""
        return bool(self._question)

    def spot(self, agent: str | None) -> Spot:
        """Describe an agent's place. With no agent, every call counts as its own."""
        own = [move for move in self._calls if agent in (None, move.step.agent)]
        words, pairs = _said(self._task, self._unsaid)
        found = {*words, *pairs}
        for text in self._heard[-_LATEST_TURNS:]:
            found.update(_said(text)[0])
        if self._heard:
            found.update(_said(self._heard[-1])[1])
        found.update([ANSWER.start + word for word in _said(self._answer)[0]])
        found.update(features(QUESTION, stems(self._question)))
        found.update(features(CALLS, [f"agent {agent}"] * bool(agent)))
        facts: Facts = {}
        for move in own[-2:]:
            facts |= facts_in(move.reply)
        if own:
            found.update(features(CALLS, self._calls_made(own)))
            labels = [f"{field}={it}" for field, it in facts.items() if isinstance(it, str)]
            found.update(features(RESULT, labels or stems(own[-1].reply[:120])))
            found.update([RESULT.start] * _found_nothing(own[-1]))
        if amount := _AMOUNT.search(self._task):
            facts[ASKED_AMOUNT] = _number(amount[0])
        amounts = [(digest(field), it) for field, it in facts.items() if isinstance(it, float)]
        after = context(own[-1] if own else None, answered=self.answered)
        return Spot(after, sorted(found), facts, tuple(amounts))

    def _calls_made(self, own: list[Move]) -> list[str]:
        made = [move.act.operation for move in self._calls]
        before = [move.act.operation for move in own[-2:-1]]
        times = min(made.count(own[-1].act.operation), 4)
        return [*made[-24:], f"before {before}", f"times {times}", f"left {self._left(own)}"]

    def _left(self, own: list[Move]) -> str:
        """Whether the last call's id came with others like it that its tool has yet to be given."""
        last = own[-1].act
        used = {thing for move in own if move.act.verb == last.verb for thing in move.act.things}
        results = [move.reply for move in own[-12:] if move.act.verb != last.verb]
        for thing in last.things[:1]:
            for source, texts in ("user", [self._task, *self._heard[-8:]]), ("tool", results[::-1]):
                if text := next((text for text in texts if thing in text), None):
                    alike = [id for id in _ID.findall(text) if len(id) == len(thing)]
                    return f"{source} {not used.issuperset(alike)}"
        return ""


def choices(moves: Sequence[Move]) -> list[Move]:
    """The moves before which an agent had a choice. Words that go with a call are part of it."""
    return [
        move
        for move, following in zip(moves, [*moves[1:], None], strict=False)
        if move.act.call or (move.spoken and not move.by_user and not _goes_with(move, following))
    ]


def _goes_with(said: Move, following: Move | None) -> bool:
    return bool(following and not following.by_user and following.step.agent == said.step.agent)


def place(spot: Spot, agent: str | None, position: int, *, speaks: bool) -> Place:
    packed = b64encode(np.array(spot.features, "<u2").tobytes()).decode()
    return Place(spot.after, agent, position, speaks, packed, spot.amounts)
