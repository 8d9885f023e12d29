"""Leveret's hashing by itself, for use with other learners."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from features.batch import Batch
from features.errors import InputError
from features.expander import Expander
from features.objects import as_sequence, is_vw_text, namespace_names, to_examples
from features.objects.lines import from_lines
from features.recipe import Recipe
from features.vw.parser import make_grammar


@dataclass
class FeatureHasher:
    """Turns examples into the columns that VW would give them. It has nothing to fit.

    There are ``2**bits`` columns. ``interactions`` lists namespaces to cross, by whole name or by
    VW's first letters; ``ngrams`` is the longest n-gram, which ``skips`` so many words at most;
    and ``constant`` adds VW's constant feature.

    >>> FeatureHasher().transform([{"a": ["x"]}]).hashes.tolist()
    [55432]
    >>> hasher = FeatureHasher(bits=10, interactions=[("user", "item")])
    >>> matrix = hasher.to_scipy([{"user": "ann", "item": {"price": 2.5}}])
    >>> matrix.shape, sorted(matrix.data.tolist())
    ((1, 1024), [1.0, 2.5, 2.5])
    """

    bits: int = 18
    interactions: Sequence[str | Sequence[str]] = ()
    ngrams: int = 1
    skips: int = 0
    constant: bool = False

    def transform(self, examples: Any) -> Batch:
        """One batch, whose hashes are column numbers below ``2**bits``."""
        if not (isinstance(self.bits, int) and 1 <= self.bits <= 32):
            raise InputError(f"bits must be a whole number from 1 to 32, not {self.bits!r}")
        examples = as_sequence(examples)
        names = namespace_names(examples)
        recipe = Recipe.of(self.interactions, self.ngrams, self.skips, self.constant, names)
        if is_vw_text(examples):
            batch = from_lines(examples, recipe, make_grammar(recipe, is_training=False)).batch
        else:
            batch = to_examples(examples, recipe).batch
        pieces = [piece.copy() for piece in Expander(recipe).pieces(batch)] or [batch]
        sizes = np.concatenate([[0], *(np.diff(piece.row_offsets) for piece in pieces)])
        columns = np.concatenate([piece.hashes for piece in pieces]) & ((1 << self.bits) - 1)
        values = np.concatenate([piece.values for piece in pieces])
        return Batch.of(columns, values, np.cumsum(sizes))._replace(labels=batch.labels)

    def to_scipy(self, examples: Any) -> Any:
        """A SciPy CSR matrix of examples by columns; features that collide are added up."""
        from scipy.sparse import csr_matrix

        batch = self.transform(examples)
        shape = (batch.row_count, 1 << self.bits)
        matrix = csr_matrix((batch.values, batch.hashes, batch.row_offsets), shape)
        matrix.sum_duplicates()
        return matrix
