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
from features.tables.cells import bytes_of
from features.tables.files import TableFile
from features.tables.table import Table
from features.threads import default_threads, map_ahead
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


def prediction_lines(model: Any, rows: Any, flags: Namespace, is_raw: bool) -> bytes:
    """What -p, or else -r, writes for a table or a list of dicts."""
    names = [" ".join(str(it).splitlines()) for it in getattr(model, "classes_", ())]
    if is_raw and (scores := model.decision_function(rows)).ndim == 2:
        cells = _by_class(names, scores)
    elif not names or is_raw:
        cells = _numbers(scores if is_raw else model.predict(rows), model.label_unit_)
    elif flags.probabilities or flags.link == "logistic":
        chances = model.predict_proba(rows)
        cells = (
            _numbers(chances[:, 1])
            if len(names) == 2 and not flags.probabilities
            else _by_class(names, chances)
        )
    else:
        cells = pa.array(names).take(model.class_numbers(rows))
    return bytes_of(pc.binary_join_element_wise(cells, "", "\n"))[0].tobytes()


def _answered(model: Any, table: Table, rows: Any, label: str, weight: str | None) -> list[Array]:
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


def predict_file(
    model: Any, file: TableFile, flags: Namespace, outputs: list[Any], label: str | None
) -> list[str]:
    """``outputs`` take the predictions and the scores. Returns the summary."""
    has_classes = hasattr(model, "classes_")
    if (flags.probabilities or flags.link == "logistic") and not has_classes:
        raise InputError("the model is a regression, so it has no probabilities")
    if flags.metrics and not label and flags.testonly:
        raise InputError(
            "--metrics needs the column of labels: name it with --label", file.source.name
        )
    usual = (
        ("rmse",) if not has_classes else ("logloss",) * (model.loss == "logistic") + ("accuracy",)
    )

    def work(table: Table) -> tuple[int, list[bytes], list[Array] | None]:
        rows: Any = table
        if model.schema_.container == "matrix":
            names = [
                it
                for it in table.names
                if it not in map(table.find, filter(None, (label, flags.label, flags.weight)))
            ]
            rows = np.column_stack([numbers_in(table, it) for it in names])
        lines = [
            prediction_lines(model, rows, flags, is_raw) if it else b""
            for it, is_raw in zip(outputs, (False, True))
        ]
        if not (label or any(outputs)):
            model.predict(rows)  # To meet any fault.
        return (
            table.row_count,
            lines,
            _answered(model, table, rows, label, flags.weight) if label else None,
        )

    count, sums, kept = 0, collections.Counter[str](), []
    tables = (it for it in file.tables() if it.row_count)
    for size, lines, answered in map_ahead(work, tables, default_threads() - 1, helps=True):
        count += size
        for output, text in zip(outputs, lines):
            if output:
                output.write(text)
        if answered and (weight := answered[2].sum()):
            means = measure_scores(model.model_.task, usual, *answered)
            sums.update(
                {name: weight * it ** (1 + (name == "rmse")) for name, it in means.items()}
                | {"": weight}
            )
            kept += [answered] * bool(flags.metrics)
    summary = [f"number of examples = {count}"]
    if total := sums.pop("", 0):
        first = sums[usual[0]] / total
        summary.append(f"average loss = {1 - first if usual[0] == 'accuracy' else first:.6g}")
        metrics = {"accuracy": sums["accuracy"] / total} if has_classes else {}
        if kept:
            metrics = measure_scores(
                model.model_.task, flags.metrics, *map(np.concatenate, zip(*kept))
            )
        summary += [f"{name} = {it:.6f}" for name, it in metrics.items()]
    return summary
