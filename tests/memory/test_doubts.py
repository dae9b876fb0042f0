"""A change that every run made is still not advised where this case differs from them all."""

import pytest

from tests.memory.scripts import advised, agent, ask, call, feedback, opened, play, user

LOCK, QUESTION = "Lock the door of room {}", agent("Shall I go ahead?")


@pytest.fixture
async def memcon():
    async with opened() as memcon:
        yield memcon


def looked(number=9999, task=LOCK, result='{"floor": "two"}'):
    return task.format(number), call("get_room", {"id": number}, result)


async def lock(memcon, *talk, numbers=range(4100, 4106), after=()):
    for number in numbers:
        await play(memcon, *looked(number), *talk, call("lock_door", {"id": number}), *after)


async def test_only_an_answer_that_agrees_brings_the_change(memcon):
    await lock(memcon, QUESTION, user("Yes, ok"))
    assert (await ask(memcon, *looked(), QUESTION, user("Yes"))).next_tool == "lock_door"
    for answer in "ok wait", "Yes, but later", "Why?", "Do I have to?", "Ok, leave it":
        assert "lock_door" not in advised(await ask(memcon, *looked(), QUESTION, user(answer)))
    otherwise = agent("Shall I keep it open instead?"), user("Yes")
    assert "lock_door" not in advised(await ask(memcon, *looked(), *otherwise))
    assert "lock_door" not in advised(await ask(memcon, *looked(task=f"Don't {LOCK}")))


async def test_a_question_is_no_order(memcon):
    await lock(memcon)
    assert (await ask(memcon, *looked(task=f"Can you {LOCK}?"))).next_tool == "lock_door"
    for task in "Is the door of room {} locked?", "Who locked the door of room {}?":
        assert "lock_door" not in advised(await ask(memcon, *looked(task=task)))
    assert "lock_door" not in advised(await ask(memcon, *looked(), QUESTION))


async def test_a_look_that_found_nothing_leads_to_no_change(memcon):
    await lock(memcon)
    found = {"floor": "two", "wing": "east"}
    assert (await ask(memcon, *looked(result=found))).next_tool == "lock_door"
    for nothing in "[]", "{}", "null", '{"rooms": []}', "No rooms found.":
        assert "lock_door" not in advised(await ask(memcon, *looked(result=nothing)))


async def test_an_amount_between_two_ways_has_neither(memcon):
    def weighed(weight):
        return "Dispatch the crate", call("get_crate", {}, {"weight": weight})

    for weight in 3, 60, 12, 25, 35, 8, 20, 90, 5, 17, 44, 22, 70, 9, 14, 51:
        await play(memcon, *weighed(weight), call("book_freight" if weight > 30 else "book_post"))
    tools = [(await ask(memcon, *weighed(it))).next_tool for it in (4, 29, 31, 65, "1,200")]
    assert tools == ["book_post", None, None, "book_freight", "book_freight"]


@pytest.mark.parametrize(
    ("note", "tool"), [("Give a reason.", "lock_door"), ("Never lock a room.", None)]
)
async def test_later_successes_show_that_feedback_did_not_forbid_the_tool(memcon, note, tool):
    await lock(memcon)
    await lock(memcon, numbers=[5000], after=[feedback(note)])
    for number in range(5001, 5004):
        assert (await ask(memcon, *looked())).next_tool is None
        await lock(memcon, numbers=[number])
    recall = await ask(memcon, *looked())
    assert (recall.next_tool, recall.insights[0].text) == (tool, note)


async def test_a_run_that_chose_otherwise_is_not_counted_for_a_label(memcon):
    for supplier in [*["millco"] * 8, "grainhaus"]:
        await play(memcon, "Reorder flour", call("place_order", {"supplier": supplier}))
    step = (await ask(memcon, "Reorder flour")).next_step
    assert "millco" in step
    assert step.startswith("8 of ")


async def test_plans_leave_out_a_way_from_before_its_feedback(memcon):
    await lock(memcon)
    assert list(await memcon.plans()) == ["lock_door"]
    await lock(memcon, numbers=[5000], after=[feedback("Use secure_room instead.")])
    await play(memcon, *looked(5001), call("secure_room", {"id": 5001}))
    assert list(await memcon.plans()) == ["secure_room"]
