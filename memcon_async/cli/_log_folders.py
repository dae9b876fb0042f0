"""Which files a command's paths stand for, and how each is opened."""

import bz2
import gzip
import lzma
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any, NamedTuple

from memcon_async import UsageError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_UNPACKERS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".xz": lzma.open,
    ".bz2": bz2.open,
    ".zst": zstd.open,
}
_LOGS = (".json", ".jsonl", ".ndjson", ".traj")
_BESIDE_A_SESSION = {"subagents", "tool-results"}
"""Claude Code's folders of what is no run of the user's."""


class Source(NamedTuple):
    """A file, or standard input if the path is `-`. One that was `found` lay in a folder."""

    path: Path
    found: bool = False
    beside_a_session: bool = False

    @property
    def suffix(self) -> str:
        """What the name ends with, once the file is unpacked."""
        packed = self.path.suffix.lower() in _UNPACKERS
        return (self.path.with_suffix("") if packed else self.path).suffix.lower()

    @property
    def is_log(self) -> bool:
        return self.suffix in _LOGS and not self.beside_a_session

    @property
    def size(self) -> int:
        return 0 if str(self.path) == "-" else self.path.stat().st_size

    @contextmanager
    def open(self) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        """Give the file, and its content. A failure to read it is a `UsageError`."""
        unpack = _UNPACKERS.get(self.path.suffix.lower(), nullcontext)
        try:
            piped = str(self.path) == "-"
            opened = nullcontext(sys.stdin.buffer) if piped else self.path.open("rb")
            with opened as file, unpack(file) as content:
                yield file, content
        except (OSError, EOFError, lzma.LZMAError, zlib.error, zstd.ZstdError) as error:
            raise UsageError(f"the file cannot be read: {error}") from None


def sources(given: str | Path) -> list[Source]:
    """Return a file, or the files at any depth of a folder that are not hidden, by name."""
    if str(path := Path(given)) == "-":
        return [Source(path)]
    if not path.exists():
        raise UsageError(f"{given} cannot be read: there is no such file or folder")
    if not path.is_dir():
        return [Source(path)]
    inside = {it: it.relative_to(path).parts for it in sorted(path.rglob("*")) if it.is_file()}
    found = [
        Source(file, True, not _BESIDE_A_SESSION.isdisjoint(names))
        for file, names in inside.items()
        if not any(name.startswith(".") for name in names)
    ]
    if not any(source.is_log for source in found):
        raise UsageError(f"{given} holds no file whose name ends with {', '.join(_LOGS)}")
    return found
