"""`MemCon`, the public face of the runtime, and the two ways to open one."""

import os
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import AbstractAsyncContextManager
from functools import wraps
from typing import Any, ParamSpec

from memcon_async.backends import Backend, BuiltinBackend
from memcon_async.learning import Policy, policy_named
from memcon_async.runtime._calls import Calls
from memcon_async.runtime._host import Host, Opened
from memcon_async.runtime._housekeeping import Housekeeper
from memcon_async.runtime._sync import SyncMemCon
from memcon_async.runtime.settings import Settings

P = ParamSpec("P")


def _blocking(opening: Callable[P, Any]) -> Callable[P, SyncMemCon]:
    @wraps(opening, assigned=())
    def open_sync(*args: P.args, **kwargs: P.kwargs) -> SyncMemCon:
        """Open a store as `open` does, for code that blocks. Use it in a `with`, or `close` it."""
        return SyncMemCon(opening(*args, **kwargs))

    return open_sync


class MemCon(Calls):
    """A learned controller in front of one or more memory backends. Get one from `MemCon.open`."""

    @staticmethod
    def open(
        store: str | os.PathLike[str],
        *,
        policy: str | Policy = "thompson",
        backends: Sequence[Backend | BuiltinBackend] | None = None,
        token_budget: int = 1000,
        count_tokens: Callable[[str], int] | None = None,
        holdout: float = 0.0,
        seed: int | None = None,
        reflector: Callable[[str], Awaitable[str]] | None = None,
        decompose: bool = True,
        timeout_s: float = 2.0,
        expire_after_s: float = 7 * 24 * 3600,
        mailbox_size: int = 256,
        create: bool = True,
        user: str | None = None,
        read_only: bool = False,
        redact: Callable[[str], str] | None = None,
        judge: Callable[[str], Awaitable[str]] | None = None,
        colleagues: bool | Collection[str] = False,
        review: bool = False,
    ) -> AbstractAsyncContextManager["MemCon", None]:
        """Run a controller on a store for the length of an `async with` block.

        Args:
            store: A path, `":memory:"` or a `postgresql://` URL.
            policy: `"thompson"`, `"ucb"`, `"random"`, `"fixed:<action>"` or a `Policy`, whose
                state is replaced by what it learns from this store.
            backends: Where to search. The default is `[BuiltinBackend()]`.
            token_budget: The most tokens that a recall's text may have.
            count_tokens: Counts a text's tokens. The default is its UTF-8 bytes / 4.
            holdout: The share of episodes to run without memory, to measure its lift.
            seed: Makes the decisions repeatable. The default is the store's own.
            reflector: An async text completion that writes insights in the background.
            decompose: Add the one-object-at-a-time hint to tasks that repeat a job.
            timeout_s: How long an agent waits for a backend, or for a store that is locked.
            expire_after_s: How long after its last write an open episode becomes unrated.
            mailbox_size: How many requests an actor queues before callers wait.
            create: Create the store if there is none.
            user: The user of every call and every stored memory that names none.
            read_only: Write nothing to the store, which must exist. Calls that would write raise.
            redact: Rewrites each text and label once secrets are masked, to take out more.
            judge: An async text completion that rates unrated runs in the background.
            colleagues: `True`, or the scopes, in which named people see each other's runs and
                corrections whole.
            review: Every lesson but those from `remember` waits until it is approved.
        """
        policy = policy_named(policy) if isinstance(policy, str) else policy
        backends = [BuiltinBackend()] if backends is None else backends
        return Host(Settings(**locals()), _wire)  # The settings are the arguments, name for name.

    open_sync = staticmethod(_blocking(open))


def _wire(opened: Opened) -> tuple[MemCon, Housekeeper]:
    memcon = MemCon(opened)
    return memcon, memcon._housekeeper
