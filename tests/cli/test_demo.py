import re
import shlex
import subprocess
import sys

from memcon_async import MemCon


def memcon(folder, *arguments):
    command = [sys.executable, "-c", "from memcon_async.cli import main; main()", *arguments]
    return subprocess.run(command, capture_output=True, text=True, cwd=folder, check=False)


async def test_shows_a_gain_and_leaves_a_store_beside_the_users_file(tmp_path):
    (tmp_path / "memcon-demo.db").write_text("mine")
    done = memcon(tmp_path, "demo", "--tasks", "120")
    assert done.returncode == 0, done.stderr
    without, with_memory = map(int, re.findall(r"(?m)^with\w* memory +(\d+)%", done.stdout))
    assert with_memory > without + 10
    assert (tmp_path / "memcon-demo.db").read_text() == "mine"

    stats, report, explain = map(shlex.split, re.findall(r"(?m)^  memcon (.*)", done.stdout))
    assert stats == ["stats", "memcon-demo-2.db"]
    assert report == ["report", "memcon-demo-2.db", "-o", "report.html"]
    async with MemCon.open(tmp_path / explain[1]) as store:
        totals = await store.stats()
        [decision] = await store.explain(explain[2])
    assert totals.episodes_finished == 120
    assert totals.lift.holdout_episodes > 0
    assert f"Choice:    {decision.action}" in done.stdout


def test_a_named_file_that_exists_is_refused(tmp_path):
    (tmp_path / "notes.db").write_text("mine")
    done = memcon(tmp_path, "demo", "--store", "notes.db")
    assert (done.returncode, (tmp_path / "notes.db").read_text()) == (2, "mine")
    assert "notes.db exists" in done.stderr
