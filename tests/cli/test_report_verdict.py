from random import Random

import pytest

from memcon_async import FinishedEpisode, Result
from memcon_async.cli.report._timeline import Timeline
from memcon_async.cli.report._verdict import comparable, judge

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
    verdict = judge(rows(*stretches))
    assert verdict.headline == headline
    assert detail in verdict.detail


def test_an_easier_time_without_a_holdout_is_not_credited_to_memory():
    verdict = judge(rows((2000, 0, 0.95, 0), (400, 0.2, 0.5, 0.5), (1000, 0, 0.95, 0)))
    assert verdict.headline == TOO_LITTLE
    assert "leaves out 3,000" in verdict.detail


@pytest.mark.parametrize("share", [0.01, 0.1, 0.5, 0.9])
def test_a_steady_holdout_leaves_nothing_out(share):
    assert len(comparable(rows((10_000, share, 0.5, 0.5)))) == 10_000


def test_useless_memory_is_seldom_called_helpful_or_harmful():
    tones = [judge(rows((150, 0.2, 0.6, 0.6), seed=seed)).tone for seed in range(300)]
    assert tones.count("unsure") >= 0.92 * len(tones)
