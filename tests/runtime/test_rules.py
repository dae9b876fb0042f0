"""Pinned rules, and the other ways in which an operator puts things right."""

import anyio
import pytest

from memcon_async import MemCon, NotFoundError, UsageError, tool_action
from memcon_async.runtime.scopes.states import Scopes
from tests.runtime.helpers import ask, exported, files_of, next_event, play

RULE = "Never promise compensation."


def rules(recall):
    return [insight.text for insight in recall.insights if insight.pinned]


@pytest.mark.parametrize(
    "options", [{"policy": "fixed:noop"}, {"policy": "fixed:deep"}, {"holdout": 1.0}, {}]
)
async def test_a_rule_is_in_every_recall_of_its_scope_and_costs_the_policy_nothing(path, options):
    async with MemCon.open(path, user="team", **options) as memcon, MemCon.open(path) as other:
        await ask(memcon, "Hi!")
        assert (await other.remember(RULE, pinned=True)).pinned
        await memcon.sync()
        await memcon.remember("Be brief.", pinned=True)
        for user in None, "ann":
            async with memcon.episode("Hi, how are you?", user=user) as episode:
                recall = await episode.recall()
                assert rules(recall) == [RULE, "Be brief."]
                assert recall.tokens > 0
                assert (await episode.recall(shown=recall.text)).text == ""
                await episode.finish(success=False)
            assert not any(d.tokens or d.recalled for d in await memcon.explain(episode.id))
        assert RULE in (await memcon.search("zebras")).text
        assert (await ask(memcon, "Hi!", scope="other")).text == ""


async def test_the_policy_is_charged_what_the_recall_would_have_been_without_rules(memcon):
    await memcon.remember("Rinse the mug first.")
    plain = await ask(memcon, "rinse the mug")
    await memcon.remember(RULE, pinned=True)
    recall, outcome = await play(memcon, "rinse the mug")
    (decision,) = await memcon.explain(outcome.episode_id)
    assert decision.tokens == plain.tokens < recall.tokens


async def test_a_rule_for_one_user_is_theirs_alone(memcon):
    await memcon.remember("Ann is not to be called.", pinned=True, user="ann")
    assert rules(await ask(memcon, "Hi!", user="ann")) == ["Ann is not to be called."]
    for user in "bob", None:
        assert (await memcon.search("Ann is not to be called.", user=user)).text == ""


async def test_rules_come_first_in_the_budget_and_more_than_fit_are_refused(path):
    async with MemCon.open(path, policy="fixed:deep", token_budget=80) as memcon:
        await play(memcon, "wash the mug", *[f"rinse side {n} of the mug" for n in range(9)])
        first = await memcon.remember("Never shout. " * 7, pinned=True)
        await memcon.remember("Greet Ann in Welsh. " * 3, pinned=True, user="ann")
        recall = await ask(memcon, "wash the mug")
        assert (rules(recall), recall.tokens <= 80) == ([first.text], True)
        with pytest.raises(UsageError, match="token_budget is 80"):
            await memcon.remember("Always smile. " * 4, pinned=True)  # Too much for Ann.
        with pytest.raises(UsageError, match="token_budget is 80"):
            await memcon.remember("Always smile. " * 40, pinned=True, replaces=first.id)
        assert rules(await ask(memcon, "Hi!")) == [first.text]
        second = await memcon.remember("Always smile. " * 6, pinned=True, replaces=first.id)
        assert rules(await ask(memcon, "Hi!")) == [second.text]
        with pytest.raises(UsageError, match="token_budget is 80"):
            await memcon.restore(first.id)
        with pytest.raises(UsageError, match="token_budget is 80"):
            await memcon.import_episodes([{"kind": "insight", "text": "x " * 60, "pinned": True}])
    async with MemCon.open(path, token_budget=30) as memcon, memcon.events() as events:
        assert rules(await ask(memcon, "Hi!")) == []  # Part of a rule would mislead.
        assert (await next_event(events, "rules.omitted")).fields["count"] == 1


async def test_a_recall_that_misses_its_deadline_still_has_the_rules(path, monkeypatch):
    async with MemCon.open(path) as memcon:
        await memcon.remember(RULE, pinned=True)

    async def never(*arguments):
        await anyio.sleep_forever()

    monkeypatch.setattr(Scopes, "_replay", never)
    async with MemCon.open(path, timeout_s=0.1) as memcon:
        recall = await (await memcon.begin("Hi!")).recall()
        assert (recall.degraded, rules(recall)) == (True, [RULE])


async def test_pinning_a_note_and_unpinning_it(memcon):
    await memcon.remember(RULE)
    rule = await memcon.remember(RULE, pinned=True)
    assert (await memcon.search(RULE)).text.count(RULE) == 1
    again = await memcon.remember(RULE)
    assert (again.id, again.pinned, again.count) == (rule.id, True, 2)
    assert not (await memcon.remember(RULE, replaces=rule.id)).pinned
    assert ((await ask(memcon, "Hi!")).text, rules(await memcon.search(RULE))) == ("", [])
    assert RULE in (await memcon.search(RULE)).text


async def test_replaces_changes_nothing_unless_the_id_is_in_the_scope(memcon):
    old = await memcon.remember("Refunds over $500 need a manager.")
    for id, scope in ("nothing", "default"), (old.id, "other"):
        with pytest.raises(NotFoundError):
            await memcon.remember("Refunds over $900 need a manager.", scope=scope, replaces=id)
    assert ((await memcon.stats()).insights, (await memcon.stats()).archived) == (1, 0)
    assert (await memcon.remember(old.text, replaces=old.id)).id == old.id
    new = await memcon.remember("Refunds over $900 need a manager.", replaces=old.id)
    assert [it.id for it in (await memcon.search("refunds need a manager")).insights] == [new.id]


async def test_a_rule_stays_everyones_through_an_export_a_prune_and_an_erased_user(store):
    async with MemCon.open(store, user="team") as memcon:
        await memcon.remember(RULE, pinned=True)
        await memcon.import_episodes(await exported(memcon), scope="copy")
        await memcon.prune(older_than_s=1e-6, scope="copy")
        await memcon.erase("copy", user="team")
        assert rules(await ask(memcon, "Hi!", scope="copy", user="ann")) == [RULE]
        await memcon.erase("copy")
        assert (await ask(memcon, "Hi!", scope="copy")).text == ""


async def test_delete_takes_one_memory_for_good(memcon, path):
    rule = await memcon.remember("Never mention the okapi.", pinned=True)
    for id, success in ("zebra", None), ("mug", True):
        await play(memcon, f"wash the {id}", f"rinse {id} 1", success=success, id=f"{id[0]}1")
    await memcon.finish("z1", success=True)
    for id in rule.id, "z1":
        deletion = await memcon.delete(id)
        assert (deletion.memories, deletion.unreached) == (1, ())
        with pytest.raises(NotFoundError):
            await memcon.delete(id)
    assert [run["id"] for run in await exported(memcon)] == ["m1"]
    assert "okapi" not in (await ask(memcon, "wash the mug")).text
    assert [word for word in (b"okapi", b"zebra") if word in files_of(path)] == []
    with pytest.raises(NotFoundError):
        await memcon.revise("z1", success=False)


async def test_retiring_a_mined_lesson_can_retire_all_the_runs_that_teach_it(memcon):
    refund = tool_action("refund", {"order": "A1"})
    for n in range(9):
        async with memcon.episode(f"refund order {n}", id=f"r{n}") as episode:
            if n:
                await episode.observe(refund, "Error: refund needs approval")
                await episode.observe(tool_action("override_limit", {"order": "A1"}), "ok")
            await episode.observe(refund, "refunded")
            await episode.finish(success=True if n % 2 else None)
    (lesson,) = (await memcon.search("refund needs approval")).insights
    assert "override_limit" in lesson.text
    assert sorted(await memcon.retire(lesson.id, runs=True)) == [f"r{n}" for n in range(1, 9)]
    found = await memcon.search("refund order 10")
    assert [run.id for run in found.experiences] == ["r0"]
    assert "override_limit" not in found.text + (await ask(memcon, "refund order 10")).text


async def test_a_run_has_no_teachers_to_retire_with_it(memcon):
    async with memcon.episode("refund order 1", id="r1") as episode:
        await episode.observe(tool_action("refund", {"order": "A1"}), "refunded")
        await episode.finish(success=True)
    assert await memcon.retire("r1", runs=True) == ()
    assert (await memcon.search("refund order 1")).experiences == ()


@pytest.mark.parametrize("pinned", [True, False])
async def test_a_rewording_stays_with_the_people_that_it_was_for(memcon, pinned):
    rule = await memcon.remember(RULE, pinned=True)
    hers = await memcon.remember("Never phone Mia.", pinned=pinned, user="mia")
    for old, user, why in (hers, None, "'mia'"), (hers, "bob", "'mia'"), (rule, "bob", "everyone"):
        with pytest.raises(UsageError, match=why):
            await memcon.remember("Write to Mia.", pinned=pinned, user=user, replaces=old.id)
    await memcon.remember("Write to Mia.", pinned=pinned, user="mia", replaces=hers.id)
    for user, shown in ("bob", [RULE]), ("mia", [RULE, "Write to Mia."]):
        found = await memcon.search("phone or write to Mia", user=user)
        assert [insight.text for insight in found.insights] == shown


async def test_a_teams_note_can_be_replaced_by_a_rule_and_back(path):
    async with MemCon.open(path, user="team") as memcon:
        note = await memcon.remember("Promise no money.")
        rule = await memcon.remember(RULE, pinned=True, replaces=note.id)
        note = await memcon.remember(RULE, replaces=rule.id)
        assert [it.id for it in (await memcon.search(RULE)).insights] == [note.id]
