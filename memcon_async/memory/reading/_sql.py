"""SQL in an argument. Its operation is the statement's verb and its tables."""

import re

from ..text import clip
from ._act import Meaning

_STATEMENT = re.compile(
    r"""(?isx) \s* (?:--[^\n]*\n\s*)* \(?
    (?: select\s.*?(?:\bfrom\s|\() | with\s+\w+\s+.{0,200}?\bas\s*\(
      | insert\s+(?:or\s+\w+\s+)?into\s
      | update\s+\S+\s+(?:\w+\s+)?set\s | delete\s+from\s | (?:describe|desc)\s+[\w.`]+\s*;?\s*$
      | (?:create|drop|alter|truncate)\s+(?:table|view|index)\s | show\s+(?:tables|columns)\b )"""
)
_BEFORE_A_TABLE = re.compile(r"FROM|INTO|UPDATE|TABLE|DESCRIBE|(?:\w+\s+)*JOIN")
_CHANGING = frozenset("INSERT UPDATE DELETE CREATE DROP ALTER TRUNCATE MERGE".split())
_LONGEST_QUERY = 4000
_LONGEST_OUTLINE = 300
_MOST_TABLES = 6


def meaning(field: str, value: str) -> Meaning | None:
    query = value[:_LONGEST_QUERY]
    if not _STATEMENT.match(query):
        return None
    from sqlparse import lexer, tokens  # Most agents write no SQL, and need not wait for it.

    outline: list[str] = []
    words: list[str] = []
    for kind, text in lexer.tokenize(query):  # type: ignore[no-untyped-call]
        if kind in tokens.Error:  # What follows an open quotation mark is a value.
            outline.append("[value]")
            break
        if kind in tokens.Whitespace or kind in tokens.Comment:
            outline.append(" ")
            continue
        # Some databases quote a name in the marks that others keep for a string.
        named = text[0] == '"' and bool(words) and _BEFORE_A_TABLE.fullmatch(words[-1].upper())
        words.append("[value]" if kind in tokens.Literal and not named else text.strip('`"'))
        outline.append(words[-1] or text)
    upper = [word.upper() for word in words]
    verb = next((word for word in upper if word in _CHANGING), upper[upper[0] == "("])
    tables = _tables(words, upper)
    operation = f"{'SELECT' if verb == 'WITH' else verb} {', '.join(sorted(tables))}".strip()
    shown = clip(" ".join("".join(outline).split()), _LONGEST_OUTLINE)
    return Meaning(operation, shown, tables, reads=verb not in _CHANGING)


def _tables(words: list[str], upper: list[str]) -> tuple[str, ...]:
    found: dict[str, None] = {}
    for place, word in enumerate(upper[:-1], 1):
        if _BEFORE_A_TABLE.fullmatch(word) or (word == "DESC" and place == 1):
            while words[place + 1 : place + 2] == ["."] and place + 2 < len(words):
                place += 2  # Past the name of its schema.
            if words[place].isidentifier():
                found[words[place].lower()] = None
    return tuple(found)[:_MOST_TABLES]
