"""`alpha="auto"`: the strength of the penalty with the lowest mean risk in held-out environments, or rows."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from causalshift.base.arrays import Floats, Integers
from causalshift.base.errors import ConvergenceError, NoMinimiser
from causalshift.data.dataset import Dataset
from causalshift.data.sampling import random_ranks
from causalshift.models.linear.lasso import elastic_net
from causalshift.models.linear.moments import Moments, moments_of
from causalshift.models.linear.objective import Objective, Settings, build_objective
from causalshift.models.linear.tuning import hold_out_moments, mean_risks, response_shares
from causalshift.numerics.row_space import RowSpace
from causalshift.validation.folds import MOST_FOLDS
from causalshift.validation.plan import FOLDS

_STEPS_IN_A_DECADE = 3
_MOST_STEPS = 50


def with_alpha(unit: Settings, alpha: float) -> Settings:
    """The settings at this alpha, from those at alpha = 1."""
    return replace(unit, ridge=alpha * unit.ridge, lasso=alpha * unit.lasso)


def choose_alpha(
    moments: Moments,
    weights: Floats,
    reference: int | None,
    unit: Settings,
    gamma: float,
    space: RowSpace | None,
    data: Dataset | None,
) -> tuple[float, bool]:
    """The alpha whose fits at a finite γ predict held-out environments best, and whether anything was held out.

    `unit` holds the settings at alpha = 1. Of too few environments, rows of `data` are held out. Without those too,
    it is the weakest alpha that gives a fit.
    """
    full = build_objective(moments, weights, reference, unit)
    grid, shares = _grid(full, unit, space), response_shares(full)
    if not len(grid):
        return 1.0, True  # every coefficient is 0 whatever the penalty

    def risks_of(training: Moments, kept: Floats, held: Moments) -> Floats:
        objective = build_objective(training, kept, reference, unit)
        coefs = _path(objective, gamma, [with_alpha(unit, alpha) for alpha in grid], space)
        risks = np.full((len(held.scatter), len(grid)), np.inf)
        if coefs:
            risks[:, : len(coefs)] = mean_risks(held, np.array(coefs), objective.center, shares)
        return risks

    most = FOLDS if unit.lasso else MOST_FOLDS  # a lasso is solved by iteration
    held_out = hold_out_moments(
        moments, weights, grid, partial(risks_of, moments), neutral=grid[-1], reference=reference, most=most
    )
    if held_out is not None:
        groups = moments.groups[[moments.labels.index(label) for label in held_out.labels]]
        risks = np.bincount(moments.groups, weights)[groups] @ held_out.risks
    elif data is not None:
        risks, row_weight = np.zeros(len(grid)), dict(zip(moments.labels, weights / moments.masses, strict=True))
        for training, held in _row_folds(data, moments.groups):
            risks += (held.masses * [row_weight[label] for label in held.labels]) @ risks_of(training, weights, held)
    else:
        risks = grid  # so the weakest comes first
    matrix = _free_block(full, gamma)
    for best in np.argsort(risks, kind="stable")[: np.isfinite(risks).sum()]:
        if _factor(matrix, grid[best] * unit.ridge) is not None:
            return float(grid[best]), held_out is not None or data is not None
    raise NoMinimiser(
        f"No alpha gives a fit at gamma={gamma:g} with each environment held out. Lower gamma or l1_ratio, or use "
        "anchor regression."
    )


def _row_folds(data: Dataset, groups: Integers) -> Iterator[tuple[Moments, Moments]]:
    """The moments of the training and the held-out rows of each fold. Every environment keeps a row in training."""
    ranks = random_ranks(data.environments.codes, np.random.default_rng(0))
    for fold in range(FOLDS):
        held = (ranks % FOLDS == fold) & (ranks > 0)
        if held.any():
            yield moments_of(data.subset(np.flatnonzero(~held)), groups), moments_of(data.subset(np.flatnonzero(held)))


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
