"""Agents that hand work to each other within one episode, in every framework."""

import asyncio

import pytest

from tests.adapters.frameworks.provider import Script
from tests.adapters.frameworks.support import BRIEF, DRAFT, NOTE, said_in

TOPICS = ["Find the museums.", "Find the trams.", "Find the hills."]
PLAN = "\n".join(f"{number}. {topic}" for number, topic in enumerate(TOPICS, 1))


@pytest.fixture
def ask(memcon, make_rig):
    """Has a new agent of this name give an answer to a prompt."""
    return lambda name, prompt, answer: make_rig(memcon, Script(answer), name=name).run(prompt)


@pytest.mark.parametrize(
    "briefs",
    [[PLAN] * 3, [f"Research this: {topic}" for topic in TOPICS], ["Art", "Transit", "Land"]],
    ids=["whole", "in parts", "in other words"],
)
async def test_a_hand_off_is_the_senders_once(memcon, ask, briefs):
    async with memcon.episode(BRIEF, scope="press") as episode:
        await ask("planner", BRIEF, PLAN)
        await asyncio.gather(*(ask(f"r{n}", it, f"Fact {n}.") for n, it in enumerate(briefs)))
        await ask("writer", "Write it up from: Fact 0. Fact 1. Fact 2.", DRAFT)
        await ask("reviewer", DRAFT, NOTE)
        await ask("writer", f"Revise this:\n{DRAFT}\nThe reviewer says: {NOTE}", "It is 2.3 km.")
    planned, *found, drafted, noted, revised = await said_in(memcon, episode.id)
    assert sorted(found) == [(f"r{n}", f"Fact {n}.") for n in range(3)]
    assert [planned, drafted, noted, revised] == [
        ("planner", PLAN),
        ("writer", DRAFT),
        ("reviewer", NOTE),
        ("writer", "It is 2.3 km."),
    ]


async def test_one_role_that_is_handed_each_part_in_turn_hears_no_user(memcon, ask):
    async with memcon.episode(BRIEF, scope="press") as episode:
        await ask("planner", BRIEF, PLAN)
        for topic in TOPICS:
            await ask("researcher", topic, "Found.")
    assert [who for who, _ in await said_in(memcon, episode.id)] == ["planner", *["researcher"] * 3]


async def test_what_the_user_says_in_a_pipeline_is_still_the_users(memcon, ask):
    async with memcon.episode(BRIEF, scope="press") as episode:
        await ask("writer", BRIEF, DRAFT)
        await ask("reviewer", DRAFT, "Fine.")
        await ask("writer", "Fine. But make it shorter", "It is long.")
    assert (await said_in(memcon, episode.id))[2] == ("user", "Fine. But make it shorter")


@pytest.mark.parametrize("at_once", [True, False])
async def test_what_the_user_says_to_several_agents_is_one_turn(memcon, ask, at_once):
    async with memcon.episode(BRIEF, scope="press") as episode:
        await asyncio.gather(*(ask(name, BRIEF, "Ready.") for name in "abc"))
        runs = [ask(name, "Only the old town", "Yes.") for name in "abc"]
        await asyncio.gather(*runs) if at_once else [await run for run in runs]
    assert [text for who, text in await said_in(memcon, episode.id) if who == "user"] == [
        "Only the old town"
    ]
