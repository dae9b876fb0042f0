"""From a folder of Claude Code's sessions to a list of the agent's mistakes, as the manual says."""

import json

from tests.cli.store_helpers import cli
from tests.records.test_sessions import claude, result

REFUSED = "The user doesn't want to proceed with this tool use. The user said:\n"
MISSING = "<tool_use_error>String to replace not found in file.\nString: {}</tool_use_error>"


def step(name, given, error=None):
    id = json.dumps(given)
    call = [{"type": "tool_use", "id": id, "name": name, "input": given}]
    return [call, result(id, error or "ok", failed=bool(error))]


def bash(command, error=None):
    return step("Bash", {"command": command}, error)


def edit(old, error=None):
    return step("Edit", {"file_path": "/shop/cart.py", "old_string": old, "new_string": ""}, error)


async def listed(tmp_path, *sessions):
    (folder := tmp_path / "-home-me-shop").mkdir()
    for n, contents in enumerate(sessions):
        text = "\n".join(map(json.dumps, claude(f"Do job {n}", *contents, ">Done.")))
        text = text.replace('"s"', f'"s{n}"').replace('"u0"', f'"first{n}"')
        (folder / f"{n}.jsonl").write_text(text)
    await cli("import", tmp_path / "m.db", folder, "--user", "me")
    lines = (await cli("insights", tmp_path / "m.db", "--json")).stdout.splitlines()
    return [(it["given"], it["text"]) for it in map(json.loads, lines)]


async def test_a_command_that_keeps_needing_another_program_is_listed_once(tmp_path):
    def job(file):
        lost = bash(f"pytest {file}", "Exit code 4\nModuleNotFoundError: No module named 'httpx'")
        return [*lost, *bash(f"uv run pytest {file}")]

    once = [*bash("python a.py", "Exit code 127\npython: command not found"), *bash("python3 a.py")]
    red = [*bash("make test", "Exit code 1\n1 failed"), *edit("a b"), *bash("make test")]
    [(given, text)] = await listed(tmp_path, job("a.py -x"), job("b.py"), once, red, red)
    assert given == 2
    assert text.endswith("it worked as `uv run pytest b.py`.")


async def test_a_rejection_with_a_reason_is_listed_and_its_repeats_are_counted(tmp_path):
    (given, npm), (_, push) = await listed(
        tmp_path,
        [*bash("npm install zod", f"{REFUSED}use pnpm, not npm"), *bash("pnpm add zod")],
        [*bash("npm install dayjs", f"{REFUSED}pnpm!!"), *bash("pnpm add dayjs")],
        [*bash("git push origin main", f"{REFUSED}never to main"), *bash("git switch -c fix")],
        [*bash("git reset --hard", REFUSED), *bash("git stash")],
    )
    assert (given, "`pnpm add dayjs`" in npm, "never to main" in push) == (2, True, True)


async def test_a_correction_names_the_call_that_redid_the_work_and_not_the_undoing(tmp_path):
    said = "No, this repo uses pnpm. Remove the package-lock you just created"
    redone = [*bash("rm package-lock.json"), *bash("pnpm add zod")]
    [(_, text)] = await listed(tmp_path, [*bash("npm install zod"), ">Installed.", said, *redone])
    assert text.endswith("It was redone as `pnpm add zod`.")


async def test_an_error_that_quotes_the_call_teaches_no_value(tmp_path):
    jobs = ([*edit(it, MISSING.format(it)), *edit(f"{it}:")] for it in ("class Cart", "def total"))
    [(given, text)] = await listed(tmp_path, *jobs)
    assert given == 2
    assert text.startswith('When Edit gave "String to replace not found in file."')
