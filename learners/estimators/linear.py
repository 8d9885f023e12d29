"""What the estimators on a linear model share: the update's parameters, fitting and scoring."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from features.batch import Batch
from features.errors import InputError
from features.expander import namespaces_in
from features.kernels import Array
from features.objects import Examples, is_frame
from features.objects.records import CATEGORY_MARK
from features.recipe import WILDCARD, Recipe
from learners.epochs import Log, silent
from learners.estimators.base import Estimator, plain
from learners.estimators.fitting import Checkpoint, Fit, fit_once, is_small
from learners.estimators.inputs import Inputs, Labelled, require_targets, weigh
from learners.estimators.problem import Problem
from learners.linear import storage
from learners.linear.data import Data, InMemory, InParts, spans_of
from learners.linear.model import LinearModel
from learners.linear.passes import Resources, Schedule
from learners.linear.results import OUTCOME
from learners.linear.rules import RULES
from learners.linear.rules.rule import rule_of
from learners.linear.runner import Runner
from learners.linear.settings import SWITCHES, WHOLE_PASS, Settings
from learners.model_file import StoredModel

_UNCLIPPED, _UNCLIPPED_RATE = 3e38, 0.05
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
    _tasks: ClassVar[tuple[str, ...]]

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
        self._found: dict[str, Any] = {"metrics": {}, "best_params": {}, "trials": []}

    @property
    def metrics_(self) -> dict[str, float]:
        return self._found["metrics"]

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

    def _task(self, given: Labelled, settings: Settings) -> tuple[Settings, list[Any]]:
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
        self, given: Labelled, settings: Settings, classes: list[Any], columns: Any = None
    ) -> Examples | None:
        """Labelled and weighted; None for a file."""
        examples = given.inputs.examples(settings, given.targets is None, columns)
        if examples is not None and given.targets is not None:
            examples = self._label(examples, given.targets, settings, classes)
        weigh(examples, given.sample_weight)
        return examples

    def _learn(self, given: Labelled, client: Any = None, validation: Any = None) -> Self:
        """Fit afresh or, for `partial_fit`, go on. An error leaves the estimator as it was."""
        require_targets(given.inputs, given.targets)
        if given.inputs.is_partial and (self.sweep or self.tune):
            raise InputError("sweep and tune need fit, and cannot go with partial_fit")
        self._train(given, client, validation)
        return self

    def _train(self, given: Labelled, client: Any, validation: Any) -> None:
        if given.inputs.is_partial and self.is_fitted:
            fit, examples = self._go_on(given)
        else:
            problem = Problem(self, given, self._validation(given, validation))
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
        self._found = {"metrics": fit.metrics, "best_params": fit.values, "trials": fit.rows}
        self._remember_names(given.inputs, examples)

    def _validation(self, given: Labelled, validation: Any) -> Labelled | None:
        if validation is None:
            return None
        parts = validation if type(validation) is tuple else (validation,)
        if not 0 < len(parts) <= 2 + self._is_grouped:
            raise InputError(_VALIDATION_FORMS)
        X, y, shared = (*parts, None, None)[:3]
        held_out = self._read_like(given, Labelled(Inputs(X, shared, self._is_grouped), y))
        if held_out.targets is None and not held_out.inputs.is_text:
            raise InputError(_VALIDATION_FORMS)
        require_targets(held_out.inputs, held_out.targets)
        return held_out

    def _read_like(self, training: Labelled, other: Labelled) -> Labelled:
        return other

    def _model_for(self, given: Labelled) -> LinearModel:
        """The one that `partial_fit` goes on from."""
        return self.model_

    def _go_on(self, given: Labelled) -> tuple[Fit, Examples | None]:
        model = self._model_for(given)
        settings = model.settings._replace(first_class=int(model.state_of("first_class") != 0))
        examples = self._examples(given, settings, self._classes, self._columns)
        in_parts = self._parts(given, settings, self._classes)
        data = in_parts or self._data(given.inputs, examples, rereads=False)
        schedule, resources = Schedule(metrics=self._metrics()), self._resources()
        if before := model is self._model and Checkpoint(model, data):
            resources = resources._replace(on_piece=before.note)
        kept, self._runner = self._runner, None
        runner = kept if kept and kept.model is model else Runner(model)
        runner.forget()
        try:
            fit = fit_once(runner, data, None, schedule, resources, may_learn_nothing=True)
        except BaseException:
            if before:
                self._model = before.restored()
            raise
        self._runner = runner if is_small(data) else None
        return fit, examples

    def _parts(self, given: Labelled, settings: Settings, classes: list[Any]) -> InParts | None:
        def convert(part: Callable[[], Labelled]) -> Batch:
            examples = self._examples(part(), settings, classes)
            assert examples
            return examples.batch

        return InParts(given.parts, convert) if given.parts else None

    def _metrics(self) -> tuple[str, ...]:
        names = self.metrics.split(",") if isinstance(self.metrics, str) else self.metrics or ()
        return tuple(str(it).strip() for it in names)

    def _resources(self) -> Resources:
        size = plain(self.pass_memory)
        if size is not None and not (isinstance(size, int) and size >= 0):
            raise InputError(f"pass_memory must be a whole number of megabytes, not {size!r}")
        return Resources(budget=None if size is None else size << 20, log=self.log or silent)

    def _run(self, X: Any, shared: Any = None) -> tuple[Array, Array, Array]:
        """Each group's outcome, the scores by row and class, and which rows start a group."""
        return self._scores(self._test_data(X, shared), self.model_)

    def _scores(self, data: Data, model: LinearModel) -> tuple[Array, Array, Array]:
        runner = Runner(model, learns=False)
        if isinstance(data, InMemory):  # Labels that came with the lines are of no concern.
            data.batch.labels["target"] = np.nan
        outcomes, scores = [np.zeros(0, OUTCOME)], [np.zeros(0, np.float32)]
        sizes = [np.zeros(1, int)]
        for batch, span in spans_of(data, runner):
            offsets = batch.group_offsets[span.start : span.end + 1]
            is_shared = batch.labels_of(span.start, span.end)["is_shared"]
            starts_shared = is_shared[offsets[:-1] - offsets[0]]
            outcomes.append(span.outcomes.copy())
            outcomes[-1]["prediction"] -= starts_shared
            scores.append(span.scores[~is_shared] if self._is_grouped else span.scores.copy())
            sizes.append(np.diff(offsets) - starts_shared)
        by_class = np.concatenate(scores).reshape(-1, model.task.score_count()).astype(np.float64)
        return np.concatenate(outcomes), by_class, np.cumsum(np.concatenate(sizes))

    def _weights(self, slots: Array, label: Any) -> Array:
        settings = self.settings_
        if settings.weight_count != settings.classes or not self.model_.task.scores_each:
            raise InputError("only a linear model's score is a sum of its features' weights")
        return self.model_.weights_of(slots)

    def _learned(self) -> dict[str, Any]:
        return super()._learned() | self._found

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

    def _restore(self, stored: StoredModel) -> None:
        super()._restore(stored)
        self._model, learned = storage.restore(stored), stored.settings.get("estimator", {})
        self._settings = self._model.settings
        self._found = {name: learned.get(name, it) for name, it in self._found.items()}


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
