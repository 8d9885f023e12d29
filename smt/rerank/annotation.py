"""Gives a chunk's words their readings and trees, from whichever tools a recipe has."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from features.kernels import Array
from smt.rerank.features.view import BOUNDARY, Readings, Symbols, View
from smt.rerank.readings import DictionaryReadings, reading_table
from smt.rerank.recipe import Recipe
from smt.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from smt.data.tree_files import TreeLines


class Annotator:
    """Tags come from the tagger, else with the trees, and a dictionary stands in for both."""

    def __init__(self, recipe: Recipe, vocabulary: Vocabulary, symbols: Symbols) -> None:
        self._recipe, self._symbols = recipe, symbols
        self._look_up = DictionaryReadings(vocabulary, symbols) if recipe.uses_dictionary else None
        self._parsing = recipe.parser.bind(vocabulary) if recipe.parser else None
        self._tagging = self._parsing.tagging if self._parsing else None
        if recipe.tagger:
            self._tagging = recipe.tagger.bind(vocabulary)
        self._table = self._tag_table(self._tagging.model.tags) if self._tagging else {}

    def annotate(self, view: View, tree_lines: TreeLines | None) -> None:
        hypotheses, parsed = view.lists.hypotheses, None
        if self._parsing:
            parsed = self._parsing.parse(hypotheses)
            view.trees = parsed.trees()
        if self._tagging:
            has_own = self._recipe.tagger is not None
            tagged = parsed.tagged if parsed and not has_own else self._tagging.tag(hypotheses)
            lemmas = self._tagging.lemmas.hashes[tagged.lemmas]
            readings = _readings(view, tagged.tags, self._table, lemmas)
            view.readings = readings._replace(scores=tagged.scores)
        if self._look_up:
            view.readings = self._look_up(hypotheses, view.slots)
        if tree_lines is not None and self._recipe.uses_tree_file:
            found = tree_lines.parse(hypotheses)
            view.trees = found.trees
            view.readings = view.readings or self._readings_of(view, found.tags, found.lemmas)

    def _tag_table(self, tags: list[str]) -> dict[str, Array]:
        return reading_table([[tag] for tag in (*tags, BOUNDARY)], self._symbols)

    def _readings_of(self, view: View, tags: list[str], lemmas: list[str]) -> Readings:
        names, hashes = Vocabulary(str), self._symbols(lemmas)
        hashes = np.where(hashes == self._symbols(["_"]), view["word"][view.slots.of_words], hashes)
        rows = names.add(tags)
        return _readings(view, rows, self._tag_table(names.words), hashes)


def _readings(view: View, rows: Array, table: dict[str, Array], lemmas: Array) -> Readings:
    spread = view.slots.spread
    return Readings(spread(rows, len(table["tag"]) - 1), table, spread(lemmas, view.boundary))
