"""Peak memory of `memcon import` and `memcon export`, as the number of records grows.

Usage: python benchmarks/transfer.py RUNS.jsonl

The runs are repeated, each with a number in its task, to make 10,000 and 100,000 records.
Each command runs in a process of its own. Linux only.
"""

import json
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

# `memory.stored` is logged once an import is committed, and before its search index is built.
CHILD = """
import atexit, logging, re, sys
from memcon_async.cli import main

def peak(*_):
    kilobytes = re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1]
    print("peak", int(kilobytes) // 1024, file=sys.stderr)

logger = logging.getLogger("memcon_async")
logger.setLevel("INFO")
logger.addFilter(lambda record: record.memcon.get("origin") == "import" and peak())
atexit.register(peak)
main()
"""


def measure(label: str, *arguments: object) -> None:
    start = time.perf_counter()
    command = [sys.executable, "-c", CHILD, *map(str, arguments)]
    done = subprocess.run(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, check=True
    )
    *stored, whole = [line[5:] for line in done.stderr.splitlines() if line.startswith("peak ")]
    peaks = f"{stored[0]} MB, {whole} MB with the index" if stored else f"{whole} MB"
    print(f"{label}: {peaks}, {time.perf_counter() - start:.0f} s", flush=True)


def main() -> None:
    lines = Path(sys.argv[1]).read_text(encoding="utf-8").splitlines()
    runs = [json.loads(line) for line in lines]
    for count in (10_000, 100_000):
        for form, opening, between, closing in [("lines", "", "\n", ""), ("array", "[", ",", "]")]:
            with tempfile.TemporaryDirectory() as folder:
                file, store = Path(folder, "runs.json"), Path(folder, "memory.db")
                with file.open("w", encoding="utf-8") as out:
                    for n, run in enumerate(islice(cycle(runs), count)):
                        out.write(between if n else opening)
                        out.write(json.dumps(run | {"task": f"{run['task']} (order {n})"}))
                    out.write(closing)
                size = f"{count:,} records"
                measure(
                    f"import, {form}, {size}, {file.stat().st_size >> 20} MB", "import", store, file
                )
                if form == "lines":
                    measure(f"export, {size}", "export", store)


if __name__ == "__main__":
    main()
