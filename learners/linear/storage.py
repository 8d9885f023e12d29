"""A linear model to and from the model container. Only the rows in use are stored."""

from __future__ import annotations

import numpy as np

from features.errors import InputError
from features.files import FilePath, read_bytes
from learners.linear.model import LinearModel
from learners.linear.settings import Settings
from learners.linear.state import WEIGHT
from learners.model_file import MAGIC, StoredModel, parse_model, refusing_malformed

KIND = "linear"
DIVERGED = (
    "training diverged: lower the learning rate (-l), leave out --sgd, or scale down the"
    " largest feature values, labels and importances"
)
_PREDICTING_STATE = ("lowest", "highest", "first_class")
_LEARNING_STATE = ("time", "gravity", "contraction", "rate")


def snapshot(model: LinearModel, weights_only: bool = False) -> StoredModel:
    """A copy of all that the model needs to predict and, unless ``weights_only``, to train on."""
    weights_only = weights_only or not model.can_learn
    settings, rows = model.settings, model.used_rows()
    values = model.get_rows(rows, 1 if weights_only else model.stored_fields)
    if not np.isfinite(values[:, WEIGHT]).all():
        raise InputError(DIVERGED)
    arrays = {"rows": rows, "values": values}
    if weights_only:
        blank_weight = float(model.effective(np.array(settings.initial_weight, np.float32)))
        settings, values = settings._replace(initial_weight=blank_weight), model.effective(values)
        is_used = (values != blank_weight).any(axis=(1, 2))
        arrays = {"rows": rows[is_used], "values": values[is_used]}
    else:
        arrays["normalisers"] = model.normalisers[: settings.classes].copy()
    kept = _PREDICTING_STATE if weights_only else _PREDICTING_STATE + _LEARNING_STATE
    header = {
        "settings": settings.to_json(),
        "state": {name: model.state[name].item() for name in kept},
        "namespaces_seen": sorted(model.namespaces_seen),
        "totals": {} if weights_only else model.past_totals,
    }
    return StoredModel(KIND, header, arrays)


def settings_of(stored: StoredModel) -> Settings:
    return Settings.from_json(stored.settings["settings"])


def restore(
    stored: StoredModel, settings: Settings | None = None, can_learn: bool = True
) -> LinearModel:
    """The model again; with other ``settings`` if it is to go on differently."""
    original = settings_of(stored)
    model = LinearModel(settings or original, can_learn)
    values, state = stored.arrays["values"], dict(stored.settings["state"])
    if model.settings.ftrl != original.ftrl:  # The two keep different things beside a weight.
        values = values[:, :1]
    if model.settings.start_rate != original.start_rate:
        state.pop("rate", None)
    if bool(model.settings.minibatch) != bool(original.minibatch):  # They count time differently.
        state.pop("time", None)
    model.set_rows(stored.arrays["rows"], values)
    for name, value in state.items():
        model.state[name] = value
    model.impose_settings()
    if "normalisers" in stored.arrays:
        model.normalisers[: original.classes] = stored.arrays["normalisers"]
    model.namespaces_seen = set(stored.settings["namespaces_seen"])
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
        and values.shape in [(rows.size, fields, settings.classes) for fields in (1, 3)]
        and rows.max(initial=0) < 1 << (settings.bits - settings.class_bits)
        and rows.ndim == 1
        and normalisers.shape == (settings.classes, 2)
    ):
        raise ValueError("its arrays do not fit its settings")
    if not (
        set(state) <= {*_PREDICTING_STATE, *_LEARNING_STATE}
        and state["first_class"] in (-1, 0, 1)
        and all(abs(value) < 3.5e38 for value in state.values())
        and np.isfinite(values[:, WEIGHT]).all()
    ):
        raise ValueError("it holds impossible numbers")
    set(stored.settings["namespaces_seen"]), dict(stored.settings["totals"])


def read_linear(path: FilePath) -> StoredModel:
    """Read a linear model, ours or VW's."""
    return parse_linear(read_bytes(path), path)


def parse_linear(content: bytes, path: FilePath) -> StoredModel:
    with refusing_malformed(path):
        if content.startswith(MAGIC):
            stored = parse_model(content, path, KIND)
        else:
            from learners.vw.binary import parse_vw_model

            stored = parse_vw_model(content)
        check_stored(stored)
    return stored
