"""This module reads the binary model files of VW 8 and 9, and writes those of VW 9."""

from __future__ import annotations

import functools
import re
import struct
from typing import Any, NamedTuple

import numpy as np

from features.errors import InputError
from features.files import FilePath
from features.hashing import hash_names
from features.kernels import Array
from features.outputs import atomic_output
from features.recipe import WHOLE_NAME_IDS, WILDCARD, Recipe
from learners.linear.index import BLANK
from learners.linear.model import LinearModel
from learners.linear.rules.rule import rule_of
from learners.linear.settings import Settings
from learners.linear.state import UNDECIDED, WEIGHT
from learners.linear.storage import KIND
from learners.linear.tasks.task import task_of
from learners.model_file import StoredModel
from learners.options.flags import parse_flags
from learners.options.table import TASKS
from learners.vw.settings import penalties_from, stored_flags, text_settings

VERSION = "9.11.9"
_CHECKSUM_SIZE = 4


class ResumeState(NamedTuple):
    """A `ResumeState` holds the counters that follow the header of a resumable VW model."""

    initial_t: float
    norm_sum: float
    time: float
    loss: float
    loss_since_report: float
    report_at: float
    lowest: float
    highest: float
    labeled_weight: float
    label_sum: float
    unlabeled_weight: float
    examples: int
    features: int
    importance_sum: float
    labeled_weight_at_report: float
    passes: int
    gravity: float
    contraction: float


_RESUME_LAYOUT = "<f4d3f3d2Q2dQ2d"
_NO_PENALTY = struct.pack("<2d", 0, 1)  # The last two fields, which VW 8 lacks.


class _Cursor:
    """A `_Cursor` reads a header's fields, and updates VW's running checksum with each field."""

    def __init__(self, content: bytes) -> None:
        self.content, self.position, self.checksum = content, 0, 0

    def take(self, size: int) -> bytes:
        if self.position + size > len(self.content):
            raise InputError("the VW model is cut short inside its header")
        field = bytes(self.content[self.position : self.position + size])
        self.position += size
        self.checksum = add_to_checksum(self.checksum, field)
        return field

    def number(self, layout: str = "<I") -> Any:
        return struct.unpack(layout, self.take(struct.calcsize(layout)))[0]

    def string(self) -> str:
        return self.take(self.number()).rstrip(b"\0").decode(errors="surrogateescape")

    def short_strings(self) -> list[str]:
        return [self.take(3).rstrip(b"\0").decode("latin-1") for _ in range(self.number())]


def add_to_checksum(checksum: int, field: bytes) -> int:
    return int(hash_names([field], checksum)[0])


def _row_fields(settings: Settings, is_resumable: bool) -> list[int]:
    """Return which of a weight's numbers, such as `WEIGHT` and `SQUARES`, VW's file stores.

    They are given as indices, in VW's order. A model that is not resumable stores only the weight.
    """
    return (is_resumable and rule_of(settings).vw_fields()) or [WEIGHT]


def _row_type(settings: Settings, fields: int) -> np.dtype[Any]:
    is_long = settings.bits >= 31 or settings.matrix_rank
    return np.dtype([("slot", "<u8" if is_long else "<u4"), ("values", "<f4", (fields,))])


def _read_header(cursor: _Cursor) -> tuple[Settings, dict[str, float], int]:
    """Read the header of a VW model file, and return (settings, state, VW's major version).

    The state is a dict with the range of labels, and any L1 and L2 penalties not yet applied.
    """
    if not re.match(rb"(?s).\0\0\0[0-9]+\.[0-9]+\.[0-9]+\0", cursor.content):
        raise InputError("this is not a model of Leveret's or of VW's, or it is cut short")
    version = tuple(map(int, (written_by := cursor.string()).split(".")))
    if version[0] not in (8, 9):
        raise InputError(f"VW {written_by} wrote this model, and Leveret reads those of VW 8 and 9")
    cursor.checksum = 0
    model_id = cursor.string() if version >= (8, 0, 3) else ""
    cursor.take(1)  # A letter for the kind of model.
    state = {"lowest": cursor.number("<f"), "highest": cursor.number("<f")}
    bits, topics = cursor.number(), cursor.number()
    ngrams, skips, flags = cursor.short_strings(), cursor.short_strings(), cursor.string()
    expected = cursor.checksum
    if version == (8, 0, 1):  # This version hashed the whole header at once.
        expected = add_to_checksum(0, cursor.content[: cursor.position])
    if version > (8, 0, 0) and (cursor.number(), cursor.number()) != (_CHECKSUM_SIZE, expected):
        raise InputError("the VW model was altered or damaged: its checksum is wrong")
    if topics:
        raise InputError("--lda is not supported")
    options = parse_flags(flags.split())
    header = {"bits": bits, "ngram": tuple(ngrams), "skips": tuple(skips), "model_id": model_id}
    settings = text_settings(options.replace(**header), reads_files=False)
    _require_same_factors(settings)
    has_changed = settings.copies or settings.explorer in ("first", "cover", "squarecb", "regcb")
    if TASKS[settings.task].is_bandit and version < ((8, 11) if has_changed else (8, 3, 2)):
        raise InputError(f"VW {written_by} stored this bandit otherwise: train the model again")
    if options.per_model_save_load and settings.problems > 1:
        raise InputError("Leveret cannot read what VW saves under --per_model_save_load")
    if version < (8, 10) and any(
        pattern.count(WILDCARD) > 2 for pattern in settings.recipe.interactions
    ):
        raise InputError(f"VW {written_by} hashed three wildcards otherwise: train the model again")
    return settings, state | penalties_from(options), version[0]


def _require_same_factors(settings: Settings) -> None:
    crossed = "".join(settings.recipe.interactions)
    if settings.factorised and {*crossed} & {WILDCARD, *settings.factored_ids}:
        raise InputError(
            "VW also crosses the factors of a namespace that is in an interaction, and Leveret"
            " does not, so such a model cannot pass between them"
        )


def parse_vw_model(content: bytes) -> StoredModel:
    cursor, arrays, totals = _Cursor(content), {}, {}
    settings, state, version = _read_header(cursor)
    task = task_of(settings)
    if len(task.counters):
        numbers = [cursor.number("<Q") for _ in task.vw_counters()]
        arrays["counters"] = task.counters_from_vw(numbers) if numbers else task.counters
    if is_resumable := not settings.matrix_rank and bool(cursor.number("B")):
        lacking = _NO_PENALTY * (version == 8)
        packed = cursor.take(struct.calcsize(_RESUME_LAYOUT) - len(lacking))
        resume = ResumeState(*struct.unpack(_RESUME_LAYOUT, packed + lacking))
        penalties = {"gravity": resume.gravity, "contraction": resume.contraction}
        state = (
            penalties
            | state
            | {name: getattr(resume, name) for name in ("lowest", "highest", "time")}
        )
        arrays["normalisers"] = np.zeros((settings.normaliser_count, 2))
        arrays["normalisers"][0] = resume.norm_sum, resume.importance_sum
        kept = ("examples", "features", "labeled_weight", "label_sum", "loss", "passes")
        totals = {name: getattr(resume, name) for name in kept}
        totals["weight"] = resume.labeled_weight + resume.unlabeled_weight
    state["first_class"] = 1 if settings.class_names else UNDECIDED
    arrays |= _read_rows(memoryview(content)[cursor.position :], settings, is_resumable)
    header = {
        "settings": settings.to_json(),
        "state": state,
        "namespaces_seen": [],
        "totals": totals,
    }
    return StoredModel(KIND, header, arrays)


def _read_rows(content: memoryview, settings: Settings, is_resumable: bool) -> dict[str, Array]:
    fields = _row_fields(settings, is_resumable)
    row_type = _row_type(settings, settings.weight_count if settings.matrix_rank else len(fields))
    if len(content) % row_type.itemsize:
        raise InputError("the VW model is cut short in the middle of a weight")
    entries = np.frombuffer(content, row_type)
    if (entries["slot"][1:] < entries["slot"][:-1]).any():  # As --sparse_weights writes them.
        entries = entries[np.argsort(entries["slot"])]
    slots = entries["slot"]
    if (slots[1:] == slots[:-1]).any() or int(slots.max(initial=0)) >> settings.bits:
        raise InputError("the VW model is damaged: a weight is repeated or out of range")
    if settings.matrix_rank:
        return {"rows": slots.astype(np.uint32), "values": entries["values"][:, None]}
    entries = entries[slots & ((1 << settings.class_bits) - 1) < settings.weight_count]
    rows, classes = np.divmod(entries["slot"], 1 << settings.class_bits)
    is_first = np.diff(rows.astype(np.int64), prepend=-1) > 0
    stored_fields = rule_of(settings).stored_fields() if len(fields) > 1 else 1
    values = np.zeros((is_first.sum(), stored_fields, settings.weight_count), np.float32)
    places = np.cumsum(is_first) - 1
    for column, field in enumerate(fields):
        values[places, field, classes] = entries["values"][:, column]
    return {"rows": rows[is_first].astype(np.uint32), "values": values}


def vw_rows(model: LinearModel, is_resumable: bool) -> Array:
    """Return the model's nonzero weights as VW stores them: records sorted by VW's index.

    A record has that index as "slot", and the weight as "values", followed by the optimiser's state
    if ``is_resumable``.
    """
    is_resumable, settings, index = is_resumable and model.can_learn, model.settings, model.index
    if model.get_rows([BLANK]).any():
        slots = np.arange(index.slot_count, dtype=np.uint32)
    else:
        slots = np.sort(index.slots[model.used_rows()])
    fields = _row_fields(settings, is_resumable)
    values = model.get_rows(index.rows_of(slots))[:, fields].transpose(0, 2, 1)
    values = values if is_resumable else model.effective(values)
    if settings.matrix_rank:  # A slot has all of a feature's weights.
        entries = np.empty(len(slots), _row_type(settings, settings.weight_count))
        entries["slot"], entries["values"] = slots, values[:, :, 0]
        return entries
    places, classes = np.nonzero(values.any(axis=2))
    entries = np.empty(len(places), _row_type(settings, len(fields)))
    entries["slot"] = (slots[places].astype(np.int64) << settings.class_bits) + classes
    entries["values"] = values[places, classes]
    return entries


def resume_state(model: LinearModel) -> ResumeState:
    totals = model.past_totals
    counters = dict.fromkeys(ResumeState._fields, 0) | {
        name: totals[name]
        for name in ResumeState._fields
        if totals.get("examples") and name in totals
    }
    return ResumeState(**counters)._replace(  # type: ignore[arg-type]
        initial_t=rule_of(model.settings).start_time(),
        norm_sum=model.normalisers[0, 0],
        importance_sum=model.normalisers[0, 1],
        unlabeled_weight=totals.get("weight", 0) - totals.get("labeled_weight", 0),
        **{
            name: model.state_of(name)
            for name in ("time", "lowest", "highest", "gravity", "contraction")
        },
    )


def settings_for_vw(model: LinearModel) -> Settings:
    """Return settings that make VW predict what the model predicts."""
    settings = model.settings
    if settings.recipe.cross_shared:
        raise InputError(
            "VW cannot cross all shared features with all others: name the interactions"
        )
    _require_same_factors(settings)
    letters = _first_bytes(settings.recipe, model.namespaces_seen)
    interactions = tuple(pattern.translate(letters) for pattern in settings.recipe.interactions)
    return settings.replace(
        recipe=settings.recipe._replace(whole_names=(), interactions=interactions),
        low_rank=tuple(pair.translate(letters) for pair in settings.low_rank),
        field_aware=settings.field_aware.translate(letters),
        matrix_pairs=tuple(pair.translate(letters) for pair in settings.matrix_pairs),
        first_class=0 if model.state["first_class"][0] == 0 else settings.first_class,
        link="identity" if settings.binary else settings.link,  # VW would decide after the link.
    )


def _first_bytes(recipe: Recipe, others_seen: set[int]) -> dict[int, int]:
    """Return a dict from Leveret's namespace ids to VW's, for interactions that use full names.

    VW identifies a namespace by its first byte alone, so refuse a name that starts with the same
    byte as another namespace. ``others_seen`` has the ids of the other namespaces in the data.
    """
    letters = [Recipe().namespace_id(name) for name in recipe.whole_names]
    for name, letter in zip(recipe.whole_names, letters):
        if letters.count(letter) > 1 or letter in others_seen:
            cause = f"VW would merge the namespace '{name}' with another that starts with"
            raise InputError(f"{cause} '{name[:1]}': rename one")
    return dict(zip(WHOLE_NAME_IDS, letters))


def export_vw(model: LinearModel, path: FilePath, weights_only: bool = False) -> None:
    """Write a model that VW loads."""
    settings, state = settings_for_vw(model), model.state[0]
    is_resumable = bool(model.rule.vw_fields()) and not (weights_only or settings.matrix_rank)
    entries = vw_rows(model, is_resumable)
    flags = stored_flags(settings, is_resumable, model.state_of("random"))
    fields = [*_string(settings.model_id), b"m"]
    fields += [struct.pack("<f", state[name]) for name in ("lowest", "highest")]
    fields += [struct.pack("<I", settings.bits), struct.pack("<I", 0)]
    for arguments in (settings.recipe.ngrams, settings.recipe.skips):
        fields.append(struct.pack("<I", len(arguments)))
        fields += [struct.pack("3s", argument.encode("latin-1")) for argument in arguments]
    fields += _string(flags)
    checksum = functools.reduce(add_to_checksum, fields, 0)
    fields.append(struct.pack("<II", _CHECKSUM_SIZE, checksum))
    fields += [struct.pack("<Q", count) for count in model.task.vw_counters().values()]
    fields += [bytes([is_resumable])] * (not settings.matrix_rank)
    if is_resumable:  # VW applies pending L1 only if it is given --l1 again, so apply it here.
        entries["values"][:, 0] = model.effective(entries["values"][:, 0])
        resume = resume_state(model)._replace(gravity=0, contraction=1)
        fields.append(struct.pack(_RESUME_LAYOUT, *resume))
    with atomic_output(path) as file:
        file.write(b"".join([*_string(VERSION), *fields]))
        file.write(entries.view(np.uint8).data)


def _string(text: str) -> list[bytes]:
    encoded = text.encode(errors="surrogateescape") + b"\0"
    return [struct.pack("<I", len(encoded)), encoded]
