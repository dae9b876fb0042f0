"""Words and search terms, in any script."""

import re
import unicodedata
from functools import lru_cache
from hashlib import blake2b
from zlib import crc32

import snowballstemmer

from .lists import GLUE, NEGATIONS, PLAIN

_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05bd\u064b-\u065f]")
# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul, where spaces do not mark every word.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\U00020000-\U0003134f"
)
# `\w` leaves out the vowel signs of Indic scripts and Tibetan.
_SIGNS = "\u0900-\u0963\u0966-\u0dff\u0f18-\u0fbc"
_PICTURES = "\u2600-\u27bf\U0001f300-\U0001faff"
_WORD = re.compile(f"[{_UNSPACED}]+|(?:[^\\W_{_UNSPACED}]|[{_SIGNS}])+|[{_PICTURES}]")
_ASCII_WORD = re.compile("[a-z0-9]+")
_BEYOND_ENGLISH = re.compile("[^\x00-\x7f\u2010-\u2015\u2018-\u2022]")
"""A text with only dashes, curly quotes and bullets beside ASCII needs no normalising."""
_UNSPACED_START = re.compile(f"[{_UNSPACED}]")

_HUMP = re.compile(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_HUMPED = re.compile(r"\b[A-Za-z][a-z]++[A-Z][A-Za-z]++\b")
_LONGEST_WORD = 64
_ARTICLE = re.compile("^(?:\u0627\u0644|\u05d4)(?=...)")  # Arabic and Hebrew join it to its noun.
_STROKED = str.maketrans("\u0142\u00f8\u0111\u0131", "lodi")


def words(text: str) -> list[str]:
    """Return the words in order, without case or accents."""
    if text.isascii() or not _BEYOND_ENGLISH.search(text):
        return _ASCII_WORD.findall(text.lower())
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold()).translate(_STROKED)
    return _WORD.findall(unicodedata.normalize("NFC", bare))


def parts(name: str) -> list[str]:
    """Return the words of an identifier, such as `getUserProfile` or `get_user_profile`."""
    return words(name if name.islower() else _HUMP.sub(" ", name))


@lru_cache(maxsize=16384)
def stem(word: str) -> str:
    """Return what a word's inflections have in common."""
    if not word.isascii():
        return _ARTICLE.sub("", word)
    return str(snowballstemmer.stemmer("english").stemWord(word))  # Threads cannot share one.


def is_unspaced(word: str) -> bool:
    """Whether it is in a script whose "words" are whole phrases."""
    return not word.isascii() and _UNSPACED_START.match(word) is not None


def all_words(text: str) -> list[str]:
    """Return the words, and after them those inside each identifier."""
    found = words(text)
    if not text.islower():
        found += [part for name in _HUMPED.findall(text) for part in parts(name)]
    if max(map(len, found), default=0) <= _LONGEST_WORD:
        return found
    return [word[:_LONGEST_WORD] if word.isascii() else word for word in found]


def terms(text: str) -> list[str]:
    """Return the distinct terms by which a text is found, in order of first use.

    A long word also gives its first letters, which stands in for a stemmer in any language that
    inflects at the end. An unspaced script gives its characters and their pairs.
    """
    every = list(dict.fromkeys(all_words(text) or text.split()))
    found: list[str] = []
    for word in [word for word in every if word not in GLUE] or every:
        if is_unspaced(word):
            found += word
            found += (word[i : i + 2] for i in range(len(word) - 1))
            continue
        word, size = stem(word), 5 if word.isascii() else 4
        found.append(word)
        if len(word) > size and word.isalpha():
            found.append(word[:size])
    return list(dict.fromkeys(found))


def pieces(text: str) -> list[str]:
    """Return the words in order. An unspaced script gives its characters."""
    found = words(text)
    if text.isascii() or "".join(found).isascii():
        return found
    return [piece for word in found for piece in (word if is_unspaced(word) else [word])]


def stems(text: str) -> list[str]:
    """Return the same without their endings, and with "0" for any that holds a digit."""
    return list(map(_short_stem, pieces(text)))


@lru_cache(maxsize=16384)
def _short_stem(word: str) -> str:
    if any(map(str.isdigit, word)):
        return "0"
    return stem(word[:_LONGEST_WORD])[: 6 if word.isascii() else 5]


def mentions(text: str, listed: frozenset[str]) -> bool:
    """Whether the text has one of the words, in any script."""
    found = pieces(text)
    pairs = () if text.isascii() else map(str.__add__, found, found[1:])
    return not listed.isdisjoint([*found, *pairs])


def negates(text: str) -> bool:
    return mentions(text, NEGATIONS)


_PLAIN_STEMS = frozenset(map(stem, PLAIN))


def is_plain(word: str) -> bool:
    """Whether it is a word of procedures and of their errors, which points to nobody."""
    return word.isascii() and word.isalpha() and stem(word.lower()) in _PLAIN_STEMS


def digest(*texts: object) -> int:
    """Return a number above 0 that stands for the texts, and is the same in every process."""
    return crc32("\0".join(map(str, texts)).encode(errors="replace")) or 1


def fingerprint(*texts: object) -> int:
    """Return a longer digest, for where a clash could leak. Any reader of JSON keeps it exact."""
    data = "\0".join(map(str, texts)).encode(errors="replace")
    return int.from_bytes(blake2b(data, digest_size=6).digest())
