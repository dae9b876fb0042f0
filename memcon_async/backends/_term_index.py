"""Ranked term search in memory.

Texts with the same terms share one document, so a thousand runs of one task cost a search no more
than one does. Nothing is ever taken out: a removed id is only passed over.
"""

import math
from array import array
from base64 import b64decode, b64encode
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

_FLOOR = 0.15
"""A match this far below the best one is noise."""
_FAILURE_WEIGHT = 0.9
_FEW_MATCHES = 96
"""Up to here, a loop is quicker than setting up the arrays."""
_COLUMNS = 256
_PIVOT_TERMS = 8
"""Softens the length penalty, so that a one-word text does not win every search for that word."""


def _pack(numbers: "array[Any]") -> str:
    return b64encode(np.asarray(numbers).astype(f"<{numbers.typecode}").tobytes()).decode()


def _unpack(typecode: str, packed: str) -> "array[Any]":
    numbers = np.frombuffer(b64decode(packed), f"<{typecode}")
    return array(typecode, numbers.astype(typecode).tobytes())


class TermIndex:
    """The runs, or the insights, of one scope."""

    def __init__(self, state: dict[str, Any] | None = None) -> None:
        state = state or {}
        # By document: its failure mark and terms, its weight, newest member and live members.
        self._keys: list[str] = state.get("keys", [])
        self._weights: array[float] = _unpack("f", state.get("weights", ""))
        self._newest: array[int] = _unpack("i", state.get("newest", ""))
        self._live: array[int] = _unpack("i", state.get("live", ""))
        self._documents = dict(zip(self._keys, range(len(self._keys)), strict=True))
        # By member: its id, and the member of the same document before it.
        self._ids: list[str] = state.get("ids", [])
        self._older: array[int] = _unpack("i", state.get("older", ""))
        self._removed: set[str] = set(state.get("removed", ()))
        postings: array[int] = _unpack("i", state.get("postings", ""))
        ends = state.get("ends", [])
        self._postings: dict[str, array[int]] = {
            term: postings[start:end]
            for term, start, end in zip(state.get("terms", ()), [0, *ends], ends, strict=False)
        }

    def __len__(self) -> int:
        return len(self._ids) - len(self._removed)

    def dump(self) -> dict[str, Any]:
        return {
            "keys": self._keys,
            "weights": _pack(self._weights),
            "newest": _pack(self._newest),
            "live": _pack(self._live),
            "ids": self._ids,
            "older": _pack(self._older),
            "removed": sorted(self._removed),
            "terms": list(self._postings),
            "ends": list(accumulate(map(len, self._postings.values()))),
            "postings": _pack(array("i", b"".join(self._postings.values()))),
        }

    def add(self, id: str, terms: Sequence[str], *, failure: bool) -> None:
        """Index a new id, or bring back one that was removed."""
        key = _key(terms, failure)
        document = self._documents.setdefault(key, len(self._keys))
        if document == len(self._keys):
            self._keys.append(key)
            self._weights.append(0)
            self._newest.append(-1)
            self._live.append(0)
            for term in terms:
                if term in self._postings:
                    self._postings[term].append(document)
                else:
                    self._postings[term] = array("i", (document,))
        if id in self._removed:
            self._removed.remove(id)
        else:
            self._older.append(self._newest[document])
            self._newest[document] = len(self._ids)
            self._ids.append(id)
        self._live[document] += 1
        weight = _FAILURE_WEIGHT if failure else 1.0
        self._weights[document] = weight / math.sqrt(len(terms) + _PIVOT_TERMS)

    def remove(self, id: str, terms: Sequence[str], *, failure: bool) -> None:
        document = self._documents[_key(terms, failure)]
        self._removed.add(id)
        self._live[document] -= 1
        if not self._live[document]:
            self._weights[document] = 0

    def search(self, terms: Sequence[str], limit: int) -> list[tuple[int, float]]:
        """Return the best documents, with scores of at most 1. Ties go to the newer."""
        lists = list(filter(None, map(self._postings.get, terms)))
        if not lists or limit <= 0:
            return []
        total = len(self._keys)
        sizes = list(map(len, lists))
        rarities = [math.log(1 + (total - size + 0.5) / (size + 0.5)) for size in sizes]
        if sum(sizes) <= _FEW_MATCHES:
            sums: dict[int, float] = {}
            for postings, rarity in zip(lists, rarities, strict=True):
                for document in postings:
                    sums[document] = sums.get(document, 0.0) + rarity
            scored = [(sums[document] * self._weights[document], document) for document in sums]
            ranked = sorted(scored, reverse=True)[:limit]
        else:
            matches = np.frombuffer(b"".join(lists), np.intc)
            scores = np.bincount(matches, np.array(rarities).repeat(sizes), total)
            scores *= np.frombuffer(self._weights, np.float32)
            ranked = _highest(scores, limit)
        best = ranked[0][0] if ranked else 0.0
        return [(document, score / best) for score, document in ranked if score > best * _FLOOR]

    def share_out(self, documents: list[tuple[int, float]], limit: int) -> dict[str, float]:
        """Return about `limit` ids, so that one repeated task does not take every place."""
        found = {}
        left = len(documents)
        for document, score in documents:
            if limit <= 0:
                break
            if self._older[newest := self._newest[document]] < 0:
                found[self._ids[newest]] = score
                limit -= 1
            else:
                for id in self.members(document, limit // min(left, 3) or 1):
                    found[id] = score
                    limit -= 1
            left -= 1
        return found

    def members(self, document: int, limit: int) -> list[str]:
        """Return a document's ids, newest first."""
        ids: list[str] = []
        member = self._newest[document]
        limit = min(limit, self._live[document])
        while len(ids) < limit:
            if self._ids[member] not in self._removed:
                ids.append(self._ids[member])
            member = self._older[member]
        return ids

    def terms(self, document: int) -> list[str]:
        return self._keys[document][1:].split()


def _highest(scores: NDArray[Any], limit: int) -> list[tuple[float, int]]:
    """Return the highest scores above 0, with their places."""
    least = 0.0
    if len(scores) >= _COLUMNS > limit:
        # Each column has a score as high as its best, so `limit` scores pass this bound.
        table = scores[len(scores) % _COLUMNS :].reshape(-1, _COLUMNS)
        bests = np.maximum.reduce(table)
        bests.sort()
        least = bests[-limit]
    (found,) = (scores >= least if least else scores > 0).nonzero()
    found = found[scores[found].argsort(kind="stable")[: -limit - 1 : -1]]
    return list(zip(scores[found].tolist(), found.tolist(), strict=True))


def _key(terms: Sequence[str], failure: bool) -> str:
    return ("-" if failure else "+") + " ".join(terms)
