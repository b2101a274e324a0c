"""A basis in which a covariance is the identity, whatever the columns' units."""

import numpy as np
from scipy.linalg import lapack

from causalshift.base.arrays import Floats, Mask

# Eigenvalues of a correlation matrix below this share of the largest are rounding, not variation.
RANK_TOLERANCE = 1e-13
_WIDE = 100  # columns, from which a Cholesky factor saves much time
_WELL_CONDITIONED = 1e-9  # a reciprocal condition number


def whiten(covariance: Floats, use: Mask | None = None, tolerance: float = RANK_TOLERANCE) -> Floats:
    """W (p, rank) with WᵀCW = I. Its rows are zero for constant columns and for those not in `use`."""
    variance = np.diag(covariance)
    kept = np.flatnonzero(variance > 0 if use is None else (variance > 0) & use)
    scale = np.sqrt(variance[kept])
    root = _inverse_root(covariance[np.ix_(kept, kept)] / scale / scale[:, None], tolerance)
    basis = np.zeros((len(variance), root.shape[1]))
    basis[kept] = root / scale[:, None]
    return basis


def unidentified(covariance: Floats, root: Floats) -> Mask:
    """Marks the columns (p,) that are collinear, or that the whitening `root` (p, rank) of their covariance leaves out.

    The projection on the identified space has 1 on its diagonal for any other.
    """
    return np.abs(((covariance @ root) * root).sum(axis=1) - 1) > 1e-4


def _inverse_root(correlation: Floats, tolerance: float) -> Floats:
    """From the Cholesky factor if the matrix is large and far from singular, and otherwise from the eigenvectors."""
    if len(correlation) > _WIDE:
        upper, failed = lapack.dpotrf(correlation)
        if not failed and lapack.dpocon(upper, np.linalg.norm(correlation, 1))[0] > max(_WELL_CONDITIONED, tolerance):
            return lapack.dtrtri(upper, overwrite_c=True)[0]
    values, vectors = np.linalg.eigh(correlation)
    real = values > tolerance * values.max(initial=0)
    return vectors[:, real] / np.sqrt(values[real])
