"""Names for the array types, and sums by code."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
EPSILON = float(np.finfo(np.float64).eps)


def totals(codes: Integers, values: Floats | None, count: int = 0) -> Floats:
    """The sum of the values, or else the number of rows, for each code."""
    return np.bincount(codes, values, count).astype(float)


def rows_by_code(codes: Integers) -> list[Integers]:
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
