"""This module holds the dictionary's paradigms (tables of inflected forms) as arrays.

A *word* is a lemma in a word class, such as a noun. Its *forms* are the distinct spellings in its
paradigm. A *cell* is one form with one of the tags that the form can have.
"""

from __future__ import annotations

import functools
import itertools
import os
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from features.errors import InputError
from features.kernels import Array
from features.spans import offsets_of
from smt.languages import GROUPS, INFLECTED, Language, language_for
from smt.morphology import Form, parse_tag
from smt.morphology.spelling import cased_like
from smt.text.vocabulary import Vocabulary, composed, lowered, named

#: The features see these facts of a word. `LemmaFacts` explains four of them.
WORD_FACTS = ("lemma", "class", "kind", "sketch", "gender", "sort", "shape", "prefix", "suffix")
#: This symbol stands where a link finds nothing. Each smaller number is its own symbol, so an array
#: of small counts can be a fact without conversion.
NOTHING = 64
_MOST_WORDS = 150_000  # About 300 MB.


def tagger_language(lang: str | None, tagger: object) -> Language:
    """Return the language ``lang``, or raise an error if its words cannot be inflected.

    ``tagger`` is a tagger or its path. The error names the path.
    """
    language = language_for(lang)
    if language.form_rules() is None:
        path = tagger if isinstance(tagger, (str, os.PathLike)) else None
        codes = " or ".join(f"--lang {inflected.code}" for inflected in INFLECTED)
        raise InputError(
            f"inflection needs a tagger with a dictionary: train one with {codes}", path
        )
    return language


class Paradigms:
    """A `Paradigms` is a table of each word's forms and tags, which grows as words are met.

    A word is a lemma in a word class, such as ``adj``, or in a narrower class, such as ``adj:pos``.
    With ``whole_words``, forms include their clitics, as in running text. A word that the
    dictionary lacks has one form, its lemma, with its class as the tag.

    Strings such as lemmas and forms are stored as *symbols*, which are ids in `symbols`. Features
    use the strings' hashes, so a model does not depend on the ids.
    """

    def __init__(self, language: Language, tagset: str, whole_words: bool = False) -> None:
        dictionary, rules = language.dictionary(tagset), language.form_rules()
        if dictionary is None or rules is None:
            raise InputError(f"there is no dictionary of forms for the language '{language.code}'")
        self.language, self.dictionary, self.rules = language, dictionary, rules
        self._whole_words = whole_words
        # Whole verbs may move among these classes, as from the infinitive to the present.
        self._conjugation = language.classes.conjugation if whole_words else ()
        self._clear()

    def _clear(self) -> None:
        self.symbols = Vocabulary(clean=str)
        self.symbols.add([*map(str, range(NOTHING)), "<none>", *GROUPS])
        self.tags: tuple[str, ...] = ()
        self._tag_ids: dict[str, int] = {}
        self._word_ids: dict[tuple[str, str], int] = {}
        empty = np.empty(0, np.int32)
        self.word_facts = dict.fromkeys(WORD_FACTS, empty)
        self.form_facts = dict.fromkeys(("form", "spelling", "ending", "qualifiers"), empty)
        self.cell_tags = empty
        self.form_offsets = np.zeros(1, np.int64)  # Each word's span of forms.
        self.cell_offsets = np.zeros(1, np.int64)  # Each form's span of cells.

    def forget_if_full(self) -> None:
        """Empty the table if it has grown too large, to bound memory.

        Ids then change, so call this only between chunks of input.
        """
        if len(self._word_ids) > _MOST_WORDS or len(self.symbols) > 20 * _MOST_WORDS:
            self._clear()

    def word_ids(self, lemmas: Sequence[str], classes: Sequence[str]) -> Array:
        words = list(zip(lemmas, classes))
        new = defaultdict(list)
        for lemma, word_class in dict.fromkeys(words):
            if (lemma, word_class) not in self._word_ids:
                new[lemma].append(word_class)
        if new:
            self._add(new)
        return np.fromiter(map(self._word_ids.__getitem__, words), np.int32, len(words))

    def spell(self, symbols: Array) -> list[str]:
        return named(self.symbols.words, symbols)

    def tag_symbols(self, tags: Array) -> Array:
        return self.symbols.add(named(self.tags, tags))

    def find_tags(self, tags: Sequence[str]) -> Array:
        """Return the id of each tag, or -1 for a tag that no form in the table has."""
        return np.fromiter(map(self._tag_ids.get, tags, itertools.repeat(-1)), np.int32, len(tags))

    def _add(self, classes_by_lemma: dict[str, list[str]]) -> None:
        """Add new words. All are looked up before any is stored, so an interruption is harmless."""
        words, facts, form_counts, forms = [], [], [], []
        for raw_lemma, classes in classes_by_lemma.items():
            lemma, look_up = composed(raw_lemma), functools.cache(self.dictionary.paradigm)
            for word_class in classes:
                words.append((raw_lemma, word_class))
                for spelling in (lemma, lemma.lower(), lemma.capitalize()):
                    if known := self._select(look_up(spelling), word_class):
                        break
                guessed = [] if known else self.guessed(lemma, word_class)
                facts.append(self._describe(lemma, word_class, known or guessed, look_up(spelling)))
                if spelling != lemma:
                    known = [
                        form._replace(text=cased_like(lemma, form.text.lower())) for form in known
                    ]
                merged = _merge(known or guessed) or [
                    (lowered(lemma), raw_lemma, "", "", (word_class,))
                ]
                form_counts.append(len(merged))
                forms += merged
        self._word_ids.update(zip(words, itertools.count(len(self.form_offsets) - 1)))
        *form_facts, tag_sets = zip(*forms)
        for table, columns in ((self.word_facts, zip(*facts)), (self.form_facts, form_facts)):
            for name, column in zip(table, columns):
                table[name] = np.append(table[name], self.symbols.add(column))
        distinct = dict.fromkeys(tag_sets)
        for tag in itertools.chain.from_iterable(distinct):
            self._tag_ids.setdefault(tag, len(self._tag_ids))
        self.tags = tuple(self._tag_ids)
        packed = {tags: self.find_tags(tags).tobytes() for tags in distinct}
        cell_tags = np.frombuffer(b"".join(map(packed.__getitem__, tag_sets)), np.int32)
        self.cell_tags = np.append(self.cell_tags, cell_tags)
        self.form_offsets = _extended(self.form_offsets, form_counts)
        self.cell_offsets = _extended(self.cell_offsets, list(map(len, tag_sets)))

    def guessed(self, lemma: str, word_class: str) -> list[Form]:
        """Return forms for a word that the dictionary lacks: none, unless a subclass guesses."""
        return []

    def _select(self, paradigm: list[Form], word_class: str) -> list[Form]:
        forms = [form for form in paradigm if _fits(form.tags[0], word_class, self._conjugation)]
        if not self._whole_words:
            return forms
        return [
            word for form in forms for word in self.rules.whole_words(form, self.dictionary.tagset)
        ]

    def _describe(
        self, lemma: str, word_class: str, class_forms: list[Form], paradigm: list[Form]
    ) -> tuple[str, ...]:
        """Return the properties of a word that features may read, in the order of `WORD_FACTS`."""
        folded, word_class = lowered(lemma), word_class.partition(":")[0]
        known = self.rules.describe(folded, word_class, class_forms, paradigm)
        shape = "upper" if lemma.isupper() else "title" if lemma[:1].isupper() else "lower"
        return folded, word_class, *known, shape, folded[:4], folded[-3:]


def _extended(offsets: Array, sizes: list[int]) -> Array:
    return np.append(offsets, offsets[-1] + offsets_of(sizes)[1:])


@functools.lru_cache(maxsize=1 << 16)
def _fits(tag: str, word_class: str, conjugation: tuple[str, ...]) -> bool:
    actual, wanted = parse_tag(tag), parse_tag(word_class)
    if wanted.word_class in conjugation:
        return actual.word_class in conjugation
    return all(value in ("", other) for value, other in zip(wanted, actual))


def _merge(forms: list[Form]) -> list[tuple[str, str, str, str, tuple[str, ...]]]:
    """Merge the forms that are spelled alike, ignoring letter case.

    Each result has the lower-case form, its spelling, its last two letters, its qualifiers and its
    tags. Qualifiers, such as "archaic", are dropped if any of the merged forms has none.
    """
    merged: dict[str, tuple[str, str, str, str, tuple[str, ...]]] = {}
    for text, tags, qualifiers, _ in forms:
        folded = text.lower()
        if earlier := merged.get(folded):
            # The first tag wins a tie, so it should not be that of an archaic homonym.
            tags = _union(tags, earlier[-1]) if earlier[-2] else _union(earlier[-1], tags)
            qualifiers = qualifiers and earlier[-2]
        merged[folded] = folded, text, folded[-2:], qualifiers, tags
    return list(merged.values())


@functools.lru_cache(maxsize=1 << 16)
def _union(first: tuple[str, ...], second: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(first + second))
