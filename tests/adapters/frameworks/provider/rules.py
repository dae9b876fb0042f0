"""What providers require of a request, and what they charge for it."""

import hashlib
import json
from itertools import pairwise
from typing import NamedTuple

SHORTEST_CACHED = 1024
READ_PRICE, ANTHROPIC_WRITE_PRICE = 0.1, 1.25


class Refused(Exception):
    pass


class Block(NamedTuple):
    """A piece of a request. `kind` is system, user, assistant, thinking, call or result."""

    kind: str
    text: str
    wire: str
    """Its bytes, less any cache marker."""
    message: int = -1
    id: str | None = None
    marked: bool = False


def block(kind, text, data, message=-1, id=None):
    marked = isinstance(data, dict) and "cache_control" in data
    if marked:
        data = {name: value for name, value in data.items() if name != "cache_control"}
    return Block(kind, text, json.dumps([kind, data], sort_keys=True), message, id, marked)


class Prompt(NamedTuple):
    """All that the model reads, including what the provider kept from earlier requests."""

    blocks: list[Block]

    def texts(self, *kinds):
        return [b.text for b in self.blocks if b.kind in kinds]

    @property
    def text(self):
        return "\n".join(b.text for b in self.blocks)

    @property
    def instructions(self):
        return "".join(self.texts("system"))

    @property
    def last(self):
        return self.blocks[-1]

    @property
    def task(self):
        """The user's newest words, less the label that CrewAI gives them."""
        said = (text.partition("[recalled memory")[0].strip() for text in self.texts("user"))
        return next(filter(None, reversed(list(said))), "").removeprefix("Current Task: ")

    def extends(self, earlier):
        return [b.wire for b in self.blocks[: len(earlier.blocks)]] == [
            b.wire for b in earlier.blocks
        ]


def signature(blocks):
    return hashlib.sha256("".join(b.wire for b in blocks).encode()).hexdigest()


def check(blocks, *, alternating=True):
    for before, after in pairwise(blocks if alternating else ()):
        if after.kind == "user" and before.kind == "result":
            raise Refused("text follows a tool result")
        if after.kind == before.kind == "user" and before.message != after.message:
            raise Refused("two user messages in a row")
    if any(b.kind == "system" for b in blocks if b.message >= 0):
        raise Refused("a system message in the middle")
    calls, results = ([b.id for b in blocks if b.kind == kind] for kind in ("call", "result"))
    if sorted(calls) != sorted(results):
        raise Refused("each call needs one result")
    if "memcon" in "".join(b.wire for b in blocks):
        raise Refused("unknown parameter: memcon")


def check_thinking(blocks):
    """Claude binds each thinking block to all that came before it, and needs it with its calls."""
    for number, thought in enumerate(blocks):
        if thought.kind == "thinking" and thought.id != signature(blocks[:number]):
            raise Refused("Invalid `signature` in `thinking` block: the prefix has changed")
    thinking = {b.message for b in blocks if b.kind == "thinking"}
    if any(b.kind == "call" and b.message not in thinking for b in blocks):
        raise Refused("a message with calls has lost its `thinking` block")


def tokens(blocks):
    return sum(len(b.wire) for b in blocks) // 4


class Cache:
    """Adds up the input's cost, in the price of one token that is not cached."""

    def __init__(self):
        self.cost = 0.0
        self.read = 0
        self._written = set()
        self._requests = []

    def anthropic(self, blocks, *, automatic):
        """A prefix is written where a request marks it, and read from up to 20 blocks back."""
        marks = [n + 1 for n, b in enumerate(blocks) if b.marked] + [len(blocks)] * automatic
        marks = [end for end in marks if tokens(blocks[:end]) >= SHORTEST_CACHED]
        ends = {end for mark in marks for end in range(max(mark - 20, 0), mark + 1)}
        hits = [end for end in ends if signature(blocks[:end]) in self._written]
        read = tokens(blocks[: max(hits, default=0)])
        written = tokens(blocks[: max(marks, default=0)]) - read
        self._written.update(signature(blocks[:end]) for end in marks)
        return self._charge(tokens(blocks), read, written, ANTHROPIC_WRITE_PRICE)

    def openai(self, blocks):
        """The longest prefix shared with an earlier request is read, in steps of 128 tokens."""
        shared = 0
        for earlier in self._requests:
            same = [a.wire == b.wire for a, b in zip(blocks, earlier, strict=False)]
            shared = max(shared, tokens(blocks[: [*same, False].index(False)]))
        self._requests.append(blocks)
        read = shared // 128 * 128 if shared >= SHORTEST_CACHED else 0
        return self._charge(tokens(blocks), read, 0, 1)

    def _charge(self, total, read, written, write_price):
        self.read += read
        self.cost += total - read - written + READ_PRICE * read + write_price * written
        return total, read, written
