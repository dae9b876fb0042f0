"""What only CrewAI has: crews, delegation, guardrails, people's feedback, flows, calls as text."""

import asyncio
import io
import subprocess
import sys
from pathlib import Path

import pytest
from crewai import Agent, BaseLLM, Crew, Flow, Task
from crewai.flow import listen, start
from crewai.hooks.dispatch import HookAborted, InterceptionPoint, scoped_hooks
from pydantic import BaseModel

from memcon_adapters.crewai import MemConCrew
from memcon_async import UsageError
from tests.adapters.frameworks.provider import Script, call
from tests.adapters.frameworks.rigs.crewai import Rig, blocking, model
from tests.adapters.frameworks.support import (
    BRIEF,
    DRAFT,
    FENCE,
    LESSON,
    LOOK,
    LOOKED,
    NOTE,
    REDRAFT,
    TASK,
    Tools,
    next_recall,
    pairs,
    said_in,
    steps_of,
)

RULE = "Never promise compensation."


def agent(role, script, **settings):
    tools = list(map(blocking, Tools().used_by(script)))
    settings.setdefault("llm", model(script))
    return Agent(role=role, goal="Help.", backstory="Be brief.", tools=tools, **settings)


def task(agent, text=TASK, **settings):
    return Task(description=text, expected_output="A line.", agent=agent, **settings)


def crew(*tasks, others=(), **settings):
    return Crew(agents=[*(it.agent for it in tasks), *others], tasks=list(tasks), **settings)


def kickoff(memcon, *arguments, **options):
    return MemConCrew(memcon, scope="shop", **options).kickoff(*arguments)


def in_turn(*answers):
    """A script that goes on however its prompt changes."""
    left = list(answers)
    return Script(*[lambda prompt: left.pop(0)] * len(answers))


async def test_a_crew_with_a_parallel_stage_is_one_episode(memcon, logged):
    await memcon.remember(RULE, scope="shop", pinned=True)
    scripts = {name: Script(LOOK, f"{name} is done") for name in ("plan", "one", "two", "write")}
    tasks = [
        task(agent(name, script), f"{name} {{what}}", async_execution=name in ("one", "two"))
        for name, script in scripts.items()
    ]
    result, id = await kickoff(memcon, crew(*tasks), {"what": "the refund"})
    assert (await memcon.lookup(id)).task == "plan the refund"
    assert sorted(await said_in(memcon, id)) == [(it, f"{it} is done") for it in sorted(scripts)]
    steps = await steps_of(memcon, id)
    assert (pairs(steps), {step["agent"] for step in steps}) == ([LOOKED] * 4, {*scripts})
    for script in scripts.values():
        assert script.only_grew()
        assert [prompt.text.count(RULE) for prompt in script.prompts] == [1, 1]
    assert (await memcon.stats()).input_tokens == sum(it.tokens_in for it in scripts.values())
    assert FENCE not in result.model_dump_json()
    assert logged() == []


async def test_a_coworker_recalls_for_the_work_that_is_delegated(memcon):
    stock, script = "To count the stock, use the replica.", Script(LOOK)
    await memcon.remember(stock, scope="shop")
    asking = [
        call("delegate_work_to_coworker", task="count the stock", context="", coworker="aide")
    ]
    clerk = agent("clerk", Script(asking), allow_delegation=True)
    _, id = await kickoff(memcon, crew(task(clerk), others=[agent("aide", script)]))
    assert [(stock in p.text, LESSON in p.text) for p in script.prompts] == [(True, False)] * 2
    assert [step["agent"] for step in await steps_of(memcon, id)] == ["aide", "clerk"]


async def test_a_guardrails_reason_stands_between_the_drafts(memcon):
    def metric(output):
        return (False, NOTE) if "miles" in output.raw else (True, output.raw)

    script = in_turn("2 miles", "3 km")
    _, id = await kickoff(memcon, crew(task(agent("writer", script), guardrail=metric)))
    drafts = [("writer", "2 miles"), ("guardrail", NOTE), ("writer", "3 km")]
    assert await said_in(memcon, id) == drafts


async def test_a_persons_feedback_stands_between_the_drafts(memcon, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO(f"{NOTE}\n\n"))
    script = in_turn("2 miles", "3 km")
    _, id = await kickoff(memcon, crew(task(agent("writer", script), human_input=True)))
    assert await said_in(memcon, id) == [("writer", "2 miles"), ("user", NOTE), ("writer", "3 km")]
    assert script.only_grew()


@pytest.mark.parametrize("by", ["guardrail", "human_input"])
async def test_what_sends_a_draft_back_is_a_lesson_for_the_next_task(team, monkeypatch, by):
    def metric(output):
        return (False, NOTE) if "miles" in output.raw else (True, output.raw)

    monkeypatch.setattr(sys, "stdin", io.StringIO(f"{NOTE}\n\n"))
    check = {"guardrail": metric} if by == "guardrail" else {"human_input": True}
    async with team.episode(BRIEF, user="ann") as episode:
        writer = agent("writer", in_turn(DRAFT, REDRAFT))
        await MemConCrew(team).kickoff(crew(task(writer, BRIEF, **check)))
        await episode.finish(success=None)
    assert (await next_recall(team, Rig, "writer")).count(NOTE) == 1


async def test_edited_and_blocked_calls_are_stored_as_they_went(memcon):
    def guard(context):
        if context.tool_name == "pay":
            raise HookAborted("payments need a manager")
        context.tool_input["key"] = "invoice"

    script = Script(LOOK, [call("pay", amount=5)])
    with scoped_hooks({InterceptionPoint.PRE_TOOL_CALL: [guard]}):
        _, id = await kickoff(memcon, crew(task(agent("clerk", script))))
    looked, paid = await steps_of(memcon, id)
    assert pairs([looked]) == [('look({"key": "invoice"})', "found invoice")]
    assert (paid["failed"], paid["observation"] in script.prompts[-1].last.text) == (True, True)


async def test_a_structured_answer_is_one_turn(memcon):
    class Verdict(BaseModel):
        refunded: bool

    script = in_turn(LOOK, *['{"refunded": true}'] * 2)
    result, id = await kickoff(memcon, crew(task(agent("clerk", script), output_pydantic=Verdict)))
    assert result.pydantic == Verdict(refunded=True)
    assert await said_in(memcon, id) == [("clerk", '{"refunded": true}')]


async def test_a_flows_agents_and_crews_share_an_episode(memcon):
    script = Script(LOOK)
    finder, clerk = agent("finder", script), agent("clerk", Script(LOOK))

    class Refund(Flow):
        _skip_auto_memory: bool = True  # CrewAI's own takes seconds to load.

        @start()
        async def find(self):
            return await finder.kickoff_async(TASK)

        @listen(find)
        async def settle(self):
            return await crew(task(clerk, "pay it back")).akickoff()

    _, id = await kickoff(memcon, Refund())
    assert LESSON in script.prompts[0].text
    assert [step["agent"] for step in await steps_of(memcon, id)] == ["finder", "clerk"]


class Plain(BaseLLM):
    """A model of the user's own, which writes its calls as text."""

    prompts: list[str] = []  # noqa: RUF012

    def call(self, messages, **settings):
        self.prompts.append("\n".join(message["content"] for message in messages))
        if "found receipt" in self.prompts[-1]:
            return "Thought: I know.\nFinal Answer: Refunded."
        return 'Thought: Look.\nAction: look\nAction Input: {"key": "receipt"}'


async def test_calls_that_are_written_as_text_are_steps(memcon):
    llm = Plain(model="plain")
    _, id = await kickoff(memcon, crew(task(agent("clerk", Script(), llm=llm))))
    assert await said_in(memcon, id) == [("clerk", "Refunded.")]
    assert pairs(await steps_of(memcon, id)) == [LOOKED]
    assert [prompt.count(LESSON) for prompt in llm.prompts] == [1, 1]
    assert llm.prompts[1].startswith(llm.prompts[0])


async def test_a_private_member_that_is_gone_costs_only_the_count(memcon, monkeypatch, logged):
    class Later(BaseLLM):
        def call(self, messages, **settings):
            return "Final Answer: " + ("Refunded." if LESSON in str(messages) else "No.")

    monkeypatch.delattr(BaseLLM, "_track_token_usage_internal")
    llm = Later(model="plain")
    result, _ = await kickoff(memcon, crew(task(agent("clerk", Script(), llm=llm))))
    assert result.raw == "Refunded."
    assert logged() == [("adapter.hook_failed", "record_usage")]


async def test_a_model_that_has_had_memory_serves_a_crew_that_has_none(memcon):
    script = Script()
    clerk = agent("clerk", script)
    await kickoff(memcon, crew(task(clerk)))
    await asyncio.to_thread(crew(task(clerk)).kickoff)
    assert [LESSON in prompt.text for prompt in script.prompts] == [True, False]


async def test_a_crew_that_streams_is_refused(memcon):
    with pytest.raises(UsageError, match="set `stream` on its LLMs"):
        await kickoff(memcon, crew(task(agent("clerk", Script())), stream=True))


def test_the_example(tmp_path):
    example = Path(__file__).parents[3] / "examples" / "crewai_pipeline.py"
    subprocess.run([sys.executable, example], cwd=tmp_path, check=True)
