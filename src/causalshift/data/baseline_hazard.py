"""The baseline cumulative hazard, which turns a time at risk into the exposure of a count.

A row's expected number of events by time t is its relative hazard times that exposure (Whitehead 1980).
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.base.saved import Mark
from causalshift.data.gaps import fill_gaps
from causalshift.data.matrix import Matrix

_LEAST_SHARE = 0.1  # of the first step, which holds five events: the exposure of a row that ends before any did


@dataclass(frozen=True)
class TimeCourse:
    """Hazards that are not proportional: in interval j, a row's is multiplied by exp(trend[j] · (x·coef − centers[j])).

    The trend runs from −1 in the first interval to 1 in the last, so that it leaves the average effects as they are.
    """

    cuts: Annotated[Floats, "c", Mark.FINITE]  # the times between the intervals
    trend: Annotated[Floats, "c + 1", Mark.FINITE]
    centers: Annotated[Floats, "c + 1", Mark.FINITE]
    coef: Annotated[Floats, "p", Mark.FINITE]
    fill: Annotated[Floats, "p", Mark.FINITE]  # stands in the gaps of X
    limits: Annotated[Floats, "2", Mark.FINITE]  # of x·coef, which is not followed past its range in training

    def factors(self, X: Matrix) -> Floats:
        """The factor (n, intervals) of each row's hazard."""
        index = fill_gaps(X, self.fill).times(self.coef[:, None]).clip(*self.limits)
        return np.exp(self.trend * (index - self.centers))


@dataclass(frozen=True)
class BaselineHazard:
    """A broken line whose knots are the mean times of five events or more, so that it gives no row away."""

    times: Annotated[Floats, "t", Mark.FINITE]  # the last is the end of the follow-up
    values: Annotated[Floats, "t", Mark.FINITE]
    tied_shares: Annotated[Floats, "t", Mark.FINITE]  # of the values, which one of several tied events did not live
    usual: float  # the mean exposure of a training row
    median: float  # of the times of the events
    course: TimeCourse | None = None

    @property
    def end(self) -> float:
        """The longest time for which a training row was followed."""
        return float(self.times[-1])

    def risks(self, X: Matrix, hazards: Floats, horizons: Floats | list[float]) -> Floats:
        """The chances (n, h) of the event by the `horizons` (h,), in rows with these relative `hazards` (n, 1)."""
        return -np.expm1(-hazards * self.cumulative(X, np.array([horizons])))

    def cumulative(self, X: Matrix, times: Floats) -> Floats:
        """The exposure (n, h) of the rows of X by the `times`, which are (1, h) for all rows or (n, h)."""
        if self.course is None:
            return np.broadcast_to(np.interp(times, self.times, self.values), (X.length, times.shape[1]))
        return np.einsum("...hj,...j->...h", self.by_interval(times, self.course.cuts), self.course.factors(X))

    def by_interval(self, times: Floats, cuts: Floats) -> Floats:
        """The part (..., c + 1) of the baseline by the `times` (...) that falls between each two `cuts` (c,)."""
        reached = np.minimum(times[..., None], np.append(cuts, np.inf))
        return np.diff(np.interp(reached, self.times, self.values), prepend=0)

    def as_counts(self, X: Matrix, times: Floats, events: Floats) -> tuple[Floats, Floats]:
        """The events (n,) and their exposures (n,). Rows are censored at the `end`, and may lack their label."""
        events = events * ~(times > self.end)
        lived = 1 - events * np.interp(times, self.times, self.tied_shares)
        exposures = self.cumulative(X, times[:, None])[:, 0] * lived
        least = _LEAST_SHARE * self.values[self.values > 0][0]
        return events, np.where(np.isnan(times), self.usual, np.maximum(exposures, least))

    def is_sound(self) -> bool:
        """Whether time and the hazard go forward."""
        return bool((np.diff([self.times, self.values]) >= 0).all() and self.values[-1] > 0 and self.usual > 0)
