"""A plain async loop. The second task is given the run that solved the first."""

import asyncio

from memcon_async import MemCon, Recall


class Service:
    """A world in which a restart works only after the queue has been drained."""

    def __init__(self) -> None:
        self.drained = self.running = False

    def step(self, action: str) -> str:
        if action == "drain the queue":
            self.drained = True
            return "The queue is empty."
        if action == "restart" and self.drained:
            self.running = True
            return "The service is up."
        return "Error: the service is busy."


async def agent(memory: Recall, taken: list[str]) -> str:
    """Stands in for a model, which would read `memory.text` in its prompt."""
    known = [step.action for run in memory.experiences if run.success for step in run.steps]
    if "drain the queue" in known:
        return "restart" if taken else "drain the queue"
    return ["restart", "restart", "drain the queue", "restart"][len(taken)]


async def main() -> None:
    async with MemCon.open(":memory:", seed=0) as memcon:
        for name in ["billing", "search", "mail"]:
            world = Service()
            taken: list[str] = []
            async with memcon.episode(f"restart the {name} service") as episode:
                memory = await episode.recall()
                while not world.running:
                    taken.append(await agent(memory, taken))
                    await episode.observe(taken[-1], world.step(taken[-1]))
                outcome = await episode.finish(success=world.running)
            print(f"{name}: {memory.action}, {memory.tokens} tokens, {outcome.steps} steps")


asyncio.run(main())
