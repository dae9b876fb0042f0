"""How soon the default policy finds what suits each scope, role and goal type.

Usage: python benchmarks/learner.py [--seeds N] [--first-seed N] [WORLD ...]

The policy is called directly, with no store. A world gives each episode's situations and every
action's chance of success in them, and the policy learns from one coin tossed with the mean chance.
"""

import argparse
from functools import cache, partial
from random import Random
from statistics import fmean
from typing import NamedTuple

from memcon_async import THOMPSON_ACTIONS, Draw, Result, Situation, ThompsonPolicy
from memcon_async.evaluation._seeds import t_margin
from memcon_async.evaluation._worlds import GOAL_TYPES, WORLDS, world_named

ACTIONS = [action.name for action in THOMPSON_ACTIONS if not action.fresh]
TOKENS = dict.fromkeys(ACTIONS, 150) | {"deep": 300, "plan_only": 60, "lessons": 60, "noop": 0}
SCOPES = {"hurt": (0.7, 0.45), "helped": (0.45, 0.7), "also helped": (0.45, 0.7)}
"""The chance of success without memory, and with."""
at = partial(Situation, has_plan=True)
world_named = cache(world_named)


def task(seed, rng, chances, **where):
    """Draw one of six goal types, which are up to 15 points easier or harder than the mean."""
    goal = rng.choice(GOAL_TYPES)
    ease = Random(f"{seed} {goal} {where}").uniform(-0.15, 0.15)
    return [(at(goal, **where), {action: chance + ease for action, chance in chances.items()})]


def recalling(without, with_memory, **others):
    return dict.fromkeys(ACTIONS, with_memory) | {"noop": without} | others


def scopes(seed, number, rng):
    """Three scopes take turns. Memory costs one 25 points, and gains the others as many."""
    scope = list(SCOPES)[number % 3]
    return task(seed, rng, recalling(*SCOPES[scope]), scope=scope)


def swapped(seed, number, rng):
    """Memory gains 20 points. At episode 300 the model is swapped for one that is 35 worse."""
    level = 0.62 if number < 300 else 0.27
    return task(seed, rng, recalling(level, level + 0.2))


def capable(seed, number, rng):
    """Lessons gain 25 points, and examples add nothing to them."""
    return task(seed, rng, recalling(0.55, 0.8, plan_only=0.55))


def small(seed, number, rng):
    """Examples gain 25 points, and lessons nothing."""
    return task(seed, rng, recalling(0.35, 0.6, lessons=0.35))


def simulated(name, seed, number, rng):
    """A world of `memcon bench sim`."""
    world, goal = world_named(name, seed), rng.choice(GOAL_TYPES)
    chances = (world.before if number < 500 else world.after)[goal, False]
    return [(at(goal), chances)]


def near(seed, number, rng):
    """No goal type recurs, and the actions are a few points apart, as in routing."""
    chances = recalling(0.22, 0.6, fitted=0.66, deep=0.63, plan_only=0.56, lessons=0.22)
    return [(at(f"ticket {number}"), chances)]


def fills(seed, number, rng):
    """Memory starts empty, so examples help more as time goes on."""
    gains, full = recalling(0, 0.37, fitted=0.41, deep=0.4, lessons=0), 1 - 0.955**number
    return [(at(rng.choice(GOAL_TYPES)), {a: 0.55 + gain * full for a, gain in gains.items()})]


def turns(seed, number, rng):
    """Memory costs 20 points, and from episode 300 on it gains as many."""
    return task(seed, rng, recalling(0.5, 0.3 if number < 300 else 0.7))


def sours(seed, number, rng):
    """Memory gains 20 points, and from episode 300 on it costs as many."""
    return task(seed, rng, recalling(0.5, 0.7 if number < 300 else 0.3))


def roles(seed, number, rng):
    """Memory helps a coder by 30 points and hurts a reviewer by as many."""
    agent, chance = rng.choice([("coder", 0.7), ("reviewer", 0.4)])
    return task(seed, rng, recalling(1.1 - chance, chance), agent=agent)


def rambles(seed, number, rng):
    """Memory helps at the start, and once calls are being made all but a plan costs 13 points."""
    goal, later = rng.choice(GOAL_TYPES), recalling(0.66, 0.4, plan_only=0.66)
    return [(at(goal), recalling(0.4, 0.7)), (at(goal, under_way=True), later)]


def outcome(chance, rng):
    return Result(rng.random() < chance, 5)


def corrected(chance, rng):
    """Every task succeeds. A draft is sent back where it would have failed, up to three times."""
    return Result(True, 5, corrections=next((n for n in range(3) if rng.random() < chance), 3))


class Trial(NamedTuple):
    """A world, and the episodes in which the actions are counted."""

    world: object
    counted: slice = slice(750, 1000)
    result: object = outcome


TRIALS = {
    "scopes": Trial(scopes, slice(300, 600)),
    "corrections": Trial(scopes, slice(300, 600), corrected),
    "swapped": Trial(swapped, slice(300, 600)),
    **{world.__name__: Trial(world) for world in (capable, small)},
    **{name: Trial(partial(simulated, name)) for name in WORLDS if name != "alike"},
    **{world.__name__: Trial(world) for world in (near, fills, turns, sours, roles, rambles)},
}


def play(trial, seed):
    """Return each episode's scope, its first action and the points lost against the best ones."""
    policy, tasks, draws_rng, played = ThompsonPolicy(), Random(seed), Random(-seed - 1), []
    for number in range(trial.counted.stop):
        states, draws, chances = trial.world(seed, number, tasks), [], []
        for situation, table in states:
            choice = policy.choose(situation, ACTIONS, draws_rng)
            tokens = TOKENS[choice.action]
            draws.append(Draw(situation, choice.action, choice.probabilities, tokens=tokens))
            chances.append(table[choice.action])
        lost = fmean(max(table.values()) for _, table in states) - fmean(chances)
        played.append((draws[0].situation.scope, draws[0].action, 100 * lost))
        policy.learn(draws, trial.result(fmean(chances), tasks))
    return played


def mean(values):
    return f"{fmean(values):.1f} ±{t_margin(values):.1f}"


def rows(name, seeds):
    trial = TRIALS[name]
    runs = [play(trial, seed) for seed in seeds]
    for scope in dict.fromkeys(scope for scope, _, _ in runs[0]):
        whole, late = (
            [[it for it in run[span] if it[0] == scope] for run in runs]
            for span in (slice(None), trial.counted)
        )
        yield [
            f"`{name}`" + f", {scope}" * bool(scope),
            *(mean([fmean(lost for *_, lost in run) for run in part]) for part in (whole, late)),
            mean([100 * fmean(action != "noop" for _, action, _ in run) for run in late]),
            mean([100 * fmean(action == "lessons" for _, action, _ in run) for run in late]),
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("worlds", nargs="*", default=list(TRIALS), help=", ".join(TRIALS))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    print("| World | Points lost | Lost late | Recalls late, % | Lessons alone late, % |")
    print("|---" + "|--:" * 4 + "|")
    for name in options.worlds:
        for row in rows(name, range(options.first_seed, options.first_seed + options.seeds)):
            print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
