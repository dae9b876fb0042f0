"""Import and export. Both stream, so that memory stays flat however many records there are."""

import hashlib
import time
import uuid
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Any, get_args

import anyio

from memcon_async.errors import MemConError, RecordError, UsageError
from memcon_async.memory import Origin, Step, clean, insight_memory, run_memory
from memcon_async.runtime import _checks as check
from memcon_async.runtime._actor import Pacer
from memcon_async.runtime._events import since
from memcon_async.storage import memories, staging

if TYPE_CHECKING:
    from memcon_async.runtime._core import Core

Records = Iterable[Mapping[str, Any]] | AsyncIterable[Mapping[str, Any]]

VERSION = 1
_STAGE_RECORDS = 256
_STAGE_CHARACTERS = 4 << 20


async def import_records(core: "Core", records: Records, scope: str) -> int:
    if isinstance(records, str | bytes | Mapping) or not isinstance(
        records, Iterable | AsyncIterable
    ):
        raise UsageError(f"records must be an iterable of dicts, not {type(records).__name__}")
    start = time.perf_counter()
    batch = uuid.uuid4().hex
    total = 0
    try:
        async for group in _groups(core, records, scope):
            stage = partial(staging.stage, batch=batch, first=total + 1, records=group)
            await core.writer.write(stage, durable=False)
            total += len(group)
        added = await core.writer.write(
            partial(staging.publish, batch=batch, scope=scope, expected=total)
        )
    except BaseException:
        with anyio.move_on_after(30, shield=True), suppress(MemConError):
            await core.writer.write(partial(staging.discard, batch=batch), durable=False)
        raise
    core.events.info(
        "memory.stored", scope=scope, origin="import", count=added, duration_ms=since(start)
    )
    if added:
        await core.prepare(scope)
    return added


async def _each(records: Records) -> AsyncIterator[Mapping[str, Any]]:
    if isinstance(records, AsyncIterable):
        async for record in records:
            yield record
    else:
        for record in records:
            yield record


async def _groups(
    core: "Core", records: Records, scope: str
) -> AsyncIterator[list[staging.Staged]]:
    group: list[staging.Staged] = []
    number = size = 0
    pacer = Pacer()
    async for record in _each(records):
        number += 1
        try:
            group.append(await _parse(core, record, scope))
        except UsageError as error:
            raise RecordError(number, str(error)) from None
        size += len(group[-1].row.body)
        if len(group) == _STAGE_RECORDS or size > _STAGE_CHARACTERS:
            yield group
            group, size = [], 0
        await pacer.breathe()
    if group:
        yield group


async def _parse(core: "Core", record: object, scope: str) -> staging.Staged:
    if not isinstance(record, Mapping):
        raise UsageError(f"it must be an object with a task and steps, not {type(record).__name__}")
    kind, given_id = record.get("kind"), record.get("id")
    # Other tools' logs may use these keys for something else.
    exported = kind in ("episode", "insight")
    if exported and check.count("version", record.get("version", VERSION), least=1) > VERSION:
        raise UsageError(f"its version is {record['version']}: upgrade memcon-async to read it")
    if type(given_id) is int:
        given_id = str(given_id)
    id = uuid.uuid4().hex if given_id is None else check.key("id", given_id)
    if kind == "insight":
        row = await _insight(core, record, id, scope)
    else:
        row = await _run(core, record, id, scope)
    spare = given_id and hashlib.blake2b(repr((scope, id)).encode(), digest_size=16).hexdigest()
    if not exported:
        return staging.Staged(row, spare, time.time(), archived=False, copies=1)
    return staging.Staged(
        row,
        spare,
        _timestamp(record.get("created_at")),
        check.flag("archived", record.get("archived", False)),
        check.count("count", record.get("count", 1), least=1),
    )


def _required(record: Mapping[str, Any], key: str, whose: str = "it") -> Any:
    if key not in record:
        raise UsageError(f"{whose} has no {key!r}")
    return record[key]


async def _run(core: "Core", record: Mapping[str, Any], id: str, scope: str) -> memories.Row:
    task = check.text("task", _required(record, "task"), blank=False)
    success, score = check.outcome(_required(record, "success"), record.get("score"))
    goal_type = check.label("goal_type", record.get("goal_type"))
    given = _required(record, "steps")
    if not isinstance(given, list | tuple):
        raise UsageError(f"steps must be a list, not {type(given).__name__}")
    check.room(len(given), 0)
    raw = [_step(step, f"step {n}") for n, step in enumerate(given, 1)]
    characters = sum(len(action) + len(observation) for action, observation, _, _ in raw)
    check.room(len(raw), characters)

    def encode() -> memories.Row:
        text = clean(task)
        steps = [Step(clean(action), clean(seen), *rest) for action, seen, *rest in raw]
        run = run_memory(
            id, scope, text, steps, success=success, goal_type=goal_type, origin="import"
        )
        return memories.run_row(run, text, steps, score)

    return await core.life.compute(len(task) + characters + 100 * len(raw), encode)


def _step(step: object, what: str) -> tuple[str, str, Any, Any]:
    if not isinstance(step, Mapping):
        raise UsageError(f"{what} must be an object with an action and an observation")
    return (
        check.text(f"{what}'s action", _required(step, "action", what)),
        check.text(f"{what}'s observation", _required(step, "observation", what)),
        check.label(f"{what}'s agent", step.get("agent")),
        step.get("failed") is True,
    )


async def _insight(core: "Core", record: Mapping[str, Any], id: str, scope: str) -> memories.Row:
    origin, sources = record.get("origin", "user"), record.get("sources", [])
    if origin not in get_args(Origin):
        raise UsageError(f"origin must be one of {', '.join(get_args(Origin))}")
    if not isinstance(sources, list | tuple):
        raise UsageError("sources must be a list of ids")
    ids = tuple(check.key("a source", source) for source in sources)
    return await insight_row(core, id, scope, _required(record, "text"), origin, ids)


async def insight_row(
    core: "Core", id: str, scope: str, text: str, origin: Origin, sources: tuple[str, ...] = ()
) -> memories.Row:
    """Check, clean and encode an insight that comes from outside."""

    def encode() -> memories.Row:
        cleaned = check.text("text, less any recalled block,", clean(text), blank=False)
        memory = insight_memory(id, scope, cleaned, origin=origin, sources=sources)
        return memories.insight_row(memory, cleaned)

    return await core.life.compute(len(check.text("text", text, blank=False)), encode)


def _timestamp(value: object) -> float:
    if value is None:
        return time.time()
    try:
        moment = datetime.fromisoformat(value)  # type: ignore[arg-type]
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (TypeError, ValueError):
        raise UsageError("created_at must be an ISO 8601 time, like 2026-01-31T09:00:00Z") from None


async def export_records(core: "Core", scope: str) -> AsyncIterator[dict[str, Any]]:
    after = 0
    pacer = Pacer()
    while page := await core.writer.read(memories.page, scope, after):
        for memory in page:
            yield _record(memory)
            await pacer.breathe()
        after = page[-1].seq


def _record(memory: memories.Whole) -> dict[str, Any]:
    record = {
        "version": VERSION,
        "kind": memory.kind,
        "id": memory.id,
        "created_at": datetime.fromtimestamp(memory.created_at, UTC).isoformat(),
        "archived": memory.archived,
        **memory.body,
    }
    if memory.kind == "insight":
        return record | {"count": memory.copies}
    record["steps"] = [
        {"action": action, "observation": observation}
        | ({"agent": agent} if agent else {})
        | ({"failed": True} if failed else {})
        for action, observation, agent, failed in memory.body["steps"]
    ]
    return record
