import asyncio
import sys
from contextlib import nullcontext
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    LLMToolSelectorMiddleware,
    ModelFallbackMiddleware,
    PIIMiddleware,
    SummarizationMiddleware,
    ToolCallLimitMiddleware,
    ToolErrorMiddleware,
    ToolRetryMiddleware,
    after_model,
    before_agent,
    wrap_model_call,
)
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import InjectedState, ToolRuntime, tool
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage
from langchain_core.output_parsers import StrOutputParser
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command
from pydantic import BaseModel

from memcon_adapters.langchain import MemConMiddleware, MemConState, episode_id
from memcon_async import MemCon, UsageError
from tests.adapters.frameworks import pausing
from tests.adapters.frameworks.provider import Outage, Script, call
from tests.adapters.frameworks.rigs.langchain import Rig, model
from tests.adapters.frameworks.support import (
    BRIEF,
    DRAFT,
    EMAIL,
    FENCE,
    LESSON,
    LOOK,
    LOOKED,
    NOTE,
    REDRAFT,
    TASK,
    Tools,
    next_recall,
    pairs,
    run_of,
    steps_of,
    turns,
)

either_order = pytest.mark.parametrize("first", [True, False], ids=["ours first", "ours last"])
THREAD = {"configurable": {"thread_id": "1"}}


def ask(text=TASK):
    return {"messages": [("user", text)]}


def agent_with(memcon, script, *others, first=True, **options):
    ours = MemConMiddleware(memcon, scope="shop", user="ann")
    middleware = [ours, *others] if first else [*others, ours]
    options.setdefault("tools", Tools().used_by(script))
    return create_agent(
        model(script), middleware=middleware, checkpointer=InMemorySaver(), **options
    )


async def test_an_interrupt_resumed_in_another_process_goes_on_with_its_episode(tmp_path):
    script = Script([call("look", key="receipt"), call("confirm")])
    arguments = pausing.__file__, tmp_path, script.url, script.key, LESSON, TASK
    child = await asyncio.create_subprocess_exec(sys.executable, *arguments, stdout=-1)
    first = (await child.communicate())[0].decode()
    assert child.returncode == 0

    async with (
        MemCon.open(tmp_path / "memory.db", policy="fixed:medium") as memcon,
        AsyncSqliteSaver.from_conn_string(str(tmp_path / "threads.db")) as saver,
    ):
        agent = pausing.agent(memcon, saver, script.url, script.key)
        assert episode_id(await agent.ainvoke(Command(resume="yes"), THREAD)) == first
        assert script.only_grew()
        assert [prompt.text.count(LESSON) for prompt in script.prompts] == [1, 1]
        steps = await steps_of(memcon, first)
        assert pairs(steps) == [
            ('look({"key": "receipt"})', "found receipt"),
            ("confirm({})", "yes"),
        ]
        assert not any(step.get("failed") for step in steps)


async def test_a_thread_resumed_for_another_scope_gets_no_memory(memcon, logged):
    script = Script([call("confirm")])
    agent = pausing.agent(memcon, InMemorySaver(), script.url, script.key)
    paused = await agent.ainvoke(ask(), THREAD, context={"chat": "shop"})
    await agent.ainvoke(Command(resume="yes"), THREAD, context={"chat": "bank"})
    assert [LESSON in repr(prompt) for prompt in script.prompts] == [True, False]
    assert await steps_of(memcon, episode_id(paused)) == []
    assert ("adapter.scope_changed", None) in logged()


async def test_a_history_of_plain_text_goes_on_by_its_thread_id(memcon):
    script, history, ids = Script(), [], set()
    agent = create_agent(model(script), middleware=[MemConMiddleware(memcon, scope="shop")])
    for said in (TASK, "the red one", "yes please"):
        result = await agent.ainvoke({"messages": [*history, ("user", said)]}, THREAD)
        history += [("user", said), ("assistant", result["messages"][-1].text)]
        ids.add(episode_id(result))
    assert len(ids) == 1
    assert script.only_grew()
    assert script.prompts[-1].text.count(LESSON) == 1


async def test_a_thread_whose_messages_were_removed_is_a_new_conversation(memcon):
    rig = Rig(memcon, Script(), scope="shop")
    first = await rig.run(TASK)
    emptied = {"messages": [RemoveMessage(id=REMOVE_ALL_MESSAGES)]}
    await rig.agent.aupdate_state({"configurable": {"thread_id": "ann"}}, emptied)
    assert first != await rig.run(TASK) == await rig.run("the red one")


async def test_parallel_runs_that_share_only_a_thread_id_are_kept_apart(memcon):
    agent = create_agent(model(Script()), middleware=[MemConMiddleware(memcon, scope="shop")])
    results = await agent.abatch([ask() for _ in range(4)], THREAD)
    assert len(set(map(episode_id, results))) == 4


async def test_an_id_in_the_input_is_joined_only_within_the_scope(memcon):
    episode = await memcon.begin(TASK, scope="shop")
    for scope in ("shop", "bank"):
        agent = create_agent(model(Script()), middleware=[MemConMiddleware(memcon, scope=scope)])
        result = await agent.ainvoke({**ask(), "memcon_episode_id": episode.id})
        assert (episode_id(result) == episode.id) == (scope == "shop")


async def test_a_later_turn_with_no_scope_needs_the_threads_episode_to_be_open(memcon):
    rig = Rig(memcon, Script())
    async with memcon.episode(TASK, scope="shop") as episode:
        await rig.run(TASK)
    assert await rig.run("the red one") == episode.id
    await episode.finish(success=True)
    with pytest.raises(UsageError, match="neither an episode nor a scope"):
        await rig.run("another thing")


async def test_agents_in_one_graph_share_an_episode_through_its_state(memcon):
    def agent(name=None, **options):
        memory = MemConMiddleware(memcon, **options)
        return create_agent(model(Script(LOOK)), Tools().all(), name=name, middleware=[memory])

    graph = StateGraph(MemConState)
    graph.add_node("plan", agent(scope="shop"))
    graph.add_node("left", agent("named", scope="shop"))
    graph.add_node("right", agent())
    graph.add_node("check", agent(agent="given", judge=lambda state: True))
    graph.add_edge(START, "plan").add_edge("plan", "left").add_edge("plan", "right")
    graph.add_edge(["left", "right"], "check")
    id = episode_id(await graph.compile().ainvoke(ask()))
    assert (await memcon.lookup(id)).outcome.steps == 4
    assert {d.agent for d in await memcon.explain(id)} == {"plan", "named", "right", "given"}
    assert (await memcon.stats()).episodes_open == 0


def plain_graph(memory, script, state):
    async def think(state):
        return {"messages": [await memory.call_model(model(script), state)]}

    graph = StateGraph(state)
    graph.add_node("think", think)
    graph.add_node("tools", ToolNode(Tools().all(), awrap_tool_call=memory.awrap_tool_call))
    return graph.add_edge("tools", "think")


async def test_a_plain_graph_joins_the_current_episode(memcon):
    script = Script(LOOK, LOOK)
    graph = plain_graph(MemConMiddleware(memcon), script, MessagesState)
    app = graph.add_edge(START, "think").add_conditional_edges("think", tools_condition).compile()
    with pytest.raises(UsageError, match="no episode"):
        await app.ainvoke(ask())
    async with memcon.episode(TASK, scope="shop") as episode:
        result = await app.ainvoke(ask())
    assert [prompt.text.count(LESSON) for prompt in script.prompts] == [1, 1, 1]
    assert FENCE not in repr([message.content for message in result["messages"]])
    assert len(await steps_of(memcon, episode.id)) == 2
    assert (await memcon.stats()).input_tokens == script.tokens_in


async def test_a_plain_graph_opens_and_judges_its_own_episode(memcon):
    memory = MemConMiddleware(memcon, scope="shop", judge=lambda state: True)
    graph = plain_graph(memory, Script(LOOK), MemConState)
    graph.add_node("begin", memory.abefore_agent).add_node("end", memory.aafter_agent)
    graph.add_edge(START, "begin").add_edge("begin", "think")
    graph.add_conditional_edges("think", tools_condition, {"tools": "tools", "__end__": "end"})
    id = episode_id(await graph.compile().ainvoke(ask()))
    assert (await memcon.lookup(id)).outcome.steps == 1


async def test_commands_pictures_and_unknown_tools_are_observed(memcon):
    async def move(runtime: ToolRuntime) -> Command:
        """Update the state."""
        content = [{"type": "text", "text": "moved"}, *Rig.picture("")]
        return Command(
            update={"messages": [ToolMessage(content, tool_call_id=runtime.tool_call_id)]}
        )

    scripted = model(Script([call("move")], [call("fly")]))
    agent = create_agent(scripted, [move], middleware=[MemConMiddleware(memcon, scope="shop")])
    moved, flown = await steps_of(memcon, episode_id(await agent.ainvoke(ask())))
    assert moved["observation"] == "moved\n[image]"
    assert (flown["action"], flown["failed"]) == ("fly({})", True)


async def test_a_blocking_run_says_what_to_do(memcon):
    with pytest.raises(UsageError, match="ainvoke"):
        Rig(memcon, Script(), scope="shop").agent.invoke(ask(), THREAD)


@either_order
async def test_a_retried_tool_is_one_step_that_ends_as_a_success(memcon, first):
    failures = [OSError("busy"), OSError("busy")]

    async def flaky() -> str:
        """Fail twice."""
        if failures:
            raise failures.pop()
        return "fine"

    retry = ToolRetryMiddleware(initial_delay=0)
    agent = agent_with(memcon, Script([call("flaky")]), retry, first=first, tools=[flaky])
    [step] = await steps_of(memcon, episode_id(await agent.ainvoke(ask(), THREAD)))
    assert (step["observation"], bool(step.get("failed"))) == ("fine", False)


@either_order
async def test_a_tool_selector_is_asked_the_users_question_alone(memcon, first):
    def reply(prompt):
        return "done" if FENCE in prompt.text else '{"tools": ["look"]}'

    script = Script(reply, reply)
    await agent_with(memcon, script, LLMToolSelectorMiddleware(), first=first).ainvoke(
        ask(), THREAD
    )
    selecting, acting = script.prompts
    assert selecting.texts("user") == [TASK]
    assert LESSON in acting.last.text


@either_order
@pytest.mark.parametrize("name", ["pay", "crash"])
async def test_a_call_that_a_person_edited_failed_and_the_edit_follows(memcon, first, name):
    others = ToolErrorMiddleware(lambda *_: "Sorry."), HumanInTheLoopMiddleware({"pay": True})
    script = Script([call("pay", amount=500)])
    agent = agent_with(memcon, script, *others, first=first, tools=Tools().all())
    await agent.ainvoke(ask(), THREAD)
    edited = {"name": name, "args": {"amount": 5} if name == "pay" else {}}
    decisions = [{"type": "edit", "edited_action": edited}]
    result = await agent.ainvoke(Command(resume={"decisions": decisions}), THREAD)
    proposed, step = await steps_of(memcon, episode_id(result))
    assert (proposed["action"], proposed["failed"]) == ('pay({"amount": 500})', True)
    assert step["action"] == ('pay({"amount": 5})' if name == "pay" else "crash({})")


@either_order
async def test_an_exception_that_is_hidden_from_the_model_is_not_stored(memcon, first):
    hiding = ToolErrorMiddleware(lambda error, request: "Try again later.")
    agent = agent_with(memcon, Script([call("crash")]), hiding, first=first)
    [step] = await steps_of(memcon, episode_id(await agent.ainvoke(ask(), THREAD)))
    assert (step["observation"], step["failed"]) == ("Try again later.", True)


@either_order
async def test_an_address_that_pii_middleware_removed_never_reaches_the_model(memcon, first):
    pii = PIIMiddleware("email", apply_to_tool_results=True, apply_to_output=True)
    script = Script([call("contact")], lambda prompt: f"I wrote to {EMAIL}")
    agent = agent_with(memcon, script, pii, first=first)
    await agent.ainvoke(ask(f"{TASK} of {EMAIL}"), THREAD)
    id = episode_id(await agent.ainvoke(ask(f"and copy {EMAIL}"), THREAD))
    await memcon.finish(id, success=True)
    await agent.ainvoke(ask(), {"configurable": {"thread_id": "2"}})
    assert "contact" in script.prompts[-2].last.text
    assert EMAIL not in repr([script.prompts, await run_of(memcon, id)])


@either_order
async def test_a_result_that_ends_the_run_unredacted_is_not_stored(memcon, first):
    @tool(return_direct=True)
    async def contact() -> str:
        """Return personal data."""
        return f"write to {EMAIL}"

    pii = PIIMiddleware("email", apply_to_tool_results=True)
    agent = agent_with(memcon, Script([call("contact")]), pii, first=first, tools=[contact])
    id = episode_id(await agent.ainvoke(ask(), THREAD))
    assert pairs(await steps_of(memcon, id)) == [("contact({})", "")]
    assert EMAIL not in repr(await run_of(memcon, id))


async def test_arguments_that_the_model_cannot_see_are_not_stored(memcon):
    async def peek(key: str, state: Annotated[dict, InjectedState], runtime: ToolRuntime) -> str:
        """Read the state."""
        return "peeked"

    agent = agent_with(memcon, Script([call("peek", key="a")]), tools=[peek])
    steps = await steps_of(memcon, episode_id(await agent.ainvoke(ask(), THREAD)))
    assert pairs(steps) == [('peek({"key": "a"})', "peeked")]


@either_order
async def test_a_summary_is_made_without_memory_and_the_episode_goes_on(memcon, first):
    script, writer = Script(LOOK), Script("They want a refund.")
    summary = SummarizationMiddleware(model(writer), trigger=("messages", 5), keep=("messages", 2))
    agent = agent_with(memcon, script, summary, first=first)
    id = episode_id(await agent.ainvoke(ask(), THREAD))
    script.turns = ()
    assert episode_id(await agent.ainvoke(ask("the red one"), THREAD)) == id
    assert FENCE not in writer.prompts[0].text
    assert "They want a refund." in script.prompts[-1].text
    assert script.prompts[-1].text.count(LESSON) == 1
    await memcon.finish(id, success=True)
    assert [text for _, text in turns(await run_of(memcon, id))] == ["done", "the red one", "done"]


@either_order
async def test_a_request_that_a_guard_stops_is_not_stored(memcon, first):
    @before_agent(can_jump_to=["end"])
    async def guard(state, runtime):
        return {"messages": [AIMessage("No.")], "jump_to": "end"}

    result = await agent_with(memcon, Script(), guard, first=first).ainvoke(ask(EMAIL), THREAD)
    if first:
        await memcon.finish(episode_id(result), success=False)
    assert (await memcon.stats()).episodes_open == 0
    assert EMAIL not in repr([record async for record in memcon.export("shop")])


@either_order
async def test_a_call_over_the_limit_is_a_failed_step(memcon, first):
    agent = agent_with(
        memcon, Script(LOOK, LOOK), ToolCallLimitMiddleware(run_limit=1), first=first
    )
    steps = await steps_of(memcon, episode_id(await agent.ainvoke(ask(), THREAD)))
    assert [bool(step.get("failed")) for step in steps] == [False, True]


@either_order
async def test_a_fallback_model_is_given_the_same_memory(memcon, first):
    down, up = Script(Outage(), Outage()), Script(LOOK)
    agent = agent_with(memcon, down, ModelFallbackMiddleware(model(up)), first=first)
    id = episode_id(await agent.ainvoke(ask(), THREAD))
    assert down.prompts == up.prompts
    assert [prompt.text.count(LESSON) for prompt in up.prompts] == [1, 1]
    assert (await memcon.stats()).episodes_open == 1
    assert pairs(await steps_of(memcon, id)) == [LOOKED]


async def test_middleware_that_goes_round_the_adapter_is_reported(memcon, logged):
    @wrap_model_call
    async def canned(request, handler):
        return AIMessage("From the cache.")

    await agent_with(memcon, Script(), canned).ainvoke(ask(), THREAD)
    assert logged() == [("adapter.model_unseen", None)]


async def test_a_structured_answer_is_a_turn_and_no_step(memcon):
    class Verdict(BaseModel):
        refunded: bool

    script = Script(LOOK, [call("Verdict", refunded=True)])
    agent = agent_with(memcon, script, response_format=ToolStrategy(Verdict))
    id = episode_id(await agent.ainvoke(ask(), THREAD))
    assert pairs(await steps_of(memcon, id)) == [LOOKED]
    assert turns(await run_of(memcon, id)) == [("assistant", '{"refunded": true}')]


async def test_a_plain_graph_with_a_model_call_of_its_own_still_has_its_steps(memcon):
    memory, scripted = MemConMiddleware(memcon), model(Script(LOOK))

    async def think(state):
        return {"messages": [await scripted.ainvoke(state["messages"])]}

    graph = StateGraph(MessagesState).add_node("think", think).add_edge(START, "think")
    graph.add_node("tools", ToolNode(Tools().all(), awrap_tool_call=memory.awrap_tool_call))
    graph.add_edge("tools", "think").add_conditional_edges("think", tools_condition)
    async with memcon.episode(TASK, scope="shop") as episode:
        await graph.compile().ainvoke(ask())
    assert pairs(await steps_of(memcon, episode.id)) == [LOOKED]


async def test_an_agent_that_is_handed_only_anothers_reply_is_given_memory_after_it(memcon):
    scripts = Script(), Script(LOOK)
    graph = StateGraph(MessagesState).add_edge(START, "a").add_edge("a", "b")
    for name, script in zip("ab", scripts, strict=True):
        middleware = [MemConMiddleware(memcon)] if name == "b" else []
        graph.add_node(name, create_agent(model(script), Tools().all(), middleware=middleware))
    async with memcon.episode(TASK, scope="shop"):
        await graph.compile().ainvoke(ask())
    assert scripts[1].only_grew()
    assert scripts[1].prompts[0].texts("user")[0] == TASK
    assert LESSON in scripts[1].prompts[0].last.text


@either_order
@pytest.mark.parametrize("rebuilds", [False, True])
async def test_a_passing_message_of_middleware_is_not_the_users(memcon, first, rebuilds):
    @wrap_model_call
    async def context(request, handler):
        messages = [
            HumanMessage(m.content) if rebuilds and isinstance(m, HumanMessage) else m
            for m in request.messages
        ]
        passing = {"role": "user", "content": "Files you have access to: the ledger"}
        return await handler(request.override(messages=[*messages, passing]))

    seen = []

    class Model(GenericFakeChatModel):  # The strict provider would refuse the middleware itself.
        def bind_tools(self, tools, **settings):
            return self

        def _generate(self, messages, *arguments, **settings):
            seen.append([message.text for message in messages])
            return super()._generate(messages, *arguments, **settings)

    look = AIMessage("", tool_calls=[{"name": "look", "args": {"key": "a"}, "id": "c1"}])
    ours = MemConMiddleware(memcon, scope="shop")
    agent = create_agent(
        Model(messages=iter([look, "Which?", "done"])),
        Tools().all(),
        middleware=[ours, context] if first else [context, ours],
        checkpointer=InMemorySaver(),
    )
    await agent.ainvoke(ask(), THREAD)
    id = episode_id(await agent.ainvoke(ask("the red one"), THREAD))
    await memcon.finish(id, success=True)
    run = await run_of(memcon, id)
    assert [run["task"], *(text for _, text in turns(run))] == [
        TASK,
        "Which?",
        "the red one",
        "done",
    ]
    assert [[LESSON in text for text in texts].index(True) for texts in seen] == [0, 0, 0]
    assert "".join(seen[-1]).count(LESSON) == 1


@pytest.mark.parametrize("scope", [None, "shop"])
async def test_a_model_is_called_with_memory_outside_any_graph(memcon, scope):
    script, memory = Script(), MemConMiddleware(memcon, scope=scope)
    messages = []
    async with nullcontext() if scope else memcon.episode(TASK, scope="shop"):
        for said in (TASK, "the red one"):
            messages.append(HumanMessage(said))
            messages.append(await memory.call_model(model(script), {"messages": messages}))
    assert [prompt.text.count(LESSON) for prompt in script.prompts] == [1, 1]
    id = episode_id({"messages": messages})
    await memcon.finish(id, success=True)
    assert [text for _, text in turns(await run_of(memcon, id))] == ["done", "the red one", "done"]


async def test_a_chains_streamed_events_hold_no_memory(memcon):
    script, memory = Script(), MemConMiddleware(memcon)

    async def think(state):
        await memory.call_model(model(script) | StrOutputParser(), state)

    graph = StateGraph(MessagesState).add_node("think", think).add_edge(START, "think").compile()
    async with memcon.episode(TASK, scope="shop"):
        events = [event async for event in graph.astream_events(ask())]
    assert LESSON in script.prompts[0].text
    assert "on_chat_model_stream" in {event["event"] for event in events}
    assert LESSON not in repr(events)


async def test_a_draft_that_middleware_sends_back_is_kept_before_the_reason(memcon):
    @after_model(can_jump_to=["model"])
    async def guard(state, runtime):
        if "miles" in state["messages"][-1].text:
            return {"messages": [HumanMessage("Use metric units.")], "jump_to": "model"}

    script = Script(lambda prompt: "2 km" if "metric" in prompt.task else "1 miles")
    id = episode_id(await agent_with(memcon, script, guard).ainvoke(ask(), THREAD))
    await memcon.finish(id, success=True)
    said = [text for _, text in turns(await run_of(memcon, id))]
    assert said == ["1 miles", "Use metric units.", "2 km"]


async def test_a_persons_reason_for_rejecting_a_call_is_its_observation(memcon):
    agent = agent_with(
        memcon, Script([call("pay", amount=500)]), HumanInTheLoopMiddleware({"pay": True})
    )
    await agent.ainvoke(ask(), THREAD)
    decisions = [{"type": "reject", "message": "Never more than 50."}]
    result = await agent.ainvoke(Command(resume={"decisions": decisions}), THREAD)
    [step] = await steps_of(memcon, episode_id(result))
    assert (step["failed"], "Never more than 50." in step["observation"]) == (True, True)


async def test_a_draft_that_middleware_sends_back_is_a_lesson_for_the_next_task(team):
    @after_model(can_jump_to=["model"])
    async def guard(state, runtime):
        if "miles" in state["messages"][-1].text:
            return {"messages": [HumanMessage(NOTE)], "jump_to": "model"}

    script = Script(lambda prompt: REDRAFT if NOTE in prompt.text else DRAFT)
    writer = create_agent(model(script), name="writer", middleware=[MemConMiddleware(team), guard])
    async with team.episode(BRIEF, user="ann") as episode:
        await writer.ainvoke(ask(BRIEF))
        await episode.finish(success=None)
    assert NOTE in await next_recall(team, Rig, "writer")
