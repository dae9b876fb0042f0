"""The items of OpenAI's Responses API, bar its messages, which are read as chat messages."""

from collections.abc import Iterator, Sequence
from typing import Any

from memcon_async.records._requests import REJECTED
from memcon_async.records.readers import _values as values
from memcon_async.records.readers._conversation import Event, call, result
from memcon_async.records.readers._values import Fields
from memcon_async.records.readers.formats._content import result_text, unsaid

_STEPS = ("_call", "_call_output", "tool_search_output", "program", "program_output")
_ARGUMENTS = ("action", "actions", "operation", "queries", "code", "revised_prompt")
_OUTPUTS = ("output", "outputs", "results", "tools", "error")


def fits(item: Fields) -> bool:
    kind = item.get("type")
    return isinstance(kind, str) and (
        unsaid(kind) is not None or ("role" not in item and kind.endswith(_STEPS))
    )


def read(item: Fields) -> Iterator[Event]:
    kind, id = item["type"], values.first(item, "call_id", "id")
    if (events := unsaid(kind)) is not None:
        yield from events
        return
    if kind.endswith(("_call", "program")):
        # A tool of the provider's own is named by the item's type.
        own = {key: item[key] for key in _ARGUMENTS if item.get(key) is not None}
        unnamed = kind not in ("function_call", "tool_call") and kind.removesuffix("_call")
        yield call(id, item.get("name") or unnamed, values.first(item, "arguments", "input") or own)
    output = item.get("result") if kind == "program_output" else values.first(item, *_OUTPUTS)
    failed = values.failed(item) or bool(item.get("error"))
    if kind == "shell_call_output" and isinstance(output, list):
        ends = [values.fields("its output", each).get("outcome") for each in output]
        failed |= any(end not in (None, {"type": "exit", "exit_code": 0}) for end in ends)
    if kind.endswith("_output") or output is not None or failed:
        yield result(id, None, result_text(output), failed)


def with_refusals(items: Sequence[Any]) -> Iterator[Any]:
    """Yield the items, with each call to an MCP server that the user denied as a failed one."""
    asked = {}
    for item in items:
        kind = item.get("type") if isinstance(item, dict) else None
        if kind == "mcp_approval_request":
            asked[str(item.get("id"))] = item
        denied = kind == "mcp_approval_response" and item.get("approve") is False
        if denied and (made := asked.get(str(item.get("approval_request_id")))):
            error = f"{REJECTED} {values.text(item.get('reason'))}".strip()
            yield made | {"type": "mcp_call", "error": error}
        else:
            yield item
