"""How the commands and the report put counts, times, actions and decisions."""

from datetime import datetime
from itertools import zip_longest

from memcon_async import PAPER_ACTIONS, THOMPSON_ACTIONS, Decision, Lift, Outcome, Stats

LEAST_EPISODES = 10
"""No verdict is given until each arm has this many."""
_ACTIONS = {action.name: action for action in (*PAPER_ACTIONS, *THOMPSON_ACTIONS)}
ORIGINS = {
    "user": "Your note",
    "import": "Imported",
    "feedback": "Your application's feedback",
    "correction": "A user's correction",
    "mined": "Found in runs",
    "reflector": "Written by the reflector",
}
HELD_OUT = "It was held out at random, so it ran without memory and nothing was decided."
NEVER_ASKED = "It never asked for a recall, or left no room for one."
_WHY = {
    "touched": "The table, file or tool that it is about was named, just used or likely next.",
    "condition": "The condition that it names held here.",
    "role": "It is for this role.",
    "standing": "It goes with every task of the kind that this scope knows.",
    "tool": "It is about a tool that the agent had just used or was likely to use.",
    "possible": "It is about a tool that the agent might yet have used.",
    "alike": "It, or a task that it came from, is like this request.",
    "usual_way": "Most of the similar runs went this way.",
    "example": "It is among the past runs most like this request.",
    "warning": "It is like this request, and shows what failed.",
    "next_step": "A next step was advised, as similar runs agreed on it.",
    "hint": "A hint was given, as the task repeats one job.",
    "nothing_stored": "the scope had no memories yet",
    "policy": "the policy chose to recall nothing",
    "no_lesson": "the policy chose lessons alone, and none applied",
    "off_topic": "the request was not like this scope's tasks",
    "unsure": "no lesson applied, and similar runs gave nothing sure enough to advise",
    "shown": "the agent had already been shown what applied",
    "no_room": "what applied did not fit the token budget",
}


def counted(number: int, one: str, many: str | None = None) -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def local_time(at: float) -> str:
    return f"{datetime.fromtimestamp(at):%Y-%m-%d %H:%M:%S}"


def outcome_word(outcome: Outcome) -> str:
    word = {True: "success", False: "failure", None: "unrated"}[outcome.success]
    return f"judged a {word}" if outcome.judged else word


def lift_words(found: Lift) -> str:
    if found.in_doubt:
        return (
            f"no verdict: the gap in rated shares alone could explain its "
            f"{100 * found.difference:+.1f} points"
        )
    return (
        f"{100 * found.difference:+.1f} points over {found.holdout_episodes:,} held out "
        f"(95% interval {100 * found.low:+.1f} to {100 * found.high:+.1f})"
    )


def quotable(found: Lift | None) -> Lift | None:
    return (
        found if found and min(found.episodes, found.holdout_episodes) >= LEAST_EPISODES else None
    )


def mean_words(measure: str, mean: float | None) -> str:
    return (
        "\N{EN DASH}"
        if mean is None
        else format(mean, {"success": ".0%", "steps": ".1f"}.get(measure, ".2f"))
    )


def gap_words(measure: str, found: Lift) -> str:
    """Spell out a lift, with a decimal where whole points would hide which side of 0 it is on."""
    fine = min(abs(found.low), abs(found.high), (found.high - found.low) / 8) < 0.01
    scale, digits, unit = (100, int(fine), " points") if measure == "success" else (1, 2, "")
    middle, low, high = (
        f"{scale * it:+z.{digits}f}" for it in (found.difference, found.low, found.high)
    )
    return f"{middle}{unit} (95% interval {low} to {high})".replace("-", "\N{MINUS SIGN}")


def rated_words(stats: Stats) -> str:
    """Say how many episodes the application has rated, with memory and without."""
    rated = stats.rated
    arms = [
        (rated.with_memory, f"{counted(rated.episodes, 'episode')} with memory"),
        (rated.without_memory, f"{rated.holdout_episodes:,} held out"),
    ]
    return ", and ".join(f"{share:.1%} of {whole}" for share, whole in arms if share is not None)


def judge_words(stats: Stats) -> str:
    """Say how far the judge can be trusted, if there has been one."""
    if both := stats.judge_compared:
        share = f"{stats.judge_agreed / both:.0%} of {counted(both, 'episode')}"
        return f"agreed with the application on {share} that both rated"
    return (
        "unchecked: the application has rated none of its episodes" if stats.episodes_judged else ""
    )


def meaning(name: str) -> str:
    """Say what one of our own actions does."""
    action = _ACTIONS.get(name)
    if action is None:
        return ""
    if action.maintenance:
        return "tidy the memory, recall nothing"
    parts = ["the plan"] * action.plan
    if action.tokens:
        parts += [f"lessons and runs, in about {action.tokens} tokens"]
    elif action.searches:
        parts += [counted(action.top_k, "run")] * bool(action.top_k)
        parts += [f"up to {counted(action.insight_k, 'lesson')}"] * bool(action.insight_k)
    return ", ".join(parts) + ", by a new search" * bool(action.query_suffix) or "recall nothing"


def decision_record(decision: Decision) -> dict[str, object]:
    """Return what is known of a decision from the moment that it is made."""
    return {
        "number": decision.number,
        "at": decision.at,
        "agent": decision.agent,
        "action": decision.action,
        "probability": decision.probability,
        "state": decision.state,
        "situation": decision.situation,
        "probabilities": decision.probabilities,
        "scores": decision.scores,
        "same_as": decision.same_as,
    }


def recalled_words(decision: Decision) -> list[tuple[str, str]]:
    """Return each id that was shown, and why. Older formats did not record why."""
    pairs = zip_longest(decision.recalled, decision.why, fillvalue="")
    return [(id, _WHY.get(code, "")) for id, code in pairs]


def remark_words(decision: Decision) -> list[str]:
    """Say what was advised without an id, and why a recall was empty."""
    advice = [code for code in decision.remarks if code in ("next_step", "hint")]
    empty = [_WHY.get(code, code) for code in decision.remarks if code not in advice]
    start = "At times nothing" if advice or decision.recalled or len(empty) > 1 else "Nothing"
    return [_WHY[code] for code in advice] + [f"{start} was shown: {it}." for it in empty]


def situation_words(decision: Decision) -> str:
    situation = decision.situation
    facts = [f"goal type {situation.goal_type}", f"step {situation.step}"]
    facts += [f"agent {situation.agent}"] * (situation.agent is not None)
    facts += ["stuck"] * situation.stuck
    return ", ".join(facts)


def whose(scope: str, user: str | None) -> str:
    return f"the scope {scope!r}" if user is None else f"the user {user!r} in the scope {scope!r}"
