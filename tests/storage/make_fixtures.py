"""Write the fixtures of the current format: `python -m tests.storage.make_fixtures`.

Run it once for each release that changes the format, and never change an earlier one's files.
"""

import asyncio
import dataclasses
import json
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

from memcon_async import MemCon, copy_store
from memcon_async.storage._schema import MIGRATIONS
from tests.memory.support_desk import cancellation, converse, customer
from tests.postgres import programs, running_server
from tests.runtime.helpers import ListBackend, exported, play
from tests.storage.helpers import write

FOLDER = Path(__file__).parent / "fixtures"


async def fill(store):
    """Leave an entry of every kind, and an episode in every state."""
    async with MemCon.open(store, seed=1, expire_after_s=1e10) as memcon:
        for n, thing in enumerate(["mug", "plate", "mug", "bowl"]):
            steps = (f"take {thing} 1", "go to sink 1", f"clean {thing} 1")
            await play(memcon, f"clean a {thing}", *steps, success=n != 1, goal_type="clean")
        async with memcon.episode("先清洗杯子", scope="it's", features={"tier": "a"}) as episode:
            await episode.recall(agent="cook")
            await episode.observe("ok\x00tail", 'a "quote" \\', agent="cook", failed=True)
            await episode.record_usage(input_tokens=12, output_tokens=3)
            await episode.finish(success=False, score=0.25)
        for text in ("rinse a mug first", "Rinse a mug first", "dry it last"):
            lesson = await memcon.remember(text)
        plan = (await memcon.plans())["clean"]
        for id in (plan.id, lesson.id):
            await memcon.retire(id)
            await memcon.restore(id)
        await memcon.retire(lesson.id)
        await memcon.maintain("consolidate")
        await memcon.import_episodes([{"task": "an old run", "steps": [], "success": True}])
        await converse(memcon, cancellation(customer(1)), scope="desk", user="ann")
        await memcon.remember("Prefers an aisle seat.", scope="desk", user="ann")
        said = await converse(memcon, cancellation(customer(2)), scope="desk", user="bo")
        await memcon.approve((await memcon.feedback(said, "Apologise.", from_user=True)).id)
        await memcon.feedback(said, "Send the receipt by post.")
        await play(memcon, "clean a jug", "take jug 1", success=None, id="unrated")
        await play(memcon, "clean a cup", "take cup 1", success=None, id="revised")
        await memcon.finish("revised", success=True)
        await memcon.revise("revised", success=False)
        await memcon.import_episodes([{"id": "rated", "task": "an unrated run", "steps": []}])
        await memcon.finish("rated", success=True)
        for scope in ("erased", "pruned"):
            await play(memcon, "feed the zebra", "hay", scope=scope)
        await memcon.erase("erased")
        await memcon.prune(older_than_s=1e-6, scope="pruned")
        await (await memcon.begin("given up", id="abandoned")).abandon()
        async with memcon.episode("clean a pan", goal_type="clean", id="open") as episode:
            await episode.recall()
            await episode.observe("take pan 1", "Taken.", held=1, location="hob", step_id="first")
            await episode.record_usage(input_tokens=5)
    async with MemCon.open(store, expire_after_s=1e-6, backends=[ListBackend()]) as memcon:
        await memcon.begin("forgotten", id="expired")
    async with MemCon.open(store):
        pass


async def contents(memcon):
    """Return, as JSON data, what the store holds that no later learner could change."""
    found = {
        "stats": dataclasses.asdict(await memcon.stats()),
        "records": {scope: await exported(memcon, scope) for scope in await memcon.scopes()},
        "history": [
            [e.id, e.scope, e.reward, [[d.action, d.probability, d.credit] for d in e.decisions]]
            async for e in memcon.history()
        ],
        "unfinished": {
            id: [(await memcon.lookup(id)).status, [d.action for d in await memcon.explain(id)]]
            for id in ("open", "abandoned", "expired")
        },
    }
    return json.loads(json.dumps(found))


def dump_sqlite(path):
    with closing(sqlite3.connect(path)) as db:
        names = ("application_id", "user_version")
        marks = [f"PRAGMA {n} = {db.execute(f'PRAGMA {n}').fetchone()[0]};" for n in names]
        return "\n".join([*marks, *db.iterdump(), ""])


def dump_postgres(url):
    options = ["--inserts", "--no-owner", "--no-privileges", "--schema=fixture"]
    command = [programs() / "pg_dump", *options, url.partition("?")[0]]
    lines = subprocess.check_output(command, encoding="utf-8").split("\n")
    # Settings and psql's own commands would tie the dump to one version of the server.
    noise = ("--", "\\", "SET ", "SELECT pg_catalog")
    return "".join(f"{line}\n" for line in lines if line and not line.startswith(noise))


async def make(path, url):
    await fill(path)
    async with MemCon.open(path) as memcon:
        expected = await contents(memcon)
    # A snapshot only saves time, and a later learner may read none of this one's.
    await write(path, lambda sql: sql.run("DELETE FROM snapshots"))
    await copy_store(path, url)
    return {
        "json": json.dumps(expected) + "\n",
        "sqlite.sql": dump_sqlite(path),
        "postgres.sql": dump_postgres(url),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, running_server() as server:
        texts = asyncio.run(make(f"{folder}/store.db", server.url("fixture")))
    FOLDER.mkdir(exist_ok=True)
    for suffix, text in texts.items():
        with (FOLDER / f"format-{len(MIGRATIONS)}.{suffix}").open("x", encoding="utf-8") as file:
            file.write(text)
