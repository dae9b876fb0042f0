"""The Messages API, for a model that thinks unless the script says otherwise."""

import json

from tests.adapters.frameworks.provider import rules
from tests.adapters.frameworks.provider.rules import Prompt, block
from tests.adapters.frameworks.provider.script import TOKENS_OUT, new_id


def _parts(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _read(body):
    yield from (block("tool", "", tool) for tool in body.get("tools", []))
    yield from (block("system", part["text"], part) for part in _parts(body.get("system", [])))
    for number, message in enumerate(body["messages"]):
        for part in _parts(message["content"]):
            if part["type"] == "thinking":
                yield block("thinking", "", part, number, part["signature"])
            elif part["type"] == "tool_use":
                yield block("call", json.dumps(part["input"]), part, number, part["id"])
            elif part["type"] == "tool_result":
                text = "\n".join(inner.get("text", "") for inner in _parts(part["content"]))
                yield block("result", text, part, number, part["tool_use_id"])
            else:
                yield block(message["role"], part.get("text", ""), part, number)


def messages(script, body):
    blocks = list(_read(body))
    rules.check(blocks)
    if script.thinks:
        rules.check_thinking(blocks)
    text, calls = script.reply(Prompt(blocks))
    total, read, written = script.cache.anthropic(blocks, automatic="cache_control" in body)
    script.tokens_in += total
    content = [{"type": "thinking", "thinking": "Hm.", "signature": rules.signature(blocks)}]
    content = content * script.thinks + [{"type": "text", "text": text}] * bool(text)
    content += [
        {"type": "tool_use", "id": c.id, "name": c.name, "input": c.arguments}
        | ({"caller": c.caller} if c.caller else {})
        for c in calls
    ]
    message = {
        "id": new_id("msg"),
        "type": "message",
        "role": "assistant",
        "model": body["model"],
        "content": content,
        "stop_reason": "tool_use" if calls else "end_turn",
        "stop_sequence": None,
        "usage": {
            "input_tokens": total - read - written,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": written,
            "output_tokens": TOKENS_OUT,
        },
    }
    return list(_events(message)) if body.get("stream") else message


def _events(message):
    start = {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 0}}
    yield {"type": "message_start", "message": message | start}
    for index, part in enumerate(message["content"]):
        if part["type"] == "thinking":
            empty = {"thinking": "", "signature": ""}
            deltas = [{"type": f"{name}_delta", name: part[name]} for name in empty]
        elif part["type"] == "text":
            empty, text = {"text": ""}, part["text"]
            deltas = [{"type": "text_delta", "text": half} for half in (text[:2], text[2:])]
        else:
            empty, text = {"input": {}}, json.dumps(part["input"])
            deltas = [{"type": "input_json_delta", "partial_json": h} for h in (text[:1], text[1:])]
        yield {"type": "content_block_start", "index": index, "content_block": part | empty}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    stop = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": stop, "usage": message["usage"]}
    yield {"type": "message_stop"}
