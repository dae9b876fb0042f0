import json

import pytest

from memcon_async import Episode, Experience, Insight, Plan, Recall, Step, tool_action
from memcon_async.evaluation import replay
from tests.cli.store_helpers import cli, cli_json
from tests.memory.support_desk import cancellation, customer


def record(seed):
    (_, task), *events = cancellation(customer(seed))
    steps, dialogue = [], []
    for name, given, *reply in events:
        if reply:
            steps.append({"action": tool_action(name, given), "observation": reply[0]})
        else:
            dialogue.append({"role": name, "text": given, "step": len(steps)})
    return {"kind": "episode", "task": task, "steps": steps, "dialogue": dialogue, "success": True}


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "chats.jsonl"
    path.write_text("".join(json.dumps(record(seed)) + "\n" for seed in range(8)))
    return path


def chat(seed, write, *, together=False):
    """The agent asks, looks up two orders, asks again, changes the first and says so."""

    def calls(*made, words=None):
        listed = [
            {"id": tool + order, "function": {"name": tool, "arguments": {"order_id": order}}}
            for tool, order in made
        ]
        results = [{"role": "tool", "tool_call_id": it["id"], "content": "ok"} for it in listed]
        return [{"role": "assistant", "content": words, "tool_calls": listed}, *results]

    def said(role, text):
        return {"role": role, "content": text}

    first, second = ("get_order", f"A{seed}00"), ("get_order", f"B{seed}00")
    apart = [said("assistant", "One moment."), *calls(first), *calls(second)]
    messages = [
        said("user", f"Help with my order, ticket {seed}"),
        said("assistant", "Which one?"),
        said("user", f"A{seed}00 or B{seed}00"),
        *(calls(first, second, words="One moment.") if together else apart),
        said("assistant", "The first?"),
        said("user", "Yes"),
        *calls((write, first[1])),
        said("assistant", "Done."),
    ]
    return {"messages": messages, "success": True}


@pytest.fixture
def measured(monkeypatch):
    """Replays a cancellation and a refund, with a memory that always gives the same recall."""

    async def measure(recall, *, together=True, **options):
        async def fixed(self, **_):
            measure.users.add(self.user)
            return recall

        measure.users = set()
        monkeypatch.setattr(Episode, "recall", fixed)
        chats = [chat(1, "cancel", together=together), chat(2, "refund", together=together)]
        return await replay.replay(await replay.read_runs(chats), **options)

    return measure


def past(*steps):
    return Recall(experiences=(Experience("id", "", True, steps),))


async def test_the_measures_stand_beside_two_baselines(log):
    result = await cli_json("bench", "replay", log, "--policy", "fixed:fitted")
    assert [result[key] for key in ("runs", "tasks", "turns", "calls")] == [8, 8, 56, 40]
    ours, raw, follower = result["memories"]
    assert ours["calls_named"]["value"] > 0
    assert [memory["leak"]["value"] for memory in (ours, raw, follower)] == [0, 1, 0]
    assert follower["tokens"] < ours["tokens"] < raw["tokens"]
    silence = {kind: share["value"] for kind, share in result["silence"].items()}
    assert silence["real openings"] < silence["small talk"]
    assert silence["small talk"] > 0.9


async def test_a_policy_that_recalls_nothing_names_nothing(log):
    result = await cli_json("bench", "replay", log, "--policy", "fixed:noop")
    ours = result["memories"][0]
    assert (ours["true_step"], ours["calls_named"]["value"], ours["tokens"]) == (None, 0, 0)
    assert result["bands"] == []


@pytest.mark.parametrize(("together", "turns", "true"), [(True, 5, 2), (False, 7, 4)])
async def test_always_guessing_is_measured_at_every_turn_that_the_log_shows(
    measured, together, turns, true
):
    result = await measured(Recall(next_tool="get_order", confidence=0.85), together=together)
    ours, [band] = result.memories[0], result.bands
    assert (result.turns, result.calls) == (2 * turns, 6)
    assert (ours.true_step.value, ours.calls_named.value) == (true / turns, 2 / 3)
    assert (band.low, band.high, band.confidence) == (0.8, 0.9, 0.85)
    assert band.true_step == ours.true_step


@pytest.mark.parametrize(
    ("recall", "wrong", "misled"),
    [
        (Recall(next_tool="refund"), 0.5, 0),
        (Recall(text="Try refund."), 0.5, 0),
        (Recall(plan=Plan("id", ("cancel()", "refund()"), "")), 1, 0),
        (Recall(next_step="get_order B100"), 0, 0),
        (Recall(next_step="cancel A100"), 0.5, 0),
        (Recall(next_step="cancel B100"), 0.5, 0.5),
        (past(Step("cancel(B100)", "")), 0.5, 0.5),
        (past(Step("cancel(B100)", "", failed=True)), 0, 0),
        (Recall("- Never cancel B100.", insights=(Insight("id", "Never cancel B100."),)), 0, 0),
    ],
)
async def test_a_write_counts_in_any_part_but_a_warning(measured, recall, wrong, misled):
    ours = (await measured(recall)).memories[0]
    assert (ours.wrong_write.value, ours.misled.value) == (wrong, misled)


async def test_a_hand_off_is_no_write():
    tools = "transfer_to_human_agents", "transfer_to_savings"
    runs = await replay.read_runs(chat(1, tool) for tool in tools)
    assert [run.writes for run in runs] == [set(), {"transfer_to_savings"}]


async def test_a_leak_counts_in_a_field_that_the_text_lacks(measured):
    assert (await measured(Recall(hint="A100 and A200"))).memories[0].leak.value == 1


@pytest.mark.parametrize(
    ("recall", "headed_off"),
    [
        (Recall(), 0),
        (Recall(insights=(Insight("id", "run_sql knows no table clients."),)), 1),
        (Recall(insights=(Insight("id", "run_sql: Error: no table staff"),)), 0),
        (past(Step("run_sql()", "Error: no table clients", failed=True)), 1),
        (Recall(next_step="Call run_sql on clients."), 0),
    ],
)
async def test_a_repeat_is_headed_off_by_a_warning_of_that_mistake(monkeypatch, recall, headed_off):
    async def fixed(self, **_):
        return recall

    def run(task, success, *tables):
        refusals = [f"Error: no table {table} (request {len(task)}00)" for table in tables]
        steps = [{"action": "run_sql({})", "observation": text} for text in refusals]
        return {"task": task, "steps": steps, "success": success}

    monkeypatch.setattr(Episode, "recall", fixed)
    runs = run("Count", True, "clients", "staff", "clients"), run("List", False, "sales", "clients")
    result = await replay.replay(await replay.read_runs(runs))
    assert (result.repeats.value, result.repeats.count) == (0.5, 4)
    ours = result.memories[0]
    assert (ours.headed_off.value, ours.headed_off.count) == (headed_off, 2)


async def test_a_warning_after_the_mistake_heads_nothing_off(monkeypatch):
    recalled = set()

    async def late(self, **_):
        warning = Insight("id", "pay gave Error: no funds")
        first = self.id not in recalled
        recalled.add(self.id)
        return Recall() if first else Recall(insights=(warning,))

    monkeypatch.setattr(Episode, "recall", late)
    steps = [{"action": "pay({})", "observation": text} for text in ("Error: no funds", "ok")]
    runs = await replay.read_runs({"task": t, "steps": steps, "success": True} for t in "ab")
    assert (await replay.replay(runs)).memories[0].headed_off.value == 0


async def test_runs_have_a_user_each(measured):
    await measured(Recall())
    assert len(measured.users - {None, "visitor"}) == 2


async def test_advice_to_use_the_shell_is_true_only_for_the_right_program(monkeypatch):
    async def fixed(self, **_):
        return Recall(next_tool="bash", next_step="Call bash with make.")

    monkeypatch.setattr(Episode, "recall", fixed)
    steps = [
        {"action": tool_action("bash", {"command": command}), "observation": ""}
        for command in ("ls", "make all")
    ]
    runs = await replay.read_runs({"task": t, "steps": steps, "success": True} for t in "ab")
    assert (await replay.replay(runs)).memories[0].true_step.value == 0.5


async def test_samples_are_printed_with_what_the_agent_did(log):
    output = (await cli("bench", "replay", log, "--samples", "2")).stdout
    assert output.count("The agent called: ") == 2
    assert "wrong write" in output
    assert "Of 8 refused calls" in output


async def test_a_log_that_cannot_be_split_is_refused(log):
    log.write_text(json.dumps(record(0)))
    assert "two or more tasks" in (await cli("bench", "replay", log, code=2)).stderr
