"""This module runs the command on a table: it trains a pipeline, or predicts with one."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import itertools
import math
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from features.errors import InputError
from features.outputs import atomic_output, check_outputs, text_output
from features.recipe import Recipe
from features.system import recycle_freed_memory
from features.tables.columns import Kind
from features.tables.encoder import TableEncoder, Targets
from features.tables.formats import open_source
from features.tables.labels import LabelType, RowCounts
from features.tables.options import INPUT_OPTIONS, TableOptions
from features.tables.sources import FirstRows, TableSource
from features.threads import limit_cores
from learners.cli.sweeps import print_trials
from learners.cli.table_flags import (
    TableFlags,
    apply_update_flags,
    check_against_model,
    check_table_flags,
    columns_in,
    update_flags,
)
from learners.cli.table_outputs import inspect_rows, predict_file, wants_probabilities
from learners.datasets.inputs import Inputs, LabelledData
from learners.datasets.preprocessing import has_raw_units, in_raw_units
from learners.epochs import Log, silent
from learners.estimators.classifiers import LogisticRegression
from learners.estimators.linear import LinearEstimator, require_onnx
from learners.estimators.loader import load
from learners.estimators.pipeline import Pipeline
from learners.estimators.regression import LinearRegressor
from learners.linear.storage import restore, snapshot
from learners.options.flags import FlagOptions
from learners.options.parameters import parameters_from
from learners.options.table import (
    Options,
)
from learners.report.page import require_libraries, write_page
from learners.training.configuration import check_settings, settings_from
from learners.training.passes import PassRecord
from learners.vw.logs import Logs
from learners.vw.model_files import export_weights
from learners.vw.paths import MODEL_OUTPUTS, check_files, inputs_of

_CLASS_LOSSES = ("logistic", "hinge")
_COLUMNS_SHOWN = 40
_PROGRESS_SECONDS = 3
#: On a table, these options say only what the labels are, or what to print.
_NOT_SETTINGS = ("binary", "oaa", "link", "probabilities", "scores", "classweight")


def run_table(options: FlagOptions) -> None:
    """Train or predict, and write all that the options ask for."""
    check_table_flags(options)
    check_files(options)
    if options.report:
        require_libraries()
    if options.export_onnx:
        require_onnx()
    if options.dry_run:  # The other flags cannot be checked without the table's columns.
        if not options.initial_regressor:
            check_settings(update := update_flags(options), settings_from(update, Recipe()))
        return
    if options.threads:
        limit_cores(options.threads)
        pa.set_cpu_count(options.threads)
    recycle_freed_memory()
    logs = Logs(options)
    run = _go_on if options.initial_regressor else _fit
    estimator, source, test_label, has_learned = run(options, logs)
    pipeline = estimator.pipeline_
    with contextlib.ExitStack() as stack:
        paths = options.predictions, options.raw_predictions
        outputs = [stack.enter_context(text_output(path)) if path else None for path in paths]
        if any(outputs) or not has_learned:
            summary, counts = predict_file(pipeline, source, options, outputs, test_label)
            if not has_learned:
                _report(summary, counts, options, logs)
        for output in (*filter(None, outputs), sys.stdout):
            output.flush()
        _export(pipeline, inspect_rows(pipeline, source, options), options, logs)
        _describe(estimator, source, options)
        if options.final_regressor:  # It comes last, so that any failure leaves the old model.
            save_estimator(estimator, options.final_regressor, options)


#: A run gives the estimator, the table, the column to test on if any, and whether it has learned.
_Run = tuple[LinearEstimator, TableSource, str | None, bool]


def _fit(flags: FlagOptions, logs: Logs) -> _Run:
    """Train a new model on the table.

    The label column decides between regression and classification, unless a flag does.
    """
    reading = TableOptions.of(flags.given | {"ignore": columns_in(flags.ignore)})
    weights = [flags.weight] if flags.weight else []
    source = _limited(open_source(flags.data or "-", reading, weights, flags.label), flags)
    if flags.keep:
        kept = {*map(source.require, (*columns_in(flags.keep), flags.label or "", *weights))}
        others = (name for name in source.names if name not in kept)
        source.options = reading._replace(ignore=(*reading.ignore, *others))
    training = TableEncoder.fit(source, Targets(flags.label, flags.weight, _label_type(flags)))
    assert training and training.encoder.label
    encoder = training.encoder
    if flags.export_onnx:  # Refuse before training, and not after.
        from learners.estimators.onnx_export import require_exportable

        require_exportable(encoder.schema.columns)
    if len(encoder.classes) > (
        most := flags.given.get("oaa")
        or flags.given.get("ect")
        or (2 if flags.binary else sys.maxsize)
    ):
        cause = f"the column '{flags.label}' has {len(encoder.classes)} classes, and not {most}"
        raise InputError(cause, source.name)
    kind: type[LinearEstimator] = (
        LinearRegressor if training.encoder.label.kind == Kind.NUMBER else LogisticRegression
    )
    options = TableFlags(**flags.without(*_NOT_SETTINGS).given, log=_progress(flags, logs))
    if kind is LogisticRegression:
        options.loss = flags.given.get("loss", "logistic")
        options.class_weight = _class_weight(flags, encoder)
        if "quantile_tau" in flags.given:
            raise InputError(
                f"--quantile_tau does not suit the classes of the column '{flags.label}'"
            )

    def estimator_of(pipeline: Pipeline, chosen: Mapping[str, Any] = {}) -> LinearEstimator:
        unsaved = "sweep", "tune", "log", *INPUT_OPTIONS
        used = (
            options.varied(chosen).without(*unsaved).replace(ignored_columns=source.options.ignore)
        )
        return kind.from_pipeline(
            pipeline,
            **{name: value for name, value in parameters_from(used).items() if value is not None},
        )

    validation = None
    if flags.validate:
        validation = LabelledData(Inputs(encoder.open(flags.validate, source.options)), None)
    data = LabelledData(Inputs(training), flags.label)
    pipeline, result = Pipeline.fit(
        kind.scheme, data, validation, options, _pass_saver(flags, estimator_of)
    )
    is_search = bool(flags.sweep or flags.tune)
    if is_search:  # Python shows these under the parameters' names.
        pipeline.findings["best_params"] = parameters_from(TableFlags().varied(result.chosen))
        for trial in pipeline.findings["trials"]:
            trial["params"] = parameters_from(TableFlags().varied(trial["params"]))
    is_one_pass = bool(training.source) and flags.passes is None
    summary = itertools.chain(_summary(pipeline, result.chosen, is_one_pass), result.notes)
    _report(summary, pipeline.row_counts, flags, logs)
    if is_search:
        print_trials(result, flags)
    return estimator_of(pipeline, result.chosen if is_search else {}), source, None, True


def _go_on(flags: FlagOptions, logs: Logs) -> _Run:
    """Load the model of ``-i``. Without ``-t``, let it learn the table, if that has labels."""
    estimator = load(path := flags.initial_regressor or "")
    if getattr(estimator, "encoder_", None) is None:
        cause = "the model was not trained on a table's columns, so it reads only VW text"
        raise InputError(cause, path)
    pipeline, label = estimator.pipeline_, flags.label or estimator.label_
    check_against_model(flags, pipeline)
    # The flags say only how this file is written. The model says what its columns are.
    written = {name: flags.given.get(name) for name in (*INPUT_OPTIONS, "missing")}
    opened = estimator.encoder_.open(
        flags.data or "-", TableOptions.of(estimator.get_params() | written), label
    )
    source = _limited(opened, flags)
    if not flags.testonly and (flags.label or flags.final_regressor):
        source.require(label or "--label")
    label = label if label and source.find(label) else None
    if flags.testonly or not label:
        check_settings(Options(audit=flags.audit), pipeline.model.settings)
        if not flags.testonly:
            logs.note("the table has no column of labels, so nothing is learned", "warn")
        return estimator, source, label, False
    apply_update_flags(pipeline, flags)
    options = estimator.options().replace(log=_progress(flags, logs), pass_memory=flags.pass_memory)
    options.metrics = flags.metrics or options.metrics
    saver = _pass_saver(
        flags, lambda new: type(estimator).from_pipeline(new, **estimator.get_params())
    )
    data = LabelledData(Inputs(source, is_partial=True), label, flags.weight)
    pipeline.update(data, options, flags.passes or 1, saver)
    _report(_training_summary(pipeline, pipeline.history[-1:]), pipeline.row_counts, flags, logs)
    return estimator, source, None, True


def _limited(source: TableSource, options: Options) -> TableSource:
    return source if options.examples is None else FirstRows(source, options.examples)


def _label_type(options: Options) -> LabelType:
    """Return the type of label that the flags imply: "class", "number", or "auto" if neither."""
    loss = options.choices().get("loss_function", [options.given.get("loss")])[0]
    names_classes = options.given.keys() & {"binary", "oaa", "ect", "classweight", "scores"}
    if names_classes or wants_probabilities(options) or loss in _CLASS_LOSSES:
        return "class"
    return "number" if loss else "auto"


def _class_weight(options: Options, encoder: TableEncoder) -> dict[Any, float] | None:
    by_name = {str(label): label for label in encoder.classes}
    classes = ", ".join(by_name)
    by_name = {name.removesuffix(".0"): label for name, label in by_name.items()} | by_name
    for name in sorted(dict(options.classweight).keys() - by_name.keys()):
        raise InputError(f"--classweight names '{name}', and the classes are {classes}")
    return {by_name[name]: factor for name, factor in options.classweight} or None


def _pass_saver(
    options: Options, estimator_of: Callable[[Pipeline], LinearEstimator]
) -> Callable[[Pipeline], None] | None:
    """Return the function that saves each pass's model, for ``--save_per_pass``."""
    numbers = itertools.count(1)

    def save(pipeline: Pipeline) -> None:
        path = f"{options.final_regressor}.{next(numbers)}"
        check_outputs([path], inputs_of(options))
        save_estimator(estimator_of(pipeline), path, options)

    return save if options.save_per_pass else None


def save_estimator(estimator: LinearEstimator, path: str, options: Options) -> None:
    if options.predict_only_model:
        model = restore(snapshot(estimator.model_, weights_only=True), can_learn=False)
        pipeline = dataclasses.replace(estimator.pipeline_, model=model)
        estimator = type(estimator).from_pipeline(pipeline, **estimator.get_params())
    estimator.save(path)


def _export(pipeline: Pipeline, names: dict[int, str], options: Options, logs: Logs) -> None:
    """Write the weights in the VW formats that the options ask for, such as ``--readable_model``.

    If the model allows it, the weights are first converted to apply to the unscaled columns.
    """
    if not any(getattr(options, name) for name in MODEL_OUTPUTS if name != "final_regressor"):
        return
    model = pipeline.model
    if options.export_vw or has_raw_units(model, pipeline.preprocessing):
        model = in_raw_units(model, pipeline.preprocessing)
    else:
        logs.note("the weights are for scaled numbers, as this model's cannot be converted", "warn")
    export_weights(options, model, names)


def _describe(estimator: LinearEstimator, source: TableSource, options: Options) -> None:
    """Write the files of ``--export_onnx`` and ``--report``."""
    if options.export_onnx:
        graph = estimator.to_onnx(source).SerializeToString()
        with atomic_output(options.export_onnx) as file:
            file.write(graph)
    if options.report:
        write_page(
            options.report, estimator.to_html(None if estimator.pipeline_.sample else source)
        )


def _report(lines: Iterator[str], counts: RowCounts | None, options: Options, logs: Logs) -> None:
    """Print a summary. Skipped rows are reported even under --quiet."""
    if counts and counts.notes:
        logs.note("\n".join(counts.notes), "error" if counts.skipped else "info")
    for line in () if options.quiet else lines:
        logs.say(line)


def _progress(options: Options, logs: Logs) -> Log:
    """Return a log that shows a line every few seconds, and so none for a quick run."""
    due = time.monotonic() + _PROGRESS_SECONDS

    def show(line: str) -> None:
        nonlocal due
        if time.monotonic() > due:
            due = time.monotonic() + _PROGRESS_SECONDS
            logs.say(line)

    return silent if options.quiet else show


def _summary(pipeline: Pipeline, chosen: Mapping[str, Any], is_one_pass: bool) -> Iterator[str]:
    """Yield the lines of the summary: the columns, the task, the chosen settings and the loss."""
    encoder = pipeline.preprocessing.encoder
    assert encoder and encoder.label
    columns = str(encoder.schema).splitlines()
    yield from columns[:_COLUMNS_SHOWN]
    if len(columns) > _COLUMNS_SHOWN:
        yield f"and {len(columns) - _COLUMNS_SHOWN} more columns"
    task = f"{len(pipeline.classes)} classes" if pipeline.classes else "regression"
    yield f"predicting {encoder.label.name}: {task}"
    if grids := encoder.schema.terms.grids:
        sizes = collections.Counter(map(len, grids))
        yield f"terms: {sizes[1]} curves, {sizes[2]} pairs, {sizes[3]} triples"
    if chosen:
        yield "chose " + ", ".join(f"{name} = {value}" for name, value in chosen.items())
    elif is_one_pass:
        yield "one pass, as the file is large; --passes or --tune may do better"
    yield from _training_summary(pipeline, pipeline.history)


def _training_summary(pipeline: Pipeline, history: list[PassRecord]) -> Iterator[str]:
    """Yield the summary's lines for the row counts, the average loss and the metrics.

    The loss is the best held-out loss or, if nothing was held out, that of the last pass.
    """
    yield str(pipeline.row_counts)
    held_out = [record.held_out_loss for record in history if not math.isnan(record.held_out_loss)]
    if pipeline.row_counts and pipeline.row_counts.learned:
        loss = f"{min(held_out):.6g} h" if held_out else f"{history[-1].loss:.6g}"
        yield f"average loss = {loss} ({pipeline.findings['loss_name']})"
        yield from (f"{name} = {value:.6f}" for name, value in pipeline.findings["metrics"].items())
