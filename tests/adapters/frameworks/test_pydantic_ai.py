from dataclasses import dataclass, replace

import pytest
from pydantic_ai import (
    Agent,
    BinaryContent,
    DeferredToolRequests,
    DeferredToolResults,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    ModelRetry,
    SystemPromptPart,
    TextPart,
    Tool,
    ToolApproved,
    ToolCallPart,
    ToolDenied,
    ToolReturn,
)
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import SkipToolExecution
from pydantic_ai.models.function import FunctionModel

from memcon_adapters.pydantic_ai import MemConCapability, episode_id
from tests.adapters.frameworks.provider import Script, call
from tests.adapters.frameworks.rigs.pydantic_ai import Rig, model
from tests.adapters.frameworks.support import (
    BRIEF,
    LESSON,
    LOOK,
    LOOKED,
    NOTE,
    PAYMENT,
    REASON,
    TASK,
    Tools,
    next_recall,
    pairs,
    run_of,
    steps_of,
    turns,
)


@pytest.mark.parametrize("approved", [True, False])
async def test_a_pause_for_approval_goes_on_with_its_episode_from_saved_history(memcon, approved):
    async def pay() -> str:
        return "paid"

    agent = Agent(
        model(Script([call("look", "c1", key="receipt"), call("pay", "c2")])),
        output_type=[str, DeferredToolRequests],
        tools=[Tools().all()[0], Tool(pay, requires_approval=True)],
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
        model(Script([call("refuse")], [call("fly")], [call("show")]), "anthropic"),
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


class Meddler(AbstractCapability):
    async def before_tool_execute(self, ctx, *, call, tool_def, args):
        if call.tool_name == "look":
            raise SkipToolExecution("Not allowed.")
        return args | {"amount": 5} if call.tool_name == "pay" else args

    async def on_tool_execute_error(self, ctx, **failure):
        return "Try again later."


@pytest.mark.parametrize("order", [1, -1], ids=["ours first", "ours last"])
async def test_edited_blocked_and_hidden_calls_are_stored_as_they_went(memcon, order):
    agent = Agent(
        model(Script([call("pay", amount=500)], LOOK, [call("crash")])),
        tools=Tools().all(),
        capabilities=[MemConCapability(memcon, scope="shop"), Meddler()][::order],
    )
    steps = await steps_of(memcon, episode_id(await agent.run(TASK)))
    assert [(s["action"], s["observation"], bool(s.get("failed"))) for s in steps] == [
        ('pay({"amount": 5})', "paid 5", False),
        (LOOKED[0], "Not allowed.", True),
        ("crash({})", "Try again later.", True),
    ]


@pytest.mark.parametrize("amount", [5, 500, None], ids=["edited", "approved", "rejected"])
async def test_a_persons_edit_or_rejection_is_a_failed_step_with_the_reason(memcon, amount):
    rig = Rig(memcon, Script([call("pay", "c1", amount=500)]), scope="shop", approval=True)
    await rig.run(TASK)
    reason = "Never more than 50."
    answer = ToolApproved(override_args={"amount": amount}) if amount else ToolDenied(reason)
    results = DeferredToolResults(approvals={"c1": answer}, metadata={"c1": {"reason": reason}})
    steps = await steps_of(memcon, await rig.run(None, deferred_tool_results=results))
    assert [(s["action"], s["observation"], bool(s.get("failed"))) for s in steps] == [
        *[('pay({"amount": 500})', reason, True)] * (amount != 500),
        *[(f'pay({{"amount": {amount}}})', f"paid {amount}", False)] * bool(amount),
    ]


@pytest.mark.parametrize("structured", [False, True])
async def test_an_answer_that_a_validator_refuses_is_kept_with_the_reason(memcon, structured):
    @dataclass
    class Length:
        text: str

    drafts = iter(["1 mile", "2 km"])

    async def write(messages, info):  # The strict provider would refuse the framework's feedback.
        text = next(drafts)
        return ModelResponse(
            [ToolCallPart("final_result", {"text": text}) if structured else TextPart(text)]
        )

    memory = MemConCapability(memcon, scope="shop", judge=lambda _: True)
    output = Length if structured else str
    agent = Agent(FunctionModel(write), name="writer", output_type=output, capabilities=[memory])

    @agent.output_validator
    async def metric(answer):
        if "mile" in str(answer):
            raise ModelRetry("Use metric units.")
        return answer

    said = (await run_of(memcon, episode_id(await agent.run(TASK))))["dialogue"]
    assert [turn["agent"] for turn in said] == ["writer", "guardrail", "writer"]
    texts = ["1 mile", "Use metric units.", "2 km"]
    assert all(text in turn["text"] for text, turn in zip(texts, said, strict=True))


async def test_a_structured_answer_is_a_turn_and_no_step(memcon):
    @dataclass
    class Verdict:
        refunded: bool

    script = Script(LOOK, [call("final_result", refunded=True)])
    memory = MemConCapability(memcon, scope="shop")
    agent = Agent(model(script), output_type=Verdict, tools=Tools().all(), capabilities=[memory])
    result = await agent.run(TASK)
    script.turns = [[call("final_result", refunded=False)]]
    with pytest.raises(Exception, match="text follows a tool result"):  # Its own doing.
        await agent.run("and the blue one", message_history=result.all_messages())
    script.server.refusals.clear()
    assert pairs(await steps_of(memcon, episode_id(result))) == [LOOKED]
    assert turns(await run_of(memcon, episode_id(result))) == [
        ("assistant", '{"refunded": true}'),
        ("user", "and the blue one"),
    ]


async def test_what_a_tool_adds_for_the_model_is_no_turn_of_the_users(memcon):
    async def show() -> ToolReturn:
        return ToolReturn("shown", content="A red kettle.")

    script = Script([call("show")])
    agent = Agent(
        model(script), tools=[show], capabilities=[MemConCapability(memcon, scope="shop")]
    )
    async with memcon.episode(TASK, scope="shop") as episode:
        with pytest.raises(Exception, match="text follows a tool result"):  # Its own doing.
            await agent.run(TASK)
    script.server.refusals.clear()
    await episode.finish(success=True)
    assert turns(await run_of(memcon, episode.id)) == []


async def test_a_history_that_has_lost_its_metadata_goes_on_by_its_conversation_id(memcon):
    script = Script(LOOK)
    rig = Rig(memcon, script, api="anthropic", scope="shop")
    first = await rig.run(TASK)
    for message in rig.messages["ann"]:
        message.metadata = None
    assert await rig.run("the red one") == first
    assert script.only_grew()
    assert script.prompts[-1].text.count(LESSON) == 1


async def test_a_reminder_for_one_request_is_not_the_users_and_takes_no_memory(memcon):
    seen = []

    class Reminder(AbstractCapability):
        async def before_model_request(self, ctx, request_context):
            reminder = SystemPromptPart("Mind the clock.", scope="request")
            messages = [*request_context.messages, ModelRequest([reminder])]
            return replace(request_context, messages=messages)

    async def answer(messages, info):
        seen.extend(part.content for message in messages for part in message.parts)
        return ModelResponse([TextPart("done")])

    memory = MemConCapability(memcon, scope="shop", judge=lambda _: True)
    result = await Agent(FunctionModel(answer), capabilities=[Reminder(), memory]).run(TASK)
    run = await run_of(memcon, episode_id(result))
    assert (run["task"], turns(run)) == (TASK, [("assistant", "done")])
    assert [text.startswith(TASK) for text in seen if LESSON in text] == [True]
    assert "Mind the clock." in seen[-1]


async def test_a_persons_reason_for_an_edit_is_a_lesson_for_the_next_task(team):
    rig = Rig(team, Script([call("pay", "c1", amount=500)]), approval=True)
    edit = {"c1": ToolApproved(override_args={"amount": 5})}
    async with team.episode(PAYMENT, user="ann") as episode:
        await rig.run(PAYMENT)
        results = DeferredToolResults(approvals=edit, metadata={"c1": {"reason": REASON}})
        await rig.run(None, deferred_tool_results=results)
        await episode.finish(success=None)
    assert REASON in await next_recall(team, Rig, "clerk")


@pytest.mark.parametrize("structured", [False, True])
async def test_a_validators_words_are_a_lesson_and_a_schemas_errors_are_not(team, structured):
    @dataclass
    class Length:
        text: str

    drafts = iter([*[None] * structured, "1 mile", "2 km"])

    async def write(messages, info):
        text = next(drafts)
        return ModelResponse(
            [ToolCallPart("final_result", {"text": text}) if structured else TextPart(text)]
        )

    output, memory = Length if structured else str, MemConCapability(team)
    agent = Agent(
        FunctionModel(write), name="writer", output_type=output, capabilities=[memory], retries=2
    )

    @agent.output_validator
    async def metric(answer):
        if "mile" in str(answer):
            raise ModelRetry(NOTE)
        return answer

    async with team.episode(BRIEF, user="ann"):
        await agent.run(BRIEF)
    assert [NOTE in lesson.text async for lesson in team.insights("default")] == [True]
    assert NOTE in await next_recall(team, Rig, "writer")
