import asyncio
import sys
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ToolRetryMiddleware
from langchain.tools import ToolRuntime
from langchain_core.messages import ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, interrupt

from memcon_adapters.langchain import MemConMiddleware, MemConState, episode_id
from memcon_async import MemCon, UsageError
from tests.adapters.frameworks.rig_langchain import Model, Rig
from tests.adapters.frameworks.script import (
    FENCE,
    LESSON,
    TASK,
    TOKENS_IN,
    Script,
    Tools,
    call,
    pairs,
    steps_of,
)

LOOK = [call("look", key="receipt")]
THREAD = {"configurable": {"thread_id": "1"}}


def ask(text=TASK):
    return {"messages": [("user", text)]}


async def confirm() -> str:
    """Ask a person."""
    return interrupt("may I?")


def pausing_agent(memcon, saver, script):
    memory = MemConMiddleware(memcon, scope=Rig.user_of)
    tools = [*Tools().all(), confirm]
    return create_agent(Model(script=script), tools, middleware=[memory], checkpointer=saver)


async def pause_in(folder):
    async with (
        MemCon.open(f"{folder}/memory.db", policy="fixed:medium") as memcon,
        AsyncSqliteSaver.from_conn_string(f"{folder}/threads.db") as saver,
    ):
        await memcon.remember(LESSON, scope="shop")
        agent = pausing_agent(memcon, saver, Script([*LOOK, call("confirm", "c2")]))
        result = await agent.ainvoke(ask(), THREAD, context={"user": "shop"})
        assert result["__interrupt__"]
        print(episode_id(result), end="")


async def test_an_interrupt_resumed_in_another_process_goes_on_with_its_episode(tmp_path):
    code = "import asyncio, sys, tests.adapters.frameworks.test_langchain as t\n"
    code += "asyncio.run(t.pause_in(sys.argv[1]))"
    child = await asyncio.create_subprocess_exec(
        sys.executable, "-c", code, tmp_path, cwd=Path(__file__).parents[3], stdout=-1
    )
    first = (await child.communicate())[0].decode()
    assert child.returncode == 0

    async with (
        MemCon.open(tmp_path / "memory.db", policy="fixed:medium") as memcon,
        AsyncSqliteSaver.from_conn_string(str(tmp_path / "threads.db")) as saver,
    ):
        script = Script()
        agent = pausing_agent(memcon, saver, script)
        assert episode_id(await agent.ainvoke(Command(resume="yes"), THREAD)) == first
        assert LESSON in script.prompts[0].messages[-1][1]
        steps = await steps_of(memcon, first)
        assert pairs(steps) == [
            ('look({"key": "receipt"})', "found receipt"),
            ("confirm({})", "yes"),
        ]
        assert not any(step.get("failed") for step in steps)

        result = await agent.ainvoke(ask("another thing"), THREAD, context={"user": "shop"})
        second = await memcon.lookup(episode_id(result))
        assert (second.task, second.status) == ("another thing", "open")
        assert FENCE not in repr(result)


async def test_a_thread_resumed_for_another_scope_gets_no_memory(memcon, logged):
    script = Script([call("confirm")])
    agent = pausing_agent(memcon, InMemorySaver(), script)
    paused = await agent.ainvoke(ask(), THREAD, context={"user": "shop"})
    await agent.ainvoke(Command(resume="yes"), THREAD, context={"user": "bank"})
    assert [LESSON in repr(prompt) for prompt in script.prompts] == [True, False]
    assert await steps_of(memcon, episode_id(paused)) == []
    assert ("adapter.scope_changed", None) in logged()


async def test_an_id_in_the_input_is_joined_only_within_the_scope(memcon):
    episode = await memcon.begin(TASK, scope="shop")
    for scope in ("shop", "bank"):
        agent = create_agent(
            Model(script=Script()), middleware=[MemConMiddleware(memcon, scope=scope)]
        )
        result = await agent.ainvoke({**ask(), "memcon_episode_id": episode.id})
        assert (episode_id(result) == episode.id) == (scope == "shop")


async def test_a_later_turn_with_no_scope_does_not_fall_back_on_the_threads_episode(memcon):
    rig = Rig(memcon, Script())
    async with memcon.episode(TASK, scope="shop"):
        await rig.run(TASK)
    with pytest.raises(UsageError, match="neither an episode nor a scope"):
        await rig.run("another thing")


async def test_a_pause_for_approval_is_not_judged(memcon):
    middleware = [
        HumanInTheLoopMiddleware({"look": True}),
        MemConMiddleware(memcon, scope="shop", judge=lambda state: True),
    ]
    agent = create_agent(
        Model(script=Script(LOOK)),
        Tools().all(),
        middleware=middleware,
        checkpointer=InMemorySaver(),
    )
    id = episode_id(await agent.ainvoke(ask(), THREAD))
    assert (await memcon.lookup(id)).status == "open"
    await agent.ainvoke(Command(resume={"decisions": [{"type": "approve"}]}), THREAD)
    assert (await memcon.lookup(id)).outcome.steps == 1


async def test_agents_in_one_graph_share_an_episode_through_its_state(memcon):
    def agent(name=None, **options):
        memory = MemConMiddleware(memcon, **options)
        return create_agent(
            Model(script=Script(LOOK)), Tools().all(), name=name, middleware=[memory]
        )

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
        return {"messages": [await memory.call_model(Model(script=script), state)]}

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
    assert [repr(prompt).count(LESSON) for prompt in script.prompts] == [1, 1, 1]
    assert FENCE not in repr(result)
    assert len(await steps_of(memcon, episode.id)) == 2
    assert (await memcon.stats()).input_tokens == 3 * TOKENS_IN


async def test_a_plain_graph_opens_and_judges_its_own_episode(memcon):
    memory = MemConMiddleware(memcon, scope="shop", judge=lambda state: True)
    graph = plain_graph(memory, Script(LOOK), MemConState)
    graph.add_node("begin", memory.abefore_agent).add_node("end", memory.aafter_agent)
    graph.add_edge(START, "begin").add_edge("begin", "think")
    graph.add_conditional_edges("think", tools_condition, {"tools": "tools", "__end__": "end"})
    id = episode_id(await graph.compile().ainvoke(ask()))
    assert (await memcon.lookup(id)).outcome.steps == 1


async def test_a_plain_graph_keeps_memory_out_of_a_providers_history(memcon):
    script, memory = Script(), MemConMiddleware(memcon)
    model = Model(script=script, use_previous_response_id=True).bind(instructions="Be brief.")

    async def think(state):
        return {"messages": [await memory.call_model(model, state)]}

    graph = StateGraph(MessagesState).add_node("think", think).add_edge(START, "think")
    async with memcon.episode(TASK, scope="shop"):
        await graph.compile().ainvoke(ask())
    [(instructions, messages)] = script.prompts
    assert instructions.startswith("Be brief.")
    assert LESSON in instructions
    assert messages == [("user", TASK)]


async def test_commands_pictures_and_unknown_tools_are_observed(memcon):
    async def move(runtime: ToolRuntime) -> Command:
        """Update the state."""
        content = [{"type": "text", "text": "moved"}, *Rig.picture("")]
        return Command(
            update={"messages": [ToolMessage(content, tool_call_id=runtime.tool_call_id)]}
        )

    model = Model(script=Script([call("move")], [call("fly")]))
    agent = create_agent(model, [move], middleware=[MemConMiddleware(memcon, scope="shop")])
    moved, flown = await steps_of(memcon, episode_id(await agent.ainvoke(ask())))
    assert moved["observation"] == "moved\n[image]"
    assert (flown["action"], flown["failed"]) == ("fly({})", True)


@pytest.mark.parametrize("first", [True, False])
async def test_a_retried_tool_ends_as_a_success(memcon, first):
    failures = [OSError("busy"), OSError("busy")]

    async def flaky() -> str:
        """Fail twice."""
        if failures:
            raise failures.pop()
        return "fine"

    middleware = [MemConMiddleware(memcon, scope="shop"), ToolRetryMiddleware(initial_delay=0)]
    model = Model(script=Script([call("flaky")]))
    agent = create_agent(model, [flaky], middleware=middleware[:: 1 if first else -1])
    steps = await steps_of(memcon, episode_id(await agent.ainvoke(ask())))
    assert [step["observation"] for step in steps] == ["OSError: busy", "fine"][first:]


async def test_a_blocking_run_says_what_to_do(memcon):
    with pytest.raises(UsageError, match="ainvoke"):
        Rig(memcon, Script(), scope="shop").agent.invoke(ask(), THREAD)
