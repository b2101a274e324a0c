"""X as trees read it: one column for each predictor, with a code for a category and NaN for a gap."""

from functools import cached_property
from threading import Lock
from typing import Any

import numpy as np
from scipy import sparse

from causalshift.base.arrays import Floats, Integers
from causalshift.data.matrix import Indicators, Matrix
from causalshift.data.schema import Schema
from causalshift.models.trees.backend import lightgbm, usable_threads

_TINY = 1e-20  # LightGBM reads any number within 1e-35 of 0 as 0 (kZeroThreshold, in its meta.h)
_MAGNIFICATION = 2.0**500  # rounds nothing, and takes 1e-150, the least that a fit accepts, to about 1


class TreeDesign:
    """The predictors of n rows. They are binned once for all folds, and fits on several threads may share them.

    The bins' edges come from a sample of `binned_rows`. A smaller one is quicker to sort, and may miss a rare value.

    Attributes
    ----------
    values : ndarray or CSR matrix of shape (n, p)
        The user's own array where it can be, and sparse if any part of X is.
    levels : ndarray of shape (p,)
        The number of categories of each column, or 0 for a numeric one.
    """

    def __init__(self, X: Matrix, binned_rows: int = 200_000) -> None:
        self._binned_rows = binned_rows
        self.values = _side_by_side([_rows_of(part, X.index) for part in X.parts])
        levels = [
            [width] if isinstance(part, Indicators) else [0] * width
            for part, width in zip(X.parts, X.widths, strict=True)
        ]
        self.levels: Integers = np.concatenate(levels).astype(np.int64)
        self._binned: dict[int, Any] = {}  # by the number of bins
        self._lock = Lock()

    def __len__(self) -> int:
        return self.values.shape[0]

    @cached_property
    def factors(self) -> Floats:
        """What multiplies each column (p,) before it is binned: 1, unless LightGBM would take its values for 0."""
        if sparse.issparse(self.values):
            largest = np.zeros(len(self.levels))
            np.fmax.at(largest, self.values.indices, np.abs(self.values.data))
        else:
            largest = np.fmax(np.fmax.reduce(self.values), -np.fmin.reduce(self.values))
        return np.where((largest > 0) & (largest < _TINY), _MAGNIFICATION, 1)

    def column(self, feature: int, rows: Integers | slice) -> Floats:
        """The values of one predictor in some rows."""
        if sparse.issparse(self.values):
            return self.values[:, [feature]].toarray()[rows, 0]
        return self.values[rows, feature]

    def of_columns(self, features: Integers) -> "TreeDesign":
        """The design of some predictors alone."""
        narrow = TreeDesign(Matrix((self.values[:, features],), len(self)), self._binned_rows)
        narrow.levels = self.levels[features]
        return narrow

    def has_infinity(self) -> bool:
        """Whether any value is infinite."""
        return bool(np.isinf(self.values.data if sparse.issparse(self.values) else self.values).any())

    def binned(self, rows: Integers | slice, bins: int, threads: int) -> Any:
        """A LightGBM data set, the caller's to label, of the rows at increasing positions or of all (a slice)."""
        if isinstance(rows, slice):
            return self._bin(bins, threads)
        with self._lock:
            if bins not in self._binned:
                self._binned[bins] = self._bin(bins, threads)
            return self._binned[bins].subset(rows.tolist()).construct()

    def _bin(self, bins: int, threads: int) -> Any:
        # Without the filter, the bins do not depend on the least size of a leaf, which fits may set differently.
        parameters = {"feature_pre_filter": False, "max_bin": bins, "verbosity": -1}
        parameters |= {"bin_construct_sample_cnt": self._binned_rows, "num_threads": usable_threads(threads)}
        categorical = np.flatnonzero(self.levels).tolist()
        labels = np.zeros(len(self), np.float32)
        values = self.values
        if (self.factors != 1).any():
            values = values.multiply(self.factors).tocsr() if sparse.issparse(values) else values * self.factors
        return lightgbm().Dataset(values, labels, categorical_feature=categorical, params=parameters).construct()


def levels_of(features: Schema) -> Integers:
    """The `levels` of the design of these columns."""
    return np.array([len(levels or ()) for levels in features.levels], np.int64)


def _rows_of(part: Any, index: Integers | None) -> Any:
    values = part.codes if isinstance(part, Indicators) else part
    if index is not None:
        values = values[index]
    if isinstance(part, Indicators):
        values = np.where(values < 0, np.nan, values)
    return values[:, None] if values.ndim == 1 else values


def _side_by_side(parts: list[Any]) -> Any:
    if any(map(sparse.issparse, parts)):
        return sparse.hstack([sparse.csr_matrix(part, dtype=float) for part in parts], format="csr")
    first = parts[0]
    if len(parts) == 1 and first.dtype in (np.float32, np.float64) and first.flags.forc:
        return first
    values = np.empty((len(first), sum(part.shape[1] for part in parts)), order="F")
    return np.concatenate(parts, axis=1, out=values)
