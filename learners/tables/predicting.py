"""Predicts a table's file, a part at a time: a line for each row, and the loss if it has labels."""

from __future__ import annotations

import collections
import math
from argparse import Namespace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from features.errors import InputError
from features.kernels import Array
from features.spans import offsets_of
from features.tables.cells import bytes_of
from features.tables.files import TableFile
from features.tables.table import Table
from features.threads import default_threads, map_ahead
from features.vw.syntax import LabelKind
from learners.estimators.labels import classes_in, numbers_in
from learners.linear.metrics import measure_scores

_DIGITS = 7  # Those of a 32-bit score.


def _numbers(values: Array, unit: float = 1) -> Any:
    """As strings, without digits that mean nothing."""
    decimals = _DIGITS - 1 - math.floor(math.log10(unit))
    return pa.array(np.round(values, decimals) + 0.0).cast(pa.string())


def _by_class(names: list[str], values: Array) -> Any:
    pairs = (
        pc.binary_join_element_wise(name, _numbers(it), ":") for name, it in zip(names, values.T)
    )
    return pc.binary_join_element_wise(*pairs, " ")


def _sets(names: list[str], is_chosen: Array) -> Any:
    offsets, chosen = offsets_of(is_chosen.sum(axis=1)), np.nonzero(is_chosen)[1]
    return pc.binary_join(pa.LargeListArray.from_arrays(offsets, pa.array(names).take(chosen)), ",")


def wants_probabilities(flags: Namespace) -> bool:
    return flags.probabilities or flags.link == "logistic"


def check_model(model: Any, flags: Namespace) -> None:
    """Refuse flags that ask for what it does not have."""
    if wants_probabilities(flags) and not hasattr(model, "predict_proba"):
        raise InputError("the model is a regression, so it has no probabilities")
    if flags.label and model.model_.task.label_kind > LabelKind.CLASS:
        raise InputError("no one column holds this model's costs or labels: leave out --label")


def prediction_lines(model: Any, rows: Any, flags: Namespace, is_raw: bool) -> bytes:
    """What -p, or else -r, writes for a table or a list of dicts."""
    names = [" ".join(str(it).splitlines()) for it in getattr(model, "classes_", ())]
    has_sets = model.model_.task.label_kind == LabelKind.LABELS
    if is_raw and (scores := model.decision_function(rows)).ndim == 2:
        cells = _by_class(names, scores)
    elif not names or is_raw:
        cells = _numbers(scores if is_raw else model.predict(rows), model.label_unit_)
    elif wants_probabilities(flags):
        chances = model.predict_proba(rows)
        is_single = len(names) == 2 and not (flags.probabilities or has_sets)
        cells = _numbers(chances[:, 1]) if is_single else _by_class(names, chances)
    elif has_sets:
        cells = _sets(names, model.decision_function(rows) > 0)
    else:
        cells = pa.array(names).take(model.class_numbers(rows))
    return bytes_of(pc.binary_join_element_wise(cells, "", "\n"))[0].tobytes()


def _scored(model: Any, table: Table, rows: Any, label: str, weight: str | None) -> list[Array]:
    """The scores, targets and weights of the rows that have a label."""
    scores = model.decision_function(rows).reshape(table.row_count, -1)
    if hasattr(model, "classes_"):
        known = model.classes_.tolist()
        found, places = classes_in(table, label, known)
        # A class that training never saw counts as an error, with no chance.
        numbers = [known.index(it) if it in known else len(known) for it in found]
        targets = np.array([*numbers, np.nan])[places]
    else:
        targets = numbers_in(table, label)
    weights = numbers_in(table, weight) if weight else np.ones(len(targets))
    counts = ~np.isnan(targets) & (weights > 0)
    return [scores[counts], targets[counts, None], weights[counts]]


def _means(model: Any, scored: list[Array]) -> dict[str, float]:
    """The loss and, of classes, the accuracy. Unlike other metrics, they add up over parts."""
    task = model.model_.task
    if not hasattr(model, "classes_"):
        return {"loss": measure_scores(task, ["rmse"], *scored)["rmse"] ** 2}
    found = measure_scores(task, ["accuracy"] + ["logloss"] * (model.loss == "logistic"), *scored)
    return {"loss": found.get("logloss", 1 - found["accuracy"]), "accuracy": found["accuracy"]}


def _as_fitted(model: Any, table: Table, others: list[str | None]) -> Any:
    """For a model of a matrix, whose columns have no names: all but the ``others``, in order."""
    if model.schema_.container != "matrix":
        return table
    left_out = {table.find(it) for it in others if it}
    return np.column_stack([numbers_in(table, it) for it in table.names if it not in left_out])


def predict_file(
    model: Any, file: TableFile, flags: Namespace, outputs: list[Any], label: str | None
) -> list[str]:
    """``outputs`` take the predictions and the scores. Returns the summary."""
    check_model(model, flags)
    if flags.metrics and not label and flags.testonly:
        cause = "--metrics needs the column of labels: name it with --label"
        raise InputError(cause, file.source.name)
    wanted = [(output, is_raw) for output, is_raw in zip(outputs, (False, True)) if output]

    def work(table: Table) -> tuple[int, list[bytes], list[Array] | None]:
        rows = _as_fitted(model, table, [label, flags.label, flags.weight])
        texts = [prediction_lines(model, rows, flags, is_raw) for _, is_raw in wanted]
        if not (label or wanted):
            model.predict(rows)  # To meet any fault.
        scored = _scored(model, table, rows, label, flags.weight) if label else None
        return table.row_count, texts, scored

    count, total, sums, kept = 0, 0.0, collections.Counter[str](), []
    tables = (it for it in file.tables() if it.row_count)
    for size, texts, scored in map_ahead(work, tables, default_threads() - 1, helps=True):
        count += size
        for (output, _), text in zip(wanted, texts):
            output.write(text)
        if scored and (weight := scored[2].sum()):
            total += weight
            sums.update({name: weight * it for name, it in _means(model, scored).items()})
            kept += [scored] * bool(flags.metrics)
    summary = [f"number of examples = {count}"]
    if total:
        metrics = {name: it / total for name, it in sums.items()}
        summary.append(f"average loss = {metrics.pop('loss'):.6g}")
        if kept:
            whole = map(np.concatenate, zip(*kept))
            metrics = measure_scores(model.model_.task, flags.metrics, *whole)
        summary += [f"{name} = {it:.6f}" for name, it in metrics.items()]
    return summary
