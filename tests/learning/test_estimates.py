from math import comb
from random import Random

import pytest

from memcon_async import (
    PAPER_ACTIONS,
    Draw,
    Estimator,
    Result,
    Situation,
    ThompsonPolicy,
    UsageError,
)
from memcon_async.learning import gap, lift

START = Situation("clean")


def estimates(episodes):
    estimator = Estimator()
    for policy, draws, success in episodes:
        estimator.add(policy, draws, Result(success, 5))
    return {estimate.action: estimate for estimate in estimator.estimates()}


def draw(action, same_as=None, **probabilities):
    return Draw(START, action, probabilities, same_as or {}, tokens=10)


def test_an_episode_weighs_the_product_of_its_draws():
    once = [draw("a", a=0.5, b=0.5)]
    twice = [draw("a", a=0.5, b=0.5), draw("a", a=0.25, b=0.75)]
    strayed = [draw("a", a=0.5, b=0.5), draw("b", a=0.25, b=0.75)]
    found = estimates([("p", once, False), ("p", twice, True), ("p", strayed, False)] * 10)
    assert found["a"].success == pytest.approx(8 / 10)
    assert found["a"].tokens == pytest.approx(18)
    assert found["a"].effective_sample_size == pytest.approx(100**2 / (10 * 4 + 10 * 64))
    assert (found["a"].episodes, found["a"].matches) == (30, 20)
    assert (found["b"].success, found["b"].reason) == (None, "no episode took it at every decision")


def test_actions_that_amount_to_the_same_share_their_episodes():
    found = estimates([("p", [draw("a", {"a": "b", "c": "b"}, a=0.5, b=0.5)], True)] * 10)
    assert [(e.success, e.effective_sample_size) for e in found.values()] == [(1, 10)] * 3


def test_a_deterministic_policys_episodes_are_left_out():
    picky = [("ucb", [draw("a", a=1, b=0)], True), ("ucb", [draw("b", a=0, b=1)], False)] * 50
    assert all("chance" in estimate.reason for estimate in estimates(picky).values())
    fair = [("random", [draw(action, a=0.5, b=0.5)], False) for action in "ab" * 10]
    found = estimates(picky + fair)["a"]
    assert (found.success, found.episodes) == (0, 20)


def test_it_is_not_reassured_by_the_absence_of_heavy_episodes():
    favoured = [("p", [draw("a", a=0.999, b=0.001)], True)] * 100
    never_tried = [("p", [draw("b", a=0.001, b=0.999)], False)] * 100
    found = estimates(favoured + never_tried)["a"]
    assert (found.matches, found.success) == (100, None)


def test_intervals_cover_the_truth_when_the_logger_favours_easy_tasks():
    covered = 0
    for seed in range(100):
        rng, log = Random(seed), []
        for _ in range(200):
            chance, success = rng.choice([(0.9, 0.9), (0.1, 0.3)])
            action = "a" if rng.random() < chance else "b"
            log.append(("p", [draw(action, a=chance, b=1 - chance)], rng.random() < success))
        found = estimates(log)["a"]
        covered += found.low <= 0.6 <= found.high
        assert found.high - found.low < 0.4
    assert covered >= 90


def test_lift_matches_a_worked_example():
    found = lift((56, 70, 48, 80))
    assert (found.difference, found.low, found.high) == pytest.approx(
        (0.2, 0.0524, 0.3339), abs=1e-4
    )


@pytest.mark.parametrize(("rate", "base"), [(0.5, 0.5), (0.95, 0.7), (0.1, 0.02)])
def test_lift_covers_with_a_tiny_holdout(rate, base):
    def chance(k, n, p):
        return comb(n, k) * p**k * (1 - p) ** (n - k)

    coverage = sum(
        chance(k, 30, rate) * chance(j, 4, base)
        for k in range(31)
        for j in range(5)
        if (found := lift((k, 30, j, 4))).low <= rate - base <= found.high
    )
    assert coverage > 0.9


def test_lift_needs_both_arms_and_sound_counts():
    assert lift((3, 5, 0, 0)) is lift((0, 0, 1, 2)) is None
    with pytest.raises(UsageError, match="successes"):
        lift((6, 5, 0, 1))


def test_an_easier_time_under_another_share_is_not_credited_to_memory():
    found = lift((950, 1000, 0, 0), (810, 900, 90, 100), (100, 500, 100, 500))
    assert (found.difference, found.episodes) == (pytest.approx(0), 1400)
    assert found.low < 0 < found.high


def test_a_gap_in_means_has_a_worked_interval_and_ignores_groups_with_one_arm():
    found = gap([(4, 2, 2), (4, 8, 20)], [(9, 90, 900), (0, 0, 0)])  # 0 0 1 1 against 1 1 3 3
    reach = 1.95996398454 * (2 * 1.1875 / 4) ** 0.5
    assert (found.low, found.difference, found.high) == pytest.approx(
        (-1.5 - reach, -1.5, reach - 1.5)
    )
    assert gap([(3, 1, 1), (0, 0, 0)]) is None


def test_a_scopes_opening_does_not_void_the_default_policys_log():
    policy, estimator, rng = (
        ThompsonPolicy(floor=0.2, actions=PAPER_ACTIONS[:3]),
        Estimator(),
        Random(0),
    )
    for _ in range(120):
        choice = policy.choose(Situation("wash"), ["shallow", "medium", "deep"], rng)
        draws = [Draw(Situation("wash"), choice.action, choice.probabilities)]
        policy.learn(draws, Result(True, 3))
        estimator.add(policy.name, draws, Result(True, 3))
    assert [(it.episodes, it.reason) for it in estimator.estimates()] == [(100, None)] * 3
