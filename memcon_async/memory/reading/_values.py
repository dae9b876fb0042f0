"""Which words of a lesson are values from the conversation that it came from."""

import re
from collections.abc import Sequence

from ..text import hide, is_plain, pieces, tokens
from ._act import Move

PARTICULAR = re.compile(r"(?=.*\d\D*\d|.*@|[A-Z]{2,}\d?$).*")
"""An id, a date, an amount or a code, which belongs to one case."""

COMPOUND = re.compile(r"[a-z]+(?:[_-][a-z]+)+")
"""Words that were joined, as in the name of a tool."""

_LONG_NUMBER = re.compile(r"(?<!\w)[^\W\d]{0,4}\d(?:[ ()./-]{0,2}\d){6,}")
_NO_DIGIT = re.compile(r"\D")
_TELLING_DIGITS = 7
_LONGEST_TEXT = 4000
_SHORTEST_WORD = 3


def particulars(text: str) -> list[str]:
    """The ids, numbers and names in a text."""
    found: list[str] = []

    def note(token: str, named: bool) -> bool:
        found.extend([token] * (named or bool(PARTICULAR.fullmatch(token[:80]))))
        return False

    hide(text[-_LONGEST_TEXT:], note)
    return found


def values_in(
    text: str, task: str, moves: Sequence[Move], user: str | None, *, said_by_user: bool
) -> tuple[str, ...]:
    """The tokens of a text that only this conversation's user may be shown.

    One is a name or an id that is anywhere in the conversation, or an uncommon word that the user,
    a result or an argument supplied. If the text was itself `said_by_user`, any name or id is.
    """
    supplied, written, structure = [user or "", task], list[str](), set[str]()
    for move in moves:
        act = move.act
        supplied += [move.reply, *(() if act.outlines or act.kind == "shell" else act.things)]
        (supplied if move.by_user else written).append(move.step.action[:_LONGEST_TEXT])
        structure.update([act.verb, *act.kinds, *(act.subjects if act.outlines else ())])
    theirs = set(pieces("\n".join(supplied)))
    anywhere = theirs.union(pieces("\n".join(written)))
    # A capital at the start of a sentence may be a name's too.
    named = {*particulars(text), *particulars("\n".join(written))}

    conversation = "\n".join([*supplied, *written])
    regrouped = _regrouped(text, conversation)

    def is_value(token: str) -> bool:
        own = pieces(token)
        own += [word[:-1] for word in own if token in named and word.endswith("s")]  # "the Szabos"
        if token in structure:
            return False
        if not regrouped.isdisjoint(own):
            return True
        if token in named:
            return said_by_user or not anywhere.isdisjoint(own)
        rare = [word for word in own if not is_plain(word)]
        return any(it in theirs for it in rare if len(it) >= _SHORTEST_WORD or not it.isascii())

    def apart(token: str) -> list[str]:
        """A name that the text coins is as private as its words, and no more."""
        coined = COMPOUND.fullmatch(token) and token not in named and token not in conversation
        return pieces(token) if coined else [token]

    found = (it for token in tokens(text) for it in apart(token))
    return tuple(filter(is_value, dict.fromkeys(found)))


def _regrouped(text: str, conversation: str) -> set[str]:
    """The groups of each long number that the conversation has, however either has spaced it."""
    numbers = _LONG_NUMBER.findall(text[:_LONGEST_TEXT])
    digits = _NO_DIGIT.sub("", conversation) if numbers else ""
    known = (it for it in numbers if _NO_DIGIT.sub("", it)[-_TELLING_DIGITS:] in digits)
    return {group for number in known for group in pieces(number)}
