"""SWE-agent's trajectories. The steps are listed, and the issue is inside the first prompt."""

import re
from typing import Any

from memcon_async.errors import UsageError
from memcon_async.records.readers import _values as values
from memcon_async.records.readers._values import Fields
from memcon_async.records.readers.formats._content import result_text

_ISSUE = re.compile(
    r"(?s)(?:\bISSUE:|<pr_description>)(.*?)(?:\nINSTRUCTIONS:|</pr_description>|\Z)"
)


def fits(record: Fields) -> bool:
    listed = record.get("trajectory")
    return isinstance(listed, list) and "history" in record and "messages" not in record


def as_run(record: Fields) -> dict[str, Any]:
    """Return the task and the steps. Whether the patch was right is not in the file."""
    history = (values.fields("a message", it) for it in values.listed("history", record["history"]))
    asked = next((it for it in history if it.get("role") == "user" and not it.get("is_demo")), None)
    if asked is None:
        raise UsageError("its history has no user message to take as its task")
    prompt = result_text(asked.get("content"))
    issue = _ISSUE.search(prompt)
    steps = [values.fields("a step", step) for step in record["trajectory"]]
    return {
        "task": (issue[1] if issue else prompt).strip(),
        "steps": [
            {"observation": ""} | step | {"action": values.text(step["action"]).strip()}
            if "action" in step
            else step
            for step in steps
            if step.get("action") != ""  # The agent gave up, or its reply was not understood.
        ],
    }
