"""Six LangGraph agents write briefs. A note that the reviewer gives once is followed from then on.

A planner hands three questions to researchers who work side by side. A writer drafts from their
answers, and a reviewer passes the draft or sends it back. Nothing marks the note as feedback.

Needs the `langchain` extra and no key. The models are scripted: replace them with your own.
"""

import asyncio
import operator
import re
from collections.abc import Callable
from typing import Annotated, TypedDict

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.graph import END, START, StateGraph

from memcon_adapters.langchain import MemConMiddleware
from memcon_async import MemCon

BEATS = {
    "historian": "{place} was founded in {year}, and its harbor is older still!",
    "surveyor": "The walk from the station to the center of {place} is {number} miles.",
    "economist": "A day in {place} costs about ${number}0 for a visitor.",
}
APPROVED = "Approved."


def in_kilometres(text):
    return re.sub(r"(\d+) miles", lambda miles: f"{int(miles[1]) * 1.609:.1f} km", text)


HOUSE_STYLE = {"Use metric units.": in_kilometres}
"""Each note, with the edit that it asks for. The writer makes it if its prompt has the note."""


class ScriptedModel(BaseChatModel):
    script: Callable
    _llm_type = "scripted"

    def bind_tools(self, tools, **settings):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **settings):
        return ChatResult(generations=[ChatGeneration(message=self.script(messages))])


def without_memory(message):
    return message.text.partition("[recalled memory")[0].strip()


def look_up(place: str, beat: str) -> str:
    """Search the archive."""
    number = sum(place.encode())
    return BEATS[beat].format(place=place, year=1000 + number % 800, number=2 + number % 7)


def plan(messages):
    place = re.findall(r" ([A-Z]\w+)", without_memory(messages[0]))[-1]
    return AIMessage("\n".join(f"Ask the {beat} about {place}." for beat in BEATS))


def research(messages):
    if messages[-1].type == "tool":
        return AIMessage(without_memory(messages[-1]))
    beat, place = re.match(r"Ask the (\w+) about (\w+)", messages[0].text).groups()
    call = {"name": "look_up", "args": {"place": place, "beat": beat}, "id": f"call-{beat}"}
    return AIMessage("", tool_calls=[call])


def scripts(style, enforced):
    """Each agent's model. The writer can follow all of `style`, and the reviewer has `enforced`."""

    def write(messages):
        draft = re.search(r"Facts: (.*)", messages[0].text)[1]
        for note, edit in style.items():
            draft = edit(draft) if note in messages[0].text else draft
        return AIMessage(draft)

    def review(messages):
        draft = without_memory(messages[0])
        return AIMessage(" ".join(it for it in enforced if style[it](draft) != draft) or APPROVED)

    return {"planner": plan, **dict.fromkeys(BEATS, research), "writer": write, "reviewer": review}


class Brief(TypedDict, total=False):
    task: str
    questions: list[str]
    facts: Annotated[list[str], operator.add]
    draft: str
    reviews: Annotated[list[str], operator.add]


def build_pipeline(memcon, style=HOUSE_STYLE, enforced=HOUSE_STYLE):
    agents = {
        name: create_agent(
            ScriptedModel(script=script),
            [look_up] if name in BEATS else [],
            name=name,
            middleware=[MemConMiddleware(memcon)],  # The only line of the graph that is for memory.
        )
        for name, script in scripts(style, enforced).items()
    }

    async def ask(name, prompt):
        return (await agents[name].ainvoke({"messages": [("user", prompt)]}))["messages"][-1].text

    async def planner(brief):
        return {"questions": (await ask("planner", brief["task"])).splitlines()}

    def researcher(name, number):
        async def node(brief):
            return {"facts": [await ask(name, brief["questions"][number])]}

        return node

    async def writer(brief):
        prompt = [brief["task"], f"Facts: {' '.join(brief['facts'])}"]
        prompt += [f"The reviewer sent your draft back: {note}" for note in brief["reviews"]]
        return {"draft": await ask("writer", "\n".join(prompt))}

    async def reviewer(brief):
        return {"reviews": [await ask("reviewer", brief["draft"])]}

    graph = StateGraph(Brief).add_node(planner).add_node(writer).add_node(reviewer)
    for number, name in enumerate(BEATS):
        graph.add_node(name, researcher(name, number)).add_edge("planner", name)
    graph.add_edge(START, "planner").add_edge(list(BEATS), "writer").add_edge("writer", "reviewer")
    graph.add_conditional_edges(
        "reviewer", lambda brief: END if brief["reviews"][-1] == APPROVED else "writer"
    )
    return graph.compile()


async def main():
    tasks = {
        "ann": "Write a brief on Lisbon",
        "bo": "Two pages about Oslo, please",
        "cy": "What should a visitor know of Gdansk?",
    }
    async with MemCon.open(":memory:", colleagues=True, seed=0) as memcon:
        pipeline = build_pipeline(memcon)
        for user, task in tasks.items():
            async with memcon.episode(task, user=user, id=f"brief-for-{user}") as episode:
                brief = await pipeline.ainvoke({"task": task})
                await episode.finish(success=True)
            print(f"{user}: {task}\n  {brief['draft']}\n  Reviews: {' '.join(brief['reviews'])}")

        print("Why the last draft was right at once, from the decision log:")
        lessons = {lesson.id: lesson async for lesson in memcon.insights("default")}
        for decision in await memcon.explain(episode.id):
            print(f"  {decision.agent}: {decision.action}, {decision.tokens} tokens")
            for lesson in filter(None, map(lessons.get, decision.recalled)):
                print(f"    {lesson.text} ({lesson.origin} from {lesson.sources[0]})")


if __name__ == "__main__":
    asyncio.run(main())
