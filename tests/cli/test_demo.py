import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from memcon_async.cli import app


@pytest.fixture
def memcon(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_shows_a_gain_and_leaves_a_store_beside_the_users_file(memcon, tmp_path):
    (tmp_path / "memcon-demo.db").write_text("mine")
    done = memcon("demo", "--tasks", "120")
    assert done.exit_code == 0, done.stderr
    assert float(re.search(r"95% interval (\S+)", done.stdout)[1]) > 0
    assert (tmp_path / "memcon-demo.db").read_text() == "mine"

    stats, report, explain = map(shlex.split, re.findall(r"(?m)^  memcon (.*)", done.stdout))
    assert stats == ["stats", "memcon-demo-2.db"]
    assert report == ["report", "memcon-demo-2.db", "-o", "report.html"]
    totals = json.loads(memcon(*stats, "--json").stdout)
    assert totals["episodes_finished"] == 120
    assert totals["lift"]["holdout_episodes"] > 0
    assert "Decision 0" in memcon(*explain).stdout


def test_a_later_customer_gets_the_readmes_recall_and_nothing_of_the_firsts(memcon, pytestconfig):
    first, later = memcon("demo", "--tasks", "20").stdout.split("\n\n")[1:3]
    readme = (pytestconfig.rootpath / "README.md").read_text()
    quoted = set(readme.split("```text\n")[1].split("```")[0].splitlines())
    assert quoted - {"…"} <= {line.strip() for line in later.splitlines()}
    theirs = re.search(r"(c-\d+): .*(A\d+).*One (\w+) for (\w+) (\w+), \d+ (\w+)", first, re.S)
    recalled = later[later.index("[recalled memory") : later.index("[end of recalled memory]")]
    assert [value for value in theirs.groups() if value in recalled] == []
    calls = [int(re.search(r"Solved after (\d+)", chat)[1]) for chat in (first, later)]
    assert calls[1] < calls[0]


def test_a_named_file_that_exists_is_refused(memcon, tmp_path):
    (tmp_path / "notes.db").write_text("mine")
    done = memcon("demo", "--store", "notes.db")
    assert (done.exit_code, (tmp_path / "notes.db").read_text()) == (2, "mine")
    assert "notes.db exists" in done.stderr


def test_the_next_commands_run_when_memcon_is_not_on_the_path(tmp_path):
    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, env={"PATH": ""}, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode()

    printed = run(Path(sys.executable).with_name("memcon"), "demo", "--tasks", "20")
    assert "20 finished" in run(*shlex.split(printed.splitlines()[-3]))


def test_version(memcon):
    assert re.fullmatch(r"memcon-async \d+\.\d+\.\d+\n", memcon("--version").stdout)
