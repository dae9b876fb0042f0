import importlib

import pytest

from memcon_async import MemCon
from tests.adapters.frameworks.script import LESSON


@pytest.fixture
async def memcon():
    """A runtime that always searches, with a lesson in the scope `shop`."""
    async with MemCon.open(":memory:", policy="fixed:medium") as memcon:
        await memcon.remember(LESSON, scope="shop")
        yield memcon


@pytest.fixture(params=["langchain", "agent_framework", "pydantic_ai", "openai_agents"])
def make_rig(request):
    """Builds one framework's agent, with the adapter, round a script."""
    return importlib.import_module(f"tests.adapters.frameworks.rig_{request.param}").Rig


@pytest.fixture
def logged(caplog):
    """Returns the adapters' warnings so far, as (event, hook)."""
    return lambda: [
        (record.args[0], record.memcon.get("hook"))
        for record in caplog.records
        if record.name == "memcon_async.adapters"
    ]
