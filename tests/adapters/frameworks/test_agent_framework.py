import json

import pytest
from agent_framework import Agent, AgentSession, Message, tool
from agent_framework.orchestrations import SequentialBuilder

from memcon_adapters.agent_framework import MemConProvider, episode_id
from tests.adapters.frameworks.rig_agent_framework import Client, Rig
from tests.adapters.frameworks.script import FENCE, LESSON, TASK, Script, Tools, call, steps_of

LOOK = [call("look", key="receipt")]


@pytest.mark.parametrize("stream", [False, True])
async def test_history_saved_after_each_model_call_holds_no_memory(memcon, stream):
    script = Script(LOOK)
    rig = Rig(memcon, script, scope="shop", eager=True)
    id = await rig.run(TASK, stream=stream)
    await rig.run(f"{TASK} again", stream=stream)
    assert [repr(prompt).count(LESSON) for prompt in script.prompts] == [1] * 4
    assert all(LESSON in prompt.messages[-1][1] for prompt in script.prompts)
    assert "found receipt" in await rig.history()
    assert FENCE not in await rig.history()
    assert len(await steps_of(memcon, id)) == 1


@pytest.mark.parametrize("stream", [False, True])
async def test_a_sequential_workflow_shares_the_current_episode(memcon, stream):
    memory, names = MemConProvider(memcon), ["plan", "act", "check"]
    scripts = [Script(LOOK) for _ in names]
    agents = [
        Agent(Client(script), name=name, tools=Tools().all(), context_providers=[memory])
        for name, script in zip(names, scripts, strict=True)
    ]
    workflow = SequentialBuilder(participants=agents).build()
    async with memcon.episode(TASK, scope="shop") as episode:
        if stream:
            await workflow.run(TASK, stream=True).get_final_response()
        else:
            await workflow.run(TASK)
    assert [repr(p).count(LESSON) for script in scripts for p in script.prompts] == [1] * 6
    assert [step["agent"] for step in await steps_of(memcon, episode.id)] == names


@pytest.mark.parametrize("stream", [False, True])
async def test_a_sequential_workflow_shares_the_episode_that_its_first_agent_opens(memcon, stream):
    memory = [
        MemConProvider(memcon, scope="shop"),
        MemConProvider(memcon, scope="shop"),
        MemConProvider(memcon, judge=lambda response: True),
    ]
    agents = [
        Agent(Client(Script(LOOK)), name=f"a{n}", tools=Tools().all(), context_providers=[provider])
        for n, provider in enumerate(memory)
    ]
    workflow = SequentialBuilder(participants=agents).build()
    for task in (TASK, "another thing"):
        if stream:
            await workflow.run(task, stream=True).get_final_response()
        else:
            [output] = (await workflow.run(task)).get_outputs()
            assert (await memcon.lookup(episode_id(output))).task == task
    assert [episode.result.steps async for episode in memcon.history()] == [3, 3]
    assert (await memcon.stats()).episodes_open == 0


async def test_a_pause_for_approval_goes_on_with_its_episode_from_a_saved_session(memcon):
    memory = MemConProvider(memcon, scope="shop", judge=lambda response: True)
    look = tool(Tools().all()[0], approval_mode="always_require")
    agent = Agent(Client(Script(LOOK)), tools=[look], context_providers=[memory])
    session = agent.create_session()
    paused = await agent.run(TASK, session=session)
    assert (await memcon.lookup(episode_id(paused))).status == "open"

    session = AgentSession.from_dict(json.loads(json.dumps(session.to_dict())))
    approval = paused.user_input_requests[0].to_function_approval_response(True)
    done = await agent.run(Message("user", [approval]), session=session)
    assert episode_id(done) == episode_id(paused)
    assert (await memcon.lookup(episode_id(done))).outcome.steps == 1


async def test_calls_to_unknown_tools_are_failed_steps(memcon):
    rig = Rig(memcon, Script([call("fly", "c1"), call("swim", "c2")]), scope="shop")
    steps = await steps_of(memcon, await rig.run(TASK))
    assert [(s["action"], s["failed"]) for s in steps] == [("fly({})", True), ("swim({})", True)]


@pytest.mark.parametrize("shown", [False, True])
async def test_an_errors_message_is_stored_only_if_the_model_may_see_it(memcon, shown):
    rig = Rig(memcon, Script([call("crash")]), scope="shop")
    rig.agent.client.function_invocation_configuration["include_detailed_errors"] = shown
    [step] = await steps_of(memcon, await rig.run(TASK))
    assert ("the ledger is locked" in step["observation"]) == shown
