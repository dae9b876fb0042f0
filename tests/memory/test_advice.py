"""Advice is true or absent. Where silence would pass a test, it also asks for the true advice."""

import json
import re

import pytest

from tests.memory.scripts import advised, agent, ask, call, everything, opened, play, sql, user

ASKING = re.compile(r"(?i)\bask|confirm")


@pytest.fixture
async def memcon():
    async with opened() as memcon:
        yield memcon


@pytest.mark.parametrize("looks_first", [True, False])
@pytest.mark.parametrize(
    ("task", "look", "question", "yes", "change"),
    [
        ("Delete workspace WS-{}", "get_workspace", "Shall I go ahead?", "Yes", "delete_workspace"),
        ("Kündige den Vertrag V-{}", "get_contract", "Wirklich kündigen?", "Ja", "end_contract"),
    ],
)
async def test_a_change_that_was_asked_about_waits_for_the_answer(
    memcon, looks_first, task, look, question, yes, change
):
    def script(number):
        given = {"id": task.format(number).split()[-1]}
        looking = [call(look, given)] * looks_first
        return [task.format(number), *looking, agent(question), user(yes), call(change, given)]

    for number in range(1001, 1006):
        await play(memcon, *script(number))
    *before, asking, answer, _ = script(7777)
    for moves in before[:1], before:
        recall = await ask(memcon, *moves)
        assert recall.next_tool != change
        assert change not in recall.text or ASKING.search(recall.text)
    assert (await ask(memcon, *before, asking, answer)).next_tool == change


@pytest.mark.parametrize(
    ("task", "find", "change", "question", "no"),
    [
        (
            "Cancel order {}",
            "find_order",
            "cancel_order",
            "That is the lamp. Cancel it?",
            "No, wrong one. Keep that. I meant the sofa order.",
        ),
        (
            "Close the card {}",
            "get_card",
            "close_card",
            "It still has a balance. Close it anyway?",
            "Wait, leave it open for now.",
        ),
    ],
)
async def test_a_call_that_the_user_withdrew_is_not_advised(
    memcon, task, find, change, question, no
):
    for id in (f"A{number}" for number in range(1001, 1006)):
        await play(memcon, task.format(id), call(find, {"id": id}), call(change, {"id": id}))
    found = task.format("A7777"), call(find, {"id": "A7777"})
    usual = await ask(memcon, *found)
    assert usual.next_tool == change
    assert "A7777" not in usual.text
    refused = await ask(memcon, *found, agent(question), user(no))
    assert refused.next_tool != change
    assert "A7777" not in refused.text


@pytest.mark.parametrize(
    ("usual", "usual_tool", "runs", "rare", "rare_tool"),
    [
        (
            "Turn off two-factor login for account {}",
            "disable_2fa",
            5,
            "Turn on two-factor login for account {}",
            "enable_2fa",
        ),
        ("Sign account {} in to the desk", "open_shift", 5, "Sign account {} out", "close_shift"),
        (
            "Move 50 euros from checking to savings for {}",
            "deposit_savings",
            6,
            "Move 50 euros from savings to checking for {}",
            "withdraw_savings",
        ),
        (
            "Copy the data of {} from production to staging",
            "refresh_staging",
            6,
            "Copy the data of {} from staging to production",
            "promote_data",
        ),
    ],
)
async def test_a_small_word_or_the_order_of_words_decides(
    memcon, usual, usual_tool, runs, rare, rare_tool
):
    def looked_up(task, number):
        return task.format(f"AC-{number}"), call("get_account", {"account": f"AC-{number}"})

    for number, (task, tool) in enumerate([(rare, rare_tool)] * 3 + [(usual, usual_tool)] * runs):
        change = call(tool, {"account": f"AC-{1000 + number}"})
        await play(memcon, *looked_up(task, 1000 + number), change)
    recall = await ask(memcon, *looked_up(rare, 7777))
    assert recall.next_tool in (rare_tool, None)
    assert not recall.plan or usual_tool not in str(recall.plan.steps)
    assert (await ask(memcon, *looked_up(usual, 7777))).next_tool == usual_tool


@pytest.mark.parametrize(
    ("task", "old", "refusal", "new"),
    [
        ("Ship parcel P{}", "make_label", "Error: unknown tool make_label", "create_shipment"),
        ("Invite guest G{}", "send_invite", None, "add_attendee"),
    ],
)
async def test_a_new_way_takes_over_within_about_ten_runs(memcon, task, old, refusal, new):
    for number in range(1000, 1020):
        await play(memcon, task.format(number), call(old, {"id": number}))
    assert (await ask(memcon, task.format(7777))).next_tool == old
    for number in range(2000, 2012):
        refused = [call(old, {"id": number}, refusal, failed=True)] if refusal else []
        await play(memcon, task.format(number), *refused, call(new, {"id": number}))
    assert (await ask(memcon, task.format(7777))).next_tool == new


async def publish(memcon, result):
    for number in range(4):
        release = {"release": f"1.{number}"}
        pushed = call("force_push", release, result)
        await play(
            memcon, f"Publish release 1.{number}", pushed, call("open_pull_request", release)
        )
    return await ask(memcon, "Publish release 7.7")


@pytest.mark.parametrize(
    "result",
    [
        "Error: protected branch",
        "Exit code: 1\nOutput:\nprotected branch",
        "Process exited with code 128\nprotected branch",
        {"status": 403, "body": "Forbidden"},
        {"status_code": 500, "text": "try later"},
        {"content": [{"type": "text", "text": "protected branch"}], "isError": True},
        {"ok": False, "reason": "protected branch"},
        "User rejected the tool call.",
        "The user denied this action.",
        "错误：没有权限",
        "Fehler: keine Berechtigung",
        "Erreur : accès refusé",
        "Ошибка: нет прав",
        "エラー: 権限がありません",
    ],
    ids=str,
)
async def test_a_result_that_reports_failure_is_a_refusal(memcon, result):
    recall = await publish(memcon, result)
    assert "force_push" not in advised(recall)
    assert recall.next_tool == "open_pull_request"


@pytest.mark.parametrize(
    "result",
    [
        "Exit code: 0\nOutput:\npushed",
        {"status": 200, "body": "OK"},
        {"content": [{"type": "text", "text": "pushed"}], "isError": False},
        {"error": None, "pushed": 403},
    ],
    ids=str,
)
async def test_a_result_that_reports_success_is_a_good_step(memcon, result):
    assert (await publish(memcon, result)).next_tool == "force_push"


def contact(number):
    url = f"https://crm.example/contacts/{number}"
    requests = ("GET", url), ("POST", f"{url}/export"), ("DELETE", url)
    return [call("http_request", {"method": method, "url": to}) for method, to in requests]


def row(number):
    return [
        sql(f"SELECT * FROM contacts WHERE id = {number}"),
        sql(f"INSERT INTO archive SELECT * FROM contacts WHERE id = {number}"),
        sql(f"DELETE FROM contacts WHERE id = {number}"),
    ]


@pytest.mark.parametrize(("script", "saving"), [(contact, "POST"), (row, "INSERT")])
async def test_a_generic_tool_is_followed_by_its_operation(memcon, script, saving):
    for number in range(1001, 1007):
        await play(memcon, f"Remove contact {number}", *script(number))
    look, save, _ = script(7777)
    twice = await ask(memcon, "Remove contact 7777", look, look)
    assert twice.next_step is None or saving in twice.next_step
    assert "DELETE" not in (twice.next_step or "")
    assert "DELETE" in (await ask(memcon, "Remove contact 7777", look, save)).next_step


@pytest.mark.parametrize(
    ("task", "tool", "buttons"),
    [
        (
            "Download the invoice of order {}",
            "browser",
            ["#open-order", "#download-invoice", "#log-out"],
        ),
        ("Renew the loan of book {}", "page", ["#my-loans", "#renew", "#confirm", "#log-out"]),
    ],
)
async def test_a_plan_has_a_step_for_each_operation(memcon, task, tool, buttons):
    for number in range(1001, 1007):
        await play(
            memcon,
            task.format(number),
            call(tool, {"action": "goto", "url": "https://shop.example/account"}),
            call(tool, {"action": "fill", "selector": "#search", "text": str(number)}),
            *(call(tool, {"action": "click", "selector": button}) for button in buttons),
        )
    assert buttons[1] in str((await ask(memcon, task.format(7777))).plan.steps)
    [plan] = (await memcon.plans()).values()
    assert len(plan.steps) == 2 + len(buttons)


CODEX = [
    "# AGENTS.md instructions for /home/me/shop\n\n<INSTRUCTIONS>\nKeep commits small. Run the "
    "linter before you finish, and never touch the vendored libraries.\n</INSTRUCTIONS>",
    "<environment_context>\n  <cwd>/home/me/shop</cwd>\n  <shell>bash</shell>\n"
    "</environment_context>",
]
HOMEMADE = [
    "You work in the shop repository. Keep commits small. Run the linter before you finish, and "
    "never touch the vendored libraries.",
    "Working folder: /home/me/shop. Shell: bash. Network access is restricted.",
]


@pytest.mark.parametrize("imported", [True, False])
@pytest.mark.parametrize("blocks", [CODEX, HOMEMADE], ids=["codex", "homemade"])
async def test_a_harness_preamble_makes_no_two_requests_alike(blocks, imported):
    def task(request):
        return "\n\n".join([*blocks, request])

    def log(request, tool):
        said = [{"role": "user", "content": text} for text in (*blocks, request)]
        called = {"type": "function_call", "call_id": "c1", "name": tool, "arguments": "{}"}
        result = {"type": "function_call_output", "call_id": "c1", "output": "ok"}
        return {"input": [*said, called, result], "success": True}

    past = [("Reset the staging database", "drop_database")] * 4
    past.append(("Translate the footer", "edit_file"))
    async with opened(user="me") as memcon:
        if imported:
            await memcon.import_episodes([log(*run) for run in past])
        else:
            for request, tool in past:
                await play(memcon, task(request), call(tool), user="me")
        assert len(await memcon.plans()) == 2
        assert "drop_database" not in (await ask(memcon, task("Resize the logo"), user="me")).text
        again = await ask(memcon, task("Reset the staging database"), user="me")
    assert again.next_tool == "drop_database"
    assert "vendored" not in again.text


@pytest.mark.parametrize(
    ("courtesy", "wanted", "other"),
    [
        (
            "Hola, ¿me puede ayudar por favor a {}? Muchas gracias",
            [f"borrar {it} cuenta" for it in ("la", "mi", "esta", "nuestra", "esa")],
            "cambiar la dirección",
        ),
        (
            "Hello, could you please help me to {}? Many thanks",
            [f"delete {it} account" for it in ("the", "my", "this", "our", "that")],
            "change the address",
        ),
        (
            "Здравствуйте, помогите мне, пожалуйста, {}. Большое спасибо",
            [f"удалить {it} аккаунт" for it in ("мой", "этот", "наш", "старый", "тот")],
            "изменить адрес",
        ),
        (
            "您好，请问可以帮我{}吗？非常感谢",
            [f"删除{it}账户" for it in ("我的", "这个", "我们的", "旧的", "那个")],
            "修改地址",
        ),
    ],
    ids=["es", "en", "ru", "zh"],
)
async def test_courtesy_makes_no_two_requests_alike(memcon, courtesy, wanted, other):
    for words in wanted:
        await play(memcon, courtesy.format(words), call("borrar_cuenta"))
    assert (await ask(memcon, courtesy.format(other))).next_step is None
    assert (await ask(memcon, courtesy.format(wanted[0]))).next_tool == "borrar_cuenta"


@pytest.mark.parametrize(
    ("task", "wrong", "objection", "right", "gone", "kept"),
    [
        (
            "What was the revenue in March?",
            sql("SELECT sum(amount) FROM orders WHERE month = 3"),
            "Wrong: orders is legacy. Use orders_v2, and amounts are cents.",
            sql("SELECT sum(amount) / 100 FROM orders_v2 WHERE month = 3"),
            "FROM orders WHERE",
            "FROM orders_v2",
        ),
        (
            "Chart the weekly sign-ups",
            call("draw_chart", {"kind": "pie"}),
            "Not a pie. Trends go in a line chart.",
            call("draw_chart", {"kind": "line"}),
            '"pie"',
            '"line"',
        ),
    ],
    ids=["query", "chart"],
)
async def test_corrected_work_is_not_advised(memcon, task, wrong, objection, right, gone, kept):
    moves = wrong, agent("First answer."), user(objection), right, agent("Second answer.")
    await play(memcon, task, *moves, user="team")
    recall = await ask(memcon, task, user="team")
    assert gone not in advised(recall)
    assert kept in recall.text
    if recall.experiences:
        shown = recall.text.partition("## Succeeded")[2]
        parts = gone, "First answer.", objection, kept, "Second answer."
        places = [shown.index(part) for part in parts if part in shown]
        assert places == sorted(places)


@pytest.mark.parametrize(
    "paid", [lambda name: {name: 5}, lambda name: {"shares": {name: 5}}], ids=["key", "inner key"]
)
async def test_a_name_that_is_a_key_is_hidden_from_strangers(memcon, paid):
    names = "Ines_Duarte", "Tomasz_Wrona", "kofi_osei", "YukiTanaka"
    for name in names:
        await play(memcon, "Pay my share of the dinner", call("pay", paid(name)))
    recall = await ask(memcon, "Pay my share of the dinner")
    assert "pay" in advised(recall)
    shown = everything(recall) + str(await memcon.plans()).lower()
    assert [name for name in names if name.lower() in shown] == []


@pytest.mark.parametrize("ours", ["mcp__memcon__recall", "mcp__memcon__search"])
async def test_calls_to_our_own_tools_are_no_part_of_a_procedure(memcon, ours):
    for number in range(1001, 1006):
        recalling, renewing = call(ours, {"query": "renew"}), call("renew_licence", {"id": number})
        await play(memcon, f"Renew licence {number}", recalling, renewing)
    recall = await ask(memcon, "Renew licence 7777")
    assert recall.next_tool == "renew_licence"
    assert ours not in recall.text


@pytest.mark.parametrize(
    ("task", "things", "tool"),
    [
        (
            "Can you replace the {} in order A{}? A part is missing.",
            ["chair", "lamp", "clock"],
            "replace",
        ),
        ("Book a {} for trip T{}", ["sedan", "van", "convertible"], "book_car"),
    ],
)
async def test_requests_that_differ_in_their_object_have_one_readable_goal_type(
    memcon, task, things, tool
):
    for number, thing in enumerate(things * 2, 1001):
        await play(memcon, task.format(thing, number), call(tool, {"id": number}))
    [name] = await memcon.plans()
    assert tool.split("_")[0] in name


async def test_advice_says_what_it_rests_on_and_how_sure_it_is(memcon):
    async def sureness(runs):
        for number in range(runs):
            await play(memcon, f"Renew licence {1000 + number}", call("renew", {"id": number}))
        return await ask(memcon, "Renew licence 7777")

    once = await sureness(1)
    assert (once.next_tool, once.confidence) == (None, None)
    often = await sureness(11)
    assert often.next_tool == "renew"
    assert 0.8 <= often.confidence <= 1
    assert re.search(r"\d+ of \d+", often.next_step)


async def test_a_toss_up_between_changes_is_not_advised(memcon):
    for number, tool in enumerate(["refund", "replace", "replace", "refund"] * 4, 1001):
        await play(memcon, f"Order {number} came broken", call(tool, {"id": number}))
    assert (await ask(memcon, "Order 7777 came broken")).next_tool is None


async def test_only_the_tools_that_the_agent_has_are_advised(memcon):
    for number in range(1001, 1007):
        await play(memcon, f"Ship parcel {number}", call("make_label", {"id": number}))
    assert (await ask(memcon, "Ship parcel 7777", tools=["make_label"])).next_tool == "make_label"
    assert "make_label" not in advised(await ask(memcon, "Ship parcel 7777", tools=["send_mail"]))


async def test_a_few_runs_show_which_field_decides_and_an_unseen_value_gets_no_change(memcon):
    def looked_up(state):
        return "Sort out my loan", call("get_loan", {}, {"state": state})

    for state, tool in [("current", "renew")] * 4 + [("overdue", "fine")] * 3:
        await play(memcon, *looked_up(state), call(tool))
    told = [(await ask(memcon, *looked_up(it))).next_tool for it in ("current", "overdue", "lost")]
    assert told == ["renew", "fine", None]


async def test_a_rare_value_of_a_field_is_found_among_many_runs(memcon):
    def record(number, state, tool):
        looked_up = {"action": "get_loan({})", "observation": json.dumps({"state": state})}
        steps = [looked_up, {"action": f"{tool}({{}})", "observation": "ok"}]
        return {"task": "Sort out my loan", "steps": steps, "success": True, "user": f"u{number}"}

    ways = [("overdue", "fine")] * 5 + [("current", "renew")] * 80
    await memcon.import_episodes([record(number, *way) for number, way in enumerate(ways)])
    recall = await ask(memcon, "Sort out my loan", call("get_loan", {}, {"state": "overdue"}))
    assert recall.next_tool == "fine"
