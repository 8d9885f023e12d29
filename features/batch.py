"""This module defines `Batch`, which every reader makes and every learner takes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from features.kernels import Array
from features.memory import reserve
from features.spans import offsets_of, places_in_spans

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

#: A row's label, and the place in the text that the row came from.
LABEL = np.dtype(
    [
        ("target", "f4"),  # A number, a class or a candidate's cost; NaN if unlabeled.
        ("importance", "f4"),
        ("initial", "f4"),  # Added to the score.
        ("action", "u4"),  # The id that an LDF line gives its candidate, or a logged action.
        ("probability", "f4"),  # With which a bandit chose the action whose cost is the target.
        ("cost_start", "i4"),  # The row's span of `Batch.costs`.
        ("cost_end", "i4"),
        ("text_start", "i4"),  # Where the row's line, and its tag, lie in the text it came from.
        ("tag_start", "i4"),
        ("tag_end", "i4"),
        ("line", "i4"),  # Lines before this one in that text.
        ("is_shared", "?"),  # The row's features belong to every other row of its group.
        ("role", "u1"),
    ],
    align=True,
)
#: Roles of a row. The last two have no features: a line that is being skipped, and VW's ``save|``.
EXAMPLE, BAD_LINE, SAVE_LINE = range(3)

#: One entry of a cost list, or one of several labels. The cost is NaN where there is none.
COST = np.dtype([("label", "i4"), ("cost", "f4")], align=True)
#: Consecutive features of one namespace; a run starts where the one before it ends.
RUN = np.dtype([("end", "i8"), ("namespace", "u1")], align=True)

#: Kernels write whole vectors, so the arrays that they fill have this many entries to spare.
SPARE_FEATURES = 32


class Batch(NamedTuple):
    """A `Batch` holds rows of hashed features, in groups.

    Row ``r`` has the features ``row_offsets[r]:row_offsets[r + 1]``, and group ``g`` the rows
    ``group_offsets[g]:group_offsets[g + 1]``. An ordinary example is a group of one row; an LDF
    example or an n-best list has a row for each candidate. ``hashes`` and ``values`` describe the
    features, ``labels`` and ``costs`` the answers, and ``runs`` and ``run_offsets`` the namespaces.
    A run is a stretch of consecutive features that belong to one namespace.

    >>> batch = Batch.of(hashes=[7, 9, 7], values=[1, 0.5, 2], row_offsets=[0, 2, 3])
    >>> batch.row_count, batch.part(1, 2).values.tolist()
    (2, [2.0])
    """

    hashes: Array  # uint32
    values: Array  # float32
    row_offsets: Array  # int64
    group_offsets: Array  # int64
    labels: Array  # LABEL, one per row
    costs: Array  # COST
    runs: Array  # RUN
    run_offsets: Array  # int64, each row's span of `runs`; empty if rows are one namespace each

    @classmethod
    def of(
        cls,
        hashes: ArrayLike,
        values: ArrayLike,
        row_offsets: Sequence[int] | Array,
        group_offsets: ArrayLike | None = None,
        targets: ArrayLike | None = None,
    ) -> Batch:
        """Return a batch without namespaces. Arrays that have the right type are not copied."""
        rows = len(row_offsets) - 1
        labels = np.zeros(rows, LABEL)
        labels["target"] = np.nan if targets is None else targets
        labels["importance"] = 1
        return cls(
            np.ascontiguousarray(hashes, np.uint32),
            np.ascontiguousarray(values, np.float32),
            np.ascontiguousarray(row_offsets, np.int64),
            np.ascontiguousarray(
                np.arange(rows + 1) if group_offsets is None else group_offsets, np.int64
            ),
            labels,
            np.empty(0, COST),
            np.empty(0, RUN),
            np.empty(0, np.int64),
        )

    @classmethod
    def with_room(cls, features: int, rows: int, costs: int = 0, runs: int = 0) -> Batch:
        """Return an empty batch whose arrays have the capacities given.

        A kernel fills it, and `first_groups` then gives the filled part.
        """
        return cls(
            reserve(features + SPARE_FEATURES, np.uint32),
            reserve(features + SPARE_FEATURES, np.float32),
            reserve(rows + 1, np.int64),
            reserve(rows + 1, np.int64),
            reserve(rows, LABEL),
            reserve(costs, COST),
            reserve(runs, RUN),
            reserve(rows + 1 if runs else 0, np.int64),
        )

    def first_groups(self, count: int) -> Batch:
        """Return a view of the first ``count`` groups."""
        rows = self.group_offsets[count]
        features = self.row_offsets[rows]
        has_runs = len(self.run_offsets) > 0
        return Batch(
            self.hashes[:features],
            self.values[:features],
            self.row_offsets[: rows + 1],
            self.group_offsets[: count + 1],
            self.labels[:rows],
            self.costs[: self.labels["cost_end"][rows - 1] if rows else 0],
            self.runs[: self.run_offsets[rows] if has_runs else 0],
            self.run_offsets[: rows + 1],
        )

    def labels_of(self, start: int, end: int) -> Array:
        """Return the labels of the rows in the groups ``start:end``."""
        return self.labels[self.group_offsets[start] : self.group_offsets[end]]

    def costs_of(self, row: int) -> Array:
        return self.costs[self.labels["cost_start"][row] : self.labels["cost_end"][row]]

    def costs_listed_by(self, labels: Array) -> tuple[Array, Array]:
        """Return the class costs of some rows, given those rows' records from `Batch.labels`.

        The result is one array of `costs` entries, and the offset at which each row's entries
        start. The rows may be in any order, as they are after shuffling.
        """
        sizes = labels["cost_end"] - labels["cost_start"]
        offsets = offsets_of(sizes)
        return self.costs[labels["cost_start"].repeat(sizes) + places_in_spans(offsets)], offsets

    def labels_and_costs(self, rows: Array | slice) -> tuple[Array, Array]:
        """Return the `labels` and the `costs` of a new batch that has only these rows."""
        labels, costs = self.labels[rows].copy(), self.costs
        if len(costs):
            costs, offsets = self.costs_listed_by(labels)
            labels["cost_start"], labels["cost_end"] = offsets[:-1], offsets[1:]
        return labels, costs

    def part(self, start: int, end: int) -> Batch:
        """Return the groups ``start:end`` as a batch that shares this batch's features."""
        rows = slice(self.group_offsets[start], self.group_offsets[end])
        row_offsets = self.row_offsets[rows.start : rows.stop + 1]
        run_offsets = self.run_offsets[rows.start : rows.stop + 1]
        features = slice(row_offsets[0], row_offsets[-1])
        runs = self.runs[run_offsets[0] : run_offsets[-1]].copy() if len(run_offsets) else self.runs
        runs["end"] -= features.start
        return Batch(
            self.hashes[features],
            self.values[features],
            row_offsets - features.start,
            self.group_offsets[start : end + 1] - rows.start,
            *self.labels_and_costs(rows),
            runs,
            run_offsets - run_offsets[:1],
        )

    def copy(self) -> Batch:
        return Batch(*(array.copy() for array in self))

    @property
    def row_count(self) -> int:
        return len(self.row_offsets) - 1

    @property
    def group_count(self) -> int:
        return len(self.group_offsets) - 1


def tag_of(label: np.void, text: Array) -> str:
    """Return a row's tag, from the text that the row was read from."""
    return text[label["tag_start"] : label["tag_end"]].tobytes().decode(errors="surrogateescape")
