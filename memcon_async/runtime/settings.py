"""The options of `MemCon.open`, checked, and what follows from them."""

import os
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from inspect import iscoroutinefunction
from random import Random

from memcon_async.backends import Backend, BuiltinBackend
from memcon_async.errors import UsageError
from memcon_async.learning import Action, Policy
from memcon_async.memory import Reader
from memcon_async.records import Mask, clean, clean_and_redact
from memcon_async.records import checks as check


@dataclass(frozen=True)
class Settings:
    store: str | os.PathLike[str] = field(repr=False)  # A URL may hold a password.
    policy: Policy
    backends: Sequence[Backend | BuiltinBackend]
    token_budget: int
    count_tokens: Callable[[str], int] | None
    holdout: float
    seed: int | None
    reflector: Callable[[str], Awaitable[str]] | None
    decompose: bool
    timeout_s: float
    expire_after_s: float
    mailbox_size: int
    create: bool
    user: str | None
    read_only: bool
    redact: Mask | None
    judge: Callable[[str], Awaitable[str]] | None
    colleagues: bool | Collection[str]
    review: bool
    store_id: str = ""
    """Known once the store is open. It is the seed if none is given."""

    @cached_property
    def actions(self) -> dict[str, Action]:
        return {action.name: action for action in self.policy.actions}

    @cached_property
    def mask(self) -> Mask:
        """What every text goes through before it is stored, searched for or sent anywhere."""
        return clean if self.redact is None else partial(clean_and_redact, self.redact)

    def random(self, *path: object) -> Random:
        """Return the generator for one draw, which no other call and no restart can disturb."""
        return Random(
            "/".join(map(str, (self.store_id if self.seed is None else self.seed, *path)))
        )

    def whose(self, user: object) -> str | None:
        """Check the user that a call names, and return the default if it names none."""
        return check.user(user) or self.user

    def reader(self, scope: str, user: str | None) -> Reader:
        """Return who reads a scope, given the user that the call or the episode names."""
        colleagues = self.colleagues is True or scope in (self.colleagues or ())
        return Reader(user or self.user, self.user, colleagues, self.review)

    def holds_out(self, episode_number: int) -> bool:
        return self.holdout > 0 and self.random(episode_number, "holdout").random() < self.holdout

    def __post_init__(self) -> None:
        if not isinstance(self.store, str | os.PathLike) or not os.fspath(self.store):
            raise UsageError('store must be a path, ":memory:" or a postgresql:// URL')
        if not isinstance(self.policy, Policy):
            raise UsageError(f"policy must be a name or a Policy, not {type(self.policy).__name__}")
        self._check_backends()
        check.count("token_budget", self.token_budget, least=1)
        check.count("mailbox_size", self.mailbox_size, least=1)
        check.user(self.user)
        check.flag("review", self.review)
        if not isinstance(self.colleagues, bool):
            if isinstance(self.colleagues, str | bytes) or not isinstance(
                self.colleagues, Collection
            ):
                raise UsageError("colleagues must be True, False or a list of scopes")
            scopes = frozenset(check.key("a scope in colleagues", it) for it in self.colleagues)
            object.__setattr__(self, "colleagues", scopes)
        check.share("holdout", self.holdout)
        check.seconds("timeout_s", self.timeout_s)
        check.seconds("expire_after_s", self.expire_after_s)
        if self.seed is not None and not hasattr(self.seed, "__index__"):
            raise UsageError(f"seed must be a whole number, not {type(self.seed).__name__}")
        for name in ("count_tokens", "judge", "redact", "reflector"):
            if getattr(self, name) is not None and not callable(getattr(self, name)):
                raise UsageError(f"{name} must be a function of a string")
        if iscoroutinefunction(self.redact):
            raise UsageError("redact must be a plain function, not an async one")

    def _check_backends(self) -> None:
        if not isinstance(self.backends, list | tuple) or not self.backends:
            raise UsageError("backends must be a list of one or more; leave it out for the default")
        names = []
        for backend in self.backends:
            if not isinstance(backend, Backend | BuiltinBackend):
                raise UsageError(f"each backend must be a Backend, not {type(backend).__name__}")
            names.append(check.key("a backend's name", getattr(backend, "name", None)))
        if len(set(names)) < len(names):
            raise UsageError(f"backends must have different names, not {names}: set `name` on one")
