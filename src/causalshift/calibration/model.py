"""What every calibrated model offers, whatever it predicts from."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, Protocol, Self, TypeVar

import numpy as np
import pandas as pd

from causalshift.base.arrays import Floats, Mask
from causalshift.calibration.class_sets import ClassSets, fit_class_sets
from causalshift.calibration.forecast import Forecast
from causalshift.calibration.intervals import Intervals, fit_intervals
from causalshift.data.estimator import Estimator, Record
from causalshift.data.protocols import Fact, Outcome
from causalshift.outcomes.bounds import Bounds
from causalshift.validation.held_out import HeldOut

Calibration = Intervals | ClassSets


def fit_calibration(
    held_out: HeldOut, outcome: Outcome, bounds: Bounds, guarantee: str
) -> tuple[Calibration, Forecast]:
    """Intervals or class sets, as the outcome calls for, and the held-out rows' own forecast."""
    held_out = replace(held_out, mean=bounds.clip(held_out.mean))
    if outcome.categorical:
        return fit_class_sets(held_out, guarantee)
    return fit_intervals(held_out, guarantee, bounds=bounds, outcome=outcome)


class CalibratedRecord(Record, Protocol):
    """The result of a fit that was checked on held-out environments."""

    @property
    def calibration(self) -> Calibration:
        """What was learnt from the held-out errors."""


R = TypeVar("R", bound=CalibratedRecord)


class CalibratedModel(Estimator[R]):
    """A model whose intervals, or class sets, are sized by its errors in held-out environments."""

    @property
    def promise_(self) -> str:
        """What the intervals, or class sets, can be expected to do, in words."""
        promise = self._fitted.calibration.conformity.promise
        if self.outcome_.censored:
            return "There are no intervals for a time to event: the model predicts the risk by a horizon."
        if self.outcome_.categorical:
            return promise.replace("Intervals", "Sets").replace("intervals", "sets")
        return promise

    @property
    def highest_level_(self) -> float:
        """The highest level that the held-out rows support. A higher one is refused."""
        return self._fitted.calibration.conformity.highest_level

    @property
    def coverage_(self) -> pd.Series:
        """The coverage at a level of 90% in each held-out environment. It was sized on these same errors."""
        self._check_has_coverage()
        return pd.Series(self._fitted.calibration.conformity.coverage, name="coverage").rename_axis("environment")

    @property
    def coverage_by_prediction_(self) -> pd.Series:
        """The same coverage in each fifth of the held-out rows, by their mean prediction or highest probability."""
        self._check_has_coverage()
        predictions, coverage = self._fitted.calibration.conformity.by_prediction.T
        return pd.Series(coverage, pd.Index(predictions, name="prediction"), name="coverage")

    @property
    def bounds_(self) -> Floats:
        """The lowest and the highest value (2,), or (k, 2), of any prediction or interval. An open end is infinite."""
        bounds = self.calibration().bounds
        ends = np.column_stack([bounds.low, bounds.high])
        return ends[0] if len(ends) == 1 else ends

    @abstractmethod
    def forecast(self, X: Any, exposure: Any = None) -> Forecast:
        """Return the means for X (n, p) at the `exposure` (n,), with the size of error to expect in each row."""

    def calibration(self) -> Calibration:
        """Return what turns a forecast into intervals or class sets."""
        return self._fitted.calibration

    def admitting(self, y: Floats) -> Self:
        """Return the model, or a copy without the inferred bounds that these labels (r, k) lie beyond."""
        calibration = self.calibration()
        bounds = calibration.bounds.admitting(y)
        if np.array_equal([bounds.low, bounds.high], [calibration.bounds.low, calibration.bounds.high]):
            return self
        assert isinstance(calibration, Intervals)
        record: Any = self._fitted
        return self._with(replace(record, calibration=replace(calibration, bounds=bounds)))

    def _check_has_coverage(self) -> None:
        if self.outcome_.censored:
            raise AttributeError(self.promise_)

    def _bounds_facts(self) -> dict[str, Fact]:
        """The bounds, where they are more than the kind of outcome implies."""
        ends, firm = np.atleast_2d(self.bounds_), self.calibration().bounds.firm
        if (ends == self.outcome_.support).all():
            return {}
        shown = "; ".join(f"{low:g} to {high:g}" for low, high in ends[:3]) + "; ..." * (len(ends) > 3)
        reason = "as declared" if firm.any() else "since y piles up there; set bounds if it can go further"
        return {"bounds": Fact(shown, f"no prediction lies beyond them, {reason}")}

    def sets_of(self, probabilities: Floats, level: float) -> Mask:
        """Return the class sets (n, K) at `level`, for probabilities (n, K) that this classifier has predicted."""
        calibration = self._fitted.calibration
        assert isinstance(calibration, ClassSets)
        return calibration.sets(probabilities, level)
