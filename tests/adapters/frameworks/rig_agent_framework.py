from agent_framework import (
    Agent,
    AgentSession,
    BaseChatClient,
    ChatMiddleware,
    ChatMiddlewareLayer,
    ChatResponse,
    ChatResponseUpdate,
    Content,
    FunctionInvocationLayer,
    InMemoryHistoryProvider,
    Message,
)

from memcon_adapters.agent_framework import MemConProvider, episode_id
from tests.adapters.frameworks.script import TOKENS_IN, TOKENS_OUT, Tools

USAGE = {"input_token_count": TOKENS_IN, "output_token_count": TOKENS_OUT}


class Client(FunctionInvocationLayer, ChatMiddlewareLayer, BaseChatClient):
    def __init__(self, script, **options):
        super().__init__(**options)
        self.script = script

    def _inner_get_response(self, *, messages, stream, options, **kwargs):
        async def contents():
            seen = [(m.role, m.text) for m in messages]
            calls = await self.script.reply(options.get("instructions"), seen)
            made = [Content.from_function_call(c.id, c.name, arguments=c.arguments) for c in calls]
            return made or [Content.from_text("done")]

        async def response():
            reply = Message("assistant", await contents())
            return ChatResponse(messages=[reply], usage_details=USAGE)

        async def updates():
            for content in [*await contents(), Content.from_usage(USAGE)]:
                yield ChatResponseUpdate(role="assistant", contents=[content])

        return self._build_response_stream(updates()) if stream else response()


class Retry(ChatMiddleware):
    async def process(self, context, call_next):
        try:
            await call_next()
        except ConnectionError:
            await call_next()


class Rig:
    def __init__(
        self, memcon, script, *, name="clerk", retry=False, remote=False, eager=False, **options
    ):
        self.tools = Tools()
        self.sessions = {}
        self.streamed = []
        history = InMemoryHistoryProvider(store_context_messages=True)
        self.agent = Agent(
            Client(script),
            "Be brief.",
            name=name,
            tools=self.tools.all(),
            middleware=[Retry()] if retry else [],
            context_providers=[history, MemConProvider(memcon, **options)],
            default_options={"store": remote},
            require_per_service_call_history_persistence=eager,
        )

    @staticmethod
    def user_of(session):
        return session.session_id

    @staticmethod
    def answer_of(response):
        return response.text

    @staticmethod
    def picture(text):
        return Message("user", [Content.from_data(b"\0", "image/png"), *([text] if text else [])])

    async def run(self, prompt, *, user="ann", stream=False):
        session = self.sessions.setdefault(user, AgentSession(session_id=user))
        if not stream:
            return episode_id(await self.agent.run(prompt, session=session))
        updates = self.agent.run(prompt, session=session, stream=True)
        self.streamed += [update.text async for update in updates]
        return episode_id(await updates.get_final_response())

    async def history(self):
        return repr([[session.to_dict() for session in self.sessions.values()], self.streamed])
