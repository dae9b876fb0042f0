"""The housekeeping benchmark on recorded conversations: cold workers, and deletions beside a peer.

Each worker is a process with default settings. Its figures are in CPU time, which other
work on the machine changes less than it does the clock.
"""

import asyncio
import json
import lzma
import os
import random
import re
import resource
import shutil
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager
from itertools import cycle, islice
from operator import methodcaller
from pathlib import Path
from typing import Any

from benchmarks.soak import PROCESSES, processes, require, wait_until
from memcon_async import Deletion, Episode, MemCon, copy_store
from memcon_async.records.readers import Run, read_record
from memcon_async.storage import open_database

RUNS_A_USER = 5
AT_ONCE = 16
PAUSE_S = 0.1
SETTLE_S = 2.0
"""Long enough for the snapshot that follows a deletion to begin."""

Job = Callable[[MemCon], Awaitable[Deletion]]


def conversations(path: Path, count: int) -> Iterator[dict[str, Any]]:
    """Yield the recorded chats over and over, with every number of four digits or more redrawn."""
    with lzma.open(path, "rt") as file:
        lines = list(file)
    for n, line in enumerate(islice(cycle(lines), count)):

        def redrawn(number: re.Match[str], n: int = n) -> str:
            rng = random.Random(f"{n} {number[0]}")
            return "".join(rng.choices("123456789", k=len(number[0])))

        chat = json.loads(re.sub(r"(?<!\\u)(?<!\d)\d{4,}", redrawn, line))
        yield chat | {"id": f"chat-{n}", "user": f"user-{n // RUNS_A_USER}"}


def run_of(chat: dict[str, Any]) -> Run:
    run = read_record(chat).content
    assert isinstance(run, Run)
    return run


async def build(store: str, path: Path, count: int) -> None:
    """Play each chat as an episode with one recall, so that the journal holds decisions too."""

    async def play(chats: Iterator[dict[str, Any]]) -> None:
        for chat in chats:
            run = run_of(chat)
            async with memcon.episode(run.task, id=chat["id"], user=chat["user"]) as episode:
                await episode.recall()
                await repeat(run, episode)
                await episode.finish(success=run.success)

    async with MemCon.open(store) as memcon:
        chats = conversations(path, count)
        await asyncio.gather(*[play(chats) for _ in range(AT_ONCE)])


async def repeat(run: Run, episode: Episode) -> None:
    for number, step in enumerate([*run.steps, None]):
        for turn in run.dialogue:
            if turn.step == number and turn.text != run.task:
                await episode.add_message(turn.text, role=turn.role)
        if step:
            await episode.observe(step.action, step.observation, failed=step.failed)


@asynccontextmanager
async def watched(figures: dict[str, Any]) -> AsyncIterator[None]:
    """Note what the block costs this process, and the longest that its loop was held."""
    stall = 0.0

    async def watch() -> None:
        nonlocal stall
        while True:
            clock, cpu = time.perf_counter(), time.process_time()
            await asyncio.sleep(0.005)
            stall = max(stall, min(time.perf_counter() - clock - 0.005, time.process_time() - cpu))

    start, watching = (time.process_time(), time.thread_time()), asyncio.create_task(watch())
    yield
    watching.cancel()
    figures["cpu_s"] = round(time.process_time() - start[0], 2)
    figures["loop_cpu_s"] = round(time.thread_time() - start[1], 2)
    figures["longest_stall_ms"] = round(1000 * stall)
    figures["peak_mb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10


async def is_good(memcon: MemCon, task: str) -> bool:
    """Whether a new customer's recall is on time and has something to say."""
    async with memcon.episode(task, user="newcomer") as episode:
        recall = await episode.recall()
    return bool(recall.text) and not recall.degraded


async def cold(store: str, task: str, begin: Any, results: Any) -> None:
    """Open the store and recall until that is good. Then wait for the whole scope, and close."""
    await asyncio.to_thread(begin.wait)
    figures: dict[str, Any] = {}
    clock, cpu = time.perf_counter(), time.process_time()
    async with watched(figures), MemCon.open(store) as memcon:
        figures["open_cpu_s"] = round(time.process_time() - cpu, 2)
        while not await is_good(memcon, task):  # noqa: ASYNC110
            await asyncio.sleep(PAUSE_S)
        figures["good_recall_s"] = round(time.perf_counter() - clock, 2)
        figures["good_recall_cpu_s"] = round(time.process_time() - cpu, 2)
        await memcon.sync()
    results.put({"cold": figures})


async def warm(store: str, task: str, job: Job | None, ready: Any, done: Any, results: Any) -> None:
    """Load the scope. Then do the job, or with none, follow the process that does."""
    figures: dict[str, Any] = {}
    async with MemCon.open(store) as memcon:
        await memcon.search(task)
        await memcon.sync()
        await asyncio.sleep(SETTLE_S)
        await asyncio.to_thread(ready.wait)
        async with watched(figures):
            if job:
                start = time.perf_counter()
                figures["deleted"] = (await job(memcon)).memories
                figures["seconds"] = round(time.perf_counter() - start, 1)
                done.set()
            await asyncio.to_thread(done.wait)
            await asyncio.sleep(SETTLE_S)
            await memcon.sync()
    results.put({"caller" if job else "peer": figures})


def report(job: str, results: Any, *workers: tuple[Any, ...]) -> None:
    """Run the workers, each given as a function and its arguments, and print their figures."""
    with processes(call, [(*worker, results) for worker in workers]) as started:
        wait_until(lambda: not any(process.is_alive() for process in started), started)
        require(not any(process.exitcode for process in started), "no worker fails")
    found = {name: it for _ in workers for name, it in results.get().items()}
    print(json.dumps({"job": job, **found, "load": round(os.getloadavg()[0], 1)}), flush=True)


async def call(worker: Callable[..., Awaitable[None]], *arguments: Any) -> None:
    await worker(*arguments)


async def drop_snapshots(store: str) -> None:
    database = await open_database(store, create=False)
    await database.write(lambda sql: sql.run("DELETE FROM snapshots"))
    await database.aclose()


def measure(store: str, path: Path, count: int, built: Path, earlier: Path | None) -> None:
    """Copy the store that is `built`, or is first to be, to `store`, and do each job there."""
    task, results = run_of(next(conversations(path, 1))).task, PROCESSES.Queue()
    if not built.exists():
        with processes(build, [(str(built), path, count)]) as (builder,):
            builder.join()
    if store.startswith("postgresql:"):
        asyncio.run(copy_store(built, store))
    else:
        shutil.copy(built, store)
    at_once = PROCESSES.Barrier(1)
    asyncio.run(drop_snapshots(store))
    report("start with no snapshot", results, (cold, store, task, at_once))
    report("start with one", results, (cold, store, task, at_once))
    jobs: dict[str, Job] = {
        "delete one run": methodcaller("delete", "chat-7"),
        "erase one user": methodcaller("erase", "default", user="user-3"),
        "start during an erasure": methodcaller("erase", "default", user="user-4"),
    }
    for name, job in jobs.items():
        ready, done = PROCESSES.Barrier(2), PROCESSES.Event()
        other = (
            (cold, store, task, ready)
            if "start" in name
            else (warm, store, task, None, ready, done)
        )
        report(name, results, (warm, store, task, job, ready, done), other)
    if earlier:
        shutil.copy(earlier, store)
        report("migrate, and start", results, (cold, store, task, at_once))
