"""The logs that each SDK wrote of the same two conversations, and tables of their outcomes."""

import json
from pathlib import Path

import pytest

from memcon_async import MemCon
from tests.cli.store_helpers import cli, cli_json
from tests.runtime.helpers import ask, exported

LOGS = Path(__file__).parent.parent / "records" / "logs"
CHATS = LOGS / "openai_chat.jsonl"
SCORES = "id,success,score\nchat-1,true,0.75\nchat-2,false,\n"
TASK = "Cancel booking Q7 or R2, whichever goes to Zürich."


@pytest.fixture
def table(tmp_path):
    def table(content=SCORES):
        file = tmp_path / "scores.csv"
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return "--outcomes", file

    return table


async def runs(path):
    async with MemCon.open(path) as memcon:
        return [record for record in await exported(memcon) if record["kind"] == "episode"]


@pytest.mark.parametrize("log", sorted(LOGS.glob("*.jsonl")), ids=lambda log: log.stem)
async def test_every_format_gives_the_same_runs(path, table, log):
    assert (await cli_json("import", path, log, *table()))["added"] == 2
    assert (await cli_json("import", path, log, *table()))["added"] == 0
    good, bad = await runs(path)
    assert (good["id"], good["task"], good["success"], good["score"]) == (
        "chat-1",
        TASK,
        True,
        0.75,
    )
    assert good["steps"] == [
        {"action": 'get_booking({"id": "Q7"})', "observation": '{"id": "Q7", "to": "Zürich"}'},
        {"action": 'get_booking({"id": "R2"})', "observation": '{"id": "R2", "to": "Oslo"}'},
        {"action": 'cancel({"id": "Q7"})', "observation": "cancelled"},
    ]
    assert [tuple(turn.values()) for turn in good["dialogue"]] == [
        ("system", "You are an airline's agent.", 0),
        ("user", TASK, 0),
        ("assistant", "I will look.", 0),
        ("assistant", "Q7 goes to Zürich. Shall I cancel it?", 2),
        ("user", "Yes, please.", 2),
        ("assistant", "It is cancelled.", 3),
    ]
    [step] = bad["steps"]
    assert (bad["id"], bad["success"], step["action"]) == ("chat-2", False, 'cancel({"id": "Z9"})')
    assert step["observation"].endswith("no such booking")  # Gemini's SDK adds words of its own.
    assert step.get("failed", False) == ("openai" not in log.stem)  # OpenAI has no mark for it.


@pytest.mark.parametrize(
    "content",
    [
        pytest.param("ID;Success;Score\r\nchat-1;TRUE;0,75\r\nchat-2;FALSE;\r\n;;\r\n", id="Excel"),
        pytest.param(f"sep=,\nRatings for May,,\n\n{SCORES}".encode("utf-8-sig"), id="title"),
        pytest.param(SCORES.replace(",", "\t").encode("utf-16"), id="Unicode text"),
        pytest.param(
            'note, "id", score, success\n"a,\nb", chat-1 , 75%, yes\n,chat-2,,0', id="typed"
        ),
        pytest.param(f"{SCORES}\ufeff{SCORES}chat-3,,\n", id="joined"),
    ],
)
async def test_a_table_reads_the_same_however_it_was_saved(path, table, content):
    counts = await cli_json("import", path, CHATS, *table(content))
    assert (counts["runs_matched"], counts["runs_unmatched"], counts["outcomes_unmatched"]) == (
        2,
        0,
        0,
    )
    assert [(run["success"], run["score"]) for run in await runs(path)] == [
        (True, 0.75),
        (False, None),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("chat-1,true\n", "no header with the columns `id` and `success`"),
        ("id,success,Success\n", "line 1: two columns are named success"),
        ("id,success\nchat-1,true\n\nchat-2,maybe\n", "line 4: success must be true or false"),
        ("id,score\nchat-1,1\nchat-2,0.5\n", "line 3: a score of 0.5 could be a success or a"),
        ("id,success,score\nchat-1,true,4\n", "line 2: score must be a number from 0 to 1"),
        ("id,success,score\nchat-1,true,0,75\n", "line 2: it has more cells than the header"),
        ("id,success\nchat-1,1\nchat-1,0\n", "line 3: line 2 gives 'chat-1' another outcome"),
        ("id,success\n,1\n", "line 2: it has no id"),
        ('id,success\n"chat-1,1\nchat-2,1\n', "line 3: unexpected end of data"),
        ("id,success\ncafé,1\n".encode("cp1252"), "line 2: it is not UTF-8"),
    ],
)
async def test_a_bad_table_is_named_by_line_and_creates_no_store(path, table, content, message):
    assert message in (await cli("import", path, CHATS, *table(content), code=2)).stderr
    assert not path.exists()


async def test_what_did_not_match_is_counted(path, table):
    log = "".join(
        json.dumps({"id": id, "task": f"task {id}", "steps": [], "success": True}) + "\n"
        for id in (1, 2, 3)
    )
    refused = await cli("import", path, "-", *table("id,score\n7,0\n"), input=log, code=2)
    assert "no run's id is in the table" in refused.stderr
    done = await cli("import", path, "-", *table("id,score\n2,0\n7,1\n"), input=log)
    assert "matched 1 run. Not matched: 2 runs and 1 outcome, such as '7'." in done.stdout
    assert [run["success"] for run in await runs(path)] == [True, False, True]


async def test_traces_are_rated_by_their_own_ids_too_and_others_are_counted(path, table):
    log = LOGS / "otlp_openai.jsonl"
    spans = [json.loads(line)["resourceSpans"][0] for line in log.read_text("utf-8").splitlines()]
    first, second, _ = dict.fromkeys(s["scopeSpans"][0]["spans"][0]["traceId"] for s in spans)
    done = await cli("import", path, log, *table(f"traceId,score\n{first},0\n{second},1\n"))
    assert "trace with no call to a model or a tool (1)" in done.stdout
    assert [run["success"] for run in await runs(path)] == [False, True]


async def test_outcomes_that_come_later_rate_the_runs_and_add_none(store, table):
    other = json.dumps({"id": "chat-1", "task": "another file's", "steps": [], "success": False})
    await cli("import", store, "-", input=other)
    assert "2 runs with no outcome" in (await cli("import", store, CHATS)).stdout
    assert [run["success"] for run in await runs(store)] == [False, None, None]
    await cli("import", store, "-", *table(), input=CHATS.read_text("utf-8") + "7", code=2)
    assert [run["success"] for run in await runs(store)] == [False, None, None]
    for options in (table(), ()):
        assert (await cli_json("import", store, CHATS, *options))["added"] == 0
        outcomes = {run["task"]: (run["success"], run["score"]) for run in await runs(store)}
        assert outcomes == {
            "another file's": (False, None),
            TASK: (True, 0.75),
            "Cancel booking Z9.": (False, None),
        }


async def test_late_outcomes_also_rate_runs_that_are_known_only_by_their_content(store, table):
    runs_ = [{"thread_id": n, "user": "ann", "task": "wash", "steps": []} for n in range(3)]
    log, scores = json.dumps(runs_), table("Thread ID,Success\n0,TRUE\n1,FALSE\n")
    await cli("import", store, "-", input=log)
    for _ in range(2):
        await cli("import", store, "-", *scores, input=log)
        assert [run["success"] for run in await runs(store)] == [True, False, None]


@pytest.mark.parametrize("key", ["id", "thread_id"])
async def test_outcomes_that_contradict_an_import_revise_its_runs(store, table, key):
    log = json.dumps([{key: n, "task": f"wash {n}", "steps": [], "success": True} for n in (0, 1)])
    await cli("import", store, "-", input=log)
    failed = table(f"{key},success\n0,false\n1,true\n")
    said = (await cli("import", store, "-", *failed, input=log)).stdout
    assert "Rated 0 of those, and revised 1." in said
    assert "revised" not in (await cli("import", store, "-", *failed, input=log)).stdout
    assert [run["success"] for run in await runs(store)] == [False, True]
    counts = await cli_json("import", store, "-", *table(f"{key},success\n0,true\n"), input=log)
    assert (counts["added"], counts["revised"]) == (0, 1)
    assert [run["success"] for run in await runs(store)] == [True, True]


async def test_a_second_import_still_adds_a_further_copy_of_a_rated_run(path, table):
    run, rated = {"thread_id": 1, "task": "wash", "steps": []}, table("thread_id,success\n1,true\n")
    for copies in (1, 2):
        counts = await cli_json("import", path, "-", *rated, input=json.dumps([run] * copies))
        assert counts["added"] == 1


async def test_a_corrected_log_revises_a_run_but_a_stale_one_undoes_nothing(path):
    run = {"id": "a", "task": "wash", "steps": []}
    await cli("import", path, "-", input=json.dumps(run | {"success": True}))
    for success, change in [(False, "revised"), (True, "kept")]:
        counts = await cli_json("import", path, "-", input=json.dumps(run | {"success": success}))
        assert (counts["added"], counts[change]) == (0, 1)
        assert [run["success"] for run in await runs(path)] == [False]


async def test_a_tables_row_numbers_are_not_taken_for_the_runs_ids(path, table):
    log = json.dumps([{"id": n, "thread_id": f"t{n}", "task": "a", "steps": []} for n in (0, 1)])
    scores = table("id,thread_id,success\n1,t0,true\n")
    refused = await cli("import", path, "-", *scores, input=log, code=2)
    assert "line 2 of the outcomes" in refused.output
    await cli("import", path, "-", *table("id,thread_id,success\n1,t1,true\n"), input=log)
    assert [run["success"] for run in await runs(path)] == [None, True]


async def test_ids_that_repeat_lose_nothing(path):
    def log(*pairs):
        return json.dumps([{"id": id, "task": task, "steps": []} for id, task in pairs])

    async with MemCon.open(path) as memcon:
        await (await memcon.begin("left", id="gone")).abandon()
    files = [
        log(*enumerate("abc")),
        log(*enumerate("def")),
        log(*[("trial", task) for task in "ghij"]),
        log(("gone", "k")),
    ]
    for expected in ([3, 3, 4, 1], [0, 0, 0, 0]):
        added = [(await cli_json("import", path, "-", input=file))["added"] for file in files]
        assert added == expected
    assert "".join(run["task"] for run in await runs(path)) == "abcdefghijk"


async def test_a_log_that_is_newest_first_teaches_the_newer_way(path):
    def run(day):
        step = {"action": "ship by drone" if day > 14 else "send by post", "observation": "ok"}
        when = f"2026-03-{day:02} 09:00:00 UTC"
        return {"task": "deliver the parcel", "steps": [step], "success": 1, "created_at": when}

    await cli("import", path, "-", input=json.dumps([run(day) for day in range(28, 0, -1)]))
    assert [int(run["created_at"][8:10]) for run in await runs(path)] == list(range(1, 29))
    async with MemCon.open(path, policy="fixed:plan") as memcon:
        assert (await ask(memcon, "deliver the parcel")).plan.steps == ("ship by drone",)


async def test_replay_reads_the_same_files(table):
    replayed = await cli_json("bench", "replay", LOGS / "otlp_pydantic_ai.jsonl", *table())
    assert replayed["runs"] == 2
