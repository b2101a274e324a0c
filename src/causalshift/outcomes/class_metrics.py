"""How well probabilities rank, and match, a 0/1 truth. Each function needs rows of both kinds."""

import numpy as np
from scipy.special import expit, logit

from causalshift.base.arrays import Floats
from causalshift.outcomes.small_glm import fit_small_glm


def area_under_curve(truth: Floats, probability: Floats, weights: Floats) -> float:
    """The chance that a row with a 1 has a higher probability than a row with a 0, ties counting half.

    scikit-learn's `roc_auc_score` gives the same, but checks its input anew for every class of every environment.
    """
    ranks = np.unique(probability, return_inverse=True)[1]
    ones, zeros = np.bincount(ranks, weights * truth), np.bincount(ranks, weights * (1 - truth))
    return float(ones @ (np.cumsum(zeros) - zeros / 2) / ones.sum() / zeros.sum())


def calibration_line(truth: Floats, probability: Floats, weights: Floats) -> tuple[float, float]:
    """The calibration slope and intercept, which are 1 and 0 for probabilities that can be taken at their word.

    The slope is that of a logistic regression on the predicted log odds. The intercept is the shift of the log odds,
    at slope 1, that gives the observed rate ("calibration in the large").
    """
    log_odds = logit(np.clip(probability, 1e-12, 1 - 1e-12))[:, None]
    ones, shares = np.ones(log_odds.shape), weights[:, None] / weights.sum()

    def derivatives(scores: Floats) -> tuple[Floats, Floats]:
        fitted = expit(scores)
        return shares * (fitted - truth[:, None]), shares * fitted * (1 - fitted)

    def first_coefficient(design: Floats, offset: Floats) -> float:
        (coef,), _ = fit_small_glm(derivatives, offset, [design], tolerance=1e-9)
        return float(coef[0])

    slope = np.nan
    among_ones, among_zeros = log_odds[truth == 1], log_odds[truth == 0]
    if among_ones.min() < among_zeros.max() and among_zeros.min() < among_ones.max():  # or it would be infinite
        slope = first_coefficient(np.hstack([log_odds, ones]), np.zeros(ones.shape))
    return slope, first_coefficient(ones, log_odds)
