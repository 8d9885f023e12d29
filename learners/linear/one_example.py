"""The usual kernels, bound to fixed arrays, so that one example costs three plain calls."""

from __future__ import annotations

import numpy as np

from features.batch import Batch
from features.expansion import IN_ORDER, expand_groups
from learners.linear.lookup import IndexedBatch, Indexer
from learners.linear.runner import Runner

_FIRST_GROUP = np.array([0, 1])


class OneExample:
    """Runs whatever is the first group of ``source``, if no row of it has more than ``room``.

    ``like`` is an example that ``indexer`` has just made from there. Call `prepare`, and if that
    succeeds, set the runner's job and call `run`.
    """

    def __init__(
        self, runner: Runner, indexer: Indexer, source: Batch, like: IndexedBatch, room: int
    ) -> None:
        self._expand = expand_groups.bind(source, IN_ORDER, _FIRST_GROUP, indexer.plan, indexer.out)
        self._look_up = indexer.bind(1, looks_ahead=True, completes=True)
        self.run = runner.bind(like, len(indexer.out.labels), room)
        model, summary = runner.model, indexer.lookup.summary
        self._model, self._table, self._index = model, model.table, model.index.arrays
        self._room, self._ready_rows = room, model.row_count
        self._needs_unit_values = bool(runner.job["learns"][0]) and not model.has_scales
        # Views, as NumPy's own indexing takes as long as a kernel.
        self._longest_row, self._is_unit = summary["longest_row"].data, summary["is_unit"].data
        self._index_rows = self._index.row_count.data

    def prepare(self) -> bool:
        """False if the example, or the model as it now is, does not suit what is bound."""
        model = self._model
        if self._index is not model.index.arrays or self._expand() != 1 or self._look_up():
            return False
        if self._longest_row[0] > self._room or (self._needs_unit_values and not self._is_unit[0]):
            return False
        if self._index_rows[0] > self._ready_rows:
            model.make_room()
            self._ready_rows = model.row_count
        return self._table is model.table
