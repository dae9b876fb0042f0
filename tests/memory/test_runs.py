import json

import pytest

from memcon_async.memory import insight_memory
from memcon_async.records import Step, is_thought, tool_action
from tests.memory.samples import actions, chore, deliver, fetch, run, steps

TASK = "put a mug in the cabinet"


def call(name, reply, **arguments):
    return Step(tool_action(name, arguments), reply)


def test_thoughts():
    assert all(map(is_thought, ["think: hm", "Thought 12: hm", 'think({"thought": "x"})']))
    assert not any(map(is_thought, ["thinker(1)", "think about it", "go to think: 1", ""]))


def test_a_tool_call_has_one_spelling():
    assert tool_action("f", '{"b":"é","a":1}') == tool_action("f", {"a": 1, "b": "é"})
    assert tool_action("f", {"b": 2, "a": 1}) == 'f({"a": 1, "b": 2})'
    assert tool_action("f", "") == "f({})"
    assert tool_action("f", '{"half') == 'f({"half)'
    assert tool_action("f", {1: {2}, "a": b"x"}) == 'f({"1": [2], "a": "b\'x\'"})'


@pytest.mark.parametrize(
    "taken",
    [
        chore(),
        steps(
            ("upgrade host 1", "host 1 is at version 2"),
            ("upgrade host 2", "host 2 is at version 2"),
            ("restart host 2", "ok"),
        ),
        steps(
            ("go to room 2", "You see a button 2."),
            ("press button 2", "You press the button 2. The door 1 opens."),
            ("enter door 1", "Daylight."),
        ),
        steps(("push pin 1", "Click."), ("push pin 2", "The pin 2 clicks."), ("leave", "Bye.")),
        steps(("think: easy", "OK."), ("wave", "Hello.")),
        [Step(f"step {n}", "ok") for n in range(12)],
        steps(("go north", "A hall."), ("go east", "A den."), ("go north", "An exit.")),
        steps(("read log", "ERROR: disk full"), ("delete cache", "Done."), ("retry", "Done.")),
        [
            call("list", '["A11", "B22"]'),
            call("cancel", "ok", id="A11"),
            call("cancel", "ok", id="B22"),
        ],
        [*steps(("go to wall 1", "A wall."), ("pull lever 1", "You pull the lever 1.")), *chore()][
            1:
        ],
    ],
)
def test_a_short_run_without_waste_stays_as_it_is(taken):
    assert run(TASK, taken).steps == tuple(taken)


@pytest.mark.parametrize(
    "waste",
    [
        steps(("go to shelf 1", "On the shelf 1, you see a vase 2.")),
        steps(
            ("go to drawer 1", "The drawer 1 is closed."),
            ("open drawer 1", "You open the drawer 1. In it, you see nothing."),
            ("close drawer 1", "You close the drawer 1."),
        ),
        steps(("take mug 1 from table 1", "Nothing happens.")),
        steps(("take mug 1 from table 1", "Rien ne se passe.")),
        fetch("vase", "shelf") + deliver("vase", "cabinet"),
        steps(("go to bed 1", "It is a bed 1."), ("go to sofa 1", "It is a sofa 1.")) * 9,
    ],
)
def test_dead_ends_go(waste):
    assert actions(run(TASK, waste + chore())) == actions(run(TASK, chore()))


def test_what_was_undone_goes():
    detour = deliver("mug", "shelf") + fetch("mug", "shelf")
    taken = fetch("mug", "table") + detour + deliver("mug", "cabinet")
    assert actions(run(TASK, taken)) == actions(run(TASK, chore()))


def test_a_tool_that_the_task_does_not_name_stays():
    unlock = steps(("unlock cabinet 1 with key 1", "You unlock the cabinet 1 with the key 1."))
    taken = fetch("key", "desk") + unlock + chore()
    assert "take key 1 from desk 1" in actions(run(TASK, taken))


def test_a_loop_is_kept_once():
    taken = steps(("ping", "wait"), ("sleep", "zz")) * 40 + steps(("ping", "up"))
    assert actions(run("wait for it", taken)) == ["ping", "sleep", "ping"]


def test_calls_keep_the_lookup_and_the_values_that_were_used():
    taken = [
        call("get_user", json.dumps({"bio": "x " * 1500, "orders": ["A111", "B222"]}), user="ann"),
        call("get_order", '{"card": "card_1"}', order="A111"),
        call("get_order", '{"card": "card_2"}', order="B222"),
        call("refund", "Error: no such card", card="card_9", order="B222"),
        call("refund", "ok", card="card_2", order="B222"),
    ]
    memory = run("refund my order", taken)
    assert actions(memory) == [taken[n].action for n in (0, 2, 4)]
    assert "B222" in memory.steps[0].observation


def test_a_success_loses_its_failed_calls_unless_their_error_was_used():
    taken = [
        call("deploy", "Error: not for this project", project="shop"),
        call("build", "Error: bad syntax in cart.py", project="shop"),
        call("edit", "saved", path="cart.py"),
    ]
    assert run("mend the shop", taken).steps == tuple(taken[1:])
    assert run("mend the shop", taken, success=False).steps == tuple(taken)


@pytest.mark.parametrize("success", [True, False])
@pytest.mark.parametrize("text", ["x", "a 1 ", '{"', "字"])
def test_a_huge_run_is_bounded(success, text):
    taken = [Step(f"do {n}", f"done {n}") for n in range(9990)]
    taken += [Step(f"f{n}({text * 2**18})", text * 2**18) for n in range(10)]
    memory = run("t " * 2**19, taken, success=success)
    assert len(memory.text) == 16_000
    assert sum(len(step.action) + len(step.observation) for step in memory.steps) <= 3000
    assert len(json.dumps(memory.evidence, ensure_ascii=False)) < 12_000


def test_the_key_covers_the_whole_content():
    long = [Step("a", "x" * 9000)] * 300
    variants = [
        run("t", long),
        run("u", long),
        run("t", long, success=False),
        run("t", long, goal_type="g"),
        run("t", [*long[:99], Step("a", "x" * 8999 + "y"), *long[100:]]),
        run("t", [Step("ax", "x" * 8999), *long[1:]]),
    ]
    assert len({memory.key for memory in variants}) == len(variants)
    assert run("t", long).key == variants[0].key


def test_an_insight_key_ignores_case_and_spacing_but_not_negation():
    texts = ["Rinse first.", " RINSE\n first. ", "Never rinse first."]
    keys = [insight_memory("i", "s", text, origin="user").key for text in texts]
    assert keys[0] == keys[1] != keys[2]
