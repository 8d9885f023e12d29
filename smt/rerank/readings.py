"""What feature sets ask of a tag or of a dictionary's analyses, worked out once for each."""

from __future__ import annotations

import threading
from collections.abc import Sequence

import numpy as np

from features.kernels import Array
from smt.morphology import Dictionary, Tag, grammar, parse_tag
from smt.rerank.features.view import BOUNDARY, Readings, Slots, Symbols
from smt.text.sentences import Sentences
from smt.text.vocabulary import Vocabulary

_CATEGORIES = ("case", "number", "gender", "person")
#: Word classes of the Polish tagsets, of the Penn Treebank and of Universal Dependencies.
_KINDS = {
    "is_verb": "fin bedzie praet impt imps inf winien VB VBD VBG VBN VBP VBZ MD VERB AUX",
    "is_noun": "subst depr ger ppron12 ppron3 NN NNS NNP NNPS PRP NOUN PROPN PRON",
    "is_preposition": "prep IN TO ADP",
    "is_determiner": "DT PDT DET",
    "is_coordinator": "conj CC CCONJ",
}


def _inflection(tag: Tag) -> str:
    return ":".join(filter(None, (tag.word_class, tag.number, tag.case, tag.gender, tag.person)))


def reading_table(tag_sets: Sequence[Sequence[str]], symbols: Symbols) -> dict[str, Array]:
    """A row for each set of tags that a word may have. Alternatives are joined by ``|``."""
    parsed = [[parse_tag(tag) for tag in tags] for tags in tag_sets]
    classes = [{tag.word_class or ":" for tag in tags} for tags in parsed]
    choices = {
        "tag": [set(tags) for tags in tag_sets],
        "class": classes,
        **{name: [{getattr(tag, name) for tag in tags} for tags in parsed] for name in _CATEGORIES},
        "inflection": [set(map(_inflection, tags)) for tags in parsed],
    }
    table = {
        name: symbols("|".join(sorted(values - {""})) or "-" for values in column)
        for name, column in choices.items()
    }
    for name, listed in _KINDS.items():
        members = set(listed.split())
        table[name] = np.array([not members.isdisjoint(found) for found in classes], bool)
    unions = [np.bitwise_or.reduce([grammar(tag) for tag in tags]) for tags in tag_sets]
    return table | {"grammar": np.array(unions, np.uint32)}


class DictionaryReadings:
    """All that Morfeusz allows for each word of a growing vocabulary."""

    def __init__(self, vocabulary: Vocabulary, symbols: Symbols) -> None:
        self._dictionary, self._vocabulary, self._symbols = Dictionary(), vocabulary, symbols
        self._row_of_tags: dict[tuple[str, ...], int] = {(BOUNDARY,): 0}
        self._table = reading_table([[BOUNDARY]], symbols)
        self._rows, self._lemmas = np.empty(0, np.int32), np.empty(0, np.uint32)
        self._lock = threading.Lock()

    def __call__(self, sentences: Sentences, slots: Slots) -> Readings:
        with self._lock:
            self._look_up(self._vocabulary.words[len(self._rows) : len(self._vocabulary)])
            rows, lemmas = self._rows[sentences.words], self._lemmas[sentences.words]
            boundary = self._table["tag"][0]
            return Readings(slots.spread(rows, 0), self._table, slots.spread(lemmas, boundary))

    def _look_up(self, words: list[str]) -> None:
        known, rows, lemmas = len(self._row_of_tags), [], []
        for word in words:
            analyses = self._dictionary.analyses(word)
            # Archaic words, and names that look like common words, would blur every agreement.
            usual = [a for a in analyses if not a.qualifiers and a.lemma[0].islower()] or analyses
            tags = tuple(sorted({analysis.tag for analysis in usual})) or ("ign",)
            rows.append(self._row_of_tags.setdefault(tags, len(self._row_of_tags)))
            lemmas.append(usual[0].lemma if usual else word)
        added = reading_table(list(self._row_of_tags)[known:], self._symbols)
        self._table = {name: np.append(old, added[name]) for name, old in self._table.items()}
        self._rows = np.append(self._rows, np.array(rows, np.int32))
        self._lemmas = np.append(self._lemmas, self._symbols(lemmas))
