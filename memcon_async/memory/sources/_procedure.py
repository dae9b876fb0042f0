"""The usual way: the next step and the plan, each only where the vote is sure of it."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from memcon_async.records import PLAN_PREFIX, Call, Memory, Plan

from .. import _tuning as tuning
from ..reading import parse
from ..recall import ASK, Gate, Item, NextStepItem, PlanItem, is_sorting
from ..text import HIDDEN, digest
from ..vote import Poll, Question, Voter, doubts
from ._source import Ask, Proposal, Source

_MOST_RIVALS = 3
_MOST_STEPS = 16
_LATEST_OF_A_GOAL = 12


class Procedure(Source):
    def propose(self, ask: Ask) -> Proposal:
        poll = (ask.wanted.step or ask.wanted.plan) and ask.fits and ask.poll
        if not poll:
            return Proposal()

        def speakers(question: Question, most: int) -> list[Voter]:
            """For each leading answer, the most alike voter that gave it."""
            leading = [it for it, share in poll.ranked(question)[:most] if share >= tuning.RIVAL]
            return [v for it in leading for v in [v for v in poll.counted if question(v) == it][:1]]

        rivals = speakers(lambda voter: voter.choice, _MOST_RIVALS)
        step = speakers(lambda voter: voter.mark, 1)
        step = [voter for voter in rivals if step and voter.mark == step[0].mark] or step
        way = speakers(lambda voter: voter.way, _MOST_RIVALS) if ask.wanted.plan else []
        way = way[:1] if way and way[0].ahead else way  # Only plain words have a second choice.
        ids = [self._table.ids[voter.row] for voter in (*step, *way)]
        return Proposal(ids, partial(self._write, ask, poll, step, way))

    def _write(
        self,
        ask: Ask,
        poll: Poll,
        step: list[Voter],
        way: list[Voter],
        known: Mapping[str, Memory],
        items: Sequence[Item],
    ) -> Iterator[Item]:
        ids = self._table.ids
        advice = _Advice(ask, poll, list(items))
        rivals = [(voter, known[ids[voter.row]]) for voter in step if ids[voter.row] in known]
        next_step = advice.next_step(rivals) if rivals and ask.wanted.step else None
        if next_step:
            yield next_step
        plans = (advice.plan(it, known[ids[it.row]]) for it in way if ids[it.row] in known)
        plan = next(filter(None, plans), None)
        # One step is no plan if the recall has already given it, and has little room.
        if plan and (len(plan.steps) > 1 or not (ask.wanted.fitted and next_step)):
            yield PlanItem(plan)

    def plans(self, gate: Gate, openings: list[Voter]) -> tuple[list[str], Any]:
        """The ids to read, and a function from those runs to each goal type's latest usual plan."""
        goals: dict[int, dict[int, Voter]] = defaultdict(dict)
        for voter in openings:
            if not voter.unrated:
                goals[voter.goal or voter.way][voter.row] = voter
        records = {}
        for voters in goals.values():
            latest = list(voters.values())[-_LATEST_OF_A_GOAL:]
            if won := [voter for voter in reversed(latest) if not voter.failed]:
                best = max(won, key=lambda it: sum(other.way == it.way for other in won))
                wins = sum(voter.way == best.way for voter in won)
                records[self._table.ids[best.row]] = wins, len(latest) - wins

        def write(known: Mapping[str, Memory]) -> dict[str, Plan]:
            found = {}
            for id, record in sorted(records.items(), key=lambda pair: pair[1]):
                run = known.get(id)
                if run and (steps := _steps(gate, run, [(call, False) for call in run.calls])):
                    plan = Plan(PLAN_PREFIX + id, steps, gate.task(run), *record)
                    found[run.goal_type or run.way_name] = plan
            return found

        return list(records), write


@dataclass(frozen=True)
class _Advice:
    """What a poll is sure of. Nothing is advised that one of the earlier `items` objects to."""

    ask: Ask
    poll: Poll
    items: list[Item]

    def next_step(self, rivals: list[tuple[Voter, Memory]]) -> NextStepItem | None:
        voter, run = rivals[0]
        call = _next_call(voter, run)
        if call is None or not parse(call.template).call:
            return None

        def made(other: Voter) -> bool:
            return other.mark == call.mark

        def chose(other: Voter) -> bool:
            return other.choice == call.choice

        def made_at_once(other: Voter) -> bool:
            return made(other) and not other.speaks

        if not (confidence := self._sure(call, made)):
            return None
        poll, tool = self.poll, parse(call.template).tool
        at_once = poll.share(made_at_once) / poll.share(made)
        if at_once < (tuning.AT_ONCE_A_CHANGE if call.changes else tuning.AT_ONCE_A_READ):
            if not call.changes or at_once > 1 - tuning.AT_ONCE_A_CHANGE:
                return None
            if doubts(poll, made, call, self.ask.task):
                return None
            runs = self._runs(lambda other: made(other) and other.speaks)
            text = f"{runs} asked the user first, and called {tool} only after their answer."
            return NextStepItem(text, None, None)
        if call.changes and doubts(poll, made_at_once, call, self.ask.task):
            return None
        labels = self._sure(call, chose) and not doubts(poll, chose, call, self.ask.task)
        given = self._arguments(run, call, labels=bool(labels))
        text = f"{self._runs(chose if labels and given else made)} called {tool} next{given}."
        if not labels:
            text += self._rivals(rivals)
        return NextStepItem(text, tool, round(confidence**tuning.MODESTY, 2))

    def plan(self, voter: Voter, run: Memory) -> Plan | None:
        """The steps of one run, from here on, that the vote is sure of."""
        poll = self.poll
        calls = [call for call in self.ask.gate.calls(run, voter.position) if call.worked]
        if not any(parse(call.template).call for call in calls):
            # Plain words have no next step to go by, so the whole way is given or nothing.
            steps = [(call, False) for call in calls] * self._is_the_way(run, calls)
        else:
            calls = calls[:_MOST_STEPS]
            if not all(self._is_ahead(call, call.mark) for call in calls if call.changes):
                return None  # The reads that lead up to a change are no plan without it.
            steps = [
                (call, call.choice == digest(call.mark) or self._is_ahead(call, call.choice))
                for call in calls
                if call.changes or self._is_ahead(call, call.mark)
            ]
            if any(is_sorting(call) and not labels for call, labels in steps):
                return None
        shown = _steps(self.ask.gate, run, steps)
        marks = {call.mark for call, _ in steps}
        wins, runs = poll.count(lambda other: other.way == run.way or marks <= other.ahead)
        task, rated = self.ask.gate.task(run), not voter.unrated
        return Plan(PLAN_PREFIX + run.id, shown, task, wins, runs - wins, rated) if shown else None

    def _is_the_way(self, run: Memory, calls: list[Call]) -> bool:
        """Whether it has most of the vote, among the ways that could be for this task."""
        poll, ask = self.poll, self.ask

        def is_doubted(way: int) -> bool:
            return not ask.labelled and doubts(poll, lambda it: it.way == way, calls[-1], ask.task)

        if not calls or is_doubted(run.way):
            return False
        shares = dict(poll.ranked(lambda voter: voter.way)[:_MOST_RIVALS])
        possible = 1 - sum(share for way, share in shares.items() if is_doubted(way))
        return shares[run.way] * poll.standing_of(run.way) >= tuning.SURE_OF_A_WAY * possible

    def _is_ahead(self, call: Call, mark: int) -> bool:
        return self._allowed(call) and self.ask.is_ahead(call, mark)

    def _sure(self, call: Call, question: Question) -> float:
        return self.ask.sure(call, question) if self._allowed(call) else 0.0

    def _allowed(self, call: Call) -> bool:
        """The agent has the tool, no lesson objects, and it has not just been refused this."""
        request = self.ask.request
        last = request.calls[-1:]
        refused = any(move.refused and digest(move.act.operation) == call.mark for move in last)
        if call.changes and request.awaits_an_answer:
            return False
        has = request.has(parse(call.template).tool)
        return has and not (refused or any(item.objects_to(call) for item in self.items))

    def _runs(self, question: Question) -> str:
        wins, runs = self.poll.count(question)
        rated = not any(voter.unrated for voter in self.poll.voters)
        return f"{wins} of {runs} similar {'successes' if rated else 'runs (some unrated)'}"

    def _arguments(self, run: Memory, call: Call, *, labels: bool) -> str:
        gate = self.ask.gate
        if parse(call.template).kind == "shell":
            return f", with `{gate.command(run, call, labels=labels)}`"
        given = []
        for argument in call.arguments:
            value = gate.value(run, call, argument, labels=labels)
            if value is not ...:
                given.append(
                    f"{gate.field(run, call, argument)} {json.dumps(value, ensure_ascii=False)}"
                )
        return ", with " * bool(given) + " and ".join(given)

    def _rivals(self, rivals: list[tuple[Voter, Memory]]) -> str:
        """Where the call sorts a case, the classes that the runs chose."""
        shares = dict(self.poll.ranked(lambda voter: voter.choice))
        found: dict[str, str] = {}
        for voter, run in rivals:
            call = _next_call(voter, run)
            if call and is_sorting(call) and self._allowed(call):
                given = self._arguments(run, call, labels=True).removeprefix(", with ")
                runs = sum(other.choice == voter.choice for other in self.poll.voters)
                if given:
                    found.setdefault(given, f"{given} ({runs}, {min(shares[voter.choice], 1):.0%})")
        if not found:
            return ""
        listed = ", ".join(found.values())
        text = f" Judge for yourself among these, with their runs and votes: {listed}."
        # A small model tends to copy what it read last.
        last = f" Of these, the likeliest is {next(iter(found))}."
        return text + last if len(found) > 1 else text


def _next_call(voter: Voter, run: Memory) -> Call | None:
    calls = run.calls[voter.position :]
    return next((it for it in calls if it.worked and it.choice == voter.choice), None)


def _steps(gate: Gate, run: Memory, calls: Sequence[tuple[Call, bool]]) -> tuple[str, ...]:
    """Write a plan's steps, given each call and whether its labels are sure."""
    steps: list[str] = []
    for call, labels in calls:
        action = gate.action(run, call, labels=labels)
        repeats = action in steps[-1:] and parse(call.template).call
        if call.worked and action.strip(HIDDEN) and not repeats:
            steps += [ASK] * (call.asked and call.changes) + [action]
    return tuple(steps)
