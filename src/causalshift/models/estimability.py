"""The coefficients of a linear model that the data cannot tell, so that only the penalty settles them."""

import numpy as np

from causalshift.base.arrays import Mask
from causalshift.data.column_statistics import column_statistics
from causalshift.data.dataset import Dataset
from causalshift.data.gaps import column_means, fill_gaps
from causalshift.data.protocols import Outcome
from causalshift.numerics.whitening import unidentified, whiten

_MOST_CELLS, _MOST_COLUMNS = 2_000_000, 300


def collinear(data: Dataset, references: Mask) -> Mask:
    """Marks the columns (p,) that others give exactly, once the reference levels (p,) are left out.

    None is marked in a table so wide that a penalty is expected to settle every coefficient.
    """
    if not 0 < data.X.width <= min(_MOST_COLUMNS, len(data) // 2):
        return np.zeros(data.X.width, bool)
    X = data.X.subset(np.arange(0, len(data), len(data) * data.X.width // _MOST_CELLS + 1))
    values = fill_gaps(X, column_means(X, None)).take()
    varies = (np.ptp(values, axis=0) > 0) & ~references
    covariance = np.atleast_2d(np.cov(values.T))
    return varies & unidentified(covariance, whiten(covariance, varies))


def separating(data: Dataset, outcome: Outcome) -> Mask:
    """Marks the 0/1 columns (p,) with a value at which some class, or any event, is never seen."""
    if not (outcome.categorical or outcome.counted):
        return np.zeros(data.X.width, bool)
    overall = column_statistics(data.X)
    groups = [np.flatnonzero(column) for column in data.y.take().T if column.any()]
    shares = np.array([column_means(data.X.subset(rows), None) for rows in groups])
    one_sided = np.isclose(shares, 0, atol=1e-12) | np.isclose(shares, 1, rtol=1e-12)
    return overall.is_indicator & (overall.variance > 0) & one_sided.any(axis=0)
