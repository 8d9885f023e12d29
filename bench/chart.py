"""Speed ratios as a bar chart."""

from __future__ import annotations

from pathlib import Path


def draw_chart(ratios: dict[str, float], peer: str, path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    names = sorted(ratios, key=lambda name: ratios[name])
    with rc_context({"svg.fonttype": "none", "text.parse_math": False, "font.size": 9}):
        figure = Figure(figsize=(7, 0.8 + 0.22 * len(names)), layout="constrained")
        axes = figure.subplots()
        bars = axes.barh(names, [ratios[name] for name in names], color="#a9713c")
        axes.bar_label(bars, fmt="%.1f", padding=3)
        axes.axvline(1, color="#333333", linewidth=1)
        axes.set_xlabel(f"times as fast as {peer} (the line is its speed)")
        axes.margins(x=0.08, y=0.02)
        axes.spines[["top", "right"]].set_visible(False)
        figure.savefig(
            path, metadata={"Date": None, "Creator": None} if path.suffix == ".svg" else None
        )
