"""States, actions, rewards, policies and estimates. Nothing here does I/O or awaits."""

from memcon_async.learning._baselines import FixedPolicy, RandomPolicy
from memcon_async.learning._estimate import Estimate, Estimator
from memcon_async.learning._lift import NEGLIGIBLE, Lift, RatedShare, gap, lift, wilson
from memcon_async.learning._named import policy_named
from memcon_async.learning._options import option_table
from memcon_async.learning._paper import PAPER_ACTIONS, Reward, StateKey, achieved
from memcon_async.learning._policy import Action, Belief, Choice, Draw, Policy, Result, Situation
from memcon_async.learning._thompson import THOMPSON_ACTIONS, ThompsonPolicy
from memcon_async.learning._ucb import UCBPolicy

__all__ = [
    "NEGLIGIBLE",
    "PAPER_ACTIONS",
    "THOMPSON_ACTIONS",
    "Action",
    "Belief",
    "Choice",
    "Draw",
    "Estimate",
    "Estimator",
    "FixedPolicy",
    "Lift",
    "Policy",
    "RandomPolicy",
    "RatedShare",
    "Result",
    "Reward",
    "Situation",
    "StateKey",
    "ThompsonPolicy",
    "UCBPolicy",
    "achieved",
    "gap",
    "lift",
    "option_table",
    "policy_named",
    "wilson",
]
