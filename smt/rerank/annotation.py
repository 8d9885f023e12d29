"""Gives a chunk's words their tags, dictionary readings and trees."""

from __future__ import annotations

from typing import TYPE_CHECKING

from smt.nbest import Vocabulary
from smt.rerank.features.view import Symbols, View
from smt.rerank.readings import DictionaryReadings
from smt.rerank.recipe import Recipe

if TYPE_CHECKING:
    from smt.rerank.tree_files import TreeLines


class Annotator:
    def __init__(self, recipe: Recipe, vocabulary: Vocabulary, symbols: Symbols) -> None:
        self._look_up = DictionaryReadings(vocabulary, symbols) if recipe.uses_dictionary else None

    def annotate(self, view: View, trees: TreeLines | None) -> None:
        if self._look_up:
            view.looked_up = self._look_up(view.lists.hypotheses, view.slots)
