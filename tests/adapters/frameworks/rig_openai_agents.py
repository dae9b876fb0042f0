from agents import Agent, ModelRetrySettings, ModelSettings, Usage, function_tool
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

from memcon_adapters.openai_agents import MemConRunner, episode_id
from tests.adapters.frameworks.script import TOKENS_IN, TOKENS_OUT, Tools


def model(script):
    async def respond(call):
        seen = [(i.get("role", i.get("type")), str(i.get("content", ""))) for i in call.input]
        calls = await script.reply(call.system_instructions, seen)
        output = [function_call(c.name, c.arguments, call_id=c.id) for c in calls]
        usage = Usage(requests=1, input_tokens=TOKENS_IN, output_tokens=TOKENS_OUT)
        return ModelStep(output or [assistant_message("done")], usage)

    return ScriptedModel([ModelStep.respond(respond)] * 200)


class Session:
    session_settings = None

    def __init__(self, session_id):
        self.session_id = session_id
        self.items = []

    async def get_items(self, limit=None):
        return list(self.items)

    async def add_items(self, items):
        self.items += items

    async def pop_item(self):
        return self.items.pop() if self.items else None

    async def clear_session(self):
        self.items.clear()


class Rig:
    def __init__(self, memcon, script, *, name="clerk", retry=False, remote=False, **options):
        self.tools = Tools()
        self.sessions = {}
        self.inputs = []
        self.remote = remote
        self.runner = MemConRunner(memcon, **options)
        again = ModelRetrySettings(1, {"initial_delay": 0, "jitter": False}, lambda _: True)
        self.agent = Agent(
            name,
            instructions="Be brief.",
            model=model(script),
            tools=[function_tool(tool) for tool in self.tools.all()],
            model_settings=ModelSettings(retry=again if retry else None),
        )

    @staticmethod
    def user_of(context):
        return context["user"]

    @staticmethod
    def answer_of(result):
        return result.final_output

    @staticmethod
    def picture(text):
        image = {"type": "input_image", "image_url": "data:image/png;base64,AAAA"}
        said = [{"type": "input_text", "text": text}] if text else []
        return [{"role": "user", "content": [image, *said]}]

    async def run(self, prompt, *, user="ann", stream=False):
        options = {"context": {"user": user}}
        if self.remote:
            options["conversation_id"] = "conv_1"
        else:
            options["session"] = self.sessions.setdefault(user, Session(user))
        if stream:
            async with self.runner.run_streamed(self.agent, prompt, **options) as result:
                async for _ in result.stream_events():
                    pass
        else:
            result = await self.runner.run(self.agent, prompt, **options)
        self.inputs.append(result.to_input_list())
        return episode_id(result)

    async def history(self):
        return repr([[session.items for session in self.sessions.values()], self.inputs])
