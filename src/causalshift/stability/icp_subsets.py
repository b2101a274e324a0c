"""Pooled least squares of y on every subset of a few predictors, and the choice of those few."""

from dataclasses import dataclass

import numpy as np

from causalshift.base.arrays import Floats, Integers, Mask
from causalshift.numerics.whitening import whiten

_COLLINEAR = 1e-10  # a column with less than this share of its variance left is a combination of the others


@dataclass(frozen=True)
class SubsetFits:
    """The fits on s sets of k predictors, which stand for the first d − 1 of d columns. The last column is y."""

    members: Mask  # (s, k)
    residuals: Floats  # (s, d): each residual as a combination of the columns, which is (−coefficients, 1)
    inverse_diagonals: Floats  # (s, d): of the inverse of each set's scatter, and 0 outside the set
    ranks: Integers  # (s,)


def fit_subsets(scatter: Floats, widths: list[int]) -> SubsetFits:
    """Regress y on all 2ᵏ sets of predictors, which have `widths` columns each in the pooled `scatter` (d, d).

    This is modified Gram-Schmidt, branching at each predictor: the sets that take it have it partialled out of the
    columns still to come. So sets share the work on their common predictors. Least memory is needed with the widest
    predictors first.
    """
    to_come = np.eye(len(scatter))[None]  # (sets, columns to come, d)
    members, diagonals, ranks = np.zeros((1, 0), bool), np.zeros((1, len(scatter))), np.zeros(1, int)
    variances = iter(np.diag(scatter))
    for width in widths:
        taken, taken_diagonals, taken_ranks = to_come, diagonals, ranks
        for _ in range(width):
            column, taken = taken[:, 0], taken[:, 1:]
            products = column @ scatter
            norms = np.vecdot(column, products)
            independent = norms > _COLLINEAR * next(variances)
            scaled = column / np.where(independent, norms, np.inf)[:, None]
            taken = taken - (taken @ products[:, :, None]) * scaled[:, None, :]
            taken_diagonals, taken_ranks = taken_diagonals + column * scaled, taken_ranks + independent
        members = np.column_stack([np.tile(members, (2, 1)), np.repeat([False, True], len(members))])
        to_come = np.concatenate([to_come[:, width:], taken])
        diagonals, ranks = np.concatenate([diagonals, taken_diagonals]), np.concatenate([ranks, taken_ranks])
    return SubsetFits(members, to_come[:, 0], diagonals, ranks)


def sums_of_squares(residuals: Floats, scatter: Floats) -> Floats:
    """The sum of squares (s,) of each of `residuals` (s, d), over the rows that have this `scatter` (d, d)."""
    return np.maximum(np.vecdot(residuals @ scatter, residuals), 0)


def forward_selection(scatter: Floats, slices: list[slice], count: int) -> list[int]:
    """The positions of `count` predictors, each in turn the one that explains most of y per degree of freedom.

    `slices` has each predictor's columns in the pooled `scatter` (d, d), whose last column is y.
    """
    remaining = scatter.copy()
    least = _COLLINEAR * np.diag(scatter)

    def basis(own: slice) -> Floats:
        return whiten(remaining[own, own], np.diag(remaining)[own] > least[own], _COLLINEAR)

    def gain(predictor: int) -> float:
        scores = remaining[-1, slices[predictor]] @ basis(slices[predictor])
        return float(scores @ scores) / max(len(scores), 1)

    chosen: list[int] = []
    for _ in range(count):
        chosen.append(max((j for j in range(len(slices)) if j not in chosen), key=gain))
        explained = remaining[:, slices[chosen[-1]]] @ basis(slices[chosen[-1]])
        remaining -= explained @ explained.T
    return chosen
