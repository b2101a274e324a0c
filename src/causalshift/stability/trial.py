"""Whether one predictor's effect on y is the same wherever, and however, it is measured.

The *effect* is what the predictor adds to the fitted mean of y, given some others. Environments move it, in mean and
in variance. If it is a cause, y moves along, and if it is a disturbed consequence of y, then y stays where it is. The
*carry-over* is the share of that movement which reaches y: 1 for a cause, and 0 for a consequence. It is an
instrumental-variable slope whose instruments are the environments' means and variances (Lewbel 2012), so comparing it
with 1 is a Hausman test. A second test looks for an environment within which the effect vanishes or reverses.
"""

from functools import cached_property

import numpy as np
from scipy.special import chdtrc, fdtrc, ndtri, stdtr

from causalshift.base.arrays import Floats, Mask
from causalshift.stability.heterogeneity import (
    NEGLIGIBLE,
    SLOPE,
    degrees_of_freedom,
    departures,
    heterogeneity,
    invariant_departures,
    level_departures,
)
from causalshift.stability.regression import Subset, SubsetRegression

HALF = 0.5  # an effect vanishes where clearly less than this share of it is left
_LEAST_CARRIED = 0.6  # at 0.5 curved consequences pass, and at 0.7 more causes with a hidden confounder fail
_STRICT = 0.01  # the level at which a predictor has an effect, or has been shifted
_QUIET = 0.1  # of the usual variance of an effect: the least that an environment's noise is reckoned from


class Trial:
    """Predictor `j` of a sample, added to the `others`. All arrays are Pearson residuals (n, k)."""

    def __init__(self, regression: SubsetRegression, others: Subset, j: int) -> None:
        self.sample = sample = regression.sample
        before, after = regression.mean(others), regression.mean(others | {j})
        deviation = regression.deviation(before)
        effect, without = (after - before) / deviation, (sample.y - before) / deviation
        left = without - effect

        self._terms = np.count_nonzero(sample.owners == j)
        self._risk_without, self._risk = (sample.weights @ sample.within(r) ** 2 + NEGLIGIBLE for r in (without, left))
        # How the environments differ without the predictor and with it (kinds, k), both as a share of the risk with it.
        self._between_without = heterogeneity(sample, invariant_departures(sample, without, before / deviation))
        self._between_without *= self._risk_without / self._risk
        self._between_with = heterogeneity(sample, invariant_departures(sample, left, effect))

        # Each environment's moments (m, k).
        within, within_left = sample.within(effect), sample.within(left)
        self._means, self._left_means = sample.means(effect), sample.means(left)
        self._variances, self._covariances = sample.means(within**2), sample.means(within * within_left)
        usual = np.maximum(self._variances, _QUIET * self._variances.mean(axis=0)) * self._risk
        self._covariance_noise = np.maximum(sample.means((within * within_left) ** 2), usual) + NEGLIGIBLE**2
        # What y's variance has beyond the effect's: a cause's shifts leave that as it is.
        excess = (within + within_left) ** 2 - within**2
        self._excess_variances = sample.means(excess)
        self._excess_noise = np.maximum(sample.means(excess**2) - self._excess_variances**2, 4 * self._covariance_noise)

        # Least squares tells most about the predictor itself. Its mechanism is what y and the others leave of it.
        index, index_with = np.hsplit(regression.indexes([others, others | {j}]), 2)
        added, residuals = index_with - index, sample.target - index
        unexplained = [sample.weights @ sample.within(r) ** 2 + NEGLIGIBLE for r in (residuals, residuals - added)]
        mechanism = added - residuals * (1 - unexplained[1] / unexplained[0])
        self._effect_departures = level_departures(sample, added)
        self._mechanism_departures = departures(sample, mechanism, residuals)
        self.gain = float(np.mean(unexplained[0] / unexplained[1] - 1))  # by what share the risk rises without it

    @property
    def has_effect(self) -> bool:
        """Whether the `gain` is beyond chance."""
        responses = len(self._risk)
        statistic = max(self.sample.sizes.sum() * responses * self.gain, 0)
        return bool(chdtrc(self._terms * responses, statistic) < _STRICT)

    @property
    def is_shifted(self) -> bool:
        """Whether the effect's mean or spread differs between environments by more than chance."""
        return self._beyond_chance(self._effect_departures)

    @property
    def risk(self) -> float:
        """The variance within environments that is left of y with the predictor, whose own variance is 1."""
        return float(self._risk.mean())

    @property
    def harm(self) -> float:
        """How many times as much the residuals differ between environments with the predictor as without it."""
        return float(self._between_with.sum() / (self._between_without.sum() + NEGLIGIBLE))

    @property
    def p_coincidence(self) -> float:
        """The chance that a cause's shifts would cancel so much of a shift in y that has other reasons."""
        chance, degrees = 1 / self.sample.sizes.mean(), len(self.sample.sizes) - 1
        with_it, without = (each.sum(axis=0).mean() + chance for each in (self._between_with, self._between_without))
        return float(fdtrc(degrees, degrees, with_it / without))

    @cached_property
    def carry_over(self) -> tuple[float, float]:
        """The estimate and its standard error, allowing for how the environments differ without the predictor."""
        return self._carry_over(self._between_without.max(axis=0))

    @cached_property
    def p_not_carried(self) -> float:
        """The p-value of a carry-over of 1. It is 1 unless the predictor is disturbed, does harm, and much is lost."""
        estimate, error = self.carry_over
        if estimate >= _LEAST_CARRIED or self.harm <= 1 or not self._beyond_chance(self._mechanism_departures):
            return 1.0
        return float(stdtr(degrees_of_freedom(self.sample, self._between_without.max(axis=0)), (estimate - 1) / error))

    @property
    def p_carried(self) -> float:
        """The p-value of a carry-over of 0, allowing for how the environments differ with the predictor."""
        between = self._between_with.max(axis=0)
        estimate, error = self._carry_over(between)
        if estimate < _LEAST_CARRIED:
            return 1.0
        return float(stdtr(degrees_of_freedom(self.sample, between), -estimate / error))

    @cached_property
    def slopes(self) -> tuple[Floats, Floats]:
        """The slope (m,) of y on the effect within each environment, which is 1 on average, and its standard error."""
        noise = (1 / self.sample.sizes[:, None] + self._between_without[SLOPE]) * self._covariance_noise
        variances = self._variances.sum(axis=1) + NEGLIGIBLE**2
        return 1 + self._covariances.sum(axis=1) / variances, np.sqrt(noise.sum(axis=1)) / variances

    def p_slopes_reach(self, least: float) -> Floats:
        """The p-values (m,) that each environment's slope is at least so large, with Bonferroni's correction."""
        slopes, errors = self.slopes
        degrees = np.minimum(degrees_of_freedom(self.sample, self._between_without[SLOPE]), self.sample.sizes)
        return np.minimum(stdtr(degrees, (slopes - least) / errors) * len(slopes), 1)

    @cached_property
    def p_value(self) -> float:
        """That the effect is stable: the smaller of the two tests'."""
        return min(self.p_not_carried, float(self.p_slopes_reach(HALF).min())) if self.has_effect else 1.0

    def disturbed(self) -> Mask:
        """The environments (m,) in which the predictor, given y and the others, is unlike that of the median one."""
        found = self._mechanism_departures
        noise = 1 / self.sample.sizes[:, None] + self._between_without.max(axis=0) * self._risk / self._risk_without
        scores = (np.abs(found - np.median(found, axis=1, keepdims=True)) / np.sqrt(noise)).max(axis=(0, 2))
        return scores >= min(-ndtri(_STRICT / 2 / found.size), scores.max() * 0.99)

    def _beyond_chance(self, found: Floats) -> bool:
        """Cochran's Q on each kind of departure (kinds, m, k), with Bonferroni's correction."""
        statistics = self.sample.sizes @ found**2
        return bool(chdtrc(len(self.sample.sizes) - 1, statistics.max()) * statistics.size < _STRICT)

    def _carry_over(self, between: Floats) -> tuple[float, float]:
        """Of the estimates from y's covariance with the effect and from y's variance, that with the lower upper limit.

        The first is the more precise. But where a sensor's gain changes, that covariance moves as a cause's would.
        """
        estimates = [self._instrumented(between, self._covariances, self._covariance_noise)]
        if self.sample.outcome.quadratic:  # the variance of classes and counts follows their mean
            estimates.append(self._instrumented(between, self._excess_variances, self._excess_noise))
        return min(estimates, key=lambda found: found[0] + 2 * found[1])

    def _instrumented(self, between: Floats, moments: Floats, moment_noise: Floats) -> tuple[float, float]:
        """Weighted least squares of y's means and second `moments` (m, k) on the effect's means and variances."""
        noise = 1 / self.sample.sizes[:, None] + between
        weights = 1 / np.stack([noise * self._risk, noise * moment_noise])
        moves = np.stack([self._means, self._variances])
        moves -= np.average(moves, axis=1, weights=weights, keepdims=True)
        information = (weights * moves**2).sum() + NEGLIGIBLE
        lost = (weights * moves * np.stack([self._left_means, moments])).sum() / information
        return float(1 + lost), float(information**-0.5)
