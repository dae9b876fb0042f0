"""LangChain's messages, from `messages_to_dict`, `dumpd` or `model_dump`."""

from typing import Any

from memcon_async.records.readers import _values as values
from memcon_async.records.readers._values import Fields

_ROLES = ("human", "ai", "system", "tool", "function", "chat")


def fits(message: Fields) -> bool:
    return "lc" in message or (
        _role(message.get("type")) in _ROLES and ("content" in message or "data" in message)
    )


def as_chat(message: Fields) -> dict[str, Any]:
    """Return the message as a chat's, which differs only in how it gives its role."""
    kind = message.get("type")
    if "lc" in message:  # Its `id` is the path of its class.
        kind = [None, *values.listed("its id", message.get("id"))][-1]
    body = values.fields("it", values.first(message, "kwargs", "data") or message)
    # Older versions left a provider's calls here.
    extra = values.fields("additional_kwargs", body.get("additional_kwargs") or {})
    if not body.get("tool_calls") and not body.get("invalid_tool_calls"):
        body |= {key: extra[key] for key in ("tool_calls", "function_call") if key in extra}
    if "lc_source" in extra:  # Middleware wrote it, as it does a summary. No user did.
        return body | {"role": "system"}
    return body | {"role": body.get("role") or _role(kind)}


def _role(kind: object) -> str:
    return str(kind).strip().removesuffix("Chunk").removesuffix("Message").lower()
