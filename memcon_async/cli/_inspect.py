"""`stats`, `explain` and `search`."""

import dataclasses
from collections.abc import Mapping
from typing import Annotated

import typer

from memcon_async import Decision, EpisodeInfo, Figures, Memory, Recall, Stats
from memcon_async.cli._arguments import (
    AllScopes,
    AnyScope,
    AsJson,
    By,
    Colleagues,
    Review,
    Scope,
    Since,
    Store,
    chosen_scope,
)
from memcon_async.cli._output import print_json, reading, run, say
from memcon_async.cli._words import (
    HELD_OUT,
    NEVER_ASKED,
    counted,
    decision_record,
    gap_words,
    judge_words,
    lift_words,
    local_time,
    mean_words,
    outcome_word,
    quotable,
    rated_words,
    recalled_words,
    remark_words,
    situation_words,
)
from memcon_async.records import PLAN_PREFIX

_SCOPES_LISTED = 10
_HIDDEN = "(private; `memcon export` has it whole)"
_LINE_CHARACTERS = 200


def stats(
    store: Store,
    scope: AnyScope = None,
    all_scopes: AllScopes = False,
    since: Since = None,
    by: By = None,
    as_json: AsJson = False,
) -> None:
    """Compare tasks with memory and without, and count episodes, memories and tokens."""

    async def command() -> None:
        chosen = chosen_scope(scope, all_scopes=all_scopes)
        async with reading(store) as memcon:
            counts = await memcon.stats(chosen, since=since.timestamp() if since else None, by=by)
            scopes = await memcon.scopes()
        if as_json:
            return print_json({"scope": chosen, **dataclasses.asdict(counts), "scopes": scopes})
        _say_figures("A task", counts.figures)
        for kind, parts in ("For the role", counts.roles), (f"With {by} =", counts.groups):
            for name, figures in parts.items():
                together = figures.shared and parts is counts.roles  # The rest would only repeat.
                _say_figures(f"{kind} {name!r}", figures, 2 if together else None)
        if by and not counts.groups:
            say(f"No stored episode began with the feature {by!r}.")
        rows = {"Scope": "all" if chosen is None else chosen} | _stats_rows(counts)
        if others := [name for name in scopes if name != chosen]:
            more = len(others) - _SCOPES_LISTED
            listed = ", ".join(others[:_SCOPES_LISTED]) + f" and {more:,} more" * (more > 0)
            rows["Scopes" if chosen is None else "Other scopes"] = listed
        _say_rows(rows)

    run(command())


def _say_figures(title: str, figures: Figures, most: int | None = None) -> None:
    rows = {}
    for name, it in list(figures.measured().items())[:most]:
        row = f"{mean_words(name, it.with_memory)} with memory"
        row += f", {mean_words(name, it.without_memory)} without" * (it.without_memory is not None)
        rows[name] = row + (f": {gap_words(name, found)}" if (found := quotable(it.lift)) else "")
    if rows:
        say(f"{title}, in {counted(figures.episodes, 'episode')}", "bold")
        _say_rows(rows, "  ")


def _stats_rows(counts: Stats) -> dict[str, str]:
    finished, lift = counts.episodes_finished, counts.lift
    judged = f"{counts.episodes_judged:,} judged, " * bool(counts.episodes_judged)
    rows = {
        "Episodes": f"{finished:,} finished, {judged}{counts.episodes_unrated:,} unrated, "
        f"{counts.episodes_open:,} open, {counts.episodes_abandoned:,} abandoned",
        "Memories": f"{counted(counts.runs, 'run')}, {counted(counts.insights, 'insight')}, "
        f"{counts.archived:,} archived",
    }
    if counts.episodes_expired:
        rows["Expired"] = f"{counts.episodes_expired:,} of those, with no rating from you since"
    if rated := rated_words(counts):
        rows["Rated"] = rated
    if finished:
        rows["Success"] = f"{counts.successes / finished:.1%} ({counts.successes:,})"
        rows["Lift"] = (
            lift_words(lift)
            if lift
            else "unknown: it takes rated episodes with memory and without (see `holdout=`)"
        )
    if judge := judge_words(counts):
        rows["Judge"] = judge
    if served := counts.episodes_served:
        total, mean = counted(counts.recalled_tokens, "token"), counts.recalled_tokens / served
        rows["Recalled"] = f"{total}, {mean:,.0f} an episode with memory"
    if counts.input_tokens or counts.output_tokens:
        rows["Model tokens"] = f"{counts.input_tokens:,} in, {counts.output_tokens:,} out"
    if counts.reflector_calls:
        rows["Reflector"] = counted(counts.reflector_calls, "call")
    return rows


def _say_rows(rows: Mapping[str, str], indent: str = "") -> None:
    width = max(map(len, rows))
    for label, value in rows.items():
        say(f"{indent}{label:<{width}}  {value}")


def explain(
    store: Store,
    episode_id: Annotated[str, typer.Argument(help="The episode's id, as `tail` shows it.")],
    as_json: AsJson = False,
) -> None:
    """Show an episode's decisions: what was chosen, what was shown and why, what was learned."""

    async def command() -> None:
        async with reading(store) as memcon:
            episode, decisions = await memcon.lookup(episode_id), await memcon.explain(episode_id)
            ids = {id for decision in decisions for id in decision.recalled}
            ids |= {id.removeprefix(PLAN_PREFIX) for id in ids}
            known = await memcon.memories(sorted(ids), scope=episode.scope)
        if as_json:
            records = [dataclasses.asdict(made) | decision_record(made) for made in decisions]
            texts = {id: memory.text for id, memory in known.items()}
            return print_json({"episode": episode, "decisions": records, "memories": texts})
        _say_episode(episode)
        for decision in decisions:
            _say_decision(decision, known)
        if not decisions:
            say()
            say(HELD_OUT if episode.holdout else NEVER_ASKED)

    run(command())


def _say_episode(episode: EpisodeInfo) -> None:
    ending: str = episode.status
    if outcome := episode.outcome:
        ending = outcome_word(outcome)
        ending += f" after {counted(outcome.steps, 'step')}, reward {outcome.reward:.2f}"
        ending += "" if outcome.score is None else f", score {outcome.score:.2f}"
    _say_rows(
        {
            "Episode": episode.id,
            "Scope": episode.scope,
            **({"User": episode.user} if episode.user else {}),
            "Task": episode.task,
            "Began": local_time(episode.started_at),
            "Outcome": ending,
        }
    )


def _say_decision(decision: Decision, known: Mapping[str, Memory]) -> None:
    say()
    say(f"Decision {decision.number}: {decision.action} ({situation_words(decision)})", "bold")
    chances, scores = decision.probabilities, decision.scores
    names = sorted({**scores, **chances}, key=lambda name: -chances.get(name, 0))
    width = max(map(len, ["action", *names]))
    say(f"    {'action':<{width}}  chance    score", "dim")
    for name in names:
        score = f"{scores[name]:.3f}" if name in scores else "-"
        same = f"  here the same as {decision.same_as[name]}" if name in decision.same_as else ""
        mark = ">" if name == decision.action else " "
        say(f"  {mark} {name:<{width}}  {chances.get(name, 0):>6.1%}  {score:>7}{same}")
    rows = {
        "State": ", ".join(map(str, decision.state)),
        "Cost": f"{counted(decision.tokens, 'token')} in {counted(decision.recalls, 'recall')}",
        "Credit": "none" if decision.credit is None else f"{decision.credit:.2f}",
        "No answer": ", ".join(decision.failed),
        "Not done": decision.reason,
    }
    _say_rows({label: value for label, value in rows.items() if value}, "  ")
    for id, why in recalled_words(decision):
        say(f"  - {id}  {_described(id, known)}")
        if why:
            say(f"    {why}", "dim")
    for remark in remark_words(decision):
        say(f"  {remark}")


def _described(id: str, known: Mapping[str, Memory]) -> str:
    if memory := known.get(id):
        kind = "insight" if memory.kind == "insight" else _ending(memory.success)
    elif memory := known.get(id.removeprefix(PLAN_PREFIX)):
        kind = "plan from"
    else:
        return "(deleted since, or a backend's own record)"
    return f"{kind}: {_clipped(memory.text)}"


def _ending(success: bool | None) -> str:
    return {True: "succeeded", False: "failed", None: "unrated"}[success]


def _clipped(text: str) -> str:
    return text if len(text) <= _LINE_CHARACTERS else text[:_LINE_CHARACTERS] + "..."


def search(
    store: Store,
    query: Annotated[str, typer.Argument(help="Words to look for.")],
    scope: Scope = "default",
    user: Annotated[
        str | None, typer.Option(help="Search as this person, who sees their own runs whole.")
    ] = None,
    top_k: Annotated[
        int, typer.Option("--top-k", "-k", min=1, help="The most runs, and the most insights.")
    ] = 5,
    colleagues: Colleagues = False,
    review: Review = False,
    as_json: AsJson = False,
) -> None:
    """Find runs and insights with the built-in backend. The policy learns nothing from it."""

    async def command() -> None:
        async with reading(store, colleagues=colleagues, review=review) as memcon:
            # A prompt's budget would hide matches from someone who is looking for one to retire.
            found = await memcon.search(
                query, scope=scope, user=user, top_k=top_k, insight_k=top_k, token_budget=2**31
            )
        if as_json:
            insights = [
                {"id": it.id, "text": it.text} | ({"pinned": True} if it.pinned else {})
                for it in found.insights
            ]
            print_json({"experiences": found.experiences, "insights": insights})
        elif found.experiences or found.insights:
            _say_found(found)
        else:
            say(f"Nothing in the scope {scope!r} matches. To search another, give --scope.")

    run(command())


def _say_found(found: Recall) -> None:
    for insight in found.insights:
        say(
            f"{insight.id}  {'pinned rule' if insight.pinned else 'insight'}: {insight.text}",
            "bold",
        )
    for past in found.experiences:
        say(f"{past.id}  {_ending(past.success)}: {_clipped(past.task) or _HIDDEN}", "bold")
        for turn in past.turns:
            say(f"    {_clipped(f'{turn.agent or turn.role}: {turn.text}')}")
        for step in past.steps:
            result = f" -> {step.observation}" if step.observation else ""
            say(f"    {_clipped(step.action + result)}")
