"""``leveret TABLE --label COLUMN``: trains an estimator, or predicts with one."""

from __future__ import annotations

import contextlib
import inspect
import math
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa

from features.errors import InputError
from features.files import rereadable
from features.outputs import atomic_output
from features.tables.cells import guess
from features.tables.columns import Kind
from features.tables.files import TableFile
from features.threads import limit_cores
from learners.epochs import Log, silent
from learners.estimators.classification import LogisticRegression
from learners.estimators.labels import UnknownClass, classes_in
from learners.estimators.loading import load
from learners.estimators.regression import LinearRegressor
from learners.tables.options import check_flags, parameters_from
from learners.tables.predicting import predict_file, wants_probabilities
from learners.tables.process import tune_process
from learners.vw.files import check_files, stream_for_results
from learners.vw.logs import Logs
from learners.vw.sweeping import aligned

_CLASS_LOSSES = ("logistic", "hinge")
_COLUMNS_SHOWN = 40


def run_table(flags: Namespace) -> None:
    check_flags(flags)
    check_files(flags)
    if flags.threads:
        limit_cores(flags.threads)
        pa.set_cpu_count(flags.threads)
    if not flags.dask:
        tune_process()
    log = silent if flags.quiet or flags.driver_output_off else Logs(flags).say
    with contextlib.ExitStack() as stack:
        source = stack.enter_context(rereadable(flags.data or "-"))
        model = _loaded(flags) if flags.initial_regressor else None
        label = flags.label or (model and model.label_)
        file = TableFile(source, [*(model.schema_.names if model else ()), *filter(None, [label])])
        is_labelled = label is not None and file.has(label)
        if not flags.testonly and (flags.label or flags.final_regressor):
            file.require(label or "--label")
        learns = is_labelled and not flags.testonly
        if learns and model:
            model.partial_fit(source, label, sample_weight=flags.weight)
        elif learns:
            model = _fitted(flags, file, log, stack)
        elif not flags.testonly:
            log("the table has no column of labels, so nothing is learned")
        assert model
        paths = flags.predictions, flags.raw_predictions
        outputs = [it and stack.enter_context(atomic_output(it)) for it in paths]
        if any(outputs) or not learns:
            judged = label if is_labelled and not learns else None
            for line in predict_file(model, file, flags, outputs, judged):
                log(line)
        if flags.final_regressor:
            model.save(flags.final_regressor)


def _loaded(flags: Namespace) -> Any:
    model = load(flags.initial_regressor)
    if getattr(model, "schema_", None) is None:
        cause = "the model was not trained on a table's columns, so it reads only VW text"
        raise InputError(cause, flags.initial_regressor)
    return model


def _numeric_labels(file: TableFile, label: str) -> list[Any] | None:
    """The first two, or more, distinct labels; None unless they are numbers."""
    found: dict[Any, None] = {}
    for table in file.tables():
        if guess(table, table.require(label))[0] not in (Kind.NUMBER, Kind.EMPTY):
            return None
        found |= dict.fromkeys(classes_in(table, label, [*found]).distinct)
        if len(found) > 1:
            break
    return [*found]


def _fitted(flags: Namespace, file: TableFile, log: Log, stack: contextlib.ExitStack) -> Any:
    parameters, swept = parameters_from(flags)
    fitting = {"sample_weight": flags.weight}
    if flags.validate:
        fitting["validation"] = stack.enter_context(rereadable(flags.validate))
    if flags.dask:
        from learners.cluster.client import connect

        fitting["client"] = stack.enter_context(connect(flags.dask))

    def fit(kind: Any, **more: Any) -> Any:
        for name in parameters.keys() - inspect.signature(kind).parameters:
            raise InputError(f"{name} does not suit the task of the column '{flags.label}'")
        return kind(**parameters).fit(file.source, flags.label, **fitting, **more)

    model = _fit_task(flags, file, parameters.get("sweep", {}).get("loss"), fit)
    for line in _summary(model, flags):
        log(line)
    if flags.sweep or flags.tune:
        print(*_trials(model, swept), sep="\n", file=stream_for_results(flags))
    return model


def _fit_task(flags: Namespace, file: TableFile, swept_losses: Any, fit: Callable[..., Any]) -> Any:
    """Classes or a regression: as the flags say, or else as the labels suggest."""
    loss = swept_losses[0] if swept_losses else flags.loss_function
    if flags.binary or flags.oaa or wants_probabilities(flags) or loss in _CLASS_LOSSES:
        model = fit(LogisticRegression)
        if len(model.classes_) > (most := flags.oaa or (2 if flags.binary else sys.maxsize)):
            cause = f"the column '{flags.label}' has {len(model.classes_)} classes, and not {most}"
            raise InputError(cause, file.source.name)
        return model
    if loss:
        return fit(LinearRegressor)
    if (numbers := _numeric_labels(file, flags.label)) is None:
        return fit(LogisticRegression)
    if len(numbers) == 2:
        with contextlib.suppress(UnknownClass):  # A third number, further on.
            return fit(LogisticRegression, classes=sorted(numbers))
    return fit(LinearRegressor)


def _summary(model: Any, flags: Namespace) -> Iterator[str]:
    columns, classes = str(model.schema_).splitlines(), getattr(model, "classes_", None)
    yield from columns[:_COLUMNS_SHOWN]
    if len(columns) > _COLUMNS_SHOWN:
        yield f"and {len(columns) - _COLUMNS_SHOWN} more columns"
    task = "regression" if classes is None else f"{len(classes)} classes"
    yield f"predicting {flags.label}: {task}, {model.loss} loss"
    if model.best_params_:
        yield "chose " + ", ".join(f"{name} = {it}" for name, it in model.best_params_.items())
    elif not flags.passes and len(model.history_) == 1:
        yield "one pass, as the file is large; --passes or --tune may do better"
    held_out = [it.held_out_loss for it in model.history_ if not math.isnan(it.held_out_loss)]
    loss = f"{min(held_out):.6g} h" if held_out else f"{model.history_[-1].loss:.6g}"
    yield f"average loss = {loss}"
    yield from (f"{name} = {it:.6f}" for name, it in model.metrics_.items())


def _trials(model: Any, swept: dict[str, str]) -> list[str]:
    """A row for each trial, and the flags of the best."""
    names = list(dict.fromkeys(name for it in model.trials_ for name in it["params"]))
    measures = [it for it in model.trials_[0] if it != "params"]
    rows = [[*(swept.get(it, it) for it in names), *measures, ""]]
    best = {name: it for name, it in model.best_params_.items() if name in names}
    for trial in model.trials_:
        values = [str(trial["params"].get(it, "-")) for it in names]
        rows.append(
            [*values, *(f"{trial[it]:.6g}" for it in measures), "*" * (trial["params"] == best)]
        )
    words = (f"--{swept.get(name, name)} {it}" for name, it in model.best_params_.items())
    return [*aligned(rows), f"best flags: {' '.join(words)}"]
