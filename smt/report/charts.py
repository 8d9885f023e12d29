"""This module draws the report's charts as SVG."""

from __future__ import annotations

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from learners.report.drawing import ACCENT, GREY, STYLE, shortened, svg_of
from smt.report.content import Comparison

_MOST_CURVES = 10
#: A score this many times farther from the baseline than the chart's edge is drawn as an arrow.
_FAR_CEILING = 2.5


def score_chart(report: Comparison) -> str:
    rows, baseline = report.rows, report.rows[report.baseline].score
    ends = [end for row in rows if not row.is_yardstick for end in row.interval or (row.score,)]
    edge = baseline + 1.2 * max(0.1, *(abs(end - baseline) for end in [baseline, *ends]))
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(5.6, max(2.8, 0.7 + 0.24 * len(rows))), layout="constrained")
        axes = figure.subplots()
        axes.axvline(baseline, color=GREY, linewidth=0.8, linestyle=":")
        for place, row in enumerate(rows):
            colour = GREY if row.is_yardstick else ACCENT
            is_far = row.score - baseline > _FAR_CEILING * (edge - baseline)
            shown = edge if is_far else row.score
            if row.interval and not is_far:
                axes.hlines(place, *row.interval, color=colour, linewidth=2, alpha=0.45)
            axes.plot(shown, place, ">" if is_far else "o", color=colour)
            beside = (shown if is_far or not row.interval else row.interval[1], place)
            figures = f"{row.score:.2f}"
            axes.annotate(figures, beside, (7, 0), textcoords="offset points", va="center")
        axes.set_yticks(range(len(rows)), [shortened(row.name) for row in rows])
        axes.set(xlabel=report.metric, ylim=(len(rows) - 0.5, -0.5), xmargin=0.15)
        return svg_of(figure)


def curve_chart(report: Comparison) -> str | None:
    rows = sorted((row for row in report.rows if row.curve), key=lambda row: -max(row.curve))
    if not rows:
        return None
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(5.6, 2.8), layout="constrained")
        axes = figure.subplots()
        lines = [axes.plot(row.curve, marker=".")[0] for row in rows[:_MOST_CURVES]]
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set(xlabel="Epoch", ylabel=f"{report.metric} on dev")
        labels = [shortened(row.name) for row in rows[:_MOST_CURVES]]
        figure.legend(lines, labels, loc="outside right upper", frameon=False, fontsize=8)
        return svg_of(figure)
