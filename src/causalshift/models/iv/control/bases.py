"""Functions of one standardised variable, with the prior profiles that make their sums smooth."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from causalshift.base.arrays import Floats

_FEWEST_VALUES = 5  # of a column that gets a curve
_MOST_CURVED = 10  # columns of one role
_MARGIN = 1.4  # the waves' box over the data's range, which keeps its walls away from the data
_REACH = 6  # standard deviations, past which values are drawn in
_LENGTHS = np.array([2.0, 1.0, 0.5, 0.25, 0.12])  # over which a curve changes, in standard deviations


@dataclass(frozen=True)
class TermBlock:
    """Columns (n, m) of a design, and the profiles (b, m) of their prior variances."""

    columns: Floats
    profiles: Floats

    @classmethod
    def free(cls, columns: Floats) -> "TermBlock":
        """Columns whose coefficients are not shrunk."""
        return cls(columns, np.zeros((0, columns.shape[1])))

    @classmethod
    def shrunk(cls, columns: Floats) -> "TermBlock":
        """Columns whose coefficients share one variance."""
        return cls(columns, np.ones((1, columns.shape[1])))

    @classmethod
    def join(cls, blocks: list["TermBlock"]) -> "TermBlock":
        """The blocks side by side."""
        return cls(np.hstack([each.columns for each in blocks]), block_diag(*(each.profiles for each in blocks)))


@dataclass(frozen=True)
class Waves:
    """Sine waves whose random sums are Gaussian processes with a radial kernel (Solin and Särkkä 2020)."""

    start: float
    frequencies: Floats

    @classmethod
    def over(cls, column: Floats, count: int) -> "Waves":
        """The `count` slowest waves on a box around the column's values."""
        low, high = _drawn_in(np.array([column.min(), column.max()]))
        width = _MARGIN * (high - low) + 2
        return cls((low + high - width) / 2, np.pi * np.arange(1, count + 1) / width)

    def at(self, column: Floats) -> TermBlock:
        """The waves at these values, with a profile for each length that they can resolve."""
        resolved = _LENGTHS * self.frequencies[-1] > 2.5
        lengths = _LENGTHS[: max(int(resolved.sum()), 1), None]
        profiles = np.exp(-((lengths * self.frequencies) ** 2) / 2)
        columns = np.sin((_drawn_in(column)[:, None] - self.start) * self.frequencies)
        return TermBlock(columns, profiles / profiles.sum(axis=1, keepdims=True))


def _drawn_in(values: Floats) -> Floats:
    """Bring far values nearer, so that a few outliers do not spread the waves thin."""
    return _REACH * np.arcsinh(values / _REACH)


def grid_over(column: Floats, count: int) -> Floats:
    """Rising points from just below the column's values to just above, closest near its centre."""
    low, high = _drawn_in(np.array([np.floor(4 * column.min()), np.ceil(4 * column.max())]) / 4)
    return _REACH * np.sinh(np.linspace(low, high, count) / _REACH)


def additive(columns: Floats, waves: int) -> TermBlock:
    """An intercept, a slope for each column (n, q), and a curve for each of the first few that have enough values.

    With more than three curves, each has fewer `waves`.
    """
    blocks = [TermBlock.free(np.ones((len(columns), 1)))]
    blocks.append(TermBlock.free(columns) if columns.shape[1] <= _MOST_CURVED else TermBlock.shrunk(columns))
    curved = [column for column in columns.T if len(np.unique(column)) >= _FEWEST_VALUES][:_MOST_CURVED]
    count = max(waves * 3 // max(len(curved), 3), 8)
    return TermBlock.join(blocks + [Waves.over(column, count).at(column) for column in curved])


def projected(values: Floats, columns: Floats) -> Floats:
    """The least-squares fit (n,) of the `values` on `columns` (n, m), which may repeat each other."""
    return columns @ np.linalg.lstsq(columns, values, rcond=1e-6)[0]
