"""Ranking that several backends share."""

from collections.abc import Iterator, Sequence
from typing import Literal

from memcon_async import Hit, Query

Kind = Literal["episode", "insight"]

_LEAST_SHARE = 5


def query_limits(query: Query) -> list[tuple[Kind, int]]:
    """Return the kinds that a query wants, and how many of each."""
    limits: list[tuple[Kind, int]] = [("episode", query.runs), ("insight", query.insights)]
    return [(kind, limit) for kind, limit in limits if limit and query.text.strip()]


def best(hits: Sequence[Hit], limit: int) -> list[Hit]:
    return sorted(hits, key=lambda hit: -hit.score)[:limit]


def share_out(
    groups: Sequence[tuple[Sequence[str], float]], limit: int
) -> Iterator[tuple[str, float]]:
    """Yield `limit` ids from groups, best first, without one repeated task taking every place."""
    for rank, (ids, score) in enumerate(groups):
        share = max(limit // min(len(groups) - rank, 3), _LEAST_SHARE)
        for id in ids[: min(share, limit)]:
            limit -= 1
            yield id, score
