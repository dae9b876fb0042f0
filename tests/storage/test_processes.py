"""Short forms of the runs in benchmarks/soak.py, each of which checks its own promises."""

from benchmarks import soak


def test_four_processes_learn_as_one(store):
    assert soak.together(store, episodes=280)["finished"] == 280


def test_kills_lose_and_double_nothing(store):
    assert soak.kill(store, rounds=3)["finished"] > 0


def test_server_restarts_lose_and_double_nothing(postgres, postgres_url):
    assert soak.restart(postgres_url, postgres, rounds=2, workers=2)["retried_finishes"] > 0
