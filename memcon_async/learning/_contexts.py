"""The contexts that a situation belongs to, from the broadest to the narrowest."""

import hashlib
import math
from collections.abc import Hashable, Sequence
from typing import Any, Literal, NamedTuple

from memcon_async.learning._policy import Situation

Kind = Literal["role", "scope", "role here", "phase", "plan", "goal", "feature"]
_MAX_NUMBERS, _NUMBER_WINDOW = 256, 1000


class Context(NamedTuple):
    """Situations that have something in common.

    Attributes:
        family: Names the contexts that divide a scope in the same way, such as by one feature.
    """

    kind: Kind
    family: str
    key: str


def discrete_state(situation: Situation) -> tuple[Hashable, ...]:
    """Return the parts of a situation whose change calls for a new decision."""
    categories = sorted(
        f"{name}={value}"
        for name, value in situation.features.items()
        if isinstance(value, str | bool)
    )
    return (situation.goal_type, _phase(situation), situation.agent, *categories)


class Contexts:
    """Makes contexts. A number counts as high or low, so each one's running mean is kept."""

    def __init__(self, means: Sequence[Sequence[Any]] = ()) -> None:
        self._means: dict[str, tuple[int, float]] = {key: (n, mean) for key, n, mean in means}

    def of(self, situation: Situation, scope: str | None = None) -> list[Context]:
        """Return the role in all scopes, then the scope, and so on to the goal type and features.

        `scope` is a digest from `goal_of`, which stands in for the situation's own.
        """
        scope, agent = scope or opaque(situation.scope), situation.agent

        def within(kind: Kind, *parts: object, name: str = "") -> Context:
            family = opaque(scope, kind, name)
            return Context(kind, family, opaque(family, *parts))

        contexts = [Context("role", "", opaque("role", agent)), within("scope")]
        if agent is not None:
            contexts.append(within("role here", agent))
        contexts += [within("phase", agent, _phase(situation)), within("plan", situation.has_plan)]
        # The goal type's name is the only one that is kept, because `beliefs` lists them.
        goal = within("goal", agent, _phase(situation))
        contexts.append(goal._replace(key=f"{scope} {goal.key} {situation.goal_type}"))
        for name, value in sorted(situation.features.items()):
            if not isinstance(value, str | bool):
                value = math.asinh(value) > self._means.get(opaque(scope, name), (0, 0.0))[1]
            contexts.append(within("feature", value, name=name))
        return contexts

    def measure(self, situation: Situation) -> None:
        """Note the size of each numeric feature. `asinh` tames long tails and huge values."""
        for name, value in sorted(situation.features.items()):
            if not isinstance(value, str | bool) and math.isfinite(value):
                key = opaque(opaque(situation.scope), name)
                count, mean = self._means.pop(key, (0, 0.0))
                count = min(count + 1, _NUMBER_WINDOW)
                self._means[key] = count, mean + (math.asinh(value) - mean) / count
                if len(self._means) > _MAX_NUMBERS:
                    del self._means[next(iter(self._means))]

    def dump(self) -> list[list[str | float]]:
        return [[key, *mean] for key, mean in self._means.items()]


def goal_of(key: str) -> tuple[str, str] | None:
    """Return the scope's digest and the goal type, if this is the key of a goal type."""
    scope, *rest = key.split(" ", 2)
    return (scope, rest[1]) if rest else None


def opaque(*parts: object) -> str:
    """Return a digest, which a snapshot can hold in place of the user's words."""
    return hashlib.blake2b(ascii(parts).encode(), digest_size=8).hexdigest()


def _phase(situation: Situation) -> str | bool:
    return "stuck" if situation.stuck else situation.under_way
