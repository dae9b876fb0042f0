"""Whether the first recall would have kept a real agent from guessing a wrong name again.

Usage: python benchmarks/repeats.py DATA

DATA is intercode_sql.jsonl.xz, or its folder. Its runs are taken in order, each by a person of its
own, with a scope to a database. A repeat is a first query that was refused for a table or column
that an earlier run had been refused for. Before each, the recall is searched for every table of the
right query. A table's name is often an ordinary word, so the question is searched too, to show how
much that alone would score.
"""

import argparse
import asyncio
import json
import lzma
import re
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from memcon_async import MemCon

REFUSED = re.compile(r"Error .*?(?:Table|Unknown column) '(?:[^']*\.)?([^']+)'")
TABLE = re.compile(r"(?i)\b(?:from|join)\s+(\w+)")
READERS = {"strangers": {}, "colleagues": {"colleagues": True}}


def refused_names(steps):
    return {found[1].lower() for step in steps if (found := REFUSED.match(step["observation"]))}


def repeats_in(runs):
    refused, repeats = defaultdict(set), []
    for run in runs:
        if refused_names(run["steps"][:1]) & refused[run["db"]]:
            repeats.append(run)
        refused[run["db"]] |= refused_names(run["steps"])
    return repeats


def names_the_tables(text, run):
    return set(TABLE.findall(run["gold"].lower())) <= set(re.findall(r"\w+", text.lower()))


async def first_recalls(runs, **options):
    """Each run's first recall, by the run's id. A run is imported once it has had its own."""
    recalls = {}
    async with MemCon.open(":memory:", seed=0, **options) as memcon:
        for run in runs:
            whose = {"scope": run["db"], "user": f"asker-of-{run['id']}"}
            episode = await memcon.begin(run["task"], **whose)
            recalls[run["id"]] = await episode.recall()
            await episode.abandon()
            record = {key: run[key] for key in ("task", "steps", "success")}
            await memcon.import_episodes([record], **whose)
            await memcon.sync()
    return recalls


async def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--readers", nargs="+", choices=READERS, default=list(READERS))
    parser.add_argument("--policy", default="thompson")
    given = parser.parse_args()
    path = given.data / "intercode_sql.jsonl.xz" if given.data.is_dir() else given.data
    if not path.is_file():
        parser.error(f"there is no file {path}")
    runs = [json.loads(line) for line in lzma.decompress(path.read_bytes()).splitlines()]
    repeats = repeats_in(runs)
    print(f"{len(repeats):,} of {len(runs):,} first queries repeated a mistake.\n")
    print("| Searched | Names all the right tables | Recalled tokens |\n|---|--:|--:|")
    print(f"| the question | {fmean(names_the_tables(r['task'], r) for r in repeats):.1%} | 0 |")
    for readers in given.readers:
        recalls = await first_recalls(runs, policy=given.policy, **READERS[readers])
        named = fmean(names_the_tables(recalls[run["id"]].text, run) for run in repeats)
        tokens = fmean(recalls[run["id"]].tokens for run in repeats)
        print(f"| the recall, among {readers} | {named:.1%} | {tokens:.0f} |", flush=True)


if __name__ == "__main__":
    asyncio.run(main())
