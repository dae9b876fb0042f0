"""Plays games in order through the public API, for one arm and one seed."""

import copy
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from random import Random
from typing import Any

from memcon_async import Backend, BuiltinBackend, Episode, MemCon, Policy, Recall, UsageError
from memcon_async.evaluation._agent import Agent, Move, ProviderError, RuleBasedAgent
from memcon_async.evaluation._data import RUNS, SPLITS, game_name, load_games, load_runs
from memcon_async.evaluation._player import Game, Player

MakeAgent = Callable[[str, int], Agent]
Agents = Callable[[], AbstractAsyncContextManager[MakeAgent]]
"""Opens what the agents of one pass share, such as a connection, and gives their constructor."""

_SET_ASIDE_IN_A_ROW = 3


def rule_based() -> AbstractAsyncContextManager[MakeAgent]:
    """Give the constructor of the frozen rule-based agent."""
    return nullcontext(RuleBasedAgent)


@dataclass(frozen=True)
class Arm:
    """One way of using memory. To run in several processes, its parts must be picklable.

    Attributes:
        policy: A name or a `Policy` object, which is copied for each seed. None is the default.
        options: More arguments for `MemCon.open`, such as `{"decompose": False}`.
        backends: Given an empty folder, returns fresh backends. They catch up after each game.
        every_step: Ask before every step, and not just once a task.
        goal_types: Tell MemCon each task's goal type, in past runs too.
        unrelated: Show what is recalled for a past success of another goal type: a control.
    """

    name: str
    policy: str | Policy | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    backends: Callable[[Path], Sequence[Backend | BuiltinBackend]] | None = None
    every_step: bool = False
    goal_types: bool = True
    unrelated: bool = False

    def __post_init__(self) -> None:
        if taken := sorted({"store", "seed", "policy", "backends"} & self.options.keys()):
            raise UsageError(
                f"Leave {taken[0]!r} out of an arm's options: the runner sets the store and the "
                "seed, and Arm has its own policy and backends."
            )

    @classmethod
    def named(cls, name: str, **fields: Any) -> "Arm":
        """Return the arm for `none` (no memory), `control` or a policy's name."""
        if name == "control":
            return cls(name, "fixed:shallow", {"decompose": False}, unrelated=True, **fields)
        return cls(name, "fixed:noop" if name == "none" else name, **fields)


@dataclass(frozen=True)
class Setup:
    """The games to score, and the past runs that memory holds at the start.

    Raises:
        UsageError: A past run is of one of the games, which would hand over its answer.
    """

    games: Sequence[Game]
    runs: Sequence[Mapping[str, Any]] = ()
    max_steps: int = 50

    def __post_init__(self) -> None:
        if not self.games or self.max_steps < 1:
            raise UsageError("A set-up needs at least one game, and max_steps of 1 or more.")
        played = {game_name(str(run["game"])) for run in self.runs if "game" in run}
        if leaked := [game.name for game in self.games if game.name in played]:
            raise UsageError(
                f"Memory would start with runs of {len(leaked)} of the games being scored, such as "
                f"{leaked[0]}. Score another split, or use the cold set-up."
            )

    @classmethod
    def warm(
        cls, data: str | Path, splits: Sequence[str] = ("valid_seen",), *, max_steps: int = 50
    ) -> "Setup":
        """Score `valid_seen`, after importing the folder's `alfworld_runs.jsonl`."""
        games = load_games(data, splits)
        runs = (Path(data).parent if Path(data).is_file() else Path(data)) / RUNS
        if not runs.is_file():
            raise UsageError(
                f"The warm set-up imports past runs from {runs}, which is not there. "
                "Use the cold set-up (--setup cold) to start from an empty memory."
            )
        return cls(games, load_runs(runs), max_steps)

    @classmethod
    def cold(
        cls, data: str | Path, splits: Sequence[str] = SPLITS[:3], *, max_steps: int = 50
    ) -> "Setup":
        """Score the three validation splits from an empty memory."""
        return cls(load_games(data, splits), (), max_steps)


@dataclass(frozen=True, slots=True)
class Played:
    """How one game went. `success` is None if it was set aside for the provider's `error`.

    `tokens` and `characters` add up every recall. The provider's counts are None if it gave none.
    """

    game: str
    episode_id: str
    success: bool | None
    steps: int
    tokens: int
    characters: int
    degraded: int
    input_tokens: int | None
    output_tokens: int | None
    error: str | None = None


async def play(
    setup: Setup,
    arm: Arm,
    seed: int,
    *,
    agents: Agents = rule_based,
    store: str | Path = ":memory:",
    progress: Callable[[int], object] = lambda games: None,
) -> list[Played]:
    """Play every game once. The seed alone sets their order and each agent's randomness.

    Raises:
        ProviderError: Three games in a row were set aside.
    """
    rng = Random(seed)
    order = [(game, rng.getrandbits(31)) for game in rng.sample(setup.games, len(setup.games))]
    # A long deadline, so that a busy machine does not change what is recalled.
    options = {"timeout_s": 60.0, **arm.options}
    if arm.policy is not None:
        options["policy"] = copy.deepcopy(arm.policy)
    runs = [
        {key: value for key, value in run.items() if arm.goal_types or key != "goal_type"}
        for run in setup.runs
    ]
    wins = [(run["task"], run.get("goal_type")) for run in setup.runs if run["success"]]
    results: list[Played] = []
    set_aside = 0

    with tempfile.TemporaryDirectory(prefix="memcon-bench-") as folder:
        if arm.backends:
            options["backends"] = list(arm.backends(Path(folder)))
        async with agents() as make_agent, MemCon.open(store, seed=seed, **options) as memcon:
            if runs:
                await memcon.import_episodes(runs)
            for game, agent_seed in order:
                if arm.backends:
                    await memcon.sync()
                given = await _unrelated(memcon, game, wins, rng) if arm.unrelated else None
                async with memcon.episode(
                    game.task,
                    goal_type=game.goal_type if arm.goal_types else None,
                    id=f"game-{len(results) + 1}",
                    max_steps=setup.max_steps,
                ) as episode:
                    agent = make_agent(game.task, agent_seed)
                    played = await _play_game(episode, game, agent, setup, arm, given)
                results.append(played)
                if played.success:
                    wins.append((game.task, game.goal_type))
                set_aside = set_aside + 1 if played.success is None else 0
                if set_aside == _SET_ASIDE_IN_A_ROW:
                    raise ProviderError(
                        f"The provider failed in {_SET_ASIDE_IN_A_ROW} games in a row, "
                        f"last with: {played.error}"
                    )
                progress(1)
            if arm.backends:
                await memcon.sync()
    return results


async def _unrelated(
    memcon: MemCon, game: Game, wins: Sequence[tuple[str, str | None]], rng: Random
) -> Recall:
    """Recall for a past success of another goal type, in an episode that teaches nothing."""
    others = [win for win in wins if win[1] not in (None, game.goal_type)]
    if not others:
        return Recall()
    task, goal_type = rng.choice(others)
    async with memcon.episode(task, goal_type=goal_type) as decoy:
        memory = await decoy.recall()
        await decoy.abandon()
    return memory


async def _play_game(
    episode: Episode, game: Game, agent: Agent, setup: Setup, arm: Arm, given: Recall | None
) -> Played:
    player = Player(game)
    memory = Recall()
    moves: list[Move] = []
    tokens = characters = degraded = 0
    error = None
    while not player.won and len(moves) < setup.max_steps:
        if arm.every_step or not moves:
            recalled = given or await episode.recall()
            tokens += recalled.tokens
            characters += len(recalled.text)
            degraded += recalled.degraded
            if recalled.text != memory.text:
                memory = replace(recalled, action="")  # an agent must not know the policy's choice
        try:
            move = await agent.act(player.observation, player.admissible, memory)
        except ProviderError as cause:
            error = str(cause)
            break
        moves.append(move)
        reply = player.step(move.command)
        await episode.observe(
            move.command, reply, held=int(player.held is not None), location=player.location
        )

    input_tokens = _total([move.input_tokens for move in moves])
    output_tokens = _total([move.output_tokens for move in moves])
    if error is None:
        if input_tokens is not None:
            await episode.record_usage(input_tokens=input_tokens, output_tokens=output_tokens or 0)
        await episode.finish(success=player.won)
    else:
        await episode.abandon()
    success = player.won if error is None else None
    return Played(
        game=game.name,
        episode_id=episode.id,
        success=success,
        steps=len(moves),
        tokens=tokens,
        characters=characters,
        degraded=degraded,
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        error=error,
    )


def _total(counts: list[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if len(known) == len(counts) else None
