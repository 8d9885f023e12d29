"""This module fits the preprocessing to the data that `fit` was given, and then applies it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from features.errors import InputError
from features.kernels import Array
from features.objects import Centres
from features.tables.encoder import LabelledRows, TableEncoder, Targets, TrainingTable
from features.tables.formats import open_source
from features.tables.labels import CodedLabels, Labels, LabelTotals, LabelType, is_labelled
from features.tables.options import TableOptions
from features.tables.scaling import Scaling
from features.tables.sources import TableSource
from features.tables.table import Table, as_table
from learners.datasets.inputs import Inputs, LabelledData, TableInputs, importances_of
from learners.datasets.labels import class_factors, coded, numbers
from learners.datasets.preprocessing import Preprocessing

#: A stream keeps the centres of its first call, so that must have enough rows.
_ROWS_FOR_CENTRES = 20


class DataNeeds(NamedTuple):
    """`DataNeeds` says how an estimator wants its data to be preprocessed."""

    table_options: TableOptions
    label_type: LabelType | None  # None for costs and sets of labels, which no one column holds.
    class_weight: Mapping[Any, float] | str | None
    scales_labels: bool
    centres: bool  # Numbers are centred only if a constant feature makes up for it.
    has_interactions: bool  # A sparse matrix is then not centred, which would change its products.
    #: Unless this is true, numbers are scaled only where they are far from a fair size.
    scales_exactly: bool
    shuffle_seed: int | None  # This is None if the order must be kept.
    before: Preprocessing | None = None  # `partial_fit` goes on from this preprocessing.
    keeps_scaling: bool = False  # The scaling of `before` must stay, as it must for a network.


def preprocessed(data: LabelledData, needs: DataNeeds) -> LabelledData:
    """Return the data as the learner takes it, with the `Preprocessing` that was fitted on it."""
    inputs, before = data.inputs, needs.before or Preprocessing()
    training = inputs.X if isinstance(inputs.X, TrainingTable) else None
    if not training and inputs.is_vw_text_for(data.targets, before.encoder):
        if needs.class_weight is not None:
            raise InputError("class_weight needs objects or a table: VW text has importances")
        return data
    targets = _targets(data, needs.label_type)
    if not training and (table := _table_in(data, needs)) is not None:
        training = TableEncoder.fit(table, targets, before.encoder, inputs.is_partial)
    if training:
        return _of_table(data, training, needs)
    if needs.table_options.named_columns:
        raise InputError("categorical, text, bins and ignore name columns, and X is not a table")
    labels, weights = _without_blanks(targets)
    totals = LabelTotals()
    if labels is not None:
        totals.add(labels, weights)
    centres = before.centres
    is_too_few = inputs.is_partial and getattr(inputs.X, "shape", [0])[0] < _ROWS_FOR_CENTRES
    if needs.centres and not (needs.before or needs.has_interactions or is_too_few):
        centres = Centres.of(inputs.X, weights)
    preprocessing = Preprocessing(None, _label_scaling(totals, inputs.is_partial, needs), centres)
    data = data._replace(class_factors=_class_factors(data, totals, needs))
    return _applied(data._replace(preprocessing=preprocessing), inputs, labels, weights)


def preprocessed_like(
    training: LabelledData, other: LabelledData, needs: DataNeeds
) -> LabelledData:
    """Return validation data, preprocessed as the training data was."""
    preprocessing, encoder = training.preprocessing, training.preprocessing.encoder
    if other.inputs.is_vw_text_for(other.targets, encoder):
        if not preprocessing.is_identity:
            raise InputError("the validation data must be like the training data, not VW text")
        return other
    if other.targets is None and encoder and encoder.label:
        other = other._replace(targets=encoder.label.name)
    if other.targets is None:
        return other
    other = other._replace(preprocessing=preprocessing, class_factors=training.class_factors)
    targets = _targets(other._replace(classes=encoder and encoder.classes), needs.label_type)
    if not encoder:
        return _applied(other, other.inputs, *_without_blanks(targets))
    label = targets.labels if isinstance(targets.labels, str) else None
    table = encoder.open(other.inputs.X, needs.table_options, label)
    table = table.whole() if isinstance(table, TableSource) else table
    return _of_rows(other, encoder.with_targets(label).labelled(table, targets))


def _targets(data: LabelledData, label_type: LabelType | None) -> Targets:
    labels, weights = data.targets, data.sample_weight
    if isinstance(labels, str) and not label_type:
        raise InputError("only a table's numbers or classes can be given by a column's name")
    name = getattr(labels, "name", None)  # A series' name tells the command the label.
    if not isinstance(labels, str):
        labels = label_type and (coded if label_type == "class" else numbers)(labels)
    if not isinstance(weights, str | None):
        count = (
            np.shape(weights)[:1] if labels is None or type(labels) is str else (_count(labels),)
        )
        weights = importances_of(weights, count[0] if count else 1)
    label_name = name if isinstance(name, str) and label_type else None
    return Targets(labels, weights, label_type or "auto", data.classes or None, label_name)


def _count(labels: Labels) -> int:
    return len(labels.positions if isinstance(labels, CodedLabels) else labels)


def _table_in(data: LabelledData, needs: DataNeeds) -> Table | TableSource | None:
    """Return X as a table, or None if it is not to be read as one.

    When `partial_fit` continues a model, X is a table only if that model was fitted on a table.
    """
    inputs, options, before = data.inputs, needs.table_options, needs.before
    label = data.targets if isinstance(data.targets, str) else None
    if before and before.encoder:
        return before.encoder.open(inputs.X, options, label)
    if before:
        inputs.require_no_table_file()
        return None
    if inputs.is_source:
        weight = [data.sample_weight] if isinstance(data.sample_weight, str) else []
        return open_source(inputs.X, options, weight, label)
    if (table := None if inputs.is_grouped or inputs.is_text else as_table(inputs.X)) is not None:
        table.options = options
    return table if table and table.row_count else None


def _without_blanks(targets: Targets) -> tuple[Labels | None, Array | None]:
    """Return the labels and weights of data that is not a table, with no null labels left.

    An unlabelled example gets a placeholder label and a weight of 0.
    """
    labels, weights = targets[:2]
    if isinstance(labels, str) or isinstance(weights, str):
        raise InputError("only a table's numbers or classes can be given by a column's name")
    if labels is None or (has_label := is_labelled(labels)).all():
        return labels, weights
    if not has_label.any():
        raise InputError("no example has a label")
    stand_ins = np.where(has_label, np.arange(len(has_label)), has_label.argmax())
    return labels.take(stand_ins), has_label * (1.0 if weights is None else weights)


def _of_table(data: LabelledData, training: TrainingTable, needs: DataNeeds) -> LabelledData:
    is_partial, encoder = data.inputs.is_partial, training.encoder
    if not needs.keeps_scaling:
        encoder = encoder.scaled(needs.scales_exactly, needs.centres, is_partial)
    training.encoder = encoder
    data = data._replace(
        classes=data.classes or (encoder.classes if training.source else None),
        preprocessing=Preprocessing(encoder, _label_scaling(training.totals, is_partial, needs)),
        class_factors=_class_factors(data, training.totals, needs),
        count_rows=training.counts,
    )
    # A learner that met one class after another would remember only the last.
    is_file = bool(training.source or training.rows.table.source)
    seed = needs.shuffle_seed if is_file and training.totals.are_sorted else None
    if not training.source:
        return _of_rows(data._replace(must_shuffle=seed is not None), training.rows)
    if seed is not None:
        training.shuffle(seed)
    parts = functools.partial(_parts, data._replace(inputs=Inputs([])), training)
    return _of_rows(data, training.rows)._replace(parts=parts)


def _parts(data: LabelledData, training: TrainingTable) -> Iterator[Callable[[], LabelledData]]:
    def ready(load: Callable[[], LabelledRows]) -> LabelledData:
        return _of_rows(data, load())

    return (functools.partial(ready, load) for load in training.parts())


def _of_rows(data: LabelledData, rows: LabelledRows) -> LabelledData:
    assert data.preprocessing.encoder
    inputs = TableInputs(data.preprocessing.encoder, rows.table, data.inputs.is_partial)
    return _applied(data, inputs, rows.labels, rows.weights)


def _applied(
    data: LabelledData, inputs: Inputs, labels: Labels | None, weights: Array | None
) -> LabelledData:
    """Return the data with its labels scaled, its matrix centred and its classes weighted."""
    preprocessing = data.preprocessing
    if preprocessing.centres:
        inputs = Inputs(
            preprocessing.centres.subtracted_from(inputs.X), is_partial=inputs.is_partial
        )
    if preprocessing.labels and isinstance(labels, np.ndarray):
        labels = (labels - preprocessing.label_centre) / preprocessing.label_scale
    if data.class_factors and isinstance(labels, CodedLabels):
        factors = np.array([data.class_factors.get(label, 1.0) for label in labels.distinct])
        weights = factors[labels.positions] * (1 if weights is None else weights)
    targets = data.targets if labels is None else labels
    return data._replace(inputs=inputs, targets=targets, sample_weight=weights)


def _label_scaling(totals: LabelTotals, is_partial: bool, needs: DataNeeds) -> Scaling | None:
    scaling = Scaling.identity(1) if needs.scales_labels else None
    if (scaling := needs.before.labels if needs.before else scaling) is None:
        return None
    scaling = scaling.merged(totals.moments)
    if needs.keeps_scaling:
        return scaling
    return scaling.settled(needs.scales_exactly, needs.centres, is_partial)


def _class_factors(
    data: LabelledData, totals: LabelTotals, needs: DataNeeds
) -> Mapping[Any, float]:
    if needs.class_weight is None:
        return {}
    if data.inputs.is_partial and isinstance(needs.class_weight, str):
        raise InputError("partial_fit cannot know what is balanced: give class_weight as a dict")
    known = dict.fromkeys(data.classes or (), 0.0)
    return class_factors(needs.class_weight, known | totals.class_weights)
