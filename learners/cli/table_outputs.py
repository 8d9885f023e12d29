"""This module writes the predictions, the loss and the audit of a table's rows."""

from __future__ import annotations

import collections
import sys
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np

from features.errors import InputError
from features.kernels import Array
from features.names import NameIndex, Namer
from features.spans import offsets_of
from features.tables.columns import Column, Kind
from features.tables.dialect import empty_rows
from features.tables.encoder import TableEncoder
from features.tables.labels import CodedLabels, RowCounts, numbers_in
from features.tables.sources import Part, TableSource
from features.tables.table import MOST_NOTES, NO_NAME, Table
from features.threads import default_threads, map_ahead
from features.vw.syntax import LabelKind
from learners.datasets.preprocessing import rescaled
from learners.estimators.pipeline import Pipeline
from learners.linear.formatter import Formatter
from learners.linear.metrics import measure_scores
from learners.linear.predictor import Predictions, Predictor
from learners.options.table import Options


def wants_probabilities(options: Options) -> bool:
    return options.probabilities or options.link == "logistic"


def encoder_of(pipeline: Pipeline) -> TableEncoder:
    assert pipeline.preprocessing.encoder
    return pipeline.preprocessing.encoder


def check_model(pipeline: Pipeline, options: Options) -> None:
    """Refuse ``--label``, or a request for probabilities, if the model cannot support it."""
    label_kind = pipeline.model.task.label_kind
    if wants_probabilities(options) and (label_kind == LabelKind.COSTS or not pipeline.classes):
        raise InputError("the model is a regression, so it has no probabilities")
    if options.label and label_kind > LabelKind.CLASS:
        raise InputError("no one column holds this model's costs or labels: leave out --label")


def formatter_for(pipeline: Pipeline) -> Formatter:
    """Return a `Formatter` that prints each predicted class by its name in the table.

    Line breaks in a name become spaces, so that each prediction takes one line.
    """
    names = [" ".join(str(label).splitlines()) for label in pipeline.classes]
    return Formatter(pipeline.model.task, "predictions", names)


def answer_lines(
    pipeline: Pipeline,
    formatter: Formatter,
    predictions: Predictions,
    options: Options,
    is_raw: bool = False,
) -> bytes:
    """Return the lines that ``-p`` writes for a table's rows, or ``-r`` if ``is_raw``."""
    task, labels = pipeline.model.task, pipeline.preprocessing.labels
    unit = (labels and labels.variance.item() ** 0.5) or pipeline.preprocessing.label_scale
    if is_raw or options.scores:
        values = pipeline.raw_scores(predictions)
    elif not pipeline.classes:
        values = pipeline.unscaled(predictions.outcomes["prediction"])[:, None]
    elif wants_probabilities(options):
        values = pipeline.probabilities(predictions)
        if (
            len(pipeline.classes) == 2
            and not options.probabilities
            and task.label_kind != LabelKind.LABELS
        ):
            return formatter.of_rows(values=values[:, 1])
    elif task.label_kind == LabelKind.LABELS:
        is_chosen = pipeline.chosen_labels(predictions)
        return formatter.of_rows(
            np.nonzero(is_chosen)[1], offsets=offsets_of(is_chosen.sum(axis=1))
        )
    else:
        return formatter.of_rows(pipeline.class_numbers(predictions))
    rows, width = values.shape
    if width == 1 and task.has_one_score:
        return formatter.of_rows(values=values, unit=unit)
    return formatter.of_rows(np.tile(np.arange(width), rows), values, np.arange(rows + 1) * width)


def _with_gaps(lines: bytes, is_skipped: Array) -> bytes:
    """Return the output lines, with the line of each skipped row replaced by ``nan``."""
    if not is_skipped.any():
        return lines
    pairs = zip(lines.split(b"\n"), is_skipped.tolist())
    return b"".join(b"nan\n" if skipped else line + b"\n" for line, skipped in pairs)


class _Tested(NamedTuple):
    """`_Tested` holds the scores, labels and weights of the test rows, for `measure_scores`.

    Rows with no label, or with a weight of 0, are left out.
    """

    scores: Array
    targets: Array
    weights: Array


def _tested(
    pipeline: Pipeline, table: Table, predictions: Predictions, label: str, options: Options
) -> tuple[_Tested, RowCounts]:
    encoder = encoder_of(pipeline).with_targets(label, options.weight)
    rows = encoder.labelled(table)
    if isinstance(targets := rows.labels, CodedLabels):
        # A class that training never saw counts as an error, and has a probability of 0.
        known = {label: position for position, label in enumerate(encoder.classes)}
        numbers = [known.get(label, len(known)) for label in targets.distinct]
        targets = np.array(numbers, float)[targets.positions]
    assert targets is not None
    weights = np.ones(len(targets)) if rows.weights is None else rows.weights
    if rows.table is not table:
        predictions = pipeline.predict(_as_fitted(pipeline, rows.table, options))
    has_scores = pipeline.model.task.scores_each
    scores = (
        pipeline.raw_scores(predictions)
        if has_scores
        else pipeline.class_numbers(predictions)[:, None]
    )
    lowest, highest = pipeline.model.settings.min_prediction, pipeline.model.settings.max_prediction
    if not pipeline.classes and lowest is not None and highest is not None:
        scores = scores.clip(lowest, highest)  # The loss is that of the predictions.
    return _Tested(
        *(column[weights > 0] for column in (scores, targets[:, None], weights))
    ), rows.counts


def _means(pipeline: Pipeline, tested: _Tested) -> dict[str, float]:
    """Return the mean loss and, for a classifier, the accuracy, each under its name.

    Unlike a metric such as AUC, these can be computed per chunk of a table and then averaged.
    """
    task = pipeline.model.task
    if not pipeline.classes:
        return {"squared error": measure_scores(task, ["rmse"], *tested)["rmse"] ** 2}
    has_log_loss = task.settings.loss == "logistic" and task.scores_each
    means = measure_scores(task, ["accuracy"] + ["logloss"] * has_log_loss, *tested)
    loss = {"log loss": means["logloss"]} if has_log_loss else {"error rate": 1 - means["accuracy"]}
    return loss | {"accuracy": means["accuracy"]}


def _as_fitted(pipeline: Pipeline, table: Table, options: Options) -> Table | Array:
    """Return the table in the form that the model was fitted on, which is a table or a matrix.

    A matrix has no column names, so it gets the table's feature columns in their order.
    """
    encoder = encoder_of(pipeline)
    if encoder.schema.container != "matrix":
        if table.options.skip_bad_lines:
            encoder.schema.mark_bad_cells(table)
        return table
    left_out = {
        table.find(name) for name in (*encoder.target_names, options.label, options.weight) if name
    }
    names = [name for name in table.names if not (name in left_out or NO_NAME.fullmatch(name))]
    return np.column_stack([numbers_in(table, Column(name, Kind.NUMBER)) for name in names])


def _note_empty_rows(table: Table) -> None:
    is_empty = empty_rows(map(table.cells, table.names), table.row_count) & ~table.is_skipped
    for row in np.flatnonzero(is_empty)[:MOST_NOTES].tolist():
        table.notes.append(table.error(row, "the row is empty, and gets an answer all the same"))


def predict_file(
    pipeline: Pipeline,
    source: TableSource,
    options: Options,
    outputs: list[IO[bytes] | None],
    label: str | None,
) -> tuple[Iterator[str], RowCounts]:
    """Predict a table chunk by chunk, and write the lines of ``-p`` and ``-r`` to ``outputs``.

    Return the lines of the summary, and the `RowCounts`. If ``label`` names a column, the summary
    includes the loss on that column.
    """
    check_model(pipeline, options)
    if options.metrics and not label and options.testonly:
        raise InputError("--metrics needs the column of labels: name it with --label", source.name)
    if options.weight and label:
        source.require(options.weight)
    wanted = [(output, is_raw) for output, is_raw in zip(outputs, (False, True)) if output]

    def work(part: Part) -> tuple[list[bytes], _Tested | None, RowCounts]:
        table, formatter = part.load(), formatter_for(pipeline)
        if table.container == "csv":
            _note_empty_rows(table)
        predictions = pipeline.predict(_as_fitted(pipeline, table, options))
        lines = (
            answer_lines(pipeline, formatter, predictions, options, is_raw) for _, is_raw in wanted
        )
        texts = [_with_gaps(text, table.is_skipped) for text in lines]
        if label:
            return texts, *_tested(pipeline, table, predictions, label, options)
        return texts, None, RowCounts.of(table, np.zeros(table.row_count, bool), None)

    counts, total, sums, kept = RowCounts(), 0.0, collections.Counter[str](), list[_Tested]()
    for texts, tested, more in map_ahead(work, source.parts(), default_threads() - 1, helps=True):
        counts = counts.plus(more)
        for (output, _), text in zip(wanted, texts):
            output.write(text)
        if tested and (weight := tested.weights.sum()):
            total += weight
            sums.update({name: weight * mean for name, mean in _means(pipeline, tested).items()})
            kept += [tested] * bool(options.metrics)
    means = {name: value / total for name, value in sums.items()}
    loss, metrics = next(iter(means.items()), None), dict([*means.items()][1:])
    if kept:
        metrics = measure_scores(
            pipeline.model.task, options.metrics, *map(np.concatenate, zip(*kept))
        )
    return _summary(counts, loss, metrics), counts


def _summary(
    counts: RowCounts, loss: tuple[str, float] | None, metrics: dict[str, float]
) -> Iterator[str]:
    yield f"number of examples = {counts.read - counts.skipped}"
    yield counts.described("tested")
    if loss:
        yield f"average loss = {loss[1]:.6g} ({loss[0]})"
    yield from (f"{name} = {value:.6f}" for name, value in metrics.items())


def inspect_rows(pipeline: Pipeline, source: TableSource, options: Options) -> dict[int, str]:
    """Go through the table to print ``--audit`` and to collect the features' names, if asked.

    Return a dict from hash slot to feature name. It is empty unless ``--invert_hash`` or
    ``--audit_regressor`` needs it.
    """
    wants_names = options.invert_hash or options.audit_regressor
    if not (options.audit or wants_names):
        return {}
    from learners.vw.audit import Auditor

    # The audit's scores are in the labels' own units. Its numbers stay scaled, as the model's are.
    model = rescaled(
        pipeline.model, pipeline.preprocessing, pipeline.preprocessing._replace(labels=None)
    )
    predictor, names = Predictor.of(model), NameIndex(model.index.slot_count)
    for table in source.tables():
        rows = _as_fitted(pipeline, table, options)
        examples = pipeline.examples(
            table.take(np.flatnonzero(~table.is_skipped)) if rows is table else rows, None, {}
        )
        assert examples
        namer = Namer(model.settings.recipe, examples.batch, examples.name_of)
        for indexed, first_row in predictor.indexed(
            examples.batch, examples.batch.group_count, binds=False
        ):
            if wants_names:
                names.add(indexed.batch, namer, first_row)
            if options.audit:
                Auditor(predictor.runner, indexed, namer, first_row, sys.stdout.buffer).run_all()
    sys.stdout.flush()
    return names.names
