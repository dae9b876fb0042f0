"""The paper's goal decomposition: a task that repeats a job is done one object at a time."""

from ..recall import HintItem
from ._source import Ask, Proposal, Source

HINT = "Finish the whole job for one object before you start on the next."


class Hint(Source):
    def propose(self, ask: Ask) -> Proposal:
        if not ask.decomposes:
            return Proposal()
        return Proposal(write=lambda *_: [HintItem(HINT)])
