"""The lasso and elastic net on a quadratic form, solved on a growing set of columns."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from causalshift.base.arrays import Floats, Integers, Mask
from causalshift.base.errors import ConvergenceError
from causalshift.models.linear.objective import Settings
from causalshift.numerics.row_space import RowSpace
from causalshift.numerics.whitening import whiten

_ROUNDS = 200
_SLACK = 1e-7


def elastic_net(
    matrix: Floats, cross: Floats, free: Mask, settings: Settings, space: RowSpace | None
) -> tuple[Floats, Floats]:
    """Minimise ½zᵀ·matrix·z − crossᵀz + ½·ridge·‖b‖² + lasso·‖b‖₁, where z = Qᵀb in `space`, or else b.

    Returns b and z.
    """
    if space is not None:
        free = np.ones(len(space.mean), bool)
    coef, reduced = np.zeros(len(free)), np.zeros(len(cross))
    working: Integers = np.empty(0, int)
    for _ in range(_ROUNDS):
        correlation = cross - matrix @ reduced
        correlation = np.abs(correlation if space is None else space.expand(correlation)) * free
        correlation[working] = 0
        violators = np.flatnonzero(correlation > settings.lasso * (1 + _SLACK))
        if not len(violators):
            return coef, reduced
        strongest = violators[np.argsort(-correlation[violators])[: max(64, len(working))]]
        working = np.union1d(working, strongest)
        if space is None:
            gram, target = matrix[np.ix_(working, working)], cross[working]
        else:
            basis = space.basis(working)
            gram, target = basis @ matrix @ basis.T, basis @ cross
        gram[np.diag_indices_from(gram)] += settings.ridge
        coef[working] = _dense_lasso(gram, target, settings.lasso, coef[working])
        reduced = coef if space is None else basis.T @ coef[working]
    raise _stalled()


def _dense_lasso(gram: Floats, target: Floats, lasso: float, start: Floats) -> Floats:
    """Coordinate descent finds the support; one linear solve on it then gives the exact answer."""
    from sklearn.linear_model import lasso_path

    basis = whiten(gram)
    design, response = basis.T @ gram, basis.T @ target  # least squares on these has the same minimiser
    for tolerance in (1e-6, 1e-10, 1e-14):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # optimality is checked below
            _, path, _ = lasso_path(
                design, response, alphas=[lasso / len(design)], coef_init=start.copy(), tol=tolerance, max_iter=20_000
            )
        start = path[:, 0]
        support = whiten(gram, start != 0)
        exact = support @ (support.T @ (target - lasso * np.sign(start)))
        for coef in (exact, start):
            correlation = target - gram @ coef
            excess = np.where(coef == 0, np.abs(correlation) - lasso, np.abs(correlation - lasso * np.sign(coef)))
            if (excess <= _SLACK * lasso + 1e-12 * (np.abs(gram) @ np.abs(coef))).all():
                return coef
    raise _stalled()


def _stalled() -> ConvergenceError:
    return ConvergenceError(
        "The lasso did not converge, as happens with nearly identical columns. "
        "Lower l1_ratio to add some ridge, or raise alpha."
    )
