"""Gemini's parts, as its REST API spells them and as its Python SDK dumps them."""

from collections.abc import Mapping

from memcon_async.records.readers import _values as values
from memcon_async.records.readers._conversation import Event, Passed, Said, call, result
from memcon_async.records.readers._values import Fields


def read(role: str, part: Fields) -> list[Event] | None:
    if part.get("function_call") is not None:
        made = values.fields("functionCall", part["function_call"])
        return [call(made.get("id"), made.get("name"), made.get("args"))]
    if part.get("function_response") is not None:
        given = values.fields("functionResponse", part["function_response"])
        value = given.get("response")
        failed = isinstance(value, Mapping) and bool(value.get("error"))
        # A response must be an object, so the SDKs wrap whatever a tool gives or raises.
        if isinstance(value, Mapping) and list(value) in (["result"], ["output"], ["error"]):
            [value] = value.values()
        return [result(given.get("id"), given.get("name"), values.text(value), failed)]
    if part.get("tool_call") is not None:  # A tool of the provider's own.
        made = values.fields("toolCall", part["tool_call"])
        tool = made.get("tool_name") or values.text(made.get("tool_type")).lower()
        return [call(made.get("id"), tool, made.get("args"))]
    if part.get("tool_response") is not None:
        given = values.fields("toolResponse", part["tool_response"])
        return [result(given.get("id"), None, values.text(given.get("response")))]
    # LangChain moves what these two hold into the part itself.
    if (code := part.get("executable_code")) is not None:
        code = {"code": code} if isinstance(code, str) else values.fields("executableCode", code)
        return [call(code.get("id"), "code_execution", {"code": code.get("code")})]
    if (ran := part.get("code_execution_result")) is not None:
        ran = {**part, "output": ran} if isinstance(ran, str) else values.fields("its result", ran)
        failed = ran.get("outcome") not in (None, 1, "OUTCOME_OK")
        return [result(ran.get("id"), "code_execution", values.text(ran.get("output")), failed)]
    if part.get("audio_transcription") is not None:
        heard = values.fields("audioTranscription", part["audio_transcription"])
        return [Said(role, values.text(heard.get("text")))]
    held = [key for key, value in part.items() if value is not None and key != "thought_signature"]
    return list(map(Passed, held)) if all(key.endswith("_metadata") for key in held) else None
