import pytest

from memcon_async import MemCon, NotFoundError
from tests.runtime.helpers import ListBackend, ask, exported, next_event, play

COPY = {
    "task": "wash the mug",
    "steps": [{"action": "rinse mug 1", "observation": "wet"}],
    "success": True,
}


async def test_a_retired_memory_is_not_recalled_until_it_is_restored(memcon):
    insight = await memcon.remember("rinse the mug first")
    _, outcome = await play(memcon, "wash the mug", "rinse")
    async with memcon.episode("wash the mug") as episode:
        before = await episode.recall()
        for id in [insight.id, outcome.episode_id, insight.id]:
            await memcon.retire(id)
        assert (await episode.recall()).text == ""
        assert [record["archived"] for record in await exported(memcon)] == [True, True]
        for id in [insight.id, outcome.episode_id, insight.id]:
            await memcon.restore(id)
        assert await episode.recall() == before
    with pytest.raises(NotFoundError):
        await memcon.retire("no such memory")


async def test_a_plan_can_be_retired_by_its_id(path):
    async with MemCon.open(path, policy="fixed:plan") as memcon:
        for _ in range(2):
            await play(memcon, "tidy up", "go to shelf 3", goal_type="tidy")
        plan = (await ask(memcon, "tidy up", goal_type="tidy")).plan
        assert list(plan.steps) == ["go to [shelf]"]
        await memcon.retire(plan.id)
        assert (await ask(memcon, "tidy up", goal_type="tidy")).plan is None
        await memcon.restore(plan.id)
        assert (await ask(memcon, "tidy up", goal_type="tidy")).plan.steps == plan.steps


async def test_a_decision_to_consolidate_archives_a_capped_amount_that_can_be_restored(path):
    async with MemCon.open(path, policy="fixed:consolidate") as memcon, memcon.events() as events:
        await memcon.import_episodes([COPY] * 100)
        async with memcon.episode("wash the mug") as episode:
            assert (await episode.recall()).text == ""
        archived = (await next_event(events, "maintenance.completed")).fields["archived"]
        assert len(archived) == (await memcon.stats()).archived == 32
        for id in archived:
            await memcon.restore(id)
        assert (await memcon.stats()).runs == 100


async def test_the_default_policy_tidies_up_unasked(path):
    async with MemCon.open(path, seed=0) as memcon:
        for _ in range(150):
            await play(memcon, "wash the mug", "rinse mug 1")
        stats = await memcon.stats()
    assert stats.archived > 0
    assert stats.runs + stats.archived == 150


async def test_a_backend_without_maintenance_says_so(path):
    async with MemCon.open(path, policy="fixed:forget", backends=[ListBackend()]) as memcon:
        _, outcome = await play(memcon, "wash the mug")
        (decision,) = await memcon.explain(outcome.episode_id)
        assert decision.reason.startswith("unsupported")
        assert (await memcon.maintain("consolidate")).reason == decision.reason


@pytest.mark.parametrize(("decompose", "hinted"), [(True, True), (False, False)])
async def test_a_repeated_job_gets_the_hint_and_the_single_object_plan(path, decompose, hinted):
    async with MemCon.open(path, policy="fixed:plan", decompose=decompose) as memcon:
        steps = ["take phone 1 from bed 1", "put phone 1 on desk 1"]
        await play(memcon, "put a phone on the desk", *steps, goal_type="put")
        recall = await ask(memcon, "put two phones on the desk", goal_type="put_two")
    assert (recall.hint is not None, recall.plan is not None) == (hinted, hinted)
