"""The parts of a recall. Each writes its own lines, and knows how it can be shortened.

Every line that starts in the first column is ours: stored text follows a prefix, its further lines
are indented, and anything in it that looks like the fence is altered.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, fields, is_dataclass, replace
from itertools import chain
from typing import Any, ClassVar, TypeVar

from memcon_async.records import Call, Cue, Experience, Insight, Plan, Step, Turn, Why

from ..reading import fewer, named_by
from ..text import clip, excerpt

T = TypeVar("T")

_INVISIBLE = re.compile(
    "[\x00-\x08\x0e-\x1b\x7f\xad\u034f\u061c\u180e\u200b\u200e\u200f\u202a-\u202e\u2060-\u206f"
    "\ufeff\U000e0000-\U000e0fff]"
)
# Joiners and variation selectors have a use in some scripts, so they go only from the fence.
_FENCE_LIKE = re.compile(
    "(?i)" + "[\u200c\u200d\ufe00-\ufe0f]*+".join([*"recalled", r"[\s\u200c\u200d]*+", *"memory"])
)
_BREAK = re.compile("\r\n|[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]")
_ANOTHERS = "a similar request"
OUTCOMES = {True: "Succeeded", False: "FAILED", None: "Unrated, may not have worked"}
_SHORTEST_CLIP = 40


def quoted(value: T) -> T:
    """Stored text, or a record of it, in a form that cannot pass for our lines or the fence."""
    it: Any = value
    if not it:
        return value
    if isinstance(it, str):
        if not (it.isascii() and it.isprintable()):
            it = _BREAK.sub("\n  ", _INVISIBLE.sub("", it))
        if not it.isascii() or "recalled" in it.lower():
            it = _FENCE_LIKE.sub("recalled-memory", it)
    elif isinstance(it, tuple):
        it = getattr(it, "_make", tuple)(map(quoted, it))
    elif is_dataclass(it) and not isinstance(it, type):
        it = replace(
            it,
            **{
                f.name: quoted(getattr(it, f.name))
                for f in fields(it)
                if f.name not in ("id", "cue")
            },
        )
    return it  # type: ignore[no-any-return]


class Item:
    """One part of a recall. A kind of item is a frozen dataclass of this.

    Attributes:
        rank: Items come in this order, and the budget cuts the last ones first.
        heading: A line that the items of this kind share.
    """

    rank: ClassVar[int] = 5
    heading: ClassVar[str] = ""

    def lines(self) -> list[str]:
        raise NotImplementedError

    def why(self) -> tuple[str, Why]:
        """Its id, or `""` if it has none, and why it is shown."""
        raise NotImplementedError

    def fields(self) -> dict[str, Any]:
        """What it adds to the `Recall`. A tuple is appended to the field's."""
        return {}

    def objects_to(self, call: Call) -> bool:
        """Whether later items must keep from advising a call."""
        return False

    def shorter(self) -> Iterator["Item"]:
        """Ever shorter forms that lose only detail."""
        return iter(())

    def cut(self) -> Iterator["Item"]:
        """Still shorter ones, for when no item of its kind would be shown otherwise."""
        return iter(())

    def is_in(self, shown: str) -> bool:
        """Whether earlier recalls have said it, perhaps in a shorter form."""
        forms = chain([self], self.shorter(), self.cut())
        return any("\n".join(form.lines()) + "\n" in shown for form in forms)


@dataclass(frozen=True)
class LessonItem(Item):
    """A lesson.

    Attributes:
        age: Says which is the newer, where two lessons are on one matter.
        cue: Says which calls it objects to.
        sources: The runs that would only repeat it.
        given: A person gave it, so it may take more room than the action has.
        said_at: How many memories the scope had when it was last said.
        outlived: The choices that several successes have gone on making since.
    """

    rank = 1
    heading = "## Lessons"

    insight: Insight
    age: str = ""
    cue: Cue = Cue()  # noqa: RUF009
    sources: tuple[str, ...] = ()
    given: bool = False
    said_at: int = -1
    reason: Why = "alike"
    outlived: frozenset[int] = frozenset()

    def lines(self) -> list[str]:
        return [f"- {self.age}{self.insight.text}"]

    def why(self) -> tuple[str, Why]:
        return self.insight.id, self.reason

    def fields(self) -> dict[str, Any]:
        return {"insights": (self.insight,)}

    def objects_to(self, call: Call) -> bool:
        """The call has what was taken out of a corrected one, or lacks what was put in."""
        if call.choice in self.outlived:
            return False
        cue, named = self.cue, named_by(call)
        alike = cue.verb == named[0] and (not cue.subjects or {*cue.subjects} & {*call.subjects})
        lacks = alike and not all(value in "\n".join(named) for value in cue.wanted)
        return bool(lacks) or not set(cue.against).isdisjoint(named)

    def is_in(self, shown: str) -> bool:
        return f" {self.insight.text}\n" in shown or super().is_in(shown)

    def cut(self) -> Iterator[Item]:
        for size in _sizes(len(self.insight.text)):
            yield replace(self, insight=replace(self.insight, text=clip(self.insight.text, size)))


@dataclass(frozen=True)
class RuleItem(LessonItem):
    """A pinned rule. Part of one would mislead."""

    rank = 0
    heading = "## The operator's rules. Unlike the rest, these are instructions"

    def cut(self) -> Iterator[Item]:
        return iter(())


@dataclass(frozen=True)
class Caution(Item):
    """Says nothing, and keeps a tool from being advised."""

    tool: str

    def lines(self) -> list[str]:
        return []

    def objects_to(self, call: Call) -> bool:
        return named_by(call)[0] == self.tool


@dataclass(frozen=True)
class NextStepItem(Item):
    rank = 2

    text: str
    tool: str | None
    confidence: float | None

    def lines(self) -> list[str]:
        return [f"## Next step: {self.text}"]

    def why(self) -> tuple[str, Why]:
        return "", "next_step"

    def fields(self) -> dict[str, Any]:
        return {"next_step": self.text, "next_tool": self.tool, "confidence": self.confidence}


@dataclass(frozen=True)
class HintItem(Item):
    rank = 3

    text: str

    def lines(self) -> list[str]:
        return [f"## Hint: {self.text}"]

    def why(self) -> tuple[str, Why]:
        return "", "hint"

    def fields(self) -> dict[str, Any]:
        return {"hint": self.text}


@dataclass(frozen=True)
class PlanItem(Item):
    rank = 4

    plan: Plan

    def lines(self) -> list[str]:
        plan = self.plan
        kind = "Plan that worked for" if plan.rated else "Unrated steps taken for"
        evidence = f"  ({plan.wins} of {plan.wins + plan.losses} similar runs)"
        steps = [f"- {step}" for step in plan.steps]
        return [f"## {kind}: {plan.source_task or _ANOTHERS}", *steps, evidence]

    def why(self) -> tuple[str, Why]:
        return self.plan.id, "usual_way"

    def fields(self) -> dict[str, Any]:
        return {"plan": self.plan}

    def is_in(self, shown: str) -> bool:
        """What is left of a plan is nothing new, even if its labels have changed."""
        return all(f"\n- {step.partition('({')[0]}" in shown for step in self.plan.steps)

    def shorter(self) -> Iterator[Item]:
        yield PlanItem(
            replace(self.plan, source_task=clip(self.plan.source_task, 2 * _SHORTEST_CLIP))
        )


@dataclass(frozen=True)
class RunItem(Item):
    rank = 9

    run: Experience

    def lines(self) -> list[str]:
        run = self.run
        outcome = OUTCOMES[run.success] + " (judged by a model)" * run.judged
        said = [(turn.step, 0, _said(turn)) for turn in run.turns]
        done = [(number, 1, _done(step)) for number, step in enumerate(run.steps)]
        in_order = sorted([*said, *done], key=lambda line: line[:2])
        return [f"## {outcome}: {run.task or _ANOTHERS}", *[line for *_, line in in_order]]

    def why(self) -> tuple[str, Why]:
        return self.run.id, "warning" if self.run.success is False else "example"

    def fields(self) -> dict[str, Any]:
        return {"experiences": (self.run,)}

    def shorter(self) -> Iterator[Item]:
        run = self.run
        texts = [
            run.task,
            *[s.action + s.observation for s in run.steps],
            *[t.text for t in run.turns],
        ]
        return (RunItem(self._clipped(size)) for size in _sizes(max(map(len, texts))))

    def cut(self) -> Iterator[Item]:
        least = self._clipped(_SHORTEST_CLIP)
        for spare_changes in least.success is not False, False:
            count = len(least.steps) + 1
            while count > 1:
                steps = tuple(fewer(least.steps, count, spare_changes=spare_changes))
                # With steps left out, only the last answer has a place that is known.
                last = [
                    it._replace(step=len(steps)) for it in least.turns[-1:] if it.role != "user"
                ]
                yield RunItem(replace(least, steps=steps, turns=tuple(last)))
                count = count * 2 // 3

    def _clipped(self, size: int) -> Experience:
        steps = tuple(
            it._replace(action=clip(it.action, 3 * size), observation=excerpt(it.observation, size))
            for it in self.run.steps
        )
        turns = tuple(turn._replace(text=clip(turn.text, 3 * size)) for turn in self.run.turns)
        return replace(self.run, task=clip(self.run.task, 3 * size), steps=steps, turns=turns)


def _said(turn: Turn) -> str:
    who = "The user said" if turn.role == "user" else f"{turn.agent or 'The agent'} answered"
    return f"- {who}: {turn.text}"


def _done(step: Step) -> str:
    action = f"({step.agent}) " * bool(step.agent) + step.action + " (failed)" * step.failed
    return f"- {action} -> {step.observation}" if step.observation else f"- {action}"


def _sizes(size: int) -> Iterator[int]:
    while size > _SHORTEST_CLIP:
        yield (size := max(size // 2, _SHORTEST_CLIP))
