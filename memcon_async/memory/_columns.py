"""Columns of numbers as JSON data, for snapshots."""

from array import array
from base64 import b64decode, b64encode
from typing import Any

import numpy as np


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
