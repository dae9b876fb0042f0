import json
import re

import pytest
from typer.testing import CliRunner

from memcon_async.cli import app


@pytest.fixture
def memcon(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_keeps_its_three_promises_on_one_screen_as_the_readme_says(memcon, tmp_path, pytestconfig):
    printed = memcon("demo").stdout
    _, corrected, found, private = printed.split("\n\n")
    verdicts = re.findall("reviewer: (.*)", corrected)
    assert verdicts == ["Use metric units.", "Approved.", "Approved."]
    assert "When `channel` is outlet, as here, issue_credit succeeded" in found
    assert "  0 of them" in private
    assert len(printed.splitlines()) <= 24
    assert list(tmp_path.iterdir()) == []

    readme = (pytestconfig.rootpath / "README.md").read_text()
    quoted = set(readme.split("```text\n")[1].split("```")[0].splitlines())
    assert quoted - {"…"} <= set(printed.splitlines())


def test_the_store_is_kept_if_it_is_named(memcon):
    assert memcon("demo", "--store", "kept.db").exit_code == 0
    assert json.loads(memcon("stats", "kept.db", "--json").stdout)["episodes_finished"] == 63


def test_a_named_file_that_exists_is_refused(memcon, tmp_path):
    (tmp_path / "notes.db").write_text("mine")
    done = memcon("demo", "--store", "notes.db")
    assert (done.exit_code, (tmp_path / "notes.db").read_text()) == (2, "mine")
    assert "notes.db exists" in done.stderr


def test_version(memcon):
    assert re.fullmatch(r"memcon-async \d+\.\d+\.\d+\n", memcon("--version").stdout)
