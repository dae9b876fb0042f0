import json
import math
import os
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from random import Random

import pytest

from memcon_async import (
    THOMPSON_ACTIONS,
    Action,
    Draw,
    Result,
    Reward,
    Situation,
    ThompsonPolicy,
    UsageError,
)

OPENERS = ["shallow", "medium", "deep", "plan", "minimal", "noop", "plan_only"]
START = Situation("clean", has_plan=True)


def train(policy, chance, episodes, *, situation=lambda rng: START, tokens=None, seed=0):
    rng, taken = Random(seed), []
    for _ in range(episodes):
        now = situation(rng)
        choice = policy.choose(now, OPENERS, rng)
        spent = (tokens or {}).get(choice.action, 0 if choice.action == "noop" else 100)
        draw = Draw(now, choice.action, choice.probabilities, tokens=spent)
        policy.learn([draw], Result(rng.random() < chance(now, choice.action), 15))
        taken.append(choice.action)
    return taken


def chances(policy, situation=START, available=OPENERS):
    return policy.choose(situation, available, Random(0)).probabilities


def favourite(policy, situation=START):
    return Counter(chances(policy, situation)).most_common(1)[0][0]


def only(best):
    return lambda _, action: 0.8 if action == best else 0.3


def varied(rng):
    return Situation(
        f"goal {rng.randrange(12)}",
        stuck=rng.random() < 0.3,
        agent=rng.choice([None, "planner", "x\ud83d"]),
        features={"user": str(rng.random()), "size": rng.choice([0, 5, -1e308, 1e308])},
    )


def test_it_draws_from_the_probabilities_that_it_logs_and_changes_nothing():
    policy, rng = ThompsonPolicy(floor=0.05), Random(1)
    train(policy, only("plan"), 20)
    before, logged = policy.dump(), chances(policy, available=["deep", "plan", "noop"])
    drawn = Counter(policy.choose(START, list(logged), rng).action for _ in range(1500))
    assert list(logged) == ["deep", "plan", "noop"]
    assert sum(logged.values()) == pytest.approx(1)
    assert min(logged.values()) >= 0.05
    assert {name: n / 1500 for name, n in drawn.items()} == pytest.approx(logged, abs=0.035)
    assert policy.dump() == before


@pytest.mark.parametrize("success", [True, False])
def test_episodes_with_an_empty_memory_do_not_put_it_off_recalling(success):
    policy = ThompsonPolicy()
    assert chances(policy)["noop"] < 0.01
    for _ in range(20):
        policy.learn([Draw(Situation("clean"), "noop", {"noop": 1})], Result(success, 5))
    assert chances(policy)["noop"] < 0.02


def test_it_stops_recalling_where_memory_hurts():
    taken = train(ThompsonPolicy(), lambda _, action: 0.7 if action == "noop" else 0.4, 400)
    assert taken[-100:].count("noop") > 80


@pytest.mark.parametrize("chance", [0, 0.5, 1])
def test_a_new_scope_opens_with_fitted_whatever_the_others_have_taught(chance):
    policy, names, rng = ThompsonPolicy(), [a.name for a in THOMPSON_ACTIONS], Random(0)
    train(policy, only("noop"), 150)
    assert favourite(policy) == "noop"
    new = replace(START, scope="new")
    for _ in range(30):  # Those with nothing to recall do not count.
        policy.learn([Draw(new, "fitted", {}, {"fitted": "noop"})], Result(True, 5))
    for _ in range(20):
        assert chances(policy, new, names)["fitted"] == 1
        policy.learn([Draw(new, "fitted", {})], Result(rng.random() < chance, 5))
    assert chances(policy, new, names)["fitted"] < 1


def test_what_is_true_of_a_scope_holds_for_its_new_goal_types_and_roles_and_no_other_scope():
    def situation(rng):
        return Situation(str(rng.random()), agent=str(rng.random()), scope=rng.choice("ab"))

    def chance(now, action):
        return 0.8 if (action == "noop") == (now.scope == "a") else 0.3

    policy = ThompsonPolicy()
    train(policy, chance, 300, situation=situation)
    silent = [favourite(policy, Situation("new", agent="new", scope=s)) == "noop" for s in "ab"]
    assert silent == [True, False]


def test_what_is_true_of_a_role_carries_over_to_another_scope():
    def silence(policy):
        new = replace(START, scope="new")
        for number in range(20):
            policy.learn([Draw(new, "deep", {})], Result(number % 2 == 0, 5))
        scores = policy.choose(new, OPENERS, Random(0)).scores
        return scores["noop"] - scores["deep"]

    taught = ThompsonPolicy()
    train(taught, only("noop"), 200)
    assert silence(taught) > silence(ThompsonPolicy()) + 0.03


def test_it_learns_from_corrections_alone():
    policy, rng = ThompsonPolicy(), Random(0)
    for _ in range(120):
        action = policy.choose(START, OPENERS, rng).action
        corrections = rng.randrange(2 if action == "noop" else 5)
        policy.learn([Draw(START, action, {})], Result(True, 5, corrections=corrections))
    assert favourite(policy) == "noop"


def test_a_fall_that_hits_every_action_is_not_blamed_on_memory():
    policy = ThompsonPolicy()
    train(policy, lambda _, action: 0.65 if action == "noop" else 0.9, 200)
    taken = train(policy, lambda _, action: 0.2 if action == "noop" else 0.45, 300, seed=1)
    assert taken.count("noop") < 30


def test_a_scope_in_which_nothing_goes_wrong_keeps_its_lessons():
    policy, names, rng = ThompsonPolicy(), [a.name for a in THOMPSON_ACTIONS], Random(0)
    without = 0
    for _ in range(100):
        choice = policy.choose(START, names, rng)
        without += choice.probabilities["noop"] + choice.probabilities["plan_only"]
        policy.learn([Draw(START, choice.action, {}, tokens=100)], Result(True, 5))
    assert without < 1


def test_corrections_and_refusals_lower_a_success_but_never_below_a_failure():
    reward = ThompsonPolicy().reward
    assert reward(Result(True, 30, corrections=2, refusals=1)) == pytest.approx(1.5 * 0.441 - 0.5)
    assert reward(Result(True, 30, corrections=50)) > reward(Result(False, 30)) == -0.5
    assert Reward()(Result(True, 30, corrections=2, refusals=1)) == 1


def test_it_favours_the_cheapest_of_equals():
    tokens = dict.fromkeys(OPENERS, 2000) | {"minimal": 50, "noop": 0}
    chance = dict.fromkeys(OPENERS, 0.7) | {"noop": 0.2}
    runs = [
        train(ThompsonPolicy(), lambda _, a: chance[a], 300, tokens=tokens, seed=seed)
        for seed in range(5)
    ]
    assert Counter(a for taken in runs for a in taken[-100:]).most_common(1)[0][0] == "minimal"


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"goal_type": "heat"}, {"goal_type": "cool"}),
        ({"stuck": True}, {"stuck": False}),
        ({"agent": "planner"}, {"agent": "coder"}),
        ({"features": {"tier": "free"}}, {"features": {"tier": "paid"}}),
        ({"features": {"bytes": 2e6}}, {"features": {"bytes": 9e6}}),
    ],
)
def test_it_tells_situations_apart(one, other):
    policy, pair = ThompsonPolicy(), (replace(START, **one), replace(START, **other))

    def chance(situation, action):
        return only("deep" if situation == pair[0] else "minimal")(situation, action)

    train(policy, chance, 500, situation=lambda rng: rng.choice(pair))
    assert [favourite(policy, situation) for situation in pair] == ["deep", "minimal"]


def test_a_new_goal_type_starts_from_what_suits_the_others():
    policy = ThompsonPolicy()
    train(policy, only("medium"), 400, situation=lambda rng: Situation(rng.choice("abcde")))
    assert favourite(policy, Situation("new")) == "medium"


def test_it_recovers_from_a_change_however_old_its_evidence():
    policy = ThompsonPolicy()
    train(policy, only("deep"), 1500)
    assert train(policy, only("minimal"), 300, seed=1)[-50:].count("minimal") > 40


def test_it_learns_what_an_action_amounted_to_and_skips_those_it_lacks():
    direct, indirect = ThompsonPolicy(), ThompsonPolicy()
    direct.learn([Draw(START, "shallow", {})], Result(True, 3))
    draws = [Draw(START, "forget", {}), Draw(START, "plan", {}, {"plan": "shallow"})]
    indirect.learn(draws, Result(True, 3))
    assert direct.dump() == indirect.dump() != ThompsonPolicy().dump()


def test_many_draws_in_one_state_are_one_piece_of_evidence():
    policy = ThompsonPolicy()
    policy.learn([Draw(replace(START, step=n), "deep", {}) for n in range(30)], Result(True, 30))
    assert policy.beliefs()[0].evidence == 1


def test_a_decision_holds_until_the_state_changes():
    policy, drawn = ThompsonPolicy(), replace(START, features={"phase": "plan", "spent": 1.0})
    assert policy.holds(drawn, replace(drawn, step=9, features={"phase": "plan", "spent": 2.0}))
    assert not policy.holds(drawn, replace(drawn, stuck=True))
    assert not policy.holds(drawn, replace(drawn, features={"phase": "act", "spent": 1.0}))


def test_only_success_earns_the_bonus_and_tokens_are_charged_by_the_recall():
    policy = ThompsonPolicy(token_cost=0.1)
    assert policy.reward(Result(False, 1)) == -0.5
    draw = Draw(START, "deep", {}, recalls=4, tokens=1000)
    assert policy.credit([draw], Result(True, 5)) == [pytest.approx(1.25 - 0.1)]


def test_the_scale_of_the_reward_does_not_matter():
    scaled = ThompsonPolicy(reward=Reward(100, -50, 30, pays_failing_fast=False))
    assert train(scaled, only("deep"), 60) == train(ThompsonPolicy(), only("deep"), 60)


def test_a_restart_changes_nothing():
    kept, restarted = ThompsonPolicy(max_contexts=20), ThompsonPolicy(max_contexts=20)
    train(kept, only("deep"), 150, situation=varied)
    restarted.load(json.loads(json.dumps(kept.dump(), allow_nan=False, sort_keys=True)))
    runs = [train(p, only("plan"), 150, situation=varied, seed=1) for p in (kept, restarted)]
    assert runs[0] == runs[1]
    assert kept.dump() == restarted.dump()
    restarted.load(None)
    assert restarted.dump() == ThompsonPolicy().dump()


def test_another_process_learns_the_same():
    script = (
        "import json, runpy, sys; t = runpy.run_path(sys.argv[1]); p = t['ThompsonPolicy']();"
        "t['train'](p, t['only']('deep'), 100, situation=t['varied']);"
        "print(json.dumps([p.fingerprint, p.dump()]))"
    )
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    printed = subprocess.check_output([sys.executable, "-c", script, __file__], env=environment)
    policy = ThompsonPolicy()
    train(policy, only("deep"), 100, situation=varied)
    assert json.loads(printed) == [policy.fingerprint, policy.dump()]


def test_one_off_names_take_bounded_room_and_displace_nothing_common():
    def flood(rng):
        name = str(rng.random())
        return Situation(name, agent=name, features={name: 1.0, "user": name})

    policy, sizes = ThompsonPolicy(max_contexts=64), []
    train(policy, only("deep"), 30)
    for seed in range(2):
        train(policy, only("deep"), 300, situation=flood, seed=seed)
        sizes.append(len(json.dumps(policy.dump())))
    assert sizes[1] < 1.05 * sizes[0]
    train(policy, only("deep"), 5, situation=lambda rng: Situation("late"))
    assert {"clean", "late"} <= {belief.goal_type for belief in policy.beliefs()}


def test_a_common_goal_type_replaces_a_rare_one_when_full():
    policy = ThompsonPolicy(max_contexts=7)  # The role, scope, phase and plan take four.
    for goal, episodes in {"a": 9, "rare": 1, "b": 9, "common": 9}.items():
        for _ in range(episodes):
            policy.learn([Draw(Situation(goal, has_plan=True), "deep", {})], Result(True, 3))
    assert [belief.goal_type for belief in policy.beliefs()] == ["a", "b", "common"]


def test_the_snapshot_holds_no_name_but_goal_types():
    policy = ThompsonPolicy()
    situation = Situation("clean", agent="Zebedee", features={"customer": "Quillon Ltd"})
    situation = replace(situation, scope="Quillon's desk")
    policy.learn([Draw(situation, "deep", {})], Result(True, 3))
    assert not any(word in json.dumps(policy.dump()) for word in ("Zebedee", "customer", "Quillon"))


def test_beliefs_grow_surer_with_evidence():
    policy = ThompsonPolicy()
    assert policy.beliefs() == []
    train(policy, only("deep"), 3)
    assert policy.beliefs()[0].confidence < 0.6
    train(policy, only("deep"), 300)
    (belief,) = policy.beliefs()
    assert (belief.goal_type, belief.action) == ("clean", "deep")
    assert belief.confidence > 0.8


def test_it_works_with_a_single_action_of_the_users():
    policy = ThompsonPolicy(actions=[Action("wide", top_k=9)])
    policy.learn([Draw(START, "wide", {"wide": 1})], Result(True, 3))
    assert chances(policy, available=["wide"]) == {"wide": 1}


@pytest.mark.parametrize(
    "options",
    [
        {"floor": 0.5},
        {"token_cost": -1},
        {"half_life": math.nan},
        {"max_contexts": 1},
        {"reward": lambda result: 0},
    ],
)
def test_bad_settings_are_named(options):
    with pytest.raises(UsageError, match=next(iter(options))):
        ThompsonPolicy(**options)
