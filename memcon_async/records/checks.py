"""Checks of callers' arguments, made before anything is written."""

import hashlib
import math
import re
from collections.abc import Iterable, Mapping
from numbers import Integral, Real

import numpy as np

from memcon_async import limits
from memcon_async.errors import UsageError
from memcon_async.records import clean
from memcon_async.records._clean import MASK, Mask

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def _string(what: str, value: object) -> str:
    if not isinstance(value, str):
        raise UsageError(f"{what} must be a string, not {type(value).__name__}")
    return str.__str__(value)  # An enum's member would format as its name.


def text(what: str, value: object, *, blank: bool = True) -> str:
    value = _string(what, value)
    if len(value) > limits.TEXT_BYTES // 4 and (
        len(value) > limits.TEXT_BYTES or len(value.encode(errors="replace")) > limits.TEXT_BYTES
    ):
        raise UsageError(f"{what} is over the limit of 1 MiB for a text: shorten it")
    if not blank and (not value or value.isspace()):
        raise UsageError(f"{what} is empty: give some text")
    return value


def masked(what: str, value: str, mask: Mask) -> str:
    """Mask a text that must not be left empty."""
    return text(f"{what}, less any recalled block and what was masked,", mask(value), blank=False)


def _name(what: str, value: object) -> str:
    value = _string(what, value)
    if not value or value.isspace():
        raise UsageError(f"{what} is empty: give a name")
    if len(value) > limits.NAME_CHARACTERS:
        raise UsageError(
            f"{what} is over the limit of {limits.NAME_CHARACTERS} characters for a name"
        )
    return value


def key(what: str, value: object) -> str:
    """Check a scope or an id, which is kept exactly as it is."""
    value = _name(what, value)
    if _UNSTORABLE.search(value):
        raise UsageError(f"{what} holds a NUL or half of a surrogate pair: remove it")
    return value


def keys(values: Iterable[object]) -> list[str]:
    if isinstance(values, str):
        raise UsageError("keys must be a list of strings")
    return [key("key", value) for value in values]


def user(value: object) -> str | None:
    return None if value is None else key("user", value)


def label(what: str, value: object, mask: Mask = clean) -> str | None:
    """Check an optional name, and mask any secret in it."""
    return None if value is None else mask(_name(what, value)) or MASK


def token(what: str, value: object) -> str:
    """Check a name that is only ever compared, and return a digest to keep in its place."""
    return digest(_name(what, value))


def digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=12).hexdigest()


def flag(what: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise UsageError(f"{what} must be True or False, not {shown(value)}")
    return bool(value)


def count(what: str, value: object, *, least: int = 0) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) < 2**40
    ):
        raise UsageError(f"{what} must be a whole number from {least} up, not {shown(value)}")
    return int(value)


def _finite(value: object) -> float | None:
    if isinstance(value, bool) or not isinstance(value, Real):
        return None
    try:
        return float(value) if math.isfinite(value) else None
    except OverflowError:
        return None


def share(what: str, value: object) -> float:
    number = _finite(value)
    if number is None or not 0 <= number <= 1:
        raise UsageError(f"{what} must be a number from 0 to 1, not {shown(value)}")
    return number


def seconds(what: str, value: object) -> float:
    number = 1e99 if value == math.inf else _finite(value)
    if number is None or number <= 0:
        raise UsageError(f"{what} must be a number of seconds above 0, not {shown(value)}")
    return number


def outcome(success: object, score: object) -> tuple[bool | None, float | None]:
    if success is None:
        if score is not None:
            raise UsageError("a score needs an outcome: give success as True or False")
        return None, None
    return flag("success", success), None if score is None else share("score", score)


def features(value: object, mask: Mask) -> dict[str, str | float]:
    if value is None:
        return {}
    if not isinstance(value, Mapping):
        raise UsageError(f"features must be a mapping, not {type(value).__name__}")
    if len(value) > limits.FEATURES:
        raise UsageError(f"features is over the limit of {limits.FEATURES} entries: drop some")
    checked: dict[str, str | float] = {}
    for name, given in value.items():
        name = mask(_name("a feature's name", name))
        if isinstance(given, str | bool):
            checked[name] = mask(_name(f"the feature {name!r}", str(given)))
        elif (number := _finite(given)) is not None:
            checked[name] = number
        else:
            raise UsageError(f"the feature {name!r} must be a string or a finite number")
    return checked


def room(steps: int, characters: int) -> None:
    """Check the size that an episode would have."""
    if steps > limits.EPISODE_STEPS:
        raise UsageError(
            f"an episode is limited to {limits.EPISODE_STEPS:,} steps: finish it and begin another"
        )
    if characters > limits.EPISODE_CHARACTERS:
        raise UsageError(
            f"an episode is limited to {limits.EPISODE_CHARACTERS:,} characters: "
            "finish it and begin another"
        )


def shown(value: object) -> str:
    """Quote a bad value in an error, briefly and without its secrets."""
    return f"{clean(repr(value)):.60}"
