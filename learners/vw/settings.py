"""This module turns options into settings for VW text, and settings into VW's stored flags."""

from __future__ import annotations

from typing import Any

from features.errors import InputError
from features.recipe import DEFAULT_NAMESPACE, WILDCARD, Recipe, escaped
from features.vw.syntax import Syntax
from learners.linear.rules.rule import rule_of
from learners.linear.settings import Settings
from learners.linear.tasks.task import task_of
from learners.options.table import TASKS, ModelOptions, Options
from learners.training.configuration import (
    USUAL_HOLDOUT_PERIOD,
    Schedule,
    check_settings,
    settings_from,
)


def text_settings(
    options: Options, stored: Settings | None = None, reads_files: bool = True
) -> Settings:
    """Return the checked settings that the options give, on top of those of a loaded model."""
    settings = settings_from(
        options, _recipe_from(options, stored.recipe if stored else Recipe()), stored
    )
    # VW's models keep all the flags that they were given, even those that had no effect.
    check_settings(options if reads_files else Options(), settings)
    recipe = settings.recipe
    if syntax_from(options) and (
        recipe.affixes or recipe.spelling or recipe.dictionaries or recipe.redefinitions
    ):
        raise InputError("--affix, --spelling, --dictionary and --redefine need text, and not JSON")
    if options.dask and TASKS[settings.task].is_bandit:
        raise InputError("--dask cannot go with a bandit, which must meet its events in order")
    if not (reads_files and (recipe.sorts or recipe.limits or recipe.dictionaries)):
        return settings
    texts = _dictionary_texts(recipe, options)
    return settings.replace(recipe=recipe._replace(sort_bits=settings.bits, dictionary_texts=texts))


def _recipe_from(options: Options, base: Recipe) -> Recipe:
    """Return the `Recipe` of features that the flags give, on top of a loaded model's ``base``.

    A repeatable flag, such as ``--ngram``, adds to the model's values. Interaction flags, such as
    ``-q``, replace the model's interactions.
    """
    changes = {}
    for name, value in options.given.items():
        if field := options.options[name].recipe_field:
            if options.options[name].value.repeats:
                stored = getattr(base, field)
                join: Any = "".join if isinstance(stored, str) else tuple
                value = join(dict.fromkeys([*stored, *join(value)]))
            changes[field] = value
    recipe = base._replace(**changes)
    if interactions := (*options.quadratic, *options.cubic, *options.interactions):
        for pattern in (*options.quadratic, *options.cubic):
            if "," in pattern and len(pattern) > 2 + (pattern in options.cubic):
                raise InputError(f"'{pattern}' names columns, and VW text needs first letters")
        recipe = recipe._replace(interactions=interactions, whole_names=())
    crossed = options.named_interactions
    return _with_whole_names(recipe, crossed, interactions) if crossed else recipe


def _with_whole_names(
    recipe: Recipe, crossed: tuple[str, ...], by_letter: tuple[str, ...]
) -> Recipe:
    """Add the interactions that name namespaces in full, such as "user|item", to the recipe.

    These are ``crossed``; ``by_letter`` has the ordinary ones, such as "ui". Refuse a namespace
    that is named in full if any flag also refers to it by its first letter.
    """
    named = Recipe.of([*by_letter, *(names.split("|") for names in crossed)])
    counts = (*recipe.ngrams, *recipe.skips, *recipe.limits)
    lists = recipe.spelling, recipe.ignore, recipe.keep, recipe.ignore_linear, recipe.affixes
    letters = "".join((*by_letter, *lists, *recipe.redefinitions))
    letters += "".join(count[0] for count in counts if not count.isdecimal())
    for name in named.whole_names:
        if chr(Recipe().namespace_id(name)) in letters or WILDCARD in letters:
            raise InputError(
                f"'{name}' is crossed by its whole name, so no flag can use its letter"
            )
    return recipe._replace(interactions=named.interactions, whole_names=named.whole_names)


def _dictionary_texts(recipe: Recipe, options: Options) -> tuple[str, ...]:
    """Return the content of each ``--dictionary`` file.

    A loaded model has its own copy, which is used unless the flags name that file again.
    """
    from features.vw.dictionaries import read_dictionary

    copies = dict(zip(recipe.dictionaries, recipe.dictionary_texts))
    return tuple(
        copies[name]
        if name in copies and name not in options.dictionary
        else read_dictionary(name, options.dictionary_path)
        for name in recipe.dictionaries
    )


def syntax_from(options: Options) -> Syntax:
    return Syntax.DSJSON if options.dsjson else Syntax.JSON if options.json else Syntax.TEXT


def output_from(options: Options) -> str:
    """Return what ``-p`` writes: "predictions", "probabilities" or "scores"."""
    return (
        "probabilities" if options.probabilities else "scores" if options.scores else "predictions"
    )


def schedule_from(options: Options) -> Schedule:
    """Return VW's schedule, in which several passes hold out every tenth example by default."""
    passes, holds_out = options.passes or 1, not (options.holdout_off or options.validate)
    after = options.holdout_after * holds_out
    period = (options.holdout_period or USUAL_HOLDOUT_PERIOD) * (
        holds_out and passes > 1 and not after
    )
    chooses = bool(
        options.sweep or options.tune or (passes > 1 and (period or after or options.validate))
    )
    patience, applies_penalties = options.early_terminate, options.predict_only_model
    return Schedule(passes, period, after, patience, applies_penalties, options.metrics, chooses)


def penalties_from(options: Options) -> dict[str, float]:
    """Return ``--l1_state`` and ``--l2_state``, if given, as "gravity" and "contraction".

    These are the model's names for the L1 and L2 penalties that are not yet applied to the weights.
    """
    penalties = {"gravity": options.l1_state, "contraction": options.l2_state}
    return {name: value for name, value in penalties.items() if value is not None}


def stored_flags(settings: Settings, is_resumable: bool, random_state: int = 0) -> str:
    """Return the string of flags that VW would store in a model file with these settings."""
    recipe = settings.recipe
    flags: list[tuple[str, object]] = [
        ("affix", recipe.affixes),
        *task_of(settings).vw_options(),
        *rule_of(settings).vw_options(is_resumable and not settings.matrix_rank),
        ("bs_type", settings.bootstrap_votes and "vote"),
        ("chain_hash", recipe.chain_hash),
        ("hash", recipe.hash_all and "all"),
        ("hash_seed", recipe.hash_seed),
        ("indexing", settings.first_class is not None and str(settings.first_class)),
        ("leave_duplicate_interactions", recipe.duplicate_interactions),
        ("link", settings.link != "identity" and settings.link),
        ("named_labels", ",".join(settings.class_names)),
        ("noconstant", not recipe.constant),
        ("permutations", recipe.permutations),
    ]
    for name, option in ModelOptions.options.items():
        values = getattr(settings, name) if option.value.repeats else [getattr(settings, name)]
        for value in values if option.in_vw_model else ():
            flags.append((option.flag[2:], escaped(value) if isinstance(value, str) else value))
    for pattern in (*recipe.interactions, *settings.matrix_pairs):
        flags.append(
            ({2: "quadratic", 3: "cubic"}.get(len(pattern), "interactions"), escaped(pattern))
        )
    flags += [
        ("spelling", escaped(letter.replace(DEFAULT_NAMESPACE, "_"))) for letter in recipe.spelling
    ]
    flags += [("redefine", escaped(redefinition)) for redefinition in recipe.redefinitions]
    flags += [("dictionary", dictionary) for dictionary in recipe.dictionaries]
    flags.sort(key=lambda flag: flag[0])
    flags += [
        (name, escaped(getattr(recipe, name))) for name in ("ignore", "ignore_linear", "keep")
    ]
    flags.append(("random_seed", random_state))
    return "".join(
        f" --{flag}" if value is True else f" --{flag} {value}" for flag, value in flags if value
    )
