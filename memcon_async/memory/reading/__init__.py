"""An episode or a run as one list of moves: calls, text actions and things said, with verdicts.

Each kind of action has a module, and `_moves.py` lists them.
"""

from ._act import Move
from ._calls import role, spelled, split
from ._condense import fewer
from ._games import repeats_a_job
from ._insights import cue_of, insight_memory
from ._keys import insight_key, run_key
from ._moves import in_order, is_move, parse, read_step, read_turns
from ._objections import bag, named_in
from ._places import (
    ANSWER,
    ASKED_AMOUNT,
    CALLS,
    CHANNELS,
    OPENING,
    QUESTION,
    REQUEST,
    RESULT,
    WORD_ORDER,
    Spot,
    Walk,
    context,
    features,
    pair_feature,
    word_feature,
)
from ._remedies import TABLES
from ._runs import run_memory
from ._shell import command_in
from ._trail import USER, is_label, named_by
from ._values import COMPOUND, PARTICULAR

__all__ = [
    "ANSWER",
    "ASKED_AMOUNT",
    "CALLS",
    "CHANNELS",
    "COMPOUND",
    "OPENING",
    "PARTICULAR",
    "QUESTION",
    "REQUEST",
    "RESULT",
    "TABLES",
    "USER",
    "WORD_ORDER",
    "Move",
    "Spot",
    "Walk",
    "bag",
    "command_in",
    "context",
    "cue_of",
    "features",
    "fewer",
    "in_order",
    "insight_key",
    "insight_memory",
    "is_label",
    "is_move",
    "named_by",
    "named_in",
    "pair_feature",
    "parse",
    "read_step",
    "read_turns",
    "repeats_a_job",
    "role",
    "run_key",
    "run_memory",
    "spelled",
    "split",
    "word_feature",
]
