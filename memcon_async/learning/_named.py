"""The policies that can be asked for by name."""

from memcon_async.errors import UsageError
from memcon_async.learning._baselines import NAMED_ACTIONS, FixedPolicy, RandomPolicy
from memcon_async.learning._policy import Policy
from memcon_async.learning._thompson import ThompsonPolicy
from memcon_async.learning._ucb import UCBPolicy


def policy_named(name: str) -> Policy:
    """Return a new `"thompson"`, `"ucb"`, `"random"` or `"fixed:<action>"` policy.

    Raises:
        UsageError: There is no such policy.
    """
    match name:
        case "thompson":
            return ThompsonPolicy()
        case "ucb":
            return UCBPolicy()
        case "random":
            return RandomPolicy()
        case str() if name.startswith("fixed:"):
            return FixedPolicy(name.removeprefix("fixed:"))
    raise UsageError(
        f"there is no policy {name!r}: choose thompson, ucb, random or fixed:<action>, "
        f"where <action> is one of {', '.join(NAMED_ACTIONS)}"
    )
