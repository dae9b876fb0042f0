"""What is known of one episode. No I/O, no clock and no randomness.

- `row` holds what the episode was begun with, and its status.
- All else follows from the items of its log, through `apply`. So reading the log back, in any
  process, gives the same state.
- An item that is `record`ed here stays in `unwritten` until the store is known to have it.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest

from memcon_async.learning import Situation
from memcon_async.memory import Move, Reader, Request
from memcon_async.records import Step, Turn, episodes, is_thought, own_words
from memcon_async.records import checks as check
from memcon_async.records.episodes import Chunk, Decision, EpisodeRow, LogItem, Status
from memcon_async.records.stored import log_json

Features = Mapping[str, str | float]

_RECENT = 4


class EpisodeState:
    def __init__(self, row: EpisodeRow) -> None:
        self.row = row
        self._task = own_words(row.spec.task) or row.spec.task
        self.steps: list[Step] = []
        self.turns: list[Turn] = []
        self.heard: str | None = None
        """The latest `message_id` among the user's turns."""
        self.characters = self.physical_steps = self.input_tokens = self.output_tokens = 0
        self.decisions: dict[tuple[str | None, int], Decision] = {}
        """By agent and number: two processes may give one number to different agents."""
        self.next_number = 0
        self.corrections: Counter[str | None] = Counter()
        """How often each agent was given feedback."""
        self.askers: dict[str, None] = {}
        """The named agents that have asked for a recall."""
        self.shown: dict[str | None, dict[str, int]] = {}
        """For each agent, the id of everything recalled, and the first decision to recall it."""
        self.chunk_tokens: set[str] = set()
        """Of every chunk that this state holds, ours or another process's."""
        self._read: dict[int, Move] = {}
        self._step_ids: set[str] = set()
        self._message_ids: set[str] = set()
        self._pending: dict[str, int] = {}
        """Where each step is that may still be amended, by its id."""
        self._held = 0
        self._places: set[str] = set()
        self._last_actions: dict[str | None, tuple[str, bool]] = {}
        """Each agent's last physical action, and whether the one before was the same."""
        self._recent: dict[str | None, list[int]] = {}
        self._asked: dict[tuple[str | None, str], tuple[int, bool]] = {}
        """By agent and query, since the last step or turn: its decision, and if it was served."""
        self._due: dict[str, None] = {}
        self._new_items: list[LogItem] = []
        self._new_chunks: list[Chunk] = []

    @property
    def is_open(self) -> bool:
        return self.row.status in episodes.UNENDED

    def require_open(self) -> None:
        if not self.is_open:
            raise episodes.closed(self.row.spec.id, self.row.status)

    def record(self, item: LogItem) -> None:
        """Add an item to the log, unless it is a step or a turn that is there already."""
        self.require_open()
        if isinstance(item, episodes.Observed):
            amends = item.step_id in self._pending
            if item.step_id in self._step_ids and not amends:
                return
            size = len(item.action) + len(item.observation)
            check.room(len(self.steps) + (not amends), self.characters + size)
        elif isinstance(item, episodes.Said):
            if item.message_id in self._message_ids or not item.text.strip():
                return
            check.room(len(self.turns) + 1, self.characters + len(item.text))
        self.apply(item)
        self._new_items.append(item)

    def apply(self, item: LogItem) -> None:
        match item:
            case episodes.Observed() if item.step_id not in self._step_ids:
                self._apply_step(item)
            case episodes.Observed(step_id=str(id)) if id in self._pending:
                self._amend_step(id, item)
            case episodes.Said() if item.message_id not in self._message_ids:
                self._apply_turn(item)
            case Decision(agent=agent, number=number):
                self.decisions[agent, number] = item
                self.next_number = max(self.next_number, number + 1)
                self._recent[agent] = [number, *self._recent.get(agent, ())][:_RECENT]
                self.askers.update({agent: None} if agent else {})
            case episodes.Withheld():
                self.askers[item.agent] = None
            case episodes.Corrected():
                self.corrections[item.agent] += 1
                self._asked.clear()
            case episodes.Asked():
                self._asked[item.agent, item.query] = item.decision, False
            case episodes.Recalled() if (item.agent, item.decision) in self.decisions:
                self._apply_recall(item)
            case episodes.MaintenanceDue():
                self._due[item.operation] = None
            case episodes.MaintenanceTaken():
                self._due.clear()
            case episodes.Usage():
                self.input_tokens += item.input_tokens
                self.output_tokens += item.output_tokens

    def _apply_step(self, step: episodes.Observed) -> None:
        self.steps.append(Step(step.action, step.observation, step.agent, step.failed))
        self.characters += len(step.action) + len(step.observation)
        self._asked.clear()
        if step.step_id is not None:
            self._step_ids.add(step.step_id)
            if step.pending:
                self._pending[step.step_id] = len(self.steps) - 1
        if step.held is not None:
            self._held = step.held
        if step.location is not None:
            self._places.add(step.location)
        if not is_thought(step.action):
            self.physical_steps += 1
            last, _ = self._last_actions.get(step.agent, (None, False))
            self._last_actions[step.agent] = step.action, step.action == last

    def _amend_step(self, id: str, later: episodes.Observed) -> None:
        place = self._pending[id] if later.pending else self._pending.pop(id)
        step = self.steps[place]
        # Another attempt starts afresh. What the model was told of a failure does not undo it.
        failed = later.failed or (step.failed and not later.pending)
        self.steps[place] = step._replace(observation=later.observation, failed=failed)
        self.characters += len(later.observation) - len(step.observation)
        self._asked.clear()

    def _apply_turn(self, said: episodes.Said) -> None:
        self.turns.append(Turn(said.role, said.text, len(self.steps), said.agent))
        self.characters += len(said.text)
        self._asked.clear()
        if said.message_id is not None:
            self._message_ids.add(said.message_id)
            if said.role == "user":
                self.heard = said.message_id

    def _apply_recall(self, recall: episodes.Recalled) -> None:
        made, asked = self.decisions[recall.agent, recall.decision], (recall.agent, recall.query)
        # A repeat counts once, but for what it shows that the first attempt could not.
        number, repeat = self._asked.get(asked, (None, False))
        if number is not None and recall.answered:
            self._asked[asked] = number, True
        # What was recalled under an older format has no reason.
        why = dict(zip_longest(made.recalled, made.why, fillvalue=""))
        for id, code in zip_longest(recall.ids, recall.why, fillvalue=""):
            why.setdefault(id, code)
        self.decisions[recall.agent, recall.decision] = replace(
            made,
            recalled=tuple(why),
            why=tuple(why.values()),
            remarks=tuple(dict.fromkeys([*made.remarks, *recall.remarks])),
            recalls=made.recalls + (recall.answered and not repeat),
            tokens=made.tokens + (0 if repeat else recall.tokens),
            failed=tuple(dict.fromkeys([*made.failed, *recall.failed])),
            teaches=made.teaches or recall.answered,
            reason=recall.reason,
        )
        for id in recall.ids:
            self.shown.setdefault(recall.agent, {}).setdefault(id, recall.decision)

    def answer_to(self, agent: str | None, query: str) -> Decision | None:
        """Return the decision for this query, if the agent has asked it since the last step."""
        asked = self._asked.get((agent, query))
        return self.decisions[agent, asked[0]] if asked else None

    def recent(self, agent: str | None) -> list[Decision]:
        """Return the agent's last few decisions, newest first. Any may come to stand again."""
        return [self.decisions[agent, number] for number in self._recent.get(agent, ())]

    @property
    def goal_type(self) -> str | None:
        """That of the first decision, which later ones keep to, or else the one that was given."""
        return next(
            (d.situation.goal_type for d in self.decisions.values()), self.row.spec.goal_type
        )

    def request(
        self, reader: Reader, query: str, agent: str | None, tools: frozenset[str] | None
    ) -> Request:
        """Return where the episode now stands, which later steps do not change."""
        spec, so_far = self.row.spec, (tuple(self.turns), tuple(self.steps))
        return Request(self._task, reader, query, *so_far, agent, spec.goal_type, tools, self._read)

    def situation(
        self, goal_type: str, runs: int, has_plan: bool, request: Request, features: Features
    ) -> Situation:
        """Return the facts that the policy decides on. The first three are the scope's."""
        agent = request.agent
        return Situation(
            goal_type,
            step=self.physical_steps,
            stuck=self._last_actions.get(agent, ("", False))[1],
            held=self._held,
            visited=len(self._places),
            memory_size=runs,
            has_plan=has_plan,
            agent=agent,
            features={**self.row.spec.features, **features},
            under_way=bool(request.calls),
        )

    def decided(self, decision: Decision, query: str, maintenance: str | None) -> None:
        """Record the decision that answers a query: a new one, or an earlier one that stands."""
        new = decision.number == self.next_number
        if new:
            self.record(decision)
        self.record(episodes.Asked(decision.agent, query, decision.number))
        if new and maintenance:
            self.record(episodes.MaintenanceDue(maintenance))

    def seen_before(self, decision: Decision) -> frozenset[str]:
        shown = self.shown.get(decision.agent, {})
        return frozenset(id for id, number in shown.items() if number < decision.number)

    def take_due(self) -> list[str]:
        """Return the maintenance that decisions have asked for, and forget it."""
        due = list(self._due)
        if due and self.is_open:
            self.record(episodes.MaintenanceTaken())
        self._due.clear()
        return due

    @property
    def has_unwritten(self) -> bool:
        return self.is_open and bool(self._new_items or self._new_chunks or not self.row.in_store)

    def unwritten(self, token: str) -> EpisodeRow:
        """Return the row with the chunks that the store may lack. A new one gets the `token`."""
        if self._new_items:
            self._new_chunks.append(Chunk(token, log_json(self._new_items)))
            self.chunk_tokens.add(token)
            self._new_items = []
        return replace(self.row, chunks=tuple(self._new_chunks))

    def written(self, chunks: Sequence[Chunk], status: Status) -> None:
        """Take note that the store has these chunks, or found the episode to have ended."""
        self._new_chunks = [chunk for chunk in self._new_chunks if chunk not in chunks]
        self.row = replace(
            self.row, in_store=True, status=status if self.is_open else self.row.status
        )
