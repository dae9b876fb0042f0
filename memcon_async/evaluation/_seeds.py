"""Work that is repeated over seeds: spreading it over processes, and the interval of its mean."""

import asyncio
import math
import multiprocessing
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import ProcessPoolExecutor
from statistics import stdev
from typing import Any, TypeVar

T = TypeVar("T")

# Student's t at 97.5% for 1 to 5 degrees of freedom, where the series below is too coarse.
_T = (12.706, 4.303, 3.182, 2.776, 2.571)


async def run_all(
    calls: Sequence[Callable[[], Coroutine[Any, Any, T]]], jobs: int, done: Callable[[], object]
) -> list[T]:
    """Return the calls' results in order. With `jobs` above 1 they are pickled to processes."""
    results = []
    if jobs == 1:
        for call in calls:
            results.append(await call())
            done()
        return results
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        try:
            for future in [pool.submit(_run, call) for call in calls]:
                results.append(await asyncio.wrap_future(future))
                done()
        finally:
            await asyncio.to_thread(pool.shutdown, cancel_futures=True)
    return results


def _run(call: Callable[[], Coroutine[Any, Any, T]]) -> T:
    return asyncio.run(call())


def t_margin(values: Sequence[float]) -> float:
    """Return half the width of the 95% t interval for the mean of two or more values."""
    return _t(len(values) - 1) * stdev(values) / math.sqrt(len(values))


def _t(freedom: int) -> float:
    """Return Student's t at 97.5%, to 0.001, by the Cornish-Fisher series."""
    if freedom <= len(_T):
        return _T[freedom - 1]
    terms = (1.95996, 2.37227, 2.82250, 2.55585, 1.58953)
    return sum(term / float(freedom**power) for power, term in enumerate(terms))
