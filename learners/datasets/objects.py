"""This module makes a `BaseDataset` of a caller's table, matrix, dicts or lines.

Where the options leave a setting open, such as ``-b`` or the learning rate, the data decides it.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, ClassVar

import numpy as np

from features.batch import Batch
from features.errors import InputError
from features.hashing import CONSTANT_HASH
from features.objects import Examples
from features.recipe import WILDCARD, Recipe
from features.tables.encoder import TableEncoder
from features.tables.labels import LabelType
from features.tables.parts import PARTS_OF_AXES
from features.tables.scaling import Scaling
from features.tables.schema import Schema
from learners.datasets.inputs import Columns, Inputs, LabelledData, TableInputs, weigh
from learners.datasets.preprocessing import Preprocessing
from learners.linear.data import Data, InFile, InMemory, InParts
from learners.linear.model import Constant, LinearModel
from learners.linear.rules.rule import rule_of
from learners.linear.settings import Settings
from learners.linear.tasks.task import task_of
from learners.options.table import MAX_BITS, WHOLE_PASS, Options
from learners.training.configuration import (
    USUAL_HOLDOUT_PERIOD,
    BaseDataset,
    Configuration,
    Schedule,
    check_settings,
    constant_from,
    require_passes,
    settings_from,
)
from learners.training.passes import NOTHING_TO_LEARN
from learners.training.sweep import MOST_TUNED_PASSES
from learners.training.table_rows import EncodedRows, TableRows

_FEWEST_PASSES, _MOST_PASSES, _UPDATES_WANTED = 5, 500, 50_000
_FEATURES_AFFORDED = 20_000_000
_MOST_DEFAULT_BITS = 24
_UNCLIPPED, _UNCLIPPED_RATE, _DENSE_RATE = 3e38, 0.05, 2.0
_SMALLEST_VALUE = 1e-15
_USUAL_LABELS = 0.1, 10
_FEWEST_ROWS_FOR_TERMS, _FEWEST_BITS_FOR_TERMS = 80, 22
_NO_EXAMPLES = "there are no examples to learn from"
#: With any of these options, the user has said how to pass over the data.
_SCHEDULE_OPTIONS = {"passes", "holdout_after", "early_terminate", "save_per_pass"}


class LabelScheme:
    """A `LabelScheme` handles one kind of label, such as numbers, classes or costs.

    Each estimator has one. It chooses the task, such as "oaa", and puts the labels in the batch.
    """

    #: These are the tasks of the command's models that the estimator can load.
    tasks: ClassVar[tuple[str, ...]]
    #: This is None where labels are costs or sets, which no one column of a table holds.
    label_type: ClassVar[LabelType | None] = None
    #: Whether an example is a group of candidates.
    is_grouped: ClassVar[bool] = False
    has_classes: ClassVar[bool] = False

    def task_for(
        self, data: LabelledData, options: Options, settings: Settings
    ) -> tuple[Settings, list[Any]]:
        """Choose the task, such as "oaa", that suits the labels.

        Return the settings with that task filled in, and the list of classes, which may be empty.
        """
        raise NotImplementedError

    def attach(
        self, examples: Examples, targets: Any, settings: Settings, classes: list[Any]
    ) -> Examples:
        """Return the examples with the caller's labels in their batch."""
        raise NotImplementedError

    def with_classes(self, settings: Settings, classes: list[Any]) -> Settings:
        """Return the settings with the task that suits these classes, if the labels are classes."""
        raise NotImplementedError

    def classes_of(self, model: LinearModel) -> list[Any]:
        """Work out the classes from a model's settings.

        This is for model files that do not list their classes, such as those trained on VW text.
        """
        if model.task.has_one_score:
            return [model.negative_label, 1]
        first, settings = int(model.state_of("first_class") != 0), model.settings
        return [*(settings.class_names or range(first, first + settings.classes))]


class ObjectDataset(BaseDataset):
    """An `ObjectDataset` is the preprocessed data of one call to `fit` or `partial_fit`."""

    rate_name = "learning_rate"

    def __init__(
        self,
        scheme: LabelScheme,
        data: LabelledData,
        options: Options,
        validation: LabelledData | None = None,
    ) -> None:
        self._scheme = scheme
        self._data = data
        #: Training replaces this if it gives the model terms.
        self.preprocessing = data.preprocessing
        self._options = options
        self._validation = validation
        self._is_sweep = bool(options.sweep or options.tune)
        self._examples: dict[Hashable, Examples | None] = {}
        #: `configure` finds the classes, unless the caller has set those of an existing model.
        self.classes: list[Any] = []
        #: If an existing model has these columns, the data must have them too.
        self.columns: Columns = None

    def configure(self, values: dict[str, Any]) -> Configuration:
        """Return one trial's configuration. This also finds the classes and hashes the examples."""
        options, inputs = self._options.varied(values), self._data.inputs
        settings, self.classes = self._scheme.task_for(
            self._data, options, settings_for(options, inputs)
        )
        examples, schema = self.examples_for(settings), self._data.preprocessing.schema
        settings = settings.replace(
            bits=bits_for(options, settings, schema or (examples and examples.columns))
        )
        check_settings(options, settings)
        is_automatic, constant = options.passes is None and not inputs.is_partial, None
        # VW text with a number of passes is learned just as the command would learn it.
        if examples and (is_automatic or not inputs.is_text):
            settings, constant = _with_rate_for(
                examples, settings, is_automatic and not self._data.parts, schema
            )
        schedule = self._schedule(options, settings, "passes" in values)
        require_passes(settings, schedule.passes)
        return Configuration(
            values, options, settings, schedule, constant_from(options, settings) or constant
        )

    def _schedule(self, options: Options, settings: Settings, sweeps_passes: bool) -> Schedule:
        if options.holdout_period == 1:
            raise InputError("holdout_period must be None, or 2 or more, not 1")
        if self._data.inputs.is_partial:
            return Schedule(metrics=options.metrics)
        per_update = 1 << 62 if settings.minibatch == WHOLE_PASS else settings.minibatch or 1
        examples = None if self._data.parts else self.examples_for(settings)
        passes = options.passes or pass_count(examples, per_update)
        if options.tune and not options.passes:
            passes = max(passes, MOST_TUNED_PASSES)
        period, after = options.holdout_period, options.holdout_after
        if self._is_sweep and (passes > 1 or sweeps_passes) and not (period or after):
            period = USUAL_HOLDOUT_PERIOD  # A single pass must then be judged as the others are.
        if "early_terminate" in options.given and not (period or after):
            period = USUAL_HOLDOUT_PERIOD
        if self._validation or options.holdout_off:
            period = after = 0
        return Schedule(passes, period, after, options.early_terminate, metrics=options.metrics)

    def examples_for(self, settings: Settings) -> Examples | None:
        """Return the labelled examples, or None for a file of VW text."""
        if (key := _features_of(settings)) not in self._examples:
            self._examples[key] = self._labelled(self._data, settings, self.columns)
        return self._examples[key]

    def _labelled(
        self, data: LabelledData, settings: Settings, columns: Columns = None
    ) -> Examples | None:
        examples = data.inputs.examples(settings, data.targets is None, columns)
        if examples is not None and data.targets is not None:
            examples = self._scheme.attach(examples, data.targets, settings, self.classes)
        weigh(examples, data.sample_weight)
        return examples

    def training_data(self, settings: Settings, holdout_period: int = 0) -> Data:
        data, options = self._data, self._options
        if not data.parts:
            shuffles = data.must_shuffle or (options.shuffle and not data.inputs.is_partial)
            seed = options.random_seed if shuffles else None
            return data_of(
                data.inputs, self.examples_for(settings), seed, holdout_period, self._is_sweep
            )

        def batch_of(load: Callable[[], LabelledData]) -> Batch:
            part, encoder = load(), self.preprocessing.encoder
            assert encoder
            examples = self._labelled(
                part._replace(inputs=TableInputs(encoder, part.inputs.X)), settings
            )
            assert examples
            return examples.batch

        return InParts(data.parts, batch_of, log=options.log)

    def _validation_data(self, settings: Settings) -> Data | None:
        if not self._validation:
            return None
        if (key := ("validation", _features_of(settings))) not in self._examples:
            examples = self.examples_for(settings)
            self._examples[key] = self._labelled(
                self._validation, settings, examples and examples.columns
            )
        if (held_out := self._examples[key]) is None:
            return InFile(self._validation.inputs.source(is_last_read=not self._is_sweep))
        return InMemory(held_out.batch)

    def data_for(self, configuration: Configuration) -> tuple[Data, Data | None]:
        settings, inputs = configuration.settings, self._data.inputs
        examples = self.examples_for(settings)
        if examples and not (inputs.is_text or inputs.is_partial or inputs.encoder):
            _require_learnable(examples.batch)
        data = self.training_data(settings, configuration.schedule.holdout_period)
        return data, self._validation_data(settings)

    def batches_for_automatic_training(
        self, configuration: Configuration
    ) -> tuple[Batch, Batch | None] | None:
        options, inputs, settings = configuration.options, self._data.inputs, configuration.settings
        has_holdout = options.holdout_period and not (self._validation or options.holdout_off)
        if has_holdout or options.given.keys() & _SCHEDULE_OPTIONS or inputs.is_partial:
            return None
        if inputs.is_text or self._data.parts or self._scheme.is_grouped:
            return None
        if rule_of(settings).needs_passes:  # It has no rate to tune, and stops by itself.
            return None
        examples, validation = self.examples_for(settings), self._validation_data(settings)
        assert examples
        if not examples.batch.labels["importance"].any():
            raise InputError(NOTHING_TO_LEARN if examples.batch.row_count else _NO_EXAMPLES)
        if not isinstance(validation, InMemory | None):
            return None
        return examples.batch, validation.batch if validation else None

    def rows_for_terms(self, configuration: Configuration) -> TableRows | None:
        options, settings, data = configuration.options, configuration.settings, self._data
        (encoder, labels, *_), examples = data.preprocessing, self.examples_for(settings)
        if data.inputs.is_partial or not (
            encoder and examples and encoder.schema.positions(*PARTS_OF_AXES)
        ):
            return None
        is_wanted = (options.chooses_curves or options.chooses_crosses) and not options.export_vw
        has_room = settings.slot_bits >= _FEWEST_BITS_FOR_TERMS or "bits" not in options.given
        is_ordinary = settings.recipe.constant and not settings.recipe.ignore_linear
        if not (is_wanted and has_room and is_ordinary) or "l2" in options.given:
            return None
        if examples.batch.row_count < _FEWEST_ROWS_FOR_TERMS:
            return None
        # Passes over a table in memory are a request for VW's way of learning.
        if not (data.parts or options.dask or self.batches_for_automatic_training(configuration)):
            return None
        validation = None
        if self._validation:
            if (
                not isinstance(held_out := self._validation_data(settings), InMemory)
                or self._validation.inputs.is_text
            ):
                return None
            validation = EncodedRows(self._validation.inputs.X, held_out.batch)

        def adopt(encoder: TableEncoder, label_scaling: Scaling | None) -> None:
            self.preprocessing = Preprocessing(encoder, label_scaling)

        stream = functools.partial(self.training_data, settings) if data.parts else None
        training = EncodedRows(data.inputs.X, examples.batch)
        return TableRows(encoder, labels, settings, training, validation, stream, adopt)


def _features_of(settings: Settings) -> Hashable:
    """Return the settings that affect how examples are hashed, as a key for caching examples."""
    return settings.recipe, settings.is_nonlinear


def data_of(
    inputs: Inputs, examples: Examples | None, seed: int | None, holdout_period: int, rereads: bool
) -> Data:
    """Return the `Data` to train on: the examples in memory or, if they are None, the file.

    Examples in memory are shuffled, unless ``seed`` is None.
    """
    if examples is None:
        return InFile(inputs.source(is_last_read=not rereads))
    if examples.batch.group_count == 0:
        raise InputError(_NO_EXAMPLES)
    return InMemory(examples.batch, seed, holdout_period, []).numbered()


def pass_count(examples: Examples | None, examples_per_update: int = 1) -> int:
    """Return the default number of passes: 1 for streamed data, or 5 to 500 for data in memory.

    A smaller data set gets more passes, so that it has enough updates to converge.
    """
    if examples is None:
        return 1
    updates = max(1, examples.batch.group_count // examples_per_update)
    wanted = _UPDATES_WANTED if examples_per_update == 1 else _UPDATES_WANTED // 10
    affordable = _FEATURES_AFFORDED // max(1, len(examples.batch.hashes))  # A few rows may be long.
    return max(_FEWEST_PASSES, min(_MOST_PASSES, wanted // updates, affordable))


def bits_for(options: Options, settings: Settings, columns: Schema | Columns) -> int:
    """Return the number of hash bits (``-b``): the one given, or else a default for the data.

    A matrix without a `Schema` or interactions gets just enough bits for its columns not to
    collide. Other data gets 18 to 24 bits, and usually more if there are classes.
    """
    if "bits" in options.given:
        return options.bits
    recipe = settings.recipe
    is_crossed = recipe.interactions or recipe.ngrams or recipe.cross_shared
    if isinstance(columns, Schema):  # Memory follows the weights in use, so room is cheap.
        if settings.matrix_rank or settings.random_start:  # These models fill every slot.
            return Settings.bits + settings.class_bits
        return min((24 if is_crossed else 22) + settings.class_bits, MAX_BITS)
    if isinstance(columns, int) and not is_crossed:
        apart = (bits for bits in range(1, 25) if CONSTANT_HASH % (1 << bits) >= columns)
        return next(apart, columns.bit_length()) + settings.class_bits
    wanted = (22 if is_crossed else 18) + settings.class_bits
    return min(wanted, max(_MOST_DEFAULT_BITS, settings.class_bits + 14))


def settings_for(options: Options, inputs: Inputs) -> Settings:
    """Return the settings that the options give for these inputs, before the task is known."""
    recipe = recipe_for(options, inputs)
    factors: dict[str, Any] = {}
    if options.low_rank:
        factors["low_rank"] = tuple(_with_ids(group, recipe, inputs) for group in options.low_rank)
    if options.field_aware:
        factors["field_aware"] = _with_ids(options.field_aware, recipe, inputs)
    if options.factors:
        pairs = [pattern for pattern in recipe.interactions if len(pattern) == 2]
        if not pairs or WILDCARD in "".join(pairs):
            raise InputError(
                "factors is a count, and needs interactions such as [('user', 'item')]"
            )
        factors["low_rank"] = tuple(f"{pair}{options.factors}" for pair in pairs)
        others = tuple(pattern for pattern in recipe.interactions if pattern not in pairs)
        recipe = recipe._replace(interactions=others)
    settings = settings_from(options.replace(**factors) if factors else options, recipe)
    rate_setting = rule_of(settings).rate_setting
    if options.learning_rate is not None and rate_setting != "learning_rate":
        return settings.replace(learning_rate=None, **{rate_setting: options.learning_rate})
    return settings


def recipe_for(options: Options, inputs: Inputs) -> Recipe:
    """Return the `Recipe`, which says which interactions and n-grams to add to the features.

    In a table, only the columns that hold words get n-grams.
    """
    ngrams, skips = _count("ngram", options.ngram), _count("skips", options.skips) or 0
    interactions, encoder, names = options.interactions, inputs.encoder, inputs.namespace_names()
    if isinstance(interactions, str):
        raise InputError("interactions must be a list, such as [('user', 'item')]")
    interactions = encoder.spelled_out(interactions) if encoder else [*interactions]
    # Columns that other options name need ids of their own too, as those in interactions do.
    factored = (
        group[:-1] for group in (*options.low_rank, options.field_aware) if isinstance(group, tuple)
    )
    unlinear = [_spelled(name, inputs) for name in options.ignore_linear]
    named = [(_spelled(name, inputs),) * 2 for name in itertools.chain(*factored, unlinear)]
    words = (1, 0) if encoder else (1 if ngrams is None else ngrams, skips)
    recipe = Recipe.of([*interactions, *named], *words, options.has_constant, names)
    if names is not None and not inputs.is_partial:
        _require_namespaces(recipe, interactions, names)
    recipe = recipe._replace(
        interactions=recipe.interactions[: len(interactions)],
        cross_shared=not interactions and inputs.shares_features(),
        hash_all=inputs.hashes_all(),
        hash_seed=options.hash_seed,
        permutations=options.permutations,
        duplicate_interactions=options.keeps_duplicates,
        ignore_linear="".join(chr(recipe.namespace_id(name)) for name in unlinear),
    )
    return encoder.with_ngrams(recipe, ngrams, skips) if encoder else recipe


def _count(flag: str, texts: Sequence[str]) -> int | None:
    if texts and not texts[-1].isdecimal():
        raise InputError(f"--{flag} takes a whole number here, and not '{texts[-1]}'")
    return int(texts[-1]) if texts else None


def _spelled(name: str, inputs: Inputs) -> str:
    return inputs.encoder.schema.spelling_of(name) if inputs.encoder else name


def _require_namespaces(recipe: Recipe, interactions: Sequence[Any], names: set[str]) -> None:
    for name in sorted(set(recipe.whole_names) - names - {WILDCARD}):
        raise InputError(f"'{name}' is not a namespace or a column of the data")
    letters = {WILDCARD, " ", *(chr(Recipe().namespace_id(name)) for name in names)}
    for pattern in interactions:
        if isinstance(pattern, str) and not set(pattern) <= letters:
            cause = f"the interaction '{pattern}' is not the first letters of namespaces"
            raise InputError(f"{cause}: write whole names, as -q user,item or [('user', 'item')]")


def _with_ids(group: str | tuple[str, ...], recipe: Recipe, inputs: Inputs) -> str:
    """Rewrite an argument of ``--lrq`` or ``--lrqfa`` in VW's form, such as "ui4".

    That form has a one-character id for each column's namespace, and then the rank. ``group`` is a
    tuple such as ``("user", "item", "4")``, or a string in that form, which is only checked.
    """
    if isinstance(group, tuple):
        if len(group) < 3 or not (group[-1].isdecimal() and int(group[-1])):
            raise InputError(f"'{','.join(group)}' is not columns and then a rank: write a,b,4")
        ids = (chr(recipe.namespace_id(_spelled(name, inputs))) for name in group[:-1])
        return "".join(ids) + group[-1]
    ids_in_use = {chr(recipe.namespace_id(name)) for name in inputs.namespace_names() or ()}
    if not (group[-1:].isdecimal() and {*group.rstrip("0123456789")} <= ids_in_use):
        raise InputError(f"'{group}' is not the first letters of columns and a rank: write a,b,4")
    return group


def unclipped(settings: Settings, inputs: Inputs) -> Settings:
    """Return settings that let a regression predict outside the range of the labels it has seen.

    VW clips predictions to that range, so the settings for VW text are returned unchanged.
    """
    if inputs.is_text:
        return settings
    if rule_of(settings).is_plain_descent() and not settings.learning_rate:
        settings = settings.replace(learning_rate=_UNCLIPPED_RATE)  # VW's 10 would diverge.
    lowest, highest = settings.min_prediction, settings.max_prediction
    return settings.replace(
        min_prediction=-_UNCLIPPED if lowest is None else lowest,
        max_prediction=_UNCLIPPED if highest is None else highest,
    )


def _with_rate_for(
    examples: Examples, settings: Settings, is_automatic: bool, schema: Schema | None
) -> tuple[Settings, Constant | None]:
    """Choose a learning rate and an initial intercept that suit the examples.

    Return the settings with that rate, and the intercept as a `Constant`, or None. VW's default
    rate suits only sparse features, and labels of about 1.
    """
    rule, batch, columns = rule_of(settings), examples.batch, examples.columns
    usual = rule.value_of(rule.rate_setting)
    if not settings.adaptive or getattr(settings, rule.rate_setting) is not None:
        return settings, None
    width = (
        len(schema.columns) if schema else len(columns) if isinstance(columns, list) else columns
    )
    is_dense = width is not None and len(batch.hashes) > batch.row_count * width / 2
    rate, start = _DENSE_RATE if is_dense and is_automatic else usual, 0.0
    labels = batch.costs["cost"] if len(batch.costs) else batch.labels["target"]
    labels = labels[~np.isnan(labels)].astype(np.float64)
    if task_of(settings).is_regression() and len(labels):
        is_near_one = _USUAL_LABELS[0] < np.abs(labels).max() < _USUAL_LABELS[1]
        if not is_near_one or (is_automatic and is_dense):
            start = float(labels.mean())
            rate = min(rate, 1.0) * (float(labels.std()) or abs(start) or 1.0)
    changes = {} if rate == usual else {rule.rate_setting: rate}
    constant = CONSTANT_HASH % (1 << settings.slot_bits), (start,) * settings.classes
    return settings.replace(**changes), constant if start and settings.recipe.constant else None


def _require_learnable(batch: Batch) -> None:
    """Refuse feature values so large or so small that their squares would not fit a float32."""
    sizes = abs(batch.values)
    is_tiny = sizes < _SMALLEST_VALUE
    vanishes = is_tiny.any() and not np.isin(batch.hashes[is_tiny], batch.hashes[~is_tiny]).all()
    if vanishes or sizes.max(initial=0) > 1 / _SMALLEST_VALUE:
        limits = f"{_SMALLEST_VALUE:g} to {1 / _SMALLEST_VALUE:g}"
        raise InputError(f"a feature's largest value is outside {limits}: scale it")
