"""Embedders, and what a backend that stores vectors needs around one."""

from memcon_adapters.embedders._batcher import Vectors
from memcon_adapters.embedders._embeddings import Embeddings, text_digest
from memcon_adapters.embedders._models import Embedder, FastEmbedder, OpenAIEmbedder

__all__ = ["Embedder", "Embeddings", "FastEmbedder", "OpenAIEmbedder", "Vectors", "text_digest"]
