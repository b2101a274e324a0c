"""How well probabilities rank, and match, a 0/1 truth. Each function needs rows of both kinds."""

import numpy as np
from scipy.special import expit, logit

from causalshift.base.arrays import Floats

_MOST_STEPS = 50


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
    log_odds = logit(np.clip(probability, 1e-12, 1 - 1e-12))
    ones = np.ones((len(truth), 1))
    slope = np.nan
    among_ones, among_zeros = log_odds[truth == 1], log_odds[truth == 0]
    if among_ones.min() < among_zeros.max() and among_zeros.min() < among_ones.max():  # or it would be infinite
        slope = _logistic(np.column_stack([log_odds, ones]), np.zeros(len(truth)), truth, weights)[0]
    return float(slope), float(_logistic(ones, log_odds, truth, weights)[0])


def _logistic(design: Floats, offset: Floats, truth: Floats, weights: Floats) -> Floats:
    """The coefficients of a tiny logistic regression, by Newton steps of bounded length."""
    coef = np.zeros(design.shape[1])
    for _ in range(_MOST_STEPS):
        fitted = expit(offset + design @ coef)
        curvature = (design.T * weights * fitted * (1 - fitted)) @ design
        step = np.linalg.lstsq(curvature, design.T @ (weights * (truth - fitted)))[0]
        coef += step / max(1, np.abs(step).max())
        if np.abs(step).max() < 1e-9:
            break
    return coef
