"""`alpha="auto"`: the strength of the penalty with the lowest mean risk in held-out environments."""

from dataclasses import replace

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from causalshift.base.arrays import Floats
from causalshift.base.errors import ConvergenceError, InputError, NoMinimiser
from causalshift.models.linear.lasso import elastic_net
from causalshift.models.linear.moments import Moments
from causalshift.models.linear.objective import Objective, Settings, build_objective
from causalshift.models.linear.tuning import hold_out, mean_risks, response_shares
from causalshift.numerics.row_space import RowSpace
from causalshift.validation.folds import FEWEST_HELD_OUT

_FOLDS = 10
_STEPS_IN_A_DECADE = 3
_MOST_STEPS = 50


def with_alpha(unit: Settings, alpha: float) -> Settings:
    """The settings at this alpha, from those at alpha = 1."""
    return replace(unit, ridge=alpha * unit.ridge, lasso=alpha * unit.lasso)


def choose_alpha(
    moments: Moments, weights: Floats, reference: int | None, unit: Settings, gamma: float, space: RowSpace | None
) -> float:
    """The alpha whose fits at a finite γ predict held-out environments best, weighted as in the fit.

    `unit` holds the settings at alpha = 1.
    """
    full = build_objective(moments, weights, reference, unit)
    grid, shares = _grid(full, unit, space), response_shares(full)
    if not len(grid):
        return 1.0  # every coefficient is 0 whatever the penalty

    def risks_of(kept: Floats, held: Moments) -> Floats:
        objective = build_objective(moments, kept, reference, unit)
        coefs = _path(objective, gamma, [with_alpha(unit, alpha) for alpha in grid], space)
        risks = np.full((len(held.scatter), len(grid)), np.inf)
        if coefs:
            risks[:, : len(coefs)] = mean_risks(held, np.array(coefs), objective.center, shares)
        return risks

    too_few = InputError(
        f'alpha="auto" needs at least {FEWEST_HELD_OUT} environments to hold out, besides any reference. Set alpha '
        f"yourself: for these columns, values from {grid[-1]:.2g} to {grid[0]:.2g} span all from no shrinkage to full. "
        "In Python, scikit-learn's GridSearchCV can choose among them on held-out rows."
    )
    held_out = hold_out(
        moments, weights, grid, risks_of, neutral=grid[-1], too_few=too_few, reference=reference, folds=_FOLDS
    )
    groups = moments.groups[[moments.labels.index(label) for label in held_out.labels]]
    risks = np.bincount(moments.groups, weights)[groups] @ held_out.risks
    matrix = _free_block(full, gamma)
    for best in np.argsort(risks, kind="stable")[: np.isfinite(risks).sum()]:
        if _factor(matrix, grid[best] * unit.ridge) is not None:
            return float(grid[best])
    raise NoMinimiser(
        f"No alpha gives a fit at gamma={gamma:g} with each environment held out. Lower gamma or l1_ratio, or use "
        "anchor regression."
    )


def _grid(objective: Objective, unit: Settings, space: RowSpace | None) -> Floats:
    """Falling values of alpha, from one that leaves no slope to one that hardly shrinks. They follow X's scale."""
    p = len(objective.free)
    variances = np.diag(objective.pooled)[:p][objective.free]
    cross = objective.pooled[:p, p:] * objective.free[:, None]
    if not cross.any():
        return np.empty(0)
    if unit.lasso:
        strongest = np.abs(cross if space is None else space.expand(cross)).max()
        high, low = strongest / unit.lasso, strongest * (1e-4 if space is None else 1e-2)
    elif space is None:
        high, low = 100 * variances.sum(), 1e-5 * variances.min()
    else:  # these variances are eigenvalues, and the smallest may be rounding
        high, low = 100 * variances.sum(), max(1e-3 * np.median(variances), 1e-10 * variances.max())
    return np.geomspace(high, low, min(round(_STEPS_IN_A_DECADE * np.log10(high / low)) + 1, _MOST_STEPS))


def _path(objective: Objective, gamma: float, steps: list[Settings], space: RowSpace | None) -> list[Floats]:
    """The coefficients (p, k) for ever weaker penalties, as far as there is a minimiser."""
    free, p = objective.free, len(objective.free)
    matrix, block = objective.at(gamma), _free_block(objective, gamma)
    coefs = []
    for settings in steps:
        if (factor := _factor(block, settings.ridge)) is None:
            break
        coef = np.zeros_like(matrix[:p, p:])
        if settings.lasso:
            try:
                for j, cross in enumerate(matrix[p:, :p]):
                    coef[:, j] = elastic_net(matrix[:p, :p], cross, free, settings, space)[1]
            except ConvergenceError:
                break
        else:
            coef[free] = cho_solve(factor, matrix[:p, p:][free], check_finite=False)
        coefs.append(coef)
    return coefs


def _free_block(objective: Objective, gamma: float) -> Floats:
    """M(γ) over the columns that get a coefficient, lifted so that rounding cannot make it indefinite."""
    columns = np.flatnonzero(objective.free)
    return objective.at(gamma)[np.ix_(columns, columns)] + np.diag(1e-11 * np.diag(objective.pooled)[columns])


def _factor(matrix: Floats, ridge: float) -> tuple[Floats, bool] | None:
    """Cholesky's factor of matrix + ridge, or None if there is none. Unlike eigenvalues, it bears any mix of units."""
    try:
        return cho_factor(matrix + ridge * np.eye(len(matrix)), overwrite_a=True, check_finite=False)
    except LinAlgError:
        return None
