"""Corrections that nobody marked, found by their shape and so in any language.

An agent did or wrote something, someone else spoke, and the agent did it again with something taken
from those words. What is replaced tells a correction from a change of mind: a correction replaces
what the agent chose, and a change of mind replaces what the user had given. An answer to the
agent's own question supplies a missing detail, and is no correction either.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from itertools import takewhile
from typing import NamedTuple

from memcon_async.records import Correction

from ..text import clip, lists, mentions, negates, parts, pieces, sentences, stems, tokens
from ._act import Move
from ._calls import field_name, leaves, split
from ._keys import insight_key
from ._shell import command_in
from ._values import PARTICULAR, particulars

_REACH = 12
_LONGEST_WORDS = 300
_LONGEST_VALUE = 60
_MOST_CHANGED = 4
_SHORT_NOTE = 160
_FEW_REMARKS = 3
_FEWEST_WORDS_OF_A_DRAFT = 4
_REWRITTEN = 0.5
"""The part of the shorter of two texts that the other must have, to be the same work again."""
_BARELY_REWRITTEN = 0.6
"""The same where no word of the objection shows in the change."""
_QUESTION = re.compile("[?\uff1f\u061f]")
_ID = re.compile(r"(?<!\d[/.-])\b\d{4,}\b(?![/.-]\d)|\d[A-Z]|[A-Za-z_]\d\d|@")
_TOKEN = re.compile(r"[\w@](?:[\w@./-]*\w)?")


class Change(NamedTuple):
    """What was taken out of a piece of work, and what was put in. `field` says where."""

    field: str
    wrong: tuple[str, ...]
    right: tuple[str, ...]


@lru_cache(maxsize=256)
def bag(text: str) -> frozenset[str]:
    """The words by which a text can be found in another. Numbers stay as they are."""
    pairs = zip(pieces(text), stems(text), strict=True)
    return frozenset(
        word if stem == "0" else stem for word, stem in pairs if word not in lists.GLUE
    )


def named_in(values: Iterable[str], words: frozenset[str]) -> tuple[str, ...]:
    """Those of the values that the words name, by their numbers and half of their parts."""
    held = ((value, bag(" ".join(parts(value)))) for value in values)
    named = ((value, own) for value, own in held if own and 2 * len(own & words) >= len(own))
    return tuple(value for value, own in named if all(map(str.isalpha, own - words)))


def changes(old: Move, new: Move) -> list[Change]:
    """How two calls of a tool differ. A long argument is compared word by word."""
    before, after = _arguments(old), _arguments(new)
    found = []
    for field in sorted(before.keys() | after.keys()):
        was, now = before.get(field, ""), after.get(field, "")
        if was == now:
            continue
        if old.act.kind == "shell" or field in dict(old.act.outlines) or was.count(" ") > 3:
            words = str.split if old.act.kind == "shell" else _TOKEN.findall
            olds, news = dict.fromkeys(words(was)), dict.fromkeys(words(now))
            wrong, right = [it for it in olds if it not in news], [t for t in news if t not in olds]
            least = _REWRITTEN * min(len(olds), len(news)) if old.act.kind != "shell" else 1
            if len(olds) - len(wrong) < least:
                wrong, right = [was], [now]
        else:
            wrong, right = [was] * bool(was), [now] * bool(now)
        found.append(Change(field_name(field), tuple(wrong), tuple(right)))
    return found


def _arguments(move: Move) -> dict[str, str]:
    if move.act.kind == "shell":
        return {"command": command_in(move.step.action)}
    given = (split(move.step.action) or ("", {}))[1]
    return {
        field: value if isinstance(value, str) else " ".join(leaves(value)) or str(value).lower()
        for field, value in given.items()
    }


def objections(task: str, moves: list[Move]) -> Iterator[Correction]:
    """Yield the corrections that people and agents made, and mark the work as `redone`."""
    dialogue = sum(move.by_user for move in moves) > _FEW_REMARKS or any(
        move.spoken and not move.by_user and _QUESTION.search(move.step.action[-_SHORT_NOTE:])
        for move in moves[:-1]
    )
    for place, said in enumerate(moves):
        if not said.spoken or not (said.by_user or said.step.agent):
            continue
        before = _until_heard_again(said, moves[max(place - _REACH, 0) : place][::-1])
        after = _until_heard_again(said, moves[place + 1 : place + 1 + _REACH])
        if not (before and after):
            continue
        earlier = [task, *[move.step.action for move in moves[:place] if move.by_user]]
        objection = _Objection(said, "\n".join(earlier), before, dialogue=dialogue)
        if found := objection.to_a_call(after) or objection.to_a_draft(after):
            old, new, change = found
            old.redone = True
            yield objection.as_correction(old, new, change)


def _until_heard_again(said: Move, others: list[Move]) -> list[Move]:
    """The agents' moves up to the speaker's own next turn, bar any that come straight on."""
    found: list[Move] = []
    for move in others:
        own = move.by_user if said.by_user else move.step.agent == said.step.agent
        if own and move.spoken and found:
            break
        if not (own or move.by_user):
            found.append(move)
    return found


class _Objection:
    """Something said, with what the user had `given` and the moves `before` it, latest first."""

    def __init__(self, said: Move, given: str, before: list[Move], *, dialogue: bool) -> None:
        self._in_a_dialogue = dialogue
        self._said, self._text, self._before = said, said.step.action, before
        self._given = given
        self._negates = negates(self._text[:2000])
        last = before[0]
        self._answers = said.by_user and last.spoken and bool(_QUESTION.search(last.step.action))
        only_asks = all(map(_QUESTION.search, sentences(self._text[:2000])))
        ends_asking = dialogue and bool(_QUESTION.search(self._text.rstrip()[-1:]))
        self._asks = (only_asks or ends_asking) and not self._negates

    @cached_property
    def _words(self) -> frozenset[str]:
        return bag(self._text[:2000])

    def to_a_call(self, after: list[Move]) -> tuple[Move, Move, Change] | None:
        if self._asks:
            return None
        calls = [move for move in after if move.act.call and not move.refused]
        # An agent may first undo its work. The call on the same thing is the one that redoes it.
        things = {thing for move in self._before if move.act.call for thing in move.act.things}
        for new in sorted(calls, key=lambda move: things.isdisjoint(move.act.things)):
            own = [m for m in self._before if m.act.call and m.step.agent == new.step.agent]
            old = next((move for move in own if move.act.tool == new.act.tool), None)
            if old and not old.refused and (change := self._mended(old, new)):
                return old, new, change
            if own and not old and self._swapped(own[0], new):
                return own[0], new, Change("", (own[0].act.verb,), (new.act.verb,))
        return None

    def _mended(self, old: Move, new: Move) -> Change | None:
        """The change to a call that came from the objection, unless it looks like a new job."""
        found = changes(old, new)
        supplied = bag("\n".join([self._given, *[m.reply for m in self._before if m is not old]]))
        found = [_as_addition(change, supplied) for change in found]
        structure = _TOKEN.findall(" ".join(outline for _, outline in old.act.outlines))
        for _, wrong, _ in found:
            things = [it for it in wrong if it not in structure]
            theirs = [it for it in things if PARTICULAR.fullmatch(it) or bag(it) <= supplied]
            # Another id, date or amount in its place is the next case, or a change of mind.
            if self._said.by_user and wrong and len(theirs) == len(wrong):
                return None
        for field, wrong, right in found:
            taken = [it for it in named_in(right, self._words) if len(it) <= _LONGEST_VALUE]
            dropped = [it for it in named_in(wrong, self._words) if len(it) <= _LONGEST_VALUE]
            names_field = bool(named_in([field], self._words)) and len(_arguments(new)) > 1
            taken = taken or [it for it in right[:1] if names_field and " " not in it]
            if not wrong:  # Something was only added.
                general = names_field or not all(map(PARTICULAR.fullmatch, taken))
                sure = taken and general and (self._negates or not self._answers)
            else:
                akin = not bag(" ".join(wrong)).isdisjoint(bag(" ".join(taken)))
                spelled = any("_" in it and it in self._text for it in taken)
                rest_stays = len(found) < max(len(_arguments(new)), 2)
                further = self._answers or mentions(self._text[:2000], lists.FURTHER)
                same_job = new.changes and rest_stays and not further
                signs = self._negates or dropped or akin or spelled or names_field or same_job
                sure = (taken and signs) or (dropped and self._negates)
            if sure:
                return Change(field, tuple(dropped or wrong[:1] * (len(wrong) == 1)), tuple(taken))
        return None

    def _swapped(self, old: Move, new: Move) -> bool:
        """Whether the objection has one change to a thing give way to another."""
        same_thing = not set(old.act.things).isdisjoint(new.act.things)
        wanted = " ".join(new.act.verb_words - old.act.verb_words)
        named = bool(named_in([wanted], self._words)) and self._negates and not self._answers
        return old.changes and new.changes and not old.refused and same_thing and named

    def to_a_draft(self, after: list[Move]) -> tuple[Move, Move, Change] | None:
        drafts = [move for move in self._before if move.spoken]
        if self._asks or (self._said.by_user and not self._is_a_remark()):
            return None
        # In a conversation, an agent that goes on to change something was agreed with.
        after = list(
            takewhile(lambda move: not self._said.by_user or move.spoken or move.act.reads, after)
        )
        for old in drafts:
            new = next((m for m in after if m.spoken and m.step.agent == old.step.agent), None)
            if new and not old.redone and self._is_rewritten(old.step.action, new.step.action):
                return old, new, _edit(old.step.action, new.step.action)
        return None

    def _is_a_remark(self) -> bool:
        """Most of what a user says is about their own case: it is long, asks, or holds an id."""
        text = self._text
        asks = self._in_a_dialogue and _QUESTION.search(text)
        return not (len(text) > _LONGEST_WORDS or asks or _ID.search(text) or self._answers)

    def _is_terse(self, *, taken_up: bool) -> bool:
        """Each sign that it lays down a rule lets it be a little longer."""
        signs = taken_up + (self._negates or mentions(self._text, lists.ALWAYS))
        return len(self._text) <= signs * _LONGEST_VALUE

    def _is_rewritten(self, draft: str, again: str) -> bool:
        was, now = bag(draft), bag(again)
        if draft == again or len(was) < _FEWEST_WORDS_OF_A_DRAFT:
            return False
        shows = (was ^ now) & self._words
        # A draft may be cut short, but talk that only goes on from it is no second draft.
        # Figures are left out, since a note on units or prices changes them all.
        old, new = ({it for it in some if not it.isdigit()} for some in (was, now))
        size = len(new) if self._said.by_user else min(len(old), len(new))
        if len(old & new) < (_REWRITTEN if shows else _BARELY_REWRITTEN) * max(size, 1):
            return False
        if not self._said.by_user:  # Or it is the work that the "draft" had asked for.
            return len(self._text) <= max(len(draft), _SHORT_NOTE)
        if _QUESTION.search(self._text) and not _edit(draft, again).right:
            return False  # The agent has only answered, in much the same words as before.
        # At a help desk, an agent repeats itself to many a remark that corrects nothing.
        close = len(was & now) >= _BARELY_REWRITTEN * max(len(was), len(now))
        taken_up = shows - bag(self._given) and not _QUESTION.search(again)
        if self._in_a_dialogue and not (close and self._is_terse(taken_up=bool(taken_up))):
            return False
        # A draft for another place or date is a change of mind.
        replaced = (was - now - self._words) & bag(self._given) & bag(" ".join(particulars(draft)))
        return not (replaced and (now - was) & bag(" ".join(particulars(self._text))))

    def as_correction(self, old: Move, new: Move, change: Change) -> Correction:
        # Of several sentences, the one that shows most in the new work names the matter.
        shows = bag(new.step.action) ^ bag(old.step.action)
        said = sentences(self._text[:2000])
        point = max(said, key=lambda sentence: (len(bag(sentence) & shows), len(sentence)))
        start = self._text.index(point) if len(self._text) > _LONGEST_WORDS else 0
        words = clip(self._text[start:].strip(), _LONGEST_WORDS)
        wrong, right = change.wrong[:_MOST_CHANGED], change.right[:_MOST_CHANGED]
        tables = tuple(dict.fromkeys(old.act.subjects + new.act.subjects)) * bool(new.act.outlines)
        matter = " ".join([change.field, *sorted(right or wrong), *tables]).strip() or _gist(point)
        # A note on a draft that names something from the request may be for that case alone.
        named = {*particulars(self._given), *particulars(old.step.action)} if old.spoken else set()
        named &= {*tokens(self._given)} & {*tokens(words)}
        names = tuple(sorted(map(str.lower, named)))[:_MOST_CHANGED]
        matter = " ".join([matter, *names])
        redone = _arguments(new).get(change.field, "")
        return Correction(
            key=insight_key(f"{old.act.verb or old.step.agent}: {matter}"),
            by="user" if self._said.by_user else "agent",
            agent=old.step.agent,
            tool=old.act.tool,
            verb=old.act.verb,
            words=words,
            field=change.field,
            wrong=tuple(clip(it, _LONGEST_VALUE) for it in wrong),
            right=right,
            subjects=tables or names,
            taken=True,
            summary=clip(point.strip(), _LONGEST_WORDS) * (not (right or wrong)),
            command=clip(redone, _LONGEST_WORDS)
            if new.act.outlines or new.act.kind == "shell"
            else "",
        )


def _as_addition(change: Change, supplied: frozenset[str]) -> Change:
    """A prefix or the like that was put on the user's own value does not replace it."""
    field, wrong, right = change
    if len(wrong) == len(right) == 1 and wrong[0] in right[0] and bag(wrong[0]) <= supplied:
        added = right[0].replace(wrong[0], "")
        return Change(field, (), (added,)) if added[-1:] in "/:-" else change
    return change


def _edit(draft: str, again: str) -> Change:
    """The few words by which a draft changed, if they are few. Of a number, its form counts."""
    was, now = (dict.fromkeys(map(_form, tokens(text))) for text in (draft, again))
    wrong, right = [it for it in was if it not in now], [it for it in now if it not in was]
    few = max(len(wrong), len(right)) <= _MOST_CHANGED and max(map(len, ["", *wrong, *right])) < 30
    return Change("", tuple(wrong), tuple(right)) if few and right else Change("", (), ())


def _form(token: str) -> str:
    return "#" if token.replace(".", "").isdigit() else re.sub(r"\d", "#", token)


def _gist(sentence: str) -> str:
    """A sentence as anyone would have put it, without its punctuation and courtesies."""
    return " ".join(word for word in pieces(sentence) if word not in lists.COURTESIES) or sentence
