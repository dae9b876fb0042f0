"""Chat Completions, and the Responses API with the history that it can keep.

An author's `name` and a call's item `id` are left out of a block's bytes, because Agent Framework
changes them when it saves a turn, with or without memory.
"""

import json

from tests.adapters.frameworks.provider import rules
from tests.adapters.frameworks.provider.rules import Prompt, block
from tests.adapters.frameworks.provider.script import TOKENS_OUT, new_id


def _text(content):
    if isinstance(content, list):
        return "\n".join(part.get("text", "") for part in content)
    return content or ""


def _message(item, number):
    role = item["role"].replace("developer", "system")
    leads = role == "system" and number == 0
    return block(role, _text(item.get("content")), item, -1 if leads else number)


def _read_chat(body):
    yield from (block("tool", "", tool) for tool in body.get("tools", []))
    for number, message in enumerate(body["messages"]):
        if message["role"] == "tool":
            text = _text(message["content"])
            yield block("result", text, message, number, message["tool_call_id"])
            continue
        yield _message(message | {"tool_calls": None, "name": None}, number)
        for made in message.get("tool_calls") or []:
            yield block("call", made["function"]["arguments"], made, number, made["id"])


def chat(script, body):
    blocks = list(_read_chat(body))
    rules.check(blocks)
    text, calls = script.reply(Prompt(blocks))
    total, read, _ = script.cache.openai(blocks)
    script.tokens_in += total
    made = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(given)}}
        for name, given, id, _ in calls
    ]
    usage = {
        "prompt_tokens": total,
        "completion_tokens": TOKENS_OUT,
        "total_tokens": total + TOKENS_OUT,
        "prompt_tokens_details": {"cached_tokens": read},
    }
    head = {"id": new_id("chatcmpl"), "created": 1, "model": body["model"]}
    end = {"index": 0, "finish_reason": "tool_calls" if calls else "stop"}
    if not body.get("stream"):
        message = {"role": "assistant", "content": text or None}
        message |= {"tool_calls": made} if made else {}
        choices = [end | {"message": message}]
        return head | {"object": "chat.completion", "choices": choices, "usage": usage}
    deltas = [{"role": "assistant"}, *({"content": h} for h in (text[:2], text[2:]) if h)]
    deltas += [{"tool_calls": [one | {"index": index}]} for index, one in enumerate(made)]
    choices = [*({"index": 0, "delta": delta} for delta in deltas), end | {"delta": {}}]
    head["object"] = "chat.completion.chunk"
    return [*(head | {"choices": [c]} for c in choices), head | {"choices": [], "usage": usage}]


def _read_items(items):
    for number, item in enumerate(items):
        kind = item.get("type", "message")
        if kind == "function_call":
            yield block("call", item["arguments"], item | {"id": None}, number, item["call_id"])
        elif kind == "function_call_output":
            yield block("result", _text(item["output"]), item, number, item["call_id"])
        elif kind == "message":
            yield _message(item, number)
        else:
            yield block("thinking", "", item, number)


def responses(script, body, kept):
    """`kept` holds the items of each stored response and conversation, by its id."""
    given = body["input"]
    given = [{"role": "user", "content": given}] if isinstance(given, str) else given
    conversation = body.get("conversation")
    conversation = conversation["id"] if isinstance(conversation, dict) else conversation
    earlier = kept.get(conversation or body.get("previous_response_id"), [])
    if earlier:  # Some clients repeat their system message in each request.
        given = [item for item in given if item != earlier[0] or item["role"] == "user"]
    items = [*earlier, *given]
    blocks = [block("tool", "", tool) for tool in body.get("tools", [])]
    blocks += [block("system", text, text) for text in [body.get("instructions")] if text]
    blocks += _read_items(items)
    rules.check(blocks)
    text, calls = script.reply(Prompt(blocks))
    total, read, _ = script.cache.openai(blocks)
    script.tokens_in += total
    output = [{"type": "reasoning", "id": new_id("rs"), "summary": [], "encrypted_content": "Hm."}]
    if text:
        part = {"type": "output_text", "text": text, "annotations": [], "logprobs": []}
        message = {"type": "message", "id": new_id("msg"), "role": "assistant", "content": [part]}
        output.append(message | {"status": "completed"})
    for name, arguments, id, caller in calls:
        made = {"call_id": id, "name": name, "arguments": json.dumps(arguments)}
        made |= {"caller": caller} if caller else {}
        output.append({"type": "function_call", "id": new_id("fc"), "status": "completed"} | made)
    response = {
        "id": new_id("resp"),
        "object": "response",
        "created_at": 1,
        "model": body["model"],
        "status": "completed",
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "conversation": conversation and {"id": conversation},
        "usage": _usage(total, read),
    }
    if conversation or body.get("store") is not False:
        kept[conversation or response["id"]] = [*items, *output]
    return list(_events(response)) if body.get("stream") else response


def compact(body):
    rules.check(list(_read_items(body.get("input", []))))
    output = [{"type": "compaction", "id": new_id("cmp"), "encrypted_content": "Hm."}]
    head = {"id": new_id("resp"), "object": "response.compaction", "created_at": 1}
    return head | {"output": output, "usage": _usage(1, 0)}


def _usage(total, read):
    return {
        "input_tokens": total,
        "output_tokens": TOKENS_OUT,
        "total_tokens": total + TOKENS_OUT,
        "input_tokens_details": {"cached_tokens": read, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }


def _events(response):
    begun = response | {"status": "in_progress", "output": [], "usage": None}
    events = [("created", {"response": begun})]
    for index, item in enumerate(response["output"]):
        at = {"output_index": index, "item_id": item["id"]}
        empty = {"message": {"content": []}, "function_call": {"arguments": ""}}
        events.append(("output_item.added", at | {"item": item | empty.get(item["type"], {})}))
        if item["type"] == "message":
            [part], at = item["content"], at | {"content_index": 0, "logprobs": []}
            events.append(("content_part.added", at | {"part": part | {"text": ""}}))
            halves = part["text"][:2], part["text"][2:]
            events += [("output_text.delta", at | {"delta": half}) for half in halves]
            events.append(("output_text.done", at | {"text": part["text"]}))
            events.append(("content_part.done", at | {"part": part}))
        elif item["type"] == "function_call":
            done = {"arguments": item["arguments"], "name": item["name"]}
            events.append(("function_call_arguments.delta", at | {"delta": item["arguments"]}))
            events.append(("function_call_arguments.done", at | done))
        events.append(("output_item.done", at | {"item": item}))
    events.append(("completed", {"response": response}))
    for number, (name, fields) in enumerate(events):
        yield {"type": f"response.{name}", "sequence_number": number} | fields
