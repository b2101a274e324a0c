"""The size of a row's error, from the model's own spread or, for a count, from its mean."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.special import gammaln, softmax

from causalshift.base.arrays import Floats
from causalshift.base.disclosure import group_quantiles
from causalshift.base.saved import Mark
from causalshift.calibration.error_trees import misfit
from causalshift.outcomes.counts import count_spread

_WIDEST_RANGE = 1e4  # of the usual spreads
_TINY = np.finfo(float).tiny
_EXCESS_WEIGHT = 2  # standard deviations of error for each unit of unusual spread; more covers more, and is wider
_LARGEST_VARIATION = 10  # a coefficient of variation past which Poisson noise no longer matters


@dataclass(frozen=True)
class Tempering:
    """Within its usual range, the model's own spread is believed to a power from 0 to 1."""

    low: Annotated[Floats, "k"]
    high: Annotated[Floats, "k"]
    power: float

    def scale(self, spread: Floats) -> Floats:
        """The size (n, k) of errors, up to a constant, for the model's own spread (n, k)."""
        return (np.clip(spread, self.low, self.high) / self.high) ** self.power

    def is_sound(self) -> bool:
        """Whether the power is in its range."""
        return 0 <= self.power <= 1


@dataclass(frozen=True)
class ErrorSize:
    """The scale of errors, up to a constant. It has a usual part, and one for a spread that training seldom saw."""

    tempering: Tempering
    variation: float | None  # of a count's true mean about its prediction, as a share of it; None for a measurement
    unusual: Annotated[Floats, "k", Mark.FINITE]  # the spread from which its excess counts in full
    excess_weight: Annotated[Floats, "k", Mark.FINITE]  # turns that excess into a scale
    gap_weight: float = 1 / _EXCESS_WEIGHT  # what gaps cause is a deviation of errors already

    def usual(self, mean: Floats, spread: Floats, *, whole: bool) -> Floats:
        """The usual part (n, k), for rows with these means and spreads."""
        if self.variation is not None:
            return np.hypot(count_spread(mean), self.variation * mean)  # as in a negative binomial
        return self.tempering.scale(count_spread(mean) if whole else spread)

    def widened(self, scale: Floats, spread: Floats, from_gaps: Floats | float = 0) -> Floats:
        """The `scale` (n, k) with the excess of the spread added in quadrature, and a deviation that gaps cause."""
        excess = np.hypot(np.maximum(spread - self.unusual, 0), self.gap_weight * from_gaps)
        return np.hypot(scale, self.excess_weight * excess)

    def is_sound(self) -> bool:
        """Whether a count's variation is a size."""
        return self.variation is None or 0 <= self.variation < np.inf


def fit_tempering(sizes: Floats, spread: Floats, shares: Floats) -> Tempering:
    """A fitted spread can go wild in a new environment, so its power is the one that best explains the errors."""
    low, high = np.maximum(np.apply_along_axis(group_quantiles, 0, spread, [0.01, 0.99]), _TINY)
    low = np.maximum(low, high / _WIDEST_RANGE)
    powers = (0, 0.5, 1) if (low < high).any() else (0,)
    return min(
        (Tempering(low, high, power) for power in powers), key=lambda each: misfit(sizes, each.scale(spread), shares)
    )


def fit_variation(y: Floats, mean: Floats, shares: Floats) -> float:
    """The posterior median of the coefficient of variation, if the counts y (r, 1) are negative binomial.

    Small counts cannot tell it from 0, and yet it decides the error at a large exposure. So it is at least the error
    of a rate that is estimated from all these counts, and half of the prior lies there.
    """
    candidates = np.geomspace(2 / np.sqrt(1 + mean.sum()), _LARGEST_VARIATION, 40)
    weights = shares * shares.sum() / (shares @ shares)  # they add up to the effective number of rows
    counts, means, log_posterior = y[:, 0], np.maximum(mean[:, 0], _TINY), np.zeros(len(candidates))
    for place, shape in enumerate(candidates**-2):
        terms = gammaln(counts + shape) - gammaln(shape) - shape * np.log1p(means / shape)
        log_posterior[place] = weights @ (terms - counts * np.log(means + shape))
    log_posterior[0] += np.log(len(candidates))
    return float(candidates[np.searchsorted(np.cumsum(softmax(log_posterior)), 0.5)])


def excess_terms(sizes: Floats, scale: Floats, spread: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """`ErrorSize`'s `unusual` and `excess_weight`, for absolute errors (r, k) that have this usual scale."""
    deviations = np.sqrt(np.pi / 2) * np.average(sizes / scale, axis=0, weights=shares)  # for each unit of scale
    unusual = np.apply_along_axis(group_quantiles, 0, spread, 0.9)
    return unusual, _EXCESS_WEIGHT / np.where(deviations > 0, deviations, np.inf)
