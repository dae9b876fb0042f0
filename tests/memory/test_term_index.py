import json
import math
from random import Random

import pytest

from memcon_async.memory import TermIndex


def texts(count, rng):
    words = [f"w{n}" for n in range(300)]
    weights = [1 / (n + 1) for n in range(300)]
    drawn = (sorted(set(rng.choices(words, weights, k=rng.randint(1, 9)))) for _ in range(count))
    return [list(text) for text in dict.fromkeys(map(tuple, drawn))]


def by_the_definition(stored, removed, query):
    def rarity(term):
        size = sum(term in text for n, text in enumerate(stored) if n not in removed)
        return math.log(1 + (len(stored) - len(removed) - size + 0.5) / (size + 0.5))

    rarities = {term: rarity(term) for term in query}
    scores = {
        n: sum(rarities[term] for term in query if term in text) / math.sqrt(len(text) + 8)
        for n, text in enumerate(stored)
        if n not in removed
    }
    best = max(scores.values())
    ranked = sorted(scores, key=lambda n: (scores[n], n), reverse=True)
    return [(n, scores[n] / best) for n in ranked if scores[n] > 0.15 * best]


@pytest.mark.parametrize("count", [20, 200, 3000])
@pytest.mark.parametrize("limit", [1, 16, 400])
def test_a_search_of_any_size_finds_the_best_and_so_does_its_snapshot(count, limit):
    rng, index = Random(count), TermIndex()
    stored = texts(count, rng)
    removed = set(range(0, len(stored), 7))
    for n, text in enumerate(stored):
        index.add(str(n), text, failure=False)
        if n in removed:
            index.remove(str(n))
    restored = TermIndex(json.loads(json.dumps(index.dump())))
    restored.add("1 again", stored[1], failure=False)
    assert restored.members(1, 5) == ["1 again", "1"]
    assert [restored.terms(n) for n in range(len(stored))] == [
        text * (n not in removed) for n, text in enumerate(stored)
    ]
    for query in texts(30, rng):
        found, wanted = index.search(query, limit), by_the_definition(stored, removed, query)
        assert [n for n, _ in found] == [n for n, _ in wanted[:limit]]
        assert dict(found) == pytest.approx(dict(wanted[:limit]))
        assert restored.search(query, limit) == found
