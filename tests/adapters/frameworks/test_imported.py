"""A framework's own history imports to the run that its adapter stored."""

import json
from dataclasses import dataclass

import pytest
from pydantic_ai import Agent, ToolOutput

from memcon_adapters.pydantic_ai import MemConCapability, episode_id
from tests.adapters.frameworks.provider import Script, call
from tests.adapters.frameworks.rigs.pydantic_ai import model
from tests.adapters.frameworks.support import LOOK, LOOKED, TASK, Tools, pairs, run_of

HISTORIES = {
    "langchain": lambda saved: saved["a"],
    "pydantic_ai": lambda saved: json.loads(saved["a"]),
    "openai_agents": lambda saved: list(map(json.loads, saved[0]["a"])),
}


async def both(memcon, id, history):
    """Return the live run and the imported one, less the agent's name, which no history holds."""
    await memcon.finish(id, success=True)
    await memcon.import_episodes([history], scope="imported")
    [imported] = [run async for run in memcon.export("imported")]
    # An import also keeps the system prompt, and the task as a turn.
    opening, *imported["dialogue"] = (it for it in imported["dialogue"] if it["role"] != "system")
    assert opening["text"] == TASK
    return [
        (
            run["task"],
            pairs(run["steps"]),
            [(turn["role"], turn["text"], turn["step"]) for turn in run["dialogue"]],
        )
        for run in (await run_of(memcon, id), imported)
    ]


@pytest.mark.parametrize("framework", HISTORIES)
async def test_a_conversation_with_tools(memcon, make_rig, framework):
    script = Script([call("look", "c1", key="receipt"), call("pay", "c2", amount=5)])
    rig = make_rig(memcon, script, scope="shop")
    id = await rig.run(TASK, chat="a")
    await rig.run("and the blue one", chat="a")
    history = HISTORIES[framework](await rig.saved())
    live, imported = await both(memcon, id, history)
    assert LOOKED in live[1]
    assert imported == live


@pytest.mark.parametrize("name", ["final_result", "give_verdict"])
async def test_pydantic_ais_structured_answer_is_no_step(memcon, name):
    @dataclass
    class Verdict:
        refunded: bool

    agent = Agent(
        model(Script(LOOK, [call(name, refunded=True)])),
        output_type=ToolOutput(Verdict, name=name),
        tools=Tools().all()[:1],
        capabilities=[MemConCapability(memcon, scope="shop")],
    )
    result = await agent.run(TASK)
    live, imported = await both(memcon, episode_id(result), json.loads(result.all_messages_json()))
    assert imported == live == (TASK, [LOOKED], [("assistant", '{"refunded": true}', 1)])
