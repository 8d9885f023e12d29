"""Opens a model file, whether it is ours or VW's, and makes the model that flags describe."""

from __future__ import annotations

import contextlib
from argparse import Namespace
from collections.abc import Callable, Iterator
from typing import Any

from features.errors import InputError
from features.files import FilePath, open_bytes, stamp_if_any
from learners.linear.index import RowIndex
from learners.linear.model import LinearModel
from learners.linear.settings import Settings
from learners.linear.storage import check_stored, restore, settings_of
from learners.model_file import StoredModel, is_model, parse_model, refusing_malformed
from learners.vw.options import constant_from, penalties_from


def parse_any(content: Any, path: FilePath) -> StoredModel:
    """A model of ours, of any kind, or one of VW's."""
    if is_model(content):
        return parse_model(content, path)
    from learners.vw.binary import parse_vw_model

    with refusing_malformed(path):
        return parse_vw_model(content[:])


def holds_table_model(path: str | None) -> bool:
    """Whether there is such a file, and its model has a schema."""
    if not stamp_if_any(path):
        return False
    with open_bytes(path or "") as content:
        settings = parse_model(content, path or "").settings if is_model(content) else {}
    return isinstance(own := settings.get("estimator"), dict) and "table" in own


@contextlib.contextmanager
def open_linear(path: FilePath) -> Iterator[StoredModel]:
    """A linear model, to `restore` within the block. It is for VW text, so it scales nothing."""
    with open_bytes(path) as content:
        stored = parse_any(content, path)
        with refusing_malformed(path):
            check_stored(stored)
            if stored.settings.get("estimator", {}).keys() & {"table", "label_scaling", "centres"}:
                from learners.datasets.preprocessing import stored_in_raw_units

                stored = stored_in_raw_units(stored)
        yield stored


def model_from(
    flags: Namespace, index: RowIndex | None, settings_for: Callable[[Settings | None], Settings]
) -> LinearModel:
    """A new one, or the one that ``-i`` names. Without that, a mask is also the start, as in VW.

    ``settings_for`` adds the flags to a stored model's settings, if there are any.
    """
    can_learn = not flags.testonly or bool(flags.final_regressor or flags.export_vw)
    if flags.audit_regressor and not flags.initial_regressor:
        raise InputError("--audit_regressor needs a model, as -i FILE")
    if flags.initial_regressor:
        with open_linear(flags.initial_regressor) as stored:
            model = restore(stored, settings_for(settings_of(stored)), can_learn, index)
    elif flags.feature_mask:
        with open_linear(flags.feature_mask) as stored:
            flags.bit_precision = flags.bit_precision or settings_of(stored).bits
            _require_fit(settings := settings_for(None), stored, flags.feature_mask)
            model = restore(stored, settings, can_learn, index)
    else:
        model = LinearModel(settings := settings_for(None), can_learn, index)
        model.starting_from(constant_from(flags, settings))
    for name, value in penalties_from(flags).items():
        model.state[name] = value
    if flags.feature_mask or not can_learn:  # Pending L2 would shrink initial values too.
        model.fold()
    if flags.initial_regressor and flags.feature_mask not in (None, flags.initial_regressor):
        _keep_masked(model, flags.feature_mask)
    if model.rule.needs_passes and not flags.testonly and (flags.passes or 1) < 2:
        raise InputError(f"--{model.settings.rule} needs --passes 2 or more")
    return model


def _require_fit(settings: Settings, mask: StoredModel, path: FilePath) -> None:
    if len({(it.bits, it.weight_count) for it in (settings, settings_of(mask))}) > 1:
        raise InputError("the mask was made with another -b, task or number of classes", path)


def _keep_masked(model: LinearModel, path: FilePath) -> None:
    """Zero the weights that the mask lacks."""
    with open_linear(path) as stored:
        _require_fit(model.settings, stored, path)
        mask = restore(stored, can_learn=False)
    rows = model.used_rows()
    values = model.get_rows(rows, 1) * (mask.weights_of(model.index.slots[rows]) != 0)[:, None]
    model.set_rows(rows, values)
