"""What a recall is compared with: two memories that anyone could write in an afternoon."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from memcon_async.evaluation._bm25 import BM25

from ._runs import Reply, Run
from ._shown import Shown

_RUNS, _CHARACTERS, _LONGEST_RESULT = 3, 4000, 100


class RawRuns:
    """The three successes whose users' words match best by BM25, cut to 1,000 tokens."""

    name = "three raw runs by BM25"

    def __init__(self, runs: Sequence[Run]) -> None:
        self._runs = [run for run in runs if run.record["success"]]
        self._index = BM25()
        for run in self._runs:
            self._index.add(_asked(run, len(run.turns)))

    def recall(self, run: Run, reply: Reply) -> Shown:
        lines, refused = [], set()
        for number, _ in self._index.search(_asked(run, reply.turns))[:_RUNS]:
            past = self._runs[number]
            lines.append(past.task[: 3 * _LONGEST_RESULT])
            for place, step in enumerate(past.steps):
                lines.append(f"{step['action']} -> {step['observation'][:_LONGEST_RESULT]}")
                if step.get("failed") or place in past.mistakes.values():
                    refused.add(lines[-1])
        text = "\n".join(lines)[:_CHARACTERS]
        advice = [line for line in text.splitlines() if line not in refused]
        return Shown(text, advice, list(refused.intersection(text.splitlines())))


class Follower:
    """The tool that most often followed the last one."""

    name = "the last tool's commonest follower"

    def __init__(self, runs: Sequence[Run]) -> None:
        self._after: dict[str | None, Counter[str]] = defaultdict(Counter)
        for run in runs:
            tools = list(filter(None, run.tools)) if run.record["success"] else []
            for last, tool in zip([None, *tools], tools, strict=False):
                self._after[last][tool] += 1

    def recall(self, run: Run, reply: Reply) -> Shown:
        tools = [tool for tool, _ in self._after[run.last_tool(reply)].most_common(1)]
        return Shown("".join(tools), tools, [])


def _asked(run: Run, turns: int) -> str:
    later = [turn["text"] for turn in run.turns[:turns] if turn["role"] == "user"]
    return "\n".join([run.task, *later])
