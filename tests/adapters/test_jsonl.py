import asyncio
import io
import json
import threading
from contextlib import AsyncExitStack

import anyio
import pytest

from memcon_adapters import jsonl
from memcon_async import MemCon, UsageError
from tests.runtime.helpers import play


@pytest.fixture
async def memcon():
    async with MemCon.open(":memory:", policy="fixed:deep") as memcon:
        yield memcon


@pytest.fixture
def file(tmp_path):
    return tmp_path / "events.jsonl"


def records(text):
    return [json.loads(line) for line in text.splitlines()]


async def until(condition):
    with anyio.fail_after(30):
        while not condition():
            await anyio.sleep(0.005)


async def test_every_event_is_a_line_without_text(memcon, file):
    async with memcon.events() as events, jsonl.sink(memcon, file):
        await play(memcon, "wash the okapi", "wash okapi 1")
        await play(memcon, "wash the okapi", "wash okapi 1")
    expected = [(1, event.name, event.fields) async for event in events]
    assert len(expected) >= 10
    assert [(r["version"], r["name"], r["fields"]) for r in records(file.read_text())] == expected
    assert "okapi" not in file.read_text()
    assert file.stat().st_mode & 0o077 == 0


async def test_text_is_written_on_request_and_cannot_drive_a_terminal(memcon):
    stream, task = io.StringIO(), "wash the okapi \x1b[2J \x9b"
    await play(memcon, task, "wash okapi 1")
    async with jsonl.sink(memcon, stream, text=True):
        recall, _ = await play(memcon, task)
    [text] = [r["text"] for r in records(stream.getvalue()) if r["name"] == "retrieval.completed"]
    assert (text["query"], text["recall"]["text"]) == (task, recall.text)
    assert stream.getvalue().replace("\n", "").isprintable()


async def test_it_appends_past_a_torn_line_and_follows_rotation(memcon, file):
    file.write_text('{"version": 1, "na')
    async with jsonl.sink(memcon, file):
        await memcon.remember("one")
        await until(lambda: file.read_text().endswith("\n"))
        old = file.rename(file.with_suffix(".1"))
        await memcon.remember("two")
    assert json.loads(old.read_text().splitlines()[1])["name"] == "memory.stored"
    assert len(records(file.read_text())) == 1


async def test_a_bad_path_fails_at_once(memcon, tmp_path):
    with pytest.raises(UsageError, match="cannot be written"):
        async with jsonl.sink(memcon, tmp_path / "missing" / "events.jsonl"):
            pass


async def test_lines_lost_to_a_failed_write_are_counted(memcon, file, caplog):
    async with jsonl.sink(memcon, file):
        file.unlink()
        file.mkdir()
        await memcon.remember("one")
        await until(lambda: "sink.failed" in caplog.text)
        file.rmdir()
        await memcon.remember("two")
    dropped, stored = records(file.read_text())
    assert (dropped["name"], dropped["fields"]) == ("events.dropped", {"count": 1})
    assert stored["name"] == "memory.stored"


async def test_a_stalled_stream_holds_up_no_agent_and_is_told_what_it_missed(memcon):
    gate = threading.Event()

    class Stalled(io.StringIO):
        def write(self, text):
            assert gate.wait(60)
            return super().write(text)

    stream = Stalled()
    async with jsonl.sink(memcon, stream, buffer=8, drain_s=60):
        for n in range(600):
            await memcon.remember(f"lesson {n}")
        gate.set()
    lines = records(stream.getvalue())
    assert "events.dropped" in {line["name"] for line in lines}
    assert sum(line["fields"]["count"] for line in lines) == 600


async def test_leaving_passes_the_users_error_and_leaves_nothing_running(memcon, file):
    async def fail():
        async with jsonl.sink(memcon, file):
            await memcon.remember("one")
            raise KeyError

    before = threading.active_count(), len(asyncio.all_tasks())
    with pytest.raises(KeyError):
        await fail()
    assert len(records(file.read_text())) == 1
    assert (threading.active_count(), len(asyncio.all_tasks())) == before


async def test_it_may_outlive_the_runtime_and_close_in_another_task(file):
    stack = AsyncExitStack()
    async with MemCon.open(":memory:") as memcon:
        await asyncio.create_task(stack.enter_async_context(jsonl.sink(memcon, file)))
        await memcon.remember("one")
    await stack.aclose()
    assert len(records(file.read_text())) == 1
