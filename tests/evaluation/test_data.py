import json
from collections import Counter

import pytest

from memcon_async import UsageError
from memcon_async.evaluation import Player, load_games, load_runs

RUN = json.dumps({"task": "put a caf\u00e9\u2028cup away", "steps": [], "success": True})


@pytest.fixture
def one_game(games_dir, tmp_path):
    source = min(games_dir.glob("*/valid_train/pick_and_place_simple*/*/game.tw-pddl"))
    path = tmp_path / source.relative_to(games_dir)
    path.parent.mkdir(parents=True)
    path.write_bytes(source.read_bytes())
    return path


def test_the_archive_and_an_unpacked_folder_hold_the_same_games(alfworld_games, games_dir):
    splits = Counter(game.name.split("/")[0] for game in alfworld_games)
    assert splits == {"valid_seen": 140, "valid_train": 200, "valid_unseen": 134}
    assert load_games(games_dir, ["valid_seen"]) == alfworld_games[:140]


def test_the_newer_releases_wording_is_taken_from_the_file(one_game, tmp_path):
    text = one_game.read_text().replace("put {o} in/on {r}", "move {o} to {r}")
    text = text.replace("You put the {o.name} in/on", "You move the {o.name} to")
    one_game.write_text(text, encoding="utf-8-sig")
    [game] = load_games(tmp_path)
    portable = game.traits["pickupable"]
    place, thing = min(
        (place, thing)
        for place in game.spots.keys() - game.traits["openable"]
        for thing in portable.intersection(game.contents.get(place, ()))
        if (game.kinds[place], game.kinds[thing]) in game.fits
    )
    player = Player(game)
    player.step(f"go to {place}")
    player.step(f"take {thing} from {place}")
    assert player.step(f"move {thing} to {place}") == f"You move the {thing} to the {place}."


def test_unsolvable_games_are_left_out(one_game, tmp_path):
    one_game.write_text(json.dumps(json.loads(one_game.read_text()) | {"solvable": False}))
    with pytest.raises(UsageError, match="Found no games"):
        load_games(tmp_path)


@pytest.mark.parametrize("content", ["", "[]", "{}", '{"pddl_problem": "(define)"}'])
def test_a_damaged_game_is_named(tmp_path, content):
    (folder := tmp_path / "valid_seen" / "task" / "trial").mkdir(parents=True)
    (folder / "game.tw-pddl").write_text(content)
    with pytest.raises(UsageError, match="valid_seen/task/trial"):
        load_games(tmp_path)


def test_a_truncated_archive_is_refused(data_dir, tmp_path):
    name = "alfworld_games.tar.xz"
    (tmp_path / name).write_bytes((data_dir / name).read_bytes()[:30_000])
    with pytest.raises(UsageError, match="Cannot read the games"):
        load_games(tmp_path)


def test_runs_read_the_same_with_a_bom_crlf_and_blank_lines(tmp_path):
    path = tmp_path / "runs.jsonl"
    line = json.dumps(json.loads(RUN), ensure_ascii=False)
    path.write_bytes(f"\ufeff{line}\r\n\r\n{line}\r\n".encode())
    assert load_runs(path) == [json.loads(RUN)] * 2


@pytest.mark.parametrize("line", ["{", "[]", '{"task": "x"}'])
def test_a_bad_run_is_named_by_its_line(tmp_path, line):
    path = tmp_path / "runs.jsonl"
    path.write_text(f"{RUN}\n{line}\n")
    with pytest.raises(UsageError, match="Line 2"):
        load_runs(path)
