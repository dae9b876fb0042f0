"""What each framework's adapter adds to a model call.

Usage: python -m benchmarks.speed.adapters [--runs 1000 10000]

The agents are those of the tests, with real clients and a scripted provider on loopback. Each
conversation makes eight tool calls, and is played by turns with the adapter and without.
"""

import argparse
import asyncio
import importlib
import tempfile
import time
from random import Random
from statistics import median

import tests.conftest  # noqa: F401  (It turns the frameworks' telemetry off.)
from benchmarks.speed.corpus import PLACES, THINGS
from memcon_async import MemCon, tool_action
from tests.adapters.frameworks.provider import Script, Server, call
from tests.adapters.frameworks.rigs import FRAMEWORKS

LOOKS, CONVERSATIONS = 8, 15


def errand(rng):
    task = f"Find the {rng.choice(THINGS)} of order {rng.randrange(10**6)}"
    return task, rng.sample(PLACES, LOOKS)


def past_run(rng):
    task, keys = errand(rng)
    steps = [
        {"action": tool_action("look", {"key": key}), "observation": f"found {key}"} for key in keys
    ]
    return {"task": task, "steps": steps, "success": True}


async def added_ms(memcon, framework, rng):
    make_rig = importlib.import_module(f"tests.adapters.frameworks.rigs.{framework}").Rig
    times = {False: [], True: []}
    for memory in [False, True] * CONVERSATIONS:
        task, keys = errand(rng)
        script = Script(*([call("look", key=key)] for key in keys))
        rig = make_rig(memcon, script, scope="default", memory=memory)
        start = time.perf_counter()
        await rig.run(task)
        times[memory].append(1000 * (time.perf_counter() - start) / len(script.prompts))
    return median(times[True]) - median(times[False])


async def measure(store, runs):
    rng = Random(0)
    async with MemCon.open(store, seed=0, timeout_s=60) as memcon:
        await memcon.import_episodes(past_run(rng) for _ in range(runs))
        return [await added_ms(memcon, framework, rng) for framework in FRAMEWORKS]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, nargs="+", default=[1000, 10_000])
    sizes = parser.parse_args().runs
    with Server().running() as Script.server, tempfile.TemporaryDirectory() as folder:
        columns = [asyncio.run(measure(f"{folder}/{runs}.db", runs)) for runs in sizes]
    print(f"| Added to a model call, ms | {' | '.join(f'{runs:,} runs' for runs in sizes)} |")
    print("|---|" + "--:|" * len(sizes))
    for framework, *row in zip(FRAMEWORKS, *columns, strict=True):
        print(f"| `{framework}` | {' | '.join(f'{ms:.1f}' for ms in row)} |")


if __name__ == "__main__":
    main()
