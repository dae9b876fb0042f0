import asyncio
import threading

import anyio
import psutil
import pytest

from memcon_async import MemCon, RandomPolicy, RuntimeClosedError
from tests.runtime.helpers import CountingUCB, ListBackend, ask, exported, play, run_script


@pytest.mark.parametrize("error", [KeyError("mine"), SystemExit(3)])
async def test_the_users_exception_arrives_unwrapped_and_the_steps_are_kept(path, error):
    async def work():
        async with MemCon.open(path) as memcon, memcon.episode("wash", id="job") as episode:
            await episode.observe("rinse", "wet")
            raise error

    with pytest.raises(type(error)) as raised:
        await work()
    assert raised.value is error
    async with MemCon.open(path) as memcon:
        assert (await memcon.finish("job", success=True)).steps == 1


async def test_closing_flushes_an_episode_whose_block_is_still_open(path):
    async with MemCon.open(path) as memcon:
        episode = await memcon.begin("wash")
        await episode.observe("rinse", "wet")
    with pytest.raises(RuntimeClosedError, match="closed"):
        await episode.recall()
    async with MemCon.open(path) as memcon:
        assert (await memcon.finish(episode.id, success=True)).steps == 1


@pytest.mark.parametrize("native", [False, True])
async def test_cancelling_at_any_point_of_a_lifetime_leaves_nothing_behind(path, native):
    threads = set(threading.enumerate())
    tasks = asyncio.all_tasks()

    async def live(scope):
        with scope:
            async with MemCon.open(path) as memcon:
                await play(memcon, "wash the mug", "rinse")
            return True

    for ticks in range(100_000):
        scope = anyio.CancelScope()
        task = asyncio.create_task(live(scope))
        for _ in range(int(1.25**ticks) + ticks):
            await asyncio.sleep(0)
        (task if native else scope).cancel()
        await asyncio.wait([task])
        if rest := asyncio.all_tasks() - tasks:  # A natively cancelled close goes on by itself.
            assert native
            await asyncio.wait(rest)
        assert set(threading.enumerate()) <= threads
        if not task.cancelled() and task.result():
            break
    async with MemCon.open(path) as memcon:
        assert (await memcon.stats()).episodes_finished == len(await exported(memcon)) > 0


@pytest.mark.parametrize("native", [False, True])
async def test_a_cancelled_finish_applies_wholly_or_not_at_all(path, native):
    async def finish(episode, scope):
        with scope:
            await episode.finish(success=True)

    async with MemCon.open(path, policy=(policy := CountingUCB()), mailbox_size=1) as memcon:
        for ticks in range(30):
            episode = await memcon.begin("wash the mug", goal_type="wash")
            await episode.recall()
            scope = anyio.CancelScope()
            task = asyncio.create_task(finish(episode, scope))
            for _ in range(ticks):
                await asyncio.sleep(0)
            (task if native else scope).cancel()
            await asyncio.wait([task])
            finished = ticks + ((await memcon.lookup(episode.id)).status == "finished")
            assert (await memcon.stats()).episodes_finished == finished
            assert len(await exported(memcon)) == finished
            await episode.finish(success=True)
        assert policy.taught == 30


async def test_many_opens_and_closes_leave_no_thread_task_or_descriptor(path):
    def resources():
        return threading.active_count(), psutil.Process().num_fds(), len(asyncio.all_tasks())

    before = resources()
    for n in range(500):
        async with MemCon.open(path, policy="random") as memcon:
            if n % 100 == 0:
                await memcon.remember("long enough for the worker thread " * 5000)
    assert all(now <= then for now, then in zip(resources(), before, strict=True))


@pytest.mark.parametrize("runner", ["asyncio.run", "asyncio.new_event_loop().run_until_complete"])
def test_a_process_that_never_closes_exits(path, runner):
    done = run_script(
        f"""
        import asyncio, sys
        from memcon_async import MemCon

        async def main():
            memcon = await MemCon.open(sys.argv[1]).__aenter__()
            episode = await memcon.begin("wash the mug")
            await episode.finish(success=True)
            await memcon.begin("left open")

        {runner}(main())
        print("exited")
        """,
        path,
    )
    assert (done.returncode, done.stdout) == (0, "exited\n")
    assert done.stderr == "" or runner != "asyncio.run"


async def test_a_memory_store_is_private_and_writes_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with MemCon.open(":memory:") as one, MemCon.open(":memory:") as other:
        await play(one, "wash the mug")
        assert (await one.scopes(), await other.scopes()) == (["default"], [])
        assert (await one.erase("default")).unreached == ()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("method", ["choose", "learn"])
async def test_a_bug_in_an_actor_closes_the_runtime_and_later_calls_name_it(path, method):
    bug = ZeroDivisionError("a bug")

    def fail(*_):
        raise bug

    async with MemCon.open(path, policy=type("Buggy", (RandomPolicy,), {method: fail})()) as memcon:
        for call in [play(memcon, "wash the mug"), memcon.stats()]:
            with pytest.raises(RuntimeClosedError) as raised:
                await call
            assert raised.value.__cause__ is bug
        health = await memcon.health()
        assert (health.ok, health.cause) == (False, "ZeroDivisionError")


async def test_a_stalled_backend_holds_up_neither_other_agents_nor_other_episodes(path):
    backend = ListBackend()
    backend.gate = anyio.Event()
    async with MemCon.open(path, policy="fixed:deep", backends=[backend], timeout_s=60) as memcon:
        async with memcon.episode("wash the mug") as episode, anyio.create_task_group() as tasks:
            tasks.start_soon(episode.recall)
            await backend.entered.wait()
            with anyio.fail_after(20):
                await episode.observe("rinse", "wet", agent="another")
                other = await memcon.begin("find the key")
                assert (await other.finish(success=True)).reward > 0
            backend.gate.set()
        assert not (await ask(memcon, "find the key")).degraded


async def test_a_decision_that_no_backend_answered_teaches_nothing(path):
    backend = ListBackend()
    backend.gate = anyio.Event()
    async with MemCon.open(path, policy="ucb", backends=[backend], timeout_s=0.05) as memcon:
        untaught = await memcon.learned()
        recall, outcome = await play(memcon, "wash the mug", success=False)
        (decision,) = await memcon.explain(outcome.episode_id)
        assert (recall.degraded, decision.failed, decision.credit) == (True, ("list",), None)
        assert await memcon.learned() == untaught


async def test_the_loop_keeps_turning_during_long_jobs_and_a_stalled_reader(memcon):
    beats = 0
    beats_at_record = []

    async def heartbeat():
        nonlocal beats
        while True:
            await anyio.sleep(0.005)
            beats += 1

    def records():
        for n in range(3000):
            beats_at_record.append(beats)
            steps = [{"action": f"go to shelf {i}", "observation": "empty"} for i in range(10)]
            yield {"task": f"tidy room {n % 50}", "steps": steps, "success": True}

    async with memcon.events(buffer=1) as stalled, anyio.create_task_group() as tasks:
        tasks.start_soon(heartbeat)
        await memcon.import_episodes(records())
        assert beats > beats_at_record[-1] + 5  # It beat during publishing and indexing.
        assert (await memcon.maintain("consolidate")).archived
        tasks.cancel_scope.cancel()
        assert (await anext(stalled)).name == "events.dropped"
    # More often than once for each group of records that is written.
    assert len(set(beats_at_record)) > 2 * 3000 / 256
