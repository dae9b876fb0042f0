"""Whether memory is helping, in words that claim no more than the holdout shows.

Memory helps or hurts when the lift's whole interval is on one side of zero, and makes little
difference when it lies within `NEGLIGIBLE` of zero. Roles, and the latest quarter of the episodes,
are mentioned when their own intervals tell another story.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from memcon_async import Figures
from memcon_async.cli._words import LEAST_EPISODES, counted, gap_words, mean_words, quotable
from memcon_async.cli.report._text import clip
from memcon_async.cli.report._timeline import Rows
from memcon_async.learning import NEGLIGIBLE, Lift, RatedShare, lift

HOLDOUT = "holdout=0.1"
_TOO_LITTLE = "There is too little evidence to say whether memory is helping."
_NO_DIFFERENCE = "Memory makes little or no difference to success."
_BETTER = {"corrections": -1, "refusals": -1, "score": 1}
_WIDER = 1.25  # With three more chances to be fooled, these intervals are widened to about 98.5%.
points = partial(gap_words, "success")


@dataclass(frozen=True, slots=True)
class Verdict:
    """The page's opening. `lift` is there once both arms are large enough to quote it."""

    tone: Literal["good", "bad", "unsure"]
    headline: str
    detail: str
    lift: Lift | None = None


def comparable(rows: Rows) -> Rows:
    """Keep the rated ones that ran with a holdout: an easier time must not count for memory."""
    return rows.compress(rows["rated"] & (rows["share"] > 0))


def measure(rows: Rows, rated: RatedShare | None = None) -> Lift | None:
    """Return the lift, unless an arm is too small."""
    groups = []
    for share in np.unique(rows["share"]):
        group = rows[rows["share"] == share]
        served, held = group["success"][~group["holdout"]], group["success"][group["holdout"]]
        groups.append((int(served.sum()), len(served), int(held.sum()), len(held)))
    return quotable(lift(*groups, rated=rated))


def _changes(figures: Figures) -> dict[str, bool]:
    """Say whether memory does good, for each measure but success that it clearly moves."""
    moved = {}
    for name, better in _BETTER.items():
        found = quotable(getattr(figures, name).lift)
        # A score comes with a rating, so it is no fairer a sample.
        doubted = name == "score" and figures.success.lift and figures.success.lift.in_doubt
        if (
            found
            and not doubted
            and abs(found.difference) > _WIDER * (found.high - found.difference)
        ):
            moved[name] = found.difference * better > 0
    return moved


def effect(role: Figures) -> str | None:
    """Return `helping` or `hurting`, if the role's own holdout shows one and not the other."""
    good = set(_changes(role).values())
    if (found := quotable(role.success.lift)) and not found.low <= 0 <= found.high:
        good.add(found.low > 0)
    if len(good) != 1:
        return None
    if False in good:
        return "hurting"
    # A gain is the other roles', if the policy has learned to give this one nothing.
    return None if role.shared and (role.idle or 0) > 0.5 else "helping"


def decide(
    ended: Rows,
    rated: RatedShare | None = None,
    roles: Mapping[str, Figures] | None = None,
    figures: Figures | None = None,
) -> Verdict:
    """Go by success, and where that shows nothing, by corrections, refusals and the score."""
    verdict = _by_success(ended, rated, roles or {})
    if not figures or not (moved := _changes(figures)):
        return verdict
    told = " ".join(
        f"{name.capitalize()} a task: {mean_words(name, it.with_memory)} with memory and "
        f"{mean_words(name, it.without_memory)} without, or {gap_words(name, it.lift)}."
        for name, it in figures.measured().items()
        if name in moved and it.lift
    )
    if verdict.headline in (_TOO_LITTLE, _NO_DIFFERENCE):
        if len(set(moved.values())) == 1:
            told += " Success shows no clear difference." * bool(verdict.lift)
            good = all(moved.values())
            headline = "Memory is helping." if good else "Memory is hurting."
            return Verdict("good" if good else "bad", headline, told, verdict.lift)
    elif verdict.tone == "unsure" or set(moved.values()) == {verdict.tone == "good"}:
        return replace(verdict, detail=f"{told} {verdict.detail}")
    return Verdict(
        "unsure", "Memory both helps and hurts.", f"{told} {verdict.detail}", verdict.lift
    )


def _by_success(ended: Rows, rated: RatedShare | None, roles: Mapping[str, Figures]) -> Verdict:
    rows, fair = ended[ended["rated"]], comparable(ended)
    found = measure(fair, rated)
    if found is None:
        return Verdict("unsure", _TOO_LITTLE, _lacking(rows, len(ended)))
    if found.in_doubt and rated:
        detail = (
            f"{rated.with_memory:.0%} of the episodes with memory were rated, and "
            f"{rated.without_memory:.0%} of those held out without it. People who rate are no fair "
            "sample, and that gap alone could explain the difference in success. Rate a random "
            "sample of both, such as with memcon episodes --status unrated and memcon finish."
        )
        return Verdict("unsure", "The ratings cannot show whether memory is helping.", detail)
    success, holdout = fair["success"], fair["holdout"]
    noun = "rated episodes" if len(rows) < len(ended) else "episodes"
    detail = (
        f"{success[~holdout].mean():.0%} of {found.episodes:,} {noun} succeeded with memory, and "
        f"{success[holdout].mean():.0%} of {found.holdout_episodes:,} held out at random "
        f"without it: a lift of {points(found)}."
    )
    if len(fair) < len(rows):
        detail += f" That leaves out {len(rows) - len(fair):,} episodes that ran with no holdout."
    helped, hurt = ([r for r in roles if effect(roles[r]) == it] for it in ("helping", "hurting"))
    if (helped and hurt) or (helped and found.high < 0) or (hurt and found.low > 0):
        helps, hurts = (_named(them) or "overall" for them in (helped, hurt))
        lifts = {r: roles[r].success.lift for r in [*helped[:2], *hurt[:2]]}
        each = [f"{clip(r, 40)}, {points(it)}" for r, it in lifts.items() if it]
        detail = f"For {'; for '.join(each)}. Over all roles, {detail}"
        return Verdict("unsure", f"Memory helps {helps}, but hurts {hurts}.", detail, found)
    lately = measure(fair[-len(fair) // 4 :], rated)
    if lately and (lately.high < 0 < found.low or found.high < 0 < lately.low):
        headline = (
            "Memory has helped overall, but lately it is hurting."
            if found.low > 0
            else "Memory has hurt overall, but lately it is helping."
        )
        detail += f" In the latest quarter of them it is {points(lately)}."
        return Verdict("unsure", headline, detail, found)
    if helped and (others := [role for role in roles if role not in helped]):
        idle = [role for role in others if (roles[role].idle or 0) > 0.5]
        detail = f"Over all roles, {detail} No gain shows for {_named(others)}."
        if idle:
            detail += f" The policy now mostly recalls nothing for {_named(idle)}."
        # One role of many may look helped by chance, so the whole must bear it out.
        if found.low > 0 or idle:
            return Verdict("good", f"Memory is helping {_named(helped)}.", detail, found)
    if found.low > 0:
        return Verdict("good", "Memory is helping.", detail, found)
    if found.high < 0:
        return Verdict("bad", "Memory is hurting.", detail, found)
    if max(-found.low, found.high) <= NEGLIGIBLE:
        return Verdict("unsure", _NO_DIFFERENCE, detail, found)
    detail += " The interval includes zero; more episodes will narrow it."
    return Verdict("unsure", _TOO_LITTLE, detail, found)


def _named(roles: Sequence[str]) -> str:
    names = [f"the {clip(role, 40)}" for role in roles[:2]]
    return " and ".join(names) if len(roles) < 3 else f"{', '.join(names)} and others"


def _lacking(rows: Rows, ended: int) -> str:
    held = int(rows["holdout"].sum())
    advice = f"Open the store with {HOLDOUT} to run a random tenth of episodes without memory."
    if not len(rows):
        if ended:
            return f"None of the {counted(ended, 'episode')} has been rated by the application."
        return f"No episode has finished; imported runs do not count. {advice}"
    if not held and not rows["share"].any():
        return (
            f"{int(rows['success'].sum()):,} of {counted(len(rows), 'rated episode')} succeeded, "
            f"but none was held out, so there is nothing to compare with. {advice}"
        )
    served = int((~comparable(rows)["holdout"]).sum())
    return (
        f"A comparison needs at least {LEAST_EPISODES} rated episodes with memory and "
        f"{LEAST_EPISODES} held out without it, from the same time. "
        f"So far there are {served:,} and {held:,}."
    )
