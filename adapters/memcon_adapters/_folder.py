"""The folder of an embedded backend, which one runtime at a time may use."""

import os
from pathlib import Path

from filelock import FileLock, Timeout

from memcon_async import BackendSetupError, UsageError


def folder_path(path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, str | os.PathLike) or os.fspath(path) in ("", ":memory:"):
        raise UsageError("path must name a folder for the backend's files")
    return Path(path).expanduser().absolute()


def claim(file: Path) -> FileLock:
    """Make the file's folder and lock the file. The lock ends with the process, at the latest."""
    lock = FileLock(f"{file}.lock", thread_local=False)
    try:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # A process that has just been stopped may still be letting go.
        lock.acquire(timeout=0.5)
    except Timeout:
        raise BackendSetupError(
            f"{file} is in use by another process or backend: give each a folder of its own, "
            "and it will be filled from the journal"
        ) from None
    except OSError as error:
        raise BackendSetupError(f"{file.parent} cannot be a backend's folder: {error}") from error
    return lock


def unreadable(file: Path, cause: object) -> BackendSetupError:
    return BackendSetupError(
        f"{file} cannot be opened ({cause}): if it is damaged, move it away, "
        "and it will be rebuilt from the journal"
    )
