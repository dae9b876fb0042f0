"""When each tool was in use, so that one that was renamed or began to refuse can be seen."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from memcon_async import Memory
from memcon_async.cli.report._timeline import Timeline
from memcon_async.memory.reading import parse

_TOOLS_SHOWN = 12
_BY_CHANCE = 1e-4


@dataclass(slots=True)
class Tool:
    """A tool's part in the sampled runs.

    Attributes:
        used: By period, how many runs called it. In `refused` of them it took no call.
        began: When it was first taken up, if it was clearly not in use before.
        ceased: When it last took a call, if it has clearly been out of use since.
    """

    used: Counter[int] = field(default_factory=Counter)
    refused: Counter[int] = field(default_factory=Counter)
    began: float | None = None
    ceased: float | None = None


def tools(timeline: Timeline, memories: Mapping[str, Memory]) -> dict[str, Tool]:
    """Return the tools that changed, and then the commonest."""
    found = defaultdict[str, Tool](Tool)
    worked = defaultdict[str, list[int]](list)
    runs = [it for it in timeline.sample if it.id in memories]
    for place, run in enumerate(runs):
        calls = [(parse(it.template).tool, it.refusal is None) for it in memories[run.id].calls]
        for name in {name for name, _ in calls if name}:
            found[name].used[run.period] += 1
            if (name, True) in calls:
                worked[name].append(place)
            else:
                found[name].refused[run.period] += 1
    for name, places in worked.items():
        first, last = places[0], places[-1]
        # The chance that all of its uses would fall at the end, or at the start, if it were steady.
        if ((len(runs) - first) / len(runs)) ** len(places) < _BY_CHANCE:
            found[name].began = runs[first].at
        if ((last + 1) / len(runs)) ** len(places) < _BY_CHANCE:
            found[name].ceased = runs[last].at
    ranked = sorted(
        found.items(),
        key=lambda it: (not it[1].ceased, not it[1].began, -it[1].used.total(), it[0]),
    )
    return dict(ranked[:_TOOLS_SHOWN])
