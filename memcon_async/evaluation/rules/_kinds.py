"""The kinds of rule, and the firm that a seed and a number stand for."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from hashlib import sha256
from random import Random
from typing import NamedTuple

from memcon_async.evaluation.rules import _desks, _teams
from memcon_async.evaluation.rules._firm import Draw, Firm, tokens_of

SHOWN, TOLD, NO_RULE = "rule shown by results", "rule told in words", "no rule applies"


class Kind(NamedTuple):
    group: str
    make: Callable[[Draw], Firm]


KINDS = {
    "field": Kind(SHOWN, partial(_desks.condition, on=["field"], applies=True)),
    "limit": Kind(SHOWN, partial(_desks.condition, on=["limit"], applies=True)),
    "refusal": Kind(SHOWN, _desks.refusal),
    "setup": Kind(SHOWN, _teams.setup),
    "query": Kind(TOLD, partial(_teams.correction, setting="warehouse")),
    "changed": Kind(TOLD, _teams.changed),
    "draft": Kind(TOLD, partial(_teams.correction, setting="pipeline")),
    "command": Kind(TOLD, partial(_teams.correction, setting="shell")),
    "feedback": Kind(TOLD, _teams.feedback),
    "usual": Kind(NO_RULE, partial(_desks.condition, on=["nothing"], applies=False)),
    "exempt": Kind(NO_RULE, partial(_desks.condition, on=["field", "limit"], applies=False)),
    "elsewhere": Kind(NO_RULE, _teams.elsewhere),
    "whim": Kind(NO_RULE, _teams.whim),
}


def draw_firm(seed: int, number: int) -> Firm:
    """Return a firm. The kinds take turns, in an order that tells nothing."""
    turn, place = divmod(number, len(KINDS))
    kind = Random(f"{seed} turn {turn}").sample(list(KINDS), len(KINDS))[place]
    firm = KINDS[kind].make(draw := Draw(f"{seed} firm {number}"))
    private = frozenset(draw.secrets - tokens_of(str(firm.new) + firm.new.user))
    # The digest keeps answers from being scored against a firm that a later version has changed.
    digest = sha256(f"{firm.new}{firm.needs}{firm.forbids}".encode()).hexdigest()[:6]
    id = f"{seed}-{number}-{digest}"
    return replace(firm, id=id, kind=kind, language=draw.language, private=private)
