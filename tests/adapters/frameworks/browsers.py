"""What a front end's client does with a server's events: fold them into the history that it posts.

`say(app, text)` is one turn against an ASGI app, and `received` all that the browser was sent.
"""

import json

import httpx2

from tests.adapters.frameworks.provider.script import new_id


class Browser:
    def __init__(self):
        self.thread = new_id("thread")
        self.messages = []
        self.received = ""

    async def say(self, app, text):
        async with httpx2.AsyncClient(transport=httpx2.ASGITransport(app)) as http:
            response = await http.post("http://localhost/", json=self.request(text))
        assert response.status_code == 200, response.text
        self.received += response.text
        lines = [line[6:] for line in response.text.splitlines() if line.startswith("data: {")]
        for event in map(json.loads, lines):
            assert event["type"] not in ("error", "RUN_ERROR"), event
            self.take(event)


class Vercel(Browser):
    """A run's replies become the parts of one message, which has the last reply's metadata."""

    def request(self, text):
        said = {"id": new_id("m"), "role": "user", "parts": [{"type": "text", "text": text}]}
        self.messages.append(said)
        return {"trigger": "submit-message", "id": self.thread, "messages": self.messages}

    def take(self, event):
        kind, _, phase = event["type"].partition("-")
        if event["type"] == "start":
            self.messages.append({"id": new_id("m"), "role": "assistant", "parts": []})
        message = self.messages[-1]
        parts = message["parts"]
        if event["type"] == "start-step":
            parts.append({"type": "step-start"})
        elif event["type"] == "message-metadata":
            message["metadata"] = event["messageMetadata"]
        elif kind in ("text", "reasoning"):
            parts += [{"type": kind, "text": "", "state": "done"}] * (phase == "start")
            parts[-1]["text"] += event.get("delta", "")
            if event.get("providerMetadata"):
                parts[-1]["providerMetadata"] = event["providerMetadata"]
        elif event["type"] == "tool-input-available":
            call = {"toolCallId": event["toolCallId"], "input": event["input"]}
            parts.append({"type": f"tool-{event['toolName']}", **call})
        elif event["type"] == "tool-output-available":
            [part] = [p for p in parts if p.get("toolCallId") == event["toolCallId"]]
            part.update(state="output-available", output=event["output"])


class AgUi(Browser):
    """Messages have no metadata. A snapshot replaces them all."""

    def request(self, text):
        self.messages.append({"id": new_id("m"), "role": "user", "content": text})
        rest = {"state": {}, "tools": [], "context": [], "forwardedProps": {}}
        return {"threadId": self.thread, "runId": new_id("run"), "messages": self.messages, **rest}

    def message(self, id, role):
        if not any(message["id"] == id for message in self.messages):
            self.messages.append({"id": id, "role": role, "content": ""})
        return next(message for message in self.messages if message["id"] == id)

    def take(self, event):
        match event["type"]:
            case "TEXT_MESSAGE_CONTENT":
                self.message(event["messageId"], "assistant")["content"] += event["delta"]
            case "REASONING_MESSAGE_CONTENT":
                self.message(event["messageId"], "reasoning")["content"] += event["delta"]
            case "REASONING_ENCRYPTED_VALUE":
                thought = self.message(event["entityId"], "reasoning")
                thought["encryptedValue"] = event["encryptedValue"]
            case "TOOL_CALL_START":
                reply = self.message(event.get("parentMessageId") or new_id("m"), "assistant")
                self.call = {"name": event["toolCallName"], "arguments": ""}
                call = {"id": event["toolCallId"], "type": "function", "function": self.call}
                reply.setdefault("toolCalls", []).append(call)
            case "TOOL_CALL_ARGS":
                self.call["arguments"] += event["delta"]
            case "TOOL_CALL_RESULT":
                result = self.message(event["messageId"], "tool")
                result.update(content=event["content"], toolCallId=event["toolCallId"])
            case "MESSAGES_SNAPSHOT":
                self.messages = event["messages"]
