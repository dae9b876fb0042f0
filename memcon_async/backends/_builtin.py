"""The built-in backend: term search, and hops along the links between memories.

A run is linked to the runs and insights that share its task's words, and to the insights that it
supports. One hop from a matching run reaches its insights and its neighbours; two reach theirs.
"""

from collections.abc import Iterable
from typing import Any
from zlib import crc32

from memcon_async.backends._protocol import Capabilities, Query
from memcon_async.memory import TermIndex, terms
from memcon_async.records import Hit, Kind, Memory

_HOP_DECAY = 0.5
_FRONTIER = 2
"""How many runs each hop sets out from."""
_LINKING_TERMS = 48
_LINKS = 4
"""How many links of a kind are followed from each."""


class BuiltinBackend:
    """Names the built-in backend in a list of `backends`. It needs no model and no file.

    Its index is kept with the scope's plans and usefulness, so it is never behind the journal.
    """

    name = "builtin"
    capabilities = Capabilities(hops=True, maintenance=True, concurrent_writes=True)


class ScopeIndex:
    """The built-in backend's index of one scope."""

    def __init__(self, state: dict[str, Any] | None = None) -> None:
        state = state or {}
        self._runs = TermIndex(state.get("runs"))
        self._insights = TermIndex(state.get("insights"))
        self._sources: dict[str, list[str]] = state.get("sources", {})
        self._supports: dict[str, list[str]] = state.get("supports", {})

    def dump(self) -> dict[str, Any]:
        return {
            "runs": self._runs.dump(),
            "insights": self._insights.dump(),
            "sources": {insight: list(runs) for insight, runs in self._sources.items()},
            "supports": {run: list(insights) for run, insights in self._supports.items()},
        }

    def add(self, memory: Memory) -> None:
        self._index(memory).add(memory.id, _terms(memory), failure=memory.success is False)
        self._link(memory.id, memory.sources)

    def remove(self, id: str, heir: str | None = None) -> None:
        """Stop finding a memory. Its links go to `heir` too, if it was merged into one."""
        self._runs.remove(id)
        self._insights.remove(id)
        if heir is not None:
            self._link(heir, self._sources.get(id, ()))
            for insight in self._supports.get(id, ()):
                self._link(insight, [heir])

    def forget(self, ids: Iterable[str]) -> None:
        """Leave nothing of memories that have been deleted."""
        for id in ids:
            self.remove(id)
            for links, back in (self._sources, self._supports), (self._supports, self._sources):
                for other in links.pop(id, ()):
                    back[other].remove(id)
                    if not back[other]:
                        del back[other]

    def drawn_from(self, run: str) -> list[str]:
        """Return the insights that a run supports."""
        return list(self._supports.get(run, ()))

    def search(self, query: Query) -> list[Hit]:
        """Return the matches and what the hops reach. A link may lead to an archived memory."""
        wanted = terms(query.text)
        own = _mark(query.user) if query.user else None
        documents = self._runs.search(wanted, max(query.runs, _FRONTIER), prefer=own)
        runs = self._runs.share_out(documents, query.runs)
        matches = self._insights.search(wanted + [own + t for t in wanted if own], query.insights)
        insights = self._insights.share_out(matches, query.insights)
        if query.hops:
            for insight, score in insights.items():
                if sources := self._sources.get(insight):
                    _reach(runs, dict.fromkeys(sources, 1.0), score)
        frontier = documents[:_FRONTIER]
        seen = {document for document, _ in frontier}
        want_insights = bool(query.insights and self._insights)
        for hops_left in reversed(range(query.hops)):
            reached: list[tuple[int, float]] = []
            for document, score in frontier:
                if want_insights:
                    _reach(insights, self._insights_of(document), score)
                if len(runs) < query.runs or (want_insights and hops_left):
                    near = self._runs.search(self._words(document), _LINKS + len(seen))
                    near = [pair for pair in near if pair[0] not in seen][:_LINKS]
                    _reach(runs, self._runs.share_out(near, _LINKS), score)
                    reached += ((other, score * link * _HOP_DECAY) for other, link in near)
            frontier = sorted(reached, key=lambda pair: -pair[1])[:_FRONTIER]
            seen.update(document for document, _ in frontier)
        return _best("episode", runs, query.runs) + _best("insight", insights, query.insights)

    def _index(self, memory: Memory) -> TermIndex:
        return self._runs if memory.kind == "episode" else self._insights

    def _link(self, insight: str, runs: Iterable[str]) -> None:
        for run in list(runs):
            if insight not in self._supports.setdefault(run, []):
                self._supports[run].append(insight)
                self._sources.setdefault(insight, []).append(run)

    def _words(self, document: int) -> list[str]:
        return [term for term in self._runs.terms(document)[:_LINKING_TERMS] if term[0] != " "]

    def _insights_of(self, document: int) -> dict[str, float]:
        runs = self._runs.members(document, _LINKS)
        supported = {insight: 1.0 for run in runs for insight in self._supports.get(run, ())}
        matches = self._insights.search(self._words(document), _LINKS)
        matched = self._insights.share_out(matches, _LINKS)
        return supported | {id: score for id, score in matched.items() if id not in supported}


def _terms(memory: Memory) -> list[str]:
    """A person's notes have terms of their own, so that they crowd out no one else's."""
    found = terms(memory.searched)
    if memory.kind == "episode" and memory.success is None:
        found = [*found, " unrated"]  # Or many of them would hide a success with the same task.
    if memory.user is None or (memory.kind == "insight" and memory.origin != "user"):
        return found
    mark = _mark(memory.user)
    return [*found, mark] if memory.kind == "episode" else [mark + term for term in found]


def _mark(user: str) -> str:
    return f" {crc32(user.encode()):x} "  # No term has a space.


def _reach(found: dict[str, float], linked: dict[str, float], score: float) -> None:
    for id, strength in linked.items():
        if id not in found:
            found[id] = score * strength * _HOP_DECAY


def _best(kind: Kind, found: dict[str, float], limit: int) -> list[Hit]:
    ranked = sorted(found, key=found.__getitem__, reverse=True)
    return [Hit(id, kind, found[id]) for id in ranked[:limit]]
