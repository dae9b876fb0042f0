"""Telling what one agent hands to the next from what a user says. Nothing here does I/O.

Applications pass work on as a user's message, often inside words of their own. The sender's answer
is in the episode already, so such a message is not recorded again.
"""

import re
from collections.abc import Sequence

from memcon_adapters._frameworks.transcript import Entry, last_reply
from memcon_async import Turn

_SENTENCE_END = re.compile(r'\\n|[\n"。]|[.!?]\s')
"""A quotation mark counts, so that each string in a structured answer stands alone."""
_SHORTEST_QUOTE_BYTES = 12
"""A user may well repeat a word or two of an agent's."""
_ANSWERS_COMPARED = 32
_SENTENCES_COMPARED = 256


def is_handed_over(
    text: str, agent: str | None, history: Sequence[Entry], turns: Sequence[Turn]
) -> bool:
    """Whether a message to `agent` is another agent's work, given the episode's turns so far.

    It is if it quotes another's answer, or if it is the brief that starts an agent off after
    others have answered.
    """
    answers = [turn for turn in turns if turn.role == "assistant"]
    if agent is None:  # Agents with no name are told apart by their histories.
        own = {entry.text for entry in history if entry.role == "assistant"}
        others = [turn.text for turn in answers if turn.text not in own]
    else:
        others = [turn.text for turn in answers if turn.agent != agent]
        if others and len(others) == len(answers) and last_reply(history) is None:
            return True
    words = _words(text)
    return any(_quotes(words, answer) for answer in others[-_ANSWERS_COMPARED:])


def is_heard(text: str, agent: str | None, turns: Sequence[Turn]) -> bool:
    """Whether it is the user's latest turn, which reached other agents first."""
    for turn in reversed(turns):
        if turn.role == "user":
            return turn.text == text and turn.agent != agent
        if turn.agent == agent:
            break
    return False


def _quotes(words: str, answer: str) -> bool:
    sentences = map(_words, _SENTENCE_END.split(answer)[:_SENTENCES_COMPARED])
    return any(len(s.encode()) >= _SHORTEST_QUOTE_BYTES and s in words for s in sentences)


def _words(text: str) -> str:
    """Leave out case, punctuation and the marks of a list."""
    return " ".join(re.findall(r"\w+", text.casefold()))
