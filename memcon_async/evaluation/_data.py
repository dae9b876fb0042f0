"""Reads ALFWorld's game files, packed or unpacked, and recorded runs."""

import json
import lzma
import re
import tarfile
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from memcon_async import UsageError
from memcon_async.evaluation._player import Game, Goal

ARCHIVE = "alfworld_games.tar.xz"
RUNS = "alfworld_runs.jsonl"
SPLITS = ("valid_seen", "valid_unseen", "valid_train", "train")

_GAME_FILE = "game.tw-pddl"
_FACT = re.compile(r"\((\w+)\s+([^\s()]+)(?:\s+([^\s()]+))?\s*\)")
_TREATMENTS = {"isclean": "clean", "ishot": "heat", "iscool": "cool"}


def game_name(path: str) -> str:
    """Return `split/task/trial` for a game file's path, which is the same wherever it is kept."""
    parts = PurePosixPath(path.replace("\\", "/").removesuffix(_GAME_FILE)).parts
    return "/".join(parts[-3:])


def load_games(data: str | Path, splits: Collection[str] = SPLITS) -> list[Game]:
    """Return the games of these splits, sorted by name.

    `data` is a folder that holds `alfworld_games.tar.xz`, that archive, or unpacked ALFWorld data.
    Like ALFWorld, this leaves out unsolvable games and those with sliced or movable things.

    Raises:
        UsageError: There are no such games, or a file is damaged.
    """
    if unknown := sorted(set(splits) - set(SPLITS)):
        raise UsageError(f"There is no split {unknown[0]!r}. Choose from {', '.join(SPLITS)}.")
    games = {}
    try:
        for name, content in _game_files(Path(data), splits):
            try:
                source = json.loads(content)
                if source.get("solvable", True):
                    games[name] = _parse(name, source)
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                raise UsageError(f"{name} in {data} is not an ALFWorld game: {error!r}") from error
    except (OSError, EOFError, tarfile.TarError, lzma.LZMAError) as error:
        raise UsageError(f"Cannot read the games in {data}: {error}") from error
    if not games:
        raise UsageError(
            f"Found no games of {', '.join(splits)} in {data}. Give a folder that holds {ARCHIVE}, "
            f"or ALFWorld's own data with its SPLIT/TASK/TRIAL/{_GAME_FILE} files."
        )
    return [games[name] for name in sorted(games)]


def load_runs(path: str | Path) -> list[dict[str, Any]]:
    """Return the runs of a JSON Lines file, each fit for `MemCon.import_episodes`."""
    try:
        lines = Path(path).read_text(encoding="utf-8-sig").split("\n")
    except (OSError, UnicodeError) as error:
        raise UsageError(f"Cannot read past runs from {path} as UTF-8: {error}") from error
    runs = []
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                run = json.loads(line)
            except ValueError as error:
                raise UsageError(f"Line {number} of {path} is not JSON: {error}") from error
            if not isinstance(run, dict) or not {"task", "steps", "success"} <= run.keys():
                raise UsageError(f"Line {number} of {path} needs a task, steps and success.")
            runs.append(run)
    if not runs:
        raise UsageError(f"{path} holds no runs.")
    return runs


def _game_files(data: Path, splits: Collection[str]) -> Iterator[tuple[str, bytes]]:
    def wanted(name: str) -> bool:
        return name.split("/")[0] in splits and "Sliced" not in name and "movable" not in name

    archive = data if data.is_file() else data / ARCHIVE
    if archive.is_file():
        with tarfile.open(archive) as members:
            for member in members:
                name = game_name(member.name)
                is_game = member.isfile() and PurePosixPath(member.name).name == _GAME_FILE
                if is_game and wanted(name) and (file := members.extractfile(member)):
                    yield name, file.read()
    else:
        for path in data.absolute().rglob(_GAME_FILE):
            if wanted(name := game_name(path.as_posix())):
                yield name, path.read_bytes()


def _parse(name: str, source: dict[str, Any]) -> Game:
    start, goal = source["pddl_problem"].lower().split("(:init")[1].split("(:goal")
    facts = defaultdict(list)
    for predicate, first, second in _FACT.findall(start):
        facts[predicate].append((first, second))

    types = dict(facts.pop("objecttype") + facts.pop("receptacletype"))
    names = _number(types)
    contents = defaultdict(list)
    for thing, holder in sorted(facts.pop("inreceptacle") + facts.pop("inreceptacleobject", [])):
        contents[names[holder]].append(names[thing])
    grammar = source["grammar"]
    put = re.findall(r'action PutObject\s*{\s*template :: "(.*?)"', grammar)[0]
    reply = re.findall(r'"PutObject.feedback":\s*\[\s*{\s*"rhs":\s*"(.*?)"', grammar)[0]
    kinds = {names[id]: _kind(types[id]) for id in names}
    present = {*types.values()}
    return Game(
        name=name,
        task=re.findall(r'"Your task is to: (.*?)"', grammar)[0],
        goal_type=name.split("/")[1].split("-")[0],
        goal=_goal(_FACT.findall(goal)),
        kinds=kinds,
        spots={names[id]: spot for id, spot in sorted(facts.pop("receptacleatlocation"))},
        contents={holder: tuple(dict.fromkeys(things)) for holder, things in contents.items()},
        fits=frozenset((_kind(r), _kind(o)) for r, o in facts.pop("cancontain") if o in present),
        lying=frozenset((names[id], spot) for id, spot in facts.pop("objectatlocation")),
        start=facts.pop("atlocation")[0][1],
        traits={
            trait: frozenset(names[id] for id, _ in pairs if id in names)
            for trait, pairs in facts.items()
        },
        put=(put, reply.replace(".name}", "}")),
    )


def _number(ids: Collection[str]) -> dict[str, str]:
    """Name instances as the engine does: from the highest number down, in the order of the ids."""
    stems = {id: id.split("_bar_")[0] + ("basin" if "basin" in id else "") for id in sorted(ids)}
    left = Counter(stems.values())
    names = {}
    for id, stem in stems.items():
        names[id] = f"{stem} {left[stem]}"
        left[stem] -= 1
    return names


def _kind(pddl_type: str) -> str:
    return pddl_type.removesuffix("type")


def _goal(facts: list[tuple[str, str, str]]) -> Goal:
    things = {var: _kind(kind) for predicate, var, kind in facts if predicate == "objecttype"}
    last = {predicate: (first, second) for predicate, first, second in facts}
    if "issliced" in last or "inreceptacleobject" in last:
        raise ValueError("its goal is not one of ALFWorld's six kinds")
    if "istoggled" in last:
        return Goal(things[last["holds"][1]], lamp=things[last["istoggled"][0]])
    return Goal(
        kind=things[last["inreceptacle"][0]],
        receptacle=_kind(last["receptacletype"][1]),
        treatment=next((verb for mark, verb in _TREATMENTS.items() if mark in last), None),
        count=len(things),
    )
