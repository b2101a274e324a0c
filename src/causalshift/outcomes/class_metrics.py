"""How well probabilities rank, and match, a 0/1 truth. Each function needs rows of both kinds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from causalshift.base.arrays import Floats
from causalshift.outcomes.metrics import LEAST_EVENT_ERROR, Estimate
from causalshift.outcomes.small_glm import fit_small_glm


class Linearised(NamedTuple):
    """A statistic, and each row's influence (n,) on it. The squares of those sum to its variance."""

    value: float
    influence: Floats
    least_error: float = 0


def averaged(statistics: Sequence[Linearised]) -> Estimate:
    """The mean of those statistics of the same rows that are not NaN."""
    known = [each for each in statistics if not np.isnan(each.value)]
    if not known:
        return Estimate(np.nan, np.nan)
    values, influences, least_errors = zip(*known, strict=True)
    error = np.maximum(np.linalg.norm(np.mean(influences, axis=0)), np.linalg.norm(least_errors) / len(known))
    return Estimate(float(np.mean(values)), float(error))


def area_under_curve(truth: Floats, probability: Floats, weights: Floats) -> Linearised:
    """The chance that a row with a 1 has a higher probability than a row with a 0, ties counting half.

    The variance is that of DeLong, DeLong and Clarke-Pearson (1988). It takes two rows of each kind. It would be 0
    where the classes are separated, so the least error counts a row of the rarer kind, ranked at random, as an event.
    """
    ranks = np.unique(probability, return_inverse=True)[1]
    shares = [kind * weights / (kind @ weights) for kind in (truth, 1 - truth)]
    ones, zeros = (np.bincount(ranks, each) for each in shares)
    placements = [np.cumsum(zeros) - zeros / 2, 1 - np.cumsum(ones) + ones / 2]
    area = float(np.clip(ones @ placements[0], 0, 1))
    influence = np.zeros(len(truth))
    for share, placement in zip(shares, placements, strict=True):
        bessel = 1 / (1 - share @ share) if share.max() < 1 else np.nan
        influence += share * (placement[ranks] - area) * np.sqrt(bessel)
    separated = np.isclose(area, 0) or np.isclose(area, 1)
    return Linearised(area, influence, separated * LEAST_EVENT_ERROR * max(each @ each for each in shares) / 2)


def calibration_slope(truth: Floats, probability: Floats, weights: Floats) -> Linearised:
    """The slope of a logistic regression on the predicted log odds: 1 is right, and less means too extreme risks."""
    log_odds = _log_odds(probability)
    among_ones, among_zeros = log_odds[truth * weights > 0], log_odds[(1 - truth) * weights > 0]
    if among_ones.min() >= among_zeros.max() or among_zeros.min() >= among_ones.max():  # it would be infinite
        return Linearised(np.nan, np.zeros(len(truth)))
    return _first_coefficient(truth, np.hstack([log_odds, np.ones(log_odds.shape)]), np.zeros(log_odds.shape), weights)


def calibration_intercept(truth: Floats, probability: Floats, weights: Floats) -> Linearised:
    """The shift of the log odds, at slope 1, that gives the observed rate ("calibration in the large"): 0 is right."""
    log_odds = _log_odds(probability)
    return _first_coefficient(truth, np.ones(log_odds.shape), log_odds, weights)


def _log_odds(probability: Floats) -> Floats:
    return logit(np.clip(probability, 1e-12, 1 - 1e-12))[:, None]


def _first_coefficient(truth: Floats, design: Floats, offset: Floats, weights: Floats) -> Linearised:
    """Of a logistic regression, with the sandwich variance, which holds for any weights and any true curve."""
    shares = weights[:, None] / weights.sum()

    def derivatives(scores: Floats) -> tuple[Floats, Floats]:
        fitted = expit(scores)
        return shares * (fitted - truth[:, None]), shares * fitted * (1 - fitted)

    (coef,), scores = fit_small_glm(derivatives, offset, [design], tolerance=1e-9)
    gradient, curvature = derivatives(scores)
    bread = np.linalg.pinv(design.T @ (curvature * design), hermitian=True)
    return Linearised(float(coef[0]), -(gradient * design) @ bread[0])
