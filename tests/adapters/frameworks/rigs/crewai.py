import asyncio
import functools
import json

from crewai import LLM, Agent
from crewai.hooks.dispatch import InterceptionPoint, scoped_hooks
from crewai.tools import tool

from memcon_adapters.crewai import MemConCrew
from tests.adapters.frameworks.rigs import CLAUDE, GPT, redacted
from tests.adapters.frameworks.support import Tools


def model(script, api="chat", retries=0):
    settings = {"api_key": script.key, "max_retries": retries}
    if api == "anthropic":
        script.thinks = False  # This client drops the thinking blocks that go with calls.
        return LLM(f"anthropic/{CLAUDE}", base_url=script.url, **settings)
    settings |= {"api": "responses"} if api == "responses" else {}
    return LLM(f"openai/{GPT}", base_url=f"{script.url}/v1", **settings)


def blocking(function):
    """CrewAI calls tools in threads, and ours wait on the test's own loop."""
    loop = asyncio.get_running_loop()

    @functools.wraps(function)
    def run(**arguments):
        return asyncio.run_coroutine_threadsafe(function(**arguments), loop).result()

    return tool(run)


def redactor(context):
    context.messages[:] = json.loads(redacted(json.dumps(context.messages)))


class Rig:
    picture_text = "[multimodal content]"

    def __init__(
        self,
        memcon,
        script,
        *,
        name="clerk",
        api="chat",
        retry=False,
        redact=None,
        memory=True,
        **options,
    ):
        self.tools, self.messages = Tools(), {}
        self.memory = memory and MemConCrew(memcon, **options)
        self.hooks = {InterceptionPoint.PRE_MODEL_CALL: [redactor] * bool(redact)}
        self.make = lambda: Agent(
            role=name,
            goal="Help.",
            backstory="Be brief.",
            llm=model(script, api, int(retry)),
            tools=list(map(blocking, self.tools.used_by(script))),
            respect_context_window=False,
        )

    @staticmethod
    def chat_of(messages):
        return messages.chat

    @staticmethod
    def answer_of(result):
        return result.raw

    @staticmethod
    def picture(text):
        image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
        return [image, *[{"type": "text", "text": text}] * bool(text)]

    async def run(self, prompt, *, chat="ann", stream=False):
        messages = Chat([*self.messages.get(chat, []), {"role": "user", "content": prompt}])
        agent, messages.chat = self.make(), chat
        agent.llm.stream = stream
        with scoped_hooks(self.hooks):
            if self.memory:
                result, id = await self.memory.kickoff(agent, messages, session_id=chat)
            else:
                result, id = await asyncio.to_thread(agent.kickoff, messages), None
        self.messages[chat] = [it for it in result.messages if it["role"] != "system"]
        return id

    async def saved(self):
        return self.messages

    async def load(self, saved):
        self.messages = saved

    async def shown(self):
        return json.dumps(self.messages)


class Chat(list):
    chat = None
