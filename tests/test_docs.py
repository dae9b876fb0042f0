"""The examples run, so does the docs' code, and the docs' links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCKS = {
    f"{page.name}-{n}": block
    for page in PAGES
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


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_example(example, run):
    assert run(example)


@pytest.mark.parametrize("name", BLOCKS)
def test_code_block(name, run):
    run("-c", RUN_BLOCK, BLOCKS[name])


def test_the_readmes_example_is_a_program_that_recalls_its_first_run(run, tmp_path):
    (tmp_path / "example.py").write_text(BLOCKS["README.md-0"])
    assert ["drain the queue" in run("example.py") for _ in range(2)] == [False, True]


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.S | re.M)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
