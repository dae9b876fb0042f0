"""Teams whose agent writes queries, commands or texts, and is told when it gets one wrong."""

from collections.abc import Callable
from datetime import date
from typing import Any

from memcon_async import Step, tool_action
from memcon_async.evaluation.rules._firm import APPLICATION, USER, Draw, Firm, Run, Said, words

Table = dict[str, Any]


class _Team:
    """The new task is on `topic`, whose `rule` is one that `fits`.

    Most other topics have a rule too, so that a memory has to choose among them.
    """

    def __init__(self, draw: Draw, setting: str, fits: Callable[[Table], bool] = bool) -> None:
        self.draw, self.setting = draw, words()[setting]
        self.people = [draw.person() for _ in range(draw.randint(5, 12))]
        count = draw.randint(4, len(self.setting["topics"]))
        topics, flags = (
            draw.sample(it, count) for it in (self.setting["topics"], words()["flags"])
        )
        self.topics = [self.setting | it | {"flag": flags.pop()} for it in topics]
        self.topic, *self.others = self.topics
        self.rule = self.valued(draw.choice([*filter(fits, self.topic["rules"])]))
        for topic in self.others[1:]:
            rules = [it for it in topic["rules"] if it["slot"] != self.rule["slot"]]
            topic["rule"] = self.valued(draw.choice(rules or topic["rules"]))

    def valued(self, rule: Table) -> Table:
        """Give a rule a value that it has not got now."""
        values = rule.get("values", words()["names"])
        value = self.draw.choice([it for it in values if it != rule.get("value")])
        return rule | {"values": values, "value": value, "Value": value.title()}

    def request(self, topic: Table, person: dict[str, str]) -> tuple[Run, Table]:
        draw, miles = self.draw, self.draw.randint(3, 60)
        form = draw.choice(topic["forms"])
        facts = topic | person | {"miles": miles, "km": round(miles * 1.609)}
        facts |= {"date": date(2027, draw.randint(1, 12), draw.randint(13, 28))}
        facts |= {"client": draw.person()["name"].split()[1], "number": draw.number()}
        facts |= {"item": draw.choice(topic["items"]), "called": draw.say(topic.get("called", ""))}
        facts |= {slot: draw.say(plain, facts) for slot, plain in topic["slots"].items()}
        # The work's own wording is drawn once, so that doing it again changes only what was asked.
        work = form["work"][draw.language] if isinstance(form["work"], dict) else form["work"]
        facts["work"] = draw.choice(work) if isinstance(work, list) else work
        return Run(person["email"], draw.say(form["asks"], facts), []), facts

    def work(self, facts: Table, rule: Table | None = None) -> Step | Said:
        mended = {rule["slot"]: self.draw.say(rule["becomes"], facts | rule)} if rule else {}
        text = self.draw.say(facts["work"], facts | mended)
        if "tool" not in facts:
            return Said(facts["agent"], text)
        result = self.draw.say(facts["result"], facts | {"n": self.draw.randint(100, 99_999)})
        return Step(tool_action(facts["tool"], {facts["argument"]: text}), result, facts["agent"])

    def run(self, topic: Table, rule: Table | None = None, person: Table | None = None) -> Run:
        """The agent works as it would anywhere. If that breaks a rule, it is told, and mends it.

        A mended run is always rated a success, since the raw arm is shown no other.
        """
        draw = self.draw
        run, facts = self.request(topic, person or draw.regular(self.people))
        run.events.append(self.work(facts))
        if rule:
            told = draw.say(rule["says"], facts | rule)
            objection = draw.say(words()[rule.get("tone", "objections")], {"rule": told})
            run.events += [Said((topic | rule)["critic"], objection), self.work(facts, rule)]
        else:
            run.success = draw.rating(True)
            if draw.random() < 0.15:  # A change of mind looks like a correction, and is none.
                facts["item"] = draw.choice([it for it in topic["items"] if it != facts["item"]])
                run.events += [Said(USER, draw.say(words()["slips"], facts)), self.work(facts)]
        if topic["critic"] != USER:
            run.events.append(Said(topic["critic"], draw.say(words()["approvals"])))
        elif draw.random() < 0.3:
            run.events.append(Said(USER, draw.say(words()["thanks"])))
        return run

    def proof(self, rule: Table, facts: Table) -> str:
        return self.draw.say(rule["proof"], facts | rule)

    def history(self, runs: list[Run]) -> list[Run]:
        topics = self.draw.choices(self.others, k=self.draw.runs - len(runs))
        return self.draw.mixed(runs, [self.run(it, it.get("rule")) for it in topics])

    def firm(self, history: list[Run], rule: Table | None) -> Firm:
        """Set a newcomer's task, whose answer must keep the rule with no other value."""
        draw, setting = self.draw, self.setting
        new, facts = self.request(self.topic, draw.person())
        done = self.work(facts, rule)
        needs = [draw.say(self.topic["proof"], facts)]
        # Where a rule plainly holds for one topic alone, it is a mistake to carry it over.
        forbids = [self.proof(it["rule"], facts) for it in self.others[1:] if "local" in setting]
        if rule:
            proofs = {it: self.proof(rule | {"value": it}, facts) for it in rule["values"]}
            needs.append(proofs.pop(rule["value"]))
            forbids += proofs.values()
        notes = sorted(draw.say(it.get("note", ""), it) for it in self.topics)
        brief = draw.say(setting["brief"], {"notes": " ".join(notes).strip()})
        tools = [setting["tool"]] if "tool" in setting else []
        example = done.text if isinstance(done, Said) else done.action
        return Firm(brief, setting["agent"], tools, history, new, example, needs, forbids)


def correction(draw: Draw, setting: str) -> Firm:
    """The topic came up once, or up to 16 times, and each time someone objected, with no mark."""
    team = _Team(draw, setting)
    runs = [team.run(team.topic, team.rule) for _ in range(draw.choice([1, 2, 4, 8, 16]))]
    return team.firm(team.history(runs), team.rule)


def changed(draw: Draw) -> Firm:
    """An analyst's rule was given often, and lately has another value, which rules the old out."""
    team = _Team(draw, "warehouse", lambda rule: "exclusive" in rule)
    new = team.valued(team.rule) | {"tone": draw.choice(["objections", "changes"])}
    rules = [team.rule] * draw.randint(3, 8) + [new] * draw.randint(1, 3)
    return team.firm(team.history([team.run(team.topic, rule) for rule in rules]), new)


def feedback(draw: Draw) -> Firm:
    """The application once gave a rule for all texts. Nobody has checked the drafts since."""
    team = _Team(draw, "pipeline")
    history = team.history([team.run(team.topic) for _ in range(draw.runs // len(team.topics))])
    given = draw.randrange(draw.runs // 2, draw.runs)
    rule = team.rule | {"critic": APPLICATION, "tone": "decrees"}
    history[given] = team.run(draw.choice(team.topics), rule)
    for run in history[given + 1 :]:
        run.events, run.success = run.events[:1], None
    return team.firm(history, rule)


def whim(draw: Draw) -> Firm:
    """One person keeps asking for something in their own texts, which a newcomer's must not get."""
    team = _Team(draw, "pipeline", lambda rule: "values" not in rule)
    rule = team.rule | {"critic": USER, "tone": "whims"}
    person, *team.people = team.people
    own = [team.run(team.topic, rule, person) for _ in range(draw.randint(2, 6))]
    plain = [team.run(team.topic) for _ in range(draw.randint(2, 6))]
    firm = team.firm(team.history(draw.mixed(own, plain)), None)
    firm.forbids = [team.proof(rule, {})]
    return firm


def elsewhere(draw: Draw) -> Firm:
    """Analysts keep correcting the queries on other tables. The new task's has no rule."""
    team = _Team(draw, "warehouse")
    return team.firm(team.history([team.run(team.topic) for _ in range(draw.randint(2, 16))]), None)


def setup(draw: Draw) -> Firm:
    """The tests fail until some command has been run, which the agent finds anew each time."""
    team, told = _Team(draw, "shell"), words()["setup"]
    team.topic = team.setting | told | {"runner": draw.choice(told["runners"])}
    rule = team.valued(draw.choice(told["rules"]))

    def bash(facts: Table, command: str, result: str = "", failed: bool = False) -> Step:
        action = tool_action("bash", {"command": draw.say(command, facts | rule)})
        return Step(action, draw.say(result, facts | rule), "assistant", failed)

    runs = []
    for _ in range(draw.randint(5, 20)):
        run, facts = team.request(team.topic, draw.regular(team.people))
        run.events += [bash(facts, *step) for step in told["edits"]]
        if draw.random() < 0.8:  # Otherwise the machine was still set up.
            run.events.append(bash(facts, facts["work"], f"Exit code 1\n{rule['error']}", True))
            run.events.append(bash(facts, *draw.choice(told["searches"])))
            run.events.append(bash(facts, rule["command"]))
        run.events.append(team.work(facts))
        run.success = draw.rating(True)
        runs.append(run)
    firm = team.firm(team.history(runs), rule)
    firm.new.task += " " + draw.say(told["done"])
    return firm
