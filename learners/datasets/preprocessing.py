"""This module holds the fitted `Preprocessing`, and converts weights to another scaling."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from features.errors import InputError
from features.hashing import CONSTANT_HASH
from features.kernels import Array
from features.objects import Centres, column_hashes, namespace_seeds
from features.recipe import WILDCARD
from features.streams import StreamEncoder
from features.tables.assembly import AS_DATE, Assembler, assembler_for
from features.tables.encoder import TableEncoder
from features.tables.parts import MISSING
from features.tables.scaling import Scaling
from features.tables.schema import Schema
from features.tables.table import Table
from learners.linear.index import BLANK
from learners.linear.model import LinearModel
from learners.linear.settings import Settings
from learners.linear.state import SCALE, SQUARES, WEIGHT
from learners.linear.storage import restore, settings_of, snapshot
from learners.model_file import StoredModel

#: A model file has these entries for the parts of a `Preprocessing`.
STORED_PARTS = "table", "label_scaling", "centres", "stream"
_UNSCALED = Scaling.identity(1)
#: After this many values, a number's weight is taken to be about right.
_ENOUGH_VALUES = 10


class Preprocessing(NamedTuple):
    """`Preprocessing` holds an estimator's fitted transformations of its data.

    These are the `TableEncoder`, the scaling of labels, the centring of a sparse matrix, and the
    `StreamEncoder` of a model that `learn_one` started.
    """

    encoder: TableEncoder | None = None
    labels: Scaling | None = None  # This scales the labels of a regression.
    centres: Centres | None = None  # These centre the columns of a sparse matrix.
    stream: StreamEncoder | None = None

    @property
    def schema(self) -> Schema | None:
        return self.encoder.schema if self.encoder else None

    @property
    def is_identity(self) -> bool:
        """Return whether there is no preprocessing, so that the model sees the data unchanged."""
        return not any(self)

    def with_classes(self, classes: Sequence[Any]) -> Preprocessing:
        """Return a copy with an encoder that knows the model's classes."""
        encoder = self.encoder and dataclasses.replace(self.encoder, classes=tuple(classes))
        return self._replace(encoder=encoder)

    def without_scaling(self) -> Preprocessing:
        """Return a copy that encodes tables but scales nothing, to go with `in_raw_units`."""
        if not self.encoder:
            return Preprocessing()
        schema = self.encoder.schema
        unscaled = Scaling.identity(len(schema.columns))
        scaling = schema.scaling._replace(centre=unscaled.centre, scale=unscaled.scale)
        schema = dataclasses.replace(schema, scaling=scaling)
        labels = self.labels and self.labels._replace(
            centre=_UNSCALED.centre, scale=_UNSCALED.scale
        )
        return Preprocessing(dataclasses.replace(self.encoder, schema=schema), labels)

    @property
    def label_scale(self) -> float:
        return (self.labels or _UNSCALED).scale.item()

    @property
    def label_centre(self) -> float:
        return (self.labels or _UNSCALED).centre.item()

    def to_json(self) -> dict[str, Any]:
        """Return the preprocessing as a dict, to store in the estimator's entry of a model file."""
        entries = {
            "table": self.encoder and self.encoder.to_json(),
            "label_scaling": self.labels and self.labels.to_json(),
            "centres": self.centres,
            "stream": self.stream and self.stream.to_json(),
        }
        return {name: entry for name, entry in entries.items() if entry}

    @classmethod
    def from_json(cls, stored: dict[str, Any], settings: Settings) -> Preprocessing:
        table, labels, centres, stream = map(stored.get, STORED_PARTS)
        return cls(
            TableEncoder.from_json(table, stored.get("classes", ())) if table else None,
            Scaling.from_json(labels, 1) if labels else None,
            Centres([*map(int, centres[0])], [*map(float, centres[1])]) if centres else None,
            stream and StreamEncoder(settings.recipe, settings.is_nonlinear).restore(stream),
        )


def _changes(before: Schema, after: Schema | None) -> tuple[Array, Array]:
    """Return two arrays that say how each column's scaling differs between the two schemas.

    They are ``old_scale / new_scale`` and ``(new_centre - old_centre) / old_scale``.
    """
    old, width = before.scaling, len(before.columns)
    new = after.scaling if after else Scaling.identity(width)
    return old.scale / new.scale[:width], (new.centre[:width] - old.centre) / old.scale


def rescaled(model: LinearModel, before: Preprocessing, after: Preprocessing) -> LinearModel:
    """Return the model with its weights converted from the scaling ``before`` to ``after``.

    It makes the same predictions, except that the weights of interactions cannot be converted, and
    must be learned again. A nonlinear model is returned unchanged.
    """
    growth, shift = before.label_scale / after.label_scale, before.label_centre - after.label_centre
    factors, moves = _changes(before.schema, after.schema) if before.schema else np.zeros((2, 0))
    is_same = growth == 1 and not shift and (factors == 1).all() and not moves.any()
    uncentred = None if after.centres else before.centres
    unstreamed = None if after.stream else before.stream
    if (is_same and not (uncentred or unstreamed)) or model.settings.is_nonlinear:
        return model
    model = model.copy()
    model.fold()
    constant = model.index.rows_of([CONSTANT_HASH], adds=True)
    rows = np.arange(model.index.row_count)
    values = model.get_rows(rows).astype(np.float64)
    has_sums = model.rule.takes_switches and model.settings.adaptive and values.shape[1] > SCALE
    if before.schema:
        assembler = Assembler(before.schema, model.settings.recipe)
        fields, factors = assembler.layout.fields, factors[assembler.positions]
        moves = moves[assembler.positions]
        for at in np.flatnonzero((factors != 1) | (moves != 0)):
            row, missing = model.index.rows_of([fields["seed"][at], fields["parts"][at, MISSING]])
            if row == BLANK:  # The column has only ever been at its centre.
                continue
            moved = values[row, WEIGHT] * moves[at]
            values[constant, WEIGHT] += moved
            values[missing, WEIGHT] -= moved
            values[row, WEIGHT] /= factors[at]
            if has_sums:
                values[row, SQUARES] *= factors[at] ** 2
                values[row, SCALE] = (values[row, SCALE] + abs(moves[at])) * factors[at]
    if uncentred:
        columns = np.array(uncentred.columns, np.uint32)
        centred = model.index.rows_of(
            column_hashes(columns, columns.max() + 1, model.settings.recipe)
        )
        values[constant, WEIGHT] -= np.array(uncentred.means) @ values[centred, WEIGHT]
    if unstreamed:
        scaled = model.index.rows_of(namespace_seeds(unstreamed.names, model.settings.recipe))
        moments, scaled = unstreamed.moments[scaled != BLANK], scaled[scaled != BLANK]
        values[scaled, WEIGHT] *= moments["factor"][:, None]
        values[constant, WEIGHT] -= moments["centre"] @ values[scaled, WEIGHT]
    values[:, WEIGHT] *= growth
    values[constant, WEIGHT] += shift / after.label_scale
    if has_sums and model.settings.loss != "quantile":  # Quantile loss's slope has no unit.
        values[:, SQUARES] *= growth**2
    model.set_rows(rows[1:], np.clip(values[1:], -1e36, 1e36).astype(np.float32))
    return model


def with_larger_scales(
    model: LinearModel, before: Schema, after: Schema, table: Table
) -> tuple[Array, Array] | None:
    """Return new rows for the weight table, so that large numbers in ``table`` shrink no weight.

    The normalized update records each feature's largest value, and shrinks the weight when a larger
    one comes. One outlier could thus undo a well-trained weight, so the new rows raise that record
    in advance. The result is (row numbers, new rows), or None if no row needs to change.
    """
    settings = model.settings
    is_normalized = model.rule.takes_switches and settings.normalized and model.has_scales
    if not is_normalized or settings.is_nonlinear:
        return None
    assembler = assembler_for(after, settings.recipe, False)
    is_number = assembler.layout.fields["reading"] <= AS_DATE
    fields = assembler.layout.fields[is_number]
    positions = np.compress(is_number, assembler.positions)
    numbers = np.clip(after.numbers(table), fields["lowest"], fields["highest"])
    sizes = np.fmax.reduce(abs(numbers - fields["centre"]) * fields["factor"], initial=0)
    counts = np.pad(before.scaling.weight, (0, len(after.columns)))[positions]
    rows = model.index.rows_of(fields["seed"].copy())
    values = model.get_rows(rows)
    grows = (sizes > values[:, SCALE].min(axis=1)) & (counts >= _ENOUGH_VALUES) & (rows != BLANK)
    values[:, SCALE] = np.maximum(values[:, SCALE], sizes[:, None] * (1 + 1e-6))
    return (rows[grows], values[grows]) if grows.any() else None


def has_raw_units(model: LinearModel, preprocessing: Preprocessing) -> bool:
    """Return whether the model can be converted to give the same scores from unscaled numbers.

    It cannot if it has terms, or if scaled numbers go into interactions or a nonlinear model.
    """
    schema, settings = preprocessing.schema, model.settings
    is_lost = settings.is_nonlinear and (
        preprocessing.label_scale != 1 or preprocessing.label_centre or preprocessing.centres
    )
    if schema:
        assembler = Assembler(schema, settings.recipe, True)
        factors, moves = _changes(schema, None)
        is_scaled = ((factors != 1) | (moves != 0))[assembler.positions]
        ids = {*map(chr, assembler.layout.fields["namespace"][is_scaled])}
        crossed = {*"".join(settings.recipe.interactions)}
        is_lost = is_lost or bool(ids and (settings.is_nonlinear or crossed & {WILDCARD, *ids}))
    if preprocessing.stream and preprocessing.stream.names:
        is_lost = settings.is_nonlinear or bool(settings.recipe.interactions)
    return not (is_lost or (schema and schema.terms.grids))


def in_raw_units(model: LinearModel, preprocessing: Preprocessing) -> LinearModel:
    """Return the model converted for unscaled numbers, such as those in VW text."""
    if preprocessing.schema and preprocessing.schema.terms.grids:
        cause = "this model has curves or pairs, so it needs a table, not VW text"
        raise InputError(f"{cause}: train it with --bins none --interactions none")
    if not has_raw_units(model, preprocessing):
        raise InputError(
            "this model multiplies numbers that it has scaled, or has factors or a hidden layer and"
            " a scaled label, so it needs a table, not VW text"
        )
    return rescaled(model, preprocessing, Preprocessing())


def stored_in_raw_units(stored: StoredModel) -> StoredModel:
    preprocessing = Preprocessing.from_json(stored.settings["estimator"], settings_of(stored))
    if preprocessing.is_identity:
        return stored
    return snapshot(in_raw_units(restore(stored), preprocessing))
