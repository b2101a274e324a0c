"""Tests of whether a regression is the same in every environment, from moments."""

import numpy as np
from scipy import special

from causalshift.base.arrays import Floats, Integers
from causalshift.stability.icp_subsets import SubsetFits, fit_subsets, sums_of_squares

_ROUNDING = 1e-12  # of y's variance. What an exact fit leaves is less, and must not count as a difference.


def residual_p_values(residuals: Floats, counts: Integers, means: Floats, scatter: Floats) -> Floats:
    """The p-values (s,) for equal means and variances of `residuals` (s, d) in all m environments.

    Each environment is compared with the rest by Welch's test and the F test: method II of Peters, Bühlmann and
    Meinshausen (2016). The Bonferroni factor is 2(m − 1), as in their software. `means` (m, d) are centred on the
    pooled mean, and `scatter` (m, d, d) on each environment's own. An environment of one row is only part of the rest.
    """
    mean = residuals @ means.T
    squares = np.column_stack([sums_of_squares(residuals, own) for own in scatter])
    total = (squares + counts * mean**2).sum(axis=1, keepdims=True)

    tested = (counts > 1) & (counts.sum() - counts > 1)
    mean, squares, n, n_rest = mean[:, tested], squares[:, tested], counts[tested], counts.sum() - counts[tested]
    mean_rest = -mean * n / n_rest
    squares_rest = total - squares - n * mean**2 - n_rest * mean_rest**2
    rounding = _ROUNDING * (scatter[:, -1, -1].sum() + counts @ means[:, -1] ** 2) / counts.sum()
    variance, variance_rest = np.maximum(squares / (n - 1), rounding), np.maximum(squares_rest / (n_rest - 1), rounding)

    error = variance / n + variance_rest / n_rest
    share = variance / n / error
    freedom = 1 / (share**2 / (n - 1) + (1 - share) ** 2 / (n_rest - 1))
    welch = special.stdtr(freedom, -np.abs(mean - mean_rest) / np.sqrt(error))
    below = special.fdtr(n - 1, n_rest - 1, variance / variance_rest)
    smallest = 2 * np.minimum(welch, np.minimum(below, 1 - below)).min(axis=1)
    return np.minimum(2 * max(tested.sum() - 1, 1) * smallest, 1)


def chow_p_values(fits: SubsetFits, pooled: Floats, counts: Integers, scatter: Floats, widths: list[int]) -> Floats:
    """The p-values (s,) of Chow's test that the intercept and slopes of each set are equal in all environments.

    `fits` are those to the `pooled` scatter (d, d), and `scatter` (m, d, d) has each environment's own.
    """
    separate, parameters = np.zeros(len(fits.ranks)), np.zeros(len(fits.ranks), int)
    for own in scatter:
        own_fits = fit_subsets(own, widths)
        separate += sums_of_squares(own_fits.residuals, own)
        parameters += own_fits.ranks + 1
    gain = np.maximum(sums_of_squares(fits.residuals, pooled) - separate, 0)
    added, left = parameters - fits.ranks - 1, counts.sum() - parameters
    noise = np.maximum(separate, _ROUNDING * pooled[-1, -1])
    statistic = gain * left / np.maximum(added, 1) / noise
    return np.where((added > 0) & (left > 0), special.fdtrc(added, left, statistic), 1)
