"""One row of numbers for each of a scope's memories, and what episodes have shown of its use."""

from array import array
from math import sqrt
from random import Random
from typing import Any

import numpy as np

from .text import fingerprint, pack, unpack

ARCHIVED, INSIGHT, FAILURE, KEPT, PRIVATE, UNRATED = 1, 2, 4, 8, 16, 32
"""A row's flags. `KEPT` marks what the operator wrote, approved or restored, and `PRIVATE` what
only its owner may see whole."""

FADING = 0.97
_PRIOR_RECALLS = 3
_FAILURE_WEIGHT = 0.5
"""And that of an unrated run, which a search puts between a success and a failure."""
_REPEAT_BONUS = 0.2
_RETRY_RATE = 0.3
_RETRY_WEIGHT = 1.3
_USEFUL = 0.05
_ROUNDING = 5e-4
_RECALLS_TO_FORGET = 12
_DEFICIT_TO_FORGET = 4.0
_GAP_TO_FORGET = 0.35

_COLUMNS = {
    "flags": "B",
    "group": "q",  # shared by copies
    "owner": "q",  # 0 if nobody was named
    "way": "I",
    "copies": "I",
    "recalls": "I",
    "shown": "I",  # the ended episodes that recalled a lesson, rated or not
    "repeated": "I",  # those in which its mistake came anyway
    "gain": "d",  # the fading sum of its episodes' scores above their goal types' usual score
    "total": "d",  # the fading sum of its episodes' scores
}


def person(user: str | None) -> int:
    """The number that stands for a user, or 0 for nobody."""
    return fingerprint("user", user) if user else 0


class MemoryTable:
    """Columns of numbers, a row for each memory in order of arrival. A deleted one has no id."""

    __slots__ = ("ids", "rows", *_COLUMNS)

    flags: "array[int]"
    group: "array[int]"
    owner: "array[int]"
    way: "array[int]"
    copies: "array[int]"
    recalls: "array[int]"
    shown: "array[int]"
    repeated: "array[int]"
    gain: "array[float]"
    total: "array[float]"

    def __init__(self, state: Any = None) -> None:
        self.ids: list[str] = list(state["ids"]) if state else []
        self.rows = dict(zip(self.ids, range(len(self.ids)), strict=True))
        self.rows.pop("", None)
        for name, code in _COLUMNS.items():
            setattr(self, name, unpack(code, state[name] if state else None))

    def dump(self) -> Any:
        """The state, as JSON data."""
        return {"ids": list(self.ids)} | {name: pack(getattr(self, name)) for name in _COLUMNS}

    def append(self, id: str) -> int:
        """Add a row of zeros and return its number."""
        row = self.rows[id] = len(self.ids)
        self.ids.append(id)
        for name in _COLUMNS:
            getattr(self, name).append(0)
        return row

    def clear(self, row: int) -> None:
        """Leave nothing of a deleted memory but its place."""
        del self.rows[self.ids[row]]
        self.ids[row] = ""
        for name in _COLUMNS:
            getattr(self, name)[row] = 0
        self.flags[row] = ARCHIVED

    def live(self, id: str) -> int | None:
        """The row of a memory that is known and not archived."""
        row = self.rows.get(id)
        return None if row is None or self.flags[row] & ARCHIVED else row

    def credit(self, row: int, score: float, usual: float) -> None:
        """Count an episode that recalled this memory."""
        self.recalls[row] += 1
        self.gain[row] = self.gain[row] * FADING + score - usual
        self.total[row] = self.total[row] * FADING + score

    def harmful(self, row: int, usual: float) -> bool:
        """Whether its episodes keep failing while their like succeed.

        When everything fails, the usual score falls too, and no memory is blamed.
        """
        return (
            self.recalls[row] >= _RECALLS_TO_FORGET
            and self.gain[row] <= -_DEFICIT_TO_FORGET
            and self.total[row] / self._evidence(row) <= usual - _GAP_TO_FORGET
        )

    def value(self, row: int) -> float:
        """How far its episodes scored above their like, shrunk towards 0 while they are few."""
        gain = self.gain[row]
        return gain and gain / (self._evidence(row) + _PRIOR_RECALLS)

    def recalled(self) -> list[int]:
        """The rows that have been recalled."""
        return list(map(int, np.flatnonzero(np.array(self.recalls))))

    def copies_in(self, group: int) -> list[int]:
        """The unarchived rows of a group of copies."""
        rows = np.flatnonzero(np.frombuffer(self.group, np.int64) == group).tolist()
        return [row for row in rows if not self.flags[row] & ARCHIVED]

    def useful(self, row: int) -> bool:
        """Whether episodes have done clearly better with it."""
        return self.value(row) > _USEFUL

    def weight(self, row: int, rng: Random) -> float:
        """What to multiply its relevance by. A short bad record is often ignored."""
        weight = _FAILURE_WEIGHT if self.flags[row] & (FAILURE | UNRATED) else 1.0
        if self.copies[row]:
            weight *= 1 + _REPEAT_BONUS * self.copies[row] / (1 + self.copies[row])
        gain = self.gain[row]
        if gain < -_ROUNDING and rng.random() < _RETRY_RATE / sqrt(self.recalls[row]):
            return weight * _RETRY_WEIGHT
        return weight * (1 + self.value(row)) if gain else weight

    def _evidence(self, row: int) -> float:
        return (1 - FADING ** self.recalls[row]) / (1 - FADING)
