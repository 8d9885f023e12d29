"""The files that the command's flags name: checking them, and loading and saving models."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from typing import TYPE_CHECKING

from features.errors import InputError
from features.outputs import check_outputs, is_stream
from learners.linear.index import RowIndex
from learners.linear.model import LinearModel
from learners.linear.storage import restore, settings_of, streamed
from learners.model_file import write_model
from learners.vw.opening import open_linear
from learners.vw.options import constant_from, settings_from

if TYPE_CHECKING:
    from features.names import NameIndex

MODEL_OUTPUTS = ("final_regressor", "export_vw", "readable_model", "invert_hash")
OUTPUTS = (*MODEL_OUTPUTS, "predictions", "raw_predictions")
_BAD_LINES_SHOWN = 5


def data_path(flags: Namespace) -> str:
    return flags.data or (os.devnull if flags.no_stdin else "-")


def check_files(flags: Namespace) -> None:
    """Before any work, refuse outputs that cannot be written or that would destroy something."""
    for name in ("predictions", "raw_predictions"):
        if getattr(flags, name) == "stdout":
            setattr(flags, name, "/dev/stdout")
    outputs = [getattr(flags, it) for it in OUTPUTS]
    if flags.testonly and flags.final_regressor and not flags.initial_regressor:
        raise InputError("-t learns nothing, so -f would save an empty model: did you mean -i?")
    if flags.save_folder and not os.path.isdir(flags.save_folder):
        raise InputError("--save_folder needs a folder that exists", flags.save_folder)
    check_outputs(outputs, inputs=[flags.data or "-", flags.validate])
    check_outputs(outputs[1:], inputs=[flags.initial_regressor])  # -f may update it in place.
    if flags.validate and flags.testonly:
        raise InputError("--validate judges training, and -t learns nothing: give the file with -d")
    if flags.validate == data_path(flags) and is_stream(flags.validate):
        raise InputError("one stream cannot be both the data and --validate")


def load_model(flags: Namespace, index: RowIndex | None = None) -> LinearModel:
    """The model that the flags describe: a new one, or the one that ``-i`` names."""
    can_learn = not flags.testonly or bool(flags.final_regressor or flags.export_vw)
    if not flags.initial_regressor:
        settings = settings_from(flags)
        return LinearModel(settings, can_learn, index).starting_from(constant_from(flags, settings))
    with open_linear(flags.initial_regressor) as stored:
        model = restore(stored, settings_from(flags, settings_of(stored)), can_learn, index)
    if not can_learn:  # As in VW: pending L2 would otherwise shrink initial values too.
        model.fold()
    return model


def save_model(flags: Namespace, model: LinearModel, names: NameIndex | None = None) -> None:
    weights_only = flags.predict_only_model
    stored = streamed(model, weights_only) if flags.final_regressor else None
    if flags.export_vw:
        from learners.vw.binary import export_vw

        export_vw(model, flags.export_vw, weights_only)
    for path, index in ((flags.readable_model, None), (flags.invert_hash, names)):
        if path:
            from learners.vw.readable import write_readable

            write_readable(model, path, weights_only, index.names if index else None)
    if stored:  # Last, so that a failure of the others leaves the old model.
        write_model(flags.final_regressor, stored)


def inside(folder: str | None, name: str) -> str:
    """Data may name a file only in the folder, by its path from here or from there."""
    if folder is None:
        raise InputError("the data may name a file to save only with --save_folder FOLDER")
    allowed = os.path.join(os.path.realpath(folder), "")
    for path in () if "\0" in name else map(os.path.realpath, (name, os.path.join(folder, name))):
        if path.startswith(allowed) and not is_stream(path):
            return path
    raise InputError(f"{name!r} is not a file inside --save_folder {folder}")


class BadLines:
    """For ``--skip_bad_lines``: counts them once, however often the data is read."""

    def __init__(self) -> None:
        self.first: list[InputError] = []
        self.count, self.is_counting = 0, True

    def skip(self, error: InputError) -> None:
        self.count += self.is_counting
        if self.is_counting and len(self.first) < _BAD_LINES_SHOWN:
            self.first.append(error)

    def report(self) -> None:
        if self.count:
            print(f"skipped {self.count} bad line(s); the first:", file=sys.stderr)
            print(*sorted(self.first, key=lambda it: it.line or 0), sep="\n", file=sys.stderr)
