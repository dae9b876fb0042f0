from dataclasses import replace

import pytest
from agents import (
    Agent,
    RunConfig,
    RunState,
    ToolOutputImage,
    ToolOutputText,
    UserError,
    function_tool,
)
from agents.lifecycle import RunHooksBase
from agents.tool_context import ToolContext

from memcon_adapters.openai_agents import MemConHooks, MemConRunner, episode_id
from tests.adapters.frameworks.rig_openai_agents import Rig, model
from tests.adapters.frameworks.script import (
    FENCE,
    LESSON,
    TASK,
    TOKENS_IN,
    Script,
    Tools,
    call,
    run_of,
    steps_of,
)

HOOKS = {name for name in vars(RunHooksBase) if name.startswith("on_")}
LOOK = [call("look", key="receipt")]


def agent(name, script, **options):
    options.setdefault("tools", [function_tool(tool) for tool in Tools().all()])
    return Agent(name, model=model(script), **options)


@pytest.mark.parametrize("make_config", [RunConfig, dict])
async def test_the_users_hooks_filter_and_formatter_are_kept(memcon, make_config):
    fired = set()

    def noting(name):
        async def hook(self, *arguments):
            fired.add(name)

        return hook

    def shout(data):
        assert FENCE not in repr(data.model_data)
        return replace(data.model_data, instructions="LOUD")

    last = Script([call("crash", "c2")])
    first = agent("first", Script([call("transfer_to_last")]), handoffs=[agent("last", last)])
    config = make_config(call_model_input_filter=shout, tool_error_formatter=lambda _: "sorry")
    hooks = type("Hooks", (RunHooksBase,), {name: noting(name) for name in HOOKS})()
    runner = MemConRunner(memcon, scope="shop")
    result = await runner.run(first, TASK, hooks=hooks, run_config=config)

    assert fired == HOOKS
    assert [(p.instructions, LESSON in p.messages[-1][1]) for p in last.prompts] == [
        ("LOUD", True)
    ] * 2
    handed, crashed = await steps_of(memcon, episode_id(result))
    assert (handed["agent"], handed["action"]) == ("first", "transfer_to_last({})")
    assert (crashed["agent"], crashed["observation"]) == ("last", "LookupError: sorry")


@pytest.mark.parametrize("stream", [False, True])
async def test_a_tool_error_that_ends_the_run_is_a_failed_step(memcon, stream):
    begun = []
    script = Script([call("wait", "c1"), call("crash", "c2")])
    rig = Rig(memcon, script, scope="shop", on_begin=begun.append)
    rig.agent.tools = [function_tool(t, failure_error_function=None) for t in rig.tools.all()]
    with pytest.raises(UserError):
        await rig.run(TASK, stream=stream)
    [step] = await steps_of(memcon, begun[0].id)
    assert (step["action"], step["failed"]) == ("crash({})", True)


@pytest.mark.parametrize(
    ("output", "stored"),
    [
        ([ToolOutputText(text="see"), ToolOutputImage(image_url="data:,")], "see\n[image]"),
        ({"type": "file", "name": "a.txt"}, '{"type": "file", "name": "a.txt"}'),
    ],
)
async def test_a_picture_leaves_a_mark_and_data_is_kept_whole(memcon, output, stored):
    async def show():
        return output

    clerk = agent("clerk", Script([call("show")]), tools=[function_tool(show)])
    result = await MemConRunner(memcon, scope="shop").run(clerk, TASK)
    [step] = await steps_of(memcon, episode_id(result))
    assert step["observation"] == stored


async def test_a_call_to_an_unknown_tool_is_a_failed_step(memcon):
    config = RunConfig(tool_not_found_behavior="return_error_to_model")
    runner = MemConRunner(memcon, scope="shop")
    result = await runner.run(agent("clerk", Script([call("fly")])), TASK, run_config=config)
    [step] = await steps_of(memcon, episode_id(result))
    assert (step["action"], step["failed"]) == ("fly({})", True)


@pytest.mark.parametrize("hooked", [True, False])
async def test_an_agent_used_as_a_tool_is_observed_if_it_is_given_the_hooks(memcon, hooked):
    inner = Script(LOOK)
    aide = agent("aide", inner).as_tool("ask", "Ask.", hooks=MemConHooks() if hooked else None)
    outer = agent("clerk", Script([call("ask", input="find it")]), tools=[aide])
    result = await MemConRunner(memcon, scope="shop").run(outer, TASK)
    steps = await steps_of(memcon, episode_id(result))
    assert [(step["agent"], step["observation"]) for step in steps] == [
        *[("aide", "found receipt")] * hooked,
        ("clerk", "done"),
    ]
    assert LESSON in repr(inner.prompts)
    assert (await memcon.stats()).input_tokens == (2 + 2 * hooked) * TOKENS_IN


async def test_a_config_passed_on_to_another_scope_brings_no_memory(memcon):
    inner = Script()

    async def ask(context: ToolContext) -> str:
        runner = MemConRunner(memcon, scope="bank")
        await runner.run(agent("aide", inner), TASK, run_config=context.run_config)
        return "asked"

    outer = agent("clerk", Script([call("ask")]), tools=[function_tool(ask)])
    await MemConRunner(memcon, scope="shop").run(outer, TASK)
    assert inner.prompts == [("", [("user", TASK)])]


async def test_a_stream_error_caught_inside_the_block_is_recorded_and_not_judged(memcon):
    rig = Rig(memcon, Script([call("crash")]), scope="shop", judge=lambda result: False)
    rig.agent.tools = [function_tool(t, failure_error_function=None) for t in rig.tools.all()]
    async with rig.runner.run_streamed(rig.agent, TASK) as result:
        with pytest.raises(UserError):
            [event async for event in result.stream_events()]
    [step] = await steps_of(memcon, episode_id(result))
    assert step["failed"]


async def test_a_pause_for_approval_goes_on_with_its_episode_from_a_saved_state(memcon):
    async def pay() -> str:
        return "paid"

    tools = [function_tool(Tools().all()[0]), function_tool(pay, needs_approval=True)]
    clerk = agent("clerk", Script([*LOOK, call("pay", "c2")]), tools=tools)
    runner = MemConRunner(memcon, scope=Rig.user_of, judge=lambda result: True)
    paused = await runner.run(clerk, TASK, context={"user": "shop"})
    id, saved = episode_id(paused), paused.to_state().to_string()
    assert (await memcon.lookup(id)).status == "open"
    assert FENCE not in saved

    state = await RunState.from_string(clerk, saved)
    state.approve(state.get_interruptions()[0])
    assert episode_id(await runner.run(clerk, state, episode_id=id)) == id
    steps = (await run_of(memcon, id))["steps"]
    assert [step["observation"] for step in steps] == ["found receipt", "paid"]


async def test_a_cancelled_stream_is_not_judged(memcon):
    rig = Rig(memcon, Script([call("wait")]), scope="shop", judge=lambda result: True)
    async with rig.runner.run_streamed(rig.agent, TASK) as result:
        await rig.tools.waiting.wait()
        result.cancel()
        async for _ in result.stream_events():
            pass
    assert (await memcon.lookup(episode_id(result))).status == "open"
