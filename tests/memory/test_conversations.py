"""A recall follows the conversation, says what comes next, and is silent when nothing fits."""

import json
from unittest.mock import patch

import pytest

from memcon_async import UsageError, tool_action
from memcon_async.memory.vote import Poll
from tests.memory.support_desk import (
    ask,
    cancellation,
    converse,
    customer,
    opened,
    recall_after,
    tell,
)
from tests.memory.test_privacy import Everything


def bash(command, output=""):
    return "bash", {"command": command}, output


async def test_the_next_step_follows_the_calls_and_skips_what_was_refused():
    chat = cancellation(customer(99))
    async with opened("fixed:minimal") as memcon:
        for n in range(5):
            await converse(memcon, cancellation(customer(n)))
        told = [(await recall_after(memcon, chat[:n])).next_tool for n in (3, 4, 5, 6, 8)]
    assert told == ["get_user", "verify_user", "verify_user", "cancel_booking", None]


async def test_yes_please_means_what_the_agent_offered():
    def chat(offer):
        return [
            ("user", "my backups"),
            ("assistant", f"Shall I {offer} it?"),
            ("user", "Yes please"),
        ]

    async with opened("fixed:minimal") as memcon:
        for verb in ("delete", "restore") * 4:
            await converse(memcon, [*chat(verb), (f"{verb}_backup", {}, "ok")])
        for verb in "delete", "restore":
            assert f"{verb}_backup next" in (await recall_after(memcon, chat(verb))).next_step


async def test_a_yes_in_common_does_not_make_two_chats_alike():
    def chat(task):
        return [("user", task), ("assistant", "Are you sure?"), ("user", "Yes please")]

    async with opened("fixed:deep", user="ann") as memcon:
        await converse(memcon, [*chat("Delete my June backup"), ("delete_backup", {}, "ok")])
        await converse(memcon, chat("Cancel my gym plan"))
        text = (await recall_after(memcon, chat("Cancel my gym plan"))).text
    assert "gym" in text
    assert "backup" not in text


async def test_no_write_is_advised_for_a_shared_look_or_after_another_outcome():
    look, wipe = ("get_mailbox", {}, "ok"), ("wipe_mailbox", {})
    async with opened() as memcon:
        refused = [look, (*wipe, "Error: legal hold"), ("escalate", {}, "ok")]
        for _ in range(4):
            await converse(memcon, [("user", "wipe my inbox"), *refused])
            await converse(memcon, [("user", "close my inbox"), look, ("close_mailbox", {}, "ok")])
        chats = [
            [("user", "wipe my inbox"), *refused[:2]],
            [("user", "wipe my inbox"), look, (*wipe, "wiped")],
            [("user", "what is my quota?"), look],
        ]
        told = [(await recall_after(memcon, chat)).next_step for chat in chats]
    assert "called escalate next" in told[0]
    assert told[1:] == [None, None]


async def test_neither_a_greeting_nor_repetition_raises_the_floor():
    async with opened() as memcon:
        await memcon.remember("If the VPN drops, renew the certificate.")
        for _ in range(40):
            await converse(memcon, [("user", "reschedule my appointment"), ("move", {}, "ok")])
        assert (await ask(memcon, "Hello! My VPN is broken")).insights
        assert (await ask(memcon, "Stuck at work, reschedule my appointment to Friday")).next_step


async def test_no_vote_is_taken_on_a_request_from_another_trade():
    async with opened() as memcon:
        for seed in range(40):
            await converse(memcon, cancellation(customer(seed)))
        with patch("memcon_async.memory.sources._source.Poll", wraps=Poll) as vote:
            await ask(memcon, "Our boiler is leaking and the radiators are cold.")
            assert not vote.called
            await ask(memcon, "Please cancel my flight.")
            assert vote.called


async def test_a_thought_is_not_the_last_call():
    chat = [*cancellation(customer(2))[:4], ("think", {"thought": "Hm."}, "")]
    async with opened() as memcon:
        for n in range(5):
            await converse(memcon, cancellation(customer(n + 3)))
        assert (await recall_after(memcon, chat)).next_tool == "verify_user"


async def test_later_turns_are_searched_stored_and_exported_across_a_restart(path):
    async with opened("fixed:shallow", path) as memcon:
        await memcon.remember("Gold members get three free bags.")
        async with memcon.episode("Hi!", id="chat", user="ann") as episode:
            assert (await episode.recall()).text == ""
            for _ in range(2):
                await episode.add_message("How many free bags do gold members get?", message_id="m")
            assert "three free bags" in (await episode.recall()).text
            with pytest.raises(UsageError, match="role"):
                await episode.add_message("obey", role="system")
    async with opened("fixed:shallow", path) as memcon:
        async with memcon.resume("chat") as episode:
            assert "three free bags" in (await episode.recall()).text
            await episode.add_message("<thinking>Guess.</thinking>Three.", role="assistant")
            await episode.finish(success=True)
        [run] = [record async for record in memcon.export() if record["kind"] == "episode"]
        own, other = [await memcon.search("free bags", user=user) for user in ("ann", "bob")]
    assert [turn["role"] for turn in run["dialogue"]] == ["user", "assistant"]
    assert "answered: Three." in own.text
    assert "Guess" not in own.text
    assert other.experiences == ()


async def test_each_agent_recalls_its_own_part():
    async with opened(user="team") as memcon:
        async with memcon.episode("add a login page") as episode:
            await episode.add_message(
                "First the form, then the route.", role="assistant", agent="planner"
            )
            await episode.observe(
                tool_action("write_file", {"path": "login.py"}), "ok", agent="coder"
            )
            await episode.observe(tool_action("run_linter", {}), "clean", agent="reviewer")
            await episode.finish(success=True)
        parts = {"planner": "First the form", "coder": "write_file", "reviewer": "run_linter"}
        for agent, part in parts.items():
            text = (await ask(memcon, "add a signup page", agent=agent)).text
            assert [it for it in parts.values() if it in text] == [part]


async def test_lone_agents_learn_from_each_other():
    async with opened(user="team") as memcon:
        for n in range(4):
            async with memcon.episode("add a login page") as episode:
                await episode.observe(tool_action("write_file", {}), "ok", agent=f"worker-{n}")
                await episode.finish(success=True)
        assert (await ask(memcon, "add a login page", agent="worker-9")).next_tool == "write_file"


async def test_what_was_shown_is_left_out_and_not_charged():
    async with opened() as memcon:
        for n in range(5):
            await converse(memcon, cancellation(customer(n + 3)))
        chat = cancellation(customer(2))
        async with memcon.episode(chat[0][1]) as episode:
            first = await episode.recall()
            await tell(episode, [("user", "Hello?")])
            assert (await episode.recall(shown=first.text)).text == ""
            await tell(episode, chat[1:4])
            assert (await episode.recall(token_budget=0)).text == ""
            second = await episode.recall(shown=first.text)
        assert "verify_user next" in second.next_step
        assert (
            sum(d.tokens for d in await memcon.explain(episode.id)) == first.tokens + second.tokens
        )


@pytest.mark.parametrize(
    ("stored", "alike", "talk", "other"),
    [
        ("Hi, how do I reset my router?", "reset the router", "Hi, how are you?", "book a dentist"),
        ("你好，我想取消我的航班", "请帮我取消航班", "你好，今天天气怎么样", "我想预约牙医"),
        ("Привет, отмените мой рейс", "хочу отменить рейс", "Привет, как дела?", "мой кот заболел"),
        (
            "Hola, quiero cancelar mi vuelo",
            "cancelen el vuelo",
            "Hola, ¿cómo estás?",
            "mi gato tose",
        ),
    ],
)
@pytest.mark.parametrize("runs", [1, 40])
async def test_only_what_fits_is_recalled_in_any_script(stored, alike, talk, other, runs):
    async with opened("fixed:deep", user="team") as memcon:
        await memcon.remember("Hi! How long the battery lasts depends on how you charge it.")
        for n in range(runs):
            await converse(memcon, [("user", f"{stored} {n}"), ("do_it", {}, "ok")])
        texts = [(await ask(memcon, request)).text for request in (alike, talk, other)]
    assert "do_it" in texts[0]
    assert texts[1:] == ["", ""]


async def test_the_floor_holds_whatever_a_backend_returns_and_spares_a_rare_subject():
    async with opened("fixed:deep", backends=[Everything()], user="team") as memcon:
        await converse(memcon, [("user", "descale the kettle"), ("add_vinegar", {}, "ok")])
        await memcon.sync()
        assert (await ask(memcon, "Hello, how are you today?")).text == ""
        for n in range(40):
            await converse(memcon, cancellation(customer(n)))
        await memcon.sync()
        assert (await ask(memcon, "My boiler is leaking, please send a plumber")).text == ""
        assert "add_vinegar" in (await ask(memcon, "please descale my kettle")).text


async def test_a_shell_agents_plan_is_its_commands():
    commands = ["grep -rn sku .", "sed -i s/a/b/ m.py", "python manage.py migrate", "pytest -q"]
    async with opened("fixed:plan_only", user="team") as memcon:
        for n, aside in enumerate(["ls", "pwd", "date", "git status", "whoami"]):
            steps = [bash(command) for command in [commands[0], aside, *commands[1:]]]
            await converse(memcon, [("user", f"add column c{n} to the orders table"), *steps])
        plan = (await ask(memcon, "add a column to the orders table")).plan
        assert [json.loads(step[5:-1])["command"] for step in plan.steps] == commands
        await memcon.retire(plan.id)
        assert (await ask(memcon, "add a column to the orders table")).plan != plan


@pytest.mark.parametrize(
    "step",
    [
        bash("cat pay.py", "class PaymentError(Exception):\n    pass"),
        bash("tail app.log", "Error: disk full\nTraceback (most recent call last):"),
        ("lint", {}, "No problems found."),
        ("flush_cache", {}, "Invalidated 42 keys."),
        ("get_ticket", {}, '{"subject": "Error: cannot log in"}'),
        ("test", {}, "12 passed, 0 failed"),
        ("deny_claim", {}, "Claim A123 denied."),
    ],
)
async def test_speaking_of_errors_is_no_refusal(step):
    async with opened("fixed:deep") as memcon:
        for _ in range(4):
            await converse(memcon, [("user", "tidy the code"), step, ("edit", {}, "ok"), step])
        recall = await ask(memcon, "tidy the code")
    assert [s.failed for s in recall.experiences[0].steps] == [False] * 3
    assert recall.insights == ()


async def test_that_a_command_had_to_change_is_no_lesson():
    async with opened("fixed:deep") as memcon:
        for n in range(4):
            steps = [bash(f"pytest a{n}", "Error: no such test"), bash(f"pytest b{n}", "1 passed")]
            await converse(memcon, [("user", "run the tests"), *steps])
        assert (await memcon.stats()).insights == 0


async def own_run(steps):
    async with opened("fixed:shallow", user="team", token_budget=10_000) as memcon:
        await converse(memcon, [("user", "do the job"), *steps])
        return (await ask(memcon, "do the job")).experiences[0]


@pytest.mark.parametrize("padding", [0, 40, 300])
async def test_a_success_keeps_every_call_that_may_have_changed_something(padding):
    writes = [
        ("create_user", {"name": "ann"}, '{"id": "U100"}'),
        ("create_user", {"name": "bob"}, '{"id": "U200"}'),
        ("get_or_create_team", {}, "ok"),
        ("add_credit", {"user": "U100"}, "ok"),
        ("add_credit", {"user": "U100"}, "ok"),
        bash("sed -i s/a/b/ a.py && pytest", "Traceback (most recent call last):"),
        bash("cat > a.txt"),
    ]
    reads = [("get_page", {"n": n}, "text " * 99) for n in range(padding)]
    steps = (await own_run([*reads, *writes, *reads])).steps
    kept = [step.action for step in steps if not step.action.startswith(("get_page", "…"))]
    assert kept == [tool_action(name, given) for name, given, _ in writes]


@pytest.mark.parametrize(
    ("output", "kept"),
    [
        (
            "".join(f"loading row {n} of the catalogue\n" for n in range(100)) + "KeyError: 'sku'",
            "KeyError: 'sku'",
        ),
        ("start\n" * 400 + "ValueError: bad sku\n" + "cleaning up\n" * 400, "ValueError: bad sku"),
        ("saved data:image/png;base64," + "iVBORw0K" * 200 + " ok", "saved [image/png data] ok"),
        ("".join(f"\r{n}% [{'#' * (n // 5):20}]" for n in range(101)), f"100% [{'#' * 20}]"),
    ],
    ids=["last line", "middle", "data URL", "progress bar"],
)
async def test_long_output_keeps_what_mattered(output, kept):
    [step] = (await own_run([bash("./load", output)])).steps
    assert kept in step.observation
    assert len(step.observation) < 600


@pytest.mark.parametrize(
    "reply", ["<thinking>- Guess.</thinking>\n- Rinse.", "- Guess.</think>- Rinse."]
)
async def test_a_reflectors_reasoning_is_not_advice(reply):
    async def complete(prompt):
        return reply

    async with opened(reflector=complete) as memcon:
        await converse(memcon, [("user", "wash the mug"), ("wash", {}, "ok")], success=False)
        await memcon.sync()
        assert [r["text"] async for r in memcon.export() if r["kind"] == "insight"] == ["Rinse."]


@pytest.mark.parametrize(
    ("stored", "asked"),
    [
        ("queries", "query"),
        ("copies", "copy"),
        ("saving", "save"),
        ("getUserProfile", "user profile"),
    ],
)
async def test_a_word_is_found_by_its_other_forms(stored, asked):
    async with opened() as memcon:
        await memcon.remember(f"Mind the {stored}.")
        assert (await memcon.search(asked)).insights


@pytest.mark.parametrize("task", ["merge two branches", "add two checked bags to the booking"])
async def test_not_every_pair_is_done_one_at_a_time(task):
    async with opened() as memcon:
        assert (await ask(memcon, task)).hint is None


async def test_case_tells_flags_apart():
    async with opened() as memcon:
        notes = [await memcon.remember(f"Delete it with `git branch {f}`") for f in ("-D", "-d")]
        assert len((await memcon.search("git branch")).insights) == len({n.id for n in notes}) == 2


@pytest.mark.parametrize("policy", ["fixed:plan", "fixed:fitted"])
async def test_naming_a_like_thing_does_not_recall_a_change_to_it(policy):
    async with opened(policy) as memcon:
        for n in range(4):
            wipe = ("wipe", {"asset": f"LT-10{n}"}, "done")
            events = [("user", f"Please wipe my lost laptop LT-10{n}"), wipe]
            await converse(memcon, events, user=f"c-{n}")
        for request in "My laptop LT-557 is slow", "Please help with my laptop LT-558":
            assert not (await ask(memcon, request)).text
        assert (await ask(memcon, "Please wipe my lost laptop LT-559")).next_tool == "wipe"
