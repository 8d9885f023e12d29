"""Weights as text: ``--readable_model`` and ``--invert_hash``."""

from __future__ import annotations

from features.files import FilePath
from features.outputs import atomic_output
from features.vw.names import encode
from learners.linear.model import LinearModel
from learners.vw.binary import VERSION, add_to_checksum, resume_state, vw_rows
from learners.vw.options import stored_options

# What VW calls each field of `ResumeState`.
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
    """VW's text form of a model. ``names`` has the name of each row of the table."""
    entries, class_bits = vw_rows(model, not weights_only), model.settings.class_bits
    template = "%s%d:" + " ".join(["%g"] * entries["values"].shape[1]) + "\n"

    def prefix(slot: int) -> str:
        name, position = (names or {}).get(slot >> class_bits), slot & ((1 << class_bits) - 1)
        return "" if name is None else f"{name}[{position}]:" if position else f"{name}:"

    with atomic_output(path) as file:
        file.write(encode(_header(model, weights_only)))
        for start in range(0, len(entries), _ROWS_AT_ONCE):
            block = entries[start : start + _ROWS_AT_ONCE]
            slots = block["slot"].tolist()
            prefixes = map(prefix, slots) if names else [""] * len(slots)
            rows = zip(prefixes, slots, *block["values"].T.tolist())
            file.write(encode("".join([template % row for row in rows])))


def _header(model: LinearModel, weights_only: bool) -> str:
    settings, state = model.settings, model.state[0]
    fields = [f"Version {VERSION}\n", "Id \n", f"Min label:{state['lowest']:g}\n"]
    fields += [f"Max label:{state['highest']:g}\n", f"bits:{settings.bits}\n", "lda:0\n"]
    for name, arguments in (("ngram", settings.recipe.ngrams), ("skip", settings.recipe.skips)):
        fields += [f"{len(arguments)} {name}:", *(f"{argument} " for argument in arguments), "\n"]
    fields.append(f"options:{stored_options(settings, not weights_only)}\n")
    checksum = 0
    for field in fields[1:]:
        checksum = add_to_checksum(checksum, encode(field))
    fields.append(f"Checksum: {checksum}\n:{int(not weights_only)}\n")
    if not weights_only:
        for name, value in zip(_STATE_NAMES, resume_state(model)):
            fields.append(f"{name} {value}\n" if isinstance(value, int) else f"{name} {value:g}\n")
    return "".join(fields)
