"""Actions in plain words, such as "take mug 2 from shelf 3" or "restart the server"."""

import re

from ..text import lists, pieces
from ._act import LONGEST_REPLY, LONGEST_TEXT, MOST_THINGS, PHRASE_WORDS, Act
from ._replies import is_error

_INSTANCE = re.compile(
    r"""(?x) (?<![\w@.-]) (?:
      (?P<text> "[^"]{0,300}" | '[^']{0,300}'(?!\w) )
    | (?P<url> https?://\S+ )
    | (?P<email> [\w.+-]{1,64}@[\w.-]*\w )
    | (?P<name> [^\W\d_]{2,40}+ ) [ _-]?\#?\d{1,4}+ (?![\w@]|[-.:/]\w)
    | (?P<number> \d++(?:[-.:/,]\d++)*+ (?!\w) )
    | (?P<id> (?=[\w-]{0,64}\d) [\w-]++ )
    )"""
)
NUMBERED = re.compile(r"[^\W\d_]{2} ?\d")
"""Found in text that names an instance."""

_REFUSAL = re.compile(
    r"\b(?:(?<!\bno )(?<!\b0 )(?:error(?! rate)|failed)|denied|invalid|unable|cannot|can't"
    r"|could not|not (?:found|valid|allowed))\b|^nothing happen|^no (?:such|known|permission) "
)


def parse(action: str) -> Act:
    action = action[:LONGEST_TEXT].strip()
    # The first word is the verb even where it looks like an instance, as in "sleep 5".
    first, space, rest = action.partition(" ")
    found = list(_INSTANCE.finditer(rest))[:MOST_THINGS]
    template = (first if space else blank(first)) + space + blank(rest)
    if not found:
        every = pieces(action)
        verb = frozenset(pieces(first) if space else every[:1])
        objects = frozenset(every if action.count(" ") < 2 * PHRASE_WORDS else ()) - verb
        return Act("text", name := blank(first).lower(), name, template, (), (), verb, objects)
    things = tuple(match[0] for match in found)
    names = tuple(_placeholder(match).rpartition("[")[2][:-1].lower() for match in found)
    verb_text = f"{first} {rest[: found[0].start()]}".strip().lower()
    objects = frozenset(pieces(" ".join([*names, *things])))
    verb = frozenset(pieces(first))
    return Act("text", verb_text, verb_text, template, things, names, verb, objects)


def refuses(act: Act, reply: str) -> bool:
    if act.things and act.things[0] in reply[:LONGEST_REPLY]:
        return "rror:" in reply[:40]
    word = _REFUSAL.search(reply[:80].lower())
    if word is None:
        return is_error(reply)
    return word[0] not in act.object_words  # A search for "error" is meant to find that word.


def mentions(reply: str) -> list[str]:
    """The instances that the start of a reply names."""
    return [match[0] for match in _INSTANCE.finditer(reply[:LONGEST_TEXT]) if match["name"]]


def blank(text: str) -> str:
    return _INSTANCE.sub(_placeholder, text)


def _placeholder(match: re.Match[str]) -> str:
    name = match["name"]
    if name is None:
        return f"[{match.lastgroup}]"
    if name.isupper() and " " not in match[0]:
        return "[id]"
    return f"{name} [number]" if name.lower() in lists.GLUE | lists.PREPOSITIONS else f"[{name}]"
