import re
from dataclasses import replace

import pytest

from memcon_async import Memory, UsageError
from memcon_async.evaluation import Arm, ProviderError, Setup, play
from memcon_async.evaluation._memories import Decaying
from tests.evaluation.household import household_games
from tests.evaluation.scripted_provider import completion, first_command, prompts

[GAME] = household_games(1)
TASKS = [GAME.task, *(f"{GAME.task} {it}" for it in ("now", "with care", "and then wash up well"))]
RUNS = [
    {"task": task, "steps": [{"action": f"ring bell {n}", "observation": "Ding."}], "success": True}
    | {"goal_type": GAME.goal_type}
    for n, task in enumerate(TASKS)
]
SETUP = Setup([GAME, GAME], [*RUNS, {**RUNS[0], "steps": [], "success": False}], max_steps=1)


@pytest.fixture
def shown(server, llm, minilm):
    """Play an arm, and give its games and the agent's prompts."""

    def script(prompt):
        if "Commands:" in prompt:
            return first_command(prompt)
        if "Which runs" in prompt:
            return completion("99, " + re.search(r"Run (\d)\n.*\n- ring bell 3", prompt)[1])
        return completion("- Pull the cord first.")

    async def run(name, **fields):
        arm = replace(Arm.named(name, embedder=lambda: minilm), **fields)
        server.requests.clear()
        replies = llm.replies.with_name(f"{name}.db")
        played = await play(SETUP, arm, 0, agents=replace(llm, replies=replies))
        return played, [prompt for prompt in prompts(server) if "Commands:" in prompt]

    server.script = script
    return run


@pytest.mark.parametrize(
    ("memory", "text", "calls"),
    [
        ("raw", "ring bell 0", [0, 0]),
        ("vector", "ring bell 0", [0, 0]),
        ("decaying", "ring bell 0", [0, 0]),
        ("reranked", "ring bell", [1, 1]),
        ("described", "ring bell", [4, 0]),
        ("summarised", "Pull the cord", [4, 0]),
        ("graph", "Pull the cord", [1, 1]),
    ],
)
async def test_a_memory_plays_alone_and_behind_each_learner(shown, memory, text, calls):
    for name in memory, f"{memory}+ucb":
        played, asked = await shown(name)
        assert text in "".join(asked)
        assert [(game.memory_calls, game.memory_tokens) for game in played] == [
            (n, 105 * n) for n in calls
        ]
        assert [(game.input_tokens, game.degraded) for game in played] == [(100, 0)] * 2
    played, _ = await shown(f"{memory}+thompson")
    assert any(game.tokens for game in played)


async def test_a_memory_alone_shows_the_whole_runs_that_fit(shown):
    _, [prompt, _] = await shown("vector")
    assert sorted(re.findall(r"bell (\d)", prompt)) == ["0", "1", "2"]
    played, [prompt, _] = await shown("raw", options={"token_budget": 50})
    assert (prompt.count("## "), prompt.count("Ding."), played[0].tokens <= 50) == (1, 1, True)


async def test_an_old_run_fades_unless_it_is_used(minilm):
    memory = Decaying(None, lambda: minilm)
    for n, task in enumerate(TASKS):
        await memory.keep(Memory(str(n), "default", "episode", task, success=True))
    before = dict(await memory.find(GAME.task))
    for _ in range(10):
        await memory.keep(Memory("lost", "default", "episode", "sing", success=False))
        await memory.find(GAME.task)
    after = dict(await memory.find(GAME.task))
    await memory.aclose()
    assert [after[n] / before[n] for n in range(4)] == pytest.approx([1, 1, 1, 0.905], abs=1e-3)


@pytest.mark.parametrize("name", ["described", "reranked+ucb", "graph"])
async def test_a_memorys_failed_call_stops_the_run(shown, server, name):
    server.script = lambda prompt: first_command(prompt) if "Commands:" in prompt else (400, "no")
    with pytest.raises(ProviderError, match="HTTP 400"):
        await shown(name)


async def test_a_memory_that_needs_a_model_says_so():
    with pytest.raises(UsageError, match="asks a model"):
        await play(SETUP, Arm.named("graph"), 0)
    with pytest.raises(UsageError, match="no memory 'vectors'"):
        Arm.named("vectors+ucb")


@pytest.mark.parametrize("policy", ["", "+fixed:deep"])
async def test_the_model_brings_up_a_run_that_the_cosine_leaves_out(shown, policy):
    for memory, brought in ("vector", False), ("reranked", True):
        _, [prompt, _] = await shown(memory + policy)
        assert ("ring bell 3" in prompt) == brought
