import pytest

from memcon_async import MemCon


@pytest.fixture
async def memcon(path):
    """Opened in one task and closed in another, as pytest-asyncio does with any fixture."""
    async with MemCon.open(path, policy="fixed:deep", seed=0) as memcon:
        yield memcon
