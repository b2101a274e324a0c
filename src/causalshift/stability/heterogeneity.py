"""How much a regression's residuals differ between environments, as in a random-effects meta-analysis."""

import numpy as np

from causalshift.base.arrays import Floats
from causalshift.stability.sample import Sample

NEGLIGIBLE = 1e-8  # of y's variance: residuals below it are the ridge's doing
SLOPE = 1  # the place of the slopes among the `departures`
_NORMAL_SPREAD = 1 - 2 / np.pi  # the variance of a standard normal number's absolute value
_CHANCE = 0.5  # standard deviations of Cochran's Q that are put down to chance; more gains power and false alarms


def departures(sample: Sample, residuals: Floats, fitted: Floats) -> Floats:
    """How each environment's `residuals` (n, c) depart from the rest: in mean, in slope on `fitted`, and in spread.

    The result (3, m, c) is scaled so that chance gives each figure a variance of one over its environment's size.
    """
    means, spreads = level_departures(sample, residuals)
    products = sample.within(residuals) * sample.within(fitted)
    slopes = sample.means(products) / np.sqrt(sample.means(products**2) + NEGLIGIBLE**2)
    # For classes and counts the spread follows the mean, which a shifted cause changes too.
    return np.stack([means, slopes, spreads * sample.outcome.quadratic])


def level_departures(sample: Sample, values: Floats) -> Floats:
    """The `departures` (2, m, c) of any `values` (n, c) in mean and in spread, which is Levene's test."""
    pooled = sample.sizes / sample.sizes.sum()
    means = sample.means(values)
    distances = np.abs(values - means[sample.codes])
    variance = sample.weights @ distances**2 + NEGLIGIBLE
    spreads = sample.means(distances)
    usual = pooled @ spreads
    spread_variance = np.maximum(variance - usual**2, _NORMAL_SPREAD * variance)
    return np.stack([(means - pooled @ means) / np.sqrt(variance), (spreads - usual) / np.sqrt(spread_variance)])


def heterogeneity(sample: Sample, found: Floats) -> Floats:
    """The variance τ² (..., c) of departures (..., m, c) beyond chance (DerSimonian and Laird 1986)."""
    sizes, degrees = sample.sizes, len(sample.sizes) - 1
    excess = np.maximum(sizes @ found**2 - degrees - _CHANCE * np.sqrt(2 * degrees), 0)
    return excess / max(sizes.sum() - sizes @ sizes / sizes.sum(), 1)


def degrees_of_freedom(sample: Sample, between: Floats) -> float:
    """Of a variance that is `between` (k,) plus one over an environment's size (Satterthwaite 1946).

    The more that environments differ for other reasons, the more each counts as a single observation.
    """
    share = float(np.mean(between / (between + 1 / sample.sizes[:, None])))
    return (len(sample.sizes) - 1) / max(share, 1e-3) ** 2
