"""What the model says."""

import itertools
from collections import Counter
from typing import NamedTuple

from tests.adapters.frameworks.provider.rules import Cache

TOKENS_OUT = 3

_numbers = itertools.count()


class Call(NamedTuple):
    name: str
    arguments: dict
    id: str | None
    caller: dict | None = None


def call(name, id=None, **arguments):
    return Call(name, arguments, id)


class Outage(Exception):
    """As a turn, it makes the provider answer 500."""


def new_id(prefix):
    return f"{prefix}_{next(_numbers)}"


class Script:
    """Plays its turns for each user message: calls, an answer, an outage, or a function of these.

    After the last turn it answers "done". Its `key` is what a client needs to reach it.
    """

    server = None

    def __init__(self, *turns):
        self.turns = turns
        self.thinks = True
        self.prompts = []
        self.cache = Cache()
        self.tokens_in = 0
        self._played = Counter()
        self.key = new_id("dummy")
        self.url = self.server.url
        self.server.scripts[self.key] = self

    def reply(self, prompt):
        """Return the answer's text, and the calls to make."""
        self.prompts.append(prompt)
        number = self._played[prompt.task]
        self._played[prompt.task] += 1
        turn = self.turns[number] if number < len(self.turns) else "done"
        if isinstance(turn, Outage):
            raise turn
        turn = turn(prompt) if callable(turn) else turn
        if isinstance(turn, str):
            return turn, []
        return "", [c._replace(id=c.id or new_id("call")) for c in turn]

    def only_grew(self):
        pairs = itertools.pairwise(self.prompts)
        return len(self.prompts) > 1 and all(after.extends(before) for before, after in pairs)
