"""Words, search terms, an index of them, and the shortening of long texts."""

from . import lists
from ._clipping import clip, ends, error_line, excerpt, sentences, tidy, without_reasoning
from ._columns import Lists, pack, unpack
from ._index import TermIndex
from ._plain import HIDDEN, hide, plain_words, tokens
from ._terms import (
    all_words,
    digest,
    fingerprint,
    is_plain,
    is_unspaced,
    mentions,
    negates,
    parts,
    pieces,
    stems,
    terms,
    words,
)

__all__ = [
    "HIDDEN",
    "Lists",
    "TermIndex",
    "all_words",
    "clip",
    "digest",
    "ends",
    "error_line",
    "excerpt",
    "fingerprint",
    "hide",
    "is_plain",
    "is_unspaced",
    "lists",
    "mentions",
    "negates",
    "pack",
    "parts",
    "pieces",
    "plain_words",
    "sentences",
    "stems",
    "terms",
    "tidy",
    "tokens",
    "unpack",
    "without_reasoning",
    "words",
]
