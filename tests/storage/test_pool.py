"""Behind a real PgBouncer in transaction mode, on one server connection with the application."""

import asyncio

import psycopg
import pytest

from memcon_adapters.pgvector import PgVectorBackend
from memcon_async import MemCon
from memcon_async.storage import _postgres_session, open_database
from tests.adapters.backends.support import WordEmbedder, tasks
from tests.runtime.helpers import play
from tests.storage.helpers import until

SESSION = """
    SELECT pg_backend_pid(), ARRAY(SELECT pg_listening_channels()),
        ARRAY(SELECT name || setting FROM pg_settings WHERE name NOT LIKE 'hnsw%'
              AND name NOT LIKE 'ivfflat%' OR source = 'session' ORDER BY name)
"""


@pytest.fixture
async def application(postgres, pgbouncer):
    url = postgres.url(port=pgbouncer).partition("?")[0] + "?application_name=shop"
    connect = psycopg.AsyncConnection.connect(url, autocommit=True, prepare_threshold=None)
    async with await connect as connection:

        async def session():
            return await (await connection.execute(SESSION)).fetchall()

        yield session


@pytest.mark.usefixtures("with_pgvector")
async def test_a_store_and_its_vectors_work_and_leave_nothing_on_the_connection(
    postgres, pgbouncer, application, monkeypatch
):
    monkeypatch.setattr("memcon_adapters.pgvector._EXACT_ROWS", 0)
    before = await application()
    url = postgres.url(port=pgbouncer)
    vectors = PgVectorBackend(postgres.url(port=pgbouncer), WordEmbedder())
    async with MemCon.open(url, backends=[vectors], timeout_s=30) as one, MemCon.open(url) as two:
        await asyncio.gather(*(play(one, f"wash mug {n}", "rinse") for n in range(8)))
        assert await tasks(one, "wash mug")
        assert await application() == before

        async def heard():
            return (await two.search("wash mug")).experiences

        await until(heard)
        assert (await two.erase("default")).memories == 8
    assert await application() == before


async def test_a_long_wait_ends_no_one_else_s_connection(
    postgres, pgbouncer, application, monkeypatch
):
    monkeypatch.setattr(_postgres_session, "SILENCE_S", 0.3)
    before = await application()
    database = await open_database(postgres.url(port=pgbouncer), create=True)
    assert await database.read(lambda sql: sql.rows("SELECT 1 FROM pg_sleep(0.45)")) == [(1,)]
    await database.aclose()
    assert await application() == before
