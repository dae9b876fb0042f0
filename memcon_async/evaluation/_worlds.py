"""Simulated worlds, in which the chance of success under each memory action is known."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from random import Random

from memcon_async import UsageError

GOAL_TYPES = ("billing", "booking", "refund", "repair", "report", "shipping")
OPENERS = ("shallow", "medium", "deep", "plan", "minimal", "plan_only", "noop")
"""The actions that can be best at a task's start, when `re_retrieve` has nothing to leave out."""
_RECALLING = (*OPENERS[:-1], "re_retrieve", "fitted", "lessons")

Chances = Mapping[str, float]
"""The chance of success by action. One that is not named recalls nothing, as `noop` does."""


@dataclass(frozen=True)
class World:
    """The chances by goal type and by being stuck, before and after the midway point."""

    before: Mapping[tuple[str, bool], Chances]
    after: Mapping[tuple[str, bool], Chances]

    @property
    def changes(self) -> bool:
        return self.before != self.after


def _chances(base: float, recalling: float, best: str | None = None) -> Chances:
    chances = {"noop": base} | dict.fromkeys(_RECALLING, base + recalling)
    return chances | {best: base + 0.38} if best else chances


def _stationary(bases: Mapping[str, float], chances: Callable[[str, bool], Chances]) -> World:
    table = {(goal, stuck): chances(goal, stuck) for goal in bases for stuck in (False, True)}
    return World(table, table)


def _differs(bases: Mapping[str, float], rng: Random) -> World:
    best = dict(zip(bases, rng.sample(OPENERS, len(bases)), strict=True))
    return _stationary(
        bases,
        lambda goal, stuck: _chances(bases[goal], 0.08, "re_retrieve" if stuck else best[goal]),
    )


def _hurts(bases: Mapping[str, float], rng: Random) -> World:
    return _stationary(bases, lambda goal, _: _chances(bases[goal] + 0.25, -0.2))


def _alike(bases: Mapping[str, float], rng: Random) -> World:
    return _stationary(bases, lambda goal, _: _chances(bases[goal], 0.25))


def _changes(bases: Mapping[str, float], rng: Random) -> World:
    first, second = rng.sample(OPENERS, 2)
    return World(
        _stationary(bases, lambda goal, _: _chances(bases[goal], 0.08, first)).before,
        _stationary(bases, lambda goal, _: _chances(bases[goal], 0.08, second)).before,
    )


def _reshuffles(bases: Mapping[str, float], rng: Random) -> World:
    return World(_differs(bases, rng).before, _differs(bases, rng).before)


WORLDS = {
    "differs": _differs,
    "hurts": _hurts,
    "alike": _alike,
    "changes": _changes,
    "reshuffles": _reshuffles,
}


def world_named(name: str, seed: int) -> World:
    """Return a world. The seed draws how hard each goal type is, and which actions are best."""
    if name not in WORLDS:
        raise UsageError(f"there is no world {name!r}: choose from {', '.join(WORLDS)}")
    rng = Random(f"world {seed}")
    return WORLDS[name]({goal: rng.uniform(0.25, 0.5) for goal in GOAL_TYPES}, rng)
