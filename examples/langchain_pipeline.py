"""Three LangChain agents in a graph share one episode, and the second refund learns from the first.

Needs the `langchain` extra and no key. The models are scripted: replace them with your own.
"""

import asyncio

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.graph import START, MessagesState, StateGraph
from shop import arguments_for, find_order, notify, print_decisions, refund

from memcon_adapters.langchain import MemConMiddleware
from memcon_async import MemCon


class ScriptedModel(BaseChatModel):
    """Calls its tool until it is not refused."""

    tool: str
    _llm_type = "scripted"

    def bind_tools(self, tools, **settings):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **settings):
        results = [m.text for m in messages if isinstance(m, ToolMessage) and m.name == self.tool]
        if results and not results[-1].startswith("refused"):
            reply = AIMessage(results[-1])
        else:
            arguments = arguments_for(self.tool, "\n".join(m.text for m in messages))
            call = {"name": self.tool, "args": arguments, "id": f"call-{len(messages)}"}
            reply = AIMessage("", tool_calls=[call])
        return ChatResult(generations=[ChatGeneration(message=reply)])


async def main():
    print_decisions()
    # The default policy draws at random while it learns. A fixed one makes two tasks repeatable.
    async with MemCon.open(":memory:", policy="fixed:medium") as memcon:
        graph, previous = StateGraph(MessagesState), START
        for name, tool in {"finder": find_order, "clerk": refund, "writer": notify}.items():
            model = ScriptedModel(tool=tool.__name__)
            agent = create_agent(model, [tool], name=name, middleware=[MemConMiddleware(memcon)])
            graph.add_node(name, agent).add_edge(previous, name)
            previous = name
        pipeline = graph.compile()

        steps = []
        for task in ("refund order 17", "refund order 42"):
            print(task)
            async with memcon.episode(task, scope="shop") as episode:
                result = await pipeline.ainvoke({"messages": [("user", task)]})
                outcome = await episode.finish(
                    success=any(m.text.startswith("refunded") for m in result["messages"])
                )
            print(f"  success={outcome.success} steps={outcome.steps}")
            steps.append(outcome.steps)
    assert steps[1] < steps[0], "the first task's refusal should have spared the second its own"


if __name__ == "__main__":
    asyncio.run(main())
