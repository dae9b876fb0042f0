import json

import pytest
from typer.testing import CliRunner

from memcon_async.cli import app


def sim(*arguments):
    return CliRunner().invoke(app, ["bench", "sim", "--episodes", "8", "--seeds", "2", *arguments])


def test_json_has_a_row_for_each_case_whatever_the_jobs():
    arguments = ("--world", "hurts", "--ask", "task", "-p", "fixed:noop,thompson", "--json")
    printed = sim(*arguments).stdout
    rows = json.loads(printed)["results"]
    assert [(row["policy"], row["in_flight"]) for row in rows] == [
        (policy, count) for count in (1, 64) for policy in ("fixed:noop", "thompson")
    ]
    assert rows[0]["gap_closed"] == {"mean": 1, "margin": 0}
    assert sim(*arguments, "--jobs", "2").stdout == printed


def test_the_table():
    result = sim("--world", "hurts", "--in-flight", "1", "-p", "fixed:noop")
    assert result.stdout.count("100.0 ±0.0") == 2


@pytest.mark.parametrize(
    ("option", "value", "hint"),
    [
        ("--world", "moon", "differs"),
        ("--policy", "greedy", "thompson"),
        ("--ask", "often", "task"),
        ("--world", "", "need a value"),
        ("--in-flight", "many", "whole numbers"),
        ("--in-flight", "0", "at least 1"),
    ],
)
def test_bad_options(option, value, hint):
    result = sim(option, value)
    assert result.exit_code == 2
    assert hint in result.stderr
