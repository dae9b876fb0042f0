"""Rules that suit only text games, where things are numbered and most steps are a search.

A step goes only on evidence from the run itself. Where there is none, it stays.
"""

from itertools import pairwise

from memcon_async.records import Step

from ..text import excerpt, lists
from ._act import Move
from ._text import NUMBERED, mentions

_FINDING_STEPS = 3
_LONGEST_STOCK_REPLY = 160
_LONGEST_LISTING = 80


def annotate(moves: list[Move], *, success: bool) -> None:
    """Mark the stock refusals, the asides and the looks."""
    silent: list[Move] = []
    echoing: set[str] = set()
    echoed: set[str] = set()
    for move in moves:
        if move.act.call:
            continue
        if move.act.things and move.act.things[0] in move.reply:
            echoing.add(move.act.verb)
            echoed.add(move.step.action)
        elif move.refused or not (success and move.reply == moves[-1].reply):
            silent.append(move)
    _mark_stock_replies(silent, echoing, echoed)

    # An action that a refusal itself suggests, such as asking for help, is no part of the job.
    for refused, move in pairwise(moves):
        suggested = refused.void and not move.act.things and " " in move.step.action
        if suggested and move.step.action.rstrip(".") in refused.reply:
            move.aside = NUMBERED.search(move.reply) is not None

    looking = _looking_verbs(moves)
    for move in moves:
        move.look = move.act.verb in looking and len(move.act.things) == 1


def without_wandering(moves: list[Move], task_words: frozenset[str]) -> list[Move]:
    """Drop the detours and the dead ends of a run that searched."""
    if not any(move.look for move in moves):
        return moves
    kept = set(_without_dead_ends(_without_detours(moves, task_words), task_words))
    return [move for move in moves if move in kept or move.act.call]


def gist(move: Move, used: list[str]) -> Step:
    """The step, less a reply that restates its action, or the part of a list that nobody used."""
    if move.look and len(move.reply) > _LONGEST_LISTING:
        return move.step._replace(observation=excerpt(move.reply, _LONGEST_LISTING // 2, used))
    if len(move.act.things) > 1 and not (move.act.call or move.refused) and _restates(move):
        return move.step._replace(observation="")
    return move.step


def is_named(name: str, task_words: frozenset[str]) -> bool:
    """Whether the task speaks of this kind of thing."""
    return not task_words.isdisjoint((name, f"{name}s", name.removesuffix("s")))


def _looking_verbs(moves: list[Move]) -> set[str]:
    """The verbs whose replies showed what the next steps acted on, or are worded like those.

    So "you see a mug 1", with the mug then taken, shows that "you see nothing" answers a look too.
    """
    single = [m for m in moves if len(m.act.things) == 1 and not (m.act.call or m.refused)]
    lookers = set(single)
    verbs: set[str] = set()
    phrase = ""
    handled: set[str] = set()
    for place, move in enumerate(moves):
        # A bare number turns up in replies by chance.
        if not move.act.things or (thing := move.act.things[0]) in handled or thing.isdigit():
            continue
        handled.add(thing)
        for earlier in moves[max(0, place - _FINDING_STEPS) : place]:
            if thing in earlier.reply and earlier in lookers and earlier.act.things[0] not in thing:
                verbs.add(earlier.act.verb)
                reply = earlier.reply.replace(earlier.act.things[0], "")
                if not phrase and (first := NUMBERED.search(reply)):
                    phrase = " ".join(reply[: first.start() + 1].split()[-4:-2])
    if " " in phrase:
        verbs.update([move.act.verb for move in single if phrase in move.reply])
    return verbs


def _mark_stock_replies(silent: list[Move], echoing: set[str], echoed: set[str]) -> None:
    """Find refusals by their form, in any language.

    A reply is suspect if it is worded like a refusal, or if it ignores what was acted on where the
    same verb's other replies name it. It is a refusal if both hold, if the very same action also
    got a reply that names it, or if different verbs get the very same words.
    """
    stock: set[str] = set()
    verbs: dict[str, str] = {}
    for move in silent:
        act, reply = move.act, move.reply
        if not 0 < len(reply) <= _LONGEST_STOCK_REPLY:
            continue
        odd = bool(act.things) and act.verb in echoing and not NUMBERED.search(reply)
        if odd and (move.refused or move.step.action in echoed):
            move.refused = move.void = True
        if (odd or move.refused) and verbs.setdefault(reply, act.verb) != act.verb:
            stock.add(reply)
    for move in silent:
        if move.reply in stock:
            move.refused = move.void = True


def _restates(move: Move) -> bool:
    """Whether a reply names just the action's things, with too few other words to add to it."""
    rest = move.reply
    for thing in move.act.things:
        if thing not in rest:
            return False
        rest = rest.replace(thing, "")
    return len(move.reply) <= len(move.step.action) + 20 and NUMBERED.search(rest) is None


def _without_detours(moves: list[Move], task_words: frozenset[str]) -> list[Move]:
    """Drop what was done to the wrong thing, and what was done and then undone."""
    chains: dict[str, list[Move]] = {}
    for move in moves:
        if len(move.act.things) > 1:
            chains.setdefault(move.act.things[0], []).append(move)
    named = {
        thing for thing, chain in chains.items() if is_named(chain[0].act.kinds[0], task_words)
    }
    right_verbs = {move.act.verb for thing in named for move in chains[thing]}
    tools = {
        thing for chain in chains.values() for move in chain for thing in move.act.things[1:]
    }.union(moves[-1].act.things)
    dropped = {
        move for chain in chains.values() if len(chain) > 1 for move in _undone(chain, moves)
    }
    verbs = {
        thing: {move.act.verb for move in chain if move not in dropped}
        for thing, chain in chains.items()
    }
    last = moves[-1].act
    several = not (lists.COUNTS | {"all", "each", "every"}).isdisjoint(task_words)
    for thing, chain in chains.items():
        if thing in tools:
            continue
        if thing not in named:
            wrong = chain[0].act.verb in right_verbs
        else:  # The same job, left unfinished, on another instance of the last step's object.
            twin = not several and chain[0].act.kinds[:1] == last.kinds[:1]
            wrong = twin and verbs[thing] < verbs.get(last.things[0], set())
        if wrong:
            dropped.update(chain)
    dropped.discard(moves[-1])
    return [move for move in moves if move not in dropped] if dropped else moves


def _undone(chain: list[Move], moves: list[Move]) -> list[Move]:
    """Among the moves on one thing: repeats, and pairs such as putting it down and taking it."""
    undone: list[Move] = []
    standing = chain[:1]
    for move in chain[1:]:
        last = standing[-1]
        if (move.step.action, move.reply) == (last.step.action, last.reply):
            undone.append(move)
        elif (
            len(standing) > 1
            and move.act.things == last.act.things
            and move.act.verb == standing[0].act.verb != last.act.verb
            and not any(
                other.act.things == move.act.things[1:] and not other.look
                for other in moves[moves.index(last) + 1 : moves.index(move)]
            )
        ):
            undone += (standing.pop(), move)
        else:
            standing.append(move)
    return undone


def _without_dead_ends(moves: list[Move], task_words: frozenset[str]) -> list[Move]:
    """Walk back from the end, keeping a look only if a later step used its place or its finds."""
    kept = [moves[-1]]
    following = moves[-1]
    # A thing has to be found only before the first step that acts on it.
    first = {m.act.things[0]: m for m in reversed(moves[:-1]) if m.act.things and not m.look}
    wanted = set(following.act.things[:1]) - first.keys()
    used = False
    for place in range(len(moves) - 2, -1, -1):
        move = moves[place]
        things = move.act.things
        if move.look:
            found = [thing for thing in wanted if thing != things[0] and thing in move.reply]
            if following.look and following.act.things != things:
                found += [thing for thing in following.act.things if thing in move.reply]
            if not found and (things[0] not in following.act.things or _looks_again(kept, move)):
                continue
            used = used or bool(found) or not following.look
            wanted.difference_update(found)
        elif not things:
            if not _tells_nothing_new(moves, place):
                kept.append(move)
            continue
        elif len(things) == 1 and _tidies_up(moves, place, task_words):
            continue
        elif first[things[0]] is move:
            wanted.add(things[0])
        kept.append(move)
        following = move
    return _first_arrivals(kept[::-1]) if used else moves


def _tells_nothing_new(moves: list[Move], place: int) -> bool:
    """Whether a one-word command only reports what the run knew, as one that lists what is held."""
    move = moves[place]
    if " " in move.step.action or move.act.call:
        return False
    earlier = moves[:place]
    if mentioned := mentions(move.reply):
        known = {thing for other in earlier for thing in other.act.things}
        return known.issuperset(mentioned)
    return any(other.step == move.step for other in earlier)


def _looks_again(kept: list[Move], move: Move) -> bool:
    """Whether the same look, with the same reply, is among the looks that directly follow."""
    for later in reversed(kept):
        if not later.look:
            break
        if later.step == move.step:
            return True
    return False


def _tidies_up(moves: list[Move], place: int, task_words: frozenset[str]) -> bool:
    """Whether a move only ends a search of one place, as closing what was opened to look in."""
    move = moves[place]
    return (
        place > 1
        and task_words.isdisjoint(move.act.verb_words)
        and moves[place - 1].look
        and NUMBERED.search(move.reply.replace(move.act.things[0], "")) is None
        and moves[place - 2].act.things == moves[place - 1].act.things == move.act.things
    )


def _first_arrivals(moves: list[Move]) -> list[Move]:
    """With the dead ends between them gone, coming back to a place is the same as staying."""
    kept: list[Move] = []
    looks: set[str] = set()
    for move in moves:
        if not move.look:
            looks.clear()
        elif move.step.action in looks and kept[-1].act.things == move.act.things:
            if move is not moves[-1]:
                continue
        else:
            looks.add(move.step.action)
        kept.append(move)
    return kept


def repeats_a_job(task: list[str]) -> bool:
    """Whether it is an order to take several objects somewhere: "put two phones on the desk"."""
    carries = not (lists.CARRYING_VERBS.isdisjoint(task) or lists.PREPOSITIONS.isdisjoint(task))
    if not carries:
        return False
    count = next((place for place, word in enumerate(task[:-1]) if word in lists.COUNTS), 0)
    before = [word for word in task[:count] if word not in lists.SMALL_WORDS]
    counts_objects = 0 < len(before) <= 2 - task[count].isdigit()
    counts_objects = counts_objects and task[count - 1] not in lists.PREPOSITIONS
    return counts_objects and task[count + 1].isalpha() and {"i", "my"}.isdisjoint(task)
