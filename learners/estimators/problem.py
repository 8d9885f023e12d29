"""One call of `fit`: by the solver, by passes that tune themselves, as told, or in a sweep."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

from features.batch import Batch
from features.errors import InputError
from features.objects import Examples
from features.tables.options import TableOptions
from learners.datasets.inputs import LabelledData
from learners.datasets.labels import plain
from learners.estimators.fitting import (
    NOTHING_TO_LEARN,
    Fit,
    fit_once,
    fit_sweep,
    require_learnable,
    suited_to,
)
from learners.linear.data import Data, InFile, InMemory
from learners.linear.metrics import merit
from learners.linear.runner import Runner
from learners.linear.settings import WHOLE_PASS, Settings
from learners.training.cross_validation import fit_optimum
from learners.training.passes import Schedule
from learners.training.sweep import MOST_PASSES, Configuration, grid
from learners.training.tuned_passes import FEWEST_TO_TUNE, fit_tuned

_SWEEP_HOLDOUT = 10
_NOT_SWEPT = {"shuffle", "seed", "holdout_period", "sweep", "tune", "metrics", "pass_memory", "log"}
_NOT_SWEPT |= {*TableOptions._fields, "class_weight", "random_state"}
#: Any other value of these asks for the online learner.
_WITH_THE_SOLVER = {
    "update": "default",
    "learning_rate": None,
    "power_t": 0.5,
    "minibatch": None,
    "l1": 0,
}


class Problem:
    """One call of `fit`: its data, and the combination that any parameters make of it."""

    def __init__(
        self, estimator: Any, given: LabelledData, validation: LabelledData | None
    ) -> None:
        self._estimator, self._given, self._validation = estimator, given, validation
        self._is_sweep = bool(estimator.sweep or estimator.tune)
        self._examples: dict[Any, Examples | None] = {}
        self._held_out: dict[Any, Examples | None] = {}
        period = plain(estimator.holdout_period) or 0
        if not isinstance(period, int) or period < 0 or period == 1:
            raise InputError(f"holdout_period must be None, or 2 or more, not {period!r}")
        self._period = 0 if given.inputs.is_partial or self._validation else period

    def solve(self, client: Any) -> Fit:
        estimator, resources = self._estimator, self._estimator._resources()
        if not self._is_sweep:
            it = self.combine({})
            if client is None and (fit := self._fit_by_itself(it)):
                chosen = (f"{name}={value:g}" for name, value in fit.values.items())
                resources.log(f"chose {', '.join(chosen)}")
                return fit
            self._require_learnable(it.settings)
            runner = Runner(it.new_model())
            return fit_once(runner, *self.data_for(it), it.schedule, resources, client)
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
        fit = None if estimator.tune else self._sweep_exactly(lists)
        return fit or fit_sweep(lists, estimator.tune, self.combine, self.data_for, resources)

    def _batches(self, estimator: Any, it: Configuration) -> tuple[Batch, Batch | None] | None:
        """To train and to validate on; None if passes are given, and for VW text or a stream."""
        inputs, examples = self._given.inputs, self.examples_for(it.settings)
        is_told = estimator.passes is not None or self._period or inputs.is_partial
        if is_told or not examples or inputs.is_text or self._given.parts or estimator._is_grouped:
            return None
        if not examples.batch.labels["importance"].any():
            raise InputError(NOTHING_TO_LEARN)
        validation = self.data_for(it)[1]
        if not isinstance(validation, InMemory | None):
            return None
        return examples.batch, validation.batch if validation else None

    def _fit_exactly(self, it: Configuration) -> Fit | None:
        estimator = dataclasses.replace(self._estimator, **it.values)
        is_usual = all(
            getattr(estimator, name) == usual for name, usual in _WITH_THE_SOLVER.items()
        )
        if (
            not is_usual
            or it.settings.is_nonlinear
            or not (batches := self._batches(estimator, it))
        ):
            return None
        l2, is_judged = plain(estimator.l2), self._is_sweep
        settings, metrics = it.settings._replace(l2=0.0), it.schedule.metrics
        seed, log = estimator._seed(), estimator._resources().log
        return fit_optimum(settings, *batches, l2, metrics, seed, is_judged, log)

    def _sweep_exactly(self, choices: dict[str, list[Any]]) -> Fit | None:
        """If the solver suits every combination, so that each is what it would be alone."""
        if choices.keys() & {"passes", "loss", *_WITH_THE_SOLVER}:
            return None
        best, highest, rows = None, -math.inf, []
        for values in grid(choices):
            fit = self._fit_exactly(self.combine(values))
            if not fit or math.isnan(loss := fit.history[0].held_out_loss):
                return None
            rows.append({"params": values, "loss": loss, **fit.metrics, "best_pass": 1})
            if (score := merit(loss, fit.metrics)) > highest:
                best, highest = fit._replace(values=values), score
        return best and best._replace(rows=rows)

    def _fit_by_itself(self, first: Configuration) -> Fit | None:
        if fit := self._fit_exactly(first):
            return fit
        estimator, batches = self._estimator, self._batches(self._estimator, first)
        if not batches or batches[0].group_count < FEWEST_TO_TUNE:
            return None
        self._require_learnable(first.settings)
        free = {name for name in ("learning_rate", "l2") if getattr(estimator, name) is None}
        seed = estimator._seed() if estimator.shuffle else None
        return fit_tuned(self.combine, *batches, free, seed, estimator._resources())

    def _require_learnable(self, settings: Settings) -> None:
        inputs, examples = self._given.inputs, self.examples_for(settings)
        if examples and not (inputs.is_text or inputs.is_partial or inputs.encoder):
            require_learnable(examples.batch)

    def examples_for(self, settings: Settings) -> Examples | None:
        if settings.recipe not in self._examples:
            examples = self._estimator._examples(self._given, settings, self.classes)
            self._examples[settings.recipe] = examples
        return self._examples[settings.recipe]

    def combine(self, values: dict[str, Any]) -> Configuration:
        estimator = dataclasses.replace(self._estimator, **values) if values else self._estimator
        inputs = self._given.inputs
        settings, self.classes = estimator._task(self._given, estimator._update_settings(inputs))
        examples = self.examples_for(settings)
        columns, data = examples and examples.columns, self._data(settings, 0)
        settings = settings._replace(
            bits=estimator._bits(settings, self._given.preprocessing.schema or columns)
        )
        is_automatic, constant = estimator.passes is None and not inputs.is_partial, None
        # Text with a number of passes is learned just as the command would.
        if examples and (is_automatic or not inputs.is_text):
            settings, constant = suited_to(
                examples,
                settings,
                is_automatic and not self._given.parts,
                self._given.preprocessing.schema,
            )
        per_update = settings.minibatch if settings.minibatch != WHOLE_PASS else 1 << 62
        passes = 1 if inputs.is_partial else estimator._pass_count(data, per_update or 1)
        passes = max(passes, MOST_PASSES) if estimator.tune and is_automatic else passes
        repeats = passes > 1 or "passes" in values  # Then one pass must be judged as the others.
        holds_out = self._is_sweep and repeats and not self._validation
        period = self._period or _SWEEP_HOLDOUT * holds_out
        return Configuration(
            values, settings, Schedule(passes, period, metrics=estimator._metrics()), constant
        )

    def _data(self, settings: Settings, period: int) -> Data:
        estimator, given = self._estimator, self._given
        in_parts = estimator._parts(given, settings, self.classes)
        return in_parts or estimator._data(
            given.inputs, self.examples_for(settings), period, self._is_sweep, given.must_shuffle
        )

    def data_for(self, combination: Configuration) -> tuple[Data, Data | None]:
        settings, given = combination.settings, self._validation
        examples = self.examples_for(settings)
        data = self._data(settings, combination.schedule.holdout_period)
        if given is None:
            return data, None
        if settings.recipe not in self._held_out:
            self._held_out[settings.recipe] = self._estimator._examples(
                given, settings, self.classes, examples and examples.columns
            )
        if (held_out := self._held_out[settings.recipe]) is None:
            return data, InFile(given.inputs.source(is_last_read=not self._is_sweep))
        return data, InMemory(held_out.batch)
