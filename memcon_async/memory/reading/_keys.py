"""The digests by which a run or a lesson is known again."""

import re
import unicodedata
from collections.abc import Sequence
from hashlib import blake2b

from memcon_async.records import Step, Turn

_CASE_MATTERS = re.compile(r"(`[^`]*`|(?<!\S)-\S+|(?<!\S)\S*[/_]\S*)")


def insight_key(text: str, user: str | None = None) -> str:
    """The digest of a lesson's words. In code, flags and paths, case is part of the meaning."""
    pieces = _CASE_MATTERS.split(unicodedata.normalize("NFC", text))
    pieces[::2] = [piece.casefold() for piece in pieces[::2]]
    folded = " ".join("".join(pieces).split()) + (f"\n{user}" if user else "")
    return blake2b(folded.encode(errors="replace"), digest_size=16).hexdigest()


def run_key(
    task: str,
    steps: Sequence[Step],
    turns: Sequence[Turn],
    success: bool | None,
    goal_type: str | None,
    user: str | None,
) -> str:
    """Return the digest by which a run is known again."""
    rest = (success, goal_type, user) if user else (success, goal_type)
    digest = blake2b(repr(rest).encode(), digest_size=16)
    texts = [task, *[text for step in steps for text in (step.action, step.observation)]]
    texts += [turn.text for turn in turns]
    digest.update(repr(list(map(len, texts))).encode())
    for start in range(0, len(texts), 32):
        digest.update("".join(texts[start : start + 32]).encode(errors="replace"))
    return digest.hexdigest()
