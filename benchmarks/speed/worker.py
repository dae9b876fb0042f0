"""One measurement of one store, in a new process: a job goes in as JSON, and figures come out."""

import asyncio
import json
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from corpus import embed
from stores import STORES, Builtin

TASKS = 64
WARM_UP = 10
BEAT_S = 0.001
SETTLE_S = 1.5
"""For what a store does in the background after opening, or after a burst of calls."""


def read(file: str) -> Iterator[Any]:
    with Path(file).open(encoding="utf-8") as lines:
        yield from map(json.loads, lines)


def median_ms(times: list[float]) -> float:
    return float(np.median(times[WARM_UP:])) * 1000


def peak_mb() -> float:
    """`getrusage` would count the memory of the process that started this one."""
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


async def timed(call: Awaitable[Any]) -> float:
    start = time.perf_counter()
    await call
    return time.perf_counter() - start


async def under_load(calls: list[Callable[[], Awaitable[Any]]]) -> tuple[float, float, int]:
    """Share the calls among the tasks. Return calls a second, the loop's p99 delay and errors."""
    waiting, delays, errors = iter(calls), [], 0

    async def heartbeat() -> None:
        while True:
            delays.append(await timed(asyncio.sleep(BEAT_S)) - BEAT_S)

    async def work() -> None:
        nonlocal errors
        for call in waiting:
            try:
                await call()
            except Exception:
                errors += 1

    beating = asyncio.create_task(heartbeat())
    seconds = await timed(asyncio.gather(*(work() for _ in range(TASKS))))
    beating.cancel()
    return (
        (len(calls) - errors) / seconds,
        float(np.percentile(delays or [seconds], 99)) * 1000,
        errors,
    )


async def fill(store: Any, job: dict[str, Any]) -> dict[str, Any]:
    await store.fill(read(job["records"]))
    return {}


async def fill_scopes(store: Any, job: dict[str, Any]) -> dict[str, Any]:
    """Finish each record as a real episode, so that the policy has a long history."""
    numbered = enumerate(read(job["records"]))

    async def work() -> None:
        for n, record in numbered:
            await store.episode(record, f"s{n // job['per_scope']}")

    await asyncio.gather(*(work() for _ in range(TASKS)))
    return {}


async def alone(store: Any, job: dict[str, Any]) -> dict[str, Any]:
    """One task: the first recall, then recalls, hits and durable writes one after another."""
    recalls, begins = [], []
    first_at = None
    for query, scope in job["queries"]:
        start = time.perf_counter()
        recall = await store.prepare(query, scope)
        recalls.append(await timed(recall()))
        begins.append(time.perf_counter() - start)
        if first_at is None:
            first_at = time.perf_counter()
            await asyncio.sleep(SETTLE_S)
    top = [await store.top(query) for query in job["quality"]]
    episodes = [await store.episode(record, scope) for record, scope in job["runs"]]
    figures = {
        "first_at": first_at,
        "recall_ms": median_ms(recalls),
        "begin_and_recall_ms": median_ms(begins),
        "finish_ms": median_ms([write_s for _, write_s in episodes]),
        "top": top,
        "peak_mb": peak_mb(),
    }
    if isinstance(store, Builtin):
        figures["recall_after_finish_ms"] = median_ms([recall_s for recall_s, _ in episodes])
    return figures


def short(record: dict[str, Any]) -> dict[str, Any]:
    return record | {"steps": record["steps"][-5:]}


async def together(store: Any, job: dict[str, Any]) -> dict[str, Any]:
    """Many tasks: recalls, then whole episodes of five steps, which for a peer are bare adds."""
    recalls = [await store.prepare(query, scope) for query, scope in job["queries"]]
    await asyncio.sleep(SETTLE_S)
    recalls_a_second, _, failed = await under_load(recalls)
    await asyncio.sleep(SETTLE_S)
    runs = [(short(record), scope) for record, scope in job["runs"]]
    rate, delay_ms, errors = await under_load([lambda run=run: store.episode(*run) for run in runs])
    return {
        "recalls_a_second": recalls_a_second,
        "episodes_a_second": rate,
        "loop_delay_ms": delay_ms,
        "errors": failed + errors,
    }


async def floor(store: Any, job: dict[str, Any]) -> dict[str, Any]:
    """The calls of `together`, with nothing of the runtime around them."""
    from floor import Floor

    core = store.memcon._core
    bare = Floor(core, await core.scopes.get("default"))
    await asyncio.sleep(SETTLE_S)
    queries, runs = [query for query, _ in job["queries"]], [short(run) for run, _ in job["runs"]]
    return bare.measure(queries, runs, TASKS)


async def real_embedder(store: Any, job: dict[str, Any]) -> dict[str, Any]:
    """The time that the vector backend's default model takes for one query."""
    from memcon_adapters.vector import FastEmbedder

    model = FastEmbedder()
    times = [await timed(model.embed([query])) for query, _ in job["queries"]]
    await model.aclose()
    return {"embed_ms": median_ms(times)}


async def hold_open(store: Any, job: dict[str, Any]) -> dict[str, Any]:
    """Begin episodes, give each a recall and five steps, and finish none."""
    records = read(job["records"])

    async def work() -> None:
        for record in records:
            episode = await store.memcon.begin(record["task"])
            await episode.recall()
            for step in record["steps"][:5]:
                await episode.observe(**step)

    await asyncio.gather(*(work() for _ in range(TASKS)))
    return {"open": (await store.memcon.stats()).episodes_open, "peak_mb": peak_mb()}


async def main(job: dict[str, Any]) -> dict[str, Any]:
    measure = globals()[job["measure"]]
    store = STORES[job["store"]](threads=measure is together)
    if job["store"] != "builtin":  # Word vectors are made on first use; a real model is loaded.
        for text in [query for query, _ in job.get("queries", [])]:
            embed(text)
        for record, _ in job.get("runs", []):
            embed(record["task"])
    opened_at = time.perf_counter()
    async with store.open(Path(job["folder"])):
        figures = await measure(store, job)
    if "first_at" in figures:
        figures["open_ms"] = (figures.pop("first_at") - opened_at) * 1000
    return figures


if __name__ == "__main__":
    print(json.dumps(asyncio.run(main(json.load(sys.stdin)))))
