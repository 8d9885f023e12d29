"""This module gives the search for terms its view of a table: samples, cells and chunks."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from features.batch import Batch
from features.kernels import Array
from features.spans import sample_in_order
from features.tables.assembly import Assembler, Cells, assembler_for
from features.tables.encoder import TableEncoder
from features.tables.scaling import Scaling
from features.tables.table import Table
from features.tables.terms import Terms
from learners.linear.data import Data, InMemory, InParts
from learners.linear.settings import Settings

_ROWS_IN_A_CHUNK = 4096


class EncodedRows(NamedTuple):
    """`EncodedRows` holds some rows of a table, and a batch of their labels and linear features."""

    table: Table
    batch: Batch

    def take(self, rows: Array | None, encoder: TableEncoder, settings: Settings) -> EncodedRows:
        """Return these rows, or all if ``rows`` is None, with the features of ``encoder``."""
        table = self.table if rows is None else self.table.take(rows)
        labels, costs = self.batch.labels_and_costs(slice(None) if rows is None else rows)
        batch = encoder.examples(table, settings.recipe).batch
        return EncodedRows(table, batch._replace(labels=labels, costs=costs))


@dataclasses.dataclass
class TableRows:
    """`TableRows` holds a table's training rows, and any rows to validate on.

    If the table is streamed, `training` is only a sample, and `stream` gives all of it with the
    features of some terms. `adopt` tells the data set the final model's encoder and scaling.
    """

    encoder: TableEncoder
    label_scaling: Scaling | None
    settings: Settings
    training: EncodedRows
    validation: EncodedRows | None
    stream: Callable[[], Data] | None
    adopt: Callable[[TableEncoder, Scaling | None], None]

    @property
    def assembler(self) -> Assembler:
        return assembler_for(self.encoder.schema, self.settings.recipe, False)

    @property
    def batches(self) -> tuple[Batch, Batch | None]:
        return self.training.batch, self.validation.batch if self.validation else None

    @functools.cached_property
    def cells(self) -> list[Cells]:
        """Return the cells of the training rows, and then those of any validation rows."""
        return [
            self.assembler.cells(rows.table) for rows in (self.training, self.validation) if rows
        ]

    def sample(self, count: int, seed: int) -> TableRows:
        """Return a copy with ``count`` random training rows, or this object if it has no more."""
        if count >= (size := self.training.table.row_count):
            return self
        rows = sample_in_order(size, count, seed)
        return dataclasses.replace(
            self, training=self.training.take(rows, self.encoder, self.settings)
        )

    def use(self, terms: Terms, scales_labels: bool) -> None:
        """Make the encoder give the features of ``terms`` from now on."""
        self.encoder = self.encoder.with_terms(terms)
        self.adopt(self.encoder, self.label_scaling if scales_labels else None)

    def online_data(self, seed: int) -> tuple[Data, Data | None]:
        """Return the rows to pass over and to validate on, with the features of the terms.

        Those are many, so they are made a chunk at a time.
        """
        training, encoder, settings = self.training, self.encoder, self.settings
        validation = self.validation and InMemory(
            self.validation.take(None, encoder, settings).batch
        )
        if self.stream:
            return self.stream(), validation or None
        order = np.random.default_rng(seed).permutation(training.table.row_count)
        chunks = np.array_split(order, 8 + len(order) // _ROWS_IN_A_CHUNK)
        data = InParts(lambda: chunks, lambda rows: training.take(rows, encoder, settings).batch)
        return data, validation or None
