"""Ranked term search in memory.

Texts with the same terms share one document, so a thousand runs of one task cost a search no more
than one does.
"""

import math
from array import array
from bisect import bisect_left
from collections.abc import Sequence
from hashlib import blake2b
from itertools import compress, filterfalse, islice, pairwise
from operator import mul
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._columns import pack, unpack

_FLOOR = 0.15
"""A match this far below the best one is noise."""
_FAILURE_WEIGHT = 0.9
_FEW_MATCHES = 96
"""Up to here, a loop is quicker than setting up the arrays."""
_MANY, _NEARLY_ALL = 1000, 0.9
"""A term that nearly all of many documents have costs the most, and adds next to nothing."""
_COLUMNS = 256
_REMOVED = -1
_PIVOT_TERMS = 8
"""Softens the length penalty, so that a one-word text does not win every search for that word."""


class TermIndex:
    """Ids, each found by the terms that it was added with."""

    def __init__(self, state: dict[str, Any] | None = None) -> None:
        state = state or {}
        # By term: its text, which is empty once no document has it, and its documents.
        self._terms: list[str] = state.get("terms", [])
        self._numbers = {term: number for number, term in enumerate(self._terms) if term}
        # By document: where its terms end in `_contents`, its weight, its digest and its ids.
        self._contents: array[int] = unpack("i", state.get("contents"))
        self._ends: array[int] = unpack("q", state.get("ends"))
        self._weights: array[float] = unpack("f", state.get("weights"))
        self._digests: array[int] = unpack("Q", state.get("digests"))
        self._members: list[dict[str, None]] = list(map(dict.fromkeys, state.get("members", ())))
        self._by_digest = {key: number for number, key in enumerate(self._digests) if key}
        self._by_id = {id: number for number, ids in enumerate(self._members) for id in ids}
        self._postings = _inverted(self._contents, self._ends, len(self._terms))

    def __len__(self) -> int:
        return len(self._by_id)

    def dump(self) -> dict[str, Any]:
        return {
            "terms": list(self._terms),
            "contents": pack(self._contents),
            "ends": pack(self._ends),
            "weights": pack(self._weights),
            "digests": pack(self._digests),
            "members": list(map(list, self._members)),
        }

    def add(self, id: str, terms: Sequence[str], *, failure: bool) -> None:
        """Index an id, in place of any terms that it had."""
        self.remove(id)
        key = _digest(terms, failure)
        document = self._by_id[id] = self._by_digest.setdefault(key, len(self._ends))
        if document == len(self._ends):
            for term in filterfalse(self._numbers.__contains__, terms):
                self._numbers[term] = len(self._terms)
                self._terms.append(term)
                self._postings.append(array("i"))
            numbers = list(map(self._numbers.__getitem__, terms))
            self._contents.extend(numbers)
            for postings in map(self._postings.__getitem__, numbers):
                postings.append(document)
            self._ends.append(len(self._contents))
            weight = _FAILURE_WEIGHT if failure else 1.0
            self._weights.append(weight / math.sqrt(len(terms) + _PIVOT_TERMS))
            self._digests.append(key)
            self._members.append({})
        self._members[document][id] = None

    def remove(self, id: str) -> None:
        """Forget an id, and any term that no other has. An unknown id is ignored."""
        if (document := self._by_id.pop(id, None)) is None:
            return
        del self._members[document][id]
        if self._members[document]:
            return
        del self._by_digest[self._digests[document]]
        self._digests[document] = 0
        for place in self._span(document):
            number, self._contents[place] = self._contents[place], _REMOVED
            postings = self._postings[number]
            del postings[bisect_left(postings, document)]
            if not postings:
                del self._numbers[self._terms[number]]
                self._terms[number] = ""

    def search(
        self,
        terms: Sequence[str],
        limit: int,
        weights: Sequence[float] | None = None,
        *,
        prefer: str | None = None,
    ) -> list[tuple[int, float]]:
        """Return the best documents, with scores of at most 1. Ties go to the newer.

        A match counts double if it also has the term to `prefer`.
        """
        preferred = self._postings[self._numbers[prefer]] if prefer in self._numbers else ()
        numbers = list(map(self._numbers.get, terms))
        lists = [self._postings[n] for n in numbers if n is not None]
        if not lists or limit <= 0:
            return []
        total = len(self._by_digest)
        sizes = list(map(len, lists))
        rarities = [math.log(1 + (total - size + 0.5) / (size + 0.5)) for size in sizes]
        if weights is not None:
            known = [weight for n, weight in zip(numbers, weights, strict=True) if n is not None]
            rarities = list(map(mul, rarities, known))
        if total > _MANY and min(sizes) < _NEARLY_ALL * total:
            telling = [size < _NEARLY_ALL * total for size in sizes]
            lists, sizes = list(compress(lists, telling)), list(compress(sizes, telling))
            rarities = list(compress(rarities, telling))
        if sum(sizes) <= _FEW_MATCHES and not preferred:
            sums: dict[int, float] = {}
            for postings, rarity in zip(lists, rarities, strict=True):
                for document in postings:
                    sums[document] = sums.get(document, 0.0) + rarity
            scored = [(sums[document] * self._weights[document], document) for document in sums]
            ranked = sorted(scored, reverse=True)[:limit]
        else:
            matches = np.frombuffer(b"".join(lists), np.intc)
            scores = np.bincount(matches, np.array(rarities).repeat(sizes), len(self._ends))
            scores *= np.frombuffer(self._weights, np.float32)
            if preferred:
                scores[np.asarray(preferred)] *= 2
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
            for id in self.members(document, limit // min(left, 3) or 1):
                found[id] = score
                limit -= 1
            left -= 1
        return found

    def members(self, document: int, limit: int) -> list[str]:
        """Return a document's ids, newest first."""
        return list(islice(reversed(self._members[document]), limit))

    def terms(self, document: int) -> list[str]:
        numbers = map(self._contents.__getitem__, self._span(document))
        return [self._terms[number] for number in numbers if number != _REMOVED]

    def _span(self, document: int) -> range:
        return range(self._ends[document - 1] if document else 0, self._ends[document])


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


def _inverted(contents: "array[int]", ends: "array[int]", terms: int) -> "list[array[int]]":
    """Return each term's documents in order, given each document's terms."""
    numbers = np.asarray(contents).astype(np.int64)
    owners = np.arange(len(ends), dtype=np.intc).repeat(np.diff(np.asarray(ends), prepend=0))
    kept = numbers != _REMOVED
    stops = np.bincount(numbers[kept], minlength=terms).cumsum().tolist()
    pairs = np.sort(numbers[kept] << 32 | owners[kept])
    documents = array("i", pairs.astype(np.intc).tobytes())
    return [documents[start:stop] for start, stop in pairwise([0, *stops])]


def _digest(terms: Sequence[str], failure: bool) -> int:
    key = f"{failure} {' '.join(terms)}".encode(errors="replace")
    return int.from_bytes(blake2b(key, digest_size=8).digest())
