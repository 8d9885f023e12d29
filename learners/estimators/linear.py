"""What the estimators on a linear model share: the update's parameters, fitting and scoring."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from features.errors import InputError
from features.expander import namespaces_in
from features.hashing import CONSTANT_HASH
from features.kernels import Array
from features.objects import Examples
from features.objects.records import CATEGORY_MARK
from learners.estimators.base import Estimator, plain
from learners.estimators.inputs import Inputs, require_answers, weigh
from learners.linear.data import Data, InFile, run_through
from learners.linear.model import LinearModel
from learners.linear.passes import Schedule, run_passes
from learners.linear.runner import Runner
from learners.linear.settings import WHOLE_PASS, Settings
from learners.linear.state import WEIGHT
from learners.linear.storage import restore, snapshot
from learners.linear.tasks.results import OUTCOME
from learners.model_file import StoredModel

_SWITCHES = ("adaptive", "normalized", "invariant")
_UNCLIPPED = 3e38
_UNCLIPPED_RATE = 0.05
_DENSE_RATE = 2.0
_USUAL_LABELS = 0.1, 10


@dataclass(kw_only=True, eq=False)
class LinearEstimator(Estimator):
    loss: str = "squared"
    update: str = "default"
    learning_rate: float | None = None
    power_t: float = 0.5
    minibatch: int | str | None = None
    l1: float = 0.0
    l2: float = 0.0
    holdout_period: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._model: LinearModel | None = None

    @property
    def model_(self) -> LinearModel:
        _ = self.settings_
        assert self._model is not None
        return self._model

    def _update_settings(self, inputs: Inputs) -> Settings:
        """The settings that the parameters give; the task and the table's size come later."""
        named = set(str(self.update).split("+"))
        if not (named <= {*_SWITCHES} or named in ({"default"}, {"sgd"}, {"ftrl"})):
            choices = "'default', 'sgd', 'ftrl', or some of 'adaptive+normalized+invariant'"
            raise InputError(f"update must be {choices}, not {self.update!r}")
        size = plain(self.minibatch)
        if size is not None and size != "all" and not (isinstance(size, int) and size >= 1):
            raise InputError(
                f"minibatch must be 'all' or a whole number of 1 or more, not {size!r}"
            )
        if size and "invariant" in named:
            raise InputError("minibatch cannot go with the invariant update")
        is_ftrl, rate = self.update == "ftrl", plain(self.learning_rate)
        switches: dict[str, Any] = {
            it: it in named or self.update in ("default", "ftrl") for it in _SWITCHES
        }
        return Settings(
            self._recipe(inputs),
            loss=self.loss,
            ftrl=is_ftrl,
            ftrl_alpha=rate if is_ftrl and rate is not None else 0.5,
            minibatch=WHOLE_PASS if size == "all" else size or 0,
            learning_rate=rate,
            power_t=plain(self.power_t),
            l1=plain(self.l1),
            l2=plain(self.l2),
            **switches,
        )

    @staticmethod
    def _clipped_only_for_text(settings: Settings, inputs: Inputs) -> Settings:
        """VW never predicts outside the labels that it has seen; nobody expects that of arrays."""
        if inputs.is_text:
            return settings
        if not (settings.has_accumulators or settings.minibatch or settings.learning_rate):
            settings = settings._replace(learning_rate=_UNCLIPPED_RATE)  # VW's 10 would diverge.
        return settings._replace(min_prediction=-_UNCLIPPED, max_prediction=_UNCLIPPED)

    def _learn(
        self,
        inputs: Inputs,
        settings: Settings,
        answers: Any,
        label: Callable[[Examples], Examples | None],
        sample_weight: Any,
        client: Any = None,
    ) -> Self:
        """Fit afresh or, for `partial_fit`, go on. An error leaves the estimator as it was."""
        require_answers(inputs, answers)
        goes_on = inputs.is_partial and self._model is not None
        examples = inputs.examples(settings, answers is None, self._columns if goes_on else None)
        if examples is not None and answers is not None:
            examples = label(examples) or examples
        weigh(examples, sample_weight)
        period = 0 if inputs.is_partial else plain(self.holdout_period) or 0
        if not isinstance(period, int) or period < 0 or period == 1:
            raise InputError(f"holdout_period must be None, or 2 or more, not {period!r}")
        data = self._data(inputs, examples, period)
        columns = self._columns if goes_on else examples and examples.columns
        if goes_on:
            model = self.model_
        else:
            settings = settings._replace(bits=self._bits(settings, columns))
            is_automatic = self.passes is None and not inputs.is_partial
            if inputs.is_text and not is_automatic:  # Then it learns just as the command does.
                model = LinearModel(settings)
            else:
                model = _suited_to(data, columns, settings, is_automatic)
        per_update = settings.minibatch if settings.minibatch != WHOLE_PASS else 1 << 62
        passes = 1 if inputs.is_partial else self._pass_count(data, per_update or 1)
        undo = _undoer(model, data) if goes_on else None
        try:
            model, history = self._train(model, data, Schedule(passes, period), client)
        except BaseException:
            if undo:
                self._model = undo()
            raise
        if examples is not None and settings.recipe.whole_names:
            model.namespaces_seen.update(namespaces_in(examples.batch))
        if not goes_on:
            self.__post_init__()
        self._model, self._settings, self._columns = model, model.settings, columns
        self.history_ += history
        self._remember_names(inputs, examples)
        return self

    def _train(self, model: LinearModel, data: Data, schedule: Schedule, client: Any) -> Any:
        runner = Runner(model)
        indices = itertools.count(len(self.history_) if model is self._model else 0)

        def pass_here() -> None:
            run_through(data, runner, next(indices))

        one_pass: Callable[[], None] = pass_here
        if client is not None:
            from learners.cluster.linear import ClusterTrainer

            one_pass = ClusterTrainer(client, runner, data).one_pass
        training = run_passes(runner, schedule, one_pass)
        if not runner.totals["labeled_weight"].any() and model is not self._model:
            raise InputError("no example has a label and a weight above zero")
        return restore(training.best) if training.best else model, training.history

    def _run(self, X: Any, shared: Any = None) -> tuple[Array, Array, Array]:
        """Each group's outcome, the scores by row and class, and which rows start a group."""
        data, runner = self._test_data(X, shared), Runner(self.model_, learns=False)
        if not isinstance(data, InFile):  # Labels that came with the lines are of no concern.
            data.batch.labels["target"] = np.nan
        outcomes, scores = [np.zeros(0, OUTCOME)], [np.zeros(0, np.float32)]
        sizes = [np.zeros(1, int)]
        for batch, span in data.run(runner):
            offsets = batch.group_offsets[span.start : span.end + 1]
            is_shared = batch.labels["is_shared"][offsets[0] : offsets[-1]]
            starts_shared = is_shared[offsets[:-1] - offsets[0]]
            outcomes.append(span.outcomes.copy())
            outcomes[-1]["prediction"] -= starts_shared
            scores.append(span.scores[~is_shared] if self._is_grouped else span.scores.copy())
            sizes.append(np.diff(offsets) - starts_shared)
        by_class = np.concatenate(scores).reshape(-1, self.settings_.classes).astype(np.float64)
        return np.concatenate(outcomes), by_class, np.cumsum(np.concatenate(sizes))

    def _weights(self, rows: Array, label: Any) -> Array:
        model = self.model_
        return model.effective(model.table[rows, WEIGHT, : model.settings.classes])

    def _stored(self) -> StoredModel:
        return snapshot(self.model_)

    def _restore(self, stored: StoredModel, learned: dict[str, Any]) -> None:
        super()._restore(stored, learned)
        self._model = restore(stored)
        self._settings = self._model.settings


def _suited_to(data: Any, columns: Any, settings: Settings, is_automatic: bool) -> LinearModel:
    """A new model. VW's rate suits sparse features and labels of about 1, so adjust it."""
    if isinstance(data, InFile) or not settings.adaptive or settings.learning_rate is not None:
        return LinearModel(settings)
    batch, width = data.batch, len(columns) if isinstance(columns, list) else columns
    is_dense = width is not None and len(batch.hashes) > batch.row_count * width / 2
    rate, start = _DENSE_RATE if is_dense and is_automatic else settings.base_rate, 0.0
    labels = batch.costs["cost"] if settings.task == "csoaa" else batch.labels["target"]
    labels = labels[~np.isnan(labels)].astype(np.float64)
    is_regression = settings.task in ("scalar", "csoaa") and settings.link == "identity"
    if is_regression and not settings.binary and len(labels):
        is_near_one = _USUAL_LABELS[0] < np.abs(labels).max() < _USUAL_LABELS[1]
        if not is_near_one or (is_automatic and is_dense):
            start = float(labels.mean())
            rate = min(rate, 1.0) * (float(labels.std()) or abs(start) or 1.0)
    if rate == settings.base_rate and not start:
        return LinearModel(settings)
    model = LinearModel(settings._replace(learning_rate=rate, ftrl_alpha=rate))
    if settings.recipe.constant and not settings.ftrl:
        model.table[CONSTANT_HASH % len(model.table), WEIGHT, : settings.classes] = start
    return model


def _undoer(model: LinearModel, data: Data) -> Callable[[], LinearModel]:
    """A way back to the model as it is: the rows that a small batch can touch, or else all."""
    settings = model.settings
    is_small = not isinstance(data, InFile) and len(data.batch.hashes) < len(model.table) // 8
    if not is_small or settings.l1 or settings.l2 or settings.minibatch:
        stored = snapshot(model)
        return lambda: restore(stored)
    rows = np.concatenate([it.hashes % len(model.table) for it in data.batches(settings, True)])
    saved = model.table[rows], model.state.copy(), model.normalisers.copy()

    def undo() -> LinearModel:
        model.table[rows], model.state[:], model.normalisers[:] = saved
        return model

    return undo


def as_one(example: Any, columns: Any) -> Any:
    """One example, however it is given, as a sequence of one."""
    if hasattr(example, "tocsr") or getattr(example, "ndim", 1) == 2:
        return example if example.ndim == 2 else example.reshape(1, -1)
    if hasattr(example, "to_frame") and isinstance(columns, list):  # A row forgets its categories.
        categories = [name for name in example.index if f"{name}{CATEGORY_MARK}" in columns]
        return example.to_frame().T.astype(dict.fromkeys(categories, "category"))
    return [example]
