"""Corrections that a tool made: an action was refused, and something else then worked."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from memcon_async.records import REJECTED, Call, Correction

from ..text import HIDDEN, clip, parts, plain_words, sentences
from ._act import Move
from ._keys import insight_key
from ._objections import Change, bag, changes, named_in
from ._shell import command_in
from ._text import blank
from ._trail import USER, refusal_of

TABLES = "tables"
"""The `field` of a correction in which a query was refused for its tables."""

_REACH = 10
_LONGEST_REFUSAL = 100
_LONGEST_WORDS = 240
_LONGEST_NOTICE = 500
_LONGEST_COMMAND = 120
_LONGEST_VALUE = 60
_MOST_FIELDS = 3
_LAST_NAME = re.compile(r"\w+\b(?![.\w]\w)")
_CATALOGUE = re.compile("(?i)information_schema|sqlite_master|pg_catalog")
_WITH_DIGIT = re.compile(r"\b\w*\d(?:[\w.:/-]*\w)?")


class _Remedy(NamedTuple):
    """How a sentence about it ends, with `{}` for the `move` that helped, and what was changed."""

    phrase: str
    move: Move | None = None
    change: Change = Change("", (), ())
    akin: bool = False
    """A name that the refusal quotes gave way to one like it."""
    matter: str = ""
    """What its repeats share, where their commands and their refusals differ in the details."""


def remedies(
    moves: list[Move], calls: dict[Move, Call], *, success: bool, private: bool
) -> Iterator[Correction]:
    """Yield a run's remedies. The `summary` of one from a `private` run has only plain words."""
    for place, move in enumerate(moves):
        if move.refused:
            after = [m for m in moves[place + 1 :][:_REACH] if m.step.agent == move.step.agent]
            remedy = _remedy(move, after, calls, success=success)
        elif success and move.act.kind == "text" and not (move.look or move.aside):
            remedy = _unblocked(move, moves[place + 1 : place + 4])
        else:
            continue
        found = remedy and _correction(move, remedy, private=private)
        # In a game, a refusal that says how to get help says so each time.
        told = (
            remedy
            and remedy.move
            and not move.act.call
            and remedy.move.step.action.rstrip(".") in move.reply
        )
        if found and not told and not found.remedy.partition('"')[2].startswith(HIDDEN):
            yield found


def _correction(move: Move, remedy: _Remedy, *, private: bool) -> Correction:
    phrase, helper, (field, wrong, right), *_ = remedy
    reply, new = bag(_told(move)), right
    if helper:
        new = tuple(bag(helper.act.operation) - bag(move.act.operation))
    taken = named_in(new, reply)
    if helper and helper.act.kind == "shell" and not named_in(parts(helper.act.verb)[-1:], reply):
        taken = ()  # Any error may name a folder. Only the program's own name is a hint.
    # A long refusal, such as a person's, is quoted where it says what to do.
    telling = [it for it in sentences(_told(move)) if taken and named_in(taken, bag(it))]
    words = refusal_of(move) if move.refused else move.reply
    if not named_in(taken, bag(words)):
        words = "".join(telling[:2]).strip() or words
    did = _named(move, private=private)
    safe = phrase.format(helper and _named(helper, private=private)) if helper else phrase
    asked = move.reply.startswith(REJECTED) and move.reply != REJECTED
    # People who bear out one matter have each put it in their own words.
    general = REJECTED if asked and remedy.matter else _general(move, private=private)
    summary = f'When {did} gave "{general}", {safe}.'
    command = helper and helper.act.kind == "shell" and command_in(helper.step.action)
    named = move.act.call and 2 * len(taken) >= len(new) > 0
    return Correction(
        key=insight_key(f"{did} {TABLES}" if field == TABLES else remedy.matter or summary),
        by="tool",
        agent=move.step.agent,
        tool=move.act.tool,
        verb=move.act.verb if move.act.call else "",
        words=clip(words, _LONGEST_WORDS),
        field=field,
        wrong=wrong,
        right=(clip(command, _LONGEST_COMMAND),) * (not remedy.matter) if command else right,
        subjects=move.act.subjects * bool(move.act.outlines),
        taken=field == TABLES or named or remedy.akin or asked,
        summary=summary,
        did=did,
        remedy=safe,
        command=phrase.format(f"`{clip(command, _LONGEST_COMMAND)}`") if command else "",
    )


def _told(move: Move) -> str:
    """The part of a refusal that may say what to do. A command's long output names all sorts."""
    is_a_log = move.act.kind == "shell" and len(move.reply) > _LONGEST_NOTICE
    told = "" if is_a_log else move.reply[:1000]
    for phrase in (it for it in move.act.things if " " in it and move.act.kind == "call"):
        told = told.replace(phrase, HIDDEN)  # To quote what was sent is not to ask for it.
    return told


def _general(move: Move, *, private: bool) -> str:
    """The reply, less what changes from one case to the next."""
    if private:
        return clip(plain_words(refusal_of(move)), _LONGEST_REFUSAL)
    reply = " ".join(move.reply[:200].split())
    for thing in move.act.things:
        reply = reply.replace(thing, blank(thing))
    return clip(_WITH_DIGIT.sub("[value]", reply), _LONGEST_REFUSAL)


def _remedy(
    move: Move, after: list[Move], calls: dict[Move, Call], *, success: bool
) -> _Remedy | None:
    sound = [other for other in after if other.worked and not other.aside]
    if found := _as_asked(move, sound) or _run_otherwise(move, after):
        return found
    retry = next((other for other in sound if _same_verb(move, other)), None)
    if retry is None:
        other = next((it for it in sound if not it.look and it.act.reads <= move.act.reads), None)
        related = other and _is_alternative(move, other, success=success)
        return _Remedy("what worked instead was {}", other) if related else None
    if move.act.kind == "call" and retry.step.action != move.step.action:
        return _mended(move, retry, calls.get(retry))
    between = sound[: sound.index(retry)]
    if move.act.kind == "shell":
        if retry.step.action != move.step.action:
            right = [it for change in changes(move, retry) for it in change.right]
            told = named_in(right, bag(_told(move)))
            return _Remedy("it worked as {}", retry) if told and not between else None
        # Reading cures no command, and an edit to the code cures only this one failure.
        if any(
            it.changes and (it.act.kind != "shell" or it.act.operation.endswith(">"))
            for it in between
        ):
            return None
        between = [it for it in between if it.changes]
    if between and (move.act.call or retry.act.things[:1] == move.act.things[:1]):
        return _Remedy("it worked after {}", between[-1])
    if not move.act.call and retry.act.kinds == move.act.kinds:
        reworded = retry.act.template != move.act.template
        return _Remedy("it worked as {}", retry) if reworded else None
    return None


def _as_asked(move: Move, sound: list[Move]) -> _Remedy | None:
    """A person who rejects a call and says why has asked for the command that follows."""
    other = next((it for it in sound if not it.act.reads), None)
    reason = move.reply.startswith(REJECTED) and move.reply.removeprefix(REJECTED)
    if not (reason and other and other.act.kind == "shell"):
        return None
    named = other.act.verb != move.act.verb and named_in([other.act.verb], bag(reason))
    matter = f"{move.act.operation} rejected for {other.act.operation}" if named else ""
    return _Remedy("what was done instead was {}", other, matter=matter)


def _run_otherwise(move: Move, after: list[Move]) -> _Remedy | None:
    """A command that worked straight away under another program, or in another folder."""
    other = next((it for it in after if not it.act.reads), None)
    if not (other and other.worked and move.act.kind == other.act.kind == "shell"):
        return None
    (program, *rest), new = (command_in(it.step.action).split() for it in (move, other))
    start = new[: len(new) - len(rest)]
    wrapped = len(start) > 1 and start[-1] == program
    renamed = bool(rest) and len(start) == 1 and start[0] != program
    if new[len(start) :] != rest or not (wrapped or renamed) or move.act.reads:
        return None
    matter = f"{move.act.verb} as {' '.join(start)}: {_general(move, private=True)}"
    return _Remedy("it worked as {}", other, matter=matter)


def _same_verb(move: Move, other: Move) -> bool:
    """Looking up a table's columns is no second try at a query."""
    return move.act.operation.split()[:2] == other.act.operation.split()[:2] or (
        not move.act.call and move.act.verb == other.act.verb
    )


def _mended(move: Move, retry: Move, call: Call | None) -> _Remedy | None:
    """The remedy of a call that worked with other arguments."""
    found, reply = changes(move, retry), _told(move).lower()
    if move.act.outlines and move.act.subjects:
        return _requeried(move, retry, found)
    if move.act.reads and not move.erred:
        return None  # A search that found nothing was about its own case.
    if not 0 < len(found) <= _MOST_FIELDS:
        return None
    told = [it for it in found if named_in(it.right, bag(reply))]
    field, wrong, right = (told or found)[0]
    if not told:
        given = {it.name for it in call.arguments if it.source == USER} if call else set()
        # That the only argument had to change says nothing, and nor does a detail from the user.
        if len(retry.act.kinds) < 2 or given.issuperset(it.field for it in found):
            return None
    right = named_in(right, bag(reply)) or right
    kept = [
        tuple(it for it in values if len(it) <= _LONGEST_VALUE)[:3] for values in (wrong, right)
    ]
    names = clip(" and ".join(it.field for it in found), _LONGEST_REFUSAL)
    return _Remedy(f"it worked with a change to {names}", change=Change(field, *kept))


def _requeried(move: Move, retry: Move, found: list[Change]) -> _Remedy | None:
    """The remedy of a query: other tables, or a name like the one that was refused."""
    quoted = set(_LAST_NAME.findall(move.reply[:1000].lower()))
    missing = tuple(it for it in move.act.subjects if it in quoted - set(retry.act.subjects))
    if _CATALOGUE.search(retry.step.action):
        return None
    if missing:
        return _Remedy(
            "it worked with other tables", change=Change(TABLES, missing, retry.act.subjects)
        )
    for field, wrong, right in found:
        was, now = ([token.rpartition(".")[2] for token in some] for some in (wrong, right))
        fresh = [name for name in now if name not in was]
        told = [name for name in fresh if name.lower() in quoted]
        for old in (name for name in was if name.lower() in quoted and name not in now):
            if new := told or [name for name in fresh if bag(old) & bag(" ".join(parts(name)))]:
                change = Change(field, (old,), (clip(new[0], _LONGEST_VALUE),))
                return _Remedy("it worked with another name", change=change, akin=True)
    return None


def _unblocked(move: Move, after: list[Move]) -> _Remedy | None:
    """The same action soon again with another reply shows a refusal, whatever its words."""
    for gap, other in enumerate(after):
        if other.act.verb == move.act.verb:
            changed = other.step.action == move.step.action and other.reply != move.reply
            brief = len(move.reply) <= 80 and bool(move.act.object_words) and other.worked
            return (
                _Remedy("it worked after {}", after[gap - 1]) if changed and brief and gap else None
            )
    return None


def _is_alternative(move: Move, other: Move, *, success: bool) -> bool:
    """Whether another action took the refused one's place, and is not just the next thing to do."""
    shell = move.act.kind == "shell"
    if shell and (move.act.reads or other.act.operation.endswith(">")):
        return False
    if named_in([other.act.verb], bag(_told(move)) - bag(move.act.verb)):
        return True
    if shell:
        same_thing = not move.act.object_words.isdisjoint(other.act.object_words)
        return success and other.changes and same_thing and bool(_told(move))
    words = move.act.verb_words | move.act.object_words
    shared = not words.isdisjoint(other.act.verb_words | other.act.object_words)
    return success and (shared or move.erred)


def _named(move: Move, *, private: bool) -> str:
    act = move.act
    if act.kind == "shell":
        return f"`{clip(command_in(act.template), 80)}`"
    if act.call:
        return act.verb
    return f'"{clip(plain_words(act.template) if private else act.template, 120)}"'
