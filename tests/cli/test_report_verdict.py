from random import Random

import numpy as np
import pytest

from memcon_async import Decision, FinishedEpisode, Result, Situation
from memcon_async.cli.report._timeline import Timeline
from memcon_async.cli.report._verdict import comparable, decide
from memcon_async.learning import RatedShare, lift
from memcon_async.records.figures import Split, Tally

TOO_LITTLE = "There is too little evidence to say whether memory is helping."


def rows(*stretches, seed=0):
    """Each stretch is: episodes, the share held out, and success with memory and without."""
    rng = Random(seed)
    timeline = Timeline(sum(stretch[0] for stretch in stretches))
    for episodes, share, served, held in stretches:
        for _ in range(episodes):
            holdout = rng.random() < share
            result = Result(rng.random() < (held if holdout else served), 3)
            timeline.add(FinishedEpisode("", 0, 0.0, "", "", holdout, share, result, 0.0, (), 0, 0))
    return timeline.rows


@pytest.mark.parametrize(
    ("stretches", "headline", "detail"),
    [
        ([], TOO_LITTLE, "No episode has finished"),
        ([(500, 0, 1, 0)], TOO_LITTLE, "holdout=0.1"),
        ([(50, 1, 0, 1)], TOO_LITTLE, "there are 0 and 50"),
        ([(40, 0, 1, 0), (2, 1, 1, 0)], TOO_LITTLE, "there are 0 and 2"),
        ([(100, 0.3, 0.6, 0.6)], TOO_LITTLE, "includes zero"),
        ([(400, 0.2, 1, 0)], "Memory is helping.", "a lift of +100"),
        ([(400, 0.2, 0.3, 0.8)], "Memory is hurting.", "a lift of −"),
        ([(20_000, 0.5, 0.6, 0.6)], "Memory makes little or no difference to success.", "lift"),
        (
            [(900, 0.3, 0.95, 0.4), (300, 0.3, 0.1, 0.6)],
            "Memory has helped overall, but lately it is hurting.",
            "latest quarter of them it is −",
        ),
    ],
)
def test_says_what_the_evidence_allows(stretches, headline, detail):
    verdict = decide(rows(*stretches))
    assert verdict.headline == headline
    assert detail in verdict.detail


def test_an_easier_time_without_a_holdout_is_not_credited_to_memory():
    verdict = decide(rows((2000, 0, 0.95, 0), (400, 0.2, 0.5, 0.5), (1000, 0, 0.95, 0)))
    assert verdict.headline == TOO_LITTLE
    assert "leaves out 3,000" in verdict.detail


@pytest.mark.parametrize("share", [0.01, 0.1, 0.5, 0.9])
def test_a_steady_holdout_leaves_nothing_out(share):
    assert len(comparable(rows((10_000, share, 0.5, 0.5)))) == 10_000


def test_useless_memory_is_seldom_called_helpful_or_harmful():
    tones = [decide(rows((150, 0.2, 0.6, 0.6), seed=seed)).tone for seed in range(300)]
    assert tones.count("unsure") >= 0.92 * len(tones)


def test_roles_that_pull_apart_are_both_named():
    rng, roles, timeline = Random(0), Split(), Timeline(1200)
    for n in range(1200):
        role, holdout = "reviewer" if n % 3 == 0 else "coder", rng.random() < 0.3
        chance = {"coder": (0.85, 0.45), "reviewer": (0.5, 0.8)}[role][holdout]
        ending = Result(rng.random() < chance, 3), 0.0, (), 0, 0, (role,)
        episode = FinishedEpisode("", 0, 0.0, "", "", holdout, 0.3, *ending)
        timeline.add(episode)
        for name in episode.agents:
            roles.add(name, episode, name)
    verdict = decide(timeline.rows, None, roles.commonest())
    assert verdict.lift.low > 0
    assert verdict.headline == "Memory helps the coder, but hurts the reviewer."


def test_a_role_that_is_given_nothing_gets_no_credit_for_the_episodes_that_it_shares():
    rng, roles, timeline = Random(0), Split(), Timeline(400)
    actions = {"coder": "deep", "reviewer": "noop"}
    made = [
        Decision(0, 0, Situation("fix", agent=r), (), a, {}, {}, {}) for r, a in actions.items()
    ]
    for _ in range(400):
        holdout = rng.random() < 0.3
        result = Result(rng.random() < (0.45 if holdout else 0.85), 3)
        ending = result, 0.0, () if holdout else tuple(made), 0, 0, tuple(actions)
        episode = FinishedEpisode("", 0, 0.0, "", "", holdout, 0.3, *ending)
        timeline.add(episode)
        for name in episode.agents:
            roles.add(name, episode, name)
    verdict = decide(timeline.rows, None, roles.commonest())
    assert verdict.headline == "Memory is helping the coder."
    assert "recalls nothing for the reviewer" in verdict.detail


def pipeline(means, seed=0, *, rater="application", score=(None, None), episodes=200):
    """Every task succeeds. `means` are the corrections with memory and without."""
    rng, timeline, tally = np.random.default_rng(seed), Timeline(episodes), Tally()
    for _ in range(episodes):
        held = bool(rng.random() < 0.2)
        result = Result(True, 3, score=score[held], corrections=int(rng.poisson(means[held])))
        episode = FinishedEpisode("", 0, 0.0, "", "", held, 0.2, result, 0.0, (), 0, 0, (), rater)
        timeline.add(episode)
        tally.add(episode)
    return decide(timeline.rows, figures=tally.figures())


@pytest.mark.parametrize("rater", ["application", None])
def test_corrections_decide_where_success_shows_nothing(rater):
    verdict = pipeline((0.3, 1.5), rater=rater)
    assert (verdict.headline, verdict.detail[:21]) == (
        "Memory is helping.",
        "Corrections a task: 0",
    )
    assert pipeline((1.5, 0.3), rater=rater).headline == "Memory is hurting."


def test_a_score_counts_and_may_pull_against_corrections():
    assert pipeline((0, 0), score=(0.9, 0.6)).headline == "Memory is helping."
    assert pipeline((1.5, 0.3), score=(0.9, 0.6)).headline == "Memory both helps and hurts."


def test_corrections_that_memory_does_not_change_are_seldom_put_down_to_it():
    tones = [pipeline((0.5, 0.5), seed, episodes=80).tone for seed in range(100)]
    assert tones.count("unsure") >= 95


def test_a_role_has_its_own_corrections_where_they_are_known():
    result, roles = Result(True, 3, corrections=2, refusals=1), Split()
    ending = result, 0.0, (), 0, 0, ("writer", "clerk")
    episode = FinishedEpisode("", 0, 0.0, "", "", False, 0, *ending, mistakes=((2, 0), (0, 1)))
    for name in episode.agents:
        roles.add(name, episode, name)
    found = {
        name: (it.corrections.with_memory, it.refusals.with_memory)
        for name, it in roles.commonest().items()
    }
    assert found == {"writer": (2, 0), "clerk": (0, 1)}


def claims(success, rating, seed):
    """Whether 4,000 episodes show a lift. `rating` is the chance of one by arm, then by outcome."""
    rng, arms = np.random.default_rng(seed), []
    for size, chance, (after_failure, after_success) in zip(
        (3200, 800), success, rating, strict=True
    ):
        wins = rng.binomial(size, chance)
        rated_wins = rng.binomial(wins, after_success)
        arms.append((rated_wins, rated_wins + rng.binomial(size - wins, after_failure), size))
    rated = RatedShare(*arms[0][1:], *arms[1][1:])
    return lift((*arms[0][:2], *arms[1][:2]), rated=rated).low > 0


def test_eager_raters_are_not_taken_for_a_lift_and_a_true_one_is_still_seen():
    even, eager = [(0.1, 0.1)] * 2, [(0.1, 0.3), (0.1, 0.1)]
    assert sum(claims((0.5, 0.5), eager, seed) for seed in range(200)) <= 10
    assert sum(claims((0.8, 0.5), even, seed) for seed in range(200)) >= 180
