"""The loss to expect in a batch, from its unlabelled rows.

Each row has a loss that the model expects of itself: the square of its error's scale, or the entropy of its
probabilities. Over the held-out environments, the log of the actual mean loss is regressed on the log of that mean, and
on how far above the usual ones, and how far to either side, the batch's predictions lie.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.special import ndtri, stdtr, stdtrit

from causalshift.base.arrays import EPSILON, Floats, Integers, effective_rows, means_by_code, shares_by_code
from causalshift.base.disclosure import pooled_if_small
from causalshift.base.saved import Mark
from causalshift.calibration.forecast import Forecast
from causalshift.data.column_statistics import column_statistics
from causalshift.data.protocols import Outcome
from causalshift.numerics.ridge import BayesianRidge
from causalshift.validation.held_out import HeldOut

LEVEL = 0.9
_PRIOR_SLOPES = np.array([1, 0, 0.05])
_PRIOR_VARIANCES = np.array([1e6, 0.3, 0.3, 0.3]) ** 2  # of the intercept, which is free, and of the slopes
_PRIOR_SPREAD = 0.2  # of the log loss between environments, with the weight of one environment
_LEAST_CURVATURE = 1e-12
_TINY = 1e-300


@dataclass(frozen=True)
class LossForecast:
    """log loss = intercept + slopes·regressors + an error whose variance is `spread`² + `row_variance` / rows."""

    usual: float  # the median loss of a held-out environment
    mean: float  # and their mean
    center: Annotated[Floats, "n"]  # of the raw scores
    deviation: Annotated[Floats, "n"]
    intercept: float
    slopes: Annotated[Floats, "3"]
    spread: float
    row_variance: Annotated[float, Mark.FINITE]
    environments: int
    offset_variance: Annotated[Floats | None, "n"] = None  # of the raw scores' bias between environments

    def expected(self, outcome: Outcome, forecast: Forecast, codes: Integers, weights: Floats | None) -> Floats:
        """For each batch, the loss (m,) that is as likely to be exceeded as not."""
        regressors = _regressors(outcome, forecast, codes, weights, self.center, self.deviation)
        return np.exp(np.minimum(self.intercept + regressors @ self.slopes, 700))

    def margins(self, rows: Floats) -> Floats:
        """The factors (m,) below and above the expected loss that hold the actual one, in batches of so many rows."""
        deviations = np.sqrt(self.spread**2 + np.log1p(self.row_variance / rows))
        return np.exp(stdtrit(self.environments, (1 + LEVEL) / 2) * deviations)

    def labels_to_measure(self, factor: float) -> int:
        """How many labels, in tens, give a batch's loss to within this `factor` nine times in ten."""
        labels = self.row_variance / np.expm1((np.log(factor) / ndtri((1 + LEVEL) / 2)) ** 2)
        return 10 * max(int(np.ceil(labels / 10)), 1)

    def calibration_p(self, outcome: Outcome, y: Floats, mean: Floats, weights: Floats | None) -> float:
        """The p-value of a batch's calibration in the large, against the bias of the held-out environments."""
        if self.offset_variance is None:
            return np.nan
        return offset_p(outcome, y, mean, weights, self.offset_variance, self.environments)


def offset_p(
    outcome: Outcome, y: Floats, mean: Floats, weights: Floats | None, variance: Floats | float, freedom: int
) -> float:
    """The p-value of a batch's offset from `mean`, where offsets have this `variance` between environments.

    It is a t-test of a new random intercept, with Bonferroni's correction over the raw scores.
    """
    offsets, sampling = _offsets(outcome, y, mean, np.zeros(len(y), int), weights)
    ratios = np.abs(offsets) / np.sqrt(variance + sampling + _TINY)
    return float(min(2 * ratios.size * stdtr(freedom, -ratios.max()), 1))


def learn_loss_forecast(outcome: Outcome, held_out: HeldOut, forecast: Forecast) -> LossForecast:
    """The regression over the held-out environments, whose rows have this `forecast`."""
    codes, weights, shares = held_out.environments.codes, held_out.weights, held_out.shares
    scores = outcome.link(forecast.rate)
    statistics = column_statistics(scores, shares)
    center, deviation = statistics.mean, np.where(statistics.deviation > 0, statistics.deviation, 1)
    by_row = outcome.loss(held_out.y, forecast.mean)
    losses = np.maximum(means_by_code(codes, by_row, weights), _TINY)
    row_variance = float(np.average((by_row / losses[codes] - 1) ** 2, weights=shares))
    sampling = np.log1p(row_variance / effective_rows(codes, shares))

    regressors, logs = _regressors(outcome, forecast, codes, weights, center, deviation), np.log(losses)
    design, beyond_prior = np.column_stack([np.ones(len(logs)), regressors]), logs - regressors @ _PRIOR_SLOPES
    errors = beyond_prior - beyond_prior.mean()
    for _ in range(2):  # the weights depend on the spread, and that on the fit
        precisions = 1 / (_spread(errors, sampling) ** 2 + sampling)
        posterior = BayesianRidge.of(design, beyond_prior, precisions).posterior(_PRIOR_VARIANCES)
        coef = posterior.mean
        errors = (beyond_prior - design @ coef) / np.maximum(1 - posterior.leverages(design, precisions), 0.01)
    return LossForecast(
        usual=float(np.median(pooled_if_small(losses, held_out.environments.counts))),
        mean=float(losses.mean()),
        center=center,
        deviation=deviation,
        intercept=float(coef[0]),
        slopes=_PRIOR_SLOPES + coef[1:],
        spread=_spread(errors, sampling),
        row_variance=row_variance,
        environments=len(losses),
        offset_variance=_between_variance(*_offsets(outcome, held_out.y, forecast.mean, codes, weights)),
    )


def _offsets(
    outcome: Outcome, y: Floats, mean: Floats, codes: Integers, weights: Floats | None
) -> tuple[Floats, Floats]:
    """Each batch's bias (m, s) in the raw scores, and its variance. Their ratio is that of the robust score test.

    One step of Fisher scoring would put no events at all only as far off as twice too many. So the bias is that of
    the batch's mean on the scale of the link, such as the log of observed over expected.
    """
    gradient, curvature = outcome.derivatives(y, outcome.link(mean))
    shares = shares_by_code(codes, weights)[:, None]

    def means(values: Floats) -> Floats:
        return np.column_stack([means_by_code(codes, column, weights) for column in values.T])

    slopes, squares, curvatures, observed, expected = map(means, (gradient, gradient**2, curvature, y, mean))
    variances = means(shares * gradient**2)
    if outcome.categorical or outcome.counted:
        # Rows that lack events are not free of noise. An event has the share of the rows with the largest errors.
        event_share = means(shares * (gradient**4 + _TINY)) / means(gradient**4 + _TINY)
        variances += event_share * np.maximum(curvatures - squares, 0)
        half_event = event_share.mean(axis=1, keepdims=True) / 2
        observed, expected = observed + half_event, expected + half_event
    offsets = outcome.link(observed) - outcome.link(expected)
    beyond_rounding = slopes**2 > EPSILON * squares
    per_slope = np.divide(offsets, slopes, out=1 / np.maximum(curvatures, _LEAST_CURVATURE), where=beyond_rounding)
    return offsets, per_slope**2 * variances


def _between_variance(offsets: Floats, sampling: Floats) -> Floats:
    """The mean square (s,) of `offsets` (m, s) beyond their `sampling` variances, by the method of moments."""
    totals = sampling + np.median(offsets**2, axis=0) + _TINY
    return np.maximum(np.average(offsets**2 - sampling, axis=0, weights=totals.min(axis=0) / totals), 0)


def _spread(errors: Floats, sampling: Floats) -> float:
    """The standard deviation of the `errors` (m,), less their `sampling` variances, but at least a third of it."""
    squares = errors @ errors
    return float(np.sqrt((max(squares - sampling.sum(), squares / 9) + _PRIOR_SPREAD**2) / (len(errors) + 1)))


def _regressors(
    outcome: Outcome, forecast: Forecast, codes: Integers, weights: Floats | None, center: Floats, deviation: Floats
) -> Floats:
    """For each batch (m, 3): the log of the loss that the model expects, its mean score, and how odd that is."""
    forecast = forecast.without_widening()  # or a faulty column would raise the loss that it is held against
    own = outcome.expected_loss(forecast.mean, forecast.scale)
    standardised = ((outcome.link(forecast.rate) - center) / deviation).clip(-1e6, 1e6)
    offsets = np.column_stack([means_by_code(codes, each, weights) for each in standardised.T])
    logs = np.log(np.maximum(means_by_code(codes, own, weights), _TINY))
    return np.column_stack([logs, offsets.mean(axis=1).clip(-2, 2), np.log1p((offsets**2).mean(axis=1))])
