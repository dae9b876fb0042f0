"""Bearer tokens, and the scopes that each may use."""

import hashlib
import hmac
import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path

from mcp.server.auth.provider import AccessToken

from memcon_async import UsageError, limits

Tokens = Mapping[str, Sequence[str]]
"""Each bearer token, and its scopes."""

_SHORTEST_TOKEN = 16
_TOKEN = re.compile(rf"[!-~]{{{_SHORTEST_TOKEN},}}")


def read_tokens(path: str | os.PathLike[str]) -> dict[str, list[str]]:
    """Read a TOML file with a table for each caller, which holds its `token` and its `scopes`.

    Raises:
        UsageError: The file is bad. The message never shows a token.
    """
    try:
        callers = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8: save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"\(at [^()]*\)$", str(error))  # The rest can quote the file.
        raise UsageError(f"{path} is not valid TOML {place[0] if place else ''}") from None
    except OSError as error:
        raise UsageError(f"the tokens file cannot be read: {error.strerror}") from None
    tokens: dict[str, list[str]] = {}
    for number, caller in enumerate(callers.values(), 1):
        where = f"{path}, entry {number}"
        if not isinstance(caller, dict) or caller.keys() != {"token", "scopes"}:
            raise UsageError(f"{where}: write a [table] with `token` and `scopes`, and no more")
        try:
            token, scopes = _checked_token(caller["token"]), checked_scopes(caller["scopes"])
        except UsageError as error:
            raise UsageError(f"{where}: {error}") from None
        if token in tokens:
            raise UsageError(f"{where}: an earlier entry has the same token")
        tokens[token] = scopes
    if not tokens:
        raise UsageError(f"{path} holds no tokens: add a [table] with `token` and `scopes`")
    return tokens


def checked_scopes(scopes: object) -> list[str]:
    if not isinstance(scopes, list | tuple) or not scopes:
        raise UsageError('scopes must be a list of one or more names, such as ["support"]')
    for scope in scopes:
        if not isinstance(scope, str) or not scope.strip() or len(scope) > limits.NAME_CHARACTERS:
            raise UsageError(f"a scope must be a name of 1 to {limits.NAME_CHARACTERS} characters")
    return list(dict.fromkeys(scopes))


def _checked_token(token: object) -> str:
    if not isinstance(token, str) or not _TOKEN.fullmatch(token):
        raise UsageError(
            f"a token must be {_SHORTEST_TOKEN} or more ASCII characters with no spaces: "
            "make one with `openssl rand -hex 24`"
        )
    return token


class Verifier:
    """Tells the SDK which scopes a token has, in a time that says nothing of the known tokens."""

    def __init__(self, tokens: Tokens) -> None:
        if not tokens:
            raise UsageError("tokens is empty: give at least one")
        self._grants = [
            (_digest(_checked_token(token)), checked_scopes(scopes))
            for token, scopes in tokens.items()
        ]

    async def verify_token(self, token: str) -> AccessToken | None:
        given, found = _digest(token), None
        for number, (digest, scopes) in enumerate(self._grants, 1):
            if hmac.compare_digest(given, digest):
                found = AccessToken(token=token, client_id=f"caller-{number}", scopes=scopes)
        return found


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()
