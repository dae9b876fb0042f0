"""The charts: bare SVG from pygal, which the page's style sheet colours in light and dark."""

import math
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pygal
from markupsafe import Markup
from pygal.etree import etree
from pygal.style import Style

from memcon_async.cli._words import counted
from memcon_async.cli.report._text import between, clip, percent
from memcon_async.cli.report._timeline import Rows, Timeline, period_count
from memcon_async.cli.report._verdict import comparable, measure, points
from memcon_async.learning import wilson

# pygal adds an import hook for its map plug-ins. It lacks `find_spec`, so on Python 3.11 every
# later import of a missing module would warn.
sys.meta_path[:] = [f for f in sys.meta_path if not isinstance(f, pygal.PluginImportFixer)]

_LIFT_POINTS = 40
_OPTIONS = {
    "width": 480,
    "height": 220,
    "margin": 6,
    "margin_right": 22,
    "margin_top": 10,
    "spacing": 6,
    "show_legend": False,
    "truncate_label": -1,
    "css": (),
    "js": (),
    "style": Style(label_font_size=14, major_label_font_size=14),
}


@dataclass(frozen=True, slots=True)
class _Point:
    x: float
    y: float
    tip: str
    interval: tuple[float, float] | None = None


def success_chart(rows: Rows) -> Markup:
    def point(period: Rows) -> _Point:
        rate = float(period["success"].mean())
        tip = f"{percent(rate)} of {counted(len(period), 'episode')}"
        return _at(period, rate, tip, wilson(rate, len(period)))

    ticks = {value / 4: f"{value / 4:.0%}" for value in range(5)}
    return _lines("Success rate over time", _arms(rows, point), len(rows), ticks)


def mean_chart(title: str, rows: Rows, column: str, episodes: int) -> Markup:
    def point(period: Rows) -> _Point:
        mean = float(period[column].mean(dtype=float))
        return _at(period, mean, f"{mean:,.1f} an episode")

    series = _arms(rows, point)
    top = max(point.y for line in series.values() for point in line)
    return _lines(title, series, episodes, {y: _short(y) for y in _ticks(0, top)})


def lift_chart(rows: Rows) -> Markup | None:
    """Plot the lift as it stood after each part of the episodes, ending at the verdict's."""
    fair = comparable(rows)
    line = []
    for end in np.unique(np.linspace(0, len(fair), _LIFT_POINTS + 1, dtype=int)):
        if found := measure(fair[:end]):
            number = int(fair["number"][end - 1])
            tip = f"After episode {number:,}: {points(found)}"
            interval = 100 * found.low, 100 * found.high
            line.append(_Point(number, 100 * found.difference, tip, interval))
    if not line:
        return None
    bounds = [0, *(bound for point in line for bound in point.interval or ())]
    ticks = {
        y: f"{y:+g}".replace("-", "\N{MINUS SIGN}") if y else "0"
        for y in _ticks(min(bounds), max(bounds))
    }
    return _lines("Lift over the holdout", {"lift": line}, len(rows), ticks)


def mix_chart(timeline: Timeline, colours: Mapping[str, str]) -> Markup:
    """Stack each period's shares of decisions. Actions without a colour are one grey layer."""
    periods = timeline.periods()
    chart = pygal.StackedBar(**_OPTIONS, range=(0, 1))
    chart.y_labels = [{"value": value / 4, "label": f"{value / 4:.0%}"} for value in range(5)]
    every = math.ceil(len(periods) / 4)
    chart.x_labels = [
        "" if (len(periods) - 1 - place) % every else _short(int(period["number"][-1]))
        for place, period in enumerate(periods)
    ]
    layers = [(clip(name, 40), colour, {name}) for name, colour in colours.items()]
    if rest := {name for mix in timeline.mix for name in mix} - colours.keys():
        layers.append(("others", "others", rest))
    for label, _, names in layers:
        bars: list[dict[str, Any] | None] = []
        for period, mix in zip(periods, timeline.mix, strict=True):
            share = sum(mix[name] for name in names) / max(1, mix.total())
            tip = f"{label}: {percent(share)} of {counted(mix.total(), 'decision')}"
            bars.append({"value": share, "tooltip": f"{tip}\n{_span(period)}"} if share else None)
        chart.add(label, bars)
    return _svg(chart, "Action mix over time", [f"action-{colour}" for _, colour, _ in layers])


def _arms(rows: Rows, point: Callable[[Rows], _Point]) -> dict[str, list[_Point]]:
    """Split each arm into periods of its own, as the holdout has fewer episodes to spare."""
    arms = {"holdout": rows[rows["holdout"]], "served": rows[~rows["holdout"]]}
    return {
        name: [point(period) for period in np.array_split(arm, period_count(len(arm)))]
        for name, arm in arms.items()
        if len(arm)
    }


def _at(period: Rows, y: float, tip: str, interval: tuple[float, float] | None = None) -> _Point:
    return _Point(float(period["number"].mean()), y, f"{tip}\n{_span(period)}", interval)


def _span(period: Rows) -> str:
    first, last = period[0], period[-1]
    return f"Episodes {first['number']:,} to {last['number']:,}\n{between(first['at'], last['at'])}"


def _lines(
    title: str, series: Mapping[str, Sequence[_Point]], episodes: int, ticks: Mapping[float, str]
) -> Markup:
    chart = pygal.XY(**_OPTIONS, xrange=(0, episodes), range=(min(ticks), max(ticks)), dots_size=3)
    chart.x_labels = [
        {"value": x, "label": _short(x)} for x in _ticks(0, episodes) if x <= episodes
    ]
    chart.y_labels = [{"value": y, "label": label} for y, label in ticks.items()]
    classes = []
    for name, line in series.items():
        if spans := [(point.x, *point.interval) for point in line if point.interval]:
            outline = [(x, low) for x, low, _ in spans] + [(x, high) for x, _, high in spans[::-1]]
            chart.add(name, outline, show_dots=False)
            classes.append(f"{name} band{' lone' * (len(spans) == 1)}")
    for name, line in series.items():
        chart.add(name, [{"value": (point.x, point.y), "tooltip": point.tip} for point in line])
        classes.append(name)
    return _svg(chart, title, classes)


def _ticks(low: float, high: float) -> list[float]:
    """Return a few round whole numbers that span a range."""
    rough = max(1, (high - low) / 4)
    unit = 10 ** math.floor(math.log10(rough))
    step = next(unit * m for m in (1, 2, 2.5, 5, 10) if unit * m >= rough and unit * m % 1 == 0)
    return [n * step for n in range(math.floor(low / step), max(1, math.ceil(high / step)) + 1)]


def _short(number: float) -> str:
    for size, suffix in ((1e6, "M"), (1e3, "k")):
        if number >= size:
            return f"{number / size:.3g}{suffix}"
    return f"{number:g}"


def _svg(chart: Any, title: str, classes: Sequence[str]) -> Markup:
    """Give each series its class, and drop what only pygal's own script and styles would use."""
    root = chart.render_tree()
    for parent in list(root.iter()):
        for node in list(parent):
            kinds = node.get("class", "").split()
            if (
                not isinstance(node.tag, str)
                or node.tag in ("defs", "desc")
                or (node.tag == "title" and (parent is root or "guides" in parent.get("class")))
                or {"background", "tooltip-overlay", "text-overlay"}.intersection(kinds)
            ):
                parent.remove(node)
            elif "series" in kinds:
                node.set("class", f"series {classes[int(kinds[1].removeprefix('serie-'))]}")
    del root.attrib["id"]
    root.attrib.update({"class": "chart", "role": "img", "aria-label": title})
    return Markup(etree.tostring(root, encoding="unicode"))
