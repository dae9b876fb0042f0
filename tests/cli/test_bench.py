import json

import pytest
from typer.testing import CliRunner

from memcon_async.cli import app
from tests.evaluation.scripted_provider import serve


@pytest.fixture
def bench(data_dir, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(arguments, data=data_dir):
        command = ["bench", "alfworld", "--data", str(data), *arguments.split()]
        return CliRunner().invoke(app, command, catch_exceptions=False)

    return run


def test_json_holds_each_seed_and_the_curve(bench):
    done = bench("--split valid_train --games 6 --seeds 2 -p fixed:shallow,ucb --json")
    report = json.loads(done.stdout)
    assert (report["games"], report["imported_runs"], report["baseline"]) == (6, 134, "none")
    none, shallow, ucb = report["policies"]
    assert (none["difference"], none["recalled_tokens"], ucb["name"]) == (None, 0, "ucb")
    assert (len(shallow["success_by_seed"]), len(shallow["curve"])) == (2, 6)
    assert shallow["difference"]["mean"] == pytest.approx(shallow["success"] - none["success"])
    assert shallow["recalled_characters"] > shallow["recalled_tokens"] > 0


def test_a_table_from_an_unpacked_folder(bench, games_dir):
    options = "--setup cold --split valid_train --games 3 --seeds 1 --ask step --no-goal-types"
    done = bench(f"{options} -p random", games_dir)
    assert done.exit_code == 0, done.stderr
    assert "3 games, 1 seed, 50 steps, one recall a step, no goal types" in done.stdout
    assert "not an LLM" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("--split valid_unseen", "134 of the games"), ("--split test", "valid_seen")],
)
def test_a_wrong_request_gets_a_plain_error(bench, arguments, message):
    done = bench(arguments)
    assert (done.exit_code, done.stdout) == (2, "")
    assert message in " ".join(done.stderr.split())


def test_a_model_is_paid_once(bench, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "not-a-real-key")
    with serve() as server:
        options = f"--games 2 --max-steps 2 -p ucb --json --model scripted --base-url {server.url}"
        first = json.loads(bench(options).stdout)
        asked = len(server.requests)
        assert json.loads(bench(options).stdout) == first
        assert len(server.requests) == asked
    assert [policy["input_tokens"] for policy in first["policies"]] == [200, 200]
