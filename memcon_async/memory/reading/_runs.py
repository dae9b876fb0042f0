"""Reading a whole run into a memory. This is done once, when it is written."""

from collections.abc import Sequence

from memcon_async.records import (
    LONE_CLOSE,
    Call,
    Case,
    Correction,
    Evidence,
    Memory,
    Origin,
    Place,
    Step,
    Turn,
    own_words,
)

from ..text import (
    clip,
    digest,
    ends,
    is_plain,
    lists,
    parts,
    pieces,
    stems,
    tidy,
    without_reasoning,
)
from ._act import Move
from ._calls import may_be_call
from ._condense import fit, prune, shortened, size
from ._keys import run_key
from ._moves import in_order, is_move, parse, read_steps, read_turns
from ._objections import objections
from ._places import Walk, choices, place
from ._remedies import remedies
from ._trail import is_label, trail
from ._values import particulars, values_in

LONGEST_TEXT = 16_000
_SHORT_RUN_CHARACTERS = 600
_KEPT_OF_AN_ECHO = 80
_MOST_TURNS = 16
_LONGEST_TURN = 400
_LONGEST_ANSWER = 1000
_MOST_PLACES = 96
_MOST_CORRECTIONS = 8
_MOST_CASES = 4
_MOST_NAMED_DEEDS = 4


def run_memory(
    id: str,
    scope: str,
    task: str,
    steps: Sequence[Step],
    *,
    success: bool | None,
    goal_type: str | None,
    origin: Origin,
    turns: Sequence[Turn] = (),
    user: str | None = None,
) -> Memory:
    """Condense a run, and draw from the whole of it what the sources of memory need.

    An unrated run is read as a success is.
    """
    key = run_key(task, steps, turns, success, goal_type, user)
    steps, said = list(map(_tidied, steps)), read_turns(task, turns)
    text = ends(tidy(own_words(task) or task), LONGEST_TEXT - 3)
    task_words = frozenset(pieces(ends(text, 600))) - lists.GLUE - lists.PREPOSITIONS
    sound = success is not False
    done = read_steps(steps, success=sound)
    moves = in_order(said, done)
    calls_tools = any(parse(step.action).call for step in steps)
    private = bool(user or turns or calls_tools) or any(may_be_call(s.action) for s in steps)

    corrections = list(objections(text, moves))
    kept = prune(done, task_words, success=sound) if done else []
    # Of a game's wandering, only what led to its end is a way of doing it.
    taken = moves if calls_tools else in_order(said, kept)
    calls = trail(text, taken, task_words)
    # In a failure, that the error stopped does not show that the change was right.
    found = remedies(done, calls, success=bool(success), private=private)
    corrections += [it for it in found if sound or it.taken]
    corrections = list({it.key: it for it in reversed(corrections)}.values())[-_MOST_CORRECTIONS:]
    places, cases = _places(text, taken, calls, success)
    evidence = Evidence(
        places=places,
        cases=cases,
        corrections=tuple(_with_values(it, text, moves, user) for it in corrections),
        corrected=sum(move.redone for move in moves),
        refused=sum(move.refused for move in done),
    )

    condensed = _condensed(steps, kept, sound=sound)
    way, name = _way(calls)
    return Memory(
        *(id, scope, "episode", text, key, origin, goal_type, success, condensed),
        user=user,
        private=private,
        turns=_remembered(said, kept, condensed),
        calls=tuple(calls.values()),
        way=way,
        way_name=name,
        evidence=evidence,
    )


def _with_values(found: Correction, task: str, moves: list[Move], user: str | None) -> Correction:
    text = " . ".join([found.words, found.command, *found.right, *found.wrong])
    others = [move for move in moves if found.words[:-1] not in move.step.action + move.reply]
    values = values_in(text, task, others, user, said_by_user=True)
    options = _options(found, task, others)
    return found._replace(values=tuple(it for it in values if it not in options))


def _options(found: Correction, task: str, others: list[Move]) -> list[str]:
    """A word that the agent chose by itself, and the one that replaced it, are nobody's details."""
    personal = lists.PERSONAL_FIELDS.intersection(parts(found.field))
    if found.by == "tool" or personal or not (found.field and found.wrong):
        return []
    heard = [task, *[move.step.action if move.by_user else move.reply for move in others]]
    supplied, changed = set(pieces("\n".join(heard))), [*found.wrong, *found.right]
    words = all(it.islower() and it.replace("_", "").isalpha() for it in changed)
    return changed if words and supplied.isdisjoint(pieces(" ".join(changed))) else []


def _condensed(steps: list[Step], kept: list[Move], *, sound: bool) -> tuple[Step, ...]:
    acted = [step for step in steps if is_move(step.action)]
    if len(kept) < len(acted) or any(move.redone for move in kept):
        return fit(shortened(kept), kept, success=sound, brief=not sound)
    ours = [step for step in steps if is_move(step.action) or not parse(step.action).call]
    with_thoughts = not acted or size(ours) <= _SHORT_RUN_CHARACTERS
    return fit(ours if with_thoughts else acted, kept, success=sound, brief=False)


def _way(calls: dict[Move, Call]) -> tuple[int, str]:
    """The run's signature, which is the changes that it made, and a name that holds no value."""
    worked = {move: call for move, call in calls.items() if call.worked}
    deeds = {move: call for move, call in worked.items() if call.changes} or worked
    # Two commands or queries are seldom the same to the letter.
    exact = {move for move in deeds if move.act.kind == "call" and not move.act.outlines}
    way = digest(*sorted({it.choice if move in exact else it.mark for move, it in deeds.items()}))
    names = [move.act.tool for move in deeds if move.act.call]
    if names or not deeds:
        return way, ", ".join(sorted(set(names))[:_MOST_NAMED_DEEDS]) or "talk"
    verbs = [move.act.verb.partition(" ")[0] for move in deeds]
    shown = list(filter(is_plain, dict.fromkeys(verbs)))[:_MOST_NAMED_DEEDS]
    return way, ", ".join(shown or ["other"]) + f" #{way % 4096:03x}" * (shown != verbs)


def _places(
    task: str,
    moves: list[Move],
    calls: dict[Move, Call],
    success: bool | None,
) -> tuple[tuple[Place, ...], tuple[Case, ...]]:
    """Describe where each agent stood at each of its choices, and when the run ended.

    Actions in plain words have one place, at the start. What they acted on says nothing of the kind
    of task: "put a mug away" and "put a pen away" are done alike.
    """
    texts = [move.act for move in moves if move.act.kind == "text"]
    acted_on = {word for act in texts for word in act.object_words - act.verb_words}
    unsaid = stems(" ".join(word for word in acted_on if word not in lists.GLUE))
    unsaid += stems(" ".join(particulars(task[:600]))) if texts else []
    walk = Walk(task, frozenset(unsaid) - set(stems(" ".join(a.verb for a in texts))) - {"0"})
    chosen, positions = set(choices(moves)), {move: n for n, move in enumerate(calls)}
    places: list[Place] = []
    cases: list[Case] = []
    last: dict[str | None, Move] = {}
    position = 0
    for move in moves:
        agent = move.step.agent
        opens = move.act.kind == "text" and agent not in last
        if (opens or move in chosen) and (move.spoken or move in calls):
            spot = walk.spot(agent)
            places.append(place(spot, agent, position, speaks=move.spoken))
            if move.act.call and not move.act.reads and spot.facts:
                cases.append(_case(move, calls[move], tuple(spot.facts.items())))
            last[agent] = move
        walk.take(move)
        position = positions.get(move, position - 1) + 1
    for agent, move in last.items():
        if move.act.call:
            places.append(place(walk.spot(agent), agent, position, speaks=True))
    if success is False:  # Only its last change is taken to have failed.
        cases = [it for it in cases[:-1] if not it.worked] + [
            c._replace(worked=False) for c in cases[-1:]
        ]
    elif success is None:
        cases = [case for case in cases if not case.worked]
    return tuple(places[:_MOST_PLACES]), tuple(cases[-_MOST_CASES:])


def _case(move: Move, call: Call, facts: tuple[tuple[str, str | float], ...]) -> Case:
    sorted_as = [it for it in call.arguments if it.name in lists.CLASS_FIELDS and is_label(it)]
    labels = [f'with {it.name} "{it.value}"' for it in sorted_as[:1]]
    return Case(move.act.tool, " ".join([move.act.operation, *labels]), call.worked, facts)


def _remembered(said: list[Move], kept: list[Move], steps: tuple[Step, ...]) -> tuple[Turn, ...]:
    """The user's first turns and each agent's final answer, placed among the condensed steps."""
    answers: dict[str | None, Move] = {}
    for move in said:
        known = answers.get(move.step.agent)
        # The very last one is often only a goodbye.
        better = not known or known.index < move.index or known.redone
        if not move.by_user and (
            better or (known and len(move.step.action) > len(known.step.action) / 2)
        ):
            answers[move.step.agent] = move
    shown = {*[move for move in said if move.by_user][:_MOST_TURNS]}
    shown.update(list(answers.values())[:_MOST_TURNS])
    turns = []
    for move in filter(shown.__contains__, said):
        later = sum(step.index >= move.index for step in kept)
        role, most = ("user", _LONGEST_TURN) if move.by_user else ("assistant", _LONGEST_ANSWER)
        place = max(len(steps) - later, 0) if move.index else 0
        turns.append(Turn(role, clip(move.step.action, most), place, move.step.agent))
    return tuple(turns)


def _tidied(step: Step) -> Step:
    # What may be a recall that lost its start is cut, so that recalling it cannot snowball.
    before, marker, after = step.observation.rpartition(LONE_CLOSE)
    observation = tidy(clip(before, _KEPT_OF_AN_ECHO) + marker + after)
    action = tidy(step.action)
    if "</" in action and not parse(action).call:
        action = without_reasoning(action) or "think: …"
    return Step(action, observation, step.agent, step.failed)
