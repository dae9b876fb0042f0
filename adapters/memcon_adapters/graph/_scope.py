"""What is kept in memory of one scope's graph: where a search, or a new node's links, start."""

import json
import re
from dataclasses import asdict, dataclass
from hashlib import blake2b

from memcon_async import Memory, Merge, TermIndex

_ARTICLE = re.compile(r"(?<!\S)(?:[Tt]he|an?|^An?) (?=[^\W\d_]{3})")
_PUNCTUATION = re.compile(r"(?<=\w)[.,;:!]+(?!\S)|[。，！]")  # noqa: RUF001


def digest(*parts: str) -> str:
    return blake2b("\0".join(parts).encode(errors="replace"), digest_size=16).hexdigest()


@dataclass(slots=True)
class Facts:
    """What an insight's node holds beside its terms.

    Attributes:
        wording: Shared by insights that differ only in articles, punctuation, case and spacing.
            Anything looser would merge an insight with its negation or its converse.
        sources: The runs behind it, which may join the graph after it does.
    """

    id: str
    wording: str
    by_user: bool
    sources: list[str]

    @classmethod
    def of(cls, insight: Memory) -> "Facts":
        bare = _PUNCTUATION.sub("", _ARTICLE.sub("", " ".join(insight.text.split())))
        wording = digest(bare.casefold())
        return cls(insight.id, wording, insight.origin == "user", list(insight.sources))

    def json(self) -> str:
        # ladybug would take a string that starts as JSON does for a struct.
        return f"={json.dumps(asdict(self))}"

    @classmethod
    def read(cls, stored: str) -> "Facts":
        return cls(**json.loads(stored[1:]))


class Nodes:
    """The tasks, or the insights, found by their terms."""

    def __init__(self) -> None:
        self.terms: dict[str, list[str]] = {}
        self._index = TermIndex()

    def add(self, key: str, terms: list[str]) -> None:
        self.terms[key] = terms
        self._index.add(f"{key} {digest(*terms)}", terms, failure=False)

    def remove(self, key: str) -> None:
        terms = self.terms.pop(key)
        self._index.remove(f"{key} {digest(*terms)}")

    def nearest(self, terms: list[str], limit: int) -> dict[str, float]:
        found: dict[str, float] = {}
        for document, score in self._index.search(terms, limit):
            for member in self._index.members(document, limit - len(found)):
                found[member.split()[0]] = score
        return found


class Scope:
    def __init__(self, name: str) -> None:
        self.key = digest(name)
        self.tasks = Nodes()
        self.insights = Nodes()
        self.facts: dict[str, Facts] = {}
        self.citing: dict[str, set[str]] = {}
        """The insights that name each run as a source. Some may have gone since."""

    def node(self, name: str) -> str:
        return digest(self.key, name)

    def note(self, key: str, facts: Facts) -> None:
        self.facts[key] = facts
        for source in facts.sources:
            self.citing.setdefault(source, set()).add(key)

    def duplicates(self, limit: int) -> list[Merge]:
        """Keep of each wording the user's own, or else the best supported."""
        kept: dict[str, str] = {}
        merges = []
        for facts in sorted(self.facts.values(), key=lambda f: (not f.by_user, -len(f.sources))):
            keep = kept.setdefault(facts.wording, facts.id)
            if keep != facts.id and not facts.by_user:
                merges.append(Merge(keep, facts.id))
        return merges[:limit]
