"""Import and export. Both stream, so that memory stays flat however many records there are."""

import hashlib
import time
import uuid
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import anyio

from memcon_async.errors import MemConError, RecordError, UsageError
from memcon_async.memory import insight_memory, run_memory
from memcon_async.records import Mask, Memory, Step
from memcon_async.records import checks as check
from memcon_async.records.readers import (
    Gathered,
    Note,
    Record,
    Run,
    export_record,
    export_removed,
    read_record,
)
from memcon_async.records.stored import Removed, Row, insight_row, memory_from, run_row
from memcon_async.runtime._housekeeping import Housekeeper
from memcon_async.runtime._reimport import Reimport, content_digest
from memcon_async.runtime.actors import Supervisor
from memcon_async.runtime.episodes.registry import Episodes
from memcon_async.runtime.events import Events, since
from memcon_async.runtime.journal.store import Store
from memcon_async.runtime.scopes.rules import Rules
from memcon_async.storage import Person, Transaction, memories, staging, steering

_Given = Mapping[str, Any] | list[Any]
Records = Iterable[_Given] | AsyncIterable[_Given]

_TURN_S = 0.02
_STAGE_CHARACTERS = 4 << 20


@dataclass(eq=False, repr=False)
class Transfer:
    _supervisor: Supervisor
    _mask: Mask
    _store: Store
    _episodes: Episodes
    _rules: Rules
    _housekeeper: Housekeeper
    _events: Events

    async def import_records(self, records: Records, scope: str, user: str | None) -> int:
        if isinstance(records, str | bytes | Mapping) or not isinstance(
            records, Iterable | AsyncIterable
        ):
            raise UsageError(f"records must be an iterable of dicts, not {type(records).__name__}")
        start, write = time.perf_counter(), self._store.write_part
        batch = staging.Batch(uuid.uuid4().hex, scope, 0, False, staging.ROWS_A_PART)
        again = Reimport(self._supervisor, self._store, self._episodes, self._events, scope)
        archived, removed = False, list[Removed]()

        def publish(txn: Transaction, batch: staging.Batch) -> staging.Batch:
            """In one transaction, so that no worker mines the runs without knowing the removals."""
            batch = staging.publish(txn, batch=batch)
            news = batch.published and steering.remove_again(txn, scope, removed)
            return replace(batch, added=batch.added + 1) if news else batch

        try:
            async for read, heavy in self._groups(records, scope, user, removed):
                if not (group := await again.sift(read)):
                    continue
                archived |= any(it.archived and it.row.kind == "insight" for it in group)
                first = batch.size + 1
                await write(partial(staging.stage, batch=batch.name, first=first, records=group))
                batch = replace(
                    batch,
                    size=batch.size + len(group),
                    # An export brings its own order and lessons, and must read back as it was.
                    by_date=batch.by_date or not all(record.exported for record in group),
                    part=min(batch.part, len(group)) if heavy else batch.part,
                )
            while not batch.published:
                last = batch.size <= batch.part or batch.taken == batch.size
                before = batch
                batch = await write(partial(publish, batch=batch), durable=last)
                if batch is before:  # Another import is being published.
                    await anyio.sleep(_TURN_S)
        except BaseException:
            with anyio.move_on_after(30, shield=True), suppress(MemConError):
                while await write(partial(staging.discard, batch=batch.name)):
                    pass
            raise
        added = batch.added + await again.extend()
        await again.rate()
        dismiss, after = partial(steering.dismiss_archived, scope=scope), 0
        while archived and (after := await write(partial(dismiss, after=after))):
            pass
        self._events.info(
            "memory.stored", scope=scope, origin="import", count=added, duration_ms=since(start)
        )
        if added:
            await self._housekeeper.prepare(scope, mine=batch.by_date)
        return added

    async def _groups(
        self, records: Records, scope: str, user: str | None, removed: list[Removed]
    ) -> AsyncIterator[tuple[list[staging.Staged], bool]]:
        """Yield the records in groups, and whether each was cut short by its size.

        Those that say what the operator removed are put in `removed`.
        """
        now = time.time()
        group: list[staging.Staged] = []
        size = 0
        rules: list[Memory] = []
        async for number, given in self._numbered(records):
            try:
                record = read_record(given)
                if isinstance(record.content, Removed):
                    removed.append(record.content)
                    continue
                note = record.content if isinstance(record.content, Note) else None
                shared = note and (
                    note.vetted or note.pinned or note.cue.matter or note.cue.witnesses
                )
                if record.user is None and not shared:
                    record = record._replace(user=user)
                row = await self.encode(record, scope)
                if note and note.pinned and not record.archived:
                    rules = rules or await self._store.read(steering.rules, scope)
                    if all(rule.key != row.digest for rule in rules):
                        rules.append(memory_from(row.id, scope, row.summary))
                        self._rules.check(rules)
            except UsageError as error:
                raise RecordError(number, str(error)) from None
            spare_id = record.id and await self._supervisor.compute(
                len(row.body), partial(_spare_id, row)
            )
            at = now if record.created_at is None else record.created_at
            kept = record.archived, record.copies, record.exported, record.overrules
            group.append(staging.Staged(row, spare_id, at, *kept))
            size += len(row.body)
            if len(group) == staging.ROWS_A_PART or size > _STAGE_CHARACTERS:
                yield group, size > _STAGE_CHARACTERS
                group, size = [], 0
            await self._supervisor.share_loop()
        if group:
            yield group, False

    async def _numbered(self, records: Records) -> AsyncIterator[tuple[int, object]]:
        """Yield the records, and then the runs in those that are spans or a session's lines."""
        gathered, number = Gathered(), 0
        async for given in _each(records):
            number += 1
            try:
                taken = gathered.take(given, number)
            except UsageError as error:
                raise RecordError(number, str(error)) from None
            if taken:
                await self._supervisor.share_loop()
            else:
                yield number, given
        for number, run in gathered.records():
            if isinstance(run, str):
                raise RecordError(number, run)
            yield number, run

    async def encode(self, record: Record, scope: str) -> Row:
        """Mask and condense a run or an insight that comes from outside."""
        id, it = record.id or uuid.uuid4().hex, record.content
        if isinstance(it, Note):
            encode = partial(_note_row, self._mask, id, scope, it, record.user, record.copies)
            return await self._supervisor.compute(len(it.text), encode)
        assert isinstance(it, Run)
        size = len(it.task) + it.characters + 100 * (len(it.steps) + len(it.dialogue))
        encode = partial(_run_row, self._mask, id, scope, it, record.user)
        return await self._supervisor.compute(size, encode)

    async def export(self, scope: str, person: Person | None) -> AsyncIterator[dict[str, Any]]:
        after = 0
        while page := await self._store.read(memories.page, scope, person, after):
            for memory in page:
                yield export_record(memory)
                await self._supervisor.share_loop()
            after = page[-1].seq
        if not person and any(removed := await self._store.read(steering.removed, scope)):
            yield export_removed(removed)


async def _each(records: Records) -> AsyncIterator[_Given]:
    if isinstance(records, AsyncIterable):
        async for record in records:
            yield record
    else:
        for record in records:
            yield record


def _note_row(mask: Mask, id: str, scope: str, note: Note, user: str | None, count: int) -> Row:
    text = check.masked("text", note.text, mask)
    if note.pinned and (note.cue.agent or note.cue.tool):
        raise UsageError("a pinned rule is in every recall: leave out agent and tool, or pinned")
    cue: dict[str, Any] = {
        name: mask(it) if isinstance(it, str) else tuple(map(mask, it))
        for name, it in note.cue._asdict().items()
        if it and name not in ("witnesses", "matter", "by")
    }
    memory = insight_memory(
        *(id, scope, text),
        origin=note.origin,
        sources=note.sources,
        count=count,
        user=user,
        vetted=note.vetted,
        pinned=note.pinned,
        cue=note.cue._replace(**cue),
    )
    return insight_row(replace(memory, approved=note.approved), text)


def _run_row(mask: Mask, id: str, scope: str, given: Run, user: str | None) -> Row:
    task = check.masked("task", given.task, mask)
    label = cache(partial(check.label, "a label", mask=mask))
    steps = [
        Step(mask(s.action), mask(s.observation), label(s.agent), s.failed) for s in given.steps
    ]
    turns = [t._replace(text=mask(t.text), agent=label(t.agent)) for t in given.dialogue]
    run = run_memory(
        *(id, scope, task, steps),
        success=given.success,
        goal_type=label(given.goal_type),
        origin="import",
        turns=turns,
        user=user,
    )
    return run_row(replace(run, judged=given.judged), task, steps, given.score, turns)


def _spare_id(row: Row) -> str:
    content = row.digest if row.kind == "insight" else content_digest(row.body)
    return hashlib.blake2b(repr((row.scope, row.id, content)).encode(), digest_size=16).hexdigest()
