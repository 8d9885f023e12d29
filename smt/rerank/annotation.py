"""Gives a chunk's words their readings and trees, from whichever tools a configuration has."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from features.kernels import Array
from smt.languages import language_for
from smt.rerank.config import FeatureConfig
from smt.rerank.features.view import BOUNDARY, Readings, View
from smt.rerank.readings import DictionaryReadings, reading_table
from smt.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from smt.data.tree_files import TreeLines


class Annotator:
    """Tags come from the tagger, else with the trees, and a dictionary stands in for both."""

    def __init__(self, config: FeatureConfig, vocabulary: Vocabulary, symbols: Vocabulary) -> None:
        self._config, self._symbols = config, symbols
        dictionary = language_for(config.dictionary_lang).dictionary()
        self._look_up = dictionary and DictionaryReadings(dictionary, vocabulary, symbols)
        self._parsing = config.parser.bind(vocabulary) if config.parser else None
        self._tagging = self._parsing.tagging if self._parsing else None
        if config.tagger:
            self._tagging = config.tagger.bind(vocabulary)
        self._table = self._tag_table(self._tagging.model.tags) if self._tagging else {}

    def annotate(self, view: View, tree_lines: TreeLines | None) -> None:
        hypotheses, parsed = view.lists.hypotheses, None
        if self._parsing:
            parsed = self._parsing.parse(hypotheses)
            view.trees = parsed.trees()
        if self._tagging:
            has_own = self._config.tagger is not None
            tagged = parsed.tagged if parsed and not has_own else self._tagging.tag(hypotheses)
            lemmas = self._tagging.lemmas.hashes[tagged.lemmas]
            view.add_readings(Readings(tagged.tags + 1, self._table, lemmas, tagged.scores))
        if self._look_up:
            view.add_readings(self._look_up(hypotheses))
        if tree_lines is not None and self._config.uses_tree_file:
            found = tree_lines.parse(hypotheses)
            view.trees = found.trees
            if view.readings is None:
                view.add_readings(self._readings_of(view, found.tags, found.lemmas))

    def _tag_table(self, tags: list[str]) -> dict[str, Array]:
        return reading_table([[tag] for tag in (BOUNDARY, *tags)], self._symbols)

    def _readings_of(self, view: View, tags: list[str], lemmas: list[str]) -> Readings:
        names, hashes = Vocabulary(str), self._symbols.hash(lemmas)
        hashes = np.where(hashes == self._symbols.hash(["_"]), view["word"][view.words], hashes)
        rows = names.add(tags)
        return Readings(rows + 1, self._tag_table(names.words), hashes)
