"""The labels and weights of single rows: taken from a table's columns if named, and checked."""

from __future__ import annotations

from typing import Any, Literal, TypeAlias

import numpy as np

from features.errors import InputError
from features.kernels import Array
from features.objects.examples import real_numbers
from features.tables.scaling import LARGEST
from features.tables.table import Table
from learners.estimators.inputs import Labelled, importances_of
from learners.estimators.labels import (
    CodedLabels,
    UnknownClass,
    classes_in,
    coded,
    flat,
    numbers_in,
)

#: None for costs and sets of labels, which no one column holds.
AnswerKind: TypeAlias = Literal["class", "number"] | None

MAX_CLASSES_IN_A_COLUMN = 10_000


def resolved(given: Labelled, kind: AnswerKind, seen: list[Any]) -> Labelled:
    """With coded classes or float64 numbers. ``seen`` are the classes of a file's earlier rows."""
    answers, weights, table = given.answers, given.sample_weight, given.inputs.table
    is_blank = None
    if isinstance(weights, str):
        weights = _weights_in(_require_table(table), weights)
    if isinstance(name := answers, str):
        table = _require_table(table if kind else None)
        if kind == "class":
            answers, is_blank = _classes(table, name, given.classes, seen)
        else:
            is_blank = np.isnan(answers := numbers_in(table, name))
            answers = np.where(is_blank, np.nan_to_num(answers[is_blank.argmin()]), answers)
    if kind is None:
        return given._replace(sample_weight=weights)
    answers = coded(answers) if kind == "class" else _numbers(answers)
    count = len(answers.places if isinstance(answers, CodedLabels) else answers)
    if table and table.row_count != count:
        raise InputError(f"there are {table.row_count} examples, but {count} labels")
    weights = None if weights is None else importances_of(weights, count)
    if is_blank is not None and is_blank.any():  # Such a row has a stand-in label, and no weight.
        weights = ~is_blank * (1 if weights is None else weights)
    return given._replace(answers=answers, sample_weight=weights)


def _require_table(table: Table | None) -> Table:
    if not (table and table.row_count):
        raise InputError("only a table's numbers or classes can be given by a column's name")
    return table


def _weights_in(table: Table, name: str) -> Array:
    weights = numbers_in(table, name)
    if not (is_fair := weights >= 0).all():
        raise table.fault(name, int(is_fair.argmin()), "a weight must be a number of 0 or more")
    return weights


def _classes(table: Table, name: str, allowed: Any, seen: list[Any]) -> tuple[CodedLabels, Array]:
    """And which are blank."""
    distinct, places = classes_in(table, name, seen if allowed is None else allowed)
    if len(distinct) > MAX_CLASSES_IN_A_COLUMN:
        cause = f"the column '{name}' has more than {MAX_CLASSES_IN_A_COLUMN:,} classes"
        raise InputError(f"{cause}, which is the limit", table.source)
    for at, label in enumerate(distinct):
        if allowed is not None and label not in allowed:
            cause = f"{label!r} is not one of the classes {[*allowed]}"
            raise UnknownClass(*table.fault(name, int((places == at).argmax()), cause).args)
    return CodedLabels(distinct, np.maximum(places, 0)), places < 0


def _numbers(labels: Any) -> Array:
    numbers = real_numbers(flat(labels), "the labels").astype(np.float64)
    if numbers.ndim != 1:
        raise InputError(f"the labels must be one to an example, not of shape {numbers.shape}")
    if not (abs(numbers) < LARGEST).all():
        raise InputError("the labels contain NaN, infinity or a number that is too large")
    return numbers
