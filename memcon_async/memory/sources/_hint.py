"""The paper's goal decomposition: a task that repeats a job is done one object at a time."""

from ..recall import HintItem
from ..text import lists, words
from ._source import Ask, Proposal, Source

HINT = "Finish the whole job for one object before you start on the next."


class Hint(Source):
    def propose(self, ask: Ask) -> Proposal:
        if not (ask.wanted.decompose and _repeats_a_job(words(ask.task[-400:]))):
            return Proposal()
        return Proposal(write=lambda *_: [HintItem(HINT)])


def _repeats_a_job(task: list[str]) -> bool:
    """Whether it is an order to take several objects somewhere: "put two phones on the desk"."""
    carries = not (lists.CARRYING_VERBS.isdisjoint(task) or lists.PREPOSITIONS.isdisjoint(task))
    count = next((place for place, word in enumerate(task[:-1]) if word in lists.COUNTS), 0)
    before = [word for word in task[:count] if word not in lists.SMALL_WORDS]
    counts_objects = 0 < len(before) <= 2 and task[count - 1] not in lists.PREPOSITIONS
    return carries and counts_objects and task[count + 1].isalpha() and {"i", "my"}.isdisjoint(task)
