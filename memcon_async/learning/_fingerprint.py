"""Names a policy's settings, the same in every process."""

import dataclasses
import functools
import hashlib
from types import CodeType, FunctionType, MethodType


def fingerprint(name: str, *settings: object) -> str:
    """Return `name` with a digest of the settings, which may include the user's functions."""
    return f"{name}:{hashlib.sha256(ascii(_describe(settings)).encode()).hexdigest()[:16]}"


def _describe(value: object, depth: int = 8) -> object:
    """Reduce a value to plain data. A `repr` would hold addresses, or a set's random order."""
    if value is None or isinstance(value, str | bytes | int | float):
        return value
    kind = type(value).__qualname__
    parts: object
    if depth == 0:  # A closure may refer to itself.
        return kind
    if isinstance(value, tuple | list):
        return [_describe(item, depth - 1) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(ascii(_describe(item, depth - 1)) for item in value)
    if isinstance(value, dict):
        parts = list(value.items())
    elif isinstance(value, FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        parts = (value.__code__, value.__defaults__, value.__kwdefaults__, cells)
    elif isinstance(value, CodeType):
        parts = (value.co_code, value.co_consts, value.co_names)
    elif isinstance(value, MethodType):
        parts = value.__func__
    elif isinstance(value, functools.partial):
        parts = (value.func, value.args, value.keywords)
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        parts = [getattr(value, field.name) for field in dataclasses.fields(value)]
    else:
        parts = getattr(value, "__dict__", None)
    return [kind, _describe(parts, depth - 1)]
