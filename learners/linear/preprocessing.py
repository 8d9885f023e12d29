"""What stands between a user's data and a model; and its weights under another scaling."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from features.errors import InputError
from features.hashing import CONSTANT_HASH
from features.kernels import Array
from features.recipe import WILDCARD
from features.tables.assembly import MISSING
from features.tables.encoder import Encoder
from features.tables.scaling import Scaling
from features.tables.schema import Schema
from learners.linear.index import BLANK
from learners.linear.model import LinearModel
from learners.linear.state import SCALE, SQUARES, WEIGHT
from learners.linear.storage import restore, snapshot
from learners.model_file import StoredModel

_UNSCALED = Scaling.identity(1)


class Preprocessing(NamedTuple):
    schema: Schema | None = None
    labels: Scaling | None = None  # Of a regression.
    label_column: str | None = None
    weight_column: str | None = None

    @property
    def ignored(self) -> tuple[str, ...]:
        return tuple(it for it in (self.label_column, self.weight_column) if it is not None)

    @property
    def label_scale(self) -> float:
        return (self.labels or _UNSCALED).scale.item()

    @property
    def label_centre(self) -> float:
        return (self.labels or _UNSCALED).centre.item()

    def to_json(self) -> dict[str, Any]:
        """Entries for an estimator's part of a model file."""
        names = {"label": self.label_column, "weight": self.weight_column}
        table = {"table": self.schema.to_json() | names} if self.schema else {}
        return table | ({"label_scaling": self.labels.to_json()} if self.labels else {})

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Preprocessing:
        table, labels = stored.get("table", {}), stored.get("label_scaling")
        schema = Schema.from_json(table) if table else None
        return cls(
            schema, labels and Scaling.from_json(labels, 1), table.get("label"), table.get("weight")
        )


def _changes(before: Schema, after: Schema | None) -> tuple[Array, Array]:
    """For each column: the old scale over the new, and the centre's move in units of the old."""
    old, width = before.scaling, len(before.columns)
    new = after.scaling if after else Scaling.identity(width)
    return old.scale / new.scale[:width], (new.centre[:width] - old.centre) / old.scale


def rescaled(model: LinearModel, before: Preprocessing, after: Preprocessing) -> LinearModel:
    """The model that predicts the same from numbers that are scaled as ``after`` says.

    Only the weights of products cannot follow, and must be learned again.
    """
    growth, shift = before.label_scale / after.label_scale, before.label_centre - after.label_centre
    factors, moves = _changes(before.schema, after.schema) if before.schema else np.zeros((2, 0))
    is_same = growth == 1 and not shift and (factors == 1).all() and not moves.any()
    if is_same or model.settings.is_flat:
        return model
    model = model.copy()
    model.fold()
    constant = model.index.rows_of([CONSTANT_HASH], adds=True)
    rows = np.arange(model.index.row_count)
    values = model.get_rows(rows).astype(np.float64)
    has_sums = model.rule.takes_switches and model.settings.adaptive and values.shape[1] > SCALE
    if before.schema:
        encoder = Encoder(before.schema, model.settings.recipe)
        fields, factors = encoder.layout.fields, factors[encoder.places]
        moves = moves[encoder.places]
        for at in np.flatnonzero((factors != 1) | (moves != 0)):
            own, missing = model.index.rows_of([fields["seed"][at], fields["parts"][at, MISSING]])
            if own == BLANK:  # The column has only ever been at its centre.
                continue
            moved = values[own, WEIGHT] * moves[at]
            values[constant, WEIGHT] += moved
            values[missing, WEIGHT] -= moved
            values[own, WEIGHT] /= factors[at]
            if has_sums:
                values[own, SQUARES] *= factors[at] ** 2
                values[own, SCALE] = (values[own, SCALE] + abs(moves[at])) * factors[at]
    values[:, WEIGHT] *= growth
    values[constant, WEIGHT] += shift / after.label_scale
    if has_sums and model.settings.loss != "quantile":  # Its slopes have no unit.
        values[:, SQUARES] *= growth**2
    model.set_rows(rows[1:], np.clip(values[1:], -1e36, 1e36).astype(np.float32))
    return model


def in_raw_units(model: LinearModel, preprocessing: Preprocessing) -> LinearModel:
    """The model for VW text, whose numbers are not scaled."""
    schema, settings = preprocessing.schema, model.settings
    is_lost = settings.is_flat and (preprocessing.label_scale != 1 or preprocessing.label_centre)
    if schema:
        encoder, (factors, moves) = Encoder(schema, settings.recipe, True), _changes(schema, None)
        is_scaled = ((factors != 1) | (moves != 0))[encoder.places]
        ids = {*map(chr, encoder.layout.fields["namespace"][is_scaled])}
        crossed = {*"".join(settings.recipe.interactions)}
        is_lost = is_lost or bool(ids and (settings.is_flat or crossed & {WILDCARD, *ids}))
    if is_lost:
        raise InputError(
            "this model multiplies numbers that it has scaled, so it needs a table, not VW text"
        )
    return rescaled(model, preprocessing, Preprocessing())


def stored_in_raw_units(stored: StoredModel) -> StoredModel:
    preprocessing = Preprocessing.from_json(stored.settings["estimator"])
    if not (preprocessing.schema or preprocessing.labels):
        return stored
    return snapshot(in_raw_units(restore(stored), preprocessing))
