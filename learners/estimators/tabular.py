"""Estimators whose example is one row: they learn a schema from a table, and read all by it."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from features.errors import InputError
from features.kernels import Array
from features.objects import Examples
from features.recipe import Recipe
from features.tables.columns import DAY_SECONDS, NESTED, Kind
from features.tables.schema import DEFAULT_BINS, Hints, Schema
from learners.estimators.base import plain
from learners.estimators.inputs import Inputs, Labelled
from learners.estimators.labels import CodedLabels, TargetKind
from learners.estimators.linear import LinearEstimator, as_one
from learners.estimators.one_row import RowScorer
from learners.estimators.surveying import Misjudged, Survey
from learners.linear.model import LinearModel
from learners.linear.preprocessing import Preprocessing, in_raw_units, rescaled
from learners.model_file import StoredModel

_UNSCALED_LOSSES = ("poisson", "logistic", "hinge")
_EXAMPLES_TO_FIX_A_NETWORK = 100
_MOST_CROSSED_WITH_PARTS = 5


def _spelled_out(interactions: Any, schema: Schema) -> Any:
    """In the schema's spelling. A product of centred numbers also needs those of its parts."""
    if isinstance(interactions, str):
        return interactions
    numbers = {schema.columns[at].name for at in schema.places(Kind.NUMBER, Kind.DATE)}
    listed: list[Any] = []
    for given in interactions:
        if isinstance(given, str):
            listed.append(given)
            continue
        listed.append(names := tuple(schema.spelling_of(str(it)) for it in given))
        if numbers & {*names} and len(names) <= _MOST_CROSSED_WITH_PARTS:
            for size in range(2, len(names)):
                listed += itertools.combinations(names, size)
    return list(dict.fromkeys(listed))


def _names(given: Any) -> tuple[str, ...]:
    """Of one column, of several, or of none."""
    if isinstance(given, (str, int)):
        return (str(given),)
    return () if given is None else tuple(map(str, given))


@dataclass(kw_only=True, eq=False)
class RowEstimator(LinearEstimator):
    _manual: ClassVar[str] = """
    For a table, y and ``sample_weight`` may be names of its columns. See `schema_` for the guesses
    that these override:

    categorical, text: columns of categories, and columns to split into words.
    bins: numbers to cut into quantile bins too, as in ``["age"]``, ``{"age": 5}`` or, with the
        edges, ``{"age": [18, 65]}``.
    """
    _target_kind: ClassVar[TargetKind] = None

    categorical: Sequence[Any] = ()
    text: Sequence[Any] = ()
    bins: Sequence[Any] | Mapping[Any, Any] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        self._use(Preprocessing())

    def _use(self, preprocessing: Preprocessing) -> None:
        self._preprocessing, self._of_thread = preprocessing, threading.local()
        self._derived: dict[str, Any] = {}  # From the fitted model, when first needed.

    @property
    def schema_(self) -> Schema | None:
        """What each column was taken for; None unless the model was fitted on a table."""
        self.require_fitted()
        return self._preprocessing.schema

    @property
    def label_unit_(self) -> float:
        """Of a regression, the size of a usual difference between its labels; or else 1."""
        labels = self._preprocessing.labels
        return (labels and labels.variance.item() ** 0.5) or self._preprocessing.label_scale

    @property
    def label_(self) -> str | None:
        """The name of the column of labels."""
        self.require_fitted()
        return self._preprocessing.label_column

    @property
    def n_features_in_(self) -> int:
        if not (self.schema_ or isinstance(self._columns, int)):
            raise AttributeError("the model was not fitted on columns")
        return len(self.schema_.columns) if self.schema_ else self._columns  # type: ignore[return-value]

    @property
    def feature_names_in_(self) -> Array:
        if not self.schema_ or self.schema_.container == "matrix":
            raise AttributeError("the model was not fitted on named columns")
        return np.array(self.schema_.names, object)

    def _hints(self) -> Hints:
        bins = self.bins
        if not isinstance(bins, Mapping):
            bins = dict.fromkeys(_names(bins), DEFAULT_BINS)
        by_name = {str(name): plain(it) for name, it in bins.items()}
        return Hints(_names(self.categorical), _names(self.text), by_name, centres=self.constant)

    def _survey(self, given: Labelled) -> Survey:
        goes_on = given.inputs.is_partial and self.is_fitted
        is_established = goes_on and self.model_.state_of("time") >= _EXAMPLES_TO_FIX_A_NETWORK
        return Survey(
            given._replace(classes=self._classes if goes_on and self._classes else given.classes),
            self._hints(),
            self._target_kind,
            scales_labels=self._target_kind == "number" and self.loss not in _UNSCALED_LOSSES,
            class_weight=getattr(self, "class_weight", None),
            before=self._preprocessing if goes_on else None,
            is_exact=self.passes is None and not given.inputs.is_partial,
            keeps_scaling=is_established and self.settings_.is_flat,
        )

    def _train(self, given: Labelled, client: Any, validation: Any) -> None:
        survey = self._survey(given)
        # One pass goes by a file's first rows, and starts again if they turn out to mislead.
        is_thorough = bool(client or self.sweep or self.tune or (self.passes or 1) != 1)
        try:
            super()._train(given := survey.run(is_thorough), client, validation)
        except Misjudged:
            super()._train(given := survey.run(is_thorough=True), client, validation)
        finally:  # After a failure too, since a copy may have taken the model's place.
            self._use(self._preprocessing)
        self._use(given.preprocessing)

    def _read_like(self, training: Labelled, other: Labelled) -> Labelled:
        if other.inputs.is_text and (
            training.preprocessing.schema or training.preprocessing.labels
        ):
            raise InputError("the validation data must be like the training data, not VW text")
        classes = training.targets.distinct if isinstance(training.targets, CodedLabels) else None
        other = other._replace(classes=classes if training.classes is None else training.classes)
        return self._survey(other).read_like(training.preprocessing, training.class_factors)

    def _model_for(self, given: Labelled) -> LinearModel:
        before, after = self._preprocessing, given.preprocessing
        if given.inputs.is_text:
            return in_raw_units(self.model_, before)
        model = rescaled(self.model_, before, after)
        if before.schema and after.schema and before.schema.kinds() != after.schema.kinds():
            recipe = self._update_settings(given.inputs).recipe._replace(
                hash_all=model.settings.recipe.hash_all
            )
            if recipe != model.settings.recipe:
                return model.copy(0, [model.settings._replace(recipe=recipe)])
        return model

    def _recipe(self, inputs: Inputs) -> Recipe:
        """Interactions name columns, and only the columns that hold words get n-grams."""
        if not (schema := inputs.schema):
            return super()._recipe(inputs)
        recipe = self._recipe_of(inputs, _spelled_out(self.interactions, schema), 1, 0)
        longest = {Kind.TEXT: 2}
        if self.ngrams is not None:
            longest = dict.fromkeys((Kind.TEXT, *NESTED), self.ngrams)
        letters = [recipe.namespace_id(it.name) for it in schema.columns]
        for column, letter in zip(schema.columns, letters):
            if longest.get(column.kind, 1) != 1:
                if letters.count(letter) > 1 or chr(letter) in " 0123456789":
                    recipe = recipe._replace(whole_names=(*recipe.whole_names, column.name))
                recipe.check()
                own = chr(recipe.namespace_id(column.name))
                recipe = recipe._replace(
                    ngrams=(*recipe.ngrams, f"{own}{longest[column.kind]}"),
                    skips=recipe.skips + (f"{own}{self.skips}",) * bool(self.skips),
                )
        return recipe

    def _remember_names(self, inputs: Inputs, examples: Examples | None) -> None:
        if not (inputs.schema and inputs.schema.is_all_numbers()):
            super()._remember_names(inputs, examples)

    def _test_examples(self, X: Any, shared: Any = None) -> Examples | None:
        inputs, schema = Inputs(X), self.schema_
        if inputs.is_table_file and schema:
            inputs = Inputs(self._file(inputs).whole())
        if schema and not inputs.is_text:
            inputs.schema, table = schema, inputs.table_for(schema)
            if table.row_count:
                schema.check(table, self._preprocessing.ignored)
        return inputs.examples(self.settings_, False, self._columns)

    def _file(self, inputs: Inputs) -> Any:
        from features.tables.files import TableFile

        return TableFile(inputs.source(), self.schema_.names if self.schema_ else ())

    def _run(self, X: Any, shared: Any = None) -> tuple[Array, Array, Array]:
        schema = self._preprocessing.schema
        if not schema:
            return super()._run(X)
        if type(X) is list and len(X) == 1 and type(X[0]) is dict:
            if not (scorer := getattr(self._of_thread, "scorer", None)):
                scorer = self._of_thread.scorer = RowScorer(
                    self.model_, schema, self._preprocessing.ignored
                )
            if result := scorer.score(X[0]):
                return result
        inputs = Inputs(X)
        if inputs.is_table_file:
            results = [*map(super()._run, self._file(inputs).tables())] or [super()._run([])]
            outcomes, scores, _ = map(np.concatenate, zip(*results))
            return outcomes, scores, np.arange(len(scores) + 1)
        if not inputs.is_text:
            return super()._run(inputs.X if inputs.table is None else inputs.table)
        if "raw model" not in self._derived:
            features_only = self._preprocessing._replace(labels=None)
            self._derived["raw model"] = in_raw_units(self.model_, features_only)
        return self._scores(self._test_data(inputs.X), self._derived["raw model"])

    def _explain_one(self, example: Any, label: Any = None) -> list[tuple[str, float]]:
        one, preprocessing = as_one(example, self._columns), self._preprocessing
        if preprocessing.schema and Inputs(one).is_text:
            raise InputError("the model was fitted on a table: give explain one of its rows")
        parts = {
            name: it * preprocessing.label_scale for name, it in self._explain(one, None, label)[0]
        }
        if preprocessing.label_centre:
            parts["Constant"] += preprocessing.label_centre
        return sorted(parts.items(), key=lambda item: -abs(item[1]))

    def top_features(
        self, count: int = 10, X: Any = None, *, shared: Any = None, label: Any = None
    ) -> list[tuple[str, float]]:
        """The names and weights of the ``count`` features with the largest weights, of either sign.

        A number's weight is for one of its own units, or a date's for a day, but it is ranked by
        that for one deviation. Names come from the training data. A saved model holds none but its
        columns', so give it examples as ``X``. With several classes, a name ends in its class,
        unless ``label`` picks one. ``shared`` is for estimators of groups.
        """
        schema, preprocessing = self.schema_, self._preprocessing
        if X is None and schema and schema.is_all_numbers():
            X = schema.examples_of_numbers()
        units = {}
        for it, scale in zip(schema.columns, schema.scaling.scale) if schema else ():
            units[it.name] = scale / (DAY_SECONDS if it.kind == Kind.DATE else 1)
        suffixes, listed = self._class_suffixes(label), []
        for name, weight in super().top_features(count, X, label=label):
            feature = next(name.removesuffix(it) for it in suffixes if name.endswith(it))
            unit = np.prod([units.get(it, 1) for it in feature.split("*")])
            weight *= preprocessing.label_scale / unit
            listed.append((name, float(weight + preprocessing.label_centre * (name == "Constant"))))
        return listed

    def _learned(self) -> dict[str, Any]:
        return super()._learned() | self._preprocessing.to_json()

    def _restore(self, stored: StoredModel) -> None:
        super()._restore(stored)
        self._use(Preprocessing.from_json(stored.settings.get("estimator", {})))
