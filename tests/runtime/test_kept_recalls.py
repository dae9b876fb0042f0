"""A kept recall goes when its episode, or anything that it was drawn from, is deleted."""

import pytest

from memcon_async import MemCon, Recall, UsageError

NOTE = "To refund the order, post it to 12 Elm Street."


async def texts(memcon, *keys):
    return [kept.text for kept in await memcon.kept_recalls(keys)]


async def test_any_process_finds_it_by_any_key_until_its_user_is_erased(store):
    async with MemCon.open(store, policy="fixed:medium") as memcon, MemCon.open(store) as other:
        await memcon.remember(NOTE)
        episode = await memcon.begin("refund the order", user="ann")
        recall = await episode.recall()
        await episode.keep_recall(recall, ["a", "b"], agent="clerk", data={"heard": "h"})
        [kept] = await other.kept_recalls([*map(str, range(600)), "b", "a"])
        assert NOTE in kept.text
        assert (kept.text, kept.tokens, kept.data) == (recall.text, recall.tokens, {"heard": "h"})
        assert (kept.episode_id, kept.user, kept.agent) == (episode.id, "ann", "clerk")
        await other.erase("default", user="ann")
        await episode.keep_recall(recall, ["late"])
        assert await memcon.kept_recalls(["a", "late"]) == []


async def test_only_the_text_goes_with_what_it_quotes_even_if_it_is_kept_afterwards(store):
    async with MemCon.open(store, policy="fixed:medium") as memcon:
        note, unrelated = await memcon.remember(NOTE), await memcon.remember("Water plants.")
        episode = await memcon.begin("refund the order")
        recall = await episode.recall()
        await episode.keep_recall(recall, ["early"])
        await memcon.delete(unrelated.id)
        assert await texts(memcon, "early") == [recall.text]
        await memcon.delete(note.id)
        await episode.keep_recall(recall, ["late"])
        assert await texts(memcon, "early", "late") == ["", ""]


async def test_advice_that_names_no_source_goes_with_any_deletion_in_its_scope(store):
    async with MemCon.open(store) as memcon:
        here, there = [await memcon.remember(NOTE, scope=scope) for scope in ("shop", "bank")]
        episode = await memcon.begin("refund the order", scope="shop")
        await episode.keep_recall(Recall("Call refund.", next_step="Call refund."), ["a"])
        await memcon.delete(there.id)
        assert await texts(memcon, "a") == ["Call refund."]
        await memcon.delete(here.id)
        assert await texts(memcon, "a") == [""]


async def test_one_string_is_no_list_of_keys():
    async with MemCon.open(":memory:") as memcon:
        with pytest.raises(UsageError, match="list of strings"):
            await memcon.kept_recalls("abc")
