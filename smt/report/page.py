"""This module writes a report as an HTML page that has no script and loads nothing."""

from __future__ import annotations

import importlib.resources
import importlib.util

from features.errors import InputError
from features.files import FilePath
from features.outputs import atomic_output
from smt.report.content import Comparison


def require_libraries() -> None:
    """Raise if the report's libraries are missing. Call this first, so that no work is lost."""
    if not all(map(importlib.util.find_spec, ("jinja2", "matplotlib"))):
        raise InputError("a report needs matplotlib and jinja2: install Leveret's 'report' extra")


def write_report(path: FilePath, report: Comparison) -> None:
    """Write ``report`` to ``path`` as HTML. A failure leaves any older file whole.

    >>> from smt.report import SystemScore
    >>> write_report("report.html", Comparison("Title", "BLEU", [SystemScore("decoder", 27.4)]))
    """
    require_libraries()
    import jinja2

    from smt.report.charts import curve_chart, score_chart

    layout = importlib.resources.files("smt.report").joinpath("page.html").read_text("utf-8")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    page = environment.from_string(layout).render(
        report=report,
        score_chart=score_chart(report),
        curve_chart=curve_chart(report),
        heaviest=max((abs(weight) for _, weight in report.features), default=0) or 1,
    )
    with atomic_output(path) as file:
        file.write(page.encode(errors="replace"))
