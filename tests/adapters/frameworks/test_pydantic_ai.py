from dataclasses import dataclass

import pytest
from pydantic_ai import (
    Agent,
    BinaryContent,
    DeferredToolRequests,
    DeferredToolResults,
    ModelMessagesTypeAdapter,
    ModelRetry,
    Tool,
)

from memcon_adapters.pydantic_ai import MemConCapability, episode_id
from tests.adapters.frameworks.rig_pydantic_ai import Rig, model
from tests.adapters.frameworks.script import TASK, Script, Tools, call, run_of, steps_of


@pytest.mark.parametrize("approved", [True, False])
async def test_a_pause_for_approval_goes_on_with_its_episode_from_saved_history(memcon, approved):
    async def pay() -> str:
        return "paid"

    agent = Agent(
        model(Script([call("look", "c1", key="receipt"), call("pay", "c2")])),
        output_type=[str, DeferredToolRequests],
        tools=[*Tools().all(), Tool(pay, requires_approval=True)],
        capabilities=[MemConCapability(memcon, scope="shop", judge=lambda result: True)],
    )
    paused = await agent.run(TASK)
    assert (await memcon.lookup(episode_id(paused))).status == "open"

    done = await agent.run(
        message_history=ModelMessagesTypeAdapter.validate_json(paused.all_messages_json()),
        deferred_tool_results=DeferredToolResults(approvals={"c2": approved}),
    )
    assert episode_id(done) == episode_id(paused)
    steps = (await run_of(memcon, episode_id(done)))["steps"]
    assert [(step["action"], not step.get("failed")) for step in steps] == [
        ('look({"key": "receipt"})', True),
        ("pay({})", approved),
    ]


async def test_retries_unknown_tools_and_rich_results_are_observed(memcon):
    @dataclass
    class Order:
        number: int

    async def refuse() -> str:
        raise ModelRetry("try the other one")

    async def show() -> list:
        return [Order(7), BinaryContent(b"\0", media_type="image/png")]

    agent = Agent(
        model(Script([call("refuse")], [call("fly")], [call("show")])),
        tools=[refuse, show],
        capabilities=[MemConCapability(memcon, scope="shop")],
    )
    refused, flown, shown = await steps_of(memcon, episode_id(await agent.run(TASK)))
    assert (refused["observation"], refused["failed"]) == ("try the other one", True)
    assert (flown["action"], flown["failed"]) == ("fly({})", True)
    assert shown["observation"] == '{"number":7}\n[binary]'


async def test_a_stream_has_its_id_at_once_and_is_not_judged_if_it_is_left_early(memcon):
    rig = Rig(memcon, Script(), scope="shop", judge=lambda result: True)
    async with rig.agent.run_stream(TASK) as result:
        id = episode_id(result)
    assert (await memcon.lookup(id)).status == "open"
