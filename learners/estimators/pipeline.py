"""This module holds the `Pipeline`, which is all that a linear estimator has learned."""

from __future__ import annotations

import dataclasses
import functools
import math
import os
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from features.errors import InputError
from features.expansion import namespaces_in
from features.files import Source
from features.hashing import CONSTANT_HASH
from features.kernels import Array
from features.objects import Examples, column_hashes, namespace_seeds
from features.tables.assembly import Assembler, Cells, assembler_for
from features.tables.columns import DAY_SECONDS, LEFT_OUT, NUMERIC, Kind
from features.tables.labels import RowCounts, positions_of
from features.tables.one_row import RowEncoder
from features.tables.options import TableOptions
from features.tables.sources import TableSource
from features.tables.table import Table
from features.vw.syntax import LabelKind
from learners.datasets.inputs import Columns, Inputs, LabelledData, TableInputs, require_targets
from learners.datasets.labels import listed_classes
from learners.datasets.objects import LabelScheme, ObjectDataset, settings_for
from learners.datasets.preprocessing import (
    Preprocessing,
    in_raw_units,
    rescaled,
    with_larger_scales,
)
from learners.datasets.training_data import DataNeeds, preprocessed, preprocessed_like
from learners.estimators.explanations import (
    Explanation,
    SeenNames,
    contributions,
    largest_first,
    strongest,
)
from learners.estimators.rows import RowLearner
from learners.estimators.terms import NoTerms, TermReader, TermSummary, sample_of
from learners.estimators.thresholds import Threshold
from learners.linear.data import Data, InFile, InMemory
from learners.linear.lookup import IndexedBatch
from learners.linear.model import LinearModel
from learners.linear.predictor import Predictions, Predictor
from learners.linear.probabilities import class_probabilities
from learners.linear.runner import Runner
from learners.linear.settings import Settings
from learners.logistic import sigmoid
from learners.options.table import Options
from learners.training.configuration import Configuration, FixedDataset, Schedule, require_passes
from learners.training.methods import train
from learners.training.passes import Callbacks, PassRecord, TrainingResult

_UNSCALED_LOSSES = ("poisson", "logistic", "hinge")
_EXAMPLES_TO_FIX_A_NETWORK = 100
#: For a batch with fewer features than this, setting up takes longer than learning.
_FEW_FEATURES = 10_000
#: A `RowLearner` takes at most this many rows. If it took few, the next is made only after a wait.
_MOST_PENDING, _FEW_PENDING, _WAIT = 2000, 4, 32
_ONE_ROW = RowCounts(read=1, learned=1)
NO_FINDINGS: dict[str, Any] = {
    "metrics": {},
    "best_params": {},
    "trials": [],
    "loss_name": "",
    "held_out": None,
    "importances": {},
    "threshold": (),
}
VALIDATION_FORMS = "validation is VW text, a tuple (X, y), or for groups (groups, costs, shared)"


@dataclasses.dataclass
class Pipeline:
    """A `Pipeline` holds a linear model, the preprocessing of its input, and its class labels.

    Several methods take ``reading``, a dict of the estimator's parameters. They use only the
    parameters that say how to parse a table, such as ``csv_separator``.
    """

    scheme: LabelScheme
    model: LinearModel
    preprocessing: Preprocessing
    classes: list[Any]
    columns: Columns
    history: list[PassRecord] = dataclasses.field(default_factory=list)
    #: This has what training found out, such as the metrics and the best parameters.
    findings: dict[str, Any] = dataclasses.field(default_factory=NO_FINDINGS.copy)
    row_counts: RowCounts | None = None
    names: SeenNames = dataclasses.field(default_factory=SeenNames)
    #: These are some rows of the table that `fit` was given, to describe the terms by.
    sample: Cells | None = None

    def __post_init__(self) -> None:
        self._runner: Runner | None = None  # It is kept between small calls of `update`.
        self._rows_to_wait = 0  # So many rows take the usual path before a `RowLearner` is made.
        self._use(self.model, self.preprocessing)

    def _use(self, model: LinearModel, preprocessing: Preprocessing) -> None:
        """Switch to this model and preprocessing, and clear what was cached for the old ones."""
        before, after = self.preprocessing.schema, preprocessing.schema
        if self.sample and before and not (after and after.kinds() == before.kinds()):
            self.sample = None
        self.model, self.preprocessing = model, preprocessing.with_classes(self.classes)
        self._of_thread = threading.local()
        self._text_model: LinearModel | None = None
        self._row_learner: RowLearner | None = None

    @classmethod
    def fit(
        cls,
        scheme: LabelScheme,
        data: LabelledData,
        validation: LabelledData | None,
        options: Options,
        after_pass: Callable[[Pipeline], None] | None = None,
    ) -> tuple[Pipeline, TrainingResult]:
        """Return a new pipeline that has learned the data, and the result of its training."""
        require_targets(data.inputs, data.targets)
        needs = _needs(scheme, options, data.inputs)
        data = preprocessed(data._replace(classes=listed_classes(data.classes) or None), needs)
        if validation:
            validation = preprocessed_like(data, validation, needs)
            if validation.targets is None and not validation.inputs.is_text:
                raise InputError(VALIDATION_FORMS)
            require_targets(validation.inputs, validation.targets)
        dataset = ObjectDataset(scheme, data, options, validation)

        def pipeline_of(model: LinearModel) -> Pipeline:
            examples = dataset.examples_for(model.settings)
            return cls(
                scheme, model, dataset.preprocessing, dataset.classes, examples and examples.columns
            )

        callbacks = _Callbacks(
            options, after_pass and (lambda model: after_pass(pipeline_of(model)))
        )
        result = train(dataset, options, callbacks)
        result = in_label_units(result, data.preprocessing.label_scale)
        pipeline = pipeline_of(result.model)
        pipeline._record(result, data, dataset.examples_for(result.model.settings))
        if schema := dataset.preprocessing.schema:
            assembler = assembler_for(schema, result.model.settings.recipe, False)
            pipeline.sample = sample_of(data.inputs.X, assembler)
        if result.held_out and result.model.task.label_kind == LabelKind.LABELS:
            pipeline.findings["threshold"] = Threshold.best_for(result.held_out)
        if schema and result.held_out:
            units = data.preprocessing.label_centre, data.preprocessing.label_scale
            pipeline.findings["held_out"] = result.held_out.summary(*units)
        return pipeline, result

    def update_one(self, row: dict[Any, Any], label: Any, weight: Any) -> bool:
        """Learn an ordinary row of a table quickly. Return False if it must go through `update`."""
        if not self._row_learner:
            self._rows_to_wait -= 1
            parts = self.model, self.preprocessing, self.classes
            if self._rows_to_wait > 0 or not RowLearner.suits(*parts):
                return False
            self._row_learner, self._rows_to_wait = RowLearner(*parts), 0
        if len(self._row_learner.pending) >= _MOST_PENDING:
            return False
        if (loss := self._row_learner.learn(row, label, weight)) is None:
            self._rows_to_wait = _WAIT * (len(self._row_learner.pending) < _FEW_PENDING)
            return False
        unit = _loss_unit(self.model.settings, self.preprocessing.label_scale)
        self.history.append(PassRecord(loss * unit, math.nan))
        self.row_counts, self._text_model = _ONE_ROW, None
        return True

    def settle(self, options: Options) -> None:
        """Let the schema, the scaling and the names cover the rows that `update_one` learned."""
        if self._row_learner and self._row_learner.pending:
            rows, labels, weights = map(list, zip(*self._row_learner.pending))
            data = LabelledData(Inputs(rows, is_partial=True), labels, weights)
            data = self._preprocessed(data, options)
            self._use(self._model_for(data, options), data.preprocessing)
            settings = self.model.settings
            self.names.remember(data.inputs, data.inputs.examples(settings, False), settings)

    def _preprocessed(self, data: LabelledData, options: Options) -> LabelledData:
        is_established = self.model.state_of("time") >= _EXAMPLES_TO_FIX_A_NETWORK
        needs = _needs(self.scheme, options, data.inputs)._replace(
            before=self.preprocessing,
            keeps_scaling=is_established and self.model.settings.is_nonlinear,
        )
        return preprocessed(data._replace(classes=self.classes or None), needs)

    def update(
        self,
        data: LabelledData,
        options: Options,
        passes: int = 1,
        after_pass: Callable[[Pipeline], None] | None = None,
    ) -> None:
        """Learn more data, in its order. An error leaves the pipeline as it was."""
        require_targets(data.inputs, data.targets)
        require_passes(self.model.settings, passes)
        self.settle(options)
        data = self._preprocessed(data, options)
        if isinstance(data.inputs.X, Table) and not data.inputs.X.row_count:
            self.row_counts = data.count_rows() if data.count_rows else None
            return
        if data.inputs.is_text:
            data = data._replace(preprocessing=self.preprocessing.without_scaling())
        model = self._model_for(data, options)
        settings = model.settings.replace(first_class=int(model.state_of("first_class") != 0))
        dataset = ObjectDataset(self.scheme, data, options)
        dataset.classes, dataset.columns = self.classes, self.columns
        examples, batches = dataset.examples_for(settings), dataset.training_data(settings)
        configuration = Configuration(
            {}, options, settings, Schedule(passes, metrics=options.metrics)
        )

        def report_pass(model: LinearModel) -> None:
            if after_pass:
                after_pass(dataclasses.replace(self, model=model, preprocessing=data.preprocessing))

        callbacks = _Callbacks(options, report_pass)
        checkpoint = callbacks.checkpoint = (
            _Checkpoint(model, batches) if model is self.model else None
        )
        runner = self._runner if self._runner and self._runner.model is model else Runner(model)
        runner.forget()
        self._runner = None
        try:
            self._allow_for_larger_numbers(model, data, checkpoint)
            result = train(FixedDataset(configuration, batches), options, callbacks, runner)
        except BaseException:
            if checkpoint:
                self._use(checkpoint.restored(), self.preprocessing)
            raise
        self._runner = runner if _is_small(batches) else None
        self._use(result.model, data.preprocessing)
        self._record(in_label_units(result, data.preprocessing.label_scale), data, examples)

    def _model_for(self, data: LabelledData, options: Options) -> LinearModel:
        """Return the model to continue training, converted to the new data's preprocessing."""
        before, after = self.preprocessing, data.preprocessing
        if data.inputs.is_text:
            return in_raw_units(self.model, before)
        model = rescaled(self.model, before, after)
        if before.schema and after.schema and before.schema.kinds() != after.schema.kinds():
            old, new = model.settings.recipe, settings_for(options, data.inputs).recipe
            # A column that has turned out to hold text needs n-grams, and perhaps an id for them.
            recipe = old._replace(
                ngrams=new.ngrams,
                skips=new.skips,
                whole_names=new.whole_names,
                interactions=new.interactions,
            )
            if recipe != old:
                return model.copy(0, [model.settings.replace(recipe=recipe)])
        return model

    def _allow_for_larger_numbers(
        self, model: LinearModel, data: LabelledData, checkpoint: _Checkpoint | None
    ) -> None:
        before, after = self.preprocessing.schema, data.inputs.encoder
        if (
            before
            and after
            and (larger := with_larger_scales(model, before, after.schema, data.inputs.X))
        ):
            if checkpoint:
                checkpoint.keep(larger[0])
            model.set_rows(*larger)

    def _record(
        self, result: TrainingResult, data: LabelledData, examples: Examples | None
    ) -> None:
        model = self.model
        if examples is not None and model.settings.recipe.whole_names:
            model.namespaces_seen.update(namespaces_in(examples.batch))
        model.make_room()  # Threads that predict must find the table ready.
        trials = [
            {"params": trial.values, "loss": trial.loss, **trial.metrics}
            | ({} if trial.best_pass is None else {"best_pass": trial.best_pass})
            for trial in result.trials
        ]
        self.history = self.history + result.history
        self.findings = self.findings | {
            "metrics": result.metrics,
            "best_params": dict(result.chosen),
            "trials": trials,
            "loss_name": result.loss_name or _loss_name(model.settings, result),
        }
        self.row_counts = data.count_rows() if data.count_rows else None
        self.names.remember(data.inputs, examples, model.settings)

    def examples(self, X: Any, shared: Any, reading: Mapping[str, Any]) -> Examples | None:
        """Return the features of examples to predict, or None for a file of VW text."""
        inputs = Inputs(X, shared, self.scheme.is_grouped)
        encoder, _, centres, stream = self.preprocessing
        if not inputs.is_vw_text_for(None, encoder):
            if stream:
                return stream.examples(inputs.as_dicts())
            if encoder:
                inputs = TableInputs(encoder, self._table(inputs.X, reading))
            else:
                inputs.require_no_table_file()
                inputs = Inputs(centres.subtracted_from(inputs.X)) if centres else inputs
        return inputs.examples(self.model.settings, False, self.columns)

    def _opened(self, data: Any, reading: Mapping[str, Any]) -> Table | TableSource:
        """Open a table to predict. Every row needs an answer, so none may be skipped."""
        assert self.preprocessing.encoder
        return self.preprocessing.encoder.open(
            data, TableOptions.of(reading)._replace(skip_bad_lines=False)
        )

    def _table(self, data: Any, reading: Mapping[str, Any]) -> Table:
        table = self._opened(Inputs(data).X, reading)
        return table.whole() if isinstance(table, TableSource) else table

    def tables(self, data: Any, reading: Mapping[str, Any]) -> Iterator[Table]:
        """Yield a table in parts, once it is known to have the model's columns."""
        encoder = self.preprocessing.encoder
        if not encoder:
            raise InputError("the model was not fitted on a table")
        opened = self._opened(Inputs(data).X, reading)
        for table in opened.tables() if isinstance(opened, TableSource) else [opened]:
            if table.row_count:
                encoder.schema.check(table, encoder.target_names)
                yield table

    def term_reader(self, table: Table | None = None) -> TermReader:
        """Return a reader of the terms, on some rows of ``table`` or else of the training data."""
        schema, settings = self.preprocessing.schema, self.model.settings
        if not schema or settings.is_nonlinear or not self.model.task.scores_each:
            raise NoTerms("only a table's model without hidden units, factors or --ect has terms")
        sample = sample_of(table, Assembler(schema, settings.recipe)) if table else self.sample
        return TermReader(self.model, self.preprocessing, sample)

    def terms(self, table: Table | None = None) -> list[TermSummary]:
        """Return the terms. Without any rows, they get the importances that were saved."""
        saved = {} if table or self.sample else self.findings.get("importances", {})
        return self.term_reader(table).summaries(saved)

    def predict(self, X: Any, shared: Any = None, reading: Mapping[str, Any] = {}) -> Predictions:
        """Return the `Predictions` for X, which may be in any form that `fit` takes.

        A regression predicts scaled labels, which `unscaled` converts back to the original units.
        """
        if type(X) is list and len(X) == 1 and type(X[0]) is dict and self.preprocessing.encoder:
            row, predictor = getattr(self._of_thread, "row", None) or self._start_one_row()
            if row.encode(X[0]):
                return predictor.predict_one(row.batch)
        (encoder, _, centres, stream), model = self.preprocessing, self.model
        if encoder or centres or stream:
            inputs = Inputs(X)
            X = inputs.X
            if inputs.is_vw_text_for(None, encoder):
                if stream or not self._text_model:  # A stream changes the model in place.
                    self._text_model = in_raw_units(model, self.preprocessing._replace(labels=None))
                model = self._text_model
            elif inputs.is_source and isinstance(
                source := encoder and self._opened(X, reading), TableSource
            ):
                return self._predict_parts(source)
        if (examples := self.examples(X, shared, reading)) is None:
            return Predictor.of(model).predict(InFile(Source(os.fspath(X))))
        examples.batch.labels["target"] = np.nan  # Any labels in VW lines are ignored.
        return Predictor.of(model).predict(InMemory(examples.batch))

    def predict_classes(self, X: Any, reading: Mapping[str, Any]) -> Array:
        """Return each example's predicted class, as the caller's labels spell it."""
        return self.class_array.take(self.class_numbers(self.predict(X, None, reading)))

    def _start_one_row(self) -> tuple[RowEncoder, Predictor]:
        """Create this thread's encoder and predictor for the fast path that predicts one dict."""
        encoder, settings = self.preprocessing.encoder, self.model.settings
        assert encoder
        row = RowEncoder(encoder, settings.recipe, settings.is_nonlinear)
        self._of_thread.row = row, Predictor.of(self.model, threads=1)
        return self._of_thread.row

    def _predict_parts(self, source: TableSource) -> Predictions:
        parts = []
        for table in source.tables():
            if table.dropped_count:
                warnings.warn("\n".join(map(str, table.notes)), stacklevel=5)
            parts.append(self.predict(table)[:2])
        outcomes, scores = map(np.concatenate, zip(*parts))
        return Predictions(outcomes, scores, np.arange(len(scores) + 1))

    def unscaled(self, numbers: Array) -> Array:
        """Return a regression's scores or predictions in the units of its labels."""
        numbers, labels = numbers.astype(np.float64, copy=False), self.preprocessing.labels
        return numbers * labels.scale + labels.centre if labels else numbers

    def raw_scores(self, predictions: Predictions) -> Array:
        """Return the scores by example and class, before any link or clipping."""
        if not self.model.task.scores_each:
            raise InputError("a tournament (--ect) chooses a class without scoring each")
        return self.unscaled(predictions.scores)

    def probabilities(self, predictions: Predictions) -> Array:
        """Return the probabilities, with a row for each example and a column for each class.

        In a multilabel model the labels are independent, so a row need not sum to 1.
        """
        scores, task = self.raw_scores(predictions), self.model.task
        if task.label_kind == LabelKind.LABELS:
            return sigmoid(scores)
        return class_probabilities(scores, task.settings.softmax, task.has_one_score)

    def chosen_labels(self, predictions: Predictions) -> Array:
        """Return whether a multilabel model predicts each label, by example and label."""
        return Threshold(*self.findings.get("threshold", ())).chosen(self.raw_scores(predictions))

    def top_classes(self, X: Any, count: int, reading: Mapping[str, Any]) -> Array:
        """Return each example's ``count`` best classes, or all if there are fewer, best first."""
        if not isinstance(count, int | np.integer) or count < 1:
            raise InputError(f"k must be a whole number of 1 or more, not {count!r}")
        scores, task = self.raw_scores(self.predict(X, None, reading)), self.model.task
        if task.has_one_score:
            scores = scores * [0, 1]
        costs = scores if task.label_kind == LabelKind.COSTS else -scores
        return self.class_array[np.argsort(costs, axis=1, kind="stable")[:, :count]]

    def class_numbers(self, predictions: Predictions) -> Array:
        """Return the position in `classes` of each example's predicted class."""
        if self.model.task.has_one_score:
            return (predictions.scores[:, 0] > 0).view(np.int8)
        return (predictions.outcomes["prediction"] - predictions.outcomes["first_class"]).astype(
            int
        )

    @functools.cached_property
    def class_array(self) -> Array:
        """Return the classes as an array.

        Its dtype is object, unless the classes are all ints, all floats or all strings.
        """
        types = set(map(type, self.classes))
        is_plain = len(types) == 1 and issubclass(types.pop(), (int, float, str))
        return np.array(self.classes) if is_plain else np.fromiter(self.classes, object)

    def coefficients(self, width: int) -> tuple[Array, Array]:
        """Return the coefficients and the intercepts, converted to apply to unscaled data.

        The coefficients have a row for each of the model's scores, and a column for each of the
        data's ``width`` columns. There is one intercept for each score.
        """
        settings, schema = self.model.settings, self.preprocessing.schema
        if settings.reductions or settings.recipe.interactions or not self.model.task.scores_each:
            raise AttributeError("only a linear model without interactions has coefficients")
        model = rescaled(self.model, self.preprocessing, Preprocessing())
        if schema:
            weights = model.weights_of(namespace_seeds(schema.names, settings.recipe))
            weights[~np.isin(range(width), schema.positions(Kind.NUMBER, Kind.BOOLEAN))] = np.nan
            weights[schema.positions(Kind.EMPTY, *LEFT_OUT)] = 0
        else:
            weights = model.weights_of(column_hashes(np.arange(width), width, settings.recipe))
        (intercepts,) = model.weights_of(np.array([CONSTANT_HASH], np.uint32))
        return weights.T.astype(float), intercepts.astype(float)

    def _weights(self, label: Any, slots: Array) -> Array:
        """Return the weights at these hash slots for class ``label``. None means all classes."""
        settings, task = self.model.settings, self.model.task
        if settings.weight_count != settings.classes or not task.scores_each:
            raise InputError("only a linear model's score is a sum of its features' weights")
        weights = self.model.weights_of(slots)
        if label is None or not self.classes:
            return weights
        (position,) = positions_of([label], self.classes)
        return weights * (2 * position - 1) if task.has_one_score else weights[:, [position]]

    def explain(
        self, X: Any, shared: Any, label: Any, reading: Mapping[str, Any]
    ) -> list[Explanation]:
        """Return each feature's contribution to the score of ``label``, for the one example in X.

        The result has an `Explanation` for each candidate, or just one if X has no candidates.
        """
        preprocessing = self.preprocessing
        if any(preprocessing._replace(labels=None)) and Inputs(X).is_text:
            raise InputError("the model was fitted on columns: give explain one of their rows")
        weights_of, explanations = functools.partial(self._weights, label), []
        encoder, settings = preprocessing.encoder, self.model.settings
        examples: Examples | None
        zeros = {}
        if encoder and encoder.schema.terms.grids:
            examples = encoder.examples(self._table(X, reading), settings.recipe, by_column=True)
            # A column whose value is 0 has no feature, but is listed all the same.
            zeros = {encoder.schema.names[at]: 0.0 for at in encoder.schema.positions(*NUMERIC)}
        else:
            examples = self.examples(X, shared, reading)
        for scaled in contributions(settings, examples, weights_of):
            parts = {name: part * preprocessing.label_scale for name, part in scaled.items()}
            if preprocessing.label_centre:
                parts["Constant"] += preprocessing.label_centre
            explanations.append(largest_first(zeros | parts))
        return explanations

    def top_features(
        self, count: int, X: Any, shared: Any, label: Any, reading: Mapping[str, Any]
    ) -> Explanation:
        """Return the strongest features, with their weights in the units of the data."""
        schema, preprocessing, units = self.preprocessing.schema, self.preprocessing, {}
        if X is None and schema and schema.is_all_numbers():
            X = schema.examples_of_numbers()
        for column, scale in zip(schema.columns, schema.scaling.scale) if schema else ():
            units[column.name] = scale / (DAY_SECONDS if column.kind == Kind.DATE else 1)
        if stream := preprocessing.stream:
            units = dict(zip(stream.names, 1 / stream.moments["factor"].clip(1e-300)))
        data = None if X is None else self.examples(X, shared, reading) or X
        names = self.names.by_slot(self.model.settings, self.columns, data)
        if schema and schema.terms.grids:  # One node's weight says nothing by itself.
            first, count = schema.terms.first_hash, schema.terms.node_offsets()[-1]
            slots = self.model.index.slot_count
            names = {slot: name for slot, name in names.items() if (slot - first) % slots >= count}
        suffixes: Sequence[str] = [f"[{name}]" for name in self.classes]
        if label is not None or self.model.task.has_one_score or not suffixes:
            suffixes = [""]
        listed = []
        for name, suffix, weight in strongest(
            names, functools.partial(self._weights, label), count, suffixes
        ):
            weight *= preprocessing.label_scale / np.prod(
                [units.get(part, 1) for part in name.split("*")]
            )
            listed.append(
                (name + suffix, float(weight + preprocessing.label_centre * (name == "Constant")))
            )
        return listed


def _needs(scheme: LabelScheme, options: Options, inputs: Inputs) -> DataNeeds:
    """Return how to preprocess the data. All of a sweep's trials share one preprocessing."""
    swept = options.choices() if options.sweep and not inputs.is_partial else {}
    trials = [options.varied({name: value}) for name in swept for value in swept[name]] or [options]
    # A limit or a first weight is in the labels' own units, so they must keep those.
    in_units = {"min_prediction", "max_prediction", "initial_constant"}
    keeps_units = any(
        trial.loss in _UNSCALED_LOSSES or in_units & {*trial.given} for trial in trials
    )
    return DataNeeds(
        TableOptions.of(options.given | {"ignore": options.ignored_columns}),
        scheme.label_type,
        class_weight=options.class_weight,
        scales_labels=scheme.label_type == "number" and not keeps_units,
        centres=all(trial.has_constant for trial in trials),
        has_interactions=any(
            trial.interactions or trial.ngram not in ((), ("1",)) for trial in trials
        ),
        scales_exactly=options.passes is None and not inputs.is_partial,
        shuffle_seed=options.random_seed if options.shuffle else None,
    )


def _loss_unit(settings: Settings, label_scale: float) -> float:
    return label_scale if settings.loss == "quantile" else label_scale**2


def in_label_units(result: TrainingResult, label_scale: float) -> TrainingResult:
    """Convert a result's losses, RMSE and MAE from scaled labels back to the labels' own units."""
    if label_scale == 1:
        return result
    unit = _loss_unit(result.model.settings, label_scale)

    def errors(metrics: dict[str, float]) -> dict[str, float]:
        return metrics | {
            name: metrics[name] * label_scale for name in metrics.keys() & {"rmse", "mae"}
        }

    return result._replace(
        history=[PassRecord(*(loss * unit for loss in record)) for record in result.history],
        metrics=errors(result.metrics),
        trials=tuple(
            trial._replace(loss=trial.loss * unit, metrics=errors(trial.metrics))
            for trial in result.trials
        ),
    )


def _loss_name(settings: Settings, result: TrainingResult) -> str:
    """Return the name of the loss that training reports, such as "log loss" or "error rate".

    As in VW, online multiclass training reports the error rate, whatever loss it minimises.
    """
    is_solved = result.trial is None
    if not is_solved and (settings.task != "scalar" or settings.binary):
        return "error rate" if settings.task in ("scalar", "oaa", "ect") else "cost"
    poisson = "half the Poisson deviance" if is_solved else "Poisson deviance"
    names = {"logistic": "log loss", "squared": "squared error", "poisson": poisson}
    return names.get(settings.loss, f"{settings.loss} loss")


def _is_small(data: Data) -> bool:
    return isinstance(data, InMemory) and len(data.batch.hashes) <= _FEW_FEATURES


class _Checkpoint:
    """A `_Checkpoint` lets a model be rolled back if an update fails.

    For a batch that is smaller than the model, it saves only the rows of weights that the batch
    touches. Otherwise it copies the model.
    """

    def __init__(self, model: LinearModel, data: Data) -> None:
        is_smaller = isinstance(data, InMemory) and len(data.batch.hashes) < model.index.row_count
        self._is_copy = model.rule.couples_classes() or not (is_smaller or _is_small(data))
        self._model = model.copy() if self._is_copy else model
        self._state, self._normalisers = self._model.state.copy(), model.normalisers.copy()
        self._parts: list[tuple[Array, Array]] = []

    def keep(self, rows: Array) -> None:
        """Remember the rows of the model's table that are about to change."""
        if not self._is_copy:
            self._parts.append((rows.copy(), self._model.get_rows(rows)))

    def restored(self) -> LinearModel:
        for rows, values in reversed(self._parts):
            self._model.set_rows(rows, values)
        self._model.state[:], self._model.normalisers[:] = self._state, self._normalisers
        return self._model


class _Callbacks(Callbacks):
    """These callbacks update a `_Checkpoint` before each batch, and report each pass.

    After a pass, they log its progress, and call ``on_model`` with the model.
    """

    checkpoint: _Checkpoint | None = None

    def __init__(self, options: Options, on_model: Callable[[LinearModel], None] | None) -> None:
        super().__init__(options.log)
        self._on_model = on_model

    def before_batch(self, indexed: IndexedBatch) -> None:
        if self.checkpoint:
            self.checkpoint.keep(indexed.lookup.rows[: len(indexed.batch.hashes)])

    def after_pass(self, progress: str, model: LinearModel) -> None:
        self.log(progress)
        if self._on_model:
            self._on_model(model)
