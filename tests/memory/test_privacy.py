"""Others get how a run was done, and never whom it was for."""

import pytest

from memcon_async import Backend, Hit, UsageError, tool_action
from tests.memory.support_desk import (
    ask,
    cancellation,
    converse,
    customer,
    everything,
    leaked,
    opened,
    recall_after,
)

ASKED = "I need to cancel my flight"
CROWDS = {
    "nobody named": lambda n: (n, None),
    "everyone named": lambda n: (n, f"c-{n}"),
    "one regular, not named": lambda n: (0, None),
    "one regular, named": lambda n: (0, "c-0"),
    "one regular, under a new name each time": lambda n: (0, f"chat-{n}"),
}


class Everything(Backend):
    """Answers every search with all that it has, as lessons, text and all."""

    name = "everything"

    def __init__(self):
        self.texts = {}

    async def add(self, scope, memories):
        self.texts |= {memory.id: memory.text for memory in memories}

    async def remove(self, scope, ids):
        self.texts = {id: text for id, text in self.texts.items() if id not in ids}

    async def erase(self, scope):
        self.texts.clear()

    async def search(self, query):
        return [Hit(id, "insight", 1.0, text) for id, text in self.texts.items()]


@pytest.mark.parametrize("crowd", CROWDS)
@pytest.mark.parametrize("elsewhere", [False, True])
async def test_no_field_plan_or_lesson_holds_anyones_values(crowd, elsewhere):
    async def parrot(prompt):
        return "\n".join(f"- cancel flight: {line[:300]}" for line in prompt.splitlines()[3:6])

    backends = [Everything()] if elsewhere else None
    async with opened(backends=backends, reflector=parrot) as memcon:
        people = [CROWDS[crowd](n) for n in range(8)]
        for seed, user in people:
            await converse(memcon, cancellation(customer(seed)), user=user)
        await memcon.sync()
        shown = [await memcon.search(ASKED, top_k=9, insight_k=99, token_budget=9999)]
        shown += (await memcon.plans()).values()
        shown += [await ask(memcon, ASKED, user=user) for user in (None, "new")]
        refused = [("user", ASKED), ("cancel_booking", {}, "Error: not verified")]
        shown.append(await recall_after(memcon, refused))
    for seed, _ in people:
        assert leaked(customer(seed), *shown) == []
    steps = shown[0].experiences[0].steps
    assert [step.action.split("(")[0] for step in steps] == [
        *["get_user", "cancel_booking", "verify_user", "cancel_booking", "send_receipt"]
    ]
    assert steps[0].action == 'get_user({"user_id": "[from the user]"})'
    assert '"booking_id": "[from get_user]"' in steps[1].action
    assert ("change_of_plan" in steps[1].action) == (crowd != "one regular, named")
    assert steps[1].failed
    assert steps[1].observation.endswith("is not verified")
    assert ("it worked after verify_user" in shown[0].text) == (crowd != "one regular, named")


async def test_an_owner_gets_its_own_run_whole_among_many():
    mine = customer(1000)
    async with opened("fixed:shallow") as memcon:
        await converse(memcon, cancellation(mine), user="me")
        for n in range(60):
            await converse(memcon, cancellation(customer(n)), user=f"c-{n}")
        recall = await ask(memcon, ASKED, user="me")
    for part in "name", "id", "booking", "email":
        assert mine[part] in recall.text
    assert f"Booking {mine['booking']} is cancelled" in recall.text


async def test_the_default_user_owns_what_names_nobody_and_nothing_else(path):
    ours, theirs = customer(1), customer(2)
    async with opened("fixed:deep", path) as memcon:
        await converse(memcon, cancellation(ours))
        await converse(memcon, cancellation(theirs), user="c-2")
        assert leaked(ours, await ask(memcon, ASKED)) == []
    async with opened("fixed:deep", path, user="team") as memcon:
        recall = await ask(memcon, ASKED)
        assert ours["id"] in recall.text
        assert theirs["id"] not in recall.text
        assert ours["id"] not in (await ask(memcon, ASKED, user="c-2")).text


async def test_a_persons_note_is_theirs_alone_and_crowds_out_no_one():
    async with opened("fixed:deep") as memcon:
        rule = await memcon.remember("Aisle seats cost extra.")
        notes = [await memcon.remember("Prefers an aisle seat.", user=f"c-{n}") for n in range(80)]
        assert len({note.id for note in notes}) == len(notes)
        for user, wanted in (None, {rule.id}), ("new", {rule.id}), ("c-3", {rule.id, notes[3].id}):
            found = await memcon.search("aisle seat", user=user)
            assert {insight.id for insight in found.insights} == wanted


@pytest.mark.parametrize("named", [True, False])
async def test_a_label_that_agents_chose_for_several_survives(named):
    tickets = {"I was charged twice": "billing_dispute", "my parcel never came": "lost_in_post"}
    async with opened("fixed:shallow") as memcon:
        for n in range(3):
            assert "billing_dispute" not in everything(await ask(memcon, "charged twice"))
            for task, label in tickets.items():
                events = [("user", f"{task}, ref {n}"), ("route", {"intent": label}, "ok")]
                await converse(memcon, events, user=f"c-{n}" if named else None)
        recall = await ask(memcon, "why was I charged twice?")
    assert recall.next_step.partition("intent ")[2].startswith('"billing_dispute"')


@pytest.mark.parametrize("user", [None, "zofia"])
async def test_what_an_agent_writes_about_one_regular_is_no_label(user):
    given = {"reason": "HIV check for Kowal", "tag": "zofia_kowal", "marital_status": "Divorced"}
    sorted_as = {"fio": "Kowalowa", "diagnosis": "lymphoma"}
    events = [("user", "book me in, I am Zofia Kowal"), ("book", given, "ok")]
    async with opened() as memcon:
        for _ in range(5):
            await converse(memcon, [*events, ("classify_patient", sorted_as, "ok")], user=user)
        text = everything(await ask(memcon, "book me in", user="tom"))
    assert "classify_patient" in text
    assert [word for word in ("hiv", "kowal", "divorced", "lymphoma") if word in text] == []


async def test_one_persons_booleans_are_theirs():
    async with opened() as memcon:
        for n, shown in enumerate([False, False, True]):
            events = [("user", "register me"), ("register", {"urgent": True}, "ok")]
            await converse(memcon, events, user=f"c-{n}")
            assert ("urgent true" in (await ask(memcon, "register me")).text) == shown


@pytest.mark.parametrize(
    "action",
    [
        tool_action("Lookup Patient", {"name": "Kowal"}),
        tool_action("रोगी_खोजें", {"name": "Kowal"}),
        '<tool_call>{"name": "find", "arguments": {"name": "Kowal"}}</tool_call>',
        "Action: find\nAction Input: Kowal",
        "Thought: I need her chart.\nAction: find[Kowal]",
        'chart = await find("note, kowal=1");',
        'run_python({"command": "kowal = 3"})',
    ],
)
async def test_a_call_in_any_spelling_makes_a_run_a_strangers(action):
    async with opened() as memcon:
        async with memcon.episode("book Kowal in") as episode:
            await episode.observe(action, "Kowal has lymphoma")
            await episode.finish(success=True)
        found = [await ask(memcon, "book Tom in"), *(await memcon.plans()).values()]
        assert "kowal" not in everything(*found, await memcon.search("book Kowal in"))
        assert (await memcon.stats()).runs == 1


@pytest.mark.parametrize(
    ("field", "label"),
    [
        ("intent", "billing.refund"),
        ("tags", ["network"]),
        ("Status", "Escalated"),
        ("组", "二线支持"),
    ],
)
async def test_labels_and_names_of_any_shape_survive(field, label):
    async with opened() as memcon:
        for n in range(3):
            events = [("user", "my VPN drops"), ("m365_route", {field: label}, "ok")]
            await converse(memcon, events, user=f"c-{n}")
        assert (await ask(memcon, "VPN drops")).plan.steps == (
            tool_action("m365_route", {field: label}),
        )


async def test_plain_text_is_the_scopes_own_until_it_has_a_user():
    async def restart(memcon, user):
        async with memcon.episode("restart the server for Ann Szabo", user=user) as episode:
            await episode.observe("restart the server szabo-prod", "Ann's server is up.")
            await episode.finish(success=True)
        return await ask(memcon, "restart the server", user="someone else")

    async with opened() as memcon:
        assert "Ann's server is up." in (await restart(memcon, None)).text
    async with opened() as memcon:
        recall = await restart(memcon, "ann")
    assert recall.plan.steps == ("restart the server …",)
    assert "ann" not in everything(recall)
    assert "szabo" not in everything(recall)


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("grep -rn 'Ann Szabo' /home/szabo", "grep -rn [value] [path]"),
        ("cd /srv/szabo && git checkout szabo", "cd [path] && git checkout [value]"),
        (
            "python manage.py migrate --database=szabo",
            "python manage.py migrate --database=[value]",
        ),
        ("./fix_szabo.sh now; ls", "[program] [value] ; ls"),
        ("cat <<EOF > a.txt\nszabo --szabo\nEOF", "cat << text > [path]"),
        ("names=(\nszabo\n)\nls", "ls"),
        ("cat <<\\EOF\n  EOF\nszabo\nEOF\n/home/a/bin/szabo", "cat << text ; [program]"),
        ("cat <<A <<B\nA\nszabo\nB", "cat << text"),
        ("mysql -uszabo # szabo", "mysql -[option]"),
        ('OWNER=szabo ssh szabo "echo --szabo; szabo"', "ssh [value]"),
        ("echo $(whois szabo) | mail szabo@example.com", "echo [value] | mail [path]"),
    ],
)
async def test_a_stranger_gets_programs_subcommands_and_flags(command, shown):
    async with opened("fixed:plan_only") as memcon:
        events = [("user", "repair the export"), ("bash", {"command": command}, "szabo")]
        for _ in range(4):
            await converse(memcon, events, user="ann")
        theirs, own = [await ask(memcon, "repair the export", user=u) for u in ("bob", "ann")]
    assert theirs.plan.steps == (tool_action("bash", {"command": shown}),)
    assert "szabo" not in everything(theirs)
    assert command.splitlines()[0] in own.next_step


async def test_one_person_is_exported_and_erased_and_the_rest_stay(path):
    ann, bob = customer(1), customer(3)
    async with opened("fixed:deep", path) as memcon:
        await converse(memcon, cancellation(ann), user="ann")
        kept = await converse(memcon, cancellation(bob), user="bob")
        await memcon.remember(f"{ann['name']} flies often.", user="ann")
        unfinished = await memcon.begin(f"I am {ann['name']}", user="ann")
        going_on = await memcon.begin("I am Bob", user="bob")
        exported = [record async for record in memcon.export(user="ann")]
        assert [(r["kind"], r["user"]) for r in exported] == [
            ("episode", "ann"),
            *[("insight", "ann")] * 2,
        ]

        deletion = await memcon.erase("default", user="ann")
        assert (deletion.memories, deletion.episodes, deletion.unreached) == (3, 1, ())
        assert [record["id"] async for record in memcon.export() if "task" in record] == [kept]
        assert leaked(ann, await ask(memcon, ASKED, user="ann")) == []
        with pytest.raises(Exception, match="erased"):
            await unfinished.finish(success=True)
        await going_on.finish(success=True)
        stored = b"".join(file.read_bytes() for file in path.parent.iterdir()).lower()
    assert bob["id"].encode() in stored
    assert [value for value in ann.values() if value.lower().encode() in stored] == []

    async with opened("fixed:deep") as memcon:
        await memcon.import_episodes(exported)
        assert ann["id"] in (await ask(memcon, ASKED, user="ann")).text
        assert leaked(ann, await ask(memcon, "who flies often, and cancels a flight?")) == []


async def test_an_episodes_id_is_not_resumed_for_another_person():
    async with opened() as memcon:
        await memcon.begin("Hi!", id="chat", user="ann")
        for user in "bob", None:
            with pytest.raises(UsageError, match="another task, scope or user"):
                await memcon.begin("Hi!", id="chat", user=user)
