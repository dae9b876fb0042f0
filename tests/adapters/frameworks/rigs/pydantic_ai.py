from dataclasses import replace

from pydantic_ai import (
    Agent,
    BinaryContent,
    DeferredToolRequests,
    DeferredToolResults,
    ModelMessagesTypeAdapter,
    RetryModelRequest,
    Tool,
    ToolDenied,
    capture_run_messages,
)
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

from memcon_adapters.pydantic_ai import MemConCapability, episode_id
from tests.adapters.frameworks.rigs import (
    CLAUDE,
    GPT,
    anthropic_client,
    listed,
    openai_client,
    redacted,
)
from tests.adapters.frameworks.support import Tools

HELD = {
    None: {},
    "previous": {"openai_previous_response_id": "auto"},
    "conversation": {"openai_conversation_id": "conv_1"},
}


def model(script, api="chat"):
    if api == "anthropic":
        provider = AnthropicProvider(anthropic_client=anthropic_client(script))
        return AnthropicModel(CLAUDE, provider=provider, settings={"anthropic_cache": True})
    kind = OpenAIResponsesModel if api == "responses" else OpenAIChatModel
    return kind(GPT, provider=OpenAIProvider(openai_client=openai_client(script)))


class Retry(AbstractCapability):
    async def on_model_request_error(self, ctx, *, request_context, error):
        raise RetryModelRequest


class Redactor(AbstractCapability):
    def get_ordering(self):
        return CapabilityOrdering(position="innermost")

    async def prepare_model_request(self, ctx, request_context):
        def clean(part):
            is_text = isinstance(getattr(part, "content", None), str)
            return replace(part, content=redacted(part.content)) if is_text else part

        messages = [replace(m, parts=list(map(clean, m.parts))) for m in request_context.messages]
        return replace(request_context, messages=messages)


class Rig:
    def __init__(
        self,
        memcon,
        script,
        *,
        name="clerk",
        api="chat",
        held=None,
        retry=False,
        approval=False,
        redact=None,
        memory=True,
        **options,
    ):
        self.tools = Tools()
        self.messages = {}
        self.held = held
        *tools, pay = self.tools.used_by(script)
        adapter = listed([MemConCapability(memcon, **options)] * memory, Redactor(), redact)
        self.agent = Agent(
            model(script, api),
            name=name,
            instructions="Be brief.",
            output_type=[str, DeferredToolRequests],
            tools=[*tools, Tool(pay, requires_approval=approval)],
            capabilities=[*[Retry()] * retry, *adapter],
            model_settings=HELD[held],
        )

    @staticmethod
    def chat_of(ctx):
        return ctx.deps

    @staticmethod
    def answer_of(result):
        return result.output

    @staticmethod
    def picture(text):
        return [BinaryContent(b"\0", media_type="image/png"), *([text] if text else [])]

    async def run(self, prompt, *, chat="ann", stream=False, **more):
        history = None if self.held == "conversation" else self.messages.get(chat)
        options = {"deps": chat, "message_history": history, **more}
        with capture_run_messages() as self.messages[chat]:
            if not stream:
                return episode_id(await self.agent.run(prompt, **options))
            async with self.agent.run_stream(prompt, **options) as result:
                await result.get_output()
            return episode_id(result)

    async def answer(self, approved, reason=None, *, chat="ann", stream=False):
        asked = [
            call for message in self.messages[chat] for call in getattr(message, "tool_calls", [])
        ]
        verdict = ToolDenied(reason) if reason else approved
        results = DeferredToolResults(approvals={asked[-1].tool_call_id: verdict})
        return await self.run(None, chat=chat, stream=stream, deferred_tool_results=results)

    async def saved(self):
        dump = ModelMessagesTypeAdapter.dump_json
        return {chat: dump(messages).decode() for chat, messages in self.messages.items()}

    async def load(self, saved):
        read = ModelMessagesTypeAdapter.validate_json
        self.messages = {chat: read(data) for chat, data in saved.items()}

    async def shown(self):
        return repr([m.parts for messages in self.messages.values() for m in messages])
