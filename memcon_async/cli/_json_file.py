"""Records from JSON Lines or a JSON array, one at a time and each with its line.

The standard decoder reads each record from a window that slides over the file. ijson, json-stream
and RapidJSON give no line numbers, and refuse or alter the half of an emoji that ends a cut text.
"""

import codecs
import json
import re
from collections.abc import Callable, Iterator
from typing import IO, Any

from memcon_async import UsageError, limits
from memcon_async.records.readers import is_message

_BLOCK_BYTES = 1 << 18
_LONGEST_TOKEN = 16
"""An error this near the window's end may be a number, a literal or an escape cut in two."""
_CONTENT = re.compile(r"[^\s\ufeff]")  # Joining files leaves byte-order marks between records.
_decode = json.JSONDecoder().raw_decode


class _InvalidError(UsageError):
    """A record is not JSON. The next line may be."""


class JsonFile:
    """An iterator's worth of records. A fault in the file is a `UsageError` that names its line.

    Args:
        skip: Is told of each line of JSON Lines that is not JSON, in place of that error.

    Attributes:
        line: Where the latest record begins.
    """

    def __init__(self, source: IO[bytes], skip: Callable[[str], None] | None = None) -> None:
        self.line = 1
        self._source, self._skip = source, skip
        start = source.read(4)
        self._decoder = codecs.getincrementaldecoder(json.detect_encoding(start))()
        self._unread = start
        self._window = ""
        self._at = 0
        self._at_line = 1
        self._at_column = 1
        self._passed = 0
        """How many characters came before the window."""
        self._start = 0
        """How many came before the latest record."""

    def __iter__(self) -> Iterator[Any]:
        while character := self._peek():
            if character == "[":
                yield from self._array()
                continue
            self._begin()
            try:
                yield self._value()
            except _InvalidError as error:
                if not self._skip:
                    raise
                self._skip(str(error))
                self._resume()

    def _resume(self) -> None:
        """Move to the next line that begins an object. The inner lines of a record are indented."""
        while (found := self._window.find("\n{", self._at)) < 0:
            self._advance(max(self._at, len(self._window) - 1))
            if not self._fill():
                return self._advance(len(self._window))
        return self._advance(found + 1)

    def _array(self) -> Iterator[Any]:
        """Yield an array's records. One that begins with a message is itself a record: a chat."""
        chat: list[Any] = []
        opening = True
        self._advance(self._at + 1)
        while (character := self._peek()) != "]":
            if not character:
                raise self._fault("the file ends before the array's closing ]")
            if not chat:
                self._begin()
            item = self._value()
            if chat or (opening and is_message(item)):
                chat.append(item)
            else:
                yield item
            opening = False
            if (character := self._peek()) == ",":
                self._advance(self._at + 1)
            elif character not in ("]", ""):
                raise self._fault("a comma or the array's closing ] is missing")
        self._advance(self._at + 1)
        if chat:
            yield chat

    def _begin(self) -> None:
        self.line, self._start = self._at_line, self._passed + self._at

    def _value(self) -> Any:
        while True:
            try:
                value, end = _decode(self._window, self._at)
            except json.JSONDecodeError as error:
                cut = error.msg.startswith("Unterminated string")
                if not cut and error.pos + _LONGEST_TOKEN <= len(self._window):
                    raise self._invalid(error.msg, error.pos) from None
                fault = error.msg, error.pos  # The error itself would keep the old window alive.
            except (RecursionError, ValueError):
                raise self._fault("it nests too deeply, or holds too long a number") from None
            else:
                self._room(end)
                self._advance(end)
                return value
            if not self._fill(min(len(self._window) - self._at, self._room(len(self._window)))):
                raise self._invalid(*fault)

    def _room(self, end: int) -> int:
        """Return how much longer the record may grow, if it reaches this far in the window."""
        if (room := limits.RECORD_CHARACTERS - (self._passed + end - self._start)) < 0:
            raise UsageError(
                f"line {self.line}: it is over the limit of {limits.RECORD_CHARACTERS:,} "
                "characters for a record: split it"
            )
        return room

    def _peek(self) -> str:
        """Move to the next character that is not a space and return it, or "" at the end."""
        while not (found := _CONTENT.search(self._window, self._at)):
            self._advance(len(self._window))
            if not self._fill():
                return ""
        self._advance(found.start())
        return found[0]

    def _advance(self, to: int) -> None:
        if breaks := self._window.count("\n", self._at, to):
            self._at_line += breaks
            self._at_column = to - self._window.rindex("\n", self._at, to)
        else:
            self._at_column += to - self._at
        self._at = to

    def _fill(self, size: int = 0) -> bool:
        """Read on, and return whether there was more. A long record doubles the window."""
        block = self._source.read(max(_BLOCK_BYTES, size))
        block, self._unread = self._unread + block, b""
        try:
            text = self._decoder.decode(block, final=not block)
        except UnicodeDecodeError as error:
            self._advance(len(self._window))
            self._at_line += error.object.count(b"\n", 0, error.start)
            raise self._fault(f"it is not {error.encoding} text: save the file as UTF-8") from None
        if block:
            self._passed += self._at
            self._window, self._at = self._window[self._at :] + text, 0
        return bool(block)

    def _invalid(self, message: str, position: int) -> UsageError:
        breaks = self._window.count("\n", self._at, position)
        start = self._window.rindex("\n", 0, position) if breaks else self._at - self._at_column
        where = f"line {self._at_line + breaks}, " * (self._at_line + breaks != self.line)
        return _InvalidError(
            f"line {self.line}: it is not valid JSON "
            f"({message.removesuffix(' at')} at {where}column {position - start})"
        )

    def _fault(self, cause: str) -> UsageError:
        return UsageError(f"line {self._at_line}: {cause}")
