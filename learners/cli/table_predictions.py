"""Predicts a table's file, a part at a time: a line for each row, and the loss if it has labels."""

from __future__ import annotations

import collections
import math
from argparse import Namespace
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from features.errors import InputError
from features.kernels import Array
from features.spans import offsets_of
from features.tables.arrays import bytes_of, from_numpy, from_strings, string_scalar
from features.tables.columns import Column, Kind
from features.tables.dialect import empty_rows
from features.tables.labels import CodedLabels, RowCounts, numbers_in
from features.tables.sources import Part, TableSource
from features.tables.table import MOST_NOTES, NO_NAME, Table
from features.threads import default_threads, map_ahead
from features.vw.syntax import LabelKind
from learners.linear.metrics import measure_scores

_DIGITS = 7  # Those of a 32-bit score.


def _text(text: str) -> pa.Scalar:
    return string_scalar(text, pa.large_string())


def _numbers(values: Array, unit: float = 1) -> pa.Array:
    """Return numbers as strings, without the digits that mean nothing."""
    decimals = _DIGITS - 1 - math.floor(math.log10(unit))
    return from_numpy(np.round(values, decimals) + 0.0).cast(pa.large_string())


def _by_class(names: list[str], values: Array) -> pa.Array:
    rows, width = values.shape
    labels = from_strings(names).take(from_numpy(np.tile(np.arange(width), rows)))
    pairs = pc.binary_join_element_wise(labels, _numbers(values.reshape(-1)), _text(":"))
    return _joined(pairs, np.arange(rows + 1) * width, " ")


def _joined(items: pa.Array, offsets: Array, separator: str) -> pa.Array:
    return pc.binary_join(
        pa.LargeListArray.from_arrays(from_numpy(offsets), items), _text(separator)
    )


def _sets(names: list[str], is_chosen: Array) -> pa.Array:
    chosen = from_strings(names).take(from_numpy(np.nonzero(is_chosen)[1]))
    return _joined(chosen, offsets_of(is_chosen.sum(axis=1)), ",")


def wants_probabilities(flags: Namespace) -> bool:
    return flags.probabilities or flags.link == "logistic"


def check_model(model: Any, flags: Namespace) -> None:
    """Refuse flags that ask for what the model does not have."""
    if wants_probabilities(flags) and not hasattr(model, "predict_proba"):
        raise InputError("the model is a regression, so it has no probabilities")
    if flags.label and model.model_.task.label_kind > LabelKind.CLASS:
        raise InputError("no one column holds this model's costs or labels: leave out --label")


def prediction_lines(
    model: Any, rows: Any, flags: Namespace, is_raw: bool, is_skipped: Array | None = None
) -> bytes:
    """Return what -p, or else -r, writes for a table or for dicts. A skipped row gets ``nan``."""
    names = [" ".join(str(label).splitlines()) for label in getattr(model, "classes_", ())]
    has_sets = model.model_.task.label_kind == LabelKind.LABELS
    if is_raw:
        scores = model.raw_scores(rows)
        is_single = model.model_.task.has_one_score
        cells = _numbers(scores[:, 0], model.label_unit_) if is_single else _by_class(names, scores)
    elif not names:
        cells = _numbers(model.predict(rows), model.label_unit_)
    elif wants_probabilities(flags):
        chances = model.predict_proba(rows)
        is_single = len(names) == 2 and not (flags.probabilities or has_sets)
        cells = _numbers(chances[:, 1]) if is_single else _by_class(names, chances)
    elif has_sets:
        cells = _sets(names, model.raw_scores(rows) > 0)
    else:
        cells = from_strings(names).take(from_numpy(model.class_numbers(rows)))
    if is_skipped is not None and is_skipped.any():
        cells = pc.if_else(from_numpy(is_skipped), _text("nan"), cells)
    return bytes_of(pc.binary_join_element_wise(cells, _text(""), _text("\n")))[0].tobytes()


class _Scored(NamedTuple):
    """The rows that have a label and some weight, as `measure_scores` takes them."""

    scores: Array
    targets: Array
    weights: Array


def _scored(model: Any, table: Table, label: str, flags: Namespace) -> tuple[_Scored, RowCounts]:
    encoder = model.encoder_.with_targets(label, flags.weight)
    rows = encoder.labelled(table)
    if isinstance(targets := rows.labels, CodedLabels):
        # A class that training never saw counts as an error, with no chance.
        known = {label: position for position, label in enumerate(encoder.classes)}
        numbers = [known.get(label, len(known)) for label in targets.distinct]
        targets = np.array(numbers, float)[targets.positions]
    weights = np.ones(len(targets)) if rows.weights is None else rows.weights
    scores = model.raw_scores(_as_fitted(model, rows.table, flags))
    return _Scored(
        *(each[weights > 0] for each in (scores, targets[:, None], weights))
    ), rows.counts


def _means(model: Any, scored: _Scored) -> dict[str, float]:
    """Return the loss and any accuracy. Unlike other metrics, these add up over parts."""
    task = model.model_.task
    if not hasattr(model, "classes_"):
        return {"squared error": measure_scores(task, ["rmse"], *scored)["rmse"] ** 2}
    found = measure_scores(task, ["accuracy"] + ["logloss"] * (model.loss == "logistic"), *scored)
    loss = (
        {"log loss": found["logloss"]}
        if "logloss" in found
        else {"error rate": 1 - found["accuracy"]}
    )
    return loss | {"accuracy": found["accuracy"]}


def _as_fitted(model: Any, table: Table, flags: Namespace) -> Table | Array:
    """Return the rows to predict. A matrix's columns have no names, so they are taken in order."""
    if model.schema_.container != "matrix":
        return table
    others = (*model.encoder_.target_names, flags.label, flags.weight)
    left_out = {table.find(name) for name in others if name}
    names = [name for name in table.names if not (name in left_out or NO_NAME.fullmatch(name))]
    return np.column_stack([numbers_in(table, Column(name, Kind.NUMBER)) for name in names])


def _note_empty_rows(table: Table) -> None:
    is_empty = empty_rows(map(table.cells, table.names), table.row_count) & ~table.is_skipped
    for row in np.flatnonzero(is_empty)[:MOST_NOTES].tolist():
        table.notes.append(table.error(row, "the row is empty, and gets an answer all the same"))


def predict_file(
    model: Any,
    source: TableSource,
    flags: Namespace,
    outputs: list[IO[bytes] | None],
    label: str | None,
) -> tuple[Iterator[str], RowCounts]:
    """Write the predictions and the scores to ``outputs``. Return the summary, and the counts."""
    check_model(model, flags)
    if flags.metrics and not label and flags.testonly:
        raise InputError("--metrics needs the column of labels: name it with --label", source.name)
    if flags.weight and label:
        source.require(flags.weight)
    wanted = [(output, is_raw) for output, is_raw in zip(outputs, (False, True)) if output]

    def work(part: Part) -> tuple[list[bytes], _Scored | None, RowCounts]:
        table = part.load()
        if table.container == "csv":
            _note_empty_rows(table)
        rows, texts, scored = _as_fitted(model, table, flags), [], None
        if table.options.skip_bad_lines and rows is table:
            model.schema_.mark_bad_cells(table)
        if table.row_count:
            texts = [
                prediction_lines(model, rows, flags, raw, table.is_skipped) for _, raw in wanted
            ]
        if label:
            return texts, *_scored(model, table, label, flags)
        if not wanted:
            model.raw_scores(rows)  # This meets any fault.
        return texts, scored, RowCounts.of(table, np.zeros(table.row_count, bool), None)

    counts, total, sums, kept = RowCounts(), 0.0, collections.Counter[str](), list[_Scored]()
    for texts, scored, more in map_ahead(work, source.parts(), default_threads() - 1, helps=True):
        counts = counts.plus(more)
        for (output, _), text in zip(wanted, texts):
            output.write(text)
        if scored and (weight := scored.weights.sum()):
            total += weight
            sums.update({name: weight * mean for name, mean in _means(model, scored).items()})
            kept += [scored] * bool(flags.metrics)
    means = {name: value / total for name, value in sums.items()}
    loss = next(iter(means.items()), None)
    metrics = dict([*means.items()][1:])
    if kept:
        metrics = measure_scores(model.model_.task, flags.metrics, *map(np.concatenate, zip(*kept)))
    return _summary(counts, loss, metrics), counts


def _summary(
    counts: RowCounts, loss: tuple[str, float] | None, metrics: dict[str, float]
) -> Iterator[str]:
    yield f"number of examples = {counts.read - counts.skipped}"
    yield counts.described("tested")
    if loss:
        yield f"average loss = {loss[1]:.6g} ({loss[0]})"
    yield from (f"{name} = {value:.6f}" for name, value in metrics.items())
