import anyio

from memcon_async.storage import open_database


async def until(holds):
    """Wait for what another process or a clock brings about."""
    with anyio.fail_after(30):
        while not await holds():
            await anyio.sleep(0.01)


async def reachable(memcon, wanted=True):
    async def holds():
        return (await memcon.health()).store_reachable == wanted

    await until(holds)


async def write(store, work):
    database = await open_database(store, create=False)
    try:
        return await database.write(work)
    finally:
        await database.aclose()


async def rows(store, statement):
    return await write(store, lambda sql: sql.rows(statement))


async def actions(memcon, id, scope="default"):
    (run,) = [record async for record in memcon.export(scope) if record["id"] == id]
    return [step["action"] for step in run["steps"]]
