"""`memcon bench rules`, through files and with a model."""

import json

import pytest

from memcon_async.evaluation.rules import ARMS, KINDS, NO_RULE, draw_firm
from tests.cli.store_helpers import cli, cli_json
from tests.evaluation.scripted_provider import completion, serve

FIRMS = [draw_firm(0, number) for number in range(len(KINDS))]
RIGHT = [{"id": firm.id, "answer": firm.example} for firm in FIRMS]


@pytest.fixture
async def command(tmp_path):
    """The command, once it has written the prompts of two arms."""
    command = "bench", "rules", tmp_path
    said = await cli(*command, "--firms", len(FIRMS), "--arm", "none,raw")
    assert "raw.answers.jsonl lacks 13 of its answers" in said.stdout
    return command


def write(file, rows):
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))


async def test_every_arm_has_a_file_with_each_firm_once(tmp_path):
    await cli("bench", "rules", tmp_path / "new", "--firms", 2)
    for arm in ARMS:
        lines = (tmp_path / "new" / f"{arm}.prompts.jsonl").read_text("utf-8").splitlines()
        rows = list(map(json.loads, lines))
        assert [row["id"] for row in rows] == [firm.id for firm in FIRMS[:2]]
        assert all(row.keys() == {"id", "prompt"} for row in rows)


async def test_files_of_answers_are_scored(command, tmp_path):
    (tmp_path / "none.answers.jsonl").write_text(json.dumps(RIGHT, indent=1), "utf-8-sig")
    wrong = [{"id": firm.id, "answer": "?"} for firm in FIRMS if firm.kind in ("whim", "query")]
    write(tmp_path / "raw.answers.jsonl", wrong)
    none, raw = (await cli_json(*command, "--score")).values()
    assert [none[kind]["right"] for kind in KINDS] == [1] * len(KINDS)
    assert (raw["all"]["answered"], raw["all"]["right"], raw[NO_RULE]["harmed"]) == (2, 0, 1)
    rows = [" ".join(it.split()) for it in (await cli(*command, "--score")).stdout.splitlines()]
    assert "harmed, with no rule 0 1" in rows
    assert any(row.startswith("all 13/13 (0) 0/13") for row in rows)
    assert "has answers for none" in (await cli(*command, "--seed", 1, code=2)).stderr


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([{"id": "0-99-abc", "answer": "a"}], "but no such prompt"),
        (RIGHT[:1] * 2, "record 2 repeats the id"),
        ([RIGHT[0] | {"answer": None}], "record 1 needs an `id` and its `answer`"),
    ],
)
async def test_a_bad_answer_is_named(command, tmp_path, rows, cause):
    write(tmp_path / "raw.answers.jsonl", rows)
    assert cause in (await cli(*command, "--score", code=2)).stderr


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--arm", "../best"], "There is no arm"),
        (["--score"], "none.prompts.jsonl"),
        (["--score", "--model", "m"], "not both"),
    ],
)
async def test_a_bad_option_writes_nothing(tmp_path, options, cause):
    assert cause in (await cli("bench", "rules", tmp_path, *options, code=2)).stderr
    assert list(tmp_path.iterdir()) == []


async def test_a_model_sits_it_and_a_run_that_was_cut_off_resumes(tmp_path):
    def answer(prompt):
        return completion(next(it.example for it in FIRMS if prompt.endswith(str(it.new))))

    with serve() as server:
        command = "bench", "rules", tmp_path, "--firms", 3, "--arm", "none,raw", "--model", "m"
        command += "--base-url", server.url, "--replies", tmp_path / "replies.db"
        server.script = lambda prompt: (400, {}) if len(server.requests) == 5 else answer(prompt)
        await cli(*command, code=1)
        tallies = await cli_json(*command)
    assert [rows["all"]["right"] for rows in tallies.values()] == [3, 3]
    assert len(server.requests) == 7
    assert await cli_json(*command[:3], "--score") == tallies
