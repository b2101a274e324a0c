"""What the labelled rows of a batch show: the actual loss, its coverage, and whether the predictions are biased."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from causalshift.adaptation.model import AdaptableModel
from causalshift.base.arrays import Floats
from causalshift.calibration.forecast import Forecast
from causalshift.calibration.intervals import Intervals
from causalshift.calibration.loss_forecast import LEVEL, offset_p
from causalshift.outcomes.classes import event_of
from causalshift.validation.drift import moved, offset_between

MEASURES = ("loss", "coverage", "offset share", "calibration p")


def balance(model: AdaptableModel, forecast: Forecast) -> Floats:
    """Factors (k,) that give each response the mean of their usual squared errors, so that none hides another."""
    intervals = model.calibration()
    if not model.outcome_.quadratic or forecast.mean.shape[1] == 1:
        return np.ones(forecast.mean.shape[1])
    assert isinstance(intervals, Intervals)
    pieces = intervals.pieces(forecast.mean, forecast.without_widening().scale)
    widths = np.median(pieces.below + pieces.above, axis=0)
    return np.divide(np.sqrt(np.mean(widths**2)), widths, out=np.ones(len(widths)), where=widths > 0)


@dataclass(frozen=True)
class LabelledRows:
    """At least one row with its label. `y` and `mean` are (r, k)."""

    model: AdaptableModel
    forecast: Forecast
    y: Floats
    mean: Floats  # what the model predicts, which for numbers need not follow a drift as the forecast does
    weights: Floats | None
    factors: Floats  # (k,) from `balance`

    def measures(self) -> dict[str, float]:
        """The values of `MEASURES`."""
        loss = float(np.average(self.model.outcome_.loss(self.y, self.mean), weights=self.weights))
        return dict(zip(MEASURES, (loss, self._coverage(), self.offset_share, self.p_value), strict=True))

    def balanced_loss(self, mean: Floats) -> float:
        """The mean loss of these predictions, with the responses on one scale."""
        losses = self.model.outcome_.loss(self.y * self.factors, mean * self.factors)
        return float(np.average(losses, weights=self.weights))

    @cached_property
    def offset_share(self) -> float:
        """The share of the loss that one offset of the raw scores would remove."""
        loss = self.balanced_loss(self.mean)
        return max(1 - self.balanced_loss(self._mended) / loss, 0) if loss else 0

    @property
    def noise_ratio(self) -> float:
        """The loss that a right model expects after that offset, over that before. More events bring more loss."""
        outcome, losses = self.model.outcome_, []
        for mean in (self._mended, self.mean):
            natural_scale = outcome.dispersion(mean, np.ones(mean.shape)) ** -0.5
            losses.append(np.average(outcome.expected_loss(mean, natural_scale), weights=self.weights))
        return float(losses[0] / losses[1]) if losses[1] else 1.0

    @cached_property
    def p_value(self) -> float:
        """Of the test of calibration in the large, or NaN if the model was saved without what that needs."""
        loss_forecast = self.model.held_out_summary().loss_forecast
        return loss_forecast.calibration_p(self.model.outcome_, self.y, self.forecast.mean, self.weights)

    @property
    def p_value_of_no_bias(self) -> float:
        """Of the same test against no bias at all, whatever the held-out environments had."""
        return offset_p(self.model.outcome_, self.y, self.forecast.mean, self.weights, 0, len(self.y) - 1)

    def bias(self) -> str:
        """The observed against the predicted, for the class or the response in which they differ most."""
        observed, predicted = (np.average(each, axis=0, weights=self.weights) for each in (self.y, self.mean))
        gaps, responses = (observed - predicted) * self.factors, self.model.columns_.responses
        rows, weighted = (len(self.y), "") if self.weights is None else (self.weights.sum(), ", by their weights")
        if self.model.outcome_.censored:
            return f"there were {rows * observed[0]:,.0f} events, against {rows * predicted[0]:,.0f} expected{weighted}"
        if not self.model.outcome_.categorical:
            j = int(np.abs(gaps).argmax())
            return f"{responses.names[j]!r} averages {observed[j]:.4g}, against {predicted[j]:.4g} predicted"
        j = event_of(responses) if len(gaps) == 2 else int(np.abs(gaps).argmax())
        counts = f"{rows * observed[j]:,.0f} of the {rows:,.0f} labels, against {rows * predicted[j]:,.0f} predicted"
        return f"class {str(responses.terms[j][1])!r} has {counts}{weighted}"

    @cached_property
    def _mended(self) -> Floats:
        """The predictions after the offset that gives them the labels' mean."""
        outcome, mended = self.model.outcome_, self.mean
        for _ in range(3):  # one step is exact but for classes
            mended = moved(outcome, mended, offset_between(outcome, self.y, mended, self.weights))
        return mended

    def _coverage(self) -> float:
        """The share of the labels that lie in their 90% interval or set."""
        model, y = self.model, self.y
        if model.highest_level_ < LEVEL or model.outcome_.censored:
            return np.nan
        if model.outcome_.categorical:
            return float(np.average((model.sets_of(self.mean, LEVEL) * y).sum(axis=1), weights=self.weights))
        intervals = model.calibration()
        assert isinstance(intervals, Intervals)
        ends = intervals.distribution(self.forecast, flat=False).interval(LEVEL)
        return float(np.average(((ends[..., 0] <= y) & (y <= ends[..., 1])).mean(axis=1), weights=self.weights))
