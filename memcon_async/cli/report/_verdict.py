"""Whether memory is helping, in words that claim no more than the holdout shows."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from memcon_async.cli._words import counted
from memcon_async.cli.report._timeline import Rows
from memcon_async.learning import Lift, lift

HOLDOUT = "holdout=0.1"
LEAST_EPISODES = 10
"""No verdict is given until each arm has this many."""
_NEGLIGIBLE = 0.03
_TOO_LITTLE = "There is too little evidence to say whether memory is helping."


@dataclass(frozen=True, slots=True)
class Verdict:
    """The page's opening. `lift` is there once both arms are large enough to quote it."""

    tone: Literal["good", "bad", "unsure"]
    headline: str
    detail: str
    lift: Lift | None = None


def comparable(rows: Rows) -> Rows:
    """Leave out what ran with no holdout: an easier time must not count in memory's favour."""
    return rows[rows["share"] > 0]


def measure(rows: Rows) -> Lift | None:
    """Return the lift, unless an arm is too small."""
    groups = []
    for share in np.unique(rows["share"]):
        group = rows[rows["share"] == share]
        served, held = group["success"][~group["holdout"]], group["success"][group["holdout"]]
        groups.append((int(served.sum()), len(served), int(held.sum()), len(held)))
    found = lift(*groups)
    return (
        found if found and min(found.episodes, found.holdout_episodes) >= LEAST_EPISODES else None
    )


def points(found: Lift) -> str:
    """Spell out a lift, with a decimal where whole points would hide which side of 0 it is on."""
    fine = min(abs(found.low), abs(found.high), (found.high - found.low) / 8) < 0.01
    middle, low, high = (
        f"{100 * value:+z.{int(fine)}f}" for value in (found.difference, found.low, found.high)
    )
    return f"{middle} points (95% interval {low} to {high})".replace("-", "\N{MINUS SIGN}")


def judge(rows: Rows) -> Verdict:
    fair = comparable(rows)
    found = measure(fair)
    if found is None:
        return Verdict("unsure", _TOO_LITTLE, _lacking(rows))
    success, holdout = fair["success"], fair["holdout"]
    detail = (
        f"{success[~holdout].mean():.0%} of {found.episodes:,} episodes succeeded with memory, and "
        f"{success[holdout].mean():.0%} of {found.holdout_episodes:,} held out at random "
        f"without it: a lift of {points(found)}."
    )
    if len(fair) < len(rows):
        detail += f" That leaves out {len(rows) - len(fair):,} episodes that ran with no holdout."
    lately = measure(fair[-len(fair) // 4 :])
    if lately and (lately.high < 0 < found.low or found.high < 0 < lately.low):
        headline = (
            "Memory has helped overall, but lately it is hurting."
            if found.low > 0
            else "Memory has hurt overall, but lately it is helping."
        )
        detail += f" In the latest quarter of them it is {points(lately)}."
        return Verdict("unsure", headline, detail, found)
    if found.low > 0:
        return Verdict("good", "Memory is helping.", detail, found)
    if found.high < 0:
        return Verdict("bad", "Memory is hurting.", detail, found)
    if max(-found.low, found.high) <= _NEGLIGIBLE:
        return Verdict("unsure", "Memory makes little or no difference to success.", detail, found)
    detail += " The interval includes zero; more episodes will narrow it."
    return Verdict("unsure", _TOO_LITTLE, detail, found)


def _lacking(rows: Rows) -> str:
    held = int(rows["holdout"].sum())
    advice = f"Open the store with {HOLDOUT} to run a random tenth of episodes without memory."
    if not len(rows):
        return f"No episode has finished in this scope; imported runs do not count. {advice}"
    if not held:
        return (
            f"{int(rows['success'].sum()):,} of {counted(len(rows), 'episode')} succeeded, but "
            f"none was held out, so there is nothing to compare with. {advice}"
        )
    served = int((~comparable(rows)["holdout"]).sum())
    return (
        f"A comparison needs at least {LEAST_EPISODES} episodes with memory and {LEAST_EPISODES} "
        f"held out without it, from the same time. So far there are {served:,} and {held:,}."
    )
