"""Three Google ADK agents in a workflow share one episode, and the second refund learns from it.

Needs the `adk` extra and no key. The models are scripted: replace them with your own.
"""

import asyncio

from google.adk.agents import LlmAgent
from google.adk.apps import App
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import InMemoryRunner
from google.adk.workflow import START, Workflow
from google.genai.types import ModelContent, Part
from shop import STAFF, next_move, refund_twice

from memcon_adapters.adk import MemConPlugin


class ScriptedModel(BaseLlm):
    """Calls the agent's tool until it is not refused."""

    async def generate_content_async(self, llm_request, stream=False):
        [tool] = llm_request.tools_dict
        parts = [part for content in llm_request.contents for part in content.parts]
        results = [it.function_response.response["result"] for it in parts if it.function_response]
        move = next_move(tool, results, "\n".join([*(it.text or "" for it in parts), *results]))
        said = move if isinstance(move, str) else Part.from_function_call(name=tool, args=move)
        yield LlmResponse(content=ModelContent(said), usage_metadata={"total_token_count": 0})


def build_pipeline(memcon):
    model = ScriptedModel(model="scripted")
    agents = [LlmAgent(name=name, model=model, tools=[tool]) for name, tool in STAFF.items()]
    workflow = Workflow(name="refunds", edges=[(START, *agents)])
    runner = InMemoryRunner(
        app=App(name="shop", root_agent=workflow, plugins=[MemConPlugin(memcon)])
    )

    async def run(task):
        events = await runner.run_debug(task, session_id=task, quiet=True)
        return [event for event in events if event.content][-1].content.parts[0].text

    return run


if __name__ == "__main__":
    asyncio.run(refund_twice(build_pipeline))
