"""This module learns and predicts one dict at a time, for `learn_one` and `predict_one`."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import struct
import threading
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from features.batch import Batch
from features.errors import InputError
from features.streams import StreamEncoder
from features.tables.labels import sorted_if_possible
from learners.datasets.inputs import Inputs, LabelledData
from learners.datasets.labels import class_factors
from learners.datasets.objects import LabelScheme, settings_for
from learners.datasets.preprocessing import Preprocessing
from learners.estimators.pipeline import Pipeline
from learners.estimators.rows import targets_for
from learners.linear.model import LinearModel
from learners.linear.predictor import Predictor, label_views
from learners.linear.results import LastExample, Status
from learners.linear.rules.rule import rule_of
from learners.linear.runner import Runner
from learners.linear.settings import Settings
from learners.linear.state import WEIGHT
from learners.options.parameters import plain
from learners.options.table import Options
from learners.training.configuration import check_settings, constant_from

#: A stream's rate never decays, so that the model follows drift. docs/results.md has the evidence.
_UPDATE: dict[str, Any] = {"adaptive": False, "normalized": False, "power_t": 0.0}
#: These are the rates for classes and for numbers. A dict of more keys than `_FEW_KEYS` gets less.
_CLASS_RATE, _NUMBER_RATE, _FEW_KEYS = 0.1, 0.02, 10
#: With any of these options, the user has chosen an update.
_UPDATE_OPTIONS = {"adaptive", "normalized", "invariant", "sgd", "power_t", "minibatch"}
_BITS, _LARGEST_LABEL = 22, 1e18
_REPORT_DUE = int(Status.REPORT_DUE)


def start_stream(scheme: LabelScheme, options: Options, first: Any, classes: list[Any]) -> Pipeline:
    """Return an untrained pipeline for a stream, given its ``first`` dict and first classes."""
    if options.sweep or options.tune:
        raise InputError("sweep and tune need fit, and cannot go with learn_one")
    if (
        options.categorical
        or options.text
        or options.bins
        or options.ignored_columns
        or options.missing
    ):
        cause = "categorical, text, bins, ignore and missing describe a table"
        raise InputError(f"{cause}: call fit before learn_one, or prepare the dicts yourself")
    # Keys may appear at any time, so an interaction's keys need not be in the first dict.
    named = (name for names in options.interactions for name in names)
    data = LabelledData(Inputs([dict.fromkeys(named, 0)], is_partial=True), [0])
    settings = settings_for(options, data.inputs)
    settings = settings.replace(recipe=settings.recipe._replace(hash_all=True))
    if settings.rule == Settings.rule and not options.given.keys() & _UPDATE_OPTIONS:
        rate = _CLASS_RATE if scheme.has_classes else _NUMBER_RATE
        rate /= max(1, len(first) / _FEW_KEYS) if isinstance(first, Mapping) else 1
        settings = settings.replace(**_UPDATE, learning_rate=settings.learning_rate or rate)
    if rule_of(settings).needs_passes:
        raise InputError(f"the update '{settings.rule}' needs passes, and cannot go with learn_one")
    if scheme.has_classes:
        settings = scheme.with_classes(settings, classes)
    else:
        settings, _ = scheme.task_for(data, options, settings)
    if "bits" not in options.given:
        settings = settings.replace(bits=_BITS + settings.class_bits)
    check_settings(options, settings)
    model = LinearModel(settings).starting_from(constant_from(options, settings))
    encoder = StreamEncoder(settings.recipe, settings.is_nonlinear)
    return Pipeline(scheme, model, Preprocessing(stream=encoder), classes, None)


def with_class(pipeline: Pipeline, label: Any) -> Pipeline:
    """Return the pipeline with one more class, whose weights start afresh. Classes stay sorted."""
    old, classes = pipeline.model, sorted_if_possible([*pipeline.classes, label])
    is_linear = old.task.scores_each and not old.settings.reductions
    if not is_linear and len(classes) > 2:
        cause = f"a network, factors or a tournament cannot take the new class {label!r}"
        raise InputError(f"{cause}: use partial_fit, and list all the classes in its first call")
    settings = pipeline.scheme.with_classes(old.settings, classes)
    settings = settings.replace(bits=old.settings.slot_bits + settings.class_bits)
    if not is_linear:  # One class alone has taught it nothing about how classes differ.
        return dataclasses.replace(pipeline, model=LinearModel(settings), classes=classes)
    old = old.copy()
    old.fold()
    model, rows = LinearModel(settings, index=old.index), np.arange(1, old.index.row_count)
    before, values = old.get_rows(rows), model.get_rows(rows)
    # A single score is that of the second class. The first class has its opposite.
    places = {name: (place, 1) for place, name in enumerate(pipeline.classes)}
    if old.task.has_one_score:
        places = {pipeline.classes[0]: (0, -1), pipeline.classes[1]: (0, 1)}
    if model.task.has_one_score:
        places = {classes[1]: (0, 1 if classes[0] == label else -1)}
    for lane, name in enumerate(classes[model.task.has_one_score :]):
        source, sign = places.get(name, (0, 0))
        if sign > 0 or (sign and old.rule.takes_switches):  # Other rules hide signs in their state.
            values[:, :, lane] = before[:, :, source]
            values[:, WEIGHT, lane] *= sign
            model.normalisers[lane] = old.normalisers[source]
    model.set_rows(rows, values)
    model.state[:] = old.state
    model.impose_settings()
    return dataclasses.replace(pipeline, model=model, classes=classes)


def checked_class(label: Any) -> Any:
    with contextlib.suppress(TypeError, ValueError):
        if (label := plain(label)) is not None and label in {label} and label == label:
            return label
    raise InputError(f"{label!r} cannot be a class")


class Stream:
    """A `Stream` learns and predicts single dicts with a pipeline that `start_stream` made.

    Any thread may call it. Its kernels are bound once, so a dict takes a few microseconds.

    Most streams have the same keys in every dict, all with numbers. Such a dict has the same hashes
    and table rows as the one before. So, as a *short cut*, only its scaled values are written over
    those of the last learned example, which is then run again.
    """

    def __init__(self, pipeline: Pipeline, options: Options) -> None:
        assert pipeline.preprocessing.stream
        self.pipeline, self._encoder = pipeline, pipeline.preprocessing.stream
        model, self._lock = pipeline.model, threading.Lock()
        runner = Runner(model, threads=1)
        self._predictor, self._learner = Predictor(runner), Predictor(runner, learns=True)
        # Only plain descent is not misled by a feature whose value is 0.
        self._may_cut_short = model.rule.is_plain_descent() and not model.rule.close_minibatch
        self._short_cut_keys: tuple[Any, ...] | None = None
        self._model, self._table = model, model.table
        self._bound: tuple[Batch | None, Batch | None] = None, None
        self._set_numbers: Callable[..., None]
        self._scalers: list[Callable[[], int]]
        self._run_again: Callable[[], int]
        self._target: Any
        self._importance: Any
        self._batch: Batch | None = None
        self._has_one_score, self._first = model.task.has_one_score, model.settings.lowest_class
        targets = targets_for(model, len(pipeline.classes))
        #: Each class's target for the kernel, and the factor for its examples' weights.
        self.targets = {label: (target, 1.0) for label, target in zip(pipeline.classes, targets)}
        if options.class_weight is not None:
            if not isinstance(options.class_weight, Mapping):
                raise InputError("learn_one cannot know what is balanced: give class_weight a dict")
            known = dict.fromkeys(options.class_weight, 0.0)
            factors = class_factors(options.class_weight, known)
            for label in factors.keys() & self.targets.keys():
                self.targets[label] = self.targets[label][0], factors[label]
        self._lowest_label = 0 if model.settings.loss == "poisson" else -_LARGEST_LABEL

    def _run(self, row: Mapping[Any, Any], target: float, importance: float) -> LastExample:
        """Run a dict, and return views of the results. A ``target`` of NaN means not to learn."""
        learns = target == target
        try:
            if (*row,) == self._short_cut_keys and self._model.table is self._table:
                self._set_numbers(*row.values())
                if not self._scalers[learns]():
                    self._target[0], self._importance[0] = target, importance
                    if (status := self._run_again()) > _REPORT_DUE:
                        raise self._learner.refusal(status)
                    return self._learner.last
        except (TypeError, AttributeError, OverflowError, struct.error):
            pass
        self._short_cut_keys, batch = None, self._encoder.encode_one(row, learns)
        if batch is not self._batch:  # Indexing a NumPy array takes as long as a kernel.
            self._batch, self._label = batch, label_views(batch)
        self._label[0][0], self._label[1][0] = target, importance
        last = (self._learner if learns else self._predictor).answer_one(batch)
        if learns and self._encoder.plain_keys and self._may_cut_short:
            self._prepare_short_cut()
        return last

    def _prepare_short_cut(self) -> None:
        expanded, lookup = self._learner.expanded, self._learner.indexer.lookup
        if self._learner.is_oversized or lookup.summary["is_unit"][0]:
            return
        if self._bound[0] is not expanded or self._bound[1] is not self._batch:
            self._bound = expanded, self._batch
            self._scalers = self._encoder.scalers_into(expanded.values)
            self._target, self._importance = label_views(expanded)
        self._set_numbers, self._table = self._encoder.number_setter(), self._model.table
        self._short_cut_keys, self._run_again = self._encoder.plain_keys, self._learner.run_again

    def learn(self, row: Mapping[Any, Any], target: float, weight: float) -> None:
        """Learn from a dict. ``target`` is the label, or the kernel's number for a class."""
        try:
            is_sound = self._lowest_label <= target <= _LARGEST_LABEL
            has_weight = 0 <= weight <= _LARGEST_LABEL
            target, weight = float(target), float(weight)
        except (TypeError, ValueError):
            is_sound = has_weight = False
        if not (is_sound and has_weight):
            label = "a number of 0 or more" if self._lowest_label == 0 else "a finite number"
            raise InputError(f"the weight must be 0 or more, and a regression's label {label}")
        with self._lock:
            if weight:
                self._run(row, target, weight)

    def predict(self, row: Mapping[Any, Any]) -> Any:
        """Return a dict's predicted number or class."""
        with self._lock:
            last, classes = self._run(row, math.nan, 1.0), self.pipeline.classes
            if not classes:
                return last.prediction[0]
            if self._has_one_score:
                return classes[last.scores[0] > 0]
            return classes[int(last.prediction[0]) - self._first]

    def probabilities(self, row: Mapping[Any, Any]) -> dict[Any, float]:
        """Return each class's probability, as `class_probabilities` gives them for many."""
        with self._lock:
            scores, classes = self._run(row, math.nan, 1.0).scores, self.pipeline.classes
            if self._has_one_score:
                chance = _sigmoid(scores[0])
                return {classes[0]: 1 - chance, classes[1]: chance}
            chances = [*map(_sigmoid, scores[: len(classes)])]
        total = sum(chances)
        return {label: chance / total for label, chance in zip(classes, chances)}


def _sigmoid(score: float) -> float:
    return 1 / (1 + math.exp(-score if score > -700 else 700))
