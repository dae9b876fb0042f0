"""Bearer tokens, and the scopes and the user that each stands for."""

import hashlib
import hmac
import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mcp.server.auth.provider import AccessToken

from memcon_async import UsageError, limits


@dataclass(frozen=True)
class Grant:
    """What a caller may reach.

    Attributes:
        user: The person whom it acts for. Without one, that is the store's default user, or nobody.
        any_user: It may name any other person, and so read that person's runs whole.
        may_approve: It may approve lessons, and so make them everyone's.
    """

    scopes: Sequence[str]
    user: str | None = None
    any_user: bool = False
    may_approve: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.scopes, list | tuple) or not self.scopes:
            raise UsageError('scopes must be a list of one or more names, such as ["support"]')
        for scope in self.scopes:
            _check_name("a scope", scope)
        if self.user is not None:
            _check_name("user", self.user)
        for name in ("any_user", "may_approve"):
            if not isinstance(getattr(self, name), bool):
                raise UsageError(f"{name} must be true or false, without quotes")


Tokens = Mapping[str, Sequence[str] | Grant]
"""Each bearer token, and its scopes or its `Grant`."""

_OPTIONAL = {"user", "any_user", "may_approve"}
_SHORTEST_TOKEN = 16
_TOKEN = re.compile(rf"[!-~]{{{_SHORTEST_TOKEN},}}")


def read_tokens(path: str | os.PathLike[str]) -> dict[str, list[str] | Grant]:
    """Read a TOML file with a table for each caller, of its `token` and its `Grant`'s fields.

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
    tokens: dict[str, list[str] | Grant] = {}
    for number, caller in enumerate(callers.values(), 1):
        where = f"{path}, entry {number}"
        if not isinstance(caller, dict) or caller.keys() - _OPTIONAL != {"token", "scopes"}:
            raise UsageError(
                f"{where}: write a [table] of `token`, `scopes` "
                "and perhaps `user`, `any_user` or `may_approve`"
            )
        try:
            token = _checked_token(caller.pop("token"))
            grant = Grant(**caller)
        except UsageError as error:
            raise UsageError(f"{where}: {error}") from None
        if token in tokens:
            raise UsageError(f"{where}: an earlier entry has the same token")
        tokens[token] = list(grant.scopes) if grant == Grant(grant.scopes) else grant
    if not tokens:
        raise UsageError(f"{path} holds no tokens: add a [table] with `token` and `scopes`")
    return tokens


def _check_name(what: str, name: object) -> None:
    if not isinstance(name, str) or not name.strip() or len(name) > limits.NAME_CHARACTERS:
        raise UsageError(f"{what} must be a name of 1 to {limits.NAME_CHARACTERS} characters")


def _checked_token(token: object) -> str:
    if not isinstance(token, str) or not _TOKEN.fullmatch(token):
        raise UsageError(
            f"a token must be {_SHORTEST_TOKEN} or more ASCII characters with no spaces: "
            "make one with `openssl rand -hex 24`"
        )
    return token


class Verifier:
    """Tells the SDK what a token grants, in a time that says nothing of the known tokens."""

    def __init__(self, tokens: Tokens) -> None:
        if not tokens:
            raise UsageError("tokens is empty: give at least one")
        self._grants = [
            (_digest(_checked_token(token)), given if isinstance(given, Grant) else Grant(given))
            for token, given in tokens.items()
        ]

    async def verify_token(self, token: str) -> AccessToken | None:
        given, found = _digest(token), None
        for number, (digest, grant) in enumerate(self._grants, 1):
            if hmac.compare_digest(given, digest):
                found = AccessToken(
                    token=token,
                    client_id=f"caller-{number}",
                    scopes=list(grant.scopes),
                    subject=grant.user,
                    claims={"any_user": grant.any_user, "may_approve": grant.may_approve},
                )
        return found


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()
