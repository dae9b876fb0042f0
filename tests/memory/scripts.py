"""Conversations as scripts, played through the public API.

A script is a task and then moves, each made by `call`, `bash`, `user`, `agent` or `feedback`.
"""

import json
from dataclasses import asdict
from itertools import count

from memcon_async import MemCon, tool_action

_people = count()


def opened(store=":memory:", **options):
    """The policy is fixed, so that no test depends on what it draws."""
    return MemCon.open(store, **{"policy": "fixed:fitted", "seed": 0, **options})


def call(tool, arguments=None, result="ok", **options):
    action = tool_action(tool, arguments or {})
    observation = result if isinstance(result, str) else json.dumps(result)
    return lambda episode: episode.observe(action, observation, **options)


def bash(command, result="ok", **options):
    return call("bash", {"command": command}, result, **options)


def sql(query, result="[(42,)]", **options):
    return call("run_sql", {"query": query}, result, **options)


def user(text):
    return lambda episode: episode.add_message(text)


def agent(text, name=None):
    return lambda episode: episode.add_message(text, role="assistant", agent=name)


def feedback(text, name=None):
    return lambda episode: episode.feedback(text, agent=name)


async def _begin(memcon, task, moves, user, scope):
    episode = await memcon.begin(task, user=user or f"person-{next(_people)}", scope=scope)
    for move in moves:
        await move(episode)
    return episode


async def play(memcon, task, *moves, success=True, user=None, scope="default"):
    """Store a run, by a new person unless one is named, and return its id."""
    episode = await _begin(memcon, task, moves, user, scope)
    await episode.finish(success=success)
    return episode.id


async def ask(memcon, task, *moves, user=None, scope="default", **options):
    """Recall after these moves, as a new person unless one is named, and store nothing."""
    await memcon.sync()
    episode = await _begin(memcon, task, moves, user, scope)
    recall = await episode.recall(**options)
    await episode.abandon()
    return recall


async def lessons(memcon, scope="default", **options):
    await memcon.sync()
    return [lesson async for lesson in memcon.insights(scope, **options)]


def taught(recall):
    """The text of a recall's lessons."""
    return "\n".join(insight.text for insight in recall.insights)


def advised(recall):
    """All that a recall holds up as the thing to do."""
    done = [step.action for run in recall.experiences for step in run.steps if not step.failed]
    return "\n".join([recall.next_step or "", *(recall.plan.steps if recall.plan else ()), *done])


def everything(record):
    """Every field of a record, in lower case."""
    return json.dumps(asdict(record), ensure_ascii=False).lower()
