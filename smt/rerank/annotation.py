"""Gives a chunk's words their tags, dictionary readings and trees."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from features.kernels import Array
from smt.nbest import Vocabulary
from smt.rerank.features.view import BOUNDARY, Readings, Symbols, View
from smt.rerank.readings import DictionaryReadings, reading_table
from smt.rerank.recipe import Recipe

if TYPE_CHECKING:
    from smt.rerank.tree_files import TreeLines


class Annotator:
    def __init__(self, recipe: Recipe, vocabulary: Vocabulary, symbols: Symbols) -> None:
        self._recipe, self._symbols = recipe, symbols
        self._look_up = DictionaryReadings(vocabulary, symbols) if recipe.uses_dictionary else None
        if recipe.tagger is not None:
            self._session = recipe.tagger.bind(vocabulary)
            self._table = self._tag_table(recipe.tagger.tags)

    def annotate(self, view: View, tree_lines: TreeLines | None) -> None:
        if self._look_up:
            view.readings = self._look_up(view.lists.hypotheses, view.slots)
        if self._recipe.tagger is not None:
            tagged = self._session.tag(view.lists.hypotheses)
            lemmas = self._session.lemmas.hashes[tagged.lemmas]
            readings = _readings(view, tagged.tags, self._table, lemmas)
            view.readings = readings._replace(scores=tagged.scores)
        if tree_lines is not None and self._recipe.uses_tree_file:
            self._from_file(view, tree_lines)

    def _tag_table(self, tags: list[str]) -> dict[str, Array]:
        return reading_table([[tag] for tag in (*tags, BOUNDARY)], self._symbols)

    def _from_file(self, view: View, tree_lines: TreeLines) -> None:
        tags, lemmas, view.trees = tree_lines.parse(view.lists.hypotheses)
        if view.readings is None:
            names, hashes = Vocabulary(str), self._symbols(lemmas)
            words = view["word"][view.slots.of_words]
            hashes = np.where(hashes == self._symbols(["_"]), words, hashes)
            rows = names.add(tags)
            view.readings = _readings(view, rows, self._tag_table(names.words), hashes)


def _readings(view: View, rows: Array, table: dict[str, Array], lemmas: Array) -> Readings:
    spread = view.slots.spread
    return Readings(spread(rows, len(table["tag"]) - 1), table, spread(lemmas, view.boundary))
