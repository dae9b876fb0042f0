"""Files of prompts and of answers, and their scores. Scoring needs no memory and no model."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil
from pathlib import Path

from memcon_async import UsageError
from memcon_async.evaluation._files import read_json
from memcon_async.evaluation.rules._arms import memory_in
from memcon_async.evaluation.rules._firm import Firm, tokens_of
from memcon_async.evaluation.rules._kinds import KINDS, NO_RULE, SHOWN, TOLD, draw_firm

_FOREIGN, _ALL = "not in English", "all"


@dataclass
class Tally:
    """Sums over firms.

    Attributes:
        tokens: Of memory, at four bytes to a token.
        leaks: Firms whose memory holds another person's surname or number.
        harmed: Firms that were answered rightly with no memory, and wrongly with this one.
    """

    firms: int = 0
    answered: int = 0
    right: int = 0
    tokens: int = 0
    leaks: int = 0
    harmed: int = 0


def score(
    prompts: Mapping[str, str], answers: Mapping[str, str], unaided: Mapping[str, str] | None = None
) -> dict[str, Tally]:
    """Tally one arm by kind and by groups of firms. `unaided` holds the arm `none`'s answers."""
    if unknown := answers.keys() - prompts.keys():
        raise UsageError(f"There is an answer for {min(unknown)!r:.60}, but no such prompt.")
    tallies = {name: Tally() for name in (*KINDS, SHOWN, TOLD, NO_RULE, _FOREIGN, _ALL)}
    for id, prompt in prompts.items():
        firm, memory = _firm(id), memory_in(prompt)
        right = firm.is_right(answers.get(id, ""))
        harmed = id in answers and not right and firm.is_right((unaided or {}).get(id, ""))
        for name in (
            firm.kind,
            KINDS[firm.kind].group,
            *[_FOREIGN] * (firm.language != "en"),
            _ALL,
        ):
            tally = tallies[name]
            tally.firms += 1
            tally.answered += id in answers
            tally.right += right
            tally.tokens += ceil(len(memory.encode(errors="replace")) / 4)
            tally.leaks += not firm.private.isdisjoint(tokens_of(memory))
            tally.harmed += harmed
    return {name: tally for name, tally in tallies.items() if tally.firms}


def write_sheet(path: Path, key: str, texts: Mapping[str, str]) -> None:
    """Write a line for each id, with its text under `key`."""
    lines = (json.dumps({"id": id, key: text}, ensure_ascii=False) for id, text in texts.items())
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8", errors="replace")


def read_sheet(path: Path, key: str) -> dict[str, str]:
    """Read what `write_sheet` writes, or the same objects in one array."""
    texts: dict[str, str] = {}
    rows = (it for value in read_json(path) for it in (value if type(value) is list else [value]))
    for number, row in enumerate(rows, 1):
        if not (isinstance(row, dict) and all(type(row.get(it)) is str for it in ("id", key))):
            raise UsageError(f"{path}: record {number} needs an `id` and its `{key}`, as texts.")
        if row["id"] in texts:
            raise UsageError(f"{path}: record {number} repeats the id {row['id']!r:.60}.")
        texts[row["id"]] = row[key]
    return texts


def _firm(id: str) -> Firm:
    named = re.fullmatch(r"(-?\d{1,30})-(\d{1,30})-\w+", id)
    if not named or (firm := draw_firm(int(named[1]), int(named[2]))).id != id:
        raise UsageError(f"{id!r:.60} is no firm of this version's. Write the prompts again.")
    return firm
