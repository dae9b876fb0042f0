"""The commands that rate and steer, and what the reports make of ratings and roles."""

from random import Random

import pytest

from benchmarks import desk
from memcon_async import MemCon
from memcon_async.cli.report import gather, render
from tests.cli.store_helpers import cli, cli_json
from tests.cli.test_report import section
from tests.runtime.helpers import ask, exported, play


@pytest.fixture
async def memcon(path):
    async with MemCon.open(path) as memcon:
        await play(memcon, "wash the mug", "wash mug 1", id="first", success=None)
        await play(memcon, "feed the okapi", "feed okapi 1", id="far", scope="zoo", success=None)
        await (await memcon.begin("dry the mug", id="going")).flush()
        yield memcon


async def test_finding_rating_and_revising(memcon, path):
    lines = (await cli("episodes", path, "--status", "unrated")).stdout.splitlines()
    assert [line.split()[2:5] for line in lines] == [
        ["default", "first", "unrated"],
        ["zoo", "far", "unrated"],
    ]
    assert (await cli_json("episodes", path, "--scope", "zoo"))["task"] == "feed the okapi"
    for flags in [], ["--success", "--unrated"], ["--unrated", "--score", "1"]:
        await cli("finish", path, "first", *flags, code=2)
    assert (await cli_json("finish", path, "first", "--success", "--score", "0.5"))["score"] == 0.5
    assert "revise" in (await cli("finish", path, "first", "--failure", code=1)).stderr
    await cli("revise", path, "first", code=2)
    for command in "finish", "revise":
        await cli(command, path, "first", "--failure", "--success", code=2)
    assert (await cli("revise", path, "first", "--failure")).stdout == "first: failure.\n"
    assert (await cli("finish", path, "going", "--unrated")).stdout == "going: unrated.\n"
    await cli("revise", path, "nothing", "--success", code=3)
    assert (await memcon.lookup("first")).outcome.success is False
    assert [(e.policy, e.reward) async for e in memcon.history()] == [("thompson", -0.5)]
    assert "33.3% of 3 episodes with memory" in (await cli("stats", path)).stdout


async def test_pinning_replacing_and_deleting(memcon, path):
    old = await cli_json("remember", path, "Never shout.", "--pinned")
    await cli("remember", path, "Never sing.", "--pinned", "--token-budget", 20, code=2)
    new = await cli_json("remember", path, "Never sing.", "--pinned", "--replaces", old["id"])
    await memcon.sync()
    assert [it.text for it in (await ask(memcon, "Hi!")).insights] == ["Never sing."]
    assert "Never sing." in section(render(await gather(str(path), None)), "rules")
    await cli("delete", path, new["id"], input="n\n", code=5)
    await cli("delete", path, "nothing", "--yes", code=3)
    assert (await cli_json("delete", path, "far", input="y\n"))["scope"] == "zoo"
    assert await exported(memcon, "zoo") == []


async def test_no_verdict_where_the_rated_shares_could_explain_the_lift(path):
    """Memory changes nothing but how often pleased people say so."""
    rng = Random(0)
    async with MemCon.open(path, holdout=0.5, seed=0, policy="fixed:noop") as memcon:
        for _ in range(300):
            episode, success = await memcon.begin("wash the mug"), rng.random() < 0.5
            eager = success and not (await memcon.lookup(episode.id)).holdout
            if rng.random() < (1 if eager else 0.3):  # The rest are left open.
                await episode.finish(success=success)
        lift = (await memcon.stats()).lift
    assert (lift.difference > 0.2, lift.in_doubt, lift.low < 0) == (True, True, True)
    for command in "stats", "evaluate":
        assert "no verdict" in (await cli(command, path)).stdout
    found = await gather(str(path), None)
    assert found.verdict.headline == "The ratings cannot show whether memory is helping."
    assert f"{found.stats.rated.without_memory:.0%}" in section(render(found), "ratings")


async def test_the_judges_verdicts_stay_out_of_the_lift(path):
    async def flatter(prompt):
        return "SUCCESS"

    async with MemCon.open(path, holdout=0.5, seed=0, judge=flatter) as memcon:
        for n in range(30):
            await play(memcon, "wash the mug", "rinse", success=None, id=f"e{n}")
        await memcon.sync()
        assert (await memcon.stats()).lift is None
        for n in range(4):
            await memcon.finish(f"e{n}", success=n == 0)
    found = await gather(str(path), None)
    assert (found.verdict.lift, found.timeline.rows["success"].sum()) == (None, 1)
    assert "1 of 4 that both rated" in section(render(found), "ratings")
    assert "25% of 4 episodes" in (await cli("stats", path)).stdout


async def test_a_desk_learns_each_role_and_the_reports_show_it(path, monkeypatch):
    # The benchmark's desk, rated more often and with clearer effects, so that it is soon over.
    monkeypatch.setattr(desk, "RATED", 0.5)
    monkeypatch.setattr(desk, "LATEST", 20)
    monkeypatch.setattr(desk, "CHANCES", {"advisor": (0.1, 0.95), "reviewer": (0.95, 0.1)})
    found = await desk.measure(path, 400, seed=0, holdout=0.3)
    assert found["recalls_with_the_rule"] == found["found_by_their_own_customer"] == 400
    assert found["revised"]
    assert found["recalls_that_show_an_unrated_run"]
    assert found["a_rebuilt_policy_agrees"]
    assert set(found["prefers"]["reviewer"].values()) == {"noop"}
    assert "noop" not in found["prefers"]["advisor"].values()
    report = await gather(str(path), None)
    # The policy soon stops recalling for the reviewer, so that harm may be too small to be sure of.
    assert report.verdict.headline.startswith(("Memory helps the adv", "Memory is helping the adv"))
    assert "the policy recalls nothing" in section(render(report), "roles")
    assert "for <bdi>reviewer</bdi>" in section(render(report), "policy")
    roles = {role["name"]: role for role in (await cli_json("evaluate", path))["roles"]}
    assert roles["advisor"]["lift"]["low"] > 0 > roles["reviewer"]["lift"]["difference"]
    assert "The role 'reviewer'" in (await cli("evaluate", path)).stdout
