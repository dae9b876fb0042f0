"""Reducing a text to the words that are known to point to nobody."""

import re
from collections.abc import Callable

from ._terms import is_plain
from .lists import ALSO_NAMES

HIDDEN = "…"

_BETWEEN_TOKENS = re.compile(
    r"""([\s"'`,;()\[\]{}<>\u3000-\u3002\uff00-\uff0f\uff1a-\uff1f]+|[.:!?]+(?![^\s"'`)\]]))"""
)
_ERROR_TYPE = re.compile(r"(?:[A-Z][a-z]+){1,4}(?:Error|Exception)")


def tokens(text: str) -> list[str]:
    """The text's words as they are written. An id, a path or an address is one."""
    return [token for token in _BETWEEN_TOKENS.split(text)[::2] if token]


def hide(text: str, hidden: Callable[[str, bool], bool]) -> str:
    """Put a mark in place of each token that is `hidden`, given whether it is written as a name.

    A capital inside a sentence, or a quotation, makes a name even of a plain word.
    """
    pieces = _BETWEEN_TOKENS.split(text)
    starts, quoted = True, False
    for place in range(0, len(pieces), 2):
        word, after = pieces[place], "".join(pieces[place + 1 : place + 2])
        named = quoted or (word[:1].isupper() and not starts and word != "No")
        named = named or word in ALSO_NAMES
        named = named or (word.lower() == "don" and after not in ("'", "\u2019"))
        if word and hidden(word, named):
            pieces[place] = HIDDEN
        starts = not word or any(stop in after for stop in '.:!?"\n')
        quoted = after.endswith(" '")
    return re.sub(f"{HIDDEN}(?:[ ,]+{HIDDEN})+", HIDDEN, "".join(pieces))


def plain_words(text: str, known: Callable[[str], bool] = lambda word: False) -> str:
    """The text with a mark in place of all but its plain words, and those `known` to be safe."""

    def hidden(word: str, named: bool) -> bool:
        plain = all(map(is_plain, re.split("[-=]", word))) and not named
        return not (plain or known(word) or _ERROR_TYPE.fullmatch(word))

    return hide(text, hidden)
