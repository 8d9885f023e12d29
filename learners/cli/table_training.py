"""``leveret TABLE --label COLUMN``: trains an estimator, or predicts with one.

From the command's flags to an estimator's parameters.
"""

from __future__ import annotations

import contextlib
import csv
import inspect
import math
import sys
import time
import warnings
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from features.errors import InputError
from features.memory import recycle_freed_memory
from features.outputs import text_output
from features.tables.columns import Kind
from features.tables.encoder import TableEncoder, Targets
from features.tables.formats import open_source
from features.tables.labels import LabelType, RowCounts
from features.tables.options import DEFAULT_BINS, INPUT_OPTIONS, TableOptions
from features.tables.sources import TableSource
from features.threads import limit_cores
from learners.cli.sweeps import aligned, swept_choices, swept_words
from learners.cli.table_predictions import predict_file, wants_probabilities
from learners.epochs import Log, silent
from learners.estimators.classification import LogisticRegression
from learners.estimators.linear import LinearEstimator
from learners.estimators.loading import load
from learners.estimators.regression import LinearRegressor
from learners.linear.rules import RULES
from learners.linear.settings import SWITCHES, WHOLE_PASS
from learners.vw.files import check_files, stream_for_results
from learners.vw.flags import parse_flags
from learners.vw.logs import Logs

#: Flags, and the parameters that take their values.
PARAMETERS = {
    **{it: it for it in ("passes", "learning_rate", "power_t", "l1", "l2", "quantile_tau")},
    **{it: it for it in ("holdout_period", "metrics", "pass_memory")},
    **{
        "bit_precision": "bits",
        "loss_function": "loss",
        "random_seed": "seed",
        "nn": "hidden_units",
    },
}
_UPDATES = ("sgd", *SWITCHES, *(name for name, text in RULES.items() if text))
_CROSSES = ("quadratic", "cubic", "interactions")
_FOR_TRAINING = {
    *(*PARAMETERS, *_UPDATES, *_CROSSES, "minibatch", "noconstant", "ngram", "skips"),
    *("categorical", "text", "bins", "ignore", "sweep", "tune", "validate", "dask", "inpass"),
} - {"metrics"}
_OTHERS = {
    *(*INPUT_OPTIONS, "missing"),
    *("data", "label", "weight", "csv", "binary", "oaa", "metrics", "threads", "quiet"),
    *("initial_regressor", "final_regressor", "testonly", "predictions", "raw_predictions"),
    *(
        "probabilities",
        "link",
        "holdout_off",
        "driver_output_off",
        "driver_output",
        "log_level",
        "log_output",
        "limit_output",
    ),
    *("cache", "kill_cache", "compressed", "save_resume", "sparse_weights", "strict_parse"),
}


def check_flags(flags: Namespace) -> None:
    """Refuse those that would have no effect."""
    absent = vars(parse_flags([]))
    for name in (name for name, it in vars(flags).items() if it != absent.get(name)):
        if name not in _FOR_TRAINING | _OTHERS:
            raise InputError(f"--{name} is for VW text, and cannot go with a table")
        if name in _FOR_TRAINING and flags.initial_regressor and not flags.testonly:
            raise InputError(f"--{name} cannot go with -i, as the model of a table has its own")
    if flags.link not in (None, "identity", "logistic"):
        raise InputError("for a table, the link follows from --loss_function")
    if flags.testonly and not flags.initial_regressor:
        raise InputError("-t needs a model: give -i")
    if not (flags.initial_regressor or flags.label):
        cause = "to learn from a table, name the column to predict with --label COLUMN"
        raise InputError(cause, flags.data)


def _names(listed: str | None) -> list[str]:
    """Return the names in a list with commas. A name that has a comma is written in quotes."""
    names = next(csv.reader([" ".join((listed or "").splitlines())], skipinitialspace=True), [])
    return [name.strip() for name in names if name.strip()]


def _as_typed(ids: str) -> str:
    """Return the text of an argument that was taken for namespaces, one for each byte."""
    return ids.encode("latin-1").decode(errors="replace")


def _interaction(ids: str) -> list[str] | str:
    """Return the names, if they have commas between them, or else VW's first letters."""
    return _names(_as_typed(ids)) if "," in ids else ids


def _count(flag: str, text: str) -> int:
    if not text.isdecimal():
        raise InputError(f"for a table, --{flag} takes a whole number, and not '{text}'")
    return int(text)


def _plain_parameters(flags: Namespace) -> dict[str, Any]:
    bins = (
        it.rpartition(":") if ":" in it else (it, "", f"{DEFAULT_BINS}")
        for it in _names(flags.bins)
    )
    given = {name: getattr(flags, flag) for flag, name in PARAMETERS.items()} | {
        "update": "+".join(it for it in _UPDATES if getattr(flags, it, None)) or "default",
        "minibatch": "all" if flags.minibatch == WHOLE_PASS else flags.minibatch,
        "constant": not flags.noconstant,
        "ngrams": _count("ngram", flags.ngram[-1]) if flags.ngram else None,
        "skips": _count("skips", flags.skips[-1]) if flags.skips else 0,
        "interactions": [_interaction(it) for flag in _CROSSES for it in getattr(flags, flag)],
        "categorical": _names(flags.categorical),
        "text": _names(flags.text),
        "ignore": [name for ids in flags.ignore for name in _names(_as_typed(ids))],
        "missing": None if flags.missing is None else _names(flags.missing),
        "bins": {name: _count("bins", count) for name, _, count in bins},
        "tune": flags.tune,
        "holdout_period": None if flags.holdout_off else flags.holdout_period,
    }
    return {name: it for name, it in given.items() if it is not None}


def table_options(flags: Namespace, model: Any = None) -> TableOptions:
    """Return how to read the table. With a ``model``, the flags say only how it is written."""
    given = _plain_parameters(flags)
    if model:
        given = model.get_params() | {"missing": given.get("missing")}
    given |= {name: getattr(flags, name) for name in INPUT_OPTIONS}
    header = next(csv.reader([flags.csv_header]), None) if flags.csv_header else None
    return TableOptions.of(given | {"csv_header": header})


def parameters_from(flags: Namespace) -> tuple[dict[str, Any], dict[str, str]]:
    """The parameters; and for each one that is swept, its flag."""
    parameters, sweep, swept = _plain_parameters(flags), dict[str, list[Any]](), {}
    blank = _plain_parameters(parse_flags([]))
    for flag, values in swept_choices(flags.sweep).items():
        tries = [
            _plain_parameters(parse_flags([*swept_words(flag, it), "-d", "-"])) for it in values
        ]
        changed = {name for each in tries for name, it in each.items() if it != blank.get(name)}
        if len(changed) != 1:
            raise InputError(f"--{flag} cannot be swept on a table")
        name = changed.pop()
        sweep[name], swept[name] = [it.get(name) for it in tries], flag
    return parameters | ({"sweep": sweep} if sweep else {}), swept


_CLASS_LOSSES = ("logistic", "hinge")
_COLUMNS_SHOWN = 40
_PROGRESS_SECONDS = 3


def run_table(flags: Namespace) -> None:
    check_flags(flags)
    check_files(flags)
    if flags.threads:
        limit_cores(flags.threads)
        pa.set_cpu_count(flags.threads)
    recycle_freed_memory()
    logs, data = Logs(flags), flags.data or "-"
    with contextlib.ExitStack() as stack:
        if flags.initial_regressor:
            model, encoder = _loaded(flags.initial_regressor)
            label = flags.label or model.label_
            source = encoder.open(data, table_options(flags, model), label)
            assert isinstance(source, TableSource)
            if not flags.testonly and (flags.label or flags.final_regressor):
                source.require(label or "--label")
            label = label if label and source.find(label) else None
            if learns := bool(label and not flags.testonly):
                model.log = _progress(flags, logs)
                with warnings.catch_warnings(action="ignore"):  # The report has the skipped rows.
                    model.partial_fit(source, label, sample_weight=flags.weight)
                _report(_training_summary(model), model.row_counts_, flags, logs)
            elif not flags.testonly:
                logs.note("the table has no column of labels, so nothing is learned", "warn")
        else:
            label, learns, weight = flags.label, True, [flags.weight] if flags.weight else []
            source = open_source(data, table_options(flags), weight, label)
            model = _fitted(flags, source, logs, stack)
        paths = flags.predictions, flags.raw_predictions
        outputs = [path and stack.enter_context(text_output(path)) for path in paths]
        if any(outputs) or not learns:
            summary, counts = predict_file(model, source, flags, outputs, None if learns else label)
            if not learns:
                _report(summary, counts, flags, logs)
        # The model comes last, so that a failure of any other output leaves the old one.
        for output in (*filter(None, outputs), sys.stdout):
            output.flush()
        if flags.final_regressor:
            model.save(flags.final_regressor)


def _report(lines: Iterator[str], counts: RowCounts | None, flags: Namespace, logs: Logs) -> None:
    """Print a summary. Rows that were skipped are told of even under --quiet."""
    if counts and counts.notes:
        logs.note("\n".join(counts.notes), "error" if counts.skipped else "info")
    for line in () if flags.quiet else lines:
        logs.say(line)


def _progress(flags: Namespace, logs: Logs) -> Log:
    """Return a log that shows a line every few seconds, and so none for a quick run."""
    due = time.monotonic() + _PROGRESS_SECONDS

    def show(line: str) -> None:
        nonlocal due
        if time.monotonic() > due:
            due = time.monotonic() + _PROGRESS_SECONDS
            logs.say(line)

    return silent if flags.quiet else show


def _loaded(path: str) -> tuple[Any, TableEncoder]:
    model = load(path)
    if (encoder := getattr(model, "encoder_", None)) is None:
        cause = "the model was not trained on a table's columns, so it reads only VW text"
        raise InputError(cause, path)
    return model, encoder


def _label_type(flags: Namespace, parameters: dict[str, Any]) -> LabelType:
    """Return what the flags say of the labels: classes, numbers, or nothing."""
    loss = parameters.get("sweep", {}).get("loss", [flags.loss_function])[0]
    if flags.binary or flags.oaa or wants_probabilities(flags) or loss in _CLASS_LOSSES:
        return "class"
    return "number" if loss else "auto"


def _fitted(flags: Namespace, source: TableSource, logs: Logs, stack: contextlib.ExitStack) -> Any:
    parameters, swept = parameters_from(flags)
    targets = Targets(flags.label, flags.weight, _label_type(flags, parameters))
    training = TableEncoder.fit(source, targets)
    assert training and training.encoder.label
    encoder = training.encoder
    if len(encoder.classes) > (most := flags.oaa or (2 if flags.binary else sys.maxsize)):
        cause = f"the column '{flags.label}' has {len(encoder.classes)} classes, and not {most}"
        raise InputError(cause, source.name)
    is_regression = training.encoder.label.kind == Kind.NUMBER
    estimator = LinearRegressor if is_regression else LogisticRegression
    for name in parameters.keys() - inspect.signature(estimator).parameters:
        raise InputError(f"{name} does not suit the task of the column '{flags.label}'")
    validation = flags.validate and encoder.open(flags.validate, source.options)
    client = None
    if flags.dask:
        from learners.cluster import connect

        client = stack.enter_context(connect(flags.dask))
    model = estimator(**parameters, log=_progress(flags, logs))
    model.fit(training, flags.label, validation=validation, client=client)
    _report(_summary(model, streams=bool(training.source)), model.row_counts_, flags, logs)
    if flags.sweep or flags.tune:
        print(*_trials(model, swept), sep="\n", file=stream_for_results(flags))
    return model


def _summary(model: Any, streams: bool) -> Iterator[str]:
    columns, classes = str(model.schema_).splitlines(), getattr(model, "classes_", None)
    yield from columns[:_COLUMNS_SHOWN]
    if len(columns) > _COLUMNS_SHOWN:
        yield f"and {len(columns) - _COLUMNS_SHOWN} more columns"
    task = "regression" if classes is None else f"{len(classes)} classes"
    yield f"predicting {model.label_}: {task}"
    if model.best_params_:
        yield "chose " + ", ".join(
            f"{name} = {value}" for name, value in model.best_params_.items()
        )
    elif streams and model.passes is None:
        yield "one pass, as the file is large; --passes or --tune may do better"
    yield from _training_summary(model, model.history_)


def _training_summary(model: LinearEstimator, history: Any = None) -> Iterator[str]:
    """Yield the counts of the rows, and the loss of the ``history``, or else of the last pass."""
    yield str(model.row_counts_)
    history = history or model.history_[-1:]
    held_out = [record.held_out_loss for record in history if not math.isnan(record.held_out_loss)]
    if model.row_counts_ and model.row_counts_.learned:
        loss = f"{min(held_out):.6g} h" if held_out else f"{history[-1].loss:.6g}"
        yield f"average loss = {loss} ({model.loss_name_})"
        yield from (f"{name} = {value:.6f}" for name, value in model.metrics_.items())


def _trials(model: LinearEstimator, swept: dict[str, str]) -> list[str]:
    """Return a row for each trial, and the flags of the best."""
    names = list(dict.fromkeys(name for trial in model.trials_ for name in trial["params"]))
    measures = [name for name in model.trials_[0] if name != "params"]
    rows = [[*(swept.get(name, name) for name in names), *measures, ""]]
    best = {name: value for name, value in model.best_params_.items() if name in names}
    for trial in model.trials_:
        values = [str(trial["params"].get(name, "-")) for name in names]
        results = [f"{trial[name]:.6g}" for name in measures]
        rows.append([*values, *results, "*" * (trial["params"] == best)])
    words = (f"--{swept.get(name, name)} {value}" for name, value in model.best_params_.items())
    return [*aligned(rows), f"best flags: {' '.join(words)}"]
