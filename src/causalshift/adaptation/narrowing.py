"""Intervals and class sets for an adapted model, which move from the general model's to the environment's own."""

from dataclasses import replace

import numpy as np

from causalshift.adaptation.fitting import LeaveOneOut, ModelUpdate
from causalshift.adaptation.posterior import untied_shares
from causalshift.base.arrays import Floats
from causalshift.base.disclosure import smoothed_scores
from causalshift.calibration.class_sets import ClassSets, set_scores
from causalshift.calibration.intervals import spread_over_unit
from causalshift.calibration.model import Calibration
from causalshift.outcomes.distributions.two_piece import levels_for

_ROWS_FOR_SIZE, _ROWS_FOR_SHAPE = 8, 60  # labels at which the environment's own errors have half of the weight
_CLEARLY_OTHER = 3  # standard errors
_TINY = np.finfo(float).tiny
_NINE_IN_TEN = 1.28  # standard errors


def local_calibration(
    calibration: Calibration, update: ModelUpdate, labels: LeaveOneOut | None, usual_error: Floats
) -> tuple[Calibration, Floats]:
    """The calibration for the environment, and the factors (k,) on the scale of its errors."""
    factors = np.full(len(usual_error), update.error_ratio)
    if labels is None:
        return calibration, factors
    if isinstance(calibration, ClassSets):
        scores, untied = set_scores(labels.y, labels.left_out), np.ones(1)
    else:
        untied = untied_shares(labels.y)  # a run of zeros says little about the errors of the rare other values
        count = len(labels.y) * untied
        y = spread_over_unit(labels.y) if calibration.whole else labels.y
        sizes = np.abs(labels.y - labels.left_out) / labels.forecast.scale / np.where(usual_error > 0, usual_error, 1)
        own = sizes.mean(axis=0)
        # On the log scale, the mean of n absolute errors has a standard error of about 1/√n or, with long tails, more.
        spread = np.maximum(sizes.std(axis=0) / np.maximum(own, _TINY), 1)
        other = np.abs(np.log(np.maximum(own, _TINY) / factors)) * np.sqrt(count) > _CLEARLY_OTHER * spread
        prior_rows = np.where(other & (own > factors), 0, _ROWS_FOR_SIZE)  # labels that refute a width overrule it
        factors = np.sqrt((prior_rows * factors**2 + count * own**2) / (prior_rows + count))
        factors *= 1 + np.where(prior_rows, 0.5, 1.5) / (prior_rows + count)  # Student's t, for an estimated scale
        scores = np.abs(calibration.pieces(labels.left_out, labels.forecast.scale * factors).standardised(y))
    conformity = calibration.conformity
    responses = zip(conformity.radii.T, scores.T, _ROWS_FOR_SHAPE / untied, strict=True)
    radii = np.column_stack([_mixed(general, own, rows, conformity.guarantee) for general, own, rows in responses])
    return replace(calibration, conformity=replace(conformity, radii=radii)), factors


def _mixed(radii: Floats, scores: Floats, rows: float, guarantee: str) -> Floats:
    """Quantiles at the same levels of a mixture: the general `radii`, worth some `rows`, and the own `scores` (r,)."""
    values = np.append(radii, smoothed_scores(scores))
    weights = np.append(np.full(len(radii), rows / len(radii)), np.ones(len(scores)))
    order, total = np.argsort(values, kind="stable"), weights.sum()
    levels = levels_for(len(radii))
    wanted = levels * (total + len(scores) / total)  # a new row takes a rank too
    if guarantee == "each":  # these scores are a sample, which must not fall short in one environment in ten
        wanted = wanted + _NINE_IN_TEN * np.sqrt(len(scores) * levels * (1 - levels))
    return values[order[np.minimum(np.searchsorted(np.cumsum(weights[order]), wanted), len(values) - 1)]]
