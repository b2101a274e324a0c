"""Predicted risks of the event by one time, held against censored rows."""

from dataclasses import dataclass

import numpy as np

from causalshift.base.arrays import Floats, Integers, Ratio, rows_by_code, totals
from causalshift.base.errors import InputError
from causalshift.base.labels import Label
from causalshift.outcomes.class_metrics import (
    Linearised,
    area_under_curve,
    averaged,
    calibration_intercept,
    calibration_slope,
)
from causalshift.outcomes.concordance import concordance
from causalshift.outcomes.metrics import LEAST_EVENT_ERROR, Estimate

_AT_HORIZON = ("brier", "auc", "calibration_slope", "calibration_intercept", "observed_over_expected")


@dataclass(frozen=True)
class Horizon:
    """Scores risks (n, 1) against y (n, 2), which holds the times and the events.

    A row that was censored before the horizon tells nothing, and the others stand in for it: each is weighted by the
    inverse of its chance of being followed that long (Graf et al. 1999). That chance is Kaplan-Meier's within the
    environment, so censoring may depend on the environment, but not on the predictors.
    """

    time: float

    @property
    def loss_name(self) -> str:
        """The mean loss in words."""
        return f"Brier score at time {self.time:g}"

    @property
    def column(self) -> str:
        """The name of a column of such risks."""
        return f"risk_{self.time:.12g}"

    @property
    def scope(self) -> str:
        """What the metrics are of, as a sentence."""
        return f"All metrics but the concordance are for the risk of the event by time {self.time:g}."

    def check_reached(self, losses: Floats) -> None:
        """Refuse rows whose `losses` (m,) are unknown in every environment."""
        if np.isnan(losses).all():
            raise InputError(
                f"The horizon {self.time:g} is past the follow-up of every environment that is scored. "
                "Choose an earlier one."
            )

    def as_classes(self, y: Floats, codes: Integers, weights: Floats | None) -> tuple[Floats, Floats]:
        """Whether each row (n,) had the event by the horizon, and its inverse-censoring weight (n,).

        The weights are NaN in an environment whose follow-up ends too early to tell the risk.
        """
        weights, factors = np.ones(len(y)) if weights is None else weights, np.empty(len(y))
        for rows in filter(len, rows_by_code(codes)):
            factors[rows] = _Censoring.of(y[rows], weights[rows], self.time).factors
        return self._had_event(y), factors

    def row_metrics(self, y: Floats, mean: Floats, classes: tuple[Label, ...]) -> dict[str, Floats | Ratio]:
        """None, since a row's weight depends on the others."""
        return {}

    def joint_metrics(self, y: Floats, mean: Floats, weights: Floats) -> dict[str, Estimate]:
        """The concordance over the whole follow-up, and the metrics of two classes at the horizon."""
        y, risk, weights = y[weights > 0], mean[weights > 0, 0], weights[weights > 0]
        found = dict.fromkeys(("concordance", *_AT_HORIZON), Estimate(np.nan, np.nan))
        if not len(y):
            return found
        found["concordance"] = concordance(y[:, 0], y[:, 1], risk, weights)
        censoring, shares = _Censoring.of(y, weights, self.time), weights / weights.sum()
        if np.isnan(censoring.factors).any():
            return found
        truth, masses = self._had_event(y), shares * censoring.factors
        brier, observed, expected = masses @ (truth - risk) ** 2, masses @ truth, shares @ risk or np.nan
        by_row = censoring.influence(masses * ((truth - risk) ** 2 - brier))
        statistics = {"brier": Linearised(brier, by_row)}
        by_row = censoring.influence(masses * (truth - observed)) - observed / expected * shares * (risk - expected)
        least = LEAST_EVENT_ERROR * (shares @ shares) / expected
        statistics["observed_over_expected"] = Linearised(observed / expected, by_row / expected, least)
        if masses @ truth > 0 and masses @ (1 - truth) > 0:
            functions = area_under_curve, calibration_slope, calibration_intercept
            for name, function in zip(_AT_HORIZON[1:], functions, strict=False):
                own = function(truth, risk, masses)
                statistics[name] = own._replace(influence=censoring.influence(own.influence))
        return found | {name: averaged([each]) for name, each in statistics.items()}

    def _had_event(self, y: Floats) -> Floats:
        return y[:, 1] * (y[:, 0] <= self.time)


@dataclass(frozen=True)
class _Censoring:
    """The Kaplan-Meier estimate of censoring before a horizon, in one environment with d distinct times."""

    factors: Floats  # (n,) the inverse-censoring weights
    weights: Floats  # (n,)
    places: Integers  # (n,) of each row's time among the d
    censored: Floats  # (n,) 1 if before the horizon
    at_risk: Floats  # (d,) the weight that could be censored at each time; events at that time come first
    hazards: Floats  # (d,)

    @classmethod
    def of(cls, y: Floats, weights: Floats, horizon: float) -> "_Censoring":
        """A row that is censored at the horizon itself is known to be free of the event."""
        times, events = y.T
        places, censored = np.unique(times, return_inverse=True)[1], (1 - events) * (times < horizon)
        at_risk = np.cumsum(totals(places, weights)[::-1])[::-1] - totals(places, weights * (1 - censored))
        at_risk = np.where(at_risk > 1e-12 * weights.sum(), at_risk, np.inf)
        hazards = totals(places, weights * censored) / at_risk
        followed = np.cumprod(np.append(1, 1 - hazards))
        known = followed[-1] > 1e-9
        factors = (1 - censored) / followed[places] if known else np.full(len(y), np.nan)
        return cls(factors, weights, places, censored, at_risk, hazards)

    def influence(self, fixed: Floats) -> Floats:
        """Each row's influence (n,) on a statistic, from that with `fixed` weights: estimating them lowers it."""
        by_time = totals(self.places, fixed)
        later = (by_time.sum() - np.cumsum(by_time)) / self.at_risk / (1 - self.hazards)
        lived = np.cumsum(later * self.hazards)[self.places] - (1 - self.censored) * (later * self.hazards)[self.places]
        return fixed + self.weights * (self.censored * later[self.places] - lived)
