"""Heavy tails for the prior, so that labels can show an environment to be unlike all of the training ones.

The prior is a scale mixture of Gaussians. The learnt covariance and the noise each have an unknown factor. The level
and the slope each have a further variance, whose root is half-Cauchy. That is the horseshoe prior, which shrinks a
departure that chance explains, and leaves a clear one almost whole.
"""

import numpy as np
from scipy.special import softmax

from causalshift.adaptation.design import INTERCEPT, SLOPE
from causalshift.adaptation.prior import Prior
from causalshift.base.arrays import Floats
from causalshift.data.protocols import Outcome

_FEWEST_ROWS, _MOST_ROWS = 3, 200
# The half-Cauchy's scales for the level and the slope. Larger ones follow a real departure sooner, and chance further.
_ERROR_SCALES, _LINK_SCALES = (0.1, 0.025), (0.4, 0.1)  # in usual errors, and in log odds or logs
_HORSESHOE_POINTS, _MOST_POINTS = 8, 80
_FACTOR_REACH, _NOISE_REACH = 2, 7  # on the log scale: below the learnt value, and above what the labels call for
_WIDEST_LINK_VARIANCE = 4


def rescaled_prior(
    prior: Prior, outcome: Outcome, terms: Floats, residuals: Floats, weights: Floats, untied: float
) -> Prior:
    """Empirical Bayes: the mixture's Gaussian at the posterior mean of each log variance, which is found on a grid.

    The working `residuals` (n,), which have these `weights` (n,), are linear in the `terms` (n, D) but for noise. Tied
    labels can be fitted exactly however noisy y is, so only the `untied` share of them can lower the noise.
    A count's is never lowered: a few labels that agree are no evidence against Poisson noise.
    """
    terms, residuals, weights = (each[:_MOST_ROWS] for each in (terms, residuals, weights))
    if len(terms) < _FEWEST_ROWS or not weights.any():
        return prior
    root = np.sqrt(weights)[:, None]
    design = prior.whitened(terms) * root
    sizes, directions = np.linalg.eigh(design @ design.T)
    columns = directions.T @ (np.column_stack([terms[:, [INTERCEPT, SLOPE]], residuals]) * root)

    mean_square = min(np.average(residuals**2, weights=weights), np.inf if outcome.quadratic else _WIDEST_LINK_VARIANCE)
    factors = _log_grid(_FACTOR_REACH, mean_square * weights.sum() / sizes.sum(), step=1)
    noises = np.zeros(1)
    if not outcome.categorical and not outcome.censored:
        noises = _log_grid(_NOISE_REACH, np.mean(weights * residuals**2) / prior.noise, step=0.5)
        noises = noises[noises >= (0 if outcome.counted else -_NOISE_REACH * untied)]

    # The posterior has an axis for each grid: the factors, the noises, the level's variances and the slope's.
    grids = [factors, noises]
    totals = np.exp(factors)[:, None, None] * np.maximum(sizes, 0) + prior.noise * np.exp(noises)[:, None]
    log_posterior = _log_student(factors)[:, None] + _log_student(noises) - np.log(totals).sum(axis=2) / 2
    gram = np.tensordot(columns[:, :, None] * columns[:, None], 1 / totals, axes=(0, 2))
    for scale in _ERROR_SCALES if outcome.quadratic else _LINK_SCALES:
        log_variances, log_masses = _horseshoe(scale, float(mean_square))
        gram, log_determinants = _with_random_effect(gram, np.exp(log_variances))
        log_posterior = log_posterior[..., None] + log_masses - log_determinants / 2
        grids.append(log_variances)
    posterior = softmax(log_posterior - np.maximum(gram[0, 0], 0) / 2)

    factor, noise, *further = (np.exp(np.sum(posterior * grid)) for grid in np.ix_(*grids))
    variances = factor * prior.variances
    variances[[INTERCEPT, SLOPE]] += further
    return Prior(variances, np.sqrt(factor) * prior.patterns, noise * prior.noise)


def _log_grid(reach: float, ratio: float, step: float) -> Floats:
    """Logs of factors, from -`reach` to `reach` past the log of the `ratio` that the labels call for."""
    last = reach + np.log(max(ratio, 1))
    return np.arange(-reach, last + step / 2, max(step, last / _MOST_POINTS))


def _log_student(values: Floats) -> Floats:
    """The log density, up to a constant, of Student's t with 3 degrees of freedom and variance 1."""
    return -2 * np.log1p(values**2)


def _horseshoe(scale: float, mean_square: float) -> tuple[Floats, Floats]:
    """Log variances, from a negligible one to past the labels' `mean_square`, and the log probability of each."""
    logs = np.linspace(2 * np.log(scale) - 3, np.log(max(mean_square, 1)) + 1, _HORSESHOE_POINTS)
    edges = np.exp((logs[1:] + logs[:-1]) / 4)  # the standard deviations midway between them
    tails = np.arctan(scale / edges) / (np.pi / 2)
    return logs, np.log(-np.diff(tails, prepend=1, append=0))


def _with_random_effect(gram: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """Add a random effect of the first column to the covariance, with each of the `variances` (v,): Sherman-Morrison.

    `gram` (m, m, ...) has the columns' products under the inverse covariance. Returns those of the other columns
    (m - 1, m - 1, ..., v), and what the covariance's log determinant gains (..., v).
    """
    gram = gram[..., None]
    inflation = 1 + variances * np.maximum(gram[0, 0], 0)
    return gram[1:, 1:] - gram[1:, :1] * gram[:1, 1:] * (variances / inflation), np.log(inflation)
