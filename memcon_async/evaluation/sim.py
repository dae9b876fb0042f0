"""Runs a policy through the public API in a simulated world, and scores it against the oracle.

Policies are scored by the chance of success that their actions earned, which the world knows, and
not by the coin that was then tossed with it. The policy sees only the coin.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from random import Random
from statistics import fmean
from typing import Any

from memcon_async import PAPER_ACTIONS, Episode, Estimator, MemCon, Policy, UsageError
from memcon_async.evaluation._seeds import run_all, t_margin
from memcon_async.evaluation._worlds import GOAL_TYPES, OPENERS, WORLDS, Chances, world_named

__all__ = [
    "RECOVERED",
    "WORLDS",
    "Mean",
    "Run",
    "Summary",
    "Trial",
    "compare_trials",
    "simulate",
    "summarise",
]

_SMOOTH = ("open", "check", "update", "close")
_STUCK = ("open", "open", "open", "check", "update", "close")
_STUCK_SHARE = 0.5
_LESSON = "Check a record before you close it."
BIN = 50
"""Episodes to a point of a learning curve."""
RECOVERED = 0.75


@dataclass(frozen=True)
class Trial:
    """A world, by name, and how it is played.

    Attributes:
        every_step: Play several steps, with a recall before each, and not just one. An episode's
            chance of success is the mean over its recalls.
        in_flight: An episode's outcome arrives once this many, itself included, have been played.
    """

    world: str
    every_step: bool = False
    in_flight: int = 1
    episodes: int = 1000

    def __post_init__(self) -> None:
        world_named(self.world, 0)
        if self.in_flight < 1 or self.episodes < 4:
            raise UsageError("a trial needs at least 4 episodes, and at least 1 in flight")


@dataclass
class Run:
    """One seed's episodes: the chance of success under the policy and under three yardsticks.

    Attributes:
        covered: For each action, whether its estimate's interval held the truth; `None` if the log
            supported no estimate.
    """

    success: list[float] = field(default_factory=list)
    oracle: list[float] = field(default_factory=list)
    random: list[float] = field(default_factory=list)
    no_memory: list[float] = field(default_factory=list)
    tokens: list[int] = field(default_factory=list)
    covered: dict[str, bool | None] = field(default_factory=dict)


@dataclass(frozen=True)
class Mean:
    """A mean over seeds, and half the width of its 95% t interval if there are two or more."""

    mean: float
    margin: float | None


@dataclass(frozen=True)
class Summary:
    """A trial's runs together. Rates are from 0 to 1, and of the last quarter of the episodes.

    Attributes:
        gap_closed: How far the policy is from a random one (0) to the oracle (1).
        gap_closed_overall: The same over all the episodes, learning included.
        recovered_after: Episodes from the change to the end of the first `BIN` that closes
            `RECOVERED` of the gap. `None` if there is none, or no change.
        intervals: How many off-policy intervals the logs supported, of `intervals_asked`.
        intervals_covering: How many of those held the truth.
        curve: The gap closed in each `BIN` episodes.
    """

    success: float
    oracle: float
    random: float
    no_memory: float
    over_no_memory: Mean
    gap_closed: Mean
    gap_closed_overall: Mean
    tokens: float
    recovered_after: int | None
    intervals_asked: int
    intervals: int
    intervals_covering: int
    curve: list[float]


async def compare_trials(
    trials: Sequence[Trial],
    policies: Sequence[str],
    *,
    seeds: int = 3,
    jobs: int = 1,
    progress: Callable[[int], object] = lambda runs: None,
) -> dict[tuple[Trial, str], Summary]:
    """Sum up every trial under every policy, on the same seeds, whatever the number of `jobs`."""
    cases = [(trial, policy) for trial in trials for policy in policies]
    calls = [partial(simulate, *case, seed) for case in cases for seed in range(seeds)]
    runs = await run_all(calls, jobs, partial(progress, 1))
    return {
        case: summarise(case[0], runs[n * seeds : (n + 1) * seeds]) for n, case in enumerate(cases)
    }


async def simulate(trial: Trial, policy: str | Policy, seed: int) -> Run:
    """Play a trial on a new store. A seed gives every policy the same world, tasks and coins."""
    world, rng = world_named(trial.world, seed), Random(f"tasks {seed}")
    run, fixed = Run(), dict.fromkeys(OPENERS, 0.0)
    waiting: deque[tuple[Episode, bool]] = deque()
    async with MemCon.open(":memory:", policy=policy, seed=seed) as memcon:
        await memcon.import_episodes(_past_runs())
        await memcon.remember(_LESSON)
        for number in range(trial.episodes):
            goal, stuck, coin = rng.choice(GOAL_TYPES), rng.random() < _STUCK_SHARE, rng.random()
            table = world.before if number < trial.episodes // 2 else world.after
            episode = await memcon.begin(_task(goal, rng.randrange(1000)), goal_type=goal)
            verbs = (_STUCK if stuck else _SMOOTH) if trial.every_step else _SMOOTH[:1]
            asked: list[tuple[Chances, str]] = []
            tokens = 0
            for step, verb in enumerate(verbs):
                recall = await episode.recall()
                repeated = step >= 2 and verbs[step - 1] == verbs[step - 2]
                asked.append((table[goal, repeated], recall.action))
                tokens += recall.tokens
                await episode.observe(**_step(goal, verb))
            chance = fmean(_chance(chances, action) for chances, action in asked)
            run.success.append(chance)
            run.tokens.append(tokens)
            states = [chances for chances, _ in asked]
            run.oracle.append(fmean(max(chances.values()) for chances in states))
            run.random.append(fmean(_chance(c, a.name) for c in states for a in PAPER_ACTIONS))
            run.no_memory.append(fmean(chances["noop"] for chances in states))
            for action in fixed:
                fixed[action] += fmean(chances[action] for chances in states) / trial.episodes
            waiting.append((episode, coin < chance))
            while len(waiting) >= (trial.in_flight if number + 1 < trial.episodes else 1):
                episode, success = waiting.popleft()
                await episode.finish(success=success)

        estimator = Estimator()
        async for past in memcon.history():
            estimator.add(past.policy, past.draws, past.result)
    for e in estimator.estimates():
        if e.action in fixed:
            run.covered[e.action] = (
                None if e.low is None or e.high is None else e.low <= fixed[e.action] <= e.high
            )
    return run


def summarise(trial: Trial, runs: Sequence[Run]) -> Summary:
    """Sum up one policy's runs of a trial, one for each seed."""
    end, change = slice(-(trial.episodes // 4), None), trial.episodes // 2

    def gap(run: Run, span: slice) -> float:
        floor = sum(run.random[span])
        return (sum(run.success[span]) - floor) / (sum(run.oracle[span]) - floor)

    def curve(start: int) -> list[float]:
        spans = [slice(at, at + BIN) for at in range(start, trial.episodes, BIN)]
        return [fmean(gap(run, span) for run in runs) for span in spans]

    world = world_named(trial.world, 0)
    since_change = enumerate(curve(change) if world.changes else [], 1)
    intervals = [covered for run in runs for covered in run.covered.values()]
    return Summary(
        success=fmean(fmean(run.success[end]) for run in runs),
        oracle=fmean(fmean(run.oracle[end]) for run in runs),
        random=fmean(fmean(run.random[end]) for run in runs),
        no_memory=fmean(fmean(run.no_memory[end]) for run in runs),
        over_no_memory=_mean([fmean(run.success[end]) - fmean(run.no_memory[end]) for run in runs]),
        gap_closed=_mean([gap(run, end) for run in runs]),
        gap_closed_overall=_mean([gap(run, slice(None)) for run in runs]),
        tokens=fmean(fmean(run.tokens[end]) for run in runs),
        recovered_after=next((n * BIN for n, closed in since_change if closed >= RECOVERED), None),
        intervals_asked=len(intervals),
        intervals=len(intervals) - intervals.count(None),
        intervals_covering=intervals.count(True),
        curve=curve(0),
    )


def _mean(values: Sequence[float]) -> Mean:
    return Mean(fmean(values), t_margin(values) if len(values) > 1 else None)


def _chance(chances: Chances, action: str) -> float:
    return chances.get(action, chances["noop"])


def _task(goal: str, ticket: int) -> str:
    return f"handle {goal} ticket {ticket}"


def _step(goal: str, verb: str) -> dict[str, Any]:
    return {"action": f"{verb} {goal} record", "observation": f"You {verb} the {goal} record."}


def _past_runs() -> list[dict[str, Any]]:
    """A few successes of each goal type, so that every action has something to recall."""
    return [
        {
            "task": _task(goal, ticket),
            "goal_type": goal,
            "steps": [_step(goal, verb) for verb in _SMOOTH],
            "success": True,
        }
        for goal in GOAL_TYPES
        for ticket in range(3)
    ]
