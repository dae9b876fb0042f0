import asyncio
import json

from typer.testing import CliRunner

from memcon_async import MemCon
from memcon_async.cli import app


def logged(path, episodes, **options):
    """A store in whose traffic only `deep` wins."""

    async def fill():
        async with MemCon.open(path, seed=0, **options) as memcon:
            await memcon.remember("rinse the mug first")
            for _ in range(episodes):
                async with memcon.episode("clean a mug") as episode:
                    recall = await episode.recall()
                    await episode.finish(success=recall.action == "deep")

    asyncio.run(fill())
    return path


def evaluate(*arguments):
    result = CliRunner().invoke(app, ["evaluate", *map(str, arguments)])
    return result.exit_code, " ".join(result.output.split())


def test_it_finds_the_winning_action_and_the_lift(tmp_path):
    store = logged(tmp_path / "m.db", 140, policy="random", holdout=0.1)
    report = json.loads(evaluate(store, "--json")[1])
    found = {estimate["action"]: estimate for estimate in report["estimates"]}
    assert (found["deep"]["success"], found["noop"]["success"]) == (1, 0)
    assert found["deep"]["low"] > found["noop"]["high"]
    assert report["episodes"] + report["holdout_episodes"] == 140
    assert found["deep"]["episodes"] == report["episodes"]
    assert report["lift"]["difference"] == report["success"] > 0
    text = evaluate(store)[1]
    for words in ("deep 100.0%", "effective sample size", "Lift: +", "logged memory as given"):
        assert words in text
    assert "no finished episode" in evaluate(store, "--scope", "other")[1]


def test_it_says_that_a_deterministic_log_supports_nothing(tmp_path):
    store = logged(tmp_path / "m.db", 30, policy="ucb")
    estimates = json.loads(evaluate(store, "--json")[1])["estimates"]
    assert [estimate["success"] for estimate in estimates] == [None] * 9
    assert "cannot support an estimate" in evaluate(store)[1]


def test_a_missing_store_is_an_error_and_is_not_created(tmp_path):
    code, text = evaluate(tmp_path / "absent.db")
    assert code != 0
    assert "error:" in text
    assert not list(tmp_path.iterdir())
