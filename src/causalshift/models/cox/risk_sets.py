"""Cox's partial likelihood and the baseline hazard, from sums over the rows that are still at risk."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from causalshift.base.arrays import Floats, Integers, means_by_code, totals
from causalshift.base.disclosure import group_quantiles, quantile_groups
from causalshift.data.baseline_hazard import BaselineHazard

_MOST_KNOTS = 200
_LEAST_AT_RISK = 1e-140  # the derivatives divide by it, and must not overflow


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
    exits: Integers  # (n,) 2j − 1 for an event at the j-th time, and 2j for a row that is censored after j times

    @classmethod
    def of(cls, times: Floats, events: Floats, weights: Floats, *, efron: bool) -> "RiskSets":
        """The risk sets of rows with at least one event."""
        rows = np.flatnonzero(events)
        rows = rows[np.argsort(times[rows])]
        distinct, first, ties, counts = np.unique(times[rows], True, True, True)
        gone = efron * (np.arange(len(rows)) - first[ties]) / counts[ties]
        shared = means_by_code(ties, weights[rows], None)[ties]
        exits = 2 * np.searchsorted(distinct, times, side="right") - (events > 0)
        return cls(times, weights, rows, ties, gone, shared, exits)

    def loss(self, scores: Floats) -> float:
        """The negative log partial likelihood of the log relative hazards (n,)."""
        scores = scores - scores.max()
        at_risk = self._at_risk(np.exp(scores))
        if not at_risk.min() > _LEAST_AT_RISK:
            return np.inf
        return float(self.shared_weights @ np.log(at_risk) - self.weights[self.event_rows] @ scores[self.event_rows])

    def residuals(self, scores: Floats) -> Floats:
        """The gradient (n,) of `loss` by the scores: each row's expected events less its own, times its weight."""
        residuals = self._expected(np.exp(scores - scores.max()))
        residuals[self.event_rows] -= self.weights[self.event_rows]
        return residuals

    def hessian(self, X: Floats, scores: Floats) -> Floats:
        """The Hessian (p, p) of `loss` by the coefficients of X (n, p)."""
        rates = np.exp(scores - scores.max())
        weighted = X * np.sqrt(self._expected(rates))[:, None]
        # Each event takes away the square of its risk set's mean, which is (staying + (1 − gone) · tied) / at risk.
        staying, tied = self._sums(rates, X)
        shares, left = self.shared_weights / self._at_risk(rates) ** 2, 1 - self.gone
        plain, mixed, squared = (totals(self.ties, shares * left**power)[:, None] for power in range(3))
        means = staying.T @ (plain * staying + 2 * mixed * tied) + tied.T @ (squared * tied)
        return weighted.T @ weighted - (means + means.T) / 2

    def exposures(self, rates: Floats) -> Floats:
        """The baseline cumulative hazard (n,) that each row lived through, given the relative hazards (n,)."""
        cumulative, unlived = self._hazard(rates)
        exposures = np.append(0, cumulative)[(self.exits + 1) // 2]
        exposures[self.event_rows] -= unlived[self.ties]
        return exposures

    def baseline(self, rates: Floats, usual: float) -> BaselineHazard:
        """That cumulative hazard as a broken line, which expects as many events between each two of its knots.

        `usual` is the mean of the rows' `exposures`.
        Where all rows leave at the knots, as with times in whole months, the line passes through the steps.
        """
        cumulative, unlived = self._hazard(rates)
        times, knots = self.times[self.event_rows], self._knots()
        distinct, first = np.unique(times, return_index=True)
        expected = np.diff(cumulative, prepend=0) * self._at_risk(rates)[first]
        masses, places = self.weights * rates, np.searchsorted(knots, self.times)
        starts, widths = np.append(0, knots[:-1]), np.diff(knots, prepend=0)
        lived = np.divide(self.times - starts[places], widths[places], out=np.ones(len(places)), where=places > 0)
        beyond = np.append(np.cumsum(totals(places, masses)[:0:-1])[::-1], 0)
        at_risk = beyond + totals(places, masses * lived)
        values = np.cumsum(totals(np.searchsorted(knots, distinct), expected, len(knots)) / at_risk)
        median = min(float(f"{group_quantiles(times, 0.5):.2g}"), float(knots[-1]))
        return BaselineHazard(knots, values, np.interp(knots, distinct, unlived / cumulative), usual, median)

    def _knots(self) -> Floats:
        """0, the mean times of groups of events, and the end of follow-up. The last group has one only if tied."""
        times = self.times[self.event_rows]
        groups = quantile_groups(times, _MOST_KNOTS)
        first = times[np.searchsorted(groups, np.arange(groups[-1] + 1))]
        means = first + means_by_code(groups, times - first[groups], None)  # so that tied times stay exact
        return np.unique([0, *(means if means[-1] == times[-1] else means[:-1]), self.times.max()])

    def _expected(self, rates: Floats) -> Floats:
        return self.weights * rates * self.exposures(rates)

    def _hazard(self, rates: Floats) -> tuple[Floats, Floats]:
        """At each time (d,): the cumulative hazard, and the part of its jump that a row with the event missed."""
        jumps = self.shared_weights / self._at_risk(rates)
        return np.cumsum(totals(self.ties, jumps)), totals(self.ties, jumps * self.gone)

    def _at_risk(self, rates: Floats) -> Floats:
        """For each event (e,), the sum of weight · rate over its risk set."""
        staying, tied = self._sums(rates, np.ones(len(rates)))
        return staying[self.ties] + (1 - self.gone) * tied[self.ties]

    def _sums(self, rates: Floats, X: Floats) -> tuple[Floats, Floats]:
        """At each time (d, ...), the sums of weight · rate · x over the rows that outlive it, and its events."""
        spread = self.weights * rates, self.exits, np.arange(len(X) + 1)
        leaving = sparse.csc_array(spread, shape=(2 * self.ties[-1] + 3, len(X))) @ X
        return np.cumsum(leaving[::-1], axis=0)[::-1][2::2], leaving[1::2]
