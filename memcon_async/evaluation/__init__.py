"""Measures memory on text games: a player, an agent and a runner of paired comparisons.

```python
setup = Setup.warm("data")
result = await compare(setup, [Arm.named("none"), Arm("no hint", "ucb", {"decompose": False})])
for score in result.scores():
    print(score.name, score.success, score.difference)
```

The agent that asks a model is in `memcon_async.evaluation.llm`.
"""

from memcon_async.evaluation._agent import Agent, Move, ProviderError, RuleBasedAgent
from memcon_async.evaluation._compare import Comparison, Difference, Score, compare
from memcon_async.evaluation._data import load_games, load_runs
from memcon_async.evaluation._household import household_games
from memcon_async.evaluation._player import Game, Goal, Player
from memcon_async.evaluation._runner import Agents, Arm, Played, Setup, play, rule_based

__all__ = [
    "Agent",
    "Agents",
    "Arm",
    "Comparison",
    "Difference",
    "Game",
    "Goal",
    "Move",
    "Played",
    "Player",
    "ProviderError",
    "RuleBasedAgent",
    "Score",
    "Setup",
    "compare",
    "household_games",
    "load_games",
    "load_runs",
    "play",
    "rule_based",
]
