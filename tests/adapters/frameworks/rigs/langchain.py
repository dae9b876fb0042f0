import httpx2
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ModelRetryMiddleware,
    wrap_model_call,
)
from langchain_anthropic import ChatAnthropic
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from langchain_core.messages import HumanMessage, messages_from_dict, messages_to_dict
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from memcon_adapters.langchain import MemConMiddleware, episode_id
from tests.adapters.frameworks.rigs import CLAUDE, GPT, http_client, listed, redacted
from tests.adapters.frameworks.support import Tools


def model(script, api="chat", held=None):
    if api == "anthropic":
        return ChatAnthropic(model=CLAUDE, base_url=script.url, api_key=script.key, max_retries=0)
    return ChatOpenAI(
        model=GPT,
        base_url=f"{script.url}/v1",
        api_key=script.key,
        max_retries=0,
        http_client=httpx2.Client(verify=False, trust_env=False),
        http_async_client=http_client(),
        http_socket_options=(),
        stream_usage=True,
        use_responses_api=api == "responses",
        use_previous_response_id=held == "previous",
        model_kwargs={"conversation": "conv_1"} if held == "conversation" else {},
    )


@wrap_model_call
async def redactor(request, handler):
    messages = [m.model_copy(update={"content": redacted(m.text)}) for m in request.messages]
    return await handler(request.override(messages=messages))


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
        self.chats = set()
        self.streamed = []
        self.loaded = {}
        middleware = [ModelRetryMiddleware(initial_delay=0, jitter=False)] * retry
        middleware += listed([MemConMiddleware(memcon, **options)] * memory, redactor, redact)
        middleware += [HumanInTheLoopMiddleware({"pay": True})] * approval
        middleware += [AnthropicPromptCachingMiddleware()] * (api == "anthropic")
        self.agent = create_agent(
            model(script, api, held),
            self.tools.used_by(script),
            name=name,
            system_prompt="Be brief.",
            middleware=middleware,
            checkpointer=None if held == "conversation" else InMemorySaver(),
        )

    @staticmethod
    def chat_of(runtime):
        return runtime.context["chat"]

    @staticmethod
    def answer_of(state):
        return state["messages"][-1].text

    @staticmethod
    def picture(text):
        image = {"type": "image", "base64": "AAAA", "mime_type": "image/png"}
        return [image, {"type": "text", "text": text}] if text else [image]

    async def run(self, prompt, *, chat="ann", stream=False):
        messages = [*self.loaded.pop(chat, []), HumanMessage(prompt)]
        return await self._invoke({"messages": messages}, chat, stream)

    async def answer(self, approved, reason=None, *, chat="ann", stream=False):
        decision = {"type": "approve" if approved else "reject"}
        decision |= {"message": reason} if reason else {}
        return await self._invoke(Command(resume={"decisions": [decision]}), chat, stream)

    async def _invoke(self, given, chat, stream):
        self.chats.add(chat)
        config, context = {"configurable": {"thread_id": chat}}, {"chat": chat}
        if not stream:
            return episode_id(await self.agent.ainvoke(given, config, context=context))
        modes = ["messages", "values"]
        async for mode, item in self.agent.astream(
            given, config, context=context, stream_mode=modes
        ):
            if mode == "messages":
                self.streamed.append(str(item[0].content))
            elif "messages" in item:
                state = item
        return episode_id(state)

    async def _messages(self, chat):
        state = await self.agent.aget_state({"configurable": {"thread_id": chat}})
        return state.values["messages"]

    async def saved(self):
        return {chat: messages_to_dict(await self._messages(chat)) for chat in self.chats}

    async def load(self, saved):
        self.loaded = {chat: messages_from_dict(data) for chat, data in saved.items()}

    async def shown(self):
        said = [m.content for chat in self.chats for m in await self._messages(chat)]
        return repr([said, self.streamed])
