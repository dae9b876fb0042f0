import json

from pydantic_ai import Agent, BinaryContent, RetryModelRequest, capture_run_messages
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai.usage import RequestUsage

from memcon_adapters.pydantic_ai import MemConCapability, episode_id
from tests.adapters.frameworks.script import TOKENS_IN, TOKENS_OUT, Tools


def model(script):
    async def calls(messages, info):
        parts = [part for message in messages for part in message.parts]
        seen = [
            (p.part_kind.removesuffix("-prompt"), str(getattr(p, "content", ""))) for p in parts
        ]
        return await script.reply(info.instructions, seen)

    async def respond(messages, info):
        parts = [ToolCallPart(*call) for call in await calls(messages, info)]
        usage = RequestUsage(input_tokens=TOKENS_IN, output_tokens=TOKENS_OUT)
        return ModelResponse(parts or [TextPart("done")], usage=usage)

    async def stream(messages, info):
        made = await calls(messages, info)
        for index, c in enumerate(made):
            yield {index: DeltaToolCall(c.name, json.dumps(c.arguments), tool_call_id=c.id)}
        if not made:
            yield "done"

    return FunctionModel(respond, stream_function=stream)


class Retry(AbstractCapability):
    async def on_model_request_error(self, ctx, *, request_context, error):
        raise RetryModelRequest


class Rig:
    def __init__(self, memcon, script, *, name="clerk", retry=False, remote=False, **options):
        self.tools = Tools()
        self.messages = {}
        self.agent = Agent(
            model(script),
            name=name,
            instructions="Be brief.",
            tools=self.tools.all(),
            capabilities=[*([Retry()] if retry else []), MemConCapability(memcon, **options)],
            model_settings={"openai_conversation_id": "conv_1"} if remote else None,
        )

    @staticmethod
    def user_of(ctx):
        return ctx.deps

    @staticmethod
    def answer_of(result):
        return result.output

    @staticmethod
    def picture(text):
        return [BinaryContent(b"\0", media_type="image/png"), *([text] if text else [])]

    async def run(self, prompt, *, user="ann", stream=False):
        options = {"deps": user, "message_history": self.messages.get(user)}
        with capture_run_messages() as self.messages[user]:
            if not stream:
                return episode_id(await self.agent.run(prompt, **options))
            async with self.agent.run_stream(prompt, **options) as result:
                await result.get_output()
            return episode_id(result)

    async def history(self):
        return repr(self.messages)
