"""Each framework's agent behind one interface, with its real client pointed at a script.

`Rig(memcon, script, **options)` gives the adapter the options that it does not take itself:

    api: `anthropic`, `chat`, `responses`, or for ADK `gemini`.
    held: `previous` or `conversation`, to leave the history with the provider.
    retry: The framework tries a model call again after an outage.
    approval: The tool `pay` waits for `answer`.
    redact: `before` or `after`, to list a redactor of e-mail addresses on that side of the adapter.
    memory: False leaves the adapter out.

`run(prompt, chat=...)` is one turn of the conversation that `chat` names. `saved()` gives the
conversations as JSON for `load`, and `shown()` the text that an application could show its user.
"""

import importlib.util

import anthropic
import httpx2
import openai

HOLDING = ["langchain", "agent_framework", "pydantic_ai", "openai_agents"]
"""These can leave a conversation's history with OpenAI."""
PAUSING = [*HOLDING, "adk"]
"""These can end a run to have a person approve a call."""
HAS_CREWAI = importlib.util.find_spec("crewai") is not None
"""It pins older clients, so `make test-crewai` gives it an environment of its own."""
FRAMEWORKS = PAUSING + ["crewai"] * HAS_CREWAI
CLAUDE, GPT = "claude-sonnet-5-6", "gpt-5.2"


def http_client():
    return httpx2.AsyncClient(verify=False, trust_env=False)  # Loading certificates is slow.


def openai_client(script):
    return openai.AsyncOpenAI(
        base_url=f"{script.url}/v1", api_key=script.key, max_retries=0, http_client=http_client()
    )


def anthropic_client(script):
    return anthropic.AsyncAnthropic(
        base_url=script.url, api_key=script.key, max_retries=0, http_client=http_client()
    )


def redacted(text):
    return text.replace("ann@example.com", "[address]")


def listed(adapter, redactor, side):
    return {None: adapter, "before": [redactor, *adapter], "after": [*adapter, redactor]}[side]
