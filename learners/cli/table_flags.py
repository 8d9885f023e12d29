"""This module says what the command's flags mean on a table, and refuses those that cannot work."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from typing import Any, Self

from features.errors import InputError
from features.tables.columns import LEFT_OUT
from features.tables.options import AUTO
from learners.estimators.pipeline import Pipeline
from learners.linear.storage import restore, snapshot
from learners.options.flags import BY_FLAG, FlagOptions
from learners.options.table import (
    FEATURES,
    NONE,
    NONLINEAR,
    PASSES,
    SEARCH,
    TASK,
    UPDATE,
    ModelOptions,
    Options,
    column_names,
)
from learners.training.configuration import check_settings, settings_from

#: These options are settled once, when the table is read, or are no part of the held-out loss.
_NOT_SWEPT = ("ignore", "keep", "classweight", "min_prediction", "max_prediction")
#: These options apply to one run, so they may be given when training goes on from a model.
_OF_ONE_RUN = ("passes", "holdout_off", "pass_memory", "metrics")
_OF_A_NEW_TABLE = {"categorical", "text", "bins", "dask"}


class TableFlags(FlagOptions):
    """`TableFlags` holds the flags of a run on a table, where ``-q age,city`` names columns."""

    def varied(self, values: Mapping[str, Any]) -> Self:
        """Return one trial's options, with lists such as ``age,city`` split into column names."""
        options = super().varied(values)
        word = "".join(options.interactions).lower() if len(options.interactions) == 1 else ""
        if word in (AUTO, NONE):
            options = (
                options.replace(interactions=())
                if word == NONE
                else options.without("interactions")
            )
        crossed = [
            *map(_names_or_letters, (*options.quadratic, *options.cubic, *options.interactions))
        ]
        crossed += [tuple(names.split("|")) for names in options.named_interactions]
        changes: dict[str, Any] = {
            "interactions": crossed,
            "low_rank": tuple(map(_names_or_letters, options.low_rank)),
            "field_aware": _names_or_letters(options.field_aware),
            "ignore_linear": columns_in(options.ignore_linear),
            "passes_input": bool(options.hidden_units),  # As `hidden_units` has it in Python.
        }
        return options.replace(**{name: value for name, value in changes.items() if value})


def columns_in(arguments: tuple[str, ...]) -> tuple[str, ...]:
    """Return the column names in the arguments of a flag such as ``--ignore age,city``.

    The flag parser made a character of each byte, as namespace ids need, so the arguments are first
    decoded as UTF-8.
    """
    typed = (ids.encode("latin-1").decode(errors="replace") for ids in arguments)
    return tuple(itertools.chain(*map(column_names, typed)))


def _names_or_letters(ids: str) -> tuple[str, ...] | str:
    return columns_in((ids,)) if "," in ids else ids


def check_table_flags(options: Options) -> None:
    """Refuse the flags that would have no effect on a table."""
    swept = [BY_FLAG[f"--{name}"] for name in options.choices()]
    for option in (*map(options.options.__getitem__, options.given), *swept):
        if option.data == "text":
            raise InputError(f"{option.flag} is for VW text, and cannot go with a table")
        if option in swept and option.name in _NOT_SWEPT:
            raise InputError(f"{option.flag} cannot be swept on a table")
    if options.sweep or options.tune:
        options.refuse(("daemon", "save_per_pass"), "--sweep" if options.sweep else "--tune")
    if options.save_per_pass and not (options.passes or options.initial_regressor):
        raise InputError("--save_per_pass needs --passes, as a small table could get hundreds")
    if options.link not in ("identity", "logistic"):
        raise InputError("for a table, the link follows from --loss_function")
    if options.testonly and not options.initial_regressor:
        raise InputError(
            f"{'--audit_regressor' if options.audit_regressor else '-t'} needs a model: give -i"
        )
    if not (options.initial_regressor or options.label):
        cause = "to learn from a table, name the column to predict with --label COLUMN"
        raise InputError(cause, options.data)


def check_against_model(flags: Options, pipeline: Pipeline) -> None:
    """Refuse the flags that contradict a loaded model, or that only a new model could obey.

    A script may repeat its training flags under ``-t``, where those about training do nothing.
    """
    agreement = _agreement(TableFlags(**flags.given).varied({}), pipeline)
    of_the_model = flags.given_in(TASK, NONLINEAR, FEATURES, PASSES, SEARCH)
    of_the_model += map(flags.options.__getitem__, flags.given.keys() & _OF_A_NEW_TABLE)
    for option in of_the_model:
        if option.name in agreement:
            if not agreement[option.name]:
                raise InputError(f"{option.flag} differs from the model, which has its own")
        elif not flags.testonly and option.name not in _OF_ONE_RUN:
            raise InputError(
                f"{option.flag} cannot go with -i, as the model of a table has its own"
            )


def _agreement(flags: Options, pipeline: Pipeline) -> dict[str, bool]:
    """Return whether each option agrees with the model, for the options that the model records."""
    settings, schema = pipeline.model.settings, pipeline.preprocessing.schema
    assert schema

    def ids_of(columns: Iterable[str]) -> str:
        return "".join(
            chr(settings.recipe.namespace_id(schema.spelling_of(name))) for name in columns
        )

    def as_stored(factored: tuple[str, ...] | str) -> str:
        return factored if isinstance(factored, str) else ids_of(factored[:-1]) + factored[-1]

    used = {column.name for column in schema.columns if column.kind not in LEFT_OUT}
    ignored, kept = (
        {*map(schema.spelling_of, columns_in(names))} for names in (flags.ignore, flags.keep)
    )
    return {
        name: getattr(flags, name) == getattr(settings, name) for name in ModelOptions.options
    } | {
        "binary": len(pipeline.classes) == 2,
        "oaa": bool(pipeline.classes),
        "ect": settings.task == "ect",
        "low_rank": {*map(as_stored, flags.low_rank)} <= {*settings.low_rank},
        "field_aware": as_stored(flags.field_aware) == settings.field_aware,
        "ignore_linear": {*ids_of(flags.ignore_linear)} <= {*settings.recipe.ignore_linear},
        "ignore": not used & ignored,
        "keep": used <= kept,
    }


def update_flags(flags: Options) -> Options:
    """Return only the flags that control the update rule, and ``--audit``."""
    given = {option.name: getattr(flags, option.name) for option in flags.given_in(UPDATE)}
    return Options(**given, audit=flags.audit)


def apply_update_flags(pipeline: Pipeline, flags: Options) -> None:
    """Apply the flags that control the update rule, such as ``-l``, to a loaded model."""
    changes, stored = update_flags(flags), pipeline.model.settings
    check_settings(changes, settings := settings_from(changes, stored.recipe, stored))
    if flags.given_in(UPDATE):
        pipeline.model = restore(snapshot(pipeline.model), settings)
