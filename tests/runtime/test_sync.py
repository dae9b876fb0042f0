import inspect
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest

from memcon_async import (
    Episode,
    MemCon,
    NotFoundError,
    RecordError,
    RuntimeClosedError,
    StoreError,
    UsageError,
    current_episode,
)
from tests.runtime.helpers import run_script

RUN = {"task": "wash the mug", "steps": [{"action": "rinse", "observation": "ok"}], "success": True}


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def parameters(call):
    return [(p.name, p.kind, p.default) for p in inspect.signature(call).parameters.values()]


def test_every_public_call_is_there_with_the_same_signature():
    assert parameters(MemCon.open_sync) == parameters(MemCon.open)
    with MemCon.open_sync(":memory:") as memcon, memcon.episode("wash") as episode:
        assert public(memcon) - {"close"} == public(memcon._target) - {"open", "open_sync"}
        assert public(episode) == public(episode._target) >= public(Episode)
        for blocking in (memcon, episode):
            for name in public(blocking) - {"close"}:
                ours, theirs = getattr(blocking, name), getattr(blocking._target, name)
                if callable(theirs):
                    assert parameters(ours) == parameters(theirs), name
                    assert not inspect.iscoroutinefunction(ours), name
                else:
                    assert ours == theirs, name


def test_many_threads_share_a_store_and_an_episode_and_leave_no_thread(store):
    before = set(threading.enumerate())
    with MemCon.open_sync(store, policy="fixed:medium") as memcon, ThreadPoolExecutor(8) as pool:
        shared = memcon.begin("count the mugs")

        def work(number):
            with memcon.episode(f"wash mug {number}") as episode:
                assert current_episode().id == episode.id
                episode.recall()
                episode.observe(f"rinse mug {number}", "It is clean.")
                shared.observe(f"count {number}", "ok")
            assert current_episode() is None
            return memcon.finish(episode.id, success=True).steps

        assert list(pool.map(work, range(32))) == [1] * 32
        assert memcon.owns(shared)
        assert shared.finish(success=True).steps == 32
        assert len(list(memcon.history())) == len(list(memcon.export())) == 33
        assert "rinse mug" in memcon.search("wash mug").text
    assert set(threading.enumerate()) <= before


def test_errors_come_as_they_were_raised(tmp_path):
    before = set(threading.enumerate())
    with pytest.raises(StoreError):
        MemCon.open_sync(tmp_path / "none.db", create=False)
    assert set(threading.enumerate()) <= before
    with MemCon.open_sync(":memory:") as memcon:
        with pytest.raises(NotFoundError), memcon.resume("none"):
            pass
        with pytest.raises(UsageError, match="scope is empty"):
            memcon.export("")
        episode = memcon.begin("wash")
        episode.observe("rinse", "ok")
        with pytest.raises(KeyError), memcon.resume(episode.id):
            raise KeyError
        assert memcon.finish(episode.id, success=False).steps == 1
    memcon.close()
    assert not memcon.health().running
    with pytest.raises(RuntimeClosedError):
        episode.recall()


def test_records_are_read_in_the_callers_thread_and_its_errors_void_the_import():
    def broken():
        yield from [RUN] * 300
        raise KeyError

    with MemCon.open_sync(":memory:") as memcon, closing(sqlite3.connect(":memory:")) as logs:
        with pytest.raises(KeyError):
            memcon.import_episodes(broken())
        with pytest.raises(RecordError, match="record 2"):
            memcon.import_episodes([RUN, 7, RUN])
        with pytest.raises(UsageError, match="iterable of dicts"):
            memcon.import_episodes(RUN)
        rows = logs.execute("VALUES ('wash'), ('dry')")  # A cursor refuses any other thread.
        assert memcon.import_episodes(RUN | {"task": task} for (task,) in rows) == 2
        assert memcon.stats().runs == 2


def test_closing_answers_every_caller_and_keeps_what_it_acknowledged(path):
    memcon, busy = MemCon.open_sync(path), threading.Barrier(5)

    def work(_):
        finished = 0
        busy.wait()
        with suppress(RuntimeClosedError):
            while True:
                finished += memcon.begin("wash").finish(success=True).success
        return finished

    with ThreadPoolExecutor(4) as pool, memcon.events() as events:
        counts = pool.map(work, range(4))
        busy.wait()
        for number, _ in enumerate(events):  # It ends with the close.
            if number == 100:
                memcon.close()
    with MemCon.open_sync(path) as again:
        assert again.stats().episodes_finished >= sum(counts) > 0


def test_a_callback_that_calls_back_is_refused_and_does_not_hang():
    def count(text):
        with pytest.raises(UsageError, match="its own blocking MemCon"):
            memcon.stats()
        return 7

    with MemCon.open_sync(":memory:", count_tokens=count) as memcon:
        memcon.remember("Rinse the mug.")
        assert memcon.search("rinse the mug").tokens == 7


async def test_it_works_where_a_loop_is_running_as_in_a_notebook():
    with MemCon.open_sync(":memory:") as memcon:
        assert memcon.import_episodes([RUN]) == 1


FORKING = """
import os, sys
from memcon_async import MemCon, UsageError

memcon = MemCon.open_sync(sys.argv[1])
memcon.begin("wash", id="before").finish(success=True)
if not os.fork():
    try:
        memcon.stats()
    except UsageError as error:
        print(error)
    MemCon.open_sync(sys.argv[1]).begin("wash", id="child").observe("rinse", "ok")
    sys.exit()
assert os.wait()[1] == 0
memcon.begin("wash", id="parent").observe("rinse", "ok")
"""


@pytest.mark.parametrize(
    "ending",
    [
        "threading.Thread(target=lambda: (threading.main_thread().join(), work())).start()",
        "pool = ThreadPoolExecutor(); pool.submit(work).result()",
        "atexit.register(work); pool = ThreadPoolExecutor(); pool.submit(int)",
    ],
    ids=["a thread goes on", "a pool is idle", "an exit handler"],
)
def test_steps_are_stored_while_the_interpreter_winds_down(store, ending):
    program = (
        "import atexit, sys, threading; from concurrent.futures import ThreadPoolExecutor\n"
        "import memcon_async; memcon = memcon_async.MemCon.open_sync(sys.argv[1])\n"
        "def work(): memcon.begin('a', id='z').observe('b', 'long ' * 30_000)\n"
    )
    done = run_script(program + ending, store)
    assert (done.returncode, done.stderr) == (0, "")
    with MemCon.open_sync(store) as memcon:
        assert memcon.finish("z", success=True).steps == 1


FORKING_WHILE_WRITING = """
import os, signal, sys, threading, warnings
from memcon_async import MemCon

warnings.simplefilter("ignore", DeprecationWarning)
memcon, stop = MemCon.open_sync(sys.argv[1]), threading.Event()

def write():
    while not stop.is_set():
        memcon.begin("wash").finish(success=True)

def child(wait_for=None):
    if not os.fork():
        signal.alarm(20)
        wait_for and os.read(wait_for, 1)
        with MemCon.open_sync(sys.argv[1], timeout_s=20) as own:
            own.remember("from a child")
        os._exit(0)

(writer := threading.Thread(target=write)).start()
try:
    for _ in range(12):
        child()
        assert os.wait()[1] == 0
finally:
    stop.set()
writer.join()
closed, tell = os.pipe()
child(closed)
memcon.close()
os.write(tell, b"x")
assert os.wait()[1] == 0
"""


def test_a_child_forked_while_its_parent_writes_or_closes_can_open_the_store(store):
    done = run_script(FORKING_WHILE_WRITING, store)
    assert (done.returncode, done.stderr) == (0, "")
    with MemCon.open_sync(store) as memcon:
        assert memcon.remember("from a child").count == 14
    if not store.startswith("postgresql:"):
        with closing(sqlite3.connect(store)) as db:
            assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_a_child_forked_during_a_long_write_is_told_at_once_what_to_do(path):
    program = """
    import os, sys, threading
    from memcon_async import MemCon, StoreError
    from memcon_async.storage import _sqlite_thread

    _sqlite_thread._FORK_WAIT_S = 0.05
    writing, forked = threading.Event(), threading.Event()

    def count(text):  # Rules are counted inside their transaction.
        writing.set()
        return forked.wait()

    memcon = MemCon.open_sync(sys.argv[1], count_tokens=count)
    threading.Thread(target=lambda: memcon.remember("Be brief.", pinned=True)).start()
    writing.wait()
    if not os.fork():
        try:
            MemCon.open_sync(sys.argv[1])
        except StoreError as error:
            print(error, flush=True)
        os._exit(0)
    os.wait()
    forked.set()
    """
    assert "fork before opening the store" in run_script(program, path).stdout


def test_a_forked_child_is_told_what_to_do_and_exiting_loses_no_step(store):
    command = [sys.executable, "-Wignore::DeprecationWarning", "-c", FORKING, str(store)]
    done = subprocess.run(command, capture_output=True, text=True, check=False, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    assert "Call `MemCon.open_sync` in each worker" in done.stdout
    with MemCon.open_sync(store) as memcon:
        assert [memcon.finish(id, success=True).steps for id in ("child", "parent")] == [1, 1]


def test_lessons_are_given_listed_approved_and_reflected_on():
    async def model(prompt):
        return "ADD Dry the mug last."

    told = []
    with MemCon.open_sync(":memory:", review=True, reflector=model) as memcon:
        with memcon.episode("wash the mug") as episode:
            first = episode.feedback("Rinse the mug first.")
        assert memcon.feedback(episode.id, "Rinse the mug first.").count == 2
        assert [it.id for it in memcon.insights(status="proposed")] == [first.id]
        assert not memcon.search("rinse the mug").insights
        memcon.approve(first.id)
        assert [it.id for it in memcon.search("rinse the mug").insights] == [first.id]
        memcon.import_episodes([RUN | {"success": False}])
        assert memcon.reflect(progress=lambda *counts: told.append(counts)) == 1
        assert [it.text for it in memcon.insights(status="proposed")] == ["Dry the mug last."]
    assert told == [(0, 1), (1, 1)]
