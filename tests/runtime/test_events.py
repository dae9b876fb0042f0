import json
import logging

import pytest
import structlog

from memcon_async import MemCon
from tests.runtime.helpers import ListBackend, files_of, next_event, play, run_script


@pytest.fixture
def logged():
    lines = []

    def keep(_logger, _level, event):
        lines.append(event)
        raise structlog.DropEvent

    structlog.configure(processors=[structlog.contextvars.merge_contextvars, keep])
    yield lines
    structlog.reset_defaults()


async def test_every_operation_is_logged_and_streamed_alike_without_text(path, logged):
    async with MemCon.open(path, policy="fixed:deep") as memcon, memcon.events() as events:
        await memcon.remember("zanzibar likes soap")
        async with memcon.episode("wash zanzibar", scope="default") as episode:
            recall = await episode.recall("is zanzibar dirty", agent="planner")
            await episode.observe("scrub zanzibar", "zanzibar shines", location="zanzibar")
            await episode.finish(success=True)
        await memcon.maintain("forget")
    streamed = [event async for event in events]
    assert [{"event": event.name, **event.fields} for event in streamed] == logged
    assert [event.name for event in streamed] == [
        *["memory.stored", "episode.started", "decision.made", "retrieval.completed"],
        *["memory.stored", "policy.updated", "maintenance.completed"],
    ]
    expected = {"episode_id": episode.id, "scope": "default", "agent": "planner", "action": "deep"}
    assert expected | {"probability": 1, "tokens": recall.tokens} == {
        name: logged[3][name] for name in [*expected, "probability", "tokens"]
    }
    assert logged[3]["state"] == logged[2]["state"] != []
    assert all(line["duration_ms"] >= 0 for line in logged)
    assert "zanzibar" not in json.dumps(logged, allow_nan=False) + repr(streamed)


async def test_actors_log_with_each_callers_context(memcon, logged):
    episode = await memcon.begin("wash the mug")
    with structlog.contextvars.bound_contextvars(request="first"):
        await episode.recall()
    with structlog.contextvars.bound_contextvars(request="second"):
        await episode.finish(success=True)
    assert {line["event"]: line.get("request") for line in logged} == {
        "episode.started": None,
        "decision.made": "first",
        "retrieval.completed": "first",
        "memory.stored": "second",
        "policy.updated": "second",
    }


async def test_a_name_cannot_drive_the_terminal(memcon, logged):
    await memcon.begin("wash the mug", scope="\x1b[2Jlab")
    assert logged[0]["scope"] == "\\x1b[2Jlab"


async def test_a_secret_reaches_no_file_log_or_backend_even_at_debug_level(path, caplog):
    caplog.set_level(logging.DEBUG)
    secret = "Authorization: Bearer FAKE0000TOKEN1111"
    backend = ListBackend()
    async with MemCon.open(path, policy="fixed:deep", backends=[backend]) as memcon:
        await memcon.remember(f"zanzibar takes {secret}")
        async with memcon.episode(f"call zanzibar {secret}", goal_type=secret) as episode:
            await episode.recall(f"zanzibar {secret}", agent=secret, features={"header": secret})
            await episode.observe(f"curl {secret}", secret, location=secret, step_id=secret)
            await episode.flush()
            await episode.finish(success=True)
        await memcon.sync()
        assert b"FAKE0000" not in files_of(path)
    assert "FAKE0000" not in repr([backend.records, backend.queries]) + caplog.text
    assert "policy.updated" in caplog.text
    assert "zanzibar" not in caplog.text


async def test_a_slow_reader_is_told_how_many_events_it_missed(memcon):
    async with memcon.events(buffer=3) as slow, memcon.events() as prompt:
        for n in range(10):
            await memcon.remember(f"lesson {n}")
        assert (await anext(slow)).fields == {"count": 7}
    assert (len([e async for e in slow]), len([e async for e in prompt])) == (3, 10)
    assert (await memcon.health()).dropped_events == 7


async def test_text_goes_only_to_a_reader_that_asks(memcon):
    async with memcon.events(text=True) as asking, memcon.events() as other:
        await play(memcon, "wash the mug")
        assert (await next_event(asking, "episode.started")).text == {"task": "wash the mug"}
        assert (await next_event(other, "episode.started")).text == {}


def test_nothing_is_printed_or_configured_unless_the_application_asks(path):
    done = run_script(
        """
        import asyncio, logging, sys, structlog
        from memcon_async import MemCon

        async def main():
            async with MemCon.open(sys.argv[1], expire_after_s=0.1) as memcon:
                async with memcon.events() as events:
                    await (await memcon.begin("wash the mug")).recall()
                    async for event in events:
                        if event.name == "episode.expired":
                            break

        asyncio.run(main())
        assert not structlog.is_configured() and not logging.getLogger().handlers
        """,
        path,
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
