import asyncio
import json
import signal
from contextlib import aclosing
from subprocess import PIPE

import anyio

from memcon_async import MemCon
from memcon_async.storage import open_database
from memcon_async.storage._tail import Tail
from tests.cli.store_helpers import PROGRAM, cli
from tests.runtime.helpers import play


async def decide(episode, agent, *, flush=True):
    await episode.recall(agent=agent)
    if flush:
        await episode.flush()


async def news(tail):
    return [(made.episode_id, made.decision.number) async for made in tail.news()]


async def test_each_decision_comes_once_wherever_it_is_kept(store):
    async with (
        MemCon.open(store) as memcon,
        aclosing(await open_database(store, create=False)) as database,
    ):
        await play(memcon, "before", id="done")
        early = await memcon.begin("early", id="early")
        await decide(early, "kim")
        tail = Tail(database, "default")
        assert [made.episode_id for made in await tail.start(1)] == ["early"]
        assert await news(tail) == []

        await decide(early, "lee")
        await play(memcon, "elsewhere", scope="other")
        assert await news(tail) == [("early", 1)]
        await decide(early, "max")
        await early.finish(success=True)
        dropped = await memcon.begin("dropped", id="dropped")
        await decide(dropped, "kim", flush=False)
        await dropped.abandon()
        assert sorted(await news(tail)) == [("dropped", 0), ("early", 2)]

        await decide(await memcon.begin("erased", id="again"), "kim")
        assert await news(tail) == [("again", 0)]
        await memcon.erase("default")
        await play(memcon, "reborn", id="again")
        assert await news(tail) == [("again", 0)]
        assert await news(tail) == []


async def test_nothing_is_missed_or_repeated_while_episodes_race_the_reader(store):
    async def work(id):
        episode = await memcon.begin("wash the mug", id=id)
        await decide(episode, "kim")
        await decide(episode, "lee", flush=False)
        await episode.finish(success=True)

    async with (
        MemCon.open(store, policy="fixed:noop") as memcon,
        aclosing(await open_database(store, create=False)) as database,
    ):
        tail, seen, ids = Tail(database, None), [], [f"e{n}" for n in range(150)]
        await tail.start(0)
        working = asyncio.gather(*map(work, ids))
        while not working.done():
            seen += await news(tail)
        await working
        seen += await news(tail)
        assert sorted(seen) == sorted((id, number) for id in ids for number in (0, 1))
        assert len(await Tail(database, None).start(299)) == 299


async def test_another_process_sees_a_decision_before_its_episode_ends(path):
    async with MemCon.open(path, policy="fixed:deep") as memcon:
        tail = await asyncio.create_subprocess_exec(
            *PROGRAM, "tail", path, "--json", stdout=PIPE, stderr=PIPE
        )
        try:
            with anyio.fail_after(60):
                assert b"Following" in await tail.stderr.readline()
                async with memcon.episode("wash the mug", id="live") as episode:
                    await episode.recall()
                    line = json.loads(await tail.stdout.readline())
                    await episode.finish(success=True)
                await play(memcon, "dry the mug", id="next")
                following = json.loads(await tail.stdout.readline())
        finally:
            tail.send_signal(signal.SIGINT)
            rest = await tail.communicate()
    assert (line["episode_id"], line["action"], line["probability"]) == ("live", "deep", 1)
    assert following["episode_id"] == "next"
    assert (tail.returncode, rest) == (0, (b"", b""))


async def test_it_waits_through_an_outage(postgres, postgres_url):
    async with MemCon.open(postgres_url):
        pass
    tail = await asyncio.create_subprocess_exec(
        *PROGRAM, "tail", postgres_url, "--json", stdout=PIPE, stderr=PIPE
    )
    try:
        with anyio.fail_after(120):
            assert b"Following" in await tail.stderr.readline()
            postgres.stop()
            try:
                assert b"Waiting for the store" in await tail.stderr.readline()
            finally:
                postgres.start()
            async with MemCon.open(postgres_url) as memcon:
                await play(memcon, "wash the mug", id="after")
            assert json.loads(await tail.stdout.readline())["episode_id"] == "after"
    finally:
        tail.send_signal(signal.SIGINT)
        await tail.communicate()


async def test_it_begins_with_the_last_decisions_in_order(path):
    async with MemCon.open(path) as memcon:
        for id in "abc":
            await play(memcon, "wash the mug", id=id)
    lines = (await cli("tail", path, "--no-follow", "-n", "2")).stdout.splitlines()
    assert [line.split()[2] for line in lines] == ["b", "c"]
