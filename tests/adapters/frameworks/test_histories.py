"""A history holds none of our text, and what is erased is not sent again, in every framework."""

import json
import re
import sqlite3
from contextlib import closing

import pytest

from memcon_async import MemCon
from tests.adapters.frameworks.provider import Outage, Script
from tests.adapters.frameworks.rigs import HOLDING
from tests.adapters.frameworks.support import FENCE, LESSON, LOOK, TASK

ADDRESS = "To refund the order, post it to 12 Elm Street."
ANN = {"scope": "shop", "user": "customer-quokka"}


@pytest.fixture
def api(framework):
    """Claude refuses a request whose earlier part has changed, unless its thinking is left out."""
    return "responses" if framework == "openai_agents" else "anthropic"


async def test_a_saved_history_holds_only_ids(memcon, make_rig):
    script = Script(LOOK)
    rig = make_rig(memcon, script, **ANN)
    await rig.run(TASK)
    saved = json.dumps(await rig.saved())
    assert LESSON in script.prompts[-1].text
    assert not [text for text in (LESSON, FENCE, "shop", "quokka") if text in saved]


@pytest.mark.parametrize("how", ["user", "scope", "insight", "prune"])
async def test_what_is_deleted_is_not_sent_again(path, make_rig, api, how):
    script = Script()
    async with MemCon.open(path, policy="fixed:medium") as memcon, MemCon.open(path) as other:
        note = await memcon.remember(ADDRESS, **ANN)
        rig = make_rig(memcon, script, api=api, **ANN)
        await rig.run(TASK)
        await {
            "user": lambda: other.erase(**ANN),
            "scope": lambda: other.erase("shop"),
            "insight": lambda: other.delete(note.id),
            "prune": lambda: other.prune(older_than_s=1e-6, scope="shop"),
        }[how]()
        assert not [file for file in path.parent.iterdir() if b"Elm" in file.read_bytes()]
        script.turns = [LOOK]
        await rig.run("the red one")
    assert ["Elm" in prompt.text for prompt in script.prompts] == [True, False, False]
    assert script.prompts[2].extends(script.prompts[1])


async def test_erasing_someone_else_leaves_a_conversation_as_it_was(memcon, make_rig, api):
    script = Script(LOOK)
    await memcon.remember(ADDRESS, scope="shop", user="bob")
    rig = make_rig(memcon, script, api=api, **ANN)
    await rig.run(TASK)
    await memcon.erase("shop", user="bob")
    await rig.run("the red one")
    assert script.only_grew()
    assert [prompt.text.count(LESSON) for prompt in script.prompts] == [1] * 4


async def test_a_request_that_is_tried_again_after_a_deletion_lacks_it(memcon, make_rig):
    script = Script(Outage())
    note = await memcon.remember(ADDRESS, **ANN)
    async with memcon.episode(TASK, **ANN):
        with pytest.raises(Exception, match="an outage"):
            await make_rig(memcon, script).run(TASK)
        await memcon.delete(note.id)
        await make_rig(memcon, script).run(TASK)
    assert ["Elm" in prompt.text for prompt in script.prompts] == [True, False]


async def test_requests_only_grow_while_the_store_is_locked(path, make_rig, api):
    script = Script(LOOK)
    async with MemCon.open(path, policy="fixed:medium", timeout_s=0.2) as memcon:
        await memcon.remember(LESSON, scope="shop")
        async with memcon.episode(TASK, scope="shop"):
            rig = make_rig(memcon, script, api=api, scope="shop")
            with closing(sqlite3.connect(path)) as lock:
                lock.execute("BEGIN IMMEDIATE")
                await rig.run(TASK)
    async with MemCon.open(path, policy="fixed:medium") as memcon:
        later = make_rig(memcon, script, api=api, scope="shop")
        await later.load(await rig.saved())
        await later.run("the red one")
    assert script.only_grew()
    assert [prompt.text.count(LESSON) for prompt in script.prompts] == [1] * 4


@pytest.mark.parametrize("framework", HOLDING)  # The others came later.
@pytest.mark.parametrize("erased", [False, True])
async def test_a_history_that_holds_whole_notes_still_runs(memcon, make_rig, api, erased):
    """Release 0.2 kept each note in the history, and nothing in the store."""
    script = Script()
    note = await memcon.remember(ADDRESS, **ANN)
    first = make_rig(memcon, script, api=api, **ANN)
    id = await first.run(TASK)
    saved = json.dumps(await first.saved())
    [key] = set(re.findall(r'memcon\\*": ?\{\\*"id\\*": ?\\*"(\w+)', saved))
    [kept] = await memcon.kept_recalls([key])
    whole = {"id": "0" * 16, "episode": id, **ANN, "memory": kept.text, "tokens": kept.tokens}

    def old(mark):
        fields = json.dumps(whole)
        return json.dumps(fields)[1:-1] if mark[0].startswith("{\\") else fields

    rig = make_rig(memcon, script, api=api, **ANN)
    await rig.load(json.loads(re.sub(rf"\{{[^{{}}]*{key}[^{{}}]*\}}", old, saved)))
    if erased:
        await memcon.erase(**ANN)
    assert (await rig.run("the red one") == id) != erased
    assert script.prompts[-1].text.count(note.text) == (not erased)
    assert script.only_grew() != erased
