"""A run's trail: its steps in order, each with its marks and with where its arguments came from.

A step's *mark* is a digest of what it did, which the same step has in any run. Its *choice* also
covers the labels that the agent chose, such as a queue or a reason, and the whole of a command or
the outline of a query.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from string import ascii_lowercase, digits
from typing import Any

from memcon_async.records import Argument, Call

from ..text import clip, digest, error_line, lists, parts, pieces, tokens
from ._act import Act, Move
from ._calls import field_name, leaves, split
from ._games import is_named
from ._moves import parse
from ._shell import command_in

USER = "user"
"""The source of a value that the user gave."""

_SPACED = str.maketrans("_.-", "   ")
_ALNUM = ascii_lowercase + digits
_FIRST_CALLS = 30
_LAST_CALLS = 50
_MOST_ARGUMENTS = 12
_LONGEST_VALUE = 80
_LONGEST_COMMAND = 240
_LONGEST_REFUSAL = 160
_RESULTS_SEARCHED = 24
_MOST_LABEL_WORDS = 4


def trail(task: str, moves: list[Move], task_words: frozenset[str]) -> dict[Move, Call]:
    """The call that each step made. Of a long run, the first and the last."""
    done = [move for move in moves if not move.spoken]
    skipped = set(done[_FIRST_CALLS:-_LAST_CALLS])
    text_marks = _text_marks([m for m in done if m.worked or not m.erred], task_words)
    heard, spoke, asked = task.lower(), False, False
    results: list[tuple[str, str]] = []
    calls = {}
    for move in moves:
        step, act = move.step, move.act
        if move.spoken:
            if move.by_user:
                heard, asked = f"{heard[-20_000:]}\n{step.action.lower()}", asked or spoke
            spoke = spoke or not move.by_user
            continue
        if move in skipped:
            continue
        arguments, command = [], step.action
        if act.kind == "shell":
            command = command_in(step.action)
        elif call := act.call and split(step.action):
            given, command = list(call[1].items())[:_MOST_ARGUMENTS], ""
            arguments = [_argument(name, value, act, heard, results) for name, value in given]
            results += [(act.verb, step.observation[:20_000].lower())] * (not move.refused)
        mark = digest(act.operation) if act.call else text_marks.get(move, 0)
        calls[move] = Call(
            template=act.template,
            arguments=tuple(arguments),
            command=clip(command, _LONGEST_COMMAND),
            agent=step.agent,
            refusal=refusal_of(move) if move.refused and (act.call or move.erred) else None,
            asked=asked,
            redone=move.redone,
            mark=mark,
            choice=digest(mark, *_labels(act, arguments), *[command] * (act.kind == "shell"))
            * bool(mark),
            subjects=act.subjects,
            changes=not (act.reads if act.call else mark & 1),
        )
        spoke = asked = False
    return calls


def refusal_of(move: Move) -> str:
    """The line of a reply that says why the action was refused."""
    lines = [line for line in move.reply.strip().split("\n")[:9] if line.strip()]
    # An exit code alone, or a heading for the output, gives no reason.
    telling = (line for line in lines if len(line.split()) > 3 or line == lines[-1])
    return clip(error_line(move.step.observation) or next(telling, ""), _LONGEST_REFUSAL)


def is_label(argument: Argument) -> bool:
    """Whether the value says how a call was made, and not for whom or to what."""
    value = argument.value
    short = isinstance(value, str) and value.count(" ") < _MOST_LABEL_WORDS
    short = short and lists.PERSONAL_FIELDS.isdisjoint(
        parts(argument.name)[-1:] * bool(argument.source)
    )
    return short and not (argument.outline or any(map(str.isdigit, value)) or "@" in value)


def named_by(call: Call) -> list[str]:
    """A call's tool or program, and each of its values and of the words of its queries."""
    texts = [f"{it.value} {it.outline}".strip() for it in call.arguments] + [call.command]
    return [parse(call.template).verb, *texts, *tokens(" ".join(texts))]


def _labels(act: Act, arguments: Sequence[Argument]) -> list[str]:
    labels = [it.value for it in arguments if is_label(it) and not (it.source and act.reads)]
    return labels + [it.outline for it in arguments if it.outline]


def _text_marks(moves: list[Move], task_words: frozenset[str]) -> dict[Move, int]:
    """Mark actions in plain words, with the task's own words taken out.

    The mark of a step that only leads up to the next, such as a search, is odd. One such step
    stands for a search of several places. Doing a thing a second time is another mark.
    """
    marks: dict[Move, int] = {}
    searching = any(move.look for move in moves)
    deed, leads_in = 0, False
    following: Act | None = None
    for move in reversed(moves):
        act = move.act
        if act.call or (
            (leads_in or move.look) and following and act.template == following.template
        ):
            continue
        if following is None or len(act.things) > 1:
            leads_in = False
        elif act.things:
            leads_in = move.look or act.things[0] in following.things[1:]
        else:
            leads_in = searching and " " not in act.template
        deed = deed if leads_in else digest(_deed(act, task_words))
        marks[move] = digest(act.verb, deed) | 1 if leads_in else deed & ~1
        following = act
    times: Counter[int] = Counter()
    for move, mark in reversed(marks.items()):
        marks[move] += 2 * times[mark]
        times[mark] += 1
    return marks


def _deed(act: Act, task_words: frozenset[str]) -> str:
    if act.things:
        return f"{act.verb} {'*' if is_named(act.kinds[0], task_words) else act.kinds[0]}"
    first, *rest = pieces(act.template) or [act.template]
    return f"{first} *" if not task_words.isdisjoint(rest) else " ".join([first, *rest])


def _argument(
    name: str, value: Any, act: Act, heard: str, results: list[tuple[str, str]]
) -> Argument:
    values, outline = leaves(value), dict(act.outlines).get(name, "")
    if isinstance(value, dict) or (isinstance(value, list) and values[:1] != value[:1]):
        value = {}
    elif isinstance(value, list):
        value = [clip(first, _LONGEST_VALUE) for first in values[:1]]
    elif isinstance(value, str):
        value = clip(value, _LONGEST_COMMAND if outline else _LONGEST_VALUE)
    elif isinstance(value, int | float) and not abs(value) < 1e15:
        value = clip(values[0], _LONGEST_VALUE)
    source = "" if outline else _source(values[:1], heard, results)
    return Argument(field_name(name), value, source, outline)


def _source(values: list[str], heard: str, results: list[tuple[str, str]]) -> str:
    for value in values:
        value = value.lower().lstrip("#")
        if len(value) < 3 and not (value.isalpha() and not value.isascii()):
            break  # It would turn up by chance.
        spaced = value.translate(_SPACED)  # "mia_li" is as much a copy as "Mia Li".
        for source, text in [(USER, heard), *results[-_RESULTS_SEARCHED:]]:
            if _holds(text, value) or (spaced != value and _holds(text, spaced)):
                return source
    return ""


def _holds(text: str, value: str) -> bool:
    """A short value must stand alone."""
    if len(value) >= 8 or value not in text:
        return value in text
    pairs = pairwise(f" {text} ".split(value))
    return any(before[-1:] not in _ALNUM and after[:1] not in _ALNUM for before, after in pairs)
