"""Numbers in flat arrays, which take little room and give the garbage collector no work."""

from array import array
from base64 import b64decode, b64encode
from bisect import bisect_left
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


def pack(column: "array[Any]") -> list[str]:
    """Return the narrowest type that holds the numbers, and their bytes in it."""
    numbers = np.asarray(column)
    kind = numbers.dtype
    if kind.kind != "f" and numbers.min(initial=0) >= 0:
        kind = np.min_scalar_type(numbers.max(initial=0))
    kind = kind.newbyteorder("<")
    return [kind.str, b64encode(numbers.astype(kind).tobytes()).decode()]


def unpack(typecode: str, packed: list[str] | None) -> "array[Any]":
    """Undo `pack`. Given `None`, return an empty column."""
    if packed is None:
        return array(typecode)
    kind, encoded = packed
    return array(typecode, np.frombuffer(b64decode(encoded), kind).astype(typecode).tobytes())


class Lists:
    """Lists of numbers in the order of their arrival, each belonging to a memory's row.

    Attributes:
        values: All the lists, end to end. A numpy view of it must not outlive the next change.
    """

    def __init__(self, typecode: str, state: Any = None) -> None:
        values, sizes, rows = state or (None, None, None)
        self.values: array[Any] = unpack(typecode, values)
        self.sizes: array[int] = unpack("I", sizes)
        self.rows: array[int] = unpack("I", rows)
        self._starts: NDArray[np.int64] | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def dump(self) -> Any:
        return [pack(self.values), pack(self.sizes), pack(self.rows)]

    def append(self, row: int, values: Iterable[float]) -> None:
        before = len(self.values)
        self.values.extend(values)
        self.sizes.append(len(self.values) - before)
        self.rows.append(row)
        self._starts = None

    def others(self, rows: Collection[int]) -> NDArray[np.bool_]:
        """Say of each list whether it belongs to none of these rows."""
        return ~np.isin(self.rows, list(rows))

    def keep(self, wanted: NDArray[np.bool_]) -> None:
        """Drop every list but the wanted ones."""
        if not wanted.all():
            self.values = _picked(self.values, wanted.repeat(np.asarray(self.sizes)))
            self.sizes, self.rows = _picked(self.sizes, wanted), _picked(self.rows, wanted)
            self._starts = None

    def trim(self, most: int) -> NDArray[np.bool_] | None:
        """Say which lists to keep, if there are over `most` values: the newest three quarters."""
        if len(self.values) <= most:
            return None
        wanted: NDArray[np.bool_] = np.cumsum(self.sizes) > len(self.values) // 4
        return wanted

    def starts(self) -> NDArray[np.int64]:
        """Return where each list starts in `values`, and then where the last one ends."""
        if self._starts is None:
            self._starts = np.concatenate(([0], np.cumsum(self.sizes, dtype=np.int64)))
        return self._starts

    def of(self, row: int) -> Sequence[int]:
        """Return a row's first list, or an empty one. The rows must have arrived in order."""
        number = bisect_left(self.rows, row)
        if number == len(self) or self.rows[number] != row:
            return ()
        start = self.starts().item(number)
        return self.values[start : start + self.sizes[number]]

    def some(self, numbers: list[int]) -> "list[array[Any]]":
        """Return a copy of each of these lists."""
        starts = self.starts()[numbers].tolist()
        return [self.values[it : it + self.sizes[n]] for it, n in zip(starts, numbers, strict=True)]


def _picked(column: "array[int]", wanted: NDArray[np.bool_]) -> "array[int]":
    return array(column.typecode, np.asarray(column)[wanted].tobytes())
