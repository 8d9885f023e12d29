"""This module converts a linear model to and from a `StoredModel`. Only rows in use are stored.

The array ``rows`` has each stored row's hash slot, in any order. The array ``values`` has the rows'
contents, as ``[row, field, weight]``.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from features.errors import InputError
from features.kernels import Array
from learners.linear.index import BLANK, RowIndex
from learners.linear.model import LinearModel, map_parts
from learners.linear.rules.rule import rule_of
from learners.linear.settings import Settings
from learners.linear.state import WEIGHT
from learners.linear.tasks.task import task_of
from learners.model_file import (
    StoredModel,
    Streamed,
    require_kind,
)

KIND = "linear"
DIVERGED = (
    "training diverged: lower the learning rate (-l), leave out --sgd, or scale down the"
    " largest feature values, labels and importances"
)
_FIRST_ROWS = 1 << 12  # These rows usually show whether the model has values other than 1.
_PREDICTING_STATE = ("lowest", "highest", "first_class")
_LEARNING_STATE = ("time", "gravity", "contraction", "rate")
RANDOM_STATE = ("random", "unit_random", "factor_random", "lines_seen", "next_sample")


def snapshot(model: LinearModel, weights_only: bool = False) -> StoredModel:
    """Return a copy of what the model needs to predict and, unless ``weights_only``, to learn."""
    stored = streamed(model, weights_only)
    arrays: dict[str, Any] = stored.arrays
    for name in ("rows", "values"):
        arrays[name] = arrays[name].whole()
    return stored


def streamed(model: LinearModel, weights_only: bool = False) -> StoredModel:
    """Return a `StoredModel` like `snapshot`'s, but one that reads the table while being saved.

    It must therefore be saved before the model changes.
    """
    weights_only, rows = weights_only or not model.can_learn, model.used_rows()
    fields = 1 if weights_only else model.rule.stored_fields()
    shape = fields, model.settings.weight_count

    def values_of(chosen_rows: Array | list[int]) -> Array:
        values = model.get_rows(chosen_rows, fields)
        if not np.isfinite(values[:, WEIGHT]).all():
            raise InputError(DIVERGED)
        return model.effective(values) if weights_only else values

    def in_parts(function: Callable[[Array], Array]) -> Iterator[Array]:
        return map_parts(lambda part: function(rows[part]), 0, len(rows), 4 * math.prod(shape))

    blank_weight = values_of([BLANK])[0, WEIGHT, 0].item()  # L1 and L2 change it too.
    if weights_only:
        kept_rows = in_parts(
            lambda chosen_rows: chosen_rows[
                (values_of(chosen_rows) != blank_weight).any(axis=(1, 2))
            ]
        )
        rows = np.concatenate([rows[:0], *kept_rows])
    arrays: dict[str, Any] = {
        "rows": Streamed(rows.dtype, rows.shape, lambda: in_parts(model.index.slots.take)),
        "values": Streamed(np.dtype(np.float32), (len(rows), *shape), lambda: in_parts(values_of)),
    }
    if not weights_only:
        arrays["normalisers"] = model.normalisers[: model.settings.normaliser_count].copy()
    if len(model.task.counters):
        arrays["counters"] = model.task.counters.copy()
    kept: tuple[str, ...] = (
        _PREDICTING_STATE if weights_only else _PREDICTING_STATE + _LEARNING_STATE
    )
    kept += RANDOM_STATE * model.settings.draws
    header = {
        "settings": model.settings.replace(initial_weight=blank_weight).to_json(),
        "state": {name: model.state_of(name) for name in kept},
        "namespaces_seen": sorted(model.namespaces_seen),
        "negative_label": model.negative_label,
        "totals": {} if weights_only else model.past_totals,
    }
    return StoredModel(KIND, header, arrays)


def settings_of(stored: StoredModel) -> Settings:
    return Settings.from_json(stored.settings["settings"])


def restore(
    stored: StoredModel,
    settings: Settings | None = None,
    can_learn: bool = True,
    index: RowIndex | None = None,
) -> LinearModel:
    """Rebuild a `LinearModel` from ``stored``. Any given ``settings`` replace the stored ones.

    The values are read a slice at a time, so that a file is never whole in memory.
    """
    original, state = settings_of(stored), dict(stored.settings["state"])
    model = LinearModel(settings or original, can_learn, index)
    old, new, values = rule_of(original), rule_of(model.settings), stored.arrays["values"]
    fields = None if old.accumulators == new.accumulators else 1
    if model.needs_scales_for(values[:_FIRST_ROWS][:, :fields]):
        model.add_scales()

    def restore_part(part: slice) -> bool:
        """Load a slice of the rows. Return False if `LinearModel.add_scales` must be called first.

        That call replaces the table, which is unsafe while other threads are loading.
        """
        part_values = values[part][:, :fields]
        if not np.isfinite(part_values[:, WEIGHT]).all():
            raise InputError("the model is malformed: it holds impossible numbers")
        if fits := not model.needs_scales_for(part_values):
            model.set_rows(rows[part], part_values)
        return fits

    rows = model.index.rows_of(stored.arrays["rows"], adds=True)
    model.make_room()
    while not all([*map_parts(restore_part, 0, len(rows), 4 * math.prod(values.shape[1:]))]):
        model.add_scales()
    model.resumed_rates = {old.start_rate(): state.get("rate", old.start_rate())}
    if new.start_rate() != old.start_rate():
        state.pop("rate", None)
    if bool(model.settings.minibatch) != bool(original.minibatch):  # They count time differently.
        state.pop("time", None)
    for name, value in state.items():
        model.state[name] = value
    model.impose_settings()
    if model.settings.random_seed != original.random_seed:
        model.seed_generators()
    if "normalisers" in stored.arrays:
        model.normalisers[: original.normaliser_count] = stored.arrays["normalisers"][:]
    if "counters" in stored.arrays:
        model.task.counters[:] = stored.arrays["counters"][:]
    model.namespaces_seen = set(stored.settings["namespaces_seen"])
    model.negative_label = 0 if stored.settings.get("negative_label") == 0 else -1
    model.past_totals = stored.settings["totals"]
    return model


def check_stored(stored: StoredModel) -> None:
    """Check that a stored model is well formed, so that `restore` can safely load it.

    Raise `ValueError` if not. Missing or mistyped entries may raise `KeyError` or `TypeError`.
    """
    require_kind(stored, KIND)
    settings, state = settings_of(stored), stored.settings["state"]
    settings.check()
    rows, values = stored.arrays["rows"], stored.arrays["values"]
    all_fields = rule_of(settings).stored_fields()
    normalisers = stored.arrays.get("normalisers", np.zeros((settings.normaliser_count, 2)))
    counters = stored.arrays.get("counters", np.zeros(0))[:]
    if not (
        rows.dtype == np.uint32
        and values.shape
        in [(len(rows), fields, settings.weight_count) for fields in (1, all_fields)]
        and len(rows.shape) == 1
        and normalisers.shape == (settings.normaliser_count, 2)
        and counters.shape == task_of(settings).counters.shape
    ):
        raise ValueError("its arrays do not fit its settings")
    if not (
        set(state) <= {*_PREDICTING_STATE, *_LEARNING_STATE, *RANDOM_STATE}
        and ((counters >= 0) & (counters < 1 << 64)).all()
        and state["first_class"] in (-1, 0, 1)
        and all(0 <= state.get(name, 0) < 1 << 64 for name in RANDOM_STATE)
        and state.get("next_sample", 0) < settings.classes
        and all(abs(value) < 3.5e38 for value in state.values())
        and not any(
            map_parts(lambda part: int(rows[part].max()) >> settings.slot_bits, 0, len(rows), 4)
        )
    ):
        raise ValueError("it holds impossible numbers")
    set(stored.settings["namespaces_seen"]), dict(stored.settings["totals"])
