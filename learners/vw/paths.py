"""This module checks the files that the options name, before any work is done."""

from __future__ import annotations

import os
import sys
from typing import TextIO

from features.errors import InputError
from features.outputs import check_outputs, descriptor_named, is_stream
from learners.options.table import Options

MODEL_OUTPUTS = (
    "final_regressor",
    "export_vw",
    "readable_model",
    "invert_hash",
    "audit_regressor",
    "json_weights",
)
OUTPUTS = (*MODEL_OUTPUTS, "predictions", "raw_predictions", "export_onnx", "report")


def data_path(options: Options) -> str:
    return options.data or (os.devnull if options.no_stdin else "-")


def inputs_of(options: Options) -> list[str | None]:
    """Return the paths that no output may overwrite: the data, validation and dictionaries."""
    inputs = [options.data or "-", options.validate]
    if options.dictionary:
        from features.vw.dictionaries import find_dictionary

        inputs += [find_dictionary(name, options.dictionary_path) for name in options.dictionary]
    return inputs


def without_outputs(options: Options) -> Options:
    """Return a copy of the options without those that read data or write files."""
    inputs = "data", "passes", "validate", "metrics", "feature_mask", "cache", "cache_file"
    return options.without(*OUTPUTS, *inputs, "save_folder", "save_per_pass", "daemon")


def stream_for_results(options: Options) -> TextIO:
    """Return the stream for a sweep's results: stdout, or stderr if another output uses stdout."""
    paths = filter(None, (getattr(options, name) for name in OUTPUTS))
    return sys.stderr if options.audit or 1 in map(descriptor_named, paths) else sys.stdout


def check_files(options: Options) -> None:
    """Before any work, refuse outputs that cannot be written or that would destroy something."""
    for name in ("predictions", "raw_predictions"):
        if getattr(options, name) == "stdout":
            setattr(options, name, "/dev/stdout")
    for name in OUTPUTS if options.dry_run else ():
        if name not in MODEL_OUTPUTS or os.path.isfile(getattr(options, name) or ""):
            setattr(options, name, None)
    outputs = [getattr(options, name) for name in OUTPUTS]
    outputs += [options.pid_file, options.port_file] * options.daemon
    if options.save_per_pass and not (options.final_regressor or options.dry_run):
        raise InputError("--save_per_pass needs -f, to say where")
    if options.testonly and options.final_regressor and not options.initial_regressor:
        cause = (
            "--noop" if options.noop else "--audit_regressor" if options.audit_regressor else "-t"
        )
        raise InputError(
            f"{cause} learns nothing, so -f would save an empty model: did you mean -i?"
        )
    if options.save_folder and not os.path.isdir(options.save_folder):
        raise InputError("--save_folder needs a folder that exists", options.save_folder)
    check_outputs(outputs, inputs_of(options))
    # Only -f, the first output, may replace a model that was loaded.
    check_outputs(outputs[1:], [options.initial_regressor, options.feature_mask])
    if options.validate and options.testonly:
        raise InputError("--validate judges training, and -t learns nothing: give the file with -d")
    if options.validate == data_path(options) and is_stream(options.validate):
        raise InputError("one stream cannot be both the data and --validate")


def path_to_save(options: Options, tag: str) -> str:
    """Return the path to which a line ``save`` or ``save_NAME`` in the data saves the model.

    That is the file of ``-f``, or NAME in ``--save_folder``. Refuse a path that is an input.
    """
    name = tag.partition("_")[2]
    if not (name or options.final_regressor):
        raise InputError("a save line needs -f, to say where")
    path = _inside(options.save_folder, name) if name else options.final_regressor or ""
    others = [options.predictions, options.raw_predictions, options.pid_file, options.port_file]
    check_outputs([path], [*inputs_of(options), *others])
    return path


def _inside(folder: str | None, name: str) -> str:
    """Resolve the NAME of a line ``save_NAME`` to a real path, which must lie inside ``folder``.

    The name may be relative to the working directory or to the folder.
    """
    if folder is None:
        raise InputError("the data may name a file to save only with --save_folder FOLDER")
    allowed = os.path.join(os.path.realpath(folder), "")
    for path in () if "\0" in name else map(os.path.realpath, (name, os.path.join(folder, name))):
        if path.startswith(allowed) and not is_stream(path):
            return path
    raise InputError(f"{name!r} is not a file inside --save_folder {folder}")
