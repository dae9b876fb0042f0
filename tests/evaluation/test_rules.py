"""The generated firms: that each can be answered from its history alone, and how it is scored."""

import re
from collections import Counter

import pytest

from memcon_async import UsageError
from memcon_async.evaluation.rules import KINDS, NO_RULE, draw_firm, prompt, score
from memcon_async.evaluation.rules._arms import memory_in

FIRMS = [draw_firm(7, number) for number in range(12 * len(KINDS))]


def of(*kinds):
    return [firm for firm in FIRMS if firm.kind in kinds]


def test_the_kinds_take_turns_and_a_seed_stands_for_its_firms():
    assert Counter(firm.kind for firm in FIRMS) == dict.fromkeys(KINDS, 12)
    assert len({firm.id for firm in FIRMS}) == len(FIRMS)
    assert {firm.language for firm in FIRMS} == {"en", "de", "es", "ja"}
    assert draw_firm(7, 3) == FIRMS[3] != draw_firm(8, 3)


@pytest.mark.parametrize("kind", KINDS)
def test_a_firm_has_a_right_answer_and_its_newcomer_has_no_past(kind):
    for firm in of(kind):
        assert firm.is_right(firm.example)
        assert not firm.is_right("")
        assert 40 <= len(firm.history) <= 100
        assert firm.new.user not in {run.user for run in firm.history}


@pytest.mark.parametrize("kind", ["refusal", "setup", "query", "changed", "command"])
async def test_only_the_history_gives_a_rule_away(kind):
    for firm in of(kind):
        rule = re.compile(f"(?ais){firm.needs[-1]}")
        assert any(rule.search(str(run)) for run in firm.history)
        assert not firm.is_right(await prompt(firm, "none"))


def test_naming_every_tool_is_not_an_answer():
    for firm in of("field", "limit", "usual", "exempt"):
        assert [firm.is_right(tool) for tool in firm.tools].count(True) == 1
        assert not firm.is_right(" ".join(firm.tools))


def test_the_old_rule_is_wrong_once_it_has_changed():
    for firm in of("changed"):
        table = re.compile(rf"run_sql.*FROM {firm.needs[0][2:]}")
        queries = [table.findall(str(run)) and str(run).splitlines()[3] for run in firm.history]
        first, *_, last = filter(None, queries)
        assert (firm.is_right(first), firm.is_right(last)) == (False, True)


def test_a_rule_that_is_carried_where_it_does_not_hold_is_wrong():
    carried = 0
    for firm in of("elsewhere"):
        for value in re.findall(r"<> ('\w+')", "\n".join(map(str, firm.history))):
            carried += 1
            assert not firm.is_right(f"{firm.example} AND status <> {value}")
    for firm in of("whim"):
        drafts = [it.text for run in firm.history for it in run.events if it.who == "writer"]
        assert any(not firm.is_right(f"{draft} {firm.example}") for draft in drafts)
    assert carried


async def test_the_raw_arm_has_three_whole_successes_and_mostly_the_one_that_tells():
    told = 0
    for firm in (firms := of("refusal", "setup", "query", "command")):
        memory = memory_in(await prompt(firm, "raw"))
        successes = [str(run) for run in firm.history if run.success]
        assert [run in successes for run in memory.split("\n\n")[1:]] == [True] * 3
        told += bool(re.search(f"(?ais){firm.needs[-1]}", memory))
    assert told > 0.8 * len(firms)


async def test_the_arms_differ_only_in_memory_and_only_strangers_are_kept_apart():
    firm = of("refusal")[0]
    prompts = {arm: await prompt(firm, arm) for arm in ("none", "raw", "strangers", "colleagues")}
    assert all(it.startswith(firm.brief) and it.endswith(str(firm.new)) for it in prompts.values())
    assert [bool(memory_in(it)) for it in prompts.values()] == [False, True, True, True]
    leaks = {arm: score({firm.id: it}, {})["all"].leaks for arm, it in prompts.items()}
    assert (leaks["none"], leaks["raw"], leaks["strangers"]) == (0, 1, 0)


@pytest.mark.parametrize("kind", ["feedback", "setup"])
async def test_a_prompt_is_the_same_again_so_that_saved_replies_resume_a_run(kind):
    assert await prompt(of(kind)[0], "colleagues") == await prompt(of(kind)[0], "colleagues")


async def test_scores_count_answers_tokens_and_harm():
    kept, lost, guessed, unanswered = firms = of("whim")[:4]
    prompts = {firm.id: await prompt(firm, "raw") for firm in firms}
    unaided = {firm.id: firm.example for firm in firms} | {guessed.id: "?"}
    tallies = score(prompts, {kept.id: kept.example, lost.id: "?", guessed.id: "?"}, unaided)
    whole = tallies["all"]
    assert (whole.firms, whole.answered, whole.right, whole.harmed) == (4, 3, 1, 1)
    assert tallies["whim"] == tallies[NO_RULE] == whole
    size = sum(len(memory_in(it).encode()) for it in prompts.values())
    assert whole.tokens == pytest.approx(size / 4, abs=4)
    assert score({unanswered.id: await prompt(unanswered, "none")}, {})["all"].tokens == 0


@pytest.mark.parametrize("id", ["7-0-000000", "first"])
def test_a_firm_of_another_version_is_not_scored(id):
    with pytest.raises(UsageError, match="no firm of this version's"):
        score({id: "A prompt."}, {})
