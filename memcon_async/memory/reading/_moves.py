"""An episode or a run as one list of moves. The first kind of action that knows one reads it."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Protocol

from memcon_async.records import Step, Turn, is_thought

from ..text import parts, tidy, without_reasoning
from . import _calls, _games, _shell, _text
from ._act import LONGEST_REPLY, LONGEST_TEXT, SPEECH, Act, Move
from ._replies import is_error

_FIRST_STEPS = 40
_LAST_STEPS = 160
_MOST_CHANGES = 1000
_LONGEST_NOTICE = 300
_MOST_TURNS = 200
_LONGEST_TURN = 8000
_OUR_TOOLS = frozenset("recall observe finish feedback".split())


class Kind(Protocol):
    """One kind of action."""

    def parse(self, action: str) -> Act | None:
        """Take the action apart in bounded time, if it is of this kind."""

    def refuses(self, act: Act, reply: str) -> bool:
        """Whether the reply shows that the action was refused."""


_KINDS: dict[str, Kind] = {"shell": _shell, "call": _calls, "text": _text}


def parse(action: str) -> Act:
    """Take an action apart."""
    return _parse_short(action) if len(action) <= 10 * LONGEST_TEXT else _parse(action)


def _parse(action: str) -> Act:
    return next(act for kind in _KINDS.values() if (act := kind.parse(action)))


_parse_short = lru_cache(maxsize=4096)(_parse)


def is_move(action: str) -> bool:
    """Thoughts are not, and nor are calls to this memory's own MCP tools."""
    if is_thought(action):
        return False
    if "(" not in action or not ("memcon" in action[:128].lower() or "episode_id" in action):
        return True
    name = parts((act := parse(action)).tool)
    return not ("memcon" in name or ("episode_id" in act.kinds and _OUR_TOOLS & set(name[-1:])))


def may_change(action: str) -> bool:
    """Whether it is a call that is not known only to read."""
    act = parse(action)
    return act.call and not act.reads and is_move(action)


def read_step(index: int, step: Step) -> Move:
    """Read one step, on the evidence of its own reply."""
    act, reply = parse(step.action), step.observation
    refused = step.failed or _KINDS[act.kind].refuses(act, reply)
    erred = step.failed or (refused and (act.kind == "shell" or is_error(reply)))
    return Move(index, step, act, reply[:LONGEST_REPLY], refused=refused, erred=erred)


def read_steps(steps: Sequence[Step], *, success: bool) -> list[Move]:
    """Read a whole run's steps. Of a very long run, its start, its end and its changes."""
    acted = [pair for pair in enumerate(steps) if is_move(pair[1].action)]
    if len(acted) > _FIRST_STEPS + _LAST_STEPS:
        middle = acted[_FIRST_STEPS:-_LAST_STEPS] if success else []
        changes = [pair for pair in middle if "(" in pair[1].action and may_change(pair[1].action)]
        acted = [*acted[:_FIRST_STEPS], *changes[:_MOST_CHANGES], *acted[-_LAST_STEPS:]]
    moves = [read_step(*pair) for pair in acted]
    if success and moves and not moves[-1].act.call:
        moves[-1].refused = moves[-1].step.failed
    for move, retry in pairwise(moves):
        if not move.refused and _was_told_otherwise(move, retry):
            move.refused = move.erred = True
    _games.annotate(moves, success=success)
    worked: set[str] = set()
    for move in reversed(moves):
        if not move.refused:
            worked.add(move.act.verb)
        elif move.act.verb in worked:
            move.void = True
        move.erred = move.erred or (move.void and not move.act.call)
    return moves


def _was_told_otherwise(move: Move, retry: Move) -> bool:
    """A refusal in any words: a change is at once made again, with a value that its reply named."""
    old, new, reply = move.act, retry.act, move.reply
    if old.kind != "call" or old.reads or old.verb != new.verb or len(reply) > _LONGEST_NOTICE:
        return False
    added = [thing for thing in new.things if thing not in old.things]
    kept = not set(old.things).isdisjoint(new.things)
    told = len(added) == 1 and added[0] in reply and reply != retry.reply
    # A record that holds the new value has made it, as when a folder is created inside the last.
    return kept and told and not (reply[:1] in "{[" or _same_start(reply, retry.reply))


def _same_start(one: str, other: str) -> bool:
    return one.split()[:1] == other.split()[:1]


def read_turns(task: str, turns: Sequence[Turn]) -> list[Move]:
    """Read what was said after the task, less the agents' reasoning.

    An imported chat's turns start with its system prompt, perhaps a greeting, and the task itself.
    """
    spoken = [turn for turn in turns if turn.role in ("user", "assistant")]
    start = 0
    for number, turn in enumerate(spoken[:_FIRST_STEPS]):
        if turn.role == "user" and turn.text in task and (start or task.startswith(turn.text)):
            start = number + 1
        elif start or turn.step:
            break
    moves = []
    for role, text, index, agent in spoken[start:][-_MOST_TURNS:]:
        text = tidy(text) if role == "user" else without_reasoning(text)
        if text.strip():
            said = Step(text[:_LONGEST_TURN], "", agent)
            moves.append(Move(index, said, SPEECH, by_user=role == "user"))
    return moves


def in_order(said: list[Move], done: list[Move]) -> list[Move]:
    return sorted([*said, *done], key=lambda move: move.index)
