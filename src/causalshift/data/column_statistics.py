"""The centre and scale of each column, from one pass over rows that may have gaps and lie in several parts."""

from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from causalshift.base.arrays import Floats, Integers, Mask, varying
from causalshift.base.threads import blocks, map_ranges
from causalshift.data.matrix import Matrix

_INDICATOR_SPREAD = 0.5  # that of a level which half of the rows have


@dataclass(frozen=True)
class ColumnStatistics:
    """For each column (p,), the rows that have a value: their number, weight, mean and centred sum of squares.

    Add two to merge their rows (Chan, Golub and LeVeque 1979). A column without values has a mean of 0.
    """

    rows: Integers
    mass: Floats
    mean: Floats
    squares: Floats

    def __add__(self, other: "ColumnStatistics") -> "ColumnStatistics":
        mass, gap = self.mass + other.mass, other.mean - self.mean
        share = other.mass / np.where(mass > 0, mass, 1)
        squares = self.squares + other.squares + gap**2 * self.mass * share
        return ColumnStatistics(self.rows + other.rows, mass, self.mean + gap * share, squares)

    def without(self, columns: Mask) -> "ColumnStatistics":
        """The statistics with some `columns` (p,) taken to be empty."""
        return ColumnStatistics(
            self.rows * ~columns, self.mass * ~columns, self.mean * ~columns, self.squares * ~columns
        )

    @property
    def variance(self) -> Floats:
        """The variance (p,), which is 0 for a column without values."""
        return self.squares / np.where(self.mass > 0, self.mass, 1)

    @property
    def deviation(self) -> Floats:
        """The standard deviation (p,)."""
        return np.sqrt(self.variance)

    @property
    def is_indicator(self) -> Mask:
        """Marks the columns (p,) that have the moments of a 0/1 column."""
        return np.isclose(self.variance, self.mean * (1 - self.mean), rtol=1e-9, atol=0)

    def factors(self, *, rescale: bool = True) -> Floats:
        """What multiplies each centred column (p,): one over its standard deviation, or 0 if it is constant.

        Every 0/1 column counts as balanced, or the ridge would hardly hold back a rare level.
        """
        varies = varying(self.variance, self.mean)
        if not rescale:
            return varies.astype(float)
        return varies / np.where(self.is_indicator | ~varies, _INDICATOR_SPREAD, self.deviation)


def column_statistics(values: Matrix | Floats, weights: Floats | None = None) -> ColumnStatistics:
    """The statistics of each column of `values` (n, p), without its gaps. An infinity makes them not finite."""
    matrix = values if isinstance(values, Matrix) else Matrix((values,), len(values))

    def over_range(start: int, stop: int) -> ColumnStatistics:
        size = max(matrix.block_rows // 2, 16)
        buffer = matrix.buffer(min(size, stop - start))
        with np.errstate(all="ignore"):
            each = [
                _of_block(matrix.take(rows, buffer), None if weights is None else weights[rows])
                for rows in blocks(start, stop, size)
            ]
            return reduce(add, each)

    with np.errstate(all="ignore"):
        return reduce(add, map_ranges(over_range, matrix.length, matrix.width))


def _of_block(block: Floats, weights: Floats | None) -> ColumnStatistics:
    """Overwrites the block. Shifting it by its own values makes a large offset cost no digits."""
    row_weights = np.ones(len(block)) if weights is None else weights
    pivot = block[0].copy()
    if not np.isfinite(pivot).all():
        pivot = np.nan_to_num(np.fmax.reduce(block))
    block -= pivot
    rows = np.full(block.shape[1], len(block))
    mass, sums = np.full(block.shape[1], row_weights.sum()), row_weights @ block
    if np.isnan(sums).any():
        missing = np.isnan(block)
        block[missing] = 0
        rows -= missing.sum(axis=0)
        mass, sums = row_weights @ ~missing, row_weights @ block
    offset = sums / np.where(mass > 0, mass, 1)
    block *= block
    return ColumnStatistics(rows, mass, pivot + offset, np.maximum(row_weights @ block - offset * sums, 0))
