"""From VW's flags to a recipe for features."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

from features.errors import InputError
from features.recipe import DEFAULT_NAMESPACE, WILDCARD, Recipe
from learners.linear.settings import Settings


def recipe_from(flags: Namespace, base: Recipe) -> Recipe:
    def merged(stored: Any, given: Any) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*stored, *given]))

    interactions = (*flags.quadratic, *flags.cubic, *flags.interactions)
    spelling = [DEFAULT_NAMESPACE if it[0] == "_" else it[0] for it in flags.spelling if it]
    recipe = base._replace(
        interactions=interactions or base.interactions,
        whole_names=() if interactions else base.whole_names,
        ngrams=merged(base.ngrams, flags.ngram),
        skips=merged(base.skips, flags.skips),
        affixes=flags.affix or base.affixes,
        spelling="".join(merged(base.spelling, spelling)),
        ignore="".join(merged(base.ignore, "".join(flags.ignore))),
        keep="".join(merged(base.keep, "".join(flags.keep))),
        ignore_linear="".join(merged(base.ignore_linear, "".join(flags.ignore_linear))),
        hash_all=flags.hash == "all" if flags.hash else base.hash_all,
        hash_seed=base.hash_seed if flags.hash_seed is None else flags.hash_seed,
        constant=base.constant and not flags.noconstant,
        permutations=base.permutations or flags.permutations,
        duplicate_interactions=base.duplicate_interactions or flags.leave_duplicate_interactions,
        redefinitions=merged(base.redefinitions, flags.redefine),
        sorts=base.sorts or flags.sort_features,
        limits=merged(base.limits, flags.feature_limit),
        dictionaries=merged(base.dictionaries, flags.dictionary),
    )
    crossed = flags.experimental_full_name_interactions
    return _with_whole_names(recipe, crossed, interactions) if crossed else recipe


def _with_whole_names(recipe: Recipe, crossed: list[str], by_letter: tuple[str, ...]) -> Recipe:
    """Such a namespace has an id of its own, which flags that go by first letters would miss."""
    named = Recipe.of([*by_letter, *(it.split("|") for it in crossed)])
    counted = (
        it[0] for it in (*recipe.ngrams, *recipe.skips, *recipe.limits) if not it.isdecimal()
    )
    lists = recipe.spelling, recipe.ignore, recipe.keep, recipe.ignore_linear, recipe.affixes
    letters = "".join((*by_letter, *counted, *lists, *recipe.redefinitions))
    for name in named.whole_names:
        if chr(Recipe().namespace_id(name)) in letters or WILDCARD in letters:
            raise InputError(
                f"'{name}' is crossed by its whole name, so no flag can use its letter"
            )
    return recipe._replace(interactions=named.interactions, whole_names=named.whole_names)


def completed(settings: Settings, flags: Namespace) -> Settings:
    """With what the recipe needs besides its flags: the bits, and the dictionaries' contents.

    A model's own copy of a dictionary is used, unless the flags name the file again.
    """
    recipe = settings.recipe
    if not (recipe.sorts or recipe.limits or recipe.dictionaries):
        return settings
    from features.vw.dictionaries import read_dictionary

    known = dict(zip(recipe.dictionaries, recipe.dictionary_texts))
    texts = tuple(
        known[it]
        if it in known and it not in flags.dictionary
        else read_dictionary(it, flags.dictionary_path)
        for it in recipe.dictionaries
    )
    return settings._replace(
        recipe=recipe._replace(sort_bits=settings.bits, dictionary_texts=texts)
    )
