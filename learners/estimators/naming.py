"""Remembers where an estimator's feature names can be found, and finds them only when asked."""

from __future__ import annotations

import os

import numpy as np

from features.expansion import Expander
from features.files import FilePath, Source
from features.names import NameIndex, Namer
from features.objects import Examples, to_examples
from learners.linear.data import InFile
from learners.linear.settings import Settings

# Past this, a stream of `partial_fit` calls is named at once, so that memory stays bounded.
_MOST_PENDING = 1000
_MOST_PENDING_FEATURES = 1 << 22


class SeenNames:
    def __init__(self) -> None:
        self._pending: list[Examples | FilePath] = []
        self._pending_features = 0
        self._index: NameIndex | None = None

    def __bool__(self) -> bool:
        return bool(self._pending or self._index)

    @classmethod
    def of_columns(cls, width: int, settings: Settings) -> SeenNames:
        """A matrix's features are named by their columns, so no data is needed."""
        seen = cls()
        seen._pending.append(to_examples(np.ones((1, width)), settings.recipe))
        return seen

    def add(self, source: Examples | FilePath, settings: Settings) -> None:
        if isinstance(source, Examples) and isinstance(source.columns, int):
            return
        if len(self._pending) > _MOST_PENDING or self._pending_features > _MOST_PENDING_FEATURES:
            self.by_row(settings)
        self._pending.append(source)
        self._pending_features += len(source.batch.hashes) if isinstance(source, Examples) else 0

    def by_row(self, settings: Settings) -> dict[int, str]:
        """The name of each slot that the data has touched."""
        index = self._index = self._index or NameIndex(1 << settings.slot_bits)
        for source in self._pending:
            if isinstance(source, Examples):
                namer, row = Namer(settings.recipe, source.batch, source.name_of), 0
                for batch in Expander(settings.recipe).pieces(source.batch):
                    index.add(batch, namer, row)
                    row += batch.row_count
                continue
            from features.vw.names import text_namer

            for piece in InFile(Source(os.fspath(source))).pieces(settings, False):
                index.add(piece.batch, text_namer(settings.recipe, piece), piece.first_row)
        self._pending, self._pending_features = [], 0
        return index.names
