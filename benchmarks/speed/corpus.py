"""The records, the queries and the stand-in embedder that every store is given."""

import ast
import random
import re
import sysconfig
import warnings
import zlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

DIMENSIONS = 384
STEPS = 15

THINGS = """
    apple book bottle bowl box bread candle card cloth cup egg fork jar jug kettle key knife
    ladle laptop lettuce mug pan pen pencil phone pillow plate pot potato remote soap spatula
    sponge spoon statue tomato towel tray vase watch
""".split()
PLACES = """
    basket bed bench bin cabinet cart counter desk drawer dresser fridge safe shelf sofa table
""".split()
JOBS = {
    "take": ["put a {} in the {}", "move some {} to the {}"],
    "clean": ["put a clean {} in the {}", "clean some {} and put it in the {}"],
    "heat": ["put a hot {} in the {}", "heat some {} and put it in the {}"],
    "cool": ["put a cool {} in the {}", "cool some {} and put it in the {}"],
    "dry": ["put a dry {} in the {}", "dry some {} and put it in the {}"],
    "wrap": ["put a wrapped {} in the {}", "wrap some {} and put it in the {}"],
}


def embed(text: str) -> np.ndarray:
    """Sum a fixed random vector for each word: dense, cheap, and the same in every process."""
    total = np.sum([_vector(word) for word in re.findall(r"\w+", text.lower()) or [""]], axis=0)
    return total / np.linalg.norm(total)


@cache
def _vector(word: str) -> np.ndarray:
    rng = np.random.default_rng(zlib.crc32(word.encode()))
    return rng.standard_normal(DIMENSIONS, np.float32)


def household(rng: random.Random) -> dict[str, Any]:
    """One of 7,200 task texts, and a run that searches the room before it does the job."""
    job, thing, target = rng.choice(list(JOBS)), rng.choice(THINGS), rng.choice(PLACES)
    steps = []
    for _ in range(STEPS - 4 + rng.randint(-3, 3)):
        place = f"{rng.choice(PLACES)} {rng.randint(1, 6)}"
        seen = ", ".join(f"a {other} {rng.randint(1, 3)}" for other in rng.sample(THINGS, 3))
        steps.append((f"go to {place}", f"On the {place}, you see {seen}."))
    steps += [
        (f"take {thing} 1 from {place}", f"You pick up the {thing} 1 from the {place}."),
        (f"{job} {thing} 1", f"You {job} the {thing} 1."),
        (f"go to {target} 1", f"On the {target} 1, you see nothing."),
        (f"put {thing} 1 in {target} 1", f"You put the {thing} 1 in the {target} 1."),
    ]
    return _record(rng.choice(JOBS[job]).format(thing, target), steps)


def prose(rng: random.Random) -> dict[str, Any]:
    """Two sentences from the standard library's docstrings, and a run of tool calls."""
    sentences = _sentences()
    task = " ".join(rng.sample(sentences, 2))
    steps = []
    for _ in range(STEPS + rng.randint(-3, 3)):
        tool = rng.choice(["search", "read_file", "run_tests", "edit_file", "list_folder"])
        about = rng.choice(re.findall(r"\w+", task))
        steps.append((f'{tool}({{"target": "{about}"}})', rng.choice(sentences)))
    return _record(task, steps)


def chats(path: Path, count: int, seed: int) -> Iterator[dict[str, Any]]:
    """Recorded conversations over and over, each with its numbers redrawn and a reference added."""
    from benchmarks.conversations import conversations, run_of  # The peers cannot import these.

    for n, chat in enumerate(conversations(path, count)):
        run = run_of(chat)
        steps = [(step.action, step.observation) for step in run.steps]
        said = [it for it in run.dialogue if it.role != "system" and it.text != run.task]
        dialogue = [{"role": it.role, "text": it.text, "step": it.step} for it in said]
        record = _record(f"{' '.join(run.task.split())} My reference is {seed}{n:06}.", steps)
        yield record | {"id": f"{seed}-{n}", "kind": "episode", "dialogue": dialogue}


def _customer(rng: random.Random) -> str:
    return f"{rng.choice(THINGS)}_{rng.choice(PLACES)}_{rng.randrange(1000, 10000)}"


def _record(task: str, steps: list[tuple[str, str]]) -> dict[str, Any]:
    listed = [{"action": action, "observation": observation} for action, observation in steps]
    return {"task": task, "steps": listed, "success": True}


@cache
def _sentences() -> list[str]:
    found = set()
    documented = (ast.Module, ast.ClassDef, ast.FunctionDef)
    library = Path(sysconfig.get_path("stdlib"))
    for file in [*library.glob("*.py"), *library.glob("*/*.py")]:
        if file.parent.name in ("test", "site-packages"):
            continue
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(file.read_bytes())
        for node in ast.walk(tree):
            text = ast.get_docstring(node) if isinstance(node, documented) else None
            for sentence in re.split(r"(?<=\.) ", " ".join((text or "").split())):
                if re.fullmatch(r"[A-Z][\w ,'()-]{30,160}\.", sentence):
                    found.add(sentence)
    return sorted(found)


def records(corpus: str, count: int, seed: int, recorded: Path) -> Iterator[dict[str, Any]]:
    if corpus == "chats":
        return chats(recorded, count, seed)
    rng, make = random.Random(seed), {"household": household, "prose": prose}[corpus]
    return ({"id": f"{seed}-{n}", **make(rng)} for n in range(count))


def queries(corpus: str, tasks: list[str], count: int, rng: random.Random) -> list[tuple[str, str]]:
    """Return distinct queries, each with the stored task that it should find.

    A prose query is a long one: most of the task's words, and a sentence that is beside the point.
    A chat's query has a second line, which is the customer's next turn.
    """
    asked = []
    for task in rng.sample(sorted(set(tasks)), count):
        words = task.split()
        if corpus == "prose":
            words = [word for word in words if rng.random() < 0.8] + [rng.choice(_sentences())]
        turn = f"\nIt is {_customer(rng)}@example.com." if corpus == "chats" else ""
        asked.append((" ".join(["please", *words]) + turn, task))
    return asked
