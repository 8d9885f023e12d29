"""This module holds `LinearEstimator`, the base of all the estimators on a linear model."""

from __future__ import annotations

import contextlib
import html
import importlib.util
import inspect
import warnings
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from features.errors import InputError
from features.kernels import Array
from features.objects import CATEGORY_MARK, is_frame
from features.tables.encoder import TableEncoder
from features.tables.labels import RowCounts
from features.tables.schema import Schema
from learners.datasets.inputs import Inputs, LabelledData, importances_of, require_count
from learners.datasets.objects import LabelScheme
from learners.datasets.preprocessing import Preprocessing
from learners.estimators.explanations import Explanation
from learners.estimators.pipeline import NO_FINDINGS, VALIDATION_FORMS, Pipeline
from learners.estimators.stored import as_plain_json, hashable, stored_parameters, with_estimator
from learners.estimators.streams import Stream, start_stream
from learners.estimators.terms import NoTerms, TermSummary
from learners.linear import storage
from learners.linear.model import LinearModel
from learners.linear.predictor import Predictions
from learners.linear.settings import Settings
from learners.model import Model, set_parameters
from learners.model_file import StoredModel
from learners.options.parameters import BY_PARAMETER, ParameterOptions
from learners.options.table import Options
from learners.training.passes import PassRecord

if TYPE_CHECKING:
    from onnx import ModelProto

_CHARTS_IN_A_PAGE, _CHARTS_IN_A_NOTEBOOK = 100, 12
_NEED_A_WHOLE_UPDATE = "class_weight", "metrics", "sweep", "tune"


def require_onnx() -> None:
    if not importlib.util.find_spec("onnx"):
        raise InputError("ONNX export needs the package onnx: install Leveret's 'onnx' extra")


class LinearEstimator(Model):
    """`LinearEstimator` is the base of the linear estimators. Fitting gives it a `Pipeline`.

    A subclass sets `scheme` to its `LabelScheme`, and gets its constructor from `with_parameters`.
    """

    kind: ClassVar[str] = storage.KIND
    version: ClassVar[int] = 3  # An earlier release would overlook a table's terms.
    scheme: ClassVar[LabelScheme]
    _pipeline: Pipeline | None = None
    _stream: Stream | None = None
    set_params = set_parameters

    def __init__(self, **parameters: Any) -> None:
        """Do nothing. `with_parameters` replaces this constructor in each subclass."""

    @classmethod
    def from_pipeline(cls, pipeline: Pipeline, **parameters: Any) -> Self:
        """Wrap a trained `Pipeline`, such as one from the command, in a fitted estimator."""
        estimator = cls(**parameters)
        estimator._pipeline = pipeline
        return estimator

    def options(self) -> Options:
        """Return the parameters as options, which is how training takes them."""
        return ParameterOptions.of(vars(self))

    @property
    def is_fitted(self) -> bool:
        return self._pipeline is not None

    @is_fitted.setter
    def is_fitted(self, _value: bool) -> None:
        """Ignore the assignment, since having a pipeline is what makes the estimator fitted.

        scikit-learn forbids `fit` to add a public attribute whose name lacks a final underscore.
        """

    @property
    def pipeline_(self) -> Pipeline:
        """Return the fitted `Pipeline`, which has the preprocessing, the model and the classes."""
        if self._pipeline is None:
            self.require_fitted()
        assert self._pipeline
        return self._pipeline

    @property
    def model_(self) -> LinearModel:
        """Return the `LinearModel`. Its weights apply to the data after preprocessing scales it."""
        return self.pipeline_.model

    @property
    def settings_(self) -> Settings:
        """Return all the settings of the fitted model, with the defaults filled in."""
        return self.pipeline_.model.settings

    @property
    def classes_(self) -> Array:
        """Return the classes, in the order of the scores."""
        if not self.scheme.has_classes:
            raise AttributeError(f"a {type(self).__name__} has no classes")
        return self.pipeline_.class_array

    @property
    def encoder_(self) -> TableEncoder | None:
        """Return the fitted `TableEncoder`, or None if the model was not fitted on a table."""
        return self.pipeline_.preprocessing.encoder

    @property
    def schema_(self) -> Schema | None:
        """Return the `Schema`, with each column's kind, or None if not fitted on a table."""
        return self.pipeline_.preprocessing.schema

    @property
    def row_counts_(self) -> RowCounts | None:
        """Return how many rows of the last training table were learned, unlabelled or skipped."""
        return self.pipeline_.row_counts

    @property
    def label_(self) -> str | None:
        """Return the name of the column of labels."""
        label = self.encoder_ and self.encoder_.label
        return label.name if label else None

    @property
    def n_features_in_(self) -> int:
        if self.schema_:
            return len(self.schema_.columns)
        if not isinstance(width := self.pipeline_.columns, int):
            raise AttributeError("the model was not fitted on columns")
        return width

    @property
    def feature_names_in_(self) -> Array:
        if not self.schema_ or self.schema_.container == "matrix":
            raise AttributeError("the model was not fitted on named columns")
        return np.array(self.schema_.names, object)

    @property
    def history_(self) -> list[PassRecord]:
        """Return the losses of each pass."""
        return self.pipeline_.history

    @property
    def metrics_(self) -> dict[str, float]:
        """Return each metric that ``metrics`` names, measured on held-out data if there was any."""
        return self.pipeline_.findings["metrics"]

    @property
    def best_params_(self) -> dict[str, Any]:
        """Return the parameters that `fit` chose, by itself or in a sweep."""
        return self.pipeline_.findings["best_params"]

    @property
    def trials_(self) -> list[dict[str, Any]]:
        """Return a dict for each set of parameters that `fit` tried, with its held-out loss."""
        return self.pipeline_.findings["trials"]

    def raw_scores(self, X: Any) -> Array:
        """Return the scores by example and class, before any link or clipping, as ``-r`` does."""
        return self.pipeline_.raw_scores(self._predictions(X))

    def top_features(
        self, count: int = 10, X: Any = None, *, shared: Any = None, label: Any = None
    ) -> Explanation:
        """Return the names and weights of the ``count`` strongest features, of either sign.

        A numeric column's weight is per unit of the column, or per day for a date, but it is ranked
        by weight times standard deviation. With several classes, each name ends in its class, as in
        "price[spam]", unless ``label`` picks one class.

        Names come from the training data. A saved model holds only its columns' names, so pass it
        some examples as ``X``, with their ``shared`` features if they are groups of candidates.
        """
        self.pipeline_.settle(self.options())
        return self.pipeline_.top_features(count, X, shared, label, vars(self))

    @property
    def terms_(self) -> list[TermSummary]:
        """Return what each column and each pair of a table adds to the score, strongest first.

        A saved model holds no names of categories. `terms_on` finds them in some data.
        """
        return self.pipeline_.terms()

    def terms_on(self, X: Any) -> list[TermSummary]:
        """Return the terms, with their importances and points taken from the table X."""
        return self.pipeline_.terms(next(self.pipeline_.tables(X, vars(self)), None))

    def to_html(self, X: Any = None) -> str:
        """Return a page that shows the held-out results and the terms. X is as for `terms_on`."""
        from learners.estimators.report import report_on

        terms = self.terms_ if X is None else self.terms_on(X)
        return report_on(self.pipeline_, terms, _CHARTS_IN_A_PAGE)

    def _repr_html_(self) -> str | None:
        """Return the report for a notebook, or None to have the plain `repr` shown."""
        from learners.estimators.report import report_on
        from learners.report.page import has_libraries

        if not (has_libraries() and (terms := getattr(self, "terms_", None))):
            return None
        # A frame keeps the page's style from the notebook.
        page = html.escape(report_on(self.pipeline_, terms, _CHARTS_IN_A_NOTEBOOK))
        style = "width: 100%; height: 40rem; border: 0"
        return f'<iframe sandbox srcdoc="{page}" style="{style}"></iframe>'

    def to_onnx(self, X: Any) -> ModelProto:
        """Return the model in ONNX's form. It knows the categories and ids that occur in X."""
        require_onnx()
        from learners.estimators.onnx_export import to_onnx

        return to_onnx(self.pipeline_, self.pipeline_.tables(X, vars(self)))

    def _fit(self, data: LabelledData, validation: Any = None, client: Any = None) -> Self:
        """Train a new model or, for `partial_fit`, update the current one.

        An error leaves the estimator as it was.
        """
        if data.inputs.is_partial and self._learns_row(data):
            return self
        options = self.options()
        if client is not None:
            options.dask = client
        if data.inputs.is_partial and (options.sweep or options.tune):
            raise InputError("sweep and tune need fit, and cannot go with partial_fit")
        if data.inputs.is_partial and self._stream_if_any():
            return self._learn_each(data)
        if data.inputs.is_partial and self._pipeline:
            self._pipeline.update(data, options)
        else:
            self._pipeline, result = Pipeline.fit(
                self.scheme, data, self._validation(validation), options
            )
            self._stream = None
            for note in result.notes:
                options.log(note)
        if (counts := self._pipeline.row_counts) and counts.notes:
            warnings.warn("\n".join([str(counts), *counts.notes]), stacklevel=3)
        return self

    def _learns_row(self, data: LabelledData) -> bool:
        """Do `partial_fit` quickly and return True, if the data is one ordinary row of a table."""
        rows, labels, weights = data.inputs.X, data.targets, data.sample_weight
        encoder = self._pipeline and self._pipeline.preprocessing.encoder
        if not (encoder and type(rows) is list and len(rows) == 1 and type(rows[0]) is dict):
            return False
        row = rows[0]
        if isinstance(labels, str) and encoder.label and labels == encoder.label.name:
            row = dict(row)
            labels = [row.pop(labels, None)]
        weights = [1.0] if weights is None else weights
        is_one = all(type(given) is list and len(given) == 1 for given in (labels, weights))
        is_plain = row.keys().isdisjoint(encoder.target_names) and not any(
            map(vars(self).get, _NEED_A_WHOLE_UPDATE)
        )
        return is_one and is_plain and self.pipeline_.update_one(row, labels[0], weights[0])

    def _stream_if_any(self) -> Stream | None:
        """Return the `Stream` of a model that `learn_one` started, or None for any other."""
        if not self._stream and self._pipeline and self._pipeline.preprocessing.stream:
            self._stream = Stream(self._pipeline, self.options())
        return self._stream

    def _learn_first(self, x: Any, y: Any, w: float, classes: list[Any]) -> None:
        """Start a stream with its first example. An error leaves the estimator unfitted."""
        self._pipeline = start_stream(self.scheme, self.options(), x, classes)
        try:
            self.learn_one(x, y, w)  # type: ignore[attr-defined]
        except BaseException:
            self._pipeline = self._stream = None
            raise

    def _learn_each(self, data: LabelledData) -> Self:
        """Do `partial_fit` on a model that `learn_one` started."""
        rows, labels = data.inputs.as_dicts(), data.targets
        if labels is None or isinstance(labels, str):
            raise InputError("learn_one started this model, so y must be a list of labels")
        require_count(len(rows), len(labels))
        weights = [1.0] * len(rows)
        if data.sample_weight is not None:
            weights = importances_of(data.sample_weight, len(rows)).tolist()
        for example in zip(rows, labels, weights):
            self.learn_one(*example)  # type: ignore[attr-defined]
        return self

    def _validation(self, validation: Any) -> LabelledData | None:
        if validation is None:
            return None
        parts = validation if type(validation) is tuple else (validation,)
        if not 0 < len(parts) <= 2 + self.scheme.is_grouped:
            raise InputError(VALIDATION_FORMS)
        X, y, shared = (*parts, None, None)[:3]
        return LabelledData(Inputs(X, shared, self.scheme.is_grouped), y)

    def _predictions(self, X: Any, shared: Any = None) -> Predictions:
        return self.pipeline_.predict(X, shared, vars(self))

    def _as_sequence(self, example: Any) -> Any:
        """Return one example, however it is given, as a sequence of one."""
        columns = self.pipeline_.columns
        if hasattr(example, "tocsr") or getattr(example, "ndim", 1) == 2:
            return example if example.ndim == 2 else example.reshape(1, -1)
        if is_frame(example):
            return example
        if hasattr(example, "to_frame") and columns is None and example.index.dtype != int:
            return [example.to_dict()]
        if hasattr(example, "to_frame") and isinstance(columns, list):
            # A row that is taken from a frame forgets which columns were categorical.
            categories = [name for name in example.index if f"{name}{CATEGORY_MARK}" in columns]
            return example.to_frame().T.astype(dict.fromkeys(categories, "category"))
        return [example]

    def _explanation(self, example: Any, label: Any = None) -> Explanation:
        (explanation,) = self.pipeline_.explain(self._as_sequence(example), None, label, vars(self))
        return explanation

    def _learned(self) -> dict[str, Any]:
        """Return the fitted state to save besides the weights, such as classes and history.

        It does not include the names of hashed features.
        """
        pipeline = self.pipeline_
        learned = {"columns": pipeline.columns, "history": pipeline.history, **pipeline.findings}
        with contextlib.suppress(NoTerms):
            if pipeline.sample:
                learned["importances"] = pipeline.term_reader().importances()
        classes = {"classes": pipeline.classes} if self.scheme.has_classes else {}
        return learned | pipeline.preprocessing.to_json() | classes

    def _stored(self) -> StoredModel:
        self.pipeline_.settle(self.options())
        return with_estimator(storage.snapshot(self.model_), self, self._learned())

    def to_stored(self) -> StoredModel:
        return as_plain_json(super().to_stored())

    @classmethod
    def _parameters(cls, stored: StoredModel) -> dict[str, Any]:
        storage.check_stored(stored)
        if "estimator" in stored.settings:
            return stored_parameters(stored, cls)
        settings = storage.settings_of(stored)  # The command has written this model.
        if settings.task not in cls.scheme.tasks:
            raise InputError(f"a {cls.__name__} cannot use this model: open it with learners.load")
        stored_values, accepted = settings.as_dict(), inspect.signature(cls).parameters
        return {
            name: stored_values[option.name]
            for name, (option, parameter) in BY_PARAMETER.items()
            if name in accepted and option.name in stored_values and not parameter.to_options
        }

    @classmethod
    def _migrated(cls, stored: StoredModel, version: int) -> StoredModel:
        """Return an older stored model unchanged, as `TableEncoder.from_json` reads old schemas."""
        return stored

    def _restore(self, stored: StoredModel) -> None:
        model, learned = storage.restore(stored), stored.settings.get("estimator", {})
        classes = self.scheme.classes_of(model) if self.scheme.has_classes else []
        if len(learned.get("classes") or classes) != len(classes):
            raise ValueError("its classes do not fit its weights")
        self._stream = None
        self._pipeline = Pipeline(
            self.scheme,
            model,
            Preprocessing.from_json(learned, model.settings),
            [*map(hashable, learned.get("classes") or classes)],
            learned.get("columns"),
            [PassRecord(*record) for record in learned.get("history", ())],
            {name: learned.get(name, blank) for name, blank in NO_FINDINGS.items()},
        )
