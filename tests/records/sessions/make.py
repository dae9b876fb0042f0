"""Write the logs in this folder: one working session, as Claude Code and Codex record it.

The real programs talk to a scripted server on loopback. To run it, in an environment of its own:

    pip install claude-agent-sdk && npm install --global @openai/codex
    env -i PATH="$PATH" unshare --net sh -c 'ip link set lo up && python make.py'
"""

import asyncio
import json
import os
import subprocess
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path

import claude_agent_sdk as claude

HERE = Path(__file__).resolve().parent
LONGEST_TEXT = 180
numbers = count(1)
replies = []
"""What the model says next: each reply is a list of texts, and of calls as (tool, arguments)."""


def anthropic_events(reply):
    usage = {"input_tokens": 9, "output_tokens": 9}
    message = {"id": f"msg_{next(numbers)}", "role": "assistant", "model": "m", "content": []}
    yield {"type": "message_start", "message": message | {"type": "message", "usage": usage}}
    for index, part in enumerate(reply):
        if isinstance(part, str):
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": part}
        else:
            block = {"type": "tool_use", "id": f"toolu_{next(numbers)}", "name": part[0]}
            block["input"] = {}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(part[1])}
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    stop = "end_turn" if isinstance(reply[-1], str) else "tool_use"
    yield {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}
    yield {"type": "message_stop"}


def openai_events(reply):
    response = {"id": f"resp_{next(numbers)}"}
    yield {"type": "response.created", "response": response}
    for part in reply:
        if isinstance(part, str):
            item = {"type": "message", "id": f"msg_{next(numbers)}", "role": "assistant"}
            item["content"] = [{"type": "output_text", "text": part}]
        else:
            item = {"type": "function_call", "call_id": f"call_{next(numbers)}", "name": part[0]}
            item["arguments"] = json.dumps(part[1])
        yield {"type": "response.output_item.done", "item": item}
    yield {"type": "response.completed", "response": response}


class Provider(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = replies.pop(0) if replies and request.get("tools") else ["A summary."]
        events = (openai_events if "/responses" in self.path else anthropic_events)(reply)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in events:
            self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())

    def log_message(self, *arguments):
        pass


def turns(run):
    """Yield what the user says, once the model's replies to it are ready."""
    for text, *answers in [
        (
            "Bump the version",
            ["I will look.", run("cat VERSION"), run("cat MISSING")],
            [run("echo 1.1 > VERSION")],
            ["It is 1.1. Shall I tag it?"],
        ),
        ("Yes, please.", [run("touch v1.1")], ["Tagged."]),
        ("No, tags have no v here.", [run("mv v1.1 1.1")], ["Renamed."]),
        ("Clear out the build folder", [run("rm -r build")], [run("sleep 20")]),
        ("Use the clean script instead.", [run("sh clean.sh")], ["It is empty."]),
        ("/compact", ["The version is 1.1, and the build folder is empty."]),
        ("Add a licence file", [run("touch LICENSE")], ["Added."]),
    ]:
        replies[:] = answers
        yield text


async def claude_code(url, home, project):
    later = set()

    async def ask(tool, arguments, context):
        if arguments.get("command", "").startswith("rm"):
            return claude.PermissionResultDeny(message="Keep the folder itself.")
        return claude.PermissionResultAllow()

    options = claude.ClaudeAgentOptions(
        cwd=project,
        can_use_tool=ask,
        permission_mode="default",
        env={
            "HOME": str(home),
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": "dummy",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_TELEMETRY": "1",
        },
    )
    async with claude.ClaudeSDKClient(options) as client:

        async def interrupt():
            await asyncio.sleep(3)
            await client.interrupt()

        async def say(text):
            await client.query(text)
            async for message in client.receive_response():
                if isinstance(message, claude.AssistantMessage) and "sleep 20" in str(message):
                    later.add(asyncio.create_task(interrupt()))
                elif isinstance(message, claude.AssistantMessage) and "sleep 2'" in str(message):
                    await client.query("Check the docs too.")

        await say("/model sonnet")
        for text in turns(lambda command: ("Bash", {"command": command})):
            await say(text)
        job = {"description": "Count", "prompt": "Count the files.", "run_in_background": False}
        replies[:] = [[("Agent", job)], [("Bash", {"command": "ls"})], ["Five."], ["Five files."]]
        await say("How many files does the project have?")
        replies[:] = [[("Bash", {"command": "sleep 2"})], ["All is well."]]
        await say("/audit src")
    [folder] = (home / ".claude" / "projects").iterdir()
    for file in [*folder.rglob("*.jsonl"), *folder.rglob("*.json")]:
        name = f"subagents/agent{''.join(file.suffixes)}" if file.parent != folder else "s.jsonl"
        keep(file, HERE / "claude_code" / name, home)


def codex(url, home, project):
    (home / ".codex").mkdir()
    (home / ".codex" / "config.toml").write_text(
        'model = "m"\nmodel_provider = "mock"\ncheck_for_update_on_startup = false\n'
        "[analytics]\nenabled = false\n[features]\nplugins = false\n"
        f'[model_providers.mock]\nname = "mock"\nbase_url = "{url}"\n'
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    environment = {"HOME": str(home), "PATH": os.environ["PATH"]}
    with subprocess.Popen(["codex", "app-server"], env=environment, **pipes) as server:

        def send(**message):
            print(json.dumps(message), file=server.stdin)

        def request(method, until=None, **params):
            send(id=(id := next(numbers)), method=method, params=params)
            for message in map(json.loads, server.stdout):
                kind, about = message.get("method", ""), message.get("params", {})
                assert "error" not in message, message
                if kind.endswith("requestApproval"):
                    refused = "rm -r" in about["command"]
                    send(id=message["id"], result={"decision": "decline" if refused else "accept"})
                    if "sleep" in about["command"]:
                        turn = {key: about[key] for key in ("threadId", "turnId")}
                        stop = {"id": next(numbers), "method": "turn/interrupt", "params": turn}
                        threading.Timer(2, send, kwargs=stop).start()
                elif kind == until or (not until and not kind and message["id"] == id):
                    return message.get("result")

        request("initialize", clientInfo={"name": "make", "version": "1"})
        settings = {"approvalPolicy": "untrusted", "sandbox": "danger-full-access"}
        thread = request("thread/start", cwd=str(project), **settings)["thread"]["id"]
        for text in turns(lambda command: ("exec_command", {"cmd": command, "login": False})):
            if text == "/compact":
                request("thread/compact/start", "turn/completed", threadId=thread)
            else:
                said = [{"type": "text", "text": text}]
                request("turn/start", "turn/completed", threadId=thread, input=said)
        thread = request("thread/fork", threadId=thread, **settings)["thread"]["id"]
        replies[:] = [[("exec_command", {"cmd": "touch README", "login": False})], ["Written."]]
        said = [{"type": "text", "text": "Write a readme"}]
        request("turn/start", "turn/completed", threadId=thread, input=said)
    files = sorted((home / ".codex" / "sessions").rglob("*.jsonl"))
    for file, name in zip(files, ("rollout.jsonl", "rollout_fork.jsonl"), strict=True):
        keep(file, HERE / "codex" / name, home)


def keep(source, target, home):
    """Copy a log, less this machine's folders and the programs' own long prompts."""

    def short(value):
        if isinstance(value, dict):
            return {key: short(item) for key, item in value.items() if key != "tools"}
        if isinstance(value, list):
            return list(map(short, value))
        if isinstance(value, str) and len(value) > LONGEST_TEXT:
            return f"{value[:40]}…{value[-40:]}"
        return value

    lines = source.read_text("utf-8").replace(str(home), "/home/me").splitlines()
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_text("".join(json.dumps(short(json.loads(it))) + "\n" for it in lines), "utf-8")


def main(url):
    for record in (lambda *given: asyncio.run(claude_code(*given)), codex):
        with tempfile.TemporaryDirectory() as home:
            project = Path(home, "shop")
            (project / "build").mkdir(parents=True)
            (project / ".claude" / "commands").mkdir(parents=True)
            (project / ".claude" / "commands" / "audit.md").write_text("Audit $ARGUMENTS.\n")
            (project / "VERSION").write_text("1.0\n")
            (project / "clean.sh").write_text("echo cleaned\n")
            for name in ("AGENTS.md", "CLAUDE.md"):
                (project / name).write_text("Keep commits small.\n")
            record(url, Path(home), project)


if __name__ == "__main__":
    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as provider:
        threading.Thread(target=provider.serve_forever, daemon=True).start()
        main(f"http://127.0.0.1:{provider.server_port}")
