import asyncio
import statistics
import time
from itertools import pairwise

import pytest

from memcon_async import MemCon
from tests.runtime.helpers import exported

TASK = "wash the mug"


def slow_count(text):
    """Makes each recall use up a turn of the loop, on any machine."""
    time.sleep(0.002)
    return len(text)


async def recalls_in_each_turn(hog_s, every=1):
    done, seen = [], []

    async def recall(episode):
        done.append(await episode.recall())

    async with MemCon.open(":memory:", policy="fixed:deep", count_tokens=slow_count) as memcon:
        await memcon.remember(TASK)
        episodes = [await memcon.begin(TASK) for _ in range(64)]
        recalls = asyncio.gather(*map(recall, episodes))
        while not recalls.done():
            seen.append(len(done))
            time.sleep(hog_s * (len(seen) % every == 0))
            await asyncio.sleep(0)
    assert all(recall.insights for recall in done)
    return [after - before for before, after in pairwise(seen)]


async def test_many_agents_leave_most_turns_of_the_loop_to_other_tasks():
    assert statistics.median(await recalls_in_each_turn(hog_s=0)) == 0


@pytest.mark.parametrize("every", [1, 2, 3])
async def test_a_task_that_hogs_the_loop_does_not_starve_the_agents(every):
    assert len(await recalls_in_each_turn(hog_s=0.02, every=every)) < 100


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


async def test_closing_carries_out_the_calls_that_are_waiting_for_their_turn(path):
    async with MemCon.open(path, policy="fixed:deep", count_tokens=slow_count) as memcon:
        await memcon.remember(TASK)
        calls = []
        for episode in [await memcon.begin(TASK) for _ in range(20)]:
            calls += episode.recall(), episode.observe("rinse", "wet"), episode.finish(success=True)
        ended = asyncio.gather(*calls)
        await asyncio.sleep(0)
    await ended
    async with MemCon.open(path) as memcon:
        runs = [record for record in await exported(memcon) if record["kind"] == "episode"]
    assert [len(run["steps"]) for run in runs] == [1] * 20


async def test_an_agents_options_do_not_depend_on_whether_anothers_recall_has_returned():
    async with MemCon.open(":memory:", seed=0) as memcon:
        await memcon.remember(TASK)
        episode = await memcon.begin(TASK)
        recalls = [await episode.recall(agent=agent) for agent in "abcdef"]
        decisions = await memcon.explain(episode.id)
    assert any(recall.text for recall in recalls[:-1])
    assert len({tuple(decision.same_as) for decision in decisions}) == 1
