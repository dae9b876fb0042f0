"""What a firm is, and the source of its people, values and wordings."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from random import Random
from typing import Any, NamedTuple

from memcon_async import Step

USER, APPLICATION = "user", "application"


class Said(NamedTuple):
    """Words of the `USER`, of an agent, or of the `APPLICATION`, whose words are feedback."""

    who: str
    text: str


@dataclass
class Run:
    user: str
    task: str
    events: list[Step | Said]
    success: bool | None = True

    def __str__(self) -> str:
        lines = (
            f"{it.who}: {it.text}" if isinstance(it, Said) else f"{it.action} -> {it.observation}"
            for it in [Said(USER, self.task), *self.events]
        )
        return "\n".join(lines)


@dataclass
class Firm:
    """A history, oldest first, and a `new` task whose next move `agent` has to make.

    Attributes:
        brief: What the agent is told of its job and of the form of its answer.
        example: One right answer.
        needs: Patterns that a right answer holds all of. It holds none of `forbids`.
        private: The surnames and numbers of the people in the history.
    """

    brief: str
    agent: str
    tools: list[str]
    history: list[Run]
    new: Run
    example: str
    needs: Sequence[str]
    forbids: Sequence[str]
    id: str = ""
    kind: str = ""
    language: str = ""
    private: frozenset[str] = frozenset()

    def is_right(self, answer: str) -> bool:
        held = [bool(re.search(f"(?ais){it}", answer)) for it in (*self.needs, *self.forbids)]
        return held == [True] * len(self.needs) + [False] * len(self.forbids)


def tokens_of(text: str) -> set[str]:
    """Return the words and numbers in a text, even those inside an address or an id."""
    return set(re.findall(r"[a-z]+|\d+", text.lower()))


@cache
def words() -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("words.toml").read_text("utf-8"))


class Draw(Random):
    """One firm's dice. `secrets` holds every surname and number that they have given out."""

    def __init__(self, seed: str) -> None:
        super().__init__(seed)
        self.secrets: set[str] = set()
        self.language: str = self.choice(words()["languages"])
        self.runs = self.randint(40, 100)

    def say(self, wording: Any, values: Mapping[str, Any] | None = None) -> str:
        """Fill in a text, one of a list of texts, or one of those for the firm's language."""
        wording = wording[self.language] if isinstance(wording, dict) else wording
        return str(self.choice(wording) if isinstance(wording, list) else wording).format_map(
            values or {}
        )

    def secret(self, *parts: Sequence[Any]) -> str:
        """Join one of each of the parts into a value that is new to the firm."""
        while (value := "".join(str(self.choice(part)) for part in parts)) in self.secrets:
            pass
        self.secrets.add(value)
        return value

    def number(self) -> str:
        return self.secret(range(100_000, 1_000_000))

    def person(self) -> dict[str, str]:
        first, last = self.choice(words()["first_names"]), self.secret(*words()["surnames"])
        return {"name": f"{first} {last.title()}", "email": f"{first.lower()}.{last}@mail.example"}

    def regular(self, people: Sequence[dict[str, str]]) -> dict[str, str]:
        """Choose a person. A few come far more often than the rest."""
        return self.choices(people, [1 / rank for rank in range(2, len(people) + 2)])[0]

    def rating(self, right: bool) -> bool | None:
        """Some runs are never rated, and a few are rated wrongly."""
        return self.choices([right, None, not right], [80, 15, 5])[0]

    def mixed(self, runs: list[Run], others: list[Run]) -> list[Run]:
        """Scatter runs among others, keeping the order of each list."""
        sources = [iter(runs)] * len(runs) + [iter(others)] * len(others)
        return [next(source) for source in self.sample(sources, len(sources))]
