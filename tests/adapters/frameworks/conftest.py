import importlib
import os

import pytest

from memcon_async import MemCon
from tests.adapters.frameworks.provider import Script, Server
from tests.adapters.frameworks.rigs import FRAMEWORKS, HAS_CREWAI
from tests.adapters.frameworks.support import LESSON

OF_OTHERS = ["adk", "agent_framework", "front_ends", "imported", "langchain", "openai", "pydantic"]
collect_ignore_glob = [f"test_{name}*" for name in (OF_OTHERS if HAS_CREWAI else ["crewai"])]


@pytest.fixture(scope="session")
def server():
    with Server().running() as Script.server:
        yield Script.server


@pytest.fixture(autouse=True)
def provider(server, monkeypatch):
    """Keeps the machine's own endpoints and keys from the clients, and fails a test on any 400."""
    for name in list(os.environ):
        vendors = name.startswith(("ANTHROPIC_", "OPENAI_", "AZURE_OPENAI_", "GOOGLE_", "GEMINI_"))
        if (vendors and "TRACING" not in name) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    server.scripts.clear()
    server.kept.clear()
    server.refusals.clear()
    yield server
    assert server.refusals == []


@pytest.fixture
async def memcon():
    """A runtime that always searches, with a lesson in the scope `shop`."""
    async with MemCon.open(":memory:", policy="fixed:medium") as memcon:
        await memcon.remember(LESSON, scope="shop")
        yield memcon


@pytest.fixture
async def team():
    """An empty runtime with the default policy, whose users are colleagues."""
    async with MemCon.open(":memory:", colleagues=True) as memcon:
        yield memcon


@pytest.fixture(params=FRAMEWORKS)
def framework(request):
    return request.param


@pytest.fixture
def make_rig(framework):
    """Builds one framework's agent, with the adapter and a real client, round a script."""
    return importlib.import_module(f"tests.adapters.frameworks.rigs.{framework}").Rig


@pytest.fixture
def logged(caplog):
    """Returns the adapters' warnings so far, as (event, hook)."""
    return lambda: [
        (record.args[0], record.memcon.get("hook"))
        for record in caplog.records
        if record.name == "memcon_async.adapters"
    ]
