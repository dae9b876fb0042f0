import asyncio
import math

import pytest

from memcon_async import BuiltinBackend, MemCon, UCBPolicy, UsageError
from tests.runtime.helpers import ask, exported, play

TOO_LONG = "é" * (2**19 + 1)
ORDINARY = [
    *["rack-7", "note: retry", "can't open", "a/b", '"half', "NOT", "ok\x00tail", "x\ud83d"],
    *["<|endoftext|>", "???", "the", "🔥"],
]


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"policy": "greedy"}, "thompson"),
        ({"policy": "fixed:all"}, "shallow"),
        ({"policy": 3}, "Policy"),
        ({"backends": []}, "one or more"),
        ({"backends": ["builtin"]}, "Backend"),
        ({"backends": [BuiltinBackend(), BuiltinBackend()]}, "different names"),
        ({"token_budget": 0}, "token_budget"),
        ({"count_tokens": 4}, "function"),
        ({"holdout": 10}, "0 to 1"),
        ({"seed": "one"}, "whole number"),
        ({"timeout_s": math.nan}, "seconds"),
        ({"mailbox_size": 0}, "mailbox_size"),
    ],
)
def test_a_bad_option_is_named_and_creates_nothing(path, options, advice):
    with pytest.raises(UsageError, match=advice):
        MemCon.open(path, **options)
    assert not path.exists()


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (lambda m, e: m.begin(" "), "task is empty"),
        (lambda m, e: m.begin(None), "task must be a string"),
        (lambda m, e: m.begin(TOO_LONG), "1 MiB"),
        (lambda m, e: m.begin("t", scope=""), "scope is empty"),
        (lambda m, e: m.begin("t", scope="s" * 257), "256 characters"),
        (lambda m, e: m.begin("t", id="a\x00b"), "NUL"),
        (lambda m, e: m.begin("t", max_steps=0), "max_steps"),
        (lambda m, e: m.begin("t", features={"size": math.inf}), "finite"),
        (lambda m, e: m.remember(""), "empty"),
        (lambda m, e: m.erase(""), "scope is empty"),
        (lambda m, e: m.prune(older_than_s=-1), "above 0"),
        (lambda m, e: m.import_episodes("runs.jsonl"), "iterable of dicts"),
        (lambda m, e: e.recall(TOO_LONG), "1 MiB"),
        (lambda m, e: e.recall(agent=7), "agent must be a string"),
        (lambda m, e: e.observe("look", {"a": 1}), "observation must be a string"),
        (lambda m, e: e.observe("look", TOO_LONG), "1 MiB"),
        (lambda m, e: e.observe("look", "ok", held=-1), "held"),
        (lambda m, e: e.record_usage(input_tokens=1.5), "whole number"),
        (lambda m, e: e.finish(success="no"), "True or False"),
        (lambda m, e: e.finish(success=math.nan), "True or False"),
        (lambda m, e: e.finish(success=True, score=math.nan), "0 to 1"),
        (lambda m, e: m.finish(e.id, success=True, score=1.5), "0 to 1"),
    ],
)
async def test_a_bad_argument_is_named_and_writes_nothing(memcon, call, advice):
    episode = await memcon.begin("wash the mug")
    before = await memcon.stats()
    with pytest.raises(UsageError, match=advice):
        await call(memcon, episode)
    assert await memcon.stats() == before
    assert (await episode.finish(success=True)).steps == 0
    assert await memcon.explain(episode.id) == []


async def test_an_episode_takes_its_limit_of_steps_and_no_more(memcon):
    async with memcon.episode("count") as episode:
        for n in range(10_000):
            await episode.observe(f"say {n}", "ok")
        with pytest.raises(UsageError, match="10,000 steps"):
            await episode.observe("one more", "ok")
        assert (await episode.finish(success=True)).steps == 10_000


async def test_a_text_at_the_limit_is_kept_whole(memcon):
    text = ("word " * 2**18)[: 2**20]
    async with memcon.episode(text) as episode:
        await episode.recall(text)
        await episode.observe(text, text)
        await episode.finish(success=True)
    (record,) = await exported(memcon)
    assert record["task"] == record["steps"][0]["observation"] == text
    assert 0 < (await ask(memcon, "word")).tokens <= 1000


@pytest.mark.parametrize("text", ORDINARY, ids=ascii)
async def test_ordinary_text_is_stored_and_found_again_after_a_restart(path, text):
    async with MemCon.open(path) as memcon:
        await play(memcon, "something else", "wait")
        insight = await memcon.remember(text)
        async with memcon.episode(text, goal_type=text) as episode:
            await episode.observe(text, text, agent=text, location=text, step_id=text)
            await episode.finish(success=True)
    async with MemCon.open(path, policy="fixed:minimal") as memcon:
        recalls = [await memcon.search(text)]
        if text not in ("???", "the"):  # These are about nothing, so they fit no scope.
            recalls += [await ask(memcon, "unrelated", text), await ask(memcon, text, "")]
        for recall in recalls:
            assert [run.id for run in recall.experiences] == [episode.id]
            assert [found.id for found in recall.insights] == [insight.id]
            assert recall.text.encode()


async def test_a_token_counter_that_refuses_a_text_does_not_fail_the_recall(path):
    def count(text):
        if "<|endoftext|>" in text:
            raise ValueError("a special token")
        return len(text.split())

    async with MemCon.open(path, policy="fixed:deep", count_tokens=count) as memcon:
        await memcon.remember("stop at <|endoftext|>")
        await memcon.remember("rinse first")
        assert (await ask(memcon, "stop")).insights
        recall = await ask(memcon, "rinse")
        assert recall.tokens == len(recall.text.split())


async def test_one_policy_cannot_learn_from_two_open_stores(path):
    policy = UCBPolicy()
    async with MemCon.open(path, policy=policy):
        with pytest.raises(UsageError, match="another open store"):
            await MemCon.open(":memory:", policy=policy).__aenter__()
    async with MemCon.open(":memory:", policy=policy) as memcon:
        assert (await memcon.health()).ok


async def test_a_call_from_another_threads_loop_is_refused(memcon):
    with pytest.raises(UsageError, match="another thread"):
        await asyncio.to_thread(asyncio.run, memcon.stats())
