"""What the journal needs of a database."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, TypeVar

T = TypeVar("T")


class Sql(Protocol):
    """A blocking connection. Statements mark their parameters with `?`."""

    def rows(self, statement: str, *values: Any) -> list[Any]: ...

    def run(self, statement: str, *values: Any) -> int:
        """Return how many rows were changed."""

    def many(self, statement: str, rows: Iterable[Sequence[Any]]) -> None: ...


class Database(Protocol):
    """A store. Its failures are `StoreError`, or `StoreUnavailableError` if they may pass."""

    lasting: bool
    """Whether what is written outlives the process."""

    async def read(self, work: Callable[[Sql], T]) -> T:
        """Run `work`, without waiting for writers. Each statement sees the latest commit."""

    async def write(self, work: Callable[[Sql], T], *, durable: bool = True) -> T:
        """Run `work` as one transaction, while no other process writes.

        A commit that is not `durable` survives a kill, but perhaps not a power cut.
        """

    async def changed(self) -> None:
        """Return when another process may have committed, and at least once a second if so."""

    async def scrub(self) -> str | None:
        """Clear deleted text from the database's files, and say what remains, if anything does."""

    async def aclose(self) -> None: ...
