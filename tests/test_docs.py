"""The examples run, so does the docs' code, and the docs' links lead somewhere."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from memcon_async.cli import app

ROOT = Path(__file__).parent.parent
TUTORIAL = ROOT / "docs" / "tutorial.md"
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("benchmarks/**/README.md")])
NEWSROOM = ROOT / "examples" / "langgraph_newsroom.py"
# `make test-crewai` runs CrewAI's.
EXAMPLES = sorted(path for path in ROOT.glob("examples/*.py") if "crewai" not in path.name)
BLOCKS = {
    f"{page.name}-{n}": block
    for page in PAGES
    if page != TUTORIAL
    for n, block in enumerate(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.S | re.M))
}
RUN_BLOCK = """
import ast, asyncio, sys
code = compile(sys.argv[1], "block", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
if pending := eval(code, globals()):
    asyncio.run(pending)
"""


@pytest.fixture
def run(pytestconfig, tmp_path):
    def run(*arguments):
        filters = [f"-W{rule}" for rule in pytestconfig.getini("filterwarnings")]
        command = [sys.executable, *filters, *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        assert "Traceback" not in done.stderr
        return done.stdout

    return run


@pytest.mark.parametrize("example", sorted({*EXAMPLES} - {NEWSROOM}), ids=lambda path: path.name)
def test_example(example, run):
    assert run(example)


def test_the_newsroom_needs_its_note_once_and_the_decision_log_says_why(run):
    briefs, log = run(NEWSROOM).split("from the decision log:")
    assert re.findall("Reviews: (.*)", briefs) == [
        "Use metric units. Approved.",
        *["Approved."] * 2,
    ]
    assert (briefs.count(" km."), briefs.count("miles")) == (3, 0)
    assert re.findall(r'(\w+): .*\n    .*"Use metric units."', log) == ["writer"]


@pytest.mark.parametrize("name", [name for name in BLOCKS if name != "README.md-0"])
def test_code_block(name, run):
    run("-c", RUN_BLOCK, BLOCKS[name])


def test_the_readmes_example_is_a_program_that_recalls_its_first_run(run, tmp_path):
    (tmp_path / "example.py").write_text(BLOCKS["README.md-0"])
    assert ["Use metric units." in run("example.py") for _ in range(2)] == [False, True]


def test_the_tutorial_prints_what_it_shows_and_measures_a_lift(run, tmp_path, monkeypatch):
    def memcon(*arguments):
        done = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert done.exit_code == 0, done.stderr
        return done.stdout

    def shape(line):
        """Ids and figures differ from one time to the next."""
        return re.sub(r"\w*\d[\w…]*", "#", line)

    monkeypatch.chdir(tmp_path)
    page, printed = TUTORIAL.read_text(), ""
    for name, program in re.findall(r"as `(\w+\.py)`:\s+```python\n(.*?)```", page, re.S):
        (tmp_path / name).write_text(program)
    for command, shown in re.findall(r"(?m)^\$ (.*)\n((?:[^$`].*\n)*)", page):
        program, *arguments = shlex.split(command)
        output = {"memcon": memcon, "python": run}[program](*arguments)
        assert {*map(shape, shown.splitlines())} - {"…"} <= {*map(shape, output.splitlines())}
        printed += output
    assert float(re.search(r"Lift .*95% interval (\S+)", printed)[1]) > 0
    assert "Memory is helping" in (tmp_path / "report.html").read_text()
    assert re.search(r"Deleted [1-9]", printed)


RECALL_AFTER_A_FAILURE = """
from memcon_async import MemCon, tool_action
steps = [{"action": tool_action("refund", {"order": "A-77123"}), "observation": "Done."}]
failure = {"id": "f", "task": "Refund my broken lamp", "steps": steps, "success": False}
def recall():
    with memcon.episode(failure["task"], user="bo") as episode:
        return episode.recall().text
with MemCon.open_sync("memory.db", policy="fixed:fitted") as memcon:
    memcon.import_episodes([failure], user="ann")
    print(recall(), "Deleted.")
    memcon.delete("f")
    print(recall())
"""


def test_a_source_of_memory_is_added_as_the_architecture_says(run, tmp_path):
    page = (ROOT / "docs" / "architecture.md").read_text()
    path, source = re.search(r"as `(\S+)`:\s+```py\n(.*?)```", page, re.S).groups()
    shutil.copytree(ROOT / "memcon_async", tmp_path / "memcon_async")
    (tmp_path / path).write_text(source)
    index = (tmp_path / path).with_name("__init__.py")
    listed = index.read_text().replace("\n)\n", "\n    Ending,\n)\n", 1)
    index.write_text(f"from ._ending import Ending\n{listed}")

    before, after = run("-c", RECALL_AFTER_A_FAILURE).split("Deleted.")
    assert "The latest failure ended with: refund(" in before
    assert "77123" not in before
    assert not after.strip()


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_links(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.S | re.M)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), (path, anchor)
