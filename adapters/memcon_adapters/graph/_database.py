"""The ladybug file: its schema, its transactions, and rewriting it without what was deleted."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import ladybug

from memcon_adapters._folder import claim, unreadable
from memcon_async import BackendError, Position

_NODES = {
    "State": ("key", "store", "seq"),
    "Task": ("key", "scope", "terms"),
    "Run": ("key", "scope", "place"),
    "Insight": ("key", "scope", "terms", "facts"),
}
_LINKS = {"LIKE": ("Task", "Task"), "RAN": ("Task", "Run"), "SUPPORTS": ("Task", "Insight")}
_ROWS_A_COPY = 20_000


def _connect(path: Path, held: ExitStack) -> ladybug.Connection:
    # By default it takes most of the memory, every core, and 8 TB of address space.
    database = ladybug.Database(
        path, buffer_pool_size=512 << 20, max_num_threads=1, max_db_size=32 << 30
    )
    held.callback(database.close)
    return held.enter_context(closing(ladybug.Connection(database)))


def _run(connection: ladybug.Connection, cypher: str, **values: Any) -> list[Any]:
    result = connection.execute(cypher, values)
    assert isinstance(result, ladybug.QueryResult)
    with closing(result):
        return result.get_all()


def _create_tables(connection: ladybug.Connection) -> None:
    _run(connection, "BEGIN TRANSACTION")
    for table, names in _NODES.items():
        columns = ", ".join(f"{name} STRING" for name in names)
        _run(connection, f"CREATE NODE TABLE {table} ({columns}, PRIMARY KEY (key))")
    for table, (start, end) in _LINKS.items():
        _run(connection, f"CREATE REL TABLE {table} (FROM {start} TO {end}, weight DOUBLE)")
    _run(connection, "COMMIT")


class Database:
    """Every method blocks. Values are passed as parameters, never as Cypher."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._copy = path.with_suffix(".new")
        self._lock = ExitStack()
        self._held = ExitStack()
        self._connection: ladybug.Connection | None = None

    def open(self) -> Position | None:
        self._lock.callback(claim(self._path).release)
        self._delete_copy()
        try:
            if not self.run("CALL show_tables() RETURN name"):
                _create_tables(self._connected())
            rows = self.run("MATCH (s:State) RETURN s.store, s.seq")
        except RuntimeError as error:
            raise unreadable(self._path, error) from error
        return Position(rows[0][0], int(rows[0][1])) if rows else None

    def close(self) -> None:
        with self._lock:
            self._disconnect()

    def save(self, position: Position) -> None:
        self.run(
            "MERGE (s:State {key: 'position'}) SET s.store = $store, s.seq = $seq",
            store=position.store_id,
            seq=str(position.seq),
        )

    def run(self, cypher: str, **values: Any) -> list[Any]:
        return _run(self._connected(), cypher, **values)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.run("BEGIN TRANSACTION")
        try:
            yield
            self.run("COMMIT")
        except BaseException:
            with suppress(RuntimeError):  # A statement that fails rolls back by itself.
                self.run("ROLLBACK")
            raise

    def rewrite(self, without_scope: str = "") -> None:
        """Replace the file by a copy, since ladybug leaves deleted values in its pages."""
        self._delete_copy()
        with ExitStack() as held:
            copy = _connect(self._copy, held)
            _create_tables(copy)
            for table, names in _NODES.items():
                kept = "$scope <> a.key" if table == "State" else "$scope <> a.scope"
                columns = [f"a.{name}" for name in names]
                self._transfer(copy, table, f"(a:{table}) WHERE {kept}", columns, without_scope)
            for table, (start, end) in _LINKS.items():
                pattern = f"(a:{start})-[l:{table}]->(b:{end}) WHERE $scope <> a.scope"
                self._transfer(copy, table, pattern, ["a.key", "b.key", "l.weight"], without_scope)
            _run(copy, "CHECKPOINT")
        self.run("CHECKPOINT")
        self._disconnect()
        if Path(f"{self._path}.wal").exists():
            raise BackendError("ladybug did not close its log, so its file cannot be replaced")
        self._copy.replace(self._path)

    def _transfer(
        self, copy: ladybug.Connection, table: str, pattern: str, columns: list[str], scope: str
    ) -> None:
        cypher = f"MATCH {pattern} RETURN {', '.join(columns)}"
        result = self._connected().execute(cypher, {"scope": scope})
        assert isinstance(result, ladybug.QueryResult)
        names = [f"c{number}" for number in range(len(columns))]
        fields = ", ".join(f"row.{name}" for name in names)
        with closing(result):
            while some := result.get_n(_ROWS_A_COPY):
                rows = [dict(zip(names, row, strict=True)) for row in some]
                _run(copy, f"COPY {table} FROM (UNWIND $rows AS row RETURN {fields})", rows=rows)

    def _connected(self) -> ladybug.Connection:
        if self._connection is None:
            self._connection = _connect(self._path, self._held)
        return self._connection

    def _disconnect(self) -> None:
        self._connection = None
        self._held.close()

    def _delete_copy(self) -> None:
        for path in self._path.parent.glob(f"{self._copy.name}*"):
            path.unlink()
