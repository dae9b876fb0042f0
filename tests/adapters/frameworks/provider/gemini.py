"""Gemini's `generateContent`, for a model that signs its calls and gives them no ids."""

import json

from tests.adapters.frameworks.provider import rules
from tests.adapters.frameworks.provider.rules import Prompt, Refused, block
from tests.adapters.frameworks.provider.script import TOKENS_OUT


def _read(body):
    yield from (block("tool", "", tool) for tool in body.get("tools", []))
    for part in body.get("systemInstruction", {}).get("parts", []):
        yield block("system", part["text"], part)
    for number, content in enumerate(body["contents"]):
        if "functionCall" in content["parts"][0] and "thoughtSignature" not in content["parts"][0]:
            raise Refused("a function call is missing its thought_signature")
        for part in content["parts"]:
            if call := part.get("functionCall"):
                yield block("call", json.dumps(call["args"]), part, number, call["name"])
            elif result := part.get("functionResponse"):
                text = "\n".join(map(str, result["response"].values()))
                yield block("result", text, part, number, result["name"])
            else:
                kind = "user" if content["role"] == "user" else "assistant"
                yield block(kind, part.get("text", ""), part, number)


def generate(script, body, *, stream):
    blocks = list(_read(body))
    rules.check(blocks, alternating=False)
    text, calls = script.reply(Prompt(blocks))
    total, read, _ = script.cache.openai(blocks)  # Its implicit cache also goes by the prefix.
    script.tokens_in += total
    parts = [{"functionCall": {"name": c.name, "args": c.arguments}} for c in calls]
    for first in parts[:1]:
        first["thoughtSignature"] = rules.signature(blocks)

    def response(parts, **more):
        return {"candidates": [{"content": {"role": "model", "parts": parts}, **more}]}

    early = text[:2] if stream else ""
    last = response(parts or [{"text": text.removeprefix(early)}], finishReason="STOP")
    last["usageMetadata"] = {
        "promptTokenCount": total,
        "cachedContentTokenCount": read,
        "candidatesTokenCount": TOKENS_OUT,
    }
    return [response([{"text": early}])] * bool(early) + [last] if stream else last
