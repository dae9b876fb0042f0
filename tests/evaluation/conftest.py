import pytest

from memcon_async.evaluation import load_games, load_runs


@pytest.fixture(scope="session")
def alfworld_games(data_dir):
    return load_games(data_dir)


@pytest.fixture(scope="session")
def alfworld_runs(data_dir):
    return load_runs(data_dir / "alfworld_runs.jsonl")
