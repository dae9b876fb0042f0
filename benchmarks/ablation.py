"""What each of the vote's rules is worth, by switching it off.

Usage: python benchmarks/ablation.py DATA [RULE ...]

DATA is a folder with tau2_retail.jsonl.xz and tau2_airline.jsonl.xz. Both are replayed as by
`memcon bench replay`. Some rules guard against cases that those logs lack, so the tests of advice,
conditions and conversations are run too, and those that fail are counted.
"""

import argparse
import asyncio
import contextlib
import io
import json
import lzma
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

from memcon_async.evaluation import replay
from memcon_async.memory import _tuning as tuning
from memcon_async.memory.sources import _procedure, _source
from memcon_async.memory.vote import _poll

LOGS = "tau2_retail", "tau2_airline"
TESTS = Path(__file__).parents[1] / "tests" / "memory"


def without_channels(*numbers):
    weights = np.where(np.isin(range(6), numbers), 0, tuning.CHANNEL_WEIGHTS)
    return patch.object(tuning, "CHANNEL_WEIGHTS", weights)


@contextlib.contextmanager
def without_doubts():
    with (
        patch.object(_source, "doubts", lambda *_: False),
        patch.object(_procedure, "doubts", lambda *_: False),
    ):
        yield


RULES = {
    "nothing": contextlib.nullcontext(),
    "word order": without_channels(1),
    "the question and its answer": without_channels(2, 3),
    "the calls so far": without_channels(4),
    "the last results": without_channels(5),
    "splitting on a field or an amount": patch.object(tuning, "SPLIT_MARGIN", np.inf),
    "dropping an overtaken way": patch.object(tuning, "OVERTAKEN", 0),
    "the scope's own record": patch.object(_poll, "_PRIOR_RECORD", np.inf),
    "asking more of a change": patch.multiple(
        tuning, SURE_OF_A_CHANGE=tuning.SURE_OF_A_READ, AT_ONCE_A_CHANGE=tuning.AT_ONCE_A_READ
    ),
    "doubts about a change": without_doubts(),
}


class Failures:
    count = 0

    def pytest_runtest_logreport(self, report):
        self.count += report.failed


def failed_tests():
    failures = Failures()
    files = [str(TESTS / f"test_{name}.py") for name in ("advice", "conditions", "conversations")]
    with contextlib.redirect_stdout(io.StringIO()):
        pytest.main(
            ["-q", "-W", "ignore::pytest.PytestAssertRewriteWarning", *files], plugins=[failures]
        )
    return failures.count


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("rules", nargs="*", default=list(RULES))
    given = parser.parse_args()
    logs = []
    for name in LOGS:
        lines = lzma.decompress((given.data / f"{name}.jsonl.xz").read_bytes()).splitlines()
        logs.append(asyncio.run(replay.read_runs(map(json.loads, lines))))
    print("| Switched off | True steps | Calls named | Wrong writes | Tests that fail |")
    print("|---|--:|--:|--:|--:|")
    for rule in given.rules:
        with RULES[rule]:
            results = [asyncio.run(replay.replay(log, policy="fixed:fitted")) for log in logs]
            failed = failed_tests()
        cells = (
            ", ".join(f"{100 * getattr(it.memories[0], measure).value:.1f}" for it in results)
            for measure in ("true_step", "calls_named", "wrong_write")
        )
        print(f"| {rule} | {' | '.join(cells)} | {failed} |", flush=True)


if __name__ == "__main__":
    main()
