"""What is known to belong to nobody.

Nothing here hunts for what is private. A value is hidden unless it is known to be safe:

- the names of tools, and a command's programs, sub-commands and flags;
- plain words, such as those of "payment method not found";
- a label, a field, a table or a part of a path that several runs share, by the rules of `Shared`.

Being common is not enough, as one regular customer's id may be in every run.
"""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from memcon_async.records import Argument, Call, Memory

from .._table import MemoryTable
from .._tuning import SEVERAL
from ..reading import parse
from ..text import Lists, fingerprint, is_plain, lists, parts, plain_words, tokens

_LABEL = re.compile(r"(?!(?:\D*\d){4})[^@\n]{1,60}")
_CODE = re.compile(r"(?!(?:\D*\d){3})(?:[^\s]+|\S+(?: \S+){1,2})")
_NAME = re.compile(r"(?<![\w\[])\w+(?:-\w+)*+(?!\])")
_ALIAS = re.compile(r"[A-Za-z]\d?|v\d\d|https?")
_MOST_LABEL_WORDS = 9
_LEAST_SHARE = 0.25
_MOST_VALUES = 200_000
_MOST_CACHED = 4096

_key = lru_cache(maxsize=8192)(fingerprint)


class _Tally(NamedTuple):
    """The runs that have something, their named people, and those of them that name nobody."""

    runs: int
    people: int
    unnamed: int


class Shared:
    """Counts who has used each label, name, word and refusal. Only digests are kept.

    A label is short, has few digits and is not in a field about a person. It is safe once three
    named people's runs have it, if agents chose it by themselves, or its field is for choices, or
    it is in lower case and in a quarter of the calls with that field.

    Runs that name nobody may all be one person's, so three of those show less: a boolean, plain
    words, or a code of a few words with which agents chose to sort the case.

    Anything else is safe once three named people have met it.
    """

    def __init__(self, table: MemoryTable, state: Any = None) -> None:
        self._table, self._uses = table, Lists("Q", state)
        self._tallies: dict[int, _Tally] = {}

    def dump(self) -> Any:
        return self._uses.dump()

    def add(self, row: int, run: Memory) -> None:
        if keys := sorted(set(_uses(run))):
            self._uses.append(row, keys)
            for key in keys:
                self._tallies.pop(key, None)
        if (wanted := self._uses.trim(_MOST_VALUES)) is not None:
            self._uses.keep(wanted)
            self._tallies.clear()

    def remove(self, rows: Collection[int]) -> None:
        self._uses.keep(self._uses.others(rows))
        self._tallies.clear()

    def label(self, tool: str, call: Call, argument: Argument) -> bool:
        """Whether the argument's value is safe to show."""
        label = _label(argument)
        if label is None:
            return argument.value is None
        runs, people, unnamed = self._tally(tool, argument.name, label)
        if people + unnamed < SEVERAL:
            return False
        field = parts(argument.name)[-1:]
        picked = self._tally("chosen", tool, argument.name, label).runs >= SEVERAL
        choice = not lists.CHOICE_FIELDS.isdisjoint(field)
        if isinstance(argument.value, bool) or (_is_ordinary(label) and (choice or picked)):
            return True
        if people >= SEVERAL:
            usual = runs >= _LEAST_SHARE * self._tally(tool, argument.name).runs
            return picked or choice or (usual and label.islower())
        return sorts(tool, call, argument) and picked and _CODE.fullmatch(label) is not None

    def field(self, tool: str, name: str) -> bool:
        """Whether a key is a schema's, and not data such as a payee's name."""
        if _is_ordinary(name) or len(name) < 3:
            return True
        unlike_data = name[0].islower() and self._tally("key", tool, name).runs > 1
        return unlike_data or self._tally(tool, name).people >= SEVERAL

    def name(self, name: str) -> bool:
        """Whether a word of a query, an address or a program is structure."""
        if _ALIAS.fullmatch(name) or _is_ordinary(name.lower() if name.isupper() else name):
            return True
        return self._tally("name", name.lower()).people >= SEVERAL

    def outline(self, text: str) -> str:
        """The structure of an argument, less the names that may be somebody's."""
        return _NAME.sub(lambda name: name[0] if self.name(name[0]) else "[name]", text)

    def words(self, text: str) -> str:
        """An action in plain words, less what is not safe."""
        return plain_words(text, lambda word: word.islower() and self._met(word))

    def refusal(self, text: str) -> str:
        """A refusal, less what is not safe."""
        return text if _is_stock(text) and self._met(text) else plain_words(text)

    def _met(self, text: str) -> bool:
        return self._tally(text).people >= SEVERAL

    def _tally(self, *texts: str) -> _Tally:
        if (tally := self._tallies.get(key := _key(*texts))) is None:
            spots = np.flatnonzero(np.frombuffer(self._uses.values, np.uint64) == key)
            rows = np.asarray(self._uses.rows)[
                np.searchsorted(self._uses.starts(), spots, "right") - 1
            ]
            owners = np.asarray(self._table.owner)[rows]
            named = owners[owners != 0]
            tally = _Tally(len(rows), len(set(named.tolist())), len(rows) - len(named))
            if len(self._tallies) == _MOST_CACHED:
                self._tallies.clear()
            self._tallies[key] = tally
        return tally


def sorts(tool: str, call: Call, argument: Argument) -> bool:
    """Whether the argument sorts the case into one of a few classes."""
    only = [other for other in call.arguments if not other.source] in ([argument], [])
    by_tool = only and not lists.SORTING_VERBS.isdisjoint(parts(tool))
    return by_tool or not lists.CLASS_FIELDS.isdisjoint(parts(argument.name)[-1:])


def is_sorting(call: Call) -> bool:
    return any(sorts(parse(call.template).verb, call, argument) for argument in call.arguments)


def _uses(run: Memory) -> Iterator[int]:
    """The digest of all that might prove to be shared."""
    values = {str(a.value).lower() for call in run.calls for a in call.arguments}
    said = " ".join(parts(run.searched[:4000])) if run.calls else ""
    for call in run.calls:
        act = parse(call.template)
        for argument in call.arguments:
            yield _key(act.verb, argument.name)
            # A key that the user said, with a number for its value, may be a payee or a product.
            spoken = f" {' '.join(parts(argument.name))} " in f" {said} "
            if isinstance(argument.value, str | list | dict) or not spoken:
                yield _key("key", act.verb, argument.name)
            if (label := _label(argument)) is not None:
                yield _key(act.verb, argument.name, label)
                if not argument.source:
                    yield _key("chosen", act.verb, argument.name, label)
            if run.user:
                yield from (_key("name", it.lower()) for it in _NAME.findall(argument.outline))
        if run.user and call.refusal and _is_stock(call.refusal):
            quoted = call.refusal.lower()
            if not any(len(value) > 1 and value in quoted for value in values):
                yield _key(call.refusal)
        if run.user and not act.call:
            yield from (_key(word) for word in tokens(call.command) if word.isalpha())


def _label(argument: Argument) -> str | None:
    value = argument.value
    value = value[0] if value and isinstance(value, list) else value
    if not isinstance(value, str | int | float) or not _LABEL.fullmatch(label := str(value)):
        return None
    field = parts(argument.name)
    if not lists.PERSONAL_FIELDS.isdisjoint(field) and not isinstance(value, bool):
        # `user_type` and `queue_name` are no one's, nor is the `state` "resolved".
        choices = lists.CHOICE_FIELDS.intersection(field)
        if not (choices - lists.PERSONAL_FIELDS or (choices and _is_ordinary(label))):
            return None
    return label if len(parts(label)) <= _MOST_LABEL_WORDS else None


def _is_ordinary(label: str) -> bool:
    plain = (is_plain(word) and word not in lists.ALSO_NAMES for word in parts(label))
    return label.islower() and all(plain)


def _is_stock(refusal: str) -> bool:
    """Whether it is free of numbers, addresses and what may be a name inside a sentence."""
    pairs = pairwise(refusal.split())
    named = any(word[:1].isupper() and before[-1] not in ".:!?" for before, word in pairs)
    return not named and re.search(r"\d\d|@", refusal) is None
