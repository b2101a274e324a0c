"""For each batch: the loss to expect, whether to raise an alarm, why, and what to do."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from causalshift.adaptation.model import AdaptableModel
from causalshift.adaptation.summary import HeldOutSummary
from causalshift.base.arrays import Floats, Integers, effective_rows, rows_by_code, shares_by_code
from causalshift.calibration.forecast import Forecast
from causalshift.calibration.intervals import Intervals
from causalshift.calibration.loss_forecast import LEVEL
from causalshift.data.altered import altered
from causalshift.data.dataset import Dataset
from causalshift.diagnosis.faults import Fault, find_faults
from causalshift.diagnosis.result import AT_FAULT, LIKE
from causalshift.validation.drift import moved, offset_between

_WATCHED_ROWS, _MENDED_ROWS = 2_000, 200
_MOST_NAMED = 3
_CLEARLY_WORSE = 1.5  # times the expected loss
_MOSTLY = 0.5  # of the excess loss


@dataclass(frozen=True)
class Checkup:
    """A calibrated model and new rows."""

    model: AdaptableModel
    data: Dataset
    with_response: bool

    def table(self) -> pd.DataFrame:
        """One row for each batch; docs/diagnose.md explains the columns."""
        data, loss_forecast = self.data, self._summary.loss_forecast
        codes = data.environments.codes
        expected = loss_forecast.expected(self.model.outcome_, self._forecast, codes, data.weights)
        margins = loss_forecast.margins(effective_rows(codes, shares_by_code(codes, data.weights)))
        batches = zip(rows_by_code(codes), expected, margins, strict=True)
        found = [self._batch(rows, loss, margin) for rows, loss, margin in batches]
        return pd.DataFrame(found, pd.Index(data.environments.labels, name="batch"))

    def _batch(self, rows: Integers, expected: float, margin: float) -> dict[str, Any]:
        faults, at_stake = self._faults(rows, expected)
        # An odd column may be real and harmless, so it leaves the low end where it was.
        row: dict[str, Any] = {
            "expected loss": expected + at_stake,
            "low": expected / margin,
            "high": expected * margin + 2 * at_stake,
            "usual loss": self._summary.loss_forecast.usual,
        }
        reasons, advice = [each.finding for each in faults], [each.remedy for each in faults]
        if not self.with_response:
            if faults:
                advice.append(f"If the values are real, label {self._labels_worth_having} rows and adapt the model")
            return row | _alarm(reasons, advice)

        row |= self._measured(rows)
        loss = row["loss"]
        if loss < expected * (_CLEARLY_WORSE if faults else max(_CLEARLY_WORSE, margin**1.2)):
            return row | _alarm([], [])
        reasons.insert(0, f"the loss is {loss / expected:.3g} times what was to be expected")
        if row["offset share"] * loss > _MOSTLY * (loss - expected):
            reasons.append("most of that is an offset")
            advice.append("Adapt the model on these labelled rows, which mends an offset")
        else:
            reasons.append("an offset does not explain it")
            advice.append("Adapting may mend a part. Check y, or add these rows to the training data and fit again")
        return row | _alarm(reasons, advice)

    def _faults(self, rows: Integers, loss: float) -> tuple[list[Fault], float]:
        baseline, outcome = self._summary.baseline, self.model.outcome_
        if baseline is None:
            return [], 0.0
        rows = np.random.default_rng(0).permutation(rows)[:_WATCHED_ROWS]
        predictors, few = baseline.predictors, rows[:_MENDED_ROWS]
        X = self.data.X.subset(few)
        before = self._forecast.subset(few)

        def stake(mended: dict[int, Floats]) -> float:
            changed = X
            for column, values in mended.items():
                changed = altered(
                    changed, self.data.columns.features, predictors.positions[column], values[:_MENDED_ROWS]
                )
            after = self.model.forecast(changed, before.exposure).mean
            return float(np.mean(outcome.loss(after, before.mean) - outcome.loss(after, after)))

        names = [self.model.columns_.features.names[position] for position in predictors.positions]
        faults, at_stake = find_faults(baseline, predictors.values(self.data.X.subset(rows)), names, stake, loss)
        return faults[:_MOST_NAMED], at_stake

    def _measured(self, rows: Integers) -> dict[str, float]:
        """The actual loss and coverage, and the share of the loss that one offset of the raw scores would remove."""
        outcome, weights = self.model.outcome_, None if self.data.weights is None else self.data.weights[rows]
        y, mean = self.data.y.take(rows), self._mean[rows]
        loss = np.average(outcome.loss(y, mean), weights=weights)
        mended = mean
        for _ in range(3):  # one step is exact but for classes
            mended = moved(outcome, mended, offset_between(outcome, y, mended, weights))
        share = 1 - np.average(outcome.loss(y, mended), weights=weights) / loss if loss else 0
        coverage = np.average(self._covered[rows], weights=weights)
        return {"loss": loss, "coverage": coverage, "offset share": max(share, 0)}

    @cached_property
    def _mean(self) -> Floats:
        """What the model predicts, which for numbers need not follow a drift as the forecast does."""
        if self.model.outcome_.categorical:
            return self._forecast.mean
        return self.data.expected(self.model.predict_mean(self.data.X))

    @cached_property
    def _covered(self) -> Floats:
        """The share (n,) of each row's responses that lie in their 90% interval or set."""
        model, y = self.model, self.data.y.take()
        if model.highest_level_ < LEVEL:
            return np.full(len(y), np.nan)
        if model.outcome_.categorical:
            return (model.sets_of(self._mean, LEVEL) * y).sum(axis=1)
        intervals = model.calibration()
        assert isinstance(intervals, Intervals)
        ends = intervals.distribution(self._forecast, flat=False).interval(LEVEL)
        return ((ends[..., 0] <= y) & (y <= ends[..., 1])).mean(axis=1)

    @cached_property
    def _forecast(self) -> Forecast:
        return self.model.forecast(self.data.X, self.data.exposure)

    @property
    def _summary(self) -> HeldOutSummary:
        return self.model.held_out_summary()

    @cached_property
    def _labels_worth_having(self) -> int:
        """10, unless 50 did clearly better in the held-out environments or nothing is known."""
        _, ten, fifty, _ = self._summary.adaptability.learning_curve.loss_ratios
        return 10 if ten < 1 and not fifty < 0.9 * ten else 50


def _alarm(reasons: list[str], advice: list[str]) -> dict[str, Any]:
    reason = "; ".join(reasons)
    return {
        "answer": AT_FAULT if reasons else LIKE,
        "alarm": bool(reasons),
        "reason": reason and f"{reason[0].upper()}{reason[1:]}.",
        "advice": " ".join(f"{each}." for each in dict.fromkeys(advice)),
    }
