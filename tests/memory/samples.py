"""Small runs for the tests of this package."""

import itertools

from memcon_async.memory import Wanted, run_memory
from memcon_async.records import Step

_ids = itertools.count()


def steps(*pairs):
    return [Step(*pair) for pair in pairs]


def run(task, taken, *, success=True, goal_type=None, id=None, **rest):
    id = id or f"run-{next(_ids)}"
    return run_memory(
        id, "s", task, taken, success=success, goal_type=goal_type, origin="agent", **rest
    )


def fetch(thing, source):
    return steps(
        (f"go to {source} 1", f"On the {source} 1, you see a {thing} 1."),
        (f"take {thing} 1 from {source} 1", f"You pick up the {thing} 1 from the {source} 1."),
    )


def treat(verb, thing, tool):
    return steps(
        (f"go to {tool} 1", f"On the {tool} 1, you see nothing."),
        (f"{verb} {thing} 1 with {tool} 1", f"You {verb} the {thing} 1 using the {tool} 1."),
    )


def deliver(thing, place):
    return steps(
        (f"go to {place} 1", f"On the {place} 1, you see nothing."),
        (f"put {thing} 1 in {place} 1", f"You put the {thing} 1 in the {place} 1."),
    )


def chore(thing="mug", place="cabinet", *, verb=None, tool="sink", source="table"):
    middle = treat(verb, thing, tool) if verb else []
    return [*fetch(thing, source), *middle, *deliver(thing, place)]


def finish(scope, memory, shown=()):
    scope.credit(memory, "goal", shown, float(memory.success))
    scope.add(memory)
    return memory


def actions(memory):
    return [step.action for step in memory.steps]


def items(scope, request, known, hits=(), **wanted):
    """What the sources write, given every memory that they might ask to read."""
    _, write = scope.propose(scope.ask(request, wanted=Wanted(**wanted), hits=hits))
    return write({memory.id: memory for memory in known}, ())
