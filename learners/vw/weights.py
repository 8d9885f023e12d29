"""This module gets and sets a `Workspace`'s weights by VW's indices, and merges models."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from features.errors import InputError
from features.kernels import Array
from features.vw.syntax import LARGEST_FLOAT
from learners.cluster import Changes, average
from learners.linear.model import LinearModel
from learners.linear.rules.rule import rule_of
from learners.linear.state import SQUARES, UNDECIDED, WEIGHT

_PAGE = 256  # Slots. Scripts often read every weight in turn, and a look-up takes 50 microseconds.


class Weights:
    """`Weights` gets and sets a model's weights by VW's index and offset.

    An ``offset`` above 0 selects part of the optimiser's state, or one of the feature's latent
    factors under ``--rank``.
    """

    def __init__(self, model: LinearModel, only_tests: bool) -> None:
        self._model, self._fields = model, model.rule.vw_fields() or [WEIGHT]
        #: The number of the page that was last read, and its rows. Learning must reset it.
        self.page: tuple[int, Array] | None = None
        settings = model.settings
        count = len(rule_of(settings).vw_fields())
        #: How many numbers VW keeps for each weight. Its scratch numbers read as 0 here.
        self.stride = 4 if count <= 4 else 8
        if settings.matrix_rank:
            self.stride = 1 << (model.lane_count - 1).bit_length()
        elif count < 2 or (settings.rule == "online" and only_tests):
            self.stride = 1

    def _place(self, index: int, offset: int) -> tuple[int, int, int]:
        if not 0 <= offset < self.stride:
            raise InputError(f"this model's weights have offsets below {self.stride}")
        settings = self._model.settings
        slot, lane = divmod(int(index) % (1 << settings.bits), 1 << settings.class_bits)
        if settings.matrix_rank:
            return slot, WEIGHT, offset
        if offset >= len(self._fields):
            return slot, WEIGHT, self._model.lane_count
        return slot, self._fields[offset], lane

    def get(self, index: int, offset: int) -> float:
        (slot, field, lane), model = self._place(index, offset), self._model
        if not self.page or self.page[0] != slot // _PAGE:
            slots = np.arange(_PAGE) + slot // _PAGE * _PAGE
            self.page = slot // _PAGE, model.get_rows(model.index.rows_of(slots))
        return self.page[1].item(slot % _PAGE, field, lane) if lane < model.lane_count else 0.0

    def set(self, index: int, offset: int, value: float) -> None:
        (slot, field, lane), model, self.page = self._place(index, offset), self._model, None
        if not abs(value) <= LARGEST_FLOAT:
            raise InputError(f"a weight must be a finite number, not {value!r}")
        if lane < model.lane_count:  # Higher lanes belong to no class.
            rows = model.index.rows_of([slot], adds=True)
            values = model.get_rows(rows)
            values[0, field, lane] = value
            model.set_rows(rows, values)


def merged(
    base: LinearModel | None, models: Sequence[LinearModel], shares: Sequence[Any]
) -> LinearModel:
    """Merge models as VW does: return ``base`` plus the average of their changes from it.

    With adaptive updates, each change is weighted by how much AdaGrad's sum for that weight grew.
    Otherwise it is weighted by the model's entry in ``shares``.
    """
    all_models, settings = [*models, *filter(None, [base])], models[0].settings
    if any(model.settings != settings or not model.can_learn for model in all_models):
        raise InputError("only models with the same settings, and without -t, can be merged")
    if not models[0].rule.takes_switches:
        raise InputError(f"as in VW, models of --{settings.rule} cannot be merged")
    slots = np.unique(
        np.concatenate([model.index.slots[model.used_rows()] for model in all_models])
    )

    def values_of(model: LinearModel) -> Array:
        values = model.get_rows(model.index.rows_of(slots))
        values[:, WEIGHT] = model.effective(values[:, WEIGHT])
        return values

    start = values_of(base) if base else 0
    mean = Changes(
        slots, np.zeros_like(values_of(models[0])), np.zeros((len(slots), 1, models[0].lane_count))
    )
    for model, share in zip(models, shares):
        gain = values_of(model) - start
        mean = average(
            mean, Changes(slots, gain, gain[:, SQUARES, None] if settings.adaptive else share)
        )
    result = LinearModel(settings)
    result.set_rows(result.index.rows_of(slots, adds=True), start + mean.values)
    first = base or LinearModel(settings)
    norms, time = first.normalisers, first.state["time"]
    result.normalisers[:] = norms + sum(model.normalisers - norms for model in models)
    counters = first.task.counters
    result.task.counters[:] = counters + sum(model.task.counters - counters for model in models)
    result.state["time"] = time + sum(model.state["time"] - time for model in models)
    result.state["lowest"] = min(model.state_of("lowest") for model in all_models)
    result.state["highest"] = max(model.state_of("highest") for model in all_models)
    result.state["first_class"] = min(
        {model.state_of("first_class") for model in all_models} - {UNDECIDED}, default=UNDECIDED
    )
    return result
