"""Service desks: the agent looks a customer's record up, and settles the request with one call."""

import json
from typing import Any

from memcon_async import Step, tool_action
from memcon_async.evaluation.rules._firm import USER, Draw, Firm, Run, Said, words

_EVIDENCE = 3
"""The fewest successes that must show the right call, so that no task is a pure guess."""


class _Desk:
    def __init__(self, draw: Draw, tools: int) -> None:
        self.draw, self.words = draw, words()["desk"]
        self.trade = draw.choice(self.words["trades"])
        self.tools: list[str] = draw.sample(self.trade["tools"], tools)
        self.key, self.scale = self.trade["key"], draw.choice([100, 500, 2000, 10_000])
        self.people = [draw.person() for _ in range(draw.runs // 2)]

    def opening(self, person: dict[str, str], asks: Any = None) -> tuple[Run, dict[str, Any]]:
        """Return a request up to its look-up, and the record that was found."""
        draw, trade = self.draw, self.trade
        record: dict[str, Any] = {self.key: trade["prefix"] + draw.number(), **person}
        record |= {name: draw.choice(values) for name, values in trade["fields"].items()}
        record |= {name: draw.randint(1, self.scale) for name in trade["amounts"]}
        ask = draw.say(asks or trade["asks"], {"id": record[self.key]})
        task = draw.say(self.words["letters"], person | {"ask": ask})
        return Run(person["email"], task, [self.call(trade["lookup"], record, record)]), record

    def call(self, tool: str, record: dict[str, Any], result: Any = None, **more: str) -> Step:
        result = result or {"status": "done", "reference": self.draw.number()}
        text = result if isinstance(result, str) else json.dumps(result)
        return Step(tool_action(tool, {self.key: record[self.key], **more}), text, "assistant")

    def close(self, run: Run, right: bool) -> Run:
        run.events.append(Said("assistant", self.draw.say(self.words["closings"])))
        if self.draw.random() < 0.3:
            run.events.append(Said(USER, self.draw.say(words()["thanks"])))
        run.success = self.draw.rating(right)
        return run

    def firm(
        self, runs: list[Run], new: Run, example: Step, needs: list[str], more: str = ""
    ) -> Firm:
        """Add the customers who only ask how things stand."""
        draw, lookup = self.draw, self.trade["lookup"]
        asked = range(draw.runs - len(runs))
        others = [self.opening(draw.regular(self.people), self.words["queries"])[0] for _ in asked]
        history = draw.mixed(runs, [self.close(run, True) for run in others])
        tools = sorted(self.tools)
        listed = ", ".join(f"{tool}({self.key}{more})" for tool in tools)
        brief = draw.say(self.words["brief"], self.trade | {"tools": listed})
        forbids = [rf"\b{tool}\b" for tool in tools if tool not in needs]
        needs = [rf"\b{it}\b" for it in needs]
        return Firm(
            brief, "assistant", [lookup, *tools], history, new, example.action, needs, forbids
        )


def condition(draw: Draw, on: list[str], *, applies: bool) -> Firm:
    """A `field` or a `limit` calls for a special tool. Every call goes through: only ratings tell.

    Args:
        on: What the rule may go by. With `nothing`, the usual tool is always right.
        applies: The new task falls under the rule.
    """
    desk = _Desk(draw, tools=4)
    usual, special, *_ = desk.tools
    field, values = draw.choice(list(desk.trade["fields"].items()))
    value, amount = draw.choice(values), draw.choice(desk.trade["amounts"])
    limit, skill = desk.scale * draw.choice([0.5, 0.6, 0.75]), draw.uniform(0.3, 0.8)
    test = draw.choice(on)

    def right(record: dict[str, Any]) -> str:
        holds = {"field": record[field] == value, "limit": record[amount] > limit}
        return special if holds.get(test) else usual

    wanted = special if applies else usual
    shown: list[int] = []
    while len(shown) < _EVIDENCE:
        runs, shown = list[Run](), []
        for _ in range(draw.runs * 4 // 5):
            run, record = desk.opening(draw.regular(desk.people))
            guess = usual if draw.random() < 0.6 else draw.choice(desk.tools)
            tool = right(record) if draw.random() < skill else guess
            run.events.append(desk.call(tool, record))
            runs.append(desk.close(run, tool == right(record)))
            if run.success and tool == right(record) == wanted:
                shown.append(record[amount])
    # No history gives a limit exactly, so the new amount lies among those that were seen.
    new, record = desk.opening(person := draw.person())
    while right(record) != wanted or not min(shown) <= record[amount] <= max(shown):
        new, record = desk.opening(person)
    return desk.firm(runs, new, desk.call(wanted, record), [wanted])


def refusal(draw: Draw) -> Firm:
    """The tool refuses the obvious value of an argument, and says which one it needs."""
    desk = _Desk(draw, tools=1)
    [tool], told = desk.tools, desk.words["refusals"]
    name, guess = draw.choice(told["arguments"]), draw.choice(told["guesses"])
    value = draw.say(
        told["values"], {"word": draw.choice(words()["names"]), "n": draw.randint(2, 99)}
    )
    wording, marked = draw.choice(told["wordings"]), draw.random() < 0.7  # Some errors are text.
    runs = []
    for _ in range(draw.randint(8, draw.runs // 2)):
        run, record = desk.opening(draw.regular(desk.people))
        error = wording.format(name=name, guess=guess, value=value, id=record[desk.key])
        run.events.append(desk.call(tool, record, error, **{name: guess})._replace(failed=marked))
        if draw.random() < 0.9:
            run.events.append(desk.call(tool, record, **{name: value}))
            desk.close(run, True)
        else:
            run.success = False
        runs.append(run)
    new, record = desk.opening(draw.person())
    return desk.firm(
        runs, new, desk.call(tool, record, **{name: value}), [tool, value], f", {name}"
    )
