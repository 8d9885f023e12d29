"""This module loads and saves the models that the options name, whether they are ours or VW's."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from features.errors import InputError
from features.files import FilePath, open_bytes, stamp_if_any
from features.outputs import atomic_output
from learners.linear.index import RowIndex
from learners.linear.model import LinearModel
from learners.linear.settings import Settings
from learners.linear.storage import check_stored, restore, settings_of, streamed
from learners.model_file import StoredModel, is_model, parse_model, refusing_malformed, write_model
from learners.options.table import Options
from learners.training.configuration import constant_from, require_passes
from learners.vw.settings import penalties_from, text_settings


def parse_any(content: Any, path: FilePath) -> StoredModel:
    """Parse a model file's content, which is a Leveret model of any kind or a VW model."""
    if is_model(content):
        return parse_model(content, path)
    from learners.vw.binary import parse_vw_model

    with refusing_malformed(path):
        return parse_vw_model(content[:])


def holds_table_model(path: str | None) -> bool:
    """Return whether the file exists, and holds a model that has a table's schema."""
    if not stamp_if_any(path):
        return False
    with open_bytes(path or "") as content:
        settings = parse_model(content, path or "").settings if is_model(content) else {}
    return isinstance(estimator := settings.get("estimator"), dict) and "table" in estimator


@contextlib.contextmanager
def open_linear(path: FilePath) -> Iterator[StoredModel]:
    """Open a linear model's file, and yield its `StoredModel`, which is valid inside the block.

    If the model was fitted on scaled numbers, its weights are converted to suit unscaled VW text.
    """
    with open_bytes(path) as content:
        stored = parse_any(content, path)
        with refusing_malformed(path):
            check_stored(stored)
            if stored.settings.get("estimator", {}).keys() & {
                "table",
                "label_scaling",
                "centres",
                "stream",
            }:
                from learners.datasets.preprocessing import stored_in_raw_units

                stored = stored_in_raw_units(stored)
        yield stored


def load_model(options: Options, index: RowIndex | None = None) -> LinearModel:
    """Return the model that ``-i`` names, or else a new model.

    As in VW, a new model starts from the weights of ``--feature_mask``, if that is given.
    """
    can_learn = not options.testonly or bool(options.final_regressor or options.export_vw)
    if options.audit_regressor and not options.initial_regressor:
        raise InputError("--audit_regressor needs a model, as -i FILE")
    if options.initial_regressor:
        with open_linear(options.initial_regressor) as stored:
            model = restore(stored, text_settings(options, settings_of(stored)), can_learn, index)
    elif options.feature_mask:
        with open_linear(options.feature_mask) as stored:
            bits = options.given.get("bits", settings_of(stored).bits)
            settings = text_settings(options.replace(bits=bits))
            _require_fit(settings, stored, options.feature_mask)
            model = restore(stored, settings, can_learn, index)
    else:
        model = LinearModel(settings := text_settings(options), can_learn, index)
        model.starting_from(constant_from(options, settings))
    for name, value in penalties_from(options).items():
        model.state[name] = value
    if options.feature_mask or not can_learn:  # Pending L2 would shrink initial values too.
        model.fold()
    if options.initial_regressor and options.feature_mask not in (None, options.initial_regressor):
        _keep_masked(model, options.feature_mask or "")
    if not options.testonly:
        require_passes(model.settings, options.passes or 1)
    return model


def _require_fit(settings: Settings, mask: StoredModel, path: FilePath) -> None:
    if len({(side.bits, side.weight_count) for side in (settings, settings_of(mask))}) > 1:
        raise InputError("the mask was made with another -b, task or number of classes", path)


def _keep_masked(model: LinearModel, path: FilePath) -> None:
    """Zero each weight that is zero in the ``--feature_mask`` model at ``path``."""
    with open_linear(path) as stored:
        _require_fit(model.settings, stored, path)
        mask = restore(stored, can_learn=False)
    rows = model.used_rows()
    values = model.get_rows(rows, 1) * (mask.weights_of(model.index.slots[rows]) != 0)[:, None]
    model.set_rows(rows, values)


def save_model(options: Options, model: LinearModel, names: dict[int, str]) -> None:
    """Write the model to ``-f``, and in any other format that the options ask for.

    ``-f`` is written last, so that any failure leaves the old model file in place.
    """
    stored = streamed(model, options.predict_only_model) if options.final_regressor else None
    export_weights(options, model, names)
    if stored and options.final_regressor:
        write_model(options.final_regressor, stored)


def export_weights(options: Options, model: LinearModel, names: dict[int, str]) -> None:
    """Write the model in each VW format that is asked for. ``names`` maps slots to features."""
    texts = (
        options.readable_model,
        options.invert_hash,
        options.audit_regressor,
        options.json_weights,
    )
    if not (options.export_vw or any(texts)):
        return
    from learners.vw.binary import export_vw
    from learners.vw.readable import as_json, write_audited, write_readable

    weights_only = options.predict_only_model
    if options.export_vw:
        export_vw(model, options.export_vw, weights_only)
    if options.readable_model:
        write_readable(model, options.readable_model, weights_only)
    if options.invert_hash:
        write_readable(model, options.invert_hash, weights_only, names)
    if options.audit_regressor:
        write_audited(model, options.audit_regressor, names)
    if options.json_weights:
        with atomic_output(options.json_weights) as file:
            file.write(as_json(model).encode())
