import time
from datetime import date, timedelta

import pytest

from memcon_async import MemCon, UsageError
from memcon_async.cli.report import gather, render
from memcon_async.runtime import _stats
from tests.cli.store_helpers import cli, cli_json


async def serve(memcon, times, tier, score):
    for _ in range(times):
        async with memcon.episode("wash the mug", features={"tier": tier}) as episode:
            await episode.recall(agent=f"{tier} desk")
            await episode.observe("rinse", "wet")
            held_out = (await memcon.lookup(episode.id)).holdout
            await episode.finish(success=True, score=score / 2 if held_out else score)


async def test_figures_are_split_by_role_feature_and_period_held_out_episodes_too(store):
    async with MemCon.open(store, holdout=0.5, seed=1) as memcon:
        await serve(memcon, 10, "free", 0.4)
        midway = time.time()
        await serve(memcon, 8, "gold", 0.8)
        whole, late = await memcon.stats(by="tier"), await memcon.stats("default", since=midway)
        none = await memcon.stats(since=time.time() + 60, by="tier")
    gold = whole.groups["gold"]
    assert (list(whole.groups), gold.episodes) == (["free", "gold"], 8)
    assert (gold.score.with_memory, gold.score.without_memory) == pytest.approx((0.8, 0.4))
    assert (gold.score.lift.difference, gold.steps.with_memory) == pytest.approx((0.4, 1))
    assert whole.roles["gold desk"] == gold == late.figures
    assert whole.figures.success.lift == whole.lift
    assert (whole.episodes_finished, late.episodes_finished, late.successes) == (18, 8, 8)
    assert (none.episodes_finished, none.figures.measured(), none.groups) == (0, {}, {})


async def test_without_a_period_only_the_latest_episodes_are_read(path, monkeypatch):
    monkeypatch.setattr(_stats, "_LATEST", 2)
    async with MemCon.open(path) as memcon:
        await serve(memcon, 3, "free", 0.4)
        await serve(memcon, 2, "gold", 0.8)
        latest, every = await memcon.stats(), await memcon.stats(since=0)
    assert (latest.episodes_finished, list(latest.roles)) == (5, ["gold desk"])
    assert every.figures.episodes == 5


@pytest.mark.parametrize("options", [{"since": "today"}, {"since": -1}, {"by": 3}])
async def test_a_bad_period_or_feature_is_named(path, options):
    async with MemCon.open(path) as memcon:
        with pytest.raises(UsageError, match=next(iter(options))):
            await memcon.stats(**options)


async def test_the_commands_lead_with_the_figures_and_take_a_period_and_a_feature(path):
    async with MemCon.open(path) as memcon:
        await serve(memcon, 2, "<gold>", 0.8)
    lines = (await cli("stats", path, "--by", "tier")).stdout.splitlines()
    assert lines[:2] == ["A task, in 2 episodes", "  corrections  0.00 with memory"]
    assert "With tier = '<gold>', in 2 episodes" in lines
    assert "No stored episode began" in (await cli("stats", path, "--by", "size")).stdout
    tomorrow = str(date.today() + timedelta(days=1))
    assert (await cli_json("stats", path, "--since", tomorrow))["episodes_finished"] == 0
    await cli("stats", path, "--since", "lately", code=2)
    assert "<bdi>&lt;gold&gt;</bdi>" in render(await gather(str(path), None, by="tier"))
    assert (
        "wash the mug"
        not in render(await gather(str(path), None, time.time() + 60)).split('id="plans"')[0]
    )
