"""This module writes a report as an HTML page that has no script and loads nothing."""

from __future__ import annotations

from features.files import FilePath
from learners.report.page import rendered, require_libraries, write_page
from smt.report.content import Comparison


def write_report(path: FilePath, report: Comparison) -> None:
    """Write ``report`` to ``path`` as HTML. A failure leaves any older file whole.

    >>> from smt.report import SystemScore
    >>> write_report("report.html", Comparison("Title", "BLEU", [SystemScore("decoder", 27.4)]))
    """
    require_libraries()
    from smt.report.charts import curve_chart, score_chart

    page = rendered(
        __package__,
        "page.html",
        title=report.title,
        report=report,
        score_chart=score_chart(report),
        curve_chart=curve_chart(report),
        heaviest=max((abs(weight) for _, weight in report.features), default=0) or 1,
    )
    write_page(path, page)
