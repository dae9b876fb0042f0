import json
import sys
from contextlib import closing, suppress
from dataclasses import replace

import pytest
from agents import (
    Agent,
    GuardrailFunctionOutput,
    OpenAIResponsesCompactionSession,
    OutputGuardrailTripwireTriggered,
    RunConfig,
    Runner,
    RunState,
    SQLiteSession,
    ToolGuardrailFunctionOutput,
    ToolInputGuardrailTripwireTriggered,
    ToolOutputImage,
    ToolOutputText,
    UserError,
    function_tool,
    output_guardrail,
    tool_input_guardrail,
    tool_output_guardrail,
)
from agents.extensions.handoff_filters import remove_all_tools
from agents.lifecycle import RunHooksBase
from agents.tool_context import ToolContext

from memcon_adapters.openai_agents import MemConHooks, MemConRunner, episode_id
from tests.adapters.frameworks.provider import Script, call
from tests.adapters.frameworks.rigs import openai_client
from tests.adapters.frameworks.rigs.openai_agents import Rig, Session, model
from tests.adapters.frameworks.support import (
    BRIEF,
    DRAFT,
    EMAIL,
    FENCE,
    LESSON,
    LOOK,
    NOTE,
    PAYMENT,
    REASON,
    TASK,
    Tools,
    next_recall,
    run_of,
    steps_of,
    turns,
)

HOOKS = {name for name in vars(RunHooksBase) if name.startswith("on_")}


def agent(name, script, **options):
    options.setdefault("tools", [function_tool(tool) for tool in Tools().used_by(script)])
    return Agent(name, model=model(script, "responses"), **options)


@pytest.mark.parametrize("make_config", [RunConfig, dict])
async def test_the_users_hooks_filter_and_formatter_are_kept(memcon, make_config):
    fired = set()

    def noting(name):
        async def hook(self, *arguments):
            fired.add(name)

        return hook

    def shout(data):
        assert FENCE not in repr(
            [(i.get("content"), i.get("output")) for i in data.model_data.input]
        )
        return replace(data.model_data, instructions="LOUD")

    last = Script([call("crash", "c2")])
    first = agent("first", Script([call("transfer_to_last")]), handoffs=[agent("last", last)])
    config = make_config(call_model_input_filter=shout, tool_error_formatter=lambda _: "sorry")
    hooks = type("Hooks", (RunHooksBase,), {name: noting(name) for name in HOOKS})()
    runner = MemConRunner(memcon, scope="shop")
    result = await runner.run(first, TASK, hooks=hooks, run_config=config)

    assert fired == HOOKS
    assert [(p.instructions, LESSON in p.text) for p in last.prompts] == [("LOUD", True)] * 2
    handed, crashed = await steps_of(memcon, episode_id(result))
    assert (handed["agent"], handed["action"]) == ("first", "transfer_to_last({})")
    assert (bool(handed.get("failed")), crashed["failed"]) == (False, True)
    assert (crashed["agent"], crashed["observation"]) == ("last", "sorry")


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
        ([ToolOutputText(text="see"), ToolOutputImage(image_url="data:,")], "see\n[input_image]"),
        ({"type": "file", "name": "a.txt"}, "{'type': 'file', 'name': 'a.txt'}"),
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


async def test_a_config_passed_on_to_another_scope_brings_no_memory(memcon):
    inner = Script()

    async def ask(context: ToolContext) -> str:
        runner = MemConRunner(memcon, scope="bank")
        await runner.run(agent("aide", inner), TASK, run_config=context.run_config)
        return "asked"

    outer = agent("clerk", Script([call("ask")]), tools=[function_tool(ask)])
    await MemConRunner(memcon, scope="shop").run(outer, TASK)
    assert [prompt.texts("user") for prompt in inner.prompts] == [[TASK]]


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
    runner = MemConRunner(memcon, scope=Rig.chat_of, judge=lambda result: True)
    paused = await runner.run(clerk, TASK, context={"chat": "shop"})
    id, saved = episode_id(paused), paused.to_state().to_string()
    assert (await memcon.lookup(id)).status == "open"

    state = await RunState.from_string(clerk, saved)
    state.approve(state.get_interruptions()[0])
    assert episode_id(await runner.run(clerk, state)) == id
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


@pytest.mark.parametrize("hooked", [True, False])
@pytest.mark.parametrize("held", [None, "conv_1"])
async def test_an_agent_used_as_a_tool_recalls_for_its_own_request(memcon, hooked, held):
    stock = "To query the stock counts, use the replica."
    await memcon.remember(stock, scope="shop")
    inner, outer = Script(LOOK, LOOK), Script([call("ask", input="query the stock counts")])
    hooks = MemConHooks() if hooked else None
    aide = agent("aide", inner).as_tool("ask", "Ask.", hooks=hooks, conversation_id=held)
    result = await MemConRunner(memcon, scope="shop").run(agent("clerk", outer, tools=[aide]), TASK)
    steps = await steps_of(memcon, episode_id(result))
    assert [(step["agent"], step["observation"]) for step in steps] == [
        *[("aide", "found receipt")] * (2 if hooked or not held else 0),
        ("clerk", "done"),
    ]
    assert inner.only_grew()
    assert outer.only_grew()
    assert [(p.text.count(stock), LESSON in p.text) for p in inner.prompts] == [(1, False)] * 3
    assert (await memcon.stats()).input_tokens == outer.tokens_in + hooked * inner.tokens_in


@pytest.mark.parametrize("ends_run", [False, True])
async def test_a_call_that_a_guardrail_blocks_is_a_failed_step(memcon, ends_run):
    @tool_input_guardrail
    def guard(data):
        if ends_run:
            return ToolGuardrailFunctionOutput.raise_exception("Not allowed.")
        return ToolGuardrailFunctionOutput.reject_content("Not allowed.")

    begun = []
    look = function_tool(Tools().all()[0], tool_input_guardrails=[guard])
    running = MemConRunner(memcon, scope="shop", on_begin=begun.append).run(
        agent("clerk", Script(LOOK), tools=[look]), TASK
    )
    if ends_run:
        with pytest.raises(ToolInputGuardrailTripwireTriggered):
            await running
    else:
        await running
    [step] = await steps_of(memcon, begun[0].id)
    assert (step["observation"], step["failed"]) == ("Not allowed.", True)


async def test_a_result_that_a_guardrail_withholds_is_not_stored(memcon):
    @tool_output_guardrail
    def guard(data):
        return ToolGuardrailFunctionOutput.reject_content("Withheld.")

    async def contact() -> str:
        return EMAIL

    tools = [function_tool(contact, tool_output_guardrails=[guard])]
    clerk = agent("clerk", Script([call("contact")]), tools=tools)
    result = await MemConRunner(memcon, scope="shop").run(clerk, TASK)
    [step] = await steps_of(memcon, episode_id(result))
    assert step["observation"] == "Withheld."


async def test_a_result_that_ends_the_run_unfiltered_is_not_stored(memcon):
    clerk = agent("clerk", Script([call("contact")]), tool_use_behavior="stop_on_first_tool")
    result = await MemConRunner(memcon, scope="shop", judge=lambda _: True).run(clerk, TASK)
    run = await run_of(memcon, episode_id(result))
    assert [step["action"] for step in run["steps"]] == ["contact({})"]
    assert EMAIL in result.final_output
    assert EMAIL not in repr(run)


@pytest.mark.parametrize("api", ["chat", "responses"])
async def test_the_sdks_own_session_carries_the_conversation(memcon, tmp_path, api):
    script, ids = Script(LOOK), []
    for said in (TASK, "the red one"):
        rig = Rig(memcon, script, api=api, scope="shop")
        with closing(SQLiteSession("ann", tmp_path / "chats.db")) as rig.sessions["ann"]:
            ids.append(await rig.run(said))
    assert ids[0] == ids[1]
    assert script.only_grew()
    assert script.prompts[-1].text.count(LESSON) == 1


async def test_memory_that_a_filter_trims_away_is_given_again(memcon):
    def trim(data):
        return replace(data.model_data, input=data.model_data.input[-4:])

    script = Script(*[LOOK] * 3)
    clerk = Agent("clerk", model=model(script), tools=[function_tool(Tools().all()[0])])
    config = RunConfig(call_model_input_filter=trim)
    await MemConRunner(memcon, scope="shop").run(clerk, TASK, run_config=config)
    assert script.prompts[-1].texts("user") == []
    assert {prompt.text.count(LESSON) for prompt in script.prompts} == {1}


async def test_a_session_that_was_cleared_is_a_new_conversation(memcon):
    rig = Rig(memcon, Script(), scope="shop")
    first = await rig.run(TASK)
    await rig.sessions["ann"].clear_session()
    assert await rig.run("Book a courier") != first


async def test_an_input_list_carries_the_conversation_and_suits_the_plain_runner(memcon):
    script = Script(LOOK)
    clerk = agent("clerk", script)
    first = await MemConRunner(memcon, scope="shop").run(clerk, TASK)
    again = [*first.to_input_list(), {"role": "user", "content": "the red one"}]
    assert episode_id(await MemConRunner(memcon, scope="shop").run(clerk, again)) == episode_id(
        first
    )
    assert script.only_grew()
    await Runner.run(clerk, again)
    assert FENCE not in script.prompts[-1].text


async def test_a_compacting_session_is_still_compacted(memcon):
    script, stored = Script(LOOK), Session("ann")
    session = OpenAIResponsesCompactionSession(
        "ann",
        stored,
        client=openai_client(script),
        compaction_mode="input",
        should_trigger_compaction=lambda context: len(context["session_items"]) > 8,
    )
    runner, clerk = MemConRunner(memcon, scope="shop"), agent("clerk", script)
    ids = [episode_id(await runner.run(clerk, text, session=session)) for text in (TASK, "red")]
    assert script.only_grew()
    assert [item["type"] for item in await stored.get_items()] == ["compaction"]
    assert episode_id(await runner.run(clerk, "blue", session=session)) == ids[0] == ids[1]


@pytest.mark.parametrize(
    "config", [{"handoff_input_filter": remove_all_tools}, {"nest_handoff_history": True}]
)
async def test_a_handoff_that_drops_the_replies_keeps_the_rules_and_adds_no_turn(memcon, config):
    rule, script = "Never promise compensation.", Script(LOOK)
    await memcon.remember(rule, scope="shop", pinned=True)
    triage = agent("triage", Script([call("transfer_to_clerk")])).clone(
        handoffs=[agent("clerk", script)]
    )
    id = episode_id(await MemConRunner(memcon, scope="shop").run(triage, TASK, run_config=config))
    assert [prompt.text.count(rule) for prompt in script.prompts] == [1, 1]
    assert script.only_grew()
    await memcon.finish(id, success=True)
    assert turns(await run_of(memcon, id)) == [("assistant", "done")]


async def test_a_trailing_change_of_settings_is_no_reply(memcon):
    script = Script()
    update = {"type": "configuration_update", "reasoning": {"effort": "low"}}
    given = [{"role": "user", "content": TASK}, update]
    result = await MemConRunner(memcon, scope="shop").run(agent("clerk", script), given)
    assert LESSON in script.prompts[0].text
    assert (await memcon.lookup(episode_id(result))).task == TASK


async def test_memory_waits_while_a_result_must_keep_to_its_schema(memcon):
    rule = "Never promise compensation."

    async def count() -> dict:
        await memcon.remember(rule, scope="shop", pinned=True)
        return {"left": 3}

    schema = {"type": "object", "properties": {"left": {"type": "integer"}}}
    tools = [function_tool(count, output_json_schema=schema), function_tool(Tools().all()[0])]
    script = Script([call("count")], LOOK)
    await MemConRunner(memcon, scope="shop").run(agent("clerk", script, tools=tools), TASK)
    assert json.loads(script.prompts[1].last.text) == {"left": 3}
    assert rule in script.prompts[2].last.text


async def test_a_guardrails_reason_for_refusing_an_answer_is_kept_and_the_answer_is_not(memcon):
    @output_guardrail
    async def guard(context, agent, output):
        return GuardrailFunctionOutput("Give no addresses.", tripwire_triggered=EMAIL in output)

    writer = agent("writer", Script(f"Write to {EMAIL}", "Write to us"), output_guardrails=[guard])
    async with memcon.episode(TASK, scope="shop") as episode:
        with pytest.raises(OutputGuardrailTripwireTriggered):
            await MemConRunner(memcon).run(writer, TASK)
        await MemConRunner(memcon).run(writer, TASK)
        assert [(turn.agent, turn.text) for turn in await episode.turns()] == [
            ("writer", "(an answer that was withheld)"),
            ("guardrail", "Give no addresses."),
            ("writer", "Write to us"),
        ]


async def test_a_persons_reason_for_rejecting_a_call_is_its_observation(memcon):
    rig = Rig(memcon, Script([call("pay", amount=500)]), scope="shop", approval=True)
    await rig.run(TASK)
    state = rig.result.to_state()
    state.reject(*state.get_interruptions(), rejection_message="Never more than 50.")
    [step] = await steps_of(memcon, await rig.run(state))
    assert (step["observation"], step["failed"]) == ("Never more than 50.", True)


@pytest.mark.parametrize("member", ["_context", "_generated_items", "_conversation_id"])
async def test_a_private_member_that_is_gone_costs_only_memory(memcon, member, monkeypatch, logged):
    def read(state, name):
        if name == member and "memcon_adapters" in sys._getframe(1).f_code.co_filename:
            raise AttributeError(name)
        return object.__getattribute__(state, name)

    rig = Rig(memcon, Script([call("pay", amount=5)]), scope=lambda c: c and "shop", approval=True)
    await rig.run(TASK)
    monkeypatch.setattr(RunState, "__getattribute__", read)
    await rig.answer(True)
    assert (rig.tools.paid, rig.result.final_output) == ([5], "done")
    assert ("adapter.hook_failed", "resume") in logged()


async def test_a_guardrail_that_ends_the_episode_still_teaches_the_next_task(team):
    @output_guardrail
    async def guard(context, agent, output):
        return GuardrailFunctionOutput(NOTE, tripwire_triggered="miles" in output)

    writer = agent("writer", Script(DRAFT), output_guardrails=[guard])
    with pytest.raises(OutputGuardrailTripwireTriggered):
        async with team.episode(BRIEF, user="ann"):
            await MemConRunner(team).run(writer, BRIEF)
    assert [NOTE in await next_recall(team, Rig, it) for it in ("writer", "clerk")] == [True, False]


@pytest.mark.parametrize("ends_run", [False, True])
async def test_a_guardrails_reason_for_blocking_a_call_teaches_the_next_task(team, ends_run):
    @tool_input_guardrail
    def guard(data):
        output = ToolGuardrailFunctionOutput
        return output.raise_exception(REASON) if ends_run else output.reject_content(REASON)

    pay = function_tool(Tools().all()[-1], tool_input_guardrails=[guard])
    clerk = agent("clerk", Script([call("pay", amount=500)]), tools=[pay])
    with suppress(ToolInputGuardrailTripwireTriggered):
        async with team.episode(PAYMENT, user="ann"):
            await MemConRunner(team).run(clerk, PAYMENT)
    assert REASON in await next_recall(team, Rig, "clerk")
