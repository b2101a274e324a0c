"""Cox's partial likelihood and the baseline hazard, from sums over the rows that are still at risk."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from causalshift.base.arrays import Floats, Integers, means_by_code, totals
from causalshift.base.disclosure import group_quantiles, quantile_groups
from causalshift.data.baseline_hazard import BaselineHazard

_MOST_KNOTS = 200
_LEAST_AT_RISK = 1e-290  # the derivatives divide by it, and must not overflow


@dataclass(frozen=True)
class RiskSets:
    """n rows, of which e had the event, at d distinct times.

    Efron's method takes the l-th of m tied events to occur when l/m of each of those rows has left the risk set.
    Breslow's leaves them all in.
    """

    times: Floats  # (n,)
    weights: Floats  # (n,)
    event_rows: Integers  # (e,) in order of time
    ties: Integers  # (e,) the number of each event's time
    gone: Floats  # (e,) l/m, or 0
    shared_weights: Floats  # (e,) the mean weight of the events at that time
    reached: Integers  # (n,) how many of the d times each row was at risk at

    @classmethod
    def of(cls, times: Floats, events: Floats, weights: Floats, *, efron: bool) -> "RiskSets":
        """The risk sets of rows with at least one event."""
        rows = np.flatnonzero(events)
        rows = rows[np.argsort(times[rows], kind="stable")]
        distinct, first, ties, counts = np.unique(times[rows], True, True, True)
        gone = efron * (np.arange(len(rows)) - first[ties]) / counts[ties]
        shared = means_by_code(ties, weights[rows], None)[ties]
        return cls(times, weights, rows, ties, gone, shared, np.searchsorted(distinct, times, side="right"))

    def loss(self, scores: Floats) -> float:
        """The negative log partial likelihood of the log relative hazards (n,)."""
        scores = scores - scores.max()
        at_risk = self._at_risk(np.exp(scores))[:, 0]
        if not at_risk.min() > _LEAST_AT_RISK:
            return np.inf
        return float(self.shared_weights @ np.log(at_risk) - self.weights[self.event_rows] @ scores[self.event_rows])

    def derivatives(self, X: Floats, scores: Floats) -> tuple[Floats, Floats]:
        """The gradient (p,) and the Hessian (p, p) of `loss`, by the coefficients of X (n, p)."""
        rates = np.exp(scores - scores.max())
        expected = self.weights * rates * self.exposures(rates)
        residuals = expected.copy()
        residuals[self.event_rows] -= self.weights[self.event_rows]
        means = self._at_risk(rates, X)
        means *= np.sqrt(self.shared_weights)[:, None] / self._at_risk(rates)
        weighted = X * np.sqrt(expected)[:, None]
        return residuals @ X, weighted.T @ weighted - means.T @ means

    def exposures(self, rates: Floats) -> Floats:
        """The baseline cumulative hazard (n,) that each row lived through, given the relative hazards (n,)."""
        cumulative, unlived = self._hazard(rates)
        exposures = np.append(0, cumulative)[self.reached]
        exposures[self.event_rows] -= unlived[self.ties]
        return exposures

    def baseline(self, rates: Floats) -> BaselineHazard:
        """That cumulative hazard as a broken line, which expects as many events between each two of its knots.

        Where all rows leave at the knots, as with times in whole months, the line passes through the steps.
        """
        cumulative, unlived = self._hazard(rates)
        times, knots = self.times[self.event_rows], self._knots()
        distinct, first = np.unique(times, return_index=True)
        expected = np.diff(cumulative, prepend=0) * self._at_risk(rates)[first, 0]
        masses, places = self.weights * rates, np.searchsorted(knots, self.times)
        starts, widths = np.append(0, knots[:-1]), np.diff(knots, prepend=0)
        lived = np.divide(self.times - starts[places], widths[places], out=np.ones(len(places)), where=places > 0)
        beyond = np.append(np.cumsum(totals(places, masses)[:0:-1])[::-1], 0)
        at_risk = beyond + totals(places, masses * lived)
        values = np.cumsum(totals(np.searchsorted(knots, distinct), expected, len(knots)) / at_risk)
        usual = float(np.average(self.exposures(rates), weights=self.weights))
        median = min(float(f"{group_quantiles(times, 0.5):.2g}"), float(knots[-1]))
        return BaselineHazard(knots, values, np.interp(knots, distinct, unlived / cumulative), usual, median)

    def _knots(self) -> Floats:
        """0, the mean times of groups of events, and the end of follow-up. The last group has one only if tied."""
        times = self.times[self.event_rows]
        groups = quantile_groups(times, _MOST_KNOTS)
        first = times[np.searchsorted(groups, np.arange(groups[-1] + 1))]
        means = first + means_by_code(groups, times - first[groups], None)  # so that tied times stay exact
        return np.unique([0, *(means if means[-1] == times[-1] else means[:-1]), self.times.max()])

    def _hazard(self, rates: Floats) -> tuple[Floats, Floats]:
        """At each time (d,): the cumulative hazard, and the part of its jump that a row with the event missed."""
        jumps = self.shared_weights / self._at_risk(rates)[:, 0]
        return np.cumsum(totals(self.ties, jumps)), totals(self.ties, jumps * self.gone)

    def _at_risk(self, rates: Floats, X: Floats | None = None) -> Floats:
        """For each event, the sum (e, p) of weight · rate · x over its risk set. Without X, x is 1."""
        X = np.ones((len(rates), 1)) if X is None else X
        masses, count, rows = self.weights * rates, self.ties[-1] + 1, self.event_rows
        leaving = sparse.csc_array((masses, self.reached, np.arange(len(X) + 1)), shape=(count + 1, len(X))) @ X
        sums = np.cumsum(leaving[:0:-1], axis=0)[::-1][self.ties]
        if self.gone.any():
            tied = sparse.csr_array((masses[rows], (self.ties, rows)), shape=(count, len(X))) @ X
            sums -= self.gone[:, None] * tied[self.ties]
        return sums
