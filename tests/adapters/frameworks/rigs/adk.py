import json

from google.adk.agents import LlmAgent, RunConfig
from google.adk.agents.context_cache_config import ContextCacheConfig
from google.adk.agents.run_config import StreamingMode
from google.adk.apps import App
from google.adk.events import Event
from google.adk.integrations.openai import OpenAILlm, OpenAIResponsesLlm
from google.adk.models.anthropic_llm import AnthropicLlm
from google.adk.models.google_llm import Gemini
from google.adk.plugins import BasePlugin
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from google.adk.tools import FunctionTool
from google.genai import Client
from google.genai.types import Content, FunctionResponse, HttpOptions, HttpRetryOptions, Part

from memcon_adapters.adk import MemConPlugin, episode_id
from tests.adapters.frameworks.rigs import CLAUDE, GPT, anthropic_client, openai_client, redacted
from tests.adapters.frameworks.support import Tools


def model(script, api="gemini", retries=0):
    if api == "gemini":
        plain = {"verify": False, "trust_env": False}
        http = HttpOptions(base_url=script.url, client_args=plain, async_client_args=plain)
        if retries:
            http.retry_options = HttpRetryOptions(attempts=2, initial_delay=0.01, jitter=0.01)
        client = Client(vertexai=False, api_key=script.key, http_options=http)
        return Gemini(model="gemini-3-pro", client=client)
    if api == "anthropic":
        client = anthropic_client(script).with_options(max_retries=retries)
        return AnthropicLlm(model=CLAUDE, client=client)
    kind = OpenAIResponsesLlm if api == "responses" else OpenAILlm
    return kind(model=GPT, client=openai_client(script).with_options(max_retries=retries))


def redactor(callback_context, llm_request):
    dumps = [redacted(content.model_dump_json()) for content in llm_request.contents]
    llm_request.contents = list(map(Content.model_validate_json, dumps))


class Redactor(BasePlugin):
    async def before_model_callback(self, *, callback_context, llm_request):
        redactor(callback_context, llm_request)


class Rig:
    def __init__(
        self,
        memcon,
        script,
        *,
        name="clerk",
        api="gemini",
        retry=False,
        approval=False,
        redact=None,
        memory=True,
        **options,
    ):
        self.tools = Tools()
        *tools, pay = self.tools.used_by(script)
        self.agent = LlmAgent(
            name=name,
            model=model(script, api, int(retry)),
            instruction="Be brief.",
            tools=[*tools, FunctionTool(pay, require_confirmation=approval)],
            before_model_callback=redactor if redact == "after" else None,
        )
        plugins = [Redactor("redactor")] * (redact == "before")
        self.serve(self.agent, *plugins, *[MemConPlugin(memcon, **options)] * memory)

    def serve(self, root, *plugins):
        self.sessions = InMemorySessionService()
        app = App(name="desk", root_agent=root, plugins=list(plugins))
        if isinstance(self.agent.model, AnthropicLlm):
            app.context_cache_config = ContextCacheConfig()
        self.runner = Runner(app=app, session_service=self.sessions, auto_create_session=True)

    @staticmethod
    def chat_of(context):
        return context.session.id

    @staticmethod
    def answer_of(event):
        return event.content.parts[-1].text

    @staticmethod
    def picture(text):
        return [Part.from_bytes(data=b"\0", mime_type="image/png"), *[Part(text=text)] * bool(text)]

    async def run(self, prompt, *, chat="ann", stream=False):
        said = Content(
            role="user", parts=prompt if isinstance(prompt, list) else [Part(text=prompt)]
        )
        config = RunConfig(streaming_mode=StreamingMode.SSE if stream else StreamingMode.NONE)
        events = self.runner.run_async(
            user_id="u", session_id=chat, new_message=said, run_config=config
        )
        self.events = [event async for event in events]
        return next(filter(None, map(episode_id, reversed(self.events))), None)

    async def answer(self, approved, reason=None, **how):
        [id] = [id for event in self.events for id in event.long_running_tool_ids or ()]
        verdict = {"confirmed": approved, "payload": reason and {"reason": reason}}
        answer = FunctionResponse(id=id, name="adk_request_confirmation", response=verdict)
        return await self.run([Part(function_response=answer)], **how)

    async def saved(self):
        saved = {}
        for it in (await self.sessions.list_sessions(app_name="desk")).sessions:
            session = await self.sessions.get_session(
                app_name="desk", user_id="u", session_id=it.id
            )
            saved[it.id] = [event.model_dump_json(exclude_none=True) for event in session.events]
        return saved

    async def load(self, saved):
        for chat, events in saved.items():
            session = await self.sessions.create_session(
                app_name="desk", user_id="u", session_id=chat
            )
            for event in events:
                await self.sessions.append_event(session, Event.model_validate_json(event))

    async def shown(self):
        return json.dumps(await self.saved())
