"""A graph of tasks, runs and insights, on the embedded database ladybug."""

from memcon_async import MissingExtraError

try:
    import filelock  # noqa: F401
    import ladybug  # noqa: F401
except ImportError as error:
    raise MissingExtraError("GraphBackend", "graph") from error

from memcon_adapters.graph._backend import GraphBackend

__all__ = ["GraphBackend"]
