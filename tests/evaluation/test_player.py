from collections import Counter
from dataclasses import replace
from random import Random

from memcon_async.evaluation import Game, Goal, Player

KINDS = {"fridge 1": "fridge", "shelf 2": "shelf", "shelf 1": "shelf", "microwave 1": "microwave"}
KITCHEN = Game(
    name="kitchen",
    task="put a hot egg in shelf.",
    goal_type="heat",
    goal=Goal("egg", "shelf", "heat"),
    kinds=KINDS | {"egg 1": "egg", "pen 1": "pen"},
    spots={"fridge 1": "a", "shelf 2": "b", "shelf 1": "b", "microwave 1": "c"},
    contents={"fridge 1": ("egg 1",), "shelf 1": ("pen 1",)},
    traits={
        "openable": frozenset({"fridge 1", "microwave 1"}),
        "pickupable": frozenset({"egg 1", "pen 1"}),
        "heatable": frozenset({"egg 1"}),
        "coolable": frozenset({"egg 1"}),
    },
    fits=frozenset({("shelf", "egg"), ("shelf", "pen"), ("fridge", "egg")}),
)
FETCH = ["go to fridge 1", "open fridge 1", "take egg 1 from fridge 1"]
HEAT = ["go to microwave 1", "heat egg 1 with microwave 1"]
COOL = ["go to fridge 1", "cool egg 1 with fridge 1"]
DELIVER = ["go to shelf 1", "put egg 1 in/on shelf 1"]


def after(*commands, game=KITCHEN):
    player = Player(game)
    for command in commands:
        assert player.step(command) != "Nothing happens."
    return player


def test_reproduces_every_recorded_observation_and_outcome(alfworld_games, alfworld_runs):
    games = {f"json_2.1.1/{game.name}/game.tw-pddl": game for game in alfworld_games}
    checked = 0
    for run in alfworld_runs:
        game = games[run["game"]]
        assert (game.task, game.goal_type) == (run["task"], run["goal_type"])
        player = Player(game)
        for step in run["steps"]:
            if not step["action"].startswith("think:"):
                assert not player.won
                offered = step["action"] in player.admissible
                assert offered == (step["observation"] != "Nothing happens.")
                assert player.step(step["action"]) == step["observation"]
                checked += 1
        assert player.won == run["success"]
    assert (checked, len(alfworld_runs)) == (1649, 134)


def test_every_admissible_command_works_in_real_games(alfworld_games):
    rng, verbs = Random(0), Counter()
    for game in alfworld_games[::3]:
        player = Player(game)
        assert not player.won
        for _ in range(150):
            verb = rng.choice(sorted({command.split()[0] for command in player.admissible}))
            command = rng.choice([c for c in player.admissible if c.startswith(verb)])
            assert player.step(command) != "Nothing happens."
            verbs[verb] += 1
    assert {"take", "put", "clean", "heat", "cool", "use", "slice", "close"} <= set(verbs)


def test_offers_what_is_at_hand_and_no_examining_of_objects_in_view():
    assert after("go to shelf 2").admissible == [
        "examine shelf 1",
        "examine shelf 2",
        "go to fridge 1",
        "go to microwave 1",
        "inventory",
        "look",
        "take pen 1 from shelf 1",
    ]


def test_a_held_object_can_be_examined_and_put_only_where_it_fits():
    player = after("go to shelf 1", "take pen 1 from shelf 1", "go to fridge 1", "open fridge 1")
    assert [c for c in player.admissible if "pen 1" in c or "egg" in c] == ["examine pen 1"]
    assert player.step("inventory") == "You are carrying: a pen 1."


def test_a_closed_door_keeps_things_in():
    player = after("go to fridge 1")
    assert player.step("take egg 1 from fridge 1") == "Nothing happens."
    assert player.held is None


def test_the_goal_needs_the_treatment_and_cooling_undoes_heating():
    assert after(*FETCH, *HEAT, *DELIVER).won
    assert not after(*FETCH, *DELIVER).won
    assert not after(*FETCH, *HEAT, *COOL, *DELIVER).won
    assert after(*FETCH, COOL[1], "examine egg 1").observation == "This is a cold egg 1."


def test_one_play_leaves_the_game_as_it_was():
    game = replace(KITCHEN)
    after(*FETCH, *HEAT, *DELIVER, game=game)
    assert not after(*FETCH, *DELIVER, game=game).won
