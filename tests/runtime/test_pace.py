import asyncio
import statistics
import time
from itertools import pairwise

import pytest

from memcon_async import MemCon, RuntimeClosedError
from tests.runtime.helpers import exported

TASK = "wash the mug"


def slow_count(text):
    """Makes each recall use up a turn of the loop, on any machine."""
    time.sleep(0.002)
    return len(text)


async def recalls_in_each_turn(hog_s):
    done, seen = [], []

    async def recall(episode):
        done.append(await episode.recall())

    async with MemCon.open(":memory:", policy="fixed:deep", count_tokens=slow_count) as memcon:
        await memcon.remember(TASK)
        episodes = [await memcon.begin(TASK) for _ in range(64)]
        recalls = asyncio.gather(*map(recall, episodes))
        while not recalls.done():
            seen.append(len(done))
            time.sleep(hog_s)
            await asyncio.sleep(0)
    assert all(recall.insights for recall in done)
    return [after - before for before, after in pairwise(seen)]


async def test_many_agents_leave_most_turns_of_the_loop_to_other_tasks():
    assert statistics.median(await recalls_in_each_turn(hog_s=0)) == 0


async def test_a_task_that_hogs_the_loop_does_not_starve_the_agents():
    assert len(await recalls_in_each_turn(hog_s=0.02)) < 32


async def test_calls_on_one_episode_keep_their_order_when_the_loop_has_no_room():
    async with MemCon.open(":memory:", policy="fixed:deep", count_tokens=slow_count) as memcon:
        await memcon.remember(TASK)
        other, episode = await memcon.begin(TASK), await memcon.begin(TASK)
        *_, outcome = await asyncio.gather(
            other.recall(),
            episode.recall(agent="a"),
            episode.observe("rinse", "wet"),
            episode.recall(agent="b"),
            episode.observe("dry", "dry"),
            memcon.finish(episode.id, success=True),
        )
        decisions = await memcon.explain(episode.id)
    assert [(d.agent, d.situation.step, d.recalls) for d in decisions] == [("a", 0, 1), ("b", 1, 1)]
    assert outcome.steps == 2


@pytest.mark.parametrize("turns", range(1, 12))
async def test_a_step_that_waits_for_its_turn_at_closing_is_kept_or_refused(path, turns):
    async with MemCon.open(path, policy="fixed:deep", count_tokens=slow_count) as memcon:
        await memcon.remember(TASK)
        episode = await memcon.begin(TASK)
        calls = [(episode.recall(f"mug {n}"), episode.observe(f"{n}", "done")) for n in range(4)]
        ended = asyncio.gather(*(call for pair in calls for call in pair), return_exceptions=True)
        for _ in range(turns):
            await asyncio.sleep(0)
    steps = (await ended)[1::2]
    assert all(step is None or isinstance(step, RuntimeClosedError) for step in steps)
    async with MemCon.open(path) as memcon:
        await memcon.finish(episode.id, success=True)
        assert len((await exported(memcon))[-1]["steps"]) == steps.count(None)
