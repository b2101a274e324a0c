"""An orthonormal basis of the covariates, also of those that are nearly collinear, such as powers of the year."""

import warnings
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np
from scipy.linalg import lapack, qr, solve_triangular

from causalshift.base.arrays import Floats, Integers, varying
from causalshift.base.errors import listing
from causalshift.base.threads import blocks
from causalshift.data.dataset import Dataset
from causalshift.data.partitions import Partition, Partitions, dataset_of
from causalshift.data.schema import Columns
from causalshift.numerics.whitening import RANK_TOLERANCE

_WELL_RESOLVED = 1e-8  # a share of a column's variance that moments give to eight digits
_ROUNDING = 1e-14  # a share of a column's size that is no more than the rounding of its values


def covariate_basis(
    columns: Columns, mean: Floats, covariance: Floats, mass: float, data: Dataset | Partitions | None
) -> tuple[Floats, Floats]:
    """The map (d, r) from all centred columns to covariates of unit variance, and their covariance (r, d) with those.

    Moments square the condition number. So where they leave a covariate in doubt, a QR decomposition of the rows
    settles it, if there is `data`. A warning names what is left out.
    """
    offset, variances = columns.width - columns.covariates.width, np.diag(covariance)
    varies = varying(variances, mean)
    wanted = offset + np.flatnonzero(~columns.covariates.baselines)
    usable = wanted[varies[wanted]]
    scales = np.sqrt(variances[usable])
    correlation = covariance[np.ix_(usable, usable)] / scales / scales[:, None]
    upper, pivots, rank, _ = lapack.dpstrf(correlation, tol=RANK_TOLERANCE if data is None else _WELL_RESOLVED)
    if data is None or rank == len(usable):
        order = pivots[:rank] - 1
        basis = _inverse(upper[:rank, :rank] * scales[order], usable[order], len(mean))
        cross = basis.T @ covariance
    else:
        root = data.sum(_root_of, columns, mean) if isinstance(data, Partitions) else _root_of(data, columns, mean)
        sizes = np.hypot(scales, mean[usable]) * np.sqrt(mass)
        vectors, upper, order = qr(root.upper[:, 1 + usable][1:] / sizes, mode="economic", pivoting=True)
        rank = int((np.abs(np.diag(upper)) > _ROUNDING * np.sqrt(len(usable))).sum())
        order = order[:rank]
        basis = _inverse(upper[:rank, :rank] * sizes[order] / np.sqrt(mass), usable[order], len(mean))
        cross = vectors[:, :rank].T @ root.upper[1:, 1:] / np.sqrt(mass)
    if len(dropped := np.setdiff1d(wanted, usable[order])):
        names, source = columns.term_names, "moments" if data is None else "values"
        warnings.warn(
            f"Left out of the covariates: {listing([names[j] for j in dropped])}. To the precision of the {source}, "
            "each is constant or a combination of the others. If that is not so, centre the columns before taking "
            "powers or products.",
            stacklevel=2,
        )
    return basis, cross


def _inverse(upper: Floats, kept: Integers, width: int) -> Floats:
    basis = np.zeros((width, len(kept)))
    basis[kept] = solve_triangular(upper, np.eye(len(kept)))
    return basis


@dataclass(frozen=True)
class _Root:
    """R in the QR decomposition of a constant and all columns. Those of two sets of rows merge (tall-skinny QR)."""

    upper: Floats

    @classmethod
    def of(cls, rows: Floats) -> "_Root":
        return cls(np.asarray(np.linalg.qr(rows, mode="r")))

    def __add__(self, other: "_Root") -> "_Root":
        return _Root.of(np.vstack([self.upper, other.upper]))


def _root_of(part: Dataset | Partition, columns: Columns, mean: Floats) -> _Root:
    data = dataset_of(part, columns)
    joint = data.joint

    def of_block(rows: slice) -> _Root:
        block = np.insert(joint.take(rows) - mean, 0, 1, axis=1)  # the constant takes up the mean's rounding
        if data.weights is not None:
            block *= np.sqrt(data.weights[rows, None])
        return _Root.of(block)

    return reduce(add, map(of_block, blocks(0, len(data), max(joint.block_rows, 8 * joint.width))))
