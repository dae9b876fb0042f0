"""Words and search terms, in any script."""

import re
import unicodedata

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
_UNSPACED_START = re.compile(f"[{_UNSPACED}]")

# Frequency finds such words in a large store, but in a small one they would match anything.
_GLUE = frozenset(
    {"a", "an", "and", "are", "as", "at", "be", "by", "for", "from", "i", "in", "is", "it"}
    | {"me", "my", "of", "on", "or", "that", "the", "this", "to", "was", "with"}
)
_ENDING = re.compile(r"(?:(?<=..x|.[cs]h|.ss)es|(?<=..[^s])s|(?<=....)(?:ed|ing))$")
_ARTICLE = re.compile("^(?:\u0627\u0644|\u05d4)(?=...)")  # Arabic and Hebrew join it to its noun.
_STROKED = str.maketrans("\u0142\u00f8\u0111\u0131", "lodi")


def words(text: str) -> list[str]:
    """Return the words in order, without case or accents."""
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold()).translate(_STROKED)
    return _WORD.findall(unicodedata.normalize("NFC", bare))


def terms(text: str) -> list[str]:
    """Return the distinct terms by which a text is found, in order of first use.

    A long word also gives its first letters, which stands in for a stemmer in any language that
    inflects at the end. An unspaced script gives its characters and their pairs.
    """
    every = words(text) or text.split()
    found: list[str] = []
    for word in [word for word in every if word not in _GLUE] or every:
        if not word.isascii() and _UNSPACED_START.match(word):
            found += word
            found += (word[i : i + 2] for i in range(len(word) - 1))
            continue
        if word.isascii():
            word, stem = _ENDING.sub("", word) if word[-1] in "sdg" else word, 5
        else:
            word, stem = _ARTICLE.sub("", word), 4
        found.append(word)
        if len(word) > stem and word.isalpha():
            found.append(word[:stem])
    return list(dict.fromkeys(found))
