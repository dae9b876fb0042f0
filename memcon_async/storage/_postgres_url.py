"""A postgresql:// URL, taken apart so that its password can reach nothing but the driver."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from memcon_async.errors import UsageError

_SCHEME = re.compile(r"postgres(?:ql)?(?:\+\w+)?://", re.IGNORECASE)
_SCHEMA = re.compile(r"(?!pg_)[a-z_][a-z0-9_]{0,62}")
_DEFAULTS = {
    "connect_timeout": 4,
    "fallback_application_name": "memcon",
    "keepalives_idle": 10,
    "keepalives_interval": 2,
    "keepalives_count": 3,
}


@dataclass(frozen=True, slots=True)
class Address:
    """Where a schema is. Its `str` and `repr` are safe to show."""

    place: str
    schema: str
    parameters: Mapping[str, Any] = field(repr=False)

    def __str__(self) -> str:
        return f"PostgreSQL at {self.place} (schema {self.schema})"


def parse(url: str, schema: str) -> Address:
    """Read a URL of libpq's, which may also have a `schema` parameter to replace the given one."""
    scheme = _SCHEME.match(url)
    given = None
    if scheme:
        rest = url[scheme.end() :].rstrip()
        user, at, tail = rest.rpartition("@")
        where, _, query = tail.partition("?")
        pairs = [pair for pair in query.split("&") if pair]
        schema = next((p.removeprefix("schema=") for p in pairs if p.startswith("schema=")), schema)
        query = "&".join(pair for pair in pairs if not pair.startswith("schema="))
        # Here libpq would take a piece of the password for a host or a database, and quote it.
        if not re.search(r"[@/]|\?.*=", user) and "\0" not in rest:
            with suppress(psycopg.Error, UnicodeError):  # Their messages quote the URL.
                given = conninfo_to_dict(f"postgresql://{user}{at}{where}?{query}")
    if given is None or _astray(given):
        raise UsageError(
            "the PostgreSQL URL is malformed (it is not shown, as it may hold a password): write "
            "postgresql://user:password@host:5432/database?option=value with libpq's options, "
            "and percent-encode any of @ / : ? & % and spaces inside a part"
        )
    if not _SCHEMA.fullmatch(schema):
        raise UsageError(
            "the URL's schema must be up to 63 lower-case letters, digits and underscores, "
            "and start with neither a digit nor pg_"
        )
    host, port = given.get("host") or "the default host", given.get("port")
    place = f"{host}{f':{port}' if port else ''}/{given.get('dbname') or ''}"
    return Address(place, schema, _DEFAULTS | given | {"client_encoding": "UTF8"})


def _astray(given: Mapping[str, Any]) -> bool:
    """Whether a slip in the URL may have put the password into a part that errors quote."""
    quoted = (str(value) for name, value in given.items() if not name.endswith("password"))
    return not re.fullmatch(r"[\d,]*", given.get("port", "")) or any(
        re.search(r"password\s*=", value, re.IGNORECASE) for value in quoted
    )
