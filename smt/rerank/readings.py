"""This module annotates a chunk's hypotheses with lemmas, tags and trees.

They come from a tagger, a parser, a dictionary or a file of trees. A word's *reading* is its tag,
or all the tags that a dictionary allows. Attributes such as word class and case are computed once
for each distinct reading.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from features.kernels import Array
from smt.corpus import MISSING
from smt.languages import ALL_CLASSES, language_for
from smt.morphology import WITH_FEATS, Dictionary, Tag, class_of, grammar, parse_tag
from smt.morphology.dictionary import UNKNOWN_TAG
from smt.rerank.config import FeatureConfig
from smt.rerank.features.parts import BOUNDARY, Readings, View
from smt.text.sentences import Sentences
from smt.text.vocabulary import PerWord, Vocabulary, coded

if TYPE_CHECKING:
    from smt.data.dataset import TreeLines
    from smt.tagging import Tagset

_CATEGORIES = ("case", "number", "gender", "person")
#: Stored models depend on these, in every language and tagset.
_KINDS = {
    "is_verb": {*ALL_CLASSES.verb} - {*ALL_CLASSES.uninflected_verb},
    "is_noun": {*ALL_CLASSES.noun} - {*ALL_CLASSES.reflexive},
    "is_preposition": {*ALL_CLASSES.preposition},
    "is_determiner": {*ALL_CLASSES.determiner},
    "is_coordinator": {*ALL_CLASSES.coordinator},
}
_KNOWN_CLASSES = frozenset().union(*ALL_CLASSES)


def _inflection(tag: Tag) -> str:
    return ":".join(filter(None, (tag.word_class, tag.number, tag.case, tag.gender, tag.person)))


def reading_table(tag_sets: Sequence[Sequence[str]], symbols: Vocabulary) -> dict[str, Array]:
    """Return a table of grammatical attributes, with a row for each set of tags in ``tag_sets``.

    The table maps names such as ``"case"`` and ``"is_verb"`` to arrays. Where the tags of a set
    differ, their values are joined before hashing, as in ``"acc|nom"``.
    """
    parsed = [[parse_tag(tag) for tag in tags] for tags in tag_sets]
    classes = [{tag.word_class or ":" for tag in tags} for tags in parsed]
    choices = {
        "tag": [set(tags) for tags in tag_sets],
        "class": classes,
        **{name: [{getattr(tag, name) for tag in tags} for tags in parsed] for name in _CATEGORIES},
        "inflection": [set(map(_inflection, tags)) for tags in parsed],
    }
    table = {
        name: symbols.hash("|".join(sorted(values - {""})) or "-" for values in column)
        for name, column in choices.items()
    }
    for name, members in _KINDS.items():
        table[name] = np.array([not members.isdisjoint(row) for row in classes], bool)
    unions = [np.bitwise_or.reduce([grammar(tag) for tag in tags]) for tags in tag_sets]
    return table | {"grammar": np.array(unions, np.uint32)}


def _tag_table(tags: Sequence[str], symbols: Vocabulary) -> dict[str, Array]:
    return reading_table([[tag] for tag in (BOUNDARY, *tags)], symbols)


def _tagset_table(tagset: Tagset, symbols: Vocabulary) -> dict[str, Array]:
    """Return a table of each tag's attributes, such as its case, for a tagger's tagset.

    Row 0 is for `BOUNDARY`. Attributes that a tag does not spell out come from its UPOS and FEATS.
    """
    table = _tag_table(tagset.described, symbols)
    if tagset.described != tagset.tags:
        table["tag"] = symbols.hash([BOUNDARY, *tagset.tags])
        table["class"] = symbols.hash([BOUNDARY, *map(tagset.fine_class, range(len(tagset)))])
    return table


def _table_of_trees(full_tags: Sequence[str], symbols: Vocabulary) -> dict[str, Array]:
    """Return a table of each tag's attributes, such as its case, for tags from a file of trees.

    Row 0 is for `BOUNDARY`. Each of ``full_tags`` is ``tag`` or ``tag<TAB>UPOS<TAB>FEATS``.
    """
    rows = [full_tag.split("\t") for full_tag in full_tags]
    table = _tag_table([_described(*row) for row in rows], symbols)
    return table | {"tag": symbols.hash([BOUNDARY, *(row[0] for row in rows)])}


def _described(tag: str, upos: str = MISSING, feats: str = MISSING) -> str:
    """Return a form of the tag from which `parse_tag` can read case, number and so on.

    A positional tag such as ``subst:sg:nom:f`` is returned as it is. Any other tag becomes its word
    class followed by ``feats``. If the word class is unknown to Leveret, ``upos`` takes its place.
    """
    if grammar(tag) or upos == feats == MISSING:
        return tag
    is_usable = class_of(tag) in _KNOWN_CLASSES or upos == MISSING
    return (class_of(tag) if is_usable else upos) + WITH_FEATS + feats


class DictionaryReadings:
    """`DictionaryReadings` gives words their lemma and all their possible tags from a dictionary.

    Each word of the vocabulary is looked up only once, and the vocabulary may keep growing.
    """

    def __init__(self, dictionary: Dictionary, vocabulary: Vocabulary, symbols: Vocabulary) -> None:
        self._dictionary, self._symbols = dictionary, symbols
        self._row_of_tags: dict[tuple[str, ...], int] = {(BOUNDARY,): 0}
        self._table = reading_table([[BOUNDARY]], symbols)
        self._words = PerWord(vocabulary, self._look_up)

    def __call__(self, sentences: Sentences) -> Readings:
        rows, lemmas = self._words.rows().T  # First, since it may add to the table.
        return Readings(rows[sentences.words].view(np.int32), self._table, lemmas[sentences.words])

    def _look_up(self, words: list[str]) -> Array:
        """Return, for each word, its tags' row in the attribute table, and its lemma's hash."""
        known, rows, lemmas = len(self._row_of_tags), [], []
        for word in words:
            analyses = self._dictionary.analyses(word)
            # Archaic words, and names that look like common words, would blur every agreement.
            usual = [a for a in analyses if not a.qualifiers and a.lemma[0].islower()] or analyses
            tags = tuple(sorted({analysis.tag for analysis in usual})) or (UNKNOWN_TAG,)
            rows.append(self._row_of_tags.setdefault(tags, len(self._row_of_tags)))
            lemmas.append(usual[0].lemma if usual else word)
        added = reading_table(list(self._row_of_tags)[known:], self._symbols)
        self._table = {name: np.append(old, added[name]) for name, old in self._table.items()}
        return np.column_stack([np.array(rows, np.uint32), self._symbols.hash(lemmas)])


class Annotator:
    """An `Annotator` adds lemmas, tags and trees to a `View`.

    Tags come from the tagger, or else from the parser or the file of trees. Failing those, a
    dictionary gives them. A tagger runs without its neural network, which would double the time on
    so many hypotheses.
    """

    def __init__(self, config: FeatureConfig, vocabulary: Vocabulary, symbols: Vocabulary) -> None:
        self._config, self._symbols = config, symbols
        dictionary = language_for(config.dictionary_lang).dictionary()
        self._look_up = dictionary and DictionaryReadings(dictionary, vocabulary, symbols)
        self._parsing = config.parser.bind(vocabulary, network=False) if config.parser else None
        self._tagging = self._parsing.tagging if self._parsing else None
        if config.tagger:
            self._tagging = config.tagger.bind(vocabulary, network=False)
        self._table = _tagset_table(self._tagging.model.tagset, symbols) if self._tagging else {}

    def annotate(self, view: View, tree_lines: TreeLines | None) -> None:
        hypotheses, parsed = view.lists.hypotheses, None
        if self._parsing:
            parsed = self._parsing.parse(hypotheses)
            view.trees = parsed.trees()
        if self._tagging:
            has_tagger = self._config.tagger is not None
            tagged = parsed.tagged if parsed and not has_tagger else self._tagging.tag(hypotheses)
            lemmas = self._tagging.lemmas.hashes[tagged.lemmas]
            view.add_readings(Readings(tagged.full_tags + 1, self._table, lemmas, tagged.scores))
        if self._look_up:
            view.add_readings(self._look_up(hypotheses))
        if tree_lines is not None and self._config.uses_tree_file:
            annotation = tree_lines.parse(hypotheses, self._config.reads_tree_feats)
            view.trees = annotation.trees
            if view.readings is None:
                view.add_readings(self._readings_of(view, annotation.tags, annotation.lemmas))

    def _readings_of(self, view: View, tags: list[str], lemmas: list[str]) -> Readings:
        (names, rows), hashes = coded(tags), self._symbols.hash(lemmas)
        is_missing = hashes == self._symbols.hash([MISSING])
        hashes = np.where(is_missing, view["word"][view.words], hashes)
        return Readings(rows + 1, _table_of_trees(names, self._symbols), hashes)
