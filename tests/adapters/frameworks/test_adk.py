"""What only Google ADK has: workflows, transfers, agents as tools, callbacks and its sessions."""

import pytest
from google.adk.agents import LlmAgent, ParallelAgent, SequentialAgent
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.adk.tools.agent_tool import AgentTool
from google.adk.workflow import START, JoinNode, Workflow
from pydantic import BaseModel

from memcon_adapters.adk import MemConPlugin, episode_id
from tests.adapters.frameworks.provider import Script, call
from tests.adapters.frameworks.rigs.adk import Rig, model
from tests.adapters.frameworks.support import (
    FENCE,
    LESSON,
    LOOK,
    LOOKED,
    TASK,
    Tools,
    pairs,
    said_in,
    steps_of,
)

RULE = "Never promise compensation."


def agent(name, script, *tools, **settings):
    tools = [*Tools().used_by(script), *tools]
    return LlmAgent(name=name, model=model(script), tools=tools, **settings)


def serving(memcon, root, **options):
    rig = Rig(memcon, Script())
    rig.serve(root, MemConPlugin(memcon, scope="shop", **options))
    return rig


def as_workflow(planner, one, other, writer):
    return Workflow(name="all", edges=[(START, planner, (one, other), JoinNode(name="j"), writer)])


def as_agents(planner, one, other, writer):
    with pytest.deprecated_call():
        both = ParallelAgent(name="both", sub_agents=[one, other])
        return SequentialAgent(name="all", sub_agents=[planner, both, writer])


@pytest.mark.parametrize("build", [as_workflow, as_agents])
async def test_a_pipeline_with_a_parallel_stage_is_one_episode(memcon, build, logged):
    await memcon.remember(RULE, scope="shop", pinned=True)
    scripts = {name: Script(LOOK, f"{name} is done") for name in ("plan", "one", "two", "write")}
    root, judged = build(*(agent(name, script) for name, script in scripts.items())), []
    rig = serving(memcon, root, judge=lambda event: judged.append(event.author))
    id = await rig.run(TASK)
    assert (judged, (await memcon.stats()).episodes_open) == (["write"], 1)
    assert sorted(await said_in(memcon, id)) == [
        (name, f"{name} is done") for name in sorted(scripts)
    ]
    steps = await steps_of(memcon, id)
    assert (pairs(steps), {step["agent"] for step in steps}) == ([LOOKED] * 4, {*scripts})
    for script in scripts.values():
        assert script.only_grew()
        assert [prompt.text.count(RULE) for prompt in script.prompts] == [1, 1]
    assert FENCE not in await rig.shown()
    assert logged() == []


@pytest.mark.parametrize("build", [as_workflow, as_agents])
async def test_a_pipelines_second_turn_is_heard_once(memcon, build):
    rig = serving(memcon, build(*(agent(name, Script()) for name in "abcd")))
    [id] = {await rig.run(prompt) for prompt in (TASK, "the red one")}
    assert [text for who, text in await said_in(memcon, id) if who == "user"] == ["the red one"]


async def test_a_transfer_is_one_episode_and_the_user_goes_on_with_the_second_agent(memcon):
    script = Script(LOOK, "Refunded.")
    desk = Script([call("transfer_to_agent", agent_name="clerk")])
    rig = serving(memcon, agent("desk", desk, sub_agents=[agent("clerk", script)]))
    [id] = {await rig.run(prompt) for prompt in (TASK, "the red one")}
    assert script.only_grew()
    assert [prompt.text.count(LESSON) for prompt in script.prompts] == [1] * 4
    answer = "clerk", "Refunded."
    assert await said_in(memcon, id) == [answer, ("user", "the red one"), answer]
    steps = await steps_of(memcon, id)
    assert [step["agent"] for step in steps if not step.get("failed")] == ["desk", *["clerk"] * 2]


@pytest.mark.filterwarnings("ignore:The `plugins` argument")  # `AgentTool` passes it.
async def test_an_agent_used_as_a_tool_recalls_for_its_own_request_and_is_not_judged(memcon):
    stock, script, judged = "To count the stock, use the replica.", Script(LOOK), []
    await memcon.remember(stock, scope="shop")
    asking = Script([call("aide", request="count the stock")])
    root = agent("clerk", asking, AgentTool(agent("aide", script)))
    id = await serving(memcon, root, judge=lambda event: judged.append(event.author)).run(TASK)
    assert [(stock in p.text, LESSON in p.text) for p in script.prompts] == [(True, False)] * 2
    assert judged == ["clerk"]
    assert [step["agent"] for step in await steps_of(memcon, id)] == ["aide", "clerk"]


async def test_edited_and_blocked_calls_are_stored_as_they_went(memcon):
    def guard(tool, args, tool_context):
        if tool.name == "pay":
            return {"error": "payments need a manager"}
        args["key"] = "invoice"
        return None

    root = agent("clerk", Script(LOOK, [call("pay", amount=5)]), before_tool_callback=guard)
    looked, paid = await steps_of(memcon, await serving(memcon, root).run(TASK))
    assert pairs([looked]) == [('look({"key": "invoice"})', "found invoice")]
    assert (paid["failed"], "need a manager" in paid["observation"]) == (True, True)


async def test_a_persons_reason_for_rejecting_a_call_is_its_observation(memcon):
    rig = Rig(memcon, Script([call("pay", amount=5)]), scope="shop", approval=True)
    await rig.run(TASK)
    [step] = await steps_of(memcon, await rig.answer(False, "Pay by voucher."))
    assert (step["failed"], step["observation"]) == (True, "Pay by voucher.")


async def test_a_structured_answer_is_a_turn_and_no_step(memcon):
    class Verdict(BaseModel):
        refunded: bool

    script = Script(LOOK, [call("set_model_response", refunded=True)])
    id = await serving(memcon, agent("clerk", script, output_schema=Verdict)).run(TASK)
    assert await said_in(memcon, id) == [("clerk", '{"refunded": true}')]
    assert pairs(await steps_of(memcon, id)) == [LOOKED]


async def test_a_stored_session_carries_the_conversation(memcon, tmp_path):
    script, ids = Script(LOOK), set()
    for prompt in (TASK, "the red one"):
        rig = Rig(memcon, script, scope="shop")
        rig.runner.session_service = sessions = SqliteSessionService(str(tmp_path / "adk.db"))
        ids.add(await rig.run(prompt, stream=True))
    session = await sessions.get_session(app_name="desk", user_id="u", session_id="ann")
    assert ids == {episode_id(session)}
    assert script.only_grew()
    assert FENCE not in session.model_dump_json()


async def test_an_agent_that_has_had_memory_serves_an_app_that_has_none(memcon):
    script = Script(LOOK)
    rig = Rig(memcon, script, scope="shop")
    await rig.run(TASK)
    rig.serve(rig.agent)
    assert await rig.run(f"{TASK} again") is None
    assert [LESSON in prompt.text for prompt in script.prompts] == [True, True, False, False]
