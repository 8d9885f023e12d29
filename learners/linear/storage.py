"""A linear model to and from the model container. Only the rows in use are stored."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from features.errors import InputError
from features.files import FilePath, open_bytes
from features.kernels import Array
from learners.linear.model import LinearModel
from learners.linear.settings import Settings
from learners.linear.state import WEIGHT
from learners.linear.table import Result, map_parts
from learners.model_file import (
    StoredModel,
    Streamed,
    is_model,
    parse_model,
    refusing_malformed,
    require_kind,
)

KIND = "linear"
DIVERGED = (
    "training diverged: lower the learning rate (-l), leave out --sgd, or scale down the"
    " largest feature values, labels and importances"
)
_PREDICTING_STATE = ("lowest", "highest", "first_class")
_LEARNING_STATE = ("time", "gravity", "contraction", "rate")


def snapshot(model: LinearModel, weights_only: bool = False) -> StoredModel:
    """A copy of all that the model needs to predict and, unless ``weights_only``, to train on."""
    stored = streamed(model, weights_only)
    arrays: dict[str, Any] = stored.arrays
    for name in ("rows", "values"):
        arrays[name] = arrays[name].whole()
    return stored


def streamed(model: LinearModel, weights_only: bool = False) -> StoredModel:
    """As `snapshot`, without the copy: it must be written before the model changes."""
    weights_only, settings = weights_only or not model.can_learn, model.settings
    fields = 1 if weights_only else model.stored_fields
    if weights_only:
        blank_weight = float(model.effective(np.array(settings.initial_weight, np.float32)))
        settings = settings._replace(initial_weight=blank_weight)

    def values_of(rows: Array) -> Array:
        values = model.get_rows(rows, fields)
        return model.effective(values) if weights_only else values

    def worth_storing(rows: Array) -> Array:
        return rows[(values_of(rows) != blank_weight).any(axis=(1, 2))] if weights_only else rows

    def checked_count(rows: Array) -> int:
        if not np.isfinite(model.get_rows(rows, 1)).all():
            raise InputError(DIVERGED)
        return len(worth_storing(rows))

    count = sum(model.map_used_rows(checked_count))
    arrays: dict[str, Any] = {
        "rows": Streamed(np.dtype(np.uint32), (count,), lambda: model.map_used_rows(worth_storing)),
        "values": Streamed(
            np.dtype(np.float32),
            (count, fields, settings.classes),
            lambda: model.map_used_rows(lambda rows: values_of(worth_storing(rows))),
        ),
    }
    if not weights_only:
        arrays["normalisers"] = model.normalisers[: settings.classes].copy()
    kept = _PREDICTING_STATE if weights_only else _PREDICTING_STATE + _LEARNING_STATE
    header = {
        "settings": settings.to_json(),
        "state": {name: model.state[name].item() for name in kept},
        "namespaces_seen": sorted(model.namespaces_seen),
        "negative_label": model.negative_label,
        "totals": {} if weights_only else model.past_totals,
    }
    return StoredModel(KIND, header, arrays)


def settings_of(stored: StoredModel) -> Settings:
    return Settings.from_json(stored.settings["settings"])


def _map_stored(stored: StoredModel, function: Callable[[Array, Array], Result]) -> list[Result]:
    """On the rows and their values, a part at a time, so that a file is never whole in memory."""
    rows, values = stored.arrays["rows"], stored.arrays["values"]
    return list(map_parts(lambda part: function(rows[part], values[part]), values))


def restore(
    stored: StoredModel, settings: Settings | None = None, can_learn: bool = True
) -> LinearModel:
    """The model again; with other ``settings`` if it is to go on differently."""
    original = settings_of(stored)
    model = LinearModel(settings or original, can_learn)
    state = dict(stored.settings["state"])
    # FTRL and the others keep different things beside a weight.
    fields = 1 if model.settings.ftrl != original.ftrl else None
    _map_stored(stored, lambda rows, values: model.set_rows(rows, values[:, :fields]))
    if model.settings.start_rate != original.start_rate:
        state.pop("rate", None)
    if bool(model.settings.minibatch) != bool(original.minibatch):  # They count time differently.
        state.pop("time", None)
    for name, value in state.items():
        model.state[name] = value
    model.impose_settings()
    if "normalisers" in stored.arrays:
        model.normalisers[: original.classes] = stored.arrays["normalisers"][:]
    model.namespaces_seen = set(stored.settings["namespaces_seen"])
    model.negative_label = 0 if stored.settings.get("negative_label") == 0 else -1
    model.past_totals = stored.settings["totals"]
    return model


def check_stored(stored: StoredModel) -> None:
    """Raise `ValueError`, or another error of malformed data, unless `restore` can trust it."""
    settings, state = settings_of(stored), stored.settings["state"]
    settings.check()
    rows, values = stored.arrays["rows"], stored.arrays["values"]
    normalisers = stored.arrays.get("normalisers", np.zeros((settings.classes, 2)))
    if not (
        rows.dtype == np.uint32
        and values.shape in [(len(rows), fields, settings.classes) for fields in (1, 3)]
        and len(rows.shape) == 1
        and normalisers.shape == (settings.classes, 2)
    ):
        raise ValueError("its arrays do not fit its settings")

    def is_possible(rows: Array, values: Array) -> bool:
        is_inside = rows.max() < 1 << (settings.bits - settings.class_bits)
        return is_inside and bool(np.isfinite(values[:, WEIGHT]).all())

    if not (
        set(state) <= {*_PREDICTING_STATE, *_LEARNING_STATE}
        and state["first_class"] in (-1, 0, 1)
        and all(abs(value) < 3.5e38 for value in state.values())
        and all(_map_stored(stored, is_possible))
    ):
        raise ValueError("it holds impossible numbers")
    set(stored.settings["namespaces_seen"]), dict(stored.settings["totals"])


@contextlib.contextmanager
def open_linear(path: FilePath) -> Iterator[StoredModel]:
    """A linear model, ours or VW's, to `restore` within the block."""
    with open_bytes(path) as content:
        yield checked_linear(parse_any(content, path), path)


def parse_any(content: Any, path: FilePath) -> StoredModel:
    """A model of ours, of any kind, or one of VW's."""
    if is_model(content):
        return parse_model(content, path)
    from learners.vw.binary import parse_vw_model

    with refusing_malformed(path):
        return parse_vw_model(content[:])


def checked_linear(stored: StoredModel, path: FilePath) -> StoredModel:
    with refusing_malformed(path):
        require_kind(stored, KIND)
        check_stored(stored)
    return stored
