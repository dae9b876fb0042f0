import json
from random import Random

import pytest

from memcon_async.memory import Request, ScopeMemory, insight_memory
from memcon_async.records import Hit, Merge, Step, tool_action
from tests.memory.samples import chore, finish, items, run, steps

TASK = "put a mug in the cabinet"


@pytest.fixture
def scope():
    return ScopeMemory()


def learn(scope, text, origin="mined"):
    memory = insight_memory(text, "s", text, origin=origin)
    scope.add(memory)
    return memory


def episode(scope, shown, *, success):
    return finish(scope, run(TASK, [], success=success), shown)


def chosen(scope, runs, count, task=TASK):
    hits = [Hit(id, "episode", 1.0) for id in [*[it.id for it in runs], "unknown"]]
    return [item.run.id for item in items(scope, Request(task), runs, hits, runs=count)]


def test_examples_are_successes_first_without_copies_or_the_archived(scope):
    runs = [run(TASK, chore(), success=False, id="lost"), run(TASK, chore(source="bed"), id="gone")]
    runs += [run(TASK, chore(), id=id) for id in ("won", "copy")]
    for each in runs:
        finish(scope, each)
    scope.archive("gone")
    assert chosen(scope, runs, 5) == ["won", "lost"]
    assert chosen(scope, runs, 0) == []


def test_an_example_of_the_usual_way_comes_first(scope):
    ways = ("messy", "heat"), ("a", None), ("b", None)
    runs = [finish(scope, run(TASK, chore(verb=verb), id=id)) for id, verb in ways]
    assert chosen(scope, runs[:2], 1) == ["a"]


def test_an_example_of_the_same_kind_of_task_comes_first(scope):
    runs = [
        finish(scope, run("put a clean mug in the cabinet", chore(verb="clean"), id="clean")),
        finish(scope, run("put a hot egg in the bin", chore("egg", "bin", verb="heat"), id="hot")),
    ]
    assert chosen(scope, runs, 1, "put a hot mug in the cabinet") == ["hot"]


def test_only_proven_harm_is_forgettable(scope):
    good, bad, mine = learn(scope, "good"), learn(scope, "bad"), learn(scope, "mine", "user")
    learn(scope, "unused")
    for turn in range(20):
        assert turn > 11 or not scope.needs_upkeep
        episode(scope, [good.id, "foreign", "plan:unknown"], success=True)
        episode(scope, [bad.id, mine.id], success=False)
    assert scope.forgettable(10) == [bad.id]
    assert [scope.protected(m.id) for m in (good, bad, mine)] == [True, False, True]
    best, *_, worst = scope.usefulness()
    assert (best.id, best.recalls) == (good.id, 20)
    assert best.value > 0 > worst.value
    scope.archive(bad.id)
    scope.restore(bad)
    episode(scope, [bad.id], success=False)
    assert scope.forgettable(10) == []


def test_no_memory_is_blamed_when_everything_fails(scope):
    learn(scope, "bystander")
    for _ in range(30):
        episode(scope, [], success=True)
    for _ in range(60):
        episode(scope, ["bystander"], success=False)
        assert scope.forgettable(10) == []


def test_consolidating_copies_leaves_the_plan_and_then_rests(scope):
    runs = [finish(scope, run(TASK, chore())) for _ in range(60)]
    [before] = items(scope, Request(TASK), runs, plan=True)
    assert scope.needs_upkeep
    assert scope.duplicates(1) == [Merge(runs[0].id, runs[1].id)]
    scope.archive(runs[0].id)
    for merge in scope.duplicates(100):
        assert scope.holds(merge.keep)
        scope.archive(merge.drop)
    [after] = items(scope, Request(TASK), runs, plan=True)
    assert (scope.runs, after.plan.steps) == (13, before.plan.steps)
    assert not scope.needs_upkeep
    assert scope.duplicates(100) == []


@pytest.mark.parametrize(
    ("taken", "told"),
    [
        (
            steps(
                ("open door 1", "It is locked."), ("turn key 2", "Click."), ("open door 1", "Ok")
            ),
            'When "open [door]" gave "It is locked.", it worked after "turn [key]".',
        ),
        (
            steps(("push gate", "Nothing happens."), ("pull gate", "It swings open.")),
            'When "push gate" gave "Nothing happens.", what worked instead was "pull gate".',
        ),
        (
            [
                Step(tool_action("pay", {"card": "gift_7", "sum": 5}), "Error: gift_7 has 3 left"),
                Step(tool_action("pay", {"card": "visa_1", "sum": 5}), "paid"),
            ],
            'When pay gave "Error: … has … left", it worked with a change to card.',
        ),
    ],
)
def test_a_remedy_seen_in_two_runs_becomes_a_lesson_once(scope, taken, told):
    for _ in range(2):
        assert scope.lessons_due() == {}
        last = finish(scope, run("get through", taken))
    [(matter, id)] = scope.lessons_due().items()
    draft = scope.draft(matter, last)
    assert (id, draft.text) == (last.id, told)
    scope.add(insight_memory("lesson", "s", told, origin="mined", cue=draft.cue))
    scope.archive("lesson")
    for _ in range(5):
        finish(scope, run("get through", taken))
    assert scope.lessons_due() == {}


def test_data_that_was_used_is_not_taken_for_a_refusal(scope):
    look = tool_action("get_order", {"id": "W123"})
    taken = steps((look, '{"parcel": "P77"}'), ('ship({"id": "P77"})', "ok"), (look, "{}"))
    for _ in range(5):
        finish(scope, run("ship it", taken))
    assert scope.lessons_due() == {}


def varied(rng):
    thing, verb = rng.choice(["mug", "pan", "egg"]), rng.choice([None, "heat", "cool"])
    task, label = f"put a {verb or ''} {thing} in the cabinet", rng.choice([None, "a", "b"])
    taken = steps((f"take {thing} 1 from table 1", "Nothing happens.")) * rng.randrange(2)
    taken += chore(thing, verb=rng.choice([verb, verb, "clean"]))
    if rng.random() < 0.5:
        taken = steps(
            (f'find({{"thing": "{thing}"}})', f"size: {rng.randrange(9)}"), (f"{verb}()", "ok")
        )
    return run(task, taken, success=rng.random() < 0.6, goal_type=label)


def answers(scope, task, runs):
    hits = [Hit(it.id, "episode", 1.0) for it in runs[-8:]]
    found = items(scope, Request(task), runs, hits, runs=2, step=True, plan=True)
    return found, scope.goal_type(Request(task))


def test_a_scope_reloaded_at_every_turn_and_never_queried_stays_the_same():
    rng, kept, reloaded, runs = Random(1), ScopeMemory(), ScopeMemory(), []
    for turn in range(100):
        memory = varied(rng)
        assert answers(kept, memory.text, runs) == answers(
            ScopeMemory(reloaded.dump()), memory.text, runs
        )
        runs.append(memory)
        gone, back = rng.choices(runs[-6:], k=2)
        for scope in kept, reloaded:
            finish(scope, memory)
            if turn % 5 == 0:
                scope.archive(gone.id)
                scope.restore(back)
        reloaded = ScopeMemory(json.loads(json.dumps(reloaded.dump())))
    assert json.dumps(kept.dump()) == json.dumps(reloaded.dump())
    assert kept.lessons_due()


@pytest.mark.parametrize("seed", range(3))
def test_forgetting_runs_is_as_if_they_had_never_come(seed):
    rng, forgetful, spared = Random(seed), ScopeMemory(), ScopeMemory()
    runs = [varied(rng) for _ in range(60)]
    gone = [it.id for it in rng.sample(runs, 25)]
    left = [it for it in runs if it.id not in gone]
    for scope, some in (forgetful, runs), (spared, left):
        for memory in some:
            scope.add(memory)
    forgetful.forget(gone)
    assert all(answers(forgetful, it.text, left) == answers(spared, it.text, left) for it in runs)
    assert (forgetful.runs, forgetful.lessons_due()) == (spared.runs, spared.lessons_due())
    assert not any(f'"{id}"' in json.dumps(forgetful.dump()) for id in gone)
