"""Reasons not to advise a change, however the vote went.

A vote can only choose among things that runs have done. If every run deleted something, it says
"delete" to any request. So a request must also have what the runs that made the change all had.
"""

from itertools import combinations, pairwise

from memcon_async.records import Call

from .. import _tuning as tuning
from ..reading import (
    ANSWER,
    QUESTION,
    REQUEST,
    RESULT,
    WORD_ORDER,
    features,
    pair_feature,
    parse,
    word_feature,
)
from ..text import lists, parts, pieces, stems
from ._poll import Poll, Question

_SMALL = frozenset(map(word_feature, stems(" ".join([*lists.SMALL_WORDS, "0"]))))
_IDLE = _SMALL - frozenset(map(word_feature, stems(" ".join(lists.PREPOSITIONS))))
_HESITATIONS = stems(" ".join(lists.HESITATIONS))
_WARNINGS = frozenset(
    [REQUEST.start, RESULT.start, *features(QUESTION, _HESITATIONS)]
    + [ANSWER.start + word for word in features(REQUEST, _HESITATIONS)]
)
"""A no in what the user said or a look found, and a hesitation in the question or its answer."""
_MOST = 0.8
_MOST_PAIRS = 48


def doubts(poll: Poll, made_it: Question, call: Call, task: str) -> bool:
    """Whether the agent's place differs in a telling way from those at which a change was made."""
    every, asked = poll.pool.features, poll.pool.has[-1]
    had = poll.features_of(made_it).mean(0)
    telling = asked | (had >= _MOST)
    shares = dict(zip(every[telling].tolist(), had[telling].tolist(), strict=True))
    own, missing = set(every[asked].tolist()), set(every[(had == 1) & ~asked].tolist())
    novel = {it for it in own if not shares[it]}
    named = list(map(word_feature, stems(" ".join(parts(parse(call.template).verb)))))
    return (
        not _WARNINGS.isdisjoint(novel)
        or (not own.isdisjoint(named[:1]) and _only_enquires(task, novel))
        or (ANSWER.start in own and shares[ANSWER.start] < 0.5)
        or any(shares.get(word, 0) >= _MOST and word not in own | _SMALL for word in named)
        or _asks_for_something_else(missing, novel)
        or (any(it in RESULT for it in missing) and any(it in RESULT for it in novel))
        or _is_turned_round(missing, task)
        or _is_an_unknown_answer(own, shares)
    )


def _only_enquires(task: str, novel: set[int]) -> bool:
    """It names the change in a question such as none of them had, as in "Is it locked?"."""
    first = pieces(task[:40])[:1] * task.rstrip().endswith("?")
    return any(it in lists.ENQUIRIES and word_feature(stems(it)[0]) in novel for it in first)


def _asks_for_something_else(missing: set[int], novel: set[int]) -> bool:
    """A word that they all had has given way to another, as "off" does to "on"."""
    gone = [word for word in missing - _SMALL if word in REQUEST and word != REQUEST.start]
    return bool(gone) and any(word in REQUEST for word in novel - _IDLE)


def _is_turned_round(missing: set[int], task: str) -> bool:
    """They all said "from a" and "to b", and this says "from b" and "to a"."""
    if sum(feature in WORD_ORDER for feature in missing) < 2:
        return False
    pairs = list(pairwise(stems(task)))[-_MOST_PAIRS:]
    return any(
        pair_feature(one, b) in missing and pair_feature(other, a) in missing
        for (one, a), (other, b) in combinations(pairs, 2)
    )


def _is_an_unknown_answer(own: set[int], shares: dict[int, float]) -> bool:
    """Or one with no word that could agree, such as "Why?", which none of them had heard."""
    said = {it for it in own if it in ANSWER}
    words = {it - ANSWER.start for it in said} - _SMALL
    if not words:
        return not all(shares[it] for it in said)
    known = [word for word in words if shares.get(word) or shares.get(ANSWER.start + word)]
    return len(known) < tuning.KNOWN_ANSWER * len(words)
