"""Each framework's real clients, against the rules and the prices of the providers."""

import itertools
import json

import httpx2
import pytest

from memcon_async import MemCon
from tests.adapters.frameworks.provider import Outage, Script, call
from tests.adapters.frameworks.rigs import CLAUDE, FRAMEWORKS, HOLDING, PAUSING
from tests.adapters.frameworks.support import (
    FENCE,
    LESSON,
    LOOK,
    LOOKED,
    TASK,
    pairs,
    steps_of,
)

APIS = ["anthropic", "chat", "responses"]
CLIENTS = [c for c in itertools.product(FRAMEWORKS, APIS) if c != ("openai_agents", "anthropic")]
CLIENTS += [("adk", "gemini")]
UNCACHED = "crewai", "anthropic"  # It marks only the opening messages for the cache.
SECOND = "To refund the order, also tell the courier."

every_client = pytest.mark.parametrize(("framework", "api"), CLIENTS)
both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


def learning(memcon, rig, lesson=SECOND):
    """Make the tool `delegate` add a lesson, so that the next recall has something new."""
    rig.tools.inner = lambda: memcon.remember(lesson, scope="shop")
    return rig


def counts(script, text):
    return [prompt.text.count(text) for prompt in script.prompts]


@every_client
@both_ways
async def test_requests_only_grow_across_calls_turns_and_processes(
    path, make_rig, api, stream, logged
):
    script = Script([call("delegate")], [*LOOK, call("look", key="order")])
    saved, ids = None, []
    for prompts in ([TASK, "the red one"], ["yes please"]):  # Each shares only JSON and the store.
        async with MemCon.open(path, policy="fixed:medium") as memcon:
            await memcon.remember(LESSON, scope="shop")
            rig = learning(memcon, make_rig(memcon, script, api=api, scope="shop"))
            if saved:
                await rig.load(json.loads(saved))
            ids += [await rig.run(prompt, stream=stream) for prompt in prompts]
            saved, shown = json.dumps(await rig.saved()), await rig.shown()
            assert "found receipt" in shown
            assert FENCE not in shown

    assert script.only_grew()
    assert counts(script, LESSON) == [1] * 9
    assert counts(script, SECOND) == [0] + [1] * 8
    first, second = script.prompts[:2]
    assert (first.last.kind, f"{TASK}\n\n{FENCE}" in first.last.text) == ("user", True)
    assert (second.last.kind, SECOND in second.last.text) == ("result", True)
    [instructions] = {prompt.instructions for prompt in script.prompts}
    assert ("Be brief." in instructions, FENCE in instructions) == (True, False)
    async with MemCon.open(path) as memcon:
        [id] = set(ids)
        assert len(await steps_of(memcon, id)) == 9
    assert logged() == []


@every_client
async def test_a_request_that_is_tried_again_is_the_same_and_is_charged_once(memcon, make_rig, api):
    script = Script(Outage(), [call("delegate")], Outage(), LOOK)
    rig = learning(memcon, make_rig(memcon, script, api=api, scope="shop", retry=True))
    id = await rig.run(TASK)
    assert script.only_grew()
    assert script.prompts[0] == script.prompts[1]
    assert script.prompts[2] == script.prompts[3]
    assert (counts(script, LESSON), counts(script, SECOND)) == ([1] * 5, [0, 0, 1, 1, 1])
    texts = script.prompts[-1].texts("user", "result")
    texts = [json.loads(text)["result"] if text.startswith("{") else text for text in texts]
    added = [text[text.index(FENCE) :] for text in texts if FENCE in text]
    charged = sum(decision.tokens for decision in await memcon.explain(id))
    assert charged == sum((len(text.encode()) + 3) // 4 for text in added)
    assert (await memcon.stats()).episodes_open == 1
    assert pairs(await steps_of(memcon, id)) == [("delegate({})", "delegated"), LOOKED]


@pytest.mark.parametrize(("framework", "api"), [c for c in CLIENTS if c[0] in PAUSING])
@pytest.mark.parametrize(("approved", "stream"), [(True, True), (False, False)])
async def test_requests_only_grow_across_a_pause(memcon, make_rig, api, approved, stream):
    script = Script(LOOK, [call("pay", amount=5)])
    rig = make_rig(memcon, script, api=api, scope="shop", approval=True, judge=lambda _: True)
    id = await rig.run(TASK, stream=stream)
    assert (await memcon.lookup(id)).status == "open"
    await memcon.remember(SECOND, scope="shop")
    assert await rig.answer(approved, stream=stream) == id
    assert script.only_grew()
    assert (counts(script, LESSON), counts(script, SECOND)) == ([1, 1, 1], [0, 0, 1])
    _, paid = await steps_of(memcon, id)
    assert (paid["action"], not paid.get("failed")) == ('pay({"amount": 5})', approved)
    assert paid["observation"] in script.prompts[-1].last.text.replace('\\"', '"')
    assert rig.tools.paid == [5] * approved


@pytest.mark.parametrize("framework", HOLDING)
@pytest.mark.parametrize("held", ["previous", "conversation"])
@both_ways
async def test_a_provider_that_keeps_the_history_is_given_each_memory_once(
    memcon, make_rig, held, stream, logged
):
    script = Script([call("delegate")], LOOK)
    rig = learning(memcon, make_rig(memcon, script, api="responses", held=held, scope="shop"))
    if held == "conversation" and "langchain" in make_rig.__module__:
        script.turns = ()  # ChatOpenAI would send the calls of a run again, with or without us.
    [id] = {await rig.run(prompt, stream=stream) for prompt in (TASK, "the red one")}
    assert script.only_grew()
    assert set(counts(script, LESSON)) == {1}
    assert counts(script, SECOND)[-1] == bool(script.turns)
    assert {prompt.instructions for prompt in script.prompts} == {"Be brief."}
    assert len(await steps_of(memcon, id)) == 2 * len(script.turns)
    assert logged() == []


@pytest.mark.parametrize("framework", HOLDING)
async def test_a_providers_conversation_is_one_episode_in_any_process(memcon, make_rig):
    script = Script()

    async def turn(prompt):
        rig = make_rig(memcon, script, api="responses", held="conversation", scope="shop")
        return await rig.run(prompt)

    first = await turn(TASK)
    assert await turn("the red one") == first
    await memcon.finish(first, success=True)
    second = await turn("yes please")
    assert (await memcon.lookup(second)).task == TASK
    assert await turn("thanks") == second != first


@pytest.mark.parametrize("framework", HOLDING)
@pytest.mark.parametrize("approved", [True, False])
async def test_a_pause_where_the_provider_keeps_the_history(memcon, make_rig, approved):
    script = Script(LOOK, [call("pay", amount=5)])
    rig = make_rig(memcon, script, api="responses", held="previous", scope="shop", approval=True)
    id = await rig.run(TASK)
    assert await rig.answer(approved) == id
    assert counts(script, LESSON) == [1, 1, 1]
    assert [not step.get("failed") for step in await steps_of(memcon, id)] == [True, approved]


@pytest.mark.parametrize(("framework", "api"), [c for c in CLIENTS if c != UNCACHED])
async def test_memory_adds_little_to_the_cost_of_sixteen_cached_calls(memcon, make_rig, api):
    """The worst case: there is always more to recall, so the whole budget is spent at the start."""
    lessons = (
        f"To refund the order, mind rule {n}: " + " ".join(f"item{n}x{w}" for w in range(150))
        for n in range(24)
    )

    async def learn():
        for lesson in itertools.islice(lessons, 3):
            await memcon.remember(lesson, scope="shop")

    costs = []
    for memory in (False, True):
        script = Script(*([call("page", number=n), call("delegate")] for n in range(15)))
        rig = make_rig(memcon, script, api=api, scope="shop", memory=memory)
        rig.tools.inner = learn if memory else lambda: memcon.health()
        id = await rig.run(TASK)
        assert len(script.prompts) == 16
        assert script.cache.read > 200_000
        costs.append(script.cache.cost)
    recalled = sum(decision.tokens for decision in await memcon.explain(id))
    print(f"{costs[1] / costs[0]:.3f} times the cost, for {recalled} tokens of memory")
    assert 2000 < recalled <= 3000
    assert costs[0] < costs[1] <= 1.15 * costs[0]


async def test_a_pinned_rule_is_given_once_in_a_conversation(make_rig):
    rule, script = "Never promise compensation.", Script(LOOK)
    async with MemCon.open(":memory:", seed=0) as memcon:
        await memcon.remember(rule, scope="shop", pinned=True)
        rig = make_rig(memcon, script, scope="shop", judge=lambda _: True)
        for said in ("Hi!", TASK):
            await rig.run(said)
    assert counts(script, rule) == [1] * 4


@pytest.mark.parametrize("budget", [0, 40])
async def test_a_pinned_rule_is_given_when_the_budget_is_spent(memcon, make_rig, budget):
    rule, script = "Never promise compensation.", Script()
    rig = make_rig(memcon, script, scope="shop", conversation_budget=budget)
    await rig.run(TASK)
    await memcon.remember(rule, scope="shop", pinned=True)
    for said in ("and for my trouble?", "please"):
        await rig.run(said)
    assert counts(script, rule) == [0, 1, 1]
    assert counts(script, LESSON) == [bool(budget)] * 3


async def test_a_conversation_holds_no_more_memory_than_its_budget(memcon, make_rig):
    script = Script()
    rig = make_rig(memcon, script, scope="shop", conversation_budget=100, judge=lambda _: True)
    for number in range(6):
        await memcon.remember(f"To refund the order, ring desk{number} first.", scope="shop")
        await rig.run(f"{TASK} at desk{number}")
    added = [t[t.index(FENCE) :] for t in script.prompts[-1].texts("user") if FENCE in t]
    assert 50 < len("".join(added).encode()) / 4 <= 100
    assert FENCE not in script.prompts[-1].last.text


def test_the_provider_refuses_what_real_ones_do(provider):
    script = Script(LOOK)

    def send(*messages):
        body = {"model": CLAUDE, "messages": [{"role": r, "content": c} for r, c in messages]}
        with httpx2.Client(verify=False, trust_env=False) as http:
            headers = {"x-api-key": script.key}
            return http.post(f"{script.url}/v1/messages", json=body, headers=headers).json()

    reply = send(("user", TASK))["content"]
    result = {"type": "tool_result", "tool_use_id": reply[-1]["id"], "content": "found"}
    assert "error" not in send(("user", TASK), ("assistant", reply), ("user", [result]))
    send(("user", f"{TASK}!"), ("assistant", reply), ("user", [result]))
    send(("user", TASK), ("assistant", reply[1:]), ("user", [result]))
    send(("user", TASK), ("assistant", reply), ("user", [result]), ("user", LESSON))
    send(("user", TASK), ("user", LESSON))
    reasons = ["prefix has changed", "lost its `thinking`", "follows a tool result", "in a row"]
    assert all(r in given for r, given in zip(reasons, provider.refusals, strict=True))
    provider.refusals.clear()


@pytest.mark.parametrize(
    ("framework", "api", "program"),
    [
        ("langchain", "anthropic", {"type": "code_execution_20250825", "tool_id": "srvtoolu_1"}),
        ("agent_framework", "anthropic", {"type": "code_execution_20250825", "tool_id": "s"}),
    ],
)
@both_ways
async def test_memory_waits_while_a_program_reads_the_results(
    memcon, make_rig, api, program, stream
):
    by_model = LOOK[0]._replace(caller={"type": "direct"})
    script = Script([call("delegate")._replace(caller=program)], [by_model])
    await learning(memcon, make_rig(memcon, script, api=api, scope="shop")).run(TASK, stream=stream)
    assert script.prompts[1].last.text == "delegated"
    assert SECOND in script.prompts[2].last.text


@pytest.mark.parametrize("framework", ["openai_agents"])
async def test_a_call_that_the_model_made_itself_gets_memory(memcon, make_rig):
    script = Script([call("delegate")._replace(caller={"type": "direct"})])
    await learning(memcon, make_rig(memcon, script, api="responses", scope="shop")).run(TASK)
    assert SECOND in script.prompts[1].last.text
