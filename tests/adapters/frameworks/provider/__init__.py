"""Anthropic Messages, OpenAI chat and Responses and Gemini on loopback, for the real clients.

Only what the model says is scripted. A request that a provider would refuse gets a 400.
"""

from tests.adapters.frameworks.provider.rules import Block, Prompt
from tests.adapters.frameworks.provider.script import Call, Outage, Script, call
from tests.adapters.frameworks.provider.server import Server

__all__ = ["Block", "Call", "Outage", "Prompt", "Script", "Server", "call"]
