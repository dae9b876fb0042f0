"""`memcon evaluate`: what the store's own traffic says about memory and each action."""

from collections import defaultdict
from dataclasses import asdict
from typing import Any

from rich.table import Table

from memcon_async import Estimator, Lift
from memcon_async.cli._arguments import AnyScope, AsJson, Store
from memcon_async.cli._output import console, ended_episodes, plain, print_json, reading, run, say
from memcon_async.cli._words import counted, lift_words
from memcon_async.learning import Estimate

_ASSUMPTION = (
    "The estimates take the logged memory as given: a fixed action, used from the start, "
    "might have stored other runs."
)


def evaluate(
    store: Store,
    scope: AnyScope = None,
    as_json: AsJson = False,
) -> None:
    """Estimate what each fixed action would have scored, and the lift over the holdout."""
    report = run(_report(store, scope))
    if as_json:
        print_json(report)
        return
    episodes, held_out = report["episodes"], report["holdout_episodes"]
    if not episodes and not held_out:
        console.print(
            "The log cannot support an estimate: it has no finished episode with an outcome."
        )
        return
    if episodes:
        console.print(
            f"Rated episodes with memory: {episodes:,}, of which {report['success']:.1%} "
            f"succeeded, recalling {report['tokens']:,.0f} tokens each."
        )
    console.print(_lift(report["lift"]))
    if left_out := report["episodes_unrated_or_judged"]:
        console.print(f"Left out, as the application has not rated them: {left_out:,}.")
    console.print()
    if not report["estimates"]:
        console.print("The log cannot support an estimate: no episode has made a decision.")
        return
    console.print(_table(report["estimates"]))
    console.print()
    roles = report["roles"]
    # One role's figures would repeat those above, unless some episodes ran without it.
    if len(roles) > 1 or (roles and roles[0]["rated"] < episodes + held_out):
        for role in roles:
            say(f"The role {role['name']!r}, in {counted(role['rated'], 'rated episode')}", "bold")
            console.print(_lift(role["lift"]))
            if role["lift"] and role["shared"]:
                console.print("That is together with the other roles in its episodes.")
            if role["estimates"]:
                console.print(_table(role["estimates"]))
            console.print()
    unsupported: dict[str, list[str]] = {}
    for estimate in report["estimates"]:
        if estimate.reason:
            unsupported.setdefault(estimate.reason, []).append(plain(estimate.action))
    for reason, actions in unsupported.items():
        console.print(f"The log cannot support an estimate for {', '.join(actions)}: {reason}.")
    if unsupported:
        console.print("Log more episodes, or explore more with ThompsonPolicy(floor=0.05).")
    if skipped := report["episodes_without_decisions"]:
        console.print(f"Episodes that never recalled are in no estimate: {skipped:,}.")
    console.print(_ASSUMPTION)


async def _report(store: str, scope: str | None) -> dict[str, Any]:
    estimator = Estimator()
    by_role: defaultdict[str, Estimator] = defaultdict(Estimator)
    episodes = successes = held_out = tokens = undecided = 0
    async with reading(store) as memcon:
        stats = await memcon.stats(scope, since=0)
    async for episode in ended_episodes(store, scope):
        if episode.rater == "application":
            if episode.holdout:
                held_out += 1
                continue
            episodes += 1
            successes += episode.result.success
            tokens += episode.recalled_tokens
            undecided += not episode.decisions
            estimator.add(episode.policy, episode.draws, episode.result)
            for name in stats.roles.keys() & episode.agents:  # Others choose as they did.
                own = [decision.draw for decision in episode.decisions if decision.agent == name]
                by_role[name].add(episode.policy, own, episode.result)
    return {
        "episodes": episodes,
        "episodes_without_decisions": undecided,
        "holdout_episodes": held_out,
        "success": successes / episodes if episodes else None,
        "tokens": tokens / episodes if episodes else None,
        "episodes_unrated_or_judged": stats.episodes_unrated + stats.episodes_judged,
        "rated": stats.rated,
        "lift": stats.lift,
        "roles": [
            {"name": name, **asdict(role), "lift": role.success.lift}
            | {"estimates": by_role[name].estimates()}
            for name, role in stats.roles.items()
        ],
        "estimates": estimator.estimates(),
        "assumption": _ASSUMPTION,
    }


def _lift(found: Lift | None) -> str:
    if found is None:
        return "No lift yet: it needs episodes with memory and without, as holdout=0.1 gives."
    return f"Lift: {lift_words(found)}."


def _table(estimates: list[Estimate]) -> Table:
    table = Table("always", box=None, pad_edge=False)
    for heading in ("success", "95% interval", "tokens", "matches", "effective sample size"):
        table.add_column(heading, justify="right")
    for e in estimates:
        figures = ["-"] * 3
        if e.reason is None:
            figures = [f"{e.success:.1%}", f"{e.low:.1%} to {e.high:.1%}", f"{e.tokens:,.0f}"]
        table.add_row(
            plain(e.action), *figures, f"{e.matches:,}", f"{e.effective_sample_size:,.1f}"
        )
    return table
