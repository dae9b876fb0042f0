import json
from random import Random

import pytest

from memcon_async.learning import Draw, Result, Situation, UCBPolicy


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
