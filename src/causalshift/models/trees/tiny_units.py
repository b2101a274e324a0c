"""Columns in units so small that LightGBM, which reads any number within 1e-35 of 0 as 0, would not see them.

LightGBM is shown such a column times a power of two, which rounds nothing. A `Forest` keeps the user's own units.
"""

from typing import Any

import numpy as np
from scipy import sparse

from causalshift.base.arrays import Floats, Integers

_READ_AS_ZERO = 1e-35  # kZeroThreshold, from LightGBM's meta.h
_TINY = 1e-20  # below this, a column's smaller values come within reach of that
_FACTOR = 2.0**500  # takes 1e-150, the least that a fit accepts, to about 1


def factors_for_values(values: Any) -> Floats:
    """What multiplies each column (p,) of dense or sparse training values (n, p)."""
    if sparse.issparse(values):
        largest = np.zeros(values.shape[1])
        np.fmax.at(largest, values.indices, np.abs(values.data))
    else:
        largest = np.fmax(np.fmax.reduce(values), -np.fmin.reduce(values))
    return np.where((largest > 0) & (largest < _TINY), _FACTOR, 1)


def factors_for_splits(features: Integers, thresholds: Floats, columns: int) -> Floats:
    """What multiplies each column (p,), so that LightGBM can tell the two sides of each of these splits apart."""
    factors = np.ones(columns)
    factors[features[(thresholds != 0) & (np.abs(thresholds) < _READ_AS_ZERO)]] = _FACTOR
    return factors


def magnified(values: Any, factors: Floats) -> Any:
    """The `values` times the `factors` along their last axis; no copy where all are 1."""
    if (factors == 1).all():
        return values
    if sparse.issparse(values):
        return sparse.csr_matrix(values.multiply(factors))
    with np.errstate(over="ignore"):
        return np.clip(values * factors, -np.finfo(float).max, np.finfo(float).max)
