"""Agents at work beside a prune, erasures and a large import.

    python -m benchmarks.housekeeping {sqlite,postgres} [--runs 100000]
    python -m benchmarks.housekeeping {sqlite,postgres} --chats tau2_retail.jsonl.xz [--runs 10000]

One agent shares the process and the scope of the housekeeping, until that scope is erased whole.
Another has a process and a scope of its own. Each rests for 0.1 s between episodes. For each job it
prints, as JSON, the slowest `finish` and how many recalls were degraded. With `--chats` it does
the jobs of `benchmarks.conversations` instead.
"""

import argparse
import asyncio
import json
import os
import random
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import conversations
from benchmarks.soak import PROCESSES, processes, require
from benchmarks.speed.corpus import household
from memcon_async import MemCon
from tests.postgres import running_server

SCOPE, ELSEWHERE = "default", "elsewhere"
OLD_SHARE = 0.00761
PAUSE_S = 0.1


def runs(count: int, seed: int, old: int = 0) -> Iterator[dict[str, Any]]:
    rng = random.Random(seed)
    for n in range(count):
        record = household(rng) | {"id": f"{seed}-{n}"}
        if n < old:
            record["created_at"] = "2020-01-01T00:00:00+00:00"
        yield record | ({"user": "ann"} if n % 1000 == 999 else {})


async def agent(memcon: MemCon, log: Path, scope: Callable[[], str], stop: Any) -> None:
    """Note when each episode began, how long its `finish` took, and if its recall was degraded."""
    rng = random.Random(log.name)
    with log.open("a", buffering=1) as file:
        while not stop.is_set():
            run, began = household(rng), time.time()
            async with memcon.episode(run["task"], scope=scope()) as episode:
                recall = await episode.recall()
                for step in run["steps"]:
                    await episode.observe(step["action"], step["observation"])
                start = time.perf_counter()
                await episode.finish(success=run["success"])
                print(json.dumps([began, time.perf_counter() - start, recall.degraded]), file=file)
            await asyncio.sleep(PAUSE_S)


async def other_process(store: str, log: Path, ready: Any, stop: Any) -> None:
    async with MemCon.open(store) as memcon:
        ready.set()
        await agent(memcon, log, lambda: ELSEWHERE, stop)


async def measure(store: str, count: int, folder: Path) -> None:
    logs = {name: folder / name for name in ("same_process", "other_process")}
    ready, stop, moved = PROCESSES.Event(), PROCESSES.Event(), asyncio.Event()
    async with MemCon.open(store) as memcon:
        old = round(OLD_SHARE * count)
        await memcon.import_episodes(runs(count, 0, old))

        def scope() -> str:
            return ELSEWHERE if moved.is_set() else SCOPE

        await memcon.plans(ELSEWHERE)  # Loaded now, so that no job is charged for that.

        async def erase_all() -> None:
            moved.set()
            await asyncio.sleep(1)
            await memcon.erase(SCOPE)

        jobs: dict[str, Callable[[], Awaitable[object]]] = {
            "nothing": partial(asyncio.sleep, min(10, count / 1000)),
            f"prune {old}": partial(memcon.prune, older_than_s=90 * 86400),
            "erase a user": partial(memcon.erase, SCOPE, user="ann"),
            "erase an empty scope": partial(memcon.erase, "empty"),
            f"import {count}": partial(memcon.import_episodes, runs(count, 1)),
            "erase the scope": erase_all,
        }
        with processes(other_process, [(store, logs["other_process"], ready, stop)]) as (other,):
            await asyncio.to_thread(ready.wait)
            playing = asyncio.create_task(agent(memcon, logs["same_process"], scope, stop))
            for name, job in jobs.items():
                start = time.time()
                await job()
                end = time.time()
                await asyncio.sleep(1)  # For the episodes that began meanwhile to end.
                print(json.dumps({"job": name} | figures(logs, start, end)), flush=True)
            stop.set()
            await playing
            await asyncio.to_thread(other.join)
            require(other.exitcode == 0, "no call of an agent's fails")


def figures(logs: dict[str, Path], start: float, end: float) -> dict[str, Any]:
    found: dict[str, Any] = {"seconds": round(end - start, 1)}
    for name, log in logs.items():
        played = [
            row for row in map(json.loads, log.read_text().splitlines()) if start <= row[0] < end
        ]
        found[name] = {
            "episodes": len(played),
            "slowest_finish_ms": round(1000 * max((took for _, took, _ in played), default=0)),
            "degraded": sum(degraded for *_, degraded in played),
        }
    return found | {"load_average": round(os.getloadavg()[0], 1)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", choices=["sqlite", "postgres"])
    parser.add_argument("--runs", type=int, help="how many are stored")
    parser.add_argument("--chats", type=Path, help="recorded chats, as JSON Lines packed with xz")
    parser.add_argument("--built", type=Path, help="where their store is kept between runs")
    parser.add_argument("--earlier", type=Path, help="a SQLite store of them in an older format")
    given = parser.parse_args()
    if given.earlier and given.store != "sqlite":
        parser.error("--earlier needs sqlite")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        store = str(folder / "store.db")
        if given.store == "postgres":
            store = stack.enter_context(running_server()).url()
        if given.chats:
            built = given.built or folder / "built.db"
            conversations.measure(store, given.chats, given.runs or 10_000, built, given.earlier)
        else:
            asyncio.run(measure(store, given.runs or 100_000, folder))


if __name__ == "__main__":
    main()
