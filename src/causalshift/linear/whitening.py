"""A basis in which a covariance is the identity, whatever the columns' units."""

import numpy as np

from causalshift.base.arrays import EPSILON, Floats, Mask

# Eigenvalues of a correlation matrix below this share of the largest are rounding, not variation.
RANK_TOLERANCE = 1e-13


def varying(variance: Floats, mean: Floats) -> Mask:
    """Columns whose spread is more than the rounding of their values."""
    return variance > (2 * EPSILON * mean) ** 2


def whiten(covariance: Floats, use: Mask | None = None, tolerance: float = RANK_TOLERANCE) -> Floats:
    """W (p, rank) with WᵀCW = I. Its rows are zero for constant columns and for those not in `use`."""
    variance = np.diag(covariance)
    kept = np.flatnonzero(variance > 0 if use is None else (variance > 0) & use)
    scale = np.sqrt(variance[kept])
    values, vectors = np.linalg.eigh(covariance[np.ix_(kept, kept)] / scale / scale[:, None])
    real = values > tolerance * values.max(initial=0)
    basis = np.zeros((len(variance), int(real.sum())))
    basis[kept] = vectors[:, real] / np.sqrt(values[real]) / scale[:, None]
    return basis
