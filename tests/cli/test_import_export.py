import gzip
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memcon_async import MemCon, UsageError, limits
from memcon_async.cli._json_file import JsonFile
from tests.cli.store_helpers import cli, cli_json

RUNS = [
    {"task": task, "steps": [{"action": "wash", "observation": "a\u2028b"}], "success": True}
    for task in ("wash the café's mug", "洗杯子", "wash the plate")
]
LINES = [json.dumps(run, ensure_ascii=False) for run in RUNS]
GOOD = LINES[0]


class Trickle(io.BytesIO):
    """Gives a few bytes a read, so that the window ends inside every kind of token."""

    def read(self, size):
        return super().read(4 if self.tell() == 0 else 3)


async def stored(path):
    async with MemCon.open(path) as memcon:
        return [{key: record[key] for key in RUNS[0]} async for record in memcon.export()]


async def test_the_four_run_files_import_once_and_survive_a_round_trip(data_dir, path, tmp_path):
    files = {"alfworld_runs": 134, "fever_runs": 100, "pddl_runs": 60, "tau_airline_chats": 200}
    for name, count in files.items():
        assert (await cli_json("import", path, data_dir / f"{name}.jsonl"))["added"] == count
    for name, count in files.items():
        again = await cli_json("import", path, data_dir / f"{name}.jsonl")
        assert again == {"scope": "default", "read": count, "added": 0, "known": count}
    export = (await cli("export", path)).stdout
    assert export.count('"kind": "episode"') == 494
    await cli("import", tmp_path / "new.db", "-", input=export)
    assert (await cli("export", tmp_path / "new.db")).stdout == export


@pytest.mark.parametrize(
    "content",
    [
        pytest.param("\n".join(LINES).encode(), id="clean"),
        pytest.param("\r\n".join(["", *LINES, " ", ""]).encode("utf-8-sig"), id="Notepad"),
        pytest.param("\r\n".join(LINES).encode("utf-16"), id="PowerShell"),
        pytest.param(b"".join(f"{line}\n\n".encode("utf-8-sig") for line in LINES), id="joined"),
        pytest.param(json.dumps(RUNS).encode(), id="array"),
        pytest.param(json.dumps(RUNS, indent=2).encode("utf-8-sig"), id="indented array"),
        pytest.param(json.dumps([run | {"model": [1]} for run in RUNS]).encode(), id="extra keys"),
    ],
)
async def test_a_file_reads_the_same_however_it_was_saved(path, tmp_path, content):
    (tmp_path / "runs").write_bytes(content)
    assert "Imported 3 records" in (await cli("import", path, tmp_path / "runs")).stdout
    assert await stored(path) == RUNS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f'{GOOD}\n\n{{"task": "dry"}}\n{GOOD}', "line 3 (record 2): it has no 'steps'"),
        (f"{GOOD}\n" * 300 + "7", "line 301: it must be an object"),
        (
            f'[\n{GOOD},\n\n{{\n"messages": []\n}}]',
            "line 4 (record 2): the chat has no user message",
        ),
        (f"{GOOD}\n{GOOD[:20]}\n{GOOD}", "line 2: it is not valid JSON"),
        (f"{GOOD}\n{GOOD[:-1]}\n{GOOD}", "line 2: it is not valid JSON (Expecting ',' delimiter"),
        (f"{GOOD}\n{GOOD[:20]}", "line 2: it is not valid JSON (Unterminated string"),
        (f"[{GOOD},\n{GOOD}", "line 2: the file ends before the array's closing ]"),
        ('[]\n[\n{"role": "user", "content": "a"},\n7]', "line 3 (record 1): message 2: it must"),
        ('{"resourceSpans": []}\n{"resourceSpans": 1}', "line 2: resourceSpans must be a list"),
        (f"[{GOOD}\n{GOOD}]", "line 2: a comma"),
        ('{"a":' * 100_000, "line 1: it nests too deeply"),
        (f"{GOOD}\n".encode() + GOOD.encode("cp1252", "ignore"), "line 2: it is not utf-8 text"),
    ],
    ids=range(12),
)
async def test_a_fault_is_named_by_line_and_nothing_is_imported(path, content, message):
    assert message in (await cli("import", path, "-", input=content, code=2)).stderr
    assert await stored(path) == []


@pytest.mark.parametrize(
    "record",
    [
        '{"task": "' + "x" * 9_000_000 + '"}',
        '{"steps": [' + "{},\n" * 2_000_000 + "{}]}",
        "[" + '{"role": "user", "content": "a"},' * 250_000 + "{}]",
    ],
    ids=["text", "steps", "chat"],
)
def test_a_record_past_the_limit_is_refused_without_reading_it_all(monkeypatch, record):
    monkeypatch.setattr(limits, "RECORD_CHARACTERS", 600_000)
    file = JsonFile(source := io.BytesIO(f"{GOOD}\n{record}".encode()))
    with pytest.raises(UsageError, match="line 2: it is over the limit of 600,000 characters"):
        list(file)
    assert source.tell() < 1_000_000


def test_the_limit_is_on_each_record_and_not_on_their_array(monkeypatch):
    monkeypatch.setattr(limits, "RECORD_CHARACTERS", len(GOOD))
    assert len(list(JsonFile(Trickle(f"[{GOOD}, {GOOD},\n{GOOD}]".encode())))) == 3


async def test_a_packed_file_is_read_and_a_cut_one_refused(path, tmp_path):
    packed, file = gzip.compress("\n".join(LINES).encode()), tmp_path / "runs.jsonl.gz"
    file.write_bytes(packed[:-9])
    assert "cannot be read" in (await cli("import", path, file, code=2)).stderr
    file.write_bytes(packed)
    await cli("import", path, file)
    assert await stored(path) == RUNS


async def test_a_missing_file_creates_no_store(path, tmp_path):
    assert "runs cannot be read" in (await cli("import", path, tmp_path / "runs", code=2)).stderr
    assert not path.exists()


async def test_progress_goes_to_standard_error(path, monkeypatch):
    monkeypatch.setattr("memcon_async.cli._log_file._RECORDS_A_LINE", 2)
    result = await cli("import", path, "-", "--json", input="\n".join(LINES))
    assert (result.stderr, json.loads(result.stdout)["added"]) == ("Read 2 records\n", 3)


scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
objects = st.lists(st.dictionaries(st.text(), scalars | st.lists(scalars)), max_size=4)


@settings(max_examples=40, deadline=None, database=None)
@given(objects, st.booleans(), st.sampled_from([None, 1]), st.booleans())
def test_records_and_lines_do_not_depend_on_where_a_read_ends(records, array, indent, ascii):
    texts = [json.dumps(record, indent=indent, ensure_ascii=ascii) for record in records]
    content = "[" + ",\n".join(texts) + "]" if array else "\n".join(texts)
    file = JsonFile(Trickle(content.encode()))
    lines = [1 + sum(text.count("\n") + 1 for text in texts[:n]) for n in range(len(texts))]
    assert [(record, file.line) for record in file] == list(zip(records, lines, strict=True))


@pytest.mark.parametrize(("opening", "between"), [("", "\n"), ("[", ",")])
def test_a_record_or_a_fault_comes_without_reading_the_rest(opening, between):
    content = opening + between.join([GOOD, '{"task": oops}', *[GOOD] * 50_000])
    records = iter(JsonFile(source := io.BytesIO(content.encode())))
    assert next(records) == RUNS[0]
    with pytest.raises(UsageError, match="Expecting value"):
        next(records)
    assert source.tell() < len(content) / 10
