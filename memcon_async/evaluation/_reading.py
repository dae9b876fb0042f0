"""How the rule-based agent reads tasks, commands and what was recalled. Frozen with the agent.

It knows English function words and nothing about any kind of task.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from memcon_async import Recall

_FUNCTION_WORDS = frozenset(
    {"a", "an", "the", "some", "it", "them", "and", "then", "of"}
    | {"in", "on", "into", "to", "at", "with", "under", "from"}
)
NUMBERS = frozenset({"two", "three", "four"})
_WORD = re.compile(r"[a-z]+")
_THING = re.compile(r"\[([a-z]+)[^\]]*\]|\b([a-z]+) \d+")
# Where a thing was put, treated or merely guessed to be does not say where one is found.
_NO_LEAD = re.compile(r"think|\w+ (\w+ \d+|\[\w+\]) (in|on|to|with)\b")
_SEARCHING = ("go", "open", "close")


class Task(NamedTuple):
    """A task's nouns in order, and its other content words: verbs, adjectives and numbers."""

    nouns: tuple[str, ...]
    manner: frozenset[str]


class Command(NamedTuple):
    """`take mug 1 from shelf 2` has things `mug 1` and `shelf 2`, and kinds `mug` and `shelf`.

    `direction` is -1 if it takes the first thing from the second, 1 if it puts it there, else 0.
    """

    verb: str
    things: tuple[str, ...]
    kinds: tuple[str, ...]
    direction: int


class Cue(NamedTuple):
    """A step to imitate: a verb, the kind of thing to do it to, and the kind of place, if any."""

    verb: str
    kind: str
    place: str | None
    direction: int


@lru_cache(maxsize=4096)
def read_task(task: str) -> Task:
    """Take the last word of each phrase for a noun, unless it opens a clause."""
    words = _WORD.findall(task.lower())
    nouns, manner = [], set()
    for before, word, after in zip(["and", *words], words, [*words[1:], "and"], strict=False):
        if word in _FUNCTION_WORDS:
            continue
        if before not in ("and", "then") and after in _FUNCTION_WORDS and word not in NUMBERS:
            nouns.append(word)
        else:
            manner.add(word)
    return Task(tuple(nouns), frozenset(manner))


@lru_cache(maxsize=65536)
def read_command(text: str) -> Command:
    """Read an action, or a plan's step with `[placeholders]`."""
    text = text.lower()
    found = list(_THING.finditer(text))
    direction = 0
    if len(found) == 2:
        link = _WORD.findall(text[found[0].end() : found[1].start()])
        direction = -1 if "from" in link else int(not {"in", "on", "into", "to"}.isdisjoint(link))
    return Command(
        text.strip().partition(" ")[0],
        tuple(match[0] for match in found),
        tuple(match[1] or match[2] for match in found),
        direction,
    )


def cues(task: Task, memory: Recall) -> tuple[Cue, ...]:
    """Return the steps of the recalled plan or success most like this task, in this task's nouns.

    Of equally fitting ones, the first is taken. A hint to do one object after another makes the
    steps run twice.
    """
    guides = []
    if memory.plan:
        guides.append((memory.plan.source_task, tuple(memory.plan.steps), True))
    for run in memory.experiences:
        if run.success:
            worked = tuple(
                step.action
                for step in run.steps
                if not step.failed and not step.observation.startswith("Nothing happens")
            )
            guides.append((run.task, worked, False))

    best: tuple[Cue, ...] = ()
    best_fit = None
    for source, actions, is_plan in guides:
        old = read_task(source)
        swap = dict(zip(old.nouns, task.nouns, strict=False))
        steps = tuple(
            Cue(verb, swap[kind], place and swap.get(place, place), direction)
            for verb, kind, place, direction in _key_steps(old.nouns, actions)
            if kind in swap
        )
        # A plan is offered as being for this kind of task, so its wording is not held against it.
        foreign = 0 if is_plan else len(old.manner - task.manner)
        fit = (len(task.manner & (old.manner | {step.verb for step in steps})), -foreign)
        if steps and (best_fit is None or fit > best_fit):
            best, best_fit = steps, fit
    return best * 2 if memory.hint else best


def leads(task: Task, memory: Recall) -> dict[str, set[str]]:
    """Return, for each noun of the task, the words that memory mentions in one breath with it."""
    lines = [insight.text for insight in memory.insights]
    for run in memory.experiences:
        lines += [f"{step.action} {step.observation}" for step in run.steps if step.observation]
    if memory.plan:
        lines += memory.plan.steps
    found: dict[str, set[str]] = {noun: set() for noun in task.nouns}
    for noun, nearby in found.items():
        for line in lines:
            if noun in line.lower() and not _NO_LEAD.match(line):
                words = {word.removesuffix("s") for word in _WORD.findall(line.lower())}
                if noun.removesuffix("s") in words:
                    nearby |= words
    return found


@lru_cache(maxsize=4096)
def _key_steps(nouns: tuple[str, ...], actions: tuple[str, ...]) -> tuple[Cue, ...]:
    """Keep the steps that act on a task's nouns, less any that the next one undid."""
    kept: list[Command] = []
    for action in actions:
        step = read_command(action)
        if step.verb in _SEARCHING or step.verb.endswith(":"):
            continue
        if not step.kinds or step.kinds[0] not in nouns:
            continue
        if kept and kept[-1].things == step.things and kept[-1].direction > 0 > step.direction:
            kept.pop()
        else:
            kept.append(step)
    return tuple(
        # Where a thing was taken from is an accident of that room.
        Cue(verb, kinds[0], kinds[1] if len(kinds) > 1 and direction >= 0 else None, direction)
        for verb, _, kinds, direction in kept
    )
