"""Write the logs in this folder: the same two conversations, as each SDK records them.

The real clients talk to a scripted server on loopback. To run it, in an environment of its own:

    pip install openai anthropic google-genai boto3 langchain-core pydantic-ai-slim \
        opentelemetry-sdk opentelemetry-exporter-otlp-json-file \
        opentelemetry-instrumentation-openai-v2 "opentelemetry-util-genai<1" \
        opentelemetry-instrumentation-openai langchain langchain-openai langfuse \
        openinference-instrumentation-openai openinference-instrumentation-langchain
    python make.py
"""

import json
import os
import sys
import threading
import time
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    GOOGLE_GENAI_USE_VERTEXAI="false",
    LANGSMITH_TRACING="false",
    PYDANTIC_AI_NO_BANNER="1",
    PYDANTIC_AI_NO_VERSION_CHECK="1",
    OTEL_SEMCONV_STABILITY_OPT_IN="gen_ai_latest_experimental",
    OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT="span_only",
)

import anthropic
import boto3
import langfuse
import openai
import pydantic_ai
from google import genai
from langchain.agents import create_agent
from langchain_core import load as lc_load
from langchain_core import messages as lc
from langchain_core.tools import StructuredTool, ToolException
from langchain_openai import ChatOpenAI
from langfuse.langchain import CallbackHandler
from openinference.instrumentation import langchain as openinference_langchain
from openinference.instrumentation import openai as openinference_openai
from openinference.instrumentation import using_session
from opentelemetry.exporter.otlp.json.file import FileSpanExporter
from opentelemetry.instrumentation import openai as openllmetry
from opentelemetry.instrumentation.openai_v2 import OpenAIInstrumentor
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic_ai.capabilities import Instrumentation
from pydantic_ai.models.instrumented import InstrumentationSettings
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

HERE = Path(__file__).resolve().parent
SYSTEM, KEY, THOUGHT = "You are an airline's agent.", "dummy", "Let me think this over."
# What the user says, each time with the model's replies: a text, and calls of one argument.
CHATS = {
    "chat-1": [
        (
            "Cancel booking Q7 or R2, whichever goes to Zürich.",
            [
                ("I will look.", [("c1", "get_booking", "Q7"), ("c2", "get_booking", "R2")]),
                ("Q7 goes to Zürich. Shall I cancel it?", []),
            ],
        ),
        ("Yes, please.", [("", [("c3", "cancel", "Q7")]), ("It is cancelled.", [])]),
    ],
    "chat-2": [("Cancel booking Z9.", [("", [("c4", "cancel", "Z9")]), ("I found no Z9.", [])])],
}
replies = []


def get_booking(id: str) -> dict:
    return {"id": id, "to": "Zürich" if id == "Q7" else "Oslo"}


def cancel(id: str) -> str:
    if id == "Z9":
        raise LookupError("no such booking")
    return "cancelled"


def run_tool(name, arguments):
    """Return a tool's result, the same as text, and whether it failed."""
    try:
        value = globals()[name](**arguments)
    except LookupError as error:
        return str(error), str(error), True
    return value, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), False


def answer(path, text, calls):
    """Return a reply in the form of the API at this path."""
    said = [text] if text else []
    calls = [(id, name, {"id": value}) for id, name, value in calls]
    if path.endswith("/chat/completions"):
        made = [
            {"id": id, "type": "function", "function": {"name": n, "arguments": json.dumps(a)}}
            for id, n, a in calls
        ]
        message = {"role": "assistant", "content": text or None, "tool_calls": made or None}
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if made else "stop"}
        head = {"id": "r", "object": "chat.completion", "created": 1, "model": "m"}
        return head | {"choices": [choice]}
    if path.endswith("/responses"):
        output = [{"type": "reasoning", "id": "rs", "summary": []}]
        for text in said:
            part = {"type": "output_text", "text": text, "annotations": []}
            output.append({"type": "message", "id": "m", "role": "assistant", "content": [part]})
        output += [
            {"type": "function_call", "call_id": id, "name": name, "arguments": json.dumps(a)}
            | {"id": f"fc_{id}"}
            for id, name, a in calls
        ]
        head = {"id": f"resp_{time.time_ns()}", "object": "response", "model": "m"}
        return head | {"status": "completed", "output": output}
    if path.endswith("/messages"):
        content = [{"type": "thinking", "thinking": THOUGHT, "signature": "s"}]
        content += [{"type": "text", "text": text} for text in said]
        content += [{"type": "tool_use", "id": id, "name": n, "input": a} for id, n, a in calls]
        return {"id": "r", "type": "message", "role": "assistant", "content": content}
    if path.endswith("/converse"):
        content = [{"reasoningContent": {"reasoningText": {"text": THOUGHT}}}]
        content += [{"text": text} for text in said]
        content += [{"toolUse": {"toolUseId": id, "name": n, "input": a}} for id, n, a in calls]
        return {"output": {"message": {"role": "assistant", "content": content}}}
    parts = [{"text": THOUGHT, "thought": True}, *({"text": text} for text in said)]
    parts += [{"functionCall": {"name": name, "args": a}} for _, name, a in calls]
    return {"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}]}


class Provider(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        body = json.dumps(answer(self.path, *replies.pop(0))).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


def turns(id):
    """Yield what the user says. The model is to be asked until `replies` is empty."""
    for text, answers in CHATS[id]:
        replies[:] = answers
        yield text


def openai_chat(url, id):
    client = openai.OpenAI(base_url=url, api_key=KEY)
    messages = [{"role": "system", "content": SYSTEM}]
    for text in turns(id):
        messages.append({"role": "user", "content": text})
        while replies:
            reply = client.chat.completions.create(model="m", messages=messages).choices[0].message
            messages.append(reply.model_dump())
            for call in reply.tool_calls or []:
                _, result, _ = run_tool(call.function.name, json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return {"messages": messages}


def long_chat(url):
    """Twenty calls. The model is asked for the last six, by when a span has too many attributes."""
    client = openai.OpenAI(base_url=url, api_key=KEY)
    messages = [{"role": "user", "content": "Check every booking."}]
    for id in map(str, range(20)):
        replies[:] = [("", [(id, "get_booking", id)])]
        reply = answer("/chat/completions", *replies[0])["choices"][0]["message"]
        if int(id) >= 14:
            client.chat.completions.create(model="m", messages=messages)
        messages += [reply, {"role": "tool", "tool_call_id": id, "content": "ok"}]


def openai_responses(url, id):
    client, items = openai.OpenAI(base_url=url, api_key=KEY), []
    for text in turns(id):
        items.append({"role": "user", "content": text})
        while replies:
            output = client.responses.create(model="m", instructions=SYSTEM, input=items).output
            items += [item.model_dump() for item in output]
            for call in (item for item in output if item.type == "function_call"):
                _, result, _ = run_tool(call.name, json.loads(call.arguments))
                items.append(
                    {"type": "function_call_output", "call_id": call.call_id, "output": result}
                )
    return {"instructions": SYSTEM, "input": items}


def anthropic_messages(url, id):
    client, messages = anthropic.Anthropic(base_url=url, api_key=KEY), []
    for text in turns(id):
        messages.append({"role": "user", "content": text})
        while replies:
            reply = client.messages.create(
                model="m", max_tokens=9, system=SYSTEM, messages=messages
            )
            messages.append(reply.model_dump(include={"role", "content"}))
            results = []
            for call in (block for block in reply.content if block.type == "tool_use"):
                _, result, failed = run_tool(call.name, call.input)
                block = {"type": "tool_result", "tool_use_id": call.id, "content": result}
                results.append(block | {"is_error": failed})
            messages += [{"role": "user", "content": results}] if results else []
    return {"system": SYSTEM, "messages": messages}


def gemini(url, id, **dump):
    client = genai.Client(vertexai=False, api_key=KEY, http_options={"base_url": url})
    config = {"system_instruction": SYSTEM, "tools": [get_booking, cancel]}
    chat = client.chats.create(model="m", config=config)
    for text in turns(id):
        chat.send_message(text)
    contents = [content.model_dump(mode="json", **dump) for content in chat.get_history()]
    return {"systemInstruction" if dump else "system_instruction": SYSTEM, "contents": contents}


def gemini_rest(url, id):
    return gemini(url, id, by_alias=True, exclude_none=True)


def gemini_oddities():
    """A tool that ran at the provider, and a reply with nothing in it."""
    types, search = genai.types, {"id": "s", "tool_type": "GOOGLE_SEARCH_WEB"}
    parts = [
        types.Part(tool_call=types.ToolCall(**search, args={"queries": ["Q7"]})),
        types.Part(tool_response=types.ToolResponse(**search, response={"found": 1})),
    ]
    said = types.UserContent("Find Q7."), types.Content(role="model"), types.ModelContent(parts)
    return {"contents": [content.model_dump(mode="json", exclude_none=True) for content in said]}


def bedrock(url, id):
    keys = {"aws_access_key_id": KEY, "aws_secret_access_key": KEY}
    client = boto3.client("bedrock-runtime", "us-east-1", endpoint_url=url, **keys)
    request = {"system": [{"text": SYSTEM}], "messages": []}
    for text in turns(id):
        request["messages"].append({"role": "user", "content": [{"text": text}]})
        while replies:
            reply = client.converse(modelId="m", **request)["output"]["message"]
            request["messages"].append(reply)
            results = []
            for call in (block["toolUse"] for block in reply["content"] if "toolUse" in block):
                value, _, failed = run_tool(call["name"], call["input"])
                result = {
                    "toolUseId": call["toolUseId"],
                    "content": [{"text" if isinstance(value, str) else "json": value}],
                    "status": "error" if failed else "success",
                }
                results.append({"toolResult": result})
            request["messages"] += [{"role": "user", "content": results}] if results else []
    return request


def langchain(id):
    messages = [lc.SystemMessage(SYSTEM)]
    for text, answers in CHATS[id]:
        messages.append(lc.HumanMessage(text))
        for reply, made in answers:
            # As from ChatAnthropic: each call is in the content, and again in `tool_calls`.
            content = answer("/messages", reply, made)["content"]
            calls = [{"id": id, "name": name, "args": {"id": value}} for id, name, value in made]
            messages.append(lc.AIMessage(content, tool_calls=calls))
            for call in calls:
                _, result, failed = run_tool(call["name"], call["args"])
                status = "error" if failed else "success"
                messages.append(lc.ToolMessage(result, tool_call_id=call["id"], status=status))
    return messages


def langchain_to_dict(url, id):
    return {"messages": lc.messages_to_dict(langchain(id))}


def langchain_dumpd(url, id):
    return {"messages": lc_load.dumpd(langchain(id))}


def langchain_model_dump(url, id):
    return {"messages": [message.model_dump() for message in langchain(id)]}


def pydantic_ai_messages(url, id, capabilities=()):
    model = OpenAIChatModel("m", provider=OpenAIProvider(base_url=url, api_key=KEY))
    agent = pydantic_ai.Agent(model, instructions=SYSTEM, capabilities=capabilities)
    agent.tool_plain(get_booking)

    @agent.tool_plain(name="cancel")
    def cancel_or_fail(id: str) -> str:
        value, _, failed = run_tool("cancel", {"id": id})
        if failed:
            raise pydantic_ai.ToolFailed(value)
        return value

    history = []
    for text in turns(id):
        result = agent.run_sync(text, message_history=history, conversation_id=id)
        history = result.all_messages()
    return result.all_messages_json().decode()


def langchain_agent(url, id, **config):
    def cancel_or_fail(id: str) -> str:
        value, _, failed = run_tool("cancel", {"id": id})
        if failed:
            raise ToolException(value)
        return value

    tools = [
        StructuredTool.from_function(tool, name=name, description=name, handle_tool_error=True)
        for name, tool in (("get_booking", get_booking), ("cancel", cancel_or_fail))
    ]
    model = ChatOpenAI(model="m", base_url=url, api_key=KEY)
    agent, messages = create_agent(model, tools, system_prompt=SYSTEM), []
    for text in turns(id):
        messages = agent.invoke({"messages": [*messages, ("user", text)]}, config)["messages"]


def langfuse_export(url):
    """Its SDK makes the spans. They are laid out here as its server documents its export."""
    spans = InMemorySpanExporter()
    keys = {"public_key": KEY, "secret_key": KEY, "base_url": url}
    client = langfuse.Langfuse(**keys, span_exporter=spans, tracer_provider=TracerProvider())
    for id in CHATS:
        with langfuse.propagate_attributes(session_id=id):
            langchain_agent(url, id, callbacks=[CallbackHandler()])
    client.flush()
    for span in spans.get_finished_spans():
        given = {key.removeprefix("langfuse.observation."): v for key, v in span.attributes.items()}
        row = {
            "id": f"{span.context.span_id:016x}",
            "trace_id": f"{span.context.trace_id:032x}",
            "parent_observation_id": f"{span.parent.span_id:016x}" if span.parent else "",
            "type": given["type"].upper(),
            "name": span.name,
            "start_time": f"{datetime.fromtimestamp(span.start_time / 1e9, UTC):%F %T.%f}",
            "level": given.get("level", "DEFAULT"),
            "user_id": given.get("user.id", ""),
            "session_id": given.get("session.id", ""),
        }
        texts = {key: given.get(key, "") for key in ("input", "output", "status_message")}
        yield json.dumps(row | texts)


@contextmanager
def tracing(name):
    path = HERE / f"{name}.jsonl"
    with path.open("w", encoding="utf-8") as file:
        provider = TracerProvider(resource=Resource({"service.name": "desk"}))
        provider.add_span_processor(SimpleSpanProcessor(FileSpanExporter(stream=file)))
        yield provider
        provider.shutdown()
    # A failed tool's span holds a traceback, which names this machine's folders.
    text = path.read_text(encoding="utf-8").replace(sys.prefix, "venv").replace(f"{HERE}/", "")
    path.write_text(text, encoding="utf-8")


def write(name, lines):
    (HERE / f"{name}.jsonl").write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def main(url):
    for make in (
        *(openai_chat, openai_responses, anthropic_messages, gemini, gemini_rest, bedrock),
        *(langchain_to_dict, langchain_dumpd, langchain_model_dump),
    ):
        write(make.__name__, [json.dumps({"id": id} | make(url, id)) for id in CHATS])
    write("pydantic_ai_messages", [pydantic_ai_messages(url, id) for id in CHATS])
    with tracing("otlp_pydantic_ai") as provider:  # A trace for each turn, with spans for tools.
        traced = Instrumentation(InstrumentationSettings(tracer_provider=provider))
        for id in CHATS:
            pydantic_ai_messages(url, id, [traced])
    with tracing("otlp_openai") as provider:  # A trace for each chat, and one that is no chat.
        OpenAIInstrumentor().instrument(tracer_provider=provider)
        tracer = provider.get_tracer("desk")
        for id in CHATS:
            with tracer.start_as_current_span("ticket", attributes={"session.id": id}):
                openai_chat(url, id)
        tracer.start_span("GET /health").end()
        OpenAIInstrumentor().uninstrument()
    for name, instrumentor, chat in (
        ("openinference_openai", openinference_openai.OpenAIInstrumentor(), openai_chat),
        (
            "openinference_openai_responses",
            openinference_openai.OpenAIInstrumentor(),
            openai_responses,
        ),
        (
            "openinference_langchain",
            openinference_langchain.LangChainInstrumentor(),
            langchain_agent,
        ),
        ("openllmetry_openai_responses", openllmetry.OpenAIInstrumentor(), openai_responses),
    ):
        with tracing(name) as provider:
            instrumentor.instrument(tracer_provider=provider)
            for id in CHATS:
                if name.startswith("openinference"):
                    session = using_session(id)
                else:
                    tracer = provider.get_tracer("desk")
                    session = tracer.start_as_current_span("ticket", attributes={"session.id": id})
                with session:
                    chat(url, id)
            instrumentor.uninstrument()
    with tracing("odd/openinference_long") as provider:
        openinference_openai.OpenAIInstrumentor().instrument(tracer_provider=provider)
        long_chat(url)
        openinference_openai.OpenAIInstrumentor().uninstrument()
    write("odd/gemini", [json.dumps(gemini_oddities())])
    write("langfuse", list(langfuse_export(url)))


if __name__ == "__main__":
    with HTTPServer(("127.0.0.1", 0), Provider) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        main(f"http://127.0.0.1:{server.server_port}")
