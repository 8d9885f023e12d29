"""This module centres and scales numbers, by moments that are gathered a few rows at a time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from features.kernels import Array, kernel

#: Past this, a square overflows.
LARGEST = 1e150
_SCALE_SLACK, _CENTRE_SLACK = 4, 1.5
_FEW_VALUES, _LARGEST_AT_FIRST = 20, 10


@kernel
def _find_moments(numbers: Array, weights: Array, origins: Array, moments: Array) -> None:
    """Fill ``moments`` with each column's total weight, weight of zeros, mean and variance.

    ``moments`` has a row for each field of `Scaling`. ``origins`` is scratch space for each
    column's first value, which is subtracted before summing to limit rounding error.
    """
    counts, zeros, sums, squares = moments[0], moments[1], moments[2], moments[3]
    for column in range(numbers.shape[1]):
        for row in range(numbers.shape[0]):
            if not math.isnan(numbers[row, column]) and (len(weights) == 0 or weights[row] > 0):
                origins[column] = numbers[row, column]
                break
    for row in range(numbers.shape[0]):
        weight = weights[row] if len(weights) else 1.0
        for column in range(numbers.shape[1]):
            value = np.float64(numbers[row, column])
            counted = weight if value == value else 0.0
            offset = value - origins[column] if value == value else 0.0
            counts[column] += counted
            zeros[column] += counted * (value == 0)
            sums[column] += counted * offset
            squares[column] += counted * offset * offset
    for column in range(numbers.shape[1]):
        count = counts[column] if counts[column] > 0 else 1.0
        offset = sums[column] / count
        variance = squares[column] / count - offset * offset
        sums[column], squares[column] = origins[column] + offset, 0 if variance < 0 else variance
        moments[5, column] = 1


class Scaling(NamedTuple):
    """A `Scaling` holds each column's moments, and maps ``x`` to ``(x - centre) / scale``.

    >>> years = Scaling.of(np.array([[2010.0], [np.nan], [2020.0]])).settled()
    >>> years.centre.tolist(), years.scale.tolist()
    ([2015.0], [5.0])
    """

    weight: Array  # The total weight of the values seen.
    zeros: Array  # The total weight of the values that were 0.
    mean: Array
    variance: Array
    centre: Array
    scale: Array

    @classmethod
    def identity(cls, width: int) -> Scaling:
        return cls(*np.zeros((5, width)), scale=np.ones(width))  # type: ignore[misc]

    @classmethod
    def of(cls, numbers: Array, weights: Array | None = None) -> Scaling:
        """Return a `Scaling` with the moments of a matrix's columns, ignoring NaNs.

        Its centres are 0 and its scales are 1, until `settled` sets them.
        """
        weights = np.zeros(0) if weights is None else np.ascontiguousarray(weights, np.float64)
        moments = np.zeros((len(cls._fields), numbers.shape[1]))
        _find_moments(numbers, weights, np.zeros(numbers.shape[1]), moments)
        return cls(*moments)

    def placed(self, places: Sequence[int], width: int) -> Scaling:
        """Return a scaling of ``width`` columns, in which this one's column ``i`` is ``places[i]``.

        The other columns have seen no values.
        """
        wide = np.array(Scaling.identity(width))
        wide[:, places] = self
        return Scaling(*wide)

    def part(self, places: Sequence[int]) -> Scaling:
        return Scaling(*(field[places] for field in self))

    def merged(self, other: Scaling) -> Scaling:
        """Return a copy whose moments cover the values seen by both this scaling and ``other``."""
        count, gap = self.weight + other.weight, other.mean - self.mean
        share = other.weight / np.where(count > 0, count, 1)
        variance = (1 - share) * (self.variance + share * gap**2) + share * other.variance
        moments = count, self.zeros + other.zeros, self.mean + share * gap, variance
        return Scaling(*moments, self.centre, self.scale)

    def settled(
        self, is_exact: bool = True, centres: bool = True, is_wary: bool = False
    ) -> Scaling:
        """Return a copy whose centres and scales are set from the means and standard deviations.

        - ``is_exact``: update every column. If false, update only those that have drifted far.
        - ``centres``: subtract the mean, except from columns that are mostly zero.
        - ``is_wary``: ignore drift in a column that has seen few values, unless its scaled values
          would be far too large. This has no effect with ``is_exact``.
        """
        deviation = np.sqrt(self.variance if centres else self.variance + self.mean**2)
        scale = np.where(deviation > 0, deviation, np.where(self.mean != 0, abs(self.mean), 1))
        is_off = abs(np.log(scale / self.scale)) > math.log(_SCALE_SLACK)
        is_off |= abs(self.mean - self.centre) > _CENTRE_SLACK * deviation
        if not (is_exact or is_off.any()):
            return self
        if is_wary:
            size = np.hypot(self.mean - self.centre, deviation) / self.scale
            is_off &= (self.weight >= _FEW_VALUES) | (size > _LARGEST_AT_FIRST)
        centre = np.where((2 * self.zeros < self.weight) & centres, self.mean, 0)
        moves = (is_off | is_exact) & (self.weight > 0)
        return self._replace(
            centre=np.where(moves, centre, self.centre), scale=np.where(moves, scale, self.scale)
        )

    def deviations(self, values: Array) -> Array:
        """Return how many standard deviations each of ``values`` is from its column's mean.

        In a column that is mostly zero, the unit is instead the root mean square of its nonzero
        values.
        """
        share = 1 - self.zeros / np.where(self.weight > 0, self.weight, np.inf)
        squares = np.where(
            share < 0.5, (self.variance + self.mean**2) / share.clip(1e-300), self.variance
        )
        return np.nan_to_num(
            abs(values - self.mean) / np.where(squares > 0, squares**0.5, self.scale)
        )

    def to_json(self) -> list[list[float]]:
        return [field.tolist() for field in self]

    @classmethod
    def from_json(cls, stored: Any, width: int) -> Scaling:
        scaling = cls(*np.array(stored, np.float64).reshape(len(cls._fields), width))
        if not (np.isfinite([*scaling]).all() and (scaling.scale > 0).all()):
            raise ValueError("it holds impossible numbers")
        return scaling
