"""The recall that looks at its matches before it chooses."""

import re

from memcon_async import Action, FixedPolicy, MemCon, tool_action


def routed(task, intent, success=True):
    step = {"action": tool_action("route", {"intent": intent}), "observation": "Routed."}
    return {"task": task, "steps": [step], "success": success}


async def recalled(runs, task, policy="fixed:fitted", user="desk"):
    async with MemCon.open(":memory:", policy=policy, seed=0, user=user) as memcon:
        await memcon.import_episodes(runs)
        async with memcon.episode(task) as episode:
            return await episode.recall()


def intents(recall):
    return [run.steps[0].action.split('"')[3] for run in recall.experiences]


LATE = [routed(f"my parcel is late {when}", "delay") for when in ("again", "today", "now")]


async def test_a_few_runs_will_do_where_the_matches_agree():
    more = [routed(f"my parcel is late by {days} days", "delay") for days in range(2, 9)]
    recall = await recalled([*LATE, *more], "my parcel is late")
    assert intents(recall) == ["delay"] * 3
    assert recall.plan is None


LOST = [routed(f"parcel late or {what}", "gone") for what in ("stolen", "astray", "mislaid")]
DISPUTED = [*LATE, routed("my parcel is late still", "delay"), *LOST]


async def test_the_best_supported_rival_is_first_in_the_fields_and_last_in_the_text():
    recall = await recalled(DISPUTED, "my parcel is late or something")
    assert intents(recall)[:2] == ["delay", "gone"]
    assert '"delay"' in recall.next_step
    assert recall.text.rindex('"delay"') > recall.text.rindex('"gone"')


async def test_a_stranger_is_told_the_rivals_with_their_counts_and_shown_no_bare_run():
    recall = await recalled(DISPUTED, "is the parcel late or lost?", user=None)
    assert re.search(r'intent "gone" \(3, \d+%\), intent "delay" \(\d, ', recall.next_step)
    assert recall.next_step.endswith('the likeliest is intent "gone".')
    assert not recall.experiences


async def test_several_good_matches_outweigh_one_that_is_a_little_better():
    runs = [*LATE, routed("my parcel is late", "refund")]
    assert intents(await recalled(runs, "parcel late"))[0] == "delay"


async def test_a_step_that_failed_on_a_like_request_counts_against_its_way():
    runs = [routed("the parcel is late", "delay"), routed("late parcel, sadly", "refund")]
    assert intents(await recalled(runs, "parcel late"))[0] == "delay"
    after = await recalled([*runs, routed("parcel late", "delay", False)], "parcel late")
    assert intents(after)[0] == "refund"


async def test_a_failure_is_shown_when_nothing_has_worked():
    recall = await recalled([routed("my parcel is late", "refund", False)], "my parcel is late")
    assert [run.success for run in recall.experiences] == [False]


async def test_short_runs_come_in_greater_number():
    policy = FixedPolicy(Action("sized", top_k=9, tokens=200))
    counts = []
    for padding in "", " and" * 40, " and" * 400:
        runs = [routed(f"parcel late {n}{padding}", f"queue_{n}") for n in "bcdefghjk"]
        recall = await recalled(runs, "parcel late", policy)
        counts.append(len(recall.experiences))
        assert recall.tokens <= 200
    assert counts[0] > counts[2] >= 1


async def test_a_class_is_named_even_where_the_user_said_its_words():
    runs = [routed(f"exchange rate {when}?", "exchange_rate") for when in ("today", "now")]
    runs.append(routed("what do euros cost", "exchange_rate"))
    recall = await recalled(runs, "exchange rate today?")
    assert recall.next_step.endswith('with intent "exchange_rate".')


async def test_a_long_run_is_left_out_once_calls_are_being_made():
    calls = [
        tool_action(tool, {"path": "app.py"})
        for tool in ("read_file", "patch", "lint", "test", "deploy")
    ]
    steps = [{"action": call, "observation": f"{call} " + "went well " * 60} for call in calls]
    async with MemCon.open(":memory:", policy="fixed:fitted", user="team") as memcon:
        await memcon.import_episodes([{"task": "fix the login", "steps": steps, "success": True}])
        async with memcon.episode("fix the login") as episode:
            assert (await episode.recall()).experiences
            await episode.observe(**steps[0])
            later = await episode.recall()
    assert not later.experiences


async def test_the_default_starts_with_it_and_decides_anew_after_the_first_call():
    async with MemCon.open(":memory:", seed=0) as memcon:
        await memcon.import_episodes(LATE)
        async with memcon.episode("my parcel is late") as episode:
            for tool in "track", "trace", "route":
                await episode.recall()
                await episode.observe(tool_action(tool, {}), "ok")
            await episode.finish(success=True)
        (decisions,) = [past.decisions async for past in memcon.history()]
    assert [decision.situation.under_way for decision in decisions] == [False, True]
    assert all(decision.probabilities["fitted"] > 0.5 for decision in decisions)
