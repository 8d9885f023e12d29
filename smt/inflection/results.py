"""From chosen cells to words: with their clitics joined on, and with what could not be obeyed."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from features.errors import InputError
from features.kernels import Array
from smt.corpus import Corpus
from smt.inflection.constraints import categories_of
from smt.inflection.requests import TokenRequests
from smt.morphology import class_of
from smt.morphology.bits import AGREEING
from smt.paradigms.table import Paradigms, cased_like
from smt.text.cells import named

#: Is told of each word that cannot have the categories that it was given. It may raise.
Report: TypeAlias = Callable[[InputError], object]


def warn(error: InputError) -> None:
    """The `Report` that is the default in Python."""
    warnings.warn(str(error), stacklevel=3)


class Inflected(NamedTuple):
    words: Array
    forms: list[str]
    tags: list[str]
    causes: dict[int, str]  # For each token whose request is not met in full, why not.


def spelled_out(
    paradigms: Paradigms, corpus: Corpus, requests: TokenRequests, forms: Array, tags: Array
) -> Inflected:
    """``forms`` and ``tags`` are ids in the paradigms."""
    categories, lemmas = categories_of(paradigms.language), corpus["lemma"]
    spellings, names = (
        paradigms.spell(paradigms.form_facts["spelling"][forms]),
        named(paradigms.tags, tags),
    )
    unmet = categories.unmet(requests.constraints, categories.of_tags(paradigms.tags)[tags])
    joined = functools.cache(functools.partial(_with_ending, paradigms))
    for at in np.flatnonzero(requests.endings).tolist():
        if whole := joined(lemmas[at], names[at], int(requests.endings[at])):
            spellings[at], names[at] = whole
        else:
            unmet[at] |= requests.endings[at]
    causes, describe = dict(requests.problems), functools.cache(functools.partial(_lack, paradigms))
    for at in np.flatnonzero(unmet).tolist():
        if cause := describe(lemmas[at], names[at], int(unmet[at])):
            causes[at] = [*causes.get(at, ()), cause]
        elif class_of(corpus["xpos"][at]) == names[at]:
            names[at] = corpus["xpos"][at]
    told = {at: f"'{lemmas[at]}': {'; '.join(causes[at])}" for at in sorted(causes)}
    return Inflected(requests.words, spellings, names, told)


def _lack(paradigms: Paradigms, lemma: str, tag: str, unmet: int) -> str:
    """A word that never changes is not held to lexical values, such as a particle's polarity.

    A number or a symbol is held to none.
    """
    categories = categories_of(paradigms.language)
    if class_of(tag) == tag:
        unmet &= sum(map(categories.masks.__getitem__, AGREEING)) * any(map(str.isalpha, lemma))
        return f"the dictionary does not inflect it as {tag}, so it is copied" if unmet else ""
    masks = categories.masks.items()
    lacking = (f"{name} {categories.spell(unmet & mask)}" for name, mask in masks if unmet & mask)
    return f"it cannot have {' and '.join(lacking)}, so it is {tag}"


def _with_ending(paradigms: Paradigms, lemma: str, tag: str, ending: int) -> tuple[str, str] | None:
    """The whole word and its tag, from the tag of the stem and the bits of an ending."""
    categories, dictionary = categories_of(paradigms.language), paradigms.dictionary
    shared = sum(categories.masks[name] for name in ("number", "gender", "aspect"))
    by_clitics, stem = categories.bits(categories.rules.by_clitics), categories.of_tag(tag)
    forms = dictionary.paradigm(lemma) or dictionary.paradigm(lemma.lower())
    for form in sorted(forms, key=lambda it: bool(it.qualifiers)):
        is_alike = class_of(form.tags[0]) == class_of(tag)
        for word in paradigms.rules.whole_words(form, dictionary.tagset) if is_alike else ():
            for own, bits in zip(word.tags, map(categories.of_tag, word.tags)):
                has_ending = all(
                    bits & ending & it for it in categories.masks.values() if ending & it
                )
                if has_ending and not (bits & by_clitics & ~ending or (bits ^ stem) & shared):
                    return cased_like(lemma, word.text.lower()), own
    return None
