"""This module writes weights as text, in VW's formats.

It serves ``--readable_model``, ``--invert_hash``, ``--audit_regressor`` and VW's JSON weights.
"""

from __future__ import annotations

import functools
import json

import numpy as np

from features.files import FilePath
from features.outputs import atomic_output
from features.vw.names import encode
from learners.linear.model import LinearModel
from learners.vw.binary import VERSION, add_to_checksum, resume_state, vw_rows
from learners.vw.settings import stored_flags


def as_json(model: LinearModel) -> str:
    rows = vw_rows(model, is_resumable=False)
    pairs = zip(rows["slot"].tolist(), rows["values"][:, 0].tolist())
    return json.dumps({"weights": [{"index": index, "value": value} for index, value in pairs]})


# These are VW's names for the fields of `ResumeState`.
_STATE_NAMES = (
    *("initial_t", "norm normalizer", "t", "sum_loss", "sum_loss_since_last_dump", "dump_interval"),
    *("min_label", "max_label", "weighted_labeled_examples", "weighted_labels"),
    *("weighted_unlabeled_examples", "example_number", "total_features", "total_weight"),
    *("sd::oec.weighted_labeled_examples", "current_pass", "l1_state", "l2_state"),
)
_ROWS_AT_ONCE = 1 << 16


def write_readable(
    model: LinearModel, path: FilePath, weights_only: bool, names: dict[int, str] | None = None
) -> None:
    """Write a model in the text format of VW's ``--readable_model``.

    For ``--invert_hash``, pass ``names``, which maps hash slots to feature names.
    """
    entries, class_bits = vw_rows(model, not weights_only), model.settings.class_bits
    template = "%s%d:" + " ".join(["%g"] * entries["values"].shape[1]) + "\n"

    def prefix(slot: int) -> str:
        name, position = (names or {}).get(slot >> class_bits), slot & ((1 << class_bits) - 1)
        if name is None:
            return ":" * weights_only  # As VW has it.
        return f"{name}[{position}]:" if position else f"{name}:"

    with atomic_output(path) as file:
        file.write(encode(_header(model, weights_only)))
        for start in range(0, len(entries), _ROWS_AT_ONCE):
            block = entries[start : start + _ROWS_AT_ONCE]
            slots = block["slot"].tolist()
            prefixes = map(prefix, slots) if names else [""] * len(slots)
            rows = zip(prefixes, slots, *block["values"].T.tolist())
            file.write(encode("".join([template % row for row in rows])))


def write_audited(model: LinearModel, path: FilePath, names: dict[int, str]) -> None:
    """Write the file of ``--audit_regressor``, with the name, index and value of each weight.

    It has the nonzero weights of the features in ``names``, in the order of that dict.
    """
    settings, slots = model.settings, np.fromiter(names, np.int64, len(names))
    weights, listed = model.weights_of(slots), [*names.values()]
    places, lanes = np.nonzero(weights)
    numbers = (slots[places] << settings.class_bits) + lanes * (not settings.matrix_rank)
    rows = zip(lanes.tolist(), places.tolist(), numbers.tolist(), weights[places, lanes].tolist())
    template = "{0}:" * (settings.weight_count > 1) + "{1}:{2}:{3:g}\n"
    with atomic_output(path) as file:
        file.writelines(
            encode(template.format(lane, listed[at], *rest)) for lane, at, *rest in rows
        )


def _header(model: LinearModel, weights_only: bool) -> str:
    settings, state = model.settings, model.state[0]
    fields = [
        f"Version {VERSION}\n",
        f"Id {settings.model_id}\n",
        f"Min label:{state['lowest']:g}\n",
    ]
    fields += [f"Max label:{state['highest']:g}\n", f"bits:{settings.bits}\n", "lda:0\n"]
    for name, arguments in (("ngram", settings.recipe.ngrams), ("skip", settings.recipe.skips)):
        fields += [f"{len(arguments)} {name}:", *(f"{argument} " for argument in arguments), "\n"]
    fields.append(f"options:{stored_flags(settings, not weights_only, model.state_of('random'))}\n")
    checksum = functools.reduce(add_to_checksum, map(encode, fields[1:]), 0)
    fields.append(f"Checksum: {checksum}\n")
    fields += [f"{name} {count}\n" for name, count in model.task.vw_counters().items()]
    fields.append(f":{int(not weights_only)}\n")
    if not weights_only:
        for name, value in zip(_STATE_NAMES, resume_state(model)):
            fields.append(f"{name} {value}\n" if isinstance(value, int) else f"{name} {value:g}\n")
    return "".join(fields)
