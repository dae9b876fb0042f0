"""What the journal needs of a database."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, TypeVar

from memcon_async.errors import StoreUnavailableError

T = TypeVar("T")

LOCK_WAIT_S = 60
"""How long a write waits for another process's to end, unless an agent waits for it."""


class StoreLockedError(StoreUnavailableError):
    """Another process kept the write lock for as long as we could wait. Nothing was written."""


class StoreFullError(StoreUnavailableError):
    """The disk takes no more."""


class Sql(Protocol):
    """A blocking connection. Statements mark their parameters with `?`."""

    def rows(self, statement: str, *values: Any) -> list[Any]: ...

    def run(self, statement: str, *values: Any) -> int:
        """Return how many rows were changed."""

    def queue(self, statement: str, *values: Any) -> None:
        """Run a statement of a transaction without waiting. A later call may raise for it."""

    def many(self, statement: str, rows: Iterable[Sequence[Any]]) -> None:
        """Queue the statement once for each row."""


class Database(Protocol):
    """A store. Its failures are `StoreError`, or `StoreUnavailableError` if they may pass.

    Its `str` names it, without any password.
    """

    lasting: bool
    """Whether what is written outlives the process."""
    read_only: bool
    """Whether every write is refused, because that was asked for or the files allow no other."""

    async def read(self, work: Callable[[Sql], T]) -> T:
        """Run `work`, without waiting for writers. Each statement sees the latest commit.

        `work` may run twice, if its first connection turns out to be stale.
        """

    async def write(
        self, work: Callable[[Sql], T], *, durable: bool = True, wait_s: float = LOCK_WAIT_S
    ) -> T:
        """Run `work` as one transaction, having waited up to `wait_s` for other processes' to end.

        A commit that is not `durable` survives a kill, but perhaps not a power cut. After
        `StoreUnavailableError` it may have been committed, wholly, with only the reply lost.
        """

    def check(self) -> None:
        """Raise if the store's files have been deleted or replaced, which reads do not notice."""

    async def freeze(self) -> None:
        """Make every later `read` see the store as it is now, whatever is written meanwhile."""

    async def changed(self) -> None:
        """Return when another process may have committed, and at least once a second if so."""

    async def scrub(self) -> str | None:
        """Clear deleted text from the database's files, or raise. Say what it can never clear."""

    async def aclose(self) -> None: ...
