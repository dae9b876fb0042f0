"""Logs in which a run is spread over many records, and so is known only once all are read."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from memcon_async.records.readers import _values as values
from memcon_async.records.readers._traces import Traces
from memcon_async.records.readers.sessions import Sessions


class Gathered:
    """Takes spans and the lines of sessions, and then gives their runs.

    Attributes:
        passed: What held no step and no words, by kind.
    """

    def __init__(self) -> None:
        self.passed: Counter[str] = Counter()
        self.sessions, self.traces = Sessions(self.passed), Traces(self.passed)

    def take(self, given: object, place: object) -> bool:
        """Keep a record, or return `False` if it stands alone. `place` comes back with its run."""
        record = values.fields("it", given) if isinstance(given, Mapping) else {}
        return self.traces.take(record, place) or self.sessions.take(record, place)

    def records(self) -> Iterator[tuple[Any, dict[str, Any] | str]]:
        """Yield each run's place, with its record or with the reason why it is refused."""
        yield from self.sessions.records()
        yield from self.traces.records()
