"""Tool calls: `name({...})` as `tool_action` spells them, `name(key=value)` and `Name[text]`."""

import json
import re
from collections.abc import Iterable
from typing import Any

from memcon_async.records import clean, is_thought, tool_action

from ..text import clip, parts, pieces
from ._act import LONGEST_TEXT, MOST_THINGS, PHRASE_WORDS, Act
from ._generic import meanings, only_reads
from ._replies import is_error, is_refusal

_CALL = re.compile(
    r"""(?sx) \s* (?:Action\ ?\d*:\ *)? (?:\w+\ =\ )? (?:await\ )?
    ([\w.:/\u0900-\u0eff-]{1,128}) (?:\((.*)\)|\[(.*)\]) ;?\s*"""
)
_LIKE_A_CALL = re.compile(
    r"""\S\(|\w\[|\{\s*(?:["']|\w+:)|<(?:tool|function|invoke)|Action Input:"""
)
_ARGUMENT = re.compile(r"""\s*(?:(\w{1,40})=)?((?:"[^"]*+"?|(?<!\w)'[^']*+'?|[^,])*+),?""")
# A key with a space or a long number may be data: a name, an address or an id.
_FIELD = re.compile(r"(?!.*\d{3})[^\W\d][\w\u0900-\u0eff-]{0,40}|\d?")
_NUMBERED_PART = re.compile(r"(?<=/)[^/]*\d{3}[^/]*|[^.:/]*\d{5}[^.:/]*")
_FILE = re.compile(r"(?:[\w.~-]*/)*+([\w.-]+\.[a-z]{1,5})")
_LONGEST_CALL = 20_000

_decode = json.JSONDecoder(parse_constant=str).decode  # As a number, NaN would differ from itself.


def parse(action: str) -> Act | None:
    call = split(action)
    if call is None:
        return None
    name, given = call
    names = sorted(given)[:MOST_THINGS]
    fields = list(dict.fromkeys(map(field_name, names)))
    template = spelled(action, name, {key: f"[{role(key)}]" for key in fields})
    values = leaves(given)
    things = tuple(value for value in dict.fromkeys(values) if len(value) > 2)
    meant = meanings(name, given)
    told = [it.reads for it in meant.values() if it.reads is not None]
    return Act(
        "call",
        verb=name,
        operation=" ".join([name, *[it.operation for it in meant.values()]]),
        template=clip(template, 2 * LONGEST_TEXT),
        things=things,
        kinds=tuple(names),
        verb_words=frozenset(parts(name)),
        object_words=frozenset(pieces(" ".join(v for v in values if v.count(" ") < PHRASE_WORDS))),
        reads=all(told) if told else only_reads(name),
        tool=name,
        subjects=(*[table for it in meant.values() for table in it.subjects], *files(things)),
        outlines=tuple((field, it.outline) for field, it in meant.items()),
    )


def refuses(act: Act, reply: str) -> bool:
    return is_error(reply, reads=act.reads) or is_refusal(reply, parts(act.operation))


def files(values: Iterable[str]) -> list[str]:
    """The names of the files among some values."""
    return [file[1].lower() for value in values if (file := _FILE.fullmatch(value))]


def may_be_call(action: str) -> bool:
    """Whether it may hold a tool call, even one in a form that `parse` cannot take apart."""
    acts = action.partition("\nAction")[2] if is_thought(action) else action
    return _LIKE_A_CALL.search(acts[:_LONGEST_CALL]) is not None


def split(action: str) -> tuple[str, dict[str, Any]] | None:
    """A call's tool and its arguments. Those with no name go under `""`, `"2"`, `"3"` and so on."""
    if len(action) > _LONGEST_CALL:
        action = action[: 10 * LONGEST_TEXT] + action.rstrip()[-1:]
    call = _CALL.fullmatch(action)
    if call is None:
        return None
    name, inside = _NUMBERED_PART.sub("_", call[1]), call[2] or call[3] or ""
    if inside.lstrip().startswith("{"):
        return name, _object(inside)
    found = [("", inside)] if call[2] is None else _ARGUMENT.findall(inside)[:9]
    given = [(key, value.strip("\"' ")) for key, value in found if key or value.strip()]
    return name, {key or str(n) * (n > 1): value for n, (key, value) in enumerate(given, 1)}


def spelled(like: str, name: str, given: dict[str, Any]) -> str:
    """Write a call in the way that another action was written."""
    if like.rstrip().endswith("]"):
        return f"{name}[{str(next(iter(given.values()), '')).strip('[]')}]"
    if "" not in given and (not given or like.partition("(")[2].lstrip().startswith("{")):
        return tool_action(name, given)
    written = (f"{key}={value}" if role(key) == key else str(value) for key, value in given.items())
    return f"{name}({', '.join(written)})"


def role(key: str) -> str:
    """What to call an argument."""
    return f"argument {key}".strip() if not key or key.isdigit() else key


def field_name(key: str) -> str:
    """The key, if it looks like a schema's name for a field and not like data."""
    return key if _FIELD.fullmatch(key) else "field"


def leaves(given: Any) -> list[str]:
    """The first few strings and numbers in some JSON data."""
    values: list[str] = []
    waiting: list[Any] = [given]
    for value in waiting:
        if isinstance(value, dict):
            waiting += value.values()
        elif isinstance(value, list):
            waiting += value
        elif value is not None and not isinstance(value, bool):
            values.append(str(value)[:LONGEST_TEXT])
            if len(values) == MOST_THINGS:
                break
    return values


def _object(inside: str) -> dict[str, Any]:
    try:
        given: dict[str, Any] = _decode(inside)
    except (ValueError, RecursionError):
        # It was cut short. A command's start still says what it does.
        start = re.match(r'\s*\{"(\w+)": ?"((?:[^"\\]|\\[^u])*)', inside)
        return {start[1]: start[2].replace("\\n", "\n")} if start else {"": inside}
    if "\\u" not in inside:
        return given
    # An escape may have hidden something from `clean`.
    return {clean(key): clean(v) if isinstance(v, str) else v for key, v in given.items()}
