"""Three CrewAI agents in a crew share one episode, and the second refund learns from the first.

Needs `pip install crewai` and no key. The models are scripted: replace them with your own.
"""

import asyncio
import json

from crewai import Agent, BaseLLM, Crew, Task
from crewai.tools import tool
from shop import STAFF, next_move, refund_twice

from memcon_adapters.crewai import MemConCrew


class ScriptedModel(BaseLLM):
    """Calls the agent's tool until it is not refused."""

    def supports_function_calling(self):
        return True

    def call(self, messages, tools, **settings):
        name = tools[0]["function"]["name"]
        results = [message["content"] for message in messages if message["role"] == "tool"]
        move = next_move(name, results, "\n".join(message["content"] or "" for message in messages))
        call = {"name": name, "arguments": json.dumps(move)}
        return move if isinstance(move, str) else [{"id": f"c{len(messages)}", "function": call}]


def build_pipeline(memcon):
    model, memory = ScriptedModel(model="scripted"), MemConCrew(memcon)
    agents = [
        Agent(role=name, goal="Settle refunds.", backstory="Staff.", llm=model, tools=[tool(work)])
        for name, work in STAFF.items()
    ]

    async def run(task):
        tasks = [Task(description=task, expected_output="A line.", agent=it) for it in agents]
        result, _ = await memory.kickoff(Crew(agents=agents, tasks=tasks))
        return result.raw

    return run


if __name__ == "__main__":
    asyncio.run(refund_twice(build_pipeline))
