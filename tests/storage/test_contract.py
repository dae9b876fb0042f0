"""What the journal needs of a database, on both."""

import asyncio
import threading
from functools import partial

import anyio
import psutil
import pytest

from memcon_async import MemCon, StoreError
from memcon_async.storage import Transaction, journal, open_database
from tests.runtime.helpers import exported, play


@pytest.fixture
async def pair(store):
    first, second = [await open_database(store, create=True) for _ in range(2)]
    yield first, second
    await first.aclose()
    await second.aclose()


def append(sql, subject="x", then=lambda: None):
    txn = Transaction(sql)
    seq = txn.append("end", "scope", subject)
    txn.close()
    journal.head(sql)  # What is queued has now reached the database.
    then()
    return seq


async def subjects(database, after=0):
    entries = await database.read(partial(journal.entries, after=after, limit=1000))
    return [entry.subject for entry in entries]


async def test_a_write_that_raises_leaves_nothing(pair):
    first, second = pair
    with pytest.raises(ZeroDivisionError):
        await first.write(partial(append, subject="lost", then=lambda: 1 / 0))
    await second.write(partial(append, subject="b"))
    await first.write(partial(append, subject="a"), durable=False)
    assert await subjects(second) == ["b", "a"]


async def test_a_queued_statement_that_fails_undoes_the_write(pair):
    def work(sql):
        append(sql)
        sql.many("INSERT INTO backends VALUES (?)", [("twin",), ("twin",)])

    with pytest.raises(StoreError) as raised:
        await pair[0].write(work)
    assert type(raised.value) is StoreError
    assert "twin" not in str(raised.value)
    assert await subjects(pair[0]) == []


async def test_writers_take_turns_and_readers_do_not_wait(pair):
    first, second = pair
    entered, release = threading.Event(), threading.Event()
    hold = partial(append, subject="slow", then=lambda: (entered.set(), release.wait(30)))
    slow = asyncio.create_task(first.write(hold))
    await asyncio.to_thread(entered.wait)
    quick = asyncio.create_task(second.write(partial(append, subject="quick")))
    assert not (await asyncio.wait([quick], timeout=0.1))[0]
    assert await subjects(first) == await subjects(second) == []
    slow.cancel()  # Its transaction has begun, and so runs to its end.
    release.set()
    assert await quick == 2
    assert await subjects(first) == ["slow", "quick"]


async def test_closing_ends_a_wait_for_the_lock(pair):
    first, second = pair
    entered, release = threading.Event(), threading.Event()
    hold = partial(append, then=lambda: (entered.set(), release.wait(30)))
    holder = asyncio.create_task(first.write(hold))
    await asyncio.to_thread(entered.wait)
    waiter = asyncio.create_task(second.write(append))
    await asyncio.wait([waiter], timeout=0.05)
    await second.aclose()
    with pytest.raises(StoreError):
        await waiter
    release.set()
    assert await holder == 1


async def test_a_follower_misses_no_entry(pair):
    writes = asyncio.gather(
        *(pair[n % 2].write(partial(append, subject=str(n))) for n in range(60))
    )
    seen = []
    with anyio.fail_after(30):
        while len(seen) < 60:
            seen += await subjects(pair[0], after=len(seen))
    assert [seen[seq - 1] for seq in await writes] == [str(n) for n in range(60)]


async def test_a_frozen_reader_sees_one_moment(pair):
    first, second = pair
    await second.write(partial(append, subject="before"))
    await first.freeze()
    await second.write(partial(append, subject="after"))
    assert await subjects(first) == ["before"]


async def test_values_come_back_as_they_went(pair):
    values = (2**62, 0.1 + 0.2, "'; -- ? $1 %s \\ 杯 😀", None)
    rows = await pair[0].read(lambda sql: sql.rows("SELECT ?, ?, ?, ?", *values))
    assert rows == [values]


async def test_a_closed_database_says_so(pair):
    await pair[0].aclose()
    with pytest.raises(StoreError, match="closed"):
        await pair[0].read(journal.head)


async def test_every_operation_runs(store):
    texts = ["rack-7", "can't open", "ok\x00tail", "先清洗杯子", "100% ? $1", "long " * 200_000]
    scope = "l%'_" + "😀" * 250
    async with MemCon.open(store, policy="ucb", holdout=0.2) as memcon:
        for text in texts:
            await play(memcon, text, text, scope=scope)
        lesson = await memcon.remember("rinse first", scope=scope)
        assert (await memcon.remember("Rinse  first", scope=scope)).count == 2
        await memcon.retire(lesson.id)
        await memcon.restore(lesson.id)
        await memcon.maintain("consolidate", scope=scope)
        await (await memcon.begin("left open", scope=scope)).recall()
        await (await memcon.begin("given up", scope=scope)).abandon()
    async with MemCon.open(store, policy="ucb") as memcon:
        records = await exported(memcon, scope)
        assert [record["task"] for record in records if "task" in record] == texts
        assert await memcon.import_episodes(records, scope=scope) == 0
        assert await memcon.import_episodes(records, scope="other") == len(records)
        assert (await memcon.search("杯子", scope="other")).experiences[0].task == "先清洗杯子"
        stats = await memcon.stats(scope)
        assert (stats.episodes_finished, stats.episodes_open, stats.episodes_abandoned) == (6, 1, 1)
        assert (await memcon.prune(older_than_s=1e-6, scope="other")).memories == len(records)
        erased = await memcon.erase(scope)
        assert (erased.memories, erased.episodes) == (len(records), 1)
        assert ["dead rows" in place for place in erased.unreached] == [True] * ("://" in store)
        assert await memcon.scopes() == []


async def test_closing_leaves_no_thread_or_descriptor(store):
    async def cycle():
        async with MemCon.open(store) as memcon:
            await memcon.stats()
        return set(threading.enumerate()), psutil.Process().num_fds()

    threads = set(threading.enumerate())
    _, descriptors = await cycle()
    for _ in range(5):
        left, open_now = await cycle()
        assert left <= threads
        assert open_now <= descriptors
