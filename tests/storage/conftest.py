import pytest

from tests.storage.proxy import running_proxy


@pytest.fixture
async def proxy(postgres):
    async with running_proxy(postgres) as proxy:
        yield proxy
