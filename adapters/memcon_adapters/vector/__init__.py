"""Search by meaning, with vectors kept in a folder."""

from memcon_async import MissingExtraError

try:
    import filelock  # noqa: F401
    import numkong  # noqa: F401
except ImportError as error:
    raise MissingExtraError("VectorBackend", "vector") from error

from memcon_adapters.embedders import Embedder, FastEmbedder, OpenAIEmbedder
from memcon_adapters.vector._backend import VectorBackend

__all__ = ["Embedder", "FastEmbedder", "OpenAIEmbedder", "VectorBackend"]
