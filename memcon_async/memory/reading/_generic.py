"""Arguments that say what a generic tool does: an address, a verb, a control or a program."""

import re

from ..text import clip, is_plain, lists, parts
from . import _sql
from ._act import LONGEST_TEXT, Meaning

_METHODS = {"GET": True, "HEAD": True, "POST": False, "PUT": False, "PATCH": False, "DELETE": False}
"""Each with whether it only reads."""
_ADDRESS = re.compile(r"(https?://)?(?(1)(?:[^/@\s]*@)?([^/?#\s]*))((?:/[^?#\s]*)?)(\S*)")
_FIXED_PART = re.compile(r"v\d{1,2}|[a-z]+(?:[-_A-Z][a-z]+){0,3}")
_VERB = re.compile(r"[A-Za-z][A-Za-z_.-]{1,30}")
_CONTROL = re.compile(r"[#.]?[A-Za-z][\w#.>: -]{0,60}")
_NOT_CODE = re.compile(r"""(?s)#[^\n]*|("{3}|'{3}|["'`])(?:\\.|(?!\1).)*+(?:\1|\Z)""")
_CALLED = re.compile(r"(?<!def )(?<!class )\b([^\W\d]\w{1,40})\(")
_UNTELLING = frozenset("print len str int float list dict set range sorted round".split())
_LONGEST_CODE = 4000
_MOST_FUNCTIONS = 4


def meanings(tool: str, given: dict[str, object]) -> dict[str, Meaning]:
    """What each argument says of the call, verbs first."""
    texts = {field: value for field, value in given.items() if isinstance(value, str)}
    return {
        field: meant
        for read in (_verb, _sql.meaning, _address, _control, _code)
        for field, value in texts.items()
        if (meant := read(field or tool, value))
    }


def _verb(field: str, value: str) -> Meaning | None:
    if field in ("method", "http_method") and value.upper() in _METHODS:
        return Meaning(value.upper(), value, reads=_METHODS[value.upper()])
    if field in lists.VERB_FIELDS and _VERB.fullmatch(value):
        return Meaning(value, value, reads=only_reads(value) or None)
    return None


def only_reads(name: str) -> bool:
    """Whether a name says so, as `get_user` does and `get_or_create` does not."""
    words = parts(re.split(r"__|[.:/]", name)[-1])
    return bool(words) and words[0] in lists.READING_VERBS and lists.JOINING_WORDS.isdisjoint(words)


def _address(field: str, value: str) -> Meaning | None:
    if field not in ("url", "uri", "endpoint") and not (field == "path" and "/api/" in value[:9]):
        return None
    address = _ADDRESS.fullmatch(value[: 10 * LONGEST_TEXT])
    if address is None or not (address[1] or address[3]):
        return None
    path: list[str] = []
    for part in address[3].split("/")[1:]:
        # After a collection, such as `users`, comes one of its members.
        member = bool(path) and path[-1].endswith("s") and not all(map(is_plain, parts(part)))
        path.append(part if not part or (_FIXED_PART.fullmatch(part) and not member) else "[id]")
    fixed = clip("/" + "/".join(path), LONGEST_TEXT)
    keys = re.findall(r"[?&]([A-Za-z_]{1,30})=", address[4])[:4]
    query = "?" * bool(keys) + "&".join(f"{key}=[value]" for key in keys)
    return Meaning(fixed, f"{address[1] or ''}{clip(address[2] or '', 60)}{fixed}{query}")


def _control(field: str, value: str) -> Meaning | None:
    if field not in lists.TARGET_FIELDS or not _CONTROL.fullmatch(value):
        return None
    outline = re.sub(r"[^\W_]*\d[^\W_]*", "[id]", value)
    return Meaning(outline, outline)


def _code(field: str, value: str) -> Meaning | None:
    """A program is known by the functions that it calls."""
    if field not in ("code", "script") and "python" not in field:
        return None
    called = _CALLED.findall(_NOT_CODE.sub("", value[:_LONGEST_CODE]))
    names = [name for name in dict.fromkeys(called) if name not in _UNTELLING][:_MOST_FUNCTIONS]
    outline = " … ".join(f"{name}(…)" for name in names)
    return Meaning(", ".join(names), outline) if names else None
