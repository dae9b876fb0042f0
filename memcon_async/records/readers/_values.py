"""Keys and values as other programs and spreadsheets write them."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from numbers import Real
from typing import Any

from memcon_async.errors import UsageError
from memcon_async.records import checks as check

Fields = Mapping[str, Any]

_YES = ("true", "t", "yes", "y", "1", "1.0", "1,0")
_NO = ("false", "f", "no", "n", "0", "0.0", "0,0")
_WON = ("success", "succeeded", "pass", "passed")
_LOST = ("error", "failure", "fail", "failed")
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[ -]+")
_LAST_EPOCH_S = 1e11
"""The year 5138. A greater number counts milliseconds or something finer."""


@lru_cache(maxsize=1024)
def snake(key: str) -> str:
    return _WORD_BREAK.sub("_", key.strip()).lower()


def fields(what: str, value: object) -> dict[str, Any]:
    """Return an object with its keys in snake case. A key that was so already comes first."""
    if not isinstance(value, (dict, Mapping)):  # The first test is much the quicker.
        raise UsageError(f"{what} must be an object, not {type(value).__name__}")
    if (names := _renamed(tuple(value))) is None:
        return dict(value)
    return {name: value[key] for name, key in names.items()}


@lru_cache(maxsize=256)
def _renamed(keys: tuple[object, ...]) -> dict[str, object] | None:
    """Return the key for each name, or `None` if none changes. A log repeats a few sets of keys."""
    found: dict[str, object] = {}
    for key in keys:
        name = snake(key) if isinstance(key, str) and len(key) < 64 else None
        if name is not None and (name == key or name not in found):
            found[name] = key
    return None if tuple(found) == keys else found


def first(given: Fields, *keys: str) -> Any:
    """Return the first of these keys' values that is not null."""
    for key in keys:
        if (value := given.get(key)) is not None:
            return value
    return None


def listed(what: str, value: object) -> Sequence[Any]:
    if not isinstance(value, list | tuple):
        raise UsageError(f"{what} must be a list, not {type(value).__name__}")
    return value


def unknown(what: str, given: object) -> UsageError:
    """The refusal of something that could hold a call, and so cannot be passed over."""
    if isinstance(given, Mapping):
        keys = [key for key, value in given.items() if value is not None]
        return UsageError(f"{what} is not understood: its keys are {check.shown(keys)}")
    return UsageError(f"{what} {check.shown(given)} is not understood")


def text(value: object) -> str:
    """Return text as it is, null as no text, and anything else as JSON."""
    if value is None or isinstance(value, str):
        return value or ""
    try:
        return json.dumps(value, ensure_ascii=False, default=str)
    except (TypeError, ValueError, RecursionError):
        raise UsageError("it holds something that is neither text nor JSON data") from None


def decoded(value: object) -> Any:
    """Return the list or object that a text spells in JSON, and anything else as it is."""
    if isinstance(value, str) and value.startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def name(value: object) -> str | None:
    """Return an id that is text or a whole number. Anything else is another program's business."""
    if type(value) is int or (isinstance(value, float) and value.is_integer()):
        return str(int(value))
    return value if isinstance(value, str) and value.strip() else None


def _word(value: object) -> str:
    return "" if value is None else str(value).strip().lower()


def flag(what: str, value: object) -> bool:
    if (word := _word(value)) and word not in _YES + _NO:
        raise UsageError(f"{what} must be true or false, not {check.shown(value)}")
    return word in _YES


def count(what: str, value: object, *, least: int = 0) -> int:
    """Read a whole number. Its default is the least that it may be."""
    if isinstance(value, str | float) and re.fullmatch(r"\d{1,12}(\.0)?", _word(value)):
        value = int(float(value))
    return check.count(what, least if value is None else value, least=least)


def _success(value: object) -> bool | None:
    if not (word := _word(value)):
        return None
    return word in _WON or (word not in _LOST and flag("success", value))


def failed(given: Fields) -> bool:
    """Whether a step or a tool's result is marked as an error."""
    marked = flag("failed", given.get("failed")) | flag("is_error", given.get("is_error"))
    return marked or _word(given.get("status")) in _LOST


def _score(value: object) -> float | None:
    if not (word := _word(value)):
        return None
    if isinstance(value, str):
        with suppress(ValueError):  # Below 1, a comma can only be a decimal one.
            value = float(word.removesuffix("%").replace(",", ".")) / (100 if "%" in word else 1)
    return check.share("score", value)


def outcome(given: Fields) -> tuple[bool | None, float | None]:
    """Return `success` and `score`. A score of 0 or 1 may stand alone."""
    won, credit = _success(given.get("success")), _score(given.get("score"))
    if won is not None or credit is None:
        return won, credit
    if credit not in (0, 1):
        raise UsageError(f"a score of {credit} could be a success or a failure: add `success`")
    return bool(credit), credit


def timestamp(value: object) -> float | None:
    """Read an ISO 8601 time, which is in UTC unless it says otherwise, or one since the epoch."""
    if not (word := _word(value)):
        return None
    with suppress(ValueError, OverflowError, OSError):
        if isinstance(value, Real) or re.fullmatch(r"\d{9,}(\.\d*)?", word):
            seconds = float(word)
            for _ in ("ms", "µs", "ns"):
                seconds /= 1000 if seconds > _LAST_EPOCH_S else 1
        else:
            moment = datetime.fromisoformat(re.sub(" ?(utc|gmt)$", "", word).upper())
            seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        datetime.fromtimestamp(seconds, UTC)  # What cannot be exported must not be stored.
        return seconds
    raise UsageError(
        "created_at must be an ISO 8601 time, like 2026-01-31T09:00:00Z, or seconds since 1970, "
        f"not {check.shown(value)}"
    )
