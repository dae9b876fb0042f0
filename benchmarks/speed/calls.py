"""How long each call takes, in a scope of recorded conversations.

Usage: python -m benchmarks.speed.calls tau2_retail.jsonl.xz [--runs 1000 10000]
"""

import argparse
import asyncio
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from mcp import Client

from benchmarks.conversations import conversations, run_of
from memcon_adapters.mcp import create_server
from memcon_async import MemCon

PLAYED = 40


class Times(defaultdict):
    @contextmanager
    def of(self, call, each=1):
        start = time.perf_counter()
        yield
        self[call].append(1000 * (time.perf_counter() - start) / each)


def events(run):
    """A run's turns and steps in their order."""
    for number, step in enumerate([*run.steps, None]):
        said = (turn for turn in run.dialogue if turn.step == number and turn.role != "system")
        yield from (turn for turn in said if turn.text != run.task)
        yield from [step] if step else []


async def measure(store, chats, times):
    stored, played = chats[:-PLAYED], [run_of(chat) for chat in chats[-PLAYED:]]
    async with MemCon.open(store, seed=0, timeout_s=60) as memcon:
        with times.of("import, a conversation", len(stored)):
            await memcon.import_episodes(stored)
        for number, run in enumerate(played):
            with times.of("`begin`"):
                episode = await memcon.begin(run.task, user=f"newcomer-{number}")
            for event in events(run):
                if getattr(event, "role", None) != "user":
                    with times.of("`recall`, before each of the agent's turns"):
                        await episode.recall()
                if hasattr(event, "role"):
                    await episode.add_message(event.text, role=event.role)
                else:
                    with times.of("`observe`"):
                        await episode.observe(event.action, event.observation)
            with times.of("`finish`"):
                await episode.finish(success=True)
        for number in range(5):
            with times.of("`feedback`"):
                await memcon.feedback(stored[number]["id"], f"Quote policy {number} first.")
        for number in range(3):
            with times.of("`erase(user=)`"):
                await memcon.erase("default", user=f"newcomer-{number}")
        with times.of("`stats`"):
            await memcon.stats()
        await measure_mcp(memcon, played, times)
    return played


async def measure_mcp(memcon, played, times):
    """The SDK's client calls the server in this process, so no transport is timed."""
    async with Client(create_server(memcon)) as client:
        for run in played:
            begun = await client.call_tool("begin", {"task": run.task})
            episode = {"episode_id": begun.structured_content["episode_id"]}
            for step in run.steps:
                done = {"action": step.action, "observation": step.observation}
                with times.of("MCP `observe` and `recall`"):
                    await client.call_tool("observe", episode | done)
                    recalled = await client.call_tool("recall", episode)
                assert not recalled.is_error


def measure_report(store, times):
    command = [Path(sys.executable).with_name("memcon"), "report", store, "-o", f"{store}.html"]
    with times.of("`memcon report`, as a new process"):
        subprocess.run(command, check=True, capture_output=True)


def measure_blocking(store, played, times):
    with MemCon.open_sync(store, seed=0, timeout_s=60) as memcon:
        memcon.plans()  # Waits for the scope to load.
        for run in played:
            episode = memcon.begin(run.task)
            for step in run.steps:
                episode.observe(step.action, step.observation)
                with times.of("blocking `recall`, after each call"):
                    episode.recall()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("chats", type=Path)
    parser.add_argument("--runs", type=int, nargs="+", default=[1000, 10_000])
    given = parser.parse_args()
    columns = []
    for runs in given.runs:
        times = Times(list)
        with tempfile.TemporaryDirectory() as folder:
            store, chats = f"{folder}/memory.db", list(conversations(given.chats, runs + PLAYED))
            measure_blocking(store, asyncio.run(measure(store, chats, times)), times)
            measure_report(store, times)
        columns.append(times)
    print(f"| Median, ms | {' | '.join(f'{runs:,} runs' for runs in given.runs)} |")
    print("|---|" + "--:|" * len(columns))
    for call in columns[0]:
        print(f"| {call} | {' | '.join(f'{median(it[call]):,.1f}' for it in columns)} |")


if __name__ == "__main__":
    main()
