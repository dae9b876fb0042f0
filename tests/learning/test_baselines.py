from random import Random

import pytest

from memcon_async import PAPER_ACTIONS, Situation, UsageError
from memcon_async.learning import policy_named

NINE = [action.name for action in PAPER_ACTIONS]


def test_random_draws_all_nine_and_says_so():
    rng, policy = Random(0), policy_named("random")
    choices = [policy.choose(Situation("a"), ["noop"], rng) for _ in range(100)]
    assert {choice.action for choice in choices} == set(NINE)
    assert choices[0].probabilities == dict.fromkeys(NINE, 1 / 9)


@pytest.mark.parametrize("action", [*NINE, "plan_only"])
def test_fixed(action):
    policy = policy_named(f"fixed:{action}")
    choice = policy.choose(Situation("a"), [], Random())
    assert (policy.name, choice.probabilities) == (f"fixed:{action}", {action: 1})


@pytest.mark.parametrize("name", ["greedy", "fixed:", "fixed:huge", None])
def test_an_unknown_name_gets_the_choices(name):
    with pytest.raises(UsageError, match="plan_only"):
        policy_named(name)
