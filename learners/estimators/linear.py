"""What the estimators on a linear model share: the update's parameters, fitting and scoring."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from features.batch import Batch
from features.errors import InputError
from features.expansion import namespaces_in
from features.hashing import CONSTANT_HASH
from features.kernels import Array
from features.objects import CATEGORY_MARK, Examples, column_hashes, is_frame, namespace_seeds
from features.recipe import WILDCARD, Recipe
from features.tables.columns import DAY_SECONDS, LEFT_OUT, NESTED, NUMERIC, Kind
from features.tables.encoder import TableEncoder, TrainingTable
from features.tables.labels import LabelType, RowCounts, numbers_in
from features.tables.options import TableOptions
from features.tables.schema import Schema
from features.tables.sources import TableSource
from features.tables.table import Table, as_table
from learners.datasets.inputs import Inputs, LabelledData, TableInputs, require_targets, weigh
from learners.datasets.labels import listed_classes, plain
from learners.datasets.preprocessing import (
    Preprocessing,
    in_raw_units,
    rescaled,
    with_larger_scales,
)
from learners.datasets.training_data import DataNeeds, prepared, prepared_like
from learners.epochs import Log, silent
from learners.estimators.base import Estimator
from learners.estimators.fitting import Checkpoint, Fit, fit_once, is_small
from learners.estimators.one_row import RowScorer
from learners.estimators.problem import Problem
from learners.linear import storage
from learners.linear.data import Data, InMemory, InParts, scored_pass
from learners.linear.index import BLANK
from learners.linear.model import LinearModel
from learners.linear.results import OUTCOME
from learners.linear.rules import RULES
from learners.linear.rules.rule import rule_of
from learners.linear.runner import Runner
from learners.linear.settings import SWITCHES, WHOLE_PASS, Settings
from learners.linear.state import SCALE
from learners.model_file import StoredModel
from learners.training.passes import Resources, Schedule

_UNCLIPPED, _UNCLIPPED_RATE = 3e38, 0.05
_UNSCALED_LOSSES = ("poisson", "logistic", "hinge")
_EXAMPLES_TO_FIX_A_NETWORK = 100
_VALIDATION_FORMS = "validation is VW text, a tuple (X, y), or for groups (groups, costs, shared)"


@dataclass(kw_only=True, eq=False)
class LinearEstimator(Estimator):
    _manual: ClassVar[str] = """
    loss: "squared", "logistic", "hinge", "quantile" or "poisson".
    update: "default", "sgd", "ftrl", "coin", or some of "adaptive+normalized+invariant".
    learning_rate, power_t: the rate, by default suited to the data, and how fast it decays.
    l1, l2: regularisation. Unless ``passes`` or ``l2`` is given, `fit` chooses L2.
    minibatch: update once for so many examples, or once a pass for "all".
    hidden_units: add a hidden layer of so many units, beside the linear part.
    factors: learn the pairs in ``interactions`` through so many factors, not a weight for each.
    holdout_period: hold out every nth example, stop early, and keep the best pass.
        ``fit(..., validation=(X, y))`` does the same with other examples.
    metrics: some of "auc", "logloss", "accuracy", "f1", "rmse" and "mae", for `metrics_`.
        The first judges passes and settings, in place of the loss.
    sweep: values to try, as in ``{"l2": [0, 1e-6]}``. See `trials_` and `best_params_`.
    tune: whether to find the rate, ``l1``, ``l2`` and the passes.
    pass_memory: the megabytes of prepared examples to keep in memory between passes.
    log: takes a line of progress after each pass, as `print` does.
    """
    kind: ClassVar[str] = storage.KIND
    version: ClassVar[int] = 2
    _tasks: ClassVar[tuple[str, ...]]
    #: This is None where labels are costs or sets, which no one column of a table holds.
    _label_type: ClassVar[LabelType | None] = None

    loss: str = "squared"
    update: str = "default"
    learning_rate: float | None = None
    power_t: float = 0.5
    minibatch: int | str | None = None
    l1: float = 0.0
    l2: float | None = None
    hidden_units: int = 0
    factors: int = 0
    holdout_period: int | None = None
    metrics: Sequence[str] | str = ()
    sweep: Mapping[str, Sequence[Any]] | None = None
    tune: bool = False
    pass_memory: int | None = None
    log: Log | None = silent

    def __post_init__(self) -> None:
        super().__post_init__()
        self._model: LinearModel | None = None
        self._runner: Runner | None = None  # Kept between small calls of `partial_fit`.
        self._classes: list[Any] = []
        self._found: dict[str, Any] = {
            "metrics": {},
            "best_params": {},
            "trials": [],
            "loss_name": "",
        }
        self._row_counts: RowCounts | None = None
        self._use(Preprocessing())

    def _use(self, preprocessing: Preprocessing) -> None:
        self._preprocessing, self._of_thread = preprocessing, threading.local()
        self._derived: dict[str, Any] = {}  # From the fitted model, when first needed.

    @property
    def encoder_(self) -> TableEncoder | None:
        """What reads the model's tables; None unless it was fitted on one."""
        self.require_fitted()
        return self._preprocessing.encoder

    @property
    def schema_(self) -> Schema | None:
        """What each column was taken for; None unless the model was fitted on a table."""
        return self.encoder_.schema if self.encoder_ else None

    @property
    def row_counts_(self) -> RowCounts | None:
        """What became of the rows of the table that the model last learned from."""
        self.require_fitted()
        return self._row_counts

    @property
    def label_(self) -> str | None:
        """The name of the column of labels."""
        label = self.encoder_ and self.encoder_.label
        return label.name if label else None

    @property
    def label_unit_(self) -> float:
        """Of a regression, the size of a usual difference between its labels; or else 1."""
        labels = self._preprocessing.labels
        return (labels and labels.variance.item() ** 0.5) or self._preprocessing.label_scale

    @property
    def n_features_in_(self) -> int:
        if self.schema_:
            return len(self.schema_.columns)
        if not isinstance(self._columns, int):
            raise AttributeError("the model was not fitted on columns")
        return self._columns

    @property
    def feature_names_in_(self) -> Array:
        if not self.schema_ or self.schema_.container == "matrix":
            raise AttributeError("the model was not fitted on named columns")
        return np.array(self.schema_.names, object)

    def deviations_in(self, row: Mapping[str, Any], label: str) -> dict[str, float]:
        """Return how many deviations from the mean each number of a row is, its label too."""
        (encoder, labels, _), table = self._preprocessing, as_table([row])
        assert encoder and table
        schema, positions = encoder.schema, encoder.schema.positions(*NUMERIC)
        scaling, numbers = schema.scaling.part(positions), schema.numbers(table)[0]
        years = np.nan_to_num(abs(numbers - scaling.mean)) / (365 * DAY_SECONDS)
        deviations = {  # Time is meant to go on, so a date's deviation is at least a year.
            schema.names[at]: min(size, age) if schema.columns[at].kind == Kind.DATE else size
            for at, size, age in zip(
                positions, scaling.deviations(numbers).tolist(), years.tolist()
            )
        }
        column = encoder.with_targets(label).label
        if labels and column:
            deviations[label] = labels.deviations(numbers_in(table, column)).item()
        elif self.loss == "poisson" and column:  # Real counts vary by about as much as their mean.
            expected = max(1, self._run([row])[0]["prediction"].item())
            deviations[label] = numbers_in(table, column).item() / expected
        return deviations

    def growth_in(self, row: Mapping[str, Any]) -> float:
        """Return how many times larger a value in a row's lists or dicts is than any before it."""
        encoder, table, model = self.encoder_, as_table([row]), self.model_
        assert encoder and table
        if not encoder.schema.positions(*NESTED):
            return 0.0
        batch = encoder.examples(table, model.settings.recipe).batch
        rows = model.index.rows_of(batch.hashes)
        largest = model.get_rows(rows)[:, SCALE].max(axis=1).clip(1)
        return float((abs(batch.values) / largest)[rows != BLANK].max(initial=0))

    def _raw_weights(self) -> tuple[Array, Array]:
        """Return the weights of the columns by score, and the constant's, in the data's units."""
        width, settings = self.n_features_in_, self.settings_
        if (
            settings.is_nonlinear
            or settings.recipe.interactions
            or not self.model_.task.scores_each
        ):
            raise AttributeError("only a linear model without interactions has coefficients")
        model, recipe = in_raw_units(self.model_, self._preprocessing), settings.recipe
        if not (schema := self.schema_):
            weights = model.weights_of(column_hashes(np.arange(width), width, recipe))
        else:
            weights = model.weights_of(namespace_seeds(schema.names, recipe))
            has_weight = np.isin(range(width), schema.positions(Kind.NUMBER, Kind.BOOLEAN))
            weights[~has_weight] = np.nan
            weights[schema.positions(Kind.EMPTY, *LEFT_OUT)] = 0
        return weights.T.astype(float), model.weights_of(np.array([CONSTANT_HASH], np.uint32))[
            0
        ].astype(float)

    @property
    def metrics_(self) -> dict[str, float]:
        return self._found["metrics"]

    @property
    def loss_name_(self) -> str:
        """What the last losses in `history_` measure, such as "log loss" or "error rate"."""
        return self._found["loss_name"]

    @property
    def best_params_(self) -> dict[str, Any]:
        """What `fit` chose, for itself or in a sweep."""
        return self._found["best_params"]

    @property
    def trials_(self) -> list[dict[str, Any]]:
        """All that it tried, with the held-out losses."""
        return self._found["trials"]

    @property
    def model_(self) -> LinearModel:
        self.require_fitted()
        assert self._model is not None
        return self._model

    def _task(self, given: LabelledData, settings: Settings) -> tuple[Settings, list[Any]]:
        """The settings with those of the task, and the classes if there are any."""
        raise NotImplementedError

    def _label(
        self, examples: Examples, targets: Any, settings: Settings, classes: list[Any]
    ) -> Examples:
        raise NotImplementedError

    def _update_settings(self, inputs: Inputs) -> Settings:
        """The settings that the parameters give; the task and the table's size come later."""
        named, rules = set(str(self.update).split("+")), [it for it in RULES if RULES[it]]
        if not (named <= {*SWITCHES} or self.update in ("default", "sgd", *rules)):
            choices = ", ".join(map(repr, ("default", "sgd", *rules)))
            raise InputError(
                f"update must be {choices}, or some of '{'+'.join(SWITCHES)}', not {self.update!r}"
            )
        size, rate = plain(self.minibatch), plain(self.learning_rate)
        if size is not None and size != "all" and not (isinstance(size, int) and size >= 1):
            raise InputError(
                f"minibatch must be 'all' or a whole number of 1 or more, not {size!r}"
            )
        if size and "invariant" in named:
            raise InputError("minibatch cannot go with the invariant update")
        changes: dict[str, Any] = {
            it: it in named or self.update in ("default", *rules) for it in SWITCHES
        }
        settings = Settings(
            self._recipe(inputs),
            loss=self.loss,
            rule=self.update if self.update in rules else "minibatch" if size else "online",
            minibatch=WHOLE_PASS if size == "all" else size or 0,
            power_t=plain(self.power_t),
            l1=plain(self.l1),
            l2=plain(self.l2) or 0.0,
        )
        changes |= self._layers(settings.recipe)
        return settings._replace(**changes, **{rule_of(settings).rate_setting: rate})

    def _layers(self, recipe: Recipe) -> dict[str, Any]:
        """For a hidden layer, and for factors, which take the pairs out of the recipe."""
        units, factors, changes = plain(self.hidden_units), plain(self.factors), dict[str, Any]()
        if units:
            changes |= {"hidden_units": units, "passes_input": True}
        if factors:
            pairs = [it for it in recipe.interactions if len(it) == 2]
            if not pairs or WILDCARD in "".join(pairs) or not isinstance(factors, int):
                raise InputError(
                    "factors is a count, and needs interactions such as [('user', 'item')]"
                )
            others = tuple(it for it in recipe.interactions if it not in pairs)
            changes |= {
                "low_rank": tuple(f"{it}{factors}" for it in pairs),
                "recipe": recipe._replace(interactions=others),
            }
        return changes and changes | {"random_seed": self._seed()}

    @staticmethod
    def _clipped_only_for_text(settings: Settings, inputs: Inputs) -> Settings:
        """VW never predicts outside the labels that it has seen; nobody expects that of arrays."""
        if inputs.is_text:
            return settings
        if rule_of(settings).is_plain_descent() and not settings.learning_rate:
            settings = settings._replace(learning_rate=_UNCLIPPED_RATE)  # VW's 10 would diverge.
        return settings._replace(min_prediction=-_UNCLIPPED, max_prediction=_UNCLIPPED)

    def _examples(
        self, given: LabelledData, settings: Settings, classes: list[Any], columns: Any = None
    ) -> Examples | None:
        """LabelledData and weighted; None for a file."""
        examples = given.inputs.examples(settings, given.targets is None, columns)
        if examples is not None and given.targets is not None:
            examples = self._label(examples, given.targets, settings, classes)
        weigh(examples, given.sample_weight)
        return examples

    def _learn(self, given: LabelledData, client: Any = None, validation: Any = None) -> Self:
        """Fit afresh or, for `partial_fit`, go on. An error leaves the estimator as it was."""
        require_targets(given.inputs, given.targets)
        if given.inputs.is_partial and (self.sweep or self.tune):
            raise InputError("sweep and tune need fit, and cannot go with partial_fit")
        goes_on = given.inputs.is_partial and self.is_fitted
        is_fitted_table = isinstance(given.inputs.X, TrainingTable)  # Its owner has the counts.
        classes = self._classes if goes_on and self._classes else listed_classes(given.classes)
        given = prepared(
            given._replace(classes=classes or None), needs := self._needs(goes_on, given)
        )
        try:
            if not (goes_on and isinstance(table := given.inputs.X, Table) and not table.row_count):
                self._train(given, client, self._validation(given, validation, needs))
        finally:  # After a failure too, since a copy may have taken the model's place.
            self._use(self._preprocessing)
        self._use(given.preprocessing.with_classes(self._classes))
        self._row_counts = counts = given.count_rows() if given.count_rows else None
        if counts and counts.notes and not is_fitted_table:
            warnings.warn("\n".join([str(counts), *counts.notes]), stacklevel=3)
        return self

    def _table_options(self) -> TableOptions:
        return TableOptions.of(vars(self))

    def _needs(self, goes_on: bool, given: LabelledData) -> DataNeeds:
        is_established = goes_on and self.model_.state_of("time") >= _EXAMPLES_TO_FIX_A_NETWORK
        return DataNeeds(
            self._table_options(),
            self._label_type,
            class_weight=getattr(self, "class_weight", None),
            scales_labels=self._label_type == "number" and self.loss not in _UNSCALED_LOSSES,
            centres=bool(self.constant),
            has_interactions=bool(self.interactions) or self.ngrams not in (None, 1),
            scales_exactly=self.passes is None and not given.inputs.is_partial,
            shuffle_seed=self._seed if self.shuffle else None,
            before=self._preprocessing if goes_on else None,
            keeps_scaling=is_established and self.settings_.is_nonlinear,
        )

    def _train(self, given: LabelledData, client: Any, validation: LabelledData | None) -> None:
        if given.inputs.is_partial and self.is_fitted:
            fit, examples = self._go_on(given)
        else:
            problem = Problem(self, given, validation)
            fit = problem.solve(client)
            self.__post_init__()
            examples, self._classes = problem.examples_for(fit.model.settings), problem.classes
            self._columns = examples and examples.columns
        if examples is not None and fit.model.settings.recipe.whole_names:
            fit.model.namespaces_seen.update(namespaces_in(examples.batch))
        fit.model.make_room()
        fit = fit.scaled(given.preprocessing.label_scale)
        self._model, self._settings = fit.model, fit.model.settings
        self._history = self._history + fit.history
        self._found = {
            "metrics": fit.metrics,
            "best_params": fit.values,
            "trials": fit.rows,
            "loss_name": fit.loss_name,
        }
        self._remember_names(given.inputs, examples)

    def _validation(
        self, given: LabelledData, validation: Any, needs: DataNeeds
    ) -> LabelledData | None:
        if validation is None:
            return None
        parts = validation if type(validation) is tuple else (validation,)
        if not 0 < len(parts) <= 2 + self._is_grouped:
            raise InputError(_VALIDATION_FORMS)
        X, y, shared = (*parts, None, None)[:3]
        held_out = prepared_like(given, LabelledData(Inputs(X, shared, self._is_grouped), y), needs)
        if held_out.targets is None and not held_out.inputs.is_text:
            raise InputError(_VALIDATION_FORMS)
        require_targets(held_out.inputs, held_out.targets)
        return held_out

    def _model_for(self, given: LabelledData) -> LinearModel:
        """Return the model that `partial_fit` goes on from, for data that is preprocessed so."""
        before, after = self._preprocessing, given.preprocessing
        if given.inputs.is_text:
            return in_raw_units(self.model_, before)
        model = rescaled(self.model_, before, after)
        if before.schema and after.schema and before.schema.kinds() != after.schema.kinds():
            hash_all = model.settings.recipe.hash_all
            recipe = self._update_settings(given.inputs).recipe._replace(hash_all=hash_all)
            if recipe != model.settings.recipe:
                return model.copy(0, [model.settings._replace(recipe=recipe)])
        return model

    def _go_on(self, given: LabelledData) -> tuple[Fit, Examples | None]:
        model = self._model_for(given)
        settings = model.settings._replace(first_class=int(model.state_of("first_class") != 0))
        examples = self._examples(given, settings, self._classes, self._columns)
        before, encoder = self._preprocessing.schema, given.inputs.encoder
        larger = (
            before and encoder and with_larger_scales(model, before, encoder.schema, given.inputs.X)
        )
        in_parts = self._parts(given, settings, self._classes)
        data = in_parts or self._data(given.inputs, examples, 0, False, given.must_shuffle)
        schedule, resources = Schedule(metrics=self._metrics()), self._resources()
        if checkpoint := model is self._model and Checkpoint(model, data):
            resources = resources._replace(on_piece=checkpoint.note)
        kept, self._runner = self._runner, None
        runner = kept if kept and kept.model is model else Runner(model)
        runner.forget()
        try:
            if larger:
                if checkpoint:
                    checkpoint.keep(larger[0])
                model.set_rows(*larger)
            fit = fit_once(runner, data, None, schedule, resources, may_learn_nothing=True)
        except BaseException:
            if checkpoint:
                self._model = checkpoint.restored()
            raise
        self._runner = runner if is_small(data) else None
        return fit, examples

    def _parts(self, given: LabelledData, settings: Settings, classes: list[Any]) -> InParts | None:
        def convert(part: Callable[[], LabelledData]) -> Batch:
            examples = self._examples(part(), settings, classes)
            assert examples
            return examples.batch

        return InParts(given.parts, convert, log=self.log or silent) if given.parts else None

    def _metrics(self) -> tuple[str, ...]:
        names = self.metrics.split(",") if isinstance(self.metrics, str) else self.metrics or ()
        return tuple(str(it).strip() for it in names)

    def _resources(self) -> Resources:
        size = plain(self.pass_memory)
        if size is not None and not (isinstance(size, int) and size >= 0):
            raise InputError(f"pass_memory must be a whole number of megabytes, not {size!r}")
        return Resources(budget=None if size is None else size << 20, log=self.log or silent)

    def _test_examples(self, X: Any, shared: Any = None) -> Examples | None:
        inputs, (encoder, _, centres) = Inputs(X, shared, self._is_grouped), self._preprocessing
        if inputs.is_vw_text_for(None, encoder):
            return inputs.examples(self.settings_, False, self._columns)
        if encoder:
            table = encoder.open(inputs.X, self._test_options())
            inputs = TableInputs(
                encoder, table.whole() if isinstance(table, TableSource) else table
            )
        else:
            inputs.require_no_table_file()
            inputs = Inputs(centres.subtracted_from(inputs.X)) if centres else inputs
        return inputs.examples(self.settings_, False, self._columns)

    def _test_options(self) -> TableOptions:
        """Return the options for predicting, in which every row needs an answer."""
        return self._table_options()._replace(skip_bad_lines=False)

    def _run(self, X: Any, shared: Any = None) -> tuple[Array, Array, Array]:
        """Return each group's outcome, the scores by row and class, and the groups' offsets."""
        encoder, model = self._preprocessing.encoder, self.model_
        if isinstance(X, Table) and encoder:  # The command asks for several outputs of each part.
            if X.cache.get("scored by") is not self._derived:  # That is new whenever the model is.
                X.cache |= {
                    "scored by": self._derived,
                    "scores": self._scores(self._test_data(X), model),
                }
            return X.cache["scores"]
        if encoder and type(X) is list and len(X) == 1 and type(X[0]) is dict:
            if not (scorer := getattr(self._of_thread, "scorer", None)):
                scorer = self._of_thread.scorer = RowScorer(model, encoder)
            if result := scorer.score(X[0]):
                return result
        if not (encoder or self._preprocessing.centres):
            return self._scores(self._test_data(X, shared), model)
        inputs = Inputs(X)
        if inputs.is_vw_text_for(None, encoder):
            if "raw model" not in self._derived:
                features_only = self._preprocessing._replace(labels=None)
                self._derived["raw model"] = in_raw_units(model, features_only)
            model = self._derived["raw model"]
        elif encoder and inputs.is_source:
            tables = encoder.open(X, self._test_options()).tables()  # type: ignore[union-attr]
            outcomes, scores, _ = map(np.concatenate, zip(*map(self._run_part, tables)))
            return outcomes, scores, np.arange(len(scores) + 1)
        return self._scores(self._test_data(inputs.X), model)

    def _run_part(self, table: Table) -> tuple[Array, Array, Array]:
        if table.dropped_count:
            warnings.warn("\n".join(map(str, table.notes)), stacklevel=4)
        return self._run(table)

    def raw_scores(self, X: Any) -> Array:
        """Return the scores by example and class, before any link or clipping, as ``-r`` does."""
        if not self.model_.task.scores_each:
            raise InputError("a tournament (--ect) chooses a class without scoring each")
        scores, labels = self._run(X)[1], self._preprocessing.labels
        return scores * labels.scale + labels.centre if labels else scores

    def _scores(self, data: Data, model: LinearModel) -> tuple[Array, Array, Array]:
        runner = Runner(model, learns=False)
        if isinstance(data, InMemory):  # Labels that came with the lines are of no concern.
            data.batch.labels["target"] = np.nan
        outcomes, scores = [np.zeros(0, OUTCOME)], [np.zeros(0, np.float32)]
        sizes = [np.zeros(1, int)]
        for batch, scored in scored_pass(data, runner):
            offsets = batch.group_offsets[scored.start : scored.end + 1]
            is_shared = batch.labels_of(scored.start, scored.end)["is_shared"]
            starts_shared = is_shared[offsets[:-1] - offsets[0]]
            outcomes.append(scored.outcomes.copy())
            outcomes[-1]["prediction"] -= starts_shared
            scores.append(scored.scores[~is_shared] if self._is_grouped else scored.scores.copy())
            sizes.append(np.diff(offsets) - starts_shared)
        by_class = np.concatenate(scores).reshape(-1, model.task.score_count()).astype(np.float64)
        return np.concatenate(outcomes), by_class, np.cumsum(np.concatenate(sizes))

    def _explain_one(self, example: Any, label: Any = None) -> list[tuple[str, float]]:
        one, preprocessing = as_one(example, self._columns), self._preprocessing
        if (preprocessing.encoder or preprocessing.centres) and Inputs(one).is_text:
            raise InputError("the model was fitted on columns: give explain one of their rows")
        (scaled,) = self._explain(one, None, label)
        parts = {name: part * preprocessing.label_scale for name, part in scaled}
        if preprocessing.label_centre:
            parts["Constant"] += preprocessing.label_centre
        return sorted(parts.items(), key=lambda item: -abs(item[1]))

    def top_features(
        self, count: int = 10, X: Any = None, *, shared: Any = None, label: Any = None
    ) -> list[tuple[str, float]]:
        """Return the names and weights of the ``count`` strongest features, of either sign.

        A number's weight is for one of its own units, or a date's for a day, but it is ranked by
        that for one deviation. Names come from the training data. A saved model holds none but its
        columns', so give it examples as ``X``. With several classes, a name ends in its class,
        unless ``label`` picks one. ``shared`` is for estimators of groups.
        """
        schema, preprocessing, units = self.schema_, self._preprocessing, {}
        if X is None and schema and schema.is_all_numbers():
            X = schema.examples_of_numbers()
        for column, scale in zip(schema.columns, schema.scaling.scale) if schema else ():
            units[column.name] = scale / (DAY_SECONDS if column.kind == Kind.DATE else 1)
        suffixes, listed = self._class_suffixes(label), []
        for name, weight in super().top_features(count, X, shared=shared, label=label):
            feature = next(name.removesuffix(end) for end in suffixes if name.endswith(end))
            unit = np.prod([units.get(factor, 1) for factor in feature.split("*")])
            weight *= preprocessing.label_scale / unit
            listed.append((name, float(weight + preprocessing.label_centre * (name == "Constant"))))
        return listed

    def _weights(self, slots: Array, label: Any) -> Array:
        settings = self.settings_
        if settings.weight_count != settings.classes or not self.model_.task.scores_each:
            raise InputError("only a linear model's score is a sum of its features' weights")
        return self.model_.weights_of(slots)

    def _learned(self) -> dict[str, Any]:
        return super()._learned() | self._found | self._preprocessing.to_json()

    def _stored(self) -> StoredModel:
        return self._with_estimator(storage.snapshot(self.model_))

    @classmethod
    def _parameters(cls, stored: StoredModel) -> dict[str, Any]:
        storage.check_stored(stored)
        if "estimator" in stored.settings:
            return super()._parameters(stored)
        settings = storage.settings_of(stored)
        if settings.task not in cls._tasks:
            raise InputError(f"a {cls.__name__} cannot use this model: open it with learners.load")
        return {name: getattr(settings, name) for name in ("bits", "loss", "l1", "l2")}

    @classmethod
    def _migrated(cls, stored: StoredModel, version: int) -> StoredModel:
        """Version 2 only adds entries. `TableEncoder.from_json` reads the older kind of schema."""
        return stored

    def _restore(self, stored: StoredModel) -> None:
        super()._restore(stored)
        self._model, learned = storage.restore(stored), stored.settings.get("estimator", {})
        self._settings = self._model.settings
        self._found = {name: learned.get(name, it) for name, it in self._found.items()}
        self._use(Preprocessing.from_json(learned))


def as_one(example: Any, columns: Any) -> Any:
    """One example, however it is given, as a sequence of one."""
    if hasattr(example, "tocsr") or getattr(example, "ndim", 1) == 2:
        return example if example.ndim == 2 else example.reshape(1, -1)
    if is_frame(example):
        return example
    if hasattr(example, "to_frame") and columns is None and example.index.dtype != int:
        return [example.to_dict()]
    if hasattr(example, "to_frame") and isinstance(columns, list):  # A row forgets its categories.
        categories = [name for name in example.index if f"{name}{CATEGORY_MARK}" in columns]
        return example.to_frame().T.astype(dict.fromkeys(categories, "category"))
    return [example]
