"""One policy on one stream of three trades, for which no fixed action will do.

Usage: python benchmarks/mixed.py DATA [--seeds N] [--policies NAME ...]

A third of the tasks are Banking77's tickets, read by the scripted reader, and a third are
ALFWorld's games, played by the rule-based agent. The rest are simulated: as in the world `hurts`,
any recalled text costs 20 points. Each trade has a scope of its own.
"""

import argparse
import asyncio
from random import Random
from statistics import fmean

from memcon_async import MemCon
from memcon_async.evaluation import RuleBasedAgent, Setup, routing
from memcon_async.evaluation._seeds import t_margin
from memcon_async.evaluation._worlds import GOAL_TYPES, world_named

FIXED = ("noop", "minimal", "shallow", "medium", "deep", "plan", "plan_only", "lessons", "fitted")
TRADES = ("routing", "alfworld", "hurts")


async def play(memcon, scope, setup, game, agent):
    environment = setup.environment(game)
    about = {"goal_type": game.goal_type, "user": setup.user, "max_steps": setup.max_steps}
    async with memcon.episode(game.task, scope=scope, **about) as episode:
        memory = await episode.recall()
        for _ in range(setup.max_steps):
            move = await agent.act(environment.observation, environment.admissible, memory)
            step = await environment.step(move.command)
            await episode.observe(step.action, step.observation, failed=step.failed)
            if environment.over:
                break
        await episode.finish(success=environment.won)
    return environment.won


async def simulate(memcon, world, rng):
    goal, coin = rng.choice(GOAL_TYPES), rng.random()
    task = f"handle {goal} ticket {rng.randrange(1000)}"
    async with memcon.episode(task, scope="hurts", goal_type=goal) as episode:
        memory = await episode.recall()
        await episode.observe(f"close {goal} record", f"You close the {goal} record.")
        success = coin < world.before[goal, False]["deep" if memory.text else "noop"]
        await episode.finish(success=success)
    return success


async def stream(tickets, games, policy, seed):
    """Return each trade's success rate. A seed gives every policy the same tasks and coins."""
    rng, world, count = Random(seed), world_named("hurts", seed), len(games.games)
    tasks = [("routing", ticket) for ticket in rng.sample(tickets.games, count)]
    tasks += [("alfworld", game) for game in games.games] + [("hurts", None)] * count
    rng.shuffle(tasks)
    wins = dict.fromkeys(TRADES, 0)
    async with MemCon.open(":memory:", policy=policy, seed=seed, timeout_s=60) as memcon:
        await memcon.import_episodes(tickets.runs, scope="routing", user=tickets.user)
        for trade, task in tasks:
            if trade == "hurts":
                wins[trade] += await simulate(memcon, world, rng)
                continue
            setup, agent = (
                (games, RuleBasedAgent) if trade == "alfworld" else (tickets, routing.Reader)
            )
            wins[trade] += await play(
                memcon, trade, setup, task, agent(task.task, rng.getrandbits(31))
            )
    return [100 * won / count for won in wins.values()]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--policies", nargs="*", default=[f"fixed:{name}" for name in FIXED])
    options = parser.parse_args()
    tickets, games = routing.load(options.data), Setup.cold(options.data)
    print("| Policy |", " | ".join(TRADES), "| All | The default's lead |")
    print("|---" + "|--:" * 5 + "|")
    default = None
    for policy in "thompson", *options.policies:
        rates = [asyncio.run(stream(tickets, games, policy, seed)) for seed in range(options.seeds)]
        means = list(map(fmean, rates))
        default = default or means
        leads = [ours - theirs for ours, theirs in zip(default, means, strict=True)]
        lead = f"{fmean(leads):+.1f} ±{t_margin(leads):.1f}" * (policy != "thompson")
        cells = [f"{fmean(column):.1f}" for column in (*zip(*rates, strict=True), means)]
        print(f"| `{policy}` |", " | ".join(cells), f"| {lead} |", flush=True)


if __name__ == "__main__":
    main()
