"""Making a memory of an insight."""

from collections.abc import Sequence

from memcon_async.records import PINNED, Cue, Memory, Origin, Step, Turn

from ._keys import insight_key
from ._moves import in_order, read_steps, read_turns
from ._runs import LONGEST_TEXT
from ._values import values_in


def insight_memory(
    id: str,
    scope: str,
    text: str,
    *,
    origin: Origin,
    sources: Sequence[str] = (),
    count: int = 1,
    user: str | None = None,
    vetted: bool = False,
    pinned: bool = False,
    cue: Cue | None = None,
) -> Memory:
    """Wrap a lesson. Copies that differ only in case and spacing share a key.

    A note is one person's or everyone's. Any other lesson is the same whoever it came from, and may
    quote its sources, unless it was `vetted`: drawn only from what everyone may see.
    """
    cue = cue or Cue()
    whose = user if origin == "user" else None
    words = text.rstrip(".!\u3002 ") if origin in ("feedback", "correction") else text
    role = f"\n{cue.agent}\n{cue.tool if origin == 'user' else ''}"
    key = PINNED * pinned + (cue.matter or insight_key(words + role.rstrip(), whose))
    return Memory(
        *(id, scope, "insight", text if pinned else text[:LONGEST_TEXT], key, origin),
        sources=tuple(sources),
        user=user,
        private=bool(user or (origin not in ("user", "import") and sources and not vetted)),
        cue=cue,
        count=count,
    )


def cue_of(
    text: str,
    task: str,
    steps: Sequence[Step],
    turns: Sequence[Turn],
    *,
    agent: str | None,
    user: str | None,
    said_by_user: bool = False,
) -> Cue:
    """Tie words about an episode to what an agent last did in it, or else to its last move."""
    moves = in_order(read_turns(task, turns), read_steps(steps, success=False))
    own = [move for move in moves if not move.by_user and agent in (None, move.step.agent)]
    values = values_in(text, task, moves, user, said_by_user=said_by_user)
    if not (own and own[-1].act.call):
        return Cue(agent or "", values=values)
    act = own[-1].act
    return Cue(
        agent or "",
        act.tool,
        act.verb,
        act.subjects * bool(act.outlines),
        values,
        against=(act.verb,),
    )
