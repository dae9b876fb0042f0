import json
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import ModelRetryMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langgraph.checkpoint.memory import InMemorySaver

from memcon_adapters.langchain import MemConMiddleware, episode_id
from tests.adapters.frameworks.script import TOKENS_IN, TOKENS_OUT, Tools

USAGE = {"input_tokens": TOKENS_IN, "output_tokens": TOKENS_OUT, "total_tokens": 14}


class Model(BaseChatModel):
    script: Any
    use_previous_response_id: bool = False
    _llm_type = "scripted"

    def bind_tools(self, tools, **settings):
        return self.bind(instructions=settings.get("instructions"))

    def _generate(self, *args, **kwargs):
        raise NotImplementedError

    async def _calls(self, messages, instructions=None):
        system = [m.text for m in messages if m.type == "system"] + [instructions or ""]
        rest = [(m.type.replace("human", "user"), m.text) for m in messages if m.type != "system"]
        return await self.script.reply("".join(system), rest)

    async def _agenerate(self, messages, stop=None, run_manager=None, **settings):
        calls = await self._calls(messages, **settings)
        calls = [{"name": c.name, "args": c.arguments, "id": c.id} for c in calls]
        reply = AIMessage("" if calls else "done", tool_calls=calls, usage_metadata=USAGE)
        return ChatResult(generations=[ChatGeneration(message=reply)])

    async def _astream(self, messages, stop=None, run_manager=None, **settings):
        calls = await self._calls(messages, **settings)
        for index, c in enumerate(calls):
            chunk = {"name": c.name, "args": json.dumps(c.arguments), "id": c.id, "index": index}
            yield ChatGenerationChunk(message=AIMessageChunk("", tool_call_chunks=[chunk]))
        last = AIMessageChunk("" if calls else "done", usage_metadata=USAGE)
        yield ChatGenerationChunk(message=last)


class Rig:
    def __init__(self, memcon, script, *, name="clerk", retry=False, remote=False, **options):
        self.tools = Tools()
        self.saver = InMemorySaver()
        self.streamed = []
        retries = [ModelRetryMiddleware(initial_delay=0, jitter=False)] if retry else []
        self.agent = create_agent(
            Model(script=script, use_previous_response_id=remote),
            self.tools.all(),
            name=name,
            system_prompt="Be brief.",
            middleware=[*retries, MemConMiddleware(memcon, **options)],
            checkpointer=self.saver,
        )

    @staticmethod
    def user_of(runtime):
        return runtime.context["user"]

    @staticmethod
    def answer_of(state):
        return state["messages"][-1].text

    @staticmethod
    def picture(text):
        image = {"type": "image", "base64": "AAAA", "mime_type": "image/png"}
        return [image, {"type": "text", "text": text}] if text else [image]

    async def run(self, prompt, *, user="ann", stream=False):
        config, context = {"configurable": {"thread_id": user}}, {"user": user}
        asked = {"messages": [HumanMessage(prompt)]}
        if not stream:
            return episode_id(await self.agent.ainvoke(asked, config, context=context))
        async for item in self.agent.astream(
            asked, config, context=context, stream_mode="messages"
        ):
            self.streamed.append(item[0])
        return episode_id((await self.agent.aget_state(config)).values)

    async def history(self):
        return repr([list(self.saver.list(None)), self.streamed])
