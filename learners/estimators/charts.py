"""This module draws a model's terms and its calibration as SVG."""

from __future__ import annotations

from collections.abc import Sequence

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from features.kernels import Array
from learners.estimators.terms import TermSummary
from learners.report.drawing import ACCENT, GREY, STYLE, shortened, svg_of

_SIZE = 4.8, 3.0
_MOST_CATEGORIES, _MOST_CLASSES, _MOST_TICKS, _BARS, _LONGEST_TICK = 16, 10, 6, 40, 20
#: The rows outside these quantiles are left out if they would take most of a chart's width.
_BULK = 0.005, 0.995


def calibration_chart(points: Sequence[Sequence[float]]) -> str:
    with matplotlib.rc_context(STYLE):
        axes = Figure(figsize=_SIZE, layout="constrained").subplots()
        predicted, observed = np.transpose(points)
        axes.axline((predicted[0], predicted[0]), slope=1, color=GREY, linewidth=0.8, linestyle=":")
        axes.plot(predicted, observed, "o-", color=ACCENT)
        axes.set(xlabel="Predicted", ylabel="Observed")
        return svg_of(axes.figure)


def term_chart(term: TermSummary, classes: Sequence[str]) -> str:
    """Return a curve or dots for one column, and a heat map for two."""
    with matplotlib.rc_context(STYLE):
        axes = Figure(figsize=_SIZE, layout="constrained").subplots()
        shape = [*map(len, term.points.values())]
        scores, names = term.scores.reshape(*shape, -1), [*map(shortened, classes)]
        if len(shape) == 2:
            _draw_heat_map(axes, term, scores, names)
        else:
            (points,) = term.points.values()
            draw = _draw_categories if points.dtype == object else _draw_curve
            lines = draw(axes, points, scores[:, :_MOST_CLASSES], term.counts)
            if len(lines) > 1:
                axes.figure.legend(
                    lines, names[: len(lines)], loc="outside right upper", frameon=False
                )
        return svg_of(axes.figure)


def _colours(scores: Array) -> list[str]:
    return [ACCENT] if scores.shape[1] == 1 else [f"C{at}" for at in range(scores.shape[1])]


def _draw_curve(axes: Axes, points: Array, scores: Array, counts: Array | None) -> list[Artist]:
    is_shown = ~np.isnan(points)
    if not is_shown.all():
        axes.set_title(
            f"Missing: {', '.join(f'{score:+.3g}' for score in scores[-1, :4])}",
            loc="right",
            size=8,
        )
    if counts is not None and is_shown.sum() > 1:
        places = points.astype(float)
        low, high = np.quantile(places[is_shown].repeat(counts[is_shown]), _BULK)
        if 0 < 3 * (high - low) < np.ptp(places[is_shown]):
            is_shown &= (places >= low) & (places <= high)
            axes.set_xlabel("The middle 99% of the rows")
        rows = axes.twinx()
        rows.hist(points[is_shown], _BARS, weights=counts[is_shown], color=GREY, alpha=0.3)
        rows.set_ylim(0, 2.5 * rows.get_ylim()[1])
        rows.set_yticks([])
    if points.dtype.kind == "M":
        axes.xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator()))
    style = "o-" if is_shown.sum() <= _MOST_CATEGORIES else "-"
    axes.set_ylabel("Score")
    return [
        axes.plot(points[is_shown], column[is_shown], style, color=colour)[0]
        for column, colour in zip(scores.T, _colours(scores))
    ]


def _draw_categories(
    axes: Axes, points: Array, scores: Array, counts: Array | None
) -> list[Artist]:
    order = np.argsort(scores[:_MOST_CATEGORIES, 0])
    places, rows = np.arange(len(order)), axes.twiny()
    if counts is not None:
        rows.barh(places, counts[order], color=GREY, alpha=0.3)
    rows.set(xlim=(0, 2.5 * rows.get_xlim()[1]), xticks=[])
    axes.set_yticks(places, [*map(_tick, points[order])])
    axes.set_xlabel("Score" + f", for the commonest {len(order)}" * (len(points) > len(order)))
    return [
        axes.plot(column[order], places, "o", color=colour)[0]
        for column, colour in zip(scores.T, _colours(scores))
    ]


def _draw_heat_map(axes: Axes, term: TermSummary, scores: Array, classes: Sequence[str]) -> None:
    """Draw a pair's scores at its nodes. Of several classes, draw the one that it moves most."""
    shown = int(abs(scores).sum(axis=(0, 1)).argmax())
    if scores.shape[2] > 1:
        axes.set_title(f"The score of {classes[shown]}", loc="right", size=8)
    sizes = []
    for axis, (name, points) in zip((axes.xaxis, axes.yaxis), term.points.items()):
        size = min(len(points), _MOST_CATEGORIES) if points.dtype == object else len(points)
        ticks = np.unique(
            np.linspace(0, size - 1, size if points.dtype == object else _MOST_TICKS)
            .round()
            .astype(int)
        )
        axis.set_ticks(ticks + 0.5, [*map(_tick, points[ticks])])
        axis.set_label_text(shortened(name))
        sizes.append(size)
    axes.tick_params(labelsize=7)
    for label in axes.get_xticklabels():
        label.set(rotation=35, horizontalalignment="right")
    grid = scores[: sizes[0], : sizes[1], shown].T
    limit = abs(grid).max() or 1
    mesh = axes.pcolormesh(grid, cmap="RdBu_r", vmin=-limit, vmax=limit)
    bar = axes.figure.colorbar(mesh, boundaries=np.linspace(-limit, limit, 22), format="%.2g")
    bar.set_ticks([-limit, 0, limit])


def _tick(point: object) -> str:
    if point != point:
        return "(missing)"
    if isinstance(point, np.datetime64):
        return str(point.astype("datetime64[D]"))
    return f"{point:.5g}" if isinstance(point, float) else shortened(str(point), _LONGEST_TICK)
