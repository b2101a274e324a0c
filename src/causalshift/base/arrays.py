"""Names for the array types, and sums by code."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Reals = NDArray[Any]  # floats of either precision
Integers = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Ratio = tuple[Floats, Floats]  # each row's part of a numerator, and of a denominator
EPSILON = float(np.finfo(np.float64).eps)


def totals(codes: Integers, values: Floats | None, count: int = 0) -> Floats:
    """The sum of the values, or else the number of rows, for each code."""
    return np.bincount(codes, values, count).astype(float)


def shares_by_code(codes: Integers, weights: Floats | None) -> Floats:
    """Each row's share of the weight of the rows with its code."""
    return (1 if weights is None else weights) / totals(codes, weights)[codes]


def effective_rows(codes: Integers, shares: Floats) -> Floats:
    """For each code, the number of equally weighted rows that tell as much as its own, given `shares_by_code`."""
    return 1 / totals(codes, shares**2)


def means_by_code(codes: Integers, values: Floats, weights: Floats | None) -> Floats:
    """NaN for a code that has no weight."""
    with np.errstate(invalid="ignore"):
        return totals(codes, values if weights is None else values * weights) / totals(codes, weights)


def rows_by_code(codes: Integers) -> list[Integers]:
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])


def varying(variance: Floats, mean: Floats) -> Mask:
    """Columns whose spread is more than the rounding of their values."""
    return variance > (2 * EPSILON * mean) ** 2


def has_two_values(values: Floats) -> Mask:
    """Marks the columns of a table (n, p) that hold exactly two values."""
    low, high = values.min(axis=0), values.max(axis=0)
    return (low < high) & ((values == low) | (values == high)).all(axis=0)
