"""This module finds the feature names and contributions for `explain` and `top_features`.

A model holds only hashes, so the names are recovered from the data when they are asked for.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence

import numpy as np

from features.errors import InputError
from features.expansion import Expander
from features.files import FilePath, Source
from features.kernels import Array
from features.names import NameIndex, Namer
from features.objects import Examples, to_examples
from features.outputs import is_stream
from learners.datasets.inputs import Columns, Inputs
from learners.linear.data import InFile
from learners.linear.settings import Settings

#: An explanation lists features' names and their numbers, with the largest in size first.
Explanation = list[tuple[str, float]]
#: Such a function gives the weights of the given slots, by slot and class.
WeightsOf = Callable[[Array], Array]
#: Past these sizes, a stream of `partial_fit` calls is named at once, so that memory stays bounded.
_MOST_PENDING, _MOST_PENDING_FEATURES = 1000, 1 << 22


class SeenNames:
    """`SeenNames` keeps the training data, or its path, to recover feature names from later."""

    def __init__(self) -> None:
        self._pending: list[Examples | FilePath] = []
        self._pending_features = 0
        self._index: NameIndex | None = None

    def remember(self, inputs: Inputs, examples: Examples | None, settings: Settings) -> None:
        """Keep this training data, so that `by_slot` can find its features' names.

        Purely numeric data is not kept, as its features are named after its columns. Nor is a
        stream, such as a pipe.
        """
        if inputs.encoder and inputs.encoder.schema.is_all_numbers():
            return
        if examples and isinstance(examples.columns, int):
            return
        if len(self._pending) > _MOST_PENDING or self._pending_features > _MOST_PENDING_FEATURES:
            self._by_slot(settings)
        if examples or not is_stream(inputs.X):
            self._pending.append(examples or os.path.abspath(inputs.X))
            self._pending_features += len(examples.batch.hashes) if examples else 0

    def by_slot(
        self, settings: Settings, columns: Columns, data: Examples | FilePath | None
    ) -> dict[int, str]:
        """Return a dict from hash slot to feature name, for the features in ``data``.

        If ``data`` is None, use the training data that was remembered.
        """
        if data is None and (self._pending or self._index):
            return self._by_slot(settings)
        if isinstance(columns, int) and not isinstance(data, str | os.PathLike):
            data = to_examples(np.ones((1, columns)), settings.recipe)  # Its names are its numbers.
        if data is None:
            cause = "a saved model, or one fitted on a stream, holds no names"
            raise InputError(f"{cause}: give top_features some examples as X")
        other = SeenNames()
        other._pending.append(data)
        return other._by_slot(settings)

    def _by_slot(self, settings: Settings) -> dict[int, str]:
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


def largest_first(parts: dict[str, float]) -> Explanation:
    return sorted(parts.items(), key=lambda item: -abs(item[1]))


def contributions(
    settings: Settings, examples: Examples | None, weights_of: WeightsOf
) -> list[dict[str, float]]:
    """Return each feature's contribution (weight times value) to the score of one example.

    The result has a dict from name to contribution for each candidate, or a single dict if the
    example is not a group of candidates.
    """
    if examples is None or examples.batch.group_count != 1:
        raise InputError("explain takes one example")
    namer = Namer(settings.recipe, examples.batch, examples.name_of)
    (piece,) = Expander(settings.recipe).pieces(examples.batch)
    parts = (weights_of(piece.hashes % (1 << settings.slot_bits))[:, 0] * piece.values).tolist()
    by_row: list[dict[str, float]] = []
    for row in np.flatnonzero(~piece.labels["is_shared"]).tolist():
        totals: dict[str, float] = {}
        by_row.append(totals)
        for origin, part in zip(namer.origins(row), parts[piece.row_offsets[row] :]):
            name = namer.describe(origin)
            totals[name] = totals.get(name, 0) + part
    return by_row


def strongest(
    names: dict[int, str], weights_of: WeightsOf, count: int, suffixes: Sequence[str] = ("",)
) -> list[tuple[str, str, float]]:
    """Return the ``count`` weights of largest magnitude, as (feature name, suffix, weight).

    ``names`` maps hash slots to feature names. ``suffixes`` has a string for each class, such as
    "[spam]", to show which class a weight belongs to.
    """
    weights, listed = weights_of(np.array(list(names), int)), list(names.values())
    largest = np.argsort(-np.abs(weights), axis=None, kind="stable")[:count]
    return [
        (listed[row], suffixes[position], float(weights[row, position]))
        for row, position in zip(*np.unravel_index(largest, weights.shape))
    ]
