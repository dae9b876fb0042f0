"""What a real embedder adds to a search: the default model's time for one query."""

import asyncio
import random
import statistics
import time

import corpus

from memcon_adapters.vector import FastEmbedder


async def main() -> None:
    embedder, rng = FastEmbedder(), random.Random(0)
    for make in (corpus.household, corpus.prose):
        times = []
        for _ in range(100):
            task = make(rng)["task"]
            start = time.perf_counter()
            await embedder.embed([task])
            times.append(time.perf_counter() - start)
        print(f"{make.__name__}: {statistics.median(times) * 1000:.1f} ms")


asyncio.run(main())
