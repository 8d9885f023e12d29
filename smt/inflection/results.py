"""This module turns the inflector's chosen forms and tags into words, and measures their accuracy.

`spelled_out` joins clitics on, and explains each request that could not be obeyed. `FormAccuracy`
says how many forms are right, and in which categories the wrong forms err.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from features.kernels import Array
from features.spans import owners_of
from smt.corpus import Corpus
from smt.inflection.guesser import GuessingParadigms
from smt.inflection.requests import TokenRequests, categories_of
from smt.morphology import class_of, parse_tag
from smt.morphology.spelling import cased_like
from smt.morphology.tags import AGREEING
from smt.text.vocabulary import named

ERROR_CATEGORIES = ("case", "number", "gender", "person")
OTHER, UNREACHABLE = "other", "not in the dictionary"


class FormAccuracy(NamedTuple):
    """A `FormAccuracy` counts the correct forms, ignoring letter case, and the kinds of errors.

    An *ambiguous* token has several forms to choose from.
    """

    tokens: int
    correct: int
    ambiguous: int
    correct_ambiguous: int
    errors: dict[str, int]  # One wrong form may err in several categories.

    @property
    def accuracy(self) -> float:
        return 100 * self.correct / max(1, self.tokens)

    @property
    def ambiguous_accuracy(self) -> float:
        return 100 * self.correct_ambiguous / max(1, self.ambiguous)

    def __str__(self) -> str:
        wrong = self.tokens - self.correct
        return "\n".join(
            [
                f"accuracy   {self.accuracy:6.2f}  of {self.tokens} tokens",
                f"ambiguous  {self.ambiguous_accuracy:6.2f}  of {self.ambiguous} tokens",
                f"errors     {wrong:6}  (one may be in several categories)",
                *(
                    f"  {name:21} {count:7} {count / max(1, wrong):6.1%}"
                    for name, count in self.errors.items()
                ),
            ]
        )


def count_errors(tag_pairs: Iterable[tuple[str, str]], unreachable: int) -> dict[str, int]:
    """Count wrong forms by the categories in which the gold tag and the chosen tag differ.

    ``unreachable`` is the number of tokens whose gold form was not among the candidates.

    >>> count_errors([("subst:sg:acc:f", "subst:pl:gen:f")], 0)["number"]
    1
    """
    errors = dict.fromkeys((*ERROR_CATEGORIES, OTHER), 0)
    for tags, count in Counter(tag_pairs).items():
        gold, chosen = (parse_tag(tag)._asdict() for tag in tags)
        differing = [name for name in ERROR_CATEGORIES if gold[name] not in ("", chosen[name])]
        for name in differing or [OTHER]:
            errors[name] += count
    return {**errors, UNREACHABLE: unreachable}


class Inflected(NamedTuple):
    words: Array
    forms: list[str]
    tags: list[str]
    causes: dict[int, str]  # For each token whose request is not met in full, why not.


def spelled_out(
    paradigms: GuessingParadigms, corpus: Corpus, requests: TokenRequests, forms: Array, tags: Array
) -> Inflected:
    """Turn the ids of the chosen ``forms`` and ``tags`` into text, joining clitics to their verbs.

    The result also has a message for each token whose ``requests`` could not be met.
    """
    categories, lemmas = categories_of(paradigms.language), corpus["lemma"]
    spellings = paradigms.spell(paradigms.form_facts["spelling"][forms])
    names = named(paradigms.tags, tags)
    bits = categories.of_tags(paradigms.tags)[tags]
    unmet = categories.unmet(requests.constraints, bits)
    endings = requests.endings | _persons_of_subjects(paradigms, corpus, requests, bits)
    joined = functools.cache(functools.partial(_with_ending, paradigms))
    for at in np.flatnonzero(endings).tolist():
        if whole := joined(lemmas[at], names[at], int(endings[at])):
            spellings[at], names[at] = whole
        else:
            unmet[at] |= requests.endings[at]
    causes = dict(requests.problems)
    describe = functools.cache(functools.partial(_unmet_message, paradigms))
    for at in np.flatnonzero(unmet).tolist():
        if cause := describe(lemmas[at], names[at], int(unmet[at])):
            causes[at] = [*causes.get(at, ()), cause]
        elif class_of(corpus["xpos"][at]) == names[at]:
            names[at] = corpus["xpos"][at]
    for at, cause in paradigms.doubts(requests.words, forms).items():
        causes[at] = [*causes.get(at, ()), cause]
    messages = {at: f"'{lemmas[at]}': {'; '.join(causes[at])}" for at in sorted(causes)}
    return Inflected(requests.words, spellings, names, messages)


def _persons_of_subjects(
    paradigms: GuessingParadigms, corpus: Corpus, requests: TokenRequests, bits: Array
) -> Array:
    """Return, for each verb, the person that it takes from its subject pronoun, as a bit set.

    So ``ja`` (I) turns ``czytała`` (read) into ``czytałam``. Other tokens get 0. So does a verb if
    the input gives no category for it or its pronoun, or if its sentence has a clitic as a token.
    """
    categories, classes = categories_of(paradigms.language), paradigms.language.classes
    rules, person = categories.rules, categories.masks["person"]
    names, sentences = paradigms.word_facts["class"][requests.words], owners_of(corpus.offsets)
    asked = requests.constraints | requests.endings

    def in_class(*wanted: str) -> Array:
        return np.isin(names, paradigms.symbols.add(wanted))

    words = np.flatnonzero(~in_class(*classes.adverb, *classes.particle))
    subjects, verbs = words[:-1], words[1:]
    is_subject = in_class(*classes.pronoun) & (bits & categories.bits(["nom"]) != 0)
    is_open = in_class(*rules.hosts) & (asked & person == 0)
    is_open &= ~np.isin(sentences, sentences[in_class(rules.clitic)])
    is_pair = is_subject[subjects] & is_open[verbs] & (sentences[subjects] == sentences[verbs])
    is_pair &= asked[subjects] | asked[verbs] != 0
    is_pair &= bits[subjects] & bits[verbs] & categories.masks["number"] != 0
    endings = np.zeros_like(asked)
    endings[verbs[is_pair]] = bits[subjects[is_pair]] & person & categories.bits(rules.by_clitics)
    return endings


def _unmet_message(paradigms: GuessingParadigms, lemma: str, tag: str, unmet: int) -> str:
    """Explain that a word cannot have the requested values in the bit set ``unmet``.

    For a word that the dictionary does not inflect, the message may be empty. Such a word is
    reported only if it has letters, and only for number, case, gender, person, ``com`` or ``sup``.
    """
    categories = categories_of(paradigms.language)
    if class_of(tag) == tag:
        held = sum(map(categories.masks.__getitem__, AGREEING)) | categories.bits(["com", "sup"])
        unmet &= held * any(map(str.isalpha, lemma))
        return f"the dictionary does not inflect it as {tag}, so it is copied" if unmet else ""
    masks = categories.masks.items()
    lacking = (f"{name} {categories.spell(unmet & mask)}" for name, mask in masks if unmet & mask)
    return f"it cannot have {' and '.join(lacking)}, so it is {tag}"


def _with_ending(
    paradigms: GuessingParadigms, lemma: str, tag: str, ending: int
) -> tuple[str, str] | None:
    """Join a clitic to a verb's stem, and return the whole word and its tag, or None if none fits.

    ``tag`` is the stem's tag. ``ending`` has the bits of the person or mood that the clitic shows.
    """
    categories, dictionary = categories_of(paradigms.language), paradigms.dictionary
    shared = sum(categories.masks[name] for name in ("number", "gender", "aspect"))
    by_clitics, stem = categories.bits(categories.rules.by_clitics), categories.of_tag(tag)
    forms = paradigms.in_dictionary(lemma) or paradigms.guessed(lemma, class_of(tag))
    for form in sorted(forms, key=lambda form: bool(form.qualifiers)):
        is_alike = class_of(form.tags[0]) == class_of(tag)
        for word in paradigms.rules.whole_words(form, dictionary.tagset) if is_alike else ():
            for word_tag, bits in zip(word.tags, map(categories.of_tag, word.tags)):
                has_ending = all(
                    bits & ending & mask for mask in categories.masks.values() if ending & mask
                )
                if has_ending and not (bits & by_clitics & ~ending or (bits ^ stem) & shared):
                    return cased_like(lemma, word.text.lower()), word_tag
    return None
