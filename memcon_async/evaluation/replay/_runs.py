"""A log's runs, and what the measures need to know of them.

These rules are the measure's own. Sharing the memory's would hide the memory's mistakes.
"""

import json
import re
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from memcon_async import MemCon, Recall

_CALL = re.compile(r"(?s)([\w.:/-]+)\((.*)\)")
_PROGRAM = re.compile(r"\s*(?:(?:cd|export) [^;&]+(?:&&|;)\s*|\w+=\S*\s+)*(?:\S*/)?([\w.+-]+)")
SHELLS = re.compile(r"(?i)bash|shell|terminal|exec|command")
_READS = re.compile(
    r"(?i)(?:get|list|search|find|read|view|show|look|fetch|check|calculate)"
    r"|transfer_to_\w*(?:human|agent)"  # A hand-off changes no data.
    r"|(?:ls|cat|head|tail|grep|rg|nl|wc|pwd|echo|which)$"
)
_EDITS = re.compile(r"(?<![2&])>(?!&|\s*/dev/null)|\bsed\s+-i")
_PERSONAL_KEY = re.compile(
    r"(?i)(?:^|_)(?:(?:first|last|full|user|customer)_?name|address\d?|street|zip|postcode|dob"
    r"|birth\w*|email|phone|\w*ids?)$"
)
_IDENTIFIER = re.compile(
    r"[\w.+-]{1,64}@[\w-]+\.[\w.-]*\w|\b[A-Za-z]+(?:_[A-Za-z]+)*_\d{3,}\b|\+\d[\d -]{7,}\d"
)
_SHORTEST_IDENTIFIER = 3
_ERROR = re.compile(r"(?i)\W*error\b")
_LONGEST_REFUSAL = 200


class Mistake(NamedTuple):
    """A refused call's tool, and the refusal's words, bar numbers and identifiers."""

    tool: str
    words: frozenset[str]


class Reply(NamedTuple):
    """One turn of the model. It came after that many `turns` and `steps`, and made the `calls`."""

    turns: int
    steps: int
    agent: str | None
    calls: list[int]


@dataclass(frozen=True)
class Run:
    """A run as `export` gives it.

    Attributes:
        group: Runs with the same one attempted the same task.
        joined: The steps that the log shows in one message with the words or the call before them.
    """

    record: dict[str, Any]
    group: str
    joined: frozenset[int] = frozenset()

    @property
    def task(self) -> str:
        return str(self.record["task"])

    @cached_property
    def steps(self) -> list[dict[str, Any]]:
        return list(self.record["steps"])

    @cached_property
    def turns(self) -> list[dict[str, Any]]:
        """What was said after the task."""
        said = [t for t in self.record.get("dialogue", ()) if t["role"] in ("user", "assistant")]
        opening = [n for n, t in enumerate(said) if t["role"] == "user" and not t["step"]]
        asked = [n for n in opening if said[n]["text"] in self.task][:1]
        return said[asked[0] + 1 :] if asked else said

    @cached_property
    def tools(self) -> list[str | None]:
        """What each step called, if it is a call. For a shell tool that is the program."""
        return [_tool(step["action"])[0] for step in self.steps]

    @cached_property
    def writes(self) -> set[str]:
        """Those of its tools that may have changed something."""
        found = set()
        for step in self.steps:
            tool, command = _tool(step["action"])
            reads = not tool or _READS.match(tool) or (command and tool == "sed")
            if tool and (not reads or _EDITS.search(command)):
                found.add(tool)
        return found

    @cached_property
    def replies(self) -> list[Reply]:
        """Each turn of the model, whether it spoke or acted."""
        replies: list[Reply] = []
        turns, mid_reply = 0, False
        for number, step in enumerate([*self.steps, None]):
            while turns < len(self.turns) and self.turns[turns]["step"] <= number:
                if mid_reply := self.turns[turns]["role"] == "assistant":
                    replies.append(Reply(turns, number, self.turns[turns].get("agent"), []))
                turns += 1
            if step is None:
                break
            if not (mid_reply and number in self.joined):
                replies.append(Reply(turns, number, step.get("agent"), []))
            if self.tools[number]:
                replies[-1].calls.append(number)
            mid_reply = True
        return replies

    @cached_property
    def mistakes(self) -> dict[Mistake, int]:
        """Each of its mistakes, with the step at which it was first made."""
        found: dict[Mistake, int] = {}
        personal = words_of(" ".join(self.identifiers))
        for number, (step, tool) in enumerate(zip(self.steps, self.tools, strict=True)):
            if tool and (step.get("failed") or _ERROR.match(step["observation"])):
                words = words_of(step["observation"][:_LONGEST_REFUSAL]) - personal
                found.setdefault(Mistake(tool, words), number)
        return found

    def owned_by(self, user: str) -> "Run":
        """A run that names its user keeps them."""
        return replace(self, record=self.record | {"user": self.record.get("user") or user})

    def last_tool(self, reply: Reply) -> str | None:
        return next(filter(None, reversed(self.tools[: reply.steps])), None)

    @cached_property
    def identifiers(self) -> set[str]:
        """Its ids, names, addresses, birth dates, e-mail addresses and phone numbers."""
        found = set(_IDENTIFIER.findall("\n".join([self.task, *(t["text"] for t in self.turns)])))
        for step in self.steps:
            call = _CALL.fullmatch(step["action"])
            for text in call[2] if call else step["action"], step["observation"]:
                found.update(_personal(_json(text)), _IDENTIFIER.findall(text))
        return {value.lower() for value in found if len(value) >= _SHORTEST_IDENTIFIER}


async def read_runs(records: Iterable[Any]) -> list[Run]:
    """Read whatever `import_episodes` reads. A record's `task_id` groups the trials of one task."""
    known: dict[str, tuple[object, list[bool]]] = {}

    def numbered() -> Iterator[Any]:
        for number, record in enumerate(records):
            if isinstance(record, Mapping):
                known[f"run-{number}"] = record.get("task_id"), _joined(record.get("messages"))
                record = {**record, "id": f"run-{number}"}
            yield record

    runs = []
    async with MemCon.open(":memory:", policy="fixed:noop") as memcon:
        await memcon.import_episodes(numbered())
        async for run in memcon.export():
            if run["kind"] == "episode":
                label, joined = known.get(run["id"], (None, []))
                joined = joined if len(joined) == len(run["steps"]) else []
                group = run["task"] if label is None else str(label)
                runs.append(Run(run, group, frozenset(n for n, it in enumerate(joined) if it)))
    return runs


async def recalls(
    memcon: MemCon, run: Run, replies: Sequence[Reply]
) -> AsyncIterator[tuple[Reply, str, Recall]]:
    """Play a run, and store nothing. Yield each of the replies, what was new, and a recall."""
    given: dict[str, Any] = {key: run.record.get(key) for key in ("goal_type", "user")}
    episode = await memcon.begin(run.task, **given)
    heard, turns, steps = [run.task], 0, 0
    for reply in replies:
        while turns < reply.turns or steps < reply.steps:
            if turns < reply.turns and (turn := run.turns[turns])["step"] <= steps:
                await episode.add_message(turn["text"], role=turn["role"], agent=turn.get("agent"))
                heard.append(turn["text"])
                turns += 1
            else:
                await episode.observe(**(step := run.steps[steps]))
                heard += step["action"], step["observation"]
                steps += 1
        yield reply, "\n".join(heard), await episode.recall(agent=reply.agent)
        heard = []
    await episode.abandon()


def words_of(text: str) -> frozenset[str]:
    """Its words in lower case, bar numbers and ids."""
    return frozenset(re.findall(r"\b(?!\w*\d\d)[^\W\d]\w*", text.lower()))


def _joined(messages: object) -> list[bool]:
    """For each call in OpenAI's or Anthropic's messages: whether words or a call came with it."""
    joined = []
    for message in messages if isinstance(messages, list) else ():
        if isinstance(message, Mapping) and message.get("role") == "assistant":
            content = message.get("content")
            blocks = content if isinstance(content, list) else [{"text": content}]
            blocks = [block for block in blocks if isinstance(block, Mapping)]
            spoke = any(str(block.get("text") or "").strip() for block in blocks)
            calls = message.get("tool_calls") or [b for b in blocks if b.get("type") == "tool_use"]
            joined += [spoke or n > 0 for n in range(len(calls) if isinstance(calls, list) else 0)]
    return joined


def _tool(action: str) -> tuple[str | None, str]:
    """The tool that an action calls, and its command if it is a shell."""
    call = _CALL.fullmatch(action)
    if call is None or call[1] == "think":  # A thought is no call, even if a tool takes it.
        return None, ""
    given = _json(call[2]) if SHELLS.search(call[1]) else None
    command = given.get("command") or given.get("cmd") if isinstance(given, dict) else None
    if isinstance(command, str) and (program := _PROGRAM.match(command)):
        return program[1], command
    return call[1], ""


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _personal(data: Any) -> Iterator[str]:
    waiting = [("", data)]
    for key, value in waiting:
        if isinstance(value, dict):
            waiting += value.items()
        elif isinstance(value, list):
            waiting += [(key, item) for item in value]
        elif isinstance(value, str) and _PERSONAL_KEY.search(key):
            yield value
