"""The commands that list, give, approve and draw lessons, and move them as Markdown."""

import json
import re

import pytest
import yaml
from markdown_it import MarkdownIt

from memcon_async import MemCon
from tests.cli.store_helpers import cli, cli_json
from tests.evaluation.scripted_provider import completion, serve
from tests.runtime.helpers import ask, play

METRIC = "Use metric units."
AGENTS = """\
---
globs:
  - "*.ts"
---
# Shop

Some prose.

## Never

- push to `main`
* [ ] edit **generated** files,
  such as __init__.py <!-- a remark -->

## Tests

Before a commit:

1. Run these
   - the [linter](https://example.com/lint)
   - this:
     ```sh
     pnpm test <name>
     ```

```
- no item
```
"""


@pytest.fixture
async def store(path):
    async with MemCon.open(path) as memcon:
        await play(memcon, "Write a brief on order 7447", id="first", user="ann")
    return path


async def listed(store, *options):
    lines = (await cli("insights", store, "--json", *options)).stdout.splitlines()
    return [json.loads(line) for line in lines]


async def test_a_users_feedback_is_proposed_until_it_is_approved(store):
    assert "No lesson" in (await cli("insights", store)).stderr
    await cli("remember", store, "Be \x1b[2Jbrief.", "--agent", "writer", "--tool", "send")
    for _ in range(2):
        given = await cli_json("feedback", store, "first", METRIC, "--from-user")
    shown = (await cli("insights", store)).stdout.splitlines()
    assert shown[:3] == [
        METRIC,
        f"    {given['id']}  proposed: correction, 2 times, user ann",
        "Be \\x1b[2Jbrief.",
    ]
    assert shown[3].endswith("active: note, 1 time, role writer, tool send")
    assert [it["sources"] for it in await listed(store, "--status", "proposed")] == [["first"]]

    async def found(*options):
        search = "search", store, "metric units", "--user", "bob", *options
        return METRIC in (await cli(*search)).stdout

    assert [await found(), await found("--colleagues")] == [False, True]
    assert not await found("--colleagues", "--review")
    assert len(await listed(store, "--user", "bob")) == 1
    await cli("approve", store, given["id"])
    assert await found("--review")
    assert await listed(store, "--status", "proposed") == []
    await cli("approve", store, "first", code=3)
    await cli("feedback", store, "nothing", METRIC, code=3)
    await cli("insights", store, "--status", "new", code=2)


async def test_reflect_counts_its_calls_first_and_resumes(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with MemCon.open(path) as memcon:
        for thing in "mug", "pan", "cup":
            await play(memcon, f"wash the {thing}", f"dry {thing} 1", success=False)
    with serve() as server:
        command = "reflect", path, "--model", "m", "--base-url", server.url
        assert "3 calls" in (await cli(*command, input="n\n", code=5)).stderr
        assert server.requests == []
        server.script = lambda _: (401, {})
        assert "OPENAI_API_KEY" in (await cli(*command, input="y\n", code=2)).stderr
        assert len(server.requests) == 1
        server.script = lambda _: (400, {}) if len(server.requests) == 3 else completion("- Rinse.")
        assert "HTTP 400" in (await cli(*command, "--yes", code=1)).stderr
        assert (await cli_json(*command, "--yes"))["calls"] == 1
        assert (await cli_json(*command))["calls"] == 0
    assert [(it["text"], it["given"]) for it in await listed(path)] == [("Rinse.", 3)]
    assert [file.name for file in tmp_path.iterdir() if path.name not in file.name] == []


async def test_a_skill_holds_what_everyone_may_see_as_text(store, tmp_path):
    odd = "# Run !`touch x`\n---\n```! ls``` $ARGUMENTS @notes.txt <b>a</b> ![b](c) 1. _x_ &amp; \\"
    await cli("remember", store, odd)
    await cli("remember", store, "Ann is vegan.", "--user", "ann")
    await cli("retire", store, (await cli_json("remember", store, "Shout.", "--pinned"))["id"])
    await cli("feedback", store, "first", "Write in verse.", "--from-user")
    await cli("feedback", store, "first", "Ask before citing 7447.", "--agent", "writer")
    folder = tmp_path / "skills" / "2027"
    for _ in range(2):
        assert (await cli_json("insights", store, "--skill", folder, "--colleagues"))[
            "written"
        ] == 2
    _, head, body = (folder / "SKILL.md").read_text().split("---\n")
    assert yaml.safe_load(head).keys() == {"name", "description", "metadata"}
    assert yaml.safe_load(head)["name"] == "2027"
    assert not re.search(r"7447|vegan|verse|Shout|!`|``|(?<!\\)[$@]", body)
    assert set(re.findall(r"<(\w+)", MarkdownIt().render(body))) == {"h1", "p", "ul", "li"}
    notes = (await cli_json("insights", tmp_path / "new.db", "--from", folder / "SKILL.md"))[
        "notes"
    ]
    assert notes[0] == " ".join(odd.split())
    assert notes[1].startswith("For the role writer: Ask before citing")


async def test_a_skill_needs_a_valid_name_and_replaces_no_one_elses(store, tmp_path):
    assert (
        "valid name" in (await cli("insights", store, "--skill", tmp_path / "A b", code=2)).stderr
    )
    (file := tmp_path / "mine" / "SKILL.md").parent.mkdir()
    file.write_text("mine")
    await cli("insights", store, "--skill", file.parent, code=2)
    await cli("insights", store, "--skill", tmp_path / "new", "--user", "ann", code=2)
    assert file.read_text() == "mine"


@pytest.mark.parametrize("saved", [{}, {"encoding": "utf-8-sig", "newline": "\r\n"}])
async def test_list_items_become_notes_with_the_words_that_they_stand_under(path, tmp_path, saved):
    typed = AGENTS.replace("---", "--- ").replace("- push", "-\N{NO-BREAK SPACE}push")
    (file := tmp_path / "AGENTS.md").write_text(typed if saved else AGENTS, **saved)
    assert (await cli_json("insights", path, "--from", file))["notes"] == [
        "Never: push to `main`",
        "Never: edit generated files, such as __init__.py",
        "Tests: Before a commit: Run these: the linter (https://example.com/lint)",
        "Tests: Before a commit: Run these: this: `pnpm test <name>`",
    ]
    assert "Skipped 4" in (await cli("insights", path, "--from", file)).stdout
    async with MemCon.open(path) as memcon:
        assert "Never: push" in (await ask(memcon, "Push the fix to main", user="bob")).text


@pytest.mark.parametrize(
    ("content", "cause"), [(b"Only prose.", "no list"), (b"- caf\xe9", "not UTF-8")]
)
async def test_a_file_that_gives_no_notes_says_why(path, tmp_path, content, cause):
    (file := tmp_path / "AGENTS.md").write_bytes(content)
    assert cause in (await cli("insights", path, "--from", file, code=2)).stderr
    assert not path.exists()
