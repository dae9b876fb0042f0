"""Agents that a framework runs for one request of the user's, in turn or side by side."""

from collections.abc import Collection, Hashable, Sequence
from typing import Generic

import anyio

from memcon_adapters._frameworks.options import ResultT
from memcon_adapters._frameworks.run import Request, Run
from memcon_adapters._frameworks.transcript import Entry


class Team(Generic[ResultT]):
    """The first agent hears the user and opens the episode. The others are only handed work.

    Attributes:
        runs: The agents at work. The adapter takes each out once it has answered.
    """

    def __init__(self, lead: Run[ResultT]) -> None:
        self.lead = lead
        self.runs: dict[Hashable, Run[ResultT]] = {}
        self._opened = False
        self._opening = anyio.Lock()

    def run(self, key: Hashable) -> Run[ResultT]:
        if key not in self.runs:
            self.runs[key] = self.lead.sub_run() if self._opened else self.lead
        return self.runs[key]

    async def prepare(
        self, key: Hashable, entries: Sequence[Entry], agent: str, tools: Collection[str] | None
    ) -> Request:
        async with self._opening:
            if not self._opened:
                request = await self.run(key).prepare(entries, agent, tools=tools)
                self._opened = True
                return request
        return await self.run(key).prepare(entries, agent, tools=tools, heard=True)
