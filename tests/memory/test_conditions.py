"""Conditions: the test on the last result under which one tool clearly does better."""

from random import Random

import pytest

from tests.memory.scripts import ask, call, lessons, opened, play, taught

REFUND, CREDIT = "refund_order", "issue_store_credit"
CHANNELS = "web", "phone", "outlet"


def order(rng, **fixed):
    return {
        "channel": rng.choice(CHANNELS),
        "amount": rng.randrange(10, 1000),
        "tier": rng.choice(["basic", "silver", "gold"]),
        "gift": rng.random() < 0.5,
        **fixed,
    }


def looked_up(number, found):
    return f"I want my money back for order A{number}", call("get_order", {"id": number}, found)


async def history(memcon, works, *, runs=60, seed=0, scope="default"):
    """An agent that knows no rule tries either tool, and only the outcome tells which was right."""
    rng = Random(seed)
    for number in range(1000, 1000 + runs):
        found, tool = order(rng), rng.choice([REFUND, CREDIT])
        moves = *looked_up(number, found), call(tool, {"id": number})
        await play(memcon, *moves, success=works(found, tool), scope=scope)


def credit_when(holds):
    return lambda found, tool: (tool == CREDIT) == holds(found)


RULES = {
    "channel": (lambda found: found["channel"] == "outlet", "outlet", "web"),
    "amount": (lambda found: found["amount"] > 600, 950, 40),
    "gift": (lambda found: found["gift"], True, False),
}


@pytest.mark.parametrize("field", RULES)
async def test_a_field_that_decides_is_found_from_outcomes_and_told_to_strangers(field):
    holds, inside, outside = RULES[field]
    rng = Random(1)
    async with opened() as memcon:
        await history(memcon, credit_when(holds))
        special = await ask(memcon, *looked_up(7777, order(rng, **{field: inside})))
        usual = await ask(memcon, *looked_up(7777, order(rng, **{field: outside})))
    assert (special.next_tool, usual.next_tool) == (CREDIT, REFUND)
    assert field in taught(special)
    assert CREDIT in taught(special)
    assert [other for other in {"tier", *RULES} - {field} if other in taught(special)] == []


async def test_a_condition_is_found_though_some_outcomes_are_wrong():
    rng, rule = Random(2), credit_when(RULES["channel"][0])
    async with opened() as memcon:
        await history(memcon, lambda *run: rule(*run) != (rng.random() < 0.1), runs=100)
        lesson = taught(await ask(memcon, *looked_up(7777, order(rng, channel="outlet"))))
    assert "outlet" in lesson
    assert CREDIT in lesson


async def test_a_condition_is_not_told_where_it_does_not_hold():
    async with opened() as memcon:
        await history(memcon, credit_when(RULES["channel"][0]))
        recall = await ask(memcon, *looked_up(7777, order(Random(1), channel="phone")))
    assert recall.next_tool == REFUND
    assert "is outlet" not in recall.text


async def test_a_tool_that_is_better_everywhere_needs_no_condition():
    async with opened() as memcon:
        await history(memcon, lambda found, tool: tool == CREDIT)
        recall = await ask(memcon, *looked_up(7777, order(Random(1))))
    assert recall.next_tool == CREDIT
    assert [field for field in order(Random(1)) if field in taught(recall)] == []


async def test_at_most_one_scope_in_twenty_finds_a_condition_in_noise():
    rng, fooled = Random(3), []
    async with opened() as memcon:
        for seed in range(20):
            scope = f"noise-{seed}"
            await history(memcon, lambda *_: rng.random() < 0.6, runs=40, seed=seed, scope=scope)
            recall = await ask(memcon, *looked_up(7777, order(rng)), scope=scope)
            fooled.append(bool(recall.insights or await lessons(memcon, scope)))
    assert sum(fooled) <= 1
