"""Random-effects meta-analysis of one figure from each environment."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import stdtrit

from causalshift.base.arrays import Floats

LEVEL = 0.95


class RandomEffects(NamedTuple):
    """The model estimate = mean + τ · u + error · e, with u and e standard normal, fitted to `count` estimates."""

    count: int
    mean: float
    error: float  # the standard error of the mean
    tau: float
    i_squared: float  # the share of the estimates' variance that chance does not explain


def random_effects(estimates: Floats, errors: Floats) -> RandomEffects:
    """Pool two or more estimates with positive standard errors. τ is that of Paule and Mandel (1982)."""
    freedom = len(estimates) - 1

    def cochran_q(tau: float) -> float:
        weights = 1 / (errors**2 + tau**2)
        return float(weights @ (estimates - np.average(estimates, weights=weights)) ** 2)

    tau = i_squared = 0.0
    if cochran_q(0) > freedom:
        most = 2 * estimates.std(ddof=1)
        tau = brentq(lambda tau: cochran_q(tau) - freedom, 0, most, xtol=1e-12 * most)
        i_squared = 1 - freedom / cochran_q(0)
    weights = 1 / (errors**2 + tau**2)
    return RandomEffects(len(estimates), np.average(estimates, weights=weights), weights.sum() ** -0.5, tau, i_squared)


def t_interval(centre: Floats | float, error: Floats | float, freedom: Floats | float) -> Floats:
    """The ends (2, ...) of a 95% interval from Student's t. They are NaN with no degree of freedom."""
    reach = stdtrit(freedom, (1 + LEVEL) / 2) * error
    return np.array([centre - reach, centre + reach])
