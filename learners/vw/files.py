"""The files that the command's flags name: checking them, and loading and saving models."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from typing import TYPE_CHECKING, TextIO

from features.errors import InputError
from features.outputs import atomic_output, check_outputs, descriptor_named, is_stream
from learners.linear.index import RowIndex
from learners.linear.model import LinearModel
from learners.linear.storage import streamed
from learners.model_file import write_model
from learners.vw.feature_options import completed
from learners.vw.logs import Logs
from learners.vw.opening import model_from
from learners.vw.options import settings_from

if TYPE_CHECKING:
    from features.names import NameIndex

MODEL_OUTPUTS = (
    "final_regressor",
    "export_vw",
    "readable_model",
    "invert_hash",
    "audit_regressor",
    "dump_json_weights_experimental",
)
OUTPUTS = (*MODEL_OUTPUTS, "predictions", "raw_predictions")
_BAD_LINES_SHOWN = 5


def data_path(flags: Namespace) -> str:
    return flags.data or (os.devnull if flags.no_stdin else "-")


def inputs_of(flags: Namespace) -> list[str | None]:
    """The files that not even a model may replace."""
    inputs = [flags.data or "-", flags.validate]
    if flags.dictionary:
        from features.vw.dictionaries import find_dictionary

        inputs += [find_dictionary(it, flags.dictionary_path) for it in flags.dictionary]
    return inputs


def without_outputs(flags: Namespace) -> Namespace:
    """The flags of a run on the same model that reads no data, and writes no file."""
    paths = dict.fromkeys(
        (*OUTPUTS, "data", "passes", "save_folder", "validate", "metrics", "feature_mask")
    )
    switches = dict.fromkeys(("cache", "daemon", "save_per_pass"), False)
    return Namespace(**vars(flags) | paths | switches | {"cache_file": []})


def stream_for_results(flags: Namespace) -> TextIO:
    """Standard output, unless an output has taken it."""
    paths = filter(None, (getattr(flags, name) for name in OUTPUTS))
    return sys.stderr if flags.audit or 1 in map(descriptor_named, paths) else sys.stdout


def check_files(flags: Namespace) -> None:
    """Before any work, refuse outputs that cannot be written or that would destroy something."""
    flags.testonly |= bool(flags.audit_regressor)
    for name in ("predictions", "raw_predictions"):
        if getattr(flags, name) == "stdout":
            setattr(flags, name, "/dev/stdout")
    for name in OUTPUTS if flags.dry_run else ():
        if name not in MODEL_OUTPUTS or os.path.isfile(getattr(flags, name) or ""):
            setattr(flags, name, None)
    outputs = [getattr(flags, it) for it in OUTPUTS]
    outputs += [flags.pid_file, flags.port_file] * flags.daemon
    if flags.save_per_pass and not (flags.final_regressor or flags.dry_run):
        raise InputError("--save_per_pass needs -f, to say where")
    if flags.testonly and flags.final_regressor and not flags.initial_regressor:
        cause = "--noop" if flags.noop else "--audit_regressor" if flags.audit_regressor else "-t"
        raise InputError(
            f"{cause} learns nothing, so -f would save an empty model: did you mean -i?"
        )
    if flags.save_folder and not os.path.isdir(flags.save_folder):
        raise InputError("--save_folder needs a folder that exists", flags.save_folder)
    check_outputs(outputs, inputs_of(flags))
    check_outputs(outputs[1:], [flags.initial_regressor, flags.feature_mask])  # -f may update them.
    if flags.validate and flags.testonly:
        raise InputError("--validate judges training, and -t learns nothing: give the file with -d")
    if flags.validate == data_path(flags) and is_stream(flags.validate):
        raise InputError("one stream cannot be both the data and --validate")


def load_model(flags: Namespace, index: RowIndex | None = None) -> LinearModel:
    """The model that the flags describe: a new one, or the one that ``-i`` names."""
    return model_from(flags, index, lambda stored: completed(settings_from(flags, stored), flags))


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
    if flags.audit_regressor and names:
        from learners.vw.readable import write_audited

        write_audited(model, flags.audit_regressor, names.names)
    if flags.dump_json_weights_experimental:
        from learners.vw.readable import as_json

        with atomic_output(flags.dump_json_weights_experimental) as file:
            file.write(as_json(model).encode())
    if stored:  # Last, so that a failure of the others leaves the old model.
        write_model(flags.final_regressor, stored)


def path_to_save(flags: Namespace, tag: str) -> str:
    """For a line of the data that is ``save`` or ``save_NAME``."""
    name = tag.partition("_")[2]
    if not (name or flags.final_regressor):
        raise InputError("a save line needs -f, to say where")
    path = _inside(flags.save_folder, name) if name else flags.final_regressor
    others = [flags.predictions, flags.raw_predictions, flags.pid_file, flags.port_file]
    check_outputs([path], [*inputs_of(flags), *others])
    return path


def _inside(folder: str | None, name: str) -> str:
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

    def report(self, logs: Logs) -> None:
        if self.count:
            first = map(str, sorted(self.first, key=lambda it: it.line or 0))
            logs.note("\n".join([f"skipped {self.count} bad line(s); the first:", *first]), "error")
