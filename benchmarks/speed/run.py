"""MemCon beside Chroma, LangGraph's store and mem0, in interleaved rounds of one run."""

import argparse
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import corpus
import numpy as np
from stores import STORES, TOP_K
from summary import tables

HERE = Path(__file__).parent
ENVIRONMENTS = HERE.parent.parent / ".venv-peers"
PACKAGES = {
    "memcon": ["--editable", f"{HERE.parent.parent}[vector]"],
    "chroma": ["chromadb==1.5.9"],
    "langgraph": ["langgraph==1.3.6", "langgraph-checkpoint-sqlite==3.2.0", "numpy"],
    "mem0": ["mem0ai==2.2.1", "langchain"],
}
QUIET = {
    "ANONYMIZED_TELEMETRY": "False",
    "MEM0_TELEMETRY": "False",
    "LANGSMITH_TRACING": "false",
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
SMALL, LARGE, SCOPES, PER_SCOPE = 10_000, 100_000, 10_000, 3
# How many calls make a round: from one task, recalls from many, and writes from many.
CALLS = defaultdict(lambda: (200, 1000, 1000), chroma=(200, 1000, 200))
CALLS |= {"langgraph": (40, 64, 1000), "mem0": (25, 64, 128)}
MOST_CALLS = 1000
QUALITY_QUERIES = 40


def environment(store: str) -> Path:
    return ENVIRONMENTS / (store if store in PACKAGES else "memcon")


def install(place: Path, python: str) -> None:
    uv = [Path(sys.executable).with_name("uv"), "--quiet"]
    subprocess.run([*uv, "venv", "--clear", "--python", python, place], check=True)
    packages = ["--compile-bytecode", *PACKAGES[place.name]]
    subprocess.run([*uv, "pip", "install", "--python", place, *packages], check=True)


def with_extensions() -> str:
    """Find a Python that can load sqlite-vec, which LangGraph's store needs."""
    probe = "import sqlite3; sqlite3.Connection.enable_load_extension"
    for python in filter(None, [sys.executable, shutil.which("python3", path=os.defpath)]):
        if not subprocess.run([python, "-c", probe], capture_output=True, check=False).returncode:
            return python
    sys.exit("LangGraph's store needs a Python that can load SQLite extensions, such as Debian's")


class Bench:
    def __init__(self, folder: Path, rounds: int, chats: Path) -> None:
        self.chats = chats
        self.folder = folder
        self.rounds = rounds
        self.figures: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))

    def work(self, store: str, measure: str, folder: Path, **job: Any) -> dict[str, Any]:
        print(f"{folder.name}: {store} {measure}", file=sys.stderr, flush=True)
        folder.mkdir(exist_ok=True)
        done = subprocess.run(
            [environment(store) / "bin" / "python", HERE / "worker.py"],
            input=json.dumps({"store": store, "measure": measure, "folder": str(folder), **job}),
            env=os.environ | QUIET | {"MEM0_DIR": str(self.folder / "mem0-home")},
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode:
            sys.exit(done.stderr)
        return json.loads(done.stdout.splitlines()[-1])

    def records(self, name: str, count: int) -> tuple[str, list[str]]:
        file = self.folder / f"{name}-{count}.jsonl"
        if not file.exists():
            with file.with_suffix(".part").open("w", encoding="utf-8") as lines:
                records = corpus.records(name, count, 0, self.chats)
                lines.writelines(f"{json.dumps(record)}\n" for record in records)
            file.with_suffix(".part").rename(file)
        with file.open(encoding="utf-8") as lines:
            return str(file), [json.loads(line)["task"] for line in lines]

    def filled(self, label: str, store: str, measure: str, **job: Any) -> Path:
        folder = self.folder / label.replace("/", "-").replace("deep", "builtin")
        if not folder.exists():
            self.work(store, measure, folder.with_suffix(".part"), **job)
            folder.with_suffix(".part").rename(folder)
        return folder

    def measure(self, label: str, store: str, measure: str, filled: Path, **job: Any) -> Any:
        """Measure a copy, so that every round starts from the same store."""
        copy = shutil.copytree(filled, filled.with_suffix(".round"), dirs_exist_ok=True)
        os.sync()
        figures = self.work(store, measure, copy, **job)
        shutil.rmtree(copy)
        top = figures.pop("top", None)
        for figure, value in figures.items():
            self.figures[label][figure].append(value)
        (self.folder / "figures.json").write_text(json.dumps(self.figures))
        return top

    def compare(self, name: str, stores: list[str], *, large: bool) -> None:
        small_file, small_tasks = self.records(name, SMALL)
        arms = [(f"{name}/small/{store}", store, small_file, small_tasks) for store in stores]
        if large:
            file, tasks = self.records(name, LARGE)
            big = [store for store in stores if store in ("builtin", "chroma")]
            arms += [(f"{name}/large/{store}", store, file, tasks) for store in big]
            if "builtin" in stores:
                arms.append(
                    (f"{name}/scopes/builtin", "builtin", *self.records(name, SCOPES * PER_SCOPE))
                )
        folders = {
            label: self.filled(label, store, "fill_scopes", records=file, per_scope=PER_SCOPE)
            if "/scopes/" in label
            else self.filled(label, store, "fill", records=file)
            for label, store, file, _ in arms
        }
        vectors = np.array([corpus.embed(task) for task in small_tasks])
        for n in range(self.rounds):
            runs = list(corpus.records(name, MOST_CALLS, n + 1, self.chats))
            for label, store, _, tasks in arms:
                asked = corpus.queries(name, tasks, MOST_CALLS + QUALITY_QUERIES, random.Random(n))
                quality = asked[MOST_CALLS:] if "/small/" in label else []
                scope_of = defaultdict(lambda: "default")
                if "/scopes/" in label:
                    scope_of |= {task: f"s{i // PER_SCOPE}" for i, task in enumerate(tasks)}
                queries = [(query, scope_of[task]) for query, task in asked]
                placed = [
                    (run, scope) for run, (_, scope) in zip(runs, queries[::-1], strict=False)
                ]
                one, recalls, writes = CALLS[store]
                job = {"queries": queries[:one], "runs": placed[:one], "between": queries[-one:]}
                texts = [query for query, _ in quality]
                top = self.measure(label, store, "alone", folders[label], quality=texts, **job)
                if quality:
                    if name != "chats":  # A stranger's task is not shown.
                        self.judge(label, quality, top, vectors)
                    job = {"queries": queries[:recalls], "runs": placed[:writes]}
                    self.measure(label, store, "together", folders[label], **job)
        if "builtin" in stores and self.rounds:
            filled = folders[f"{name}/small/builtin"]
            self.measure(f"{name}/open/builtin", "builtin", "hold_open", filled, records=small_file)

        if "vector" in stores and self.rounds:
            filled = folders[f"{name}/small/vector"]
            self.measure(f"{name}/model", "vector", "real_embedder", filled, queries=queries[:100])

    def judge(
        self, label: str, asked: list[tuple[str, str]], top: list[list[str]], vectors: np.ndarray
    ) -> None:
        """Is the wanted task among the hits, and are they exact search's, ties aside?"""
        wanted, exact = [], []
        for (query, task), found in zip(asked, top, strict=True):
            vector = corpus.embed(query)
            least = np.partition(vectors @ vector, -TOP_K)[-TOP_K] - 1e-5
            wanted.append(task in found)
            exact.append(sum(corpus.embed(hit) @ vector >= least for hit in found) / TOP_K)
        self.figures[label]["finds_task"].append(statistics.mean(map(float, wanted)))
        self.figures[label]["recall_at_k"].append(statistics.mean(map(float, exact)))


def main() -> None:
    sys.path.append(str(HERE.parent.parent))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chats", type=Path, help="recorded conversations: tau2_retail.jsonl.xz")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--stores", nargs="+", choices=list(STORES), default=list(STORES))
    parser.add_argument("--corpora", nargs="+", default=["household", "prose", "chats"])
    parser.add_argument("--python", help="for every store; the default is one that suits LangGraph")
    parser.add_argument("--small", action="store_true", help="leave out the ten-times sizes")
    parser.add_argument("--keep", type=Path, help="keep the filled stores here, and reuse them")
    options = parser.parse_args()
    for place in set(map(environment, options.stores)):
        install(place, options.python or with_extensions())
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options.keep or Path(scratch), options.rounds, options.chats)
        bench.folder.mkdir(exist_ok=True)
        for name in options.corpora:
            bench.compare(name, options.stores, large=not options.small)
    print(tables(bench.figures))


if __name__ == "__main__":
    main()
