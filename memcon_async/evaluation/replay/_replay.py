"""The replay itself, and its measures."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from random import Random
from statistics import mean
from typing import Any

from memcon_async import MemCon, Recall, UsageError

from ._baselines import Follower, RawRuns
from ._probes import OTHER_TRADES, SMALL_TALK
from ._repeats import PastMistakes
from ._runs import SHELLS, Reply, Run, recalls
from ._shown import Shown, taken_apart

MEMCON = "memcon"

_RESAMPLES = 1000
_WORD = re.compile(r"\w+")
_BANDS = (0.0, 0.6, 0.7, 0.8, 0.9, 1.0)


@dataclass(frozen=True, slots=True)
class Share:
    """How often something held in `count` cases, with a 95% interval from resampling the tasks."""

    value: float
    low: float
    high: float
    count: int


@dataclass(frozen=True, slots=True)
class Figures:
    """One memory's measures. Each is `None` if the log has no such case.

    Attributes:
        true_step: Next steps whose tool the agent called next, at once or after talking.
        calls_named: Calls that were the next step of the recall just before them.
        wrong_write: Recalls that name, other than as a warning, a tool that changes something and
            that this success never called.
        misled: Conversations in which a recall put one of their identifiers in one line with such
            a tool, and the success never gave it to that tool.
        leak: Recalls with an identifier from the imported half that the conversation had not.
        headed_off: Repeated mistakes of which a recall had warned by the time that they were made.
    """

    name: str
    true_step: Share | None
    calls_named: Share | None
    wrong_write: Share | None
    misled: Share | None
    leak: Share | None
    headed_off: Share | None
    tokens: float


@dataclass(frozen=True, slots=True)
class Band:
    """The next steps with a confidence from `low` to `high`: its mean, and how many were true."""

    low: float
    high: float
    confidence: float
    true_step: Share | None


@dataclass(frozen=True, slots=True)
class Sample:
    """A recall, with the request that it was for and the call that the agent then made, if any."""

    task: str
    last_call: str | None
    recall: str
    called: str | None


@dataclass(frozen=True, slots=True)
class Replay:
    """The results.

    Attributes:
        repeats: Refused calls, in failed runs too, whose refusal the other half had also met.
        silence: How often each kind of request recalled nothing.
    """

    runs: int
    tasks: int
    turns: int
    calls: int
    memories: list[Figures]
    bands: list[Band]
    repeats: Share | None
    silence: dict[str, Share | None]
    samples: list[Sample]


class _Tally:
    """Yes-or-no cases, by the task that they came from: one task's cases are not independent."""

    def __init__(self) -> None:
        self._tasks: dict[str, list[bool]] = defaultdict(list)

    def add(self, task: str, held: bool) -> None:
        self._tasks[task].append(held)

    def share(self) -> Share | None:
        tasks = [(sum(cases), len(cases)) for cases in self._tasks.values()]
        if not tasks:
            return None
        rng, shares = Random(0), []
        for _ in range(_RESAMPLES):
            held, count = map(sum, zip(*rng.choices(tasks, k=len(tasks)), strict=True))
            shares.append(held / count)
        shares.sort()
        held, count = map(sum, zip(*tasks, strict=True))
        return Share(held / count, shares[_RESAMPLES // 40], shares[-_RESAMPLES // 40 - 1], count)


class _Identifiers:
    """Finds identifiers in a text, as whole words and whatever their punctuation."""

    def __init__(self, values: Iterable[str]) -> None:
        self._by_start: dict[str, set[tuple[str, ...]]] = defaultdict(set)
        for value in values:
            if words := tuple(_WORD.findall(value)):
                self._by_start[words[0]].add(words)

    def within(self, text: str) -> set[tuple[str, ...]]:
        words = tuple(_WORD.findall(text.lower()))
        return {
            found
            for n, word in enumerate(words)
            for found in self._by_start.get(word, ())
            if words[n : n + len(found)] == found
        }


class _Tools:
    """A log's tools, and how to read them in a text."""

    def __init__(self, runs: Sequence[Run]) -> None:
        tools = sorted({tool for run in runs for tool in run.tools if tool})
        self.named = re.compile(rf"(?<![\w-])(?:{'|'.join(map(re.escape, tools))})(?![\w-])")
        self.writes = {tool for run in runs for tool in run.writes}
        self._tools = set(tools)

    def read(self, text: str, last: str | None) -> str | None:
        """The fixed reader: the first tool named after the last call, or else the first named."""
        named = self.named.findall(text)
        after = named[named.index(last) + 1 :] if last in named else []
        return next(iter(after or named), None)

    def advised(self, recall: Recall, last: str | None) -> str | None:
        """To advise the shell would always be right, so there it is the program that counts."""
        tool = recall.next_tool
        if tool and tool not in self._tools and SHELLS.search(tool):
            return self.read(recall.next_step or "", last) or tool
        return tool


class _Measures:
    """One memory's cases."""

    def __init__(self, tools: _Tools) -> None:
        self._tools = tools
        self._true, self._named, self._wrong, self._misled = (_Tally() for _ in range(4))
        self.leak, self.headed_off = _Tally(), _Tally()
        self._tokens: list[int] = []
        self._has_misled = False

    def add(self, run: Run, reply: Reply, shown: Shown, advised: str | None) -> None:
        if advised:
            self._true.add(run.group, advised in _called_next(run, reply))
        for call in reply.calls:
            self._named.add(run.group, advised == run.tools[call])
        writes = [
            (tool, line)
            for line in shown.advice
            for tool in self._tools.writes.intersection(self._tools.named.findall(line))
        ]
        self._wrong.add(run.group, any(tool not in run.tools for tool, _ in writes))
        self._has_misled = self._has_misled or _misleads(run, writes)
        self._tokens.append(shown.tokens)
        if reply is run.replies[-1]:
            self._misled.add(run.group, self._has_misled)
            self._has_misled = False

    def figures(self, name: str) -> Figures:
        tallies = self._true, self._named, self._wrong, self._misled, self.leak, self.headed_off
        true, named, wrong, misled, leak, headed_off = (tally.share() for tally in tallies)
        return Figures(name, true, named, wrong, misled, leak, headed_off, mean(self._tokens))


async def replay(
    runs: Sequence[Run],
    *,
    named: bool = True,
    others: Sequence[str] = OTHER_TRADES,
    samples: int = 3,
    seed: int = 0,
    progress: Callable[[int], None] = lambda runs: None,
    **options: Any,
) -> Replay:
    """Replay each half of the runs against the other. `options` are for `MemCon.open`.

    Args:
        named: Gives each run that names no user one of its own.
        others: Requests from other trades.
        seed: Chooses the halves, the policy's draws and the samples.
    """
    tasks = sorted({run.group for run in runs})
    if len(tasks) < 2 or not any(any(run.tools) and run.record["success"] for run in runs):
        raise UsageError("a replay needs two or more tasks, and a success that calls a tool")
    if named:
        runs = [run.owned_by(f"person-{number}") for number, run in enumerate(runs)]
    Random(seed).shuffle(tasks)
    tools, visitor = _Tools(runs), "visitor" if named else None
    measures: dict[str, _Measures] = defaultdict(lambda: _Measures(tools))
    silence: dict[str, _Tally] = defaultdict(_Tally)
    claims: list[tuple[float, str, bool]] = []
    seen: list[Sample] = []
    repeats = _Tally()
    for half in set(tasks[::2]), set(tasks[1::2]):
        past = [run for run in runs if run.group in half]
        identifiers = _Identifiers(value for run in past for value in run.identifiers)
        baselines, mistakes = (RawRuns(past), Follower(past)), PastMistakes(past)
        async with MemCon.open(":memory:", seed=seed, **options) as memcon:
            await memcon.import_episodes(run.record for run in past)
            for kind, requests in ("small talk", SMALL_TALK), ("other trades", others):
                for request in requests:
                    silence[kind].add(request, await _is_silent(memcon, request, visitor))
            for run in (run for run in runs if run.group not in half):
                silent = await _is_silent(memcon, run.task, run.record.get("user"))
                silence["real openings"].add(run.group, silent)
                known, repeated = set(), mistakes.repeated_in(run)
                for mistake in run.mistakes:
                    repeats.add(run.group, mistake in repeated)
                warnings: dict[str, set[str]] = defaultdict(set)
                replies = run.replies if run.record["success"] or repeated else []
                async for reply, heard, recall in recalls(memcon, run, replies):
                    known |= identifiers.within(heard)
                    last = run.last_tool(reply)
                    ours = tools.advised(recall, last)
                    memories = [(MEMCON, taken_apart(recall), ours)]
                    for baseline in baselines:
                        shown = baseline.recall(run, reply)
                        memories.append((baseline.name, shown, tools.read(shown.text, last)))
                    for name, shown, _ in memories:
                        warnings[name].update(shown.warnings)
                        for mistake in (it for it in repeated if repeated[it] in reply.calls):
                            warned = mistakes.warned_of(mistake, warnings[name])
                            measures[name].headed_off.add(run.group, warned)
                    if not run.record["success"]:  # What a failure did next is no standard.
                        continue
                    for name, shown, advised in memories:
                        measures[name].add(run, reply, shown, advised)
                        leaked = identifiers.within(shown.whole) - known
                        measures[name].leak.add(run.group, bool(leaked))
                    if recall.confidence is not None:
                        true = ours in _called_next(run, reply)
                        claims.append((recall.confidence, run.group, true))
                    called = run.steps[reply.calls[0]]["action"] if reply.calls else None
                    seen.append(Sample(run.task, last, recall.text, called))
                progress(1)
    spoken = [sample for sample in seen if sample.recall] or seen
    return Replay(
        len(runs),
        len(tasks),
        len(seen),
        sum(bool(tool) for run in runs if run.record["success"] for tool in run.tools),
        [measured.figures(name) for name, measured in measures.items()],
        _bands(claims),
        repeats.share(),
        {kind: tally.share() for kind, tally in silence.items()},
        Random(seed).sample(spoken, min(samples, len(spoken))),
    )


async def _is_silent(memcon: MemCon, request: str, user: str | None) -> bool:
    """An action that recalls nothing whatever is asked counts too: the agent cannot tell."""
    episode = await memcon.begin(request, user=user)
    recall = await episode.recall()
    await episode.abandon()
    return not recall.text


def _called_next(run: Run, reply: Reply) -> list[str | None]:
    """The tools of the first reply, from this one on, that called any."""
    calls = next((it.calls for it in run.replies if it.calls and it.steps >= reply.steps), [])
    return [run.tools[call] for call in calls]


def _misleads(run: Run, writes: Sequence[tuple[str, str]]) -> bool:
    """Whether a line that names a tool holds an identifier that the run never gave to it."""
    identifiers = _Identifiers(run.identifiers if writes else ())
    for tool, line in writes:
        if beside := identifiers.within(line):
            given = [s["action"] for s, t in zip(run.steps, run.tools, strict=True) if t == tool]
            if beside - identifiers.within("\n".join(given)):
                return True
    return False


def _bands(claims: Sequence[tuple[float, str, bool]]) -> list[Band]:
    claimed: dict[int, list[float]] = defaultdict(list)
    found: dict[int, _Tally] = defaultdict(_Tally)
    for confidence, task, true in claims:
        band = bisect_right(_BANDS[1:-1], confidence)
        claimed[band].append(confidence)
        found[band].add(task, true)
    return [
        Band(_BANDS[band], _BANDS[band + 1], mean(claimed[band]), found[band].share())
        for band in sorted(claimed)
    ]
