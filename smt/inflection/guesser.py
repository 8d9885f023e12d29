"""This module guesses forms for the lemmas that the dictionary lacks, from the training corpus."""

from __future__ import annotations

import bisect
import functools
from collections import Counter
from itertools import compress
from typing import NamedTuple

import numpy as np

from features.kernels import Array
from learners.model_file import StoredModel, pack_strings, unpack_strings
from smt.corpus import Corpus
from smt.languages import Language
from smt.morphology import Form, class_of
from smt.morphology.spelling import EditRule, shared_length
from smt.paradigms.table import Paradigms

#: A lemma inflects like another only if they share this many last letters.
_SHORTEST_ENDING = 3
#: The qualifier of a guessed form, by which features learn how far to trust a guess.
_GUESSED = "guessed"


def _key(lemma: str, word_class: str) -> str:
    """Return a key by which lemmas of one class, letter case and ending sort together."""
    return f"{word_class} {lemma[:1].isupper():d} {lemma[::-1]}"


class Precedents(NamedTuple):
    """A `Precedents` holds the training words used to guess the forms of unknown lemmas."""

    #: The sorted `_key` of each lemma of the corpus that the dictionary inflects.
    lemmas: list[str] = []  # noqa: RUF012 (never changed in place)
    #: By `_key`, the usual spelling of a word without categories, such as an abbreviation.
    spellings: dict[str, tuple[str, str]] = {}  # noqa: RUF012

    @classmethod
    def of(cls, corpus: Corpus, paradigms: Paradigms, words: Array) -> Precedents:
        """Collect the corpus' inflected lemmas, and its usual spellings of uninflected words.

        ``words`` has each token's word id in ``paradigms``, which must not have guessed any forms.
        """
        sizes = np.diff(paradigms.form_offsets)
        _, firsts = np.unique(words, return_index=True)
        lemmas, classes = corpus["lemma"], paradigms.spell(paradigms.word_facts["class"][words])
        inflected = firsts[sizes[words[firsts]] > 1].tolist()
        keys = sorted({_key(lemmas[at], classes[at]) for at in inflected if lemmas[at].isalpha()})
        inflecting = {classes[at] for at in inflected} - {*paradigms.language.classes.abbreviation}
        rows = compress(zip(lemmas, classes, corpus["form"], corpus["xpos"]), sizes[words] == 1)
        usual = {row[:2]: row[2:] for row, _ in reversed(Counter(rows).most_common())}
        spellings = {
            _key(lemma, word_class): (form, tag)
            for (lemma, word_class), (form, tag) in usual.items()
            if word_class not in inflecting and form.lower() != lemma.lower()
        }
        return cls(keys, spellings)

    def most_similar(self, lemma: str, word_class: str) -> str | None:
        """Return the known lemma that shares the longest ending with ``lemma``, as a model for it.

        Only lemmas of the same class and capitalisation count. Of several that tie, the middle one
        in sorted order wins. Return None if the shared ending is shorter than `_SHORTEST_ENDING`.
        """
        key, place = _key(lemma, word_class), functools.partial(bisect.bisect_left, self.lemmas)
        neighbours = self.lemmas[max(place(key) - 1, 0) : place(key) + 1]
        size = max((shared_length(key, neighbour) for neighbour in neighbours), default=0)
        if size < len(key) - len(lemma) + _SHORTEST_ENDING:
            return None
        middle = (place(key[:size]) + place(key[:size] + "\U0010ffff")) // 2
        return self.lemmas[middle].split(" ", 2)[2][::-1]

    def to_stored(self) -> StoredModel:
        arrays = {"models": pack_strings(self.lemmas)}
        return StoredModel("precedents", {"spellings": self.spellings}, arrays)

    @classmethod
    def from_stored(cls, stored: StoredModel) -> Precedents:
        spellings = {key: (form, tag) for key, (form, tag) in stored.settings["spellings"].items()}
        return cls(unpack_strings(stored.arrays["models"]), spellings)


class GuessingParadigms(Paradigms):
    """A `GuessingParadigms` also has forms for the words that the dictionary lacks.

    Such a word is spelled as in the corpus, or is inflected like a lemma with the same ending.
    """

    def __init__(self, language: Language, tagset: str) -> None:
        super().__init__(language, tagset)
        self.precedents = Precedents()

    def follow(self, precedents: Precedents) -> None:
        """Use ``precedents``, words from the training corpus, to guess unknown words from now on.

        Words that are already stored with only one form and tag are forgotten, since guessing may
        give them more. They get new ids when they are next met.
        """
        self.precedents, cells = precedents, np.diff(self.cell_offsets[self.form_offsets]).tolist()
        self._word_ids = {word: at for word, at in self._word_ids.items() if cells[at] > 1}

    def in_dictionary(self, lemma: str) -> list[Form]:
        return self.dictionary.paradigm(lemma) or self.dictionary.paradigm(lemma.lower())

    def doubts(self, words: Array, forms: Array) -> dict[int, str]:
        """Return a warning, by token index, for each guessed form that is likely to be wrong."""
        is_guess = self.form_facts["qualifiers"][forms] == self.symbols.add([_GUESSED])
        tokens, doubt = np.flatnonzero(is_guess), functools.cache(self._doubt)
        described = (
            self.spell(self.word_facts[name][words[tokens]]) for name in ("lemma", "class")
        )
        return {at: cause for at, cause in zip(tokens.tolist(), map(doubt, *described)) if cause}

    def _doubt(self, lemma: str, word_class: str) -> str:
        verbs = self.language.classes.verb
        if " " in lemma:
            return "only its last word is inflected: give each word as a token"
        forms = self.in_dictionary(lemma) if word_class in verbs else []
        if any(class_of(form.tags[0]) in verbs for form in forms):
            return f"the dictionary has no {word_class} of this verb, so the form is a guess"
        return ""

    def guessed(self, lemma: str, word_class: str) -> list[Form]:
        if spelled := self.precedents.spellings.get(_key(lemma, word_class)):
            return [Form(spelled[0], (spelled[1],), "", "")]
        is_phrase = word_class == "subst" and ("-" in lemma or " " in lemma)
        if is_phrase and (forms := self.rules.phrase_forms(lemma, self.dictionary.tagset)):
            return forms
        precedent = self.precedents.most_similar(lemma, word_class)
        if precedent is None or lemma.isupper():
            return []
        guessed, has_lemma = [], False
        for form in self.in_dictionary(precedent):
            is_usual = class_of(form.tags[0]) == word_class and not form.qualifiers
            has_lemma |= is_usual and form.text.lower() == precedent.lower()
            rule = EditRule.between(precedent, form.text) if is_usual else None
            if rule and (text := rule._replace(lowers=False).apply(lemma)):
                guessed.append(Form(text, form.tags, _GUESSED * (text != lemma), form.name))
        # The lemma of a finite verb, a gerund or a participle is none of its forms.
        return guessed if not has_lemma or any(form.text == lemma for form in guessed) else []
