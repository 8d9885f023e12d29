"""This module makes the report on a table's model: its held-out results, and its terms."""

from __future__ import annotations

from learners.estimators.pipeline import Pipeline
from learners.estimators.terms import TermSummary
from learners.report.page import rendered, require_libraries

_METRIC_NAMES = {
    "logloss": "Log loss",
    "auc": "AUC",
    "accuracy": "Accuracy",
    "rmse": "Root mean squared error",
    "mae": "Mean absolute error",
}


def report_on(pipeline: Pipeline, terms: list[TermSummary], most_charts: int) -> str:
    """Return the HTML page, with charts of the ``most_charts`` most important columns and pairs."""
    require_libraries()
    from learners.estimators.charts import calibration_chart, term_chart

    encoder, classes = pipeline.preprocessing.encoder, [*map(str, pipeline.classes)]
    assert encoder
    held_out = pipeline.findings.get("held_out") or {"metrics": {}, "calibration": [], "rows": 0}
    drawn = [term for term in terms if len(term.points) in (1, 2)][:most_charts]
    return rendered(
        __package__,
        "report.html",
        title=f"A model of {encoder.label.name}" if encoder.label else "A model of a table",
        meaning=_meaning_of_scores(pipeline, classes),
        rows=encoder.schema.row_count,
        held_out=held_out,
        metrics={_METRIC_NAMES[name]: value for name, value in held_out["metrics"].items()},
        calibration=held_out["calibration"] and calibration_chart(held_out["calibration"]),
        terms=terms,
        largest=max((term.importance for term in terms), default=0) or 1,
        charts=[(term.name, term_chart(term, classes)) for term in drawn],
    )


def _meaning_of_scores(pipeline: Pipeline, classes: list[str]) -> str:
    if not classes:
        is_log = pipeline.model.settings.link == "poisson"
        return "the logarithm of the prediction" if is_log else "the prediction"
    if pipeline.model.task.has_one_score:
        kind = "log odds" if pipeline.model.settings.loss == "logistic" else "score"
        return f"the {kind} of {classes[1]}"
    return f"a score for each of {len(classes)} classes"
