import asyncio
import json
import os
import re
import shutil
import signal
import socket
import sys
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import httpx2
import pytest
import typer
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from typer.testing import CliRunner

from memcon_adapters.mcp import Grant, create_server, listen, read_tokens, serve_http
from memcon_async import MemCon, UsageError, __version__
from memcon_async.cli._mcp import mcp

ANN, BOB = "ann-0123456789abcdef", "bob-0123456789abcdef"
TOKENS = {ANN: ["shop"], BOB: ["bank", "lab"]}
TOKENS_FILE = f'[ann]\ntoken = "{ANN}"\nscopes = ["shop"]\n'
TASK, LESSON = "refund the order", "To refund the order, look up its receipt first."
COMMAND = ["-c", "from memcon_async.cli import main; main()", "mcp"]
ROOT = Path(__file__).parent.parent.parent
LIST_TOOLS = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}


@pytest.fixture
async def memcon():
    async with MemCon.open(":memory:", policy="fixed:medium") as memcon:
        yield memcon


@asynccontextmanager
async def serving(memcon, **access):
    ready = asyncio.Queue()
    with listen(port=0) as listener:
        task = asyncio.create_task(
            serve_http(memcon, listener, on_ready=lambda *got: ready.put_nowait(got), **access)
        )
        url, stop = await ready.get()
        try:
            yield url
        finally:
            stop()
            await task


def http(token=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return httpx2.AsyncClient(headers=headers, trust_env=False)


@asynccontextmanager
async def connected(url, token=None, **options):
    async with (
        http(token) as transport,
        Client(streamable_http_client(url, http_client=transport), **options) as client,
    ):
        yield client


def over_stdio(arguments):
    return Client(StdioServerParameters(command=sys.executable, args=arguments, env={**os.environ}))


async def use(client, tool, /, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    return result.structured_content


async def refusal(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error
    return result.content[0].text


async def play(client):
    await use(client, "remember", text=LESSON)
    episode = {"episode_id": (await use(client, "begin", task=TASK))["episode_id"]}
    assert LESSON in (await use(client, "recall", **episode))["text"]
    step = {"action": "look(7)", "observation": '{"paid": null}', "step_id": "1"}
    for _ in range(2):
        await use(client, "observe", **episode, **step)
    outcome = await use(client, "finish", **episode, success=True)
    assert (outcome["success"], outcome["steps"]) == (True, 1)
    assert await use(client, "finish", **episode, success=True) == outcome
    assert "already finished" in await refusal(client, "recall", **episode)
    following = (await use(client, "begin", task=TASK))["episode_id"]
    assert "look(" in (await use(client, "recall", episode_id=following))["text"]
    return following


async def test_the_command_serves_a_whole_episode_over_stdio(tmp_path):
    arguments = [*COMMAND, str(tmp_path / "m.db"), "--scope", "shop", "--policy", "fixed:medium"]
    arguments += ["--user", "me"]
    async with over_stdio(arguments) as client:
        await play(client)
    async with MemCon.open(tmp_path / "m.db") as memcon:
        assert (await memcon.stats("shop")).episodes_finished == 1
        assert {record["user"] async for record in memcon.export("shop")} == {"me"}


async def test_the_command_searches_by_meaning_and_holds_out(request, store, minilm):
    if "://" in store:
        request.getfixturevalue("with_pgvector")
    arguments = [*COMMAND, str(store), "--vector", "--holdout", "1", "--user", "me"]
    async with over_stdio(arguments) as client:
        await use(client, "remember", text="Reimburse a purchase only with its receipt.")
        while not (found := await use(client, "search", query="refund what I bought"))["text"]:
            await asyncio.sleep(0.1)  # The model is loading.
        assert "receipt" in found["text"]
        id = (await use(client, "begin", task=TASK))["episode_id"]
        await use(client, "finish", episode_id=id, success=True)
    async with MemCon.open(store) as memcon:
        assert (await memcon.stats()).episodes_held_out == 1


async def test_the_command_serves_a_whole_episode_over_http_and_stops_cleanly(tmp_path):
    (tmp_path / "tokens.toml").write_text(TOKENS_FILE + "may_approve = true")
    options = ["--http", "--port", "0", "--tokens", "tokens.toml", "--policy", "fixed:medium"]
    server = await asyncio.create_subprocess_exec(
        sys.executable, *COMMAND, "m.db", *options, cwd=tmp_path, stderr=asyncio.subprocess.PIPE
    )
    try:
        url = re.search(r"http://127\.0\.0\.1:\d+/mcp", (await server.stderr.readline()).decode())
        async with connected(url[0], ANN) as client:
            id = await play(client)
            await use(client, "observe", episode_id=id, action="last", observation="unwritten")
    finally:
        server.send_signal(signal.SIGTERM)
        _, errors = await server.communicate()
    assert (server.returncode, errors) == (0, b"")
    async with MemCon.open(tmp_path / "m.db") as memcon:
        assert (await memcon.finish(id, success=False)).steps == 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
async def test_a_signal_ends_a_stdio_server_and_loses_nothing(path, number):
    server = await asyncio.create_subprocess_exec(
        sys.executable, *COMMAND, path, stdin=-1, stdout=-1
    )

    async def ask(method, **params):
        request = LIST_TOOLS | {"method": method, "params": params}
        server.stdin.write(json.dumps(request).encode() + b"\n")
        return json.loads(await server.stdout.readline())["result"]

    try:
        client = {"name": "test", "version": "1"}
        await ask("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client)
        begun = await ask("tools/call", name="begin", arguments={"task": TASK})
        id = begun["structuredContent"]["episode_id"]
        step = {"episode_id": id, "action": "look", "observation": "found"}
        await ask("tools/call", name="observe", arguments=step)
        server.send_signal(number)
        assert await asyncio.wait_for(server.wait(), 30) == 0
    finally:
        await server.communicate(b"\n")
    async with MemCon.open(path) as memcon:
        assert (await memcon.finish(id, success=True)).steps == 1


async def test_an_older_client_needs_no_token_on_loopback(memcon):
    async with serving(memcon, user="me") as url, connected(url, mode="legacy") as client:
        await play(client)
    assert await memcon.scopes() == ["default"]


async def test_a_missing_or_wrong_token_is_refused(memcon):
    async with serving(memcon, tokens=TOKENS) as url:
        for token in (None, "wrong-0123456789abcdef", ANN[:-1], f"{ANN}0", ANN.upper(), ANN):
            async with http(token) as client:
                status = (await client.post(url, json=LIST_TOOLS)).status_code
            assert (status == 401) == (token != ANN)


async def test_without_tokens_a_web_page_is_refused(memcon):
    async with serving(memcon) as url, http() as client:
        for header, status in [({"Host": "a.test"}, 421), ({"Origin": "http://a.test"}, 403)]:
            assert (await client.post(url, json=LIST_TOOLS, headers=header)).status_code == status


async def test_with_tokens_a_web_page_is_refused_and_a_proxy_or_a_probe_is_not(memcon):
    async with serving(memcon, tokens=TOKENS) as url, http(ANN) as client, http() as probe:
        for header, status in [({"Host": "a.test"}, 200), ({"Origin": "http://a.test"}, 403)]:
            assert (await client.post(url, json=LIST_TOOLS, headers=header)).status_code == status
        health = await probe.get(url.replace("/mcp", "/health"))
        assert (health.status_code, health.json()) == (200, {"ok": True})


async def test_a_stopped_runtime_is_not_healthy():
    async with MemCon.open(":memory:") as memcon:
        pass
    async with serving(memcon) as url, http() as probe:
        assert (await probe.get(url.replace("/mcp", "/health"))).status_code == 503


async def test_finish_takes_the_steps_and_may_be_repeated(memcon):
    test = {"action": "pytest", "observation": "1 failed", "failed": True}
    steps = [test, test, {"action": "edit", "observation": ""}]
    async with Client(create_server(memcon)) as client:
        episode = {"episode_id": (await use(client, "begin", task=TASK))["episode_id"]}
        done = episode | {"success": True, "steps": steps}
        assert "result" in await refusal(
            client, "finish", **done | {"steps": [test | {"result": 1}]}
        )
        assert "0 to 1" in await refusal(client, "finish", **done, score=2)
        first, again = await use(client, "finish", **done), await use(client, "finish", **done)
        assert "gains none" in again.pop("note")
        assert first == again
        more = done | {"steps": [*steps, test]}
        assert "without `steps`" in await refusal(client, "finish", **more)
        assert (await use(client, "finish", **episode, success=None))["success"] is True
    assert [run["steps"] async for run in memcon.export() if run["kind"] == "episode"] == [steps]


async def test_a_run_may_be_finished_unrated_and_rated_later_but_gains_no_steps(memcon):
    async with Client(create_server(memcon)) as client:
        episode = {"episode_id": (await use(client, "begin", task=TASK))["episode_id"]}
        assert (await use(client, "finish", **episode, success=None))["success"] is None
        late = {"success": True, "steps": [{"action": "edit"}]}
        assert "without `steps`" in await refusal(client, "finish", **episode, **late)
        assert (await use(client, "finish", **episode, success=True))["success"] is True


async def test_a_note_for_a_misspelt_or_empty_user_is_not_made_everyones(memcon):
    async with Client(create_server(memcon)) as client:
        assert "'user_id'" in await refusal(client, "remember", text=LESSON, user_id="ann")
        assert "`user` is empty" in await refusal(client, "remember", text=LESSON, user="")
    assert [record async for record in memcon.export()] == []


async def test_what_is_found_can_be_retired(memcon):
    async with Client(create_server(memcon, may_approve=True)) as client:
        await play(client)
        items = (await use(client, "search", query=TASK))["items"]
        assert [item["kind"] for item in items] == ["insight", "run"]
        for item in items:
            await use(client, "retire", id=item["id"])
        assert (await use(client, "search", query=TASK))["text"] == ""


async def listed(client, **arguments):
    return [it["text"] for it in (await use(client, "insights", **arguments))["lessons"]]


async def correct(client, text):
    id = (await use(client, "begin", task="Write a brief for Ann Lee"))["episode_id"]
    return (await use(client, "feedback", episode_id=id, text=text))["id"]


async def test_by_default_a_model_writes_no_rule_for_others(memcon):
    async with Client(create_server(memcon, user="ann")) as ann:
        await use(ann, "remember", text="Always refund in full.", tool="refund")
        id = await correct(ann, "Always write in verse.")
        assert "`may_approve`" in await refusal(ann, "approve", id=id)
        assert await listed(ann) == ["Always refund in full.", "Always write in verse."]
    for access in {}, {"any_user": True}:
        async with Client(create_server(memcon, **access)) as nobody:
            assert "for everyone" in await refusal(nobody, "remember", text="Always say yes.")
            await correct(nobody, "Always shout.")
            assert await listed(nobody) == []
    for user in None, "bob":
        async with memcon.episode("Write a brief, and refund in full", user=user) as episode:
            assert (await episode.recall()).insights == ()


async def test_a_listing_holds_only_what_its_user_may_see(path):
    async with MemCon.open(path, user="ann") as memcon:
        await memcon.remember("Ann is vegan.")
        await memcon.remember("Ann is deaf.", user="ann", pinned=True)
        await memcon.retire((await memcon.remember("Be curt.", pinned=True)).id)
        await memcon.remember("Be kind.", pinned=True)
        async with memcon.episode("Refund order 7447") as episode:
            given = await episode.feedback("Ask before refunding 7447.")
        async with Client(create_server(memcon, user="bob")) as bob:
            answer = await use(bob, "insights")
        async with Client(create_server(memcon)) as ann:
            assert len(await listed(ann)) == 4
            assert "no memory that you may retire" in await refusal(ann, "retire", id=given.id)
    assert [it["text"][:8] for it in answer["lessons"]] == ["Be kind.", "Ask befo"]
    assert not re.search(r"(?i)7447|\bann\b", json.dumps(answer))


async def test_approving_needs_a_grant_and_reaches_only_what_the_caller_does(memcon):
    async with Client(create_server(memcon, user="ann")) as ann:
        id = await correct(ann, "Use metric units.")
    async with Client(create_server(memcon, user="bob", may_approve=True)) as bob:
        assert "no lesson that you may approve" in await refusal(bob, "approve", id=id)
        assert await listed(bob) == []
        async with Client(create_server(memcon, any_user=True, may_approve=True)) as operator:
            assert await listed(operator, status="proposed") == ["Use metric units."]
            await use(operator, "approve", id=id)
        assert await listed(bob, status="active") == ["Use metric units."]


@pytest.mark.parametrize(("flags", "shown"), [([], 1), (["--review"], 0)])
async def test_the_command_serves_colleagues_and_holds_lessons_for_review(path, flags, shown):
    async with MemCon.open(path) as memcon, Client(create_server(memcon, user="ann")) as ann:
        await correct(ann, "Use metric units.")
    async with over_stdio([*COMMAND, str(path), "--user", "bob", "--colleagues", *flags]) as bob:
        assert len(await listed(bob)) == shown


async def test_a_recall_names_the_next_tool_among_those_that_the_caller_has(memcon):
    for n in range(12):
        steps = [{"action": f'{it}({{"id": {n}}})', "observation": "ok"} for it in ("look", "pay")]
        await memcon.import_episodes([{"task": f"{TASK} {n}", "steps": steps, "success": True}])
    async with Client(create_server(memcon)) as client:
        for tools, advised in (["look", "pay"], "look"), (["search"], None):
            id = (await use(client, "begin", task=f"{TASK} 77"))["episode_id"]
            found = await use(client, "recall", episode_id=id, tools=tools)
            assert found["next_tool"] == advised
            assert found["confidence"] > 0.5 if advised else found["confidence"] is None


async def test_a_caller_with_no_user_cannot_retire_everyones_note(memcon):
    note = await memcon.remember(LESSON)
    async with Client(create_server(memcon)) as nobody:
        assert "no memory that you may retire" in await refusal(nobody, "retire", id=note.id)
        await use(nobody, "retire", id=await correct(nobody, "Always shout."))
        assert await listed(nobody) == [LESSON]


async def test_a_pinned_rule_is_not_a_models_to_retire(memcon):
    rule = await memcon.remember(LESSON, pinned=True)
    async with Client(create_server(memcon)) as client:
        assert (await use(client, "search", query=TASK))["items"] == []
        for id in (rule.id, f"plan:{rule.id}"):
            assert "no memory that you may retire" in await refusal(client, "retire", id=id)


async def test_a_bound_caller_gets_others_ways_and_none_of_their_values_or_ids(memcon):
    step = {"action": 'refund({"card": "gift_7447"})', "observation": "Refunded to Ann Lee."}
    run = {"id": "ann-lee-1", "task": TASK, "steps": [step], "success": True}
    await memcon.import_episodes([run | {"user": "ann"}, run | {"id": "ann-lee-2"}], scope="shop")
    rule = await memcon.remember(LESSON, scope="shop")
    other = await memcon.remember(LESSON, scope="bank", user="bob")
    tokens = {ANN: Grant(["shop"], "ann"), BOB: Grant(["shop"], "bob")}
    async with (
        serving(memcon, tokens=tokens) as url,
        connected(url, ANN) as ann,
        connected(url, BOB) as bob,
    ):
        note = await use(ann, "remember", text="Refund Ann's order in vouchers.")
        own, found = await use(ann, "search", query=TASK), await use(bob, "search", query=TASK)
        assert "gift_7447" in own["text"]
        assert {item["id"] for item in own["items"]} == {"ann-lee-1", note["id"]}
        assert "refund(" in found["text"]
        assert not re.search(r"(?i)7447|\bann\b", json.dumps(found))
        for tool, arguments in [("search", {"query": TASK}), ("begin", {"task": TASK})]:
            assert "no other" in await refusal(bob, tool, user="ann", **arguments)
        ids = ["ann-lee-1", "plan:ann-lee-1", note["id"], rule.id, other.id, "none"]
        assert len({await refusal(bob, "retire", id=id) for id in ids}) == 1
        await use(ann, "retire", id="ann-lee-1")
    async with Client(create_server(memcon, scopes=["shop"], any_user=True)) as service:
        assert "lee" not in json.dumps(await use(service, "search", query=TASK, user="bob")).lower()
        assert "vouchers" in (await use(service, "search", query=TASK, user="ann"))["text"]


@pytest.mark.parametrize("granted", [False, True])
@pytest.mark.parametrize("way", ["stdio", "http", "token"])
async def test_naming_a_user_needs_a_grant_that_says_so(path, tmp_path, way, granted):
    step = {"action": 'refund({"card": "gift_7447"})', "observation": "Refunded."}
    run = {"id": "hers", "task": TASK, "steps": [step], "success": True, "user": "c-1041"}
    (tmp_path / "tokens.toml").write_text(TOKENS_FILE + "any_user = true" * granted)
    async with MemCon.open(path) as memcon, AsyncExitStack() as stack:
        await memcon.import_episodes([run], scope="shop")
        if way == "stdio":
            caller = over_stdio([*COMMAND, str(path), "--scope", "shop", *["--any-user"] * granted])
        else:
            access = {"scopes": ["shop"], "any_user": granted}
            if way == "token":
                access = {"tokens": read_tokens(tmp_path / "tokens.toml")}
            caller = connected(await stack.enter_async_context(serving(memcon, **access)), ANN)
        client = await stack.enter_async_context(caller)
        assert "7447" not in json.dumps(await use(client, "search", query=TASK))
        if granted:
            assert "7447" in (await use(client, "search", query=TASK, user="c-1041"))["text"]
            return
        for tool, text in {"search": "query", "begin": "task", "remember": "text"}.items():
            assert "`any_user`" in await refusal(client, tool, user="c-1041", **{text: TASK})
        assert "no memory that you may retire" in await refusal(client, "retire", id="hers")


async def test_the_curl_and_typescript_recipes_work(memcon, need, tmp_path):
    tsc = shutil.which("tsc")
    need(tsc and shutil.which("jq") and shutil.which("curl"), "tsc, jq or curl is not on PATH")
    recipe = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "mcp.md").read_text(), re.S)[-1]
    source = shutil.copy(ROOT / "examples" / "mcp_client.ts", tmp_path)
    types = "--types", "node", "--typeRoots", Path(tsc).parent.parent / "@types"

    async def run(*command):
        environment = os.environ | {"MEMCON_URL": url, "MEMCON_TOKEN": ANN, "no_proxy": "*"}
        done = await asyncio.create_subprocess_exec(*command, env=environment, stdout=-1)
        output, _ = await done.communicate()
        assert done.returncode == 0, output
        return output.decode()

    async with serving(memcon, tokens={ANN: Grant(["shop"], any_user=True)}) as url:
        await run("bash", "-eo", "pipefail", "-c", recipe)
        await run(tsc, "--strict", "--target", "es2022", "--skipLibCheck", *types, source)
        assert "refund(17)" in await run("node", tmp_path / "mcp_client.js")
    assert [len(run["steps"]) async for run in memcon.export("shop", user="c-1041")] == [1, 1]


@pytest.mark.parametrize(
    "tokens",
    [
        {ANN: Grant(["shop"], any_user=True), BOB: Grant(["bank"], any_user=True)},
        {ANN: Grant(["shop"], "ann"), BOB: Grant(["shop"], "bob")},
        {ANN: Grant(["shop"], "ann"), BOB: ["shop"]},
    ],
)
async def test_another_scopes_or_users_episode_looks_like_none(memcon, tokens):
    calls = {
        "recall": {},
        "observe": {"action": "a", "observation": "b"},
        "feedback": {"text": "Never."},
        "finish": {"success": False, "steps": [{"action": "a"}]},
    }
    async with (
        serving(memcon, tokens=tokens) as url,
        connected(url, ANN) as ann,
        connected(url, BOB) as bob,
    ):
        ids = [(await use(ann, "begin", task=TASK))["episode_id"] for _ in range(2)]
        await use(ann, "finish", episode_id=ids[1], success=True)
        elsewhere = await memcon.begin(TASK, scope="shop", user="ann")
        for tool, arguments in calls.items():
            answers = {
                await refusal(bob, tool, episode_id=id, **arguments)
                for id in (*ids, elsewhere.id, "0" * 32)
            }
            [answer] = answers
            assert "no episode has this id" in answer
        assert (await use(ann, "finish", episode_id=ids[0], success=True))["steps"] == 0
        await use(ann, "recall", episode_id=elsewhere.id)


async def test_a_token_reaches_only_its_scopes(memcon):
    await memcon.remember(LESSON, scope="shop")
    async with serving(memcon, tokens=TOKENS) as url, connected(url, BOB) as bob:
        for scope in ({}, {"scope": "shop"}, {"scope": "default"}, {"scope": "BANK"}):
            assert "['bank', 'lab']" in await refusal(bob, "begin", task=TASK, **scope)
            assert "['bank', 'lab']" in await refusal(bob, "remember", text="x", **scope)
        begun = await use(bob, "begin", task=TASK, scope="lab")
        assert (await use(bob, "recall", episode_id=begun["episode_id"]))["text"] == ""


async def test_a_server_with_tokens_serves_no_one_without_http(memcon):
    async with Client(create_server(memcon, tokens=TOKENS)) as client:
        assert "bearer token" in await refusal(client, "begin", task=TASK)


async def test_every_tool_and_argument_is_described(memcon):
    async with Client(create_server(memcon)) as client:
        tools = (await client.list_tools()).tools
        assert client.server_info.version == __version__
    names = {"begin", "recall", "observe", "finish", "remember", "search", "retire"}
    names |= {"feedback", "insights", "approve"}
    assert {tool.name for tool in tools} == names
    for tool in tools:
        assert tool.description
        assert all(field["description"] for field in tool.input_schema["properties"].values())


async def test_bad_arguments_are_explained_and_odd_text_stays_text(memcon):
    async with Client(create_server(memcon)) as client:
        assert "task is empty" in await refusal(client, "begin", task=" ")
        episode = {"episode_id": (await use(client, "begin", task="[1]"))["episode_id"]}
        assert "boolean" in await refusal(client, "finish", **episode, success="no")
        assert "0 to 1" in await refusal(client, "finish", **episode, success=True, score=2)
        await use(client, "recall", **episode, query='{"a": 1}')
        await use(client, "observe", **episode, action="null", observation="x" * 1_100_000)
        await use(client, "finish", **episode, success=False)
    [run] = [record async for record in memcon.export()]
    assert (run["task"], run["steps"][0]["action"]) == ("[1]", "null")
    assert run["steps"][0]["observation"].endswith("[clipped from 1,100,000 characters]")


@pytest.fixture
def command(monkeypatch, tmp_path):
    """Runs the command in an empty folder, where nothing can be bound or looked up."""

    def bind(address, **options):
        raise OSError(f"would bind {address[0]}")

    monkeypatch.setattr(socket, "create_server", bind)
    monkeypatch.chdir(tmp_path)
    app = typer.Typer()
    app.command()(mcp)
    return lambda *options: CliRunner().invoke(app, ["m.db", *options])


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "127.0.0.1.test"])
def test_any_address_but_loopback_needs_tokens(command, tmp_path, host):
    refused = command("--http", "--host", host)
    assert refused.exit_code == 2
    assert "give bearer tokens" in refused.stderr
    assert list(tmp_path.iterdir()) == []
    (tmp_path / "tokens.toml").write_text(TOKENS_FILE)
    assert (
        f"would bind {host}" in command("--http", "--host", host, "--tokens", "tokens.toml").stderr
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--port", "1"], "add --http"),
        (["--holdout", "10"], "holdout must be a number from 0 to 1"),
        (["--http", "--tokens", "t", "--scope", "a"], "drop --scope"),
        (["--http", "--tokens", "t", "--any-user"], "drop --scope, --any-user"),
        (["--http", "--tokens", ANN], "cannot be read"),
    ],
)
def test_options_that_do_not_fit_are_refused(command, options, message):
    result = command(*options)
    assert result.exit_code == 2
    assert message in result.stderr
    assert ANN not in result.output


def test_a_tokens_file_saved_on_windows_reads_the_same(tmp_path):
    path = tmp_path / "tokens.toml"
    path.write_text(f"\n{TOKENS_FILE}\n", encoding="utf-8-sig", newline="\r\n")
    assert read_tokens(path) == {ANN: ["shop"]}
    path.write_text(f'{TOKENS_FILE}user = "ann"')
    assert read_tokens(path) == {ANN: Grant(["shop"], "ann")}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no tokens"),
        (f"{ANN} shop", "not valid TOML .*line 1"),
        (f"[{ANN}]\n[{ANN}]\n", "not valid TOML .*line 2"),
        (f'{ANN} = ["shop"]', "entry 1: write a"),
        (TOKENS_FILE.replace(ANN, "short"), "16 or more"),
        (TOKENS_FILE.replace('["shop"]', '"shop"'), "must be a list"),
        (TOKENS_FILE.replace('["shop"]', "[]"), "must be a list"),
        (f'{TOKENS_FILE}user = ""', "user must be a name"),
        (f'{TOKENS_FILE}any_user = "false"', "any_user must be true or false"),
        (f'{TOKENS_FILE}users = "ann"', "entry 1: write a"),
        (TOKENS_FILE + TOKENS_FILE.replace("[ann]", "[bob]"), "entry 2: .* same token"),
    ],
)
def test_a_bad_tokens_file_is_explained_without_showing_a_token(tmp_path, text, message):
    (tmp_path / "tokens.toml").write_text(text)
    with pytest.raises(UsageError, match=message) as raised:
        read_tokens(tmp_path / "tokens.toml")
    assert ANN not in str(raised.value).replace(str(tmp_path), "")
