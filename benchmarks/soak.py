"""Several processes on one store: under load, killed, and with the server crashing.

    python -m benchmarks.soak {together,ceiling,kill,restart,unfinished} STORE

STORE is `sqlite` or `postgres` for a throwaway store, or the address of a new one to fill with
made-up episodes. Each run prints its figures as JSON, and fails if a promise was broken.
"""

import argparse
import asyncio
import gc
import itertools
import json
import multiprocessing
import os
import random
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from memcon_async import MemCon, StoreUnavailableError, ThompsonPolicy
from tests.postgres import running_server

PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["memcon_async", "psycopg"])
IN_FLIGHT = 64
STEPS = 3
THINGS = ["mug", "plate", "book", "lamp", "key", "towel", "apple", "pen"]
PLACES = ["shelf", "desk", "cabinet", "drawer", "table"]


def require(holds: object, promise: str) -> None:
    if not holds:
        raise AssertionError(f"broken: {promise}")


def succeeds(id: str) -> bool:
    return random.Random(id).random() < 0.7


async def insist(call: Callable[[], Awaitable[Any]], note: Callable[[str], object]) -> Any:
    while True:
        try:
            return await call()
        except StoreUnavailableError:
            note("retried -")
            await asyncio.sleep(0.1)


async def play(memcon: MemCon, rng: random.Random, note: Callable[[str], object]) -> None:
    thing, place, verb = rng.choice(THINGS), rng.choice(PLACES), rng.choice(["put", "clean"])
    async with memcon.episode(f"{verb} a {thing} on the {place}", goal_type=verb) as episode:
        for action in (f"go to {rng.choice(PLACES)} 1", f"take {thing} 1", f"go to {place} 2"):
            if (await episode.recall()).degraded:
                note("degraded -")
            await episode.observe(action, f"You see a {rng.choice(THINGS)} {rng.randrange(9)}.")
        note(f"asked {episode.id}")
        await insist(partial(episode.finish, success=succeeds(episode.id)), note)
        note(f"acknowledged {episode.id}")


async def play_all(memcon: MemCon, turns: Iterator[object], log: Path, agents: int) -> None:
    async def agent() -> None:
        rng = random.Random()
        for _ in turns:
            await play(memcon, rng, lambda line: file.write(f"{line}\n".encode()))

    with log.open("ab", buffering=0) as file:
        await asyncio.gather(*(agent() for _ in range(agents)))


def noted(log: Path, what: str) -> list[str]:
    lines = log.read_text().split("\n")[:-1] if log.exists() else []
    return [line.split()[1] for line in lines if line.startswith(what)]


def _run(main: Callable[..., Awaitable[None]], *arguments: Any) -> None:
    asyncio.run(main(*arguments))


@contextmanager
def processes(main: Callable[..., Awaitable[None]], each: list[tuple[Any, ...]]) -> Iterator[Any]:
    """Run `main` in a process for each tuple of arguments. Leaving kills those still running."""
    started = [PROCESSES.Process(target=_run, args=(main, *arguments)) for arguments in each]
    for process in started:
        process.start()
    try:
        yield started
    finally:
        for process in started:
            process.kill()
            process.join()
            process.close()


def wait_until(holds: Callable[[], object], workers: list[Any]) -> None:
    while not holds():
        require(not any(worker.exitcode for worker in workers), "no worker fails")
        time.sleep(0.02)


async def audit(store: str, log: Path, policies: list[Any]) -> int:
    """Check the store against what the workers were told, and return its finished episodes."""
    rebuilt = ThompsonPolicy()
    finished: Counter[str] = Counter()
    async with MemCon.open(store, create=False) as memcon:
        async for episode in memcon.history():
            finished[episode.id] += 1
            rebuilt.learn([draw for draw in episode.draws if draw.teaches], episode.result)
        runs = {
            record["id"]: (len(record["steps"]), record["success"])
            async for record in memcon.export()
            if record["kind"] == "episode"
        }
        counted = (await memcon.stats()).episodes_finished
        policies = [*policies, await memcon.learned()]
    require(set(finished) == set(noted(log, "acknowledged")), "no acknowledged episode is lost")
    require(counted == finished.total() == len(finished), "each episode is counted once")
    require(runs == {id: (STEPS, succeeds(id)) for id in finished}, "each run is stored whole")
    same = {json.dumps(learned, sort_keys=True) for learned in (*policies, rebuilt.dump())}
    require(len(same) == 1, "every policy equals the one rebuilt from the journal")
    return counted


async def _share(store: str, count: int | None, log: Path, meet: Any, stop: Any, out: Path) -> None:
    async with MemCon.open(store) as memcon:
        await asyncio.to_thread(meet.wait)
        start = time.monotonic()
        turns = iter(stop.is_set, True) if count is None else iter(range(count))
        await play_all(memcon, turns, log, IN_FLIGHT)
        await asyncio.to_thread(meet.wait)
        seconds = time.monotonic() - start
        await insist(memcon.sync, lambda _: None)
        await asyncio.to_thread(out.write_text, json.dumps([seconds, await memcon.learned()]))


def _load(
    store: str, counts: list[Any], meanwhile: Callable[[Callable[[], None]], None]
) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        log, meet, stop = Path(folder, "log"), PROCESSES.Barrier(len(counts)), PROCESSES.Event()
        outs = [Path(folder, str(n)) for n in range(len(counts))]
        each = [(store, n, log, meet, stop, o) for n, o in zip(counts, outs, strict=True)]
        with processes(_share, each) as workers:

            def progress() -> None:
                goal = len(noted(log, "acknowledged")) + IN_FLIGHT
                wait_until(lambda: len(noted(log, "acknowledged")) >= goal, workers)

            meanwhile(progress)
            stop.set()
            wait_until(lambda: all(worker.exitcode == 0 for worker in workers), workers)
        seconds, policies = zip(*(json.loads(out.read_text()) for out in outs), strict=True)
        finished = asyncio.run(audit(store, log, list(policies)))
        return {
            "processes": len(counts),
            "finished": finished,
            "episodes_per_s": round(finished / max(seconds)),
            "retried_finishes": len(noted(log, "retried")),
            "degraded_recalls": len(noted(log, "degraded")),
        }


def together(store: str, episodes: int = 10_000, workers: int = 4) -> dict[str, Any]:
    """Processes create one store at once, and each keeps 64 episodes in flight."""
    counts = [len(range(n, episodes, workers)) for n in range(workers)]
    figures = _load(store, counts, lambda _: None)
    require(figures["finished"] == episodes, "every episode finishes")
    return figures


def ceiling(store: str, episodes: int = 4000, workers: int = 2) -> dict[str, Any]:
    """Measure `together`, then how fast a process that slept through it takes the episodes in.

    Every process must take in every episode, so no number of them can go faster than that.
    """

    async def catch_up() -> tuple[float, float]:
        start, cpu = time.monotonic(), time.process_time()
        await sleeper.sync()
        return time.monotonic() - start, time.process_time() - cpu

    with asyncio.Runner() as runner:
        stack = AsyncExitStack()
        sleeper = runner.run(stack.enter_async_context(MemCon.open(store)))
        try:
            runner.run(sleeper.plans())  # Now it holds the scope, and so keeps its index.
            figures = together(store, episodes, workers)
            seconds, cpu_seconds = runner.run(catch_up())
            delays_s = runner.run(_delays(sleeper, store))
        finally:
            runner.run(stack.aclose())
    return figures | {
        "followed_per_s": round(episodes / seconds),
        "followed_per_cpu_s": round(episodes / cpu_seconds),
        "longest_delay_ms": round(1000 * max(delays_s)),
    }


async def _delays(reader: MemCon, store: str) -> list[float]:
    """Return how long each of 20 lessons took to be found by another runtime."""
    delays_s = []
    async with MemCon.open(store, policy="fixed:noop") as writer:
        for n in range(20):
            await writer.remember(f"parcel{n}", scope="delays")
            start = time.monotonic()
            for _ in itertools.count():
                if f"parcel{n}" in (await reader.search(f"parcel{n}", scope="delays")).text:
                    break
                await asyncio.sleep(0.002)
            delays_s.append(time.monotonic() - start)
    return delays_s


def restart(store: str, server: Any, rounds: int = 20, workers: int = 4) -> dict[str, Any]:
    """PostgreSQL crashes and shuts down by turns, while processes keep it busy."""

    def disturb(progress: Callable[[], None]) -> None:
        for mode in itertools.islice(itertools.cycle(["immediate", "fast"]), rounds):
            progress()
            time.sleep(random.uniform(0, 0.3))
            server.stop(mode)
            server.start()
        progress()

    return {"restarts": rounds} | _load(store, [None] * workers, disturb)


async def _victim(store: str, log: Path) -> None:
    while True:  # So that kills also land in opening, in closing and in snapshots.
        async with MemCon.open(store) as memcon:
            await play_all(memcon, iter(range(16)), log, agents=8)


async def _retry_doubtful(store: str, log: Path) -> Counter[bool]:
    """Finish again what was asked for and not answered. Count by whether it had been committed."""
    committed: Counter[bool] = Counter()
    async with MemCon.open(store, policy="fixed:noop") as memcon:
        for id in set(noted(log, "asked")) - set(noted(log, "acknowledged")):
            finished = (await memcon.lookup(id)).status == "finished"
            committed[finished] += 1
            if finished:
                await memcon.finish(id, success=succeeds(id))
                with log.open("a") as file:
                    file.write(f"acknowledged {id}\n")
            else:  # Its steps were written behind, so the kill may have taken some.
                await (await memcon.attach(id)).abandon()
    return committed


def kill(store: str, rounds: int = 200) -> dict[str, Any]:
    """Each round sends SIGKILL to two busy processes, one after the other, and opens the store."""
    doubtful: Counter[bool] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        whole = Path(folder, "log")
        whole.touch()
        for number in range(rounds):
            log = Path(folder, str(number))
            log.touch()
            with processes(_victim, [(store, log)] * 2) as workers:
                if number % 4:  # The other rounds are killed while they open or create the store.
                    wait_until(partial(noted, log, "acknowledged"), workers)
                for worker in workers:
                    time.sleep(random.uniform(0, 0.15))
                    require(worker.is_alive(), "a worker outlives another's kill")
                    worker.kill()
            doubtful += asyncio.run(_retry_doubtful(store, log))
            with whole.open("a") as file:
                file.write(log.read_text())
        return {
            "rounds": rounds,
            "finished": asyncio.run(audit(store, whole, [])),
            "unanswered_but_committed": doubtful[True],
            "unanswered_and_not_committed": doubtful[False],
        }


async def leave_open(memcon: MemCon, count: int, *, block: bool) -> None:
    async def agent() -> None:
        for n in turns:
            async with AsyncExitStack() as stack:
                task = f"find parcel {n}"
                episode = await (
                    stack.enter_async_context(memcon.episode(task)) if block else memcon.begin(task)
                )
                await episode.recall()
                await episode.observe("look", f"Parcel {n} is not here. " * 10)

    turns = iter(range(count))
    await asyncio.gather(*(agent() for _ in range(IN_FLIGHT)))


async def unfinished(store: str, episodes: int = 100_000, *, block: bool) -> dict[str, Any]:
    """Episodes are begun and never finished. Memory is read after each fifth of them."""
    resident_mb = []
    async with MemCon.open(store) as memcon:
        for _ in range(5):
            await leave_open(memcon, episodes // 5, block=block)
            gc.collect()
            resident_mb.append(round(psutil.Process().memory_info().rss / 1e6))
        waiting = (await memcon.stats()).episodes_open
    require(waiting == episodes // 5 * 5, "every episode waits for its outcome")
    require(resident_mb[-1] < 1.1 * resident_mb[1], f"memory stays flat: {resident_mb} MB")
    return {"open": waiting, "block": block, "resident_mb": resident_mb}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", choices=["together", "ceiling", "kill", "restart", "unfinished"])
    parser.add_argument("store")
    parser.add_argument("--episodes", type=int, help="for together, ceiling and unfinished")
    parser.add_argument("--workers", type=int, help="for together, ceiling and restart")
    parser.add_argument("--rounds", type=int, help="for kill and restart")
    parser.add_argument("--no-block", action="store_true", help="for unfinished: use `begin`")
    given = vars(parser.parse_args())
    run, store, no_block = given.pop("run"), given.pop("store"), given.pop("no_block")
    options = {name: value for name, value in given.items() if value is not None}
    if run == "restart" and store != "postgres":
        parser.error("restart runs only on the throwaway server: give `postgres` as the store")
    with ExitStack() as stack:
        if store == "sqlite":
            store = f"{stack.enter_context(tempfile.TemporaryDirectory())}/soak.db"
        elif store == "postgres":
            server = stack.enter_context(running_server())
            store = server.url()
        else:
            asyncio.run(_require_new(store))
        if run == "unfinished":
            figures = asyncio.run(unfinished(store, block=not no_block, **options))
        elif run == "restart":
            figures = restart(store, server, **options)
        else:
            figures = {"together": together, "ceiling": ceiling, "kill": kill}[run](
                store, **options
            )
    print(json.dumps(figures | {"load_average": round(os.getloadavg()[0], 1)}))


async def _require_new(store: str) -> None:
    async with MemCon.open(store, policy="fixed:noop") as memcon:
        if await memcon.scopes():
            sys.exit("that store is in use, and would learn from made-up episodes: name a new one")


if __name__ == "__main__":
    main()
