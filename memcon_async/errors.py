"""Every error that this library raises, sorted by the remedy."""


class MemConError(Exception):
    """The base of all our errors."""


class UsageError(MemConError, ValueError):
    """The call is wrong and nothing was written. The message says what to change."""


class NotFoundError(UsageError):
    """No episode or memory has this id."""


class RecordError(UsageError):
    """A record cannot be imported, so none was. `number` counts from 1."""

    def __init__(self, number: int, cause: str) -> None:
        super().__init__(f"record {number}: {cause}")
        self.number = number
        self.cause = cause


class EpisodeClosedError(MemConError):
    """The episode has ended: it was finished, abandoned, expired or erased."""


class StoreError(MemConError):
    """The store cannot be opened, read or written."""


class StoreUnavailableError(StoreError):
    """The store is out of reach for now. The same call is safe to make again."""


class BackendError(MemConError):
    """A backend failed. It is rested and tried again."""


class BackendSetupError(BackendError):
    """A backend cannot serve this store until its set-up changes."""


class RuntimeClosedError(MemConError):
    """The runtime was closed, or stopped by the bug in `__cause__`. Open it again."""


class MissingExtraError(MemConError, ImportError):
    """An optional package is not installed."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(
            f'{feature} needs the "{extra}" extra. In a checkout of memcon-async, run: '
            f'pip install ".[{extra}]" (the requirement is memcon-async[{extra}])'
        )
