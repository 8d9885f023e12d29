"""What the estimators on a linear model share: the update's parameters, fitting and scoring."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from features.errors import InputError
from features.expander import namespaces_in
from features.kernels import Array
from features.objects import Examples
from features.objects.records import CATEGORY_MARK
from learners.epochs import Log, silent
from learners.estimators.base import Estimator, plain
from learners.estimators.fitting import Fit, fit_once, fit_sweep, suited_to, undoing
from learners.estimators.inputs import Inputs, require_answers, weigh
from learners.linear import storage
from learners.linear.data import Data, InFile, InMemory, spans_of
from learners.linear.model import LinearModel
from learners.linear.passes import Resources, Schedule
from learners.linear.results import OUTCOME
from learners.linear.rules import RULES
from learners.linear.rules.rule import rule_of
from learners.linear.runner import Runner
from learners.linear.settings import SWITCHES, WHOLE_PASS, Settings
from learners.linear.sweep import Combination
from learners.linear.tuning import MOST_PASSES
from learners.model_file import StoredModel

_UNCLIPPED, _UNCLIPPED_RATE = 3e38, 0.05
_SWEEP_HOLDOUT = 10
_VALIDATION_FORMS = "validation is VW text, a tuple (X, y), or for groups (groups, costs, shared)"
_NOT_SWEPT = {"shuffle", "seed", "holdout_period", "sweep", "tune", "metrics", "pass_memory", "log"}


class Labelled(NamedTuple):
    """What `fit` is given."""

    inputs: Inputs
    answers: Any  # None where the text has them.
    sample_weight: Any = None
    classes: Any = None


@dataclass(kw_only=True, eq=False)
class LinearEstimator(Estimator):
    _manual: ClassVar[str] = """
    loss: "squared", "logistic", "hinge", "quantile" or "poisson".
    update: "default", "sgd", "ftrl", "coin", or some of "adaptive+normalized+invariant".
    learning_rate, power_t: the rate, by default suited to the data, and how fast it decays.
    l1, l2: regularisation.
    minibatch: update once for so many examples, or once a pass for "all".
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
    l2: float = 0.0
    holdout_period: int | None = None
    metrics: Sequence[str] | str = ()
    sweep: Mapping[str, Sequence[Any]] | None = None
    tune: bool = False
    pass_memory: int | None = None
    log: Log | None = silent

    def __post_init__(self) -> None:
        super().__post_init__()
        self._model: LinearModel | None = None
        self._classes: list[Any] = []
        self.metrics_: dict[str, float] = {}
        self.best_params_: dict[str, Any] = {}
        self.trials_: list[dict[str, Any]] = []

    @property
    def model_(self) -> LinearModel:
        self.require_fitted()
        assert self._model is not None
        return self._model

    def _task(self, given: Labelled, settings: Settings) -> tuple[Settings, list[Any]]:
        """The settings with those of the task, and the classes if there are any."""
        raise NotImplementedError

    def _label(
        self, examples: Examples, answers: Any, first_class: int, classes: list[Any]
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
            l2=plain(self.l2),
        )
        return settings._replace(**changes, **{rule_of(settings).rate_setting: rate})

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
        require_answers(given.inputs, given.answers)
        examples = given.inputs.examples(settings, given.answers is None, columns)
        if examples is not None and given.answers is not None:
            first_class = -1 if settings.task == "scalar" else int(settings.first_class != 0)
            examples = self._label(examples, given.answers, first_class, classes)
            if len(classes) == 2 and settings.task == "scalar" and settings.loss == "logistic":
                # This loss takes 0 for -1, and a probability's error is from 0 or 1.
                examples.batch.labels["target"] = examples.batch.labels["target"] > 0
        weigh(examples, given.sample_weight)
        return examples

    def _learn(self, given: Labelled, client: Any = None, validation: Any = None) -> Self:
        """Fit afresh or, for `partial_fit`, go on. An error leaves the estimator as it was."""
        require_answers(given.inputs, given.answers)
        if given.inputs.is_partial and (self.sweep or self.tune):
            raise InputError("sweep and tune need fit, and cannot go with partial_fit")
        if given.inputs.is_partial and self.is_fitted:
            fit, examples = self._go_on(given)
        else:
            problem = _Problem(self, given, validation)
            fit = problem.solve(client)
            self.__post_init__()
            examples, self._classes = problem.examples_for(fit.model.settings), problem.classes
            self._columns = examples and examples.columns
        if examples is not None and fit.model.settings.recipe.whole_names:
            fit.model.namespaces_seen.update(namespaces_in(examples.batch))
        fit.model.make_room()
        self._model, self._settings, self.is_fitted = fit.model, fit.model.settings, True
        self.history_ += fit.trial.history
        self.metrics_, self.best_params_, self.trials_ = fit.trial.metrics, fit.values, fit.rows
        self._remember_names(given.inputs, examples)
        return self

    def _go_on(self, given: Labelled) -> tuple[Fit, Examples | None]:
        model = self.model_
        settings = model.settings._replace(first_class=int(model.state_of("first_class") != 0))
        examples = self._examples(given, settings, self._classes, self._columns)
        data = self._data(given.inputs, examples, rereads=False)
        with undoing(model, data, functools.partial(setattr, self, "_model")):
            schedule = Schedule(metrics=self._metrics())
            return fit_once(model, data, None, schedule, self._resources()), examples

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
        data, runner = self._test_data(X, shared), Runner(self.model_, learns=False)
        if not isinstance(data, InFile):  # Labels that came with the lines are of no concern.
            data.batch.labels["target"] = np.nan
        outcomes, scores = [np.zeros(0, OUTCOME)], [np.zeros(0, np.float32)]
        sizes = [np.zeros(1, int)]
        for batch, span in spans_of(data, runner):
            offsets = batch.group_offsets[span.start : span.end + 1]
            is_shared = batch.labels["is_shared"][offsets[0] : offsets[-1]]
            starts_shared = is_shared[offsets[:-1] - offsets[0]]
            outcomes.append(span.outcomes.copy())
            outcomes[-1]["prediction"] -= starts_shared
            scores.append(span.scores[~is_shared] if self._is_grouped else span.scores.copy())
            sizes.append(np.diff(offsets) - starts_shared)
        by_class = np.concatenate(scores).reshape(-1, self.settings_.classes).astype(np.float64)
        return np.concatenate(outcomes), by_class, np.cumsum(np.concatenate(sizes))

    def _weights(self, slots: Array, label: Any) -> Array:
        return self.model_.weights_of(slots)

    def _learned(self) -> dict[str, Any]:
        found = {"metrics": self.metrics_, "best_params": self.best_params_, "trials": self.trials_}
        return super()._learned() | found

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
        self._settings, self.metrics_ = self._model.settings, learned.get("metrics", {})
        self.best_params_, self.trials_ = learned.get("best_params", {}), learned.get("trials", [])


class _Problem:
    """One call of `fit`: its data, and the combination that any parameters make of it."""

    def __init__(self, estimator: LinearEstimator, given: Labelled, validation: Any) -> None:
        self._estimator, self._given, self._validation = estimator, given, None
        self._is_sweep = bool(estimator.sweep or estimator.tune)
        self._examples: dict[Any, Examples | None] = {}
        if validation is not None:
            parts = validation if isinstance(validation, tuple) else (validation,)
            if not 0 < len(parts) <= 2 + estimator._is_grouped:
                raise InputError(_VALIDATION_FORMS)
            X, y, shared = (*parts, None, None)[:3]
            self._validation = Labelled(Inputs(X, shared, estimator._is_grouped), y)
            if y is None and not self._validation.inputs.is_text:
                raise InputError(_VALIDATION_FORMS)
        period = plain(estimator.holdout_period) or 0
        if not isinstance(period, int) or period < 0 or period == 1:
            raise InputError(f"holdout_period must be None, or 2 or more, not {period!r}")
        self._period = 0 if given.inputs.is_partial or self._validation else period

    def solve(self, client: Any) -> Fit:
        estimator, resources = self._estimator, self._estimator._resources()
        if not self._is_sweep:
            it = self.combine({})
            fit = fit_once(it.new_model(), *self.data_for(it), it.schedule, resources, client)
            if not fit.trial.totals["labeled_weight"].any():
                raise InputError("no example has a label and a weight above zero")
            return fit
        if client is not None:
            raise InputError("sweep and tune cannot go with a Dask client")
        names = estimator.get_params().keys() - _NOT_SWEPT
        choices = {} if estimator.sweep is None else estimator.sweep
        if not isinstance(choices, Mapping):
            raise InputError("sweep must be a dict of lists, as in {'l2': [0, 1e-6]}")
        for name, values in choices.items():
            if name not in names:
                raise InputError(f"sweep takes {', '.join(sorted(names))}; not {name!r}")
            if isinstance(values, str) or not hasattr(values, "__len__") or not len(values):
                raise InputError(f"sweep needs a list of values for {name}, not {values!r}")
        lists = {name: [*map(plain, values)] for name, values in choices.items()}
        return fit_sweep(lists, estimator.tune, self.combine, self.data_for, resources)

    def examples_for(self, settings: Settings) -> Examples | None:
        if settings.recipe not in self._examples:
            examples = self._estimator._examples(self._given, settings, self.classes)
            self._examples[settings.recipe] = examples
        return self._examples[settings.recipe]

    def combine(self, values: dict[str, Any]) -> Combination:
        estimator = dataclasses.replace(self._estimator, **values) if values else self._estimator
        inputs = self._given.inputs
        settings, self.classes = estimator._task(self._given, estimator._update_settings(inputs))
        examples = self.examples_for(settings)
        columns, data = examples and examples.columns, self._data(examples, 0)
        settings = settings._replace(bits=estimator._bits(settings, columns))
        is_automatic, constant = estimator.passes is None and not inputs.is_partial, None
        # Text with a number of passes is learned just as the command would.
        if examples and (is_automatic or not inputs.is_text):
            settings, constant = suited_to(examples, settings, is_automatic)
        per_update = settings.minibatch if settings.minibatch != WHOLE_PASS else 1 << 62
        passes = 1 if inputs.is_partial else estimator._pass_count(data, per_update or 1)
        passes = max(passes, MOST_PASSES) if estimator.tune and is_automatic else passes
        repeats = passes > 1 or "passes" in values  # Then one pass must be judged as the others.
        holds_out = self._is_sweep and repeats and not self._validation
        period = self._period or _SWEEP_HOLDOUT * holds_out
        return Combination(
            values, settings, Schedule(passes, period, metrics=estimator._metrics()), constant
        )

    def _data(self, examples: Examples | None, period: int) -> Data:
        return self._estimator._data(self._given.inputs, examples, period, rereads=self._is_sweep)

    def data_for(self, combination: Combination) -> tuple[Data, Data | None]:
        settings, given = combination.settings, self._validation
        examples = self.examples_for(settings)
        data = self._data(examples, combination.schedule.holdout_period)
        if given is None:
            return data, None
        held_out = self._estimator._examples(
            given, settings, self.classes, examples and examples.columns
        )
        if held_out is None:
            return data, InFile(given.inputs.source(is_last_read=not self._is_sweep))
        return data, InMemory(held_out.batch)


def as_one(example: Any, columns: Any) -> Any:
    """One example, however it is given, as a sequence of one."""
    if hasattr(example, "tocsr") or getattr(example, "ndim", 1) == 2:
        return example if example.ndim == 2 else example.reshape(1, -1)
    if hasattr(example, "to_frame") and isinstance(columns, list):  # A row forgets its categories.
        categories = [name for name in example.index if f"{name}{CATEGORY_MARK}" in columns]
        return example.to_frame().T.astype(dict.fromkeys(categories, "category"))
    return [example]
