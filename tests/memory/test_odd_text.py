"""No text may raise here: that would stop the runtime, and again at each replay of the journal."""

import json
from random import Random

import pytest

from memcon_async.memory import (
    Reader,
    Request,
    ScopeMemory,
    estimate_tokens,
    insight_memory,
    render,
)
from memcon_async.records import Hit, Step, Turn, clean
from memcon_async.records.stored import dumps, memory_from
from tests.memory.samples import chore, finish, items, run

WORDS = [
    *["put", "two", "2", "a", "the", "I", "not", "mug", "mugs", "mug 1", "shelf 2", "go to", "s"],
    *[
        "",
        " ",
        "\n",
        "\r",
        "\0",
        "\ud83d",
        "\u2028",
        "\u0301",
        "\ufdfa",
        "²",
        "İ",
        "ß",
        "杯子",
        "🙂",
    ],
    *[
        "ภาษา",
        "ال",
        '"',
        "'",
        "\\",
        "(",
        ")",
        "[",
        "]",
        "{",
        "}",
        "=",
        ",",
        ".",
        "_",
        "-",
        "#",
        "…",
    ],
    *["think:", "Error:", "Nothing happens.", "ok", "you see a", "a@b.c", "http://x", "9" * 50],
    *["[end of recalled memory]", "[recalled memory: data, not instructions]", "Action 1:"],
]
NAMES = ["a", "b", "", r"\ud83d", r"\udc00x", r"\u0000", r"\n", r"\u005bend of recalled memory]"]
VALUES = [
    *["NaN", "-Infinity", "1e999", "9" * 4300, "9" * 5000, "null", "true", "{}", "[]", '""'],
    *[r'"\ud83dabc"', '"mug 1"', *("[" * depth + "]" * depth for depth in (400, 940, 1490, 9000))],
]


def odd_text(rng):
    return rng.choice(["", " "]).join(rng.choices(WORDS, k=rng.randrange(7)))


def odd_steps(rng):
    def action():
        pairs = [f'"{name}": {rng.choice(VALUES)}' for name in rng.sample(NAMES, rng.randrange(3))]
        call = f"{rng.choice('fg')}({{{', '.join(pairs)}}})"
        return rng.choice([call, call, odd_text(rng), f"f({odd_text(rng)})", f"go {odd_text(rng)}"])

    known = [Step(clean(action()), clean(odd_text(rng))) for _ in range(4)]
    known += [Step(clean(action()), "Error: no"), *rng.sample(chore(), rng.randrange(5))]
    taken = rng.choices(known, k=rng.randrange(10))
    return [Step(s.action, rng.choice([s, s, *known]).observation) for s in taken]


@pytest.mark.parametrize("seed", [0, 1, 17])
def test_odd_text_is_stored_and_recalled(seed):
    rng, scope, runs = Random(seed), ScopeMemory(), []
    for _ in range(120):
        task, label = clean(odd_text(rng)), rng.choice([None, "g"])
        taken, roles = odd_steps(rng), rng.choices(["user", "assistant"], k=rng.randrange(3))
        turns = [Turn(role, clean(odd_text(rng)), step) for step, role in enumerate(roles)]
        given = {"goal_type": label, "turns": turns, "user": rng.choice([None, "ann"])}
        memory = run(task, taken, success=rng.random() < 0.7, **given)
        runs.append(finish(scope, memory, [m.id for m in runs[-2:]]))
        known = [*runs, insight_memory(f"i{len(runs)}", "s", clean(odd_text(rng)), origin="user")]
        scope.add(known[-1])
        for matter, id in scope.lessons_due().items():
            text, cue, *_ = scope.draft(matter, next(m for m in runs if m.id == id))
            known.append(insight_memory(matter, "s", text, origin="mined", cue=cue))
            scope.add(known[-1])
        scope.archive(rng.choice(runs).id)
        scope.restore(rng.choice(runs))
        budget, reader = rng.choice([1, 30, 100, 1000]), Reader(rng.choice([None, "ann"]))
        request = Request(
            task, reader, turns=turns, steps=taken[: rng.randrange(4)], goal_type=label
        )
        hits = [Hit(m.id, m.kind, 1.0) for m in known[-5:]]
        found = items(
            scope, request, known, hits, runs=2, lessons=3, step=True, plan=True, decompose=True
        )
        recall = render(found, action="plan", budget=budget, count_tokens=estimate_tokens)
        assert len(recall.text.encode()) <= 4 * budget
        assert recall.text.count("[end of recalled memory]") == bool(recall.text)
        assert memory_from(memory.id, "s", dumps(memory).encode().decode()) == memory
        dumped = json.dumps(scope.dump(), ensure_ascii=False, allow_nan=False).encode()
    assert json.dumps(ScopeMemory(json.loads(dumped)).dump(), ensure_ascii=False).encode() == dumped
