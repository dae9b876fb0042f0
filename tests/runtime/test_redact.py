"""The application's own `redact` function."""

import logging

import pytest

from memcon_async import BuiltinBackend, Capabilities, Hit, MemCon, UsageError
from tests.runtime.helpers import ListBackend, exported, files_of, play

NAME = "Zelda"
PLAIN = {"task": "wash the mug", "steps": [], "success": True}
STEP = {"action": "rinse", "observation": "wet"}


class Foreign(ListBackend):
    capabilities = Capabilities(foreign=True)

    async def search(self, query):
        return [*await super().search(query), Hit("own", "insight", 2, f"{NAME} washes the mug")]


async def reflect(prompt):
    return f"- Wash the mug as {NAME} does"


def ways_in(memcon, episode):
    """Each call by which the name could reach the store, a backend or a log."""
    records = [
        PLAIN | {"task": f"wash for {NAME}"},
        PLAIN | {"goal_type": NAME},
        *(PLAIN | {"steps": [STEP | {key: NAME}]} for key in ("action", "observation", "agent")),
        {"kind": "insight", "text": f"ask {NAME}"},
        {
            "success": True,
            "messages": [
                {"role": "user", "content": "wash the mug"},
                {"role": "assistant", "content": f"Done, {NAME}"},
            ],
        },
    ]
    return [
        lambda: memcon.begin(f"wash the mug of {NAME}"),
        lambda: memcon.begin("wash", goal_type=NAME),
        lambda: memcon.begin("wash", features={"who": NAME}),
        lambda: memcon.begin("wash", features={NAME: 1}),
        lambda: episode.recall(f"the mug of {NAME}"),
        lambda: episode.recall(agent=NAME),
        lambda: episode.recall(features={"who": NAME}),
        lambda: episode.observe(f"ask {NAME}", "ok"),
        lambda: episode.observe("ask", f"{NAME} says yes"),
        lambda: episode.observe("ask", "ok", agent=NAME),
        lambda: episode.observe("ask", "ok", location=NAME),
        lambda: episode.add_message(f"I am {NAME}"),
        lambda: episode.add_message("Hello", role="assistant", agent=NAME),
        lambda: memcon.remember(f"{NAME} likes tea"),
        lambda: memcon.remember("Knock first.", agent=NAME),
        lambda: memcon.remember("Knock first.", tool=NAME),
        lambda: episode.feedback(f"Ask {NAME} first."),
        lambda: episode.feedback("Ask first.", agent=NAME),
        *(
            lambda cue=cue: memcon.import_episodes([{"kind": "insight", "text": "Hm", "cue": cue}])
            for cue in ({"values": [NAME]}, {"agent": NAME}, {"shared": NAME})
        ),
        lambda: memcon.search(f"the mug of {NAME}"),
        *(lambda record=record: memcon.import_episodes([record]) for record in records),
    ]


def replace(text):
    return text.replace(NAME, "[name]")


def refuse(text):
    if NAME in text:
        raise KeyError(text)
    return text


def forget_to_return(text):
    return None if NAME in text else text


@pytest.mark.parametrize("redact", [replace, refuse, forget_to_return])
async def test_no_way_in_passes_by_it_even_if_it_fails(path, redact, caplog):
    caplog.set_level(logging.INFO)
    backend = Foreign()
    options = {"backends": [BuiltinBackend(), backend], "policy": "fixed:medium"}
    async with MemCon.open(path, redact=redact, reflector=reflect, **options) as memcon:
        async with memcon.episode("wash the mug") as episode:
            for call in ways_in(memcon, episode):
                if redact is replace:
                    await call()
                else:
                    with pytest.raises(UsageError, match="redact") as caught:
                        await call()
                    assert NAME not in str(caught.value)
            await episode.flush()
            await episode.finish(success=True)
        recall, _ = await play(memcon, "wash the mug", "rinse", success=False)
        await memcon.sync()
        texts = [record.get("text") for record in await exported(memcon)]
        assert NAME.encode() not in files_of(path)
    assert NAME not in repr((recall, backend.records, backend.queries)) + caplog.text
    assert ("[name] washes" in recall.text) == (redact is replace)
    assert ("Wash the mug as [name] does" in texts) == (redact is replace)


async def test_it_is_given_text_whose_secrets_are_masked():
    async with MemCon.open(":memory:", redact=str.upper) as memcon:
        assert (await memcon.remember("password = opensesame")).text == "PASSWORD = [REDACTED]"


@pytest.mark.parametrize("redact", ["Zelda", reflect])
def test_it_must_be_a_plain_function(redact):
    with pytest.raises(UsageError, match="redact must be"):
        MemCon.open(":memory:", redact=redact)
