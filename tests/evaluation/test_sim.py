import pytest

from memcon_async import RandomPolicy, UsageError
from memcon_async.evaluation._worlds import WORLDS, world_named
from memcon_async.evaluation.sim import Run, Trial, simulate, summarise


class Watching(RandomPolicy):
    def __init__(self):
        super().__init__()
        self.situations = []

    def choose(self, situation, available, rng):
        self.situations.append(situation)
        return super().choose(situation, available, rng)


def test_only_the_changing_worlds_change():
    assert [name for name in WORLDS if world_named(name, 0).changes] == ["changes", "reshuffles"]


async def test_no_memory_is_the_oracle_where_memory_hurts():
    trial = Trial("hurts", every_step=True, episodes=12)
    summary = summarise(trial, [await simulate(trial, "fixed:noop", 0)])
    assert summary.gap_closed.mean == pytest.approx(1)
    assert (summary.over_no_memory.mean, summary.tokens) == (0, 0)


async def test_a_seed_repeats_and_pairs_policies():
    trial = Trial("differs", every_step=True, in_flight=4, episodes=12)
    first, again, other = [await simulate(trial, p, 3) for p in ("thompson", "thompson", "ucb")]
    assert first == again
    assert first.oracle == other.oracle
    assert first.success != other.success


async def test_the_world_and_the_runtime_agree_on_being_stuck():
    policy = Watching()
    await simulate(Trial("differs", every_step=True, episodes=8), policy, 0)
    assert {situation.step for situation in policy.situations if situation.stuck} == {2, 3}
    assert policy.situations[0].has_plan


async def test_outcomes_arrive_late_when_episodes_are_in_flight():
    policy = Watching()
    await simulate(Trial("alike", in_flight=4, episodes=7), policy, 0)
    assert [situation.task_number for situation in policy.situations] == [1, 1, 1, 1, 2, 3, 4]


async def test_the_default_learns_through_the_public_api():
    trial = Trial("hurts", episodes=300)
    assert summarise(trial, [await simulate(trial, "thompson", 0)]).gap_closed.mean > 0.7


def test_recovery_is_counted_from_the_change():
    run = Run([1.0] * 200 + [0.5] * 100 + [0.9] * 100, [1.0] * 400, *[[0.0] * 400] * 2, [0] * 400)
    summary = summarise(Trial("changes", episodes=400), [run])
    assert summary.recovered_after == 150
    assert summary.gap_closed.mean == pytest.approx(0.9)


def test_an_unknown_world_gets_the_choices():
    with pytest.raises(UsageError, match="differs"):
        Trial("moon")


async def test_lessons_alone_are_a_recall_like_any_other():
    run = await simulate(Trial("hurts", episodes=4), "fixed:lessons", 0)
    assert all(run.tokens)
    assert run.success == pytest.approx([chance - 0.2 for chance in run.no_memory])
