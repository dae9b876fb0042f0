import json
from random import Random

import pytest

from memcon_async import Action, Draw, Result, Reward, Situation, StateKey, UCBPolicy, UsageError

START = Situation("clean")


def test_the_reference_vectors_replay_exactly(data_dir):
    vectors = json.loads((data_dir / "ucb_vectors.json").read_text())
    policy = UCBPolicy()
    assert [action.name for action in policy.actions] == vectors["actions"]
    for episode in vectors["episodes"]:
        draws = []
        for expected in episode["decisions"]:
            situation = Situation(**expected["observed"])
            choice = policy.choose(situation, ["noop"], Random())
            assert list(policy.state(situation)) == expected["key"]
            assert choice.action == expected["action"]
            policy.pend(situation, choice.action, +1)
            draws.append(Draw(situation, choice.action, choice.probabilities))
        result = Result(episode["success"], episode["steps"])
        assert policy.reward(result) == episode["reward"]
        for draw in draws:
            policy.pend(draw.situation, draw.action, -1)
        policy.learn(draws, result)

    def by_key(table):
        return {tuple(row["key"]): row for row in table}

    assert by_key(policy.dump()["table"]) == by_key(vectors["final_table"])


def test_the_worked_state_key():
    situation = Situation("clean_and_place", 10, True, 1, 6, 24, True, 40)
    assert UCBPolicy().state(situation) == ("clean_and_place", "mid", True, 1, 2, 2, True, "warm")


@pytest.mark.parametrize(
    ("result", "reward"),
    [
        (Result(True, 5), 1.25),
        (Result(False, 15), -0.35),
        (Result(True, 80), 1.0),
        (Result(False, 50, 50, score=0.5), 0.25),
    ],
)
def test_reward(result, reward):
    assert UCBPolicy().reward(result) == pytest.approx(reward)


def test_pending_decisions_count_until_released_and_are_not_saved():
    policy = UCBPolicy()
    empty = policy.dump()
    policy.pend(START, "shallow", +1)
    assert policy.choose(START, [], Random()).action == "medium"
    assert policy.dump() == empty
    policy.pend(START, "shallow", -1)
    assert policy.choose(START, [], Random()).action == "shallow"


def test_constants_actions_key_and_reward_are_replaceable():
    policy = UCBPolicy(
        learning_rate=0.5,
        discount=0.5,
        actions=[Action("wide", top_k=9), Action("none")],
        state_key=lambda situation: (situation.stuck,),
        reward=Reward(success=4, efficiency=0),
    )
    draws = [Draw(START, name, {}) for name in ("wide", "another policy's", "none")]
    policy.learn(draws, Result(True, 3))
    assert policy.dump()["table"] == [{"key": [False], "q": [0.5, 2.0], "counts": [1, 1]}]
    (belief,) = policy.beliefs()
    assert (belief.goal_type, belief.action, belief.evidence) == ("clean", "none", 2)


def test_the_fingerprint_follows_what_changes_learning():
    def binned(size):
        return lambda situation: (situation.step // size,)

    variants = [
        {},
        {"learning_rate": 0.2},
        {"reward": Reward(efficiency=0)},
        {"state_key": StateKey(cold_tasks=5)},
        {"state_key": binned(2)},
        {"state_key": binned(3)},
        {"state_key": lambda situation: (situation.held,)},
        {"actions": [Action("none")]},
    ]
    assert len({UCBPolicy(**options).fingerprint for options in variants}) == len(variants)
    assert UCBPolicy(state_key=binned(2)).fingerprint == UCBPolicy(state_key=binned(2)).fingerprint


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"exploration": float("nan")}, "exploration"),
        ({"discount": 2}, "discount"),
        ({"actions": []}, "actions"),
        ({"actions": ["deep"]}, "Action objects"),
        ({"actions": [Action("a"), Action("a")]}, "two actions"),
        ({"actions": [Action("a", top_k=-1)]}, "top_k"),
        ({"state_key": "goal_type"}, "state_key"),
    ],
)
def test_bad_settings_are_named(options, named):
    with pytest.raises(UsageError, match=named):
        UCBPolicy(**options)
