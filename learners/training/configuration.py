"""This module turns `Options` into what training needs: `Settings`, a `Schedule` and data."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from features.batch import Batch
from features.errors import InputError
from features.hashing import CONSTANT_HASH
from features.recipe import WILDCARD, Recipe
from learners.linear.data import Data
from learners.linear.index import RowIndex
from learners.linear.model import Constant, LinearModel
from learners.linear.rules.rule import rule_of
from learners.linear.settings import Settings
from learners.linear.tasks.task import task_class, task_of
from learners.options.bandits import EXPLORERS
from learners.options.table import (
    RANDOM_STARTS,
    RULES,
    TASKS,
    UPDATE_SWITCHES,
    ModelOptions,
    Options,
)

if TYPE_CHECKING:
    from learners.training.table_rows import TableRows

#: This is the holdout's period where one is needed and none is given.
USUAL_HOLDOUT_PERIOD = 10
_OUTPUTS_NEED = {
    "scores": "--oaa",
    "probabilities": "--oaa, --multilabel_oaa or --csoaa_ldf; for two classes use --link logistic",
    "ldf_ranks": "--csoaa_ldf",
}


class Schedule(NamedTuple):
    """A `Schedule` says how many passes to make, and how to judge them."""

    passes: int = 1
    holdout_period: int = 0  # With 0, no example is held out by its number.
    holdout_after: int = 0
    patience: int = 3  # Training stops after this many passes without a better held-out score.
    applies_penalties: bool = False  # Whether each pass ends by applying the pending L1 and L2.
    metrics: tuple[str, ...] = ()  # The first, if there is one, judges in place of the loss.
    chooses: bool = False  # Whether the results choose among passes or settings.


class Configuration(NamedTuple):
    """A `Configuration` is one model to train. A sweep has one for each combination of values."""

    values: dict[str, Any]  # These were swept or tuned, and have the names that the user knows.
    options: Options  # These include the values.
    settings: Settings
    schedule: Schedule
    constant: Constant | None = None


class BaseDataset:
    """A `BaseDataset` is what `methods.train` learns from: VW text, objects or a table."""

    #: Tuning gives the learning rate this name. With None, it uses that of the rule's own setting.
    rate_name: str | None = None

    def configure(self, values: dict[str, Any]) -> Configuration:
        """Return the configuration for this data, with these swept or tuned values."""
        raise NotImplementedError

    def data_for(self, configuration: Configuration) -> tuple[Data, Data | None]:
        """Return the examples to pass over, and any examples to validate on."""
        raise NotImplementedError

    def batches_for_automatic_training(
        self, configuration: Configuration
    ) -> tuple[Batch, Batch | None] | None:
        """Return the training batch and any validation batch, for the solver or for tuning.

        Return None if training must make plain passes, as when the data is streamed or the user has
        set ``passes``.
        """
        return None

    def rows_for_terms(self, configuration: Configuration) -> TableRows | None:
        """Return the rows of a table whose curves and pairs are to be chosen, or else None."""
        return None

    def new_model(self, configuration: Configuration, index: RowIndex | None = None) -> LinearModel:
        return LinearModel(configuration.settings, index=index).starting_from(
            configuration.constant
        )


class FixedDataset(BaseDataset):
    """A `FixedDataset` has ready-made data and one fixed `Configuration`, for an existing model."""

    def __init__(
        self, configuration: Configuration, data: Data, validation: Data | None = None
    ) -> None:
        self._configuration, self._data = configuration, (data, validation)

    def configure(self, values: dict[str, Any]) -> Configuration:
        return self._configuration

    def data_for(self, configuration: Configuration) -> tuple[Data, Data | None]:
        return self._data


def settings_from(options: Options, recipe: Recipe, stored: Settings | None = None) -> Settings:
    """Return the settings that the options give, on top of those of a loaded model.

    They are not yet checked, as the labels may still change the task. See `check_settings`.
    """
    base = stored or Settings()
    changes = {name: options.given[name] for name in options.given.keys() & ModelOptions.options}
    if options.explorers:  # A loaded bandit's way to explore gives way to the new one.
        base = base.without(*EXPLORERS[2:], "first", "is_softmax", "regcbopt")
    changes |= (
        _task_settings(options, base) | _rule_settings(options, base) | _other_settings(options)
    )
    settings = base.replace(recipe=recipe, **changes)
    settings = settings.replace(recipe=recipe._replace(copies=settings.copies))
    if settings.matrix_rank:
        settings = _for_matrix_factorisation(options, settings)
    if stored:
        _refuse_changes(stored, settings)
        if rule_of(settings).is_plain_descent():
            # As in VW, --initial_t scales the plain rate only in the runs that name it.
            settings = settings.replace(initial_t=options.initial_t)
    return settings


def require_passes(settings: Settings, passes: int) -> None:
    """Refuse fewer than 2 passes if the update rule, like L-BFGS, steps only between passes."""
    if rule_of(settings).needs_passes and passes < 2:
        raise InputError(f"--{settings.rule} needs --passes 2 or more")


def check_settings(options: Options, settings: Settings) -> None:
    """Refuse settings that contradict each other, and options that would have no effect on them."""
    settings.check()
    task = task_of(settings)
    for name, needs in _OUTPUTS_NEED.items():
        if getattr(options, name) and name not in task.outputs:
            raise InputError(f"{options.options[name].flag} needs {needs}")
    for option in map(options.options.__getitem__, options.given):
        if option.needs and not settings.flags_in_use & {*option.needs}:
            raise InputError(f"{option.flag} needs --{' or --'.join(option.needs)}")
    if "first_class" in options.given and not TASKS[settings.task].flag:
        raise InputError("--indexing needs classes")
    if "expectile_q" in options.given and settings.loss != "expectile":
        raise InputError("--expectile_q needs --loss_function expectile")
    if options.minibatch and "invariant" in options.given:
        raise InputError("--minibatch cannot go with --invariant")
    if options.audit and (settings.reductions or not task.can_audit):
        flag = (*settings.reductions, TASKS[settings.task].flag)[0]
        raise InputError(f"--audit cannot go with --{flag}")


def constant_from(options: Options, settings: Settings) -> Constant | None:
    """Return the constant feature's hash slot and initial weights under ``-C``, or else None.

    There is a weight for each class. As in VW, ``-C`` sets only one of them, which the low bits of
    the constant's hash select. The others are NaN, which means that they are not set.
    """
    if not (value := options.initial_constant):
        return None
    slot, lane = divmod(CONSTANT_HASH % (1 << settings.bits), 1 << settings.class_bits)
    return slot, tuple(
        value if other == lane else math.nan for other in range(settings.weight_count)
    )


def _only_one(options: Options, names: Iterable[str]) -> str | None:
    """Return which of these mutually exclusive options is given, or None."""
    chosen = [name for name in names if options.given.get(name)]
    if len(chosen) > 1:
        raise InputError(f"--{chosen[0]} cannot go with --{chosen[1]}")
    return chosen[0] if chosen else None


def _task_settings(options: Options, base: Settings) -> dict[str, Any]:
    """Return the settings of the task that the options name, if any.

    A bandit's flag overrides those of the tasks that it builds on, and so does a loaded bandit.
    """
    by_flag = {task.flag: name for name, task in TASKS.items()}
    given = {flag: options.given[flag] for flag in by_flag if options.given.get(flag)}
    if options.explore_eval:
        given["cb_explore_adf"] = True
    if options.evaluates and given.get("csoaa") == given.get("cb"):  # VW's models have both.
        given.pop("csoaa", None)
    tasks = [TASKS[base.task], *(TASKS[by_flag[flag]] for flag in given)]
    if (beneath := {flag for task in tasks for flag in task.builds_on}) and options.given.get(
        "csoaa_ldf", "m"
    ) not in ("m", "multiline"):
        raise InputError("a bandit regresses its costs, and cannot go with --csoaa_ldf mc")
    flags = [flag for flag in given if flag not in beneath]
    if len(flags) > 1:
        raise InputError(f"--{flags[0]} cannot go with --{flags[1]}")
    if not flags:
        return {}
    return {
        "task": by_flag[flags[0]],
        **task_class(by_flag[flags[0]]).settings_for(given[flags[0]]),
    }


def _rule_settings(options: Options, base: Settings) -> dict[str, Any]:
    rule = _only_one(options, (*RULES, "conjugate_gradient")) or base.rule
    if rule == "conjugate_gradient":
        rule = "bfgs"
    if not (named := [name for name in ("sgd", *UPDATE_SWITCHES) if name in options.given]):
        return {"rule": rule}
    if not rule_of(base.replace(rule=rule)).takes_switches:
        raise InputError(f"--{named[0]} cannot go with --{rule}")
    stored = [name for name in UPDATE_SWITCHES if getattr(base, name)]
    if len(stored) < len(UPDATE_SWITCHES):  # A loaded model's switches count as named too.
        named += stored
    return {"rule": rule} | {name: name in named for name in UPDATE_SWITCHES}


def _other_settings(options: Options) -> dict[str, Any]:
    changes: dict[str, Any] = {}
    if options.classweight:
        try:
            factors = {int(label): factor for label, factor in options.classweight}
        except ValueError:
            raise InputError("--classweight takes the classes' numbers, as in 1:2,-1:0.5") from None
        changes["class_weights"] = tuple(factors.items())
    if options.low_rank:
        changes["low_rank"] = tuple(sorted({*options.low_rank}))
    if start := _only_one(options, RANDOM_STARTS):
        changes["random_start"] = start
    if options.feature_mask:
        changes["masked"] = True
    if options.conjugate_gradient:
        changes |= {"memory": 0, "termination": 0.0}
    if options.meanfield:
        changes["dropout"] = False
    return changes


def _for_matrix_factorisation(options: Options, settings: Settings) -> Settings:
    """Return the settings under --rank, which factorises the interactions by plain SGD."""
    if any(WILDCARD in pattern for pattern in settings.recipe.interactions):
        raise InputError("--rank takes only pairs of named namespaces, as in -q ui")
    return settings.replace(
        recipe=settings.recipe._replace(interactions=()),
        matrix_pairs=tuple(settings.recipe.expanded_interactions(())) or settings.matrix_pairs,
        adaptive="adaptive" in options.given,
        normalized="normalized" in options.given,
    )


def _refuse_changes(stored: Settings, new: Settings) -> None:
    """Refuse a change, such as another ``-b``, that would invalidate a loaded model's weights."""
    # A bandit's weights mean the same, whether it explores or not.
    kinds = [TASKS[settings.task].module or settings.task for settings in (stored, new)]
    pairs = [
        ("the task", stored.task, stored.task if kinds[0] == kinds[1] else new.task),
        ("--eval", stored.evaluates, new.evaluates),
        ("the number of classes", stored.classes, new.classes),
        (
            "--cb_type",
            stored.cost_type,
            stored.cost_type if stored.regressors == new.regressors else new.cost_type,
        ),
        ("--bag", stored.bag, new.bag),
        ("--cover", stored.cover, new.cover),
        ("the LDF mode (is it mc?)", stored.ldf_classifier, new.ldf_classifier),
        ("--hash all", stored.recipe.hash_all, new.recipe.hash_all),
        ("--hash_seed", stored.recipe.hash_seed, new.recipe.hash_seed),
        # A model that lacks one of these may gain it.
        ("--affix", stored.recipe.affixes or new.recipe.affixes, new.recipe.affixes),
        ("--named_labels", stored.class_names or new.class_names, new.class_names),
        ("--link", new.link if stored.link == "identity" else stored.link, new.link),
    ]
    for name, option in ModelOptions.options.items():
        if option.is_fixed:
            pairs.append((option.flags[0], getattr(stored, name), getattr(new, name)))
    for what, was, now in pairs:
        if was != now:
            was, now = (
                " ".join(value) if isinstance(value, tuple) else value for value in (was, now)
            )
            raise InputError(
                f"{what} is {'None' if was == '' else was} in the model, and cannot become {now}"
            )
