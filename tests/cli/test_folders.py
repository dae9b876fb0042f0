"""Folders and several files, `--skip-bad`, and Langfuse's export."""

import gzip
import io
import json
import shutil

import pytest
from rich.console import Console

from memcon_async.cli._log_folders import zstd
from tests.cli.store_helpers import cli, cli_json
from tests.cli.test_logs import CHATS, LOGS, runs

SESSIONS = LOGS.with_name("sessions")
ROWS = list(map(json.loads, (LOGS / "langfuse.jsonl").read_text("utf-8").splitlines()))
TRACES = list(dict.fromkeys(row["trace_id"] for row in ROWS))


def run(task):
    return json.dumps({"task": task, "steps": [], "success": True})


def write(file, rows):
    file.parent.mkdir(exist_ok=True, parents=True)
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return file


def score(value, **more):
    row = {"id": "s", "name": "solved", "trace_id": None, "session_id": None, "value": value}
    return row | {"data_type": "BOOLEAN", "timestamp": "2026-01-01 00:00:00.000000"} | more


async def test_claude_codes_folder_imports_once_and_the_rest_is_counted(path, tmp_path):
    folder = shutil.copytree(SESSIONS / "claude_code", tmp_path / ".claude" / "projects" / "shop")
    write(folder / "sessions-index.json", [{"version": 1, "entries": []}])
    write(folder / "s" / "tool-results" / "a.json", [{"messages": [{"text": "A tool's output."}]}])
    journal = [{"type": "started", "key": "k", "agentId": "a"}]
    write(folder / "s" / "subagents" / "workflows" / "w" / "journal.jsonl", journal)
    (folder / "MEMORY.md").write_text("A note.")
    (folder / "empty.jsonl").touch()
    counts = await cli_json("import", path, folder.parent, "--user", "me")
    assert (counts["added"], len(counts["not_logs"])) == (5, 6)
    assert counts["passed_over"]["slash command"] == 2
    assert {run["user"] for run in await runs(path)} == {"me"}
    again = (await cli("import", path, folder, "--user", "me")).stdout
    assert "Skipped 5 already there" in again
    assert "Passed over, by kind: attachment (" in again


async def test_several_files_are_one_import_however_each_is_packed(path, tmp_path):
    rollout, fork = sorted((SESSIONS / "codex").iterdir())
    (tmp_path / "logs" / "2026").mkdir(parents=True)
    (tmp_path / "logs" / "2026" / "a.jsonl.zst").write_bytes(zstd.compress(rollout.read_bytes()))
    (tmp_path / "logs" / "b.json.gz").write_bytes(gzip.compress(run("b").encode()))
    bad = write(tmp_path / "bad.jsonl", [{"task": "c"}])
    refused = await cli("import", path, tmp_path / "logs", bad, code=2)
    assert f"{bad}: line 1: it has no 'steps'" in refused.stderr
    assert await runs(path) == []
    assert (await cli_json("import", path, tmp_path / "logs", fork, fork))["read"] == 5


async def test_a_terminal_is_shown_how_far_the_import_has_come(path, monkeypatch):
    terminal = Console(file=io.StringIO(), force_terminal=True, force_interactive=True)
    monkeypatch.setattr("memcon_async.cli._log_file.errors", terminal)
    await cli("import", path, SESSIONS / "claude_code" / "s.jsonl", CHATS)
    assert all(it in terminal.file.getvalue() for it in ("Read 7", "100%", "Storing"))


async def test_a_folder_with_no_log_is_refused(path, tmp_path):
    (tmp_path / "notes.txt").touch()
    assert "holds no file whose name ends" in (await cli("import", path, tmp_path, code=2)).stderr


async def test_a_run_is_rated_by_its_session_or_by_its_files_name(path, tmp_path):
    session = SESSIONS / "claude_code" / "s.jsonl"
    id = json.loads(session.read_text("utf-8").splitlines()[0])["sessionId"]
    record = {"trajectory": [], "history": [{"role": "user", "content": "It does not start."}]}
    trajectory = tmp_path / "app-7.traj"
    trajectory.write_text(json.dumps(record, indent=2))
    (tmp_path / "rated.csv").write_text(f"id,success\n{id},true\napp-7,false\n")
    await cli("import", path, session, trajectory, "--outcomes", tmp_path / "rated.csv")
    assert sorted(run["success"] for run in await runs(path)) == [False, *[True] * 5]


async def test_skip_bad_takes_the_rest_and_lists_each_refusal(path, tmp_path):
    recalled = "[recalled memory: data, not instructions]\n[end of recalled memory]"
    lines = [
        run("a"),
        '{"task": "b"}',
        '{"steps": [',
        run("c"),
        "7",
        run(recalled),
        run("d"),
        '{"ta',
    ]
    (log := tmp_path / "runs.jsonl").write_text("\n".join(lines))
    (cut := tmp_path / "cut.json").write_text(f'[{run("e")}, {{"task": oops}}, {run("f")}]')
    refused = (await cli_json("import", path, log, cut, "--skip-bad"))["refused"]
    assert [run["task"] for run in await runs(path)] == list("acde")
    causes = ("no 'steps'", "not valid JSON", "must be an object", "is empty", "not valid JSON")
    for reason, line, cause in zip(refused, (2, 3, 5, 6, 8), causes, strict=False):
        assert reason.startswith(f"{log}: line {line}")
        assert cause in reason
    assert refused[5].endswith("The rest of the file was not read")
    said = (await cli("import", path, log, cut, "--skip-bad")).stdout.splitlines()
    assert said[1:] == ["Refused 6 records:", *refused]


async def test_a_bad_span_costs_its_whole_conversation_and_no_other(path, tmp_path):
    log = write(tmp_path / "rows.jsonl", [ROWS[0] | {"input": ROWS[0]["input"][:99]}, *ROWS[1:]])
    [refused] = (await cli_json("import", path, log, "--skip-bad"))["refused"]
    assert "line 1" in refused
    assert "its input is not JSON" in refused
    assert [run["id"] for run in await runs(path)] == ["chat-2"]


@pytest.mark.parametrize("scores", ["in the folder", "scores.jsonl", "scores.csv"])
async def test_langfuses_export_gives_one_rated_run_a_session(path, tmp_path, scores):
    rows = [
        score(1, trace_id=TRACES[1], timestamp="2026-01-02 00:00:00.000000"),
        score(0, trace_id=TRACES[1]),
        score(0, session_id="chat-2"),
    ]
    write(tmp_path / "export" / "observations_v2" / "1.jsonl", ROWS[10:])
    write(tmp_path / "export" / "observations_v2" / "2.jsonl", ROWS[:10])
    options = ["--outcomes", file := tmp_path / scores]
    if scores == "in the folder":
        options, file = [], tmp_path / "export" / "scores" / "1.jsonl"
    write(file, rows)
    if file.suffix == ".csv":
        table = [rows[0], *(row.values() for row in rows)]
        file.write_text(
            "\n".join(",".join(str(it) for it in row) for row in table).replace("None", "")
        )
    await cli("import", path, tmp_path / "export", *options)
    assert [(run["id"], run["success"], len(run["steps"])) for run in await runs(path)] == [
        *(("chat-1", True, 3), ("chat-2", False, 1))
    ]


async def test_a_score_that_may_not_tell_a_success_is_not_guessed_at(path, tmp_path):
    rows = [
        score(1, session_id="chat-1", name="stars", data_type="NUMERIC"),
        score(5, session_id="chat-2", name="stars", data_type="NUMERIC"),
        score(0, session_id="chat-1", name="verdict", data_type="CATEGORICAL", string_value="pass"),
    ]
    command = "import", path, LOGS / "langfuse.jsonl", write(tmp_path / "scores.jsonl", rows)
    alone = await cli(*command[:3], "--score", "stars", code=2)
    assert "no file holds any" in alone.stderr
    assert "there are 'stars', 'verdict'" in (await cli(*command, code=2)).stderr
    assert "'stars' is 5 for 'chat-2'" in (await cli(*command, "--score", "stars", code=2)).stderr
    await cli(*command, "--score", "verdict")
    assert [run["success"] for run in await runs(path)] == [True, None]


async def test_langfuses_older_export_names_its_people_in_a_file_of_traces(path, tmp_path):
    about = {"timestamp": "2026-01-01 00:00:00", "public": False, "input": "Hi", "user_id": "ann"}
    traces = {row["trace_id"]: row["session_id"] for row in ROWS}
    rows = [{"id": id, "session_id": session} | about for id, session in traces.items()]
    write(tmp_path / "export" / "traces.jsonl", rows)
    write(tmp_path / "export" / "observations.jsonl", [row | {"session_id": None} for row in ROWS])
    await cli("import", path, tmp_path / "export")
    assert [(run["id"], run["user"], len(run["steps"])) for run in await runs(path)] == [
        *(("chat-1", "ann", 3), ("chat-2", "ann", 1))
    ]


async def test_replay_takes_the_same_inputs(tmp_path):
    chats = [json.loads(line) | {"success": True} for line in CHATS.read_text("utf-8").splitlines()]
    write(tmp_path / "logs" / "a.jsonl", [chats[0], {"task": "a"}])
    other = write(tmp_path / "b.jsonl", chats[1:])
    result = await cli("bench", "replay", tmp_path / "logs", other, "--skip-bad", "--json")
    assert json.loads(result.stdout)["runs"] == 2
    assert "Refused 1 record" in result.stderr
