import json
from dataclasses import replace

from agents import (
    Agent,
    ModelBehaviorError,
    ModelRetrySettings,
    ModelSettings,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
    RunConfig,
    Runner,
    RunState,
    function_tool,
)

from memcon_adapters.openai_agents import MemConRunner, episode_id
from tests.adapters.frameworks.rigs import GPT, openai_client, redacted
from tests.adapters.frameworks.support import Tools


def model(script, api="chat"):
    kind = OpenAIResponsesModel if api == "responses" else OpenAIChatCompletionsModel
    return kind(GPT, openai_client(script))


class Session:
    """Keeps items as JSON, as the SDK's own sessions do, but without their threads."""

    session_settings = None

    def __init__(self, session_id, items=()):
        self.session_id = session_id
        self.items = list(items)

    async def get_items(self, limit=None):
        return [json.loads(item) for item in self.items]

    async def add_items(self, items):
        self.items += map(json.dumps, items)

    async def pop_item(self):
        return json.loads(self.items.pop()) if self.items else None

    async def clear_session(self):
        self.items.clear()


def redactor(data):
    return replace(data.model_data, input=json.loads(redacted(json.dumps(data.model_data.input))))


class Rig:
    unknown_tool_error = ModelBehaviorError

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
        self.sessions = {}
        self.previous = {}
        self.held = held
        self.runner = MemConRunner(memcon, **options) if memory else Runner
        self.config = RunConfig(call_model_input_filter=redactor if redact else None)
        again = ModelRetrySettings(1, {"initial_delay": 0, "jitter": False}, lambda _: True)
        *tools, pay = self.tools.used_by(script)
        self.agent = Agent(
            name,
            instructions="Be brief.",
            model=model(script, api),
            tools=[*map(function_tool, tools), function_tool(pay, needs_approval=approval)],
            model_settings=ModelSettings(retry=again if retry else None),
        )

    @staticmethod
    def chat_of(context):
        return context["chat"]

    @staticmethod
    def answer_of(result):
        return result.final_output

    @staticmethod
    def picture(text):
        image = {"type": "input_image", "image_url": "data:image/png;base64,AAAA"}
        said = [{"type": "input_text", "text": text}] if text else []
        return [{"role": "user", "content": [image, *said]}]

    async def run(self, prompt, *, chat="ann", stream=False):
        options = {"run_config": self.config, "max_turns": 20}
        if not isinstance(prompt, RunState):
            options["context"] = {"chat": chat}
        if self.held is None:
            options["session"] = self.sessions.setdefault(chat, Session(chat))
        elif isinstance(prompt, RunState):
            pass  # It knows where the provider keeps the history.
        elif self.held == "conversation":
            options["conversation_id"] = "conv_1"
        else:
            options["previous_response_id"] = self.previous.get(chat)
            options["auto_previous_response_id"] = True
        if stream:
            async with self.runner.run_streamed(self.agent, prompt, **options) as self.result:
                async for _ in self.result.stream_events():
                    pass
        else:
            self.result = await self.runner.run(self.agent, prompt, **options)
        self.previous[chat] = self.result.last_response_id
        return episode_id(self.result)

    async def answer(self, approved, reason=None, **how):
        state = await RunState.from_string(self.agent, self.result.to_state().to_string())
        [call] = state.get_interruptions()
        state.approve(call) if approved else state.reject(call, rejection_message=reason)
        return await self.run(state, **how)

    async def saved(self):
        return [{chat: session.items for chat, session in self.sessions.items()}, self.previous]

    async def load(self, saved):
        self.sessions = {chat: Session(chat, items) for chat, items in saved[0].items()}
        self.previous = saved[1]

    async def shown(self):
        items = [item for session in self.sessions.values() for item in await session.get_items()]
        items += self.result.to_input_list()
        return repr([(item.get("content"), item.get("output")) for item in items])
