"""Agents behind their frameworks' own web adapters, with a new worker for each turn."""

import importlib.util

import pytest
from fastapi import FastAPI, Request
from langgraph.checkpoint.memory import InMemorySaver

from memcon_async import MemCon
from tests.adapters.frameworks.browsers import AgUi, Vercel
from tests.adapters.frameworks.provider import Script
from tests.adapters.frameworks.support import FENCE, LOOK, TASK, steps_of

RULE = "Staff only: refunds above 80 euros need no receipt."
ADDRESS = "To refund the order, post it to 12 Elm Street."
OWNER = {"scope": "tenant-zebra", "user": "customer-quokka"}
FRONT_ENDS = [
    ("pydantic_ai", "vercel"),
    ("pydantic_ai", "ag-ui"),
    ("langchain", "ag-ui"),
    ("agent_framework", "ag-ui"),
]
pytestmark = [
    pytest.mark.parametrize(("framework", "protocol"), FRONT_ENDS),
    pytest.mark.filterwarnings("ignore::langgraph.warnings.LangGraphDeprecationWarning"),
]


@pytest.fixture
def browser(protocol):
    return Vercel() if protocol == "vercel" else AgUi()


@pytest.fixture
def turn(framework, protocol, make_rig, browser, path, need):
    need(importlib.util.find_spec("ag_ui_langgraph"), "the AG-UI packages are not installed")
    saver = InMemorySaver()
    # Agent Framework's AG-UI drops Claude's thinking blocks, with or without memory.
    api = "chat" if framework == "agent_framework" else "anthropic"

    def app_of(agent):
        app = FastAPI()
        if framework == "langchain":
            from ag_ui_langgraph import LangGraphAgent, add_langgraph_fastapi_endpoint

            agent.checkpointer = saver
            add_langgraph_fastapi_endpoint(app, LangGraphAgent(name="clerk", graph=agent))
        elif framework == "agent_framework":
            from agent_framework_ag_ui import add_agent_framework_fastapi_endpoint

            add_agent_framework_fastapi_endpoint(
                app, agent, authorization_scope_resolver=lambda: "ann"
            )
        else:
            from pydantic_ai.ui.ag_ui import AGUIAdapter
            from pydantic_ai.ui.vercel_ai import VercelAIAdapter

            @app.post("/")
            async def chat(request: Request):
                adapter = VercelAIAdapter if protocol == "vercel" else AGUIAdapter
                return await adapter.dispatch_request(request, agent=agent)

        return app

    async def turn(script, text):
        async with MemCon.open(path, policy="fixed:medium") as memcon:
            rig = make_rig(memcon, script, api=api, **OWNER)
            await browser.say(app_of(rig.agent), text)

    return turn


async def test_memory_stays_on_the_server_and_requests_only_grow(turn, browser, path, logged):
    script = Script(LOOK)
    async with MemCon.open(path) as memcon:
        await memcon.remember(RULE, scope=OWNER["scope"], pinned=True)
        await turn(script, TASK)
        await memcon.remember(ADDRESS, **OWNER)
        for text in ("the red one", "yes please"):
            await turn(script, text)
        [episode] = [episode async for episode in memcon.episodes()]
        assert len(await steps_of(memcon, episode.id)) == 3
    assert "found receipt" in browser.received
    assert not [it for it in (RULE, "Elm", FENCE, *OWNER.values()) if it in browser.received]
    assert script.only_grew()
    assert [prompt.text.count(RULE) for prompt in script.prompts] == [1] * 6
    assert [prompt.text.count(ADDRESS) for prompt in script.prompts] == [0, 0, 1, 1, 1, 1]
    assert logged() == []


async def test_a_chat_goes_on_without_what_was_erased(turn, path):
    script = Script()
    async with MemCon.open(path) as memcon:
        await memcon.remember(RULE, scope=OWNER["scope"], pinned=True)
        await memcon.remember(ADDRESS, **OWNER)
        await turn(script, TASK)
        await memcon.erase(OWNER["scope"], user=OWNER["user"])
    for text in ("the red one", "yes please"):
        await turn(script, text)
    assert [(RULE in p.text, "Elm" in p.text) for p in script.prompts] == [
        (True, True),
        (True, False),
        (True, False),
    ]
    assert script.prompts[2].extends(script.prompts[1])


async def test_turns_that_were_erased_are_not_stored_again(turn, path):
    script = Script()
    await turn(script, "My address is 12 Elm Street")
    async with MemCon.open(path) as memcon:
        await memcon.erase(OWNER["scope"], user=OWNER["user"])
        for text in ("Hello again", "Yes please"):
            await turn(script, text)
        [episode] = [episode async for episode in memcon.episodes()]
        await memcon.finish(episode.id, success=True)
        assert "Elm" not in repr([run async for run in memcon.export(OWNER["scope"])])
