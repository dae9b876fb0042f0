"""The page: one HTML file with its style and charts inside, and no script."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from memcon_async.cli import _words as words
from memcon_async.cli.report import _charts as charts
from memcon_async.cli.report import _text as text
from memcon_async.cli.report._gather import DECISIONS_SHOWN, RECALLED_SHOWN, Report, source_id
from memcon_async.cli.report._timeline import RECENT_EPISODES, Failures, Timeline
from memcon_async.cli.report._verdict import HOLDOUT, effect


def render(report: Report) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        between=text.between,
        clip=text.clip,
        counted=words.counted,
        effect=effect,
        judged_first=lambda rows: sorted(rows.items(), key=lambda row: not effect(row[1])),
        judge_words=words.judge_words,
        meaning=words.meaning,
        quotable=words.quotable,
        percent=text.percent,
        when=text.when,
        number="{:,.0f}".format,
        signed=lambda value, digits=2: f"{value:+z.{digits}f}".replace("-", "\N{MINUS SIGN}"),
        ranked=_ranked,
        total=Counter.total,
        source_id=source_id,
    )
    timeline = report.timeline
    decisions: Counter[str] = sum(timeline.mix, Counter())
    colours = text.palette(name for name, _ in decisions.most_common())
    names = dict.fromkeys(["store", *report.backends, *timeline.failures])
    return environment.get_template("page.html").render(
        report=report,
        stats=report.stats,
        timeline=timeline,
        words=words,
        decisions=decisions,
        colours=colours,
        charts=_charts(timeline, colours, with_lift=report.verdict.lift is not None),
        backends={name: timeline.failures.get(name, Failures()) for name in names},
        DECISIONS_SHOWN=DECISIONS_SHOWN,
        HOLDOUT=HOLDOUT,
        RECALLED_SHOWN=RECALLED_SHOWN,
        RECENT_EPISODES=RECENT_EPISODES,
    )


def _ranked(values: Mapping[str, float]) -> list[tuple[str, float]]:
    return sorted(values.items(), key=lambda item: -item[1])


def _charts(timeline: Timeline, colours: Mapping[str, str], *, with_lift: bool) -> dict[str, Any]:
    """Draw each chart that has anything to show."""
    rows = timeline.rows
    drawn = {"lift": charts.lift_chart(rows) if with_lift else None}
    if rows["rated"].any():
        drawn["success"] = charts.success_chart(rows)
    if colours:
        drawn["mix"] = charts.mix_chart(timeline, colours)
    for column, title, chosen in (
        ("recalled_tokens", "Tokens recalled over time", rows[~rows["holdout"]]),
        ("model_tokens", "Model tokens over time", rows[rows["model_tokens"] > 0]),
        ("steps", "Steps over time", rows),
        ("corrections", "Corrections over time", rows),
        ("refusals", "Refusals over time", rows),
    ):
        if chosen[column].any() or (len(chosen) and column in ("steps", "recalled_tokens")):
            drawn[column] = charts.mean_chart(title, chosen, column, len(rows))
    return drawn
