"""A conversation is one episode, in every framework."""

import asyncio
import time
from contextlib import suppress
from copy import deepcopy

import pytest

from memcon_async import MemCon, tool_action
from tests.adapters.frameworks.provider import Outage, Script, call
from tests.adapters.frameworks.rigs import FRAMEWORKS, HOLDING, PAUSING
from tests.adapters.frameworks.support import LESSON, LOOK, TASK, pairs, run_of, steps_of, turns

CHAT = [
    "Hi!",
    "I want to refund an order",
    "It is the kettle",
    "It came broken",
    "To my card",
    "That is all",
    "Yes, please proceed",
]
CANCEL = "Cancel my flight, booking"
STOCK = "To query postgres for stock counts, use the replica."


def echo(prompt):
    return f"You said: {prompt.task}"


@pytest.mark.parametrize("stream", [False, True])
async def test_a_chat_of_seven_turns_is_one_episode(memcon, make_rig, stream):
    script = Script(echo)
    rig = make_rig(memcon, script, scope="shop")
    [id] = {await rig.run(said, stream=stream) for said in CHAT}
    await memcon.finish(id, success=True)
    run = await run_of(memcon, id)
    said = [turn for text in CHAT for turn in (("user", text), ("assistant", f"You said: {text}"))]
    assert [("user", run["task"]), *turns(run)] == said
    assert [LESSON in prompt.text for prompt in script.prompts] == [False] + [True] * 6
    assert (await memcon.stats()).episodes_open == 0


async def test_the_same_words_twice_are_two_turns(memcon, make_rig):
    rig = make_rig(memcon, Script(), scope="shop")
    [id] = {await rig.run(said) for said in ("yes", "yes", "yes")}
    await memcon.finish(id, success=True)
    assert [text for _, text in turns(await run_of(memcon, id))] == ["done", "yes"] * 2 + ["done"]


async def test_a_chat_whose_first_call_fails_is_still_one_episode(memcon, make_rig):
    script = Script(Outage())
    rig = make_rig(memcon, script, scope="shop")
    with pytest.raises(Exception, match="an outage"):
        await rig.run(TASK)
    with suppress(Exception):  # Some frameworks have kept the first message, and now send two.
        await rig.run(TASK)
    assert set(script.server.refusals) <= {"two user messages in a row"}
    script.server.refusals.clear()
    assert (await memcon.stats()).episodes_open == 1


@pytest.fixture
async def airline(path):
    """A store whose recalls hold a note on the booking that the episode has named."""
    async with MemCon.open(path, policy="fixed:plan") as memcon:
        for user in "ABC":
            async with memcon.episode(f"{CANCEL} {user}7X2", scope="air", user=user) as episode:
                await episode.observe(tool_action("look", {"key": f"{user}7X2"}), "ok")
                await episode.finish(success=True)
        for booking in ("K9P4", *(f"{letter}5M8" for letter in "DEFGH")):
            await memcon.remember(f"`{booking}` is a group fare.", scope="air")
        yield memcon


async def copy_of(rig, chat, *names):
    saved = await rig.saved()
    histories = saved if isinstance(saved, dict) else saved[0]
    copies = {name: deepcopy(histories[chat]) for name in names}
    return copies if isinstance(saved, dict) else [copies, {}]


async def test_a_thread_that_is_emptied_for_the_next_customer_starts_afresh(airline, make_rig):
    script, ids = Script(), []
    for booking in ("K9P4", ""):
        rig = make_rig(airline, script, scope="air")
        ids.append({await rig.run(said, chat="kiosk") for said in ("Hi", f"{CANCEL} {booking}")})
    assert [prompt.text.count("K9P4") for prompt in script.prompts] == [0, 2, 0, 0]
    assert len(ids[0]) == len(ids[1]) == 1
    assert ids[0] != ids[1]


@pytest.mark.parametrize("how", ["at once", "in two processes", "after it has ended"])
async def test_customers_who_start_from_one_history_share_nothing(airline, path, make_rig, how):
    script = Script()
    greeter = make_rig(airline, script, scope="air")
    first = await greeter.run("Hi")
    if how == "after it has ended":
        await airline.finish(first, success=None)
    async with MemCon.open(path, policy="fixed:plan") as other:
        ann = make_rig(airline, script, scope="air")
        bob = make_rig(other, script, scope="air") if how == "in two processes" else ann
        for rig in {ann, bob}:
            await rig.load(await copy_of(greeter, "ann", "1", "2"))
        runs = ann.run(f"{CANCEL} K9P4", chat="1"), bob.run(CANCEL, chat="2")
        ids = await asyncio.gather(*runs) if how == "at once" else [await run for run in runs]
        assert [await ann.run("Yes", chat="1"), await bob.run("Yes", chat="2")] == ids
    assert ids[0] != ids[1]
    assert sorted(prompt.text.count("K9P4") for prompt in script.prompts) == [0, 0, 0, 2, 2]


async def test_the_same_words_after_one_history_are_two_conversations(memcon, make_rig):
    rig = make_rig(memcon, Script(), scope="shop")
    await rig.run("Hi")
    await rig.load(await copy_of(rig, "ann", "1", "2", "3"))
    ids = await asyncio.gather(rig.run(TASK, chat="1"), rig.run(TASK, chat="2"))
    assert len({*ids, await rig.run(TASK, chat="3")}) == 3


async def test_a_later_turn_that_fails_is_tried_again_in_its_episode(memcon, make_rig):
    script = Script()
    rig = make_rig(memcon, script, scope="shop")
    first = await rig.run("Hi")
    script.turns = [Outage()]
    with pytest.raises(Exception, match="an outage"):
        await rig.run(TASK)
    with suppress(Exception):  # As above.
        await rig.run(TASK)
    script.server.refusals.clear()
    assert [episode.id async for episode in memcon.episodes("shop")] == [first]


async def test_two_processes_take_turns_in_one_episode(path, make_rig):
    script, saved, ids = Script(LOOK), None, set()
    async with MemCon.open(path) as one, MemCon.open(path) as other:
        for number, memcon in enumerate([one, other, one]):
            rig = make_rig(memcon, script, scope="shop")
            if saved:
                await rig.load(saved)
            ids.add(await rig.run(f"{TASK} {number}"))
            saved = await rig.saved()
        [id] = ids
        assert len(await steps_of(one, id)) == 3


@pytest.mark.parametrize("framework", PAUSING)
async def test_an_approval_that_comes_after_the_end_goes_to_the_next_episode(memcon, make_rig):
    script = Script([call("pay", amount=5)], LOOK)
    rig = make_rig(memcon, script, scope="shop", approval=True)
    await memcon.finish(await rig.run(TASK), success=None)
    steps = await steps_of(memcon, await rig.answer(True))
    assert [seen for _, seen in pairs(steps)] == ["paid 5", "found receipt"]
    assert script.only_grew()


async def test_turns_inside_the_callers_episode_reach_it_once(memcon, make_rig):
    rig = make_rig(memcon, Script())
    async with memcon.episode(TASK, scope="shop") as episode:
        await rig.run(TASK)
        await rig.run("the red one")
        await episode.finish(success=True)
    assert [text for _, text in turns(await run_of(memcon, episode.id))] == [
        "done",
        "the red one",
        "done",
    ]


@pytest.mark.parametrize("judged", [False, True], ids=["rated at the end", "judged each turn"])
async def test_yes_please_in_one_chat_does_not_recall_what_it_meant_in_another(
    memcon, make_rig, judged
):
    async def chat(name, request, *calls):
        script = Script("Are you sure?")
        judge = (lambda _: True) if judged else None
        rig = make_rig(memcon, script, scope="home", user="ann", judge=judge)
        await rig.run(request, chat=name)
        script.turns = calls
        id = await rig.run("Yes please", chat=name)
        await memcon.finish(id, success=True)
        assert (await memcon.lookup(id)).task == request
        return script.prompts[-1].text

    await chat("1", "Delete my June backup", [call("look", key="delete_backup")])
    assert "delete_backup" not in await chat("2", "Cancel my gym plan")
    assert "delete_backup" in await chat("3", "Delete my July backup")


@pytest.mark.parametrize(
    ("framework", "held"), [(f, None) for f in FRAMEWORKS] + [(f, "previous") for f in HOLDING]
)
async def test_the_episode_after_one_that_ended_knows_what_was_said(memcon, make_rig, held):
    script = Script(echo)
    how = {"api": "responses", "held": held} if held else {}
    rig = make_rig(memcon, script, scope="shop", **how, judge=lambda _: True)
    ids = [await rig.run(said) for said in (TASK, "Yes please", "Now book a courier")]
    _, confirmed, booked = [await run_of(memcon, id) for id in ids]
    assert confirmed["task"] == TASK
    assert [text for role, text in turns(confirmed) if role == "user"] == ["Yes please"]
    assert booked["task"] == "Now book a courier"
    assert turns(booked)[:2] == [("user", TASK), ("assistant", f"You said: {TASK}")]
    assert script.only_grew()
    assert script.prompts[-1].text.count(LESSON) == 1


async def expire(path, monkeypatch):
    now = time.time
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: now() + 8 * 24 * 3600)
        async with MemCon.open(path) as later:
            assert (await later.stats()).episodes_expired == 1


@pytest.mark.parametrize("expired", [False, True])
async def test_an_unrated_episode_has_ended_and_is_rated_later(
    path, make_rig, monkeypatch, expired
):
    async with MemCon.open(path) as memcon:
        rig = make_rig(memcon, Script(LOOK), scope="shop")
        first = await rig.run(TASK)
        await (expire(path, monkeypatch) if expired else memcon.finish(first, success=None))
        second = await rig.run("Yes please")
        found = [await memcon.lookup(id) for id in (first, second)]
        assert [(e.task, e.status) for e in found] == [(TASK, "unrated"), (TASK, "open")]
        assert [len(await steps_of(memcon, id)) for id in (first, second)] == [1, 1]


@pytest.mark.parametrize("framework", PAUSING)
async def test_an_approval_that_comes_after_expiry_goes_to_its_episode(path, make_rig, monkeypatch):
    async with MemCon.open(path) as memcon:
        rig = make_rig(memcon, Script([call("pay", amount=5)]), scope="shop", approval=True)
        id = await rig.run(TASK)
        await expire(path, monkeypatch)
        assert await rig.answer(True) == id
        assert pairs(await steps_of(memcon, id)) == [('pay({"amount": 5})', "paid 5")]


async def test_what_was_erased_is_not_stored_again_from_the_history(memcon, make_rig):
    rig = make_rig(memcon, Script(), scope="shop", user="ann", judge=lambda _: True)
    await rig.run("My address is 12 Elm Street")
    await memcon.erase("shop", user="ann")
    ids = [await rig.run("Hello again"), await rig.run("Yes please")]
    assert "Elm" not in repr([await run_of(memcon, id) for id in ids])


@pytest.mark.parametrize("by_tool", [False, True])
async def test_a_sub_agent_recalls_for_its_own_request(memcon, make_rig, by_tool):
    newsletter = "To write the newsletter, start from last month's."
    for lesson in (STOCK, newsletter):
        await memcon.remember(lesson, scope="shop")
    script = Script(LOOK)
    aide, editor = (
        make_rig(memcon, script, name="aide"),
        make_rig(memcon, Script([call("delegate")])),
    )
    editor.tools.inner = lambda: aide.run("Query postgres for the stock counts")
    async with memcon.episode("Write the newsletter", scope="shop"):
        await (editor.run("Write the newsletter") if by_tool else editor.tools.inner())
    assert [(STOCK in p.text, newsletter in p.text) for p in script.prompts] == [(True, False)] * 2
