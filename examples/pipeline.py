"""Three pipelined agents on one controller. Each ticket is an episode that all three share."""

import asyncio

from memcon_async import MemCon

AGENTS = ["planner", "coder", "reviewer"]
TICKETS = [f"fix the flaky {name} test" for name in ["login", "upload", "billing", "search"]]


async def stage(
    memcon: MemCon, name: str, inbox: asyncio.Queue[str], outbox: asyncio.Queue[str]
) -> None:
    """Only the episode's id travels down the pipeline, so a stage could be another process."""
    for _ in TICKETS:
        async with memcon.resume(await inbox.get()) as episode:
            memory = await episode.recall(agent=name)
            # A model call would go here, with `memory.text` in its prompt.
            await episode.observe(f"{name} works", f"read {memory.tokens} tokens", agent=name)
        await outbox.put(episode.id)


async def main() -> None:
    async with MemCon.open(":memory:", seed=0) as memcon, asyncio.TaskGroup() as tasks:
        await memcon.remember("A flaky test usually waits on a clock: wait for an event instead.")
        queues: list[asyncio.Queue[str]] = [asyncio.Queue() for _ in range(len(AGENTS) + 1)]
        for n, name in enumerate(AGENTS):
            tasks.create_task(stage(memcon, name, queues[n], queues[n + 1]))
        for ticket in TICKETS:
            await queues[0].put((await memcon.begin(ticket)).id)
        for ticket in TICKETS:
            outcome = await memcon.finish(await queues[-1].get(), success=True)
            choices = [f"{d.agent} {d.action}" for d in await memcon.explain(outcome.episode_id)]
            print(f"{ticket}: reward {outcome.reward:.2f}; {', '.join(choices)}")


asyncio.run(main())
